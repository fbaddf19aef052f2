/* Logs and gray stacks that may hold only a few sections: flagged spans are scanned again. */
#include "heaps.h"

enum { WIDTH = 8000 };

static const char *const options[] = {"workers=0", "workers=3", "workers=0,verify"};
static const size_t sections[] = {1, 2, 8};

static jd_thread *open_scarce_heap(int variant)
{
    jd_thread *thread = open_heap(options[variant % LENGTH(options)]);
    jdi_supply_limit(&heap->team->grays.supply,
                     sections[variant / LENGTH(options)] * sizeof(struct jdi_section));
    heap->pacer->pause.traced_bytes = heap->pacer->pause.nursery_bytes = 4 * JDI_MIB;
    heap->world->nursery_limit = 4 * JDI_MIB; /* so that only the test pauses */
    return thread;
}

static void force_pause(jd_thread *thread)
{
    jdi_pause(thread, (struct jdi_pause_request){.cause = "test", .forced = true});
}

static void assert_pairs(jd_thread *thread, struct link **pairs, size_t count, size_t first)
{
    for (size_t i = 0; i < count; i++)
        if (!pair_is(thread, pairs[i], first + i))
            ck_abort_msg("pair %zu was lost", first + i);
}

/* The second round needs the slots whose entries were dropped to be armed again. */
START_TEST(a_full_log_loses_no_store)
{
    jd_thread *thread = open_scarce_heap(_i);
    struct link **pairs = must_alloc(thread, JD_REFS, WIDTH * sizeof *pairs);
    for (size_t round = 0; round < 3; round++) {
        force_pause(thread);
        bool overflowed = false;
        for (size_t i = 0; i < WIDTH; i++) {
            jd_store(thread, &pairs[i], pair_new(thread, round + i));
            overflowed |= AO_load(&heap->space->rescans[JDI_RESCAN_IN_PAUSE]);
        }
        ck_assert(overflowed);
        force_pause(thread);
        assert_pairs(thread, pairs, WIDTH, round);
    }
    close_heap(thread);
}
END_TEST

START_TEST(a_full_stack_in_a_pause_loses_no_young_object)
{
    static struct link *pairs[WIDTH];
    jd_thread *thread = open_scarce_heap(_i);
    ck_assert_int_eq(jd_root_add(heap, pairs, sizeof pairs), 0);
    for (size_t i = 0; i < WIDTH; i++)
        pairs[i] = pair_new(thread, i);
    ck_assert_uint_eq(heap_stats().pauses, 0);
    force_pause(thread);
    assert_pairs(thread, pairs, WIDTH, 0);
    close_heap(thread);
}
END_TEST

/* A cycle sets its own limit as it starts, so ours comes after that. Meanwhile the pairs move to an
 * array that is born marked, where only the log, or its flags, can find them. */
START_TEST(a_full_stack_in_marking_loses_no_old_object)
{
    jd_thread *thread = open_scarce_heap(_i);
    jd_kind kind = jd_kind_traced(heap, "wide", NULL, trace_every_word, NULL, JD_TRACE_IN_PAUSES);
    struct link **pairs = must_alloc(thread, kind, WIDTH * sizeof *pairs);
    for (size_t i = 0; i < WIDTH; i++)
        jd_store(thread, &pairs[i], pair_new(thread, i));

    size_t cycle = jdi_cycle_request(heap, "test");
    force_pause(thread);
    jdi_supply_limit(&heap->pool->grays.supply,
                     sections[_i / LENGTH(options)] * sizeof(struct jdi_section));
    struct link **moved = must_alloc(thread, JD_REFS, WIDTH * sizeof *moved);
    for (size_t i = 0; i < WIDTH / 2; i++) {
        jd_store(thread, &moved[i], pairs[WIDTH / 2 + i]);
        jd_store(thread, &pairs[WIDTH / 2 + i], NULL);
    }
    jdi_cycle_await(thread, cycle);
    assert_pairs(thread, pairs, WIDTH / 2, 0);
    assert_pairs(thread, moved, WIDTH / 2, WIDTH / 2);
    close_heap(thread);
}
END_TEST

/* Nothing is taken off while the roots are shaded, and a push that is refused is slow. */
START_TEST(the_stacks_of_a_cycle_have_room_for_all_that_roots_reach)
{
    enum { ROOTS = 1 << 20 };
    static void *roots[ROOTS];
    jd_thread *thread = open_heap("workers=0");
    ck_assert_int_eq(jd_root_add(heap, roots, sizeof roots), 0);
    for (size_t i = 0; i < ROOTS; i++)
        roots[i] = must_alloc(thread, JD_REFS, sizeof(void *));
    jdi_cycle_await(thread, jdi_cycle_request(heap, "test"));

    jdi_cycle_request(heap, "test");
    force_pause(thread);
    ck_assert_int_eq(jdi_phase(heap), JDI_PHASE_MARKING);
    ck_assert(!AO_load(&heap->space->rescans[JDI_RESCAN_IN_MARKING]));
    close_heap(thread);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("gray overflow");
    TCase *tests = tcase_create("gray overflow");
    int variants = LENGTH(options) * LENGTH(sections);
    tcase_set_timeout(tests, 60);
    tcase_add_loop_test(tests, a_full_log_loses_no_store, 0, variants);
    tcase_add_loop_test(tests, a_full_stack_in_a_pause_loses_no_young_object, 0, variants);
    tcase_add_loop_test(tests, a_full_stack_in_marking_loses_no_old_object, 0, variants);
    tcase_add_test(tests, the_stacks_of_a_cycle_have_room_for_all_that_roots_reach);
    suite_add_tcase(suite, tests);
    return suite;
}
