/* A weak table of five million entries whose keys all die. Native API only. */
#include "shape.h"

int main(int argc, char **argv)
{
    long count = scaled(argc, argv, 5000000), alive = 0;
    heap_init_within(ROOMY_MIB);
    void **table = ALLOC(count * 8), **keys = ALLOC(count * 8);
    for (long i = 0; i < count; i++) {
        STORE(&keys[i], ALLOC(16));
        STORE(&table[i], jd_ephemeron_new(self, keys[i], ALLOC_ATOMIC(16)));
    }
    jd_fill(self, keys, 0, count);
    start();
    for (long end = cycles() + 3; cycles() < end; tick()) {
        jd_collect_hint(heap);
        for (int i = 0; i < 1000; i++)
            KEEP(ALLOC(32));
    }
    for (long i = 0; i < count; i++, POLL())
        alive += jd_ephemeron_key(self, table[i]) != NULL;
    CHECK(alive < 100);
    report();
}
