/* Finding the roots. Long ranges are cut up by jdi_trace_roots, so a team shares them by bytes. */
#include "collect/rootset.h"

#include "collect/client.h"
#include "collect/finalize.h"
#include "collect/longtrace.h"
#include "collect/pause.h"
#include "mutator/roots.h"
#include "mutator/thread.h"

enum { RANGES_PER_CLAIM = 256, FIBERS_PER_CLAIM = 32 };

/* As the next range to claim. Whoever claims first, be it this or 0, also takes the small roots. */
#define NO_RANGES (SIZE_MAX / 2)

void jdi_rootset_offer(jd_heap *heap, bool all)
{
    struct jdi_pause *pause = heap->pause;
    AO_store(&pause->next_stack, all ? (AO_t)heap->world->threads : 0);
    AO_store(&pause->next_range, all ? 0 : NO_RANGES);
    AO_store(&pause->next_fibers, 0);
    while (!all && heap->fibers->recent_count > 0)
        jdi_fibers_take_recent(heap->fibers, --heap->fibers->recent_count);
}

/* Relaxed: the list is constant in a pause, and the claim publishes nothing. */
jd_thread *jdi_rootset_claim_thread(AO_t *cursor)
{
    jd_thread *thread;
    do
        thread = (jd_thread *)AO_load(cursor);
    while (thread && !AO_compare_and_swap(cursor, (AO_t)thread, (AO_t)thread->next));
    return thread;
}

bool jdi_rootset_trace_some(jd_tracer *tracer)
{
    const jd_heap *heap = tracer->heap;
    const jd_thread *thread = jdi_rootset_claim_thread(&heap->pause->next_stack);
    if (thread) {
        jdi_stacks_trace(&thread->stacks, jdi_trace_roots, tracer);
        return true;
    }
    size_t first = AO_fetch_and_add(&heap->pause->next_range, RANGES_PER_CLAIM);
    if (first == 0 || first == NO_RANGES) {
        size_t calls = tracer->calls;
        jdi_roots_trace_callbacks(heap->roots, tracer);
        jd_trace(tracer, heap->roots->handle_chunks);
        jdi_long_traces_trace_stacks(heap->long_traces, tracer);
        tracer->root_bytes += (tracer->calls - calls) * sizeof(void *);
    }
    jdi_roots_trace_ranges(heap->roots, first, first + RANGES_PER_CLAIM, heap->client->trace_range,
                           tracer);
    return first < heap->roots->ranges.count;
}

bool jdi_rootset_trace_fibers(jd_tracer *tracer)
{
    struct jdi_fibers *fibers = tracer->heap->fibers;
    size_t first = AO_fetch_and_add(&tracer->heap->pause->next_fibers, FIBERS_PER_CLAIM);
    for (size_t i = first; i < JDI_MIN(first + FIBERS_PER_CLAIM, fibers->recent_count); i++)
        jdi_fiber_trace(jdi_fibers_take_recent(fibers, i), jdi_trace_roots, tracer);
    return first < fibers->recent_count;
}

void jdi_walk_roots(jd_heap *heap, jd_tracer *tracer, const jd_thread *skipped)
{
    tracer->root_may_race = true;
    tracer->root = "thread stacks";
    for (const jd_thread *thread = heap->world->threads; thread; thread = thread->next)
        if (thread != skipped)
            jdi_stacks_trace(&thread->stacks, jd_trace_range, tracer);
    tracer->root = "root ranges";
    jdi_roots_trace_ranges(heap->roots, 0, SIZE_MAX, heap->client->trace_range, tracer);
    tracer->root = "the runtime's roots";
    if (heap->client->roots)
        heap->client->roots(tracer, heap->pause->mode, true);

    tracer->root_may_race = false;
    tracer->root = "root callbacks";
    jdi_roots_trace_callbacks(heap->roots, tracer);
    tracer->root = "suspended fibers";
    jdi_fibers_trace_all(heap->fibers, jd_trace_range, tracer);
    tracer->root = "handles";
    jd_trace(tracer, heap->roots->handle_chunks);
    tracer->root = "queued finalizers";
    jdi_finalizers_trace_queue(heap->finalizers, tracer);
    tracer->root = NULL;
}
