/* Disclaim procedures, which hear of each object of their kind that dies and may refuse to let it
 * go, and finalized allocation on top of them.
 *
 * A flag says that an object is watched, and minor pauses keep such objects. A procedure may call
 * malloc, so it cannot run in a pause. The pause that ends marking keeps the dead objects for one
 * more cycle, and its leader asks about them as soon as the threads run again. The allocation lock
 * guards this file's variables, and the flags of dying objects.
 *
 * A new object's flags are set with no lock, even during a pause by a thread that has blocked. It
 * may lie in the place of a dying one that was freed. So the flags of an object in `dead` are
 * written only while they still say that it is dying. */
#include "libgc/dropin.h"

enum { BYTES_PER_ITEM = 256 }; /* of the heap: walking them costs about as much as one finalizer */

static bool in_use, some_keep_referents, unasked;
static struct jdi_vector dead[GC_PARTS]; /* of objects, until the next pause */
static AO_t survivors;                   /* atomic; watched, and alive at the latest */

void gc_disclaim_watch(void *object)
{
    *gc_core_flags_of(object) |= GC_WATCHED;
    jd_keep_alive(object);
    gc_finalizers_count(AO_load(&survivors));
}

void gc_disclaim_forget(void *object)
{
    GC_alloc_lock();
    *gc_core_flags_of(object) &= GC_PINNED;
    GC_alloc_unlock();
}

static int let_go(void *object)
{
    (void)object;
    return false;
}

void gc_disclaim_set(jd_kind kind, gc_object_test_fn *disclaim, bool keeps_referents)
{
    gc_kinds[kind].disclaim = disclaim ? disclaim : let_go; /* flags may be set already */
    gc_kinds[kind].keeps_referents = keeps_referents;
    some_keep_referents |= keeps_referents;
    in_use = true;
}

/* About how many objects a walk of the heap may find. */
static size_t items_to_share(void)
{
    return in_use ? gc_core_sizes().used / BYTES_PER_ITEM + 1 : 0;
}

static void trace_referents(jd_tracer *tracer, void *object, void *unused)
{
    (void)unused;
    gc_core_trace_referents(tracer, object, false);
}

static void keep_referents(jd_tracer *tracer, size_t part)
{
    for (struct gc_span span = {0}; gc_core_next_span(&span, part, GC_BASIC_KINDS);)
        if (gc_kinds[span.kind].keeps_referents)
            gc_core_show_dead_watched(tracer, &span, trace_referents, NULL);
}

void gc_disclaim_keep_referents(jd_tracer *tracer)
{
    gc_core_share(tracer, keep_referents, some_keep_referents ? items_to_share() : 0);
}

static void note_dead(jd_tracer *tracer, void *object, void *vector)
{
    void **place = jdi_vector_add(vector, sizeof *place);
    if (!place) { /* it waits for another cycle */
        gc_core_trace_word(tracer, NULL, object);
        return;
    }
    *place = object;
    *gc_core_flags_of(object) |= GC_DYING;
}

static void find_dead(jd_tracer *tracer, size_t part)
{
    size_t alive = 0;
    for (struct gc_span span = {0}; gc_core_next_span(&span, part, GC_BASIC_KINDS);)
        if (gc_kinds[span.kind].disclaim)
            alive += gc_core_show_dead_watched(tracer, &span, note_dead, &dead[part]);
    AO_fetch_and_add(&survivors, alive);
}

static void revive(jd_tracer *tracer, size_t part)
{
    if (dead[part].count > 0)
        gc_core_defer_refusals();
    for (size_t i = 0; i < dead[part].count; i++)
        gc_core_trace_word(tracer, NULL, ((void **)dead[part].items)[i]);
}

void gc_disclaim_select(jd_tracer *tracer)
{
    AO_store(&survivors, 0);
    gc_core_share(tracer, find_dead, items_to_share());
    gc_core_share(tracer, revive, items_to_share());
    unasked = in_use;
}

void gc_disclaim_ask(void)
{
    for (const struct jdi_vector *part = dead; unasked && part < dead + GC_PARTS; part++) {
        for (size_t i = 0; i < part->count; i++) {
            void *object = ((void **)part->items)[i];
            unsigned char *flags = gc_core_flags_of(object);
            /* It is no longer dying once a procedure has freed it. */
            bool refused = *flags & GC_DYING && gc_kinds[gc_core_kind_of(object)].disclaim(object);
            if (*flags & GC_DYING)
                *flags &= refused ? ~GC_DYING : ~GC_WATCHED;
        }
    }
    unasked = false;
}

bool gc_disclaim_is_dying(const void *object)
{
    struct gc_cell cell = in_use ? gc_core_cell(object) : (struct gc_cell){0};
    return cell.start && *gc_core_flags_of(cell.start) & GC_DYING;
}

void gc_disclaim_forget_dying(void)
{
    for (struct jdi_vector *part = dead; in_use && part < dead + GC_PARTS; part++) {
        while (part->count > 0) {
            unsigned char *flags = gc_core_flags_of(((void **)part->items)[--part->count]);
            if (*flags & GC_DYING)
                *flags &= ~GC_DYING;
        }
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
