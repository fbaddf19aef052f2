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

/* ---- The records: only this part knows how they are kept. ---- */

static struct jdi_vector registered; /* of struct finalizer */
static struct jdi_table places;      /* from an object to its index in `registered` */

static bool records_add(struct finalizer finalizer)
{
    struct finalizer *record = jdi_vector_add(&registered, sizeof *record);
    struct jdi_pair *place = record ? jdi_table_add(&places, (uintptr_t)finalizer.object) : NULL;
    if (place) {
        *record = finalizer;
        place->value = registered.count - 1;
    }
    registered.count -= record && !place;
    return place != NULL;
}

/* Gives the object's record, which is all zero if it had none. */
static struct finalizer records_remove(const void *object)
{
    struct jdi_pair *place = jdi_table_find(&places, (uintptr_t)object);
    if (!place)
        return (struct finalizer){0};
    struct finalizer *all = registered.items, removed = all[place->value];
    struct finalizer last = all[--registered.count];
    all[place->value] = last;
    jdi_table_find(&places, (uintptr_t)last.object)->value = place->value;
    jdi_table_remove(&places, place);
    return removed;
}

/* `visit` may remove the record that it is given. */
static void records_each(void (*visit)(struct finalizer, jd_tracer *), jd_tracer *tracer)
{
    for (size_t i = registered.count; i-- > 0;)
        visit(((struct finalizer *)registered.items)[i], tracer);
}

/* ---- The queue of those that are due. ---- */

static struct jdi_vector queue; /* of struct finalizer */
static size_t queue_start;      /* those before it have run */
static size_t announced;        /* those before it are known to the program's hook */
static AO_t waiting;            /* in the queue; may be read without the lock */

/* Moves the record to the queue, unless memory is refused. */
static bool enqueue(struct finalizer finalizer)
{
    struct finalizer *queued = jdi_vector_add(&queue, sizeof *queued);
    if (queued)
        *queued = records_remove(finalizer.object);
    AO_store(&waiting, queue.count - queue_start);
    return queued != NULL;
}

/* Addresses that are no object of the heap never die, so they are ignored. */
static void replace(struct finalizer finalizer, finalizer_fn **old_call, void **old_data)
{
    bool added = true;
    GC_init();
    GC_alloc_lock();
    struct finalizer old = records_remove(finalizer.object);
    if (finalizer.call && gc_core_find(finalizer.object))
        added = gc_keep(finalizer.object, false) && gc_keep(finalizer.data, true) &&
                records_add(finalizer);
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

static void trace_data(struct finalizer finalizer, jd_tracer *tracer)
{
    gc_core_trace_word(tracer, NULL, finalizer.data);
}

static void trace_queue(jd_tracer *tracer, size_t first)
{
    const struct finalizer *queued = queue.items;
    for (size_t i = first; i < queue.count; i++) {
        gc_core_trace_word(tracer, NULL, queued[i].object);
        trace_data(queued[i], tracer);
    }
}

void gc_finalizers_trace(jd_tracer *tracer, bool all_data)
{
    if (all_data)
        records_each(trace_data, tracer);
    trace_queue(tracer, queue_start);
}

/* If what an ordered object refers to leads back to it, it is never finalized. */
static void mark_referents(struct finalizer finalizer, jd_tracer *tracer)
{
    if (finalizer.order != UNORDERED && gc_is_dead(finalizer.object))
        gc_core_trace_referents(tracer, finalizer.object, finalizer.order == IGNORING_SELF);
}

static void enqueue_dead(struct finalizer finalizer, jd_tracer *tracer)
{
    if (gc_is_dead(finalizer.object) && !enqueue(finalizer))
        gc_core_trace_word(tracer, NULL, finalizer.object); /* it waits for another cycle */
}

static void enqueue_dead_unless_last(struct finalizer finalizer, jd_tracer *tracer)
{
    if (finalizer.order != LAST)
        enqueue_dead(finalizer, tracer);
}

static void select_by(void (*choose)(struct finalizer, jd_tracer *), jd_tracer *tracer)
{
    size_t first = queue.count;
    records_each(choose, tracer);
    trace_queue(tracer, first);
    gc_core_drain(tracer);
}

void gc_finalizers_select(jd_tracer *tracer)
{
    records_each(mark_referents, tracer);
    select_by(enqueue_dead_unless_last, tracer);
    select_by(enqueue_dead, tracer); /* those that the others did not revive */
}

void gc_finalizers_announce(void)
{
    gc_object_fn *hook = gc_settings.await_finalize_proc;
    for (; hook && announced < queue.count; announced++)
        hook(((struct finalizer *)queue.items)[announced].object);
    announced = queue.count;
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
        queue_start = announced = queue.count = 0;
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

static void enqueue_any(struct finalizer finalizer, jd_tracer *unused)
{
    (void)unused;
    enqueue(finalizer);
}

GC_EXPORT void GC_finalize_all(void)
{
    do {
        GC_alloc_lock();
        records_each(enqueue_any, NULL);
        announced = queue.count; /* the hook hears only of unreachable objects */
        GC_alloc_unlock();
    } while (GC_invoke_finalizers() > 0); /* which may have registered more */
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
