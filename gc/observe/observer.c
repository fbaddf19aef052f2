/* The observer: hands each fact to the figures, the log, the trace and the launcher's summary.
 * Reporting and reading take no lock, so a slow file delays only the thread that writes it. */
#include "observe/observer.h"

#include <errno.h>
#include <inttypes.h>
#include <stdlib.h>

#include "observe/output.h"
#include "observe/pauses.h"
#include "observe/stats.h"
#include "observe/summary.h"
#include "observe/trace.h"
#include "os/check.h"
#include "os/memory.h"
#include "os/process.h"
#include "os/sync.h"

/* What the log has yet to report of pauses or of stalls. */
struct unlogged {
    AO_t longest_ns;                        /* atomic and relaxed */
    uint64_t count_before, total_before_ns; /* jdi_observe_cycle's own */
};

/* With nothing switched on, only its first page is touched before the first pause. */
struct jdi_observer {
    struct jdi_observer_config config; /* without its paths */
    char *trace_path, *stats_path;     /* NULL when off */
    uint64_t created_ns;
    int process;
    struct jdi_trace *trace;                              /* NULL when off */
    struct jdi_summary *summary;                          /* NULL when off */
    void (*after_pause)(void *data, uint64_t stopped_ns); /* or NULL */
    void *after_pause_data;

    pthread_mutex_t file_lock;     /* guards the next three; checks for its owner */
    FILE *trace_file, *stats_file; /* in a fork's child, NULL until there is something to write */
    bool finished;

    /* Atomic and relaxed: they publish nothing, since `mode` points at static text. */
    AO_t log, mode, allocated_bytes, promoted_bytes, flushed_ns;
    uint64_t cycle_end_ns; /* jdi_observe_cycle's own */
    struct unlogged unlogged_pauses, unlogged_stalls;
    struct jdi_pauses pauses;
    struct jdi_histogram stalls;
};

static const char *mode_of(const struct jdi_observer *observer)
{
    return (const char *)AO_load(&observer->mode);
}

/* Both succeed at once if the file is open already or not wanted. */
static bool open_trace(struct jdi_observer *observer)
{
    if (!observer->trace || observer->trace_file)
        return true;
    observer->trace_file = jdi_output_open("trace", observer->trace_path);
    if (observer->trace_file)
        jdi_trace_begin(observer->trace_file);
    return observer->trace_file;
}

static bool open_stats(struct jdi_observer *observer)
{
    if (!observer->stats_path || observer->stats_file)
        return true;
    observer->stats_file = jdi_output_open("stats", observer->stats_path);
    return observer->stats_file;
}

/* Forgets the stream first, for the sake of a fork on another thread. */
static void close_file(FILE **place, const char *option, const char *path)
{
    FILE *file = *place;
    *place = NULL;
    if (file)
        jdi_output_close(file, option, path);
}

struct jdi_observer *jdi_observer_create(const struct jdi_observer_config *config)
{
    struct jdi_observer *observer = jdi_map(sizeof *observer);
    if (!observer ||
        (*config->trace_path && !(observer->trace = jdi_map(sizeof *observer->trace))) ||
        (*config->trace_path &&
         !(observer->trace_path = jdi_output_anchored(config->trace_path))) ||
        (*config->stats_path &&
         !(observer->stats_path = jdi_output_anchored(config->stats_path)))) {
        jdi_observer_destroy(observer);
        jdi_error("there is no memory for the heap's statistics");
        return NULL;
    }
    observer->config = *config;
    observer->config.trace_path = observer->config.stats_path = NULL;
    observer->log = config->log;
    observer->flushed_ns = observer->created_ns = jdi_now();
    observer->process = jdi_process_id();
    jdi_mutex_init(&observer->file_lock, PTHREAD_MUTEX_ERRORCHECK);
    observer->mode = (AO_t) "barrier";
    if (!open_trace(observer) || !open_stats(observer)) {
        jdi_observer_destroy(observer);
        return NULL;
    }
    observer->summary = jdi_summary_join();
    return observer;
}

