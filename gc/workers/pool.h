/* The worker pool. threads.c drives the state word; pool.c does the work.
 *
 * [produced]: whoever makes work startable calls jdi_pool_produce afterwards, or is a worker that
 * looks again itself. So no work waits while all workers sleep, and nothing needs to poll. */
#ifndef JDI_POOL_H
#define JDI_POOL_H

#include "workers/jobs.h"
#include "workers/state.h"

struct jd_worker {
    _Alignas(JDI_CACHE_LINE) jd_pool *pool;
    struct jdi_lane *lane;
    void *data;
    AO_t in_use;      /* a seat is claimed by compare-and-swap */
    AO_t initialised; /* the init hook has run */
    pthread_t thread;
    bool aside;                     /* its thread's: the state word does not count it just now */
    bool overrunning;               /* likewise: and it is in the middle of a slice */
    AO_t sleeps, jobs_run, busy_ns; /* written by the thread that has it */
};

enum { JDI_ERRAND_IDLE, JDI_ERRAND_ASKED, JDI_ERRAND_RUNNING };

struct jd_pool {
    jd_pool_config config;
    jd_worker *workers; /* config.workers of them, then config.seats */
    char *data;
    struct jdi_grays grays;
    struct jdi_jobs jobs;

    /* For threads that would assist: signalled by every production, by unparking, and when the
     * last work ends. */
    _Alignas(JDI_CACHE_LINE) struct jdi_event progress;

    _Alignas(JDI_CACHE_LINE) unsigned word; /* a jdi_word; changes by compare-and-swap alone */
    struct jdi_semaphore waiting, done;
    AO_t overrunning; /* atomic; the workers that are */
    AO_t lost_ns;     /* atomic; of the seats' `busy_ns`, what they must have spent without a CPU */
    pthread_mutex_t join_lock;
    pthread_cond_t joined;

    pthread_mutex_t start_lock; /* guards the next two */
    unsigned thread_count;
    AO_t start_tried; /* may be read without the lock */
    AO_t wanted;      /* atomic; threads that may work, up to config.workers */
    AO_t withheld;    /* atomic; no thread starts while it is set */

    bool (*errand)(void *context); /* see jdi_pool_ask_errand; set before the first request */
    AO_t errand_state;             /* atomic */

    /* The requester's, during a nursery collection. */
    void (*task)(void *);
    void *task_argument;
    bool recall_waits;
};

static inline jdi_word jdi_pool_word(const jd_pool *pool)
{
    return (jdi_word){.bits = AO_int_load(&pool->word)}; /* a hint: transitions decide */
}

/* threads.c */
void jdi_pool_threads_init(jd_pool *pool);
void jdi_pool_start_threads(jd_pool *pool); /* once; calls malloc */

/* Starts them even if they were withheld, and wakes them for the work that has come meanwhile. */
void jdi_pool_release_threads(jd_pool *pool);
void jdi_pool_end_threads(jd_pool *pool);
void jdi_pool_produce(jd_pool *pool, unsigned wanted);
void jdi_pool_await_rest(jd_pool *pool);
void jdi_worker_step_aside(jd_worker *worker);

/* For the requester of pauses, between them. Threads that are no longer wanted stay asleep. */
void jdi_pool_resize(jd_pool *pool, unsigned wanted);

/* For a drain function on a worker thread, which finds that it cannot end its slice soon. Parking
 * no longer waits for that slice, which the caller must make safe beside a pause. Its entries so
 * far are offered to others. */
void jdi_worker_overrun(jd_worker *worker);

/* While parked: waits for such slices, and for the errand. */
void jdi_pool_await_overruns(jd_pool *pool);

/* In the child of a fork made while the pool was parked and nobody assisted or overran. It is
 * then no longer parked, and starts threads again when it next produces. */
void jdi_pool_after_fork(jd_pool *pool);

/* pool.c: works until nothing can start, the workers must park, or it steps aside. */
void jdi_worker_work(jd_worker *worker);

/* Has one worker thread call the errand until that returns false. It takes turns with draining, and
 * comes after any job that can start. It may take long: it overruns, and holds up no barrier job.
 */
void jdi_pool_ask_errand(jd_pool *pool);

#endif
