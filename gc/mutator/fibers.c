/* The registry of fibers, and switching between them.
 *
 * Marking walks the registry downwards. A fiber only ever moves down, into the place of one that is
 * freed, so the walk misses none and ends whatever the program does. */
#include "mutator/thread.h"

#include <stdlib.h>

enum {
    SLICE_BYTES = 64 << 10,
    FIBER_BYTES = 1024, /* finding a stack costs as much as scanning this much of it */
};

static jd_fiber **list(const struct jdi_vector *vector)
{
    return vector->items;
}

static size_t scan_cost(const jd_fiber *fiber)
{
    bool inside = fiber->frame.low > fiber->low && fiber->frame.low < fiber->high;
    return FIBER_BYTES + (inside ? (size_t)(fiber->high - fiber->frame.low) : 0);
}

jd_fiber *jdi_fiber_new(struct jdi_fibers *fibers, void *stack, size_t bytes)
{
    jd_fiber *fiber = malloc(sizeof *fiber);
    if (!fiber)
        return NULL;
    *fiber =
        (jd_fiber){.low = stack, .high = (char *)stack + bytes, .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_mutex_lock(&fibers->lock);
    fiber->index = fibers->recent.count = fibers->all.count;
    bool added = jdi_vector_add(&fibers->recent, sizeof(void *)) &&
                 jdi_vector_add(&fibers->all, sizeof(void *));
    if (added)
        list(&fibers->all)[fiber->index] = fiber;
    pthread_mutex_unlock(&fibers->lock);
    if (added)
        return fiber;
    free(fiber);
    return NULL;
}

void jdi_fiber_free(struct jdi_fibers *fibers, jd_fiber *fiber)
{
    pthread_mutex_lock(&fibers->lock); /* which the marker holds while it scans one */
    if (fiber->recent) {
        jd_fiber *last = list(&fibers->recent)[--fibers->recent_count];
        list(&fibers->recent)[last->recent_index = fiber->recent_index] = last;
    }
    jd_fiber *last = list(&fibers->all)[--fibers->all.count];
    list(&fibers->all)[last->index = fiber->index] = last;
    fibers->unscanned = JDI_MIN(fibers->unscanned, fibers->all.count);
    pthread_mutex_unlock(&fibers->lock);
    free(fiber);
}

void jdi_fibers_destroy(struct jdi_fibers *fibers)
{
    for (size_t i = 0; i < fibers->all.count; i++)
        free(list(&fibers->all)[i]);
    jdi_vector_free(&fibers->all);
    jdi_vector_free(&fibers->recent);
}

static void make_recent(struct jdi_fibers *fibers, jd_fiber *fiber)
{
    pthread_mutex_lock(&fibers->lock);
    fiber->recent = true;
    fiber->recent_index = fibers->recent_count++;
    list(&fibers->recent)[fiber->recent_index] = fiber;
    pthread_mutex_unlock(&fibers->lock);
}

struct transfer {
    struct jdi_fibers *fibers;
    jd_thread *thread;
    jd_fiber *target;
    void (*call)(void *);
    void *argument;
};

static void suspend_and_transfer(void *argument)
{
    struct transfer *transfer = argument;
    struct jdi_stacks *stacks = &transfer->thread->stacks;
    jd_fiber *source = stacks->current;
    bool newly_recent = source != &stacks->own && !source->recent;
    if (newly_recent)
        make_recent(transfer->fibers, source);
    pthread_mutex_lock(&source->lock);
    source->frame = stacks->frame;
    source->running = false;
    if (newly_recent)
        jdi_thread_weigh(transfer->thread, scan_cost(source));
    pthread_mutex_unlock(&source->lock);
    JDI_DELICATE();
    stacks->current = transfer->target;
    transfer->call(transfer->argument);
}

jd_thread *jdi_fiber_switch(struct jdi_fibers *fibers, jd_thread *thread, jd_fiber *target,
                            void (*call)(void *), void *argument)
{
    pthread_mutex_lock(&target->lock);
    bool available = !target->running;
    if (available) {
        target->running = true;
        target->host = thread;
    }
    pthread_mutex_unlock(&target->lock);
    if (!available)
        return NULL;

    JDI_DELICATE();
    jd_fiber *source = thread->stacks.current;
    struct transfer transfer = {fibers, thread, target, call, argument};
    jdi_stacks_record(&thread->stacks, suspend_and_transfer, &transfer);
    return source->host;
}

jd_fiber *jdi_fibers_take_recent(struct jdi_fibers *fibers, size_t index)
{
    jd_fiber *fiber = list(&fibers->recent)[index];
    JDI_DEBUG_CHECK(fiber->recent && fiber->recent_index == index);
    fiber->recent = false;
    return fiber;
}

void jdi_fibers_trace_all(const struct jdi_fibers *fibers, jdi_range_fn *trace, jd_tracer *tracer)
{
    for (size_t i = 0; i < fibers->all.count; i++)
        jdi_fiber_trace(list(&fibers->all)[i], trace, tracer);
}

bool jdi_fibers_mark_some(struct jdi_fibers *fibers, jdi_range_fn *trace, jd_tracer *tracer)
{
    pthread_mutex_lock(&fibers->lock);
    for (size_t bytes = 0; fibers->unscanned > 0 && bytes < SLICE_BYTES;) {
        jd_fiber *fiber = list(&fibers->all)[--fibers->unscanned];
        pthread_mutex_lock(&fiber->lock);
        jdi_fiber_trace(fiber, trace, tracer);
        bytes += scan_cost(fiber);
        pthread_mutex_unlock(&fiber->lock);
    }
    bool more = fibers->unscanned > 0;
    pthread_mutex_unlock(&fibers->lock);
    return more;
}
