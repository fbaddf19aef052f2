/* 10,000 fibers, resumed at random, replace the slots of a ring that keeps 4 MiB live. Native API
 * only. */
#include "fibers.h"

enum { FIBERS = 10000, RING = 16384 };

static void **ring;
static long stores;

static void body(void)
{
    for (;; suspend()) {
        void *object = ALLOC(256);
        CHECK(object);
        STORE(&ring[stores++ % RING], object);
    }
}

int main(int argc, char **argv)
{
    long turns = scaled(argc, argv, 1200000);
    setenv("JACKDAW_OPTIONS", "workers=0", 0); /* as on one CPU; a busy machine does the same */
    heap_init_within(ROOMY_MIB);
    ROOT(&ring, sizeof ring);
    ring = ALLOC(RING * 8);
    make_fibers(FIBERS, body);
    start();
    for (long i = 0; i < turns; i++)
        resume(random_word() % FIBERS);
    report();
}
