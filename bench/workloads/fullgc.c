/* fullgc [MIB [shuffled]]: time an explicit full collection of a live forest. */
#include "forest.h"

/* Makes the same tree as build(), from the nodes that it takes out of the pool. */
static node *link_tree(node **pool, size_t *taken, int depth, long long tag)
{
    node *left = depth ? link_tree(pool, taken, depth - 1, tag) : NULL;
    node *right = depth ? link_tree(pool, taken, depth - 1, tag) : NULL;
    node *n = pool[*taken];
    STORE(&pool[(*taken)++], NULL);
    STORE(&n->left, left);
    STORE(&n->right, right);
    n->tag = tag;
    n->depth = depth;
    POLL();
    return n;
}

static __attribute__((noinline)) void build_shuffled(node **forest, size_t n)
{
    size_t total = n * TREE_NODES, taken = 0;
    uint64_t seed = 1;
    node **pool = ALLOC(total * sizeof *pool);
    CHECK(pool);
    for (size_t i = 0; i < total; i++)
        STORE(&pool[i], build(0, 0));
    for (size_t i = 1; i < total; i++) {
        size_t j = next_random(&seed) % (i + 1);
        node *swapped = pool[i];
        STORE(&pool[i], pool[j]);
        STORE(&pool[j], swapped);
        POLL();
    }
    for (size_t i = 0; i < n; i++)
        STORE(&forest[i], link_tree(pool, &taken, DEPTH, i));
}

int main(int argc, char **argv)
{
    long long mib = number_argument(argc, argv, 1, 500, 1), checksum = 0;
    int shuffled = argc > 2;
    size_t n = trees_in(mib);
    heap_init();
    node **forest = ALLOC(n * sizeof *forest);
    CHECK(forest);
    if (shuffled)
        build_shuffled(forest, n);
    else
        for (size_t i = 0; i < n; i++)
            STORE(&forest[i], build(DEPTH, i));

    float ms[5];
    for (int i = 0; i < 5; i++) {
        int64_t start = now_ns();
        COLLECT();
        ms[i] = (now_ns() - start) / 1e6f;
    }
    qsort(ms, 5, sizeof *ms, by_value);

    /* Reuse anything wrongly freed, so that the check below would notice. */
    for (int i = 0; i < 100; i++)
        build(DEPTH, -1);
    for (size_t i = 0; i < n; i++)
        checksum += checked_sum(forest[i], DEPTH, i);
    printf("workload=fullgc mib=%lld shuffled=%d checksum=%lld wall_ms=%.1f mobj_per_s=%.1f\n", mib,
           shuffled, checksum, ms[2], n * TREE_NODES / ms[2] / 1e3);
}
