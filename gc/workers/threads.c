/* The pool's threads: starting, sleeping, parking, lending, joining and ending them. Every change
 * of the state word is a transition of state.h, applied by APPLY. */
#include "workers/pool.h"

#include <stdio.h>

static _Thread_local const jd_pool *own_pool;

static void carry_out(jd_pool *pool, struct jdi_step step)
{
    JDI_DELICATE();
    for (unsigned i = 0; i < step.posts; i++)
        jdi_semaphore_post(&pool->waiting);
    if (step.post_done)
        jdi_semaphore_post(&pool->done);
    if (step.broadcast) {
        pthread_mutex_lock(&pool->join_lock);
        pthread_cond_broadcast(&pool->joined);
        pthread_mutex_unlock(&pool->join_lock);
    }
}

/* Sets `step` to `transition`, an expression in `word`, and makes it so. The swap happens even if
 * the word stays the same: its release and acquire hand a producer's work to the worker that
 * clears work_enqueued, and a parking worker's writes to the requester. */
#define APPLY(pool, step, transition)                                                              \
    do {                                                                                           \
        jdi_word word;                                                                             \
        do {                                                                                       \
            word = jdi_pool_word(pool);                                                            \
            JDI_DELICATE();                                                                        \
            (step) = (transition);                                                                 \
        } while (!AO_int_compare_and_swap_full(&(pool)->word, word.bits, (step).word.bits));       \
        carry_out(pool, step);                                                                     \
    } while (0)

static void sleep_until_posted(jd_worker *worker)
{
    jd_pool *pool = worker->pool;
    bool tracing = jdi_observer_tracing(pool->grays.observer);
    uint64_t start = tracing ? jdi_now() : 0;
    jdi_count(&worker->sleeps, 1);
    jdi_semaphore_take(&pool->waiting, 0);
    if (tracing)
        jdi_observe(pool->grays.observer, JDI_SLEEPING, start, jdi_now(), 0);
}

void jdi_worker_step_aside(jd_worker *worker)
{
    struct jdi_step step;
    APPLY(worker->pool, step, jdi_word_step_aside(word));
    worker->aside = true;
}

void jdi_worker_overrun(jd_worker *worker)
{
    jd_pool *pool = worker->pool;
    JDI_CHECK(jd_pool_on_worker(pool));
    if (!worker->overrunning) {
        worker->overrunning = true;
        AO_fetch_and_add1(&pool->overrunning); /* published by the transition */
        jdi_worker_step_aside(worker);
    }
    if (jdi_grays_publish(&pool->grays, &worker->lane->stack))
        jdi_pool_produce(pool, 1);
}

void jdi_pool_await_overruns(jd_pool *pool)
{
    for (;;) {
        unsigned seen = jdi_event_read(&pool->progress);
        if (AO_load_acquire(&pool->overrunning) == 0) /* pairs with the release in come_back */
            return;
        jdi_event_wait(&pool->progress, seen, 0, JDI_NEVER);
    }
}

/* Where a worker shares its CPU with a thread of the program, the kernel would let it keep that for
 * several ticks. So it offers the CPU each time that it has stepped aside. */
static void come_back(jd_worker *worker)
{
    jd_pool *pool = worker->pool;
    if (worker->overrunning) {
        AO_fetch_and_sub1_release(&pool->overrunning);
        jdi_pool_produce(pool, 1); /* [produced]: its token may have been used since */
    }
    worker->aside = worker->overrunning = false;
    jdi_yield();
    if (!jdi_semaphore_try_take(&pool->waiting))
        sleep_until_posted(worker);
}

/* False if the worker stepped aside instead. */
static bool work_until_sleep(jd_worker *worker, struct jdi_step *last)
{
    struct jdi_step step = *last;
    do {
        if (step.word.state == JDI_WORKING && !step.word.shutdown)
            jdi_worker_work(worker);
        if (worker->aside)
            return false;
        JDI_DELICATE();
        APPLY(worker->pool, step, jdi_word_sleep(word));
    } while (step.look_again);
    if (step.word.state == JDI_NOT_WORKING)
        jdi_event_signal(&worker->pool->progress);
    *last = step;
    return true;
}

