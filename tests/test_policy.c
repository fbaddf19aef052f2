/* gc/policy/ in closed loop: whatever a simulated program does, the decisions must settle, and at a
 * cost in proportion. The bounds are loose on purpose: they leave room for tuning, and none for a
 * cliff. Loop tests run once for each way of recording stores. */
#include "harness.h"
#include "os/check.h"
#include "os/sync.h"
#include "simulation.h"

#define MIB JDI_MIB
#define GIB JDI_GIB

enum { RECORDERS = JDI_UNRECORDED + 1, WARM_UP = 200, CYCLES = 1000 };

static struct simulation sim;

static void begin(int recorder, struct program program)
{
    program.threads = JDI_MAX(program.threads, 1);
    sim = (struct simulation){.program = program};
    sim.settings = (struct jdi_settings){.pause_goal_ns = JDI_MILLISECOND,
                                         .max_heap = 16 * GIB,
                                         .cpus = 4,
                                         .headroom_scale = 1,
                                         .recorder = (enum jdi_recorder)recorder};
}

/* After warming up, one long run is like the next, and the goal stays in a band. */
static struct record settle(void)
{
    simulate_bytes(&sim, GIB);
    simulate_cycles(&sim, WARM_UP);
    struct record first = simulate_cycles(&sim, CYCLES / 2);
    struct record second = simulate_cycles(&sim, CYCLES / 2);
    ck_assert_uint_le(second.goal.most, first.goal.most + first.goal.most / 20);
    ck_assert_uint_le(second.goal.most, second.goal.least + second.goal.least / 2);
    ck_assert_uint_le(second.peak_bytes, first.peak_bytes + first.peak_bytes / 10);
    ck_assert_uint_le(second.pauses, first.pauses + first.pauses / 4);
    return second;
}

/* Neither memory nor marking is bought with too much of the other. */
static void assert_in_proportion(struct record record)
{
    ck_assert_uint_le(record.peak_bytes, sim.program.live_bytes / 2 * 5 + 48 * MIB);
    ck_assert_uint_le(record.marked_bytes, 8 * record.allocated_bytes);
    ck_assert_uint_eq(record.shortages, 0);
}

START_TEST(a_steady_heap_settles)
{
    static const struct program programs[] = {
        {.live_bytes = 1 * MIB, .survival = 0.1, .workers = 3},
        {.live_bytes = 16 * MIB, .survival = 0.5, .workers = 0},
        {.live_bytes = 64 * MIB, .survival = 0.3, .workers = 3, .threads = 16},
        {.live_bytes = 64 * MIB, .survival = 1, .workers = 1, .threads = 4, .one_list = true},
    };
    for (size_t i = 0; i < sizeof programs / sizeof *programs; i++) {
        begin(_i, programs[i]);
        assert_in_proportion(settle());
    }
}
END_TEST

START_TEST(minor_pauses_meet_their_goal_and_are_no_shorter_than_need_be)
{
    begin(JDI_BY_BARRIER, (struct program){.live_bytes = 32 * MIB, .survival = 0.5, .workers = 1});
    sim.settings.pause_goal_ns = 500 * JDI_MICROSECOND << _i;
    struct record record = settle();
    ck_assert(record.longest_pause_ns <= 1.25 * (double)sim.settings.pause_goal_ns);
    ck_assert(record.longest_pause_ns >= (double)sim.settings.pause_goal_ns / 4);
    ck_assert_uint_le(record.nursery.most, 2 * record.nursery.least);
    ck_assert_uint_eq(record.by_mode[JDI_MINOR], record.pauses);
}
END_TEST

START_TEST(a_growing_heap_is_marked_in_linear_time)
{
    begin(_i, (struct program){.live_bytes = SIZE_MAX, .survival = 1, .workers = 1});
    struct record record = simulate_bytes(&sim, 4 * GIB);
    ck_assert_uint_le(record.marked_bytes, 6 * record.allocated_bytes);
    ck_assert_uint_le(record.goal.most, 2 * record.allocated_bytes);
}
END_TEST

