/* allocators [THREADS]: a fixed number of allocations of 16 bytes to 64 KiB, shared among threads.
 * A global lock on the usual path shows as time that grows with the threads. */
#include "../workloads/text.h"
#include "native.h"

enum { ALLOCATIONS = 64 << 20, MAX_THREADS = 256, KEPT = 64 };

typedef struct allocator {
    pthread_t thread;
    uint64_t seed;
    long count, bytes;
} allocator;

static void *run_allocator(void *argument)
{
    allocator *a = argument;
    uint64_t seed = a->seed;
    long bytes = 0, *kept[KEPT] = {0};
    thread_enter();
    for (long i = 0; i < a->count; i++) {
        size_t size = mixed_length(&seed, 16, 12);
        long *object = i % 2 ? ALLOC(size) : ALLOC_ATOMIC(size), *old = kept[i % KEPT];
        CHECK(object && (!old || *old == i - KEPT));
        *object = i;
        kept[i % KEPT] = object;
        bytes += size;
    }
    thread_leave();
    a->bytes = bytes;
    return NULL;
}

int main(int argc, char **argv)
{
    static allocator allocators[MAX_THREADS];
    long threads = number_argument(argc, argv, 1, 1, 1), checksum = 0;
    CHECK(threads <= MAX_THREADS);
    heap_init();
    int64_t start = now_ns();
    for (long i = 0; i < threads; i++) {
        allocators[i] = (allocator){.seed = i + 1, .count = ALLOCATIONS / threads};
        CHECK(pthread_create(&allocators[i].thread, NULL, run_allocator, &allocators[i]) == 0);
    }
    for (long i = 0; i < threads; i++) {
        BLOCKING(join_thread, &allocators[i].thread);
        checksum += allocators[i].bytes;
    }
    printf("workload=allocators checksum=%ld wall_ms=%.1f\n", checksum, ms_since(start));
}
