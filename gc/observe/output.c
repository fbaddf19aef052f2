/* Streams that cannot harm the program, and the rule that names their files.
 *
 * The first process is the launcher's program, or else the first to open a file here. It leaves its
 * number in the environment, which fork and exec both pass on. Each open file is also locked, which
 * keeps two heaps apart, and two processes that do not share that variable. */
#include "observe/output.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <signal.h>
#include <stdarg.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/check.h"
#include "os/memory.h"
#include "os/sync.h"

enum { NAME_BYTES = PATH_MAX + 32 }; /* with room for .PID.N */

struct stream {
    int descriptor, error;
    pid_t owner;
    struct stat identity; /* of the file: the program may close the descriptor and reuse it */
    char name[NAME_BYTES];
    char buffer[32 * JDI_KIB];
};

/* Returns 0 or an errno. The signal that a failed write raises never reaches the program. */
static int write_quietly(int descriptor, const char *bytes, size_t count)
{
    int saved = errno, error = 0, cancel;
    sigset_t raised, previous, pending;
    sigemptyset(&raised);
    sigaddset(&raised, SIGPIPE);
    sigaddset(&raised, SIGXFSZ);
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
    pthread_sigmask(SIG_BLOCK, &raised, &previous);
    sigpending(&pending);
    for (size_t done = 0; done < count && !error;) {
        ssize_t written = write(descriptor, bytes + done, count - done);
        if (written >= 0)
            done += (size_t)written;
        else if (errno != EINTR)
            error = errno;
    }
    int number = error == EPIPE ? SIGPIPE : error == EFBIG ? SIGXFSZ : 0;
    if (number && !sigismember(&pending, number)) {
        sigdelset(&raised, number == SIGPIPE ? SIGXFSZ : SIGPIPE);
        sigtimedwait(&raised, NULL, &(struct timespec){0});
    }
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    pthread_setcancelstate(cancel, NULL);
    errno = saved;
    return error;
}

void jdi_output_line(const char *format, ...)
{
    char line[512] = "jackdaw: ";
    size_t length = strlen(line);
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(line + length, sizeof line - length - 1, format, arguments);
    va_end(arguments);
    strcat(line, "\n");
    write_quietly(STDERR_FILENO, line, strlen(line));
}

/* Never gives descriptor 0, 1 or 2, where the program's own output would land in the file. */
static int open_high(const char *name, int flags)
{
    int low = open(name, O_WRONLY | O_APPEND | O_CLOEXEC | O_NOCTTY | flags, 0666);
    if (low < 0 || low > STDERR_FILENO)
        return low;
    int high = fcntl(low, F_DUPFD_CLOEXEC, STDERR_FILENO + 1);
    close(low);
    return high;
}

static bool still_open(const struct stream *stream)
{
    struct stat now;
    return fstat(stream->descriptor, &now) == 0 && now.st_dev == stream->identity.st_dev &&
           now.st_ino == stream->identity.st_ino;
}

/* For a program that closes all its descriptors, as a daemon does. */
static bool reopen(struct stream *stream)
{
    stream->descriptor = S_ISREG(stream->identity.st_mode) ? open_high(stream->name, 0) : -1;
    if (stream->descriptor >= 0 && !still_open(stream)) { /* the name now means another file */
        close(stream->descriptor);
        stream->descriptor = -1;
    }
    return stream->descriptor >= 0;
}

static ssize_t stream_write(void *cookie, const char *bytes, size_t count)
{
    struct stream *stream = cookie;
    if (!stream->error && stream->owner == getpid())
        stream->error = still_open(stream) || reopen(stream)
                            ? write_quietly(stream->descriptor, bytes, count)
                            : EBADF;
    return (ssize_t)count;
}

static int stream_close(void *cookie)
{
    struct stream *stream = cookie;
    int error = stream->error;
    if (stream->descriptor != STDERR_FILENO && still_open(stream)) {
        if (stream->owner == getpid())
            flock(stream->descriptor, LOCK_UN); /* a child may still hold a copy */
        if (close(stream->descriptor) != 0 && !error)
            error = errno;
    }
    free(stream);
    errno = error ? error : errno;
    return error ? EOF : 0;
}

static FILE *stream_open(int descriptor, const char *name)
{
    static const cookie_io_functions_t functions = {.write = stream_write, .close = stream_close};
    struct stream *stream = malloc(sizeof *stream);
    FILE *file = NULL;
    if (stream && fstat(descriptor, &stream->identity) == 0)
        file = fopencookie(stream, "w", functions);
    if (!file) {
        free(stream);
        return NULL;
    }
    stream->descriptor = descriptor;
    stream->error = 0;
    snprintf(stream->name, sizeof stream->name, "%s", name);
    stream->owner = getpid();
    setvbuf(file, stream->buffer, _IOFBF, sizeof stream->buffer);
    return file;
}

FILE *jdi_output_stderr(void)
{
    return stream_open(STDERR_FILENO, "");
}

/* setenv may free the array under another thread's getenv, so this publishes a longer copy and
 * frees nothing. */
