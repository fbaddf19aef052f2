/* The pool's threads: starting, parking, lending, joining, assisting and shutdown. */
#include "concurrent.h"

static jd_pool *pool;
static struct gate gate;
static uintptr_t values[4000];

static void tear_down(void)
{
    jd_pool_destroy(pool);
    pool = NULL;
}

static void push_values(size_t count)
{
    for (size_t i = 0; i < count; i++)
        values[i] = i;
    ck_assert_int_eq(jd_pool_push(pool, values, count), 0);
}

static int inspect_thread(jd_job *job, jd_worker *worker)
{
    JDI_CHECK(jd_pool_on_worker(pool) && jd_worker_context(worker) == &gate);
#ifndef _WIN32
    sigset_t blocked;
    pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    JDI_CHECK(sigismember(&blocked, SIGINT) && sigismember(&blocked, SIGPROF));
    JDI_CHECK(!sigismember(&blocked, SIGSEGV) && !sigismember(&blocked, SIGBUS));
    JDI_CHECK(sigismember(&blocked, SIGTRAP)); /* as its creator has */
#endif
    return record_job(job, worker);
}

START_TEST(threads_start_on_first_need_and_never_in_a_pause)
{
    pool = new_pool((jd_pool_config){.workers = 3, .context = &gate});
    jd_job job = {.run = inspect_thread};
#ifndef _WIN32
    sigset_t own;
    sigemptyset(&own);
    sigaddset(&own, SIGTRAP);
    pthread_sigmask(SIG_SETMASK, &own, NULL);
#endif
    jd_pool_join(pool);
    jd_pool_park(pool);
    jd_pool_enqueue(pool, &job, 1);
    ck_assert_uint_eq(count_threads("jd-worker-", false), 0);
    jd_pool_unpark(pool);
    ck_assert_uint_eq(count_threads("jd-worker-", false), 3);
    jd_pool_join(pool);
    ck_assert(!jd_pool_on_worker(pool));
    assert_exactly_once(1);
}
END_TEST

START_TEST(without_threads_the_joiner_works)
{
    pool = new_pool((jd_pool_config){.workers = 3, .drain = drain_leaves});
    refuse_threads(true);
    push_values(2000);
    ck_assert_int_eq(jdi_pool_word(pool).state, JDI_NOT_WORKING);
    ck_assert_int_eq(jd_pool_join(pool), 0);
    assert_exactly_once(2000);
}
END_TEST

static void hold(void *held)
{
    JDI_CHECK(jd_pool_on_worker(pool));
    gate_pass(held);
}

START_TEST(most_awake_limits_work_but_not_lending)
{
    pool = new_pool((jd_pool_config){.workers = 4, .most_awake = 2});
    jd_job jobs[4];
    for (size_t i = 0; i < LENGTH(jobs); i++)
        jobs[i] = (jd_job){.run = pass_gate, .data = &gate};
    jd_pool_enqueue(pool, jobs, LENGTH(jobs));
    gate_await(&gate, 2);
    ck_assert_uint_eq(jdi_word_active(jdi_pool_word(pool)), 2);
    gate_open(&gate);
    jd_pool_join(pool);

    static struct gate lent;
    jd_pool_park(pool);
    jd_pool_lend(pool, 9, hold, &lent);
    gate_await(&lent, 4);
    gate_open(&lent);
    jd_pool_unpark(pool);
    ck_assert_uint_eq(lent.arrived, 4);
}
END_TEST

START_TEST(lending_alone_starts_the_threads_for_the_next_pause)
{
    pool = new_pool((jd_pool_config){.workers = 2});
    jd_pool_park(pool);
    jd_pool_lend(pool, 2, hold, &gate);
    ck_assert_uint_eq(count_threads("jd-worker-", false), 0);
    jd_pool_unpark(pool);
    ck_assert_uint_eq(count_threads("jd-worker-", false), 2);
    jd_pool_park(pool);
    jd_pool_lend(pool, 2, hold, &gate);
    gate_await(&gate, 2);
    gate_open(&gate);
    jd_pool_unpark(pool);
}
END_TEST

static void park(void)
{
    jd_pool_park(pool);
}

static void join(void)
{
    JDI_CHECK(jd_pool_join(pool) == 0);
}

static void recall(void)
{
    jd_pool_recall(pool);
}

START_TEST(parking_waits_for_the_slice_and_joining_for_the_pause)
{
    struct waiter parker, joiner;
    pool = new_pool((jd_pool_config){.workers = 1});
    jd_job jobs[] = {{.run = pass_gate, .data = &gate}, {.run = record_job}};
    jd_pool_enqueue(pool, jobs, 2);
    gate_await(&gate, 1);
    start_waiter(&parker, park);
    AWAIT(jdi_pool_word(pool).post_done);
    gate_open(&gate);
    pthread_join(parker.thread, NULL);
    start_waiter(&joiner, join);
    assert_exactly_once(0);
    jd_pool_unpark(pool);
    pthread_join(joiner.thread, NULL);
    assert_exactly_once(1);
}
END_TEST

