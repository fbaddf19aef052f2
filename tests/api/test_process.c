/* A heap among the rest of a process: fork, signals, threads that come and go, and teardown. */
#include "support.h"

#include <signal.h>
#include <sys/wait.h>
#include <time.h>
#ifndef _WIN32
#include <poll.h>
#endif

static atomic_bool done;

enum { SLOTS = 20000 };

static void ignore(jd_thread *thread, void *object, void *data)
{
    (void)thread, (void)object, (void)data;
}

static void renew(void **table, size_t count)
{
    static _Thread_local size_t next;
    for (; count > 0; count--) {
        size_t i = next++ % SLOTS;
        void *fresh = token(i);
        jd_store(self, &table[i], fresh);
        if (i % 8 == 0)
            REQUIRE(jd_weak_new(self, fresh) && jd_finalizer_add(self, fresh, ignore, NULL) == 0);
    }
    jd_finalizers_run(self);
}

static void *renew_until_done(void *table)
{
    self = jd_thread_attach(heap);
    while (!done) {
        renew(table, 1000);
        jd_collect_hint(heap);
    }
    return NULL;
}

static void check_table(void **table)
{
    collect();
    for (size_t i = 0; i < SLOTS; i++)
        REQUIRE(is_token(table[i], i));
}

static void *fork_now(void *unused)
{
    (void)unused;
    return (void *)(intptr_t)fork();
}

static void *await_child(void *child)
{
    int status;
    REQUIRE(waitpid((pid_t)(intptr_t)child, &status, 0) > 0 && status == 0);
    return NULL;
}

/* Another thread keeps cycles running back to back, so the forks fall in all of their phases. */
START_TEST(parent_and_child_collect_after_a_fork_in_any_phase)
{
    open_heap((const char *[]){"verify,workers=0", "workers=2", "verify,workers=3"}[_i]);
    void **table = allocate(JD_REFS, SLOTS * sizeof *table);
    renew(table, SLOTS);
    pthread_t renewer = spawn(renew_until_done, table);
    for (int i = 0; i < 60; i++) {
        void *child = i % 2 ? fork_now(NULL) : jd_blocking(self, fork_now, NULL);
        if (!child) {
            renew(table, SLOTS / 2);
            check_table(table);
            close_heap();
            _exit(0);
        }
        jd_blocking(self, await_child, child);
    }
    done = true;
    join(renewer);
    check_table(table);
}
END_TEST

#ifndef _WIN32 /* which has no signals */

static void *collect_until_done(void *unused)
{
    self = jd_thread_attach(heap);
    while (!done) {
        churn(64 * KIB);
        collect();
    }
    return unused;
}

static void *sleep_through_cycles(void *unused)
{
    for (int i = 0; i < 20 || stats().cycles < 20; i++) {
        REQUIRE(nanosleep(&(struct timespec){.tv_nsec = 5000000}, NULL) == 0);
        REQUIRE(poll(NULL, 0, 5) == 0);
    }
    return unused;
}

START_TEST(system_calls_are_not_cut_short_and_no_signal_is_taken)
{
    struct sigaction before[SIGSYS] = {0}, after;
    for (int number = 1; number < SIGSYS; number++)
        sigaction(number, NULL, &before[number]);
    open_heap("workers=2");
    pthread_t collector = spawn(collect_until_done, NULL);
    jd_blocking(self, sleep_through_cycles, NULL);
    done = true;
    join(collector);
    for (int number = 1; number < SIGSYS; number++)
        REQUIRE(sigaction(number, NULL, &after) != 0 ||
                after.sa_handler == before[number].sa_handler);
}
END_TEST

static _Thread_local bool is_programs_thread;
static atomic_uint signals;

static void count_signal(int number)
{
    if (!is_programs_thread)
        _exit(number);
    signals++;
}

static void *pester(void *unused)
{
    sigset_t all;
    sigfillset(&all);
    pthread_sigmask(SIG_BLOCK, &all, NULL);
    for (; !done; usleep(50))
        kill(getpid(), SIGUSR1);
    return unused;
}

START_TEST(the_programs_signals_neither_break_a_pause_nor_reach_a_worker)
{
    is_programs_thread = true;
    sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_signal}, NULL); /* no SA_RESTART */
    open_heap("verify,workers=3");
    void **table = allocate(JD_REFS, SLOTS * sizeof *table);
    renew(table, SLOTS);
    pthread_t sender = spawn(pester, NULL);
    while (signals < scaled(1000, 100) || stats().cycles < scaled(50, 5)) {
        jd_collect_hint(heap);
        renew(table, 2000);
        check_table(table);
    }
    done = true;
    join(sender);
}
END_TEST
#endif

static atomic_int sleeper;

static void *wait_without_blocking(void *unused)
{
    name_this_thread("dawdler");
    self = jd_thread_attach(heap);
    sleeper = gettid();
    while (lseek(STDERR_FILENO, 0, SEEK_CUR) == 0)
        usleep(10000);
    usleep(200000);
    return unused;
}

