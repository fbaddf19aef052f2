/* The registry of fibers, and switching between them.
 *
 * Marking walks the registry downwards. A fiber only ever moves down, into the place of one that is
 * freed, so the walk misses none and ends whatever the program does.
 *
 * A mutex goes to whoever asks first, so a marker that took one again after each slice would keep a
 * sleeping thread from it for the whole walk. It therefore scans under the fiber's own lock only.
 */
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
    *fiber = (jd_fiber){.low = stack, .high = (char *)stack + bytes};
    pthread_mutex_lock(&fibers->lock);
    pthread_mutex_lock(&fibers->recent_lock);
    fiber->index = fibers->recent.count = fibers->all.count;
    bool added = jdi_vector_add(&fibers->recent, sizeof(void *)) &&
                 jdi_vector_add(&fibers->all, sizeof(void *));
    if (added)
        list(&fibers->all)[fiber->index] = fiber;
    pthread_mutex_unlock(&fibers->recent_lock);
    pthread_mutex_unlock(&fibers->lock);
    if (added)
        return fiber;
    free(fiber);
    return NULL;
}

void jdi_fiber_free(struct jdi_fibers *fibers, jd_fiber *fiber)
{
    pthread_mutex_lock(&fibers->recent_lock);
    if (fiber->recent) {
        jd_fiber *last = list(&fibers->recent)[--fibers->recent_count];
        list(&fibers->recent)[last->recent_index = fiber->recent_index] = last;
    }
    pthread_mutex_unlock(&fibers->recent_lock);

    pthread_mutex_lock(&fibers->lock);
    jd_fiber *last = list(&fibers->all)[--fibers->all.count];
    list(&fibers->all)[last->index = fiber->index] = last;
    fibers->unscanned = JDI_MIN(fibers->unscanned, fibers->all.count);
    pthread_mutex_unlock(&fibers->lock);

    jdi_latch_take(&fiber->lock); /* the marker may be scanning it */
    jdi_latch_release(&fiber->lock);
    free(fiber);
}

void jdi_fiber_abandon(jd_fiber *fiber)
{
    jdi_latch_take(&fiber->lock);
    fiber->running = false;
    fiber->frame.low = NULL;
    jdi_latch_release(&fiber->lock);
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
    pthread_mutex_lock(&fibers->recent_lock);
    fiber->recent = true;
    fiber->recent_index = fibers->recent_count++;
    list(&fibers->recent)[fiber->recent_index] = fiber;
    pthread_mutex_unlock(&fibers->recent_lock);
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
    jdi_latch_take(&source->lock);
    source->frame = stacks->frame;
    source->running = false;
    if (newly_recent)
        jdi_thread_weigh(transfer->thread, scan_cost(source));
    jdi_latch_release(&source->lock);
    JDI_DELICATE();
    stacks->current = transfer->target;
    transfer->call(transfer->argument);
}

jd_thread *jdi_fiber_switch(struct jdi_fibers *fibers, jd_thread *thread, jd_fiber *target,
                            void (*call)(void *), void *argument)
{
    jdi_latch_take(&target->lock);
    bool available = !target->running;
    if (available) {
        target->running = true;
        target->host = thread;
    }
    jdi_latch_release(&target->lock);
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

/* Returns it locked; NULL if none is left. */
static jd_fiber *take_unscanned(struct jdi_fibers *fibers)
{
    pthread_mutex_lock(&fibers->lock);
    jd_fiber *fiber = fibers->unscanned > 0 ? list(&fibers->all)[--fibers->unscanned] : NULL;
    if (fiber)
        jdi_latch_take(&fiber->lock);
    if (fibers->unscanned > 0) /* so that the next hold is short */
        JDI_PREFETCH_TO_WRITE(&list(&fibers->all)[fibers->unscanned - 1]->lock);
    pthread_mutex_unlock(&fibers->lock);
    return fiber;
}

bool jdi_fibers_mark_some(struct jdi_fibers *fibers, jdi_range_fn *trace, jd_tracer *tracer)
{
    size_t bytes = 0;
    for (jd_fiber *fiber; bytes < SLICE_BYTES && (fiber = take_unscanned(fibers));) {
        jdi_fiber_trace(fiber, trace, tracer);
        bytes += scan_cost(fiber);
        jdi_latch_release(&fiber->lock);
    }
    return bytes >= SLICE_BYTES;
}
