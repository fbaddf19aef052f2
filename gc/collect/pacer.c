/* Asking gc/policy/, and carrying out its orders to a thread that allocates. */
#include "collect/pacer.h"

#include "collect/client.h"
#include "collect/cycle.h"
#include "collect/finalize.h"
#include "collect/pause.h"
#include "mutator/thread.h"
#include "workers/pool.h"

#define BRAKE_NS (200 * JDI_MICROSECOND) /* between two looks at the progress of other threads */

enum {
    FINALIZERS_PER_REPORT = 32,
    EXTERNAL_PER_REPORT = 64 << 10, /* bytes */
};

struct jdi_settings jdi_pacer_settings(const jd_heap *heap)
{
    const struct jdi_pacer *pacer = heap->pacer;
    enum jdi_recorder recorder = (enum jdi_recorder)AO_load(&pacer->recorder);
    return (struct jdi_settings){
        .pause_goal_ns = AO_load(&pacer->pause_goal_ns),
        .min_heap = AO_load(&pacer->min_heap),
        .max_heap = jdi_space_limit(heap->space),
        .cpus = heap->cpus,
        .headroom_scale = (double)AO_load(&pacer->headroom_percent) / 100,
        .recorder = recorder,
        .stress = heap->options.stress,
        .always_trace =
            (heap->options.stress || heap->options.verify || AO_load(&pacer->stress_every)) &&
            recorder == JDI_BY_BARRIER,
    };
}

static struct jdi_cycle_plan read_plan(const jd_heap *heap, const struct jdi_settings *settings)
{
    const struct jdi_pacer *pacer = heap->pacer;
    struct jdi_cycle_plan plan = {.live_bytes = AO_load(&pacer->live_bytes),
                                  .trigger = AO_load(&pacer->trigger),
                                  .goal = AO_load(&pacer->goal)};
    plan.goal = JDI_MAX(plan.goal, plan.live_bytes); /* the three may be of two plans */
    if (jdi_marking_is_urgent(settings, &pacer->pause))
        plan = jdi_plan_hurried(plan);
    return jdi_plan_within(settings, plan);
}

struct jdi_cycle_plan jdi_pacer_cycle_plan(const jd_heap *heap)
{
    struct jdi_settings settings = jdi_pacer_settings(heap);
    return read_plan(heap, &settings);
}

void jdi_pacer_set_recorder(jd_heap *heap, enum jdi_recorder recorder)
{
    AO_store(&heap->pacer->recorder, recorder);
}

size_t jdi_pacer_pressure(const jd_heap *heap)
{
    size_t external = AO_load(&heap->pacer->external);
    size_t floor = AO_load(&heap->pacer->external_floor);
    return AO_load(&heap->space->old_bytes) + (external > floor ? external - floor : 0);
}

/* Completes `demand`, and asks for the cycle that the order calls for. */
static struct jdi_order decide(jd_heap *heap, struct jdi_demand demand)
{
    const struct jdi_pacer *pacer = heap->pacer;
    const struct jdi_cycle *cycle = heap->cycle;
    struct jdi_settings settings = jdi_pacer_settings(heap);
    AO_t stage = AO_load_acquire(&cycle->stage);
    demand.young_bytes = AO_load(&heap->world->nursery_used);
    demand.barrier_calls = AO_load(&heap->world->barrier_calls);
    demand.finalizers = AO_load(&pacer->finalizers);
    demand.young_external = AO_load(&pacer->young_external);
    demand.old_bytes = jdi_pacer_pressure(heap);
    demand.allocated_since_cycle = pacer->total_allocated - pacer->allocated_at_cycle;
    demand.phase = (enum jdi_phase)(stage % JDI_PHASES);
    demand.cycle_requested = stage / JDI_PHASES < AO_load(&cycle->wanted);
    demand.marking_ran_dry = AO_load(&cycle->ran_dry);
    demand.start_bytes = cycle->start_pressure;
    demand.scanned_bytes = AO_load(&cycle->scanned_bytes);
    demand.expected_scan = cycle->expected_scan;
    demand.workers = jdi_pool_word(heap->pool).workers;
    demand.threads = JDI_MAX(heap->pause->cost.running, 1);

