/* What the tests of a whole collector share. */
#ifndef HEAPS_H
#define HEAPS_H

#include "collect/cycle.h"
#include "collect/pacer.h"
#include "collect/pause.h"
#include "concurrent.h"
#include "mutator/thread.h"

static jd_heap *heap;

/* Sanitizers and emulators set TEST_SCALE=small. */
static inline size_t scaled(size_t usual, size_t small)
{
    const char *scale = getenv("TEST_SCALE");
    return scale && strcmp(scale, "small") == 0 ? small : usual;
}

static inline size_t random_below(uint64_t *state, size_t bound)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (*state >> 32) % bound;
}

static inline jd_thread *attach(void)
{
    jd_thread *thread = jd_thread_attach(heap);
    if (!thread)
        jdi_die("%s", jd_last_error());
    return thread;
}

static inline jd_thread *open_heap(const char *options)
{
    heap = jd_heap_create(options);
    ck_assert_msg(heap, "%s", jd_last_error());
    return attach();
}

static inline void close_heap(jd_thread *thread)
{
    jd_thread_detach(thread);
    jd_heap_destroy(heap);
}

static inline jd_stats heap_stats(void)
{
    jd_stats stats;
    jd_heap_stats(heap, &stats, sizeof stats);
    return stats;
}

static inline void *must_alloc(jd_thread *thread, jd_kind kind, size_t bytes)
{
    void *object = jd_alloc(thread, kind, bytes);
    if (!object)
        jdi_die("%s", jd_last_error());
    return object;
}

/* A JD_REFS object that can tell whether it is still itself. */
struct link {
    struct link *next;
    uintptr_t stamp;
};

/* NULL if the heap is full. */
static inline struct link *link_new(jd_thread *thread, size_t number, struct link *next)
{
    struct link *link = jd_alloc(thread, JD_REFS, sizeof *link);
    if (link)
        *link = (struct link){next, 2 * number + 1};
    return link;
}

/* Races by design if the link was lost: another thread may have its cell. */
JDI_UNSANITIZED static inline bool link_is(jd_thread *thread, const struct link *link,
                                           size_t number)
{
    return link && jd_base(thread, link) == link && link->stamp == 2 * number + 1;
}

/* Two links, so that a marker that only shades the first is found out. */
static inline struct link *pair_new(jd_thread *thread, size_t number)
{
    struct link *second = link_new(thread, number, NULL);
    return second ? link_new(thread, number, second) : NULL;
}

JDI_UNSANITIZED static inline bool pair_is(jd_thread *thread, const struct link *pair,
                                           size_t number)
{
    return link_is(thread, pair, number) && link_is(thread, pair->next, number);
}

/* Reports all its words at once, which fills a gray stack as no sliced array does. */
static inline void trace_every_word(jd_tracer *tracer, void *object, size_t bytes, void *data)
{
    (void)data;
    for (size_t i = 0; i < bytes / sizeof(void *); i++)
        jd_trace_slot(tracer, (void **)object + i);
}

/* Clears the references that finished calls left below the caller. */
JDI_UNSANITIZED JDI_NOINLINE __attribute__((unused)) static void scrub_stack(void)
{
    char below[1 << 16];
    explicit_bzero(below, sizeof below);
}

struct crew {
    unsigned count;
    void *(*run)(void *);
};

static inline void *run_crew(void *argument)
{
    const struct crew *crew = argument;
    run_threads(crew->count, crew->run);
    return NULL;
}

/* As run_threads, for a caller that is attached. */
static inline void run_beside(jd_thread *thread, unsigned count, void *(*run)(void *))
{
    jd_blocking(thread, run_crew, &(struct crew){count, run});
}

#endif
