/* The job queue. Looped tests run with 0 workers, 1, and where the order is open, 4. */
#include "concurrent.h"

enum { JOBS = 20000, PRODUCERS = 4, PHASE = 10, PHASES = 100 };

static jd_pool *pool;
static jd_job jobs[JOBS];
static struct gate gate;
static char diary[32]; /* a letter for each slice, where they run one at a time */

static void create(int loop)
{
    pool = new_pool((jd_pool_config){.workers = (unsigned)(loop * loop), .drain = drain_leaves});
}

static void tear_down(void)
{
    jd_pool_destroy(pool);
}

static void note(char letter)
{
    diary[strlen(diary)] = letter;
}

/* Its data is a string, of which each slice notes one letter. A digit is a failure. */
static int spell(jd_job *job, jd_worker *worker)
{
    (void)worker;
    char *word = job->data;
    note(*word);
    job->data = word + 1;
    if (*word >= '1' && *word <= '9')
        return '0' - *word;
    return word[1] ? JD_JOB_AGAIN : JD_JOB_DONE;
}

static void note_cancelled(jd_job *job)
{
    (void)job;
    note('-');
}

static jd_job spelling(const char *word)
{
    return (jd_job){.run = spell, .cancelled = note_cancelled, .data = (void *)word};
}

START_TEST(slices_keep_their_place_in_line)
{
    create(_i);
    jd_job batch[] = {spelling("abc"), spelling("d"), spelling("ef")};
    jd_pool_enqueue(pool, NULL, 0);
    jd_pool_enqueue(pool, batch, 2);
    jd_pool_enqueue(pool, batch + 2, 1);
    ck_assert_int_eq(jd_pool_join(pool), 0);
    ck_assert_str_eq(diary, "abcdef");
    ck_assert(!jd_pool_has_work(pool));
}
END_TEST

START_TEST(a_batch_is_one_wake_up_and_an_assist_one_slice)
{
    create(0);
    jd_job batch[] = {spelling("ab"), spelling("c")};
    jd_pool_enqueue(pool, batch, 2);
    unsigned before = jdi_event_read(&pool->progress);
    jobs[0] = jobs[1] = spelling("d");
    jd_pool_enqueue(pool, jobs, 2);
    ck_assert_uint_eq(jdi_event_read(&pool->progress), before + 1);
    ck_assert_int_eq(jdi_pool_word(pool).state, JDI_NOT_WORKING);
    ck_assert(jd_pool_has_work(pool) && jd_pool_assist(pool));
    ck_assert_str_eq(diary, "a");
    jd_pool_join(pool);
    ck_assert(!jd_pool_assist(pool));
}
END_TEST

static int doze(jd_job *job, jd_worker *worker)
{
    (void)job, (void)worker;
    nanosleep(&(struct timespec){.tv_nsec = 5 * JDI_MILLISECOND}, NULL);
    return JD_JOB_DONE;
}

START_TEST(an_assist_that_takes_far_too_long_counts_as_time_lost)
{
    create(_i); /* if there is a worker, it does the job */
    jobs[0] = (jd_job){.run = doze};
    jd_pool_enqueue(pool, jobs, 1);
    jd_pool_join(pool);
    ck_assert(_i ? AO_load(&pool->lost_ns) == 0 : AO_load(&pool->lost_ns) >= 3 * JDI_MILLISECOND);
}
END_TEST

START_TEST(the_first_failure_lasts_until_go)
{
    create(_i);
    jd_job batch[] = {spelling("a7"), spelling("3"), spelling("b")};
    jd_pool_enqueue(pool, batch, 3);
    ck_assert_int_eq(jd_pool_join(pool), -7);
    ck_assert_int_eq(jd_pool_join(pool), -7);
    ck_assert_str_eq(diary, "a73b");
    jd_pool_go(pool);
    ck_assert_int_eq(jd_pool_join(pool), 0);
}
END_TEST

static void stop(void)
{
    jd_pool_stop(pool);
}

