/* jackdaw-scheme: the command line, and loading the library and the program. */
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "scheme.h"

static void usage(void)
{
    printf("Usage: jackdaw-scheme FILE\n"
           "Runs the Scheme program in FILE (UTF-8) on the Jackdaw garbage collector.\n\n"
           "  -h, --help     print this text\n"
           "      --version  print the version\n\n"
           "Numbers are 63-bit integers. At most %d calls may be pending, and code and data\n"
           "that are read, printed or compared may nest %d levels deep.\n"
           "JACKDAW_OPTIONS sets the collector's options, such as max-heap=64M,verify.\n"
           "The exit status is 1 after an error, and 2 for a wrong command line.\n",
           MAX_CALL_DEPTH, MAX_NESTING);
}

static void define_primitives(struct vm *vm, const struct primitive *primitive)
{
    for (; primitive->name; primitive++)
        set_global(vm, symbol(vm, primitive->name), SYMBOL_LIBRARY, (value)primitive);
}

/* Gives the program the library's variables, except those whose names start with "%". */
static void export_library(struct vm *vm)
{
    for (value all = runtime.roots.globals; all != NIL; all = cdr(all)) {
        value name = car(all);
        if (text_of(slots(name)[SYMBOL_NAME])[0] != '%')
            set_global(vm, name, SYMBOL_GLOBAL, slots(name)[SYMBOL_LIBRARY]);
    }
}

static void load(struct vm *vm, value port, bool library)
{
    for (;;) {
        value lines = library ? 0 : make_table(vm, STRONG);
        value form = read_datum(vm, port, lines);
        if (form == END_OF_FILE)
            return;
        evaluate(vm, form, lines);
    }
}

static void *run(void *unused)
{
    struct vm machine, *vm = &machine;
    heap_create();
    vm_attach(vm);
    symbols_create(vm);
    runtime.roots.input = make_port(vm, stdin, true);
    runtime.roots.output = make_port(vm, stdout, false);
    runtime.roots.error = make_port(vm, stderr, false);
    define_keywords(vm);
    define_primitives(vm, control_primitives);
    define_primitives(vm, data_primitives);
    define_primitives(vm, number_primitives);
    define_primitives(vm, port_primitives);
    define_primitives(vm, table_primitives);
    define_primitives(vm, thread_primitives);
    load(vm, make_port(vm, open_text(prelude), true), true);
    export_library(vm);
    load(vm, open_file(vm, runtime.path, true), false);
    finish(vm, EXIT_SUCCESS);
    return unused;
}

int main(int count, char **arguments)
{
    set_up_streams();
    const char *first = count > 1 ? arguments[1] : "";
    if (strcmp(first, "--help") == 0 || strcmp(first, "-h") == 0) {
        usage();
        finish(NULL, EXIT_SUCCESS);
    }
    if (strcmp(first, "--version") == 0) {
        printf("jackdaw-scheme %s\n", jd_version());
        finish(NULL, EXIT_SUCCESS);
    }
    bool dashes = strcmp(first, "--") == 0, unknown = first[0] == '-' && !dashes;
    if (unknown || count != 2 + dashes) {
        fprintf(stderr, "jackdaw-scheme: %s%s\nTry 'jackdaw-scheme --help'.\n",
                unknown ? "unknown option " : "expected one FILE", unknown ? first : "");
        return 2;
    }

    /* The program gets a thread of its own, so that MAX_NESTING holds under any `ulimit -s`. */
    runtime.path = arguments[count - 1];
    int error = start_thread(run, NULL);
    if (error)
        fail(NULL, 0, "cannot start a thread: %s", strerror(error));
    for (;;)
        sleep(1000);
}
