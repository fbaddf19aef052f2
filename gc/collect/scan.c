/* Scanning any object, for any tracer: slices of big objects, logged slots, precise kinds, trace
 * functions, roots, and what a full gray stack left behind. */
#include "collect/cycle.h"
#include "collect/longtrace.h"
#include "collect/pause.h"
#include "collect/weak.h"
#include "mutator/log.h"
#include "os/poison.h"

enum {
    SLICE_BYTES = 4096,
    ROOT_PIECE_BYTES = 32768,
    /* The top byte of an entry: a slice covers SLICE_BYTES << that; a piece of roots has none. */
    LEVEL_SHIFT = 56,
    GROUP_BYTES = 128,
    DENSE_WORDS = 32, /* that are followed at once, from a group that leads into the heap */
    RESCAN_SPANS = 16,
};

void jdi_shade(jd_tracer *tracer, jd_gray *gray, size_t object)
{
    struct jdi_space *space = tracer->space;
    AO_char_store(jdi_mark_at(space, object), space->colour);
    jdi_block block = jdi_block_at(space, object);
    if (block.route == JDI_ROUTE_NONE)
        tracer->leaf_bytes += jdi_cell_bytes(space, block);
    else if (!jd_gray_push(gray, space->start + object))
        jdi_space_flag_rescan(space, object,
                              gray == tracer->young ? JDI_RESCAN_IN_PAUSE : JDI_RESCAN_IN_MARKING);
}

static void note_dangling(const jd_tracer *tracer, size_t offset)
{
    if (tracer->heap->dangling)
        AO_char_store(&tracer->heap->dangling[offset / JDI_GRANULE], true);
}

JDI_ALWAYS_INLINE void reach(jd_tracer *tracer, const void *slot, uintptr_t address,
                             enum jdi_edge edge)
{
    struct jdi_space *space = tracer->space;
    size_t offset = address - space->start, object = offset & ~(size_t)(JDI_GRANULE - 1);
    if (offset >= tracer->bound) {
        if (edge == JDI_MAYBE && offset < space->bytes)
            note_dangling(tracer, offset);
        return;
    }
    if (tracer->aim == JDI_AIM_VISIT) {
        if (jdi_space_contains(space, address))
            tracer->visit(tracer, slot, address, edge);
        return;
    }
    unsigned char mark = jdi_mark(space, object);
    if (mark == 0 && edge == JDI_MAYBE) {
        object = jdi_space_find(space, address);
        mark = jdi_mark(space, object);
    }
    if (mark == space->colour)
        return;
    jd_gray *gray = mark ? tracer->old : tracer->young;
    if (object && gray)
        jdi_shade(tracer, gray, object);
    else if (edge == JDI_MAYBE && (mark || !object))
        note_dangling(tracer, offset);
}

void jdi_reach(jd_tracer *tracer, const void *slot, uintptr_t address, enum jdi_edge edge)
{
    reach(tracer, slot, address, edge);
}

/* For a word that the program may never have set, such as padding. */
static uintptr_t load_any_word(const jd_tracer *tracer, const void *slot)
{
    uintptr_t word = jdi_load_word(slot);
    return JDI_UNLIKELY(tracer->heap->under_valgrind) ? jdi_as_initialised(word) : word;
}

JDI_ALWAYS_INLINE void count_calls(jd_tracer *tracer, size_t count)
{
    if (JDI_UNLIKELY((tracer->calls += count) >= tracer->next_check))
        jdi_long_trace_check(tracer);
}

void jd_trace(jd_tracer *tracer, const void *object)
{
    count_calls(tracer, 1);
    reach(tracer, NULL, jdi_decode(&jdi_plain_tags, (uintptr_t)object), JDI_EXACT);
}

void jd_trace_slot(jd_tracer *tracer, const void *slot)
{
    count_calls(tracer, 1);
    reach(tracer, slot, jdi_decode(tracer->tags, jdi_load_word(slot)), JDI_EXACT);
}

/* Most words of large roots lead nowhere, so they are ruled out a vector at a time: an offset lies
 * below the bound if it is not negative and their difference is. Races as jdi_load_word does. */
