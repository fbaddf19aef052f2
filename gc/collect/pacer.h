/* Policy, as pure functions of what was measured: when to collect, and how much to help. */
#ifndef JDI_PACER_H
#define JDI_PACER_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* What a major cycle measured. */
struct jdi_rates {
    size_t live_bytes;     /* left after its sweep */
    size_t floating_bytes; /* of those, promoted while it marked: perhaps dead already */
    size_t scanned_bytes;  /* objects without references cost marking almost nothing */
    size_t external_bytes;
    double promoted_per_ns; /* of the program's running time */
    uint64_t work_ns;       /* marking and sweeping, on all threads together */
    unsigned workers;       /* that can run beside the program */
    bool roomy; /* a cycle costs the program more than its work, so take all the headroom */
    size_t min_heap, max_heap;
    size_t last_goal; /* 0 if it is to be forgotten */
    uint64_t last_goal_age_ns;
};

/* The next cycle starts when the old objects reach `trigger`, and should end by `goal`. */
struct jdi_plan {
    size_t trigger, goal;
};

struct jdi_plan jdi_plan_cycle(struct jdi_rates rates);

/* A busy program that promotes nothing never reaches the trigger, and yet may have dropped old
 * objects that hold memory or wait for their finalizers. */
bool jdi_cycle_overdue(size_t allocated_since_cycle, size_t goal);

/* Has marking done a smaller share of its work than the heap has used of its room? */
bool jdi_marking_behind(size_t scanned, size_t expected, size_t start, size_t now, size_t goal);

struct jdi_nursery {
    size_t bytes;
    double ns_per_byte; /* what tracing cost lately for each byte allocated */
};

/* What a pause measured. */
struct jdi_pause_cost {
    size_t nursery_bytes; /* that it found used */
    uint64_t mutator_ns;  /* since the previous one */
    uint64_t fixed_ns;    /* stopping and roots, which a smaller nursery would not shorten */
    uint64_t trace_ns;
    size_t old_bytes;
    unsigned threads; /* that were allocating, up to a few for each CPU */
};

struct jdi_nursery jdi_plan_nursery(struct jdi_nursery last, struct jdi_pause_cost cost,
                                    uint64_t pause_goal_ns, size_t max_heap);

/* Under `stress`: a pause for each allocation at first, thinning out so that a long run ends. */
size_t jdi_stress_nursery(size_t allocated_bytes, size_t old_bytes);

#define JDI_NURSERY_FIRST ((size_t)1 << 20)

#endif
