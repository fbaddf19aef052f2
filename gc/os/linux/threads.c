/* Threads' names and scheduling, and the futex. */
#include <errno.h>
#include <limits.h>
#include <link.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#include "os/sync.h"
#include "os/system.h"
#include "os/unix/unix.h"

/* The kernel's ABI. A toolchain for musl may come without the kernel's headers. */
enum { WAKE_PRIVATE = 128 | 1, WAIT_BITSET_PRIVATE = 128 | 9, MATCH_ANY = -1 };

static size_t thread_local_bytes; /* constant once the library is loaded */

static int add_thread_locals(struct dl_phdr_info *object, size_t info_bytes, void *unused)
{
    (void)info_bytes, (void)unused;
    for (size_t i = 0; i < object->dlpi_phnum; i++)
        if (object->dlpi_phdr[i].p_type == PT_TLS)
            thread_local_bytes += object->dlpi_phdr[i].p_memsz + object->dlpi_phdr[i].p_align;
    return 0;
}

/* Now, because later the loader's lock may belong to a thread that waits for us. */
__attribute__((constructor)) static void measure_thread_locals(void)
{
    dl_iterate_phdr(add_thread_locals, NULL);
}

size_t jdi_thread_local_bytes(void)
{
    return thread_local_bytes;
}

void jdi_thread_adopt(pthread_t thread, const char *name)
{
    int cancel = jdi_cancel_disable();
    pthread_setname_np(thread, name);
    jdi_cancel_restore(cancel);
    /* A filter may kill the process for this call, and there is no asking whether it would. */
    if (prctl(PR_GET_SECCOMP, 0L, 0L, 0L, 0L) <= 0)
        pthread_setschedparam(thread, SCHED_BATCH, &(struct sched_param){0});
}

int jdi_thread_id(void)
{
    return (int)syscall(SYS_gettid);
}

void jdi_thread_name(pthread_t thread, char name[JDI_THREAD_NAME_BYTES])
{
    int saved = errno, cancel = jdi_cancel_disable();
    if (pthread_getname_np(thread, name, JDI_THREAD_NAME_BYTES) != 0)
        *name = '\0';
    jdi_cancel_restore(cancel);
    errno = saved;
}

bool jdi_mutex_lock_within(pthread_mutex_t *mutex, uint64_t patience_ns)
{
    struct timespec now; /* not the monotonic clock: ThreadSanitizer knows only this lock call */
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t ns = (uint64_t)now.tv_nsec + patience_ns;
    struct timespec deadline = {now.tv_sec + (time_t)(ns / JDI_SECOND), (long)(ns % JDI_SECOND)};
    return pthread_mutex_timedlock(mutex, &deadline) == 0;
}

bool jdi_address_wait(unsigned *word, unsigned seen, uint64_t deadline)
{
    int saved = errno;
    struct timespec until = {(time_t)(deadline / JDI_SECOND), (long)(deadline % JDI_SECOND)};
    long status = syscall(SYS_futex, word, WAIT_BITSET_PRIVATE, seen,
                          deadline == JDI_NEVER ? NULL : &until, NULL, MATCH_ANY);
    bool in_time = status == 0 || errno != ETIMEDOUT;
    errno = saved;
    return in_time;
}

void jdi_address_wake(unsigned *word, bool all)
{
    int saved = errno;
    syscall(SYS_futex, word, WAKE_PRIVATE, all ? INT_MAX : 1, NULL, NULL, 0);
    errno = saved;
}
