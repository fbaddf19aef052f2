/* Each connection owns a 64 KiB buffer, and uses its first 2 KiB. */
#include "shape.h"

int main(int argc, char **argv)
{
    long count = scaled(argc, argv, 10000);
    heap_init_within(ROOMY_MIB);
    start();
    void **table = ALLOC(count * 8);
    for (long i = 0; i < count; i++) {
        char *buffer = ALLOC_ATOMIC(65536);
        CHECK(buffer);
        STORE(&table[i], memset(buffer, 1, 2048));
    }
    KEEP(table);
    report();
}
