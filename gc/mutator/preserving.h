/* What jd_abi_log_stores must know of the CPU, to preserve its registers. */
#ifndef JDI_PRESERVING_H
#define JDI_PRESERVING_H

#include "os/sync.h"

/* Only on x86-64. Atomic; 0 if the CPU is so old that fxsave covers its registers. */
extern AO_t jdi_uses_xsave;

/* Before any thread stores. */
void jdi_preserving_init(void);

#endif
