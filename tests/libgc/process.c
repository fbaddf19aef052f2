/* A heap large enough to have its pages tracked, in a process that makes that hard. */
#include "client.h"

#include <gc/gc_mark.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/mman.h>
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

static sem_t faulted, forked;
static char *volatile next_cell;

static void allow_next_cell(int access)
{
    uintptr_t page = (uintptr_t)sysconf(_SC_PAGESIZE);
    CHECK(mprotect((void *)((uintptr_t)next_cell & -page), page, access) == 0);
}

static void outwait_the_fork(int signal)
{
    (void)signal;
    sem_post(&faulted);
    while (sem_wait(&forked) != 0)
        continue;
    allow_next_cell(PROT_READ | PROT_WRITE);
}

static struct GC_ms_entry *expect_zeros(GC_word *object, struct GC_ms_entry *top,
                                        struct GC_ms_entry *limit, GC_word unused)
{
    (void)limit;
    (void)unused;
    CHECK(object[1] == 0);
    return top;
}

static void *stall_while_zeroing(void *unused)
{
    int kind =
        (int)GC_new_kind(GC_new_free_list(), GC_MAKE_PROC(GC_new_proc(expect_zeros), 0), 0, 1);
    char *first = GC_generic_malloc(40, kind);
    next_cell = memset(first + GC_size(first), 'x', 40); /* as a dead object would leave it */
    allow_next_cell(PROT_READ);
    CHECK(GC_generic_malloc(40, kind) == next_cell);
    return unused;
}

static void a_child_finds_no_cell_taken_and_not_zeroed(void)
{
    pthread_t thread;
    int status;
    CHECK(sem_init(&faulted, 0, 0) == 0 && sem_init(&forked, 0, 0) == 0);
    CHECK(sigaction(SIGSEGV, &(struct sigaction){.sa_handler = outwait_the_fork}, NULL) == 0);
    GC_set_disable_automatic_collection(1);
    CHECK(pthread_create(&thread, NULL, stall_while_zeroing, NULL) == 0 && sem_wait(&faulted) == 0);
    pid_t child = fork();
    if (child == 0) {
        allow_next_cell(PROT_READ | PROT_WRITE);
        GC_gcollect();
        _exit(0);
    }
    CHECK(sem_post(&forked) == 0 && pthread_join(thread, NULL) == 0);
    CHECK(waitpid(child, &status, 0) == child && status == 0);
}

MAIN(TEST(a_child_finds_no_cell_taken_and_not_zeroed), TEST(stores_into_old_objects_are_seen),
     TEST(system_calls_write_into_protected_pages), TEST(a_child_leaves_the_parents_record_alone),
     TEST(the_program_takes_our_descriptors), TEST(an_idle_child_does_not_end_tracking))
