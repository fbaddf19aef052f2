/* libgc's finalizers: one for each object, replaceable, and ordered unless asked otherwise. They
 * are selected inside the pause that ends marking, and run on the program's threads. The allocation
 * lock guards everything here. */
#include "libgc/dropin.h"

typedef void finalizer_fn(void *object, void *data);

enum order {
    ORDERED,       /* what it refers to is not finalized before it */
    IGNORING_SELF, /* the same, but it may refer to itself */
    UNORDERED,
    LAST, /* ordered, and waits until no other finalizable object reaches it */
};

enum { FIRST_PATIENCE = 4 }; /* pauses, before finalizers run inside one that has not returned */

struct finalizer {
    void *object;
    finalizer_fn *call;
    void *data;
    enum order order;
};

static struct jdi_vector registered, queue; /* of struct finalizer */
static struct jdi_table places;             /* from an object to its index in `registered` */
static size_t queue_start;                  /* those before it have run */
static AO_t waiting;                        /* in the queue; may be read without the lock */

static void unregister(size_t index)
{
    struct finalizer *all = registered.items, *last = &all[--registered.count];
    jdi_table_find(&places, (uintptr_t)last->object)->value = index;
    jdi_table_remove(&places, jdi_table_find(&places, (uintptr_t)all[index].object));
    all[index] = *last;
}

static bool add(struct finalizer finalizer)
{
    struct finalizer *record = gc_keep(finalizer.object, false) && gc_keep(finalizer.data, true)
                                   ? jdi_vector_add(&registered, sizeof *record)
                                   : NULL;
    struct jdi_pair *place = record ? jdi_table_add(&places, (uintptr_t)finalizer.object) : NULL;
    if (place) {
        *record = finalizer;
        place->value = registered.count - 1;
    }
    registered.count -= record && !place;
    return place != NULL;
}

/* Addresses that are no object of the heap never die, so they are ignored. */
static void replace(struct finalizer finalizer, finalizer_fn **old_call, void **old_data)
{
    struct finalizer old = {0};
    bool added = true;
    GC_init();
    GC_alloc_lock();
    struct jdi_pair *place = jdi_table_find(&places, (uintptr_t)finalizer.object);
    if (place) {
        old = ((struct finalizer *)registered.items)[place->value];
        unregister(place->value);
    }
    if (finalizer.call && jdi_space_find(&gc_heap->space, (uintptr_t)finalizer.object))
        added = add(finalizer);
    GC_alloc_unlock();
    if (!added)
        gc_settings.warn_proc("GC Warning: No memory for the finalizer of %#lx\n",
                              (uintptr_t)finalizer.object);
    if (old_call)
        *old_call = old.call;
    if (old_data)
        *old_data = old.data;
}