START_TEST(the_goal_follows_a_heap_down_and_up_again)
{
    begin(_i, (struct program){.live_bytes = 8 * MIB, .survival = 0.5, .workers = 1});
    size_t small_goal = settle().goal.most;
    for (int round = 0; round < 3; round++) {
        sim.program.live_bytes = 512 * MIB;
        assert_in_proportion(simulate_bytes(&sim, 4 * GIB));
        sim.program.live_bytes = 8 * MIB;
        simulate_bytes(&sim, 32 * GIB);
        ck_assert_uint_le(sim.cycle.goal, 2 * small_goal);
    }
}
END_TEST

/* If it stayed, more garbage would float in the next cycle, and raise the goal again. */
START_TEST(the_room_that_floating_garbage_needed_is_gone_with_it)
{
    begin(JDI_BY_BARRIER, (struct program){0});
    struct jdi_cycle_cost cost = {.live_bytes = 100 * MIB, .scanned_bytes = 100 * MIB};
    const struct jdi_cycle_cost usual = cost;
    size_t usual_goal = jdi_plan_cycle(&sim.settings, &usual).goal;
    cost.live_bytes += cost.doubtful_bytes = 100 * MIB;
    struct jdi_cycle_plan swollen = jdi_plan_cycle(&sim.settings, &cost);
    ck_assert_uint_gt(swollen.goal, 200 * MIB);
    cost = usual;
    cost.last_goal = swollen.lasting_goal;
    ck_assert_uint_eq(jdi_plan_cycle(&sim.settings, &cost).goal, usual_goal);
}
END_TEST

START_TEST(dead_old_objects_are_found_though_nothing_is_promoted)
{
    begin(_i, (struct program){.live_bytes = 256 * MIB, .survival = 1, .workers = 1});
    simulate_bytes(&sim, 256 * MIB);
    sim.program = (struct program){.threads = 1, .workers = 1};
    simulate_bytes(&sim, 64 * GIB);
    ck_assert_uint_le(sim.facts.old_bytes, 32 * MIB);
}
END_TEST

/* However slowly it promotes just now, or a burst would meet the brake at once. */
START_TEST(a_small_heap_with_many_fibers_has_headroom_in_proportion_to_their_stacks)
{
    begin(JDI_BY_BARRIER, (struct program){0});
    for (size_t stacks = 256 * MIB; stacks <= 4 * GIB; stacks *= 4) {
        struct jdi_cycle_plan plan =
            jdi_plan_cycle(&sim.settings, &(struct jdi_cycle_cost){.live_bytes = MIB,
                                                                   .scanned_bytes = MIB + stacks});
        ck_assert_uint_ge(plan.goal - plan.live_bytes, stacks / 32);
        ck_assert_uint_le(plan.goal - plan.live_bytes, stacks / 4);
    }
}
END_TEST

START_TEST(dear_roots_make_pauses_rare)
{
    for (size_t roots = 16 * MIB; roots <= 256 * MIB; roots *= 4) {
        begin(_i, (struct program){
                      .live_bytes = 4 * MIB, .survival = 0.02, .root_bytes = roots, .workers = 1});
        simulate_cycles(&sim, 20);
        struct record record = simulate_cycles(&sim, 50);
        ck_assert_uint_le(record.pauses * roots, 8 * record.allocated_bytes);
        ck_assert_uint_le(record.peak_bytes, 2 * roots + 32 * MIB);
    }
}
END_TEST

START_TEST(finalizable_garbage_does_not_raise_the_goal)
{
    for (size_t bytes = 64; bytes <= 4096; bytes *= 64) {
        begin(_i, (struct program){.finalizable_bytes = bytes, .survival = 0.5, .workers = 1});
        struct record record = settle();
        ck_assert_uint_le(record.peak_bytes, 32 * MIB);
        ck_assert_uint_lt(record.most_finalizers, 4096);
    }
}
END_TEST

/* To take that for a rate of survival would shrink the nursery, which promotes still more. */
START_TEST(documents_in_hand_are_not_taken_for_survivors)
{
    begin(JDI_BY_BARRIER, (struct program){.live_bytes = 64 * MIB,
                                           .survival = 0.1,
                                           .in_hand_bytes = 64 * JDI_KIB,
                                           .threads = 8u << _i,
                                           .workers = 3});
    struct record record = settle();
    ck_assert_uint_le(record.promoted_bytes, record.allocated_bytes / 5 * 2);
    assert_in_proportion(record);
}
END_TEST

