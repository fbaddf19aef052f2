/* All the roots of a heap, in a pause: in pieces for a team, or by their sort for a visitor. */
#ifndef JDI_ROOTSET_H
#define JDI_ROOTSET_H

#include <atomic_ops.h>
#include <jackdaw.h>

/* Before the team opens. Without `all`, only the program's callbacks are on offer. */
void jdi_rootset_offer(jd_heap *heap, bool all);

/* Each claims and traces one piece; false if none is left. The first are those that every pause
 * has, the second the fibers that ran since the last. */
bool jdi_rootset_trace_some(jd_tracer *tracer);
bool jdi_rootset_trace_fibers(jd_tracer *tracer);

/* Takes the next thread from a cursor into the world's list; NULL at its end. */
jd_thread *jdi_rootset_claim_thread(AO_t *cursor);

/* For a visiting tracer. Leaves out the stacks of `skipped`. */
void jdi_walk_roots(jd_heap *heap, jd_tracer *tracer, const jd_thread *skipped);

#endif
