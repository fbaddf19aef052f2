/* The check behind the `verify` option. */
#ifndef JDI_VERIFY_H
#define JDI_VERIFY_H

#include <jackdaw.h>

/* In a pause, after the young trace; `marked` if it has ended a major marking. Aborts at a fault.
 */
void jdi_verify(jd_heap *heap, bool marked);

#endif
