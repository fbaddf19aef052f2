/* Shared by the C workloads: one source, several memory managers.
 *   -DJACKDAW      the native API of <jackdaw.h>
 *   -DNO_INTERIOR  "tuned libgc": interior pointers off, so no padding byte
 *   -DMANUAL       malloc with exact free (link -lmimalloc for the reference)
 *   none           libgc with its defaults */
#ifndef BENCH_H
#define BENCH_H
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define CHECK(c)                                                                                   \
    do {                                                                                           \
        if (!(c)) {                                                                                \
            fprintf(stderr, "%s:%d: failed: %s\n", __FILE__, __LINE__, #c);                        \
            exit(1);                                                                               \
        }                                                                                          \
    } while (0)

#if defined JACKDAW
#include <jackdaw.h>
enum { manual = 0 };
static jd_heap *heap;
static _Thread_local jd_thread *self;
static inline void thread_enter(void)
{
    CHECK((self = jd_thread_attach(heap)));
}
static inline void thread_leave(void)
{
    jd_thread_detach(self);
}
static inline void heap_init(void)
{
    if (!(heap = jd_heap_create(NULL))) {
        fprintf(stderr, "%s\n", jd_last_error());
        exit(2);
    }
    thread_enter();
}
#define ALLOC(bytes) jd_alloc(self, JD_REFS, bytes)
#define ALLOC_ATOMIC(bytes) jd_alloc(self, JD_DATA, bytes)
#define STORE(slot, value) jd_store(self, slot, value)
#define POLL() jd_safepoint(self)
#define BLOCKING(call, argument) jd_blocking(self, call, argument)
#define COLLECT() jd_collect(self)
#define ROOT(start, bytes) CHECK(jd_root_add(heap, start, bytes) == 0)

#else
static inline void thread_enter(void)
{
}
static inline void thread_leave(void)
{
}
#define STORE(slot, value) (*(slot) = (value))
#define POLL() ((void)0)
#define BLOCKING(call, argument) call(argument)

#ifdef MANUAL
enum { manual = 1 };
static inline void heap_init(void)
{
}
#define ALLOC malloc
#define ALLOC_ATOMIC malloc
#define ROOT(start, bytes) ((void)0)

#else
#define GC_THREADS
#include <gc.h>
enum { manual = 0 };
static inline void heap_init(void)
{
#ifdef NO_INTERIOR
    GC_set_all_interior_pointers(0);
#endif
    GC_set_handle_fork(1);
    GC_INIT();
    GC_allow_register_threads(); /* starts the marker threads */
}
#define ALLOC GC_MALLOC
#define ALLOC_ATOMIC GC_MALLOC_ATOMIC
#define COLLECT() GC_gcollect()
#define ROOT(start, bytes) GC_add_roots(start, (char *)(start) + (bytes))
#endif
#endif

/* argv[index] as a number from `least` to 2^31; `usual` if there is no such argument. */
static inline long long number_argument(int argc, char **argv, int index, long long usual,
                                        long long least)
{
    if (index >= argc)
        return usual;
    char *end;
    long long value = strtoll(argv[index], &end, 10);
    if (end == argv[index] || *end || value < least || value > (long long)INT32_MAX + 1) {
        fprintf(stderr, "%s: '%s' is not a number from %lld to 2^31\n", argv[0], argv[index],
                least);
        exit(2);
    }
    return value;
}

static inline int64_t now_ns(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1000000000LL + t.tv_nsec;
}

/* The microseconds since *last, which becomes the present. */
static inline float lap_us(int64_t *last)
{
    int64_t before = *last;
    *last = now_ns();
    return (*last - before) / 1e3f;
}

static inline uint64_t next_random(uint64_t *state)
{
    *state = *state * 6364136223846793005u + 1442695040888963407u;
    return *state >> 33;
}

/* Below `n`, and small far more often than large, as the popularity of keys is. */
static inline size_t skewed_random(uint64_t *state, size_t n)
{
    size_t bound = next_random(state) % n + 1;
    bound = next_random(state) % bound + 1;
    return next_random(state) % bound;
}

static inline void *join_thread(void *thread)
{
    void *result;
    CHECK(pthread_join(*(pthread_t *)thread, &result) == 0);
    return result;
}

/* Latency samples in microseconds, outside the collected heap, already paged in. */
static inline float *new_samples(size_t n)
{
    float *us = malloc(n * sizeof *us);
    CHECK(us);
    memset(us, 1, n * sizeof *us);
    return us;
}

static inline int by_value(const void *a, const void *b)
{
    float x = *(const float *)a, y = *(const float *)b;
    return (x > y) - (x < y);
}

static inline void print_latency(float *us, size_t n)
{
    qsort(us, n, sizeof *us, by_value);
    printf(" worst_us=%.1f p9999_us=%.1f p999_us=%.1f\n", us[n - 1], us[n - 1 - n / 10000],
           us[n - 1 - n / 1000]);
}
#endif
