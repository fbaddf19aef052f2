/* measure REPORT PROGRAM [ARGS...]: runs a program and writes what it cost to the file REPORT.
 * Linux starts a child's peak RSS at its parent's size, so the parent must be as small as this. */
#include <spawn.h>
#include <stdio.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <time.h>
#include <unistd.h>

static double now_ms(void)
{
    struct timespec t;
    clock_gettime(CLOCK_MONOTONIC, &t);
    return t.tv_sec * 1e3 + t.tv_nsec / 1e6;
}

static double ms_of(struct timeval t)
{
    return t.tv_sec * 1e3 + t.tv_usec / 1e3;
}

int main(int argc, char **argv)
{
    if (argc < 3) {
        fputs("usage: measure REPORT PROGRAM [ARGS...]\n", stderr);
        return 2;
    }
    pid_t child;
    double start = now_ms();
    int status, error = posix_spawnp(&child, argv[2], NULL, NULL, argv + 2, environ);
    if (error) {
        fprintf(stderr, "%s: %s\n", argv[2], strerror(error));
        return 127;
    }
    struct rusage usage;
    if (wait4(child, &status, 0, &usage) < 0) {
        perror("wait4");
        return 1;
    }
    double elapsed_ms = now_ms() - start;
    if (WIFSIGNALED(status)) {
        fprintf(stderr, "%s\n", strsignal(WTERMSIG(status)));
        return 128 + WTERMSIG(status);
    }
    FILE *report = fopen(argv[1], "w");
    if (!report) {
        perror(argv[1]);
        return 1;
    }
    fprintf(report, "elapsed_ms=%.1f cpu_ms=%.1f rss_mib=%.1f\n", elapsed_ms,
            ms_of(usage.ru_utime) + ms_of(usage.ru_stime), usage.ru_maxrss / 1024.0);
    return fclose(report) == 0 ? WEXITSTATUS(status) : 1;
}