void jdi_observer_destroy(struct jdi_observer *observer)
{
    if (!observer)
        return;
    if (observer->trace_file)
        jdi_trace_end(observer->trace, observer->trace_file, observer->created_ns);
    close_file(&observer->trace_file, "trace", observer->trace_path);
    close_file(&observer->stats_file, "stats", observer->stats_path);
    free(observer->trace_path);
    free(observer->stats_path);
    jdi_unmap(observer->summary, sizeof *observer->summary);
    jdi_unmap(observer->trace, sizeof *observer->trace);
    jdi_unmap(observer, sizeof *observer);
}

/* Runs `use` under the file lock, unless the files are complete. It also declines in a child that
 * skipped the fork handlers, and when a signal handler calls exit on the lock's owner. */
static void with_files(struct jdi_observer *observer, void (*use)(struct jdi_observer *))
{
    if (observer->process != jdi_process_id() || pthread_mutex_lock(&observer->file_lock) != 0)
        return;
    int saved = errno, cancel = jdi_cancel_disable();
    if (!observer->finished)
        use(observer);
    pthread_mutex_unlock(&observer->file_lock);
    jdi_cancel_restore(cancel);
    errno = saved;
}

static void complete_files(struct jdi_observer *observer)
{
    observer->finished = true;
    if (!open_trace(observer))
        jdi_warn("%s", jdi_error_text());
    if (observer->trace_file)
        jdi_trace_end(observer->trace, observer->trace_file, observer->created_ns);
    close_file(&observer->trace_file, "trace", observer->trace_path);

    if (!open_stats(observer))
        jdi_warn("%s", jdi_error_text());
    if (observer->stats_file)
        jdi_stats_write(observer->stats_file, mode_of(observer), &observer->config);
    close_file(&observer->stats_file, "stats", observer->stats_path);

    if (observer->summary) {
        jd_stats stats = {0};
        observer->config.read_stats(observer->config.context, &stats);
        jdi_raise(&observer->summary->peak_bytes, stats.peak_resident_bytes);
        jdi_summary_mode(observer->summary, mode_of(observer));
    }
}

void jdi_observer_finish(struct jdi_observer *observer)
{
    with_files(observer, complete_files);
}

static void write_backlog(struct jdi_observer *observer)
{
    AO_store(&observer->flushed_ns, jdi_now());
    if (open_trace(observer))
        jdi_trace_write(observer->trace, observer->trace_file, observer->created_ns);
}

bool jdi_observer_wants_flush(struct jdi_observer *observer)
{
    return jdi_observer_tracing(observer) &&
           (jdi_trace_backlog(observer->trace) >= JDI_TRACE_EVENTS / 8 ||
            AO_load(&observer->flushed_ns) + JDI_SECOND < jdi_now());
}

void jdi_observer_flush(struct jdi_observer *observer)
{
    if (jdi_observer_tracing(observer))
        with_files(observer, write_backlog);
}

void jdi_observer_after_fork(struct jdi_observer *observer)
{
    observer->process = jdi_process_id();
    AO_store(&observer->flushed_ns, jdi_now());
    jdi_mutex_init(&observer->file_lock, PTHREAD_MUTEX_ERRORCHECK);
    FILE *inherited[] = {observer->trace_file, observer->stats_file};
    observer->trace_file = observer->stats_file = NULL;
    for (int i = 0; i < 2; i++)
        if (inherited[i])
            fclose(inherited[i]); /* writes nothing, because the parent owns it */
    if (observer->trace)
        jdi_trace_reset(observer->trace);
    jdi_observe_thread(observer);
}

void jdi_observer_note(struct jdi_observer *observer, const char *mode)
{
    AO_store(&observer->mode, (AO_t)mode);
    if (observer->summary)
        jdi_summary_mode(observer->summary, mode);
}