JDI_UNSANITIZED static inline bool group_points_within(uintptr_t group, uint64_t mask,
                                                       uint64_t start, uint64_t bound)
{
    typedef uint64_t __attribute__((vector_size(16), may_alias, aligned(8))) pair;
    pair signs = {0};
    __builtin_prefetch((const char *)group + 1024);
    __builtin_prefetch((const char *)group + 1024 + JDI_CACHE_LINE);
#pragma GCC unroll 8
    for (size_t i = 0; i < GROUP_BYTES / sizeof signs; i++) {
        pair offsets = (((const pair *)group)[i] & mask) - start;
        signs |= (offsets - bound) & ~offsets;
    }
    return (signs[0] | signs[1]) >> 63;
}

/* jdi_mark_array ignores young objects when it marks for a cycle. Nor does it add to `leaf_bytes`,
 * which the pacer needs of whatever is revived. */
static bool can_use_array_loop(const jd_tracer *tracer)
{
    bool revives = jdi_phase(tracer->heap) == JDI_PHASE_CLEARING ||
                   (tracer->in_pause && tracer->heap->pause->marked);
    return !revives && !(tracer->aim == JDI_AIM_OLD && tracer->young);
}

/* A word counts without the high bits that any kind uses for tags, so boxed values are roots too.
 */
static void trace_words(jd_tracer *tracer, uintptr_t start, uintptr_t end)
{
    const struct jdi_space *space = tracer->space;
    const uintptr_t heap_start = space->start;
    const uintptr_t address_bits = UINTPTR_MAX >> __builtin_clzll(heap_start + space->bytes);
    const uintptr_t mask = address_bits | ~AO_load(&space->kinds.tag_bits);
    const size_t bound = tracer->heap->dangling ? space->bytes : tracer->bound;
    const bool like_array = mask == UINTPTR_MAX && can_use_array_loop(tracer);
    count_calls(tracer, (end - start) / 8);
    uintptr_t slot = start;
    for (; JDI_UNLIKELY(tracer->heap->under_valgrind) && slot + 8 <= end; slot += 8)
        jdi_reach(tracer, (const void *)slot, load_any_word(tracer, (const void *)slot) & mask,
                  JDI_MAYBE);
    while (slot + 8 <= end) {
        while (slot + GROUP_BYTES <= end && !group_points_within(slot, mask, heap_start, bound))
            slot += GROUP_BYTES;
        const uintptr_t stop = JDI_MIN(slot + GROUP_BYTES, end);
        if (like_array)
            slot += 8 * jdi_mark_array(tracer, (const uintptr_t *)slot,
                                       JDI_MIN((end - slot) / 8, DENSE_WORDS), true);
        for (; slot + 8 <= stop; slot += 8) {
            uintptr_t word = jdi_load_word((const void *)slot) & mask;
            if (word - heap_start < bound)
                reach(tracer, (const void *)slot, word, JDI_MAYBE);
        }
    }
}

void jd_trace_range(jd_tracer *tracer, const void *start, size_t bytes)
{
    uintptr_t end = (uintptr_t)start + bytes;
    for (uintptr_t at = jdi_round_up((uintptr_t)start, 8); at < end; at += ROOT_PIECE_BYTES)
        trace_words(tracer, at, JDI_MIN(at + ROOT_PIECE_BYTES, end));
}

void jdi_trace_roots(jd_tracer *tracer, const void *start, size_t bytes)
{
    uintptr_t piece = jdi_round_up((uintptr_t)start, 8), end = (uintptr_t)start + bytes;
    tracer->root_bytes += bytes;
    while (tracer->aim != JDI_AIM_VISIT && piece + ROOT_PIECE_BYTES <= end &&
           piece >> LEVEL_SHIFT == 0 && jd_gray_push(tracer->gray, piece | JDI_ENTRY_ROOTS))
        piece += ROOT_PIECE_BYTES;
    if (piece < end)
        jd_trace_range(tracer, (const void *)piece, end - piece);
}

