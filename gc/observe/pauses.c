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
                                              : AO_load(&pauses->lengths.total_ns);
    return JDI_MIN(pause->total_before_ns + (time_ns - pause->start_ns), after);
}

void jdi_pauses_add(struct jdi_pauses *pauses, uint64_t start_ns, uint64_t stopped_ns,
                    uint64_t end_ns)
{
    if (start_ns >= past(pauses, pauses->newest)->start_ns + GRAIN_NS) {
        *past(pauses, pauses->newest + 1) =
            (struct jdi_past_pause){start_ns, AO_load(&pauses->lengths.total_ns)};
        pauses->newest++;
    }
    jdi_histogram_add(&pauses->lengths, end_ns - start_ns);
    jdi_count(&pauses->safepoint_total_ns, stopped_ns - start_ns);
    jdi_raise(&pauses->safepoint_max_ns, stopped_ns - start_ns);
    for (int i = 0; i < JDI_PAUSE_WINDOWS; i++) {
        uint64_t opens_ns = end_ns - JDI_MIN(end_ns, window_ns[i]);
        uint64_t inside_ns =
            AO_load(&pauses->lengths.total_ns) - total_before(pauses, &pauses->oldest[i], opens_ns);
        jdi_raise(&pauses->worst_ns[i], JDI_MIN(inside_ns, window_ns[i]));
    }
}

void jdi_pauses_read(const struct jdi_pauses *pauses, jd_stats *stats)
{
    stats->pauses = AO_load(&pauses->lengths.count);
    stats->pause_total_ns = AO_load(&pauses->lengths.total_ns);
    stats->pause_max_ns = AO_load(&pauses->lengths.max_ns);
    stats->safepoint_total_ns = AO_load(&pauses->safepoint_total_ns);
    stats->safepoint_max_ns = AO_load(&pauses->safepoint_max_ns);
    stats->pause_p50_ns = jdi_histogram_percentile(&pauses->lengths, 500);
    stats->pause_p90_ns = jdi_histogram_percentile(&pauses->lengths, 900);
    stats->pause_p99_ns = jdi_histogram_percentile(&pauses->lengths, 990);
    stats->pause_p999_ns = jdi_histogram_percentile(&pauses->lengths, 999);

    double *shares[] = {&stats->mmu_1ms, &stats->mmu_10ms, &stats->mmu_100ms};
    for (int i = 0; i < JDI_PAUSE_WINDOWS; i++)
        *shares[i] = 1 - (double)AO_load(&pauses->worst_ns[i]) / (double)window_ns[i];
}