    struct jdi_order order =
        jdi_decide(&settings, &pacer->pause, read_plan(heap, &settings), &demand);
    if (order.cycle && !demand.cycle_requested && !heap->client->forbids(heap, true))
        jdi_cycle_want(heap, stage / JDI_PHASES + 1, order.cycle);
    return order;
}

const char *jdi_pause_due(jd_heap *heap)
{
    return decide(heap, (struct jdi_demand){0}).pause;
}

/* Pays off debt with the cycle's progress, whoever makes it. One marker may hold all the work, as
 * along a list, so a thread that is told to brake waits for that. */
static void pay(jd_thread *thread, struct jdi_order order)
{
    jd_heap *heap = thread->heap;
    const AO_t *progress = &heap->cycle->progress;
    size_t number = jdi_cycles_started(heap), seen = AO_load(progress);
    uint64_t begun = jdi_stall_begin(thread), start = jdi_now(), spent = 0;
    enum jdi_stall cause = JDI_STALL_ASSIST;
    thread->debt = order.debt;
    while (thread->debt && spent < order.help_ns && jdi_cycles_done(heap) < number) {
        if (AO_load(&heap->cycle->ran_dry) && !jdi_pause_soon(thread, "marking ran dry", false))
            break;
        if (!jdi_assist(heap) && !order.brake) {
            thread->debt = 0;
            if (order.gives_way)
                jdi_yield();
        } else if (order.brake && AO_load(progress) == seen && jdi_cycles_done(heap) < number) {
            cause = JDI_STALL_BRAKE;
            jdi_cycle_wait(thread, jdi_event_read(&heap->pool->progress), jdi_now() + BRAKE_NS);
        }
        size_t now = AO_load(progress);
        thread->debt -= JDI_MIN(now - seen, thread->debt);
        seen = now;
        if (jdi_thread_polled(thread))
            jdi_thread_poll(thread);
        spent = jdi_now() - start;
    }
    jdi_stall_end(thread, cause, begun);
}

void jdi_pace(jd_thread *thread, size_t young, size_t old)
{
    jd_heap *heap = thread->heap;
    struct jdi_order order = decide(
        heap,
        (struct jdi_demand){.young_request = young, .old_request = old, .debt = thread->debt});
    if (order.pause)
        jdi_pause_soon(thread, order.pause, order.overdue);
    if (order.debt && young + old)
        pay(thread, order);
    else if (!order.debt)
        thread->debt = 0;
    if (jdi_pool_word(heap->pool).workers == 0 && AO_load(&heap->cycle->paging.trimming))
        jdi_assist(heap);
    if (young)
        AO_fetch_and_add(&heap->world->nursery_used, young);
}

static struct jdi_large_request large_request(const jd_heap *heap, size_t bytes)
{
    const struct jdi_space *space = heap->space;
    size_t resident = jdi_space_resident(space);
    /* What no minor pause will trace is as good as old. */
    size_t young = heap->pacer->pause.mode == JDI_MINOR ? 0 : AO_load(&heap->world->nursery_used);
    return (struct jdi_large_request){.bytes = bytes,
                                      .old_bytes = AO_load(&space->old_bytes) + young,
                                      .free_bytes =
                                          resident - JDI_MIN(jdi_space_used(space), resident),
                                      .cycle = jdi_pacer_cycle_plan(heap),
                                      .work_ns = AO_load(&heap->pacer->work_ns)};
}

void jdi_pace_large(jd_thread *thread, size_t bytes)
{
    jd_heap *heap = thread->heap;
    struct jdi_pacer *pacer = heap->pacer;
    if (bytes < JDI_HUGE_REQUEST || !jdi_collects_first(large_request(heap, bytes)) ||
        heap->client->forbids(heap, true))
        return;
    if (pacer->pause.mode == JDI_MINOR) /* one that is due may free enough */
        jdi_pace(thread, 0, 0);
    struct jdi_large_request request = large_request(heap, bytes);
    size_t to_spare = AO_load(&pacer->requests_to_spare);
    if (!jdi_collects_first(request) || AO_fetch_and_add1(&pacer->spared_requests) < to_spare)
        return;

    uint64_t begun = jdi_stall_begin(thread);
    jdi_cycle_run_automatic(thread, "large object");
    jdi_stall_end(thread, JDI_STALL_CYCLE, begun);
    size_t freed = request.old_bytes - JDI_MIN(AO_load(&heap->space->old_bytes), request.old_bytes);
    AO_store(&pacer->requests_to_spare, jdi_requests_to_spare(to_spare, bytes, freed));
    AO_store(&pacer->spared_requests, 0);
}

