/* The marking loop. Entries leave the stack in batches, and one batch is prefetched while the one
 * before it is scanned. Small objects, arrays and logged slots are scanned here, by loops that keep
 * everything in registers; the rest go to scan.c. Objects without references are only marked.
 * The tracer's aim is a constant in each copy of the loop. */
#include "collect/mark.h"

#include "collect/heap.h"
#include "mutator/log.h"

enum {
    BATCH = 16,             /* scanning this many takes about as long as a miss to memory */
    NARROW = 2,             /* a stack of so few entries is not worth a batch */
    NARROW_STEPS = 64,      /* between two looks at the budget */
    LIST_AHEAD = 64,        /* cells */
    CLOSE_BYTES = 32 << 10, /* a batch that spans no more lies close together */
    BELOW_BYTES = 6 << 10,  /* how far below such a batch to prefetch */
    TARGET_WORDS = 4,       /* two granules */
    ARRAY_STEP = 64,        /* words */
    ENTRY_COST = 32,        /* the budget is in bytes scanned; an entry counts as this many more */
};

jd_tracer jdi_tracer(jd_heap *heap, enum jdi_aim aim)
{
    return (jd_tracer){.heap = heap,
                       .space = heap->space,
                       .aim = aim,
                       .in_pause = aim == JDI_AIM_VISIT,
                       .bound = jdi_space_frontier(heap->space),
                       .tags = &jdi_plain_tags,
                       .next_check = SIZE_MAX};
}

/* Copies that the compiler can keep in registers across the stores of marks. */
struct view {
    uintptr_t start;
    size_t granules;
    unsigned char *marks;
    uintptr_t blocks; /* the table of block words, shifted so that addresses index it */
    unsigned char colour;
};

static struct view view_of(const jd_tracer *tracer)
{
    const struct jdi_space *space = tracer->space;
    return (struct view){space->start, tracer->bound / JDI_GRANULE, space->marks,
                         (uintptr_t)space->blocks - space->start / JDI_BLOCK * sizeof(AO_t),
                         space->colour};
}

JDI_ALWAYS_INLINE jdi_block block_of(struct view view, uintptr_t object)
{
    return (jdi_block){.bits = AO_load((const AO_t *)view.blocks + object / JDI_BLOCK)};
}

static JDI_NOINLINE void shade_old(jd_tracer *tracer, size_t granule)
{
    if (tracer->old)
        jdi_shade(tracer, tracer->old, granule * JDI_GRANULE);
}

JDI_ALWAYS_INLINE uintptr_t *follow(jd_tracer *tracer, struct view view, uintptr_t *top,
                                    uintptr_t word, enum jdi_aim aim, bool conservative)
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
            if (mark == view.colour ||
                (aim != JDI_AIM_OLD && mark == 0 && !jdi_below_watermark(space, offset)))
                return top;
        }
        word = view.start + granule * JDI_GRANULE;
    }

    if (JDI_LIKELY(aim == JDI_AIM_ALL || (aim == JDI_AIM_OLD) == (mark != 0))) {
        AO_char_store(&view.marks[granule], view.colour);
        if (JDI_LIKELY(block_of(view, word).route != JDI_ROUTE_NONE))
            *top++ = word;
    } else if (aim == JDI_AIM_YOUNG) {
        shade_old(tracer, granule);
    }
    return top;
}

/* The elements of an array lead all over the heap, or nowhere. So each step picks out those that
 * point into the heap, without a branch, and prefetches their marks before it follows them. */
JDI_ALWAYS_INLINE size_t scan_array(jd_tracer *tracer, const uintptr_t *words, size_t count,
                                    enum jdi_aim aim, bool conservative)
{
    const struct view view = view_of(tracer);
    jd_gray *gray = aim == JDI_AIM_OLD ? tracer->old : tracer->gray;
    size_t done = 0;
    while (done < count && (gray->top != gray->ceiling || jd_abi_gray_grow(gray))) {
        uintptr_t picks[ARRAY_STEP], *end = picks, *top = gray->top;
        size_t step = JDI_MIN(JDI_MIN(count - done, ARRAY_STEP), (size_t)(gray->ceiling - top));
        for (size_t i = 0; i < step; i += JDI_CACHE_LINE / sizeof *words)
            __builtin_prefetch(words + done + i + 2 * (size_t)ARRAY_STEP);
#pragma GCC unroll 4
        for (size_t i = 0; i < step; i++) {
            *end = jdi_load_word(words + done + i);
            end += *end - view.start < view.granules * JDI_GRANULE;
        }
        for (const uintptr_t *pick = picks; pick < end; pick++)
            __builtin_prefetch(view.marks + (*pick - view.start) / JDI_GRANULE);
        for (const uintptr_t *pick = picks; pick < end; pick++)
            top = follow(tracer, view, top, *pick, aim, conservative);
        gray->top = top;
        done += step;
    }
    return done;
}

