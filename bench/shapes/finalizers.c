/* Five million live objects with finalizers, and as many that die. */
#include "shape.h"

static long finalized;

static void count(void *object)
{
    (void)object;
    finalized++;
}

int main(int argc, char **argv)
{
    long live = scaled(argc, argv, 5000000);
    finalizer = count;
    heap_init_within(ROOMY_MIB);
    void **table = ALLOC(live * 8);
    start();
    for (long i = 0; i < 2 * live; i++) {
        void *object = ALLOC(24);
        CHECK(object);
        FINALIZE(object);
        if (i < live)
            STORE(&table[i], object);
        if (i % 64 == 0) {
            tick();
            RUN_FINALIZERS();
            step_began_ns = now_ns(); /* running finalizers is the program's own work */
        }
    }
    KEEP(table);
    report();
}
