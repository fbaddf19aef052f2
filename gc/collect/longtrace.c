/* Calling trace functions beside the program, and halting the long ones for a pause. */
#include "collect/longtrace.h"

#include "collect/heap.h"
#include "workers/pool.h"

enum {
    LONG_TRACE = 16384,     /* references; following this many takes some 100 microseconds */
    CALLS_PER_CHECK = 2048, /* once the slice overruns */
};

void jdi_long_trace_call(jd_tracer *tracer, const struct jdi_kind *kind, size_t object,
                         size_t bytes)
{
    struct jdi_slice *slice = tracer->slice;
    AO_t *known = &tracer->heap->long_traces->known[object / JDI_GRANULE % JDI_KNOWN_LONG];
    /* A small object may own a large array outside the heap. */
    bool likely_long = bytes / 8 > LONG_TRACE || AO_load(known) == object;
    if (likely_long && slice && !slice->worker && !kind->in_pauses &&
        slice->avoided_count < JDI_MOST_AVOIDED) {
        slice->avoided[slice->avoided_count++] = object;
        return;
    }
    size_t calls = tracer->calls;
    if (slice && slice->worker)
        tracer->next_check = calls + (slice->overruns ? CALLS_PER_CHECK : LONG_TRACE);
    tracer->tags = &kind->tags;
    kind->trace(tracer, (void *)(tracer->space->start + object), bytes, kind->data);
    tracer->tags = &jdi_plain_tags;
    tracer->next_check = SIZE_MAX;
    tracer->scanned_bytes += JDI_MAX(bytes, (tracer->calls - calls) * 8);
    if (tracer->calls - calls > LONG_TRACE)
        AO_store(known, object);
}

/* Parking still waits for the worker, so the slice is listed before any pause can look. */
static void begin_overrun(struct jdi_long_traces *traces, struct jdi_slice *slice)
{
    slice->overruns = true;
    slice->stacks.own.high = slice->stack_base;
    slice->stacks.current = &slice->stacks.own;
    pthread_mutex_lock(&traces->lock);
    slice->next = traces->slices;
    traces->slices = slice;
    traces->count++;
    pthread_mutex_unlock(&traces->lock);
}

/* The worker's stack is recorded. */
static void wait_for_resumption(void *argument)
{
    struct jdi_long_traces *traces = argument;
    pthread_mutex_lock(&traces->lock);
    if (AO_load(&traces->halting)) {
        traces->halted++;
        pthread_cond_broadcast(&traces->changed);
        for (size_t seen = traces->resumptions; traces->resumptions == seen;)
            jdi_condition_wait(&traces->changed, &traces->lock);
    }
    pthread_mutex_unlock(&traces->lock);
}

void jdi_long_trace_check(jd_tracer *tracer)
{
    struct jdi_long_traces *traces = tracer->heap->long_traces;
    struct jdi_slice *slice = tracer->slice;
    tracer->next_check = tracer->calls + CALLS_PER_CHECK;
    if (!slice->overruns)
        begin_overrun(traces, slice);
    jdi_worker_overrun(slice->worker);
    if (AO_load(&traces->halting))
        jdi_stacks_record(&slice->stacks, wait_for_resumption, traces);
}

void jdi_long_trace_end_slice(jd_tracer *tracer)
{
    struct jdi_long_traces *traces = tracer->heap->long_traces;
    struct jdi_slice *slice = tracer->slice, **link = &traces->slices;
    if (slice->avoided_count > 0 && tracer->scanned_bytes == 0)
        AO_fetch_and_add1(&traces->futile_slices);
    while (slice->avoided_count > 0)
        jdi_shade(tracer, tracer->gray, slice->avoided[--slice->avoided_count]);
    if (!slice->overruns)
        return;
    pthread_mutex_lock(&traces->lock);
    while (*link != slice)
        link = &(*link)->next;
    *link = slice->next;
    traces->count--;
    pthread_cond_broadcast(&traces->changed);
    pthread_mutex_unlock(&traces->lock);
}

void jdi_long_traces_halt(struct jdi_long_traces *traces)
{
    pthread_mutex_lock(&traces->lock);
    AO_store(&traces->halting, true);
    while (traces->halted < traces->count)
        jdi_condition_wait(&traces->changed, &traces->lock);
    pthread_mutex_unlock(&traces->lock);
}

void jdi_long_traces_trace_stacks(const struct jdi_long_traces *traces, jd_tracer *tracer)
{
    for (const struct jdi_slice *slice = traces->slices; slice; slice = slice->next)
        jdi_stacks_trace(&slice->stacks, jd_trace_range, tracer);
}

/* They count as running at once, so each gets to its next check before another pause. */
void jdi_long_traces_resume(struct jdi_long_traces *traces)
{
    pthread_mutex_lock(&traces->lock);
    AO_store(&traces->halting, false);
    traces->halted = 0;
    traces->resumptions++;
    pthread_cond_broadcast(&traces->changed);
    pthread_mutex_unlock(&traces->lock);
}
