/* versions [KEYS]: a store built on a persistent hash trie. Every write copies a path, nothing is
 * ever changed in place, and readers use snapshots that keep the replaced paths for a while. */
#include "text.h"

enum { LEVEL_BITS = 5, SNAPSHOTS = 32, STEPS_PER_SNAPSHOT = 64, WRITES_PER_STEP = 16 };

/* A leaf has no bitmap. The numbers stay below 2^32, so that they never look like addresses. */
typedef struct trie {
    unsigned long long bitmap;
    unsigned long long total; /* of the lengths of the values below, modulo 2^32 */
} trie;

typedef struct branch {
    trie head;
    trie *children[];
} branch;

typedef struct leaf {
    trie head;
    unsigned long long key;
    text *value;
} leaf;

/* A permutation, so that no two keys collide. */
static uint32_t hash(uint32_t key)
{
    key = (key ^ key >> 16) * 0x45d9f3b;
    key = (key ^ key >> 16) * 0x45d9f3b;
    return key ^ key >> 16;
}

static unsigned long long bit_of(uint32_t key, int shift)
{
    return 1ull << (hash(key) >> shift & ((1 << LEVEL_BITS) - 1));
}

static trie *const *children_of(const trie *t)
{
    return ((const branch *)t)->children;
}

static trie *child_at(const trie *t, unsigned long long bit)
{
    return t->bitmap & bit ? children_of(t)[__builtin_popcountll(t->bitmap & (bit - 1))] : NULL;
}

/* The copy of `t` that has `child` at `bit`. */
static trie *with_child(const trie *t, unsigned long long bit, trie *child)
{
    const trie *old = child_at(t, bit);
    int count = __builtin_popcountll(t->bitmap),
        before = __builtin_popcountll(t->bitmap & (bit - 1));
    int after = count - before - (old != NULL);
    branch *copy = ALLOC(sizeof *copy + (before + 1 + after) * sizeof child);
    CHECK(copy);
    copy->head =
        (trie){t->bitmap | bit, (uint32_t)(t->total + child->total - (old ? old->total : 0))};
    memcpy(copy->children, children_of(t), before * sizeof child);
    copy->children[before] = child;
    memcpy(copy->children + before + 1, children_of(t) + count - after, after * sizeof child);
    return &copy->head;
}

static trie *insert(trie *t, leaf *added, int shift)
{
    static const branch empty;
    if (!t || (!t->bitmap && ((leaf *)t)->key == added->key))
        return &added->head;
    if (!t->bitmap)
        t = with_child(&empty.head, bit_of(((leaf *)t)->key, shift), t);
    unsigned long long bit = bit_of(added->key, shift);
    return with_child(t, bit, insert(child_at(t, bit), added, shift + LEVEL_BITS));
}

static trie *put(trie *t, uint32_t key, uint64_t *seed)
{
    text *value = new_text(mixed_length(seed, 24, 6), key);
    leaf *added = ALLOC(sizeof *added);
    CHECK(added);
    *added = (leaf){{0, value->length}, key, value};
    return insert(t, added, 0);
}

static long long get(const trie *t, uint32_t key)
{
    for (int shift = 0; t->bitmap; shift += LEVEL_BITS)
        t = child_at(t, bit_of(key, shift));
    return checked_length(((const leaf *)t)->value, key);
}

static long long checked_total(const trie *t)
{
    long long total = t->bitmap ? 0 : get(t, ((const leaf *)t)->key);
    for (int i = __builtin_popcountll(t->bitmap); i-- > 0;)
        total += checked_total(children_of(t)[i]);
    CHECK((uint32_t)total == t->total);
    POLL();
    return total;
}

int main(int argc, char **argv)
{
    size_t n = number_argument(argc, argv, 1, 400000, WRITES_PER_STEP), steps = n / WRITES_PER_STEP;
    uint64_t seed = 1;
    long long checksum = 0;
    heap_init();
    float *us = new_samples(steps);
    trie *current = NULL, **snapshots = ALLOC(SNAPSHOTS * sizeof *snapshots);
    CHECK(snapshots);
    for (size_t key = 0; key < n; key++)
        current = put(current, key, &seed);
    for (int i = 0; i < SNAPSHOTS; i++)
        STORE(&snapshots[i], current);

    int64_t start = now_ns(), last = start;
    for (size_t i = 0; i < steps; i++) {
        const trie *past = snapshots[next_random(&seed) % SNAPSHOTS];
        for (int j = 0; j < WRITES_PER_STEP; j++) {
            checksum += get(past, skewed_random(&seed, n));
            current = put(current, skewed_random(&seed, n), &seed);
        }
        if (i % STEPS_PER_SNAPSHOT == 0)
            STORE(&snapshots[i / STEPS_PER_SNAPSHOT % SNAPSHOTS], current);
        us[i] = lap_us(&last);
    }

    checksum += checked_total(current) + checked_total(snapshots[0]);
    printf("workload=versions keys=%zu checksum=%lld wall_ms=%.1f", n, checksum,
           (last - start) / 1e6);
    print_latency(us, steps);
}
