/* Reserving and committing a heap's range and tables; size classes; finding objects. */
#include "heap/space.h"

#include "os/memory.h"

enum {
    COMMIT_BLOCKS = 1024, /* 32 MiB, whose marks fill one huge page */
    TABLES = 6,
};

struct table {
    void *start;
    size_t bytes;
};

/* The parts of the range and its tables that serve blocks `first` up to `end`. */
static void list_tables(const struct jdi_space *space, size_t first, size_t end,
                        struct table tables[TABLES])
{
    const struct table per_block[TABLES - 1] = {
        {(void *)space->start, JDI_BLOCK},           {space->marks, JDI_BLOCK_GRANULES},
        {space->armed, JDI_BLOCK / JDI_ARMED_SHARE}, {space->blocks, sizeof *space->blocks},
        {space->spans, sizeof *space->spans},
    };
    for (size_t i = 0; i < TABLES - 1; i++)
        tables[i] =
            (struct table){(void *)((uintptr_t)per_block[i].start + first * per_block[i].bytes),
                           (end - first) * per_block[i].bytes};
    tables[TABLES - 1] =
        (struct table){(void *)((uintptr_t)space->taken + first / 8), (end - first) / 8};
}

unsigned jdi_class_of(size_t bytes)
{
    size_t last = bytes - 1;
    if (bytes <= JD_SMALL_MAX)
        return (unsigned)jdi_small_class_of(bytes);
    unsigned log = 63 - (unsigned)__builtin_clzl(last);
    return JD_ABI_RUNS + (log - 10) * 8 + (unsigned)(last >> (log - 3) & 7);
}

static struct jdi_class make_class(unsigned number)
{
    unsigned medium = number - JD_ABI_RUNS;
    uint32_t bytes =
        number < JD_ABI_RUNS ? (number + 1) * JDI_GRANULE : (9 + medium % 8) << (7 + medium / 8);
    uint32_t blocks = 1; /* the fewest that leave at most a tenth unused */
    while (blocks * JDI_BLOCK % bytes > blocks * JDI_BLOCK / 10)
        blocks++;
    JDI_CHECK(blocks <= JDI_SPAN_BLOCKS);
    return (struct jdi_class){.cell_bytes = bytes,
                              .reciprocal = UINT32_MAX / (bytes / JDI_GRANULE) + 1,
                              .blocks = blocks,
                              .cells = blocks * JDI_BLOCK / bytes};
}

bool jdi_space_init(struct jdi_space *space, size_t limit_bytes, size_t reserve_bytes)
{
    jdi_kinds_init(&space->kinds);
    pthread_mutex_init(&space->lock, NULL);
    for (unsigned number = 0; number < JDI_CLASSES; number++)
        space->classes[number] = make_class(number);
    space->colour = space->sweep_epoch = JDI_FIRST_COLOUR;
    space->limit_blocks = limit_bytes / JDI_BLOCK;
    space->keep_bytes = limit_bytes;

    size_t blocks = jdi_round_up(reserve_bytes / JDI_BLOCK, COMMIT_BLOCKS);
    space->bytes = blocks * JDI_BLOCK;
    space->start = (uintptr_t)jdi_reserve(space->bytes);
    space->marks = jdi_reserve(space->bytes / JDI_GRANULE);
    space->armed = jdi_reserve(space->bytes / JDI_ARMED_SHARE);
    space->blocks = jdi_reserve(blocks * sizeof *space->blocks);
    space->spans = jdi_reserve(blocks * sizeof *space->spans);
    space->taken = jdi_reserve(blocks / 8);
    if (!space->start || !space->marks || !space->armed || !space->blocks || !space->spans ||
        !space->taken || !jdi_space_commit(space, 1))
        return false;
    space->taken[0] = space->frontier = 1;

    /* The first huge page of each is left out, so that a small heap stays small. */
    struct table tables[TABLES];
    list_tables(space, 0, blocks, tables);
    for (size_t i = 0; i < 3; i++)
        if (tables[i].bytes > JDI_HUGE_PAGE_BYTES)
            jdi_advise_huge((char *)tables[i].start + JDI_HUGE_PAGE_BYTES,
                            tables[i].bytes - JDI_HUGE_PAGE_BYTES);
    return true;
}

void jdi_space_destroy(struct jdi_space *space)
{
    struct table tables[TABLES];
    list_tables(space, 0, space->bytes / JDI_BLOCK, tables);
    for (size_t i = 0; i < TABLES; i++)
        jdi_unmap(tables[i].start, tables[i].bytes);
    jdi_kinds_destroy(&space->kinds);
}

bool jdi_space_commit(struct jdi_space *space, size_t blocks)
{
    if (blocks <= space->committed_blocks)
        return true;
    size_t end = jdi_round_up(blocks, COMMIT_BLOCKS);
    struct table tables[TABLES];
    list_tables(space, space->committed_blocks, end, tables);
    for (size_t i = 0; i < TABLES; i++)
        if (!jdi_commit(tables[i].start, tables[i].bytes))
            return false;
    space->committed_blocks = end;
    return true;
}

size_t jdi_space_find(const struct jdi_space *space, uintptr_t address)
{
    size_t offset = address - space->start;
    /* Not the frontier: that load would not depend on `address`, so it could be the older one. */
    if (offset >= space->bytes)
        return 0;
    /* Acquire: pairs with the release in describe(), after a large object's size is written. */
    jdi_block block = {.bits = AO_load_acquire(&space->blocks[offset / JDI_BLOCK])};
    size_t cell = jdi_cell_start(space, block, offset);
    bool exists = jdi_mark(space, cell) || cell < AO_load(&space->spans[block.head].watermark);
    return exists && offset - cell < jdi_cell_bytes(space, block) ? cell : 0;
}

void jdi_space_flag_rescan(struct jdi_space *space, size_t offset, unsigned when)
{
    /* Relaxed: flags are read by a pause or a barrier job, which this work happens before. */
    AO_char_store(&space->spans[jdi_block_at(space, offset).head].rescan[when], true);
    AO_store(&space->rescans[when], true);
}
