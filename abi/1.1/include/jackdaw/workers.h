/* Jackdaw's worker threads, for a runtime that has a collector of its own: a pool that drains
 * stealable gray stacks and runs jobs, a controller thread, and a tree barrier.
 *
 * A call that fails returns NULL or -1 and leaves a sentence in jd_last_error. The child of a fork
 * must not use its parent's pools and controllers; it may make its own. */
#ifndef JACKDAW_WORKERS_H
#define JACKDAW_WORKERS_H

#include <jackdaw.h>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct jd_pool jd_pool;
typedef struct jd_worker jd_worker; /* a pool thread, or the seat of a thread that assists */
typedef struct jd_controller jd_controller;
typedef struct jd_barrier jd_barrier;

/* ---- Gray stacks. An entry is any word. ---- */

/* A worker's private stack. The fields belong to the inline functions below. */
typedef struct jd_gray {
    uintptr_t *top, *floor, *ceiling;
} jd_gray;

/* Inline, and exported too. Pushing fails only when memory for the stack is refused. */
JD_API bool jd_gray_push(jd_gray *gray, uintptr_t entry);
JD_API bool jd_gray_pop(jd_gray *gray, uintptr_t *entry);

/* ---- The pool ---- */

/* Zero it, then set what you need. Later releases add fields at the end. */
typedef struct jd_pool_config {
    unsigned workers;    /* 0 to 255; they start when there is first work for them */
    unsigned most_awake; /* how many work at once; 0: all */
    unsigned seats;      /* how many other threads can assist at once, up to 255; 0: four */

    /* Pops and processes up to `limit` entries, and may push more. Pauses wait for it. */
    void (*drain)(jd_worker *worker, jd_gray *gray, size_t limit);

    /* Each worker and seat has `data_bytes` of zeroed data. `init` runs on the thread that first
     * uses it; `reset` runs on the caller of jd_pool_reset and of jd_pool_destroy. */
    size_t data_bytes;
    void (*init)(jd_worker *worker);
    void (*reset)(jd_worker *worker);

    /* Debug builds of the library abort if this rejects an entry that changes hands. */
    bool (*check)(void *context, uintptr_t entry);
    void *context;
} jd_pool_config;

/* Pass sizeof *config as `bytes`. */
JD_API jd_pool *jd_pool_create(const jd_pool_config *config, size_t bytes);

/* Lets running slices finish, cancels the queued jobs, and ends the threads. A job that their
 * `cancelled` hooks queue is dropped without a call. */
JD_API void jd_pool_destroy(jd_pool *pool);

JD_API void *jd_worker_context(const jd_worker *worker);
JD_API void *jd_worker_data(jd_worker *worker);
JD_API jd_gray *jd_worker_gray(jd_worker *worker); /* for jobs that push entries */

/* Hands gray entries to the workers. On failure none was taken. */
JD_API int jd_pool_push(jd_pool *pool, const uintptr_t *entries, size_t count);

/* Does one short slice of the pool's work on this thread; false if none could be had. */
JD_API bool jd_pool_assist(jd_pool *pool);

/* Waits until no work can run, and does it here if there are no worker threads. Returns 0, or the
 * first failed job's status since jd_pool_go. From a job or `drain`, it fails with -1. In a parked
 * pool it waits for jd_pool_unpark, so the thread that has parked it must not call it. */
JD_API int jd_pool_join(jd_pool *pool);

JD_API bool jd_pool_has_work(jd_pool *pool);
JD_API bool jd_pool_on_worker(const jd_pool *pool); /* is the caller one of its threads? */

/* Calls the reset hook for all data in use. No work may be running. */
JD_API void jd_pool_reset(jd_pool *pool);

/* Index `workers` and those after it are the seats. Fails past the last. */
JD_API int jd_pool_stats(jd_pool *pool, unsigned index, jd_worker_stats *stats, size_t bytes);

/* A nursery collection: returns once every worker has parked, and they stay so until
 * jd_pool_unpark. One thread at a time asks for it. Threads that assist are not held back. */
JD_API void jd_pool_park(jd_pool *pool);
JD_API void jd_pool_unpark(jd_pool *pool);