size_t jdi_mark_array(jd_tracer *tracer, const uintptr_t *words, size_t count, bool conservative)
{
    enum jdi_aim aim = tracer->aim;
    if (aim == JDI_AIM_VISIT || (conservative ? tracer->heap->checks_words : aim == JDI_AIM_ALL))
        return 0;
    if (!conservative)
        return aim == JDI_AIM_YOUNG ? scan_array(tracer, words, count, JDI_AIM_YOUNG, false)
                                    : scan_array(tracer, words, count, JDI_AIM_OLD, false);
    return aim == JDI_AIM_ALL     ? scan_array(tracer, words, count, JDI_AIM_ALL, true)
           : aim == JDI_AIM_YOUNG ? scan_array(tracer, words, count, JDI_AIM_YOUNG, true)
                                  : scan_array(tracer, words, count, JDI_AIM_OLD, true);
}

JDI_ALWAYS_INLINE uintptr_t *scan_pairs(jd_tracer *tracer, struct view view, uintptr_t *top,
                                        const uintptr_t *word, const uintptr_t *end,
                                        enum jdi_aim aim, bool conservative)
{
    do {
        uintptr_t first = jdi_load_word(word), second = jdi_load_word(word + 1);
        if ((first | second) >= view.start) { /* else both are null, or small numbers */
            top = follow(tracer, view, top, first, aim, conservative);
            top = follow(tracer, view, top, second, aim, conservative);
        }
        word += 2;
    } while (word < end);
    return top;
}

JDI_ALWAYS_INLINE uintptr_t *scan_precise(jd_tracer *tracer, struct view view, uintptr_t *top,
                                          const uintptr_t *word, const uintptr_t *end,
                                          enum jdi_aim aim, const struct jdi_kind *kind)
{
    const jd_tags tags = kind->tags;
    for (uint64_t bits = kind->header_bitmap; bits && word + __builtin_ctzll(bits) < end;
         bits &= bits - 1)
        top = follow(tracer, view, top, jdi_load_word(word + __builtin_ctzll(bits)), aim, false);
    for (uint64_t bits = kind->first_words; word < end; word++, bits >>= 1)
        if (bits & 1)
            top = follow(tracer, view, top, jdi_decode(&tags, jdi_load_word(word)), aim, false);
    return top;
}

/* The stack's top, its section's end and the bytes scanned, while they are kept in registers. */
struct progress {
    uintptr_t *top, *ceiling;
    size_t bytes;
};

/* The quick ways need room in the stack's section for all that they may push. Conservative words
 * that must be checked go to scan.c. */
JDI_ALWAYS_INLINE struct progress scan(jd_tracer *tracer, struct view view, struct progress at,
                                       uintptr_t entry, enum jdi_aim aim)
{
    jdi_block block = JDI_LIKELY(entry % JDI_GRANULE == 0) ? block_of(view, entry) : (jdi_block){0};
    size_t bytes = (size_t)block.granules * JDI_GRANULE;
    const uintptr_t *words = (const uintptr_t *)entry, *end = (const uintptr_t *)(entry + bytes);
    bool room = (uintptr_t)at.top + bytes <= (uintptr_t)at.ceiling;
    if (JDI_LIKELY(aim != JDI_AIM_ALL && block.route == JDI_ROUTE_REFS && room)) {
        at.top = scan_pairs(tracer, view, at.top, words, end, aim, false);
    } else if (block.route == JDI_ROUTE_CONSERVATIVE && room && !tracer->heap->checks_words) {
        at.top = scan_pairs(tracer, view, at.top, words, end, aim, true);
    } else if (aim != JDI_AIM_ALL && block.route == JDI_ROUTE_PRECISE && room) {
        at.top = scan_precise(tracer, view, at.top, words, end, aim,
                              &tracer->space->kinds.of[block.kind]);
    } else if (aim == JDI_AIM_YOUNG && (entry & JDI_ENTRY_TAGS) == JDI_ENTRY_SLOT &&
               block_of(view, entry).kind == JD_REFS && at.top != at.ceiling) {
        uintptr_t word = jdi_take_logged_slot(tracer->space, entry - JDI_ENTRY_SLOT);
        at.top = follow(tracer, view, at.top, word, aim, false);
    } else {
        tracer->gray->top = at.top;
        jdi_scan_entry(tracer, entry);
        return (struct progress){tracer->gray->top, tracer->gray->ceiling, at.bytes};
    }
    at.bytes += bytes;
    return at;
}

