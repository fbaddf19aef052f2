/* Members claim roots, then drain and steal until none has an entry. If anything must happen on one
 * thread, they meet, the leader does it, and they meet again. Then they sweep the young spans.
 * While a major cycle marks, old objects that they meet are shaded and handed to the workers. */
#include "collect/teamwork.h"

#include "collect/client.h"
#include "collect/cycle.h"
#include "collect/finalize.h"
#include "collect/pacer.h"
#include "collect/pause.h"
#include "collect/rootset.h"
#include "collect/weak.h"
#include "mutator/thread.h"
#include "workers/pool.h"

/* After this long alone, waking helpers is likely to pay. */
#define LONELY_NS (30 * JDI_MICROSECOND)

enum {
    SLICE_ENTRIES = 1024,
};

static jd_tracer member_tracer(jd_heap *heap, unsigned rank)
{
    const struct jdi_pause *pause = heap->pause;
    jd_tracer tracer = jdi_tracer(heap, pause->shading             ? JDI_AIM_OLD
                                        : pause->mode == JDI_WHOLE ? JDI_AIM_ALL
                                                                   : JDI_AIM_YOUNG);
    tracer.in_pause = true;
    tracer.gray = &heap->team->grays.lanes[rank].stack.gray;
    tracer.young = pause->shading ? NULL : tracer.gray;
    if (tracer.aim == JDI_AIM_ALL)
        tracer.old = tracer.gray;
    else if (jdi_phase(heap) == JDI_PHASE_MARKING)
        tracer.old = &heap->pause->shaded[rank].gray;
    return tracer;
}

/* Stopped threads come first, as they are on their CPUs. No more are woken than can help. */
static void call_helpers(jd_heap *heap)
{
    struct jdi_pause *pause = heap->pause;
    unsigned size = heap->team->grays.lane_count, threads = JDI_MIN(pause->stopped_threads, size);
    pause->called_helpers = true;
    if (threads > 1)
        jdi_event_signal_some(&heap->world->called, threads - 1);
    if (threads < size && jdi_pool_word(heap->pool).workers > 0)
        jd_pool_lend(heap->pool, size - threads, jdi_teamwork_join, heap);
}

/* After each piece of work. Returns the time, for the leader. */
static uint64_t call_helpers_if_due(jd_heap *heap, unsigned rank, uint64_t start)
{
    uint64_t now = rank == 0 ? jdi_now() : start;
    if (rank == 0 && !heap->pause->called_helpers && now - start > LONELY_NS)
        call_helpers(heap);
    return now;
}

static void drain_lane(jd_tracer *tracer, unsigned rank)
{
    struct jdi_grays *grays = &tracer->heap->team->grays;
    while (jdi_lane_fill(grays, &grays->lanes[rank]))
        jdi_mark_drain(tracer, SLICE_ENTRIES);
}

void jdi_teamwork_drain(jd_tracer *tracer)
{
    size_t cursor = 0;
    do
        drain_lane(tracer, 0);
    while (jdi_rescan_some(tracer, JDI_RESCAN_IN_PAUSE, &cursor));
}

/* What the client revives is traced here and now. */
static jd_tracer reviver(jd_heap *heap, unsigned rank)
{
    jd_tracer tracer = member_tracer(heap, rank);
    if (heap->pause->marked) {
        tracer.aim = JDI_AIM_ALL;
        tracer.old = tracer.gray;
    }
    return tracer;
}

/* Waits for the leader, and is false if that has no chore left. */
static bool do_chore(jd_heap *heap, unsigned rank)
{
    const struct jdi_pause *pause = heap->pause;
    jdi_team_meet(heap->team, rank);
    if (!pause->chore)
        return false;
    jd_tracer tracer = reviver(heap, rank);
    pause->chore(&tracer, pause->chore_argument);
    drain_lane(&tracer, rank);
    AO_fetch_and_add(&heap->cycle->revived_bytes, jdi_traced_bytes(&tracer));
    jdi_team_meet(heap->team, rank);
    return true;
}

void jdi_teamwork_share(jd_tracer *tracer, void (*chore)(jd_tracer *, void *), void *argument)
{
    struct jdi_pause *pause = tracer->heap->pause;
    JDI_CHECK(pause->marked);
    pause->chore = chore;
    pause->chore_argument = argument;
    do_chore(tracer->heap, 0);
    pause->chore = NULL;
}

static void each_young_span(jd_tracer *tracer, void (*visit)(jd_tracer *, size_t head))
{
    for (const jd_thread *thread = tracer->heap->world->threads; thread; thread = thread->next)
        for (size_t head = thread->allocator.spans; head; head = jdi_span_next(tracer->space, head))
            visit(tracer, head);
}

void jdi_teamwork_promote(jd_heap *heap)
{
    for (const jd_thread *thread = heap->world->threads; thread; thread = thread->next)
        jdi_spans_promote(heap->space, thread->allocator.spans);
}

