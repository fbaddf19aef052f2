/* How a cycle's markers get their work, and what they hold while they do it. The linker puts the
 * function below in place of the one that scans a fiber, so that a test can hold a worker there. */
#include "harness.h"
#include "heaps.h"

enum { FIBERS = 256, STACK_BYTES = 4096 };

static _Alignas(16) char stacks[FIBERS][STACK_BYTES];
static jd_fiber *fibers[FIBERS];
static struct gate gate;
static AO_t held_index, scanned_by_program;

void __real_jd_trace_range(jd_tracer *tracer, const void *start, size_t bytes);
void __wrap_jd_trace_range(jd_tracer *tracer, const void *start, size_t bytes);

void __wrap_jd_trace_range(jd_tracer *tracer, const void *start, size_t bytes)
{
    size_t index = ((uintptr_t)start - (uintptr_t)stacks) / STACK_BYTES;
    if (index < FIBERS && jd_pool_on_worker(heap->pool)) {
        AO_store(&held_index, index);
        gate_pass(&gate);
    } else if (index < FIBERS) {
        AO_fetch_and_add1(&scanned_by_program);
    }
    __real_jd_trace_range(tracer, start, bytes);
}

static void force_pause(jd_thread *thread)
{
    jdi_pause(thread, (struct jdi_pause_request){.cause = "test", .forced = true});
}

static void begin_cycle(jd_thread *thread)
{
    jdi_cycle_request(heap, "test");
    force_pause(thread);
}

/* Returns once the only worker is in the middle of a fiber's stack. */
static jd_thread *hold_worker_in_a_fiber(void)
{
    jd_thread *thread = open_heap("workers=1");
    heap->cpus = JDI_MAX(heap->cpus, 2);
    for (size_t i = 0; i < FIBERS; i++) {
        fibers[i] = jd_fiber_new(thread, stacks[i], STACK_BYTES);
        fibers[i]->frame = (struct jdi_frame){.low = stacks[i] + 16, .spill_end = stacks[i] + 16};
    }
    begin_cycle(thread);
    gate_await(&gate, 1);
    return thread;
}

static void stay(void *unused)
{
    (void)unused;
}

/* Each call would wait for ever for a lock that the worker had. */
START_TEST(fibers_come_switch_and_go_while_another_is_scanned)
{
    jd_thread *thread = hold_worker_in_a_fiber();
    static char stack[STACK_BYTES];
    jd_fiber *fiber = jd_fiber_new(thread, stack, sizeof stack);
    jdi_fiber_switch(heap->fibers, thread, fiber, stay, NULL);
    jdi_fiber_switch(heap->fibers, thread, &thread->stacks.own, stay, NULL);
    ck_assert(fiber->recent && !fiber->running);
    jd_fiber_free(thread, fiber);
    ck_assert_uint_eq(heap->fibers->all.count, FIBERS);
    gate_open(&gate);
}
END_TEST

static void free_held_fiber(void)
{
    jdi_fiber_free(heap->fibers, fibers[AO_load(&held_index)]);
}

START_TEST(freeing_a_fiber_waits_for_its_scan)
{
    hold_worker_in_a_fiber();
    struct waiter waiter;
    start_waiter(&waiter, free_held_fiber);
    gate_open(&gate);
    pthread_join(waiter.thread, NULL);
    ck_assert_uint_eq(heap->fibers->all.count, FIBERS - 1);
}
END_TEST

START_TEST(a_thread_that_assists_can_scan_fibers_beside_a_worker)
{
    hold_worker_in_a_fiber();
    while (jdi_assist(heap))
        continue;
    ck_assert_uint_eq(heap->fibers->unscanned, 0);
    ck_assert_uint_ge(AO_load(&scanned_by_program), FIBERS - 1);
    gate_open(&gate);
}
END_TEST

/* A section that is handed over nearly empty costs a page, and counts against the stacks' limit. */
START_TEST(a_pause_hands_the_workers_full_sections)
{
    enum { SLOTS = 100000, SLOTS_PER_LINK = 64, LINKS = SLOTS / SLOTS_PER_LINK + 1 };
    jd_thread *thread = open_heap("workers=0");
    void **slots = must_alloc(thread, JD_REFS, SLOTS * sizeof *slots);
    void **links = must_alloc(thread, JD_REFS, LINKS * sizeof *links);
    for (size_t i = 0; i < LINKS; i++)
        jd_store(thread, &links[i], link_new(thread, i, NULL));
    jd_collect(thread);
    begin_cycle(thread);

    size_t before = AO_load(&heap->pool->grays.queued);
    for (size_t i = 0; i < SLOTS; i++)
        jd_store(thread, &slots[i], links[i / SLOTS_PER_LINK]);
    force_pause(thread);
    size_t sections = AO_load(&heap->pool->grays.queued) - before;
    ck_assert_uint_ge(sections, LINKS / JDI_SECTION_ENTRIES);
    ck_assert_uint_le(sections, LINKS / JDI_SECTION_ENTRIES + 2);
}
END_TEST

