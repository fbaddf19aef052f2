/* The distribution of pauses, and minimum mutator utilisation, in constant space. */
#ifndef JDI_PAUSES_H
#define JDI_PAUSES_H

#include <jackdaw.h>

#include "observe/histogram.h"

enum {
    JDI_PAUSE_WINDOWS = 3, /* 1, 10 and 100 ms */
    JDI_PAUSE_HISTORY = 4096
};

/* All zero at first. One thread at a time adds; any may read the atomic fields meanwhile. */
struct jdi_pauses {
    AO_t safepoint_total_ns, safepoint_max_ns;
    AO_t worst_ns[JDI_PAUSE_WINDOWS];         /* the most time in pauses within any such window */
    size_t newest, oldest[JDI_PAUSE_WINDOWS]; /* the adder's own: places in `history` */
    struct jdi_histogram lengths;

    /* The adder's own: a ring of recent pauses. */
    struct jdi_past_pause {
        uint64_t start_ns, total_before_ns;
    } history[JDI_PAUSE_HISTORY];
};

void jdi_pauses_add(struct jdi_pauses *pauses, uint64_t start_ns, uint64_t stopped_ns,
                    uint64_t end_ns);

/* Sets `pauses` and the pause_, safepoint_ and mmu_ fields. */
void jdi_pauses_read(const struct jdi_pauses *pauses, jd_stats *stats);

#endif