bool jdi_observer_tracing(const struct jdi_observer *observer)
{
    return observer && observer->trace;
}

void jdi_observer_set_log(struct jdi_observer *observer, bool on)
{
    AO_store(&observer->log, on);
}

void jdi_observe_thread(struct jdi_observer *observer)
{
    struct jdi_trace_event event = {.type = JDI_TRACE_THREAD};
    if (!jdi_observer_tracing(observer))
        return;
    jdi_thread_name(pthread_self(), event.name);
    jdi_trace_add(observer->trace, event);
}

static void record(struct jdi_observer *observer, unsigned type, uint64_t start_ns, uint64_t end_ns,
                   const char *cause, uint64_t first, uint64_t second, uint64_t third)
{
    if (jdi_observer_tracing(observer))
        jdi_trace_add(observer->trace, (struct jdi_trace_event){type, 0, start_ns, end_ns, cause,
                                                                .values = {first, second, third}});
}

void jdi_observe(struct jdi_observer *observer, enum jdi_activity activity, uint64_t start_ns,
                 uint64_t end_ns, uint64_t value)
{
    record(observer, activity, start_ns, end_ns, NULL, value, 0, 0);
}

void jdi_observer_after_pauses(struct jdi_observer *observer, void (*call)(void *data, uint64_t ns),
                               void *data)
{
    observer->after_pause = call;
    observer->after_pause_data = data;
}

void jdi_observe_pause(struct jdi_observer *observer, const struct jdi_pause_facts *facts)
{
    uint64_t length_ns = facts->end_ns - facts->start_ns;
    jdi_pauses_add(&observer->pauses, facts->start_ns, facts->stopped_ns, facts->end_ns);
    jdi_count(&observer->allocated_bytes, facts->allocated_bytes);
    jdi_count(&observer->promoted_bytes, facts->promoted_bytes);
    jdi_raise(&observer->unlogged_pauses.longest_ns, length_ns);
    record(observer, JDI_TRACE_PAUSE, facts->start_ns, facts->end_ns, facts->cause,
           facts->allocated_bytes, facts->promoted_bytes, facts->threads);
    record(observer, JDI_TRACE_SIZES, facts->end_ns, facts->end_ns, NULL, facts->used_bytes,
           facts->old_bytes, facts->goal_bytes);
    if (observer->after_pause)
        observer->after_pause(observer->after_pause_data, facts->stopped_ns);

    struct jdi_summary *summary = observer->summary;
    if (summary) {
        AO_fetch_and_add1(&summary->pauses);
        AO_fetch_and_add(&summary->pause_total_ns, length_ns);
        jdi_raise(&summary->pause_max_ns, length_ns);
        jdi_raise(&summary->peak_bytes, facts->used_bytes);
        jdi_summary_mode(summary, mode_of(observer));
    }
}

void jdi_observe_stall(struct jdi_observer *observer, enum jdi_stall cause, uint64_t start_ns,
                       uint64_t end_ns)
{
    static const char *const causes[] = {
        [JDI_STALL_PAUSE] = "pause", [JDI_STALL_ASSIST] = "assist", [JDI_STALL_BRAKE] = "brake",
        [JDI_STALL_CYCLE] = "cycle", [JDI_STALL_PAGES] = "pages",
    };
    jdi_histogram_add(&observer->stalls, end_ns - start_ns);
    jdi_raise(&observer->unlogged_stalls.longest_ns, end_ns - start_ns);
    record(observer, JDI_TRACE_STALL, start_ns, end_ns, causes[cause], 0, 0, 0);
}

#define MIB(bytes) jdi_decimal(bytes, JDI_MIB, 1).text
#define MS(ns) jdi_decimal(ns, JDI_MILLISECOND, 2).text

struct phrase {
    char text[128];
};

