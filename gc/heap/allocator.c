/* Opening and closing allocation windows. */
#include "heap/allocator.h"

#include <string.h>

enum { WINDOW_CELLS = 64, MARK_LINE_BYTES = JDI_CACHE_LINE * JDI_GRANULE };

typedef uint64_t __attribute__((may_alias, aligned(1))) mark_word;

void jdi_cursor_give(struct jdi_space *space, struct jdi_allocator *allocator,
                     struct jdi_cursor *cursor, size_t head)
{
    jdi_span_link(space, &allocator->spans, head);
    allocator->span_count++;
    jdi_block block = jdi_block_at(space, head * JDI_BLOCK);
    if (!cursor->span) {
        cursor->next_open = allocator->open;
        allocator->open = (uint32_t)(block.kind * JDI_CLASSES + block.size_class);
    }
    cursor->span = (uint32_t)head;
    cursor->next_cell = 0;
    cursor->cell_bytes = (uint32_t)jdi_cell_bytes(space, block);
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

size_t jdi_cursor_open(struct jdi_space *space, struct jdi_cursor *cursor, jd_abi_run *run,
                       size_t most_bytes)
{
    if (!cursor->span)
        return 0;
    struct jdi_span *span = &space->spans[cursor->span];
    size_t start = (size_t)cursor->span * JDI_BLOCK, cell_bytes = cursor->cell_bytes;
    size_t total = space->classes[jdi_block_at(space, start).size_class].cells;
    size_t most = JDI_MAX((uint32_t)most_bytes / cursor->cell_bytes, 1);
    bool by_marks = span->old_cells || !run;

    while (cursor->next_cell < total) {
        size_t offset = start + cursor->next_cell * cell_bytes;
        size_t cells =
            JDI_MIN(total - cursor->next_cell, by_marks ? JDI_MIN(most, WINDOW_CELLS) : most);
        uint64_t old =
            by_marks ? old_cells(jdi_mark_at(space, offset), cell_bytes / JDI_GRANULE, cells) : 0;
        cursor->next_cell += (uint32_t)cells;
        AO_store(&span->watermark, offset + cells * cell_bytes);
        cursor->window = space->start + offset;
        /* The barrier and the next pause read these marks. */
        for (size_t ahead = 0; !by_marks && ahead < cells * cell_bytes; ahead += MARK_LINE_BYTES)
            __builtin_prefetch(jdi_mark_at(space, offset + ahead));
        if (run && !old) {
            if (span->old_cells && span->armed)
                disarm(space, offset, offset + cells * cell_bytes);
            *run = (jd_abi_run){cursor->window, cursor->window + cells * cell_bytes};
            return cells * cell_bytes;
        }
        JDI_DEBUG_CHECK(cells > 0 && cells <= WINDOW_CELLS);
        cursor->holes = ~old & UINT64_MAX >> (WINDOW_CELLS - cells);
        if (cursor->holes)
            return (size_t)__builtin_popcountl(cursor->holes) * cell_bytes;
    }
    return 0;
}

void jdi_allocator_close(struct jdi_space *space, struct jdi_allocator *allocator,
                         jd_abi_thread *abi)
{
    while (allocator->open) {
        jd_kind kind = allocator->open / JDI_CLASSES;
        unsigned size_class = allocator->open % JDI_CLASSES;
        struct jdi_cursor *cursor = jdi_cursor_of(allocator, kind, size_class);
        allocator->open = cursor->next_open;

        uintptr_t first_unused = 0;
        if (cursor->holes) {
            allocator->opened_bytes -=
                (size_t)__builtin_popcountl(cursor->holes) * cursor->cell_bytes;
            first_unused = jdi_cursor_pop(cursor);
        }
        if (size_class < JD_ABI_RUNS) {
            jd_abi_run *run = &abi->runs[kind][size_class];
            allocator->opened_bytes -= run->limit - run->cursor;
            if (run->cursor < run->limit)
                first_unused = run->cursor;
            *run = (jd_abi_run){0};
        }
        if (first_unused)
            AO_store(&space->spans[cursor->span].watermark, first_unused - space->start);
        *cursor = (struct jdi_cursor){0};
    }
}
