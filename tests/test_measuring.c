/* The facts about a cycle that gc/collect/ hands to gc/policy/. Times are only compared with other
 * times that contain them. */
#include "heaps.h"

enum { OBJECTS = 64, OBJECT_BYTES = 64 << 10, ALL_BYTES = OBJECTS * OBJECT_BYTES };

static void *objects[OBJECTS]; /* a root */

static JDI_NOINLINE void fill(jd_thread *thread, size_t count)
{
    for (size_t i = 0; i < count; i++)
        objects[i] = must_alloc(thread, JD_REFS, OBJECT_BYTES);
}

static struct jdi_cycle_cost collect(jd_thread *thread)
{
    scrub_stack();
    jd_collect(thread);
    return heap->pacer->last_cycle;
}

static jd_thread *begin(void)
{
    jd_thread *thread = open_heap("workers=0,min-heap=64M");
    ck_assert_int_eq(jd_root_add(heap, objects, sizeof objects), 0);
    fill(thread, OBJECTS);
    return thread;
}

/* A stale word on the stack may keep an object or two. */
static void assert_about(size_t bytes, size_t expected)
{
    ck_assert_uint_le(bytes, expected + expected / 8);
    ck_assert_uint_ge(bytes, expected - expected / 8);
}

START_TEST(a_cycle_counts_what_came_and_went_since_the_last)
{
    jd_thread *thread = begin();
    struct jdi_cycle_cost cost = collect(thread);
    assert_about(cost.promoted_bytes, ALL_BYTES);
    ck_assert_uint_eq(cost.died_bytes, 0);

    struct jdi_cycle_plan plan = jdi_pacer_cycle_plan(heap);
    memset(objects, 0, sizeof objects);
    fill(thread, OBJECTS / 2);
    cost = collect(thread);
    assert_about(cost.promoted_bytes, ALL_BYTES / 2);
    assert_about(cost.died_bytes, ALL_BYTES);
    ck_assert_uint_eq(cost.headroom_bytes, plan.goal - plan.live_bytes);
    close_heap(thread);
}
END_TEST

START_TEST(a_cycle_counts_only_its_own_time)
{
    jd_thread *thread = begin();
    for (int i = 0; i < 20; i++)
        collect(thread);
    uint64_t marked_ns = heap->cycle->facts.marked_ns, paused_ns = heap->pause->total_ns;
    struct jdi_cycle_cost cost = collect(thread);
    ck_assert_uint_gt(cost.paused_ns, 0);
    ck_assert_uint_eq(cost.paused_ns, heap->pause->total_ns - paused_ns);
    ck_assert_uint_eq(cost.period_ns + cost.paused_ns, heap->cycle->facts.marked_ns - marked_ns);
    close_heap(thread);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("measuring");
    TCase *tcase = tcase_create("cycles");
    tcase_set_timeout(tcase, 60);
    suite_add_tcase(suite, tcase);
    tcase_add_test(tcase, a_cycle_counts_what_came_and_went_since_the_last);
    tcase_add_test(tcase, a_cycle_counts_only_its_own_time);
    return suite;
}
