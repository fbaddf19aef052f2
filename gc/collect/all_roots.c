/* Every root of a heap, by its sort, for tracers that only visit. */
#include "collect/heap.h"

void jdi_walk_roots(jd_heap *heap, jd_tracer *tracer, const jd_thread *skipped)
{
    tracer->root_may_race = true;
    tracer->root = "thread stacks";
    for (const jd_thread *thread = heap->world.threads; thread; thread = thread->next)
        if (thread != skipped)
            jdi_stacks_trace(&thread->stacks, tracer);
    tracer->root = "root ranges";
    jdi_roots_trace_ranges(&heap->roots, tracer, 0, 1);
    tracer->root = "the runtime's roots";
    if (heap->client)
        heap->client->walk(tracer);

    tracer->root_may_race = false;
    tracer->root = "root callbacks";
    jdi_roots_trace_callbacks(&heap->roots, tracer);
    tracer->root = "suspended fibers";
    jdi_fibers_trace_all(&heap->fibers, tracer);
    tracer->root = "handles";
    jd_trace(tracer, heap->handle_chunks);
    tracer->root = "queued finalizers";
    jdi_finalizers_trace_ready(&heap->finalizers, tracer);
    tracer->root = NULL;
}
