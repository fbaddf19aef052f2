/* A distribution of durations in constant space. Any threads may add and read at once, in signal
 * handlers too. */
#ifndef JDI_HISTOGRAM_H
#define JDI_HISTOGRAM_H

#include <atomic_ops.h>
#include <stdint.h>

enum {
    JDI_HISTOGRAM_STEP_BITS = 5, /* 32 buckets for each doubling: a middle is within 1.6% */
    JDI_HISTOGRAM_BUCKETS = (65 - JDI_HISTOGRAM_STEP_BITS) << JDI_HISTOGRAM_STEP_BITS,
};

/* All zero at first, and all atomic. Only the pages of the buckets in use are ever touched. */
struct jdi_histogram {
    AO_t count, total_ns, max_ns;
    AO_t buckets[JDI_HISTOGRAM_BUCKETS];
};

void jdi_histogram_add(struct jdi_histogram *histogram, uint64_t ns);

/* The duration that so many thousandths of them do not exceed; 0 if there are none. */
uint64_t jdi_histogram_percentile(const struct jdi_histogram *histogram, unsigned per_mille);

/* How many took at most `ns`, each being taken for the middle of its bucket. */
uint64_t jdi_histogram_within(const struct jdi_histogram *histogram, uint64_t ns);

#endif
