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

START_TEST(dead_old_objects_are_found_though_nothing_is_promoted)
{
    begin(_i, (struct program){.live_bytes = 256 * MIB, .survival = 1, .workers = 1});
    simulate_bytes(&sim, 256 * MIB);
    sim.program = (struct program){.threads = 1, .workers = 1};
    simulate_bytes(&sim, 64 * GIB);
    ck_assert_uint_le(sim.facts.old_bytes, 32 * MIB);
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

START_TEST(threads_that_leave_the_workers_no_cpu_share_the_brief_work)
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
    demand.phase = JDI_PHASE_CLEARING; /* in which no span is on offer either */
    ck_assert_uint_eq(jdi_decide(&sim.settings, &sim.pause, sim.cycle, &demand).debt, order.debt);
    demand.phase = JDI_PHASE_MARKING; /* only if it is brief */
    demand.start_bytes = demand.old_bytes;
    sim.pause.losses = 0; /* or it would be urgent */
    demand.expected_scan = sim.pause.nursery_bytes;
    ck_assert_uint_gt(jdi_decide(&sim.settings, &sim.pause, sim.cycle, &demand).debt, 0);
    demand.expected_scan *= 2;
    ck_assert_uint_eq(jdi_decide(&sim.settings, &sim.pause, sim.cycle, &demand).debt, 0);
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

START_TEST(with_pages_a_heap_that_is_dear_to_track_is_marked_in_one_pause)
{
    begin(JDI_BY_PAGES, (struct program){.live_bytes = 64 * MIB, .survival = 1, .workers = 1});
    sim.settings.cpus = 2;
    ck_assert_uint_eq(settle().by_mode[JDI_WHOLE], 0);
    sim.program.page_scan_ns = 10 * JDI_MILLISECOND;
    simulate_cycles(&sim, 10);
    struct record record = simulate_cycles(&sim, 500);
    ck_assert_uint_gt(record.by_mode[JDI_WHOLE], record.cycles / 10 * 9);
    ck_assert_uint_lt(record.by_mode[JDI_WHOLE], record.cycles); /* tracking is tried again */
    sim.program.survival = 0.02;
    sim.program.page_scan_ns = 0;
    simulate_bytes(&sim, 16 * GIB);
    ck_assert_uint_eq(simulate_cycles(&sim, 20).by_mode[JDI_WHOLE], 0);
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
    tcase_add_loop_test(tcase, dear_roots_make_pauses_rare, 0, RECORDERS);
    tcase_add_loop_test(tcase, finalizable_garbage_does_not_raise_the_goal, 0, RECORDERS);
    tcase_add_loop_test(tcase, documents_in_hand_are_not_taken_for_survivors, 0, 3);
    tcase_add_loop_test(tcase, huge_requests_are_braked_by_their_size, 0, RECORDERS);
    tcase_add_loop_test(tcase, nobody_allocates_past_the_goal_before_a_cycle_has_begun, 0,
                        RECORDERS);
    tcase_add_test(tcase, nobody_allocates_far_past_a_large_nursery);
    tcase_add_loop_test(tcase, threads_that_leave_the_workers_no_cpu_share_the_brief_work, 0,
                        RECORDERS);
    tcase_add_loop_test(tcase, a_tight_limit_costs_cycles_in_proportion_and_no_shortage, 0,
                        RECORDERS);
    tcase_add_loop_test(tcase, no_cycle_starts_below_min_heap, 0, RECORDERS);
    tcase_add_test(tcase, tracing_stops_while_all_survives_and_comes_back);
    tcase_add_loop_test(tcase, promotion_hides_no_missing_barrier_and_delays_no_finalizer, 0, 2);
    tcase_add_test(tcase, with_pages_only_a_small_heap_is_marked_in_one_pause);
    tcase_add_test(tcase, with_pages_a_heap_that_is_small_beside_its_roots_is_marked_in_one_pause);
    tcase_add_test(tcase, with_pages_a_tight_heap_is_marked_in_one_pause_while_all_survives);
    tcase_add_test(tcase, with_pages_a_heap_that_is_dear_to_track_is_marked_in_one_pause);
    return suite;
}
