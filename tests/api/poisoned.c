/* A program that builds.py runs under memory checkers. It is correct, although it leaves padding
 * and locals unset, unless an argument gives the size of an object to read after it was freed. */
#include <jackdaw.h>
#include <stdlib.h>
#include <string.h>

static jd_thread *thread;
static char *unrooted;

static __attribute__((noinline)) void make_unrooted(size_t bytes)
{
    unrooted = memset(jd_alloc(thread, JD_DATA, bytes), 1, bytes);
}

static __attribute__((noinline, no_sanitize("address"))) void wipe_stack(void)
{
    volatile char below[16384];
    for (size_t i = 0; i < sizeof below; i++)
        below[i] = 0;
}

/* Its locals lie in the red zone, and it fills the inline barrier's list. */
static __attribute__((noinline)) size_t store_in_a_leaf(void **slots, size_t count)
{
    size_t seen[8] = {0};
    for (size_t i = 0; i < count; i++, seen[i % 8]++)
        jd_store(thread, &slots[i % 64], slots);
    return seen[count % 8];
}

static void use_the_heap(const void *unset)
{
    void **slots = jd_alloc(thread, JD_REFS, 64 * sizeof *slots);
    for (size_t i = 0; i < 3000; i++) {
        size_t bytes = (size_t)16 << i % 13;
        char *object = jd_alloc(thread, i % 2 ? JD_DATA : JD_CONSERVATIVE, bytes);
        memcpy(object, unset, 8);
        object[bytes - 1] = 1;
        jd_store(thread, &slots[i % 64], object);
        if (i % 500 == 0)
            jd_collect(thread);
    }
    volatile size_t count = 800;
    if (store_in_a_leaf(slots, count) != 100)
        abort();
}

int main(int count, char **arguments)
{
    void *unset = malloc(8);
    for (int round = 0; round < 2; round++) {
        jd_heap *heap = jd_heap_create("verify,max-heap=32M,workers=1");
        thread = jd_thread_attach(heap);
        use_the_heap(unset);
        if (count > 1) {
            make_unrooted(strtoul(arguments[1], NULL, 10));
            wipe_stack();
            jd_collect(thread);
            exit(unrooted[3] == 1);
        }
        jd_thread_detach(thread);
        jd_heap_destroy(heap);
    }
    free(unset);
    return 0;
}
