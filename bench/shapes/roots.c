/* 200 MiB of numbers in a root range, as big static data is, and a small heap. */
#include "shape.h"

int main(int argc, char **argv)
{
    long bytes = scaled(argc, argv, 200 << 20);
    heap_init_within(ROOMY_MIB);
    char *numbers = malloc(bytes);
    CHECK(numbers);
    memset(numbers, 1, bytes);
    ROOT(numbers, bytes);
    start();
    for (long i = 0; i < 60000000; i++) {
        KEEP(ALLOC(24));
        if (i % 1024 == 0)
            tick();
    }
    report();
}
