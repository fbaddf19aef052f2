/* What the tests of the worker subsystem share: running threads, seeing them sleep, and the
 * exactly-once histogram. Other threads use JDI_CHECK, because ck_assert takes a lock that could
 * hide a race from ThreadSanitizer. */
#ifndef CONCURRENT_H
#define CONCURRENT_H

#include <dirent.h>
#include <sched.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"
#include "workers/pool.h"

#define LENGTH(array) (sizeof(array) / sizeof *(array))

/* For a condition that nothing signals. Check's timeout ends the wait if it never comes true. */
#define AWAIT(condition)                                                                           \
    while (!(condition))                                                                           \
    sched_yield()

/* Each test is a process of its own, so statics start at zero. */
enum { MOST_VALUES = 1 << 18 };
static unsigned histogram[MOST_VALUES];

static inline void record(uintptr_t value)
{
    JDI_CHECK(value < MOST_VALUES);
    AO_int_fetch_and_add1(&histogram[value]);
}

/* The values below `count` came out once each, and no other did. Clears the histogram. */
static inline void assert_exactly_once(size_t count)
{
    for (size_t value = 0; value < MOST_VALUES; value++)
        if (histogram[value] != (value < count))
            ck_abort_msg("value %zu of %zu came out %u times", value, count, histogram[value]);
    memset(histogram, 0, sizeof histogram);
}

static inline pthread_t start(void *(*run)(void *), uintptr_t number)
{
    pthread_t thread;
    JDI_CHECK(pthread_create(&thread, NULL, run, (void *)number) == 0);
    return thread;
}

/* Runs run(0) to run(count - 1) at once, and waits for them. */
static inline void run_threads(unsigned count, void *(*run)(void *))
{
    pthread_t threads[count];
    for (unsigned i = 0; i < count; i++)
        threads[i] = start(run, i);
    for (unsigned i = 0; i < count; i++)
        pthread_join(threads[i], NULL);
}

/* No stack of this size can be mapped, so pthread_create fails. */
static inline void refuse_threads(bool refuse)
{
#ifdef __GLIBC__
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, refuse ? (size_t)1 << 60 : 8 * JDI_MIB);
    ck_assert_int_eq(pthread_setattr_default_np(&attributes), 0);
    pthread_attr_destroy(&attributes);
#else
    (void)refuse;
    skip_test("only glibc can be made to refuse threads");
#endif
}

#ifndef _WIN32
/* Counts the threads whose names begin with `prefix`; if `asleep`, only those that are blocked. */
static inline unsigned count_threads(const char *prefix, bool asleep)
{
    unsigned count = 0;
    DIR *tasks = opendir("/proc/self/task");
    JDI_CHECK(tasks);
    for (struct dirent *task; (task = readdir(tasks));) {
        char path[300], name[16], state;
        snprintf(path, sizeof path, "/proc/self/task/%s/stat", task->d_name);
        FILE *file = task->d_name[0] == '.' ? NULL : fopen(path, "r");
        if (!file)
            continue;
        if (fscanf(file, "%*d (%15[^)]) %c", name, &state) == 2)
            count += strncmp(name, prefix, strlen(prefix)) == 0 && (!asleep || state == 'S');
        fclose(file);
    }
    closedir(tasks);
    return count;
}
#endif

struct waiter {
    void (*call)(void);
    pthread_t thread;
    AO_t returned;
};

static inline void *run_waiter(void *argument)
{
    struct waiter *waiter = argument;
    name_this_thread("waiter");
    waiter->call();
    AO_store_release(&waiter->returned, true);
    return NULL;
}

/* Makes the call on another thread and asserts that it blocks. One waiter exists at a time. */
static inline void start_waiter(struct waiter *waiter, void (*call)(void))
{
    AWAIT(count_threads("waiter", false) == 0);
    *waiter = (struct waiter){.call = call};
    waiter->thread = start(run_waiter, (uintptr_t)waiter);
    AWAIT(AO_load_acquire(&waiter->returned) || count_threads("waiter", true) == 1);
    ck_assert_msg(!AO_load_acquire(&waiter->returned), "the call did not wait");
}

/* Holds the threads that pass it until the test lets them go. */
struct gate {
    AO_t arrived, open;
    struct jdi_event opened;
};

static inline void gate_pass(struct gate *gate)
{
    unsigned seen = jdi_event_read(&gate->opened);
    AO_fetch_and_add1_release(&gate->arrived);
    if (!AO_load_acquire(&gate->open))
        jdi_event_wait(&gate->opened, seen, 0, JDI_NEVER);
}

static inline void gate_await(struct gate *gate, AO_t arrivals)
{
    AWAIT(AO_load_acquire(&gate->arrived) >= arrivals);
}

static inline void gate_open(struct gate *gate)
{
    AO_store_release(&gate->open, true);
    jdi_event_signal(&gate->opened);
}

/* A job whose data is a gate. */
static inline int pass_gate(jd_job *job, jd_worker *worker)
{
    (void)worker;
    gate_pass(job->data);
    return JD_JOB_DONE;
}

/* A job whose data is a value. */
static inline int record_job(jd_job *job, jd_worker *worker)
{
    (void)worker;
    record((uintptr_t)job->data);
    return JD_JOB_DONE;
}

/* Entry n leads to entries 2n + 1 and 2n + 2, where those are below `count`. */
static inline void trace_tree(jd_gray *gray, size_t limit, size_t count)
{
    for (uintptr_t entry; limit-- > 0 && jd_gray_pop(gray, &entry);) {
        record(entry);
        for (uintptr_t child = 2 * entry + 1; child <= 2 * entry + 2 && child < count; child++)
            JDI_CHECK(jd_gray_push(gray, child));
    }
}

/* A drain function for entries that lead nowhere. */
static inline void drain_leaves(jd_worker *worker, jd_gray *gray, size_t limit)
{
    (void)worker;
    trace_tree(gray, limit, 0);
}

static inline jd_pool *new_pool(jd_pool_config config)
{
    jd_pool *pool = jd_pool_create(&config, sizeof config);
    ck_assert_msg(pool, "%s", jd_last_error());
    return pool;
}

static inline jd_worker_stats stats_of(jd_pool *pool, unsigned index)
{
    jd_worker_stats stats;
    ck_assert_int_eq(jd_pool_stats(pool, index, &stats, sizeof stats), 0);
    return stats;
}

static inline TCase *add_case(Suite *suite, const char *name)
{
    TCase *tcase = tcase_create(name);
    tcase_set_timeout(tcase, 60);
    suite_add_tcase(suite, tcase);
    return tcase;
}

#endif