#define REGISTRAR(name, order)                                                                     \
    GC_EXPORT void GC_##name(void *object, finalizer_fn *call, void *data,                         \
                             finalizer_fn **old_call, void **old_data)                             \
    {                                                                                              \
        replace((struct finalizer){object, call, data, order}, old_call, old_data);                \
    }                                                                                              \
    GC_ALIAS(GC_debug_##name, GC_##name)

REGISTRAR(register_finalizer, ORDERED);
REGISTRAR(register_finalizer_ignore_self, IGNORING_SELF);
REGISTRAR(register_finalizer_no_order, UNORDERED);
REGISTRAR(register_finalizer_unreachable, LAST);

static void trace_word(jd_tracer *tracer, const void *word)
{
    jdi_reach(tracer, NULL, (uintptr_t)word, JDI_MAYBE);
}

void gc_finalizers_trace(jd_tracer *tracer, bool all_data)
{
    const struct finalizer *all = registered.items, *queued = queue.items;
    for (size_t i = 0; all_data && i < registered.count; i++)
        trace_word(tracer, all[i].data);
    for (size_t i = queue_start; i < queue.count; i++) {
        trace_word(tracer, queued[i].object);
        trace_word(tracer, queued[i].data);
    }
}

struct referents {
    jd_tracer visitor; /* first */
    jd_tracer *marker;
    size_t ignored; /* an object, or 0 */
};

static void visit(jd_tracer *visitor, const void *slot, uintptr_t address, enum jdi_edge edge)
{
    const struct referents *referents = (struct referents *)visitor;
    if (!referents->ignored || jdi_space_find(visitor->space, address) != referents->ignored)
        jdi_reach(referents->marker, slot, address, edge);
}

/* Marks what the object refers to. If that leads back to it, it is never finalized. */
static void mark_referents(jd_tracer *tracer, const struct finalizer *finalizer)
{
    size_t object = jdi_space_find(tracer->space, (uintptr_t)finalizer->object);
    struct referents referents = {*tracer, tracer, finalizer->order == IGNORING_SELF ? object : 0};
    referents.visitor.visit = visit;
    jdi_scan_object(&referents.visitor, object);
    jdi_minor_drain(tracer);
}

static void select_dead(jd_tracer *tracer, bool last)
{
    struct finalizer *all = registered.items;
    for (size_t i = 0; i < registered.count; i++)
        if (all[i].order != UNORDERED && (all[i].order == LAST) == last &&
            gc_is_dead((uintptr_t)all[i].object))
            mark_referents(tracer, &all[i]);

    size_t first = queue.count;
    for (size_t i = registered.count; i-- > 0;) {
        if ((all[i].order == LAST) != last || !gc_is_dead((uintptr_t)all[i].object))
            continue;
        struct finalizer *queued = jdi_vector_add(&queue, sizeof *queued);
        if (queued) {
            *queued = all[i];
            unregister(i);
        } else {
            trace_word(tracer, all[i].object); /* it waits for another cycle */
        }
    }
    for (size_t i = first; i < queue.count; i++)
        trace_word(tracer, ((struct finalizer *)queue.items)[i].object);
    jdi_minor_drain(tracer);
}

void gc_finalizers_select(jd_tracer *tracer)
{
    select_dead(tracer, false);
    select_dead(tracer, true);
    AO_store(&waiting, queue.count - queue_start);
}

GC_EXPORT int GC_should_invoke_finalizers(void)
{
    return AO_load(&waiting) > 0;
}

static bool take(struct finalizer *finalizer)
{
    GC_alloc_lock();
    bool found = queue_start < queue.count;
    if (found)
        *finalizer = ((struct finalizer *)queue.items)[queue_start++];
    if (queue_start == queue.count)
        queue_start = queue.count = 0;
    AO_store(&waiting, queue.count - queue_start);
    GC_alloc_unlock();
    return found;
}

GC_EXPORT int GC_invoke_finalizers(void)
{
    int count = 0;
    if (GC_should_invoke_finalizers())
        gc_own_thread(); /* its stack keeps the object */
    for (struct finalizer finalizer; GC_should_invoke_finalizers() && take(&finalizer); count++) {
        finalizer.call(finalizer.object, finalizer.data);
        jd_keep_alive(finalizer.object);
        jd_keep_alive(finalizer.data);
    }
    return count;
}

void gc_finalizers_notify(struct gc_thread *self)
{
    static AO_t notified; /* the collection that the notifier last heard of */
    if (!GC_should_invoke_finalizers() || !jdi_thread_running(self->thread))
        return;
    if (GC_finalize_on_demand) {
        AO_t last = AO_load(&notified);
        if (GC_finalizer_notifier && last != GC_gc_no &&
            AO_compare_and_swap(&notified, last, GC_gc_no))
            GC_finalizer_notifier();
        return;
    }
    /* A finalizer that allocates does not start more of them. One may leave by longjmp, so the
     * guard holds only below its frame, and only for some pauses: twice as many at each depth. */
    char *frame = __builtin_frame_address(0);
    bool nested = self->finalizing > frame;
    if (nested && GC_gc_no < self->lapse)
        return;
    self->patience = nested ? 2 * self->patience : FIRST_PATIENCE;
    self->lapse = GC_gc_no + self->patience;
    self->finalizing = frame;
    GC_invoke_finalizers();
    self->finalizing = NULL;
}
