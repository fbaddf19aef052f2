/* Sixteen threads replace parts of a forest that fills four fifths of the limit. No request may
 * fail. */
#include "shape.h"

enum { SLOTS = (205 << 20) / (15 * 56 + 8) };

static void **table;
static long each;

static void **mixed_tree(int depth)
{
    void **left = depth ? mixed_tree(depth - 1) : NULL;
    void **right = depth ? mixed_tree(depth - 1) : NULL;
    void **node = ALLOC(24 + 16 * (random_word() % 4));
    CHECK(node);
    node[0] = left;
    node[1] = right;
    return node;
}

static void *work(void *unused)
{
    (void)unused;
    thread_enter();
    for (long i = 0; i < each; i++)
        STORE(&table[random_word() % SLOTS], mixed_tree(3));
    return NULL;
}

int main(int argc, char **argv)
{
    each = scaled(argc, argv, 40000);
    heap_init_within(256);
    ROOT(&table, sizeof table);
    table = ALLOC(SLOTS * 8);
    for (long i = 0; i < SLOTS; i++)
        STORE(&table[i], mixed_tree(3));
    start();
    run_threads(16, work);
    report();
}
