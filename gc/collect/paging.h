/* Moving memory between the heap and the kernel, so that the program need not wait. */
#ifndef JDI_PAGING_H
#define JDI_PAGING_H

#include <atomic_ops.h>
#include <jackdaw/workers.h>

/* Starts zeroed. */
struct jdi_paging {
    jd_job trim_job;
    AO_t trimming; /* atomic; that job is queued */

    /* Atomic and relaxed, as they only steer jdi_paging_renew. */
    AO_t buffers, last_sample, renewal_interval;

    AO_t fault_ns; /* atomic and relaxed; the longest that a huge page has lately taken */
};

/* Returns what exceeds the space's keep_bytes. */
void jdi_paging_trim(jd_heap *heap);

/* The space wants huge pages prepared. Without a worker that can, the thread does it itself. */
void jdi_paging_prepare(jd_thread *thread);

/* For a large object without references, whose blocks the thread has just taken. May discard what
 * earlier ones have left there. */
void jdi_paging_renew(jd_thread *thread, size_t head, size_t blocks);

/* The pool's errand, for a heap. False if there was nothing to do. */
bool jdi_paging_prepare_one(void *argument);

#endif
