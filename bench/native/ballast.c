/* ballast [weak] [finalizers] [fibers]: the pauses of a steady churn beside a million weak
 * references, a million finalizable objects and 10,000 idle fibers, or beside none of them. The
 * same objects are live either way. The percentiles include the pauses of setting up. */
#include "native.h"

#include <ucontext.h>

enum { OBJECTS = 1000000, FIBERS = 10000, STACK_BYTES = 64 << 10, LIVE_MIB = 100, STEPS = 800000 };

typedef struct fiber {
    ucontext_t context;
    jd_fiber *handle;
} fiber;

static ucontext_t main_context;
static fiber fibers[FIBERS];
static long fibers_checked;

static void enter_fiber(void *f)
{
    CHECK(swapcontext(&main_context, &((fiber *)f)->context) == 0);
}

static void leave_fiber(void *f)
{
    CHECK(swapcontext(&((fiber *)f)->context, &main_context) == 0);
}

/* Holds the only reference to a tree while it is suspended. */
static void run_fiber(int index)
{
    node *tree = build(2, index);
    CHECK(jd_fiber_switch(self, NULL, leave_fiber, &fibers[index]));
    checked_sum(tree, 2, index);
    fibers_checked++;
    jd_fiber_switch(self, NULL, leave_fiber, &fibers[index]);
}

static void resume(fiber *f)
{
    CHECK(jd_fiber_switch(self, f->handle, enter_fiber, f));
}

static void start_fiber(int index)
{
    fiber *f = &fibers[index];
    CHECK(getcontext(&f->context) == 0);
    f->context.uc_stack = (stack_t){.ss_sp = malloc(STACK_BYTES), .ss_size = STACK_BYTES};
    CHECK(f->context.uc_stack.ss_sp);
    CHECK((f->handle = jd_fiber_new(self, f->context.uc_stack.ss_sp, STACK_BYTES)));
    makecontext(&f->context, (void (*)(void))run_fiber, 1, index);
    resume(f);
}

static void never_finalized(jd_thread *thread, void *object, void *data)
{
    (void)thread, (void)data;
    CHECK(!object);
}

static long churn(node **forest, size_t trees)
{
    uint64_t seed = 1;
    long checksum = 0;
    for (long i = 0; i < STEPS; i++) {
        checksum += checked_sum(build(6, i), 6, i);
        if (i % 16 == 15) {
            size_t k = next_random(&seed) % trees;
            STORE(&forest[k], build(DEPTH, k));
        }
    }
    return checksum;
}

static bool has_argument(int argc, char **argv, const char *word)
{
    for (int i = 1; i < argc; i++)
        if (strcmp(argv[i], word) == 0)
            return true;
    return false;
}

int main(int argc, char **argv)
{
    bool weak = has_argument(argc, argv, "weak"), idle = has_argument(argc, argv, "fibers");
    bool finalizers = has_argument(argc, argv, "finalizers");
    if (weak + idle + finalizers != argc - 1) {
        fputs("usage: ballast [weak] [finalizers] [fibers]\n", stderr);
        return 2;
    }
    heap_init();
    size_t trees = trees_in(LIVE_MIB);
    node **forest = new_forest(trees), **objects = ALLOC(2 * OBJECTS * sizeof *objects);
    jd_weak **links = ALLOC(OBJECTS * sizeof *links);
    CHECK(objects && links);
    for (long i = 0; i < 2 * OBJECTS; i++)
        STORE(&objects[i], build(0, i));
    for (long i = 0; weak && i < OBJECTS; i++)
        STORE(&links[i], jd_weak_new(self, objects[i]));
    for (long i = 0; finalizers && i < OBJECTS; i++)
        CHECK(jd_finalizer_add(self, objects[OBJECTS + i], never_finalized, NULL) == 0);
    for (int i = 0; idle && i < FIBERS; i++)
        start_fiber(i);

    jd_stats before = current_stats();
    int64_t start = now_ns();
    long checksum = churn(forest, trees);
    double wall_ms = ms_since(start);
    jd_stats after = current_stats();

    CHECK(jd_finalizers_run(self) == 0);
    for (long i = 0; weak && i < OBJECTS; i++)
        CHECK(links[i] && jd_weak_get(self, links[i]) == objects[i]);
    for (int i = 0; idle && i < FIBERS; i++)
        resume(&fibers[i]);
    CHECK(fibers_checked == (idle ? FIBERS : 0));
    for (long i = 0; i < 2 * OBJECTS; i++)
        checksum += checked_sum(objects[i], 0, i);
    printf("workload=ballast checksum=%ld wall_ms=%.1f p50_us=%.1f p99_us=%.1f max_us=%.1f"
           " setup_pauses=%ld churn_pauses=%ld churn_cycles=%ld\n",
           checksum + checked_forest(forest, trees), wall_ms, after.pause_p50_ns / 1e3,
           after.pause_p99_ns / 1e3, after.pause_max_ns / 1e3, (long)before.pauses,
           (long)(after.pauses - before.pauses), (long)(after.cycles - before.cycles));
}