START_TEST(huge_requests_are_braked_by_their_size)
{
    for (size_t bytes = MIB; bytes <= 64 * MIB; bytes *= 8) {
        begin(_i, (struct program){
                      .live_bytes = 50 * MIB, .survival = 1, .workers = 1, .one_list = true});
        simulate_bytes(&sim, 50 * MIB);
        sim.program.threads = 2;
        sim.program.request_bytes = bytes;
        ck_assert_uint_le(settle().peak_bytes, 150 * MIB + 12 * bytes);
    }
}
END_TEST

/* The thread that is about to lead the pause may lose its CPU for any time. */
START_TEST(nobody_allocates_past_the_goal_before_a_cycle_has_begun)
{
    begin(_i, (struct program){.live_bytes = 50 * MIB, .survival = 1, .workers = 1});
    settle();
    struct jdi_demand demand = {.old_bytes = sim.cycle.goal - 2048, .cycle_requested = true};
    demand.old_request = 1024;
    ck_assert(!jdi_decide(&sim.settings, &sim.pause, sim.cycle, &demand).overdue);
    demand.old_request = MIB;
    ck_assert(jdi_decide(&sim.settings, &sim.pause, sim.cycle, &demand).overdue);
}
END_TEST

START_TEST(nobody_allocates_far_past_a_large_nursery)
{
    begin(JDI_BY_BARRIER, (struct program){.live_bytes = 4 * MIB, .survival = 0.01, .threads = 8});
    settle();
    ck_assert_uint_ge(sim.pause.nursery_bytes, 8 * MIB);
    struct jdi_demand demand = {.young_bytes = sim.pause.nursery_bytes + MIB / 2};
    ck_assert(!jdi_decide(&sim.settings, &sim.pause, sim.cycle, &demand).overdue);
    demand.young_bytes = sim.pause.nursery_bytes / 4 * 5;
    ck_assert(jdi_decide(&sim.settings, &sim.pause, sim.cycle, &demand).overdue);
}
END_TEST

START_TEST(threads_that_leave_the_workers_no_cpu_share_the_sweep)
{
    begin(_i, (struct program){.live_bytes = 50 * MIB, .survival = 0.01, .workers = 1});
    settle();
    struct jdi_demand demand = {.young_request = MIB / 16,
                                .old_bytes = sim.cycle.live_bytes,
                                .phase = JDI_PHASE_SWEEPING,
                                .workers = 1,
                                .threads = sim.settings.cpus - 1};
    ck_assert_uint_eq(jdi_decide(&sim.settings, &sim.pause, sim.cycle, &demand).debt, 0);
    demand.threads++;
    struct jdi_order order = jdi_decide(&sim.settings, &sim.pause, sim.cycle, &demand);
    ck_assert_uint_ge(order.debt, demand.young_request);
    ck_assert(order.help_ns > 0 && !order.brake);
}
END_TEST

START_TEST(a_tight_limit_costs_cycles_in_proportion_and_no_shortage)
{
    for (size_t room = 64 * MIB; room >= 16 * MIB; room /= 2) {
        begin(_i, (struct program){
                      .live_bytes = 256 * MIB - room, .survival = 0.5, .threads = 4, .workers = 1});
        sim.settings.max_heap = 256 * MIB;
        struct record record = settle();
        ck_assert_uint_le(record.shortages, record.cycles / 10);
        ck_assert_uint_le(record.cycles * room, 4 * record.allocated_bytes);
    }
}
END_TEST

START_TEST(no_cycle_starts_below_min_heap)
{
    begin(_i, (struct program){.live_bytes = MIB, .survival = 1, .workers = 1});
    sim.settings.min_heap = 64 * MIB;
    struct record record = settle();
    ck_assert_uint_ge(record.allocated_bytes / record.cycles, 48 * MIB);
    ck_assert_uint_le(record.peak_bytes, 96 * MIB);
}
END_TEST

