/* Hints, external memory, listeners, statistics, and the defaults that follow the machine. */
#include "support.h"

static atomic_uint heard, calls;

static void listen(unsigned events, void *data)
{
    REQUIRE(data == &heard && !self);
    heard |= events;
    calls++;
}

static void *hint(void *unused)
{
    jd_collect_hint(heap);
    return unused;
}

START_TEST(a_hint_from_any_thread_brings_a_cycle)
{
    open_heap(_i ? "verify,workers=2" : "verify,workers=0");
    void **list = make_list(10000, 32);
    join(spawn(hint, NULL));
    AWAIT(stats().cycles == 1);
    hint(NULL);
    while (stats().cycles == 1)
        jd_safepoint(self);
    ck_assert_uint_eq(list_length(list), 10000);
}
END_TEST

START_TEST(a_hint_outlasts_a_thread_that_is_slow_to_stop)
{
    open_heap(NULL);
    hint(NULL);
    usleep(200000); /* attached, and far from a safepoint: the controller gives up its pause */
    AWAIT(stats().cycles == 1);
}
END_TEST

START_TEST(external_memory_is_counted_and_never_negative)
{
    open_heap(NULL);
    jd_external_add(heap, 1000);
    jd_external_add(heap, -300);
    ck_assert_uint_eq(stats().external_bytes, 700);
    jd_external_add(heap, PTRDIFF_MIN);
    ck_assert_uint_eq(stats().external_bytes, 0);
    jd_external_add(heap, (ptrdiff_t)GIB);
    AWAIT(stats().cycles > 0);
}
END_TEST

static void release_buffer(jd_thread *thread, void *object, void *data)
{
    (void)thread, (void)object, (void)data;
    jd_external_add(heap, -(ptrdiff_t)MIB);
}

START_TEST(small_owners_of_large_buffers_are_collected)
{
    open_heap(_i ? "workers=1" : "workers=0");
    for (int i = 0; i < 4000; i++) {
        REQUIRE(jd_finalizer_add(self, token(1), release_buffer, NULL) == 0);
        jd_external_add(heap, (ptrdiff_t)MIB);
        jd_finalizers_run(self);
        REQUIRE(stats().external_bytes < 2 * GIB);
    }
}
END_TEST

APART void drop_finalizable(void)
{
    jd_finalizer_add(self, token(1), release_buffer, NULL);
}

START_TEST(a_listener_hears_each_event_until_it_is_removed)
{
    open_heap(NULL);
    unsigned all = JD_EVENT_PAUSE | JD_EVENT_CYCLE_START | JD_EVENT_CYCLE_END | JD_EVENT_FINALIZERS;
    ck_assert_int_eq(jd_listener_add(heap, all, listen, &heard), 0);
    next_pause();
    AWAIT(heard == JD_EVENT_PAUSE);
    drop_finalizable();
    collect();
    AWAIT(heard == all);
    ASSERT_FAILS(jd_listener_remove(heap, listen, NULL) == -1, "jd_listener_remove");
    ASSERT_FAILS(jd_listener_add(heap, all, NULL, NULL) == -1, "jd_listener_add");
    ck_assert_int_eq(jd_listener_remove(heap, listen, &heard), 0);
    unsigned before = calls;
    collect();
    close_heap();
    ck_assert_uint_eq(calls, before);
}
END_TEST

static void attach_and_leave(unsigned events, void *data)
{
    self = jd_thread_attach(heap);
    REQUIRE(events == JD_EVENT_CYCLE_END && is_token(token(1), 1) && stats().cycles > 0);
    jd_thread_detach(self);
    REQUIRE(jd_listener_remove(heap, attach_and_leave, data) == 0);
    calls++;
}

START_TEST(a_listener_may_use_the_heap_and_remove_itself)
{
    open_heap("verify");
    jd_listener_add(heap, JD_EVENT_CYCLE_END, attach_and_leave, NULL);
    collect();
    AWAIT(calls == 1);
    collect();
    close_heap();
    ck_assert_uint_eq(calls, 1);
}
END_TEST

START_TEST(a_busy_program_that_promotes_nothing_still_gets_a_cycle)
{
    open_heap("workers=0");
    size_t goal = stats().goal_bytes;
    for (size_t done = 0; stats().cycles == 0; done += MIB) {
        REQUIRE(done < 100 * goal);
        for (size_t i = 0; i < KIB; i++)
            allocate(JD_DATA, KIB);
    }
    ck_assert_uint_lt(stats().promoted_bytes, goal / 2);
}
END_TEST

APART void grow_and_drop(void)
{
    void *object = allocate(JD_DATA, 64 * MIB);
    collect();
    jd_keep_alive(object);
}

START_TEST(a_requested_cycle_lowers_the_goal_at_once)
{
    open_heap(NULL);
    grow_and_drop();
    ck_assert_uint_gt(stats().goal_bytes, 64 * MIB);
    collect();
    ck_assert_uint_lt(stats().goal_bytes, 16 * MIB);
}
END_TEST