void jdi_safepoint(jd_thread *thread)
{
    jdi_thread_poll(thread);
    size_t external = thread->external_bytes;
    thread->external_bytes = 0;
    jdi_pace(thread, 0, external);
}

enum jdi_mode jdi_pacer_mode_now(jd_heap *heap)
{
    struct jdi_pacer *pacer = heap->pacer;
    struct jdi_settings settings = jdi_pacer_settings(heap);
    struct jdi_demand demand = {.young_bytes = AO_load(&heap->world->nursery_used),
                                .phase = jdi_phase(heap),
                                .cycle_requested = jdi_cycle_is_wanted(heap)};
    demand.whole_requested = AO_load(&heap->cycle->undivided) > jdi_cycles_started(heap);
    enum jdi_mode mode = jdi_mode_now(&settings, pacer->pause.mode, &demand, pacer->root_bytes);
    if (pacer->pause.mode == JDI_MINOR) /* so that the next plan does not take this for survival */
        pacer->pause.mode = mode;
    return mode;
}

void jdi_pacer_consider_cycle(jd_heap *heap, size_t allocated_bytes)
{
    struct jdi_pacer *pacer = heap->pacer;
    pacer->total_allocated += allocated_bytes;
    if (jdi_phase(heap) != JDI_PHASE_IDLE)
        pacer->allocated_at_cycle = pacer->total_allocated;
    AO_store(&heap->world->nursery_used, 0);
    AO_store(&heap->world->barrier_calls, 0);
    AO_store(&pacer->finalizers, 0);
    AO_store(&pacer->young_external, 0);
    decide(heap, (struct jdi_demand){0});
}

static void keep_for_next_cycle(jd_heap *heap)
{
    struct jdi_pacer *pacer = heap->pacer;
    struct jdi_space *space = heap->space;
    size_t retaken = AO_load(&space->retaken_blocks);
    size_t peak = AO_load(&space->peak_resident_blocks) * JDI_BLOCK;
    uint64_t now = jdi_now();
    pacer->missed_bytes = jdi_bytes_missed(pacer->missed_bytes, now - pacer->missed_ns,
                                           (retaken - pacer->retaken_blocks) * JDI_BLOCK);
    pacer->missed_bytes = JDI_MIN(pacer->missed_bytes, peak);
    pacer->retaken_blocks = retaken;
    pacer->missed_ns = now;

    size_t goal = jdi_pacer_cycle_plan(heap).goal;
    bool all_young_count = pacer->pause.mode == JDI_WHOLE; /* towards the goal */
    size_t nursery = all_young_count ? 0 : pacer->pause.nursery_bytes;
    size_t keep = jdi_bytes_to_keep(goal, nursery, pacer->missed_bytes, peak);
    AO_store(&space->keep_bytes, JDI_MIN(keep, jdi_space_limit(space)));
}

void jdi_pacer_after_pause(jd_heap *heap, struct jdi_pause_cost *cost)
{
    struct jdi_pacer *pacer = heap->pacer;
    struct jdi_settings settings = jdi_pacer_settings(heap);
    pacer->root_bytes = cost->root_bytes ? cost->root_bytes : pacer->root_bytes;
    cost->root_bytes = pacer->root_bytes; /* a pause that only promotes does not scan them */
    cost->phase = jdi_phase(heap);
    cost->old_bytes = AO_load(&heap->space->old_bytes);
    size_t used = jdi_space_used(heap->space);
    cost->vacant_bytes = used - JDI_MIN(cost->old_bytes, used);
    cost->total_allocated = pacer->total_allocated;
    cost->cycle = read_plan(heap, &settings);
    cost->cycle_scanned_bytes = heap->cycle->last_scanned_bytes;
    cost->last_cycle = pacer->last_cycle;
    pacer->pause = jdi_plan_pause(&settings, &pacer->pause, cost);
    AO_store(&heap->world->nursery_limit, pacer->pause.nursery_bytes);
    keep_for_next_cycle(heap);
}

