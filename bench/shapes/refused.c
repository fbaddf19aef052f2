/* Eight threads make garbage in a heap that is a quarter full. One request that cannot fit is
 * refused. */
#include "shape.h"

static long each;

static void *work(void *rank)
{
    thread_enter();
    for (long i = 0; i < each; i++) {
        CHECK(ALLOC(16 + random_word() % 200));
        if (!rank && i == each / 8)
            CHECK(!ALLOC_ATOMIC(200 << 20));
    }
    return NULL;
}

int main(int argc, char **argv)
{
    each = scaled(argc, argv, 3000000);
    heap_init_within(256);
    void **live = forest(64);
    start();
    run_threads(8, work);
    KEEP(live);
    report();
}
