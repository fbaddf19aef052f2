/* A heap only names its parts. Each has a header of its own, so a file's includes show which of
 * them it may touch. */
#ifndef JDI_HEAP_H
#define JDI_HEAP_H

#include <jackdaw/workers.h>

#include "collect/options.h"

/* Constant once it is built. */
struct jd_heap {
    struct jdi_space *space;   /* heap/space.h */
    struct jdi_world *world;   /* mutator/thread.h */
    struct jdi_roots *roots;   /* mutator/roots.h */
    struct jdi_fibers *fibers; /* mutator/stacks.h */
    struct jdi_team *team;     /* workers/team.h */
    struct jdi_pause *pause;   /* collect/pause.h, and so on */
    struct jdi_cycle *cycle;
    struct jdi_pacer *pacer;
    struct jdi_shortage *shortage;
    struct jdi_weaks *weaks;
    struct jdi_finalizers *finalizers;
    struct jdi_idle *idle;
    struct jdi_long_traces *long_traces;
    const struct jdi_client *client;

    jd_pool *pool;
    jd_controller *controller;
    jd_thread
        *controller_thread; /* its record in the world: it has no stack and does not allocate */
    struct jdi_observer *observer;
    struct jdi_options options; /* as they were at first */
    struct jdi_watch *watch;    /* what gc/api/ keeps for it */
    unsigned cpus;
    size_t auto_max_heap;
    bool under_valgrind;
    bool checks_words; /* conservative ones: for Valgrind, or for `verify` to note if they dangle */
    uint64_t created_ns;

    /* Under `verify`; else NULL. A pause calls the first when every reachable object is marked. */
    void (*verify)(jd_heap *heap, bool marked);
    void (*verify_barrier)(jd_heap *heap); /* and this one first, under stress-every */
    unsigned char *dangling; /* a byte for each granule: a conservative word led to no object */
};

/* NULL, with jd_last_error set, on failure. */
jd_heap *jdi_heap_new(const struct jdi_options *options, const struct jdi_client *client);
void jdi_heap_free(jd_heap *heap);

/* With the world's lock, and not in a pause: adopts those options that may change. False, with
 * jd_last_error set and no change, if one asks for more than the heap was built for. */
bool jdi_heap_change(jd_heap *heap, const struct jdi_options *options);

/* A fork. The caller has the world's lock throughout, and `self` is its record or NULL. The child
 * inherits a heap at rest: first every heap is stopped, and only then each is locked, because a
 * thread that runs in one heap may need another's lock to reach a safepoint. */
void jdi_heap_stop_for_fork(jd_heap *heap, jd_thread *self);
void jdi_heap_lock_for_fork(jd_heap *heap);
void jdi_heap_resume_in_parent(jd_heap *heap);
void jdi_heap_resume_in_child(jd_heap *heap, const jd_thread *self);

void jdi_heap_stats(jd_heap *heap, jd_stats *stats);
void jdi_heap_work_stats(jd_heap *heap, jd_stats *stats); /* adds worker_ns, assist_ns, steals */
bool jdi_heap_worker_stats(jd_heap *heap, unsigned worker, jd_worker_stats *stats);

#endif
