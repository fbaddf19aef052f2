/* The ephemerons' fixpoint, and clearing.
 *
 * A marker that meets an ephemeron with an unmarked key only defers it. A barrier job, which runs
 * alone, files it under its key and flags the key's block as watched. From then on, whoever scans
 * an object of that block looks it up. So each ephemeron is handled a bounded number of times, and
 * no marker can slip between the test of a key and the flag. Each region has a table of its own, so
 * none takes long to grow or to free. */
#include "collect/weak.h"

#include "collect/cycle.h"
#include "os/table.h"

enum {
    END = 1, /* closes a list; 0 would mean "in no list" */
    SLICE_ITEMS = 1024,
    PLACES_AHEAD = 16,
    YOUNG_ROUNDS = 4, /* after these, a pause keeps what is undecided and leaves it to a cycle */
};

static void trace_value(jd_tracer *tracer, jd_ephemeron *ephemeron)
{
    jdi_reach(tracer, &ephemeron->value, AO_load(&ephemeron->value), JDI_MAYBE);
}

static void keep(jd_tracer *tracer, jd_ephemeron *ephemeron)
{
    jdi_reach(tracer, &ephemeron->weak.key, AO_load(&ephemeron->weak.key), JDI_EXACT);
    trace_value(tracer, ephemeron);
}

static void prepend(AO_t *list, AO_t first, jd_ephemeron *last)
{
    JDI_DELICATE();
    /* Relaxed: the list is read by a barrier job or a leader, which this happens before. */
    AO_t rest;
    do {
        rest = AO_load(list);
        AO_store(&last->next, rest ? rest : END);
    } while (!AO_compare_and_swap(list, rest, first));
}

static void defer(AO_t *list, jd_ephemeron *ephemeron)
{
    if (AO_compare_and_swap(&ephemeron->next, 0, END)) /* two markers may scan it */
        prepend(list, (AO_t)ephemeron, ephemeron);
}

void jdi_weak_scan(jd_tracer *tracer, jd_weak *weak, bool ephemeron)
{
    struct jdi_space *space = tracer->space;
    uintptr_t key = AO_load_acquire(&weak->key); /* pairs with jdi_weak_write */
    if (!key)
        return;
    unsigned char mark = jdi_mark(space, key - space->start);
    if (tracer->aim == JDI_AIM_VISIT)
        jdi_reach(tracer, &weak->key, key, JDI_WEAK_EDGE);
    if (!ephemeron || (tracer->dead && mark == tracer->dead))
        return;
    if (tracer->aim == JDI_AIM_VISIT || mark == space->colour)
        trace_value(tracer, (jd_ephemeron *)weak);
    else if (mark == 0)
        defer(&tracer->heap->weaks->deferred_young, (jd_ephemeron *)weak);
    else if (tracer->aim == JDI_AIM_OLD)
        defer(&tracer->heap->weaks->deferred, (jd_ephemeron *)weak);
    else /* a pause cannot wait for the cycle's verdict on the key, so it keeps both */
        keep(tracer, (jd_ephemeron *)weak);
}

/* Takes the first ephemeron off a list; NULL at its end. */
static jd_ephemeron *unlink_first(AO_t *list)
{
    if (*list <= END)
        return NULL;
    jd_ephemeron *ephemeron = (jd_ephemeron *)*list;
    *list = AO_load(&ephemeron->next);
    return ephemeron;
}

static void release(jd_tracer *tracer, jd_ephemeron *ephemeron)
{
    AO_store_release(&ephemeron->next, 0); /* after the link was read, as another may defer it */
    keep(tracer, ephemeron);
}

bool jdi_ephemerons_resolve_young(jd_tracer *tracer, unsigned round)
{
    struct jdi_weaks *weaks = tracer->heap->weaks;
    AO_t list = AO_load(&weaks->deferred_young);
    bool any = false;
    AO_store(&weaks->deferred_young, 0);
    for (jd_ephemeron *ephemeron; (ephemeron = unlink_first(&list));) {
        uintptr_t key = AO_load(&ephemeron->weak.key);
        AO_store(&ephemeron->next, 0);
        if (key && (round >= YOUNG_ROUNDS || jdi_mark(tracer->space, key - tracer->space->start))) {
            keep(tracer, ephemeron);
            any = true;
        } else if (key) {
            defer(&weaks->deferred_young, ephemeron);
        }
    }
    for (list = any ? 0 : AO_load(&weaks->deferred_young); list > END;) /* their keys are dead */
        AO_store(&unlink_first(&list)->next, 0);
    if (!any)
        AO_store(&weaks->deferred_young, 0);
    return any;
}

