/* queue [LENGTH]: 20 times as many cells pass through a linked queue of that length. Every cell
 * grows old, and no two threads can share the marking of a list. */
#include "bench.h"

typedef struct cell {
    struct cell *next;
    long long number, padding[2];
} cell;

enum { CELLS_PER_STEP = 256, STEPS_PER_CUT = 256 };

static cell *new_cell(long long number)
{
    cell *c = ALLOC(sizeof *c);
    CHECK(c);
    c->number = number;
    return c;
}

int main(int argc, char **argv)
{
    long long length = number_argument(argc, argv, 1, 2000000, CELLS_PER_STEP), checksum = 0,
              made = 0;
    size_t steps = 20 * length / CELLS_PER_STEP;
    heap_init();
    float *us = new_samples(steps);
    cell *head = new_cell(made++), *tail = head;

    int64_t start = now_ns(), last = start;
    for (size_t i = 0; i < steps; i++) {
        for (int j = 0; j < CELLS_PER_STEP; j++) {
            cell *newest = new_cell(made++), *oldest = head;
            STORE(&tail->next, newest);
            tail = newest;
            if (made <= length)
                continue;
            CHECK(oldest->number == made - length - 1);
            checksum += oldest->number;
            head = oldest->next;
            /* Or one stale word on the stack would keep every later cell, in any collector. */
            if (j == 0 && i % STEPS_PER_CUT == 0)
                STORE(&oldest->next, NULL);
        }
        us[i] = lap_us(&last);
    }
    printf("workload=queue length=%lld checksum=%lld wall_ms=%.1f", length, checksum,
           (last - start) / 1e6);
    print_latency(us, steps);
}
