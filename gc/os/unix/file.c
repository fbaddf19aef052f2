/* Streams over descriptors that the program may close, reuse or hand to a child. */
#include "os/file.h"

#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "os/check.h"
#include "os/sync.h"
#include "os/unix/unix.h"

struct stream {
    int descriptor, error;
    pid_t owner;
    struct stat identity; /* of the file: the program may close the descriptor and reuse it */
    char name[JDI_PATH_BYTES];
    char buffer[32 * JDI_KIB];
};

/* Returns 0 or an errno. The signal that a failed write raises never reaches the program. */
static int write_quietly(int descriptor, const char *bytes, size_t count)
{
    int saved = errno, error = 0, cancel = jdi_cancel_disable();
    sigset_t raised, previous, pending;
    sigemptyset(&raised);
    sigaddset(&raised, SIGPIPE);
    sigaddset(&raised, SIGXFSZ);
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
    if (number && !sigismember(&pending, number))
        jdi_signal_discard(number);
    pthread_sigmask(SIG_SETMASK, &previous, NULL);
    jdi_cancel_restore(cancel);
    errno = saved;
    return error;
}

void jdi_write_stderr(const char *bytes, size_t count)
{
    write_quietly(STDERR_FILENO, bytes, count);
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

void jdi_stream_write(void *cookie, const char *bytes, size_t count)
{
    struct stream *stream = cookie;
    if (!stream->error && stream->owner == getpid())
        stream->error = still_open(stream) || reopen(stream)
                            ? write_quietly(stream->descriptor, bytes, count)
                            : EBADF;
}

int jdi_stream_close(void *cookie)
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
    struct stream *stream = malloc(sizeof *stream);
    FILE *file = NULL;
    if (stream && fstat(descriptor, &stream->identity) == 0)
        file = jdi_stream_wrap(stream);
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

FILE *jdi_file_stderr(void)
{
    return stream_open(STDERR_FILENO, "");
}

static FILE *give_up(int descriptor, int error)
{
    close(descriptor);
    errno = error;
    return NULL;
}

/* Takes the result of an open, and closes it on failure. */
static FILE *stream_own(int descriptor, const char *name)
{
    if (descriptor < 0)
        return NULL;
    FILE *file = stream_open(descriptor, name);
    return file ? file : give_up(descriptor, errno);
}

FILE *jdi_file_duplicate(int descriptor)
{
    return stream_own(fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1), "");
}

FILE *jdi_file_replace(const char *path)
{
    return stream_own(open_high(path, O_CREAT | O_TRUNC), path);
}

FILE *jdi_file_claim(const char *path)
{
    int descriptor = open_high(path, O_CREAT);
    if (descriptor < 0)
        return NULL;
    if (flock(descriptor, LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK)
        return give_up(descriptor, EBUSY);
    if (ftruncate(descriptor, 0) != 0)
        return give_up(descriptor, errno);
    return stream_own(descriptor, path);
}

bool jdi_file_is_special(const char *path)
{
    struct stat status;
    return stat(path, &status) == 0 && !S_ISREG(status.st_mode);
}

void jdi_path_anchor(char anchored[JDI_PATH_BYTES], const char *path)
{
    char folder[JDI_PATH_BYTES];
    if (!*path || *path == '/' || !getcwd(folder, sizeof folder) ||
        snprintf(anchored, JDI_PATH_BYTES, "%s/%s", folder, path) >= JDI_PATH_BYTES)
        snprintf(anchored, JDI_PATH_BYTES, "%s", path);
}

void *jdi_file_share(const char *path, size_t bytes)
{
    struct stat status;
    if (stat(path, &status) != 0 || (size_t)status.st_size != bytes)
        return NULL;
    int descriptor = open(path, O_RDWR | O_CLOEXEC);
    if (descriptor < 0)
        return NULL;
    void *shared = mmap(NULL, bytes, PROT_READ | PROT_WRITE, MAP_SHARED, descriptor, 0);
    close(descriptor);
    return shared == MAP_FAILED ? NULL : shared;
}
