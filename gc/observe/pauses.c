/* Pause percentiles and minimum mutator utilisation. A window can slide, without losing pause time,
 * until it ends where a pause does, so only those windows are measured. */
#include "observe/pauses.h"

#include "os/check.h"
#include "os/sync.h"

/* Pauses that start closer than this share an entry, so that the history spans every window. */
#define GRAIN_NS (25 * JDI_MICROSECOND)

static const uint64_t window_ns[JDI_PAUSE_WINDOWS] = {JDI_MILLISECOND, 10 * JDI_MILLISECOND,
                                                      100 * JDI_MILLISECOND};
_Static_assert(100 * JDI_MILLISECOND / GRAIN_NS + 2 < JDI_PAUSE_HISTORY,
               "the history is too short");

static size_t bucket_of(uint64_t ns)
{
    int shift = 63 - __builtin_clzll(ns | 1u << JDI_PAUSE_STEP_BITS) - JDI_PAUSE_STEP_BITS;
    return ((size_t)shift << JDI_PAUSE_STEP_BITS) + (ns >> shift);
}

static uint64_t middle_of(size_t bucket)
{
    size_t shift = JDI_MAX(bucket >> JDI_PAUSE_STEP_BITS, 1) - 1;
    return ((bucket - (shift << JDI_PAUSE_STEP_BITS)) << shift) + (UINT64_C(1) << shift) / 2;
}

static struct jdi_past_pause *past(struct jdi_pauses *pauses, size_t index)
{
    return &pauses->history[index % JDI_PAUSE_HISTORY];
}

/* The time spent in pauses before `time_ns`, which never decreases for one `cursor`. */
static uint64_t total_before(struct jdi_pauses *pauses, size_t *cursor, uint64_t time_ns)
{
    while (*cursor < pauses->newest && past(pauses, *cursor + 1)->start_ns <= time_ns)
        ++*cursor;
    const struct jdi_past_pause *pause = past(pauses, *cursor);
    uint64_t after = *cursor < pauses->newest ? past(pauses, *cursor + 1)->total_before_ns
                                              : AO_load(&pauses->total_ns);
    return JDI_MIN(pause->total_before_ns + (time_ns - pause->start_ns), after);
}

void jdi_pauses_add(struct jdi_pauses *pauses, uint64_t start_ns, uint64_t stopped_ns,
                    uint64_t end_ns)
{
    if (start_ns >= past(pauses, pauses->newest)->start_ns + GRAIN_NS) {
        *past(pauses, pauses->newest + 1) =
            (struct jdi_past_pause){start_ns, AO_load(&pauses->total_ns)};
        pauses->newest++;
    }
    jdi_count(&pauses->buckets[bucket_of(end_ns - start_ns)], 1);
    jdi_count(&pauses->total_ns, end_ns - start_ns);
    jdi_raise(&pauses->max_ns, end_ns - start_ns);
    jdi_count(&pauses->safepoint_total_ns, stopped_ns - start_ns);
    jdi_raise(&pauses->safepoint_max_ns, stopped_ns - start_ns);
    for (int i = 0; i < JDI_PAUSE_WINDOWS; i++) {
        uint64_t opens_ns = end_ns - JDI_MIN(end_ns, window_ns[i]);
        uint64_t inside_ns =
            AO_load(&pauses->total_ns) - total_before(pauses, &pauses->oldest[i], opens_ns);
        jdi_raise(&pauses->worst_ns[i], JDI_MIN(inside_ns, window_ns[i]));
    }
    /* Release: pairs with the acquire in jdi_pauses_read, which must find this many in buckets. */
    AO_store_release(&pauses->count, AO_load(&pauses->count) + 1);
}

void jdi_pauses_read(const struct jdi_pauses *pauses, jd_stats *stats)
{
    stats->pauses = AO_load_acquire(&pauses->count);
    stats->pause_total_ns = AO_load(&pauses->total_ns);
    stats->pause_max_ns = AO_load(&pauses->max_ns);
    stats->safepoint_total_ns = AO_load(&pauses->safepoint_total_ns);
    stats->safepoint_max_ns = AO_load(&pauses->safepoint_max_ns);

    static const uint64_t per_mille[] = {500, 900, 990, 999};
    uint64_t *percentiles[] = {&stats->pause_p50_ns, &stats->pause_p90_ns, &stats->pause_p99_ns,
                               &stats->pause_p999_ns};
    uint64_t seen = AO_load(&pauses->buckets[0]);
    for (size_t i = 0, bucket = 0; i < sizeof per_mille / sizeof *per_mille; i++) {
        uint64_t rank = (stats->pauses * per_mille[i] + 999) / 1000;
        while (seen < rank)
            seen += AO_load(&pauses->buckets[++bucket]);
        *percentiles[i] = rank == stats->pauses ? stats->pause_max_ns
                                                : JDI_MIN(middle_of(bucket), stats->pause_max_ns);
    }

    double *shares[] = {&stats->mmu_1ms, &stats->mmu_10ms, &stats->mmu_100ms};
    for (int i = 0; i < JDI_PAUSE_WINDOWS; i++)
        *shares[i] = 1 - (double)AO_load(&pauses->worst_ns[i]) / (double)window_ns[i];
}
