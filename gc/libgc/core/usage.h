/* What the program's own threads have used since the process began. */
#ifndef JDI_DROPIN_USAGE_H
#define JDI_DROPIN_USAGE_H

#include <jackdaw/workers.h>

struct gc_usage {
    int64_t cpu_ns, sleeps;
};

/* Leaves the pool's workers out: they take whatever time the program leaves, so theirs says nothing
 * of its load. None of them may end meanwhile. */
struct gc_usage gc_usage_without(const jd_pool *pool);

#endif
