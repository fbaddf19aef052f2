/* A pause from the outside: park the workers, stop the threads, collect, resume, report. */
#include "collect/heap.h"

#include <errno.h>

#define QUANTUM_MOST (64 * JDI_KIB)

struct attempt {
    jd_thread *thread;
    struct jdi_pause_request request;
    struct jdi_pause_facts facts;
    bool stopped;
};

bool jdi_pause_due(const jd_heap *heap)
{
    const struct jdi_world *world = &heap->world;
    return AO_load(&world->nursery_used) >= AO_load(&world->nursery_limit) ||
           AO_load(&heap->cycle.ran_dry) || jdi_cycle_due(heap, 0);
}

void jdi_nursery_resize(jd_heap *heap, size_t bytes)
{
    /* Small against the nursery, since each thread leaves a part of each window unused. */
    size_t quantum = bytes / 32 / JDI_MAX(heap->pause.stopped_threads, 1);
    AO_store(&heap->quantum, JDI_MAX(JDI_MIN(quantum, QUANTUM_MOST), JDI_GRANULE));
    AO_store(&heap->world.nursery_limit, bytes);
}

static void plan_nursery(jd_heap *heap, const struct jdi_pause_facts *facts)
{
    struct jdi_pause *pause = &heap->pause;
    struct jdi_pause_cost cost = {
        .nursery_bytes = AO_load(&heap->world.nursery_used),
        .mutator_ns = facts->start_ns - pause->last_end_ns,
        .fixed_ns = facts->stopped_ns - facts->start_ns + pause->roots_ns,
        .trace_ns = pause->trace_ns,
        .old_bytes = facts->old_bytes,
        .threads = JDI_MIN(pause->stopped_threads, 2 * heap->cpus),
    };
    pause->nursery = jdi_plan_nursery(pause->nursery, cost, heap->options.pause_goal_ns,
                                      jdi_space_limit(&heap->space));
    jdi_nursery_resize(heap, heap->options.stress
                                 ? jdi_stress_nursery(pause->allocated_bytes, facts->old_bytes)
                                 : pause->nursery.bytes);
    AO_store(&heap->world.nursery_used, 0);
}

/* All threads are stopped. */
static void collect(struct attempt *attempt)
{
    jd_heap *heap = attempt->thread->heap;
    struct jdi_pause *pause = &heap->pause;
    struct jdi_pause_facts *facts = &attempt->facts;
    pause->active = true;
    pause->inspect = attempt->request.inspect;
    pause->argument = attempt->request.argument;
    pause->whole = heap->client && heap->client->blind() && jdi_phase(heap) == JDI_PHASE_IDLE;
    pause->finishing = AO_load(&heap->cycle.ran_dry);
    pause->marked = false;
    pthread_mutex_lock(&heap->roots.lock);

    if (pause->whole)
        jdi_cycle_begin(heap);
    jdi_minor_collect(heap, facts);
    pause->allocated_bytes += facts->allocated_bytes;
    if (jdi_phase(heap) != JDI_PHASE_IDLE)
        pause->allocated_by_cycle = pause->allocated_bytes;
    else if (jdi_cycle_overdue(pause->allocated_bytes - pause->allocated_by_cycle,
                               AO_load(&heap->cycle.goal)))
        jdi_cycle_request(heap, "much allocated");
    if (pause->marked) {
        jdi_cycle_end_marking(heap);
    } else if (jdi_cycle_due(heap, 0)) {
        jdi_cycle_begin(heap);
        jdi_shade_roots(heap);
    }
    if (attempt->request.frugal || AO_load(&heap->starving))
        jdi_spans_free_ready(&heap->space);

    facts->used_bytes = jdi_space_used(&heap->space);
    facts->old_bytes = AO_load(&heap->space.old_bytes);
    facts->goal_bytes = AO_load(&heap->cycle.goal);
    size_t claimed = AO_load(&heap->world.nursery_used);
    plan_nursery(heap, facts);
    if (heap->client)
        heap->client->settled(facts, claimed);
    pthread_mutex_unlock(&heap->roots.lock);
    pause->active = false;
}

