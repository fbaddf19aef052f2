/* Code that judges a full list of stores, and preserves the registers of the program. */
#ifndef JDI_PRESERVING_H
#define JDI_PRESERVING_H

#include "os/sync.h"

/* Only on x86-64. Atomic; 0 if the CPU is so old that fxsave covers its registers. */
extern AO_t jdi_uses_xsave;

/* Before any thread stores. */
void jdi_preserving_init(void);

/* For `detour` in a jd_abi_thread; NULL on systems whose inline barrier lists nothing. */
const void *jdi_preserving_detour(void);

#endif
