/* The address range of a heap, and the side tables that describe it.
 *
 * The range is cut into blocks. A span is one or more blocks that hold cells of one size and kind,
 * or one large object. Block 0 is never used, so that 0 can mean "none" for a block or an offset.
 * Functions here name places by their offset from the start of the range.
 *
 * [marks]: only the first granule of a cell has a mark. 0 means free or young; otherwise it is one
 * of two colours, and the object is old. The colour that is not current is "stale".
 * [watermark]: an unmarked cell is a young object if it lies below its span's watermark. */
#ifndef JDI_SPACE_H
#define JDI_SPACE_H

#include "heap/kind.h"
#include "os/check.h"
#include "os/sync.h"

enum {
    JDI_GRANULE = 16,
    JDI_BLOCK = 32768,
    JDI_BLOCK_GRANULES = JDI_BLOCK / JDI_GRANULE,
    JDI_ARMED_SHARE = 64,           /* heap bytes for each byte of armed bits */
    JDI_MEDIUM_MAX = 4 * JDI_BLOCK, /* beyond it, whole blocks waste under a fifth */
    JDI_SPAN_BLOCKS = 8,            /* the most in a span of cells */
    JDI_CLASSES = JD_ABI_RUNS + 56, /* then eight for each doubling up to JDI_MEDIUM_MAX */
    JDI_LARGE = JDI_CLASSES,        /* the class of large objects */
    JDI_FIRST_COLOUR = 1,           /* and 3: the low bit says "old" */
    JDI_COLOUR_FLIP = 2,
};

/* Which of the marker's paths scans a block's objects. */
enum {
    JDI_ROUTE_NONE,
    JDI_ROUTE_REFS,
    JDI_ROUTE_CONSERVATIVE,
    JDI_ROUTE_PRECISE,
    JDI_ROUTE_GENERAL
};
enum { JDI_ROUTE_WATCHED = 8 }; /* added to any: an ephemeron waits for a key in the block */

/* All that marking needs of a block, in one atomic word. It is 0 for a free block. */
typedef union jdi_block {
    AO_t bits;
    __extension__ struct {
        uint64_t route : 8, kind : 8, size_class : 8;
        uint64_t head : 26;     /* the span's first block */
        uint64_t granules : 14; /* of a cell; 0 for a large object */
    };
} jdi_block;

/* Work that a gray stack had no room for: scan the span's marked objects again. */
enum { JDI_RESCAN_IN_PAUSE, JDI_RESCAN_IN_MARKING, JDI_RESCANS };

/* There is one for each block; most fields count only in a span's first. Unless a field says
 * otherwise it belongs to the span's owner: an allocator, a pause or a sweeper. */
struct jdi_span {
    AO_t watermark;     /* atomic; an offset */
    size_t large_bytes; /* a large object's size */
    unsigned next;      /* atomic; in a list of spans */
    unsigned short old_cells;
    unsigned char swept; /* atomic; the sweep_epoch of its last sweep, 0 if it is not in use */
    unsigned char rescan[JDI_RESCANS]; /* atomic */
    /* These three are kept for every block. */
    bool armed;    /* some of its armed bits may be set */
    bool resident; /* counted in resident_blocks; under the lock while the block is free */
    bool dirty;    /* may hold bytes that are not 0 */
};

struct jdi_class {
    uint32_t cell_bytes;
    uint32_t reciprocal; /* 2^32 / granules, rounded up; 0 for large objects and for one granule */
    uint32_t blocks, cells;
};

struct jdi_space {
    /* Constant. */
    uintptr_t start;
    size_t bytes;
    unsigned char *marks; /* one for each granule */
    unsigned char *armed; /* a bit for each word; see gc/mutator/log.c */
    AO_t *blocks;         /* of jdi_block */
    struct jdi_span *spans;
    struct jdi_class classes[JDI_CLASSES + 1];
    struct jdi_kinds kinds;
    bool unarmed; /* its program has no write barrier */

    /* Change only in a pause. */
    unsigned char colour, sweep_epoch;

    /* Stacks of spans. Only pauses and sweepers push, and a span that was popped is not pushed
     * again before a pause, so popping by compare-and-swap has no ABA problem. */
    _Alignas(JDI_CACHE_LINE) unsigned ready[JDI_SPAN_BLOCKS + 1]; /* empty, by their length */
    unsigned partial[JD_ABI_KINDS][JDI_CLASSES];

