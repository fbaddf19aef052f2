/* The walk's set of objects and its queue. */
#include "inspect/walk.h"

#include <string.h>

bool jdi_walk_begin(struct jdi_walk *walk, jd_heap *heap, bool marked, jdi_visit_fn *visit)
{
    size_t words = jdi_space_frontier(heap->space) / JDI_GRANULE / 64 + 1;
    *walk = (struct jdi_walk){.tracer = jdi_tracer(heap, JDI_AIM_VISIT),
                              .seen_bytes = words * sizeof *walk->seen};
    walk->tracer.visit = visit;
    if (marked || !heap->space->marking)
        walk->tracer.dead = jdi_stale(heap->space);
    walk->seen = jdi_map(walk->seen_bytes);
    walk->complete = walk->seen != NULL;
    return walk->complete;
}

void jdi_walk_end(struct jdi_walk *walk)
{
    jdi_unmap(walk->seen, walk->seen_bytes);
    jdi_vector_free(&walk->queue);
}

bool jdi_walk_is_kept(const struct jdi_walk *walk, size_t object)
{
    unsigned char mark = jdi_mark(walk->tracer.space, object);
    return mark && mark != walk->tracer.dead;
}

bool jdi_walk_add(struct jdi_walk *walk, size_t object)
{
    size_t granule = object / JDI_GRANULE;
    uint64_t bit = UINT64_C(1) << granule % 64;
    if (walk->seen[granule / 64] & bit)
        return false;
    size_t *queued = jdi_vector_add(&walk->queue, sizeof *queued);
    if (!queued) {
        walk->complete = false;
        return false;
    }
    walk->seen[granule / 64] |= bit;
    *queued = object;
    return true;
}

bool jdi_walk_next(struct jdi_walk *walk)
{
    size_t *queue = walk->queue.items, left = walk->queue.count - walk->head;
    if (left == 0)
        return false;
    if (walk->head > left) { /* so the queue takes at most twice what is waiting */
        memcpy(queue, queue + walk->head, left * sizeof *queue);
        walk->queue.count = left;
        walk->head = 0;
    }
    walk->holder = queue[walk->head++];
    return true;
}
