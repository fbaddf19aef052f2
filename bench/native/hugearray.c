/* hugearray [SLOTS]: the stalls of two threads while one of them allocates a huge array of
 * references, fills it with young objects and has it marked. */
#include "native.h"

enum { SLOTS_PER_OBJECT = 16, SLOTS_PER_STEP = 1024 };

int main(int argc, char **argv)
{
    size_t n = number_argument(argc, argv, 1, 64 << 20, 1);
    long checksum = 0;
    heap_init();
    float usual_us = usual_worst_us(), filler_us = 0;
    bystander other;
    bystander_start(&other);

    int64_t start = now_ns(), last = start;
    node **array = ALLOC(n * sizeof *array), *object = NULL;
    CHECK(array);
    for (size_t i = 0; i < n; i++) {
        if (i % SLOTS_PER_OBJECT == 0)
            object = build(0, i / SLOTS_PER_OBJECT);
        STORE(&array[i], object);
        if (i % SLOTS_PER_STEP == 0)
            note_step(&last, &filler_us);
    }
    COLLECT();
    double wall_ms = ms_since(start);
    float bystander_us = bystander_stop(&other);

    for (size_t i = 0; i < n; i++) {
        checksum += checked_sum(array[i], 0, i / SLOTS_PER_OBJECT);
        POLL();
    }
    printf("workload=hugearray checksum=%ld wall_ms=%.1f filler_worst_us=%.1f"
           " bystander_worst_us=%.1f usual_worst_us=%.1f\n",
           checksum, wall_ms, filler_us, bystander_us, usual_us);
}
