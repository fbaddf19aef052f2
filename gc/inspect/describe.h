/* Saying what lies at an address, for people. */
#ifndef JDI_DESCRIBE_H
#define JDI_DESCRIBE_H

#include "collect/heap.h"

/* `address` lies in the heap's space. It takes no lock, so a running program may outdate it. */
void jdi_describe(const jd_heap *heap, const void *address, char *text, size_t bytes);

#endif
