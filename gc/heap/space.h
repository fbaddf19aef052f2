/* The address range of a heap, and the side tables that describe it.
 *
 * The range is cut into blocks. A span is one or a few blocks that hold cells of one size and kind,
 * or any number that hold one large object. Block 0 is never used, so that 0 can mean "none" for a
 * block or an offset. Functions here name places by their offset from the start of the range.
 *
 * [marks]: only the first granule of a cell has a mark. 0 means free or young; otherwise it is one
 * of two colours, and the object is old. The colour that is not current is "stale".
 * [watermark]: an unmarked cell is a young object if it lies below the watermarks of its blocks.
 * [mapped]: the range and its tables are mapped from the start up to `mapped_bytes`, which only
 * grows. Where another mapping was in the way, the tables describe free blocks that nobody gets. */
#ifndef JDI_SPACE_H
#define JDI_SPACE_H

#include "heap/kind.h"
#include "os/check.h"
#include "os/sync.h"

enum {
    JDI_GRANULE = 16,
    JDI_BLOCK = 4096,
    JDI_BLOCK_GRANULES = JDI_BLOCK / JDI_GRANULE,
    JDI_REGION_BLOCKS = 64, /* a region's free blocks are the bits of one word */
    JDI_REGION = JDI_REGION_BLOCKS * JDI_BLOCK,
    JDI_ARMED_SHARE = 64,           /* heap bytes for each byte of armed bits */
    JDI_MEDIUM_MAX = 4 * JDI_BLOCK, /* beyond it, whole blocks waste under a fifth */
    JDI_YOUNG_MAX = 128 << 10,      /* a larger object with references is born old */
    JDI_CLASSES = JD_ABI_RUNS + 32, /* then eight for each doubling up to JDI_MEDIUM_MAX */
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

/* Flags that are added to a route. Either sends the block's objects down the general path. */
enum {
    JDI_ROUTE_WATCHED = 8,    /* an ephemeron waits for a key in the block */
    JDI_ROUTE_UNREACHED = 16, /* all its objects are young, and no pause has scanned one */
};

/* All that marking needs of a block, in one atomic word. It is 0 for a free block. */
typedef union jdi_block {
    AO_t bits;
    __extension__ struct {
        uint64_t route : 8, kind : 8, size_class : 8;
        uint64_t head : 29;     /* the span's first block */
        uint64_t granules : 11; /* of a cell; 0 for a large object */
    };
} jdi_block;

/* Work that a gray stack had no room for: scan the span's marked objects again. */
enum { JDI_RESCAN_IN_PAUSE, JDI_RESCAN_IN_MARKING, JDI_RESCANS };

/* There is one for each block; most fields count only in a span's first. Unless a field says
 * otherwise it belongs to the span's owner: an allocator, a pause or a sweeper. */
struct jdi_span {
    AO_t finalizers; /* atomic; 0, or records that gc/collect/finalize.c keeps */
    unsigned next;   /* atomic; in a list of spans */
    unsigned blocks; /* its length */
    unsigned short old_cells;
    unsigned char swept; /* atomic; the sweep_epoch of its last sweep, 0 if it is not in use */
    unsigned char rescan[JDI_RESCANS]; /* atomic */
    /* These two are kept for every block. */
    bool armed; /* some of its armed bits may be set */
    bool dirty; /* may hold bytes that are not 0 */
};

/* Under the space's lock. Bit i stands for block i of the region. */
struct jdi_region {
    uint64_t taken, resident;
    /* In the first region of a group, for short runs and for long ones: no free run of this length
     * ends in the group. 0: unknown. */
    unsigned char lacks[2];
    bool prepared; /* it was faulted in ahead of need, and nothing has been taken since */
    bool foreign;  /* another mapping lies here; constant once it is within `mapped_bytes` */
};

struct jdi_class {
    uint32_t cell_bytes;
    uint32_t reciprocal; /* 2^32 / granules, rounded up; 0 for large objects and for one granule */
    uint32_t blocks, cells;
};

enum jdi_huge_pages { JDI_HUGE_WHERE_DENSE, JDI_HUGE_ALWAYS, JDI_HUGE_NEVER };

struct jdi_space_config {
    size_t limit_bytes, range_bytes;
    enum jdi_huge_pages huge_pages;
    bool unarmed;      /* its program has no write barrier */
    bool verified;     /* the barrier must report words that lead to no object, too */
    bool poisons;      /* see poison.h */
    bool checked;      /* and a checker watches: cells are handed out singly, and unpoisoned */
    bool client_bytes; /* it has that table */
};

enum { JDI_TABLES = 7 };

struct jdi_space {
    /* Constant. */
    uintptr_t start;
    size_t bytes;                /* that it may grow to */
    unsigned char *marks;        /* one for each granule */
    unsigned char *armed;        /* a bit for each word; see gc/mutator/log.c */
    unsigned char *client_bytes; /* one for each granule, which the collector never reads */
    AO_t *blocks;                /* of jdi_block */
    unsigned short *watermarks;  /* atomic; for each block, in granules from its start */
    struct jdi_span *spans;
    struct jdi_region *regions;
    struct jdi_space_config config;
    void *window; /* holds the tables, and then the range */
    size_t window_bytes;