START_TEST(tracing_stops_while_all_survives_and_comes_back)
{
    begin(JDI_BY_BARRIER, (struct program){.live_bytes = 128 * MIB, .survival = 1, .workers = 3});
    ck_assert_uint_gt(settle().by_mode[JDI_PROMOTE], 0);
    sim.program.survival = 0.02;
    sim.settings.min_heap = 4 * GIB; /* a cycle would measure it anyway */
    ck_assert_uint_le(simulate_bytes(&sim, GIB).promoted_bytes, 128 * MIB);
    ck_assert_uint_eq(simulate_bytes(&sim, 4 * GIB).by_mode[JDI_PROMOTE], 0);
}
END_TEST

START_TEST(promotion_hides_no_missing_barrier_and_delays_no_finalizer)
{
    begin(JDI_BY_BARRIER, (struct program){.live_bytes = 128 * MIB, .survival = 1, .workers = 3});
    sim.settings.always_trace = _i == 0;
    sim.program.finalizable_bytes = _i == 0 ? 0 : 4096;
    struct record record = simulate_bytes(&sim, 2 * GIB);
    ck_assert_uint_eq(record.by_mode[JDI_MINOR], record.pauses);
}
END_TEST

START_TEST(with_pages_only_a_small_heap_is_marked_in_one_pause)
{
    begin(JDI_BY_PAGES, (struct program){.live_bytes = 2 * MIB, .survival = 0.2, .workers = 1});
    ck_assert_uint_eq(settle().by_mode[JDI_MINOR], 0);
    sim.program.live_bytes = 256 * MIB;
    simulate_bytes(&sim, 4 * GIB);
    ck_assert_uint_eq(simulate_cycles(&sim, 50).by_mode[JDI_WHOLE], 0);
}
END_TEST

START_TEST(with_pages_a_heap_that_is_small_beside_its_roots_is_marked_in_one_pause)
{
    begin(JDI_BY_PAGES,
          (struct program){
              .live_bytes = 32 * MIB, .survival = 0.2, .root_bytes = 256 * MIB, .workers = 1});
    ck_assert_uint_eq(settle().by_mode[JDI_MINOR], 0);
    sim.program.root_bytes = MIB;
    simulate_bytes(&sim, 4 * GIB);
    ck_assert_uint_eq(simulate_cycles(&sim, 50).by_mode[JDI_WHOLE], 0);
}
END_TEST

START_TEST(with_pages_a_tight_heap_is_marked_in_one_pause_while_all_survives)
{
    begin(JDI_BY_PAGES, (struct program){.live_bytes = 210 * MIB, .survival = 1, .workers = 1});
    sim.settings.max_heap = 256 * MIB;
    struct record record = settle();
    ck_assert_uint_gt(record.by_mode[JDI_WHOLE], record.cycles / 4 * 3);
    sim.program.survival = 0.02;
    simulate_bytes(&sim, 4 * GIB);
    ck_assert_uint_eq(simulate_cycles(&sim, 20).by_mode[JDI_WHOLE], 0);
}
END_TEST

/* The plan for a program that loses by tracking, and whose cycles take so much work. */
static struct jdi_pause_plan plan_without_tracking(unsigned work_ms)
{
    begin(JDI_BY_PAGES, (struct program){0});
    const struct jdi_pause_plan last = {.mode = JDI_PROMOTE, .losses = 8};
    const struct jdi_pause_cost cost = {.cycle = {15 * MIB, 25 * MIB, 30 * MIB, false, 0},
                                        .cycle_scanned_bytes = 15 * MIB,
                                        .cycle_work_ns = work_ms * JDI_MILLISECOND};
    return jdi_plan_pause(&sim.settings, &last, &cost);
}

START_TEST(with_pages_a_heap_that_is_quick_to_mark_is_not_worth_a_hurried_cycle)
{
    ck_assert_int_eq(plan_without_tracking(6).mode, JDI_WHOLE);
    ck_assert_int_eq(plan_without_tracking(30).mode, JDI_PROMOTE);
}
END_TEST

