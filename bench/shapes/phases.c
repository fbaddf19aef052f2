/* Each phase builds 64 MiB of one size, and keeps a random hundredth. 13 MiB are live at the
 * end. */
#include "shape.h"

int main(int argc, char **argv)
{
    static const int sizes[] = {40,  72,  104, 136,  168,  200,  232,  300,  360,  420, 500,
                                600, 740, 880, 1000, 1300, 1600, 2000, 2600, 3300, 4000};
    long bytes = scaled(argc, argv, 64 << 20);
    heap_init_within(ROOMY_MIB);
    start();
    void **kept = NULL, **all = ALLOC(bytes / 40 * 8);
    for (size_t phase = 0; phase < sizeof sizes / sizeof *sizes; phase++) {
        long count = bytes / sizes[phase];
        for (long i = 0; i < count; i++) {
            char *object = ALLOC(sizes[phase]);
            CHECK(object);
            STORE(&all[i], object);
        }
        for (long i = 0; i < count; i++, POLL()) {
            if (random_word() % 100 == 0) {
                STORE((void **)all[i], kept);
                kept = all[i];
            }
            STORE(&all[i], NULL);
        }
    }
    KEEP(kept);
    report();
}
