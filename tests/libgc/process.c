/* A heap large enough to have its pages tracked, in a process that makes that hard. */
#include "client.h"

#include <sys/wait.h>
#include <unistd.h>

enum { HOLDERS = 100000, WORDS = 60 }; /* some 50 MiB */

static struct cell ***holders;

static void build(void)
{
    holders = GC_MALLOC(HOLDERS * sizeof *holders);
    for (size_t i = 0; i < HOLDERS; i++)
        holders[i] = GC_MALLOC(WORDS * sizeof(void *));
    GC_gcollect();
    GC_gcollect();
}

/* Young cells that only old objects refer to, one in every `step` of them. */
static NOINLINE void store(uintptr_t round, size_t step)
{
    for (size_t i = 0; i < HOLDERS; i += step)
        holders[i][round % WORDS] = cell_new(NULL, round + i);
}

static void check(uintptr_t round, size_t step)
{
    churn(24 * MIB);
    for (size_t i = 0; i < HOLDERS; i += step)
        CHECK(holders[i][round % WORDS]->stamp == round + i);
}

/* Dense stores make tracking rest, and sparse ones let it come back. */
static void stores_into_old_objects_are_seen(void)
{
    build();
    for (uintptr_t round = 2; round < 6; round++) {
        size_t step = round % 2 ? 1 : 997;
        for (int again = 0; again < 4; again++) {
            store(round, step);
            churn(4 * MIB);
        }
        check(round, step);
    }
}

static void system_calls_write_into_protected_pages(void)
{
    int ends[2];
    build();
    CHECK(pipe(ends) == 0);
    for (size_t i = 0; i < HOLDERS; i += 997) {
        struct cell *cell = cell_new(NULL, 2 + i);
        CHECK(write(ends[1], &cell, sizeof(void *)) == sizeof(void *));
        CHECK(read(ends[0], &holders[i][2], sizeof(void *)) == sizeof(void *));
    }
    check(2, 997);
}

static void a_child_leaves_the_parents_record_alone(void)
{
    int status;
    build();
    store(2, 997);
    pid_t child = fork();
    if (child == 0) {
        check(2, 997);
        store(3, 997);
        check(3, 997);
        GC_gcollect();
        check(3, 997);
        _exit(0);
    }
    CHECK(waitpid(child, &status, 0) == child && status == 0);
    check(2, 997);
}

static void the_program_takes_our_descriptors(void)
{
    build();
    store(2, 997);
    for (int number = 3; number < 300; number++)
        CHECK(dup2(STDERR_FILENO, number) == number);
    check(2, 997);
    store(3, 997);
    check(3, 997);
    for (int number = 3; number < 300; number++)
        CHECK(close(number) == 0);
}

/* Tracking rests and starts again while the child still has our descriptors. */
static void an_idle_child_does_not_end_tracking(void)
{
    int ends[2];
    build();
    CHECK(pipe(ends) == 0);
    pid_t child = fork();
    if (child == 0)
        _exit(close(ends[1]) || read(ends[0], ends, 1));
    for (int again = 0; again < 12; again++) {
        store(2, 1);
        churn(4 * MIB);
    }
    GC_gcollect();
    check(2, 1);
    CHECK(close(ends[1]) == 0 && waitpid(child, NULL, 0) == child);
}

MAIN(TEST(stores_into_old_objects_are_seen), TEST(system_calls_write_into_protected_pages),
     TEST(a_child_leaves_the_parents_record_alone), TEST(the_program_takes_our_descriptors),
     TEST(an_idle_child_does_not_end_tracking))
