/* An attached thread, and the world of all of a heap's threads. */
#ifndef JDI_THREAD_H
#define JDI_THREAD_H

#include "heap/allocator.h"
#include "mutator/stacks.h"
#include "os/table.h"
#include "workers/gray.h"

enum jdi_thread_state {
    JDI_RUNNING, /* may touch references; a pause waits for it */
    JDI_BLOCKED, /* inside jd_blocking, or after jd_leave */
    JDI_PARKED,  /* waits for a pause to end */
};

enum { JDI_LISTED_STORES = 128 };

struct jd_thread {
    jd_abi_thread abi; /* first: the inline functions cast to it */

    /* Constant while attached. */
    jd_heap *heap;
    struct jdi_world *world;
    struct jdi_space *space;
    void *client; /* what libgc.so.1 keeps for it, or NULL */

    AO_t state;                 /* atomic; see world.c */
    AO_t vacant;                /* atomic; it was left, and is no system thread's */
    AO_t queued;                /* atomic; it is blocked only to wait for the world's lock */
    jd_thread *next, *previous; /* under the world's lock */
    bool warned;                /* likewise: it was reported for holding a pause up */
    jd_thread *next_attachment; /* the same thread's record in another heap */

    /* The thread's own while it runs, and a pause's otherwise. */
    pthread_t id;
    int tid;
    struct jdi_stacks stacks;
    AO_t ignored_stops; /* bits of `stopping` that do not stop it just now */
    struct jdi_stack log;
    size_t barrier_calls;     /* ever; the world hears of them in batches */
    size_t calls_at_pause;    /* that figure, as of the last pause */
    struct jdi_table changed; /* the objects that jd_changed has put into the log */
    size_t claimed, credit;   /* bytes of the nursery since the last pause, and of those unopened */
    size_t old_bytes;         /* in objects that were born old since then */
    size_t debt;              /* work that it owes the major cycle; see gc/policy/allocation.c */
    size_t external_bytes;    /* that it has added, and not yet been paced for */
    size_t finalizers;        /* that it has registered since the last pause */
    size_t unstressed;        /* allocations since its last pause for stress-every */
    uintptr_t free_handles;   /* a list; see gc/api/roots.c */
    size_t free_handle_count;
    bool blocked_poked; /* it blocked before the safepoint that it had sent to the pacer */
    bool stalled;       /* the collector is keeping it from its own work */
    jd_abi_store stores[JDI_LISTED_STORES]; /* that inline code has listed; see log.c */
    struct jdi_allocator allocator;
};

enum { JDI_SPARE_RECORDS = 16 };

struct jdi_world {
    /* Held by a pause from before it parks the workers until it has ended, and to change the list.
     * A running thread never waits for it except through jdi_world_lock. */
    pthread_mutex_t lock;
    jd_thread *threads;
    AO_t thread_count;       /* may be read without the lock */
    unsigned queued_threads; /* that the latest stop found waiting for the lock */
    size_t barrier_bytes;    /* every thread's abi.heap_bytes */

    /* Atomic; zeroed records, or 0. Mapping a new one costs as much as starting a thread. */
    AO_t spares[JDI_SPARE_RECORDS];

    /* Constant. */
    jd_thread *heir; /* a record that never allocates, and takes over from threads that detach */
    struct jdi_grays *logs;      /* where logs go, and come from */
    void (*help)(void *context); /* what a parked thread does when asked */
    void *context;
    void (*interrupt)(jd_thread *thread); /* for threads that do not poll; may be NULL */
    /* Around each wait in which such a thread counts as stopped; may be NULL. Calls nest. */
    void (*hold_signals)(bool held);
    struct jdi_observer *observer;
    unsigned cpus;

    _Alignas(JDI_CACHE_LINE) AO_t stopping; /* atomic; 1 in a pause; changed under the lock */
    AO_t spin_ns;                           /* atomic; 0 when threads outnumber CPUs */
    struct jdi_event arrived;               /* a thread has stopped running */
    struct jdi_event called;                /* help is wanted, or the pause has ended */

    /* Bytes claimed for allocation, and the weight of logs and fibers. Past the limit, whoever adds
     * weight sends itself to the slow path at its next safepoint. */
    _Alignas(JDI_CACHE_LINE) AO_t nursery_used;
    AO_t nursery_limit;
    AO_t barrier_calls; /* since the last pause */
};

static inline bool jdi_thread_polled(const jd_thread *thread)
{
    return __atomic_load_n(&thread->abi.stop, __ATOMIC_RELAXED) != 0;
}

/* Sends the thread's next safepoint to the slow path, or stops doing so. */
static inline void jdi_thread_poke(jd_thread *thread, bool poked)
{
    __atomic_store_n(&thread->abi.stop, poked ? UINTPTR_MAX : 0, __ATOMIC_RELAXED);
}

static inline bool jdi_thread_running(const jd_thread *thread)
{
    return AO_load(&thread->state) == JDI_RUNNING;
}

/* thread.c. A new record is blocked, has no stack, and is in no list. */
jd_thread *jdi_thread_new(jd_heap *heap, struct jdi_world *world, struct jdi_space *space);
void jdi_thread_free(jd_thread *thread);
void jdi_world_free_spares(struct jdi_world *world);

/* Under the world's lock. Removing hands the thread's log and spans to the next pause. */
void jdi_world_add(struct jdi_world *world, jd_thread *thread);
void jdi_world_remove(struct jdi_world *world, jd_thread *thread);

/* While all threads are stopped: the barrier covers so much of the heap from now on. 0 is off. */
void jdi_world_set_barrier(struct jdi_world *world, size_t bytes);

/* Counts work for the next pause, as so many bytes of nursery. */
void jdi_thread_weigh(jd_thread *thread, size_t bytes);

/* Around a stretch in which the collector holds the thread up. Only the outermost is reported. */
uint64_t jdi_stall_begin(jd_thread *thread);
void jdi_stall_end(jd_thread *thread, enum jdi_stall cause, uint64_t begun);

/* world.c: what a thread does to itself. */
void jdi_thread_block(jd_thread *thread);   /* its stacks must be recorded */
void jdi_thread_unblock(jd_thread *thread); /* waits for a pause to end */
void jdi_thread_poll(jd_thread *thread);    /* the slow path of a safepoint */
void *jdi_blocking(jd_thread *thread, void *(*call)(void *), void *argument);
void *jdi_unblocked(jd_thread *thread, void *(*call)(void *), void *argument);
void jdi_world_lock(jd_thread *thread);

/* world.c: with the lock. `self` is the caller's record, or NULL. Returns how many threads were
 * running, the caller included. If `patience` (nanoseconds, or JDI_NEVER) runs out, they go on and
 * the result is 0. */
unsigned jdi_world_stop(struct jdi_world *world, jd_thread *self, uint64_t patience);
void jdi_world_resume(struct jdi_world *world);

#endif