/* How many of 100 cycles are whole, if one with tracking has pauses of `paused_ms` in all. */
static unsigned count_whole_cycles(unsigned work_ms, unsigned paused_ms, unsigned period_ms,
                                   bool freed_little)
{
    begin(JDI_BY_PAGES, (struct program){0});
    sim.settings.cpus = 2;
    struct jdi_pause_plan plan = {.mode = JDI_MINOR};
    struct jdi_pause_cost cost = {.cycle = {50 * MIB, 80 * MIB, 90 * MIB, false, 0},
                                  .cycle_scanned_bytes = 50 * MIB,
                                  .cycle_work_ns = work_ms * JDI_MILLISECOND,
                                  .cycle_period_ns = period_ms * JDI_MILLISECOND,
                                  .cycle_freed_little = freed_little};
    unsigned wholes = 0;
    for (int i = 0; i < 100; i++) {
        cost.cycle_paused_ns = plan.mode == JDI_WHOLE ? 0 : paused_ms * JDI_MILLISECOND;
        plan = jdi_plan_pause(&sim.settings, &plan, &cost);
        wholes += plan.mode == JDI_WHOLE;
    }
    return wholes;
}

START_TEST(with_pages_cycles_are_whole_while_tracking_them_is_futile)
{
    ck_assert_uint_gt(count_whole_cycles(30, 10, 20, false), 90);
    ck_assert_uint_lt(count_whole_cycles(30, 10, 20, false), 100); /* it is tried again */
    ck_assert_uint_eq(count_whole_cycles(30, 3, 20, false), 0);
    ck_assert_uint_eq(count_whole_cycles(30, 10, 200, false), 0);
    ck_assert_uint_eq(count_whole_cycles(300, 100, 200, false), 0);
    ck_assert_uint_eq(count_whole_cycles(30, 10, 20, true), 0);
}
END_TEST

/* The program waits for either. */
START_TEST(finalizers_bring_a_hurried_cycle_on_no_sooner_than_a_whole_pause)
{
    ck_assert_uint_eq(plan_without_tracking(30).finalizer_bytes,
                      plan_without_tracking(6).finalizer_bytes);
}
END_TEST

/* How many of 1,000 pauses are minor, when a fifth survives and each MiB costs so much to track. A
 * cycle costs 100 ms on each CPU, comes after 200 MiB of promotion, and marks for one pause. */
static unsigned count_tracked_pauses(uint64_t ns_per_mib, unsigned threads)
{
    begin(JDI_BY_PAGES, (struct program){0});
    struct jdi_pause_plan plan = jdi_plan_first_pause(&sim.settings);
    size_t promoted = 0;
    unsigned minors = 0;
    for (int i = 0; i < 1000; i++) {
        bool minor = plan.mode == JDI_MINOR;
        size_t young = JDI_MIN(plan.nursery_bytes, 200 * MIB), kept = minor ? young / 5 : young;
        promoted += kept;
        struct jdi_pause_cost cost = {.claimed_bytes = young,
                                      .allocated_bytes = young,
                                      .survived_bytes = kept,
                                      .early_bytes = kept / 2,
                                      .threads = threads,
                                      .mutator_ns = young,
                                      .recording_ns = minor ? ns_per_mib * young / MIB : 0,
                                      .marking = promoted >= 200 * MIB,
                                      .old_bytes = 300 * MIB + promoted,
                                      .total_allocated = 10 * GIB,
                                      .cycle = {300 * MIB, 450 * MIB, 500 * MIB, false, 0},
                                      .cycle_scanned_bytes = 300 * MIB,
                                      .cycle_work_ns = 400 * JDI_MILLISECOND};
        promoted = cost.marking ? 0 : promoted;
        minors += minor;
        plan = jdi_plan_pause(&sim.settings, &plan, &cost);
    }
    return minors;
}

/* Each MiB of nursery saves the cycles 400 microseconds. */
START_TEST(pages_are_tracked_only_where_the_program_gains)
{
    ck_assert_uint_gt(count_tracked_pauses(200 * JDI_MICROSECOND, 1), 990);
    ck_assert_uint_lt(count_tracked_pauses(800 * JDI_MICROSECOND, 1), 250);
    ck_assert_uint_gt(count_tracked_pauses(800 * JDI_MICROSECOND, 32), 990);
    ck_assert_uint_lt(count_tracked_pauses(3200 * JDI_MICROSECOND, 32), 250);
}
END_TEST

