/* A pause from the inside: the young trace, shared by a team.
 *
 * Members claim roots, then drain and steal until none has an entry. If anything must happen on one
 * thread, they meet, the leader does it, and they meet again. Then they settle the young spans.
 * While a major cycle marks, old objects that they meet are shaded and handed to the workers. */
#include "collect/heap.h"

enum {
    SLICE_ENTRIES = 1024,
    LONELY_SLICES = 4, /* after some 30 microseconds alone, waking helpers is likely to pay */
    ROOT_PARTS = 16,
    VERIFY_SHARE = 8, /* minor checks may take this many times the rest of the run */
};

static jd_tracer member_tracer(jd_heap *heap, unsigned rank)
{
    jd_tracer tracer = jdi_tracer(heap);
    tracer.gray = tracer.young = &heap->team.grays.lanes[rank].stack.gray;
    if (heap->pause.whole)
        tracer.old = tracer.gray;
    else if (jdi_phase(heap) == JDI_PHASE_MARKING)
        tracer.old = &heap->pause.shaded[rank].gray;
    return tracer;
}

/* Relaxed: the list is constant in a pause, and the claim publishes nothing. */
static jd_thread *claim_thread(AO_t *cursor)
{
    jd_thread *thread;
    do
        thread = (jd_thread *)AO_load(cursor);
    while (thread && !AO_compare_and_swap(cursor, (AO_t)thread, (AO_t)thread->next));
    return thread;
}

static void trace_roots(jd_heap *heap, jd_tracer *tracer)
{
    struct jdi_pause *pause = &heap->pause;
    for (jd_thread *thread; (thread = claim_thread(&pause->next_stack));)
        jdi_stacks_trace(&thread->stacks, tracer);
    for (size_t part; (part = AO_fetch_and_add1(&pause->next_root_part)) <= ROOT_PARTS;) {
        if (part < ROOT_PARTS) {
            jdi_roots_trace_ranges(&heap->roots, tracer, part, ROOT_PARTS);
        } else {
            jdi_roots_trace_callbacks(&heap->roots, tracer);
            jdi_fibers_trace_recent(&heap->fibers, tracer);
            jd_trace(tracer, heap->handle_chunks);
        }
    }
}

static void offer_roots(jd_heap *heap)
{
    AO_store(&heap->pause.next_stack, (AO_t)heap->world.threads);
    AO_store(&heap->pause.next_root_part, 0);
}

/* A client's own roots are left to the next pause, which marking cannot end without. */
void jdi_shade_roots(jd_heap *heap)
{
    jd_tracer tracer = member_tracer(heap, 0);
    tracer.young = NULL;
    offer_roots(heap);
    trace_roots(heap, &tracer);
    jdi_grays_publish(&heap->pool->grays, &heap->pause.shaded[0]);
}

static void call_helpers(jd_heap *heap)
{
    unsigned threads = heap->pause.stopped_threads;
    if (threads > 1)
        jdi_event_signal(&heap->world.called);
    if (threads < heap->team.grays.lane_count) {
        heap->pause.wants_workers = true;
        jd_pool_lend(heap->pool, heap->team.grays.lane_count - threads, jdi_minor_help, heap);
    }
}

void jdi_minor_drain(jd_tracer *tracer)
{
    struct jdi_team *team = &tracer->heap->team;
    size_t cursor = 0;
    do
        while (jdi_lane_fill(&team->grays, &team->grays.lanes[0]))
            jdi_mark_drain(tracer, SLICE_ENTRIES);
    while (jdi_rescan_one(tracer, JDI_RESCAN_IN_PAUSE, &cursor));
}

static bool verify_due(const jd_heap *heap)
{
    /* A stale word may lead to an object that is being revived, and whose referents are not yet. */
    if (jdi_phase(heap) == JDI_PHASE_CLEARING)
        return false;
    uint64_t spent = heap->pause.verify_ns;
    return heap->options.verify && (heap->pause.marked || heap->options.stress ||
                                    spent <= VERIFY_SHARE * (jdi_now() - heap->created_ns - spent));
}

static void interlude(jd_heap *heap, jd_tracer *tracer)
{
    struct jdi_pause *pause = &heap->pause;
    jdi_minor_drain(tracer);
    jdi_grays_publish(&heap->pool->grays, &pause->shaded[0]);
    pause->marked = pause->whole || (pause->finishing && jdi_cycle_try_finish(heap));
    if (heap->client) {
        if (pause->marked) /* what it revives is traced here and now */
            tracer->old = tracer->gray;
        heap->client->traced(tracer, pause->marked);
        jdi_grays_publish(&heap->pool->grays, &pause->shaded[0]);
    }
    if (verify_due(heap)) {
        uint64_t start = jdi_now();
        jdi_verify(heap, pause->marked);
        pause->verify_ns += jdi_now() - start;
        jdi_observe(heap->observer, JDI_VERIFYING, start, jdi_now(), 0);
    }
    if (pause->inspect)
        pause->inspect(heap, pause->argument);
}

