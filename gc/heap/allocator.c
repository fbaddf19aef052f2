/* Getting spans, and opening and closing allocation windows. */
#include "heap/allocator.h"

#include <string.h>

enum {
    WINDOW_CELLS = 64,
    MOST_SPANS = 8, /* that a cursor gets at once */
};

typedef uint64_t __attribute__((may_alias, aligned(1))) mark_word;

size_t jdi_allocator_take(struct jdi_space *space, struct jdi_allocator *allocator, size_t blocks,
                          bool sparse)
{
    struct jdi_reserve *reserve = jdi_reserve_of(allocator, sparse);
    size_t head = jdi_blockset_cut(&reserve->set, blocks);
    if (head)
        return head;
    reserve->wanted = JDI_MIN(2 * reserve->wanted + blocks, JDI_REGION_BLOCKS);
    jdi_blockset_refill(space, &reserve->set, blocks, reserve->wanted, sparse);
    return jdi_blockset_cut(&reserve->set, blocks);
}

static void free_reserve(struct jdi_space *space, struct jdi_reserve *reserve)
{
    jdi_blockset_free(space, &reserve->set);
    reserve->wanted /= 4;
}

/* A span of several blocks has a link to spare, its second block's, which leads backwards. */
static void link_back(struct jdi_space *space, size_t head, size_t previous)
{
    if (head && space->spans[head].blocks > 1)
        AO_int_store(&space->spans[head + 1].next, (unsigned)previous);
}

void jdi_allocator_remove(struct jdi_space *space, struct jdi_allocator *allocator, size_t head)
{
    size_t previous = jdi_span_next(space, head + 1), next = jdi_span_next(space, head);
    unsigned *link = allocator->spans == head ? &allocator->spans : &space->spans[previous].next;
    JDI_CHECK(*link == head);
    AO_int_store(link, (unsigned)next);
    link_back(space, next, previous);
    allocator->span_count--;
}

void jdi_allocator_add(struct jdi_space *space, struct jdi_allocator *allocator, size_t head)
{
    link_back(space, allocator->spans, head);
    jdi_span_link(space, &allocator->spans, head);
    allocator->span_count++;
}

/* Takes this block out of the reserve, if it is there. */
static bool take_block(struct jdi_blockset *reserve, size_t block)
{
    uint64_t bit = (uint64_t)1 << block % JDI_REGION_BLOCKS;
    if (block / JDI_REGION_BLOCKS != reserve->region || !(reserve->bits & bit))
        return false;
    reserve->bits ^= bit;
    return true;
}

size_t jdi_cursor_give(struct jdi_space *space, struct jdi_allocator *allocator, jd_kind kind,
                       unsigned size_class, size_t head)
{
    struct jdi_cursor *cursor = jdi_cursor_of(allocator, kind, size_class);
    const struct jdi_class *size = &space->classes[size_class];
    bool empty = !space->spans[head].old_cells;
    size_t count = 0, most = empty && size->blocks == 1 ? JDI_MAX(cursor->spans_had / 2, 1) : 1;
    do {
        if (empty)
            jdi_span_begin(space, head + count, kind, size_class);
        jdi_allocator_add(space, allocator, head + count);
    } while (++count < most && take_block(&allocator->dense.set, head + count));

    if (!cursor->span) {
        cursor->next_open = allocator->open;
        allocator->open = (uint32_t)(kind * JDI_CLASSES + size_class);
    }
    cursor->span = (uint32_t)head;
    cursor->cell_bytes = (uint16_t)size->cell_bytes;
    cursor->next_cell = 0;
    cursor->spans_left = (uint16_t)count;
    cursor->spans_had = (uint16_t)JDI_MIN(cursor->spans_had + count, 2 * (size_t)MOST_SPANS);
    return count * size->blocks;
}

/* Bit i says that cell i is old. Races by design: markers may recolour these marks meanwhile, which
 * leaves the bit that is read as it is. */
JDI_UNSANITIZED static uint64_t old_cells(const unsigned char *marks, size_t granules, size_t cells)
{
    uint64_t old = 0;
    const mark_word *words = (const mark_word *)marks;
    /* For the commonest sizes, one multiplication gathers the low bits of eight marks. */
    if (cells == WINDOW_CELLS && granules == 1) {
        for (size_t i = 0; i < 8; i++)
            old |= (words[i] & 0x0101010101010101) * 0x0102040810204080 >> 56 << 8 * i;
    } else if (cells == WINDOW_CELLS && granules == 2) {
        for (size_t i = 0; i < 16; i++)
            old |= (words[i] & 0x0001000100010001) * 0x1000200040008000 >> 60 << 4 * i;
    } else {
        for (size_t i = cells; i-- > 0;)
            old = old << 1 | (marks[i * granules] & 1);
    }
    return old;
}

