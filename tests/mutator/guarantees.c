/* The counts are read from the collector's own structures, since statistics lag behind by a pause.
 * The atomics are relaxed, so that they hide no race from ThreadSanitizer. */
#include "guarantees.h"

#include <inttypes.h>
#include <stdatomic.h>

#include "backend.h"
#include "collect/cycle.h"
#include "collect/pacer.h"
#include "mutator/thread.h"

enum {
    CYCLES_PER_REFUSAL = 4,       /* its own, and those of requests that queued behind it */
    LEAST_CYCLE_BYTES = 64 << 10, /* no plan starts a cycle after less was promoted */
    REQUESTS_PER_COUNT = 1024,
};

static atomic_size_t causes;
static atomic_bool unbounded;

void expect_cycle(void)
{
    atomic_fetch_add_explicit(&causes, 1, memory_order_relaxed);
}

void expect_growth(void)
{
    atomic_store_explicit(&unbounded, true, memory_order_relaxed);
}

static size_t raise_to(atomic_size_t *highest, size_t value)
{
    size_t seen = atomic_load_explicit(highest, memory_order_relaxed);
    while (seen < value && !atomic_compare_exchange_weak_explicit(
                               highest, &seen, value, memory_order_relaxed, memory_order_relaxed))
        continue;
    return JDI_MAX(seen, value);
}

/* [bounded]. A cycle that never ended would break this too, as the actors keep promoting. What was
 * allowed under one plan may still be there under the next, so the highest of each figure counts.
 */
static void check_growth(jd_heap *heap, size_t bytes)
{
    static atomic_size_t allowed, nursery, request, threads;
    size_t old = AO_load(&heap->space->old_bytes);
    struct jdi_cycle_plan plan = jdi_pacer_cycle_plan(heap);
    size_t each = raise_to(&nursery, AO_load(&heap->world->nursery_limit)) +
                  3 * raise_to(&request, bytes < jdi_space_limit(heap->space) / 2 ? bytes : 0);
    size_t bound = raise_to(&allowed, plan.goal + (plan.goal - plan.live_bytes) / 2) +
                   raise_to(&threads, AO_load(&heap->world->thread_count)) * each;
    if (old > bound && !atomic_load_explicit(&unbounded, memory_order_relaxed))
        fail("the old objects have grown to %zu bytes, with a goal of %zu and a bound of %zu", old,
             plan.goal, bound);
}

static jd_stats stats_of(jd_heap *heap)
{
    jd_stats stats;
    jd_heap_stats(heap, &stats, sizeof stats);
    return stats;
}

/* The limit may have been an eighth lower meanwhile. */
static bool has_been_full(const jd_stats *stats, size_t request_bytes)
{
    return stats->peak_resident_bytes + request_bytes > stats->max_heap_bytes / 4 * 3;
}

/* Each cycle has a cause: a call, a refusal, growth, much garbage, or a second of idling. */
static void check_cycles(jd_heap *heap)
{
    jd_stats stats = stats_of(heap);
    size_t fair = atomic_load_explicit(&causes, memory_order_relaxed) + CYCLES_PER_REFUSAL +
                  stats.promoted_bytes / LEAST_CYCLE_BYTES +
                  stats.allocated_bytes / (16 * JDI_MIB) + stats.elapsed_ns / JDI_SECOND;
    if (stats.cycles > fair && !heap->options.stress && !has_been_full(&stats, 0))
        fail("%" PRIu64 " cycles ran, where there was cause for %zu", stats.cycles, fair);
}

size_t before_request(jd_heap *heap, size_t bytes)
{
    static _Thread_local size_t requests;
    check_growth(heap, bytes);
    if (bytes > JDI_YOUNG_MAX)
        expect_cycle();
    if (++requests % REQUESTS_PER_COUNT == 0)
        check_cycles(heap);
    return jdi_cycles_started(heap);
}

/* [refusal]. The cycle gives its answer just before it counts as done. */
void after_refusal(jd_heap *heap, size_t bytes, size_t cycles_started)
{
    size_t stage = AO_load_acquire(&heap->cycle->stage);
    jd_stats stats = stats_of(heap);
    if (stage < cycles_started * JDI_PHASES + JDI_PHASE_SWEEPING)
        fail("%zu bytes were refused before a later cycle had run: %s", bytes, jd_last_error());
    if (!has_been_full(&stats, bytes))
        fail("%zu bytes were refused in a heap with room: %s", bytes, jd_last_error());
    atomic_fetch_add_explicit(&causes, CYCLES_PER_REFUSAL, memory_order_relaxed);
}
