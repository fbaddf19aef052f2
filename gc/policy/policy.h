/* Every decision of the collector, as a pure function of measured facts: nothing here has a heap, a
 * clock, a lock or an atomic. gc/collect/ gathers the facts, keeps the plans and carries them out.
 *
 *   after each pause   pauses.c     the next one's mode, the nursery, who may help
 *   after each cycle   cycles.c     the next one's start and goal, the memory to keep
 *   in an allocation   allocation.c whether to pause, and how much to do for a cycle
 *   when idle          idle.c       whether to collect and return memory */
#ifndef JDI_POLICY_H
#define JDI_POLICY_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What a pause does about the young objects. */
enum jdi_mode {
    JDI_MINOR,   /* traces them, for which stores must have been recorded since the last pause */
    JDI_PROMOTE, /* makes them all old, without tracing; never while a cycle marks */
    JDI_WHOLE,   /* marks them and the old ones, which is a whole cycle's marking */
};

/* A major cycle. Only a pause leaves IDLE and MARKING; jobs leave the other two. */
enum jdi_phase {
    JDI_PHASE_IDLE,
    JDI_PHASE_MARKING,
    JDI_PHASE_CLEARING,
    JDI_PHASE_SWEEPING,
    JDI_PHASES
};

/* How the program's stores can be recorded. */
enum jdi_recorder {
    JDI_BY_BARRIER, /* which costs little */
    JDI_BY_PAGES,   /* which costs a fault for each, and makes every pause long */
    JDI_UNRECORDED,
};

struct jdi_settings {
    uint64_t pause_goal_ns;
    size_t min_heap, max_heap;
    unsigned cpus;
    double headroom_scale; /* 1, unless the program wants another trade of time for memory */
    enum jdi_recorder recorder;
    bool stress;
    bool always_trace; /* so that a missing barrier shows */
};

/* The pause goal that this recorder can meet. */
uint64_t jdi_pause_goal(const struct jdi_settings *settings);

/* ---- Cycles ---- */

struct jdi_cycle_cost {
    size_t promoted_bytes;  /* between the end of the marking before it and that of its own */
    uint64_t period_ns;     /* that the program ran in that time */
    size_t headroom_bytes;  /* that its plan gave it */
    size_t died_bytes;      /* that its sweep freed */
    size_t live_bytes;      /* left after that */
    size_t floating_bytes;  /* of those, became old while it marked */
    size_t revived_bytes;   /* of those too, is dead but kept for finalizers */
    size_t scanned_bytes;   /* objects without references cost marking almost nothing */
    size_t stranded_bytes;  /* free, but in spans that are not allocated in */
    size_t root_bytes;      /* that each pause scans */
    size_t external_bytes;  /* that objects hold outside the heap */
    size_t opaque_owners;   /* new objects with finalizers, which cannot say what they hold */
    size_t total_allocated; /* since the heap was made */
    uint64_t work_ns;       /* marking and sweeping, on all threads together */
    uint64_t lost_ns;       /* of that, threads waited for a CPU with work in hand */
    uint64_t paused_ns;     /* while it marked and swept beside the program; 0 if it was whole */
    unsigned workers;       /* that can run beside the program */
    bool has_idle_time, has_every_cpu, would_promote; /* see the pause's plan */
    size_t last_goal; /* the lasting one; 0 if it is to be forgotten */
    uint64_t last_goal_age_ns;
};

/* The next cycle starts when the old objects reach `trigger`, and should end by `goal`. */
struct jdi_cycle_plan {
    size_t live_bytes, trigger, goal;
    bool short_of_room;  /* max-heap set the goal */
    size_t lasting_goal; /* without the room that is for one cycle; the next plan's last goal */
};

struct jdi_cycle_plan jdi_plan_cycle(const struct jdi_settings *settings,
                                     const struct jdi_cycle_cost *cost);

/* The same plan under min-heap and max-heap, which may have changed since it was made. */
struct jdi_cycle_plan jdi_plan_within(const struct jdi_settings *settings,
                                      struct jdi_cycle_plan plan);

/* The same plan for a marking that is urgent, and so needs no head start. */
struct jdi_cycle_plan jdi_plan_hurried(struct jdi_cycle_plan plan);

/* Its work, but no more than its size can explain: it may have lost its CPU meanwhile. */
uint64_t jdi_believable_work(const struct jdi_cycle_cost *cost);

/* How much may stay resident: free blocks that the next cycle will fill again are worth keeping.
 * So is what was missed, as far as that raises no peak. */
size_t jdi_bytes_to_keep(size_t goal, size_t nursery_bytes, size_t missed_bytes, size_t peak_bytes);

