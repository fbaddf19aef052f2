/* What the collector needs of the controller beyond <jackdaw/workers.h>. */
#ifndef JDI_CONTROLLER_H
#define JDI_CONTROLLER_H

#include <jackdaw/workers.h>

/* The thread is gone in the child; the next request starts another. */
void jdi_controller_after_fork(jd_controller *controller);

#endif