static void settle(jd_heap *heap, unsigned rank)
{
    struct jdi_world *world = &heap->world;
    size_t promoted = rank == 0 ? jdi_spans_settle(&heap->space, world->orphan_spans) : 0;
    for (jd_thread *thread; (thread = claim_thread(&heap->pause.next_settle));) {
        promoted += jdi_spans_settle(&heap->space, thread->allocator.spans);
        thread->allocator.spans = 0;
    }
    AO_fetch_and_add(&heap->pause.promoted_bytes, promoted);
}

static void take_part(jd_heap *heap, unsigned rank)
{
    struct jdi_pause *pause = &heap->pause;
    struct jdi_team *team = &heap->team;
    jd_tracer tracer = member_tracer(heap, rank);
    uint64_t start = jdi_now();
    trace_roots(heap, &tracer);

    uint64_t rooted = jdi_now();
    for (size_t slices = 0; jdi_team_find_work(team, rank); slices++) {
        if (rank == 0 && slices == LONELY_SLICES)
            call_helpers(heap);
        jdi_mark_drain(&tracer, SLICE_ENTRIES);
    }
    jdi_grays_publish(&heap->pool->grays, &pause->shaded[rank]);
    uint64_t traced = jdi_now();
    jdi_observe(heap->observer, JDI_ROOTS, start, rooted, 0);
    jdi_observe(heap->observer, JDI_YOUNG_TRACE, rooted, traced, 0);

    /* All members agree on this: the flag only changes again after the first meeting. */
    if (pause->finishing || pause->inspect || heap->client || heap->options.verify ||
        AO_load(&heap->space.rescans[JDI_RESCAN_IN_PAUSE])) {
        jdi_team_meet(team, rank);
        if (rank == 0)
            interlude(heap, &tracer);
        jdi_team_meet(team, rank);
    }

    JDI_DELICATE();
    uint64_t settling = jdi_now();
    settle(heap, rank);
    if (pause->whole)
        AO_fetch_and_add(&heap->cycle.scanned_bytes, tracer.scanned_bytes);
    if (rank == 0) {
        pause->roots_ns = rooted - start;
        pause->trace_ns = traced - rooted + jdi_now() - settling;
    }
    jdi_observe(heap->observer, JDI_YOUNG_SWEEP, settling, jdi_now(), 0);
    jdi_team_meet(team, rank);
}

void jdi_minor_help(void *argument)
{
    jd_heap *heap = argument;
    unsigned rank;
    if (jdi_team_join(&heap->team, &rank))
        take_part(heap, rank);
}

/* Takes every thread's windows and log. Returns the bytes allocated since the last pause. */
static size_t close_allocators(jd_heap *heap)
{
    size_t allocated = heap->world.orphan_bytes;
    for (jd_thread *thread = heap->world.threads; thread; thread = thread->next) {
        jdi_allocator_close(&heap->space, &thread->allocator, &thread->abi);
        jdi_grays_publish(&heap->team.grays, &thread->log);
        allocated += thread->allocator.opened_bytes;
        thread->allocator.opened_bytes = thread->allocator.span_count = thread->credit = 0;
    }
    return allocated;
}

void jdi_minor_collect(jd_heap *heap, struct jdi_pause_facts *facts)
{
    struct jdi_pause *pause = &heap->pause;
    facts->allocated_bytes = close_allocators(heap);
    jdi_spans_free_ready(&heap->space);
    if (heap->client) {
        jd_tracer tracer = member_tracer(heap, 0);
        heap->client->roots(&tracer, pause->whole);
    }
    offer_roots(heap);
    AO_store(&pause->next_settle, (AO_t)heap->world.threads);
    AO_store(&pause->promoted_bytes, 0);

    jdi_team_open(&heap->team, heap->team.grays.lane_count);
    if (pause->stopped_threads > 1 && AO_load(&heap->world.spin_ns))
        jdi_event_signal(&heap->world.called); /* they are awake, so this costs nothing */
    take_part(heap, 0);
    jd_pool_recall(heap->pool);

    heap->world.orphan_spans = 0;
    heap->world.orphan_bytes = 0;
    facts->promoted_bytes = AO_load(&pause->promoted_bytes);
    facts->threads = jdi_team_members(&heap->team);
}
