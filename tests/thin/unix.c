/* Each test's process, by fork. */
#include "system.h"

#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

void skip_test(const char *reason)
{
    printf("# skipped: %s\n", reason);
    fflush(stdout);
    _exit(SKIPPED);
}

int run_apart(void (*body)(intptr_t), intptr_t number, unsigned seconds)
{
    fflush(NULL);
    pid_t child = fork();
    if (child == 0) {
        alarm(seconds);
        body(number);
        exit(EXIT_SUCCESS);
    }
    int status;
    return child > 0 && waitpid(child, &status, 0) == child ? status : -1;
}

void run_if_apart(int count, char **arguments)
{
    (void)count, (void)arguments;
}