/* A service for which each minor pause costs `minor_ms`, and a cycle 100 ms on each CPU. Its
 * requests take `load` of the CPUs, and twice that while pages are tracked. Returns how many of 200
 * pauses were whole. */
static unsigned count_whole_pauses(struct jdi_pause_plan *plan, double load, double minor_ms)
{
    unsigned wholes = 0;
    for (int i = 0; i < 200; i++) {
        bool minor = plan->mode == JDI_MINOR;
        size_t young = JDI_MIN(plan->nursery_bytes, 200 * MIB);
        double used = JDI_MIN(minor ? 2 * load : load, 1) * sim.settings.cpus;
        struct jdi_pause_cost cost = {.claimed_bytes = young,
                                      .allocated_bytes = young,
                                      .survived_bytes = young,
                                      .early_bytes = young / 2,
                                      .threads = 32,
                                      .mutator_ns = 2 * young,
                                      .recording_ns =
                                          minor ? (uint64_t)(minor_ms * JDI_MILLISECOND) : 0,
                                      .cpu_ns = (uint64_t)(used * 2 * (double)young),
                                      .marking = plan->mode == JDI_PROMOTE && i % 4 == 0,
                                      .old_bytes = 400 * MIB,
                                      .total_allocated = 10 * GIB,
                                      .cycle = {300 * MIB, 450 * MIB, 500 * MIB, false, 0},
                                      .cycle_scanned_bytes = 300 * MIB,
                                      .cycle_work_ns = sim.settings.cpus * 100 * JDI_MILLISECOND};
        wholes += plan->mode == JDI_WHOLE;
        *plan = jdi_plan_pause(&sim.settings, plan, &cost);
    }
    return wholes;
}

START_TEST(with_pages_a_service_is_marked_in_one_pause_only_while_it_is_overloaded)
{
    begin(JDI_BY_PAGES, (struct program){0});
    struct jdi_pause_plan plan = jdi_plan_first_pause(&sim.settings);
    ck_assert_uint_le(count_whole_pauses(&plan, 0.3, 20), 1);
    ck_assert_uint_gt(count_whole_pauses(&plan, 0.9, 20), 150);
    ck_assert_uint_gt(count_whole_pauses(&plan, 0.5, 20), 180); /* tracking would overload it */
    ck_assert_uint_lt(count_whole_pauses(&plan, 0.3, 20), 8);
    ck_assert_uint_eq(count_whole_pauses(&plan, 0.9, 3), 0); /* hurried cycles cost it less */
}
END_TEST

/* The share of the headroom that is left when a cycle starts, for a program of 32 threads. */
static double runway_share(unsigned running)
{
    struct jdi_pause_plan plan = jdi_plan_first_pause(&sim.settings);
    for (int i = 0; i < 100; i++)
        plan = jdi_plan_pause(&sim.settings, &plan,
                              &(struct jdi_pause_cost){.threads = 32, .running = running});
    const struct jdi_cycle_cost cost = {.live_bytes = 200 * MIB,
                                        .scanned_bytes = 200 * MIB,
                                        .promoted_per_ns = 0.25,
                                        .work_ns = 120 * JDI_MILLISECOND,
                                        .workers = 1,
                                        .has_idle_time = plan.has_idle_time};
    struct jdi_cycle_plan cycle = jdi_plan_cycle(&sim.settings, &cost);
    return (double)(cycle.goal - cycle.trigger) / (double)(cycle.goal - cycle.live_bytes);
}

/* Threads that are all busy would only float more garbage for it. */
START_TEST(a_service_with_idle_time_starts_its_cycles_earlier)
{
    begin(JDI_BY_BARRIER, (struct program){0});
    ck_assert_double_gt(runway_share(2), 1.5 * runway_share(32));
}
END_TEST

