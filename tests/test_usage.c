/* What the drop-in takes for the program's load. All times are CPU times, so other processes do not
 * change them. */
#include "concurrent.h"
#include "libgc/core/usage.h"

#include <poll.h>
#include <sched.h>
#include <time.h>

#define BURNT_NS INT64_C(100000000)

enum { SLEEPS = 50, WORKER_SLEEPS = 400 };

static int64_t own_cpu_ns(void)
{
    struct timespec used;
    ck_assert_int_eq(clock_gettime(CLOCK_THREAD_CPUTIME_ID, &used), 0);
    return used.tv_sec * INT64_C(1000000000) + used.tv_nsec;
}

static void *burn(void *unused)
{
    for (int64_t start = own_cpu_ns(); own_cpu_ns() - start < BURNT_NS;)
        continue;
    return unused;
}

static int burn_as_job(jd_job *job, jd_worker *worker)
{
    (void)worker;
    burn(job);
    return JD_JOB_DONE;
}

static int do_nothing(jd_job *job, jd_worker *worker)
{
    (void)job;
    (void)worker;
    return JD_JOB_DONE;
}

static jd_pool *pool;
static struct gc_usage before;

static void run_on_worker(int (*run)(jd_job *, jd_worker *))
{
    jd_job job = {.run = run};
    jd_pool_enqueue(pool, &job, 1);
    ck_assert_int_eq(jd_pool_join(pool), 0);
}

static void begin(void)
{
    pool = jd_pool_create(&(jd_pool_config){.workers = 1}, sizeof(jd_pool_config));
    ck_assert_ptr_nonnull(pool);
    run_on_worker(do_nothing);
    before = gc_usage_without(pool);
}

static struct gc_usage end(void)
{
    struct gc_usage after = gc_usage_without(pool);
    jd_pool_destroy(pool);
    return (struct gc_usage){after.cpu_ns - before.cpu_ns, after.sleeps - before.sleeps};
}

START_TEST(the_time_of_each_program_thread_counts_and_a_worker_s_does_not)
{
    begin();
    run_threads(2, burn);
    run_on_worker(burn_as_job);
    int64_t cpu_ns = end().cpu_ns;
    ck_assert_int_gt(cpu_ns, BURNT_NS * 3 / 2);
    ck_assert_int_lt(cpu_ns, BURNT_NS * 5 / 2);
}
END_TEST

START_TEST(the_program_s_sleeps_count)
{
    begin();
    for (int i = 0; i < SLEEPS; i++)
        poll(NULL, 0, 1);
    ck_assert_int_ge(end().sleeps, SLEEPS / 2);
}
END_TEST

static uint64_t worker_sleeps(void)
{
    jd_worker_stats stats;
    ck_assert_int_eq(jd_pool_stats(pool, 0, &stats, sizeof stats), 0);
    return stats.sleeps;
}

/* This thread only yields, which is no sleep. */
START_TEST(a_worker_s_sleeps_do_not_count)
{
    static jd_job jobs[WORKER_SLEEPS];
    begin();
    for (jd_job *job = jobs; job < jobs + WORKER_SLEEPS; job++) {
        uint64_t slept = worker_sleeps();
        *job = (jd_job){.run = do_nothing};
        jd_pool_enqueue(pool, job, 1);
        while (worker_sleeps() == slept)
            sched_yield();
    }
    ck_assert_int_eq(jd_pool_join(pool), 0);
    ck_assert_int_lt(end().sleeps, WORKER_SLEEPS / 4);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("usage");
    TCase *tcase = add_case(suite, "usage");
    tcase_add_test(tcase, the_time_of_each_program_thread_counts_and_a_worker_s_does_not);
    tcase_add_test(tcase, the_program_s_sleeps_count);
    tcase_add_test(tcase, a_worker_s_sleeps_do_not_count);
    return suite;
}