static void scan_root_piece(jd_tracer *tracer, uintptr_t piece)
{
    uint64_t start = jdi_now();
    jd_trace_range(tracer, (const void *)piece, ROOT_PIECE_BYTES);
    tracer->scanned_bytes +=
        ROOT_PIECE_BYTES / 8; /* so that a slice takes few, and shares the rest */
    tracer->root_ns += jdi_now() - start;
}

void jdi_scan_words(jd_tracer *tracer, const struct jdi_kind *kind, size_t object, size_t first,
                    size_t end)
{
    const uintptr_t *words = (const uintptr_t *)(tracer->space->start + object);
    const jd_tags tags = kind->tags;
    tracer->scanned_bytes += (end - first) * sizeof *words;
    if (kind->conservative ? kind->bitmap_words == 1 : kind == &tracer->space->kinds.of[JD_REFS])
        first += jdi_mark_array(tracer, words + first, end - first, kind->conservative);
    for (size_t i = first; i < JDI_MIN(end, 64) && kind->header_bitmap >> i; i++)
        if (kind->header_bitmap >> i & 1)
            reach(tracer, words + i, jdi_decode(&jdi_plain_tags, jdi_load_word(words + i)),
                  JDI_EXACT);
    first = JDI_MAX(first, kind->header_words);
    unsigned bit = first ? (unsigned)(first % kind->bitmap_words) : 0;
    for (size_t i = first; i < end; i++) {
        if (kind->bitmap >> bit & 1)
            reach(tracer, words + i, jdi_decode(&tags, load_any_word(tracer, words + i)),
                  kind->conservative ? JDI_MAYBE : JDI_EXACT);
        bit = bit + 1 == kind->bitmap_words ? 0 : bit + 1;
    }
}

/* Halves the slice until it is small, and leaves the other halves for whoever comes. */
static void scan_slice(jd_tracer *tracer, size_t offset, size_t level)
{
    struct jdi_space *space = tracer->space;
    jdi_block block = jdi_block_at(space, offset);
    size_t object = jdi_cell_start(space, block, offset),
           end = object + jdi_cell_bytes(space, block);
    while (level-- > 0) {
        size_t half = offset + ((size_t)SLICE_BYTES << level);
        uintptr_t entry = (space->start + half) | JDI_ENTRY_SLICE | level << LEVEL_SHIFT;
        if (half < end && !jd_gray_push(tracer->gray, entry))
            scan_slice(tracer, half, level);
    }
    jdi_scan_words(tracer, &space->kinds.of[block.kind], object, (offset - object) / 8,
                   (JDI_MIN(offset + SLICE_BYTES, end) - object) / 8);
}

void jdi_scan_object(jd_tracer *tracer, size_t object)
{
    struct jdi_space *space = tracer->space;
    jdi_block block = jdi_block_at(space, object);
    const struct jdi_kind *kind = &space->kinds.of[block.kind];
    size_t bytes = jdi_cell_bytes(space, block);
    bool visiting = tracer->aim == JDI_AIM_VISIT;
    if ((block.route & JDI_ROUTE_WATCHED) && tracer->aim == JDI_AIM_OLD)
        jdi_ephemerons_wake(tracer, object);
    if ((block.route & JDI_ROUTE_UNREACHED) && !visiting) {
        block.route &= ~JDI_ROUTE_UNREACHED; /* nothing else changes a young block's word */
        AO_store(&space->blocks[block.head], block.bits);
    }

    if (kind->layout == JDI_WORDS && (bytes <= SLICE_BYTES || visiting)) {
        jdi_scan_words(tracer, kind, object, 0, bytes / 8);
    } else if (kind->layout == JDI_WORDS) {
        scan_slice(tracer, object, 64 - (size_t)__builtin_clzll((bytes - 1) / SLICE_BYTES));
    } else if (kind->layout == JDI_TRACED && kind->in_pauses && !tracer->in_pause) {
        jdi_cycle_hold(tracer->heap, object);
    } else if (kind->layout == JDI_TRACED) {
        jdi_long_trace_call(tracer, kind, object, bytes);
    } else if (kind->layout == JDI_WEAK_LAYOUT) { /* only a visitor cares for their keys */
        for (size_t at = object; visiting && at < object + bytes; at += JDI_GRANULE)
            jdi_weak_scan(tracer, (void *)(space->start + at), false);
    } else if (kind->layout == JDI_EPHEMERON_LAYOUT) {
        jdi_weak_scan(tracer, (void *)(space->start + object), true);
    }
}

