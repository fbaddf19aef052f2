/* The observer's figures against brute force, and its files as Python's JSON reader sees them. */
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "harness.h"
#include "observe/observer.h"
#include "observe/output.h"
#include "observe/summary.h"
#include "observe/trace.h"
#include "os/check.h"
#include "os/sync.h"

static char folder[] = "/tmp/jackdaw-observer-XXXXXX";
static struct jdi_observer *observer;
static uint64_t base_ns; /* just after the observer's creation */

static int JDI_PRINTF(1, 2) shell(const char *format, ...)
{
    char command[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);
    return system(command);
}

/* A Python condition, in which load(name) reads a file and events(name, type) picks from a trace.
 */
#define EXPECT(condition, ...)                                                                     \
    ck_assert_int_eq(shell("python3 -c \"import json, os\n"                                        \
                           "load = lambda name: json.load(open(name, encoding='utf-8'))\n"         \
                           "events = lambda name, type: [e for e in load(name)['traceEvents']"     \
                           " if e['name'] == type]\n"                                              \
                           "exit(not (" condition "))\"",                                          \
                           ##__VA_ARGS__),                                                         \
                     0)

static void enter_folder(void)
{
    setlocale(LC_ALL, "");
    unsetenv(JDI_FIRST_PROCESS);
    ck_assert(mkdtemp(folder) && chdir(folder) == 0);
}

static void remove_folder(void)
{
    jdi_observer_destroy(observer);
    shell("rm -r %s", folder);
}

static void read_stats(void *context, jd_stats *stats)
{
    jdi_observer_read(*(struct jdi_observer **)context, stats);
    stats->peak_resident_bytes = UINT64_MAX;
}

static bool read_worker(void *context, unsigned worker, jd_worker_stats *stats)
{
    *stats = (jd_worker_stats){1, 2, 3, 4, worker};
    return context && worker < 2;
}

static bool create(struct jdi_observer **place, bool log, const char *trace, const char *stats)
{
    *place = jdi_observer_create(
        &(struct jdi_observer_config){log, trace, stats, read_stats, read_worker, place});
    base_ns = jdi_now();
    return *place;
}

static void pause_at(uint64_t at_ns, uint64_t length_ns)
{
    uint64_t start = base_ns + at_ns;
    jdi_observe_pause(observer, &(struct jdi_pause_facts){"nursery", start, start + length_ns / 4,
                                                          start + length_ns, 100, 10, 3, 2, 1, 1});
}

static void cycle(uint64_t number)
{
    jdi_observe_cycle(observer,
                      &(struct jdi_cycle_facts){"goal", number, base_ns, base_ns + 1000000,
                                                base_ns + 9999999, 3 * JDI_MIB / 2, JDI_MIB,
                                                2 * JDI_MIB, 4 * JDI_MIB, 1250000, 0});
}

static void capture_errors(void)
{
    dup2(open("errors", O_WRONLY | O_CREAT, 0600), STDERR_FILENO);
}

enum { PAUSES = 20000 };
static uint64_t starts[PAUSES], lengths[PAUSES];

/* Tries the windows that begin with a pause, where the observer tries those that end with one. */
static double utilisation(uint64_t window_ns)
{
    uint64_t worst = 0;
    for (int i = 0; i < PAUSES; i++) {
        uint64_t inside = 0, end = starts[i] + window_ns;
        for (int j = i; j < PAUSES && starts[j] < end; j++)
            inside += JDI_MIN(lengths[j], end - starts[j]);
        worst = JDI_MAX(worst, inside);
    }
    return 1 - (double)worst / (double)window_ns;
}

static int ascending(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left, b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

START_TEST(figures_match_brute_force)
{
    unsigned seed = (unsigned)_i, scale = 4000u << 3 * _i; /* the densest overflows the history */
    create(&observer, false, "", "");
    uint64_t now = 0, total = 0;
    for (int i = 0; i < PAUSES; i++) {
        starts[i] = now + (unsigned)rand_r(&seed) % (8 * scale);
        lengths[i] = 100 + ((unsigned)rand_r(&seed) % scale >> rand_r(&seed) % 4);
        pause_at(starts[i], lengths[i]);
        now = starts[i] + lengths[i];
        total += lengths[i];
    }
    jd_stats stats;
    jdi_observer_read(observer, &stats);
    ck_assert_double_eq_tol(stats.mmu_1ms, utilisation(JDI_MILLISECOND), 0.025);
    ck_assert_double_eq_tol(stats.mmu_10ms, utilisation(10 * JDI_MILLISECOND), 0.0025);
    ck_assert_double_eq_tol(stats.mmu_100ms, utilisation(100 * JDI_MILLISECOND), 0.00025);

    qsort(lengths, PAUSES, sizeof *lengths, ascending);
    ck_assert_double_eq_tol((double)stats.pause_p50_ns / (double)lengths[9999], 1, 0.016);
    ck_assert_double_eq_tol((double)stats.pause_p90_ns / (double)lengths[17999], 1, 0.016);
    ck_assert_double_eq_tol((double)stats.pause_p99_ns / (double)lengths[19799], 1, 0.016);
    ck_assert_double_eq_tol((double)stats.pause_p999_ns / (double)lengths[19979], 1, 0.016);
    ck_assert_uint_eq(stats.pause_max_ns, lengths[PAUSES - 1]);
    ck_assert_uint_eq(stats.safepoint_max_ns, lengths[PAUSES - 1] / 4);
    ck_assert_uint_eq(stats.pause_total_ns, total);
    ck_assert_uint_ge(jdi_observer_pauses_within(observer, lengths[9999] * 102 / 100), 10000);
    ck_assert_uint_lt(jdi_observer_pauses_within(observer, lengths[9999] * 98 / 100), 10000);
    ck_assert_uint_eq(jdi_observer_pauses_within(observer, UINT64_MAX), PAUSES);
}
END_TEST

START_TEST(stats_file_is_written_once)
{
    create(&observer, false, "", "s");
    jd_stats stats;
    jdi_observer_read(observer, &stats);
    ck_assert(stats.pauses == 0 && stats.pause_p99_ns == 0 && stats.mmu_1ms == 1);
    pause_at(0, 2000000);
    jdi_observer_note(observer, "dirty-pages");
    jdi_observer_finish(observer);
    pause_at(5000000, 1000);
    jdi_observer_finish(observer);
    EXPECT("load('s').items() >= dict(mode='dirty-pages', pauses=1, pause_p50_ns=2000000,"
           "safepoint_total_ns=500000, allocated_bytes=100, promoted_bytes=10, mmu_1ms=0,"
           "mmu_10ms=0.8, mmu_100ms=0.98, peak_resident_bytes=2**64 - 1, per_worker=["
           "dict(taken_from_self=1, stolen=2, sleeps=3, jobs_run=4, busy_ns=i) for i in (0, 1)]"
           ").items()");
}
END_TEST

START_TEST(log_has_a_line_for_each_cycle)
{
    capture_errors();
    create(&observer, true, "", "");
    pause_at(0, 300000);
    pause_at(1000000, 200000);
    jdi_observe_stall(observer, JDI_STALL_BRAKE, base_ns, base_ns + 700000);
    cycle(1);
    pause_at(2000000, 100000);
    cycle(2);
    ck_assert(!shell(
        "grep -qx 'jackdaw: cycle 1 (goal) at [0-9.]* s took 10.00 ms: 1.5 -> 1.0 MiB "
        "live, goal 2.0 MiB, resident 4.0 MiB; 2 pauses, total 0.50 ms, longest 0.30 "
        "ms; workers 1.25 ms, assists 0.00 ms; 1 stall, total 0.70 ms, longest 0.70 ms' errors"));
    ck_assert(!shell("grep -q 'cycle 2 .* 1 pause, total 0.10 ms, longest 0.10 ms.* 0 stalls, "
                     "total 0.00 ms, longest 0.00 ms' errors"));
}
END_TEST

START_TEST(trace_has_tracks_and_counters)
{
    create(&observer, false, "t", "");
    prctl(PR_SET_NAME, "\"\\\n\xc3\xa9\xed\xa0\x80\xf0\x9f\x98\x80\xc3");
    jdi_observe_thread(observer);
    for (int activity = 0; activity < JDI_ACTIVITIES; activity++)
        jdi_observe(observer, activity, base_ns + 10, base_ns + 1011, 7);
    pause_at(0, 2001);
    cycle(1);
    jdi_observer_finish(observer);
    EXPECT("[ord(c) for c in events('t', 'thread_name')[1]['args']['name']] =="
           "[34, 92, 10, 0xe9, 0xfffd, 0xfffd, 0xfffd, 0x1f600, 0xfffd]");
    EXPECT("[(e['tid'], e['dur']) for e in events('t', 'pause') + events('t', 'roots')] =="
           "[(%d, 2.001), (%d, 1.001)] and events('t', 'steal')[0]['args'] == dict(entries=7) and "
           "events('t', 'heap')[0]['args'] == dict(used_bytes=3, old_bytes=2, goal_bytes=1) and "
           "events('t', 'cycle')[0]['tid'] == events('t', 'thread_name')[0]['tid']",
           getpid(), getpid());
}
END_TEST

enum { PRODUCERS = 4, EACH = JDI_TRACE_EVENTS };
static AO_t next_producer, producers_done;

static void *produce(void *unused)
{
    uint64_t first = AO_fetch_and_add1(&next_producer) * EACH;
    for (uint64_t value = first; value < first + EACH; value++) {
        jdi_observe(observer, JDI_SWEEPING, base_ns, base_ns + value * 1000, value);
        if (value % 64 == 0 && jdi_observer_wants_flush(observer))
            sched_yield();
    }
    AO_fetch_and_add1(&producers_done);
    return unused;
}

/* With a writer beside the producers, and with none. */
START_TEST(each_event_is_written_or_counted_once)
{
    create(&observer, false, "t", "s");
    pthread_t threads[PRODUCERS];
    for (int i = 0; i < PRODUCERS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, produce, NULL), 0);
    while (_i && AO_load(&producers_done) < PRODUCERS)
        jdi_observer_flush(observer);
    for (int i = 0; i < PRODUCERS; i++)
        pthread_join(threads[i], NULL);
    ck_assert(_i || jdi_observer_wants_flush(observer));
    jdi_observer_finish(observer);
    EXPECT(
        "(all := events('t', 'sweep')) and %d <= len(all) == %d - load('s')['trace_events_dropped']"
        "== len({e['dur'] for e in all if e['dur'] == e['args']['blocks']})",
        JDI_TRACE_EVENTS, PRODUCERS * EACH);
}
END_TEST

enum { STALLS = 5000 };

static void *stall_often(void *unused)
{
    for (uint64_t i = 1; i <= STALLS; i++)
        jdi_observe_stall(observer, (enum jdi_stall)(i % 5), base_ns, base_ns + i * 1000);
    return unused;
}

START_TEST(stalls_of_all_threads_are_counted)
{
    create(&observer, false, "t", "s");
    pthread_t threads[PRODUCERS];
    for (int i = 0; i < PRODUCERS; i++)
        ck_assert_int_eq(pthread_create(&threads[i], NULL, stall_often, NULL), 0);
    for (int i = 0; i < PRODUCERS; i++)
        pthread_join(threads[i], NULL);
    jdi_observer_finish(observer);
    EXPECT("load('s').items() >= dict(stalls=20000, stall_total_ns=2000 * 5000 * 5001,"
           "stall_max_ns=5000000, pauses=0).items() and len(events('t', 'stall')) == 20000 and "
           "abs(load('s')['stall_p99_ns'] / 4950000 - 1) < 0.016 and "
           "{(e['dur'] %% 5, e['args']['cause']) for e in events('t', 'stall')} =="
           "set(enumerate(['pause', 'assist', 'brake', 'cycle', 'pages']))");
}
END_TEST

static pid_t fork_child(bool handlers, bool finish)
{
    int status;
    pid_t child = fork();
    if (child == 0) {
        if (handlers)
            jdi_observer_after_fork(observer);
        pause_at(9000000, 7000);
        if (chdir("/") == 0 && finish)
            jdi_observer_finish(observer);
        _exit(fflush(NULL));
    }
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
    return child;
}

START_TEST(children_write_their_own_files)
{
    create(&observer, false, "t", "s");
    pause_at(0, 1000);
    fork_child(true, false);
    fork_child(false, true);
    pid_t child = fork_child(true, true);
    jdi_observer_finish(observer);
    EXPECT(
        "sorted(os.listdir()) == ['s', 's.%1$d', 't', 't.%1$d'] and load('s')['pauses'] == 1 and "
        "[[e['dur'] for e in events(f, 'pause')] for f in ('t', 't.%1$d')] == [[1], [7]]",
        child);
}
END_TEST

START_TEST(exec_passes_on_who_was_first)
{
    create(&observer, false, "", "s");
    ck_assert(!shell("test $" JDI_FIRST_PROCESS " = %d", getpid()));
    jdi_observer_destroy(observer);
    setenv(JDI_FIRST_PROCESS, "0", 1); /* as a descendant finds it */
    create(&observer, false, "t", "");
    jdi_observer_finish(observer);
    EXPECT("load('t.%d') and not os.path.exists('t')", getpid());
}
END_TEST

START_TEST(heaps_never_share_a_file)
{
    struct jdi_observer *all[3];
    ck_assert(!shell("yes | head -c 100000 >s"));
    for (int i = 0; i < 3; i++)
        ck_assert(create(&all[i], false, "", "s"));
    for (int i = 0; i < 3; i++) {
        jdi_observer_finish(all[i]);
        jdi_observer_destroy(all[i]);
    }
    EXPECT("all(load(f)['mode'] == 'barrier' for f in ('s', 's.%1$d', 's.%1$d.2'))", getpid());
}
END_TEST

START_TEST(unopenable_file_is_an_error)
{
    ck_assert(!create(&observer, false, "t", "missing/s"));
    ck_assert(strstr(jdi_error_text(), "stats: cannot write") &&
              strstr(jdi_error_text(), "missing/s"));
    ck_assert(!create(&observer, false, ".", ""));
}
END_TEST

START_TEST(full_disk_is_reported)
{
    capture_errors();
    ck_assert(create(&observer, false, "/dev/full", "/dev/full"));
    errno = EDOM;
    jdi_observer_flush(observer);
    jdi_observer_finish(observer);
    ck_assert_int_eq(errno, EDOM);
    EXPECT("open('errors').read().count('is incomplete') == 2");
}
END_TEST

START_TEST(closed_pipe_and_size_limit_raise_no_signal)
{
    int ends[2];
    ck_assert(pipe(ends) == 0 && dup2(ends[1], STDERR_FILENO) >= 0 && close(ends[0]) == 0);
    signal(SIGPIPE, SIG_DFL);
    signal(SIGXFSZ, SIG_DFL);
    create(&observer, true, "t", "s");
    struct rlimit limit;
    getrlimit(RLIMIT_FSIZE, &limit);
    setrlimit(RLIMIT_FSIZE, &(struct rlimit){100, limit.rlim_max});
    cycle(1);
    jdi_observer_finish(observer);
    setrlimit(RLIMIT_FSIZE, &limit);
    EXPECT("os.path.getsize('t') == os.path.getsize('s') == 100");
}
END_TEST

START_TEST(reused_descriptor_is_left_alone_and_the_file_reopened)
{
    capture_errors();
    int own = open("own", O_WRONLY | O_CREAT, 0600), next = dup(own);
    close(next);
    create(&observer, false, "t", "");
    dup2(own, next);
    bool replaced = _i;
    ck_assert(!replaced || (rename("t", "moved") == 0 && link("own", "t") == 0));
    jdi_observer_finish(observer);
    ck_assert_int_eq(lseek(next, 0, SEEK_END), 0);
    ck_assert_int_eq(!shell("grep -q 'is incomplete' errors"), replaced);
    if (!replaced)
        EXPECT("load('t')['traceEvents']");
}
END_TEST

/* The other heap is still running, or has ended. */
START_TEST(a_file_that_another_heap_took_meanwhile_is_left_to_it)
{
    capture_errors();
    int own = open("own", O_WRONLY | O_CREAT, 0600), next = dup(own);
    close(next);
    create(&observer, false, "", "s");
    dup2(own, next);
    struct jdi_observer *other;
    create(&other, false, "", "s");
    if (_i)
        jdi_observer_finish(other);
    jdi_observer_finish(observer);
    jdi_observer_finish(other);
    jdi_observer_destroy(other);
    EXPECT("load('s') and open('errors').read().count('is incomplete') == 1");
}
END_TEST

START_TEST(standard_error_is_shared_with_the_program)
{
    const char *name = (const char *[]){"/dev/stderr", "/dev/fd/2", "/proc/self/fd/2"}[_i];
    dup2(open("both", O_WRONLY | O_CREAT, 0600), STDERR_FILENO);
    fputs("[", stderr);
    create(&observer, false, "", name);
    jdi_observer_finish(observer);
    FILE *exact = jdi_output_replace("test", name);
    fputs(",7", exact);
    fclose(exact);
    fputs("]", stderr);
    EXPECT("load('both')[0]['mode'] == 'barrier' and load('both')[1] == 7");
}
END_TEST

static void *count_bytes(void *descriptor)
{
    size_t count = 0;
    for (char byte; read(*(int *)descriptor, &byte, 1) == 1;)
        count++;
    return (void *)count;
}

START_TEST(output_waits_for_room_in_a_pipe_that_does_not_block)
{
    static const char text[200 * JDI_KIB];
    int ends[2];
    pthread_t reader;
    ck_assert(pipe(ends) == 0 && fcntl(ends[1], F_SETFL, O_NONBLOCK) == 0);
    FILE *file = jdi_file_duplicate(ends[1]);
    close(ends[1]);
    ck_assert_int_eq(pthread_create(&reader, NULL, count_bytes, ends), 0);
    fwrite(text, 1, sizeof text, file);
    ck_assert_int_eq(fclose(file), 0);
    void *count;
    pthread_join(reader, &count);
    ck_assert_uint_eq((size_t)count, sizeof text);
}
END_TEST

START_TEST(a_few_events_do_not_wait_for_ever)
{
    create(&observer, false, "t", "");
    pause_at(0, 1000);
    while (!jdi_observer_wants_flush(observer))
        usleep(10000);
    jdi_observer_flush(observer);
    ck_assert_int_eq(shell("grep -q '\"pause\"' t"), 0);
}
END_TEST

START_TEST(summary_counts_children_that_never_finish)
{
    struct jdi_summary summary = {.magic = JDI_SUMMARY_MAGIC};
    int file = open("summary", O_RDWR | O_CREAT, 0600);
    ck_assert(write(file, &summary, sizeof summary) == sizeof summary);
    setenv(JDI_SUMMARY_VARIABLE, "summary", 1);
    create(&observer, false, "", "");
    jdi_observer_note(observer, "stop-the-world");
    pause_at(0, 1000);
    cycle(1);
    fork_child(true, false);
    ck_assert(pread(file, &summary, sizeof summary, 0) == sizeof summary);
    struct jdi_summary wanted = {JDI_SUMMARY_MAGIC, 1, {0, 0, 1}, 1, 2, 8000, 7000, 4 * JDI_MIB};
    ck_assert(memcmp(&summary, &wanted, sizeof summary) == 0);

    ck_assert(pwrite(file, "other", 5, 0) == 5);
    ck_assert_ptr_null(jdi_summary_join());
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("observer");
    TCase *tests = tcase_create("observer");
    tcase_set_timeout(tests, 60);
    tcase_add_checked_fixture(tests, enter_folder, remove_folder);
    tcase_add_loop_test(tests, figures_match_brute_force, 0, 4);
    tcase_add_test(tests, stats_file_is_written_once);
    tcase_add_test(tests, log_has_a_line_for_each_cycle);
    tcase_add_test(tests, trace_has_tracks_and_counters);
    tcase_add_loop_test(tests, each_event_is_written_or_counted_once, 0, 2);
    tcase_add_test(tests, stalls_of_all_threads_are_counted);
    tcase_add_test(tests, children_write_their_own_files);
    tcase_add_test(tests, exec_passes_on_who_was_first);
    tcase_add_test(tests, heaps_never_share_a_file);
    tcase_add_test(tests, unopenable_file_is_an_error);
    tcase_add_test(tests, full_disk_is_reported);
    tcase_add_test(tests, closed_pipe_and_size_limit_raise_no_signal);
    tcase_add_loop_test(tests, reused_descriptor_is_left_alone_and_the_file_reopened, 0, 2);
    tcase_add_loop_test(tests, a_file_that_another_heap_took_meanwhile_is_left_to_it, 0, 2);
    tcase_add_loop_test(tests, standard_error_is_shared_with_the_program, 0, 3);
    tcase_add_test(tests, output_waits_for_room_in_a_pipe_that_does_not_block);
    tcase_add_test(tests, a_few_events_do_not_wait_for_ever);
    tcase_add_test(tests, summary_counts_children_that_never_finish);
    suite_add_tcase(suite, tests);
    return suite;
}
