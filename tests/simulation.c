/* Plays the part of gc/collect/ towards gc/policy/, with costs in place of objects. */
#include "simulation.h"

#include "harness.h"
#include "os/check.h"

/* Nanoseconds for each byte. */
#define ALLOCATING 0.5
#define MARKING 0.5
#define TRACING_YOUNG 1.0
#define SCANNING_ROOTS 0.2
#define RECORDING_PAGES 0.25
#define STOPPING_NS 20e3

enum { SWEEP_SHARE = 32 }; /* sweeping a byte costs this part of marking one */

#define EXPECT(condition)                                                                          \
    do {                                                                                           \
        if (!(condition))                                                                          \
            ck_abort_msg("after %zu cycles, with %zu bytes old and a goal of %zu: %s",             \
                         sim->record.cycles, sim->facts.old_bytes, sim->cycle.goal, #condition);   \
    } while (0)

static void widen(struct range *range, size_t value)
{
    range->least = range->least ? JDI_MIN(range->least, value) : value;
    range->most = JDI_MAX(range->most, value);
}

static uint64_t cycle_work_ns(const struct simulation *sim)
{
    size_t bytes = sim->last_scanned_bytes + sim->marked_old_bytes / SWEEP_SHARE;
    return (uint64_t)(MARKING * (double)bytes);
}

static void adopt_cycle_plan(struct simulation *sim, const struct jdi_cycle_cost *cost)
{
    sim->cycle = jdi_plan_within(&sim->settings, jdi_plan_cycle(&sim->settings, cost));
    EXPECT(sim->cycle.live_bytes < sim->cycle.trigger && sim->cycle.trigger <= sim->cycle.goal);
    EXPECT(sim->cycle.goal <= sim->settings.max_heap);
    widen(&sim->record.goal, sim->cycle.goal);
}

static void begin_cycle(struct simulation *sim)
{
    struct jdi_demand *facts = &sim->facts;
    size_t grown = facts->old_bytes - sim->cycle.live_bytes;
    facts->phase = JDI_PHASE_MARKING;
    facts->cycle_requested = false;
    facts->start_bytes = facts->old_bytes;
    facts->scanned_bytes = 0;
    facts->expected_scan = sim->last_scanned_bytes + grown / 2;
    sim->work_left = sim->marked_live_bytes = sim->live_bytes;
    sim->revived_bytes = sim->unfinalized_bytes;
    sim->unfinalized_bytes = 0;
}

static void end_marking(struct simulation *sim)
{
    sim->facts.phase = JDI_PHASE_SWEEPING;
    sim->facts.marking_ran_dry = false;
    sim->marked_old_bytes = sim->facts.old_bytes;
    sim->last_scanned_bytes = sim->marked_live_bytes;
    sim->record.marked_bytes += sim->marked_live_bytes;
    sim->work_left = sim->marked_old_bytes / SWEEP_SHARE;
}

static void end_cycle(struct simulation *sim)
{
    const struct program *program = &sim->program;
    size_t floating = sim->marked_old_bytes - sim->facts.start_bytes;
    size_t doubtful = floating + sim->revived_bytes;
    size_t live = JDI_MIN(sim->marked_live_bytes + doubtful, sim->marked_old_bytes);
    double elapsed = sim->now_ns - sim->cycle_end_ns + 1;
    bool beside = !jdi_marking_is_urgent(&sim->settings, &sim->pause);
    sim->last_cycle = (struct jdi_cycle_cost){
        .promoted_bytes = sim->marked_old_bytes - sim->cycle.live_bytes,
        .period_ns = (uint64_t)(elapsed - sim->paused_ns),
        .headroom_bytes = sim->cycle.goal - sim->cycle.live_bytes,
        .died_bytes = sim->marked_old_bytes - live,
        .live_bytes = live,
        .floating_bytes = floating,
        .revived_bytes = sim->revived_bytes,
        .scanned_bytes = sim->last_scanned_bytes,
        .root_bytes = program->root_bytes,
        .total_allocated = sim->total_allocated,
        .work_ns = cycle_work_ns(sim),
        .paused_ns = (uint64_t)sim->cycle_paused_ns,
        .workers = beside ? program->workers : 0,
        .has_every_cpu = sim->pause.has_every_cpu,
        .would_promote = sim->pause.would_promote,
        .last_goal = sim->cycle.lasting_goal,
        .last_goal_age_ns = (uint64_t)elapsed,
    };
    sim->facts.old_bytes -= sim->marked_old_bytes - live;
    sim->facts.phase = JDI_PHASE_IDLE;
    sim->facts.allocated_since_cycle = sim->facts.debt = 0;
    sim->cycle_end_ns = sim->now_ns;
    sim->paused_ns = sim->cycle_paused_ns = 0;
    sim->record.cycles++;
    adopt_cycle_plan(sim, &sim->last_cycle);
}

/* Time passes while the workers and so many other threads do the cycle's work. */
static void elapse(struct simulation *sim, double ns, unsigned helpers)
{
    unsigned markers =
        JDI_MIN(sim->program.workers + helpers, sim->program.one_list ? 1 : sim->settings.cpus);
    size_t done = JDI_MIN((size_t)(ns * markers / MARKING), sim->work_left);
    sim->now_ns += ns;
    sim->work_left -= done;
    if (sim->facts.phase == JDI_PHASE_MARKING) {
        sim->facts.scanned_bytes += done;
        sim->facts.marking_ran_dry = sim->work_left == 0;
    } else if (sim->facts.phase == JDI_PHASE_SWEEPING && sim->work_left == 0) {
        end_cycle(sim);
    }
}

static void add_survivors(struct simulation *sim, size_t bytes)
{
    size_t lasting = (size_t)(sim->program.survival * (double)bytes);
    sim->live_bytes = JDI_MIN(sim->live_bytes + lasting, sim->program.live_bytes);
}

/* Empties the nursery, and returns what that cost. */
static struct jdi_pause_cost collect_young(struct simulation *sim, enum jdi_mode mode)
{
    const struct program *program = &sim->program;
    size_t young = sim->facts.young_bytes, held = program->threads * program->in_hand_bytes;
    size_t lasting = (size_t)(program->survival * (double)young);
    struct jdi_pause_cost cost = {
        .claimed_bytes = young,
        .allocated_bytes = young,
        .survived_bytes = JDI_MIN(lasting + held, young),
        .early_bytes = JDI_MIN(lasting / 2 + held - JDI_MIN(held, young / 2), young / 2),
        .root_bytes = program->root_bytes,
        .finalizers = sim->facts.finalizers,
        .threads = program->threads,
        .running = program->threads,
        .mutator_ns = (uint64_t)(sim->now_ns - sim->pause_end_ns),
        .fixed_ns = (uint64_t)STOPPING_NS,
    };
    if (mode != JDI_MINOR || program->finalizable_bytes) {
        cost.survived_bytes = young;
        cost.early_bytes = young / 2;
    }
    if (mode != JDI_PROMOTE)
        cost.fixed_ns += (uint64_t)(SCANNING_ROOTS * (double)program->root_bytes);
    if (mode == JDI_MINOR) {
        cost.fixed_ns += program->page_scan_ns;
        cost.trace_ns = (uint64_t)(TRACING_YOUNG * (double)cost.survived_bytes);
    }
    if (mode == JDI_MINOR && sim->settings.recorder == JDI_BY_PAGES)
        cost.recording_ns = (uint64_t)(RECORDING_PAGES * (double)young);

    bool finds_finalizable = mode == JDI_MINOR && sim->settings.recorder == JDI_BY_BARRIER;
    if (program->finalizable_bytes)
        sim->unfinalized_bytes += finds_finalizable ? lasting : young;
    add_survivors(sim, young);
    sim->facts.old_bytes += cost.survived_bytes;
    sim->facts.young_bytes = sim->facts.finalizers = 0;
    return cost;
}

static void record_pause(struct simulation *sim, enum jdi_mode mode,
                         const struct jdi_pause_cost *cost)
{
    struct record *record = &sim->record;
    double ns = (double)(cost->fixed_ns + cost->trace_ns);
    record->pauses++;
    record->by_mode[mode]++;
    record->promoted_bytes += cost->survived_bytes;
    record->most_finalizers = JDI_MAX(record->most_finalizers, cost->finalizers);
    record->longest_pause_ns = JDI_MAX(record->longest_pause_ns, ns);
    sim->paused_ns += ns;
    if (mode != JDI_WHOLE && sim->facts.phase != JDI_PHASE_IDLE)
        sim->cycle_paused_ns += ns;
    sim->pause_end_ns = sim->now_ns += ns;
}

static struct jdi_order decide(struct simulation *sim, size_t young_request, size_t old_request)
{
    struct jdi_demand *facts = &sim->facts;
    facts->young_request = young_request;
    facts->old_request = old_request;
    facts->workers = sim->program.workers;
    facts->threads = sim->program.threads;
    struct jdi_order order = jdi_decide(&sim->settings, &sim->pause, sim->cycle, facts);
    EXPECT(!order.cycle || (order.pause && facts->phase == JDI_PHASE_IDLE));
    EXPECT(!order.debt || (order.help_ns && facts->phase != JDI_PHASE_IDLE));
    facts->cycle_requested |= order.cycle != NULL;
    return order;
}

static void finish_sweeping(struct simulation *sim)
{
    if (sim->facts.phase == JDI_PHASE_SWEEPING)
        elapse(sim, MARKING * (double)(sim->work_left + 1), 1);
}

static void take_pause(struct simulation *sim)
{
    enum jdi_mode mode = sim->pause.mode;
    if (mode == JDI_WHOLE)
        finish_sweeping(sim);
    struct jdi_pause_cost cost = collect_young(sim, mode);
    sim->total_allocated += cost.allocated_bytes + sim->born_old_bytes;
    sim->facts.allocated_since_cycle += cost.allocated_bytes + sim->born_old_bytes;
    sim->born_old_bytes = 0;
    if (mode == JDI_WHOLE) {
        begin_cycle(sim);
        cost.trace_ns = (uint64_t)(MARKING * (double)sim->live_bytes);
    }
    if (mode == JDI_WHOLE || sim->facts.marking_ran_dry)
        end_marking(sim);
    else if (decide(sim, 0, 0).cycle)
        begin_cycle(sim);
    record_pause(sim, mode, &cost);

    cost.phase = sim->facts.phase;
    cost.old_bytes = sim->facts.old_bytes;
    cost.total_allocated = sim->total_allocated;
    cost.cycle = sim->cycle;
    cost.cycle_scanned_bytes = sim->last_scanned_bytes;
    cost.last_cycle = sim->last_cycle;
    sim->pause = jdi_plan_pause(&sim->settings, &sim->pause, &cost);
    EXPECT(cost.phase != JDI_PHASE_MARKING || sim->pause.mode == JDI_MINOR);
    EXPECT(sim->settings.recorder != JDI_UNRECORDED || sim->pause.mode == JDI_WHOLE);
    EXPECT(sim->pause.claim_bytes > 0 && sim->pause.claim_bytes <= sim->pause.nursery_bytes);
    widen(&sim->record.nursery, sim->pause.nursery_bytes);
}

/* As gc/collect/pacer.c does, each thread counts everyone's progress against its debt. */
static void pay(struct simulation *sim, struct jdi_order order)
{
    const struct program *program = &sim->program;
    bool finds_work = !program->one_list || program->workers == 0;
    sim->facts.debt = finds_work || order.brake ? order.debt : 0;
    unsigned markers =
        program->one_list ? 1 : JDI_MIN(program->workers + program->threads, sim->settings.cpus);
    size_t affordable = jdi_clamp((double)order.help_ns * markers / MARKING, 1, SIZE_MAX);
    size_t paid = JDI_MIN(JDI_MIN(sim->facts.debt, affordable), sim->work_left);
    sim->facts.debt -= paid;
    elapse(sim, MARKING * (double)paid / markers, program->threads);
}

/* The request waits for a whole cycle that begins after it. */
static void suffer_shortage(struct simulation *sim)
{
    size_t last = sim->record.cycles + 1 + (sim->facts.phase != JDI_PHASE_IDLE);
    for (sim->record.shortages++; sim->record.cycles < last; finish_sweeping(sim)) {
        sim->facts.cycle_requested = true;
        if (sim->facts.phase == JDI_PHASE_MARKING)
            elapse(sim, MARKING * (double)(sim->work_left + 1), 1);
        if (sim->facts.phase != JDI_PHASE_SWEEPING)
            take_pause(sim);
    }
}

/* [bounded], with room to spare for what one step of all threads adds. */
static void check_bound(struct simulation *sim, size_t step_bytes)
{
    size_t headroom = sim->cycle.goal - sim->cycle.live_bytes;
    size_t nursery = sim->pause.mode == JDI_WHOLE ? headroom : sim->record.nursery.most;
    EXPECT(sim->facts.old_bytes <= sim->cycle.goal + headroom / 2 + 4 * step_bytes + 2 * nursery);
    sim->record.peak_bytes =
        JDI_MAX(sim->record.peak_bytes, sim->facts.old_bytes + sim->facts.young_bytes);
}

/* Each thread makes one request. */
static void step(struct simulation *sim)
{
    const struct program *program = &sim->program;
    size_t old = program->request_bytes, young = old ? 0 : sim->pause.claim_bytes;
    size_t bytes = (young + old) * program->threads;
    struct jdi_order order = decide(sim, young, old);
    if (order.pause)
        take_pause(sim);
    pay(sim, order);
    if (sim->facts.old_bytes + sim->facts.young_bytes + bytes > sim->settings.max_heap)
        suffer_shortage(sim);

    *(old ? &sim->facts.old_bytes : &sim->facts.young_bytes) += bytes;
    sim->born_old_bytes += old * program->threads;
    add_survivors(sim, old * program->threads);
    if (program->finalizable_bytes)
        sim->facts.finalizers = sim->facts.young_bytes / program->finalizable_bytes;
    sim->record.allocated_bytes += bytes;
    check_bound(sim, bytes);
    elapse(sim, ALLOCATING * (double)bytes / JDI_MIN(program->threads, sim->settings.cpus), 0);
}

static struct record simulate(struct simulation *sim, size_t cycles, size_t bytes)
{
    sim->record = (struct record){0};
    sim->live_bytes = JDI_MIN(sim->live_bytes, sim->program.live_bytes);
    if (sim->total_allocated == 0) {
        sim->pause = jdi_plan_first_pause(&sim->settings);
        adopt_cycle_plan(sim, &(struct jdi_cycle_cost){0});
    }
    sim->cycle = jdi_plan_within(&sim->settings, sim->cycle);
    widen(&sim->record.nursery, sim->pause.nursery_bytes);
    while (sim->record.cycles < cycles && sim->record.allocated_bytes < bytes) {
        step(sim);
        EXPECT(sim->facts.allocated_since_cycle / 100 < sim->cycle.goal + 4 * JDI_MIB);
    }
    return sim->record;
}

struct record simulate_cycles(struct simulation *sim, size_t cycles)
{
    return simulate(sim, cycles, SIZE_MAX);
}

struct record simulate_bytes(struct simulation *sim, size_t bytes)
{
    return simulate(sim, SIZE_MAX, bytes);
}