/* While parked: offers task(argument) to up to `count` workers. jd_pool_recall withdraws the
 * offers that none has taken up, and waits for the tasks that have begun. Threads that have yet to
 * start do so in jd_pool_unpark, and so miss the first offer. */
JD_API void jd_pool_lend(jd_pool *pool, unsigned count, void (*task)(void *), void *argument);
JD_API void jd_pool_recall(jd_pool *pool);

/* ---- Jobs: first in, first out ---- */

#define JD_JOB_DONE 0
#define JD_JOB_AGAIN 1 /* another slice is needed; the job keeps its place */

/* The owner keeps the memory until the job has ended or been cancelled. `run` may free it, or
 * queue it anew, unless it returns JD_JOB_AGAIN. */
typedef struct jd_job jd_job;
struct jd_job {
    int (*run)(jd_job *job, jd_worker *worker); /* one short slice; negative means failure */
    void (*cancelled)(jd_job *job);             /* may be NULL */
    void *data;
    /* Each slice of a barrier job starts when all earlier jobs have ended and no gray entry
     * exists. It runs alone, and later jobs wait for its end. */
    bool barrier;
    jd_job *next; /* the last two are the pool's */
    uint64_t place;
};

/* Queues an array of jobs with one wake-up. Jobs may call it. */
JD_API void jd_pool_enqueue(jd_pool *pool, jd_job *jobs, size_t count);

/* Stop starts no more slices and, unless a job calls it, waits for those that are running. Go
 * resumes and forgets the first failure. Drain cancels the queued jobs and returns their number;
 * a job whose slice is running is cancelled if it asks for another. */
JD_API void jd_pool_stop(jd_pool *pool);
JD_API void jd_pool_go(jd_pool *pool);
JD_API size_t jd_pool_drain(jd_pool *pool);

/* ---- The controller: one background thread, started by the first request ---- */

/* Serves a mask of requests, and returns those to which it escalates (a heavy collection after a
 * light one that freed too little), or 0. */
typedef unsigned jd_serve_fn(unsigned requests, void *data);

JD_API jd_controller *jd_controller_create(jd_serve_fn *serve, void *data);

/* Waits for the request being served, and drops the rest. Not from the controller's thread. */
JD_API void jd_controller_destroy(jd_controller *controller);

/* Equal requests that are still waiting become one. These three fail if the thread cannot start;
 * the request then waits for a later call that starts it. */
JD_API int jd_controller_request(jd_controller *controller, unsigned requests);

/* Raises the requests after a delay. There is one timer: the earliest deadline raises them all. */
JD_API int jd_controller_request_after(jd_controller *controller, unsigned requests,
                                       uint64_t delay_ns);

/* Has the controller's thread call the listeners of these events. */
JD_API int jd_controller_announce(jd_controller *controller, unsigned events);

/* At most 64 listeners. None is called after its removal returns. */
JD_API int jd_controller_listen(jd_controller *controller, unsigned events,
                                jd_listener_fn *listener, void *data);
JD_API int jd_controller_unlisten(jd_controller *controller, jd_listener_fn *listener, void *data);

/* ---- The tree barrier ---- */

JD_API jd_barrier *jd_barrier_create(unsigned most_members); /* 1 to 65536 */
JD_API void jd_barrier_destroy(jd_barrier *barrier);         /* once every wait has returned */

/* Returns when ranks 0 to members - 1 have all called it. `members` may change once every call of
 * the previous meeting has returned. */
JD_API void jd_barrier_wait(jd_barrier *barrier, unsigned rank, unsigned members);

/* ---- Inline fast paths; programs do not use the jd_abi_ names ---- */

JD_API bool jd_abi_gray_grow(jd_gray *gray);
JD_API bool jd_abi_gray_shrink(jd_gray *gray);

JD_INLINE bool jd_gray_push(jd_gray *gray, uintptr_t entry)
{
    if (__builtin_expect(gray->top == gray->ceiling, 0) && !jd_abi_gray_grow(gray))
        return false;
    *gray->top++ = entry;
    return true;
}

JD_INLINE bool jd_gray_pop(jd_gray *gray, uintptr_t *entry)
{
    if (__builtin_expect(gray->top == gray->floor, 0) && !jd_abi_gray_shrink(gray))
        return false;
    *entry = *--gray->top;
    return true;
}

#ifdef __cplusplus
}
#endif

#endif
