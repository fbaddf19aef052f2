/* jdi_log_stored, for inline code that expects its registers to survive. */
#ifndef JDI_PRESERVING_H
#define JDI_PRESERVING_H

#include <jackdaw.h>

#include "os/sync.h"

/* Only on x86-64. Atomic; 0 if the CPU is so old that fxsave covers its registers. */
extern AO_t jdi_uses_xsave;

/* C cannot call the result, which is NULL where the inline barrier makes ordinary calls. This asks
 * the CPU, which is slow in a virtual machine. */
jd_abi_routine *jdi_preserving_routine(void);

#endif
