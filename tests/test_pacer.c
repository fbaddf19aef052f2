/* The pacer, without a heap or a clock. These test its rules, and leave its constants free. */
#include "heaps.h"

static struct jdi_rates usual(void)
{
    return (struct jdi_rates){.live_bytes = 400 * JDI_MIB,
                              .scanned_bytes = 400 * JDI_MIB,
                              .promoted_per_ns = 0.1,
                              .work_ns = 200 * JDI_MILLISECOND,
                              .workers = 1,
                              .max_heap = 64 * JDI_GIB};
}

static size_t headroom(struct jdi_rates rates)
{
    return jdi_plan_cycle(rates).goal - rates.live_bytes;
}

/* As likely to be tiny as huge. */
static size_t any_magnitude(uint64_t *random, unsigned bits)
{
    return (random_below(random, 1u << 20) << 20 | random_below(random, 1u << 20)) >>
           (40 - random_below(random, bits + 1));
}

START_TEST(any_plan_lies_between_the_live_size_and_the_limit)
{
    uint64_t random = 1;
    for (size_t i = 0; i < 50000; i++) {
        struct jdi_rates rates = {.live_bytes = any_magnitude(&random, 39),
                                  .floating_bytes = any_magnitude(&random, 39),
                                  .scanned_bytes = any_magnitude(&random, 39),
                                  .external_bytes = any_magnitude(&random, 40),
                                  .promoted_per_ns = (double)any_magnitude(&random, 30) / 1e6,
                                  .work_ns = any_magnitude(&random, 40),
                                  .workers = (unsigned)any_magnitude(&random, 8),
                                  .min_heap = any_magnitude(&random, 40),
                                  .last_goal = any_magnitude(&random, 40),
                                  .last_goal_age_ns = any_magnitude(&random, 40)};
        rates.max_heap = rates.live_bytes + any_magnitude(&random, 39);
        struct jdi_plan plan = jdi_plan_cycle(rates);
        /* A trigger at the live size would start cycles for ever in a program that is idle. */
        if (plan.trigger <= rates.live_bytes || plan.trigger > plan.goal + 1 ||
            plan.goal > rates.max_heap)
            ck_abort_msg("case %zu: live %zu, trigger %zu, goal %zu, limit %zu", i,
                         rates.live_bytes, plan.trigger, plan.goal, rates.max_heap);
    }
}
END_TEST

START_TEST(a_dearer_cycle_gets_more_headroom_up_to_a_bound)
{
    struct jdi_rates rates = usual();
    rates.work_ns = JDI_MICROSECOND;
    size_t cheapest = headroom(rates);
    while (rates.work_ns < 100 * JDI_SECOND) {
        size_t before = headroom(rates);
        rates.work_ns *= 4;
        ck_assert_uint_ge(headroom(rates), before);
        ck_assert_uint_le(headroom(rates), 4 * before);
    }
    ck_assert_uint_gt(headroom(rates), cheapest);
    ck_assert_uint_le(headroom(rates), 2 * rates.live_bytes);
}
END_TEST

START_TEST(more_workers_start_later)
{
    struct jdi_rates one = usual(), four = usual();
    one.promoted_per_ns = four.promoted_per_ns = 1;
    four.workers = 4;
    ck_assert_uint_lt(jdi_plan_cycle(one).trigger, jdi_plan_cycle(four).trigger);
}
END_TEST

START_TEST(the_goal_is_at_least_min_heap)
{
    struct jdi_rates rates = usual();
    rates.min_heap = 4 * JDI_GIB;
    ck_assert_uint_eq(jdi_plan_cycle(rates).goal, rates.min_heap);
}
END_TEST

/* What is promoted during marking survives that cycle, and must not ratchet the next goal up. */
START_TEST(a_steady_program_gets_a_steady_goal_and_marks_in_time)
{
    struct jdi_rates rates = usual();
    size_t really_live = rates.live_bytes, early_goal = 0;
    rates.promoted_per_ns = (double[]){0.001, 0.1, 0.5}[_i];
    size_t during_marking = (size_t)(rates.promoted_per_ns * (double)rates.work_ns);
    for (size_t cycle = 0; cycle < 1000; cycle++) {
        struct jdi_plan plan = jdi_plan_cycle(rates);
        early_goal = cycle <= 10 ? plan.goal : early_goal;
        ck_assert_uint_eq(plan.goal, early_goal);
        ck_assert_uint_le(plan.trigger + during_marking, plan.goal);
        rates.floating_bytes = during_marking;
        rates.live_bytes = really_live + during_marking;
    }
}
END_TEST

START_TEST(marking_is_behind_when_room_goes_faster_than_work)
{
    ck_assert(!jdi_marking_behind(0, 1000, 100, 100, 200));
    ck_assert(!jdi_marking_behind(0, 1000, 100, 50, 200));
    ck_assert(!jdi_marking_behind(900, 1000, 100, 150, 200));
    ck_assert(jdi_marking_behind(100, 1000, 100, 150, 200));
    ck_assert(jdi_marking_behind(5000, 1000, 100, 200, 200));
    ck_assert(jdi_marking_behind(0, 0, 300, 300, 200));
    ck_assert(jdi_marking_behind(JDI_GIB, 512 * JDI_GIB, 0, 256 * JDI_GIB, 512 * JDI_GIB));
}
END_TEST

