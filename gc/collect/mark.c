/* The marking loop. Entries leave the stack in batches, and one batch is prefetched while the one
 * before it is scanned. Small objects and arrays are scanned here, by loops that keep
 * everything in registers; the rest go to scan.c. */
#include "collect/heap.h"

enum {
    BATCH = 16,       /* scanning this many takes about as long as a miss to memory */
    END_OF_BATCH = 1, /* no entry looks like it */
    ENTRY_COST = 32,  /* the budget is in bytes scanned; an entry counts as this many more */
};

jd_tracer jdi_tracer(jd_heap *heap)
{
    struct jdi_space *space = &heap->space;
    return (jd_tracer){.heap = heap,
                       .space = space,
                       .bound = heap->dangling ? space->bytes : jdi_space_frontier(space),
                       .tags = &jdi_plain_tags};
}

/* What a batch is scanned for. It is a constant in each copy of the loop. */
enum aim { OLD_OBJECTS, YOUNG_OBJECTS, ALL_OBJECTS };

/* Copies that the compiler can keep in registers across the stores of marks. */
struct view {
    uintptr_t start;
    size_t granules;
    unsigned char *marks;
    unsigned char colour;
};

static struct view view_of(const jd_tracer *tracer)
{
    const struct jdi_space *space = tracer->space;
    return (struct view){space->start, tracer->bound / JDI_GRANULE, space->marks, space->colour};
}

static JDI_NOINLINE void shade_old(jd_tracer *tracer, size_t granule)
{
    if (tracer->old)
        jdi_shade(tracer, tracer->old, granule * JDI_GRANULE);
}

JDI_ALWAYS_INLINE uintptr_t *follow(jd_tracer *tracer, struct view view, uintptr_t *top,
                                    uintptr_t word, enum aim aim, bool conservative)
{
    /* Rotating makes a misaligned word huge, so one comparison rejects all but objects. */
    size_t offset = word - view.start;
    size_t granule = conservative ? offset >> 4 : offset >> 4 | offset << 60;
    if (granule >= view.granules)
        return top;
    unsigned char mark = AO_char_load(&view.marks[granule]);
    if (mark == view.colour)
        return top;

    if (conservative) {
        if (mark == 0) { /* the middle of an object, a young one, or nothing */
            const struct jdi_space *space = tracer->space;
            jdi_block block = jdi_block_at(space, offset);
            offset = jdi_cell_start(space, block, offset);
            granule = offset / JDI_GRANULE;
            mark = AO_char_load(&view.marks[granule]);
            if (mark == view.colour || (aim != OLD_OBJECTS && mark == 0 &&
                                        offset >= AO_load(&space->spans[block.head].watermark)))
                return top;
        }
        word = view.start + granule * JDI_GRANULE;
    }

    if (JDI_LIKELY(aim == ALL_OBJECTS || (aim == OLD_OBJECTS) == (mark != 0))) {
        AO_char_store(&view.marks[granule], view.colour);
        *top++ = word;
    } else if (aim == YOUNG_OBJECTS) {
        shade_old(tracer, granule);
    }
    return top;
}

/* Scans objects for as long as they take `route` and the stack's section has room for their words.
 * Returns the first entry that is left. */