void jdi_pacer_after_cycle(jd_heap *heap, struct jdi_cycle_cost *cost)
{
    struct jdi_pacer *pacer = heap->pacer;
    struct jdi_settings settings = jdi_pacer_settings(heap);
    cost->workers = JDI_MIN(jdi_pool_word(heap->pool).workers, heap->cpus - 1);
    cost->has_idle_time = pacer->pause.has_idle_time;
    cost->has_every_cpu = pacer->pause.has_every_cpu;
    cost->would_promote = pacer->pause.would_promote;
    cost->opaque_owners = AO_load(&pacer->opaque_owners);
    cost->root_bytes = pacer->root_bytes;
    cost->total_allocated = pacer->total_allocated;
    cost->external_bytes = JDI_MIN(AO_load(&pacer->external), cost->external_bytes);
    AO_store(&pacer->external_floor, cost->external_bytes);
    pacer->last_cycle = *cost;
    AO_store(&pacer->work_ns, jdi_believable_work(cost));

    struct jdi_cycle_plan plan = jdi_plan_cycle(&settings, cost);
    AO_store(&pacer->live_bytes, plan.live_bytes);
    AO_store(&pacer->trigger, plan.trigger);
    AO_store(&pacer->goal, plan.goal);
    pacer->lasting_goal = plan.lasting_goal;
    AO_store(&heap->space->use_every_cell, plan.short_of_room);
    keep_for_next_cycle(heap);
}

void jdi_pacer_adopt(jd_heap *heap, const struct jdi_options *options)
{
    struct jdi_pacer *pacer = heap->pacer;
    AO_store(&pacer->min_heap, options->min_heap);
    AO_store(&pacer->pause_goal_ns, options->pause_goal_ns);
    AO_store(&pacer->stress_every, options->stress_every);
    AO_store(&pacer->on_request_only, !options->auto_collect);
}

void jdi_pacer_init(jd_heap *heap)
{
    struct jdi_pacer *pacer = heap->pacer;
    jdi_pacer_adopt(heap, &heap->options);
    pacer->headroom_percent = 100;
    pacer->recorder = heap->client->recorder;
    struct jdi_settings settings = jdi_pacer_settings(heap);
    pacer->pause = jdi_plan_first_pause(&settings);
    heap->world->nursery_limit = pacer->pause.nursery_bytes;
    jdi_pacer_after_cycle(heap, &(struct jdi_cycle_cost){0});
}

void jdi_pacer_owe(jd_thread *thread, size_t bytes)
{
    if ((thread->external_bytes += bytes) >= EXTERNAL_PER_REPORT)
        jdi_thread_poke(thread, true);
}

bool jdi_pacer_add_external(jd_heap *heap, jd_thread *thread, ptrdiff_t bytes)
{
    struct jdi_pacer *pacer = heap->pacer;
    AO_t before, after, floor;
    do {
        before = AO_load(&pacer->external);
        after = bytes < 0 && -(size_t)bytes > before ? 0 : before + (size_t)bytes;
    } while (!AO_compare_and_swap(&pacer->external, before, after));
    while ((floor = AO_load(&pacer->external_floor)) > after &&
           !AO_compare_and_swap(&pacer->external_floor, floor, after))
        continue;

    bool due = bytes > 0 && jdi_pacer_pressure(heap) >= jdi_pacer_cycle_plan(heap).trigger;
    bool young = bytes > 0 && AO_load(&heap->finalizers->has_young);
    if (young)
        AO_fetch_and_add(&pacer->young_external, (size_t)bytes);
    if ((due || young) && thread && jdi_thread_running(thread))
        jdi_pacer_owe(thread, (size_t)bytes);
    return due && jdi_phase(heap) == JDI_PHASE_IDLE;
}

void jdi_pacer_count_finalizer(jd_thread *thread)
{
    if (++thread->finalizers % FINALIZERS_PER_REPORT != 0)
        return;
    AO_fetch_and_add(&thread->heap->pacer->finalizers, FINALIZERS_PER_REPORT);
    jdi_thread_poke(thread, true); /* its next safepoint asks whether a pause is due */
}

void jdi_pacer_note_detach(const jd_thread *thread)
{
    AO_fetch_and_add(&thread->heap->pacer->finalizers, thread->finalizers % FINALIZERS_PER_REPORT);
}