/* The program wakes each second for a day. An idle collection frees `freed` of what is held. */
static size_t count_idle_collections(double freed)
{
    struct jdi_idle_plan plan = {0};
    size_t collections = 0;
    for (uint64_t second = 1; second <= 86400; second++) {
        struct jdi_idle_facts facts = {
            .now_ns = second * JDI_SECOND, .held_bytes = GIB, .woke = true, .can_be_paused = true};
        if (!jdi_decide_idle(&plan, facts).collect)
            continue;
        collections++;
        facts.held_bytes -= (size_t)(freed * (double)GIB);
        ck_assert(jdi_decide_after_idle(&plan, facts, false).return_memory);
    }
    return collections;
}

START_TEST(idle_collections_go_on_only_while_they_gain)
{
    ck_assert_uint_lt(count_idle_collections(0), 32);
    ck_assert_uint_gt(count_idle_collections(0.5), 1000);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("policy");
    TCase *tcase = tcase_create("closed loop");
    tcase_set_timeout(tcase, 120);
    suite_add_tcase(suite, tcase);
    tcase_add_loop_test(tcase, a_steady_heap_settles, 0, RECORDERS);
    tcase_add_loop_test(tcase, minor_pauses_meet_their_goal_and_are_no_shorter_than_need_be, 0, 3);
    tcase_add_loop_test(tcase, a_growing_heap_is_marked_in_linear_time, 0, RECORDERS);
    tcase_add_loop_test(tcase, the_goal_follows_a_heap_down_and_up_again, 0, RECORDERS);
    tcase_add_loop_test(tcase, dead_old_objects_are_found_though_nothing_is_promoted, 0, RECORDERS);
    tcase_add_test(tcase, a_small_heap_with_many_fibers_has_headroom_in_proportion_to_their_stacks);
    tcase_add_loop_test(tcase, dear_roots_make_pauses_rare, 0, RECORDERS);
    tcase_add_loop_test(tcase, finalizable_garbage_does_not_raise_the_goal, 0, RECORDERS);
    tcase_add_loop_test(tcase, documents_in_hand_are_not_taken_for_survivors, 0, 3);
    tcase_add_loop_test(tcase, huge_requests_are_braked_by_their_size, 0, RECORDERS);
    tcase_add_loop_test(tcase, nobody_allocates_past_the_goal_before_a_cycle_has_begun, 0,
                        RECORDERS);
    tcase_add_test(tcase, nobody_allocates_far_past_a_large_nursery);
    tcase_add_loop_test(tcase, threads_that_leave_the_workers_no_cpu_share_the_sweep, 0, RECORDERS);
    tcase_add_loop_test(tcase, a_tight_limit_costs_cycles_in_proportion_and_no_shortage, 0,
                        RECORDERS);
    tcase_add_loop_test(tcase, no_cycle_starts_below_min_heap, 0, RECORDERS);
    tcase_add_test(tcase, tracing_stops_while_all_survives_and_comes_back);
    tcase_add_loop_test(tcase, promotion_hides_no_missing_barrier_and_delays_no_finalizer, 0, 2);
    tcase_add_test(tcase, with_pages_only_a_small_heap_is_marked_in_one_pause);
    tcase_add_test(tcase, with_pages_a_heap_that_is_small_beside_its_roots_is_marked_in_one_pause);
    tcase_add_test(tcase, with_pages_a_tight_heap_is_marked_in_one_pause_while_all_survives);
    tcase_add_test(tcase, with_pages_a_heap_that_is_quick_to_mark_is_not_worth_a_hurried_cycle);
    tcase_add_test(tcase, with_pages_cycles_are_whole_while_tracking_them_is_futile);
    tcase_add_test(tcase, finalizers_bring_a_hurried_cycle_on_no_sooner_than_a_whole_pause);
    tcase_add_test(tcase, with_pages_a_service_is_marked_in_one_pause_only_while_it_is_overloaded);
    tcase_add_test(tcase, a_service_with_idle_time_starts_its_cycles_earlier);
    tcase_add_test(tcase, the_room_that_floating_garbage_needed_is_gone_with_it);
    tcase_add_test(tcase, pages_are_tracked_only_where_the_program_gains);
    tcase_add_test(tcase, idle_collections_go_on_only_while_they_gain);
    return suite;
}
