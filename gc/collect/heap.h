/* The heap object, and the calls between the files of this layer. */
#ifndef JDI_HEAP_H
#define JDI_HEAP_H

#include <stdio.h>

#include "collect/finalize.h"
#include "collect/mark.h"
#include "collect/options.h"
#include "collect/pacer.h"
#include "collect/weak.h"
#include "mutator/roots.h"
#include "mutator/thread.h"
#include "workers/pool.h"
#include "workers/team.h"

/* A major cycle. Only a pause leaves IDLE and MARKING; jobs leave the other two. */
enum jdi_phase {
    JDI_PHASE_IDLE,
    JDI_PHASE_MARKING,
    JDI_PHASE_CLEARING,
    JDI_PHASE_SWEEPING,
    JDI_PHASES
};

enum { JDI_SWEEP_JOBS = 16 };

/* Unless a field is atomic, it belongs to pauses and barrier jobs, which exclude each other. */
struct jdi_cycle {
    AO_t stage;         /* atomic; completed cycles * JDI_PHASES + the phase */
    AO_t wanted;        /* atomic; cycles start until this many have */
    AO_t shrinking;     /* atomic; up to this cycle, the goal follows the live size down at once */
    AO_t cause;         /* atomic; static text: who raised `wanted` last */
    AO_t ran_dry;       /* atomic; marking waits for a pause */
    AO_t goal, trigger; /* atomic; of jdi_heap_pressure */
    AO_t live_bytes;    /* atomic */
    AO_t min_heap;      /* atomic */

    /* For assists. Set by the pause that starts the cycle. */
    size_t start_pressure, expected_scan;

    bool hurried;     /* marking slows the program, so it is best got over with */
    uint64_t work_ns; /* of the last cycle, on all threads together */
    uint64_t finish_budget_ns;
    size_t marked_old_bytes, floating_bytes, start_external, rescan_cursor;
    uint64_t worker_ns, assist_ns, running_ns; /* the totals when the previous cycle ended */
    struct jdi_cycle_facts facts;

    pthread_mutex_t held_lock; /* a leaf; guards `held` */
    struct jdi_vector held;    /* of offsets: marked objects that only a pause may trace */
    AO_t needs_pause;          /* atomic; one was met since the last pause that traced them */

    jd_job root_job, dry_job, clear_jobs[3], sweep_jobs[JDI_SWEEP_JOBS + 1], trim_job;
    AO_t trimming; /* atomic; trim_job is queued */

    _Alignas(JDI_CACHE_LINE) AO_t scanned_bytes; /* atomic; in this cycle */
    AO_t worker_bytes, assist_bytes;             /* atomic; scanned outside pauses, ever */
    AO_t sweep_cursor, died_bytes;               /* atomic */
};

/* Lets a pause's leader look at a heap in which every reachable object is marked. */
typedef void jdi_inspect_fn(jd_heap *heap, void *argument);

/* The leader writes it before it opens the team. */
struct jdi_pause {
    bool active;    /* all threads are stopped */
    bool whole;     /* it marks the whole heap */
    bool finishing; /* it tries to end the marking */
    bool marked;    /* and has */
    bool wants_workers;
    unsigned stopped_threads;
    jdi_inspect_fn *inspect;
    void *argument;
    uint64_t roots_ns, trace_ns;                /* the leader's */
    uint64_t total_ns, verify_ns, last_end_ns;  /* over all pauses */
    size_t allocated_bytes, allocated_by_cycle; /* in all, and until the last cycle ended */
    struct jdi_nursery nursery;
    struct jdi_stack shaded[JDI_TEAM_MAX]; /* by rank: old objects met, for the workers */

    /* Atomic: members claim their tasks here. */
    _Alignas(JDI_CACHE_LINE) AO_t next_stack, next_root_part, next_settle;
    AO_t promoted_bytes;
};

