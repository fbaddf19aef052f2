/* Errors, and the end of the process. Other threads may still be using the heap then, so it is
 * not destroyed. */
#include <errno.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "scheme.h"

static void *sleep_for_ever(void *unused)
{
    for (;;)
        sleep(1000);
    return unused;
}

/* Returns only in the first thread that wants to end the process. */
static void claim_exit(struct vm *vm)
{
    static atomic_flag claimed = ATOMIC_FLAG_INIT;
    if (!atomic_flag_test_and_set(&claimed))
        return;
    if (vm)
        jd_blocking(vm->thread, sleep_for_ever, NULL);
    sleep_for_ever(NULL);
}

void fail(struct vm *vm, value culprit, const char *format, ...)
{
    claim_exit(vm);
    fflush(stdout);
    fputs("jackdaw-scheme: ", stderr);
    if (vm && vm->line)
        fprintf(stderr, "%s: line %u: ", runtime.path, vm->line);
    va_list arguments;
    va_start(arguments, format);
    vfprintf(stderr, format, arguments);
    va_end(arguments);
    if (culprit) {
        fputc(' ', stderr);
        print(vm, stderr, culprit, WRITE_BRIEFLY);
    }
    fputc('\n', stderr);
    exit(EXIT_FAILURE);
}

void finish(struct vm *vm, int status)
{
    if (fflush(stdout) != 0)
        fail(vm, 0, "cannot write: %s", strerror(errno));
    claim_exit(vm);
    exit(!vm || close_ports(vm) ? status : EXIT_FAILURE);
}

void check_nesting(struct vm *vm, unsigned depth, const char *who)
{
    if (depth > MAX_NESTING)
        fail(vm, 0, "%s: nested more than %d levels deep", who, MAX_NESTING);
}

size_t check_index(struct vm *vm, value index, size_t end)
{
    size_t number = (size_t)integer_of(check(vm, index, INTEGER));
    if (number >= end)
        fail(vm, index, "%s: out of range:", vm->primitive->name);
    return number;
}
