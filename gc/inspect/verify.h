/* The check behind the `verify` option. */
#ifndef JDI_VERIFY_H
#define JDI_VERIFY_H

#include <jackdaw.h>

/* In a pause, after the young trace; `marked` if it has ended a major marking. Aborts at a fault.
 */
void jdi_verify(jd_heap *heap, bool marked);

/* First in a pause. Aborts if an old object's slot holds a young one and was not logged, even if a
 * stack would keep that, which hides the mistake from jdi_verify. What a root callback reports is
 * excused: it may be tracing the slot, as with a running coroutine's stack. */
void jdi_verify_barrier(jd_heap *heap);

#endif