static void stop_and_collect(void *argument)
{
    struct attempt *attempt = argument;
    jd_heap *heap = attempt->thread->heap;
    struct jdi_pause_facts *facts = &attempt->facts;
    /* Signals stop anyone who has not blocked them, which only a snapshot at exit allows for. */
    uint64_t patience = heap->client && !attempt->request.inspect ? 0 : attempt->request.patience;

    facts->start_ns = jdi_now();
    heap->pause.stopped_threads =
        jdi_world_stop(&heap->world, attempt->thread, patience ? patience : JDI_NEVER);
    attempt->stopped = heap->pause.stopped_threads > 0;
    if (!attempt->stopped)
        return;
    facts->stopped_ns = jdi_now();
    jdi_observe(heap->observer, JDI_STOPPING, facts->start_ns, facts->stopped_ns, 0);
    collect(attempt);
    facts->end_ns = heap->pause.last_end_ns = jdi_now();
    heap->pause.total_ns += facts->end_ns - facts->start_ns;
    jdi_world_resume(&heap->world);
}

/* The leader's stacks are recorded. */
static void lead(void *argument)
{
    struct attempt *attempt = argument;
    jd_heap *heap = attempt->thread->heap;
    uint64_t start = jdi_now();
    jd_pool_park(heap->pool);
    jdi_observe(heap->observer, JDI_PARKING, start, jdi_now(), 0);
    JDI_DELICATE();
    if (heap->client)
        heap->client->around(stop_and_collect, attempt);
    else
        stop_and_collect(attempt);
    jd_pool_unpark(heap->pool);
}

/* Takes over the world's lock. */
static bool run(jd_thread *thread, struct jdi_pause_request request)
{
    jd_heap *heap = thread->heap;
    int saved = errno;
    struct attempt attempt = {thread, request, {.cause = request.cause}, true};
    if (request.forced || jdi_pause_due(heap)) {
        attempt.stopped = false;
        jdi_stacks_record(&thread->stacks, lead, &attempt);
        if (heap->pause.wants_workers)
            jdi_pool_start_threads(heap->pool);
        if (attempt.stopped) {
            jdi_observe_pause(heap->observer, &attempt.facts);
            jdi_heap_announce(heap, JD_EVENT_PAUSE);
            jdi_event_signal(&heap->pool->progress);
        }
        if (thread != heap->janitor) {
            AO_store(&heap->idle.busy, true);
            jdi_idle_stir(heap);
        }
        if (jdi_observer_wants_flush(heap->observer))
            jd_controller_request(heap->controller, JDI_ASK_FLUSH);
    }
    pthread_mutex_unlock(&heap->world.lock);
    errno = saved;
    return attempt.stopped;
}

/* A pause that cannot learn of stores marks the whole heap, so the last sweep must have ended. */
static bool must_finish_sweep(const jd_heap *heap)
{
    return heap->client && heap->client->blind() && jdi_phase(heap) > JDI_PHASE_MARKING;
}

bool jdi_pause(jd_thread *thread, struct jdi_pause_request request)
{
    if (must_finish_sweep(thread->heap))
        jdi_cycle_await(thread, jdi_cycles_started(thread->heap));
    jdi_world_lock(thread);
    return run(thread, request);
}

bool jdi_pause_from_outside(jd_heap *heap, struct jdi_pause_request request)
{
    jd_thread *guest = jdi_thread_new(heap, &heap->world, &heap->space); /* in no list */
    bool stopped = guest && jdi_world_lock_within(&heap->world, request.patience);
    if (stopped && must_finish_sweep(heap))
        jd_pool_join(heap->pool);
    stopped = stopped && run(guest, request);
    if (!stopped)
        jdi_error("%s: %s.", request.cause,
                  !guest                       ? "the system refused memory"
                  : jdi_held_back(heap, false) ? "the program has disabled collection"
                                               : "a thread did not reach a safepoint");
    jdi_thread_free(guest);
    return stopped;
}

void jdi_pause_soon(jd_thread *thread)
{
    jd_heap *heap = thread->heap;
    size_t used = AO_load(&heap->world.nursery_used), limit = AO_load(&heap->world.nursery_limit);
    struct jdi_pause_request request = {.cause = used >= limit                   ? "nursery full"
                                                 : AO_load(&heap->cycle.ran_dry) ? "marking ran dry"
                                                                                 : "cycle due"};
    if (jdi_held_back(heap, true))
        return;
    if (used / 2 > limit || must_finish_sweep(heap))
        jdi_pause(thread, request);
    else if (pthread_mutex_trylock(&heap->world.lock) == 0)
        run(thread, request);
}