    /* Change only in a pause. */
    unsigned char colour, sweep_epoch;
    bool marking; /* stale objects may be alive */

    _Alignas(JDI_CACHE_LINE) AO_t mapped_bytes; /* atomic; grows under the lock */
    AO_t limit_blocks;                          /* atomic; the most that may be in use */
    AO_t keep_bytes;                            /* atomic; free blocks beyond it go to the kernel */
    AO_t use_every_cell;                        /* atomic; room is too short to pass any over */
    AO_t rescans[JDI_RESCANS];                  /* atomic; some span has the flag */

    _Alignas(JDI_CACHE_LINE) AO_t old_bytes; /* atomic; in marked cells, dead or alive */

    /* A leaf. Guards the next group; the counts may be read without it. */
    _Alignas(JDI_CACHE_LINE) pthread_mutex_t lock;
    size_t table_bytes[JDI_TABLES]; /* mapped of each */
    /* For dense and for sparse objects: no free run of that length starts in a lower region. */
    unsigned search[2][JDI_REGION_BLOCKS + 1];
    size_t lowest_freed;            /* a region; `search` has yet to be lowered to it */
    size_t dense_end, dense_blocks; /* below that region, dense sets took so many since a pause */
    size_t sparse_from, dense_need; /* the same of earlier periods, fading; see blocks.c */
    size_t trim_from;               /* no free resident block lies at or above it */
    size_t new_blocks;       /* used for the first time since the heap's growth was last judged */
    uint64_t judged_ns;      /* when that was */
    double untouched_share;  /* of its latest growth, at worst */
    size_t unswapped_blocks; /* fresh ones, for which others may yet be returned */
    AO_t growing_at;         /* a huge page after which to prepare more, or 0 */
    AO_t ns_per_page;        /* how long it has lately taken to grow by one */
    AO_t refusal;            /* static text: why the range last failed to grow */
    /* In blocks; none beyond it was ever taken. Acquiring it shows the tables mapped that far. */
    AO_t frontier;
    AO_t retaken_blocks; /* ever; they had been returned to the kernel */
    AO_t used_blocks, resident_blocks, peak_resident_blocks;

    _Alignas(JDI_CACHE_LINE) struct jdi_class classes[JDI_CLASSES + 1]; /* constant */
    struct jdi_kinds kinds;

    /* Stacks of spans with free cells. Only pauses and sweepers push, and a span that was popped is
     * not pushed again before a pause, so popping by compare-and-swap has no ABA problem. */
    unsigned partial[JD_ABI_KINDS][JDI_CLASSES];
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

/* [watermark] */
static inline bool jdi_below_watermark(const struct jdi_space *space, size_t offset)
{
    return offset % JDI_BLOCK / JDI_GRANULE < AO_short_load(&space->watermarks[offset / JDI_BLOCK]);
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
                          : (size_t)space->spans[block.head].blocks * JDI_BLOCK;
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

static inline size_t jdi_space_mapped(const struct jdi_space *space)
{
    return AO_load_acquire(&space->mapped_bytes); /* pairs with the release in jdi_space_grow */
}

static inline size_t jdi_space_frontier(const struct jdi_space *space)
{
    return AO_load_acquire(&space->frontier) * JDI_BLOCK;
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

/* `space` starts zeroed, and can be destroyed even if this fails. */
bool jdi_space_init(struct jdi_space *space, struct jdi_space_config config);
void jdi_space_destroy(struct jdi_space *space);

/* Under the lock: maps at least `bytes` in all. False if the system refuses or the range ends. */
bool jdi_space_grow(struct jdi_space *space, size_t bytes);
bool jdi_space_map_tables(struct jdi_space *space, size_t range_bytes); /* likewise, only those */

unsigned jdi_class_of(size_t bytes); /* 1 to JDI_MEDIUM_MAX */

/* Is `address` within the part that is mapped, and not in another's mapping? */
bool jdi_space_contains(const struct jdi_space *space, uintptr_t address);

/* The offset of the object, young or old of any colour, that covers `address`; else 0. */
size_t jdi_space_find(const struct jdi_space *space, uintptr_t address);

/* Sets the watermarks of the blocks between two offsets, so that `end` is the first above them. */
void jdi_space_set_watermarks(struct jdi_space *space, size_t start, size_t end);

void jdi_space_flag_rescan(struct jdi_space *space, size_t offset, unsigned when);

#endif
