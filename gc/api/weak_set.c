/* Weak sets: open addressing in a table whose keys the collector clears; see collect/weak.h.
 *
 * A place whose key was cleared keeps its hash, so that searches go on past it, until it is used
 * again. When too few places are untouched, the set gets a table that suits the members still
 * alive, and each later addition copies a few over. The one long step is counting the members.
 * Searches take no lock: a table that was replaced stays whole for as long as one of them holds it.
 */
#include "api/api.h"

#include "collect/weak.h"

enum {
    LEAST_PLACES = 16,
    MOST_SHRINKING = 8, /* times, in one replacement */
    /* By each addition. A quarter of a new table is spare, so copying ends before it fills. */
    COPIED_PLACES = 8 * MOST_SHRINKING,
    COUNTED_PLACES = 4096, /* between two safepoints */
    ENTRY_WEIGHT = 256,    /* bytes of nursery that cost a pause as much as clearing a place */
    WEIGHED_TOGETHER = 64,
};

struct place {
    jd_weak member;
    AO_t hash; /* atomic; odd, or 0 if the place is untouched */
};

/* A JD_REFS object, whose numbers are too small to be addresses in a heap. */
struct jd_weak_set {
    AO_t table, previous; /* atomic; the second is 0 once it has been copied */
    AO_t room, uncopied;  /* under the table lock: places that may yet be touched, or copied */
};

struct table {
    struct place *places;
    size_t count; /* a power of two; 0 if there is no table */
};

struct query {
    AO_t hash;
    jd_equal_fn *equal;
    const void *key;
};

static struct table load_table(const jd_thread *thread, const AO_t *slot)
{
    const struct jdi_space *space = thread->space;
    uintptr_t start = AO_load_acquire(slot); /* pairs with the release in jd_store */
    size_t bytes = start ? jdi_cell_bytes(space, jdi_block_at(space, start - space->start)) : 0;
    return (struct table){(struct place *)start, bytes / sizeof(struct place)};
}

/* Any bit of the program's hash may be the only one that differs. */
static AO_t scramble(uint64_t hash)
{
    return (hash ^ hash >> 32) * UINT64_C(0x9e3779b97f4a7c15) | 1;
}

static size_t first_index(struct table table, AO_t hash)
{
    return hash >> (__builtin_clzll(table.count) + 1);
}

static void *search(const jd_thread *thread, struct table table, const struct query *query)
{
    if (!table.count)
        return NULL;
    for (size_t i = first_index(table, query->hash);; i = (i + 1) & (table.count - 1)) {
        AO_t hash = AO_load(&table.places[i].hash);
        void *member =
            hash == query->hash ? jdi_weak_read(thread->heap, &table.places[i].member) : NULL;
        /* The place may have been used again since; then its hash was written before its member. */
        if (member && AO_load(&table.places[i].hash) != hash)
            continue;
        if (!hash || (member && query->equal(member, query->key)))
            return member;
    }
}

/* In this order: if the previous table is gone by then, the first is complete. */
static void *find(const jd_thread *thread, const jd_weak_set *set, const struct query *query)
{
    struct table table = load_table(thread, &set->table);
    struct table previous = load_table(thread, &set->previous);
    void *member = search(thread, table, query);
    return member ? member : search(thread, previous, query);
}

/* With the lock, as are the next two. False if the system refuses memory. */
static bool insert(jd_thread *thread, jd_weak_set *set, struct table table, AO_t hash, void *object)
{
    size_t i = first_index(table, hash);
    while (AO_load(&table.places[i].member.key))
        i = (i + 1) & (table.count - 1);
    if (!AO_load(&table.places[i].hash))
        AO_store(&set->room, AO_load(&set->room) - 1);
    AO_store(&table.places[i].hash, hash);
    const struct jdi_vector *young = &thread->heap->weaks->young_places;
    size_t before = young->count;
    bool written = jdi_weak_write(thread->heap, &table.places[i].member, object);
    if (young->count > before && young->count % WEIGHED_TOGETHER == 0)
        jdi_thread_weigh(thread, (size_t)WEIGHED_TOGETHER * ENTRY_WEIGHT);
    return written;
}

