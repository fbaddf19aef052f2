/* cache [ENTRIES]: a server's least-recently-used cache. Values of 96 bytes to 48 KiB live long
 * enough to become old and then die; every hit relinks old entries and builds a brief reply. */
#include "text.h"

enum { KEYS_PER_ENTRY = 4, REQUESTS_PER_ENTRY = 6, REQUESTS_PER_STEP = 32, REPLY_HEADERS = 3 };

typedef struct entry {
    struct entry *chain, *newer, *older;
    text *name, *value;
    long long key;
} entry;

typedef struct cache {
    entry **buckets;
    entry *ends; /* of the circular list: its `older` is the newest entry */
    size_t capacity, count;
    uint64_t seed;
} cache;

typedef struct part {
    struct part *next;
    text *content;
} part;

static entry **bucket_of(const cache *c, long long key)
{
    return &c->buckets[(uint32_t)(key * 2654435761u) % c->capacity];
}

static void unlink_entry(entry *e)
{
    STORE(&e->newer->older, e->older);
    STORE(&e->older->newer, e->newer);
}

static void make_newest(cache *c, entry *e)
{
    STORE(&e->newer, c->ends);
    STORE(&e->older, c->ends->older);
    STORE(&e->older->newer, e);
    STORE(&c->ends->older, e);
}

static long long checked_entry(const entry *e)
{
    return checked_length(e->name, e->key) + checked_length(e->value, e->key);
}

static void evict_oldest(cache *c)
{
    entry *victim = c->ends->newer, **link = bucket_of(c, victim->key);
    checked_entry(victim);
    while (*link != victim)
        link = &(*link)->chain;
    STORE(link, victim->chain);
    unlink_entry(victim);
    /* A stale pointer to the victim must not keep all later victims. */
    STORE(&victim->chain, NULL);
    STORE(&victim->newer, NULL);
    STORE(&victim->older, NULL);
    c->count--;
}

static text *new_value(cache *c, long long key)
{
    return new_text(mixed_length(&c->seed, 96, 9), key);
}

static entry *fetch(cache *c, long long key)
{
    entry **bucket = bucket_of(c, key), *e = *bucket;
    while (e && e->key != key)
        e = e->chain;
    if (e) {
        unlink_entry(e);
    } else {
        if (c->count == c->capacity)
            evict_oldest(c);
        text *name = new_text(12 + key % 40, key), *value = new_value(c, key);
        CHECK((e = ALLOC(sizeof *e)));
        *e = (entry){.chain = *bucket, .name = name, .value = value, .key = key};
        STORE(bucket, e);
        c->count++;
    }
    make_newest(c, e);
    return e;
}

static part *prepend(text *content, part *next)
{
    part *p = ALLOC(sizeof *p);
    CHECK(p);
    *p = (part){next, content};
    return p;
}

/* One request in ten writes. Returns the length of the reply. */
static long long serve(cache *c)
{
    long long key = skewed_random(&c->seed, KEYS_PER_ENTRY * c->capacity), length = 0;
    entry *e = fetch(c, key);
    if (next_random(&c->seed) % 10 == 0)
        STORE(&e->value, new_value(c, key));
    part *reply = prepend(e->value, NULL);
    for (int i = 0; i < REPLY_HEADERS; i++)
        reply = prepend(new_text(mixed_length(&c->seed, 16, 4), key), reply);
    for (; reply; reply = reply->next)
        length += checked_length(reply->content, key);
    return length;
}

int main(int argc, char **argv)
{
    size_t n = number_argument(argc, argv, 1, 200000, REQUESTS_PER_STEP);
    size_t steps = n * REQUESTS_PER_ENTRY / REQUESTS_PER_STEP, listed = 0;
    long long checksum = 0;
    heap_init();
    float *us = new_samples(steps);
    cache c = {.capacity = n, .seed = 1};
    CHECK((c.buckets = ALLOC(n * sizeof *c.buckets)) && (c.ends = ALLOC(sizeof *c.ends)));
    *c.ends = (entry){.newer = c.ends, .older = c.ends};
    for (size_t key = n; key-- > 0;)
        fetch(&c, key);

    int64_t start = now_ns(), last = start;
    for (size_t i = 0; i < steps; i++) {
        for (int j = 0; j < REQUESTS_PER_STEP; j++)
            checksum += serve(&c);
        us[i] = lap_us(&last);
    }

    for (const entry *e = c.ends->older; e != c.ends; e = e->older, listed++) {
        CHECK(e->older->newer == e);
        checksum += checked_entry(e);
        POLL();
    }
    CHECK(listed == n);
    printf("workload=cache entries=%zu checksum=%lld wall_ms=%.1f", n, checksum,
           (last - start) / 1e6);
    print_latency(us, steps);
}