START_TEST(statistics_add_up)
{
    open_heap("workers=2,max-heap=256M");
    void **list = make_list(8 * MIB / 64, 64);
    churn(8 * MIB);
    collect();
    jd_stats all = stats();
    ck_assert_uint_eq(list_length(list), 8 * MIB / 64);
    ck_assert(all.live_bytes >= 8 * MIB && all.live_bytes < 8 * MIB + 4 * KIB);
    ck_assert(all.allocated_bytes >= 16 * MIB && all.allocated_bytes < 17 * MIB);
    ck_assert(all.live_bytes <= all.promoted_bytes && all.promoted_bytes < 9 * MIB);
    ck_assert(all.live_bytes <= all.used_bytes && all.used_bytes <= all.resident_bytes);
    ck_assert(all.resident_bytes <= all.peak_resident_bytes && all.goal_bytes > all.live_bytes);
    ck_assert(all.pause_p50_ns > 0 && all.pause_p50_ns <= all.pause_p99_ns);
    ck_assert(all.pause_p99_ns <= all.pause_max_ns && all.pause_max_ns <= all.pause_total_ns);
    ck_assert(all.safepoint_total_ns <= all.pause_total_ns && all.pause_total_ns < all.elapsed_ns);
    ck_assert(all.cycles >= 1 && all.pauses >= 2 && all.workers <= 2);
}
END_TEST

START_TEST(statistics_fit_older_and_newer_structures)
{
    open_heap("workers=1");
    uint64_t words[sizeof(jd_stats) / 8 + 1];
    memset(words, 0xff, sizeof words);
    jd_heap_stats(heap, (jd_stats *)words, 8);
    ck_assert(words[0] != UINT64_MAX && words[1] == UINT64_MAX);
    jd_heap_stats(heap, (jd_stats *)words, sizeof words);
    ck_assert_uint_eq(words[LENGTH(words) - 1], 0);
    jd_worker_stats worker;
    ck_assert_int_eq(jd_heap_worker_stats(heap, 0, &worker, sizeof worker), 0);
    ASSERT_FAILS(jd_heap_worker_stats(heap, 1, &worker, sizeof worker) == -1, "no worker 1");
}
END_TEST

START_TEST(a_tiny_heap_starts_no_worker)
{
    open_heap("workers=8");
    void **list = make_list(100, 32);
    churn(32 * MIB);
    ck_assert(stats().pauses > 0 && list_length(list) == 100);
    ck_assert_uint_eq(stats().workers, 0);
}
END_TEST

static void assert_no_workers(void)
{
    jd_worker_stats worker;
    void **list = make_list(100000, 32);
    collect();
    ck_assert_uint_eq(list_length(list), 100000);
    ck_assert_int_eq(jd_heap_worker_stats(heap, 0, &worker, sizeof worker), -1);
    ck_assert_uint_eq(stats().workers, 0);
}

START_TEST(one_cpu_by_affinity_means_no_workers)
{
    LINUX_ONLY("affinity");
#ifdef __linux__
    cpu_set_t one;
    CPU_ZERO(&one);
    CPU_SET(sched_getcpu(), &one);
    REQUIRE(sched_setaffinity(0, sizeof one, &one) == 0);
#endif
    open_heap(NULL);
    assert_no_workers();
}
END_TEST

START_TEST(the_defaults_follow_a_cgroup_of_either_version)
{
    if (_i)
        open_heap_in_cgroup(
            (const char *[]){"cpu.max", "50000 100000\n", "memory.max", "104857600\n", NULL});
    else
        open_heap_in_cgroup((const char *[]){"cpu.cfs_quota_us", "100000\n", "cpu.cfs_period_us",
                                             "100000\n", "memory.limit_in_bytes", "104857600\n",
                                             NULL});
    assert_no_workers();
    ck_assert(stats().max_heap_bytes > 70 * MIB && stats().max_heap_bytes < 100 * MIB);
}
END_TEST

START_TEST(a_snapshot_needs_a_path)
{
    open_heap(NULL);
    ASSERT_FAILS(jd_snapshot_write(self, NULL) == -1, "jd_snapshot_write: the path is NULL");
    ASSERT_FAILS(jd_snapshot_write(self, "") == -1, "jd_snapshot_write: cannot write");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("steering");
    TCase *group = ANYWHERE(suite, external_memory_is_counted_and_never_negative,
                            a_listener_hears_each_event_until_it_is_removed,
                            a_listener_may_use_the_heap_and_remove_itself, statistics_add_up,
                            statistics_fit_older_and_newer_structures, a_tiny_heap_starts_no_worker,
                            one_cpu_by_affinity_means_no_workers, a_snapshot_needs_a_path);
    tcase_add_loop_test(group, small_owners_of_large_buffers_are_collected, 0, 2);
    tcase_add_test(group, a_busy_program_that_promotes_nothing_still_gets_a_cycle);
    tcase_add_test(group, a_requested_cycle_lowers_the_goal_at_once);
    tcase_add_test(group, a_hint_outlasts_a_thread_that_is_slow_to_stop);
    tcase_add_loop_test(group, a_hint_from_any_thread_brings_a_cycle, 0, 2);
    tcase_add_loop_test(group, the_defaults_follow_a_cgroup_of_either_version, 0, 2);
    return suite;
}