JDI_ALWAYS_INLINE bool alike(jdi_block one, jdi_block other)
{
    const jdi_block fields = {.route = 0xff, .size_class = 0xff};
    return !((one.bits ^ other.bits) & fields.bits);
}

/* Follows a list from the top entry, for as long as each cell leads to just one more of its route
 * and size. Cells that were made in a row lie at even distances, which says what to prefetch.
 * Returns how many cells it scanned. */
JDI_ALWAYS_INLINE size_t scan_list(jd_tracer *tracer, struct view view, struct progress *at,
                                   enum jdi_aim aim, bool conservative)
{
    uintptr_t *const place = at->top - 1, *top, cell = *place;
    const jdi_block first = block_of(view, cell);
    const size_t bytes = (size_t)first.granules * JDI_GRANULE;
    size_t done = 0;
    if ((uintptr_t)place + bytes > (uintptr_t)at->ceiling)
        return 0;
    do {
        const uintptr_t *words = (const uintptr_t *)cell;
        top = scan_pairs(tracer, view, place, words, words + bytes / 8, aim, conservative);
        if (++done == NARROW_STEPS || top != place + 1)
            break;
        __builtin_prefetch((const void *)(*place + (*place - cell) * LIST_AHEAD));
        cell = *place;
    } while (alike(block_of(view, cell), first));
    at->top = top;
    at->bytes += done * bytes;
    return done;
}

/* Along a list there is nothing to scan while the next cell is fetched, so batches only cost time.
 * Returns how many entries it scanned. */
JDI_ALWAYS_INLINE size_t scan_narrow(jd_tracer *tracer, enum jdi_aim aim)
{
    const struct view view = view_of(tracer);
    struct progress at = {tracer->gray->top, tracer->gray->ceiling, 0};
    size_t done = 0;
    while (done < NARROW_STEPS && (size_t)(at.top - tracer->gray->floor) - 1 < NARROW) {
        uintptr_t entry = at.top[-1];
        unsigned route = entry % JDI_GRANULE ? JDI_ROUTE_NONE : block_of(view, entry).route;
        size_t cells = 0;
        if (aim != JDI_AIM_ALL && route == JDI_ROUTE_REFS)
            cells = scan_list(tracer, view, &at, aim, false);
        else if (route == JDI_ROUTE_CONSERVATIVE && !tracer->heap->checks_words)
            cells = scan_list(tracer, view, &at, aim, true);
        if (!cells) {
            at.top--;
            at = scan(tracer, view, at, entry, aim);
        }
        done += JDI_MAX(cells, 1);
    }
    tracer->gray->top = at.top;
    tracer->scanned_bytes += at.bytes;
    return done;
}

/* Out of line, so that it takes no registers from the loop over batches. */
static JDI_NOINLINE size_t drain_narrow(jd_tracer *tracer, enum jdi_aim aim)
{
    return aim == JDI_AIM_OLD     ? scan_narrow(tracer, JDI_AIM_OLD)
           : aim == JDI_AIM_YOUNG ? scan_narrow(tracer, JDI_AIM_YOUNG)
                                  : scan_narrow(tracer, JDI_AIM_ALL);
}

JDI_ALWAYS_INLINE bool lies_close(const uintptr_t *batch)
{
    return batch[0] - batch[BATCH - 1] + CLOSE_BYTES < 2 * (size_t)CLOSE_BYTES;
}

/* The objects of a scattered batch refer to scattered ones, and a scan that guesses a branch wrong
 * waits for their marks one by one. So this asks for those of each one's first words at once. */
