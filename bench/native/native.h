/* Shared by the benchmarks that only Jackdaw can run. They are built with -DJACKDAW. */
#ifndef NATIVE_H
#define NATIVE_H
#include "../workloads/forest.h"

#include <stdatomic.h>

static inline jd_stats current_stats(void)
{
    jd_stats stats;
    jd_heap_stats(heap, &stats, sizeof stats);
    return stats;
}

static inline double ms_since(int64_t start)
{
    return (now_ns() - start) / 1e6;
}

/* Ends a step that began at *last, and raises *worst_us to its length. */
static inline void note_step(int64_t *last, float *worst_us)
{
    float us = lap_us(last);
    if (us > *worst_us)
        *worst_us = us;
}

/* Tree i has the tag i. */
static inline node **new_forest(size_t trees)
{
    node **forest = ALLOC(trees * sizeof *forest);
    CHECK(forest);
    for (size_t i = 0; i < trees; i++)
        STORE(&forest[i], build(DEPTH, i));
    return forest;
}

static inline long checked_forest(node **forest, size_t trees)
{
    long total = 0;
    for (size_t i = 0; i < trees; i++) {
        total += checked_sum(forest[i], DEPTH, i);
        POLL();
    }
    return total;
}

/* A thread that makes garbage and times its steps, while the main thread does something big. */
typedef struct bystander {
    pthread_t thread;
    atomic_bool done;
    float worst_us;
} bystander;

static inline void *run_bystander(void *argument)
{
    bystander *b = argument;
    thread_enter();
    for (int64_t last = now_ns(); !atomic_load(&b->done); note_step(&last, &b->worst_us))
        checked_sum(build(6, 1), 6, 1);
    thread_leave();
    return NULL;
}

static inline void bystander_start(bystander *b)
{
    atomic_init(&b->done, false);
    b->worst_us = 0;
    CHECK(pthread_create(&b->thread, NULL, run_bystander, b) == 0);
}

/* Returns its longest step. */
static inline float bystander_stop(bystander *b)
{
    atomic_store(&b->done, true);
    BLOCKING(join_thread, &b->thread);
    return b->worst_us;
}

/* For comparison: a bystander's longest step in a second beside another of its kind. */
static inline float usual_worst_us(void)
{
    bystander b;
    bystander_start(&b);
    for (int64_t start = now_ns(); ms_since(start) < 1000;)
        checked_sum(build(6, 1), 6, 1);
    return bystander_stop(&b);
}
#endif