/* The nursery after `pauses` full ones, in which a byte cost `ns_per_byte` to trace. */
static struct jdi_nursery settle(struct jdi_nursery nursery, size_t pauses, double ns_per_byte,
                                 size_t max_heap)
{
    for (; pauses > 0; pauses--) {
        struct jdi_pause_cost cost = {.nursery_bytes = nursery.bytes,
                                      .mutator_ns = nursery.bytes,
                                      .fixed_ns = 5 * JDI_MICROSECOND,
                                      .trace_ns = (uint64_t)(ns_per_byte * (double)nursery.bytes),
                                      .threads = 1};
        nursery = jdi_plan_nursery(nursery, cost, JDI_MILLISECOND, max_heap);
    }
    return nursery;
}

static const struct jdi_nursery first = {.bytes = JDI_NURSERY_FIRST};

START_TEST(the_nursery_follows_the_pause_goal)
{
    struct jdi_nursery cheap = settle(first, 100, 0.01, JDI_GIB);
    struct jdi_nursery dear = settle(cheap, 4, 1, JDI_GIB);
    ck_assert_uint_gt(cheap.bytes, first.bytes);
    ck_assert_uint_le(dear.bytes, JDI_MILLISECOND);
    ck_assert_uint_gt(dear.bytes, JDI_MILLISECOND / 4);
    ck_assert_uint_eq(settle(dear, 100, 0.01, JDI_GIB).bytes, cheap.bytes);
}
END_TEST

START_TEST(the_nursery_is_never_empty_and_fits_a_small_heap)
{
    ck_assert_uint_ge(settle(first, 100, 1e6, JDI_GIB).bytes, JDI_BLOCK);
    ck_assert_uint_le(settle(first, 100, 0, JDI_HEAP_MIN).bytes, JDI_HEAP_MIN / 2);
}
END_TEST

static size_t nursery_beside_large_roots(size_t old_bytes)
{
    struct jdi_nursery nursery = first;
    struct jdi_pause_cost cost = {.fixed_ns = JDI_SECOND, .old_bytes = old_bytes, .threads = 1};
    for (int pauses = 0; pauses < 100; pauses++) {
        cost.nursery_bytes = cost.mutator_ns = nursery.bytes;
        nursery = jdi_plan_nursery(nursery, cost, JDI_MILLISECOND, 64 * JDI_GIB);
    }
    return nursery.bytes;
}

START_TEST(large_roots_grow_the_nursery_in_proportion_to_the_heap)
{
    ck_assert_uint_gt(nursery_beside_large_roots(0), settle(first, 100, 0, JDI_GIB).bytes);
    ck_assert_uint_le(nursery_beside_large_roots(0), 32 * JDI_MIB);
    ck_assert_uint_gt(nursery_beside_large_roots(JDI_GIB), 32 * JDI_MIB);
    ck_assert_uint_le(nursery_beside_large_roots(JDI_GIB), JDI_GIB / 2);
}
END_TEST

START_TEST(the_goal_follows_a_falling_live_size_slowly)
{
    struct jdi_rates rates = usual();
    size_t own = jdi_plan_cycle(rates).goal;
    rates.last_goal = 10 * own;
    rates.last_goal_age_ns = 10 * JDI_MILLISECOND;
    ck_assert_uint_gt(jdi_plan_cycle(rates).goal, 5 * own);
    ck_assert_uint_lt(jdi_plan_cycle(rates).goal, rates.last_goal);
    rates.last_goal_age_ns = 10 * JDI_SECOND;
    ck_assert_uint_eq(jdi_plan_cycle(rates).goal, own);
}
END_TEST

START_TEST(an_early_pause_leaves_the_nursery_alone)
{
    struct jdi_pause_cost cost = {.trace_ns = JDI_SECOND, .threads = 1};
    ck_assert_uint_eq(jdi_plan_nursery(first, cost, JDI_MILLISECOND, JDI_GIB).bytes, first.bytes);
}
END_TEST

START_TEST(stress_pauses_for_each_allocation_and_then_thins_out)
{
    ck_assert_uint_eq(jdi_stress_nursery(0, 0), JDI_GRANULE);
    ck_assert_uint_gt(jdi_stress_nursery(JDI_GIB, 0), jdi_stress_nursery(JDI_MIB, 0));
    ck_assert_uint_gt(jdi_stress_nursery(JDI_GIB, JDI_GIB), jdi_stress_nursery(JDI_GIB, 0));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("pacer");
    TCase *tests = tcase_create("pacer");
    tcase_set_timeout(tests, 60);
    tcase_add_test(tests, any_plan_lies_between_the_live_size_and_the_limit);
    tcase_add_test(tests, a_dearer_cycle_gets_more_headroom_up_to_a_bound);
    tcase_add_test(tests, more_workers_start_later);
    tcase_add_test(tests, the_goal_is_at_least_min_heap);
    tcase_add_loop_test(tests, a_steady_program_gets_a_steady_goal_and_marks_in_time, 0, 3);
    tcase_add_test(tests, the_nursery_follows_the_pause_goal);
    tcase_add_test(tests, the_nursery_is_never_empty_and_fits_a_small_heap);
    tcase_add_test(tests, large_roots_grow_the_nursery_in_proportion_to_the_heap);
    tcase_add_test(tests, the_goal_follows_a_falling_live_size_slowly);
    tcase_add_test(tests, an_early_pause_leaves_the_nursery_alone);
    tcase_add_test(tests, marking_is_behind_when_room_goes_faster_than_work);
    tcase_add_test(tests, stress_pauses_for_each_allocation_and_then_thins_out);
    suite_add_tcase(suite, tests);
    return suite;
}