JDI_ALWAYS_INLINE const uintptr_t *scan_batch(jd_tracer *tracer, const uintptr_t *entry,
                                              enum aim aim, unsigned route)
{
    const struct jdi_space *space = tracer->space;
    const struct view view = view_of(tracer);
    const bool conservative = route == JDI_ROUTE_CONSERVATIVE;
    const uintptr_t blocks = (uintptr_t)space->blocks - view.start / JDI_BLOCK * sizeof(AO_t);
    const uintptr_t ceiling = (uintptr_t)tracer->gray->ceiling;
    uintptr_t *top = tracer->gray->top;
    size_t scanned = 0;
    for (; *entry % JDI_GRANULE == 0; entry++) {
        jdi_block block = {.bits = AO_load((const AO_t *)blocks + *entry / JDI_BLOCK)};
        if (JDI_UNLIKELY(block.route != route)) {
            if (block.route == JDI_ROUTE_NONE)
                continue;
            break;
        }
        size_t bytes = (size_t)block.granules * JDI_GRANULE;
        if (JDI_UNLIKELY((uintptr_t)top + bytes > ceiling))
            break;
        const uintptr_t *word = (const uintptr_t *)*entry,
                        *end = (const uintptr_t *)(*entry + bytes);
        scanned += bytes;
        if (route == JDI_ROUTE_PRECISE) {
            const struct jdi_kind *kind = &space->kinds.of[block.kind];
            const jd_tags tags = kind->tags;
            for (uint64_t bits = kind->first_words; word < end; word++, bits >>= 1)
                if (bits & 1)
                    top = follow(tracer, view, top, jdi_decode(&tags, jdi_load_word(word)), aim,
                                 false);
            continue;
        }
        do {
            top = follow(tracer, view, top, jdi_load_word(word), aim, conservative);
            top = follow(tracer, view, top, jdi_load_word(word + 1), aim, conservative);
            word += 2;
        } while (word < end);
    }
    tracer->gray->top = top;
    tracer->scanned_bytes += scanned;
    return entry;
}

typedef const uintptr_t *scan_fn(jd_tracer *tracer, const uintptr_t *entry);

#define DEFINE_SCAN(name, aim, route)                                                              \
    static const uintptr_t *name(jd_tracer *tracer, const uintptr_t *entry)                        \
    {                                                                                              \
        return scan_batch(tracer, entry, aim, route);                                              \
    }

DEFINE_SCAN(old_refs, OLD_OBJECTS, JDI_ROUTE_REFS)
DEFINE_SCAN(young_refs, YOUNG_OBJECTS, JDI_ROUTE_REFS)
DEFINE_SCAN(old_precise, OLD_OBJECTS, JDI_ROUTE_PRECISE)
DEFINE_SCAN(young_precise, YOUNG_OBJECTS, JDI_ROUTE_PRECISE)
DEFINE_SCAN(old_words, OLD_OBJECTS, JDI_ROUTE_CONSERVATIVE)
DEFINE_SCAN(young_words, YOUNG_OBJECTS, JDI_ROUTE_CONSERVATIVE)
DEFINE_SCAN(all_words, ALL_OBJECTS, JDI_ROUTE_CONSERVATIVE)

/* The elements of an array lead all over the heap, so their marks are prefetched too. */
JDI_ALWAYS_INLINE size_t scan_array(jd_tracer *tracer, const uintptr_t *words, size_t count,
                                    enum aim aim, bool conservative)
{
    const struct view view = view_of(tracer);
    jd_gray *gray = tracer->gray;
    size_t done = 0;
    while (done < count && (gray->top != gray->ceiling || jd_abi_gray_grow(gray))) {
        uintptr_t *top = gray->top;
        for (size_t end = JDI_MIN(count, done + (size_t)(gray->ceiling - top)); done < end;
             done++) {
            size_t ahead = jdi_load_word(words + JDI_MIN(done + BATCH, count - 1)) - view.start;
            if (ahead / JDI_GRANULE < view.granules)
                __builtin_prefetch(view.marks + ahead / JDI_GRANULE);
            top = follow(tracer, view, top, jdi_load_word(words + done), aim, conservative);
        }
        gray->top = top;
    }
    return done;
}

size_t jdi_mark_array(jd_tracer *tracer, const uintptr_t *words, size_t count, bool conservative)
{
    bool whole = tracer->old == tracer->young;
    if (tracer->visit || (conservative ? tracer->heap->dangling != NULL : whole))
        return 0;
    if (!conservative)
        return tracer->young ? scan_array(tracer, words, count, YOUNG_OBJECTS, false)
                             : scan_array(tracer, words, count, OLD_OBJECTS, false);
    return whole           ? scan_array(tracer, words, count, ALL_OBJECTS, true)
           : tracer->young ? scan_array(tracer, words, count, YOUNG_OBJECTS, true)
                           : scan_array(tracer, words, count, OLD_OBJECTS, true);
}

