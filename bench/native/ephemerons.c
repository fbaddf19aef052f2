/* ephemerons [LENGTH]: collect a chain in which each ephemeron's value is the key of the one made
 * before it. A marker that passes over them in order finds one live key in each pass. */
#include "native.h"

int main(int argc, char **argv)
{
    size_t n = number_argument(argc, argv, 1, 1000000, 1);
    long checksum = 0;
    heap_init();
    jd_ephemeron **chain = ALLOC(n * sizeof *chain);
    CHECK(chain);
    int64_t start = now_ns();
    node *head = build(0, 0);
    for (size_t i = 0; i < n; i++) {
        node *key = build(0, i + 1);
        STORE(&chain[i], jd_ephemeron_new(self, key, head));
        CHECK(chain[i]);
        head = key;
    }
    double build_ms = ms_since(start);
    COLLECT();
    double wall_ms = ms_since(start);

    for (size_t i = n; i-- > 0;) {
        CHECK(jd_ephemeron_key(self, chain[i]) == head);
        head = jd_ephemeron_value(self, chain[i]);
        checksum += checked_sum(head, 0, i);
    }
    printf("workload=ephemerons checksum=%ld wall_ms=%.1f build_ms=%.1f collect_ms=%.1f\n",
           checksum, wall_ms, build_ms, wall_ms - build_ms);
}
