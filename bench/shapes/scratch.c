/* One long live list, which only one marker can hold. Two threads make and drop 1 MiB arrays of
 * references. */
#include "shape.h"

enum { CELLS = (50 << 20) / 32, ARRAY_BYTES = 1 << 20 };

struct cell {
    struct cell *next;
    long payload[2];
};

static long each;

static void *work(void *unused)
{
    (void)unused;
    thread_enter();
    for (long i = 0; i < each; i++) {
        char *array = ALLOC(ARRAY_BYTES);
        CHECK(array);
        for (long j = 0; j < ARRAY_BYTES; j += 4096)
            array[j] = 1;
        KEEP(array);
    }
    return NULL;
}

int main(int argc, char **argv)
{
    each = scaled(argc, argv, 400);
    heap_init_within(ROOMY_MIB);
    struct cell *head = ALLOC(sizeof *head), **all = malloc(CELLS * sizeof *all);
    CHECK(head && all);
    all[0] = head;
    for (long i = 1; i < CELLS; i++) { /* out of address order, as sorting leaves it */
        struct cell *cell = all[i] = ALLOC(sizeof *cell), *before = all[random_word() % i];
        STORE(&cell->next, before->next);
        STORE(&before->next, cell);
    }
    free(all);
    start();
    run_threads(2, work);
    KEEP(head);
    report();
}
