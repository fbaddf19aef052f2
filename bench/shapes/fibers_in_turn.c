/* 100,000 fibers with 2 KiB of stack in use take turns, and each allocates one small object. Native
 * API only. */
#include "fibers.h"

static void body(void)
{
    char locals[2048] = {0};
    KEEP(locals);
    for (long turn = 0;; turn++) {
        long *number = ALLOC_ATOMIC(32);
        *number = turn;
        suspend();
        CHECK(*number == turn);
    }
}

int main(int argc, char **argv)
{
    long count = scaled(argc, argv, 100000);
    heap_init_within(ROOMY_MIB);
    make_fibers(count, body);
    start();
    for (long i = 0; i < 10 * count; i++, tick())
        resume(i % count);
    report();
}
