/* The observer receives facts about one heap and turns them into figures, a log, a trace and a
 * statistics file. It decides nothing. */
#ifndef JDI_OBSERVER_H
#define JDI_OBSERVER_H

#include <jackdaw.h>

struct jdi_observer;

struct jdi_observer_config {
    bool log;
    const char *trace_path, *stats_path; /* "" when off */
    /* For the statistics file: the heap's jd_heap_stats and jd_heap_worker_stats. */
    void (*read_stats)(void *context, jd_stats *stats);
    bool (*read_worker)(void *context, unsigned worker, jd_worker_stats *stats);
    void *context;
};

/* What a thread spent an interval on. `value` is given beside each. */
enum jdi_activity {
    JDI_PARKING,     /* waiting for the workers to park, before a pause */
    JDI_STOPPING,    /* in a pause: waiting for the threads to stop */
    JDI_ROOTS,       /* in a pause: roots and logged slots */
    JDI_YOUNG_TRACE, /* in a pause */
    JDI_TERMINATING, /* in a pause: trying to finish the major marking */
    JDI_VERIFYING,   /* in a pause */
    JDI_YOUNG_SWEEP, /* in a pause */
    JDI_MARKING,     /* draining gray stacks; value: slices */
    JDI_CLEARING,    /* weak references and finalizers */
    JDI_SWEEPING,    /* value: blocks */
    JDI_RETURNING,   /* giving memory back; value: bytes */
    JDI_ASSISTING,   /* a program thread doing the workers' work; encloses the four above */
    JDI_SLEEPING,    /* a worker between two wake-ups */
    JDI_STEALING,    /* an instant (start == end); value: entries taken */
    JDI_ACTIVITIES
};

/* Why the collector kept a program thread from running. */
enum jdi_stall {
    JDI_STALL_PAUSE,  /* a pause, with the parking of the workers before it */
    JDI_STALL_ASSIST, /* it did the workers' work */
    JDI_STALL_BRAKE,  /* it waited, so that the workers could catch up */
    JDI_STALL_CYCLE,  /* it waited for a cycle to make room */
    JDI_STALL_PAGES,  /* it faulted memory in */
};

struct jdi_pause_facts {
    const char *cause;                      /* static text */
    uint64_t start_ns, stopped_ns, end_ns;  /* asked to stop, all stopped, resumed */
    size_t allocated_bytes, promoted_bytes; /* since the previous pause */
    size_t used_bytes, old_bytes, goal_bytes;
    unsigned threads; /* that shared the work */
};

struct jdi_cycle_facts {
    const char *cause; /* static text */
    uint64_t number;   /* from 1 */
    uint64_t start_ns, marked_ns, end_ns;
    size_t before_bytes, live_bytes, goal_bytes, resident_bytes;
    uint64_t worker_ns, assist_ns; /* in this cycle */
};

/* NULL, with jd_last_error set, if a file cannot be opened. */
struct jdi_observer *jdi_observer_create(const struct jdi_observer_config *config);

void jdi_observer_set_log(struct jdi_observer *observer, bool on);

/* Completes the files, once. Called at exit, when other threads may still be reporting, or before
 * jdi_observer_destroy. */
void jdi_observer_finish(struct jdi_observer *observer);
void jdi_observer_destroy(struct jdi_observer *observer); /* accepts NULL */

/* In the child of a fork, which may have caught other threads anywhere in this layer. */
void jdi_observer_after_fork(struct jdi_observer *observer);

/* Says how the collector learns of stores: "barrier" (the default), "dirty-pages" or
 * "stop-the-world". `mode` is static text. Any thread, in a pause too. */
void jdi_observer_note(struct jdi_observer *observer, const char *mode);

/* Whether jdi_observe records anything; constant. Accepts NULL. */
bool jdi_observer_tracing(const struct jdi_observer *observer);

/* Names the calling thread's track after the thread. Not in a pause. */
void jdi_observe_thread(struct jdi_observer *observer);

/* An interval on the calling thread's track. Any thread, in a pause or a signal handler too: it
 * neither blocks nor allocates. Accepts NULL. */
void jdi_observe(struct jdi_observer *observer, enum jdi_activity activity, uint64_t start_ns,
                 uint64_t end_ns, uint64_t value);

/* After the threads have resumed, by the pause's leader, before another pause can begin. */
void jdi_observe_pause(struct jdi_observer *observer, const struct jdi_pause_facts *facts);

/* Has jdi_observe_pause pass each pause's stopped_ns on to `call`. Before the first pause. */
void jdi_observer_after_pauses(struct jdi_observer *observer, void (*call)(void *data, uint64_t ns),
                               void *data);

/* Once for each unbroken stretch, by the thread that was kept from running. Calls may overlap, and
 * come from signal handlers: it neither blocks nor allocates. */
void jdi_observe_stall(struct jdi_observer *observer, enum jdi_stall cause, uint64_t start_ns,
                       uint64_t end_ns);

/* Outside pauses, on any thread; calls do not overlap each other. */
void jdi_observe_cycle(struct jdi_observer *observer, const struct jdi_cycle_facts *facts);

/* The trace buffer is filling up, or was last written a second ago: someone should call
 * jdi_observer_flush, outside a pause. */
bool jdi_observer_wants_flush(struct jdi_observer *observer);
void jdi_observer_flush(struct jdi_observer *observer);

/* Sets elapsed_ns, allocated_bytes, promoted_bytes, pauses, stalls, and the pause_, stall_,
 * safepoint_, mmu_ and trace_ fields. Any thread, at any time outside a pause's own work. */
void jdi_observer_read(struct jdi_observer *observer, jd_stats *stats);
uint64_t jdi_observer_pauses_within(const struct jdi_observer *observer, uint64_t ns);

#endif