static void *run_worker(void *argument)
{
    jd_worker *worker = argument;
    jd_pool *pool = worker->pool;
    own_pool = pool;
    pthread_mutex_lock(&pool->start_lock); /* its starter has now named it */
    pthread_mutex_unlock(&pool->start_lock);
    jdi_observe_thread(pool->grays.observer);
    struct jdi_step step;
    do {
        if (worker->aside)
            come_back(worker);
        else
            sleep_until_posted(worker);
        APPLY(pool, step, jdi_word_wake(word));
        if (step.word.lent)
            pool->task(pool->task_argument);
    } while (!work_until_sleep(worker, &step) || !step.word.shutdown);
    return NULL;
}

bool jd_pool_on_worker(const jd_pool *pool)
{
    return own_pool == pool;
}

void jdi_pool_threads_init(jd_pool *pool)
{
    pool->waiting = pool->done = (struct jdi_semaphore){0};
    pthread_mutex_init(&pool->join_lock, NULL);
    pthread_cond_init(&pool->joined, NULL);
    pthread_mutex_init(&pool->start_lock, NULL);
}

void jdi_pool_start_threads(jd_pool *pool)
{
    if (AO_load_acquire(&pool->start_tried) || AO_load(&pool->withheld))
        return;
    pthread_mutex_lock(&pool->start_lock);
    while (!AO_load(&pool->start_tried) && pool->thread_count < AO_load(&pool->wanted)) {
        jd_worker *worker = &pool->workers[pool->thread_count];
        worker->aside = worker->overrunning = false; /* a fork may have caught its predecessor */
        char name[JDI_THREAD_NAME_BYTES];
        snprintf(name, sizeof name, "jd-worker-%u", (unsigned char)pool->thread_count);
        if (!jdi_thread_start(&worker->thread, name, run_worker, worker))
            break;
        pool->thread_count++;
        struct jdi_step step;
        APPLY(pool, step, jdi_word_add_worker(word));
    }
    AO_store_release(&pool->start_tried, true); /* pairs with the acquire above */
    pthread_mutex_unlock(&pool->start_lock);
}

void jdi_pool_release_threads(jd_pool *pool)
{
    if (AO_load_acquire(&pool->start_tried))
        return;
    AO_store(&pool->withheld, false);
    jdi_pool_start_threads(pool);
    if (jdi_jobs_startable(&pool->jobs, &pool->grays))
        jdi_pool_produce(pool, pool->config.most_awake);
}

void jdi_pool_resize(jd_pool *pool, unsigned wanted)
{
    struct jdi_step step;
    jd_pool_park(pool);
    pthread_mutex_lock(&pool->start_lock);
    APPLY(pool, step, jdi_word_set_workers(word, JDI_MIN(wanted, pool->thread_count)));
    AO_store(&pool->wanted, wanted);
    AO_store(&pool->start_tried, wanted <= pool->thread_count);
    pthread_mutex_unlock(&pool->start_lock);
    jd_pool_unpark(pool);
}

void jdi_pool_end_threads(jd_pool *pool)
{
    struct jdi_step step;
    pthread_mutex_lock(&pool->start_lock); /* after a resize, a worker may be starting others */
    AO_store(&pool->start_tried, true);
    pthread_mutex_unlock(&pool->start_lock);
    APPLY(pool, step, jdi_word_set_workers(word, pool->thread_count));
    APPLY(pool, step, jdi_word_shutdown(word));
    for (unsigned i = 0; i < pool->thread_count; i++)
        jdi_thread_join(pool->workers[i].thread);
}

