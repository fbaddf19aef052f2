/* Buckets grow geometrically, so the relative error is the same for all durations. */
#include "observe/histogram.h"

#include "os/check.h"
#include "os/sync.h"

static size_t bucket_of(uint64_t ns)
{
    int shift = 63 - __builtin_clzll(ns | 1u << JDI_HISTOGRAM_STEP_BITS) - JDI_HISTOGRAM_STEP_BITS;
    return ((size_t)shift << JDI_HISTOGRAM_STEP_BITS) + (ns >> shift);
}

static uint64_t middle_of(size_t bucket)
{
    size_t shift = JDI_MAX(bucket >> JDI_HISTOGRAM_STEP_BITS, 1) - 1;
    return ((bucket - (shift << JDI_HISTOGRAM_STEP_BITS)) << shift) + (UINT64_C(1) << shift) / 2;
}

void jdi_histogram_add(struct jdi_histogram *histogram, uint64_t ns)
{
    AO_fetch_and_add1(&histogram->buckets[bucket_of(ns)]);
    AO_fetch_and_add(&histogram->total_ns, ns);
    jdi_raise(&histogram->max_ns, ns);
    /* Release: pairs with the acquire below, whose reader must find this many in the buckets. */
    AO_fetch_and_add1_release(&histogram->count);
}

uint64_t jdi_histogram_percentile(const struct jdi_histogram *histogram, unsigned per_mille)
{
    uint64_t count = AO_load_acquire(&histogram->count), max_ns = AO_load(&histogram->max_ns);
    uint64_t rank = (count * per_mille + 999) / 1000;
    if (rank == count)
        return max_ns;
    size_t bucket = 0;
    for (uint64_t seen = AO_load(&histogram->buckets[0]); seen < rank;)
        seen += AO_load(&histogram->buckets[++bucket]);
    return JDI_MIN(middle_of(bucket), max_ns);
}

uint64_t jdi_histogram_within(const struct jdi_histogram *histogram, uint64_t ns)
{
    size_t last = bucket_of(AO_load(&histogram->max_ns));
    uint64_t count = 0;
    for (size_t bucket = 0; bucket <= last && middle_of(bucket) <= ns; bucket++)
        count += AO_load(&histogram->buckets[bucket]);
    return count;
}
