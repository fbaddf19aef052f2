/* The pool descends from the workers of Mono's SGen. Each test here fails with one of that
 * design's six faults. */
#include <sys/resource.h>
#include <time.h>

#include "concurrent.h"

enum { WORKERS = 4, JOBS = 20000 };

static jd_pool *pool;
static jd_job jobs[JOBS];
static struct gate gate;

/* A worker's last look is at the gray entries and then at the jobs. Holding the jobs' lock stops
 * it between the two, and an entry arrives there. */
START_TEST(work_queued_after_the_last_look_is_done)
{
    pool = new_pool((jd_pool_config){.workers = 1, .drain = drain_leaves});
    jd_pool_push(pool, &(uintptr_t){0}, 1);
    jd_pool_join(pool);

    pthread_mutex_lock(&pool->jobs.lock);
    jdi_pool_produce(pool, 1);
    AWAIT(jdi_pool_word(pool).num_awake == 1);
    AWAIT(count_threads("jd-worker-", true) == 1);
    jd_pool_push(pool, &(uintptr_t){1}, 1);
    pthread_mutex_unlock(&pool->jobs.lock);
    jdi_pool_await_rest(pool);
    assert_exactly_once(2);
    jd_pool_destroy(pool);
}
END_TEST

START_TEST(sleepers_wake_while_another_works)
{
    pool = new_pool((jd_pool_config){.workers = WORKERS});
    for (unsigned i = 0; i < WORKERS; i++) {
        jobs[i] = (jd_job){.run = pass_gate, .data = &gate};
        jd_pool_enqueue(pool, &jobs[i], 1);
        ck_assert_uint_gt(jdi_word_active(jdi_pool_word(pool)), i);
        gate_await(&gate, i + 1);
    }
    gate_open(&gate);
    jd_pool_destroy(pool);
}
END_TEST

static void *produce(void *number)
{
    for (uintptr_t value = (uintptr_t)number; value < JOBS; value += WORKERS) {
        jobs[value] = (jd_job){.run = record_job, .data = (void *)value};
        jd_pool_enqueue(pool, &jobs[value], 1);
        if (value % 7 == 0)
            jd_pool_join(pool); /* so that there are sleepers to wake */
    }
    return NULL;
}

START_TEST(producers_may_wake_at_once)
{
    pool = new_pool((jd_pool_config){.workers = WORKERS});
    run_threads(WORKERS, produce);
    jd_pool_join(pool);
    assert_exactly_once(JOBS);
    ck_assert_uint_eq(AO_int_load(&pool->waiting.tokens), 0);
    jd_pool_destroy(pool);
}
END_TEST

static void join(void)
{
    jd_pool_join(pool);
}

static long cpu_us(const struct rusage *usage)
{
    return (usage->ru_utime.tv_sec + usage->ru_stime.tv_sec) * 1000000 + usage->ru_utime.tv_usec +
           usage->ru_stime.tv_usec;
}

/* The sleep is the period of observation. The slack is for this thread and a sanitizer's. */
START_TEST(nothing_polls)
{
    struct waiter joiner;
    struct rusage before, after;
    pool = new_pool((jd_pool_config){.workers = WORKERS});
    jobs[0] = (jd_job){.run = pass_gate, .data = &gate};
    jd_pool_enqueue(pool, jobs, 1);
    gate_await(&gate, 1);
    start_waiter(&joiner, join);
    AWAIT(count_threads("jd-worker-", true) == WORKERS);
    getrusage(RUSAGE_SELF, &before);
    nanosleep(&(struct timespec){.tv_nsec = 200 * JDI_MILLISECOND}, NULL);
    getrusage(RUSAGE_SELF, &after);
    gate_open(&gate);
    pthread_join(joiner.thread, NULL);
    ck_assert_int_lt(after.ru_nvcsw - before.ru_nvcsw, 20);
    ck_assert_int_lt(cpu_us(&after) - cpu_us(&before), 50000);
    jd_pool_destroy(pool);
}
END_TEST