static void become_first_process(void)
{
    enum { ENTRY_BYTES = sizeof JDI_FIRST_PROCESS "=2147483647" };
    char **old = (char **)AO_load_acquire((AO_t *)&environ);
    size_t count = 0;
    while (old && old[count])
        count++;
    char **copy = jdi_map((count + 2) * sizeof *copy + ENTRY_BYTES);
    if (!copy)
        return; /* the locks still keep processes apart */
    for (size_t i = 0; i < count; i++)
        copy[i] = old[i];
    copy[count] = (char *)&copy[count + 2];
    snprintf(copy[count], ENTRY_BYTES, JDI_FIRST_PROCESS "=%u", (unsigned)getpid());
    AO_store_release((AO_t *)&environ, (AO_t)copy); /* pairs with the acquire above */
}

static bool is_first_process(void)
{
    const char *first = getenv(JDI_FIRST_PROCESS);
    if (!first)
        become_first_process();
    return !first || strtol(first, NULL, 10) == getpid();
}

/* Opens, locks and empties the first of `path`'s names that is free, which it leaves in `name`. */
static int open_unused(const char *path, char *name, size_t name_bytes)
{
    for (unsigned attempt = is_first_process() ? 0 : 1;; attempt++) {
        if (attempt > 0)
            snprintf(name, name_bytes, attempt == 1 ? "%s.%d" : "%s.%d.%u", path, getpid(),
                     attempt);
        int descriptor = open_high(name, O_CREAT);
        if (descriptor < 0)
            return -1;
        bool in_use = flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK;
        if (!in_use && ftruncate(descriptor, 0) == 0)
            return descriptor;
        close(descriptor);
        if (!in_use)
            return -1;
    }
}

static FILE *adopt(int descriptor, const char *option, const char *name)
{
    FILE *file = descriptor < 0 ? NULL : stream_open(descriptor, name);
    if (!file)
        jdi_error("%s: cannot write \"%.300s\": %m", option, name);
    if (!file && descriptor >= 0)
        close(descriptor);
    return file;
}

FILE *jdi_output_replace(const char *call, const char *path)
{
    return adopt(open_high(path, O_CREAT | O_TRUNC), call, path);
}

FILE *jdi_output_open(const char *option, const char *path)
{
    /* Opened anew, these would have a position of their own, and the program would write over us.
     */
    bool output = strcmp(path, "/dev/stdout") == 0;
    if (output || strcmp(path, "/dev/stderr") == 0)
        return adopt(
            fcntl(output ? STDOUT_FILENO : STDERR_FILENO, F_DUPFD_CLOEXEC, STDERR_FILENO + 1),
            option, path);

    char name[NAME_BYTES];
    snprintf(name, sizeof name, "%s", path);
    struct stat status;
    bool special = stat(path, &status) == 0 && !S_ISREG(status.st_mode);
    int descriptor = special ? open_high(path, 0) : open_unused(path, name, sizeof name);
    return adopt(descriptor, option, name);
}

void jdi_output_close(FILE *file, const char *option, const char *path)
{
    if (fclose(file) != 0)
        jdi_output_line("%s: \"%.300s\" is incomplete: %m", option, path);
}

void jdi_output_anchor(char anchored[PATH_MAX], const char *path)
{
    char folder[PATH_MAX];
    if (!*path || *path == '/' || !getcwd(folder, sizeof folder) ||
        snprintf(anchored, PATH_MAX, "%s/%s", folder, path) >= PATH_MAX)
        snprintf(anchored, PATH_MAX, "%s", path);
}

char *jdi_output_anchored(const char *path)
{
    char anchored[PATH_MAX];
    jdi_output_anchor(anchored, path);
    return strdup(anchored);
}

/* The length of the well-formed UTF-8 character at `text`, or 0. libc decodes only by locale. */
static int character_bytes(const unsigned char *text)
{
    static const uint32_t least[] = {0, 0, 0x80, 0x800, 0x10000};
    if (*text < 0xc0 || *text >= 0xf8)
        return *text < 0x80;
    int length = *text >= 0xf0 ? 4 : *text >= 0xe0 ? 3 : 2;
    uint32_t code = *text & (0x7fu >> length);
    for (int i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        code = code << 6 | (text[i] & 0x3f);
    }
    bool surrogate = code >= 0xd800 && code <= 0xdfff;
    return code >= least[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

void jdi_json_string(FILE *file, const char *text)
{
    fputc('"', file);
    for (const unsigned char *at = (const unsigned char *)text; *at;) {
        int length = character_bytes(at);
        if (length == 0 || *at < ' ')
            fprintf(file, "\\u%04x", length ? *at : 0xfffd);
        else
            fprintf(file, "%s%.*s", *at == '"' || *at == '\\' ? "\\" : "", length, at);
        at += JDI_MAX(length, 1);
    }
    fputc('"', file);
}

struct jdi_decimal jdi_decimal(uint64_t value, uint64_t unit, int decimals)
{
    uint64_t scale = 1;
    for (int i = 0; i < decimals; i++)
        scale *= 10;
    uint64_t fraction = (value % unit * scale + unit / 2) / unit;
    struct jdi_decimal result;
    snprintf(result.text, sizeof result.text, "%" PRIu64 ".%0*" PRIu64,
             value / unit + fraction / scale, decimals, fraction % scale);
    return result;
}