/* In the order of a major cycle: ephemerons, weak references, and then finalizers. */
static void clear_young(jd_heap *heap, jd_tracer *tracer)
{
    /* The queue of finalizers is a root of a cycle. One that has yet to start should find all that
     * is dead now, so it gets to judge these objects itself. */
    if (AO_load(&heap->cycle->wanted) > jdi_cycles_started(heap) &&
        AO_compare_and_swap(&heap->finalizers->has_young, true, false)) {
        each_young_span(tracer, jdi_finalizers_keep_young);
        jdi_teamwork_drain(tracer);
    }
    if (AO_compare_and_swap(&heap->weaks->has_young, true, false)) {
        for (unsigned round = 0; jdi_ephemerons_resolve_young(tracer, round); round++)
            jdi_teamwork_drain(tracer);
        each_young_span(tracer, jdi_weaks_clear_young);
        jdi_weaks_clear_young_places(tracer);
    }
    if (AO_compare_and_swap(&heap->finalizers->has_young, true, false)) {
        each_young_span(tracer, jdi_finalizers_select_young);
        if (jdi_finalizers_queue_young(tracer))
            jdi_announce(heap, JD_EVENT_FINALIZERS);
        jdi_teamwork_drain(tracer);
        while (jdi_ephemerons_resolve_young(tracer, 0)) /* revived ones, whose keys are all alive */
            jdi_teamwork_drain(tracer);
    }
}

static bool verify_due(const jd_heap *heap)
{
    /* A stale word may lead to an object that is being revived, and whose referents are not yet. */
    if (!heap->verify || jdi_phase(heap) == JDI_PHASE_CLEARING)
        return false;
    return heap->pause->marked || jdi_pause_can_verify(heap);
}

/* A client with pages for a barrier may leave a stale object's young referents to the marking that
 * reaches it. Those can lead to more stale objects. */
static bool end_marking(jd_heap *heap, jd_tracer *tracer)
{
    struct jdi_pause *pause = heap->pause;
    pause->late_young = heap->client->recorder == JDI_BY_PAGES ? tracer->young : NULL;
    for (uint64_t start = jdi_now();;) {
        size_t scanned = tracer->scanned_bytes;
        bool ended = jdi_cycle_try_finish(heap, start);
        jdi_teamwork_drain(tracer);
        jdi_grays_publish(&heap->pool->grays, &pause->shaded[0]);
        if (!ended || tracer->scanned_bytes == scanned)
            return ended;
    }
}

static void interlude(jd_heap *heap, jd_tracer *tracer)
{
    struct jdi_pause *pause = heap->pause;
    jdi_teamwork_drain(tracer);
    uint64_t clearing = jdi_now();
    clear_young(heap, tracer);
    pause->cost.trace_ns += jdi_now() - clearing;
    jdi_grays_publish(&heap->pool->grays, &pause->shaded[0]);
    pause->marked = pause->mode == JDI_WHOLE || (pause->finishing && end_marking(heap, tracer));
    if (heap->client->traced) {
        jd_tracer own = reviver(heap, 0);
        heap->client->traced(&own, pause->marked);
        AO_fetch_and_add(&heap->cycle->revived_bytes, pause->marked ? jdi_traced_bytes(&own) : 0);
        jdi_grays_publish(&heap->pool->grays, &pause->shaded[0]);
    }
    if (verify_due(heap)) {
        uint64_t start = jdi_now();
        heap->verify(heap, pause->marked);
        pause->verify_ns += jdi_now() - start;
        jdi_observe(heap->observer, JDI_VERIFYING, start, jdi_now(), 0);
    }
    if (pause->request.inspect)
        pause->request.inspect(heap, pause->request.argument);
}

static void sweep_young(jd_heap *heap)
{
    uint64_t start = jdi_now();
    for (jd_thread *thread; (thread = jdi_rootset_claim_thread(&heap->pause->next_sweep));) {
        struct jdi_allocator *allocator = &thread->allocator;
        if (!allocator->spans)
            continue;
        struct jdi_survivors survivors =
            jdi_spans_sweep_young(heap->space, allocator->spans, allocator->span_count);
        AO_fetch_and_add(&heap->pause->survived_bytes, survivors.bytes);
        AO_fetch_and_add(&heap->pause->early_bytes, survivors.early_bytes);
        allocator->spans = 0;
        allocator->span_count = 0;
    }
    jdi_observe(heap->observer, JDI_YOUNG_SWEEP, start, jdi_now(), 0);
}

