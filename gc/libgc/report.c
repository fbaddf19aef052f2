/* Printing, fatal errors and the pointer checks. Nothing here allocates or takes stdio's locks, so
 * the program's hooks may print in a pause. */
#include "libgc/dropin.h"

#include <errno.h>
#include <fcntl.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

enum { MOST_TEXT = 1024 };

static int output_file = STDOUT_FILENO, error_file = STDERR_FILENO, log_file = STDERR_FILENO;

bool gc_report_to(const char *path)
{
    int file = open(path, O_WRONLY | O_CREAT | O_APPEND | O_CLOEXEC, 0644);
    if (file < 0)
        jdi_warn("ignoring GC_LOG_FILE: cannot write \"%.300s\": %s", path, strerror(errno));
    else
        output_file = error_file = log_file = file;
    return file >= 0;
}

GC_EXPORT void GC_set_log_fd(int file)
{
    log_file = file;
}

static JDI_PRINTF(2, 0) void print(int file, const char *format, va_list arguments)
{
    char text[MOST_TEXT + 1];
    int saved = errno;
    vsnprintf(text, sizeof text, format, arguments);
    for (size_t done = 0, length = strlen(text); done < length;) {
        ssize_t written = write(file, text + done, length - done);
        if (written < 0 && errno != EINTR)
            break;
        done += written > 0 ? (size_t)written : 0;
    }
    errno = saved;
}

#define PRINTER(name, file)                                                                        \
    void name(const char *format, ...)                                                             \
    {                                                                                              \
        va_list arguments;                                                                         \
        va_start(arguments, format);                                                               \
        print(file, format, arguments);                                                            \
        va_end(arguments);                                                                         \
    }

PRINTER(GC_printf, output_file)
PRINTER(GC_err_printf, error_file)
PRINTER(GC_log_printf, log_file)

/* NULL announces an exit. */
static void print_last_words(const char *message)
{
    if (message)
        GC_err_printf("jackdaw: %s\n", message);
}

gc_abort_fn *GC_on_abort = print_last_words;

void gc_die(const char *format, ...)
{
    char message[MOST_TEXT];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    GC_on_abort(message);
    abort();
}

GC_EXPORT void GC_abort_on_oom(void)
{
    GC_err_printf("jackdaw: out of memory\n");
    GC_on_abort(NULL);
    exit(EXIT_FAILURE);
}

static void die_of_two_objects(void *first, void *second)
{
    gc_die("GC_same_obj: %p and %p are not in the same object", first, second);
}

static void die_of_no_object(void *pointer)
{
    gc_die("%p points into the heap, but at no object", pointer);
}

GC_EXPORT void (*GC_same_obj_print_proc)(void *, void *) = die_of_two_objects;
GC_EXPORT void (*GC_is_valid_displacement_print_proc)(void *) = die_of_no_object;
GC_EXPORT void (*GC_is_visible_print_proc)(void *) = die_of_no_object;

GC_EXPORT void *GC_same_obj(void *first, void *second)
{
    if (GC_base(first) != GC_base(second))
        GC_same_obj_print_proc(first, second);
    return first;
}

GC_EXPORT void *GC_is_valid_displacement(void *pointer)
{
    if (GC_is_heap_ptr(pointer) && !GC_base(pointer))
        GC_is_valid_displacement_print_proc(pointer);
    return pointer;
}

GC_EXPORT void *GC_is_visible(void *pointer)
{
    if (GC_is_heap_ptr(pointer) && !GC_base(pointer))
        GC_is_visible_print_proc(pointer);
    return pointer;
}

GC_EXPORT void *GC_pre_incr(char **pointer, ptrdiff_t bytes)
{
    return *pointer = GC_same_obj(*pointer + bytes, *pointer);
}

GC_EXPORT void *GC_post_incr(char **pointer, ptrdiff_t bytes)
{
    char *before = *pointer;
    GC_pre_incr(pointer, bytes);
    return before;
}
