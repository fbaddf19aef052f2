/* alllive [MIB]: the longest allocation while cycles mark and sweep a heap with nothing to free. */
#include "native.h"

enum { CYCLES = 3, STEPS_PER_LOOK = 4096 };

int main(int argc, char **argv)
{
    size_t trees = trees_in(number_argument(argc, argv, 1, 1024, 1));
    float worst_us = 0;
    heap_init();
    node **forest = new_forest(trees);
    COLLECT();

    int64_t start = now_ns();
    for (uint64_t end = current_stats().cycles + CYCLES; current_stats().cycles < end;) {
        jd_collect_hint(heap);
        int64_t last = now_ns();
        for (int i = 0; i < STEPS_PER_LOOK; i++) {
            checked_sum(build(3, i), 3, i);
            note_step(&last, &worst_us);
        }
    }
    double wall_ms = ms_since(start);
    printf("workload=alllive checksum=%ld wall_ms=%.1f worst_us=%.1f\n",
           checked_forest(forest, trees), wall_ms, worst_us);
}
