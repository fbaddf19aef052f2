/* Spans, from allocation to sweeping. Sweeping reads marks, never objects. */
#include "heap/span.h"

#include <string.h>

#include "heap/poison.h"
#include "os/memory.h"
#include "os/poison.h"
#include "os/window.h"

enum {
    REUSE_SHARE = 5,        /* a span with less than this share free is not worth its misses */
    SPARSE_GRANULES = 16,   /* from here on, one mark for each cell beats a vector at a time */
    BLIND_BLOCKS = 16,      /* that are cleared without a look, from one that was written */
    DISCARD_BLOCKS = 4096,  /* from here on, fresh pages beat clearing the old ones at once */
    OWN_HUGE_BLOCKS = 1024, /* from here on, an object may get huge pages as it touches them */
};

typedef unsigned char __attribute__((vector_size(16), may_alias)) mark_vector;
typedef uint64_t __attribute__((vector_size(16), may_alias)) word_vector;

enum { CHAINS = 64 }; /* that a sweep gathers at once, since it meets the sizes in any order */

/* Spans of one kind and size on their way to its stack, which all threads share. */
struct chain {
    unsigned *stack;
    unsigned first, last;
};

static void offer_chain(struct jdi_space *space, struct chain *chain)
{
    if (!chain->stack)
        return;
    unsigned top;
    do {
        top = AO_int_load(chain->stack);
        AO_int_store(&space->spans[chain->last].next, top);
        JDI_DELICATE();
        /* Release: pairs with the acquire in jdi_span_reuse. */
    } while (!AO_int_compare_and_swap_release(chain->stack, top, chain->first));
    chain->stack = NULL;
}

static void offer_chains(struct jdi_space *space, struct chain chains[CHAINS])
{
    for (size_t i = 0; i < CHAINS; i++)
        offer_chain(space, &chains[i]);
}

static void offer(struct jdi_space *space, struct chain chains[CHAINS], jdi_block block)
{
    unsigned *stack = &space->partial[block.kind][block.size_class];
    struct chain *chain = &chains[(block.size_class + block.kind * CHAINS / 3) % CHAINS];
    if (chain->stack == stack) {
        AO_int_store(&space->spans[block.head].next, chain->first);
        chain->first = block.head;
    } else {
        offer_chain(space, chain);
        *chain = (struct chain){stack, block.head, block.head};
    }
}

/* Spans that are reused lie all over the heap. Inline, because gcc takes a function that only
 * prefetches for one without effect, and drops the calls. */
JDI_ALWAYS_INLINE void prefetch_span(const struct jdi_space *space, size_t head, jd_kind kind)
{
    JDI_PREFETCH_TO_WRITE(&space->spans[head]);
    __builtin_prefetch(&space->blocks[head]);
    JDI_PREFETCH_TO_WRITE(&space->watermarks[head]);
    if (kind != JD_DATA)
        JDI_PREFETCH_TO_WRITE(space->armed + head * (JDI_BLOCK / JDI_ARMED_SHARE));
    for (size_t line = 0; line < JDI_BLOCK_GRANULES; line += JDI_CACHE_LINE)
        __builtin_prefetch(jdi_mark_at(space, head * JDI_BLOCK) + line);
}

size_t jdi_span_reuse(struct jdi_space *space, jd_kind kind, unsigned size_class)
{
    unsigned *stack = &space->partial[kind][size_class], top;
    size_t next = 0;
    do {
        top = AO_int_load_acquire(stack);
        next = top ? jdi_span_next(space, top) : 0;
    } while (top && !AO_int_compare_and_swap(stack, top, (unsigned)next));
    if (next)
        prefetch_span(space, next, kind);
    return top;
}

bool jdi_span_can_reuse(const struct jdi_space *space, jd_kind kind, unsigned size_class)
{
    return size_class != JDI_LARGE && AO_int_load(&space->partial[kind][size_class]);
}

static bool has_references(const struct jdi_space *space, jd_kind kind)
{
    return space->kinds.of[kind].layout != JDI_NO_REFERENCES;
}

static void set_armed(struct jdi_space *space, size_t head, size_t blocks, bool armed)
{
    enum { BYTES = JDI_BLOCK / JDI_ARMED_SHARE };
    for (size_t block = head; !space->config.unarmed && block < head + blocks; block++) {
        if (armed || space->spans[block].armed)
            memset(space->armed + block * BYTES, armed ? 0xff : 0, BYTES);
        space->spans[block].armed = armed;
    }
}

