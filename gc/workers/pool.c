/* What workers and assisting threads do: drain gray stacks and run jobs, in short slices. */
#include "workers/pool.h"

enum {
    MOST_WORKERS = 255,
    DEFAULT_SEATS = 4,
    SLICE_ENTRIES = 2048, /* some 20 microseconds of marking: the longest that parking waits */
    ASSIST_SLICES = 4,    /* enough to outweigh taking a seat and publishing */
    WORKER_SLICES = 16,   /* about a turn */
};

#define TURN_NS (250 * JDI_MICROSECOND)
#define ASSIST_MOST_NS JDI_MILLISECOND /* even along a scattered list */

static _Thread_local const jd_pool *assisted_pool;

static size_t data_stride(const jd_pool *pool)
{
    return jdi_round_up(pool->config.data_bytes + 1, JDI_CACHE_LINE);
}

static unsigned lane_count(const jd_pool *pool)
{
    return pool->config.workers + pool->config.seats;
}

jd_pool *jd_pool_create(const jd_pool_config *given, size_t bytes)
{
    jd_pool_config config = {0};
    if (given)
        jdi_copy_sized(&config, sizeof config, given, bytes);
    if (config.workers > MOST_WORKERS || config.seats > MOST_WORKERS ||
        config.data_bytes > JDI_GIB) {
        jdi_error("jd_pool_create: workers and seats go up to 255, and data_bytes to 1 GiB.");
        return NULL;
    }
    config.seats = config.seats ? config.seats : DEFAULT_SEATS;
    config.most_awake = config.most_awake ? config.most_awake : MOST_WORKERS;

    jd_pool *pool = jdi_map(sizeof *pool);
    if (pool) {
        pool->config = config;
        pool->wanted = config.workers;
        pool->grays.check = config.check;
        pool->grays.context = config.context;
        jdi_jobs_init(&pool->jobs);
        jdi_pool_threads_init(pool);
        pool->workers = jdi_map(lane_count(pool) * sizeof *pool->workers);
        pool->data = jdi_map(lane_count(pool) * data_stride(pool));
    }
    if (!pool || !pool->workers || !pool->data || !jdi_grays_init(&pool->grays, lane_count(pool))) {
        jd_pool_destroy(pool);
        jdi_error("jd_pool_create: the system refused memory for the workers.");
        return NULL;
    }
    for (unsigned i = 0; i < lane_count(pool); i++) {
        pool->workers[i].pool = pool;
        pool->workers[i].lane = &pool->grays.lanes[i];
        pool->workers[i].data = pool->data + i * data_stride(pool);
    }
    return pool;
}

void jd_pool_destroy(jd_pool *pool)
{
    if (!pool)
        return;
    jd_pool_stop(pool);
    if (jdi_pool_word(pool).state == JDI_NURSERY_COLLECTION)
        jd_pool_unpark(pool);
    jd_pool_drain(pool);
    jdi_pool_end_threads(pool);
    jd_pool_reset(pool);
    jdi_grays_destroy(&pool->grays);
    jdi_unmap(pool->data, lane_count(pool) * data_stride(pool));
    jdi_unmap(pool->workers, lane_count(pool) * sizeof *pool->workers);
    jdi_unmap(pool, sizeof *pool);
}

void *jd_worker_context(const jd_worker *worker)
{
    return worker->pool->config.context;
}

void *jd_worker_data(jd_worker *worker)
{
    return worker->data;
}

jd_gray *jd_worker_gray(jd_worker *worker)
{
    if (!worker->pool->config.drain)
        jdi_die("jd_worker_gray: the pool has no drain function");
    return &worker->lane->stack.gray;
}

static void wake_another(jd_worker *worker)
{
    jdi_pool_produce(worker->pool, 1);
}

static bool may_go_on(const jd_worker *worker)
{
    jdi_word word = jdi_pool_word(worker->pool);
    return word.state == JDI_WORKING && !word.shutdown && !worker->aside;
}

static bool is_seat(const jd_worker *worker)
{
    return worker >= worker->pool->workers + worker->pool->config.workers;
}