/* Only JD_REFS promises that the slot still holds a reference; in other kinds it may be a union.
 * In a traced or a mixed kind, the tags may apply to it, or it is a plain pointer. */
static void scan_logged_slot(jd_tracer *tracer, size_t offset)
{
    struct jdi_space *space = tracer->space;
    uintptr_t slot = space->start + offset, word = jdi_take_logged_slot(space, slot);
    jd_kind number = jdi_block_at(space, offset).kind;
    const struct jdi_kind *kind = &space->kinds.of[number];
    uintptr_t address = jdi_decode(&kind->tags, word);
    reach(tracer, (const void *)slot, address, number == JD_REFS ? JDI_EXACT : JDI_MAYBE);
    if ((kind->layout == JDI_TRACED || kind->header_bitmap) && address != word)
        reach(tracer, (const void *)slot, word, JDI_MAYBE);
}

void jdi_scan_entry(jd_tracer *tracer, uintptr_t entry)
{
    uintptr_t address = entry & (((uintptr_t)1 << LEVEL_SHIFT) - 1 - JDI_ENTRY_TAGS);
    size_t offset = address - tracer->space->start;
    switch (entry & JDI_ENTRY_TAGS) {
    case JDI_ENTRY_OBJECT:
        jdi_scan_object(tracer, offset);
        break;
    case JDI_ENTRY_SLICE:
        scan_slice(tracer, offset, entry >> LEVEL_SHIFT);
        break;
    case JDI_ENTRY_SLOT:
        scan_logged_slot(tracer, offset);
        break;
    case JDI_ENTRY_VALUE:
        jdi_reach(tracer, NULL, address, JDI_MAYBE);
        break;
    default:
        JDI_CHECK((entry & JDI_ENTRY_TAGS) == JDI_ENTRY_ROOTS);
        scan_root_piece(tracer, address);
    }
}

void jdi_push_or_scan(jd_tracer *tracer, uintptr_t entry)
{
    if (!jd_gray_push(tracer->gray, entry))
        jdi_scan_entry(tracer, entry);
}

static void rescan(jd_tracer *tracer, unsigned when, size_t head)
{
    struct jdi_space *space = tracer->space;
    /* A pause looks at stale objects too: a log may have had no room for one of their slots. */
    bool stale_too = when == JDI_RESCAN_IN_PAUSE && space->marking;
    size_t cell = head * JDI_BLOCK;
    jdi_block block = jdi_block_at(space, cell);
    if (when == JDI_RESCAN_IN_PAUSE && block.bits)
        jdi_span_rearm(space, head);
    for (size_t left = block.bits ? jdi_span_cells(space, block) : 0; left > 0; left--) {
        if (jdi_mark(space, cell) == space->colour || (stale_too && jdi_mark(space, cell)))
            jdi_push_or_scan(tracer, space->start + cell);
        cell += jdi_cell_bytes(space, block);
    }
}

bool jdi_rescan_some(jd_tracer *tracer, unsigned when, size_t *cursor)
{
    struct jdi_space *space = tracer->space;
    size_t frontier = AO_load_acquire(&space->frontier), found = 0;
    if (*cursor == 0 && !AO_compare_and_swap(&space->rescans[when], true, false))
        return false;
    do {
        if (AO_char_load(&space->spans[*cursor].rescan[when])) {
            AO_char_store(&space->spans[*cursor].rescan[when], false);
            rescan(tracer, when, *cursor);
            found++;
        }
        *cursor = *cursor + 1 < frontier ? *cursor + 1 : 0;
    } while (*cursor && found < RESCAN_SPANS);
    return true;
}
