/* rehash [ENTRIES]: chained hash tables that double as they fill, and are then dropped. Nothing
 * dies young, and each new entry is stored at random into an old array. */
#include "text.h"

typedef struct entry {
    struct entry *next;
    text *name;
    uint32_t hash;
} entry;

enum { ROUNDS = 8, FIRST_BUCKETS = 16, ENTRIES_PER_STEP = 32, BUCKETS_PER_STEP = 256 };

static float *us;
static size_t steps;
static int64_t last;

static entry **new_buckets(size_t count)
{
    entry **buckets = ALLOC(count * sizeof *buckets);
    CHECK(buckets);
    return buckets;
}

static void insert(entry **buckets, size_t count, entry *e)
{
    STORE(&e->next, buckets[e->hash % count]);
    STORE(&buckets[e->hash % count], e);
}

static entry **doubled(entry **buckets, size_t count)
{
    entry **larger = new_buckets(2 * count);
    for (size_t i = 0; i < count; i++) {
        for (entry *e = buckets[i], *next; e; e = next) {
            next = e->next;
            insert(larger, 2 * count, e);
        }
        POLL();
        if (i % BUCKETS_PER_STEP == 0)
            us[steps++] = lap_us(&last);
    }
    return larger;
}

/* Returns the lengths of the names in some of the buckets. */
static long long fill_table(size_t entries, uint64_t *seed)
{
    size_t count = FIRST_BUCKETS;
    entry **buckets = new_buckets(count);
    for (size_t i = 0; i < entries; i++) {
        if (i > count) {
            buckets = doubled(buckets, count);
            count *= 2;
        }
        uint32_t hash = next_random(seed);
        text *name = new_text(1 + next_random(seed) % 56, hash);
        entry *e = ALLOC(sizeof *e);
        CHECK(e);
        *e = (entry){NULL, name, hash};
        insert(buckets, count, e);
        if (i % ENTRIES_PER_STEP == 0)
            us[steps++] = lap_us(&last);
    }
    long long total = 0;
    for (size_t i = 0; i < count; i += 1 + count / 1024)
        for (entry *e = buckets[i]; e; e = e->next)
            total += checked_length(e->name, e->hash);
    return total;
}

int main(int argc, char **argv)
{
    size_t entries = number_argument(argc, argv, 1, 1000000, 1);
    uint64_t seed = 1;
    long long checksum = 0;
    heap_init();
    us = new_samples(ROUNDS * (2 * entries / ENTRIES_PER_STEP + 64));

    int64_t start = last = now_ns();
    for (int round = 0; round < ROUNDS; round++)
        checksum += fill_table(entries, &seed);
    printf("workload=rehash entries=%zu checksum=%lld wall_ms=%.1f", entries, checksum,
           (now_ns() - start) / 1e6);
    print_latency(us, steps);
}