enum { ARRAY_BYTES = 1 << 20, ARRAYS = 16 };

static JDI_NOINLINE void drop_arrays(jd_thread *thread)
{
    for (size_t i = 0; i < ARRAYS; i++)
        must_alloc(thread, JD_REFS, ARRAY_BYTES);
}

static JDI_NOINLINE void put_pair(jd_thread *thread, void **slot)
{
    jd_store(thread, slot, pair_new(thread, 7));
}

static JDI_NOINLINE void move(jd_thread *thread, void **to, void **from)
{
    jd_store(thread, to, *from);
    jd_store(thread, from, NULL);
}

/* The pool is stopped, so that the cycle marks for as long as the test likes. */
static void begin_stopped_cycle(jd_thread *thread)
{
    jd_pool_stop(heap->pool);
    scrub_stack();
    begin_cycle(thread);
}

static void end_cycle(jd_thread *thread)
{
    ck_assert_int_eq(jdi_phase(heap), JDI_PHASE_MARKING);
    jd_pool_go(heap->pool);
    scrub_stack();
    jdi_cycle_await(thread, jdi_cycles_started(heap));
}

START_TEST(a_cycle_frees_large_arrays_that_were_made_and_dropped_while_it_marked)
{
    jd_thread *thread = open_heap("workers=0,min-heap=256M");
    begin_stopped_cycle(thread);
    drop_arrays(thread);
    end_cycle(thread);
    ck_assert_uint_le(heap->cycle->facts.live_bytes, (size_t)ARRAYS / 2 * ARRAY_BYTES);
}
END_TEST

/* If this cycle scanned them, a program could keep it from ending. */
START_TEST(one_that_is_kept_is_scanned_from_the_next_cycle_on)
{
    jd_thread *thread = open_heap("workers=0,min-heap=256M");
    void **holder = must_alloc(thread, JD_REFS, sizeof *holder);
    put_pair(thread, holder);
    jd_collect(thread);
    begin_stopped_cycle(thread);
    void **array = must_alloc(thread, JD_REFS, ARRAY_BYTES);
    move(thread, &array[1000], holder);
    end_cycle(thread);
    ck_assert_uint_lt(heap->cycle->last_scanned_bytes, ARRAY_BYTES);
    for (int i = 0; i < 2; i++) {
        scrub_stack();
        jd_collect(thread);
    }
    ck_assert_uint_ge(heap->cycle->last_scanned_bytes, ARRAY_BYTES);
    ck_assert(pair_is(thread, array[1000], 7));
}
END_TEST

START_TEST(one_that_is_kept_does_not_raise_the_lasting_goal)
{
    enum { BYTES = 64 << 20 };
    jd_thread *thread = open_heap("workers=0,auto-collect=off");
    begin_stopped_cycle(thread);
    void *array = must_alloc(thread, JD_REFS, BYTES);
    end_cycle(thread);
    ck_assert_uint_gt(jdi_pacer_cycle_plan(heap).goal, BYTES);
    ck_assert_uint_lt(heap->pacer->lasting_goal, BYTES / 2);
    jd_keep_alive(array);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("marking");
    TCase *group = add_case(suite, "work");
    tcase_add_test(group, fibers_come_switch_and_go_while_another_is_scanned);
    tcase_add_test(group, freeing_a_fiber_waits_for_its_scan);
    tcase_add_test(group, a_thread_that_assists_can_scan_fibers_beside_a_worker);
    tcase_add_test(group, a_pause_hands_the_workers_full_sections);
    tcase_add_test(group, a_cycle_frees_large_arrays_that_were_made_and_dropped_while_it_marked);
    tcase_add_test(group, one_that_is_kept_is_scanned_from_the_next_cycle_on);
    tcase_add_test(group, one_that_is_kept_does_not_raise_the_lasting_goal);
    return suite;
}
