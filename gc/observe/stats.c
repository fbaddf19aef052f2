/* jd_stats and jd_worker_stats as JSON. */
#include "observe/stats.h"

#include <inttypes.h>

#include "observe/output.h"

static void write_count(FILE *file, const char *name, const void *field)
{
    fprintf(file, "  \"%s\": %" PRIu64 ",\n", name, *(const uint64_t *)field);
}

static void write_share(FILE *file, const char *name, const void *field)
{
    uint64_t millionths = (uint64_t)(*(const double *)field * 1e6 + 0.5);
    fprintf(file, "  \"%s\": %s,\n", name, jdi_decimal(millionths, 1000000, 6).text);
}

/* clang-format off */
#define COUNT(name) {#name, offsetof(jd_stats, name), write_count}
#define SHARE(name) {#name, offsetof(jd_stats, name), write_share}

static const struct {
    const char *name;
    size_t offset;
    void (*write)(FILE *file, const char *name, const void *field);
} fields[] = {
    COUNT(elapsed_ns), COUNT(allocated_bytes), COUNT(promoted_bytes), COUNT(live_bytes),
    COUNT(used_bytes), COUNT(resident_bytes), COUNT(peak_resident_bytes), COUNT(goal_bytes),
    COUNT(max_heap_bytes), COUNT(external_bytes), COUNT(cycles), COUNT(pauses),
    COUNT(pause_total_ns), COUNT(pause_p50_ns), COUNT(pause_p90_ns), COUNT(pause_p99_ns),
    COUNT(pause_p999_ns), COUNT(pause_max_ns), COUNT(safepoint_total_ns), COUNT(safepoint_max_ns),
    SHARE(mmu_1ms), SHARE(mmu_10ms), SHARE(mmu_100ms), COUNT(worker_marked_bytes),
    COUNT(assist_marked_bytes), COUNT(worker_ns), COUNT(assist_ns), COUNT(steals), COUNT(workers),
    COUNT(finalizers_queued), COUNT(trace_events_dropped), COUNT(stalls), COUNT(stall_total_ns),
    COUNT(stall_p99_ns), COUNT(stall_max_ns),
};
/* clang-format on */

enum { FIELDS = sizeof fields / sizeof *fields };
_Static_assert(FIELDS * sizeof(uint64_t) == sizeof(jd_stats), "list every field of jd_stats above");

void jdi_stats_write(FILE *file, const char *mode, const struct jdi_observer_config *config)
{
    jd_stats stats = {0};
    config->read_stats(config->context, &stats);
    fputs("{\n  \"mode\": ", file);
    jdi_json_string(file, mode);
    fputs(",\n", file);
    for (size_t i = 0; i < FIELDS; i++)
        fields[i].write(file, fields[i].name, (const char *)&stats + fields[i].offset);

    fputs("  \"per_worker\": [", file);
    jd_worker_stats worker;
    for (unsigned i = 0; config->read_worker(config->context, i, &worker); i++)
        fprintf(file,
                "%s\n    {\"taken_from_self\": %" PRIu64 ", \"stolen\": %" PRIu64
                ", \"sleeps\": %" PRIu64 ", \"jobs_run\": %" PRIu64 ", \"busy_ns\": %" PRIu64 "}",
                i ? "," : "", worker.taken_from_self, worker.stolen, worker.sleeps, worker.jobs_run,
                worker.busy_ns);
    fputs("\n  ]\n}\n", file);
}
