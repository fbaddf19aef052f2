/* Gray stacks, their supply of sections, stealing and the distribute queue. */
#include "concurrent.h"

enum { LANES = 4, SECTION = JDI_SECTION_ENTRIES };

static struct jdi_grays grays;
static struct jdi_lane *lanes;

static void set_up(void)
{
    ck_assert(jdi_grays_init(&grays, LANES));
    lanes = grays.lanes;
}

static void tear_down(void)
{
    jdi_grays_destroy(&grays);
}

static void push_range(struct jdi_lane *lane, uintptr_t from, uintptr_t to)
{
    for (uintptr_t entry = from; entry < to; entry++)
        JDI_CHECK(jd_gray_push(&lane->stack.gray, entry));
}

/* The stack holds exactly this range. */
static void pop_range(struct jdi_lane *lane, uintptr_t from, uintptr_t to)
{
    uintptr_t entry;
    while (to-- > from)
        if (!jd_gray_pop(&lane->stack.gray, &entry) || entry != to)
            ck_abort_msg("entry %zu is not next", (size_t)to);
    ck_assert(!jd_gray_pop(&lane->stack.gray, &entry));
}

static void drain_all(struct jdi_lane *lane)
{
    while (jdi_lane_fill(&grays, lane))
        trace_tree(&lane->stack.gray, SIZE_MAX, 0);
}

static const size_t depths[] = {0, 1, SECTION - 1, SECTION, SECTION + 1, 2 * SECTION, 200000};

START_TEST(last_in_first_out)
{
    push_range(lanes, 0, depths[_i]);
    ck_assert_int_eq(jdi_stack_empty(&lanes->stack), depths[_i] == 0);
    pop_range(lanes, 0, depths[_i]);
    ck_assert_ptr_null(jdi_stack_take(&lanes->stack));
    ck_assert_uint_eq(grays.supply.used, 0);
}
END_TEST

START_TEST(publishing_needs_no_memory)
{
    push_range(lanes, 0, depths[_i]);
    jdi_supply_limit(&grays.supply, 0);
    ck_assert_int_eq(jdi_grays_publish(&grays, &lanes->stack), depths[_i] > 0);
    ck_assert(jdi_stack_empty(&lanes->stack));
    drain_all(&lanes[1]);
    assert_exactly_once(depths[_i]);
    ck_assert(!jdi_grays_on_offer(&grays));
}
END_TEST

START_TEST(a_refused_push_changes_nothing)
{
    jdi_supply_limit(&grays.supply, 2 * sizeof(struct jdi_section));
    push_range(lanes, 0, 2 * SECTION);
    ck_assert(!jd_gray_push(&lanes->stack.gray, 0));
    pop_range(lanes, 0, 2 * SECTION);
    push_range(lanes, 0, 2 * SECTION);
}
END_TEST

START_TEST(trimming_spares_sections_in_use)
{
    for (int round = 0; round < 2; round++) {
        push_range(lanes, 0, 200000);
        jdi_supply_trim(&grays.supply);
        ck_assert_uint_gt(grays.supply.chunks.count, 1);
        pop_range(lanes, 0, 200000);
        jdi_stack_take(&lanes->stack);
        jdi_supply_trim(&grays.supply);
        ck_assert_uint_eq(grays.supply.chunks.count, 1);
    }
}
END_TEST

START_TEST(a_thief_takes_the_older_half)
{
    push_range(lanes, 0, 100);
    ck_assert(jdi_lane_share(&grays, lanes));
    ck_assert(!jdi_lane_share(&grays, lanes));
    pop_range(lanes, 50, 100);
    ck_assert(jdi_lane_fill(&grays, &lanes[1]));
    pop_range(&lanes[1], 0, 25);
    ck_assert(jdi_lane_fill(&grays, lanes));
    pop_range(lanes, 37, 50);
    ck_assert_uint_eq(lanes[1].stolen, 25);
    ck_assert_uint_eq(lanes[0].taken_from_self, 13);
    ck_assert_uint_eq(lanes[0].stolen + lanes[1].taken_from_self, 0);
}
END_TEST

