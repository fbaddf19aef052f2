/* Threads that are stopped or suspended: what still reaches them, and what must not. */
#define _GNU_SOURCE 1
#include "client.h"

#include <gc/javaxfc.h>
#include <sched.h>
#include <signal.h>
#include <stdbool.h>
#include <sys/wait.h>
#include <unistd.h>

static pthread_t other;
static _Atomic long steps, handled;
static _Atomic bool done;

static void start_other(void *(*run)(void *))
{
    CHECK(pthread_create(&other, NULL, run, NULL) == 0);
}

static void end_other(void)
{
    done = true;
    CHECK(pthread_join(other, NULL) == 0);
}

static void await_step(void)
{
    for (long seen = steps; steps == seen;)
        usleep(100);
}

/* It is nearly always inside the library, so that it stops there and not in the signal's handler.
 */
static void *allocate_and_free(void *unused)
{
    for (; !done; steps++)
        GC_FREE(GC_MALLOC(200));
    return unused;
}

static void count_signal(int number)
{
    (void)number;
    handled++;
}

/* If the handler is slower than this, the test only proves less. */
static void signal_in_pause(GC_EventType event)
{
    if (event != GC_EVENT_POST_STOP_WORLD || pthread_equal(pthread_self(), other))
        return;
    long before = handled;
    CHECK(pthread_kill(other, SIGUSR1) == 0);
    usleep(1000);
    CHECK(handled == before);
}

/* Such a handler could move a reference to where the pause has already looked. */
static void signal_in_pauses(void *(*run)(void *))
{
    CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_signal}, NULL) == 0);
    start_other(run);
    await_step();
    GC_set_on_collection_event(signal_in_pause);
    for (int round = 0; round < 20; round++) {
        long before = handled;
        GC_gcollect();
        while (handled == before)
            sched_yield();
        await_step();
    }
    GC_set_on_collection_event(NULL);
    end_other();
}

static void no_handler_runs_on_a_stopped_thread(void)
{
    signal_in_pauses(allocate_and_free);
}

static void *become_active(void *unused)
{
    return GC_call_with_gc_active(allocate_and_free, unused);
}

static void *block_and_become_active(void *unused)
{
    return GC_do_blocking(become_active, unused);
}

static void nor_on_one_that_is_active_inside_a_blocking_call(void)
{
    signal_in_pauses(block_and_become_active);
}

static void expect_signals(GC_EventType event)
{
    sigset_t mask;
    CHECK(pthread_sigmask(SIG_BLOCK, NULL, &mask) == 0);
    if (event == GC_EVENT_START || event == GC_EVENT_RECLAIM_START) {
        CHECK(!sigismember(&mask, SIGCHLD));
        steps++;
    }
}

/* They may start processes, which inherit the mask. */
static void hooks_outside_the_stop_have_the_programs_mask(void)
{
    GC_set_on_collection_event(expect_signals);
    GC_gcollect();
    CHECK(steps >= 2);
}

static void *take_a_signal(void *unused)
{
    CHECK(raise(SIGUSR1) == 0 && handled == 1);
    return unused;
}

static void a_thread_that_blocks_takes_signals(void)
{
    CHECK(sigaction(SIGUSR1, &(struct sigaction){.sa_handler = count_signal}, NULL) == 0);
    GC_do_blocking(take_a_signal, NULL);
}

static void *spin(void *unused)
{
    while (!done)
        steps++;
    return unused;
}

static void a_thread_can_be_suspended_as_soon_as_it_is_created(void)
{
    for (int round = 0; round < 20; round++, done = false) {
        start_other(spin);
        GC_suspend_thread(other);
        CHECK(GC_is_thread_suspended(other));
        GC_resume_thread(other);
        end_other();
    }
}

static void setgid_passes_a_suspended_thread(void)
{
    start_other(spin);
    await_step();
    GC_suspend_thread(other);
    usleep(10000); /* for it to settle in its wait, or else the test proves less */
    CHECK(setgid(getgid()) == 0);
    GC_resume_thread(other);
    end_other();
}

static _Atomic bool is_forking, is_suspended;

static void wait_in_fork(void)
{
    for (is_forking = true; !is_suspended;)
        sched_yield();
}

/* Before GC_INIT, so that it runs when the collector's handlers have begun to take their locks. */
__attribute__((constructor)) static void set_fork_handler(void)
{
    pthread_atfork(wait_in_fork, NULL, NULL);
}

static void fork_and_wait(void)
{
    int status;
    pid_t child = fork();
    if (child == 0)
        _exit(0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

static void *fork_once(void *unused)
{
    fork_and_wait();
    steps++;
    return unused;
}

static void a_thread_that_is_suspended_in_fork_holds_nothing_up(void)
{
    start_other(fork_once);
    while (!is_forking)
        sched_yield();
    GC_suspend_thread(other);
    is_suspended = true;
    fork_and_wait();
    GC_gcollect();
    CHECK(steps == 0);
    GC_resume_thread(other);
    end_other();
}

MAIN(TEST(no_handler_runs_on_a_stopped_thread),
     TEST(nor_on_one_that_is_active_inside_a_blocking_call),
     TEST(hooks_outside_the_stop_have_the_programs_mask), TEST(a_thread_that_blocks_takes_signals),
     TEST(a_thread_can_be_suspended_as_soon_as_it_is_created),
     TEST(setgid_passes_a_suspended_thread),
     TEST(a_thread_that_is_suspended_in_fork_holds_nothing_up))