START_TEST(stop_waits_for_the_slice_and_go_resumes)
{
    struct waiter stopper;
    create(1);
    jd_job batch[] = {{.run = pass_gate, .data = &gate}, spelling("a")};
    jd_pool_enqueue(pool, batch, 2);
    gate_await(&gate, 1);
    start_waiter(&stopper, stop);
    AWAIT(AO_load(&pool->jobs.stopped));
    gate_open(&gate);
    pthread_join(stopper.thread, NULL);
    jd_pool_push(pool, &(uintptr_t){0}, 1);
    ck_assert(jd_pool_join(pool) == 0 && !jd_pool_assist(pool) && jd_pool_has_work(pool));
    ck_assert_str_eq(diary, "");
    assert_exactly_once(0);
    jd_pool_go(pool);
    jd_pool_join(pool);
    ck_assert_str_eq(diary, "a");
    assert_exactly_once(1);
}
END_TEST

static int stop_and_join(jd_job *job, jd_worker *worker)
{
    (void)job, (void)worker;
    JDI_CHECK(jd_pool_join(pool) == -1 && strstr(jd_last_error(), "jd_pool_join"));
    jd_pool_stop(pool);
    return JD_JOB_DONE;
}

START_TEST(a_job_may_stop_but_not_join)
{
    create(_i);
    jd_job batch[] = {{.run = stop_and_join, .barrier = true}, spelling("a"), spelling("b")};
    jd_pool_enqueue(pool, batch, 3);
    jd_pool_join(pool);
    ck_assert_uint_eq(jd_pool_drain(pool), 2);
    ck_assert_str_eq(diary, "--");
    ck_assert(!jd_pool_has_work(pool));
}
END_TEST

static int hold_for_ever(jd_job *job, jd_worker *worker)
{
    pass_gate(job, worker);
    return JD_JOB_AGAIN;
}

START_TEST(drain_cancels_a_running_job_after_its_slice)
{
    create(1);
    jd_job batch[] = {
        {.run = hold_for_ever, .cancelled = note_cancelled, .data = &gate},
        {.run = spell},
        spelling("ab"),
    };
    jd_pool_enqueue(pool, batch, 2);
    gate_await(&gate, 1);
    ck_assert_uint_eq(jd_pool_drain(pool), 1);
    jd_pool_enqueue(pool, batch + 2, 1);
    gate_open(&gate);
    jd_pool_join(pool);
    ck_assert_str_eq(diary, "-ab");
}
END_TEST

static int split(jd_job *job, jd_worker *worker)
{
    uintptr_t value = (uintptr_t)job->data;
    for (uintptr_t child = 2 * value + 1; child <= 2 * value + 2 && child < JOBS; child++) {
        jd_job *next = malloc(sizeof *next);
        *next = (jd_job){.run = split, .data = (void *)child};
        jd_pool_enqueue(pool, next, 1);
    }
    record_job(job, worker);
    free(job);
    return JD_JOB_DONE;
}

START_TEST(jobs_queue_others_and_free_themselves)
{
    create(_i);
    jd_job *root = malloc(sizeof *root);
    *root = (jd_job){.run = split};
    jd_pool_enqueue(pool, root, 1);
    jd_pool_join(pool);
    assert_exactly_once(JOBS);
}
END_TEST

static AO_t running, finished;

/* Every job has two slices, and the first pushes entries. Each PHASE-th job is a barrier. */
static int phased(jd_job *job, jd_worker *worker)
{
    size_t index = (size_t)(job - jobs), done = job->data ? index + 1 : index;
    AO_t others = AO_fetch_and_add1(&running);
    JDI_CHECK(AO_load(&finished) >= index / PHASE * PHASE);
    if (job->barrier) {
        JDI_CHECK(others == 0 && AO_load(&finished) == index);
        for (size_t value = (index + 1 - PHASE) * 100; value < done * 100; value++)
            JDI_CHECK(histogram[value] == 1);
    }
    for (size_t value = done * 100; value < (index + 1) * 100; value++)
        JDI_CHECK(jd_gray_push(jd_worker_gray(worker), value));
    AO_fetch_and_add(&finished, done - index);
    AO_fetch_and_sub1(&running);
    job->data = job;
    return done > index ? JD_JOB_DONE : JD_JOB_AGAIN;
}

