/* The whole process's CPU time and sleeps, less those of each worker. */
#include "libgc/core/usage.h"

#include <sys/resource.h>
#include <sys/time.h>
#include <time.h>

#include "workers/pool.h"

struct gc_usage gc_usage_without(const jd_pool *pool)
{
    struct rusage all = {0};
    struct timeval time;
    getrusage(RUSAGE_SELF, &all);
    timeradd(&all.ru_utime, &all.ru_stime, &time);
    struct gc_usage usage = {(time.tv_sec * INT64_C(1000000) + time.tv_usec) * 1000, all.ru_nvcsw};
    const jdi_word word = {.bits = AO_int_load_acquire(&pool->word)}; /* a worker's start, too */
    for (unsigned i = 0; i < word.workers; i++) {
        clockid_t clock;
        struct timespec used = {0};
        if (pthread_getcpuclockid(pool->workers[i].thread, &clock) == 0)
            clock_gettime(clock, &used);
        usage.cpu_ns -= used.tv_sec * INT64_C(1000000000) + used.tv_nsec;
        usage.sleeps -= (int64_t)AO_load(&pool->workers[i].sleeps);
    }
    return usage;
}
