/* calls NAME: a loop of little but one call of libgc, in a program with one thread. Stock libgc
 * takes no lock there, so this is the drop-in's worst case. */
#include "bench.h"

#include <gc/gc_disclaim.h>

enum { TURNS = 5000000, BYTES = 24, KEPT = 200000 };

static long finalized;

static void count(void *object, void *data)
{
    (void)object;
    (void)data;
    finalized++;
}

/* Whether the object had a finalizer before. */
static int set_finalizer(void *object, GC_finalization_proc finalizer)
{
    GC_finalization_proc old;
    GC_REGISTER_FINALIZER(object, finalizer, NULL, &old, NULL);
    return old != NULL;
}

static long finalizer(void)
{
    for (long i = 0; i < TURNS; i++)
        set_finalizer(GC_MALLOC(BYTES), count);
    return finalized > TURNS / 2;
}

static long cancel(void)
{
    long cancelled = 0;
    for (long i = 0; i < TURNS; i++) {
        void *object = GC_MALLOC(BYTES);
        set_finalizer(object, count);
        cancelled += set_finalizer(object, NULL);
    }
    return cancelled;
}

static long replace(void)
{
    void **objects = GC_MALLOC(KEPT * sizeof *objects);
    uint64_t seed = 1;
    long replaced = 0;
    for (long i = 0; i < KEPT; i++)
        objects[i] = GC_MALLOC(BYTES);
    for (long i = 0; i < TURNS; i++) {
        void *object = objects[next_random(&seed) % KEPT];
        replaced += set_finalizer(object, next_random(&seed) % 2 ? count : NULL);
    }
    return replaced;
}

static long finalized_malloc(void)
{
    static const struct GC_finalizer_closure closure = {count, NULL};
    GC_init_finalized_malloc();
    for (long i = 0; i < TURNS; i++)
        CHECK(GC_finalized_malloc(BYTES, &closure));
    return finalized > TURNS / 2;
}

static long uncollectable(void)
{
    long cleared = 0;
    for (long i = 0; i < 4L * TURNS; i++) {
        long *object = GC_MALLOC_UNCOLLECTABLE(BYTES);
        cleared += object[1]++ == 0;
        GC_FREE(object);
    }
    return cleared;
}

static void *same(void *argument)
{
    return argument;
}

static long lock(void)
{
    long returned = 0;
    for (long i = 0; i < 4L * TURNS; i++)
        returned += GC_call_with_alloc_lock(same, &returned) == &returned;
    return returned;
}

int main(int argc, char **argv)
{
    static const struct {
        const char *name;
        long (*run)(void);
    } loops[] = {{"finalizer", finalizer},
                 {"cancel", cancel},
                 {"replace", replace},
                 {"finalized_malloc", finalized_malloc},
                 {"uncollectable", uncollectable},
                 {"lock", lock}};
    const size_t loop_count = sizeof loops / sizeof *loops;
    GC_INIT();
    for (size_t i = 0; argc == 2 && i < loop_count; i++) {
        if (strcmp(argv[1], loops[i].name) != 0)
            continue;
        int64_t start = now_ns();
        long checksum = loops[i].run();
        printf("workload=calls checksum=%ld wall_ms=%.1f\n", checksum, (now_ns() - start) / 1e6);
        return 0;
    }
    fprintf(stderr, "%s: name one of these loops:", argv[0]);
    for (size_t i = 0; i < loop_count; i++)
        fprintf(stderr, " %s", loops[i].name);
    fputc('\n', stderr);
    return 2;
}