START_TEST(lent_workers_do_only_the_task)
{
    struct waiter recaller;
    pool = new_pool((jd_pool_config){.workers = 3, .drain = drain_leaves});
    jdi_pool_start_threads(pool);
    jd_pool_park(pool);
    push_values(10);
    jd_pool_lend(pool, 2, hold, &gate);
    gate_await(&gate, 2);
    start_waiter(&recaller, recall);
    gate_open(&gate);
    pthread_join(recaller.thread, NULL);
    ck_assert_uint_eq(gate.arrived, 2);
    assert_exactly_once(0);
    ck_assert(jd_pool_assist(pool));
    assert_exactly_once(10);
    jd_pool_unpark(pool);
}
END_TEST

static void assist(void)
{
    JDI_CHECK(jd_pool_assist(pool));
}

static void *join_on_thread(void *unused)
{
    join();
    JDI_CHECK(AO_load(&gate.open));
    return unused;
}

START_TEST(joiners_wait_for_a_thread_that_assists)
{
    struct waiter assistant;
    pool = new_pool((jd_pool_config){.workers = (unsigned)_i, .seats = 1});
    jd_job jobs[] = {{.run = pass_gate, .data = &gate}, {.run = record_job, .barrier = true}};
    jd_pool_park(pool);
    jd_pool_enqueue(pool, jobs, 2);
    start_waiter(&assistant, assist);
    gate_await(&gate, 1);
    ck_assert(!jd_pool_assist(pool));
    jd_pool_unpark(pool);
    pthread_t joiners[] = {start(join_on_thread, 0), start(join_on_thread, 0)};
    AWAIT(AO_int_load(&pool->progress.sleepers) == 2);
    gate_open(&gate);
    pthread_join(assistant.thread, NULL);
    pthread_join(joiners[0], NULL);
    pthread_join(joiners[1], NULL);
    assert_exactly_once(1);
}
END_TEST

START_TEST(progress_is_signalled_by_unparking_and_by_the_end_of_work)
{
    pool = new_pool((jd_pool_config){.workers = 1});
    jd_job job = {.run = pass_gate, .data = &gate};
    jd_pool_park(pool);
    unsigned seen = jdi_event_read(&pool->progress);
    jd_pool_unpark(pool);
    ck_assert_uint_ne(jdi_event_read(&pool->progress), seen);

    jd_pool_enqueue(pool, &job, 1);
    gate_await(&gate, 1);
    seen = jdi_event_read(&pool->progress);
    gate_open(&gate);
    jdi_event_wait(&pool->progress, seen, 0, JDI_NEVER);
    ck_assert(!jd_pool_has_work(pool));
}
END_TEST

static AO_t inits, resets;

static void init_data(jd_worker *worker)
{
    size_t *data = jd_worker_data(worker);
    JDI_CHECK(data[0] == 0 && data[15] == 0);
    data[0] = data[15] = 1;
    AO_fetch_and_add1(&inits);
}

static void reset_data(jd_worker *worker)
{
    JDI_CHECK(*(size_t *)jd_worker_data(worker) == 1);
    resets++;
}

START_TEST(workers_and_seats_have_data_of_their_own)
{
    pool = new_pool((jd_pool_config){
        .workers = 2, .data_bytes = 16 * sizeof(size_t), .init = init_data, .reset = reset_data});
    jd_job held = {.run = pass_gate, .data = &gate};
    jd_job jobs[] = {held, held, {.run = record_job}};
    jd_pool_enqueue(pool, jobs, 3);
    gate_await(&gate, 2);
    ck_assert(jd_pool_assist(pool));
    gate_open(&gate);
    jd_pool_join(pool);
    jd_pool_reset(pool);
    ck_assert_uint_eq(inits, 3);
    ck_assert_uint_eq(resets, 3);
    tear_down();
    ck_assert_uint_eq(resets, 6);
}
END_TEST

START_TEST(a_refused_push_takes_nothing)
{
    pool = new_pool((jd_pool_config){.workers = 2, .drain = drain_leaves});
    jdi_supply_limit(&pool->grays.supply, sizeof(struct jdi_section));
    ck_assert_int_eq(jd_pool_push(pool, values, JDI_SECTION_ENTRIES + 1), -1);
    ck_assert_ptr_nonnull(strstr(jd_last_error(), "refused memory"));
    push_values(JDI_SECTION_ENTRIES);
    jd_pool_join(pool);
    assert_exactly_once(JDI_SECTION_ENTRIES);
}
END_TEST

static void drain_a_few(jd_worker *worker, jd_gray *gray, size_t limit)
{
    drain_leaves(worker, gray, limit / 256);
    JDI_DELICATE();
}

