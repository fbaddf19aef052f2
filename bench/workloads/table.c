/* table [SLOTS]: young objects stored at random into one large old table, amid other garbage. */
#include "forest.h"

enum { STORES_PER_STEP = 64 };

int main(int argc, char **argv)
{
    size_t n = number_argument(argc, argv, 1, 4 << 20, STORES_PER_STEP),
           steps = 2 * n / STORES_PER_STEP;
    uint64_t seed = 1;
    long long checksum = 0;
    heap_init();
    float *us = new_samples(steps);
    node **table = ALLOC(n * sizeof *table);
    CHECK(table);
    for (size_t i = 0; i < n; i++)
        STORE(&table[i], build(0, i));

    int64_t start = now_ns(), last = start;
    for (size_t i = 0; i < steps; i++) {
        for (int j = 0; j < STORES_PER_STEP; j++) {
            node *brief = build(1, j);
            checksum += checked_sum(brief, 1, j);
            size_t k = next_random(&seed) % n;
            if (manual)
                free(brief->left), free(brief->right), free(brief), free(table[k]);
            STORE(&table[k], build(0, k));
        }
        us[i] = lap_us(&last);
    }

    for (size_t i = 0; i < n; i++)
        checksum += checked_sum(table[i], 0, i);
    printf("workload=table slots=%zu checksum=%lld wall_ms=%.1f", n, checksum,
           (last - start) / 1e6);
    print_latency(us, steps);
}