    _Alignas(JDI_CACHE_LINE) AO_t old_bytes; /* atomic; in marked cells, dead or alive */
    AO_t limit_blocks;                       /* atomic; the most that may be in use */
    AO_t keep_bytes;                         /* atomic; free blocks beyond it go to the kernel */
    AO_t rescans[JDI_RESCANS];               /* atomic; some span has the flag */
    AO_t marks_page, armed_page;             /* atomic; the huge pages that were populated last */

    /* A leaf. Guards the rest; the counts may be read without it. */
    _Alignas(JDI_CACHE_LINE) pthread_mutex_t lock;
    uint64_t *taken;                    /* a bit for each block */
    size_t search[JDI_SPAN_BLOCKS + 1]; /* no free run of that length starts lower */
    size_t trim_from;                   /* no free resident block lies at or above it */
    size_t committed_blocks;
    AO_t frontier; /* blocks; none beyond it was ever taken */
    AO_t used_blocks, resident_blocks, peak_resident_blocks;
};

static inline jdi_block jdi_block_at(const struct jdi_space *space, size_t offset)
{
    /* Relaxed: the word is whole in itself, and whoever reads an object got there by a pause. */
    return (jdi_block){.bits = AO_load(&space->blocks[offset / JDI_BLOCK])};
}

static inline unsigned char *jdi_mark_at(const struct jdi_space *space, size_t offset)
{
    return &space->marks[offset / JDI_GRANULE];
}

static inline unsigned char jdi_mark(const struct jdi_space *space, size_t offset)
{
    return AO_char_load(jdi_mark_at(space, offset));
}

static inline unsigned char jdi_stale(const struct jdi_space *space)
{
    return space->colour ^ JDI_COLOUR_FLIP;
}

/* Where the cell that covers `offset` starts; 0 in a free block. */
static inline size_t jdi_cell_start(const struct jdi_space *space, jdi_block block, size_t offset)
{
    size_t span = (size_t)block.head * JDI_BLOCK, granule = (offset - span) / JDI_GRANULE;
    size_t cell =
        block.granules == 1 ? granule : granule * space->classes[block.size_class].reciprocal >> 32;
    return span + cell * block.granules * JDI_GRANULE;
}

static inline size_t jdi_cell_bytes(const struct jdi_space *space, jdi_block block)
{
    return block.granules ? (size_t)block.granules * JDI_GRANULE
                          : space->spans[block.head].large_bytes;
}

static inline size_t jdi_span_cells(const struct jdi_space *space, jdi_block block)
{
    return block.granules ? space->classes[block.size_class].cells : 1;
}

/* For 1 to JD_SMALL_MAX bytes, as in jd_alloc. */
static inline size_t jdi_small_class_of(size_t bytes)
{
    return ((bytes - 1) | (size_t)(15 + (bytes > 256) * 16 + (bytes > 512) * 32)) / JDI_GRANULE;
}

static inline size_t jdi_space_frontier(const struct jdi_space *space)
{
    return AO_load(&space->frontier) * JDI_BLOCK;
}

static inline size_t jdi_space_limit(const struct jdi_space *space)
{
    return AO_load(&space->limit_blocks) * JDI_BLOCK;
}

static inline size_t jdi_space_used(const struct jdi_space *space)
{
    return AO_load(&space->used_blocks) * JDI_BLOCK;
}

static inline size_t jdi_space_resident(const struct jdi_space *space)
{
    return AO_load(&space->resident_blocks) * JDI_BLOCK;
}

/* space.c. `space` starts zeroed, and can be destroyed even if this fails. */
bool jdi_space_init(struct jdi_space *space, size_t limit_bytes, size_t reserve_bytes);
void jdi_space_destroy(struct jdi_space *space);
bool jdi_space_commit(struct jdi_space *space, size_t blocks); /* under the lock */
unsigned jdi_class_of(size_t bytes);                           /* 1 to JDI_MEDIUM_MAX */

/* The offset of the object, young or old of any colour, that covers `address`; else 0. */
size_t jdi_space_find(const struct jdi_space *space, uintptr_t address);

void jdi_space_flag_rescan(struct jdi_space *space, size_t offset, unsigned when);

/* blocks.c. Taking gives the first block of a run, or 0 past the limit or the system's. */
size_t jdi_blocks_take(struct jdi_space *space, size_t count);
void jdi_blocks_free(struct jdi_space *space, size_t first, size_t count);

/* Returns up to a huge page of free blocks to the kernel, if more than keep_bytes are resident.
 * Gives their size. */
size_t jdi_blocks_trim(struct jdi_space *space);

#endif
