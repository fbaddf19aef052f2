/* The slow paths of allocation. The thread is running. NULL comes with jd_last_error set. */
#ifndef JDI_ALLOC_H
#define JDI_ALLOC_H

#include <jackdaw.h>

void *jdi_alloc_cell(jd_thread *thread, jd_kind kind, unsigned size_class); /* not zeroed */
void *jdi_alloc_large(jd_thread *thread, jd_kind kind, size_t bytes);

#endif
