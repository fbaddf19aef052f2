/* A cycle's end, from the last marking to clearing, while the program reaches for what is dying. */
#include "heaps.h"

enum { TARGETS = 2048, RACERS = 3 };

static struct {
    jd_weak **weak;
    struct link **strong;
} table; /* a root */

static void open_table(jd_thread *thread, size_t targets)
{
    ck_assert_int_eq(jd_root_add(heap, &table, sizeof table), 0);
    table.weak = must_alloc(thread, JD_REFS, targets * sizeof(void *));
    table.strong = must_alloc(thread, JD_REFS, targets * sizeof(void *));
}

static JDI_NOINLINE void new_target(jd_thread *thread, size_t number)
{
    jd_store(thread, &table.weak[number], jd_weak_new(thread, pair_new(thread, number)));
}

/* Makes a target that only its weak reference knows strong again, behind the marker's back. */
static JDI_NOINLINE bool rescue(jd_thread *thread, size_t number)
{
    struct link *target = jd_weak_get(thread, table.weak[number]);
    JDI_CHECK(!target || pair_is(thread, target, number));
    jd_store(thread, &table.strong[number], target);
    return target;
}

/* Without workers the test takes each step of the cycle itself, and rescues one target after each.
 */
START_TEST(a_weak_read_is_safe_after_every_step_of_a_cycle)
{
    jd_thread *thread = open_heap("workers=0,verify");
    open_table(thread, TARGETS);
    for (size_t i = 0; i < TARGETS; i++) { /* they grow old first, or a minor pause would do */
        new_target(thread, i);
        rescue(thread, i);
    }
    jd_collect(thread);
    jd_fill(thread, table.strong, 0, TARGETS);
    size_t steps = 0, rescued_when_dry = 0, refused_when_clearing = 0;
    for (size_t cycle = jdi_cycle_request(heap, "test"); jdi_cycles_done(heap) < cycle; steps++) {
        scrub_stack();
        jdi_cycle_step(thread, cycle, false);
        bool rescued = rescue(thread, steps + 1);
        rescued_when_dry += rescued && AO_load(&heap->cycle->ran_dry);
        refused_when_clearing += !rescued && jdi_phase(heap) == JDI_PHASE_CLEARING;
    }
    ck_assert_uint_gt(rescued_when_dry, 0);
    ck_assert_uint_gt(refused_when_clearing, 0);
    for (size_t i = 1; i <= steps; i++) {
        ck_assert_ptr_eq(jd_weak_get(thread, table.weak[i]), table.strong[i]);
        ck_assert(!table.strong[i] || pair_is(thread, table.strong[i], i));
    }
    close_heap(thread);
}
END_TEST

static AO_t rescues, deaths;

static void *race(void *argument)
{
    jd_thread *thread = attach();
    uint64_t random = (uintptr_t)argument;
    while (jdi_cycles_done(heap) < scaled(100, 10) || !AO_load(&deaths)) {
        size_t number = random_below(&random, TARGETS) * RACERS + (uintptr_t)argument;
        struct link *target = table.strong[number];
        if (target) {
            JDI_CHECK(pair_is(thread, target, number));
            JDI_CHECK(jd_weak_get(thread, table.weak[number]) == target);
            jd_store(thread, &table.strong[number], NULL);
        } else if (rescue(thread, number)) {
            AO_fetch_and_add1(&rescues);
        } else {
            AO_fetch_and_add1(&deaths);
            new_target(thread, number);
        }
        if (random_below(&random, 256) == 0)
            jd_collect_hint(heap);
        must_alloc(thread, JD_DATA, 256);
    }
    jd_thread_detach(thread);
    return NULL;
}

/* The verifier marks again in the pause that ends each marking, and aborts if it finds more. */
START_TEST(stores_and_weak_reads_race_with_the_end_of_marking)
{
    jd_thread *thread = open_heap("workers=2,verify,pause-goal=50us");
    open_table(thread, (size_t)TARGETS * RACERS);
    for (size_t i = 0; i < (size_t)TARGETS * RACERS; i++)
        new_target(thread, i);
    run_beside(thread, RACERS, race);
    ck_assert_uint_gt(rescues, 0);
    close_heap(thread);
}
END_TEST

static void do_nothing(jd_thread *thread, void *object, void *data)
{
    (void)thread;
    (void)object;
    (void)data;
}

static volatile size_t doomed_offset; /* no root */

static JDI_NOINLINE void doom_a_long_list(jd_thread *thread)
{
    struct link *list = NULL;
    for (size_t i = 0; i < 200000; i++)
        list = link_new(thread, i, list);
    ck_assert_int_eq(jd_finalizer_add(thread, list, do_nothing, NULL), 0);
    jd_collect(thread);
    doomed_offset = (uintptr_t)list - heap->space->start;
}

START_TEST(the_verifier_excuses_a_stale_word_for_an_object_being_revived)
{
    jd_thread *thread = open_heap("workers=0,verify");
    doom_a_long_list(thread);
    size_t cycle = jdi_cycle_request(heap, "test");
    do {
        scrub_stack();
        jdi_cycle_step(thread, cycle, false);
    } while (jdi_mark(heap->space, doomed_offset) != heap->space->colour);
    ck_assert_int_eq(jdi_phase(heap), JDI_PHASE_CLEARING);

    volatile uintptr_t stale = heap->space->start + doomed_offset;
    heap->pause->verify_ns = 0; /* so that it is due */
    jdi_pause(thread, (struct jdi_pause_request){.cause = "test", .forced = true});
    jdi_cycle_await(thread, cycle);
    ck_assert(link_is(thread, (struct link *)stale, 200000 - 1));
    close_heap(thread);
}
END_TEST

enum { OWNERS = 64, BUFFER_BYTES = 64 << 10 };

static void trace_as_range(jd_tracer *tracer, void *object, size_t bytes, void *unused)
{
    (void)unused;
    jd_trace_range(tracer, object, bytes);
}

static JDI_NOINLINE void make_owners_of_buffers(jd_thread *thread)
{
    jd_kind kind = jd_kind_traced(heap, "owner", NULL, trace_as_range, NULL, 0);
    for (size_t i = 0; i < OWNERS; i++) {
        void *owner = must_alloc(thread, kind, 16);
        jd_store(thread, &table.strong[i], owner);
        jd_store(thread, owner, must_alloc(thread, JD_DATA, BUFFER_BYTES));
        ck_assert_int_eq(jd_finalizer_add(thread, owner, do_nothing, NULL), 0);
    }
}

/* The pacer gives no headroom for what is kept only until its finalizer has run. */
START_TEST(data_behind_a_traced_range_counts_as_revived)
{
    jd_thread *thread = open_heap("workers=0");
    open_table(thread, OWNERS);
    make_owners_of_buffers(thread);
    jd_collect(thread);
    jd_fill(thread, table.strong, 0, OWNERS);
    scrub_stack();
    jd_collect(thread);
    ck_assert_uint_ge(AO_load(&heap->cycle->revived_bytes), (size_t)OWNERS / 2 * BUFFER_BYTES);
    close_heap(thread);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("clearing");
    TCase *tests = tcase_create("clearing");
    tcase_set_timeout(tests, 120);
    tcase_add_test(tests, a_weak_read_is_safe_after_every_step_of_a_cycle);
    tcase_add_test(tests, stores_and_weak_reads_race_with_the_end_of_marking);
    tcase_add_test(tests, the_verifier_excuses_a_stale_word_for_an_object_being_revived);
    tcase_add_test(tests, data_behind_a_traced_range_counts_as_revived);
    suite_add_tcase(suite, tests);
    return suite;
}
