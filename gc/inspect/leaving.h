/* What `verify` checks when a thread leaves a heap. */
#ifndef JDI_LEAVING_H
#define JDI_LEAVING_H

#include <jackdaw.h>

/* If the running thread's stack holds the only reference to an object, warns once for each
 * `caller`, and completes a cycle in which that stack is no root. */
void jdi_verify_leaving(jd_thread *thread, const void *caller);

#endif
