/* A breadth-first walk over the reachable objects, in a pause. It changes nothing in the heap.
 *
 * Its user visits the roots with `tracer`, then scans each object that jdi_walk_next gives. The
 * visitor hears of every reference, and says with jdi_walk_add which ones lead on. */
#ifndef JDI_WALK_H
#define JDI_WALK_H

#include "collect/heap.h"
#include "collect/mark.h"
#include "collect/rootset.h"
#include "os/memory.h"

struct jdi_walk {
    jd_tracer tracer; /* first, so that a visitor can cast it to what holds the walk */
    size_t holder;    /* the offset of the object that is being scanned; 0 for a root */
    bool complete;    /* false once the system has refused memory */

    uint64_t *seen; /* a bit for each granule */
    size_t seen_bytes;
    struct jdi_vector queue; /* of offsets, from `head` on */
    size_t head;
};

typedef void jdi_visit_fn(jd_tracer *tracer, const void *slot, uintptr_t address,
                          enum jdi_edge edge);

/* `marked`: this pause has ended a major marking. Call jdi_walk_end even if it returns false. */
bool jdi_walk_begin(struct jdi_walk *walk, jd_heap *heap, bool marked, jdi_visit_fn *visit);
void jdi_walk_end(struct jdi_walk *walk);

/* Whether the collector keeps the object at this offset, for all that it knows by now. */
bool jdi_walk_is_kept(const struct jdi_walk *walk, size_t object);

/* Queues the object and returns true, unless it was added before. */
bool jdi_walk_add(struct jdi_walk *walk, size_t object);

/* Makes the next object, in the order of adding, the holder. False if there is none. */
bool jdi_walk_next(struct jdi_walk *walk);

#endif
