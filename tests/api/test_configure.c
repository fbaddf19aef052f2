/* Changing options while a heap runs. */
#include "support.h"

static bool raise_limit(jd_thread *thread, size_t bytes, void *data)
{
    (void)thread, (void)bytes, (void)data;
    return jd_heap_configure(heap, "max-heap=32M") == 0;
}

START_TEST(the_limit_falls_and_rises)
{
    open_heap("max-heap=8M");
    void **list = make_list(3 * KIB, KIB);
    configure("max-heap=2M");
    ck_assert_uint_eq(stats().max_heap_bytes, 2 * MIB);
    ASSERT_FAILS(!jd_alloc(self, JD_DATA, MIB), "out of memory");
    jd_on_exhausted(heap, raise_limit, NULL);
    void **longer = make_list(24 * KIB, KIB);
    collect();
    ck_assert_uint_eq(list_length(list) + list_length(longer), 27 * KIB);
}
END_TEST

static uint64_t pauses_once_settled(void)
{
    churn(128 * MIB);
    uint64_t before = stats().pauses;
    churn(64 * MIB);
    return stats().pauses - before;
}

START_TEST(min_heap_and_the_pause_goal_take_effect)
{
    open_heap("max-heap=512M");
    configure("min-heap=64M");
    ck_assert_uint_eq(stats().goal_bytes, 64 * MIB);
    uint64_t pauses = pauses_once_settled();
    configure("pause-goal=10s");
    ck_assert_uint_lt(2 * pauses_once_settled(), pauses);
}
END_TEST

START_TEST(the_log_goes_on_and_off)
{
    open_heap(NULL);
    capture_stderr();
    configure("log");
    collect();
    ASSERT_HAS(complaints(), "cycle 1");
    configure("log=off");
    collect();
    ck_assert_str_eq(complaints(), "");
}
END_TEST

START_TEST(workers_come_and_go)
{
    open_heap("workers=0");
    void **list = make_list(50000, 32);
    configure("workers=3");
    for (uint64_t cycles = 1; stats().worker_marked_bytes == 0; cycles++) {
        jd_collect_hint(heap);
        AWAIT(stats().cycles >= cycles);
    }
    ck_assert_uint_eq(stats().workers, 3);

    configure("workers=0");
    uint64_t marked = stats().worker_marked_bytes, cycles = stats().cycles;
    jd_collect_hint(heap);
    AWAIT(stats().cycles > cycles);
    ck_assert_uint_eq(stats().workers, 0);
    ck_assert_uint_eq(stats().worker_marked_bytes, marked);
    ck_assert_uint_eq(list_length(list), 50000);
    close_heap();
}
END_TEST

static atomic_bool done;

static void *keep_changing(void *unused)
{
    const char *lists[] = {"workers=0", "workers=4,max-heap=32M", "workers=1,auto-collect=off",
                           "workers=2,auto-collect,max-heap=16M"};
    for (size_t i = 0; !done; i++) {
        configure(lists[i % LENGTH(lists)]);
        breathe();
    }
    return unused;
}

START_TEST(another_thread_changes_them_while_cycles_run)
{
    open_heap("verify,stress,max-heap=16M");
    pthread_t changer = spawn(keep_changing, NULL);
    void **list = make_list(5000, 32);
    while (stats().cycles < scaled(100, 20))
        REQUIRE(list_length(make_list(500, 48)) == 500);
    done = true;
    join(changer);
    ck_assert_uint_eq(list_length(list), 5000);
    close_heap();
}
END_TEST

START_TEST(stress_every_pauses_at_each_nth_allocation_of_any_size)
{
    const size_t sizes[] = {16, 100, 5000, 20000};
    open_heap("min-heap=64M,pause-goal=1s");
    churn(MIB);
    configure("stress-every=7");
    collect();
    uint64_t pauses = stats().pauses;
    for (size_t i = 0; i < 700; i++)
        allocate(JD_REFS, sizes[i % LENGTH(sizes)]);
    ck_assert_uint_eq(stats().pauses - pauses, 100);
    configure("stress-every=off");
    churn(KIB);
    ck_assert_uint_eq(stats().pauses - pauses, 100);
}
END_TEST

START_TEST(a_list_that_is_refused_changes_nothing)
{
    open_heap("max-heap=8M,workers=0");
    ASSERT_FAILS(jd_heap_configure(NULL, "log") == -1, "the heap is NULL");
    ASSERT_FAILS(jd_heap_configure(heap, "max-heap=4M,verify") == -1,
                 "verify cannot change once the heap exists; those that can are workers, max-heap");
    ASSERT_FAILS(jd_heap_configure(heap, "max-heap=4M,lgo") == -1, "unknown option \"lgo\"");
    ASSERT_FAILS(jd_heap_configure(heap, "max-heap=4M,log=2") == -1, "log cannot be \"2\"");
    ASSERT_FAILS(jd_heap_configure(heap, "max-heap=4M,workers=255") == -1,
                 "workers can be at most");
    ASSERT_FAILS(jd_heap_configure(heap, "max-heap=129M") == -1, "max-heap can be at most 128M");
    configure(NULL);
    ck_assert_uint_eq(stats().max_heap_bytes, 8 * MIB);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("configure");
    ANYWHERE(suite, the_limit_falls_and_rises, the_log_goes_on_and_off, workers_come_and_go,
             another_thread_changes_them_while_cycles_run,
             stress_every_pauses_at_each_nth_allocation_of_any_size,
             a_list_that_is_refused_changes_nothing);
    NATIVE(suite, min_heap_and_the_pause_goal_take_effect);
    return suite;
}