/* NULL if the system refuses memory, or unless `add` if there is none. */
static struct jdi_table *table_for(struct jdi_weaks *weaks, size_t key, bool add)
{
    while (weaks->waiting.count <= key / JDI_REGION) {
        struct jdi_table *table = add ? jdi_vector_add(&weaks->waiting, sizeof *table) : NULL;
        if (!table)
            return NULL;
        *table = (struct jdi_table){0};
    }
    return (struct jdi_table *)weaks->waiting.items + key / JDI_REGION;
}

void jdi_ephemerons_wake(jd_tracer *tracer, size_t key)
{
    const struct jdi_table *table = table_for(tracer->heap->weaks, key, false);
    struct jdi_pair *pair = table ? jdi_table_find(table, key) : NULL;
    AO_t list = pair ? AO_load(&pair->value) : 0;
    JDI_DELICATE();
    if (!list || !AO_compare_and_swap(&pair->value, list, 0))
        return;
    jd_ephemeron *last = ((jd_ephemeron *)list)->last;
    for (size_t left = SLICE_ITEMS; left > 0 && list > END; left--)
        release(tracer, unlink_first(&list));
    if (list > END) /* the barrier job will find their key marked, and works in slices */
        prepend(&tracer->heap->weaks->deferred, list, last);
}

/* Returns its work, as a number of items. */
static size_t resolve(jd_tracer *tracer, jd_ephemeron *ephemeron)
{
    struct jdi_space *space = tracer->space;
    size_t key = AO_load(&ephemeron->weak.key) - space->start;
    struct jdi_table *table =
        jdi_mark(space, key) == jdi_stale(space) ? table_for(tracer->heap->weaks, key, true) : NULL;
    size_t capacity = table ? table->capacity : 0;
    struct jdi_pair *pair = table ? jdi_table_add(table, key) : NULL;
    if (pair) {
        AO_store(&ephemeron->next, pair->value ? pair->value : END);
        ephemeron->last = pair->value ? ((jd_ephemeron *)pair->value)->last : ephemeron;
        pair->value = (AO_t)ephemeron;
        AO_or(&space->blocks[key / JDI_BLOCK], (jdi_block){.route = JDI_ROUTE_WATCHED}.bits);
    } else { /* marked meanwhile; or there is no memory, and it is strong for this cycle */
        release(tracer, ephemeron);
    }
    return 1 + (table ? table->capacity - capacity : 0) / 4;
}

size_t jdi_ephemerons_resolve_some(jd_tracer *tracer)
{
    struct jdi_weaks *weaks = tracer->heap->weaks;
    if (weaks->resolving <= END) {
        weaks->resolving = AO_load(&weaks->deferred);
        AO_store(&weaks->deferred, 0);
    }
    size_t count = 0;
    for (jd_ephemeron *ephemeron;
         count < SLICE_ITEMS && (ephemeron = unlink_first(&weaks->resolving));)
        count += resolve(tracer, ephemeron);
    return count * sizeof(jd_ephemeron);
}

void *jdi_weak_read(const jd_heap *heap, const jd_weak *weak)
{
    const struct jdi_space *space = heap->space;
    uintptr_t key = AO_load_acquire(&weak->key);
    if (!key || jdi_phase(heap) == JDI_PHASE_MARKING) /* the next pause finds it wherever it goes */
        return (void *)key;
    JDI_DELICATE();
    /* A stale key is dead. Any other mark may have come from reviving or sweeping it since we
     * loaded it, but those follow the clearing, which the second load then sees. */
    if (AO_char_load_acquire(jdi_mark_at(space, key - space->start)) == jdi_stale(space))
        return NULL;
    JDI_DELICATE();
    return (void *)AO_load_acquire(&weak->key);
}

