/* noise [BUSY_THREADS]: the gaps seen in 5 s by a loop that only reads the clock. */
#define MANUAL
#include "bench.h"

enum { BIN_NS = 100, BINS = 10000 };
static long long bins[BINS];

static void *spin(void *arg)
{
    for (volatile unsigned i = 0;; i = i + 1) {
    }
    return arg;
}

int main(int argc, char **argv)
{
    int busy = number_argument(argc, argv, 1, 0, 0);
    pthread_t thread;
    for (int i = 0; i < busy; i++)
        CHECK(pthread_create(&thread, NULL, spin, NULL) == 0);
    long long reads = 0, over_100us = 0, over_1ms = 0;
    int64_t last = now_ns(), end = last + 5000000000, worst = 0;
    for (; last < end; reads++) {
        int64_t gap = now_ns() - last;
        last += gap;
        bins[gap / BIN_NS < BINS ? gap / BIN_NS : BINS - 1]++;
        if (gap > worst)
            worst = gap;
        over_100us += gap > 100000;
        over_1ms += gap > 1000000;
    }
    int b = BINS - 1;
    for (long long above = bins[b]; above <= reads / 10000; above += bins[b])
        b--;
    printf("workload=noise busy=%d reads=%lld worst_us=%.1f p9999_us=%.1f"
           " over_100us=%lld over_1ms=%lld\n",
           busy, reads, worst / 1e3, (b + 1) * BIN_NS / 1e3, over_100us, over_1ms);
}
