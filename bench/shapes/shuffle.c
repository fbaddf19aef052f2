/* Shuffles ten million old references in one array, and hardly allocates. */
#include "shape.h"

int main(int argc, char **argv)
{
    long count = scaled(argc, argv, 10000000), sum = 0;
    heap_init_within(ROOMY_MIB);
    long **array = ALLOC(count * 8);
    for (long i = 0; i < count; i++) {
        long *number = ALLOC(24);
        CHECK(number);
        *number = 2 * i + 1;
        STORE(&array[i], number);
    }
    start();
    for (long step = 0; step < 2 * count; step++, POLL()) {
        long i = step < count ? step : step - count, j = random_word() % count;
        long *x = array[i], *y = array[j];
        if (step % 1024 == 0) {
            long *copy = ALLOC(24);
            *copy = *x;
            x = copy;
            tick();
        }
        STORE(&array[i], y);
        STORE(&array[j], x);
    }
    for (long i = 0; i < count; i++)
        sum += *array[i];
    CHECK(sum == count * count);
    report();
}
