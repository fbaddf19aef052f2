/* What the collector's work may hold a thread up for, and what it reports of that. */
#include "../api/support.h"

static _Thread_local bool in_program;
static atomic_bool armed, tracing, traced_by_program;

static void trace_until_disarmed(jd_tracer *tracer, void *object, size_t bytes, void *data)
{
    (void)bytes;
    (void)data;
    if (armed && in_program)
        traced_by_program = true;
    do {
        jd_trace_slot(tracer, object);
        tracing = armed;
    } while (armed && !in_program);
}

/* The trace ends only after the pauses, so one that waited for it would never end. */
START_TEST(a_long_trace_function_holds_no_pause_up)
{
    open_heap(_i ? "workers=3" : "workers=1");
    in_program = true;
    jd_kind kind = jd_kind_traced(heap, "array", NULL, trace_until_disarmed, NULL, 0);
    void **array = allocate(kind, 4 * MIB);
    jd_store(self, array, token(7));
    collect();

    uint64_t cycles = stats().cycles;
    armed = true;
    jd_collect_hint(heap);
    AWAIT(tracing);
    for (int i = 0; i < 5; i++)
        next_pause();
    ck_assert_uint_eq(stats().cycles, cycles);
    armed = false;
    collect();
    ck_assert(is_token(*array, 7) && !traced_by_program);
}
END_TEST

static atomic_bool replaced, loaded, intact;

static void trace_and_read_through(jd_tracer *tracer, void *object, size_t bytes, void *data)
{
    (void)bytes;
    (void)data;
    jd_trace_slot(tracer, object);
    if (!armed || in_program || atomic_exchange(&tracing, true))
        return;
    while (!replaced)
        jd_trace(tracer, NULL);
    void *buffer = atomic_load((void *_Atomic *)object);
    jd_trace(tracer, buffer);
    for (loaded = true; armed;)
        jd_trace(tracer, NULL);
    intact = *(uintptr_t *)buffer == 2;
}

APART void replace_buffer(void **holder, uintptr_t number)
{
    jd_store(self, holder, token(number));
}

START_TEST(a_young_object_lives_while_a_long_trace_function_reads_it)
{
    open_heap("workers=1");
    in_program = true;
    void **holder =
        allocate(jd_kind_traced(heap, "holder", NULL, trace_and_read_through, NULL, 0), 4 * MIB);
    collect();
    armed = true;
    jd_collect_hint(heap);
    AWAIT(tracing);
    next_pause(); /* so that none is due for a while */
    replace_buffer(holder, 2);
    replaced = true;
    AWAIT(loaded);
    replace_buffer(holder, 3);
    wipe_stack();
    next_pause();
    next_pause();
    armed = false;
    collect();
    ck_assert(intact && is_token(*holder, 3));
}
END_TEST

enum { NAP_NS = 30000000 };

static void trace_slowly(jd_tracer *tracer, void *object, size_t bytes, void *data)
{
    (void)bytes;
    (void)data;
    jd_trace_slot(tracer, object);
    if (in_program && atomic_exchange(&armed, false))
        usleep(NAP_NS / 1000);
}

/* Without workers the thread marks in assists, or while it waits for room. Neither is a pause. */
START_TEST(marking_outside_a_pause_is_reported_as_a_stall)
{
    open_heap("workers=0,max-heap=16M");
    in_program = true;
    void *slow = allocate(jd_kind_traced(heap, "slow", NULL, trace_slowly, NULL, 0), 16);
    void *ballast = allocate(JD_DATA, 6 * MIB);
    collect();
    jd_stats before = stats();
    for (armed = true; armed;)
        REQUIRE(_i ? !jd_alloc(self, JD_DATA, 12 * MIB) : !!make_list(4096, 256));
    jd_stats after = stats();
    ck_assert_uint_ge(after.stall_max_ns, NAP_NS);
    ck_assert_uint_gt(after.stalls, before.stalls);
    ck_assert_uint_ge(after.stall_total_ns - before.stall_total_ns,
                      after.pause_total_ns - before.pause_total_ns + NAP_NS);
    jd_keep_alive(slow);
    jd_keep_alive(ballast);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("stalls");
    TCase *group = ANYWHERE(suite, a_young_object_lives_while_a_long_trace_function_reads_it);
    tcase_add_loop_test(group, a_long_trace_function_holds_no_pause_up, 0, 2);
    tcase_add_loop_test(group, marking_outside_a_pause_is_reported_as_a_stall, 0, 2);
    return suite;
}