/* Until the team closes. Each member publishes what it has shaded before it can go idle. */
static void trace(jd_heap *heap, unsigned rank, jd_tracer *tracer)
{
    struct jdi_pause *pause = heap->pause;
    struct jdi_grays *major = &heap->pool->grays;
    uint64_t start = jdi_now();
    while (jdi_rootset_trace_some(tracer))
        call_helpers_if_due(heap, rank, start);
    uint64_t rooted = jdi_now(), worked = rooted;
    AO_fetch_and_add(&pause->root_bytes, tracer->root_bytes);
    while (heap->client->more_roots && heap->client->more_roots(tracer))
        worked = call_helpers_if_due(heap, rank, start);
    while (jdi_rootset_trace_fibers(tracer))
        worked = call_helpers_if_due(heap, rank, start);

    for (struct jdi_grays *grays = &heap->team->grays;;) {
        if (!jdi_lane_fill(grays, &grays->lanes[rank])) /* no sooner: each time takes a section */
            jdi_grays_publish(major, &pause->shaded[rank]);
        if (!jdi_team_find_work(heap->team, rank))
            break;
        jdi_mark_drain(tracer, SLICE_ENTRIES);
        worked = call_helpers_if_due(heap, rank, start);
    }
    uint64_t traced = jdi_now();
    jdi_observe(heap->observer, JDI_ROOTS, start, rooted, 0);
    jdi_observe(heap->observer, JDI_YOUNG_TRACE, rooted, traced, 0);
    if (rank == 0 && !pause->shading) {
        pause->cost.fixed_ns += rooted - start + tracer->root_ns;
        pause->cost.trace_ns += worked - rooted - tracer->root_ns;
        pause->cost.waited_ns += traced - worked;
    }
}

static void take_part(jd_heap *heap, unsigned rank)
{
    struct jdi_pause *pause = heap->pause;
    struct jdi_team *team = heap->team;
    jd_tracer tracer = member_tracer(heap, rank);
    trace(heap, rank, &tracer);
    /* No meeting: a member of the first team may not have left its last one yet. */
    if (tracer.aim == JDI_AIM_OLD)
        return;
    if (tracer.aim == JDI_AIM_ALL)
        AO_fetch_and_add(&heap->cycle->scanned_bytes, tracer.scanned_bytes);

    /* All members agree on this: the flag only changes again after the first meeting. */
    if (pause->has_interlude || AO_load(&heap->space->rescans[JDI_RESCAN_IN_PAUSE])) {
        jdi_team_meet(team, rank);
        if (rank == 0)
            interlude(heap, &tracer);
        while (do_chore(heap, rank))
            continue;
    }
    JDI_DELICATE();
    uint64_t sweeping = jdi_now();
    if (rank == 0 || rank < pause->cost.threads) /* a lone thread has its spans in its own cache */
        sweep_young(heap);
    uint64_t swept = jdi_now();
    jdi_team_meet(team, rank);
    if (rank == 0) {
        pause->cost.trace_ns += swept - sweeping;
        pause->cost.waited_ns += jdi_now() - swept;
    }
}

void jdi_teamwork_join(void *argument)
{
    jd_heap *heap = argument;
    unsigned rank;
    if (jdi_team_join(heap->team, &rank))
        take_part(heap, rank);
}

static void lead_team(jd_heap *heap)
{
    struct jdi_pause *pause = heap->pause;
    if (heap->client->roots) {
        uint64_t start = jdi_now();
        jd_tracer tracer = member_tracer(heap, 0);
        heap->client->roots(&tracer, pause->mode, pause->shading);
        AO_fetch_and_add(&pause->root_bytes, tracer.root_bytes);
        pause->cost.fixed_ns += jdi_now() - start;
    }
    /* Promotion leaves nothing for roots to reach; the verifier must hear of dangling words. */
    jdi_rootset_offer(heap, pause->mode != JDI_PROMOTE || pause->shading || heap->verify);
    bool alone = heap->pacer->pause.solo_pauses > 0 && pause->mode != JDI_WHOLE;
    pause->called_helpers = alone;
    jdi_team_open(heap->team, alone ? 1 : heap->team->grays.lane_count);
    if (!alone && pause->stopped_threads > 1 && AO_load(&heap->world->spin_ns))
        jdi_event_signal_some(&heap->world->called, 0); /* those that spin come at no cost */
    take_part(heap, 0);
    jd_pool_recall(heap->pool);
    heap->fibers->recent_count = 0;
}

unsigned jdi_teamwork_collect(jd_heap *heap)
{
    struct jdi_pause *pause = heap->pause;
    pause->has_interlude = pause->finishing || pause->request.inspect || heap->client->traced ||
                           heap->verify || AO_load(&heap->weaks->has_young) ||
                           AO_load(&heap->finalizers->has_young);
    pause->shading = false;
    AO_store(&pause->next_sweep, (AO_t)heap->world->threads);
    AO_store(&pause->survived_bytes, 0);
    AO_store(&pause->early_bytes, 0);
    AO_store(&pause->root_bytes, 0);
    if (pause->mode == JDI_PROMOTE)
        jdi_teamwork_promote(heap);
    lead_team(heap);

    pause->cost.survived_bytes = AO_load(&pause->survived_bytes);
    pause->cost.early_bytes = AO_load(&pause->early_bytes);
    pause->cost.root_bytes = pause->mode == JDI_PROMOTE ? 0 : AO_load(&pause->root_bytes);
    return jdi_team_members(heap->team);
}

void jdi_teamwork_shade_roots(jd_heap *heap)
{
    heap->pause->shading = true;
    lead_team(heap);
}
