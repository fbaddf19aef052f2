/* What glibc and musl offer for the process and its streams beyond POSIX. */
#include "os/process.h"

#include <errno.h>
#include <stdlib.h>
#include <time.h>
#include <unistd.h>

#include "os/unix/unix.h"

const char *jdi_process_name(void)
{
    return program_invocation_short_name;
}

const char *jdi_getenv(const char *name)
{
    return secure_getenv(name);
}

char ***jdi_environ(void)
{
    return &environ;
}

void jdi_signal_discard(int number)
{
    sigset_t only;
    sigemptyset(&only);
    sigaddset(&only, number);
    sigtimedwait(&only, NULL, &(struct timespec){0});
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