/* Such as "2 pauses, total 0.50 ms, longest 0.30 ms", since the previous call. */
static struct phrase take_unlogged(struct unlogged *unlogged, const struct jdi_histogram *all,
                                   const char *noun)
{
    uint64_t count = AO_load(&all->count) - unlogged->count_before;
    uint64_t total_ns = AO_load(&all->total_ns) - unlogged->total_before_ns;
    unlogged->count_before += count;
    unlogged->total_before_ns += total_ns;
    AO_t longest_ns;
    do
        longest_ns = AO_load(&unlogged->longest_ns);
    while (!AO_compare_and_swap(&unlogged->longest_ns, longest_ns, 0));

    struct phrase phrase;
    snprintf(phrase.text, sizeof phrase.text, "%" PRIu64 " %s%s, total %s ms, longest %s ms", count,
             noun, count == 1 ? "" : "s", MS(total_ns), MS(longest_ns));
    return phrase;
}

static void log_cycle(struct jdi_observer *observer, const struct jdi_cycle_facts *facts)
{
    struct phrase pauses =
        take_unlogged(&observer->unlogged_pauses, &observer->pauses.lengths, "pause");
    struct phrase stalls = take_unlogged(&observer->unlogged_stalls, &observer->stalls, "stall");
    jdi_warn("cycle %" PRIu64 " (%s) at %s s took %s ms: %s -> %s MiB live, goal %s MiB, "
             "resident %s MiB; %s; workers %s ms, assists %s ms; %s",
             facts->number, facts->cause,
             jdi_decimal(facts->start_ns - observer->created_ns, JDI_SECOND, 3).text,
             MS(facts->end_ns - facts->start_ns), MIB(facts->before_bytes), MIB(facts->live_bytes),
             MIB(facts->goal_bytes), MIB(facts->resident_bytes), pauses.text, MS(facts->worker_ns),
             MS(facts->assist_ns), stalls.text);
}

void jdi_observe_cycle(struct jdi_observer *observer, const struct jdi_cycle_facts *facts)
{
    /* Cycles share a track, on which they must not overlap. */
    uint64_t start_ns = JDI_MAX(facts->start_ns, observer->cycle_end_ns);
    uint64_t marked_ns = JDI_MAX(facts->marked_ns, start_ns);
    observer->cycle_end_ns = facts->end_ns;
    record(observer, JDI_TRACE_CYCLE, start_ns, facts->end_ns, facts->cause, facts->number,
           facts->before_bytes, facts->live_bytes);
    record(observer, JDI_TRACE_CYCLE_MARK, start_ns, marked_ns, NULL, 0, 0, 0);
    record(observer, JDI_TRACE_CYCLE_SWEEP, marked_ns, facts->end_ns, NULL, 0, 0, 0);
    if (AO_load(&observer->log))
        log_cycle(observer, facts);
    if (observer->summary) {
        AO_fetch_and_add1(&observer->summary->cycles);
        jdi_raise(&observer->summary->peak_bytes, facts->resident_bytes);
    }
}

void jdi_observer_read(struct jdi_observer *observer, jd_stats *stats)
{
    jdi_pauses_read(&observer->pauses, stats);
    stats->stalls = AO_load(&observer->stalls.count);
    stats->stall_total_ns = AO_load(&observer->stalls.total_ns);
    stats->stall_p99_ns = jdi_histogram_percentile(&observer->stalls, 990);
    stats->stall_max_ns = AO_load(&observer->stalls.max_ns);
    stats->elapsed_ns = jdi_now() - observer->created_ns;
    stats->allocated_bytes = AO_load(&observer->allocated_bytes);
    stats->promoted_bytes = AO_load(&observer->promoted_bytes);
    stats->trace_events_dropped = observer->trace ? AO_load(&observer->trace->dropped) : 0;
}

uint64_t jdi_observer_pauses_within(const struct jdi_observer *observer, uint64_t ns)
{
    return jdi_histogram_within(&observer->pauses.lengths, ns);
}
