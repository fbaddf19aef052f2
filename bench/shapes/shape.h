/* Shared by the shapes: small programs that are each hard on a collector in one way. -DJACKDAW
 * builds one for the native API; otherwise it uses libgc's, with its defaults. The first argument
 * scales the work. Each ends with report(). */
#ifndef SHAPE_H
#define SHAPE_H
#include "../workloads/bench.h"

#include <semaphore.h>

/* The compiler must take it that the object is used here. */
#define KEEP(object) __asm__ volatile("" : : "r"(object) : "memory")

enum { ROOMY_MIB = 4096 }; /* a limit that only a runaway heap meets */

#ifdef JACKDAW
#define FREE(object) ((void)(object))
#define FINALIZE(object) CHECK(jd_finalizer_add(self, object, call_finalizer, NULL) == 0)
#define RUN_FINALIZERS() jd_finalizers_run(self)

static inline void heap_init_within(long limit_mib)
{
    char options[32];
    snprintf(options, sizeof options, "max-heap=%ldM", limit_mib);
    CHECK((heap = jd_heap_create(options)));
    thread_enter();
}

static inline long cycles(void)
{
    jd_stats stats;
    jd_heap_stats(heap, &stats, sizeof stats);
    return stats.cycles;
}

#else
#define FREE GC_FREE
#define FINALIZE(object) GC_register_finalizer_no_order(object, call_finalizer, NULL, NULL, NULL)
#define RUN_FINALIZERS() ((void)0) /* allocation runs them */

static inline void heap_init_within(long limit_mib)
{
    GC_INIT();
    GC_allow_register_threads();
    GC_set_max_heap_size(limit_mib << 20);
    GC_set_max_retries(2);
    GC_set_warn_proc(GC_ignore_warn_proc);
}
#endif

/* What FINALIZE has called for each dead object. Set before the first FINALIZE. */
static void (*finalizer)(void *object);

#ifdef JACKDAW
static inline void call_finalizer(jd_thread *thread, void *object, void *data)
{
    (void)thread;
#else
static inline void call_finalizer(void *object, void *data)
{
#endif
    (void)data;
    finalizer(object);
}

/* `usual` times the first argument, and at least 1. */
static inline long scaled(int argc, char **argv, long usual)
{
    if (argc < 2)
        return usual;
    char *end;
    double scale = strtod(argv[1], &end);
    if (*end || !(scale > 0 && scale <= 1000)) {
        fprintf(stderr, "%s: '%s' is not a scale above 0 and up to 1000\n", argv[0], argv[1]);
        exit(2);
    }
    return usual * scale < 1 ? 1 : usual * scale;
}

/* Only one thread of a shape times its steps: the one that calls start(). */
static int64_t began_ns, step_began_ns;
static float worst_us;

static inline void start(void)
{
    began_ns = step_began_ns = now_ns();
}

/* Ends a step, and begins the next. The longest step is the stall. */
static inline void tick(void)
{
    float us = lap_us(&step_began_ns);
    if (us > worst_us)
        worst_us = us;
}

/* Prints the time since start() and the stall, and ends the process. */
static inline _Noreturn void report(void)
{
    printf("wall_ms=%.1f", (now_ns() - began_ns) / 1e6);
    if (worst_us > 0)
        printf(" worst_us=%.1f", worst_us);
    putchar('\n');
    exit(0);
}

/* Each thread has a stream of its own. */
static inline uint32_t random_word(void)
{
    static _Atomic uint64_t streams;
    static _Thread_local uint64_t state;
    if (!state)
        state = ++streams;
    return next_random(&state);
}

/* Depth 14 is 1 MiB. */
static inline void **tree(int depth)
{
    void **left = depth ? tree(depth - 1) : NULL;
    void **right = depth ? tree(depth - 1) : NULL;
    void **node = ALLOC(24);
    CHECK(node);
    node[0] = left;
    node[1] = right;
    return node;
}

static inline void **forest(long mib)
{
    void **trees = ALLOC(mib * 8 + 8);
    CHECK(trees);
    for (long i = 0; i < mib; i++)
        STORE(&trees[i], tree(14));
    return trees;
}

static inline void *await(void *semaphore)
{
    while (sem_wait(semaphore))
        continue;
    return NULL;
}

/* Each thread gets its rank as the argument. */
static inline void run_threads(long count, void *(*work)(void *))
{
    pthread_t ids[count];
    for (long i = 0; i < count; i++, POLL())
        CHECK(pthread_create(&ids[i], NULL, work, (void *)i) == 0);
    for (long i = 0; i < count; i++)
        BLOCKING(join_thread, &ids[i]);
}
#endif
