/* Short-lived objects of 4 KiB with finalizers. Nothing stays live. */
#include "shape.h"

static long finalized;

static void count(void *object)
{
    (void)object;
    finalized++;
}

int main(int argc, char **argv)
{
    long objects = scaled(argc, argv, 1000000);
    finalizer = count;
    heap_init_within(ROOMY_MIB);
    start();
    for (long i = 0; i < objects; i++) {
        char *object = ALLOC(4096);
        CHECK(object);
        object[0] = 1;
        FINALIZE(object);
        RUN_FINALIZERS();
    }
    CHECK(finalized > objects / 2);
    report();
}
