/* Printing, fatal errors and the pointer checks. Nothing here allocates or takes stdio's locks, so
 * the program's hooks may print in a pause. */
#include "libgc/dropin.h"

#include <errno.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "os/file.h"

enum { MOST_TEXT = 1024, NAMED_FILE = INT_MIN /* stands in for a descriptor */ };

static struct jdi_file *named_file;
static AO_t named_file_error; /* atomic; an errno, or 0 */
static int output_file = STDOUT_FILENO, error_file = STDERR_FILENO, log_file = STDERR_FILENO;

bool gc_report_to(const char *path)
{
    if ((named_file = jdi_file_open_log(path)))
        output_file = error_file = log_file = NAMED_FILE;
    else
        jdi_warn("ignoring GC_LOG_FILE: cannot write \"%.300s\": %s", path, strerror(errno));
    return named_file;
}

GC_EXPORT void GC_set_log_fd(int file)
{
    log_file = file;
}

static void append_to_named_file(const char *text)
{
    int error = jdi_file_append(named_file, text, strlen(text));
    if (error)
        AO_store(&named_file_error, (AO_t)error);
}

/* Not at once, since strerror may take a lock. */
static __attribute__((destructor)) void report_lost_text(void)
{
    if (AO_load(&named_file_error))
        jdi_warn("GC_LOG_FILE is incomplete: %s", strerror((int)AO_load(&named_file_error)));
}

static void write_all(int file, const char *text)
{
    for (size_t done = 0, length = strlen(text); done < length;) {
        ssize_t written = write(file, text + done, length - done);
        if (written < 0 && errno != EINTR)
            break;
        done += written > 0 ? (size_t)written : 0;
    }
}

static JDI_PRINTF(2, 0) void print(int file, const char *format, va_list arguments)
{
    char text[MOST_TEXT + 1];
    int saved = errno;
    vsnprintf(text, sizeof text, format, arguments);
    if (file == NAMED_FILE)
        append_to_named_file(text);
    else
        write_all(file, text);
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
