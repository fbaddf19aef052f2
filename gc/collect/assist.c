/* What the program's threads do for a major cycle: help when it is behind, or see it through. */
#include "collect/heap.h"

enum {
    SLICES_PER_CLAIM = 2, /* about 200 microseconds at most, for a small allocation */
    HURRIED_SLICES = 16,
    BYTES_PER_SLICE = 65536, /* a large one helps in proportion */
    OVERDRAFT_MOST = 256 << 10,
};

#define BRAKE_NS (50 * JDI_MICROSECOND)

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

bool jdi_assist(jd_heap *heap)
{
    uint64_t start = jdi_observer_tracing(heap->observer) ? jdi_now() : 0;
    bool worked = jd_pool_assist(heap->pool);
    if (worked && start)
        jdi_observe(heap->observer, JDI_ASSISTING, start, jdi_now(), 0);
    return worked;
}

static bool help_needed(const jd_heap *heap, size_t more_bytes)
{
    const struct jdi_cycle *cycle = &heap->cycle;
    size_t pressure = jdi_heap_pressure(heap) + more_bytes, goal = AO_load(&cycle->goal);
    bool alone = jdi_pool_word(heap->pool).workers == 0;
    if (jdi_phase(heap) != JDI_PHASE_MARKING)
        return alone || (jdi_phase(heap) != JDI_PHASE_IDLE && pressure > goal);
    /* Without workers, a cycle that was asked for early must not wait for the heap to grow. */
    return alone || cycle->hurried || heap->options.stress ||
           jdi_marking_behind(AO_load(&cycle->scanned_bytes), cycle->expected_scan,
                              cycle->start_pressure, pressure, goal);
}

static bool past_goal(const jd_heap *heap)
{
    return jdi_heap_pressure(heap) > AO_load(&heap->cycle.goal);
}

/* One marker may hold all the work, as along a list, or may have lost its CPU. A thread that cannot
 * help then waits a moment, or the heap would outgrow its goal by more in each cycle. */
static void brake(jd_thread *thread)
{
    struct jdi_event *progress = &thread->heap->pool->progress;
    struct wait wait = {progress, jdi_event_read(progress), 0, jdi_now() + BRAKE_NS};
    if (past_goal(thread->heap) && jdi_phase(thread->heap) == JDI_PHASE_MARKING &&
        !AO_load(&thread->heap->cycle.ran_dry))
        jdi_blocking(thread, wait_for_progress, &wait);
}

void jdi_assist_for(jd_thread *thread, size_t bytes)
{
    jd_heap *heap = thread->heap;
    bool large = bytes > JDI_MEDIUM_MAX;
    size_t slices = heap->cycle.hurried ? HURRIED_SLICES : SLICES_PER_CLAIM;
    for (size_t left = slices + (large ? bytes / BYTES_PER_SLICE : 0);
         left > 0 && help_needed(heap, large ? bytes : 0); left--) {
        if (!jdi_assist(heap)) {
            brake(thread);
            return;
        }
        if (jdi_thread_polled(thread) || (large && AO_load(&heap->cycle.ran_dry)))
            jdi_safepoint(thread);
    }
}

void jdi_overdraft_add(jd_thread *thread, size_t external_bytes)
{
    thread->overdraft += past_goal(thread->heap) ? external_bytes : 0;
    if (thread->overdraft >= OVERDRAFT_MOST && jdi_thread_running(thread))
        jdi_thread_poke(thread, true);
}

void jdi_overdraft_repay(jd_thread *thread)
{
    if (thread->overdraft >= OVERDRAFT_MOST) {
        thread->overdraft = 0;
        jdi_cycle_step(thread, jdi_cycles_started(thread->heap), JDI_MILLISECOND);
    }
}

size_t jdi_cycle_request(jd_heap *heap, const char *cause)
{
    size_t number = jdi_cycles_started(heap) + 1, wanted;
    AO_store(&heap->cycle.cause, (AO_t)cause);
    while ((wanted = AO_load(&heap->cycle.wanted)) < number &&
           !AO_compare_and_swap(&heap->cycle.wanted, wanted, number))
        continue;
    return number;
}

size_t jdi_cycle_request_shrinking(jd_heap *heap, const char *cause)
{
    AO_store(&heap->cycle.shrinking, jdi_cycles_started(heap) + 1);
    return jdi_cycle_request(heap, cause);
}

bool jdi_cycle_step(jd_thread *thread, size_t number, uint64_t patience)
{
    jd_heap *heap = thread->heap;
    /* The workers have the spare CPUs, so the controller could only take the program's. */
    bool leaves_it = thread == heap->janitor && jdi_pool_word(heap->pool).workers > 0;
    struct wait wait = {&heap->pool->progress, jdi_event_read(&heap->pool->progress),
                        heap->cpus > 1 && !leaves_it ? JDI_SPIN_NS : 0,
                        patience ? jdi_now() + patience : JDI_NEVER};
    AO_t stage = AO_load_acquire(&heap->cycle.stage);
    if (stage / JDI_PHASES >= number)
        return true;
    if (stage % JDI_PHASES == JDI_PHASE_IDLE || AO_load(&heap->cycle.ran_dry))
        return jdi_pause(thread, (struct jdi_pause_request){.cause = "cycle awaited",
                                                            .frugal = true,
                                                            .patience = patience});
    JDI_DELICATE();
    if (leaves_it || !jdi_assist(heap))
        jdi_blocking(thread, wait_for_progress, &wait);
    if (jdi_thread_polled(thread))
        jdi_thread_poll(thread);
    return true;
}

void jdi_cycle_await(jd_thread *thread, size_t number)
{
    while (jdi_cycles_done(thread->heap) < number && !jdi_held_back(thread->heap, false)) {
        jdi_stack_wipe();
        jdi_cycle_step(thread, number, 0);
    }
}
