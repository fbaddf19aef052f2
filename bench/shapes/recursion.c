/* A recursive map over a range, 200 MiB of stack deep. Each level makes 1 KiB of garbage and one
 * cell. */
#include "shape.h"

static __attribute__((noinline)) void **map(long n)
{
    volatile long frame[12];
    frame[0] = n;
    for (int i = 0; i < 32; i++)
        KEEP(ALLOC(24));
    if (n % 64 == 0)
        tick();
    void **rest = n ? map(n - 1) : NULL, **cell = ALLOC(8);
    cell[0] = rest;
    return frame[0] >= 0 ? cell : NULL;
}

static void *work(void *bytes)
{
    thread_enter();
    start();
    KEEP(map((long)bytes / 144));
    report();
}

int main(int argc, char **argv)
{
    long bytes = scaled(argc, argv, 200 << 20);
    pthread_t id;
    pthread_attr_t roomy;
    heap_init_within(ROOMY_MIB);
    pthread_attr_init(&roomy);
    pthread_attr_setstacksize(&roomy, 2 * bytes + (8 << 20));
    CHECK(pthread_create(&id, &roomy, work, (void *)bytes) == 0);
    BLOCKING(join_thread, &id);
}