/* A program without barriers or safepoints exchanges parts of a pause; see gc/libgc/. */
struct jdi_client {
    /* Calls pause(argument), which stops and resumes the threads. */
    void (*around)(void (*pause)(void *), void *argument);
    /* Before a pause: is it unknown which old objects were written since the last? */
    bool (*blind)(void);
    /* Does the program forbid collections now, or at least those that start by themselves? */
    bool (*held_back)(bool automatic);
    /* First in a pause: its roots, and the written objects unless the whole heap is marked. */
    void (*roots)(jd_tracer *tracer, bool whole);
    /* The same roots, later in that pause, for a visiting tracer. */
    void (*walk)(jd_tracer *tracer);
    /* The young trace has ended, and if `marked`, the major one. */
    void (*traced)(jd_tracer *tracer, bool marked);
    /* Last in a pause. May change the nursery's limit. */
    void (*settled)(const struct jdi_pause_facts *facts, size_t claimed_bytes);
    /* A cycle has ended, and the next has its goal. */
    void (*planned)(void);
    /* Before a fork, in place of stopping the threads: keeps them all out of the collector. */
    void (*hold_for_fork)(void);
    /* These blocks are about to be allocated in. */
    void (*taken)(size_t first, size_t count);
};

struct jdi_idle {
    AO_t stirred; /* atomic; the program did something since the controller last looked */
    AO_t busy;    /* atomic; and that was a pause: merely waking up and blocking again is idling */
    /* The controller's. */
    bool dirty; /* the program did something since the last idle collection */
    uint64_t started_ns, not_before_ns, backoff_ns;
    size_t held_before, held_after;
};

struct jd_heap {
    struct jdi_space space;
    struct jdi_world world;
    struct jdi_team team;
    struct jdi_pause pause;
    struct jdi_cycle cycle;
    struct jdi_roots roots;
    struct jdi_fibers fibers;
    struct jdi_weaks weaks;
    struct jdi_finalizers finalizers;
    struct jdi_idle idle;

    /* Constant. */
    struct jdi_options options;
    unsigned cpus;
    uint64_t created_ns;
    jd_pool *pool;
    jd_controller *controller;
    jd_thread *janitor; /* the controller's record: it has no stack and does not allocate */
    struct jdi_observer *observer;
    const struct jdi_client *client; /* or NULL */
    unsigned char *dangling;         /* under `verify`, a byte for each granule; see verify.c */
    jd_heap *next;                   /* in the process's list */

    FILE *snapshot_file;    /* for the `snapshot` option, until it is written */
    pid_t snapshot_process; /* the one that opened it */

    AO_t quantum;                  /* atomic; bytes of the nursery that a thread claims at once */
    AO_t starving;                 /* atomic; threads that wait for a whole cycle to make room */
    AO_t events;                   /* atomic; raised, and not yet announced */
    AO_t external, external_floor; /* atomic; the floor is the least since the last cycle began */

    pthread_mutex_t lock; /* a leaf; guards the rest */
    jd_exhausted_fn *exhausted;
    void *exhausted_data;
    void *handle_chunks;   /* a root */
    uintptr_t free_handle; /* the first of a list */
};

static inline enum jdi_phase jdi_phase(const jd_heap *heap)
{
    return (enum jdi_phase)(AO_load_acquire(&heap->cycle.stage) % JDI_PHASES);
}

/* Acquire: pairs with the release that ends a phase. */
static inline size_t jdi_cycles_done(const jd_heap *heap)
{
    return AO_load_acquire(&heap->cycle.stage) / JDI_PHASES;
}

static inline size_t jdi_cycles_started(const jd_heap *heap)
{
    return (AO_load_acquire(&heap->cycle.stage) + JDI_PHASES - 1) / JDI_PHASES;
}

static inline bool jdi_held_back(const jd_heap *heap, bool automatic)
{
    return heap->client && heap->client->held_back(automatic);
}

/* What the pacer steers: old objects, and the growth of external memory. */
static inline size_t jdi_heap_pressure(const jd_heap *heap)
{
    size_t external = AO_load(&heap->external), floor = AO_load(&heap->external_floor);
    return AO_load(&heap->space.old_bytes) + (external > floor ? external - floor : 0);
}

