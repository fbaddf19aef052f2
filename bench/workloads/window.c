/* window [N]: push 10*N pointer-free 1 KiB messages through a ring of N slots. */
#include "bench.h"

enum { MESSAGE = 1024 };

int main(int argc, char **argv)
{
    size_t n = number_argument(argc, argv, 1, 200000, 1), pushes = 10 * n;
    heap_init();
    float *us = new_samples(pushes);
    unsigned char **ring = ALLOC(n * sizeof *ring);
    CHECK(ring);
    if (manual)
        memset(ring, 0, n * sizeof *ring);

    int64_t start = now_ns(), last = start;
    for (size_t i = 0; i < pushes; i++) {
        unsigned char *m = ALLOC_ATOMIC(MESSAGE);
        CHECK(m);
        memset(m, i % 251, MESSAGE);
        if (manual)
            free(ring[i % n]);
        STORE(&ring[i % n], m);
        us[i] = lap_us(&last);
    }

    long long checksum = 0;
    for (size_t s = 0; s < n; s++) {
        CHECK(ring[s][0] == (pushes - n + s) % 251);
        CHECK(memcmp(ring[s], ring[s] + 1, MESSAGE - 1) == 0);
        checksum += (s + 1) * (ring[s][0] + ring[s][MESSAGE - 1]);
    }
    printf("workload=window n=%zu checksum=%lld wall_ms=%.1f", n, checksum, (last - start) / 1e6);
    print_latency(us, pushes);
}
