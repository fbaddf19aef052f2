/* A 256 KiB scratch buffer, given back with GC_FREE, beside 100 MiB of live data. libgc's API
 * only. */
#include "shape.h"

int main(int argc, char **argv)
{
    long count = scaled(argc, argv, 100000);
    heap_init_within(ROOMY_MIB);
    void **live = forest(100);
    start();
    for (long i = 0; i < count; i++) {
        char *buffer = ALLOC_ATOMIC(256 << 10);
        CHECK(buffer);
        KEEP(memset(buffer, 1, 4096));
        FREE(buffer);
    }
    KEEP(live);
    report();
}