START_TEST(a_thread_that_holds_up_a_pause_is_named_once)
{
    open_heap(NULL);
    capture_stderr();
    pthread_t thread = spawn(wait_without_blocking, NULL);
    AWAIT(sleeper);
    collect();
    join(thread);
    char name[64];
    snprintf(name, sizeof name, "thread %d (\"dawdler\")", sleeper);
    const char *text = complaints();
    ASSERT_HAS(text, name);
    ASSERT_HAS(text, "jd_blocking");
    ck_assert_str_eq(strchr(text, '\n'), "\n");
}
END_TEST

static void *live_briefly(void *slot)
{
    REQUIRE((self = jd_thread_attach(heap)));
    jd_store(self, slot, make_list(10, 48));
    if ((uintptr_t)slot / 8 % 2)
        jd_thread_detach(self);
    return NULL;
}

static void run_short_threads(size_t count)
{
    enum { AT_ONCE = 4 };
    open_heap(NULL);
    void **lists = allocate(JD_REFS, AT_ONCE * sizeof *lists);
    pthread_t threads[AT_ONCE];
    for (size_t round = 0; round < count / AT_ONCE; round++) {
        for (size_t i = 0; i < AT_ONCE; i++)
            threads[i] = spawn(live_briefly, &lists[i]);
        if (round % 50 == 0)
            collect();
        for (size_t i = 0; i < AT_ONCE; i++) {
            join(threads[i]);
            REQUIRE(list_length(lists[i]) == 10);
        }
    }
    close_heap();
}

START_TEST(short_threads_race_with_pauses)
{
    run_short_threads(1000);
}
END_TEST

START_TEST(a_hundred_thousand_short_threads_take_little_memory)
{
    run_short_threads(100000);
    ck_assert_uint_lt(status_bytes("VmHWM"), 100 * MIB);
}
END_TEST

#ifdef _WIN32
#define NOWHERE "NUL"
#else
#define NOWHERE "/dev/null"
#endif

static void use_a_heap_briefly(void)
{
    static char stack[KIB];
    open_heap("workers=2,max-heap=64M,trace=" NOWHERE ",stats=" NOWHERE ",snapshot=" NOWHERE);
    void *object = allocate(jd_kind_bitmap(heap, "kind", 1, 1), 32);
    REQUIRE(jd_handle_new(self, make_list(100, 32)) && jd_fiber_new(self, stack, sizeof stack));
    REQUIRE(jd_ephemeron_new(self, object, NULL) && !jd_root_add(heap, stack, sizeof stack));
    REQUIRE(jd_finalizer_add(self, object, ignore, NULL) == 0);
    collect();
    jd_collect_hint(heap); /* it is destroyed in the midst of this cycle */
    close_heap();
}

static void *use_heaps(void *unused)
{
    for (size_t i = scaled(100, 10); i > 0; i--) {
        jd_heap *own = jd_heap_create("workers=1,verify,max-heap=16M");
        REQUIRE((self = jd_thread_attach(own)));
        void **list = make_list(1000, 32);
        collect();
        REQUIRE(list_length(list) == 1000);
        jd_thread_detach(self);
        jd_heap_destroy(own);
    }
    return unused;
}

START_TEST(heaps_come_and_go_on_several_threads)
{
    pthread_t first = spawn(use_heaps, NULL), second = spawn(use_heaps, NULL);
    for (int i = 0; i < 10; i++)
        use_a_heap_briefly();
    join(first);
    join(second);
}
END_TEST

START_TEST(a_thousand_heaps_leave_nothing_behind)
{
    size_t descriptors = count_entries("/proc/self/fd");
    for (int i = 0; i < 20; i++) /* libc keeps some stacks and arenas for reuse */
        use_a_heap_briefly();
    size_t mappings = count_mappings(), resident = status_bytes("VmRSS");
    for (int i = 0; i < 1000; i++)
        use_a_heap_briefly();
    AWAIT(count_entries("/proc/self/task") == 1);
    ck_assert_uint_eq(count_entries("/proc/self/fd"), descriptors);
    ck_assert_uint_le(count_mappings(), mappings + 8);
    ck_assert_uint_le(status_bytes("VmRSS"), resident + MIB);
}
END_TEST

static void exit_in_mid_cycle(void)
{
    open_heap("workers=2");
    make_list(100000, 32);
    collect();
    jd_collect_hint(heap);
    next_pause();
}

START_TEST(exiting_with_a_live_heap_is_silent)
{
    int status = in_child(exit_in_mid_cycle);
    ck_assert_str_eq(complaints(), "");
    ck_assert_int_eq(status, 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("process");
#ifndef _WIN32
    ANYWHERE(suite, system_calls_are_not_cut_short_and_no_signal_is_taken,
             the_programs_signals_neither_break_a_pause_nor_reach_a_worker);
#endif
    ANYWHERE(suite, a_thread_that_holds_up_a_pause_is_named_once, short_threads_race_with_pauses,
             heaps_come_and_go_on_several_threads, exiting_with_a_live_heap_is_silent);
    TCase *group = NATIVE(suite, a_hundred_thousand_short_threads_take_little_memory,
                          a_thousand_heaps_leave_nothing_behind);
    tcase_add_loop_test(group, parent_and_child_collect_after_a_fork_in_any_phase, 0, 3);
    return suite;
}