/* heap.c. NULL, with jd_last_error set, on failure. */
jd_heap *jdi_heap_new(const struct jdi_options *options, const struct jdi_client *client);
void jdi_heap_free(jd_heap *heap);
void jdi_heap_stats(jd_heap *heap, jd_stats *stats);
void jdi_heap_work_stats(jd_heap *heap, jd_stats *stats); /* adds worker_ns, assist_ns, steals */
bool jdi_heap_worker_stats(jd_heap *heap, unsigned worker, jd_worker_stats *stats);

/* Tells the listeners; in a pause, once that has ended. */
void jdi_heap_announce(jd_heap *heap, unsigned events);

/* alloc.c: the slow paths of allocation and of safepoints. The thread is running. */
void *jdi_alloc_cell(jd_thread *thread, jd_kind kind, unsigned size_class); /* not zeroed */
void *jdi_alloc_large(jd_thread *thread, jd_kind kind, size_t bytes);
void jdi_safepoint(jd_thread *thread);

/* pause.c */
struct jdi_pause_request {
    const char *cause;
    bool forced;       /* even if none is due any more once the lock is ours */
    bool frugal;       /* keep no empty spans ready */
    uint64_t patience; /* give up if a thread takes longer to stop; 0: never */
    jdi_inspect_fn *inspect;
    void *argument;
};

bool jdi_pause_due(const jd_heap *heap);

/* Waits for the world's lock. False if patience ran out. */
bool jdi_pause(jd_thread *thread, struct jdi_pause_request request);

/* For a caller that runs in no heap, attached or not. Patience is required, and also bounds the
 * wait for another pause. False with jd_last_error set, under the name of the cause. */
bool jdi_pause_from_outside(jd_heap *heap, struct jdi_pause_request request);

/* Leaves it to whoever has the lock already, unless the nursery is far past its limit. */
void jdi_pause_soon(jd_thread *thread);
void jdi_nursery_resize(jd_heap *heap, size_t bytes);

/* minor.c: the work of a pause, with all threads stopped. */
void jdi_minor_collect(jd_heap *heap, struct jdi_pause_facts *facts);
void jdi_minor_help(void *heap);         /* joins it, if it is open and has room */
void jdi_minor_drain(jd_tracer *tracer); /* for the leader, once the team has closed */
void jdi_shade_roots(jd_heap *heap);

/* cycle.c */
void jdi_cycle_init(jd_heap *heap);
bool jdi_cycle_due(const jd_heap *heap, size_t more_bytes);
void jdi_cycle_begin(jd_heap *heap);      /* these three in a pause */
bool jdi_cycle_try_finish(jd_heap *heap); /* true if that ended the marking */
void jdi_cycle_end_marking(jd_heap *heap);
void jdi_cycle_trim(jd_heap *heap, size_t keep_bytes);

/* assist.c: what the program's threads do for a cycle. */
size_t jdi_cycle_request(jd_heap *heap, const char *cause); /* the number of one yet to start */
size_t jdi_cycle_request_shrinking(jd_heap *heap, const char *cause);

/* One step towards the end of cycle `number`; false if patience ran out. */
bool jdi_cycle_step(jd_thread *thread, size_t number, uint64_t patience);
void jdi_cycle_await(jd_thread *thread, size_t number);
void jdi_assist_for(jd_thread *thread, size_t bytes); /* as much as allocating them calls for */
bool jdi_assist(jd_heap *heap);

/* A thread may add external memory far faster than it allocates, and where it cannot stop. Past the
 * goal it pays for that with short steps of the cycle, at its next safepoints. */
void jdi_overdraft_add(jd_thread *thread, size_t external_bytes);
void jdi_overdraft_repay(jd_thread *thread);

/* idle.c: the controller's work. */
enum { JDI_ASK_FLUSH = 1, JDI_ASK_LIGHT = 2, JDI_ASK_HEAVY = 4 };
unsigned jdi_idle_serve(unsigned requests, void *heap);
void jdi_idle_stir(jd_heap *heap); /* the program is active; not in a pause */

/* verify.c: in a pause, after the young trace. Aborts if it finds a fault. */
void jdi_verify(jd_heap *heap, bool marked);

/* In a pause, for a visiting tracer. Leaves out the stacks of `skipped`. */
void jdi_walk_roots(jd_heap *heap, jd_tracer *tracer, const jd_thread *skipped);

#endif
