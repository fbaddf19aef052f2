/* The clock, threads and waiting. Mutexes and conditions are MinGW-w64's POSIX ones. */
#include <errno.h>
#include <time.h>

#include "os/check.h"
#include "os/sync.h"
#include "os/system.h"
#include "os/windows/win32.h"

uint64_t jdi_now(void)
{
    LARGE_INTEGER counter, frequency;
    QueryPerformanceCounter(&counter);
    QueryPerformanceFrequency(&frequency);
    uint64_t ticks = (uint64_t)counter.QuadPart, per_second = (uint64_t)frequency.QuadPart;
    return ticks / per_second * JDI_SECOND + ticks % per_second * JDI_SECOND / per_second;
}

void jdi_yield(void)
{
    SwitchToThread();
}

int jdi_thread_id(void)
{
    return (int)GetCurrentThreadId();
}

/* Threads have had names since Windows 10, version 1607. Before that this gives NULL. */
static void (*naming_call(const char *name))(void)
{
    return jdi_loaded_function(L"kernelbase.dll", name);
}

static void name_thread(HANDLE thread, const char *name)
{
    typedef HRESULT WINAPI setter(HANDLE, const WCHAR *);
    setter *set = (setter *)naming_call("SetThreadDescription");
    WCHAR wide[JDI_THREAD_NAME_BYTES];
    if (set && MultiByteToWideChar(CP_UTF8, 0, name, -1, wide, JDI_THREAD_NAME_BYTES))
        set(thread, wide);
}

void jdi_thread_name(pthread_t thread, char name[JDI_THREAD_NAME_BYTES])
{
    typedef HRESULT WINAPI getter(HANDLE, WCHAR **);
    getter *get = (getter *)naming_call("GetThreadDescription");
    WCHAR *wide;
    *name = '\0';
    if (!get || FAILED(get(pthread_gethandle(thread), &wide)))
        return;
    if (!WideCharToMultiByte(CP_UTF8, 0, wide, -1, name, JDI_THREAD_NAME_BYTES, NULL, NULL))
        *name = '\0';
    LocalFree(wide);
}

bool jdi_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument)
{
    int saved = errno;
    bool started = pthread_create(thread, NULL, run, argument) == 0;
    if (started) {
        name_thread(pthread_gethandle(*thread), name);
        SetThreadPriorityBoost(pthread_gethandle(*thread), TRUE); /* TRUE turns the boost off */
    }
    errno = saved;
    return started;
}

/* The default is the program's own, usually 1 or 2 MiB and only reserved. A size given to
 * pthread_create would be committed instead, and so cost more. */
bool jdi_thread_start_small(pthread_t *thread, const char *name, void *(*run)(void *),
                            void *argument)
{
    return jdi_thread_start(thread, name, run, argument);
}

bool jdi_thread_stack(char **low, char **high)
{
    ULONG_PTR lowest, highest;
    GetCurrentThreadStackLimits(&lowest, &highest);
    *low = (char *)lowest;
    *high = (char *)highest;
    return true;
}

bool jdi_mutex_lock_within(pthread_mutex_t *mutex, uint64_t patience_ns)
{
    struct timespec now;
    clock_gettime(CLOCK_REALTIME, &now);
    uint64_t ns = (uint64_t)now.tv_nsec + patience_ns;
    struct timespec deadline = {now.tv_sec + (time_t)(ns / JDI_SECOND), (long)(ns % JDI_SECOND)};
    return pthread_mutex_timedlock(mutex, &deadline) == 0;
}

bool jdi_address_wait(unsigned *word, unsigned seen, uint64_t deadline)
{
    DWORD milliseconds = INFINITE;
    if (deadline != JDI_NEVER) {
        uint64_t now = jdi_now();
        if (now >= deadline)
            return false;
        milliseconds = (DWORD)JDI_MIN((deadline - now - 1) / JDI_MILLISECOND + 1, INFINITE - 1);
    }
    WaitOnAddress(word, &seen, sizeof seen, milliseconds);
    return true;
}

void jdi_address_wake(unsigned *word, bool all)
{
    if (all)
        WakeByAddressAll(word);
    else
        WakeByAddressSingle(word);
}
