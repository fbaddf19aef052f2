/* A simulated program and collector around gc/policy/. Each decision changes the heap and the clock
 * as the real collector would, and the next facts are read from those. Nothing is random. */
#ifndef SIMULATION_H
#define SIMULATION_H

#include "policy/policy.h"

/* A test may change it between two runs. Its threads allocate in step with each other. */
struct program {
    size_t live_bytes;    /* survivors add to the live objects up to this, and then replace them */
    double survival;      /* the share of small objects that outlive any nursery */
    size_t in_hand_bytes; /* each thread's latest objects, which are alive in any pause */
    size_t root_bytes;
    size_t finalizable_bytes; /* if not 0, each object has this size and a finalizer */
    size_t request_bytes;     /* if not 0, each object has this size, and is born old */
    uint64_t page_scan_ns;    /* what reading the written pages adds to a minor pause */
    bool one_list;            /* only one thread at a time can mark */
    unsigned threads, workers;
};

struct range {
    size_t least, most;
};

/* What happened in one run. */
struct record {
    size_t cycles, pauses, by_mode[JDI_WHOLE + 1];
    size_t shortages; /* requests that met max-heap */
    size_t allocated_bytes, promoted_bytes, marked_bytes;
    size_t peak_bytes, most_finalizers; /* the latter between two pauses */
    struct range goal, nursery;
    double longest_pause_ns;
};

struct simulation {
    struct jdi_settings settings;
    struct program program;

    /* The rest starts at zero. */
    struct jdi_pause_plan pause;
    struct jdi_cycle_plan cycle;
    struct jdi_demand facts;
    struct record record;
    struct jdi_cycle_cost last_cycle;
    double now_ns, pause_end_ns, cycle_end_ns;
    double paused_ns, cycle_paused_ns; /* since the last cycle ended; and of that, beside one */
    size_t total_allocated, born_old_bytes, live_bytes;
    size_t unfinalized_bytes; /* old and dead, but a cycle will revive them once */

    /* Of the cycle that is under way, or else of the last. */
    size_t work_left, marked_live_bytes, marked_old_bytes, revived_bytes, last_scanned_bytes;
};

/* Both go on from the last run. They fail the test at a decision that breaks a rule of policy.h. */
struct record simulate_cycles(struct simulation *simulation, size_t cycles);
struct record simulate_bytes(struct simulation *simulation, size_t bytes);

#endif
