/* rootranges [RANGES]: add many root ranges, collect, and remove them in a random order. */
#include "native.h"

int main(int argc, char **argv)
{
    size_t n = number_argument(argc, argv, 1, 100000, 1);
    uint64_t seed = 1;
    long checksum = 0;
    node **cells = calloc(2 * n, sizeof *cells); /* every other one, so that none are adjacent */
    size_t *order = calloc(n, sizeof *order);
    CHECK(cells && order);
    for (size_t i = 0; i < n; i++) {
        size_t j = next_random(&seed) % (i + 1);
        order[i] = order[j];
        order[j] = i;
    }
    heap_init();

    int64_t start = now_ns(), last = start;
    for (size_t i = 0; i < n; i++) {
        CHECK(jd_root_add(heap, &cells[2 * i], sizeof *cells) == 0);
        cells[2 * i] = build(0, i);
    }
    float add_us = lap_us(&last);
    COLLECT();
    float collect_us = lap_us(&last);
    for (size_t i = 0; i < n; i++) {
        build(0, -1); /* reuses whatever was wrongly freed */
        checksum += checked_sum(cells[2 * order[i]], 0, order[i]);
        CHECK(jd_root_remove(heap, &cells[2 * order[i]]) == 0);
    }
    float remove_us = lap_us(&last);
    printf("workload=rootranges checksum=%ld wall_ms=%.2f add_ms=%.2f collect_ms=%.2f"
           " remove_ms=%.2f\n",
           checksum, (last - start) / 1e6, add_us / 1e3, collect_us / 1e3, remove_us / 1e3);
    free(order);
}
