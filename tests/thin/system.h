/* What the thin runner needs of a system. On Windows, also the Unix calls that tests make. */
#ifndef THIN_SYSTEM_H
#define THIN_SYSTEM_H

#include <stdint.h>

#ifdef _WIN32
#include "windows/unix.h"
#endif

enum { SKIPPED = 77 }; /* an exit status */

/* Ends the test as skipped. */
_Noreturn void skip_test(const char *reason);

/* The wait status of a new process that ran body(number) and then exit(0), or was killed by SIGALRM
 * after `seconds`. On Windows it starts afresh: statics do not hold what the caller put there. */
int run_apart(void (*body)(intptr_t), intptr_t number, unsigned seconds);

/* The first call of main. In a process that run_apart started afresh, it does not return. */
void run_if_apart(int count, char **arguments);

#endif