/* Drains for a few slices, and publishes what is left. */
static bool drain(jd_worker *worker)
{
    jd_pool *pool = worker->pool;
    bool seat = is_seat(worker);
    size_t slices = seat ? ASSIST_SLICES : WORKER_SLICES;
    struct jdi_grays *grays = &pool->grays;
    if (!jdi_grays_on_offer(grays) || !jdi_jobs_begin_draining(&pool->jobs))
        return false;

    uint64_t start = jdi_observer_tracing(grays->observer) ? jdi_now() : 0;
    size_t done = 0;
    for (; done < slices && !AO_load(&pool->jobs.stopped); done++) {
        bool takes = jdi_stack_empty(&worker->lane->stack);
        if ((!seat && !may_go_on(worker)) || !jdi_lane_fill(grays, worker->lane))
            break;
        if (jdi_lane_share(grays, worker->lane) || (takes && jdi_grays_on_offer(grays)))
            wake_another(worker);
        pool->config.drain(worker, jd_worker_gray(worker), SLICE_ENTRIES);
    }
    jdi_grays_publish(grays, &worker->lane->stack);
    if (start && done)
        jdi_observe(grays->observer, JDI_MARKING, start, jdi_now(), done);
    JDI_DELICATE();
    jdi_jobs_end_draining(&pool->jobs);
    return done > 0;
}

static bool run_job(jd_worker *worker)
{
    jd_pool *pool = worker->pool;
    bool ran = jdi_jobs_run(&pool->jobs, &pool->grays, worker->lane, worker, wake_another);
    jdi_count(&worker->jobs_run, ran);
    return ran;
}

static bool work_once(jd_worker *worker)
{
    jd_pool *pool = worker->pool;
    if (!AO_load(&worker->initialised)) {
        if (pool->config.init)
            pool->config.init(worker);
        AO_store_release(&worker->initialised, true); /* pairs with jd_pool_reset */
    }
    uint64_t start = jdi_now();
    bool worked = drain(worker) || run_job(worker);
    uint64_t spent = worked ? jdi_now() - start : 0;
    jdi_count(&worker->busy_ns, spent);
    if (spent > ASSIST_MOST_NS && is_seat(worker))
        AO_fetch_and_add(&pool->lost_ns, spent - ASSIST_MOST_NS);
    return worked;
}

static bool move_errand(jd_pool *pool, AO_t from, AO_t to)
{
    return AO_load(&pool->errand_state) == from &&
           AO_compare_and_swap_full(&pool->errand_state, from, to);
}

void jdi_pool_ask_errand(jd_pool *pool)
{
    if (move_errand(pool, JDI_ERRAND_IDLE, JDI_ERRAND_ASKED))
        jdi_pool_produce(pool, 1);
}

/* [produced]: a worker that comes back from overrunning produces. */
static void run_errand(jd_worker *worker)
{
    jd_pool *pool = worker->pool;
    if (!move_errand(pool, JDI_ERRAND_ASKED, JDI_ERRAND_RUNNING))
        return;
    jdi_worker_overrun(worker);
    bool more = pool->errand(pool->config.context);
    move_errand(pool, JDI_ERRAND_RUNNING, more ? JDI_ERRAND_ASKED : JDI_ERRAND_IDLE);
}

void jdi_worker_work(jd_worker *worker)
{
    uint64_t start = jdi_now();
    for (bool worked = true; worked && may_go_on(worker);) {
        size_t jobs_run = AO_load(&worker->jobs_run);
        worked = work_once(worker);
        if (AO_load(&worker->jobs_run) == jobs_run)
            run_errand(worker);
        if (worked && jdi_now() - start >= TURN_NS && may_go_on(worker))
            jdi_worker_step_aside(worker);
    }
}

bool jd_pool_assist(jd_pool *pool)
{
    if (assisted_pool == pool ||
        (!AO_load(&pool->jobs.unfinished) && !jdi_grays_on_offer(&pool->grays)))
        return false;
    jd_worker *seat = pool->workers + pool->config.workers, *end = seat + pool->config.seats;
    /* Acquire and release hand the seat's lane and data from one thread to the next. */
    while (seat < end && !AO_compare_and_swap_acquire(&seat->in_use, false, true))
        seat++;
    if (seat == end)
        return false;

    const jd_pool *outer = assisted_pool;
    assisted_pool = pool;
    bool worked = work_once(seat);
    assisted_pool = outer;
    AO_store_release(&seat->in_use, false);

    /* [produced]. Even a try that found nothing may have held back a barrier job or a thief. */
    if (jdi_jobs_startable(&pool->jobs, &pool->grays))
        jdi_pool_produce(pool, pool->config.most_awake);
    else if (worked || !jd_pool_has_work(pool))
        jdi_event_signal(&pool->progress);
    return worked;
}

