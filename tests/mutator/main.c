/* A random mutator: threads and fibers change object graphs and compare them with shadow copies.
 * The seed picks the collector's options, the actors and their steps; the schedule is up to the
 * kernel. It aborts at the first difference, and otherwise prints one line of counters. */
#include <inttypes.h>
#include <pthread.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#include "shadow.h"

#define PICK(random, ...)                                                                          \
    ((const char *[]){__VA_ARGS__})[random_next(random) %                                          \
                                    (sizeof((const char *[]){__VA_ARGS__}) / sizeof(char *))]

enum { MOST_THREADS = 6, MOST_FIBERS = 8, BURST_STEPS = 400, LEAST_BURSTS = 4 };

atomic_bool closing;
bool forks_allowed;

static unsigned long seed;
static double deadline;
static struct actor actors[MOST_THREADS + MOST_FIBERS]; /* threads, then fibers */
static unsigned threads, fibers;

void fail(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    fprintf(stderr, "mutator: seed %lu on %s: ", seed, backend.name);
    vfprintf(stderr, format, arguments);
    fputc('\n', stderr);
    va_end(arguments);
    abort();
}

void *zeroed(size_t bytes)
{
    void *memory = calloc(1, bytes);
    if (!memory)
        fail("no memory for the shadow graph");
    return memory;
}

uint64_t random_next(uint64_t *state)
{
    *state = *state * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    return (*state ^ *state >> 29) * UINT64_C(0x9e3779b97f4a7c15) >> 24;
}

static double seconds(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void run_fiber(void *argument)
{
    struct actor *actor = argument;
    void *volatile locals[ALL_LOCALS] = {0};
    actor->locals = locals;
    for (;;) {
        if (closing)
            audit(actor);
        else
            take_steps(actor, below(actor, BURST_STEPS));
        backend.fiber_yield(actor->fiber);
    }
}

/* Later fibers run less often, so that some sleep through whole cycles. */
static void resume_any_fiber(struct actor *host)
{
    struct actor *actor = &actors[threads];
    while (actor < &actors[threads + fibers - 1] && below(host, 2))
        actor++;
    if (atomic_exchange(&actor->taken, true))
        return;
    backend.fiber_resume(actor->fiber);
    actor->taken = false;
}

static void *run_thread(void *argument)
{
    struct actor *actor = argument;
    void *volatile locals[ALL_LOCALS] = {0};
    actor->locals = locals;
    backend.attach();
    for (unsigned bursts = 0; bursts < LEAST_BURSTS || seconds() < deadline || surging();
         bursts++) {
        if (bursts == 1 && actor->number == 0)
            start_surge(actor);
        take_steps(actor, below(actor, BURST_STEPS));
        if (fibers > 0)
            resume_any_fiber(actor);
    }
    audit(actor);
    backend.detach();
    return NULL;
}

static void *run_threads(void *unused)
{
    pthread_t ids[MOST_THREADS];
    for (unsigned i = 0; i < threads; i++)
        if (pthread_create(&ids[i], NULL, run_thread, &actors[i]) != 0)
            fail("the system refused a thread");
    for (unsigned i = 0; i < threads; i++)
        pthread_join(ids[i], NULL);
    return unused;
}

static __attribute__((noinline, no_sanitize("address"))) void scrub_stack(void)
{
    char below_here[1 << 16];
    memset(below_here, 0, sizeof below_here);
    __asm__ volatile("" : : "r"(below_here) : "memory"); /* keeps the memset */
}

/* Drops every reference, and then expects every finalizer to run. Returns the steps taken. */
static uint64_t wind_up(void)
{
    closing = true;
    for (struct actor *actor = actors; actor < actors + threads + fibers; actor++) {
        if (actor->fiber) {
            backend.fiber_resume(actor->fiber);
            backend.fiber_free(actor->fiber);
        }
        drop_everything(actor);
    }
    board_close();
    for (int round = 0; round < 4; round++) {
        scrub_stack();
        backend.collect();
        backend.run_finalizers();
    }
    uint64_t steps = 0;
    size_t missing = 0;
    for (struct actor *actor = actors; actor < actors + threads + fibers; actor++) {
        steps += actor->steps;
        missing += forget_all(actor);
    }
    if (missing > 0 && backend.exact_roots)
        fail("%zu finalizers never ran", missing);
    return steps;
}

static void start(uint64_t *random)
{
    const char *workers = PICK(random, "0", "1", "3", "8");
    const char *stress = PICK(random, "off", "off", "on");
    const char *verify = PICK(random, "off", "off", "on");
    const char *max_heap = PICK(random, "12M", "32M", "256M", "256M");
    const char *pause_goal = PICK(random, "20us", "200us", "1ms", "10ms");
    char options[128];
    snprintf(options, sizeof options, "workers=%s,stress=%s,verify=%s,max-heap=%s,pause-goal=%s",
             workers, stress, verify, max_heap, pause_goal);
    threads = 1 + (unsigned)(random_next(random) % MOST_THREADS);
    fibers = backend.fiber_new ? (unsigned)(random_next(random) % (MOST_FIBERS + 1)) : 0;
    bool roomy = strcmp(max_heap, "256M") == 0;
    size_t ballast = roomy ? (size_t[]){0, 4, 36}[random_next(random) % 3] : 0;
    surges_allowed = roomy && strcmp(stress, "off") == 0 && strcmp(verify, "off") == 0;
    printf("%s ballast=%zuM threads=%u fibers=%u", options, ballast, threads, fibers);
    fflush(stdout);
    backend.start(options);
    backend.attach();
    board_open(ballast << 20);
}

int main(int count, char **arguments)
{
    unsigned milliseconds;
    char extra;
    forks_allowed = count == 3;
    if ((count != 3 && (count != 4 || strcmp(arguments[3], "--no-forks") != 0)) ||
        sscanf(arguments[1], "%lu%c", &seed, &extra) != 1 ||
        sscanf(arguments[2], "%u%c", &milliseconds, &extra) != 1) {
        fprintf(stderr, "usage: %s SEED MILLISECONDS [--no-forks]\n", arguments[0]);
        return 2;
    }
    uint64_t random = seed;
    start(&random);
    for (unsigned i = 0; i < threads + fibers; i++) {
        actors[i].number = i;
        actors[i].random = random_next(&random);
        actors[i].budget = (size_t)8192 << random_next(&random) % 6;
        actors[i].fiber = i < threads ? NULL : backend.fiber_new(run_fiber, &actors[i]);
    }
    deadline = seconds() + milliseconds / 1e3;
    backend.blocking(run_threads, NULL);
    printf(" operations=%" PRIu64, wind_up());
    backend.detach();
    backend.finish();
    putchar('\n');
    return EXIT_SUCCESS;
}
