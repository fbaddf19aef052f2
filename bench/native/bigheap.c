/* bigheap [MIB]: grow a live heap to a great size, and collect it once. */
#include "native.h"

int main(int argc, char **argv)
{
    size_t trees = trees_in(number_argument(argc, argv, 1, 12288, 1));
    heap_init();
    int64_t start = now_ns();
    node **forest = new_forest(trees);
    double grow_ms = ms_since(start);
    COLLECT();
    double wall_ms = ms_since(start);
    printf("workload=bigheap checksum=%ld wall_ms=%.1f grow_ms=%.1f collect_ms=%.1f\n",
           checked_forest(forest, trees), wall_ms, grow_ms, wall_ms - grow_ms);
}
