/* liveheap [MIB]: step latency while a large forest is slowly replaced. */
#include "forest.h"

static void release(node *n)
{
    if (n->left)
        release(n->left), release(n->right);
    free(n);
}

int main(int argc, char **argv)
{
    long long mib = number_argument(argc, argv, 1, 100, 1), checksum = 0;
    size_t n = trees_in(mib), steps = 2 * 16 * n;
    uint64_t seed = 1;
    heap_init();
    float *us = new_samples(steps);
    long long *tags = malloc(n * sizeof *tags);
    node **forest = ALLOC(n * sizeof *forest);
    CHECK(tags && forest);
    for (size_t i = 0; i < n; i++)
        STORE(&forest[i], build(DEPTH, tags[i] = i));

    int64_t start = now_ns(), last = start;
    for (size_t i = 0; i < steps; i++) {
        node *brief = build(6, i);
        checksum += checked_sum(brief, 6, i);
        if (manual)
            release(brief);
        if (i % 16 == 15) {
            size_t k = next_random(&seed) % n;
            if (manual)
                release(forest[k]);
            STORE(&forest[k], build(DEPTH, tags[k] = i));
        }
        us[i] = lap_us(&last);
    }

    for (size_t i = 0; i < n; i++)
        checksum += checked_sum(forest[i], DEPTH, tags[i]);
    printf("workload=liveheap mib=%lld checksum=%lld wall_ms=%.1f", mib, checksum,
           (last - start) / 1e6);
    print_latency(us, steps);
    free(tags);
}