void jdi_span_rearm(struct jdi_space *space, size_t head)
{
    set_armed(space, head, space->spans[head].blocks, true);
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

static void describe(struct jdi_space *space, size_t head, size_t blocks, jd_kind kind,
                     unsigned size_class)
{
    jdi_block block = {.route = route_of(space, kind, size_class),
                       .kind = kind,
                       .size_class = size_class,
                       .granules = space->classes[size_class].cell_bytes / JDI_GRANULE,
                       .head = head};
    if (blocks == 1 && block.granules < SPARSE_GRANULES)
        block.route |= JDI_ROUTE_UNREACHED;
    space->spans[head].blocks = (unsigned)blocks;
    for (size_t i = 0; i < blocks; i++)
        AO_store_release(&space->blocks[head + i], block.bits); /* pairs with jdi_space_find */
    JDI_DELICATE();
    /* Relaxed: a sweeper only needs to see that this is not the previous epoch. */
    AO_char_store(&space->spans[head].swept, space->sweep_epoch);
}

void jdi_span_begin(struct jdi_space *space, size_t head, jd_kind kind, unsigned size_class)
{
    size_t blocks = space->classes[size_class].blocks;
    JDI_DEBUG_CHECK(!space->spans[head].old_cells && !AO_load(&space->spans[head].finalizers));
    set_armed(space, head, blocks, false);
    describe(space, head, blocks, kind, size_class);
}

static void allow_own_huge_pages(struct jdi_space *space, size_t head, size_t blocks, jd_kind kind,
                                 bool allowed)
{
    enum jdi_huge_pages wish = space->config.huge_pages;
    if (blocks >= OWN_HUGE_BLOCKS &&
        (wish == JDI_HUGE_ALWAYS || (wish == JDI_HUGE_WHERE_DENSE && has_references(space, kind))))
        jdi_allow_huge((void *)(space->start + head * JDI_BLOCK), blocks * JDI_BLOCK, allowed);
}

/* Much of a large object may never have been written. Writing zeros there would make pages
 * resident, and if a marker has read them, each would also cost every CPU a flush of its TLB. */
static void clear_blocks(struct jdi_space *space, size_t first, size_t end)
{
    static const char zeros[JDI_BLOCK];
    size_t blind_until = jdi_accesses_are_checked() ? end : 0; /* a look would be reported */
    for (size_t block = first; block < end; block++) {
        char *start = (char *)space->start + block * JDI_BLOCK;
        if (!space->spans[block].dirty)
            continue;
        if (block >= blind_until && memcmp(start, zeros, JDI_BLOCK) != 0)
            blind_until = block + BLIND_BLOCKS;
        if (block < blind_until)
            memset(start, 0, JDI_BLOCK);
    }
}

static void clear_large(struct jdi_space *space, size_t head, size_t blocks, jd_kind kind,
                        bool armed)
{
    char *object = (char *)space->start + head * JDI_BLOCK;
    if (space->config.checked)
        jdi_unpoison(object, blocks * JDI_BLOCK);
    allow_own_huge_pages(space, head, blocks, kind, true);
    if (kind == JD_DATA)
        return;
    if (JDI_DISCARD_WRITES || blocks < DISCARD_BLOCKS || !jdi_discard(object, blocks * JDI_BLOCK))
        clear_blocks(space, head, head + blocks);
    set_armed(space, head, blocks, armed);
}

void jdi_large_clear(struct jdi_space *space, size_t head, size_t blocks, jd_kind kind)
{
    clear_large(space, head, blocks, kind, jdi_born_old(space, kind, blocks * JDI_BLOCK));
}

/* Under a barrier, an object that is born old while a cycle marks starts stale, so that this cycle
 * frees it if nothing reaches it. All that it comes to hold passes the barrier, so marking need not
 * scan it, and must not if it is to end. It therefore has no route until it is swept. */
void jdi_large_publish(struct jdi_space *space, size_t head, size_t blocks, jd_kind kind, bool old)
{
    size_t start = head * JDI_BLOCK, bytes = blocks * JDI_BLOCK;
    describe(space, head, blocks, kind, JDI_LARGE);
    if (old) {
        bool stale = space->marking && !space->config.unarmed;
        if (stale)
            AO_and(&space->blocks[head], ~(jdi_block){.route = UINT8_MAX}.bits);
        space->spans[head].old_cells = 1;
        AO_fetch_and_add(&space->old_bytes, bytes);
        AO_char_store_release(jdi_mark_at(space, start), stale ? jdi_stale(space) : space->colour);
    } else {
        jdi_space_set_watermarks(space, start, start + bytes);
    }
}

bool jdi_large_prepare_extension(struct jdi_space *space, size_t head, size_t blocks, size_t more)
{
    if (!jdi_blocks_take_at(space, head + blocks, more))
        return false;
    jd_kind kind = jdi_block_at(space, head * JDI_BLOCK).kind;
    clear_large(space, head + blocks, more, kind, has_references(space, kind));
    return true;
}

void jdi_large_extend(struct jdi_space *space, size_t head, size_t more)
{
    jdi_block block = jdi_block_at(space, head * JDI_BLOCK);
    block.route &= ~JDI_ROUTE_WATCHED;
    for (size_t i = 0, end = head + space->spans[head].blocks; i < more; i++)
        AO_store_release(&space->blocks[end + i], block.bits);
    space->spans[head].blocks += (unsigned)more;
    AO_fetch_and_add(&space->old_bytes, more * JDI_BLOCK * space->spans[head].old_cells);
}

void jdi_large_cancel_extension(struct jdi_space *space, size_t head, size_t more)
{
    struct jdi_blockset batch = {0};
    size_t first = head + space->spans[head].blocks;
    allow_own_huge_pages(space, first, more, jdi_block_at(space, head * JDI_BLOCK).kind, false);
    jdi_blocks_retire(space, &batch, first, more);
    jdi_blockset_free(space, &batch);
}

static void clear_watermarks(struct jdi_space *space, size_t head)
{
    for (size_t i = 0, blocks = space->spans[head].blocks; i < blocks; i++)
        AO_short_store(&space->watermarks[head + i], 0);
}

static void retire(struct jdi_space *space, struct jdi_blockset *batch, jdi_block block)
{
    struct jdi_span *span = &space->spans[block.head];
    JDI_CHECK(!AO_load(&span->finalizers)); /* their objects were all revived */
    AO_char_store(&span->swept, 0);
    allow_own_huge_pages(space, block.head, span->blocks, block.kind, false);
    jdi_blocks_retire(space, batch, block.head, span->blocks);
}

void jdi_large_free(struct jdi_space *space, size_t head)
{
    struct jdi_span *span = &space->spans[head];
    struct jdi_blockset batch = {0};
    AO_fetch_and_add(&space->old_bytes, -(size_t)span->blocks * JDI_BLOCK * span->old_cells);
    span->old_cells = 0;
    clear_watermarks(space, head);
    AO_char_store(jdi_mark_at(space, head * JDI_BLOCK), 0);
    retire(space, &batch, jdi_block_at(space, head * JDI_BLOCK));
    jdi_blockset_free(space, &batch);
}

/* Counts the marks of one block. With `sweeping`, first clears those that are not `colour`.
 * Races by design: the barrier and weak reads look at marks meanwhile, and a live one is only ever
 * overwritten with itself. */
JDI_UNSANITIZED static unsigned count_marks(unsigned char *marks, bool sweeping,
                                            unsigned char colour)
{
    mark_vector *vectors = (mark_vector *)marks, counts = {0};
    if (sweeping) {
#pragma GCC unroll 16
        for (size_t i = 0; i < JDI_BLOCK_GRANULES / sizeof counts; i++)
            counts += (vectors[i] &= (mark_vector)(vectors[i] == colour)) & 1;
    } else {
#pragma GCC unroll 16
        for (size_t i = 0; i < JDI_BLOCK_GRANULES / sizeof counts; i++)
            counts += vectors[i] & 1;
    }
    /* Each byte is at most 16, and one multiplication adds up the eight of a word. */
    const word_vector halves = (word_vector)counts;
    const uint64_t ones = UINT64_MAX / 0xff;
    return (unsigned)((halves[0] * ones >> 56) + (halves[1] * ones >> 56));
}

static unsigned count_old(struct jdi_space *space, jdi_block block, bool sweeping)
{
    unsigned char *marks = jdi_mark_at(space, (size_t)block.head * JDI_BLOCK);
    if (block.granules && block.granules < SPARSE_GRANULES) /* such a span is one block */
        return count_marks(marks, sweeping, space->colour);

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
    size_t cells = jdi_span_cells(space, block), free = cells - space->spans[block.head].old_cells;
    return block.granules && free &&
           (free * REUSE_SHARE >= cells || AO_load(&space->use_every_cell));
}

void jdi_spans_promote(struct jdi_space *space, size_t list)
{
    const unsigned char colour = space->colour;
    for (size_t head = list; head; head = jdi_span_next(space, head)) {
        jdi_block block = jdi_block_at(space, head * JDI_BLOCK);
        size_t last = head + space->spans[head].blocks - 1;
        while (last > head && !space->watermarks[last])
            last--;
        unsigned char *mark = jdi_mark_at(space, head * JDI_BLOCK);
        const unsigned char *end = jdi_mark_at(space, last * JDI_BLOCK) + space->watermarks[last];
        /* Old cells have this colour already: spans are swept before they are allocated in. */
        for (size_t step = jdi_cell_bytes(space, block) / JDI_GRANULE; mark < end; mark += step)
            *mark = colour;
        block.route &= ~JDI_ROUTE_UNREACHED;
        AO_store(&space->blocks[head], block.bits);
    }
}

struct jdi_survivors jdi_spans_sweep_young(struct jdi_space *space, size_t list, size_t count)
{
    struct jdi_survivors survivors = {0};
    struct jdi_blockset batch = {0};
    struct chain chains[CHAINS] = {0};
    for (size_t head = list, seen = 0; head; head = list, seen++) {
        jdi_block block = jdi_block_at(space, head * JDI_BLOCK);
        struct jdi_span *span = &space->spans[head];
        list = jdi_span_next(space, head);
        if (span->old_cells && list)
            prefetch_span(space, list, JD_REFS); /* its kind is not known yet */
        bool unreached = block.route & JDI_ROUTE_UNREACHED;
        JDI_DEBUG_CHECK(!unreached || count_old(space, block, false) == 0);
        unsigned old_cells = unreached ? 0 : count_old(space, block, false);
        size_t bytes = (old_cells - span->old_cells) * jdi_cell_bytes(space, block);
        survivors.bytes += bytes;
        survivors.early_bytes += seen >= count / 2 ? bytes : 0;
        if (bytes && has_references(space, block.kind))
            set_armed(space, head, span->blocks, true);
        span->old_cells = (unsigned short)old_cells;
        if (space->config.poisons)
            jdi_span_poison(space, block);
        clear_watermarks(space, head);
        if (!old_cells)
            retire(space, &batch, block);
        else if (jdi_span_reusable(space, block))
            offer(space, chains, block);
    }
    offer_chains(space, chains);
    jdi_blockset_free(space, &batch);
    AO_fetch_and_add(&space->old_bytes, survivors.bytes);
    return survivors;
}

void jdi_spans_begin_sweep(struct jdi_space *space)
{
    memset(space->partial, 0, AO_load(&space->kinds.count) * sizeof *space->partial);
    space->sweep_epoch ^= JDI_COLOUR_FLIP;
}

struct jdi_swept jdi_spans_sweep(struct jdi_space *space, size_t first, size_t end)
{
    struct jdi_swept swept = {0};
    struct chain chains[CHAINS] = {0};
    struct jdi_blockset batch = {0};
    for (size_t head = first; head < end; head++) {
        struct jdi_span *span = &space->spans[head];
        if (AO_char_load(&span->swept) != (space->sweep_epoch ^ JDI_COLOUR_FLIP))
            continue;
        jdi_block block = jdi_block_at(space, head * JDI_BLOCK);
        size_t cell_bytes = jdi_cell_bytes(space, block), usable = count_old(space, block, true);
        JDI_DEBUG_CHECK(usable <= span->old_cells); /* nothing is allocated in it before this */
        swept.died_bytes += (span->old_cells - usable) * cell_bytes;
        if (space->config.poisons && usable < span->old_cells)
            jdi_span_poison(space, block);
        span->old_cells = (unsigned short)usable;
        if (!usable) {
            retire(space, &batch, block);
            continue;
        }
        if (block.route == JDI_ROUTE_NONE && has_references(space, block.kind)) { /* born stale */
            AO_or(&space->blocks[head], (jdi_block){.route = JDI_ROUTE_GENERAL}.bits);
            swept.newborn_bytes += cell_bytes;
        }
        bool reusable = jdi_span_reusable(space, block);
        usable = reusable ? jdi_span_cells(space, block) : usable;
        swept.stranded_bytes += (size_t)span->blocks * JDI_BLOCK - usable * cell_bytes;
        AO_char_store(&span->swept, space->sweep_epoch);
        if (reusable)
            offer(space, chains, block);
    }
    offer_chains(space, chains);
    jdi_blockset_free(space, &batch);
    AO_fetch_and_add(&space->old_bytes, -swept.died_bytes);
    return swept;
}