void jdi_pool_after_fork(jd_pool *pool)
{
    pool->word = (jdi_word){.state = JDI_NOT_WORKING}.bits;
    pool->thread_count = 0;
    pool->start_tried = false;
    pool->progress = (struct jdi_event){0};
    jdi_pool_threads_init(pool);
    jdi_jobs_init(&pool->jobs);
}

void jdi_pool_produce(jd_pool *pool, unsigned wanted)
{
    bool started = AO_load_acquire(&pool->start_tried); /* first, so that the swap counts them */
    struct jdi_step step;
    APPLY(pool, step, jdi_word_produce(word, wanted, pool->config.most_awake));
    /* Starting threads calls malloc, so in a pause it is left to jd_pool_unpark. */
    if (!started && step.word.state != JDI_NURSERY_COLLECTION) {
        jdi_pool_start_threads(pool);
        APPLY(pool, step, jdi_word_produce(word, wanted, pool->config.most_awake));
    }
    jdi_event_signal(&pool->progress);
}

void jdi_pool_await_rest(jd_pool *pool)
{
    struct jdi_step step;
    pthread_mutex_lock(&pool->join_lock);
    do {
        APPLY(pool, step, jdi_word_join(word));
        if (step.wait)
            jdi_condition_wait(&pool->joined, &pool->join_lock);
    } while (step.wait);
    pthread_mutex_unlock(&pool->join_lock);
}

/* A token is counted just before it is posted. One that is on its way can be left to a worker,
 * unless that may be in a long slice. */
static void await_parking(jd_pool *pool)
{
    struct jdi_step step;
    for (;;) {
        if (jdi_semaphore_try_take(&pool->waiting))
            APPLY(pool, step, jdi_word_retract(word));
        else if (AO_load(&pool->overrunning) && jdi_pool_word(pool).num_posted)
            jdi_yield();
        else
            break;
    }
    jdi_semaphore_take(&pool->done, JDI_SPIN_NS);
}

void jd_pool_park(jd_pool *pool)
{
    if (jd_pool_on_worker(pool) || jdi_pool_word(pool).state == JDI_NURSERY_COLLECTION)
        jdi_die("jd_pool_park: called on a worker, or while the pool is parked");
    struct jdi_step step;
    APPLY(pool, step, jdi_word_park(word));
    if (step.wait)
        await_parking(pool);
}

void jd_pool_lend(jd_pool *pool, unsigned count, void (*task)(void *), void *argument)
{
    if (jdi_pool_word(pool).state != JDI_NURSERY_COLLECTION || pool->recall_waits)
        jdi_die("jd_pool_lend: the pool is not parked, or its workers were not recalled");
    pool->task = task;
    pool->task_argument = argument;
    struct jdi_step step;
    APPLY(pool, step, jdi_word_lend(word, count));
    pool->recall_waits = step.wait;
}

void jd_pool_recall(jd_pool *pool)
{
    if (pool->recall_waits)
        await_parking(pool);
    pool->recall_waits = false;
}

void jd_pool_unpark(jd_pool *pool)
{
    if (jdi_pool_word(pool).state != JDI_NURSERY_COLLECTION)
        jdi_die("jd_pool_unpark: the pool is not parked");
    jd_pool_recall(pool);
    bool lent = pool->task != NULL;
    pool->task = NULL;
    bool pending = jdi_jobs_startable(&pool->jobs, &pool->grays);
    struct jdi_step step;
    APPLY(pool, step, jdi_word_unpark(word, pending, pool->config.most_awake));
    /* Work that came before any thread had started. A task is gone, but the next will want them. */
    if (lent && step.word.workers == 0)
        jdi_pool_start_threads(pool);
    if (step.word.workers == 0 && jdi_jobs_startable(&pool->jobs, &pool->grays))
        jdi_pool_produce(pool, pool->config.most_awake);
    else
        jdi_event_signal(&pool->progress); /* the pause may have published work, or done the last */
}
