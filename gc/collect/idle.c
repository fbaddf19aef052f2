/* The light request looks whether the program is quiet, and may escalate to the heavy one, a whole
 * cycle. The timer is armed only while one of them has something to gain, so an idle heap ends up
 * using no CPU. */
#include "collect/idle.h"

#include "collect/client.h"
#include "collect/cycle.h"
#include "collect/pacer.h"
#include "collect/paging.h"
#include "mutator/thread.h"
#include "workers/pool.h"

void jdi_idle_note_activity(jd_heap *heap, bool paused)
{
    struct jdi_idle *idle = heap->idle;
    if (paused)
        AO_store(&idle->paused, true);
    if (AO_load(&idle->woke))
        return;
    uint64_t delay =
        jdi_idle_delay(jdi_space_resident(heap->space) + AO_load(&heap->pacer->external));
    /* A program that is interrupted, and has asked for no workers, gets no thread at all. */
    if (!delay || (heap->world->interrupt && heap->pool->config.workers == 0))
        return;
    AO_store(&idle->woke, true);
    if (jd_controller_request_after(heap->controller, JDI_ASK_LIGHT, delay) != 0)
        AO_store(&idle->woke, false);
}

void jdi_idle_forget_requests(struct jdi_idle *idle)
{
    AO_store(&idle->woke, false);
}

static struct jdi_idle_facts gather(const jd_heap *heap)
{
    return (struct jdi_idle_facts){
        .now_ns = jdi_now(),
        .held_bytes = jdi_space_used(heap->space) + AO_load(&heap->pacer->external),
        /* Programs without safepoints are only ever stopped from their own calls. */
        .can_be_paused = !heap->world->interrupt && !heap->client->forbids(heap, true),
    };
}

static void carry_out(jd_heap *heap, struct jdi_idle_order order)
{
    if (order.return_memory) {
        AO_store(&heap->space->keep_bytes, 0);
        jdi_paging_trim(heap);
    }
    /* Without workers, nobody else would run what is queued. */
    while (jdi_pool_word(heap->pool).workers == 0 && jdi_assist(heap))
        if (jdi_thread_polled(heap->controller_thread))
            jdi_thread_poll(heap->controller_thread);
    if (order.collect)
        jdi_cycle_request_shrinking(heap, "idle");
    if (order.look_again_ns)
        jd_controller_request_after(heap->controller, JDI_ASK_LIGHT, order.look_again_ns);
}

static bool owes_hinted_cycle(const jd_heap *heap)
{
    return jdi_cycles_done(heap) < AO_load(&heap->cycle->hinted);
}

static unsigned serve_light(jd_heap *heap)
{
    struct jdi_idle_facts facts = gather(heap);
    facts.woke = AO_compare_and_swap(&heap->idle->woke, true, false);
    facts.paused = AO_compare_and_swap(&heap->idle->paused, true, false);
    struct jdi_idle_order order = jdi_decide_idle(&heap->idle->plan, facts);
    carry_out(heap, order);
    bool allowed = facts.can_be_paused || owes_hinted_cycle(heap);
    /* That includes a cycle that was given up on, or that the program has left half done. */
    return allowed && !order.look_again_ns && jdi_cycle_is_wanted(heap) ? JDI_ASK_HEAVY : 0;
}

/* A cycle that is given up on stays wanted, so the program goes on with it if it allocates. */
static unsigned serve_heavy(jd_heap *heap)
{
    bool automatic = !owes_hinted_cycle(heap);
    size_t wanted = AO_load(&heap->cycle->wanted);
    size_t next = automatic ? wanted : AO_load(&heap->cycle->hinted);
    bool gave_up = !jdi_cycle_step(heap->controller_thread, next, automatic);
    if (!gave_up && jdi_cycles_done(heap) < wanted)
        return JDI_ASK_HEAVY;
    carry_out(heap, jdi_decide_after_idle(&heap->idle->plan, gather(heap), gave_up));
    return 0;
}

unsigned jdi_idle_serve(unsigned requests, void *argument)
{
    jd_heap *heap = argument;
    if (requests & (JDI_ASK_FLUSH | JDI_ASK_LIGHT)) /* an idle program has no pause to ask in */
        jdi_observer_flush(heap->observer);
    if (!(requests & (JDI_ASK_LIGHT | JDI_ASK_HEAVY)))
        return 0;
    static _Thread_local bool named;
    if (!named)
        jdi_observe_thread(heap->observer);
    named = true;
    jdi_thread_unblock(heap->controller_thread);
    unsigned next = requests & JDI_ASK_LIGHT ? serve_light(heap) : 0;
    next |= requests & JDI_ASK_HEAVY ? serve_heavy(heap) : 0;
    jdi_thread_block(heap->controller_thread);
    return next;
}