/* The thief has no section, so it must allocate in order to steal: first in vain. */
START_TEST(stealing_does_not_reenter_sharing)
{
    static struct jdi_grays grays;
    ck_assert(jdi_grays_init(&grays, 2));
    struct jdi_lane *victim = &grays.lanes[0], *thief = &grays.lanes[1];
    for (uintptr_t entry = 0; entry < 400; entry++)
        jd_gray_push(&victim->stack.gray, entry);
    ck_assert(jdi_lane_share(&grays, victim));
    jdi_supply_limit(&grays.supply, sizeof(struct jdi_section));
    ck_assert(!jdi_lane_fill(&grays, thief));
    jdi_supply_limit(&grays.supply, SIZE_MAX);
    ck_assert(jdi_lane_fill(&grays, thief));
    ck_assert_uint_eq(thief->buffered + grays.queued, 0);
    trace_tree(&thief->stack.gray, SIZE_MAX, 0);
    assert_exactly_once(100);
    ck_assert_uint_eq(victim->buffered, 100);
    jdi_grays_destroy(&grays);
}
END_TEST

static int count_in_data(jd_job *job, jd_worker *worker)
{
    ++*(uint64_t *)jd_worker_data(worker);
    return job < jobs + WORKERS ? pass_gate(job, worker) : JD_JOB_DONE;
}

START_TEST(counters_are_exact_for_each_worker)
{
    pool = new_pool((jd_pool_config){.workers = WORKERS, .data_bytes = sizeof(uint64_t)});
    for (size_t i = 0; i < JOBS; i++)
        jobs[i] = (jd_job){.run = count_in_data, .data = &gate};
    jd_pool_enqueue(pool, jobs, JOBS);
    gate_await(&gate, WORKERS);
    gate_open(&gate);
    jd_pool_join(pool);
    uint64_t total = 0;
    for (unsigned i = 0; i < WORKERS; i++) {
        jd_worker_stats stats = stats_of(pool, i);
        ck_assert_uint_eq(stats.jobs_run, *(uint64_t *)pool->workers[i].data);
        ck_assert(stats.sleeps > 0 && stats.busy_ns > 0);
        total += stats.jobs_run;
    }
    ck_assert_uint_eq(total, JOBS);
    jd_pool_destroy(pool);
}
END_TEST

static int never_end(jd_job *job, jd_worker *worker)
{
    (void)job, (void)worker;
    return JD_JOB_AGAIN;
}

static void record_cancelled(jd_job *job)
{
    record_job(job, NULL);
}

/* At rest, busy or parked, with threads that have and have not yet run. */
START_TEST(workers_shut_down_in_any_state)
{
    uintptr_t queued = 0;
    for (unsigned round = 0; round < 60; round++) {
        pool = new_pool((jd_pool_config){.workers = 1 + round % 5});
        jdi_pool_start_threads(pool);
        for (unsigned i = 0; i < round % 3; i++)
            jobs[i] =
                (jd_job){.run = never_end, .cancelled = record_cancelled, .data = (void *)queued++};
        jd_pool_enqueue(pool, jobs, round % 3);
        if (round % 4 == 0)
            jd_pool_park(pool);
        jd_pool_destroy(pool);
    }
    assert_exactly_once(queued);
    AWAIT(count_threads("jd-worker-", false) == 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("sgen-faults");
    tcase_add_test(add_case(suite, "1"), work_queued_after_the_last_look_is_done);
    tcase_add_test(add_case(suite, "2"), sleepers_wake_while_another_works);
    tcase_add_test(add_case(suite, "3"), producers_may_wake_at_once);
    tcase_add_test(add_case(suite, "4"), nothing_polls);
    tcase_add_test(add_case(suite, "5"), stealing_does_not_reenter_sharing);
    TCase *sixth = add_case(suite, "6");
    tcase_add_test(sixth, counters_are_exact_for_each_worker);
    tcase_add_test(sixth, workers_shut_down_in_any_state);
    return suite;
}
