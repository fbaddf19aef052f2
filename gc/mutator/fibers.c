/* The registry of fibers, and switching between them.
 *
 * Marking walks the registry downwards while the program reorders it. A fiber only ever moves up
 * by trading places with one that is becoming recent, so such a move raises `unscanned` too. */
#include "mutator/stacks.h"

#include <stdlib.h>

#include "os/check.h"

enum { SLICE_BYTES = 64 << 10 };

static jd_fiber **list(const struct jdi_fibers *fibers)
{
    return fibers->all.items;
}

static void place(struct jdi_fibers *fibers, jd_fiber *fiber, size_t index)
{
    list(fibers)[index] = fiber;
    fiber->index = index;
}

jd_fiber *jdi_fiber_new(struct jdi_fibers *fibers, void *stack, size_t bytes)
{
    jd_fiber *fiber = malloc(sizeof *fiber);
    if (!fiber)
        return NULL;
    *fiber =
        (jd_fiber){.low = stack, .high = (char *)stack + bytes, .lock = PTHREAD_MUTEX_INITIALIZER};
    pthread_mutex_lock(&fibers->lock);
    bool added = jdi_vector_add(&fibers->all, sizeof(void *));
    if (added)
        place(fibers, fiber, fibers->all.count - 1);
    pthread_mutex_unlock(&fibers->lock);
    if (added)
        return fiber;
    free(fiber);
    return NULL;
}

void jdi_fiber_free(struct jdi_fibers *fibers, jd_fiber *fiber)
{
    pthread_mutex_lock(&fibers->lock); /* which the marker holds while it scans one */
    size_t hole = fiber->index;
    if (fiber->recent) {
        place(fibers, list(fibers)[--fibers->recent], hole);
        hole = fibers->recent;
    }
    if (hole != --fibers->all.count)
        place(fibers, list(fibers)[fibers->all.count], hole);
    fibers->unscanned = JDI_MIN(fibers->unscanned, fibers->all.count);
    pthread_mutex_unlock(&fibers->lock);
    free(fiber);
}

void jdi_fibers_destroy(struct jdi_fibers *fibers)
{
    for (size_t i = 0; i < fibers->all.count; i++)
        free(list(fibers)[i]);
    jdi_vector_free(&fibers->all);
}

static void make_recent(struct jdi_fibers *fibers, jd_fiber *fiber)
{
    pthread_mutex_lock(&fibers->lock);
    if (fibers->recent < fibers->unscanned)
        fibers->unscanned = JDI_MAX(fibers->unscanned, fiber->index + 1);
    place(fibers, list(fibers)[fibers->recent], fiber->index);
    place(fibers, fiber, fibers->recent++);
    fiber->recent = true;
    pthread_mutex_unlock(&fibers->lock);
}

struct transfer {
    struct jdi_fibers *fibers;
    struct jdi_stacks *stacks;
    jd_fiber *target;
    void (*call)(void *);
    void *argument;
};

static void suspend_and_transfer(void *argument)
{
    struct transfer *transfer = argument;
    struct jdi_stacks *stacks = transfer->stacks;
    jd_fiber *source = stacks->current;
    if (source != &stacks->own && !source->recent)
        make_recent(transfer->fibers, source);
    pthread_mutex_lock(&source->lock);
    source->frame = stacks->frame;
    source->running = false;
    pthread_mutex_unlock(&source->lock);
    JDI_DELICATE();
    stacks->current = transfer->target;
    transfer->call(transfer->argument);
}

struct jdi_stacks *jdi_fiber_switch(struct jdi_fibers *fibers, struct jdi_stacks *stacks,
                                    jd_fiber *target, void (*call)(void *), void *argument)
{
    pthread_mutex_lock(&target->lock);
    bool available = !target->running;
    if (available) {
        target->running = true;
        target->host = stacks;
    }
    pthread_mutex_unlock(&target->lock);
    if (!available)
        return NULL;

    JDI_DELICATE();
    jd_fiber *source = stacks->current;
    struct transfer transfer = {fibers, stacks, target, call, argument};
    jdi_stacks_record(stacks, suspend_and_transfer, &transfer);
    return source->host;
}

void jdi_fibers_trace_recent(struct jdi_fibers *fibers, jd_tracer *tracer)
{
    while (fibers->recent > 0) {
        jd_fiber *fiber = list(fibers)[--fibers->recent];
        fiber->recent = false;
        jdi_fiber_trace(fiber, tracer);
    }
}

void jdi_fibers_trace_all(const struct jdi_fibers *fibers, jd_tracer *tracer)
{
    for (size_t i = 0; i < fibers->all.count; i++)
        jdi_fiber_trace(list(fibers)[i], tracer);
}

bool jdi_fibers_mark_some(struct jdi_fibers *fibers, jd_tracer *tracer)
{
    pthread_mutex_lock(&fibers->lock);
    for (size_t bytes = 0; fibers->unscanned > 0 && bytes < SLICE_BYTES; bytes += JDI_KIB) {
        jd_fiber *fiber = list(fibers)[--fibers->unscanned];
        pthread_mutex_lock(&fiber->lock);
        jdi_fiber_trace(fiber, tracer);
        if (fiber->frame.low > fiber->low && fiber->frame.low < fiber->high)
            bytes += (size_t)(fiber->high - fiber->frame.low);
        pthread_mutex_unlock(&fiber->lock);
    }
    bool more = fibers->unscanned > 0;
    pthread_mutex_unlock(&fibers->lock);
    return more;
}
