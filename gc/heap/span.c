/* Spans, from allocation to sweeping. Sweeping reads marks, never objects. */
#include "heap/span.h"

#include <string.h>

#include "os/memory.h"

enum {
    REUSE_SHARE = 8,          /* a span with less than this share free is not worth a visit */
    SPARSE_GRANULES = 48,     /* from here on, one mark for each cell beats a vector at a time */
    DISCARD_BYTES = 16 << 20, /* from here on, fresh pages beat clearing the old ones at once */
};

typedef unsigned char __attribute__((vector_size(16), may_alias)) mark_vector;

static void push(struct jdi_space *space, unsigned *stack, size_t head)
{
    unsigned top;
    do {
        top = AO_int_load(stack);
        AO_int_store(&space->spans[head].next, top);
        JDI_DELICATE();
    } while (!AO_int_compare_and_swap_release(stack, top, (unsigned)head)); /* pairs with pop */
}

static size_t pop(struct jdi_space *space, unsigned *stack)
{
    unsigned top;
    do
        top = AO_int_load_acquire(stack);
    while (top && !AO_int_compare_and_swap(stack, top, AO_int_load(&space->spans[top].next)));
    return top;
}

size_t jdi_span_blocks(const struct jdi_space *space, unsigned size_class, size_t bytes)
{
    return size_class == JDI_LARGE ? jdi_round_up(bytes, JDI_BLOCK) / JDI_BLOCK
                                   : space->classes[size_class].blocks;
}

static size_t span_blocks(const struct jdi_space *space, jdi_block block)
{
    return jdi_span_blocks(space, block.size_class, jdi_cell_bytes(space, block));
}

static bool has_references(const struct jdi_space *space, jd_kind kind)
{
    return space->kinds.of[kind].layout != JDI_NO_REFERENCES;
}

static void set_armed(struct jdi_space *space, size_t head, size_t blocks, bool armed)
{
    size_t block_bytes = JDI_BLOCK / JDI_ARMED_SHARE;
    for (size_t block = head; !space->unarmed && block < head + blocks; block++) {
        if (armed || space->spans[block].armed)
            memset(space->armed + block * block_bytes, armed ? 0xff : 0, block_bytes);
        space->spans[block].armed = armed;
    }
}

void jdi_span_rearm(struct jdi_space *space, size_t head)
{
    set_armed(space, head, span_blocks(space, jdi_block_at(space, head * JDI_BLOCK)), true);
}

static unsigned route_of(const struct jdi_space *space, jd_kind kind, unsigned size_class)
{
    if (!has_references(space, kind))
        return JDI_ROUTE_NONE;
    const struct jdi_kind *layout = &space->kinds.of[kind];
    if (size_class < JD_ABI_RUNS && layout->conservative && layout->bitmap_words == 1)
        return JDI_ROUTE_CONSERVATIVE;
    if (size_class < 64 / 2 && layout->first_words) /* as far as that has bits */
        return JDI_ROUTE_PRECISE;
    return size_class < JD_ABI_RUNS && kind == JD_REFS ? JDI_ROUTE_REFS : JDI_ROUTE_GENERAL;
}

static void describe(struct jdi_space *space, size_t head, jd_kind kind, unsigned size_class)
{
    jdi_block block = {.route = route_of(space, kind, size_class),
                       .kind = kind,
                       .size_class = size_class,
                       .granules = space->classes[size_class].cell_bytes / JDI_GRANULE,
                       .head = head};
    for (size_t i = 0, count = span_blocks(space, block); i < count; i++)
        AO_store_release(&space->blocks[head + i], block.bits); /* pairs with jdi_space_find */
    JDI_DELICATE();
    /* Relaxed: a sweeper only needs to see that this is not the previous epoch. */
    AO_char_store(&space->spans[head].swept, space->sweep_epoch);
}

static size_t begin_span(struct jdi_space *space, size_t head, jd_kind kind, unsigned size_class)
{
    if (head) {
        set_armed(space, head, space->classes[size_class].blocks, false);
        describe(space, head, kind, size_class);
    }
    return head;
}

