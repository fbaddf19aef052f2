/* Finalizers. One array holds them all, in three parts, so that a cycle never has to allocate:
 *
 *   0 .. ready        queued for the program; their objects are roots
 *   ready .. selected found dead in this cycle, and being revived
 *   selected .. count registered
 *
 * Jobs walk a part downwards. Taking a finalizer off the queue only moves records down, so a walk
 * may see a record twice but misses none. */
#ifndef JDI_FINALIZE_H
#define JDI_FINALIZE_H

#include "collect/mark.h"
#include "os/memory.h"

struct jdi_finalizer {
    void *object;
    jd_finalizer_fn *call;
    void *data;
};

struct jdi_finalizers {
    pthread_mutex_t lock; /* a leaf; guards the rest */
    struct jdi_vector all;
    size_t ready, selected;
    size_t cursor; /* of the walk that is under way */
    bool reviving;
    AO_t queued; /* `ready`, for those without the lock */
};

bool jdi_finalizers_add(struct jdi_finalizers *finalizers, struct jdi_finalizer finalizer);
bool jdi_finalizers_take(struct jdi_finalizers *finalizers, struct jdi_finalizer *finalizer);

/* In pauses. */
void jdi_finalizers_begin_cycle(struct jdi_finalizers *finalizers);
bool jdi_finalizers_begin_selecting(struct jdi_finalizers *finalizers); /* false if none */
void jdi_finalizers_trace_ready(const struct jdi_finalizers *finalizers, jd_tracer *tracer);

/* Slices of jobs, in this order. Each is false at its end. */
bool jdi_finalizers_mark_some(struct jdi_finalizers *finalizers, jd_tracer *tracer);
bool jdi_finalizers_select_some(struct jdi_finalizers *finalizers, const struct jdi_space *space);
bool jdi_finalizers_revive_some(struct jdi_finalizers *finalizers, jd_tracer *tracer);

/* Once the revived objects are traced to the end. False if there were none. */
bool jdi_finalizers_queue(struct jdi_finalizers *finalizers);

#endif
