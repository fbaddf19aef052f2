/* Ports. A finalizer closes the file of a port that the program drops, or leaves open at its end.
 *
 * Input and output may wait, so they happen inside jd_blocking. A port holds no reference, which
 * makes it JD_DATA and so usable there. */
#include <errno.h>
#include <pthread.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "scheme.h"

/* What an open file counts for in pacing. It is more than its buffer: descriptors are scarce. */
enum { FILE_COST_BYTES = 16 << 10 };

struct port {
    struct header header;
    bool input;
    pthread_mutex_t lock; /* guards the rest; held only inside jd_blocking */
    FILE *file;           /* NULL once closed */
    bool peeked;
    wint_t ahead;
    unsigned line;
};

struct request {
    enum action { PEEK, TAKE, PUT, FLUSH, SHUT } action;
    struct port *port;
    const char *bytes; /* for PUT */
    size_t count;
    wint_t got;
    int error;
};

static wint_t decode(FILE *file, int *error)
{
    mbstate_t state = {0};
    wchar_t c = 0;
    for (size_t status = 0;;) {
        int byte = getc(file);
        if (byte == EOF) {
            *error = ferror(file) ? errno : status ? EILSEQ : 0;
            return WEOF;
        }
        status = mbrtowc(&c, &(char){(char)byte}, 1, &state);
        if (status != (size_t)-2) {
            *error = status == (size_t)-1 ? EILSEQ : 0;
            return (wint_t)c;
        }
    }
}

static void *serve(void *argument)
{
    struct request *request = argument;
    struct port *port = request->port;
    enum action action = request->action;
    pthread_mutex_lock(&port->lock);
    if (!port->file) {
        request->error = action == SHUT ? 0 : EBADF;
    } else if (action == PEEK || action == TAKE) {
        request->got = port->ahead =
            port->peeked ? port->ahead : decode(port->file, &request->error);
        port->peeked = action == PEEK;
        port->line += action == TAKE && request->got == '\n';
    } else if (action == PUT) {
        if (fwrite(request->bytes, 1, request->count, port->file) < request->count)
            request->error = errno;
    } else {
        /* The standard streams stay open for the interpreter's own last words. */
        bool keep = action == FLUSH || port->file == stdout || port->file == stderr;
        request->error = (keep ? fflush(port->file) : fclose(port->file)) ? errno : 0;
        if (action == SHUT) {
            port->file = NULL;
            jd_external_add(runtime.heap, -FILE_COST_BYTES);
        }
    }
    pthread_mutex_unlock(&port->lock);
    return NULL;
}

static wint_t perform(struct vm *vm, struct request request)
{
    bool reading = request.action <= TAKE;
    if (request.action != SHUT && reading != request.port->input)
        fail(vm, 0, "%s: not an %s port", vm->primitive->name, reading ? "input" : "output");
    jd_blocking(vm->thread, serve, &request);
    if (request.error)
        fail(vm, 0, "cannot %s: %s", reading ? "read" : "write",
             request.error == EILSEQ  ? "the text is not UTF-8"
             : request.error == EBADF ? "the port is closed"
                                      : strerror(request.error));
    return request.got;
}

static _Thread_local bool ending, lost_output;

static void finalize_port(jd_thread *thread, void *object, void *unused)
{
    (void)unused;
    struct request request = {.action = SHUT, .port = object};
    if (ending && request.port->input)
        return; /* it has nothing to flush, and another thread may wait in it for ever */
    jd_blocking(thread, serve, &request);
    if (request.error) {
        fprintf(stderr, "jackdaw-scheme: cannot close a port that was left open: %s\n",
                strerror(request.error));
        lost_output |= ending;
    }
}

bool close_ports(struct vm *vm)
{
    ending = true;
    jd_finalizers_run_all(vm->thread);
    return !lost_output;
}

value make_port(struct vm *vm, FILE *file, bool input)
{
    if (!file)
        fail(vm, 0, "cannot make a port: %s", strerror(errno));
    struct port *port = make_data(vm, PORT, sizeof *port);
    pthread_mutex_init(&port->lock, NULL);
    port->file = file;
    port->input = input;
    port->line = 1;
    jd_external_add(runtime.heap, FILE_COST_BYTES);
    if (jd_finalizer_add(vm->thread, port, finalize_port, NULL) != 0)
        fail(vm, 0, "%s", jd_last_error());
    return (value)port;
}

static void *call_fopen(void *argument)
{
    const char **path_and_mode = argument;
    return fopen(path_and_mode[0], path_and_mode[1]);
}

value open_file(struct vm *vm, const char *path, bool input)
{
    const char *path_and_mode[] = {path, input ? "r" : "w"};
    jd_finalizers_run(vm->thread);
    FILE *file = jd_blocking(vm->thread, call_fopen, path_and_mode);
    if (!file && (errno == EMFILE || errno == ENFILE)) { /* dead ports may hold the descriptors */
        jd_collect(vm->thread);
        jd_finalizers_run(vm->thread);
        file = jd_blocking(vm->thread, call_fopen, path_and_mode);
    }
    if (!file)
        fail(vm, 0, "cannot open %s: %s", path, strerror(errno));
    return make_port(vm, file, input);
}