/* What was missed: it has lately been returned only to be taken again. */
size_t jdi_bytes_missed(size_t last_missed, uint64_t age_ns, size_t retaken_bytes);

/* How long a pause tries to end the marking, after so many have failed to. */
uint64_t jdi_finish_budget(const struct jdi_settings *settings, unsigned failures);

/* A heap with less has no work that is worth a thread. */
bool jdi_worth_workers(size_t old_bytes);

/* ---- Pauses ---- */

struct jdi_pause_cost {
    size_t claimed_bytes;  /* of the nursery, by allocation and by the weight of logs and fibers */
    size_t unfilled_bytes; /* of those, in windows that threads held and did not fill */
    size_t allocated_bytes, survived_bytes;
    size_t early_bytes; /* survivors among the first half of what each thread allocated */
    size_t root_bytes, finalizers, barrier_calls;
    size_t retraced;  /* old objects that any minor pause traces, as no record covers them */
    unsigned threads; /* that allocated */
    unsigned running; /* threads that want a CPU, even if they queue behind the leader just now */

    uint64_t mutator_ns;   /* since the previous pause */
    uint64_t fixed_ns;     /* stopping and roots, which a smaller nursery would not shorten */
    uint64_t trace_ns;     /* the rest */
    uint64_t recording_ns; /* what recording its stores cost the program */
    uint64_t waited_ns;    /* the leader, for helpers that had work in hand */
    uint64_t cpu_ns;       /* that the program used in `mutator_ns`; 0 if unknown */
    size_t sleeps;         /* how often one of its threads went to sleep in that time; likewise */

    /* The heap as the pause leaves it. */
    enum jdi_phase phase;
    size_t old_bytes, total_allocated;
    size_t vacant_bytes; /* in spans that old objects keep, but do not fill */
    struct jdi_cycle_plan cycle;
    size_t cycle_scanned_bytes;       /* by the latest cycle to have marked */
    struct jdi_cycle_cost last_cycle; /* the latest to have ended */
};

struct jdi_pause_plan {
    enum jdi_mode mode;
    size_t nursery_bytes;
    size_t claim_bytes;     /* what a thread claims of the nursery at once */
    size_t finalizer_bytes; /* from this much of it on, many new finalizers bring the pause on */
    unsigned solo_pauses;   /* that the leader does alone, since helpers kept it waiting */
    bool needs_barrier;     /* however much that costs */
    bool pays_for_cycles;   /* they are long, and the program has every CPU */
    bool has_idle_time;     /* the program is a service, and its threads seldom wait for a CPU */
    bool has_every_cpu;     /* its threads have lately left the workers none */
    bool would_promote;     /* without tracing, but for a cycle that marks */
    bool spans_lie_vacant;  /* ever more of them, so a cycle should look at what keeps them */

    /* What the next decision starts from. */
    size_t traced_bytes;   /* the nursery of a minor pause, less what stays unfilled */
    double ns_per_byte;    /* what one more byte of that adds to it */
    double in_hand_bytes;  /* survivors that any pause would have: what threads are working on */
    unsigned losses;       /* minor pauses in a row that cost more than they saved */
    size_t untraced_bytes; /* left to promote before survival is measured again */
    size_t unpaid_bytes;   /* allocated while the barrier was off or a loss, since it last paid */
    bool hid_finalizers;   /* some were promoted without tracing since a cycle last marked */
    size_t retraced;       /* by the latest minor pause */
    size_t least_vacant;   /* bytes, since the latest cycle ended */
    bool serves;    /* far more threads allocate than can run, so they mostly wait for requests */
    double running; /* threads that pauses have lately had to stop, besides the leader */
    double load;    /* how many CPUs the program has lately needed, or would have with tracking */
    bool busy;      /* it has no idle time to pay for tracking with */
    double tracking_ns_per_byte; /* of nursery: what minor pauses cost it while it was not busy */
    uint64_t minor_ns;           /* what its latest full minor pause cost it */
    bool too_large_to_stop;      /* a whole pause would take much longer than the goal */
    unsigned futile_cycles;      /* that are still to be whole, as tracking only cost time */
    unsigned last_solo;          /* the latest run of solo pauses; fades while helpers do well */
    unsigned number;
};

struct jdi_pause_plan jdi_plan_first_pause(const struct jdi_settings *settings);
struct jdi_pause_plan jdi_plan_pause(const struct jdi_settings *settings,
                                     const struct jdi_pause_plan *last,
                                     const struct jdi_pause_cost *cost);

/* Does recording slow the program so much that a cycle's marking is best got over with? */
bool jdi_marking_is_urgent(const struct jdi_settings *settings, const struct jdi_pause_plan *plan);