size_t jdi_span_reuse(struct jdi_space *space, jd_kind kind, unsigned size_class)
{
    size_t head = pop(space, &space->partial[kind][size_class]);
    if (head)
        return head;
    head = pop(space, &space->ready[space->classes[size_class].blocks]);
    return begin_span(space, head, kind, size_class);
}

size_t jdi_span_new(struct jdi_space *space, jd_kind kind, unsigned size_class)
{
    size_t head = jdi_blocks_take(space, space->classes[size_class].blocks);
    return begin_span(space, head, kind, size_class);
}

size_t jdi_large_take(struct jdi_space *space, jd_kind kind, size_t bytes)
{
    size_t blocks = jdi_span_blocks(space, JDI_LARGE, bytes);
    size_t head = jdi_blocks_take(space, blocks);
    if (!head || kind == JD_DATA)
        return head;
    char *object = (char *)space->start + head * JDI_BLOCK;
    if (bytes < DISCARD_BYTES || !jdi_discard(object, blocks * JDI_BLOCK))
        for (size_t i = 0; i < blocks; i++)
            if (space->spans[head + i].dirty)
                memset(object + i * JDI_BLOCK, 0, JDI_BLOCK);
    set_armed(space, head, blocks, has_references(space, kind));
    return head;
}

void jdi_large_publish(struct jdi_space *space, size_t head, jd_kind kind, size_t bytes)
{
    struct jdi_span *span = &space->spans[head];
    span->large_bytes = jdi_round_up(bytes, JDI_GRANULE);
    describe(space, head, kind, JDI_LARGE);
    if (has_references(space, kind)) {
        span->old_cells = 1;
        AO_fetch_and_add(&space->old_bytes, span->large_bytes);
        AO_char_store_release(jdi_mark_at(space, head * JDI_BLOCK), space->colour);
    } else {
        AO_store(&span->watermark, head * JDI_BLOCK + 1);
    }
}

void jdi_large_free(struct jdi_space *space, size_t head)
{
    struct jdi_span *span = &space->spans[head];
    AO_fetch_and_add(&space->old_bytes, -span->large_bytes * span->old_cells);
    span->old_cells = 0;
    AO_store(&span->watermark, 0);
    AO_char_store(jdi_mark_at(space, head * JDI_BLOCK), 0);
    jdi_blocks_free(space, head, span_blocks(space, jdi_block_at(space, head * JDI_BLOCK)));
}

void jdi_spans_free_ready(struct jdi_space *space)
{
    for (size_t blocks = 1, head; blocks <= JDI_SPAN_BLOCKS; blocks++)
        while ((head = pop(space, &space->ready[blocks])))
            jdi_blocks_free(space, head, blocks);
}

/* Counts the marks of a span. With `sweeping`, first clears those that are not `colour`.
 * Races by design: the barrier and weak reads look at marks meanwhile, and a live one is only ever
 * overwritten with itself. */
JDI_UNSANITIZED static unsigned count_marks(unsigned char *marks, size_t blocks, bool sweeping,
                                            unsigned char colour)
{
    unsigned total = 0;
    for (mark_vector *vector = (mark_vector *)marks; blocks > 0; blocks--) {
        mark_vector counts = {0}; /* a block's 128 vectors cannot overflow a lane */
        mark_vector *end = vector + JDI_BLOCK_GRANULES / sizeof *vector;
        if (sweeping) {
#pragma GCC unroll 4
            for (; vector < end; vector++)
                counts += (*vector &= (mark_vector)(*vector == colour)) & 1;
        } else {
#pragma GCC unroll 4
            for (; vector < end; vector++)
                counts += *vector & 1;
        }
        for (size_t lane = 0; lane < sizeof counts; lane++)
            total += counts[lane];
    }
    return total;
}

