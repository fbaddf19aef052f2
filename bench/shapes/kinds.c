/* Short-lived objects of 250 kinds, each in 16 sizes. libgc gets the same sizes in its one kind. */
#include "shape.h"

enum { KINDS = 250, RING = 1024 };

int main(int argc, char **argv)
{
    long count = scaled(argc, argv, 5000000);
    heap_init_within(ROOMY_MIB);
#ifdef JACKDAW
    jd_kind kinds[KINDS];
    for (int k = 0; k < KINDS; k++)
        CHECK((kinds[k] = jd_kind_tagged(heap, "type", NULL, 1)));
#define NEW(k, bytes) jd_alloc(self, kinds[k], bytes)
#else
#define NEW(k, bytes) ALLOC(bytes)
#endif
    void **ring = ALLOC(RING * 8);
    start();
    for (long i = 0; i < count; i++) {
        uint32_t word = random_word();
        STORE(&ring[i % RING], NEW(word / 16 % KINDS, word % 16 * 16 + 15));
    }
    report();
}
