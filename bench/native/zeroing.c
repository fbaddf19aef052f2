/* zeroing [MIB]: the stalls of one thread while another allocates huge zeroed objects in a loop. */
#include "native.h"

enum { OBJECTS = 24, WORDS_PER_PAGE = 512 };

int main(int argc, char **argv)
{
    size_t words = (number_argument(argc, argv, 1, 256, 1) << 20) / sizeof(long);
    long pages = 0;
    heap_init();
    float usual_us = usual_worst_us();
    bystander other;
    bystander_start(&other);

    int64_t start = now_ns();
    for (int i = 0; i < OBJECTS; i++) {
        long *object = ALLOC(words * sizeof *object);
        CHECK(object);
        /* Dirty every page, so that its next owner needs it zeroed again. */
        for (size_t w = 0; w < words; w += WORDS_PER_PAGE, pages++) {
            CHECK(object[w] == 0);
            object[w] = 1;
            POLL();
        }
    }
    double wall_ms = ms_since(start);
    printf("workload=zeroing checksum=%ld wall_ms=%.1f bystander_worst_us=%.1f"
           " usual_worst_us=%.1f\n",
           pages, wall_ms, bystander_stop(&other), usual_us);
}