static unsigned count_old(struct jdi_space *space, jdi_block block, bool sweeping)
{
    unsigned char *marks = jdi_mark_at(space, (size_t)block.head * JDI_BLOCK);
    if (block.granules && block.granules < SPARSE_GRANULES)
        return count_marks(marks, span_blocks(space, block), sweeping, space->colour);

    const unsigned char dead = sweeping ? jdi_stale(space) : JDI_COLOUR_FLIP; /* no mark is that */
    unsigned total = 0;
    for (size_t left = jdi_span_cells(space, block); left > 0; left--, marks += block.granules) {
        if (AO_char_load(marks) == dead)
            AO_char_store(marks, 0);
        total += AO_char_load(marks) & 1;
    }
    return total;
}

bool jdi_span_reusable(const struct jdi_space *space, jdi_block block)
{
    unsigned cells = space->classes[block.size_class].cells;
    return block.granules && (cells - space->spans[block.head].old_cells) * REUSE_SHARE >= cells;
}

static void offer_if_partial(struct jdi_space *space, jdi_block block)
{
    if (jdi_span_reusable(space, block))
        push(space, &space->partial[block.kind][block.size_class], block.head);
}

void jdi_spans_promote_all(struct jdi_space *space)
{
    const unsigned char colour = space->colour;
    for (size_t head = 1; head < AO_load(&space->frontier); head++) {
        size_t end = AO_load(&space->spans[head].watermark);
        size_t step = end ? jdi_cell_bytes(space, jdi_block_at(space, head * JDI_BLOCK)) : 1;
        unsigned char *marks = space->marks;
        for (size_t cell = head * JDI_BLOCK; cell < end; cell += step)
            marks[cell / JDI_GRANULE] = colour; /* spans are swept before they are allocated in */
    }
}

size_t jdi_spans_settle(struct jdi_space *space, unsigned list)
{
    size_t promoted = 0;
    while (list) {
        jdi_block block = jdi_block_at(space, (size_t)list * JDI_BLOCK);
        struct jdi_span *span = &space->spans[list];
        list = AO_int_load(&span->next);
        unsigned old_cells = count_old(space, block, false);
        promoted += (old_cells - span->old_cells) * jdi_cell_bytes(space, block);
        if (old_cells > span->old_cells && has_references(space, block.kind))
            set_armed(space, block.head, span_blocks(space, block), true);
        span->old_cells = (unsigned short)old_cells;
        AO_store(&span->watermark, 0);

        if (old_cells) {
            offer_if_partial(space, block);
        } else if (block.granules) {
            AO_char_store(&span->swept, 0);
            push(space, &space->ready[span_blocks(space, block)], block.head);
        } else {
            jdi_blocks_free(space, block.head, span_blocks(space, block));
        }
    }
    AO_fetch_and_add(&space->old_bytes, promoted);
    return promoted;
}

void jdi_spans_begin_sweep(struct jdi_space *space)
{
    memset(space->partial, 0, AO_load(&space->kinds.count) * sizeof *space->partial);
    space->sweep_epoch ^= JDI_COLOUR_FLIP;
}

size_t jdi_spans_sweep(struct jdi_space *space, size_t first, size_t end)
{
    size_t died = 0, run = 0, run_end = 0; /* neighbours are freed together, under one lock */
    for (size_t head = first; head < end; head++) {
        struct jdi_span *span = &space->spans[head];
        if (AO_char_load(&span->swept) != (space->sweep_epoch ^ JDI_COLOUR_FLIP))
            continue;
        jdi_block block = jdi_block_at(space, head * JDI_BLOCK);
        unsigned old_cells = count_old(space, block, true);
        died += (span->old_cells - old_cells) * jdi_cell_bytes(space, block);
        span->old_cells = (unsigned short)old_cells;
        if (old_cells) {
            AO_char_store(&span->swept, space->sweep_epoch);
            offer_if_partial(space, block);
        } else {
            AO_char_store(&span->swept, 0);
            if (head != run_end) {
                jdi_blocks_free(space, run, run_end - run);
                run = head;
            }
            run_end = head + span_blocks(space, block);
        }
    }
    jdi_blocks_free(space, run, run_end - run);
    AO_fetch_and_add(&space->old_bytes, -died);
    return died;
}