int jd_pool_push(jd_pool *pool, const uintptr_t *entries, size_t count)
{
    if (!pool->config.drain)
        return jdi_error("jd_pool_push: the pool has no drain function.");
    struct jdi_stack stack = {.supply = &pool->grays.supply};
    for (size_t i = 0; i < count; i++) {
        if (jd_gray_push(&stack.gray, entries[i]))
            continue;
        for (uintptr_t entry; jd_gray_pop(&stack.gray, &entry);)
            continue;
        jdi_stack_take(&stack);
        jdi_pool_produce(pool, 1); /* [produced]: a thief may have lacked one of these sections */
        return jdi_error("jd_pool_push: the system refused memory for %zu entries.", count);
    }
    if (jdi_grays_publish(&pool->grays, &stack))
        jdi_pool_produce(pool, 1);
    return 0;
}

void jd_pool_enqueue(jd_pool *pool, jd_job *jobs, size_t count)
{
    if (count == 0)
        return;
    jdi_jobs_add(&pool->jobs, jobs, count);
    jdi_pool_produce(pool, (unsigned)JDI_MIN(count, MOST_WORKERS));
}

static bool inside_work(const jd_pool *pool)
{
    return jd_pool_on_worker(pool) || assisted_pool == pool;
}

int jd_pool_join(jd_pool *pool)
{
    if (inside_work(pool))
        return jdi_error("jd_pool_join: called from the pool's own work, which it would wait for.");
    for (;;) {
        unsigned seen = jdi_event_read(&pool->progress);
        jdi_pool_await_rest(pool);
        if (AO_load(&pool->jobs.stopped) || !jd_pool_has_work(pool))
            return jdi_jobs_failure(&pool->jobs);
        /* What is left has no worker to do it, or is with a thread that assists. */
        if (jdi_pool_word(pool).workers > 0 || !jd_pool_assist(pool))
            jdi_event_wait(&pool->progress, seen, 0, JDI_NEVER);
    }
}

bool jd_pool_has_work(jd_pool *pool)
{
    return jdi_jobs_remain(&pool->jobs, &pool->grays);
}

void jd_pool_stop(jd_pool *pool)
{
    jdi_jobs_stop(&pool->jobs, !inside_work(pool));
    jdi_event_signal(&pool->progress);
}

void jd_pool_go(jd_pool *pool)
{
    jdi_jobs_go(&pool->jobs);
    if (jd_pool_has_work(pool))
        jdi_pool_produce(pool, pool->config.most_awake);
}

size_t jd_pool_drain(jd_pool *pool)
{
    size_t count = jdi_jobs_cancel(&pool->jobs);
    jdi_event_signal(&pool->progress);
    return count;
}

void jd_pool_reset(jd_pool *pool)
{
    for (unsigned i = 0; pool->workers && pool->config.reset && i < lane_count(pool); i++)
        if (AO_load_acquire(&pool->workers[i].initialised))
            pool->config.reset(&pool->workers[i]);
}

int jd_pool_stats(jd_pool *pool, unsigned index, jd_worker_stats *stats, size_t bytes)
{
    if (index >= lane_count(pool))
        return jdi_error("jd_pool_stats: there is no worker or seat %u.", index);
    const jd_worker *worker = &pool->workers[index];
    jd_worker_stats all = {
        .taken_from_self = AO_load(&worker->lane->taken_from_self),
        .stolen = AO_load(&worker->lane->stolen),
        .sleeps = AO_load(&worker->sleeps),
        .jobs_run = AO_load(&worker->jobs_run),
        .busy_ns = AO_load(&worker->busy_ns),
    };
    jdi_copy_sized(stats, bytes, &all, sizeof all);
    return 0;
}
