/* What the program's threads and the controller do about a major cycle: ask for it, and help. */
#include "collect/client.h"
#include "collect/cycle.h"
#include "collect/longtrace.h"
#include "collect/pause.h"
#include "mutator/thread.h"
#include "workers/pool.h"

#define PATIENCE_NS (20 * JDI_MILLISECOND) /* a thread that takes longer to stop is not idle */

void jdi_cycle_want(jd_heap *heap, size_t number, const char *cause)
{
    struct jdi_cycle *cycle = heap->cycle;
    for (size_t wanted; (wanted = AO_load(&cycle->wanted)) < number;) {
        AO_store(&cycle->cause, (AO_t)cause);
        AO_compare_and_swap(&cycle->wanted, wanted, number);
    }
}

size_t jdi_cycle_request(jd_heap *heap, const char *cause)
{
    size_t number = jdi_cycles_started(heap) + 1;
    AO_store(&heap->cycle->cause, (AO_t)cause); /* even if it is wanted already */
    jdi_cycle_want(heap, number, cause);
    return number;
}

size_t jdi_cycle_request_shrinking(jd_heap *heap, const char *cause)
{
    AO_store(&heap->cycle->shrinking, jdi_cycles_started(heap) + 1);
    return jdi_cycle_request(heap, cause);
}

bool jdi_assist(jd_heap *heap)
{
    uint64_t start = jdi_observer_tracing(heap->observer) ? jdi_now() : 0;
    size_t futile = AO_load(&heap->long_traces->futile_slices);
    bool worked =
        jd_pool_assist(heap->pool) && AO_load(&heap->long_traces->futile_slices) == futile;
    if (worked && start)
        jdi_observe(heap->observer, JDI_ASSISTING, start, jdi_now(), 0);
    return worked;
}

struct wait {
    struct jdi_event *progress;
    unsigned seen;
    uint64_t spin_ns, deadline;
};

static void *wait_for_progress(void *argument)
{
    const struct wait *wait = argument;
    jdi_event_wait(wait->progress, wait->seen, wait->spin_ns, wait->deadline);
    return NULL;
}

void jdi_cycle_wait(jd_thread *thread, unsigned seen, uint64_t deadline)
{
    const jd_heap *heap = thread->heap;
    /* Counting the controller's record, that leaves a CPU for a worker. */
    bool has_cpu = AO_load(&heap->world->thread_count) <= heap->cpus;
    bool spins = has_cpu && thread != heap->controller_thread;
    struct wait wait = {&heap->pool->progress, seen, spins ? JDI_SPIN_NS : 0, deadline};
    jdi_blocking(thread, wait_for_progress, &wait);
}

bool jdi_cycle_step(jd_thread *thread, size_t number, bool automatic)
{
    jd_heap *heap = thread->heap;
    uint64_t patience = thread == heap->controller_thread ? PATIENCE_NS : 0;
    /* The workers have the spare CPUs, so the controller could only take the program's. */
    bool leaves_it = thread == heap->controller_thread && jdi_pool_word(heap->pool).workers > 0;
    unsigned seen = jdi_event_read(&heap->pool->progress);
    AO_t stage = AO_load_acquire(&heap->cycle->stage);
    if (stage / JDI_PHASES >= number)
        return true;
    if (automatic && heap->client->forbids(heap, true))
        return false;
    if (stage % JDI_PHASES == JDI_PHASE_IDLE || AO_load(&heap->cycle->ran_dry))
        return jdi_pause(thread, (struct jdi_pause_request){.cause = "cycle awaited",
                                                            .automatic = automatic,
                                                            .patience = patience});
    JDI_DELICATE();
    size_t futile = AO_load(&heap->long_traces->futile_slices);
    if (leaves_it || !jdi_assist(heap)) {
        /* A futile assist has signalled progress itself, which hides the signals of others. */
        if (AO_load(&heap->long_traces->futile_slices) != futile)
            jdi_cycle_wait(thread, jdi_event_read(&heap->pool->progress),
                           jdi_now() + JDI_MILLISECOND);
        else
            jdi_cycle_wait(thread, seen, patience ? jdi_now() + patience : JDI_NEVER);
    }
    if (jdi_thread_polled(thread))
        jdi_thread_poll(thread);
    return true;
}

static void await(jd_thread *thread, size_t number, bool automatic)
{
    jd_heap *heap = thread->heap;
    while (jdi_cycles_done(heap) < number && !heap->client->forbids(heap, false)) {
        jdi_stack_wipe();
        if (!jdi_cycle_step(thread, number, automatic) && automatic)
            return;
    }
}

void jdi_cycle_await(jd_thread *thread, size_t number)
{
    await(thread, number, false);
}

void jdi_cycle_run_automatic(jd_thread *thread, const char *cause)
{
    await(thread, jdi_cycle_request(thread->heap, cause), true);
}
