/* Pauses: every thread of the program stops, and the young objects are dealt with. */
#ifndef JDI_PAUSE_H
#define JDI_PAUSE_H

#include "collect/heap.h"
#include "policy/policy.h"
#include "workers/team.h"

/* Lets a pause's leader look at a heap in which every reachable object is marked. */
typedef void jdi_inspect_fn(jd_heap *heap, void *argument);

struct jdi_pause_request {
    const char *cause;
    bool forced;       /* even if none is due any more once the lock is ours */
    bool automatic;    /* nobody asked for it, so the program may forbid it */
    uint64_t patience; /* give up if a thread takes longer to stop; 0: never */
    jdi_inspect_fn *inspect;
    void *argument;
};

/* The leader's, which writes it before it opens the team. */
struct jdi_pause {
    bool active; /* all threads are stopped */
    enum jdi_mode mode;
    bool finishing;     /* it tries to end the marking */
    bool marked;        /* and has */
    bool shading;       /* the team is open a second time, to start a cycle from the roots */
    bool has_interlude; /* something must happen on one thread after the young trace */
    bool called_helpers;
    unsigned stopped_threads;
    struct jdi_pause_request request;
    struct jdi_pause_cost cost;
    uint64_t total_ns, verify_ns, last_end_ns; /* over all pauses */
    AO_t events;                               /* atomic; raised, and not yet announced */
    void (*chore)(jd_tracer *, void *);        /* see jdi_teamwork_share */
    void *chore_argument;
    jd_gray *late_young; /* where major marking puts the young objects that it meets, or NULL */

    /* Atomic: members claim their tasks here, and add up what they found. */
    _Alignas(JDI_CACHE_LINE) AO_t next_stack, next_range, next_fibers, next_sweep;
    AO_t survived_bytes, early_bytes, root_bytes;

    struct jdi_stack shaded[JDI_TEAM_MAX]; /* by rank: old objects met, for the workers */
};

/* Waits for the world's lock. False if patience ran out, or the program forbids it. */
bool jdi_pause(jd_thread *thread, struct jdi_pause_request request);

/* For a caller that runs in no heap, attached or not. Patience is required, and also bounds the
 * wait for another pause. False with jd_last_error set, under the name of the cause. */
bool jdi_pause_from_outside(jd_heap *heap, struct jdi_pause_request request);

/* Leaves it to whoever has the lock already, unless it is overdue. False if the program forbids
 * it. */
bool jdi_pause_soon(jd_thread *thread, const char *cause, bool overdue);

/* In a pause, or for a running thread: is there time for a check that may be left out? */
bool jdi_pause_can_verify(const jd_heap *heap);

/* Tells the listeners; in a pause, once that has ended. */
void jdi_announce(jd_heap *heap, unsigned events);

#endif
