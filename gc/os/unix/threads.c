/* The clock, and starting threads. */
#include <errno.h>
#include <sched.h>
#include <time.h>

#include "os/check.h"
#include "os/memory.h"
#include "os/sync.h"
#include "os/unix/unix.h"

uint64_t jdi_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * JDI_SECOND + (uint64_t)now.tv_nsec;
}

void jdi_yield(void)
{
    sched_yield();
}

static bool start_thread(pthread_t *thread, const char *name, void *(*run)(void *), void *argument,
                         bool small)
{
    int saved = errno;
    pthread_attr_t attributes;
    if (pthread_attr_init(&attributes) != 0)
        return false;
    size_t usual = 0;
    size_t least = jdi_round_up(JDI_SMALL_STACK_BYTES + jdi_thread_local_bytes(), jdi_page_bytes());
    pthread_attr_getstacksize(&attributes, &usual);
    if (small || usual < least)
        pthread_attr_setstacksize(&attributes, least);

    /* A fault whose signal is blocked ends the process, and passes the program's handler by. So
     * those stay as the creator has them. */
    static const int faults[] = {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP, SIGSYS};
    sigset_t blocked, previous;
    sigfillset(&blocked);
    for (size_t i = 0; i < sizeof faults / sizeof *faults; i++)
        sigdelset(&blocked, faults[i]);
    pthread_sigmask(SIG_BLOCK, &blocked, &previous);
    bool started = pthread_create(thread, &attributes, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_attr_destroy(&attributes);
    if (started)
        jdi_thread_adopt(*thread, name);
    errno = saved;
    return started;
}

bool jdi_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    return start_thread(thread, name, run, argument, false);
}

bool jdi_thread_start_small(pthread_t *thread, const char *name, void *(*run)(void *),
                            void *argument)
{
    return start_thread(thread, name, run, argument, true);
}
