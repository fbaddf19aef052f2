/* The clock, threads and waiting. */
#include "os/sync.h"

#include <errno.h>
#include <limits.h>
#include <linux/futex.h>
#include <signal.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "os/check.h"
#include "os/memory.h"

#define STACK_GAP (128 * JDI_MIB) /* the kernel leaves at least this to the main stack */

uint64_t jdi_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * JDI_SECOND + (uint64_t)now.tv_nsec;
}

bool jdi_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    int saved = errno;
    sigset_t all, previous;
    sigfillset(&all);
    pthread_sigmask(SIG_SETMASK, &all, &previous);
    bool started = pthread_create(thread, NULL, run, argument) == 0;
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    if (started) {
        pthread_setname_np(*thread, name);
        pthread_setschedparam(*thread, SCHED_BATCH, &(struct sched_param){0});
    }
    errno = saved;
    return started;
}

void jdi_thread_join(pthread_t thread)
{
    int cancel;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
    pthread_join(thread, NULL);
    pthread_setcancelstate(cancel, NULL);
}

bool jdi_thread_stack(char **low, char **high)
{
    pthread_attr_t attributes;
    if (pthread_getattr_np(pthread_self(), &attributes) != 0) {
        /* For the main thread it reads /proc. One page will do, as that stack may outgrow it. */
        *low = __libc_stack_end - (uintptr_t)__libc_stack_end % jdi_page_bytes();
        *high = *low + jdi_page_bytes();
        char *here = __builtin_frame_address(0);
        return here < *high && here >= jdi_stack_extent(*low, *high);
    }
    void *start;
    size_t bytes;
    pthread_attr_getstack(&attributes, &start, &bytes);
    pthread_attr_destroy(&attributes);
    *low = start;
    *high = *low + bytes;
    /* With no limit, it is said to reach down to malloc's heap, which will grow into the gap. */
    if (bytes > STACK_GAP && jdi_stack_floor(*high - STACK_GAP, *high) < *high - STACK_GAP)
        *low = *high - STACK_GAP;
    return true;
}

/* One short step of a spin that began at *since (0 at first); false once it has lasted `ns`. */
static bool spin(uint64_t *since, uint64_t ns)
{
    if (ns == 0)
        return false;
#ifdef __x86_64__
    __builtin_ia32_pause();
#endif
    uint64_t now = jdi_now();
    if (*since == 0)
        *since = now;
    return now - *since < ns;
}

bool jdi_semaphore_try(sem_t *semaphore)
{
    int saved = errno;
    bool taken = sem_trywait(semaphore) == 0;
    errno = saved;
    return taken;
}

void jdi_semaphore_wait(sem_t *semaphore, uint64_t spin_ns)
{
    for (uint64_t since = 0; spin(&since, spin_ns);)
        if (jdi_semaphore_try(semaphore))
            return;
    int saved = errno, cancel;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
    while (sem_wait(semaphore) != 0)
        JDI_CHECK(errno == EINTR);
    pthread_setcancelstate(cancel, NULL);
    errno = saved;
}

void jdi_condition_wait(pthread_cond_t *condition, pthread_mutex_t *mutex)
{
    int cancel;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
    pthread_cond_wait(condition, mutex);
    pthread_setcancelstate(cancel, NULL);
}

void jdi_event_signal(struct jdi_event *event)
{
    /* With the fence in jdi_event_wait: either we see the sleeper, or it sees the new count. */
    AO_int_fetch_and_add1_full(&event->count);
    AO_nop_full();
    if (AO_int_load(&event->sleepers) > 0)
        syscall(SYS_futex, &event->count, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

bool jdi_event_wait(struct jdi_event *event, unsigned seen, uint64_t spin_ns, uint64_t deadline)
{
    for (uint64_t since = 0; spin(&since, spin_ns);)
        if (jdi_event_read(event) != seen)
            return true;

    int saved = errno;
    struct timespec until = {(time_t)(deadline / JDI_SECOND), (long)(deadline % JDI_SECOND)};
    bool in_time = true;
    AO_int_fetch_and_add1_full(&event->sleepers);
    AO_nop_full();
    while (in_time && jdi_event_read(event) == seen) {
        long status = syscall(SYS_futex, &event->count, FUTEX_WAIT_BITSET_PRIVATE, seen,
                              deadline == JDI_NEVER ? NULL : &until, NULL, FUTEX_BITSET_MATCH_ANY);
        in_time = status == 0 || errno != ETIMEDOUT;
    }
    AO_int_fetch_and_sub1(&event->sleepers);
    errno = saved;
    return in_time;
}
