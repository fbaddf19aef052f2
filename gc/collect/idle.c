/* The controller's work: cycles that were hinted, and what a program that goes quiet leaves behind.
 *
 * The light request looks whether the program is quiet, and if so returns free memory. If much is
 * still in use it escalates to the heavy one, a whole cycle. The timer is armed only while one of
 * them has something to gain, so an idle heap ends up using no CPU. */
#include "collect/heap.h"

#define QUIET_NS JDI_SECOND
#define PATIENCE_NS (20 * JDI_MILLISECOND) /* a thread that takes longer to stop is not idle */
#define WORTH_BYTES (16 * JDI_MIB)         /* a smaller heap is left alone */

static size_t held_bytes(const jd_heap *heap)
{
    return jdi_space_used(&heap->space) + AO_load(&heap->external);
}

static void look_again(jd_heap *heap, uint64_t delay_ns)
{
    jd_controller_request_after(heap->controller, JDI_ASK_LIGHT, delay_ns);
}

void jdi_idle_stir(jd_heap *heap)
{
    if (AO_load(&heap->idle.stirred) ||
        jdi_space_resident(&heap->space) + AO_load(&heap->external) < WORTH_BYTES)
        return;
    AO_store(&heap->idle.stirred, true);
    if (jd_controller_request_after(heap->controller, JDI_ASK_LIGHT, QUIET_NS) != 0)
        AO_store(&heap->idle.stirred, false);
}

/* Without workers, nobody else would run what is queued. */
static void run_jobs(jd_heap *heap)
{
    while (jdi_pool_word(heap->pool).workers == 0 && jdi_assist(heap))
        if (jdi_thread_polled(heap->janitor))
            jdi_thread_poll(heap->janitor);
}

static unsigned serve_light(jd_heap *heap)
{
    struct jdi_idle *idle = &heap->idle;
    uint64_t now = jdi_now();
    idle->dirty |= AO_compare_and_swap(&idle->stirred, true, false);
    if (AO_compare_and_swap(&idle->busy, true, false)) {
        look_again(heap, QUIET_NS);
        return 0;
    }
    jdi_cycle_trim(heap, 0);
    run_jobs(heap);
    /* Programs without safepoints are only ever stopped from their own calls. */
    if (heap->client)
        return 0;
    if (!idle->dirty || held_bytes(heap) < WORTH_BYTES) /* but a cycle that gave up goes on */
        return jdi_cycles_done(heap) < AO_load(&heap->cycle.wanted) ? JDI_ASK_HEAVY : 0;
    if (now < idle->not_before_ns && held_bytes(heap) < idle->held_after + idle->held_after / 2) {
        look_again(heap, idle->not_before_ns - now);
        return 0;
    }
    idle->dirty = false;
    idle->started_ns = now;
    idle->held_before = held_bytes(heap);
    jdi_cycle_request_shrinking(heap, "idle");
    return JDI_ASK_HEAVY;
}

/* An idle collection that gains little doubles the wait for the next. */
static void rest(jd_heap *heap, bool gained)
{
    struct jdi_idle *idle = &heap->idle;
    uint64_t now = jdi_now(), least = JDI_MAX(4 * (now - idle->started_ns), QUIET_NS);
    idle->backoff_ns = gained ? least : JDI_MAX(2 * idle->backoff_ns, least);
    idle->not_before_ns = now + idle->backoff_ns;
    idle->held_after = held_bytes(heap);
    idle->started_ns = 0;
}

static unsigned serve_heavy(jd_heap *heap)
{
    struct jdi_idle *idle = &heap->idle;
    size_t wanted = AO_load(&heap->cycle.wanted);
    if (!jdi_cycle_step(heap->janitor, wanted, PATIENCE_NS)) {
        /* The cycle stays wanted, so the program goes on with it if it allocates. */
        idle->started_ns = jdi_now();
        idle->dirty = true;
        rest(heap, false);
        look_again(heap, idle->backoff_ns);
        return 0;
    }
    if (jdi_cycles_done(heap) < wanted)
        return JDI_ASK_HEAVY;
    if (idle->started_ns) {
        rest(heap, held_bytes(heap) < idle->held_before - idle->held_before / 8);
        jdi_cycle_trim(heap, 0);
    }
    run_jobs(heap);
    return 0;
}

unsigned jdi_idle_serve(unsigned requests, void *argument)
{
    jd_heap *heap = argument;
    if (requests & JDI_ASK_FLUSH)
        jdi_observer_flush(heap->observer);
    if (!(requests & (JDI_ASK_LIGHT | JDI_ASK_HEAVY)))
        return 0;
    static _Thread_local bool named;
    if (!named)
        jdi_observe_thread(heap->observer);
    named = true;
    jdi_thread_unblock(heap->janitor);
    unsigned next = requests & JDI_ASK_LIGHT ? serve_light(heap) : 0;
    next |= requests & JDI_ASK_HEAVY ? serve_heavy(heap) : 0;
    jdi_thread_block(heap->janitor);
    return next;
}
