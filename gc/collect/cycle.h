/* Major cycles, which mark and sweep the old objects beside the program. */
#ifndef JDI_CYCLE_H
#define JDI_CYCLE_H

#include "collect/heap.h"
#include "collect/paging.h"
#include "observe/observer.h"
#include "os/check.h"
#include "os/memory.h"
#include "os/sync.h"
#include "policy/policy.h"

enum { JDI_TWIN_JOBS = 16 }; /* a job runs on one thread, so work that all can share has several */

/* Unless a field is atomic, it belongs to pauses and barrier jobs, which exclude each other. */
struct jdi_cycle {
    AO_t stage;     /* atomic; completed cycles * JDI_PHASES + the phase */
    AO_t wanted;    /* atomic; cycles start until this many have */
    AO_t shrinking; /* atomic; up to this cycle, the goal follows the live size down at once */
    AO_t undivided; /* atomic; the cycle that has to be one whole pause, or 0 */
    AO_t hinted;   /* atomic; up to this cycle, the program has asked the controller to see to it */
    AO_t cause;    /* atomic; static text: who raised `wanted` last */
    AO_t ran_dry;  /* atomic; marking waits for a pause */
    AO_t voided;   /* atomic; the number of one that the client has made keep everything */
    AO_t deferred; /* atomic; of the latest in which the client left garbage to the next */

    /* For assists. Set by the pause that starts the cycle. */
    size_t start_pressure, expected_scan;

    size_t last_scanned_bytes; /* by the latest cycle to have marked */
    uint64_t paused_before_ns; /* the total when this one began */
    unsigned failed_finishes;
    bool whole; /* one pause marked all of it */
    size_t marked_old_bytes, start_external, rescan_cursor;
    uint64_t worker_ns, assist_ns, lost_ns, running_ns; /* totals, when the previous one ended */
    struct jdi_cycle_facts facts;

    pthread_mutex_t held_lock; /* a leaf; guards `held` */
    struct jdi_vector held;    /* of offsets: marked objects that only a pause may trace */
    AO_t needs_pause;          /* atomic; one was met since the last pause that traced them */

    AO_t unreleased; /* atomic; a list that outside.c keeps */

    jd_job root_jobs[JDI_TWIN_JOBS], dry_job, clear_jobs[3], sweep_jobs[JDI_TWIN_JOBS + 1];
    struct jdi_paging paging;

    /* All atomic. */
    _Alignas(JDI_CACHE_LINE) AO_t scanned_bytes; /* in this cycle */
    AO_t progress;                   /* of all cycles, as the bytes it equals scanning */
    AO_t worker_bytes, assist_bytes; /* scanned outside pauses, ever */
    AO_t floating_bytes; /* became old while it marked, and so kept whether dead or alive */
    AO_t sweep_cursor, died_bytes, stranded_bytes, revived_bytes;
};

static inline enum jdi_phase jdi_phase(const jd_heap *heap)
{
    return (enum jdi_phase)(AO_load_acquire(&heap->cycle->stage) % JDI_PHASES);
}

/* Acquire: pairs with the release that ends a phase. */
static inline size_t jdi_cycles_done(const jd_heap *heap)
{
    return AO_load_acquire(&heap->cycle->stage) / JDI_PHASES;
}

static inline size_t jdi_cycles_started(const jd_heap *heap)
{
    return (AO_load_acquire(&heap->cycle->stage) + JDI_PHASES - 1) / JDI_PHASES;
}

static inline bool jdi_cycle_is_wanted(const jd_heap *heap)
{
    return jdi_cycles_done(heap) < AO_load(&heap->cycle->wanted);
}

/* cycle.c */
void jdi_cycle_init(jd_heap *heap);
void jdi_cycle_begin(jd_heap *heap); /* these three in a pause */
/* True if that ended the marking. Its time counts from `since`. */
bool jdi_cycle_try_finish(jd_heap *heap, uint64_t since);
void jdi_cycle_end_marking(jd_heap *heap);
void jdi_cycle_mark_slice(jd_worker *worker, jd_gray *gray, size_t limit); /* the pool's `drain` */
void jdi_cycle_hold(jd_heap *heap, size_t object); /* leaves its scan to a pause */

/* await.c: asking for a cycle, and seeing one through. Requests return the number of a cycle that
 * has yet to start. */
void jdi_cycle_want(jd_heap *heap, size_t number, const char *cause);
size_t jdi_cycle_request(jd_heap *heap, const char *cause);
size_t jdi_cycle_request_shrinking(jd_heap *heap, const char *cause);

/* One slice of the cycle's work on this thread; false if none could be had. */
bool jdi_assist(jd_heap *heap);

/* Blocks until the pool's `progress` event differs from `seen`, or until the deadline. */
void jdi_cycle_wait(jd_thread *thread, unsigned seen, uint64_t deadline);

/* One step towards the end of cycle `number`. False if the controller's patience ran out, or if the
 * cycle is `automatic` and the program forbids that. */
bool jdi_cycle_step(jd_thread *thread, size_t number, bool automatic);
void jdi_cycle_await(jd_thread *thread, size_t number);

/* Asks for a cycle that the program has not, and awaits it for as long as that is allowed. */
void jdi_cycle_run_automatic(jd_thread *thread, const char *cause);

#endif