/* Has the barrier cost more than it would to promote so much garbage without tracing? */
bool jdi_barrier_is_a_loss(const struct jdi_pause_plan *plan, size_t calls, size_t dead_bytes);

/* ---- Allocation ---- */

struct jdi_demand {
    size_t young_request, old_request; /* bytes that are about to be added */
    size_t debt;                       /* work that this thread still owes the cycle, in bytes */

    size_t young_bytes, finalizers, barrier_calls; /* since the last pause */
    size_t young_external; /* likewise: memory that young objects with finalizers may own */
    size_t old_bytes;      /* and the growth of external memory */
    size_t allocated_since_cycle;
    enum jdi_phase phase;
    bool cycle_requested, marking_ran_dry;
    bool whole_requested;                             /* the next cycle has to be one pause */
    size_t start_bytes, scanned_bytes, expected_scan; /* of the cycle that is under way */
    unsigned workers, threads;
};

struct jdi_order {
    const char *pause; /* the cause of one that is due; else NULL */
    const char *cycle; /* likewise */
    bool overdue;      /* that pause cannot be left to another thread, which may be off its CPU */
    size_t debt;       /* the thread's from now on. Whoever does the work pays it off */
    uint64_t help_ns;  /* the longest that it works or waits for that just now */
    bool brake;        /* if it finds no work to take, it waits; else the debt lapses */
    bool gives_way;    /* where the debt lapses, it offers its CPU to others */
};

struct jdi_order jdi_decide(const struct jdi_settings *settings, const struct jdi_pause_plan *pause,
                            struct jdi_cycle_plan cycle, const struct jdi_demand *demand);

/* The mode of a pause that begins now. */
enum jdi_mode jdi_mode_now(const struct jdi_settings *settings, enum jdi_mode planned,
                           const struct jdi_demand *demand, size_t root_bytes);

struct jdi_large_request {
    size_t bytes;
    size_t old_bytes;
    size_t free_bytes; /* that are resident */
    struct jdi_cycle_plan cycle;
    uint64_t work_ns; /* of the latest cycle */
};

/* Is a whole cycle worth waiting for, in case the request can then have a dead object's memory?
 * Never below JDI_HUGE_REQUEST, so the facts need not be gathered there. */
enum { JDI_HUGE_REQUEST = 16 << 20 };
bool jdi_collects_first(struct jdi_large_request request);

/* After such a wait: how many of those requests are to go without one. */
size_t jdi_requests_to_spare(size_t last_spared, size_t request_bytes, size_t freed_bytes);

/* How many huge pages to fault in ahead of a heap that grows. */
size_t jdi_pages_ahead(size_t resident_bytes, uint64_t ns_per_page);

/* And who does that, where so many threads run. `fault_ns` is the longest of late, or 0. */
bool jdi_worker_takes_faults(const struct jdi_settings *settings, unsigned running,
                             uint64_t fault_ns);

/* Buffers that are barely written, and change places, would in time make every page resident. So
 * one in so many gets fresh pages, or none if that is 0. The next figure follows from two samples:
 * the resident pages that new buffers have inherited, as bitmaps. */
enum { JDI_BUFFERS_PER_SAMPLE = 64 };
size_t jdi_renewal_interval(size_t last_interval, uint64_t last_sample, uint64_t sample);
bool jdi_worth_renewing(size_t resident_bytes);

/* ---- Idling ---- */

/* Zero at first. */
struct jdi_idle_plan {
    bool unexamined; /* the program did something since the last idle collection */
    uint64_t started_ns, not_before_ns, backoff_ns;
    size_t held_before, held_after;
};

struct jdi_idle_facts {
    uint64_t now_ns;
    size_t held_bytes;  /* in the heap and outside it */
    bool woke, paused;  /* the program, since the last look; merely waking up is still idling */
    bool can_be_paused; /* by a thread that is not its own */
};

struct jdi_idle_order {
    bool return_memory, collect;
    uint64_t look_again_ns; /* 0: not until the program is active again */
};

/* How long after some activity to look at a heap of this size; 0 if it is left alone. */
uint64_t jdi_idle_delay(size_t bytes);
struct jdi_idle_order jdi_decide_idle(struct jdi_idle_plan *plan, struct jdi_idle_facts facts);

/* After a cycle that the controller led, or gave up on. */
struct jdi_idle_order jdi_decide_after_idle(struct jdi_idle_plan *plan, struct jdi_idle_facts facts,
                                            bool gave_up);

/* `value` within bounds, of which the upper one wins. */
static inline size_t jdi_clamp(double value, size_t least, size_t most)
{
    if (value >= (double)most || least >= most)
        return most;
    return value > (double)least ? (size_t)value : least;
}

#endif
