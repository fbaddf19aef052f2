/* Scanning any object, for any tracer: slices of big objects, logged slots, precise kinds, trace
 * functions, and what a full gray stack left behind. */
#include "collect/heap.h"

enum { LEVEL_SHIFT = 56 }; /* a slice entry covers JDI_SLICE_BYTES << (entry >> LEVEL_SHIFT) */

void jdi_shade(jd_tracer *tracer, jd_gray *gray, size_t object)
{
    struct jdi_space *space = tracer->space;
    AO_char_store(jdi_mark_at(space, object), space->colour);
    if (jdi_block_at(space, object).route != JDI_ROUTE_NONE &&
        !jd_gray_push(gray, space->start + object))
        jdi_space_flag_rescan(space, object,
                              gray == tracer->young ? JDI_RESCAN_IN_PAUSE : JDI_RESCAN_IN_MARKING);
}

JDI_ALWAYS_INLINE void reach(jd_tracer *tracer, const void *slot, uintptr_t address,
                             enum jdi_edge edge)
{
    struct jdi_space *space = tracer->space;
    size_t offset = address - space->start, object = offset & ~(size_t)(JDI_GRANULE - 1);
    if (offset >= tracer->bound)
        return;
    if (tracer->visit) {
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
    else if (edge == JDI_MAYBE && (mark || !object) && tracer->heap->dangling)
        AO_char_store(&tracer->heap->dangling[offset / JDI_GRANULE], true);
}

void jdi_reach(jd_tracer *tracer, const void *slot, uintptr_t address, enum jdi_edge edge)
{
    reach(tracer, slot, address, edge);
}

void jd_trace(jd_tracer *tracer, const void *object)
{
    reach(tracer, NULL, jdi_decode(&jdi_plain_tags, (uintptr_t)object), JDI_EXACT);
}

void jd_trace_slot(jd_tracer *tracer, const void *slot)
{
    reach(tracer, slot, jdi_decode(tracer->tags, jdi_load_word(slot)), JDI_EXACT);
}

void jd_trace_range(jd_tracer *tracer, const void *start, size_t bytes)
{
    const uintptr_t heap_start = tracer->space->start, end = (uintptr_t)start + bytes;
    const size_t bound = tracer->bound;
    for (uintptr_t slot = jdi_round_up((uintptr_t)start, 8); slot + 8 <= end; slot += 8) {
        uintptr_t word = jdi_load_word((const void *)slot);
        if (word - heap_start < bound)
            reach(tracer, (const void *)slot, word, JDI_MAYBE);
    }
}

/* Words `first` up to `end` of an object. */
static void scan_words(jd_tracer *tracer, const struct jdi_kind *kind, size_t object, size_t first,
                       size_t end)
{
    const uintptr_t *words = (const uintptr_t *)(tracer->space->start + object);
    const jd_tags tags = kind->tags;
    tracer->scanned_bytes += (end - first) * sizeof *words;
    if (kind->conservative ? kind->bitmap_words == 1 : kind == &tracer->space->kinds.of[JD_REFS])
        first += jdi_mark_array(tracer, words + first, end - first, kind->conservative);
    first = JDI_MAX(first, kind->header_words);
    unsigned bit = first ? (unsigned)(first % kind->bitmap_words) : 0;
    for (size_t i = first; i < end; i++) {
        if (kind->bitmap >> bit & 1)
            reach(tracer, words + i, jdi_decode(&tags, jdi_load_word(words + i)),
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
        size_t half = offset + ((size_t)JDI_SLICE_BYTES << level);
        uintptr_t entry = (space->start + half) | JDI_ENTRY_SLICE | level << LEVEL_SHIFT;
        if (half < end && !jd_gray_push(tracer->gray, entry))
            scan_slice(tracer, half, level);
    }
    scan_words(tracer, &space->kinds.of[block.kind], object, (offset - object) / 8,
               (JDI_MIN(offset + JDI_SLICE_BYTES, end) - object) / 8);
}

static void hold_for_pause(jd_tracer *tracer, size_t object)
{
    struct jdi_cycle *cycle = &tracer->heap->cycle;
    pthread_mutex_lock(&cycle->held_lock);
    size_t *held = jdi_vector_add(&cycle->held, sizeof *held);
    if (held)
        *held = object;
    else
        jdi_space_flag_rescan(tracer->space, object, JDI_RESCAN_IN_MARKING);
    AO_store(&cycle->needs_pause, true);
    pthread_mutex_unlock(&cycle->held_lock);
}

void jdi_scan_object(jd_tracer *tracer, size_t object)
{
    struct jdi_space *space = tracer->space;
    jdi_block block = jdi_block_at(space, object);
    const struct jdi_kind *kind = &space->kinds.of[block.kind];
    size_t bytes = jdi_cell_bytes(space, block);
    if ((block.route & JDI_ROUTE_WATCHED) && !tracer->young && !tracer->visit)
        jdi_ephemerons_wake(tracer, object);

    if (kind->layout == JDI_WORDS && (bytes <= JDI_SLICE_BYTES || tracer->visit)) {
        scan_words(tracer, kind, object, 0, bytes / 8);
    } else if (kind->layout == JDI_WORDS) {
        scan_slice(tracer, object, 64 - (size_t)__builtin_clzl((bytes - 1) / JDI_SLICE_BYTES));
    } else if (kind->layout == JDI_TRACED && kind->in_pauses && !tracer->heap->pause.active) {
        hold_for_pause(tracer, object);
    } else if (kind->layout == JDI_TRACED) {
        tracer->scanned_bytes += bytes;
        tracer->tags = &kind->tags;
        kind->trace(tracer, (void *)(space->start + object), bytes, kind->data);
        tracer->tags = &jdi_plain_tags;
    } else if (kind->layout != JDI_NO_REFERENCES) {
        jdi_weak_scan(tracer, (void *)(space->start + object),
                      kind->layout == JDI_EPHEMERON_LAYOUT);
    }
}

/* Only JD_REFS promises that the slot still holds a reference; in other kinds it may be a union. */
static void scan_logged_slot(jd_tracer *tracer, size_t offset)
{
    struct jdi_space *space = tracer->space;
    uintptr_t slot = space->start + offset, word = jdi_take_logged_slot(space, slot);
    jd_kind kind = jdi_block_at(space, offset).kind;
    reach(tracer, (const void *)slot, jdi_decode(&space->kinds.of[kind].tags, word),
          kind == JD_REFS ? JDI_EXACT : JDI_MAYBE);
}

/* A stale object may be garbage, so only its young referents count. If it shaded the old ones, a
 * dead cycle would live for as long as its page is written. */
static void scan_written(jd_tracer *tracer, size_t offset)
{
    struct jdi_space *space = tracer->space;
    jdi_block block = jdi_block_at(space, offset);
    const struct jdi_kind *kind = &space->kinds.of[block.kind];
    size_t bytes = jdi_cell_bytes(space, block), end = offset + JDI_SLICE_BYTES;
    bool marking = jdi_phase(tracer->heap) == JDI_PHASE_MARKING;
    jd_tracer young_only = *tracer;
    young_only.old = NULL;
    for (size_t cell = jdi_cell_start(space, block, offset), next; cell < end; cell = next) {
        unsigned char mark = jdi_mark(space, cell);
        next = cell + bytes;
        while (kind->bitmap_words == 1 && next < end && jdi_mark(space, next) == mark)
            next += bytes; /* every word is alike, so neighbours are scanned as one */
        if (next > offset && (mark == space->colour || (mark && marking)))
            scan_words(mark == space->colour ? tracer : &young_only, kind, cell,
                       (JDI_MAX(cell, offset) - cell) / 8, (JDI_MIN(next, end) - cell) / 8);
    }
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
    case JDI_ENTRY_WRITTEN:
        scan_written(tracer, offset);
        break;
    default:
        reach(tracer, NULL, address, JDI_EXACT);
    }
}

static void push_or_scan(jd_tracer *tracer, uintptr_t entry)
{
    if (!jd_gray_push(tracer->gray, entry))
        jdi_scan_entry(tracer, entry);
}

void jdi_push_written(jd_tracer *tracer, size_t offset)
{
    push_or_scan(tracer, (tracer->space->start + offset) | JDI_ENTRY_WRITTEN);
}

bool jdi_rescan_one(jd_tracer *tracer, unsigned when, size_t *cursor)
{
    struct jdi_space *space = tracer->space;
    size_t frontier = AO_load(&space->frontier);
    while (*cursor == 0 || !AO_char_load(&space->spans[*cursor].rescan[when])) {
        if (*cursor == 0 && !AO_compare_and_swap(&space->rescans[when], true, false))
            return false;
        *cursor = *cursor + 1 < frontier ? *cursor + 1 : 0;
    }
    AO_char_store(&space->spans[*cursor].rescan[when], false);

    /* A pause looks at stale objects too: a log may have had no room for one of their slots. */
    bool stale_too = when == JDI_RESCAN_IN_PAUSE && jdi_phase(tracer->heap) == JDI_PHASE_MARKING;
    size_t cell = *cursor * JDI_BLOCK;
    jdi_block block = jdi_block_at(space, cell);
    if (when == JDI_RESCAN_IN_PAUSE)
        jdi_span_rearm(space, *cursor);
    for (size_t left = jdi_span_cells(space, block); left > 0; left--) {
        if (jdi_mark(space, cell) == space->colour || (stale_too && jdi_mark(space, cell)))
            push_or_scan(tracer, space->start + cell);
        cell += jdi_cell_bytes(space, block);
    }
    return true;
}
