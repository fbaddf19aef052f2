/* libgc's finalizers: one for each object, replaceable, and ordered unless asked otherwise. They
 * are selected inside the pause that ends marking, and run on the program's threads. The allocation
 * lock guards everything here. */
#include "libgc/dropin.h"

#include "collect/finalize.h"

typedef void finalizer_fn(void *object, void *data);

enum order {
    ORDERED,       /* what it refers to is not finalized before it */
    IGNORING_SELF, /* the same, but it may refer to itself */
    UNORDERED,
    LAST, /* ordered, and waits until no other finalizable object reaches it */
};

enum { FIRST_PATIENCE = 4 }; /* pauses, before finalizers run inside one that has not returned */

static struct jdi_finalizers table;
static unsigned orders_used;                    /* a bit for each */
static const struct jdi_finalizer *unannounced; /* in the queue: the hook has yet to hear of it */

void gc_finalizers_init(void)
{
    jdi_finalizers_init(&table, gc_heap->space);
}

static void *object_of(const struct jdi_finalizer *finalizer)
{
    return (void *)(table.space->start + finalizer->object);
}

/* Shows every record to `choose`, and returns those that it takes. */
static struct jdi_finalizer_list choose_all(jdi_choose_fn *choose, jd_tracer *tracer)
{
    struct jdi_finalizer_list chosen = {0};
    size_t end = AO_load(&table.used) ? AO_load(&table.space->frontier) : 0;
    for (size_t head = 1; head < end; head++)
        if (AO_load(&table.space->spans[head].finalizers))
            jdi_finalizers_select(&table, head, choose, tracer, &chosen);
    return chosen;
}

/* Addresses that are no object of the heap never die, so they are ignored. */
static void replace(void *object, finalizer_fn *call, void *data, enum order order,
                    finalizer_fn **old_call, void **old_data)
{
    bool added = true;
    GC_init();
    struct jdi_finalizer old = {.object = (uintptr_t)object - table.space->start};
    struct jdi_finalizer new = {NULL, old.object, order, (void (*)(void))call, data};
    GC_alloc_lock();
    if (gc_core_find(object)) {
        jdi_finalizers_remove(&table, &old);
        orders_used |= call ? 1u << order : 0;
        added = !call ||
                (gc_keep(object, false) && gc_keep(data, true) && jdi_finalizers_add(&table, new));
        if (call && !old.call)
            gc_core_count_finalizer();
    }
    GC_alloc_unlock();
    if (!added)
        gc_settings.warn_proc("GC Warning: No memory for the finalizer of %#lx\n",
                              (uintptr_t)object);
    if (old_call)
        *old_call = (finalizer_fn *)old.call;
    if (old_data)
        *old_data = old.data;
}

#define REGISTRAR(name, order)                                                                     \
    GC_EXPORT void GC_##name(void *object, finalizer_fn *call, void *data,                         \
                             finalizer_fn **old_call, void **old_data)                             \
    {                                                                                              \
        replace(object, call, data, order, old_call, old_data);                                    \
    }                                                                                              \
    GC_ALIAS(GC_debug_##name, GC_##name)

REGISTRAR(register_finalizer, ORDERED);
REGISTRAR(register_finalizer_ignore_self, IGNORING_SELF);
REGISTRAR(register_finalizer_no_order, UNORDERED);
REGISTRAR(register_finalizer_unreachable, LAST);

static bool trace_data(const struct jdi_finalizer *finalizer, void *tracer)
{
    gc_core_trace_word(tracer, NULL, finalizer->data);
    return false;
}

static void trace_list(jd_tracer *tracer, const struct jdi_finalizer *finalizer)
{
    for (; finalizer; finalizer = finalizer->next) {
        gc_core_trace_word(tracer, NULL, object_of(finalizer));
        trace_data(finalizer, tracer);
    }
}

void gc_finalizers_trace(jd_tracer *tracer)
{
    choose_all(trace_data, tracer);
    trace_list(tracer, table.queue.first);
}

/* If what an ordered object refers to leads back to it, it is never finalized. */
static bool mark_referents(const struct jdi_finalizer *finalizer, void *tracer)
{
    if (finalizer->order != UNORDERED && gc_is_dead(object_of(finalizer)))
        gc_core_trace_referents(tracer, object_of(finalizer), finalizer->order == IGNORING_SELF);
    return false;
}

static bool is_dead(const struct jdi_finalizer *finalizer, void *unused)
{
    (void)unused;
    return gc_is_dead(object_of(finalizer));
}

static bool is_dead_and_not_last(const struct jdi_finalizer *finalizer, void *unused)
{
    return finalizer->order != LAST && is_dead(finalizer, unused);
}

static void revive_and_queue(jdi_choose_fn *choose, jd_tracer *tracer)
{
    struct jdi_finalizer_list dead = choose_all(choose, tracer);
    trace_list(tracer, dead.first);
    gc_core_drain(tracer);
    unannounced = unannounced ? unannounced : dead.first;
    jdi_finalizers_queue(&table, &dead);
}

void gc_finalizers_select(jd_tracer *tracer)
{
    if (orders_used & ~(1u << UNORDERED))
        choose_all(mark_referents, tracer);
    revive_and_queue(is_dead_and_not_last, tracer);
    if (orders_used & 1u << LAST)
        revive_and_queue(is_dead, tracer); /* those that the others did not revive */
}

void gc_finalizers_announce(void)
{
    gc_object_fn *hook = gc_settings.await_finalize_proc;
    for (; hook && unannounced; unannounced = unannounced->next)
        hook(object_of(unannounced));
    unannounced = NULL;
}

GC_EXPORT int GC_should_invoke_finalizers(void)
{
    return AO_load(&table.queued) > 0;
}

/* Returns the object, which from then on only the caller's stack keeps; NULL if none waits. */
static void *take(struct jdi_finalizer *finalizer)
{
    GC_alloc_lock();
    void *volatile object = jdi_finalizers_take(&table, finalizer) ? object_of(finalizer) : NULL;
    GC_alloc_unlock();
    return object;
}

GC_EXPORT int GC_invoke_finalizers(void)
{
    int count = 0;
    if (GC_should_invoke_finalizers())
        gc_own_thread();
    struct jdi_finalizer finalizer;
    for (void *object; GC_should_invoke_finalizers() && (object = take(&finalizer)); count++) {
        ((finalizer_fn *)finalizer.call)(object, finalizer.data);
        jd_keep_alive(object);
        jd_keep_alive(finalizer.data);
    }
    return count;
}

/* From now on the queue keeps the object, which a cycle under way may not have marked. */
static bool keep_any(const struct jdi_finalizer *finalizer, void *unused)
{
    (void)unused;
    return gc_keep(object_of(finalizer), true);
}

GC_EXPORT void GC_finalize_all(void)
{
    do {
        GC_alloc_lock();
        struct jdi_finalizer_list all = choose_all(keep_any, NULL);
        jdi_finalizers_queue(&table, &all);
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
