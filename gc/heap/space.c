/* Laying out and mapping a heap's range and tables; size classes; finding objects. */
#include "heap/space.h"

#include "os/memory.h"
#include "os/poison.h"
#include "os/window.h"

#define LONGEST_STEP (32 * JDI_MIB)                   /* of growth; its marks fill one huge page */
#define LARGEST_RANGE (((size_t)1 << 29) * JDI_BLOCK) /* as far as jdi_block's `head` counts */

struct table {
    void *start;
    size_t region_bytes; /* for each region of the range; 0 if this space has no such table */
};

static void list_tables(const struct jdi_space *space, struct table tables[JDI_TABLES])
{
    const struct jdi_space_config *config = &space->config;
    tables[0] = (struct table){space->marks, JDI_REGION / JDI_GRANULE};
    tables[1] = (struct table){space->armed, config->unarmed ? 0 : JDI_REGION / JDI_ARMED_SHARE};
    tables[2] =
        (struct table){space->client_bytes, config->client_bytes ? JDI_REGION / JDI_GRANULE : 0};
    tables[3] = (struct table){space->blocks, JDI_REGION_BLOCKS * sizeof *space->blocks};
    tables[4] = (struct table){space->watermarks, JDI_REGION_BLOCKS * sizeof *space->watermarks};
    tables[5] = (struct table){space->spans, JDI_REGION_BLOCKS * sizeof *space->spans};
    tables[6] = (struct table){space->regions, sizeof *space->regions};
}

/* The tables come first. Those that may fill huge pages, and the range, start on one. */
static bool claim_window(struct jdi_space *space)
{
    struct table tables[JDI_TABLES];
    size_t places[JDI_TABLES], end = 0;
    list_tables(space, tables);
    for (size_t i = 0; i < JDI_TABLES; i++) {
        size_t bytes = space->bytes / JDI_REGION * tables[i].region_bytes;
        places[i] = jdi_round_up(end, bytes > JDI_HUGE_PAGE_BYTES ? JDI_HUGE_PAGE_BYTES : 1);
        end = places[i] + jdi_round_up(bytes, jdi_page_bytes());
    }
    end = jdi_round_up(end, JDI_HUGE_PAGE_BYTES);
    space->window_bytes = end + space->bytes;
    char *window = space->window = jdi_window_claim(space->window_bytes);
    if (!window)
        return false;
    space->marks = (void *)(window + places[0]);
    space->armed = (void *)(window + places[1]);
    space->client_bytes = (void *)(window + places[2]);
    space->blocks = (void *)(window + places[3]);
    space->watermarks = (void *)(window + places[4]);
    space->spans = (void *)(window + places[5]);
    space->regions = (void *)(window + places[6]);
    space->start = (uintptr_t)window + end;
    return true;
}

static bool refuse(struct jdi_space *space, const char *reason)
{
    AO_store(&space->refusal, (AO_t)reason);
    return false;
}

static const char by_system[] = "the system refused more, as under a ulimit";

bool jdi_space_map_tables(struct jdi_space *space, size_t range_bytes)
{
    struct table tables[JDI_TABLES];
    list_tables(space, tables);
    for (size_t i = 0; i < JDI_TABLES; i++) {
        size_t has = space->table_bytes[i];
        size_t needs =
            jdi_round_up(range_bytes / JDI_REGION * tables[i].region_bytes, jdi_page_bytes());
        if (needs <= has)
            continue;
        enum jdi_mapping result = jdi_window_map((char *)tables[i].start + has, needs - has);
        if (result != JDI_MAPPED)
            return refuse(space, result == JDI_REFUSED
                                     ? by_system
                                     : "another mapping lies where the heap's tables would grow");
        space->table_bytes[i] = needs;
    }
    return true;
}

/* Maps the range up to `end`. Around another mapping, it halves the step down to one region. */
static bool map_range(struct jdi_space *space, size_t end)
{
    size_t mapped = AO_load(&space->mapped_bytes), bytes = end - mapped;
    enum jdi_mapping result = jdi_window_map((void *)(space->start + mapped), bytes);
    if (result == JDI_REFUSED)
        return refuse(space, by_system);
    if (result == JDI_OCCUPIED && bytes > JDI_REGION)
        return map_range(space, mapped + bytes / JDI_REGION / 2 * JDI_REGION) &&
               map_range(space, end);
    if (result == JDI_OCCUPIED)
        space->regions[mapped / JDI_REGION] = (struct jdi_region){UINT64_MAX, .foreign = true};
    AO_store_release(&space->mapped_bytes, end); /* pairs with jdi_space_mapped */
    return true;
}