/* Keeps stores into new objects off the barrier's slow path. If one survives, its span is armed
 * again. */
static void disarm(struct jdi_space *space, size_t start, size_t end)
{
    size_t first = jdi_round_up(start, JDI_ARMED_SHARE) / JDI_ARMED_SHARE;
    if (first < end / JDI_ARMED_SHARE)
        memset(space->armed + first, 0, end / JDI_ARMED_SHARE - first);
}

/* Moves the cursor past some cells, which may reach into its later spans. */
static void advance(struct jdi_cursor *cursor, uint32_t cells, uint32_t span_cells)
{
    for (cells += cursor->next_cell; cells >= span_cells; cells -= span_cells) {
        cursor->span++;
        cursor->spans_left--;
    }
    cursor->next_cell = (uint16_t)cells;
}

size_t jdi_cursor_open(struct jdi_space *space, struct jdi_cursor *cursor, jd_abi_run *run,
                       size_t most_bytes)
{
    const size_t cell_bytes = cursor->cell_bytes;
    while (cursor->spans_left) {
        const struct jdi_span *span = &space->spans[cursor->span];
        size_t start = (size_t)cursor->span * JDI_BLOCK;
        uint32_t span_cells = space->classes[jdi_block_at(space, start).size_class].cells;
        bool by_marks = span->old_cells || !run;
        bool seamless = span_cells * cell_bytes == JDI_BLOCK; /* a run can cross into the next */
        uint32_t cells = (seamless ? cursor->spans_left : 1) * span_cells - cursor->next_cell;
        if (cells * cell_bytes > most_bytes)
            cells = JDI_MAX((uint32_t)most_bytes / cursor->cell_bytes, 1);
        if (by_marks)
            cells = JDI_MIN(cells, WINDOW_CELLS);
        start += cursor->next_cell * cell_bytes;

        size_t end = start + cells * cell_bytes;
        uint64_t old = span->old_cells
                           ? old_cells(jdi_mark_at(space, start), cell_bytes / JDI_GRANULE, cells)
                           : 0;
        advance(cursor, cells, span_cells);
        jdi_space_set_watermarks(space, start, end);
        cursor->window = space->start + start;
        if (run && !old) {
            if (span->old_cells && span->armed)
                disarm(space, start, end);
            *run = (jd_abi_run){cursor->window, space->start + end};
            return end - start;
        }
        JDI_DEBUG_CHECK(cells > 0 && cells <= WINDOW_CELLS);
        cursor->holes = ~old & UINT64_MAX >> (WINDOW_CELLS - cells);
        size_t bytes = 0;
        for (uint64_t holes = cursor->holes; holes; holes &= holes - 1, bytes += cell_bytes)
            JDI_PREFETCH_TO_WRITE(cursor->window + (size_t)__builtin_ctzll(holes) * cell_bytes);
        if (bytes)
            return bytes;
    }
    return 0;
}

/* [watermark]: the cells of the last window from `unused` on were never handed out. When a
 * thread parks or detaches, others still read the watermarks, so none may dip below an object. */
static void lower_watermarks(struct jdi_space *space, const struct jdi_cursor *cursor,
                             size_t unused)
{
    size_t head = jdi_block_at(space, unused).head;
    size_t end = JDI_MAX(head + space->spans[head].blocks, cursor->span + cursor->spans_left);
    for (size_t block = jdi_round_up(unused, JDI_BLOCK) / JDI_BLOCK; block < end; block++)
        AO_short_store(&space->watermarks[block], 0);
    jdi_space_set_watermarks(space, unused, unused);
}

void jdi_allocator_close(struct jdi_space *space, struct jdi_allocator *allocator,
                         jd_abi_thread *abi)
{
    while (allocator->open) {
        jd_kind kind = allocator->open / JDI_CLASSES;
        unsigned size_class = allocator->open % JDI_CLASSES;
        struct jdi_cursor *cursor = jdi_cursor_of(allocator, kind, size_class);
        allocator->open = cursor->next_open;

        uintptr_t unused = 0;
        if (cursor->holes) {
            allocator->opened_bytes -=
                (size_t)__builtin_popcountll(cursor->holes) * cursor->cell_bytes;
            unused = jdi_cursor_pop(cursor);
        }
        if (size_class < JD_ABI_RUNS) {
            jd_abi_run *run = &abi->runs[kind][size_class];
            allocator->opened_bytes -= run->limit - run->cursor;
            if (run->cursor < run->limit)
                unused = run->cursor;
            *run = (jd_abi_run){0};
        }
        if (unused)
            lower_watermarks(space, cursor, unused - space->start);
        *cursor = (struct jdi_cursor){0};
    }
    free_reserve(space, &allocator->dense);
    free_reserve(space, &allocator->sparse);
}
