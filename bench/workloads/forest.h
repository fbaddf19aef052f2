/* The 32-byte nodes and depth-10 trees of liveheap.c, table.c and fullgc.c. */
#ifndef FOREST_H
#define FOREST_H
#include "bench.h"

typedef struct node {
    struct node *left, *right;
    long long tag, depth;
} node;
enum { DEPTH = 10, TREE_NODES = (2 << DEPTH) - 1 };

static inline size_t trees_in(long long mib)
{
    return (mib << 20) / (TREE_NODES * sizeof(node));
}

static node *build(int depth, long long tag)
{
    node *left = depth ? build(depth - 1, tag) : NULL;
    node *right = depth ? build(depth - 1, tag) : NULL;
    node *n = ALLOC(sizeof *n);
    CHECK(n);
    *n = (node){left, right, tag, depth};
    return n;
}

static long long sum(const node *n)
{
    return n->tag + n->depth + (n->left ? sum(n->left) + sum(n->right) : 0);
}

/* sum(n), checked against what build(depth, tag) must give. */
static inline long long checked_sum(const node *n, int depth, long long tag)
{
    long long s = sum(n), nodes = (2LL << depth) - 1;
    CHECK(s == nodes * tag + nodes - depth - 1);
    return s;
}
#endif
