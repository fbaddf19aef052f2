/* The ephemerons' fixpoint, and clearing.
 *
 * A marker that meets an ephemeron with an unmarked key only defers it. A barrier job, which runs
 * alone, files it under its key and flags the key's block as watched. From then on, whoever scans
 * an object of that block looks it up. So each ephemeron is handled a bounded number of times, and
 * no marker can slip between the test of a key and the flag. */
#include "collect/heap.h"

enum { END = 1, SLICE_ITEMS = 1024 }; /* END closes a list; 0 would mean "in no list" */

static void trace_value(jd_tracer *tracer, jd_ephemeron *ephemeron)
{
    jdi_reach(tracer, &ephemeron->value, AO_load(&ephemeron->value), JDI_MAYBE);
}

static void defer(struct jdi_weaks *weaks, jd_ephemeron *ephemeron)
{
    if (!AO_compare_and_swap(&ephemeron->next, 0, END)) /* two markers may scan it */
        return;
    JDI_DELICATE();
    /* Relaxed: the list is read by a barrier job, which this slice happens before. */
    AO_t first;
    do {
        first = AO_load(&weaks->deferred);
        AO_store(&ephemeron->next, first ? first : END);
    } while (!AO_compare_and_swap(&weaks->deferred, first, (AO_t)ephemeron));
}

void jdi_weak_scan(jd_tracer *tracer, jd_weak *weak, bool ephemeron)
{
    struct jdi_space *space = tracer->space;
    uintptr_t key = AO_load(&weak->key);
    if (!key)
        return;
    unsigned char mark = jdi_mark(space, key - space->start);
    if (tracer->young || tracer->visit)
        jdi_reach(tracer, &weak->key, key, JDI_WEAK_EDGE);
    if (!ephemeron || (tracer->dead && mark == tracer->dead))
        return;
    if (tracer->young || tracer->visit || mark != jdi_stale(space))
        trace_value(tracer, (jd_ephemeron *)weak);
    else
        defer(&tracer->heap->weaks, (jd_ephemeron *)weak);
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
    trace_value(tracer, ephemeron);
}

void jdi_ephemerons_wake(jd_tracer *tracer, size_t key)
{
    struct jdi_pair *pair = jdi_table_find(&tracer->heap->weaks.waiting, key);
    AO_t list = pair ? AO_load(&pair->value) : 0;
    JDI_DELICATE();
    if (list && AO_compare_and_swap(&pair->value, list, 0))
        for (jd_ephemeron *ephemeron; (ephemeron = unlink_first(&list));)
            release(tracer, ephemeron);
}

static void resolve(jd_tracer *tracer, jd_ephemeron *ephemeron)
{
    struct jdi_space *space = tracer->space;
    size_t key = AO_load(&ephemeron->weak.key) - space->start;
    struct jdi_pair *pair = jdi_mark(space, key) == jdi_stale(space)
                                ? jdi_table_add(&tracer->heap->weaks.waiting, key)
                                : NULL;
    if (pair) {
        AO_store(&ephemeron->next, pair->value ? pair->value : END);
        pair->value = (AO_t)ephemeron;
        AO_or(&space->blocks[key / JDI_BLOCK], (jdi_block){.route = JDI_ROUTE_WATCHED}.bits);
    } else { /* marked meanwhile; or there is no memory, and it is strong for this cycle */
        jdi_reach(tracer, NULL, space->start + key, JDI_EXACT);
        release(tracer, ephemeron);
    }
}

bool jdi_ephemerons_resolve_some(jd_tracer *tracer)
{
    struct jdi_weaks *weaks = &tracer->heap->weaks;
    if (weaks->resolving <= END) {
        weaks->resolving = AO_load(&weaks->deferred);
        AO_store(&weaks->deferred, 0);
    }
    size_t count = 0;
    for (jd_ephemeron *ephemeron;
         count < SLICE_ITEMS && (ephemeron = unlink_first(&weaks->resolving)); count++)
        resolve(tracer, ephemeron);
    return count > 0;
}

void *jdi_weak_read(const jd_heap *heap, const jd_weak *weak)
{
    const struct jdi_space *space = &heap->space;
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

bool jdi_weaks_begin_clearing(struct jdi_weaks *weaks)
{
    weaks->clear_cursor = 0;
    return AO_load(&weaks->used);
}

/* Dead weak objects are cleared too, since a finalizer may bring them back. */
static size_t clear_block(struct jdi_space *space, size_t index)
{
    jdi_block block = jdi_block_at(space, index * JDI_BLOCK);
    if (block.route & JDI_ROUTE_WATCHED)
        AO_and(&space->blocks[index], ~(jdi_block){.route = JDI_ROUTE_WATCHED}.bits);
    if (block.kind != JDI_WEAK && block.kind != JDI_EPHEMERON)
        return 1;

    size_t bytes = jdi_cell_bytes(space, block);
    for (size_t cell = index * JDI_BLOCK; cell < (index + 1) * JDI_BLOCK; cell += bytes) {
        jd_ephemeron *ephemeron = (jd_ephemeron *)(space->start + cell);
        uintptr_t key = jdi_mark(space, cell) ? AO_load(&ephemeron->weak.key) : 0;
        if (!key || jdi_mark(space, key - space->start) != jdi_stale(space))
            continue;
        AO_store(&ephemeron->weak.key, 0);
        if (block.kind == JDI_EPHEMERON)
            AO_store(&ephemeron->value, 0);
    }
    return SLICE_ITEMS;
}

bool jdi_weaks_clear_some(struct jdi_weaks *weaks, struct jdi_space *space)
{
    size_t frontier = AO_load(&space->frontier);
    for (size_t work = 0; work < SLICE_ITEMS && weaks->clear_cursor < frontier;)
        work += clear_block(space, weaks->clear_cursor++);
    if (weaks->clear_cursor < frontier)
        return true;
    jdi_table_free(&weaks->waiting);
    AO_nop_full(); /* with the acquires in jdi_weak_read: no later mark is seen before a clearing */
    return false;
}