bool jdi_weak_write(jd_heap *heap, jd_weak *place, void *key)
{
    struct jdi_weaks *weaks = heap->weaks;
    if (!jdi_mark(heap->space, (uintptr_t)key - heap->space->start)) {
        jd_weak **listed = jdi_vector_add(&weaks->young_places, sizeof(jd_weak *));
        if (!listed)
            return false;
        *listed = place;
        AO_store(&weaks->has_young, true);
    }
    AO_store(&weaks->used, true);
    AO_store_release(&place->key, (AO_t)key); /* pairs with all who go on to read its mark */
    return true;
}

void jdi_weaks_clear_young_places(jd_tracer *tracer)
{
    struct jdi_vector *listed = &tracer->heap->weaks->young_places;
    for (jd_weak **places = listed->items; listed->count > 0;) {
        jd_weak *place = places[--listed->count];
        __builtin_prefetch(places[listed->count - JDI_MIN(listed->count, PLACES_AHEAD)]);
        if (!jdi_mark(tracer->space, AO_load(&place->key) - tracer->space->start))
            AO_store(&place->key, 0);
    }
}

/* Clears the keys that have the mark `dead`, in a block of weak objects. Those that are dead
 * themselves are cleared too, since a finalizer may bring them back. False for any other block. */
static bool clear_keys(struct jdi_space *space, size_t index, unsigned char dead)
{
    jdi_block block = jdi_block_at(space, index * JDI_BLOCK);
    if (block.kind != JDI_WEAK && block.kind != JDI_EPHEMERON)
        return false;
    size_t step = block.kind == JDI_WEAK ? JDI_GRANULE : jdi_cell_bytes(space, block);
    for (size_t place = index * JDI_BLOCK; place < (index + 1) * JDI_BLOCK; place += step) {
        jd_ephemeron *ephemeron = (jd_ephemeron *)(space->start + place);
        size_t cell = jdi_cell_start(space, block, place);
        /* Beside the program, a young one may be half made; its key is not stale. Acquire: one
         * that is born old was zeroed before the release in jdi_large_publish. */
        bool exists = AO_char_load_acquire(jdi_mark_at(space, cell)) ||
                      (!dead && jdi_below_watermark(space, cell));
        /* Acquire: a table may just have got a key whose mark lies in newly mapped memory. */
        uintptr_t key = exists ? AO_load_acquire(&ephemeron->weak.key) : 0;
        if (!key || jdi_mark(space, key - space->start) != dead)
            continue;
        AO_store(&ephemeron->weak.key, 0);
        if (block.kind == JDI_EPHEMERON)
            AO_store(&ephemeron->value, 0);
    }
    return true;
}

void jdi_weaks_clear_young(jd_tracer *tracer, size_t head)
{
    jdi_block block = jdi_block_at(tracer->space, head * JDI_BLOCK);
    if (block.kind == JDI_EPHEMERON || block.granules == 1)
        clear_keys(tracer->space, head, 0);
}

/* Returns the work, as a number of items. */
static size_t free_last_table(struct jdi_weaks *weaks)
{
    struct jdi_table *table = (struct jdi_table *)weaks->waiting.items + --weaks->waiting.count;
    size_t work = 1 + table->capacity / 16;
    jdi_table_free(table);
    return work;
}

void jdi_weaks_destroy(struct jdi_weaks *weaks)
{
    while (weaks->waiting.count > 0)
        free_last_table(weaks);
    jdi_vector_free(&weaks->waiting);
    jdi_vector_free(&weaks->young_places);
}

bool jdi_weaks_clear_some(struct jdi_weaks *weaks, struct jdi_space *space)
{
    const AO_t watched = (jdi_block){.route = JDI_ROUTE_WATCHED}.bits;
    size_t end = AO_load(&weaks->used) ? AO_load_acquire(&space->frontier) : 0, work = 0;
    for (; work < 8 * (size_t)SLICE_ITEMS && weaks->clear_cursor < end; weaks->clear_cursor++) {
        if (AO_load(&space->blocks[weaks->clear_cursor]) & watched)
            AO_and(&space->blocks[weaks->clear_cursor], ~watched);
        work += clear_keys(space, weaks->clear_cursor, jdi_stale(space)) ? JDI_BLOCK_GRANULES : 1;
    }
    while (work < SLICE_ITEMS && weaks->waiting.count > 0)
        work += free_last_table(weaks);
    if (weaks->clear_cursor < end || weaks->waiting.count > 0)
        return true;
    AO_nop_full(); /* with the acquires in jdi_weak_read: no later mark is seen before a clearing */
    return false;
}
