/* Free blocks: a bitmap, searched from the bottom and returned to the kernel from the top. So the
 * heap stays dense, and the blocks that are taken are mostly ones that are still resident. */
#include "heap/space.h"

#include "os/memory.h"

enum { TRIM_BLOCKS = JDI_HUGE_PAGE_BYTES / JDI_BLOCK };

static bool is_taken(const struct jdi_space *space, size_t block)
{
    return space->taken[block / 64] >> (block % 64) & 1;
}

/* The first block from `block` on that is taken (or free), or `end` if there is none before. */
static size_t next_with(const struct jdi_space *space, bool taken, size_t block, size_t end)
{
    while (block < end) {
        uint64_t bits =
            (taken ? space->taken[block / 64] : ~space->taken[block / 64]) >> block % 64;
        if (bits)
            return JDI_MIN(block + (size_t)__builtin_ctzl(bits), end);
        block += 64 - block % 64;
    }
    return end;
}

static size_t find_run(struct jdi_space *space, size_t count)
{
    size_t *search = &space->search[JDI_MIN(count, JDI_SPAN_BLOCKS)];
    size_t total = space->bytes / JDI_BLOCK;
    for (size_t first = *search;;) {
        first = next_with(space, false, first, total);
        if (first + count > total)
            return 0;
        size_t end = next_with(space, true, first, first + count);
        if (end == first + count) {
            if (count <= JDI_SPAN_BLOCKS)
                *search = first;
            return first;
        }
        first = end;
    }
}

static void flip_taken(struct jdi_space *space, size_t first, size_t count)
{
    for (size_t block = first; block < first + count; block++)
        space->taken[block / 64] ^= (uint64_t)1 << block % 64;
}

static void mark_free(struct jdi_space *space, size_t first, size_t count)
{
    flip_taken(space, first, count);
    for (size_t length = 1; length <= JDI_SPAN_BLOCKS; length++)
        space->search[length] = JDI_MIN(space->search[length], first - JDI_MIN(first, length - 1));
}

static void populate_once(AO_t *latest, unsigned char *address)
{
    AO_t page = (uintptr_t)address / JDI_HUGE_PAGE_BYTES;
    if (AO_load(latest) != page) {
        AO_store(latest, page);
        jdi_populate(address);
    }
}

/* A fault on a huge page can take milliseconds. Looking a little ahead takes the tables' faults
 * outside pauses, and at other moments than the heap's own. Those blocks may be another thread's,
 * so the kernel is asked for the pages and nothing is written. */
static void populate_tables(struct jdi_space *space, size_t block)
{
    size_t offset = block * JDI_BLOCK;
    populate_once(&space->marks_page, jdi_mark_at(space, offset + JDI_HUGE_PAGE_BYTES / 2));
    if (!space->unarmed)
        populate_once(&space->armed_page,
                      space->armed + (offset + JDI_HUGE_PAGE_BYTES / 4) / JDI_ARMED_SHARE);
}

size_t jdi_blocks_take(struct jdi_space *space, size_t count)
{
    size_t first = 0, fresh = 0;
    pthread_mutex_lock(&space->lock);
    if (AO_load(&space->used_blocks) + count <= AO_load(&space->limit_blocks))
        first = find_run(space, count);
    if (first &&
        !jdi_space_commit(space, JDI_MIN(first + count + TRIM_BLOCKS, space->bytes / JDI_BLOCK)))
        first = 0;
    if (first) {
        flip_taken(space, first, count);
        for (struct jdi_span *span = space->spans + first; span < space->spans + first + count;
             span++) {
            fresh += !span->resident;
            span->resident = true;
        }
        jdi_count(&space->used_blocks, count);
        jdi_count(&space->resident_blocks, fresh);
        AO_store(&space->frontier, JDI_MAX(AO_load(&space->frontier), first + count));
    }
    pthread_mutex_unlock(&space->lock);

    if (fresh && count <= JDI_SPAN_BLOCKS && first + TRIM_BLOCKS < space->bytes / JDI_BLOCK)
        populate_tables(space, first);

    /* Growing while free blocks are resident means that those did not fit: swap them. */
    for (size_t owed = fresh * JDI_BLOCK, trimmed; owed && (trimmed = jdi_blocks_trim(space));)
        owed -= JDI_MIN(owed, trimmed);
    AO_t peak, resident = AO_load(&space->resident_blocks);
    while ((peak = AO_load(&space->peak_resident_blocks)) < resident &&
           !AO_compare_and_swap(&space->peak_resident_blocks, peak, resident))
        continue;
    return first;
}

void jdi_blocks_free(struct jdi_space *space, size_t first, size_t count)
{
    if (count == 0)
        return;
    AO_char_store(&space->spans[first].swept, 0);
    for (size_t block = first; block < first + count; block++) {
        AO_store(&space->blocks[block], 0);
        space->spans[block].dirty = true;
    }
    pthread_mutex_lock(&space->lock);
    mark_free(space, first, count);
    space->trim_from = JDI_MAX(space->trim_from, first + count);
    jdi_count(&space->used_blocks, -count);
    pthread_mutex_unlock(&space->lock);
}

static bool can_trim(const struct jdi_space *space, size_t block)
{
    return !is_taken(space, block) && space->spans[block].resident;
}

/* The highest free resident run that stays within one huge page. */
static size_t find_trim(struct jdi_space *space, size_t *count)
{
    size_t end = space->trim_from;
    while (end > 0 && !can_trim(space, end - 1))
        end -= end % 64 == 0 && space->taken[end / 64 - 1] == UINT64_MAX ? 64 : 1;
    size_t first = end;
    while (first > 0 && can_trim(space, first - 1) && (first == end || first % TRIM_BLOCKS != 0))
        first--;
    space->trim_from = first;
    *count = end - first;
    return first;
}

size_t jdi_blocks_trim(struct jdi_space *space)
{
    size_t resident = jdi_space_resident(space);
    if (resident <= AO_load(&space->keep_bytes) || resident <= jdi_space_used(space))
        return 0;
    size_t count;
    pthread_mutex_lock(&space->lock);
    size_t first = find_trim(space, &count);
    flip_taken(space, first, count); /* ours while the lock is not held */
    jdi_count(&space->resident_blocks, -count);
    pthread_mutex_unlock(&space->lock);
    if (count == 0)
        return 0;

    JDI_DELICATE();
    size_t offset = first * JDI_BLOCK, bytes = count * JDI_BLOCK;
    bool zeroed = jdi_discard((void *)(space->start + offset), bytes);
    jdi_discard(jdi_mark_at(space, offset), bytes / JDI_GRANULE);
    jdi_discard(space->armed + offset / JDI_ARMED_SHARE, bytes / JDI_ARMED_SHARE);
    for (size_t block = first; block < first + count; block++) {
        space->spans[block].resident = false;
        space->spans[block].dirty = !zeroed;
    }
    pthread_mutex_lock(&space->lock);
    mark_free(space, first, count);
    pthread_mutex_unlock(&space->lock);
    return bytes;
}
