/* The distribution of pauses, and minimum mutator utilisation, in constant space. */
#ifndef JDI_PAUSES_H
#define JDI_PAUSES_H

#include <atomic_ops.h>
#include <jackdaw.h>

enum {
    JDI_PAUSE_STEP_BITS = 5, /* 32 buckets for each doubling: a bucket's middle is within 1.6% */
    JDI_PAUSE_BUCKETS = (65 - JDI_PAUSE_STEP_BITS) << JDI_PAUSE_STEP_BITS,
    JDI_PAUSE_WINDOWS = 3, /* 1, 10 and 100 ms */
    JDI_PAUSE_HISTORY = 4096
};

/* All zero at first. One thread at a time adds; any may read the atomic fields meanwhile. */
struct jdi_pauses {
    AO_t count, total_ns, max_ns, safepoint_total_ns, safepoint_max_ns;
    AO_t worst_ns[JDI_PAUSE_WINDOWS]; /* the most time in pauses within any such window */
    AO_t buckets[JDI_PAUSE_BUCKETS];

    /* The adder's own: a ring of recent pauses, and the one at which each window begins. */
    size_t newest, oldest[JDI_PAUSE_WINDOWS];
    struct jdi_past_pause {
        uint64_t start_ns, total_before_ns;
    } history[JDI_PAUSE_HISTORY];
};

void jdi_pauses_add(struct jdi_pauses *pauses, uint64_t start_ns, uint64_t stopped_ns,
                    uint64_t end_ns);

/* Sets `pauses` and the pause_, safepoint_ and mmu_ fields. */
void jdi_pauses_read(const struct jdi_pauses *pauses, jd_stats *stats);

/* Relaxed: a maximum publishes nothing. */
static inline void jdi_raise(AO_t *maximum, AO_t value)
{
    for (AO_t seen = AO_load(maximum); seen < value; seen = AO_load(maximum))
        AO_compare_and_swap(maximum, seen, value);
}

#endif