bool jdi_space_grow(struct jdi_space *space, size_t bytes)
{
    size_t mapped = AO_load(&space->mapped_bytes), least = jdi_round_up(bytes, JDI_REGION);
    if (least <= mapped)
        return true;
    if (least > space->bytes)
        return refuse(space, "no run of free addresses is long enough");
    size_t step = JDI_REGION;
    while (step < LONGEST_STEP && step < least / 4)
        step *= 2;
    size_t roomy = JDI_MIN(jdi_round_up(least, step), space->bytes);
    return (jdi_space_map_tables(space, roomy) && map_range(space, roomy)) ||
           AO_load(&space->mapped_bytes) >= least ||
           (jdi_space_map_tables(space, least) && map_range(space, least));
}

unsigned jdi_class_of(size_t bytes)
{
    size_t last = bytes - 1;
    if (bytes <= JD_SMALL_MAX)
        return (unsigned)jdi_small_class_of(bytes);
    unsigned log = 63 - (unsigned)__builtin_clzll(last);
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
    return (struct jdi_class){.cell_bytes = bytes,
                              .reciprocal = UINT32_MAX / (bytes / JDI_GRANULE) + 1,
                              .blocks = blocks,
                              .cells = blocks * JDI_BLOCK / bytes};
}

bool jdi_space_init(struct jdi_space *space, struct jdi_space_config config)
{
    jdi_kinds_init(&space->kinds);
    pthread_mutex_init(&space->lock, NULL);
    for (unsigned number = 0; number < JDI_CLASSES; number++)
        space->classes[number] = make_class(number);
    space->config = config;
    space->colour = space->sweep_epoch = JDI_FIRST_COLOUR;

    /* At least twice the limit, so that gaps between large objects use up only addresses. */
    size_t bytes = JDI_MIN(JDI_MAX(config.range_bytes, 2 * config.limit_bytes), LARGEST_RANGE);
    do {
        space->bytes = jdi_round_up(bytes, JDI_HUGE_PAGE_BYTES);
        bytes /= 2;
    } while (!claim_window(space) && space->bytes > JDI_HUGE_PAGE_BYTES);
    space->keep_bytes = JDI_MIN(config.limit_bytes, space->bytes);
    space->limit_blocks = space->keep_bytes / JDI_BLOCK;
    if (!space->window || !jdi_space_grow(space, JDI_BLOCK))
        return false;
    space->regions[0].taken |= 1;
    space->frontier = 1;
    return true;
}

void jdi_space_destroy(struct jdi_space *space)
{
    if (space->config.checked) /* or the next mapping there would start out poisoned */
        jdi_unpoison((void *)space->start, jdi_space_frontier(space));
    size_t regions = space->mapped_bytes / JDI_REGION;
    for (size_t first = 0, end; first < regions; first = end + 1) {
        for (end = first; end < regions && !space->regions[end].foreign;)
            end++;
        if (end > first)
            jdi_window_unmap((void *)(space->start + first * JDI_REGION),
                             (end - first) * JDI_REGION);
    }
    struct table tables[JDI_TABLES];
    list_tables(space, tables);
    for (size_t i = 0; i < JDI_TABLES; i++)
        if (space->table_bytes[i])
            jdi_window_unmap(tables[i].start, space->table_bytes[i]);
    if (space->window)
        jdi_window_release(space->window, space->window_bytes);
    jdi_kinds_destroy(&space->kinds);
}

/* [mapped] */
static bool has_tables_for(const struct jdi_space *space, size_t offset)
{
    if (offset < jdi_space_mapped(space))
        return true;
    if (offset >= space->bytes)
        return false;
    AO_nop_full(); /* that load did not depend on `offset`, so it may have been the older one */
    return offset < jdi_space_mapped(space);
}

bool jdi_space_contains(const struct jdi_space *space, uintptr_t address)
{
    size_t offset = address - space->start;
    return has_tables_for(space, offset) && !space->regions[offset / JDI_REGION].foreign;
}

size_t jdi_space_find(const struct jdi_space *space, uintptr_t address)
{
    size_t offset = address - space->start;
    if (!has_tables_for(space, offset))
        return 0;
    /* Acquire: pairs with the release in describe(), after the span's length is written. */
    jdi_block block = {.bits = AO_load_acquire(&space->blocks[offset / JDI_BLOCK])};
    size_t cell = jdi_cell_start(space, block, offset);
    return jdi_mark(space, cell) || jdi_below_watermark(space, offset) ? cell : 0;
}

void jdi_space_set_watermarks(struct jdi_space *space, size_t start, size_t end)
{
    for (size_t block = start / JDI_BLOCK; block * JDI_BLOCK < end; block++)
        AO_short_store(&space->watermarks[block],
                       (unsigned short)(JDI_MIN(end - block * JDI_BLOCK, JDI_BLOCK) / JDI_GRANULE));
}

void jdi_space_flag_rescan(struct jdi_space *space, size_t offset, unsigned when)
{
    /* Relaxed: flags are read by a pause or a barrier job, which this work happens before. */
    AO_char_store(&space->spans[jdi_block_at(space, offset).head].rescan[when], true);
    AO_store(&space->rescans[when], true);
}
