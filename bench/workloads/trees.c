/* trees [DEPTH [THREADS]]: on each thread, many short-lived binary trees beside one long-lived
 * tree. */
#include "bench.h"

typedef struct node {
    struct node *left, *right;
} node;
static int max_depth;

static node *build(int depth)
{
    node *left = depth ? build(depth - 1) : NULL;
    node *right = depth ? build(depth - 1) : NULL;
    node *n = ALLOC(sizeof *n);
    CHECK(n);
    *n = (node){left, right};
    return n;
}

static long long count(const node *n)
{
    return n->left ? 1 + count(n->left) + count(n->right) : 1;
}

static void release(node *n)
{
    if (n->left)
        release(n->left), release(n->right);
    free(n);
}

static long long churn(void)
{
    node *keep = build(max_depth);
    long long checksum = 0;
    for (int d = 4; d <= max_depth; d += 4)
        for (long long i = 1LL << (max_depth - d + 4); i > 0; i--) {
            node *t = build(d);
            long long n = count(t);
            CHECK(n == (2LL << d) - 1);
            checksum += n;
            if (manual)
                release(t);
        }
    long long kept = count(keep);
    CHECK(kept == (2LL << max_depth) - 1);
    return checksum + kept;
}

static void *churn_on_thread(void *checksum)
{
    thread_enter();
    *(long long *)checksum = churn();
    thread_leave();
    return NULL;
}

int main(int argc, char **argv)
{
    max_depth = number_argument(argc, argv, 1, 18, 0);
    int threads = number_argument(argc, argv, 2, 1, 1);
    pthread_t ids[256];
    long long sums[256];
    CHECK(threads >= 1 && threads <= 256);
    heap_init();
    int64_t start = now_ns();
    for (int i = 1; i < threads; i++)
        CHECK(pthread_create(&ids[i], NULL, churn_on_thread, &sums[i]) == 0);
    long long checksum = churn();
    for (int i = 1; i < threads; i++) {
        BLOCKING(join_thread, &ids[i]);
        checksum += sums[i];
    }
    printf("workload=trees depth=%d threads=%d checksum=%lld wall_ms=%.1f\n", max_depth, threads,
           checksum, (now_ns() - start) / 1e6);
}