JDI_ALWAYS_INLINE void prefetch_targets(struct view view, const uintptr_t *batch)
{
    for (size_t i = 0; i < BATCH; i++) {
        if (batch[i] % JDI_GRANULE)
            continue;
        const uintptr_t *words = (const uintptr_t *)batch[i];
        const size_t last = block_of(view, batch[i]).granules == 1 ? 1 : TARGET_WORDS - 1;
#pragma GCC unroll 4
        for (size_t j = 0; j < TARGET_WORDS; j++) {
            size_t granule = (jdi_load_word(words + (j & last)) - view.start) / JDI_GRANULE;
            __builtin_prefetch(view.marks + (granule < view.granules ? granule : 0));
        }
    }
}

/* Objects mostly refer to their neighbours, whose marks are on this line or the next. A batch that
 * lies close together was made in one go, and an object is usually made after those that it refers
 * to: so marking is on its way down. */
JDI_ALWAYS_INLINE void prefetch_neighbours(struct view view, const uintptr_t *batch)
{
    uintptr_t mark = (uintptr_t)view.marks + (batch[0] - view.start) / JDI_GRANULE;
    __builtin_prefetch((const void *)(mark - 2 * (size_t)JDI_CACHE_LINE));
    __builtin_prefetch((const void *)(mark + 2 * (size_t)JDI_CACHE_LINE));
    if (lies_close(batch))
#pragma GCC unroll 8
        for (size_t line = 0; line < BATCH / 2; line++)
            JDI_PREFETCH_FAR(batch[0] - BELOW_BYTES - line * JDI_CACHE_LINE);
}

/* Moves `count` entries from below `top` to a batch, and returns the new top. */
JDI_ALWAYS_INLINE uintptr_t *take_batch(struct view view, uintptr_t *top, uintptr_t *batch,
                                        size_t count)
{
#pragma GCC unroll 2
    for (size_t i = 0; i < count; i++) {
        batch[i] = *--top;
        __builtin_prefetch((const void *)batch[i]);
    }
    if (count == BATCH)
        prefetch_neighbours(view, batch);
    return top;
}

JDI_ALWAYS_INLINE void drain(jd_tracer *tracer, size_t limit, enum jdi_aim aim)
{
    const struct view view = view_of(tracer);
    jd_gray *gray = tracer->gray;
    uintptr_t batches[2][BATCH], *batch = batches[0], *end = batch, *next = batches[1];
    uintptr_t *top = gray->top;
    size_t budget = tracer->scanned_bytes + JDI_MAX(limit, BATCH) * 2 * ENTRY_COST;
    for (;;) {
        size_t count = JDI_MIN((size_t)(top - gray->floor), BATCH);
        if (JDI_UNLIKELY(tracer->scanned_bytes + count * ENTRY_COST >= budget))
            count = 0;
        if (JDI_UNLIKELY(count <= NARROW && batch == end)) {
            gray->top = top;
            if (count == 0 && (top != gray->floor || !jd_abi_gray_shrink(gray)))
                return;
            size_t cost = count ? drain_narrow(tracer, aim) * ENTRY_COST : 0;
            budget -= JDI_MIN(cost, budget);
            top = gray->top;
            continue;
        }
        budget -= count * ENTRY_COST;
        struct progress at = {take_batch(view, top, next, count), gray->ceiling, 0};
        if (end == batch + BATCH && !lies_close(batch))
            prefetch_targets(view, batch);
        for (const uintptr_t *entry = batch; entry < end; entry++)
            at = scan(tracer, view, at, *entry, aim);
        top = at.top;
        tracer->scanned_bytes += at.bytes;

        uintptr_t *spent = batch;
        batch = next;
        end = batch + count;
        next = spent;
    }
}

void jdi_mark_drain(jd_tracer *tracer, size_t limit)
{
    JDI_CHECK(tracer->gray && tracer->aim != JDI_AIM_VISIT);
    if (tracer->aim == JDI_AIM_ALL)
        drain(tracer, limit, JDI_AIM_ALL);
    else if (tracer->aim == JDI_AIM_YOUNG)
        drain(tracer, limit, JDI_AIM_YOUNG);
    else
        drain(tracer, limit, JDI_AIM_OLD);
}
