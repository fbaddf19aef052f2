/* Disclaim procedures, which hear of each object of their kind that dies and may refuse to let it
 * go, and finalized allocation on top of them.
 *
 * A procedure may call malloc, so it cannot run in a pause. The pause that ends marking keeps the
 * dead objects for one more cycle, and its leader asks about them as soon as the threads run again.
 * The allocation lock guards everything here. */
#include "libgc/dropin.h"

static struct jdi_table watched;         /* from an object to its kind */
static struct jdi_vector dead[GC_PARTS]; /* of objects; empty when a pause begins */

bool gc_disclaim_watch(void *object, jd_kind kind)
{
    GC_alloc_lock();
    struct jdi_pair *pair =
        gc_keep(object, false) ? jdi_table_add(&watched, (uintptr_t)object) : NULL;
    if (pair) {
        pair->value = kind;
        gc_finalizers_count();
    }
    GC_alloc_unlock();
    return pair != NULL;
}

void gc_disclaim_forget(void *object)
{
    GC_alloc_lock();
    struct jdi_pair *pair = jdi_table_find(&watched, (uintptr_t)object);
    if (pair)
        jdi_table_remove(&watched, pair);
    GC_alloc_unlock();
}

static const struct jdi_pair *first_of(size_t part)
{
    return watched.places + watched.capacity * part / GC_PARTS;
}

static void keep_referents(jd_tracer *tracer, size_t part)
{
    for (const struct jdi_pair *pair = first_of(part); pair < first_of(part + 1); pair++)
        if (pair->key && gc_kinds[pair->value].keeps_referents && gc_is_dead((void *)pair->key))
            gc_core_trace_referents(tracer, (void *)pair->key, false);
}

void gc_disclaim_keep_referents(jd_tracer *tracer)
{
    jdi_table_trim(&watched);
    gc_core_share(tracer, keep_referents, watched.count);
}

static void find_dead(jd_tracer *tracer, size_t part)
{
    for (const struct jdi_pair *pair = first_of(part); pair < first_of(part + 1); pair++) {
        if (!pair->key || !gc_is_dead((void *)pair->key))
            continue;
        void **place = jdi_vector_add(&dead[part], sizeof *place);
        if (place)
            *place = (void *)pair->key;
        else /* it waits for another cycle */
            gc_core_trace_word(tracer, NULL, (void *)pair->key);
    }
}

static void revive(jd_tracer *tracer, size_t part)
{
    for (size_t i = 0; i < dead[part].count; i++)
        gc_core_trace_word(tracer, NULL, ((void **)dead[part].items)[i]);
}

void gc_disclaim_select(jd_tracer *tracer)
{
    gc_core_share(tracer, find_dead, watched.count);
    gc_core_share(tracer, revive, watched.count);
}

void gc_disclaim_ask(void)
{
    for (const struct jdi_vector *part = dead; part < dead + GC_PARTS; part++)
        for (size_t i = 0; i < part->count; i++)
            GC_clear_mark_bit(((void **)part->items)[i]); /* as the procedures expect to find it */
    for (struct jdi_vector *part = dead; part < dead + GC_PARTS; part++) {
        for (size_t i = 0; i < part->count; i++) {
            void *object = ((void **)part->items)[i];
            const struct jdi_pair *pair = jdi_table_find(&watched, (uintptr_t)object);
            if (pair && !gc_kinds[pair->value].disclaim(object))
                gc_disclaim_forget(object);
        }
        part->count = 0;
    }
}

/* ---- Finalized allocation: a word before the object leads to its finalizer. ---- */

struct closure {
    void (*call)(void *object, void *data);
    void *data;
};

static int finalized_kind;

static int finalize(void *start)
{
    const struct closure **header = start;
    if (*header)
        (*header)->call(header + 1, (*header)->data);
    return false;
}

GC_EXPORT void GC_init_finalized_malloc(void)
{
    gc_own_thread();
    GC_alloc_lock();
    if (!finalized_kind) {
        finalized_kind = (int)GC_new_kind(NULL, GC_BY_LENGTH, true, true);
        GC_register_disclaim_proc(finalized_kind, finalize, true);
    }
    GC_alloc_unlock();
}

GC_EXPORT void *GC_finalized_malloc(size_t bytes, const struct closure *closure)
{
    if (!finalized_kind)
        gc_die("GC_finalized_malloc: GC_init_finalized_malloc must be called first");
    size_t total = JDI_MIN(bytes, SIZE_MAX - sizeof(void *)) + sizeof(void *);
    const struct closure **header = GC_generic_malloc(total, finalized_kind);
    if (!header)
        return NULL;
    *header = closure;
    return header + 1;
}
