/* Error text and messages. */
#include "os/check.h"

#include <errno.h>
#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "os/file.h"
#include "os/sync.h"

enum { MESSAGE_BYTES = 512 };

static _Thread_local char last_error[MESSAGE_BYTES];

int jdi_error(const char *format, ...)
{
    char text[MESSAGE_BYTES]; /* the arguments may include the previous error */
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    memcpy(last_error, text, sizeof text);
    return -1;
}

const char *jdi_error_text(void)
{
    return last_error;
}

static void JDI_PRINTF(1, 0) write_line(const char *format, va_list arguments)
{
    int saved = errno;
    char line[MESSAGE_BYTES] = "jackdaw: ";
    size_t length = strlen(line);
    vsnprintf(line + length, sizeof line - length - 1, format, arguments);
    length = strlen(line);
    line[length++] = '\n';
    jdi_write_stderr(line, length);
    errno = saved;
}

void jdi_warn(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(format, arguments);
    va_end(arguments);
}

void jdi_die(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    write_line(format, arguments);
    va_end(arguments);
    abort();
}

void jdi_maybe_yield(void)
{
    uint64_t noise = jdi_now() * UINT64_C(0x9e3779b97f4a7c15);
    if (noise >> 60 == 0)
        jdi_yield();
}