static bool copy_some(jd_thread *thread, jd_weak_set *set, struct table table)
{
    struct table previous = load_table(thread, &set->previous);
    size_t uncopied = AO_load(&set->uncopied);
    for (size_t left = JDI_MIN(uncopied, COPIED_PLACES); left > 0; left--) {
        const struct place *place = &previous.places[--uncopied];
        void *member = jdi_weak_read(thread->heap, &place->member);
        if (member && !insert(thread, set, table, AO_load(&place->hash), member))
            return false;
        AO_store(&set->uncopied, uncopied);
    }
    if (previous.count && !uncopied)
        jd_store(thread, &set->previous, NULL);
    return true;
}

static void replace(jd_thread *thread, jd_weak_set *set, struct table full, struct table empty)
{
    if (AO_load(&set->table) != (AO_t)full.places) /* another thread was first */
        return;
    JDI_CHECK(!AO_load(&set->previous));
    jd_store(thread, &set->previous, full.places);
    jd_store(thread, &set->table, empty.places);
    AO_store(&set->uncopied, full.count);
    AO_store(&set->room, empty.count - empty.count / 4);
}

/* Nothing is added to a full table, so the count can only be too high. */
static bool make_room(jd_thread *thread, jd_weak_set *set, struct table full)
{
    size_t members = 0;
    for (size_t i = 0; i < full.count; i++) {
        members += AO_load(&full.places[i].member.key) != 0;
        if (i % COUNTED_PLACES == 0)
            jd_safepoint(thread);
    }
    struct table empty = {.count = JDI_MAX(full.count / MOST_SHRINKING, LEAST_PLACES)};
    while (empty.count < 2 * members)
        empty.count *= 2;
    empty.places = jdi_alloc_sized(thread, JDI_WEAK, empty.count * sizeof(struct place));
    if (!empty.places)
        return false;
    pthread_mutex_lock(&thread->heap->weaks->table_lock);
    replace(thread, set, full, empty);
    pthread_mutex_unlock(&thread->heap->weaks->table_lock);
    return true;
}

static bool can_query(const jd_thread *thread, const jd_weak_set *set, jd_equal_fn *equal,
                      const char *call, bool loud)
{
    return jdi_thread_usable(thread, call, loud) && jdi_given(set, call, "set", loud) &&
           jdi_given(equal ? set : NULL, call, "equal function", loud) && equal;
}

jd_weak_set *jd_weak_set_new(jd_thread *thread)
{
    return jdi_thread_usable(thread, "jd_weak_set_new", false)
               ? jd_alloc(thread, JD_REFS, sizeof(jd_weak_set))
               : NULL;
}

void *jd_weak_set_find(jd_thread *thread, const jd_weak_set *set, uint64_t hash, jd_equal_fn *equal,
                       const void *key)
{
    struct query query = {scramble(hash), equal, key};
    return can_query(thread, set, equal, "jd_weak_set_find", true) ? find(thread, set, &query)
                                                                   : NULL;
}

void *jd_weak_set_add(jd_thread *thread, jd_weak_set *set, uint64_t hash, jd_equal_fn *equal,
                      const void *key, void *object)
{
    if (!can_query(thread, set, equal, "jd_weak_set_add", false) ||
        !jdi_object_offset(thread, object, "jd_weak_set_add"))
        return NULL;
    struct query query = {scramble(hash), equal, key};
    for (;;) {
        pthread_mutex_lock(&thread->heap->weaks->table_lock);
        struct table table = load_table(thread, &set->table);
        void *member = find(thread, set, &query);
        bool adds = !member && AO_load(&set->room) > 0;
        bool copied = copy_some(thread, set, table);
        if (adds && copied && insert(thread, set, table, query.hash, object))
            member = object;
        pthread_mutex_unlock(&thread->heap->weaks->table_lock);
        if (adds && !member)
            jdi_error("jd_weak_set_add: the system refused memory.");
        if (adds || member || !make_room(thread, set, table))
            return member;
    }
}
