/* server [THREADS] [REQUESTS_PER_SECOND]: requests arrive on a fixed schedule for five seconds.
 * Each builds a document, reads eight accounts from a 200 MiB table and replaces four. Latency runs
 * from the time at which a request was due, so a stall also counts against those that queue. */
#include "bench.h"

#include <sys/prctl.h>

typedef struct node {
    struct node *left, *right;
    long long weight[2];
} node;

enum { ACCOUNTS = 100000, ACCOUNT_DEPTH = 5, DOCUMENT_DEPTH = 9, SECONDS = 5, MOST_THREADS = 256 };
enum { NS_PER_S = 1000000000, HEAD_START_NS = 50000000 };

static node **accounts; /* each thread uses those whose index leaves its rank as remainder */
static long long threads, requests_each, period_ns;
static int64_t first_due;
static float *us;

static node *build(int depth)
{
    node *left = depth ? build(depth - 1) : NULL;
    node *right = depth ? build(depth - 1) : NULL;
    node *n = ALLOC(sizeof *n);
    CHECK(n);
    *n = (node){left, right, {2 * depth + 1, 1}};
    return n;
}

static long long weigh(const node *n)
{
    return n ? n->weight[0] + weigh(n->left) + weigh(n->right) : 0;
}

static void release(node *n)
{
    if (manual && n) {
        release(n->left);
        release(n->right);
        free(n);
    }
}

static void *sleep_until(void *due)
{
    struct timespec t = {*(int64_t *)due / NS_PER_S, *(int64_t *)due % NS_PER_S};
    while (clock_nanosleep(CLOCK_MONOTONIC, TIMER_ABSTIME, &t, NULL))
        continue;
    return NULL;
}

static long long answer(long long rank, uint64_t *seed)
{
    long long sum = 0;
    node *document = build(DOCUMENT_DEPTH);
    for (int i = 0; i < 8; i++) {
        node **slot = &accounts[next_random(seed) % (ACCOUNTS / threads) * threads + rank];
        node *old = *slot;
        sum += weigh(old);
        if (i % 2) {
            STORE(slot, build(ACCOUNT_DEPTH));
            release(old);
        }
    }
    sum += weigh(document);
    release(document);
    return sum;
}

static void *serve(void *argument)
{
    long long rank = (long long)argument, sum = 0;
    uint64_t seed = rank + 1;
    prctl(PR_SET_TIMERSLACK, 1);
    thread_enter();
    for (long long i = 0; i < requests_each; i++) {
        int64_t due = first_due + (i * threads + rank) * period_ns;
        BLOCKING(sleep_until, &due);
        sum += answer(rank, &seed);
        us[rank * requests_each + i] = (now_ns() - due) / 1e3;
    }
    thread_leave();
    return (void *)sum;
}

int main(int argc, char **argv)
{
    threads = number_argument(argc, argv, 1, 32, 1);
    if (threads > MOST_THREADS) {
        fprintf(stderr, "%s: there can be at most %d threads\n", argv[0], MOST_THREADS);
        return 2;
    }
    long long rate = number_argument(argc, argv, 2, 10000, threads), checksum = 0;
    requests_each = rate * SECONDS / threads;
    period_ns = NS_PER_S / rate;
    size_t count = requests_each * threads;
    us = new_samples(count);
    heap_init();
    ROOT(&accounts, sizeof accounts);
    accounts = ALLOC(ACCOUNTS * sizeof *accounts);
    CHECK(accounts);
    for (long long i = 0; i < ACCOUNTS; i++)
        STORE(&accounts[i], build(ACCOUNT_DEPTH));

    pthread_t ids[MOST_THREADS];
    first_due = now_ns() + HEAD_START_NS;
    for (long long i = 0; i < threads; i++)
        CHECK(pthread_create(&ids[i], NULL, serve, (void *)i) == 0);
    for (long long i = 0; i < threads; i++)
        checksum += (long long)BLOCKING(join_thread, &ids[i]);
    double wall_ms = (now_ns() - first_due) / 1e6;

    qsort(us, count, sizeof *us, by_value);
    printf("workload=server threads=%lld checksum=%lld wall_ms=%.1f", threads, checksum, wall_ms);
    printf(" p50_us=%.1f p90_us=%.1f p99_us=%.1f", us[count / 2], us[count - 1 - count / 10],
           us[count - 1 - count / 100]);
    print_latency(us, count);
}
