/* Disappearing links: words that are set to NULL when an object dies. Programs read them with no
 * lock, so they are cleared inside the pause that ends marking. Minor pauses keep a link's young
 * holder and target alive. The allocation lock guards the tables. */
#include "libgc/dropin.h"

enum { NEIGHBOUR_BYTES = 16384 };

/* From a link's address to its target. Long links outlast the target's finalization. */
static struct jdi_table short_links[GC_PARTS], long_links[GC_PARTS];

/* Neighbours share a table, so a program with few links has few tables. */
static struct jdi_table *table_for(struct jdi_table *tables, void **link)
{
    return &tables[(uintptr_t)link / NEIGHBOUR_BYTES % GC_PARTS];
}

static int add(struct jdi_table *tables, void **link, const void *target)
{
    struct jdi_table *links = table_for(tables, link);
    if (!link || (uintptr_t)link % sizeof(void *) != 0)
        gc_die("a disappearing link must be an aligned word, and %p is not", (void *)link);
    GC_init();
    GC_alloc_lock();
    size_t before = links->count;
    struct jdi_pair *pair = gc_keep(link, false) && gc_keep(target, false)
                                ? jdi_table_add(links, (uintptr_t)link)
                                : NULL;
    if (pair)
        pair->value = (uintptr_t)target;
    int status = !pair ? GC_NO_MEMORY : links->count == before ? GC_DUPLICATE : GC_SUCCESS;
    GC_alloc_unlock();
    return status;
}

static int remove_link(struct jdi_table *tables, void **link)
{
    struct jdi_table *links = table_for(tables, link);
    GC_alloc_lock();
    struct jdi_pair *pair = jdi_table_find(links, (uintptr_t)link);
    if (pair)
        jdi_table_remove(links, pair);
    GC_alloc_unlock();
    return pair != NULL;
}

static int move(struct jdi_table *tables, void **link, void **new_link)
{
    GC_alloc_lock();
    struct jdi_pair *pair = jdi_table_find(table_for(tables, link), (uintptr_t)link);
    int status = !pair              ? GC_NOT_FOUND
                 : link == new_link ? GC_SUCCESS
                 : jdi_table_find(table_for(tables, new_link), (uintptr_t)new_link)
                     ? GC_DUPLICATE
                     : add(tables, new_link, (void *)pair->value);
    if (status == GC_SUCCESS && link != new_link)
        remove_link(tables, link);
    GC_alloc_unlock();
    return status;
}

GC_EXPORT int GC_general_register_disappearing_link(void **link, const void *target)
{
    return add(short_links, link, target);
}

GC_EXPORT int GC_register_disappearing_link(void **link)
{
    void *holder = GC_base(link);
    if (!holder)
        gc_die("GC_register_disappearing_link: %p is not inside an object", (void *)link);
    return add(short_links, link, holder);
}

GC_EXPORT int GC_unregister_disappearing_link(void **link)
{
    return remove_link(short_links, link);
}

GC_EXPORT int GC_move_disappearing_link(void **link, void **new_link)
{
    return move(short_links, link, new_link);
}

GC_EXPORT int GC_register_long_link(void **link, const void *target)
{
    return add(long_links, link, target);
}

GC_EXPORT int GC_unregister_long_link(void **link)
{
    return remove_link(long_links, link);
}

GC_EXPORT int GC_move_long_link(void **link, void **new_link)
{
    return move(long_links, link, new_link);
}

/* Removing a pair moves a later one into its place, which is then looked at again. */
static void prune(struct jdi_table *links, bool by_holder)
{
    for (size_t i = 0; i < links->capacity; i++) {
        struct jdi_pair *pair = &links->places[i];
        while (pair->key && gc_is_dead((void *)(by_holder ? pair->key : pair->value))) {
            if (!by_holder)
                *(void **)pair->key = NULL;
            jdi_table_remove(links, pair);
        }
    }
}

static void clear_short(jd_tracer *tracer, size_t part)
{
    (void)tracer;
    jdi_table_trim(&short_links[part]); /* first, since as many may come before the next cycle */
    prune(&short_links[part], false);
}

static void clear_rest(jd_tracer *tracer, size_t part)
{
    (void)tracer;
    prune(&short_links[part], true);
    jdi_table_trim(&long_links[part]);
    prune(&long_links[part], true);
    prune(&long_links[part], false);
}

static size_t count_places(const struct jdi_table *tables)
{
    size_t places = 0;
    for (size_t part = 0; part < GC_PARTS; part++)
        places += tables[part].capacity;
    return places;
}

void gc_links_clear_short(jd_tracer *tracer)
{
    gc_core_share(tracer, clear_short, count_places(short_links) / 2);
}

void gc_links_clear_rest(jd_tracer *tracer)
{
    gc_core_share(tracer, clear_rest, (count_places(short_links) + count_places(long_links)) / 2);
}