wint_t next_char(struct vm *vm, value port, bool consume)
{
    return perform(vm, (struct request){.action = consume ? TAKE : PEEK, .port = (void *)port});
}

unsigned port_line(value port)
{
    return ((struct port *)port)->line;
}

/* The printed form in UTF-8, in a JD_DATA object, with a 0 at the end. */
static char *printed(struct vm *vm, value v, enum style style, size_t *count)
{
    char *bytes = NULL;
    FILE *memory = begin_text(&bytes, count);
    if (memory)
        print(vm, memory, v, style);
    if (!memory || ferror(memory) || end_text(memory, &bytes, count) != 0)
        fail(vm, 0, "out of memory while printing");
    struct header *object = make_data(vm, BYTES, sizeof *object + *count + 1);
    char *copy = memcpy(object + 1, bytes, *count); /* on a stack, an inner pointer is enough */
    free(bytes);
    return copy;
}

static value port_argument(struct vm *vm, const value *args, size_t count, value otherwise)
{
    return count > 0 ? check(vm, args[0], PORT) : otherwise;
}

DEFINE(put)
{
    value port = port_argument(vm, args + 1, count - 1, runtime.roots.output);
    struct request request = {.action = PUT, .port = (void *)port};
    request.bytes = printed(vm, args[0], vm->primitive->variant, &request.count);
    perform(vm, request);
    return UNSPECIFIED;
}

DEFINE(print_to_string)
{
    size_t bytes;
    const char *text = printed(vm, args[0], vm->primitive->variant, &bytes);
    size_t length = mbstowcs(NULL, text, 0);
    value string = make_string(vm, NULL, length);
    mbstowcs(text_of(string), text, length);
    return string;
}

DEFINE(get)
{
    value port = port_argument(vm, args, count, runtime.roots.input);
    wint_t c = next_char(vm, port, vm->primitive->variant == TAKE);
    return c == WEOF ? END_OF_FILE : character(c);
}

DEFINE(get_datum)
{
    return read_datum(vm, port_argument(vm, args, count, runtime.roots.input), 0);
}

DEFINE(flush)
{
    value port = port_argument(vm, args, count, runtime.roots.output);
    perform(vm, (struct request){.action = vm->primitive->variant, .port = (void *)port});
    if (vm->primitive->variant != SHUT)
        return UNSPECIFIED;
    /* This may fail, as for a port that was closed before. Shutting it again does no harm. */
    jd_finalizer_remove(vm->thread, (void *)port, finalize_port);
    return TRUE;
}

static const char *path_argument(struct vm *vm, value path)
{
    size_t bytes;
    const char *text = printed(vm, check(vm, path, STRING), DISPLAY, &bytes);
    if (strlen(text) != bytes)
        fail(vm, path, "%s: not a file name:", vm->primitive->name);
    return text;
}

DEFINE(open_port)
{
    return open_file(vm, path_argument(vm, args[0]), vm->primitive->variant);
}

static void *call_access(void *path)
{
    return access(path, F_OK) == 0 ? path : NULL;
}

static void *call_unlink(void *path)
{
    return unlink(path) == 0 ? path : NULL;
}

DEFINE(file_exists)
{
    return boolean(jd_blocking(vm->thread, call_access, (void *)path_argument(vm, args[0])));
}

DEFINE(delete_file)
{
    const char *path = path_argument(vm, args[0]);
    if (!jd_blocking(vm->thread, call_unlink, (void *)path))
        fail(vm, 0, "cannot delete %s: %s", path, strerror(errno));
    return UNSPECIFIED;
}

DEFINE(standard_port)
{
    value ports[] = {runtime.roots.input, runtime.roots.output, runtime.roots.error};
    return ports[vm->primitive->variant];
}

const struct primitive port_primitives[] = {
    BUILTIN("display", put, 1, 2, DISPLAY),
    BUILTIN("write", put, 1, 2, WRITE),
    BUILTIN("%displayed", print_to_string, 1, 1, DISPLAY),
    BUILTIN("object->string", print_to_string, 1, 1, WRITE),
    BUILTIN("read-char", get, 0, 1, TAKE),
    BUILTIN("peek-char", get, 0, 1, PEEK),
    BUILTIN("read", get_datum, 0, 1, 0),
    BUILTIN("force-output", flush, 0, 1, FLUSH),
    BUILTIN("close-port", flush, 1, 1, SHUT),
    BUILTIN("open-input-file", open_port, 1, 1, true),
    BUILTIN("open-output-file", open_port, 1, 1, false),
    BUILTIN("file-exists?", file_exists, 1, 1, 0),
    BUILTIN("delete-file", delete_file, 1, 1, 0),
    BUILTIN("current-input-port", standard_port, 0, 0, 0),
    BUILTIN("current-output-port", standard_port, 0, 0, 1),
    BUILTIN("current-error-port", standard_port, 0, 0, 2),
    {.name = NULL},
};
