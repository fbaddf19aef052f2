/* The process and its streams, where macOS, FreeBSD and Linux differ. */
#include "os/process.h"

#include <errno.h>
#include <stdlib.h>
#include <unistd.h>
#ifdef __APPLE__
#include <crt_externs.h>
#endif

#include "os/unix/unix.h"

const char *jdi_process_name(void)
{
#ifdef __linux__
    return program_invocation_short_name;
#else
    return getprogname();
#endif
}

const char *jdi_getenv(const char *name)
{
#ifdef __linux__
    return secure_getenv(name);
#else
    return issetugid() ? NULL : getenv(name);
#endif
}

void jdi_signal_discard(int number)
{
    sigset_t pending, only;
    sigpending(&pending);
    sigemptyset(&only);
    sigaddset(&only, number);
    if (sigismember(&pending, number))
        sigwait(&only, &number);
}

#ifdef __APPLE__

char ***jdi_environ(void)
{
    return _NSGetEnviron();
}

static int write_cookie(void *stream, const char *bytes, int count)
{
    jdi_stream_write(stream, bytes, (size_t)count);
    return count;
}

FILE *jdi_stream_wrap(void *stream)
{
    return funopen(stream, NULL, write_cookie, NULL, jdi_stream_close);
}

#else

char ***jdi_environ(void)
{
    extern char **environ;
    return &environ;
}

static ssize_t write_cookie(void *stream, const char *bytes, size_t count)
{
    jdi_stream_write(stream, bytes, count);
    return (ssize_t)count;
}

FILE *jdi_stream_wrap(void *stream)
{
    cookie_io_functions_t functions = {.write = write_cookie, .close = jdi_stream_close};
    return fopencookie(stream, "w", functions);
}

#endif