/* One section serves all: whoever lacks it can neither steal nor push, and rests. */
START_TEST(work_is_not_stranded_by_a_lack_of_sections)
{
    pool = new_pool((jd_pool_config){.workers = 3, .drain = drain_a_few});
    jdi_supply_limit(&pool->grays.supply, sizeof(struct jdi_section));
    for (int round = 0; round < 100; round++) {
        push_values(JDI_SECTION_ENTRIES);
        jd_pool_assist(pool);
        jd_pool_join(pool);
        assert_exactly_once(JDI_SECTION_ENTRIES);
    }
}
END_TEST

START_TEST(bad_arguments_are_refused)
{
    jd_pool_config configs[] = {{.workers = 256}, {.seats = 256}, {.data_bytes = SIZE_MAX}};
    for (size_t i = 0; i < LENGTH(configs); i++) {
        ck_assert_ptr_null(jd_pool_create(&configs[i], sizeof *configs));
        ck_assert_ptr_nonnull(strstr(jd_last_error(), "255"));
    }
    pool = jd_pool_create(NULL, 0);
    ck_assert_int_eq(jd_pool_push(pool, values, 1), -1);
    ck_assert_int_eq(jd_pool_stats(pool, 4, &(jd_worker_stats){0}, sizeof(jd_worker_stats)), -1);
}
END_TEST

START_TEST(misuse_of_parking_aborts)
{
    pool = new_pool((jd_pool_config){0});
    if (_i == 0)
        jd_pool_unpark(pool);
    if (_i == 1)
        jd_pool_lend(pool, 1, hold, &gate);
    jd_pool_park(pool);
    if (_i == 2)
        jd_pool_park(pool);
}
END_TEST

enum { ASSISTANTS = 3 };
static AO_t paused, finished;

/* Takes far fewer entries than it may, so that slices end often. */
static void drain_tree(jd_worker *worker, jd_gray *gray, size_t limit)
{
    (void)worker;
    JDI_CHECK(!jd_pool_on_worker(pool) || !AO_load(&paused));
    trace_tree(gray, limit / 64, MOST_VALUES);
    JDI_DELICATE();
}

static void do_nothing(void *unused)
{
    (void)unused;
}

static int finish(jd_job *job, jd_worker *worker)
{
    (void)job, (void)worker;
    assert_exactly_once(MOST_VALUES);
    AO_store_release(&finished, true);
    return JD_JOB_DONE;
}

/* Thread 0 makes pauses while the others assist, as a collector's threads do. */
static void *pause_or_assist(void *number)
{
    for (unsigned round = 0; !number && !AO_load_acquire(&finished); round++) {
        jd_pool_park(pool);
        AO_store(&paused, true);
        jd_pool_lend(pool, round % 3, do_nothing, NULL);
        if (round % 4 == 0)
            jd_pool_assist(pool);
        AO_store(&paused, false);
        jd_pool_unpark(pool);
        sched_yield();
    }
    for (;;) {
        unsigned seen = jdi_event_read(&pool->progress);
        if (AO_load_acquire(&finished))
            return NULL;
        if (!jd_pool_assist(pool))
            jdi_event_wait(&pool->progress, seen, 0, JDI_NEVER);
    }
}

START_TEST(each_entry_is_drained_once_across_pauses)
{
    pool = new_pool((jd_pool_config){.workers = (unsigned)_i, .seats = 2, .drain = drain_tree});
    jd_job last = {.run = finish, .barrier = true};
    push_values(1);
    jd_pool_enqueue(pool, &last, 1);
    run_threads(2 + (unsigned)_i % ASSISTANTS, pause_or_assist);
    jd_pool_join(pool);
    ck_assert(!jd_pool_has_work(pool) && pool->grays.supply.used == 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("pool");
    TCase *tcase = add_case(suite, "threads");
    tcase_add_checked_fixture(tcase, NULL, tear_down);
    tcase_add_test(tcase, threads_start_on_first_need_and_never_in_a_pause);
    tcase_add_test(tcase, without_threads_the_joiner_works);
    tcase_add_test(tcase, most_awake_limits_work_but_not_lending);
    tcase_add_test(tcase, lending_alone_starts_the_threads_for_the_next_pause);
    tcase_add_test(tcase, parking_waits_for_the_slice_and_joining_for_the_pause);
    tcase_add_test(tcase, lent_workers_do_only_the_task);
    tcase_add_loop_test(tcase, joiners_wait_for_a_thread_that_assists, 0, 2);
    tcase_add_test(tcase, progress_is_signalled_by_unparking_and_by_the_end_of_work);
    tcase_add_test(tcase, workers_and_seats_have_data_of_their_own);
    tcase_add_test(tcase, a_refused_push_takes_nothing);
    tcase_add_test(tcase, work_is_not_stranded_by_a_lack_of_sections);
    tcase_add_test(tcase, bad_arguments_are_refused);
    tcase_add_loop_test_raise_signal(tcase, misuse_of_parking_aborts, SIGABRT, 0, 3);
    tcase_add_loop_test(tcase, each_entry_is_drained_once_across_pauses, 0, 6);
    return suite;
}