/* Moves entries from the stack to a batch, ends that, and returns their number. */
static size_t take_batch(jd_tracer *tracer, uintptr_t *batch)
{
    jd_gray *gray = tracer->gray;
    JDI_DEBUG_CHECK(gray);
    if (gray->top == gray->floor)
        jd_abi_gray_shrink(gray);
    const uintptr_t *top = gray->top;
    size_t count = JDI_MIN((size_t)(top - gray->floor), BATCH);
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        batch[i] = top[-1 - (ptrdiff_t)i];
        __builtin_prefetch((const void *)batch[i]);
    }
    batch[count] = END_OF_BATCH;
    if (count == 0)
        return 0;
    gray->top -= count;

    /* Objects mostly refer to their neighbours, whose marks are on this line or the next. */
    uintptr_t mark =
        (uintptr_t)tracer->space->marks + (batch[0] - tracer->space->start) / JDI_GRANULE;
    __builtin_prefetch((const void *)(mark - 2 * (size_t)JDI_CACHE_LINE));
    __builtin_prefetch((const void *)(mark + 2 * (size_t)JDI_CACHE_LINE));
    return count;
}

void jdi_mark_drain(jd_tracer *tracer, size_t limit)
{
    bool whole = tracer->old == tracer->young;
    scan_fn *by_route[JDI_ROUTE_WATCHED * 2] = {NULL};
    if (!whole) {
        by_route[JDI_ROUTE_REFS] = tracer->young ? young_refs : old_refs;
        by_route[JDI_ROUTE_PRECISE] = tracer->young ? young_precise : old_precise;
    }
    if (!tracer->heap->dangling) /* only scan.c tells the verifier of dangling words */
        by_route[JDI_ROUTE_CONSERVATIVE] = whole           ? all_words
                                           : tracer->young ? young_words
                                                           : old_words;

    uintptr_t batches[2][BATCH + 1] = {{END_OF_BATCH}};
    size_t budget = tracer->scanned_bytes + limit * 2 * ENTRY_COST, spent = 0;
    for (size_t turn = 0, waiting = 0;; turn ^= 1) {
        const uintptr_t *entry = batches[turn], *end = entry + waiting;
        waiting =
            spent + tracer->scanned_bytes < budget ? take_batch(tracer, batches[turn ^ 1]) : 0;
        if (entry == end && waiting == 0)
            return;
        spent += waiting * ENTRY_COST;
        while (entry < end) {
            const struct jdi_space *space = tracer->space;
            scan_fn *scan = *entry % JDI_GRANULE == 0
                                ? by_route[jdi_block_at(space, *entry - space->start).route]
                                : NULL;
            const uintptr_t *next = scan ? scan(tracer, entry) : entry;
            if (next == entry)
                jdi_scan_entry(tracer, *next++);
            entry = next;
        }
    }
}

jd_tracer jdi_major_tracer(jd_worker *worker)
{
    jd_tracer tracer = jdi_tracer(jd_worker_context(worker));
    tracer.gray = tracer.old = jd_worker_gray(worker);
    return tracer;
}

void jdi_mark_slice(jd_worker *worker, jd_gray *gray, size_t limit)
{
    (void)gray;
    jd_tracer tracer = jdi_major_tracer(worker);
    jdi_mark_drain(&tracer, limit);

    struct jdi_cycle *cycle = &tracer.heap->cycle;
    AO_fetch_and_add(&cycle->scanned_bytes, tracer.scanned_bytes);
    if (!tracer.heap->pause.active)
        AO_fetch_and_add(jd_pool_on_worker(tracer.heap->pool) ? &cycle->worker_bytes
                                                              : &cycle->assist_bytes,
                         tracer.scanned_bytes);
}