START_TEST(own_buffer_then_others_then_the_queue)
{
    for (unsigned i = 0; i < 3; i++)
        push_range(&lanes[i], 2 * i, 2 * i + 2);
    ck_assert(jdi_lane_share(&grays, &lanes[0]) && jdi_lane_share(&grays, &lanes[1]));
    ck_assert(jdi_grays_publish(&grays, &lanes[2].stack));
    pop_range(lanes, 1, 2);
    static const uintptr_t ranges[][2] = {{0, 1}, {2, 3}, {4, 6}};
    for (size_t i = 0; i < LENGTH(ranges); i++) {
        ck_assert(jdi_lane_fill(&grays, lanes));
        pop_range(lanes, ranges[i][0], ranges[i][1]);
    }
    ck_assert(!jdi_lane_fill(&grays, lanes));
}
END_TEST

START_TEST(a_busy_victim_is_skipped)
{
    push_range(lanes, 0, 10);
    ck_assert(jdi_lane_share(&grays, lanes));
    pthread_mutex_lock(&lanes->lock);
    ck_assert(!jdi_lane_fill(&grays, &lanes[1]));
    pthread_mutex_unlock(&lanes->lock);
    ck_assert(jdi_lane_fill(&grays, &lanes[1]));
}
END_TEST

START_TEST(sharing_never_empties_a_stack)
{
    push_range(lanes, 0, depths[_i] + 2);
    trace_tree(&lanes->stack.gray, 1, 0);
    jdi_lane_share(&grays, lanes);
    ck_assert(!jdi_stack_empty(&lanes->stack));
    drain_all(lanes);
    assert_exactly_once(depths[_i] + 2);
}
END_TEST

/* Pushes its share of the values in bursts, and moves them on in every way that there is. */
static void *churn(void *number)
{
    struct jdi_lane *lane = &lanes[(uintptr_t)number];
    unsigned seed = (unsigned)(uintptr_t)number;
    uintptr_t next = seed * (MOST_VALUES / LANES), end = next + MOST_VALUES / LANES;
    while (next < end) {
        uintptr_t burst = (uintptr_t)rand_r(&seed) % (rand_r(&seed) % 64 ? 16 : 3 * SECTION);
        push_range(lane, next, JDI_MIN(next + burst, end));
        next += burst;
        if (rand_r(&seed) % 16 == 0)
            jdi_grays_publish(&grays, &lane->stack);
        for (int i = 0; i < 4 && jdi_lane_fill(&grays, lane); i++) {
            jdi_lane_share(&grays, lane);
            trace_tree(&lane->stack.gray, SIZE_MAX, 0);
        }
    }
    drain_all(lane);
    jdi_stack_take(&lane->stack);
    return NULL;
}

START_TEST(each_entry_comes_out_once)
{
    run_threads(LANES, churn);
    assert_exactly_once(MOST_VALUES);
    ck_assert_uint_eq(grays.offers + grays.queued + grays.supply.used, 0);
}
END_TEST

static bool is_even(void *context, uintptr_t entry)
{
    (void)context;
    return entry % 2 == 0;
}

START_TEST(debug_builds_check_entries)
{
    grays.check = is_even;
    push_range(lanes, 1, 3);
    if (_i == 0)
        jdi_lane_share(&grays, lanes);
    else
        jdi_grays_publish(&grays, &lanes->stack);
    ck_assert(jdi_grays_on_offer(&grays));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("gray");
    TCase *tcase = add_case(suite, "stacks");
    tcase_add_checked_fixture(tcase, set_up, tear_down);
    tcase_add_loop_test(tcase, last_in_first_out, 0, LENGTH(depths));
    tcase_add_loop_test(tcase, publishing_needs_no_memory, 0, LENGTH(depths));
    tcase_add_test(tcase, a_refused_push_changes_nothing);
    tcase_add_test(tcase, trimming_spares_sections_in_use);
    tcase_add_test(tcase, a_thief_takes_the_older_half);
    tcase_add_test(tcase, own_buffer_then_others_then_the_queue);
    tcase_add_test(tcase, a_busy_victim_is_skipped);
    tcase_add_loop_test(tcase, sharing_never_empties_a_stack, 0, LENGTH(depths));
    tcase_add_loop_test(tcase, each_entry_comes_out_once, 0, 4);
    tcase_add_loop_test_raise_signal(tcase, debug_builds_check_entries, JD_DEBUG ? SIGABRT : 0, 0,
                                     2);
    return suite;
}
