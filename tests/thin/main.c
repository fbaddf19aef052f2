/* Runs the program's suite without Check, and reports in TAP. An argument picks the tests whose
 * names contain it. */
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/wait.h>
#include <unistd.h>

#include "check.h"

Suite *test_suite(void);

enum { MOST_CASES = 32, MOST_RUNS = 512, USUAL_SECONDS = 4 };

struct TCase {
    const char *name, *tag;
    double seconds;
    void (*set_up)(void), (*tear_down)(void);
};

struct run {
    const TCase *group;
    const TTest *test;
    int signal_number, index;
};

/* A program has one suite, and every case that it makes belongs to that. */
static struct Suite {
    TCase groups[MOST_CASES];
    struct run runs[MOST_RUNS];
    int group_count, run_count;
} only;

void fail_test(const char *file, int line, const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    printf("# %s:%d: ", file, line);
    vprintf(format, arguments);
    va_end(arguments);
    putchar('\n');
    fflush(stdout);
    _exit(EXIT_FAILURE);
}

Suite *suite_create(const char *name)
{
    (void)name;
    return &only;
}

void suite_add_tcase(Suite *suite, TCase *group)
{
    (void)suite, (void)group;
}

TCase *tcase_create(const char *name)
{
    ck_assert(only.group_count < MOST_CASES);
    only.groups[only.group_count] = (TCase){.name = name, .seconds = USUAL_SECONDS};
    return &only.groups[only.group_count++];
}

void tcase_set_timeout(TCase *group, double seconds)
{
    group->seconds = seconds;
}

void tcase_set_tags(TCase *group, const char *tag)
{
    group->tag = tag;
}

void tcase_add_checked_fixture(TCase *group, void (*set_up)(void), void (*tear_down)(void))
{
    group->set_up = set_up;
    group->tear_down = tear_down;
}

void tcase_add_loop_test_raise_signal(TCase *group, const TTest *test, int signal_number, int first,
                                      int end)
{
    for (int index = first; index < end; index++) {
        ck_assert(only.run_count < MOST_RUNS);
        only.runs[only.run_count++] = (struct run){group, test, signal_number, index};
    }
}

static void perform(intptr_t number)
{
    const struct run *run = &only.runs[number];
    if (run->group->set_up)
        run->group->set_up();
    run->test->fn(run->index);
    if (run->group->tear_down)
        run->group->tear_down();
}

static bool is_wanted(const struct run *run, const char *part_of_name)
{
    const char *only_case = getenv("CK_RUN_CASE"), *excluded = getenv("CK_EXCLUDE_TAGS");
    if (excluded && run->group->tag && strstr(excluded, run->group->tag))
        return false;
    if (only_case && strcmp(only_case, run->group->name) != 0)
        return false;
    return strstr(run->test->name, part_of_name);
}

/* False if it failed. */
static bool run_and_report(const struct run *run, int ordinal)
{
    const char *multiplier = getenv("CK_TIMEOUT_MULTIPLIER");
    double seconds = run->group->seconds * (multiplier ? strtod(multiplier, NULL) : 1);
    int status = run_apart(perform, run - only.runs, (unsigned)seconds);
    bool skipped = WIFEXITED(status) && WEXITSTATUS(status) == SKIPPED;
    bool passed = run->signal_number ? WIFSIGNALED(status) && WTERMSIG(status) == run->signal_number
                                     : status == 0;
    if (!passed && !skipped)
        printf("# wait status %#x\n", (unsigned)status);
    printf("%s %d - %s:%d%s\n", passed || skipped ? "ok" : "not ok", ordinal, run->test->name,
           run->index, skipped ? " # SKIP" : "");
    return passed || skipped;
}

int main(int count, char **arguments)
{
    test_suite();
    run_if_apart(count, arguments);
    int ran = 0, failed = 0;
    for (const struct run *run = only.runs; run < only.runs + only.run_count; run++)
        if (is_wanted(run, count > 1 ? arguments[1] : ""))
            failed += !run_and_report(run, ++ran);
    printf("1..%d\n", ran);
    return ran > 0 && failed == 0 ? EXIT_SUCCESS : EXIT_FAILURE;
}