static void *assist_until_done(void *unused)
{
    for (;;) {
        unsigned seen = jdi_event_read(&pool->progress);
        if (!jd_pool_has_work(pool))
            return unused;
        if (!jd_pool_assist(pool))
            jdi_event_wait(&pool->progress, seen, 0, JDI_NEVER);
    }
}

START_TEST(a_barrier_job_runs_alone_after_all_earlier_work)
{
    create(_i);
    for (size_t i = 0; i < PHASE * PHASES; i++)
        jobs[i] = (jd_job){.run = phased, .barrier = i % PHASE == PHASE - 1};
    jd_pool_enqueue(pool, jobs, PHASE * PHASES);
    run_threads(6, assist_until_done); /* more than there are seats */
    assert_exactly_once(PHASE * PHASES * 100);
}
END_TEST

static void hold_draining(jd_worker *worker, jd_gray *gray, size_t limit)
{
    gate_pass(&gate);
    drain_leaves(worker, gray, limit);
}

static int push_when_alone(jd_job *job, jd_worker *worker)
{
    (void)job;
    AWAIT(jdi_word_active(jdi_pool_word(pool)) == 1);
    JDI_CHECK(jd_gray_push(jd_worker_gray(worker), 0));
    return JD_JOB_DONE;
}

/* Its own worker is held by the entry that it pushed, so the next job needs another. */
START_TEST(a_barrier_job_wakes_the_workers_when_it_ends)
{
    pool = new_pool((jd_pool_config){.workers = 2, .drain = hold_draining});
    jd_job batch[] = {{.run = push_when_alone, .barrier = true}, {.run = pass_gate, .data = &gate}};
    jd_pool_enqueue(pool, batch, 2);
    gate_await(&gate, 2);
    gate_open(&gate);
    jd_pool_join(pool);
    assert_exactly_once(1);
}
END_TEST

static void record_cancelled(jd_job *job)
{
    record_job(job, NULL);
}

static void *produce_and_meddle(void *number)
{
    for (uintptr_t i = (uintptr_t)number * 5; i < JOBS; i += PRODUCERS * 5) {
        for (uintptr_t j = i; j < i + 5; j++)
            jobs[j] = (jd_job){.run = record_job,
                               .cancelled = record_cancelled,
                               .data = (void *)j,
                               .barrier = j % 97 == 0};
        jd_pool_enqueue(pool, &jobs[i], 5);
        if (i % 7 == 0)
            jd_pool_join(pool);
        if (i % 31 == 0)
            jd_pool_drain(pool);
        if (i % 43 == 0) {
            jd_pool_stop(pool);
            jd_pool_go(pool);
        }
    }
    return NULL;
}

START_TEST(each_job_runs_or_is_cancelled_once)
{
    create(_i);
    run_threads(PRODUCERS, produce_and_meddle);
    jd_pool_join(pool);
    assert_exactly_once(JOBS);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("jobs");
    TCase *tcase = add_case(suite, "queue");
    tcase_add_checked_fixture(tcase, NULL, tear_down);
    tcase_add_loop_test(tcase, slices_keep_their_place_in_line, 0, 2);
    tcase_add_test(tcase, a_batch_is_one_wake_up_and_an_assist_one_slice);
    tcase_add_loop_test(tcase, an_assist_that_takes_far_too_long_counts_as_time_lost, 0, 2);
    tcase_add_loop_test(tcase, the_first_failure_lasts_until_go, 0, 2);
    tcase_add_test(tcase, stop_waits_for_the_slice_and_go_resumes);
    tcase_add_loop_test(tcase, a_job_may_stop_but_not_join, 0, 3);
    tcase_add_test(tcase, drain_cancels_a_running_job_after_its_slice);
    tcase_add_loop_test(tcase, jobs_queue_others_and_free_themselves, 0, 3);
    tcase_add_loop_test(tcase, a_barrier_job_runs_alone_after_all_earlier_work, 0, 3);
    tcase_add_test(tcase, a_barrier_job_wakes_the_workers_when_it_ends);
    tcase_add_loop_test(tcase, each_job_runs_or_is_cancelled_once, 0, 3);
    return suite;
}
