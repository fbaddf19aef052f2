/* Free blocks: a bitmap, searched from the bottom and returned to the kernel from the top. So the
 * heap stays dense, and the blocks that are taken are mostly ones that are still resident.
 *
 * Sparse objects leave the bottom to young cells, which fill it again and again. If the two changed
 * places, buffers that the program barely writes would all inherit written pages.
 *
 * Huge pages are off in the whole range, so the kernel never fills up what was returned. While the
 * heap grows by objects that get written in full, the memory just ahead is given them one by one.
 */
#include "heap/blocks.h"

#include <string.h>

#include "os/memory.h"
#include "os/window.h"

/* No gap in growth counts as longer, or it would hide the burst that follows. */
#define STANDSTILL_NS (20 * JDI_MILLISECOND)

enum {
    HUGE_BLOCKS = JDI_HUGE_PAGE_BYTES / JDI_BLOCK,
    HUGE_REGIONS = HUGE_BLOCKS / JDI_REGION_BLOCKS,
    SMALL_HEAP_BLOCKS = 3 * HUGE_BLOCKS, /* a heap of fewer has no huge pages */
    SPARSE_SHARE = 5, /* nor has one of whose growth more than a fifth may stay untouched */
    JUDGED_BLOCKS = 2 * HUGE_BLOCKS, /* of the latest growth weigh as much as all before them */
    TABLE_LEAD = 4,                  /* huge pages */
    GROUP_REGIONS = 16,              /* a search can skip so many at once */
    ROOMY_TIMES = 4, /* an object that grows gets so many times its size free on each side */
    ROOMY_MOST_BLOCKS = 32 * HUGE_BLOCKS, /* since those addresses get mapped */
};

static size_t count_bits(uint64_t bits)
{
    return (size_t)__builtin_popcountll(bits);
}

static size_t lowest_bit(uint64_t bits)
{
    return bits ? (size_t)__builtin_ctzll(bits) : JDI_REGION_BLOCKS;
}

/* The bits of `region` that stand for blocks `first` up to `end`, of which it has some. */
static uint64_t bits_within(size_t region, size_t first, size_t end)
{
    size_t base = region * JDI_REGION_BLOCKS, low = JDI_MAX(first, base) - base;
    return UINT64_MAX << low & UINT64_MAX >> (64 - JDI_MIN(end - base, 64));
}

/* Bit i of the result says that `count` set bits start at bit i. */
static uint64_t run_starts(uint64_t bits, size_t count)
{
    for (size_t length = 1; length < count && bits;) {
        size_t step = JDI_MIN(length, count - length);
        bits &= bits >> step;
        length += step;
    }
    return bits;
}

static bool within_limit(const struct jdi_space *space, size_t count)
{
    return AO_load(&space->used_blocks) + count <= AO_load(&space->limit_blocks);
}

static unsigned char *lacks_of_group(struct jdi_space *space, size_t region)
{
    return space->regions[region - region % GROUP_REGIONS].lacks;
}

static void lower_searches(struct jdi_space *space)
{
    if (space->lowest_freed == SIZE_MAX)
        return;
    unsigned lowest = (unsigned)space->lowest_freed;
    for (size_t sparse = 0; sparse < 2; sparse++)
        for (size_t length = 1; length <= 64; length++)
            space->search[sparse][length] = JDI_MIN(space->search[sparse][length], lowest);
    space->lowest_freed = SIZE_MAX;
}

/* The first block of the lowest free run, for which the range may grow; else 0. */
static size_t find_run(struct jdi_space *space, size_t count, bool sparse, bool may_grow)
{
    lower_searches(space);
    if (count > 64 && !find_run(space, 64, sparse, may_grow))
        return 0; /* that search lets the next one, too, skip what is full */

    bool crosses = count > JDI_SHORT_RUN; /* it may, from one region into the next */
    size_t first = 0, carried = 0; /* free blocks at the end of the regions before this one */
    size_t from = sparse ? space->sparse_from : 0; /* all below counts as taken */
    size_t hinted = JDI_MIN(count, 64);            /* hints know no longer runs */
    size_t group_with_run = SIZE_MAX;              /* the last in which one of that length ended */
    unsigned *search = &space->search[sparse][hinted];
    for (size_t region = JDI_MAX(*search, from); !first; region++) {
        size_t base = region * JDI_REGION_BLOCKS;
        if (base * JDI_BLOCK >= AO_load(&space->mapped_bytes) &&
            !(may_grow && jdi_space_grow(space, (base - carried + count) * JDI_BLOCK)))
            return 0;
        unsigned char *lacks = &lacks_of_group(space, region)[crosses];
        if (*lacks && count >= *lacks) {
            region |= GROUP_REGIONS - 1;
            carried = crosses ? (size_t)__builtin_clzll(space->regions[region].taken) : 0;
            continue;
        }
        uint64_t taken = space->regions[region].taken;
        uint64_t starts = count < 64 ? run_starts(~taken, count) : 0;
        if (starts || carried + lowest_bit(taken) >= hinted)
            group_with_run = region / GROUP_REGIONS;
        if (carried + lowest_bit(taken) >= count)
            first = base - carried;
        else if (starts)
            first = base + lowest_bit(starts);
        else if (crosses)
            carried = taken ? (size_t)__builtin_clzll(taken) : carried + JDI_REGION_BLOCKS;
        bool ends_whole_group =
            (region + 1) % GROUP_REGIONS == 0 && (!from || region >= from + GROUP_REGIONS);
        if (ends_whole_group && group_with_run != region / GROUP_REGIONS)
            *lacks = (unsigned char)hinted;
    }
    if (count <= 64)
        *search = (unsigned)(first / JDI_REGION_BLOCKS);
    return first;
}

static void start_sparse_at(struct jdi_space *space, size_t region)
{
    if (region < space->sparse_from)
        space->lowest_freed = JDI_MIN(space->lowest_freed, region);
    space->sparse_from = region;
}

void jdi_blocks_end_period(struct jdi_space *space)
{
    pthread_mutex_lock(&space->lock);
    start_sparse_at(space, JDI_MAX(space->dense_end, space->sparse_from / 2));
    space->dense_need = JDI_MAX(space->dense_blocks, space->dense_need / 2);
    space->dense_end = space->dense_blocks = 0;
    pthread_mutex_unlock(&space->lock);
}

static bool is_resident(const struct jdi_space *space, size_t block)
{
    return space->regions[block / JDI_REGION_BLOCKS].resident >> block % JDI_REGION_BLOCKS & 1;
}

/* Is it worth `count` more resident blocks to leave the free ones to dense sets? */
static bool should_spare_free_blocks(const struct jdi_space *space, size_t count)
{
    size_t resident = AO_load(&space->resident_blocks);
    return resident <= AO_load(&space->used_blocks) + 2 * space->dense_need + count &&
           (resident + count) * JDI_BLOCK <= AO_load(&space->keep_bytes);
}

/* As find_run, within the limit. Rather than fail or swell the heap, a sparse object goes lower. */
static size_t find_room(struct jdi_space *space, size_t count, bool sparse)
{
    size_t lowest = within_limit(space, count) ? find_run(space, count, false, true) : 0;
    if (!sparse || !lowest)
        return lowest;
    bool spare = should_spare_free_blocks(space, count);
    for (; lowest / JDI_REGION_BLOCKS < space->sparse_from;
         start_sparse_at(space, space->sparse_from / 2)) {
        size_t first = find_run(space, count, true, spare);
        if (first && (spare || is_resident(space, first + count - 1)))
            return first;
    }
    return lowest;
}

/* Returns how many of the blocks are used for the first time since they came from the kernel. */
static size_t claim(struct jdi_space *space, size_t index, uint64_t bits)
{
    struct jdi_region *region = &space->regions[index];
    JDI_CHECK(bits && !(region->taken & bits));
    size_t fresh = count_bits(bits & ~region->resident);
    size_t end = (index + 1) * JDI_REGION_BLOCKS - (size_t)__builtin_clzll(bits);
    jdi_count(&space->used_blocks, count_bits(bits));
    jdi_count(&space->resident_blocks, fresh);
    fresh += region->prepared ? JDI_REGION_BLOCKS : 0;
    if (end <= AO_load(&space->frontier))
        jdi_count(&space->retaken_blocks, fresh);
    else
        AO_store_release(&space->frontier, end);
    space->unswapped_blocks += fresh;
    region->taken |= bits;
    region->resident |= bits;
    region->prepared = false;
    return fresh;
}

/* Once for each half of a huge page that the heap grows by, judges how densely and how fast. The
 * fresh blocks are for objects of `each`, and a sparse one may leave all but its first untouched.
 */
static void note_growth(struct jdi_space *space, size_t last_block, size_t fresh, size_t each,
                        bool sparse)
{
    enum jdi_huge_pages wish = space->config.huge_pages;
    double untouched = sparse ? 1 - 1 / (double)each : 0;
    double weight = (double)fresh / (double)(fresh + JUDGED_BLOCKS);
    space->untouched_share += weight * (untouched - space->untouched_share);
    space->new_blocks += fresh;
    if (space->new_blocks < HUGE_BLOCKS / 2)
        return;
    bool dense = space->untouched_share * SPARSE_SHARE <= 1 &&
                 AO_load(&space->resident_blocks) >= SMALL_HEAP_BLOCKS;
    bool wanted = wish == JDI_HUGE_ALWAYS || (wish == JDI_HUGE_WHERE_DENSE && dense);
    AO_store(&space->growing_at, wanted && jdi_has_huge_pages() ? last_block / HUGE_BLOCKS + 1 : 0);

    /* A large object counts as no more than half a page, since it need not have a successor. */
    uint64_t now = jdi_now(), per_page = 2 * JDI_MIN(now - space->judged_ns, STANDSTILL_NS);
    AO_store(&space->ns_per_page, (3 * AO_load(&space->ns_per_page) + per_page) / 4);
    space->judged_ns = now;
    space->new_blocks = 0;
}

static void mark_free(struct jdi_space *space, size_t index, uint64_t bits)
{
    struct jdi_region *region = &space->regions[index];
    JDI_CHECK((region->taken & bits) == bits);
    region->taken &= ~bits;
    space->lowest_freed = JDI_MIN(space->lowest_freed, index - (index > 0)); /* a run may cross */
    memset(lacks_of_group(space, index), 0, sizeof region->lacks);
    if ((index + 1) * JDI_REGION < AO_load(&space->mapped_bytes))
        memset(lacks_of_group(space, index + 1), 0, sizeof region->lacks);
    if (region->resident & bits)
        space->trim_from = JDI_MAX(space->trim_from, (index + 1) * JDI_REGION_BLOCKS);
}

/* The heap has just grown by `fresh` blocks. If that leaves more than `bytes` resident while some
 * are free, those did not fit or lie higher: swap them. Only then are the fresh ones handed out, so
 * until then they are no part of the peak that another thread records. */
static void stay_within(struct jdi_space *space, size_t bytes, size_t fresh)
{
    if (!fresh)
        return;
    for (size_t owed = fresh * JDI_BLOCK, trimmed;
         owed && jdi_space_resident(space) > bytes && (trimmed = jdi_blocks_trim(space));)
        owed -= JDI_MIN(owed, trimmed);
    pthread_mutex_lock(&space->lock);
    space->unswapped_blocks -= fresh;
    size_t resident = AO_load(&space->resident_blocks);
    if (resident > AO_load(&space->peak_resident_blocks) + space->unswapped_blocks)
        AO_store(&space->peak_resident_blocks, resident - space->unswapped_blocks);
    pthread_mutex_unlock(&space->lock);
}

static void give_back(struct jdi_space *space, struct jdi_blockset *set)
{
    if (set->bits)
        mark_free(space, set->region, set->bits);
    jdi_count(&space->used_blocks, -count_bits(set->bits));
    set->bits = 0;
}

bool jdi_blockset_refill(struct jdi_space *space, struct jdi_blockset *set, size_t run,
                         size_t wanted, bool sparse)
{
    JDI_CHECK(run <= JDI_SHORT_RUN);
    pthread_mutex_lock(&space->lock);
    give_back(space, set);
    size_t first = find_room(space, run, sparse), fresh = 0;
    if (first) {
        size_t room = AO_load(&space->limit_blocks) - AO_load(&space->used_blocks);
        wanted = JDI_MAX(JDI_MIN(wanted, room / 16), run); /* others need the last ones too */
        set->region = first / JDI_REGION_BLOCKS;
        set->bits = ~space->regions[set->region].taken & UINT64_MAX << first % JDI_REGION_BLOCKS;
        for (size_t count = count_bits(set->bits); count > wanted; count--)
            set->bits ^= (uint64_t)1 << (63 - __builtin_clzll(set->bits));
        if (!sparse) {
            space->dense_end = JDI_MAX(space->dense_end, set->region + 1);
            space->dense_blocks += count_bits(set->bits);
        }
        fresh = claim(space, set->region, set->bits);
        note_growth(space, first, fresh, run, sparse);
    }
    pthread_mutex_unlock(&space->lock);
    stay_within(space, jdi_space_limit(space), fresh);
    return first;
}

size_t jdi_blockset_cut(struct jdi_blockset *set, size_t count)
{
    uint64_t starts = run_starts(set->bits, count);
    if (!starts)
        return 0;
    set->bits &= ~(UINT64_MAX >> (64 - count) << lowest_bit(starts));
    return set->region * JDI_REGION_BLOCKS + lowest_bit(starts);
}

void jdi_blockset_free(struct jdi_space *space, struct jdi_blockset *set)
{
    if (!set->bits)
        return;
    pthread_mutex_lock(&space->lock);
    give_back(space, set);
    pthread_mutex_unlock(&space->lock);
}

void jdi_blocks_retire(struct jdi_space *space, struct jdi_blockset *batch, size_t first,
                       size_t count)
{
    size_t end = first + count;
    for (size_t block = first; block < end; block++) {
        AO_store(&space->blocks[block], 0);
        space->spans[block].dirty = true;
    }
    for (size_t region = first / JDI_REGION_BLOCKS; region * JDI_REGION_BLOCKS < end; region++) {
        if (region != batch->region)
            jdi_blockset_free(space, batch);
        batch->region = region;
        batch->bits |= bits_within(region, first, end);
    }
}

/* Takes a free run, unless `first` is 0, and gives up the lock. Returns `first`. */
static size_t claim_run(struct jdi_space *space, size_t first, size_t count, bool sparse)
{
    size_t end = first + count, fresh = 0;
    for (size_t region = first / JDI_REGION_BLOCKS; first && region * JDI_REGION_BLOCKS < end;
         region++)
        fresh += claim(space, region, bits_within(region, first, end));
    note_growth(space, end - 1, fresh, count, sparse);
    pthread_mutex_unlock(&space->lock);
    stay_within(space, AO_load(&space->keep_bytes), fresh);
    return first;
}

size_t jdi_blocks_take(struct jdi_space *space, size_t count, bool sparse)
{
    pthread_mutex_lock(&space->lock);
    return claim_run(space, find_room(space, count, sparse), count, sparse);
}

size_t jdi_blocks_take_roomy(struct jdi_space *space, size_t count)
{
    pthread_mutex_lock(&space->lock);
    size_t gap = JDI_MIN(ROOMY_TIMES * count, ROOMY_MOST_BLOCKS);
    size_t first = within_limit(space, count) ? find_run(space, gap + count + gap, false, true) : 0;
    return claim_run(space, first ? first + gap : 0, count, true);
}

bool jdi_blocks_take_at(struct jdi_space *space, size_t first, size_t count)
{
    size_t end = first + count;
    pthread_mutex_lock(&space->lock);
    bool free = within_limit(space, count) && jdi_space_grow(space, end * JDI_BLOCK);
    for (size_t region = first / JDI_REGION_BLOCKS; free && region * JDI_REGION_BLOCKS < end;
         region++)
        free = !(space->regions[region].taken & bits_within(region, first, end));
    return claim_run(space, free ? first : 0, count, true);
}

/* Takes huge page number `page` aside, if it is all free and none of it is resident. */
static bool take_untouched(struct jdi_space *space, size_t page)
{
    struct jdi_region *regions = space->regions + page * HUGE_REGIONS;
    if (AO_load(&space->resident_blocks) + HUGE_BLOCKS > AO_load(&space->limit_blocks) ||
        !jdi_space_grow(space, (page + 1) * JDI_HUGE_PAGE_BYTES))
        return false;
    for (size_t i = 0; i < HUGE_REGIONS; i++)
        if (regions[i].taken | regions[i].resident)
            return false;
    for (size_t i = 0; i < HUGE_REGIONS; i++)
        regions[i].taken = UINT64_MAX;
    return true;
}

/* A table has one byte for `share` of the range. Each of its huge pages but the first is tried with
 * several of the range's before those that it serves, as the program may overtake any one. The
 * fault writes the entry of the first block served, so nobody may have that block meanwhile. */
static void prepare_table(struct jdi_space *space, unsigned char *table, size_t share, size_t page)
{
    size_t index = (page + TABLE_LEAD) / share, first = index * share;
    if (page > first)
        return;
    pthread_mutex_lock(&space->lock);
    size_t served = (first + share) * JDI_HUGE_PAGE_BYTES;
    bool ours = served <= space->bytes && jdi_space_map_tables(space, served) &&
                (first == page || take_untouched(space, first));
    pthread_mutex_unlock(&space->lock);
    if (!ours)
        return;
    jdi_fault_huge(table + index * JDI_HUGE_PAGE_BYTES);
    pthread_mutex_lock(&space->lock);
    for (size_t i = 0; first != page && i < HUGE_REGIONS; i++)
        mark_free(space, first * HUGE_REGIONS + i, UINT64_MAX);
    pthread_mutex_unlock(&space->lock);
}

bool jdi_blocks_prepare(struct jdi_space *space, size_t ahead)
{
    pthread_mutex_lock(&space->lock);
    size_t page = AO_load(&space->growing_at), end = page ? page + ahead : 0;
    while (page < end && !take_untouched(space, page))
        page++;
    if (page == end)
        AO_store(&space->growing_at, 0);
    pthread_mutex_unlock(&space->lock);
    if (page == end)
        return false;

    prepare_table(space, space->marks, JDI_GRANULE, page);
    if (!space->config.unarmed)
        prepare_table(space, space->armed, JDI_ARMED_SHARE, page);
    jdi_fault_huge((void *)(space->start + page * JDI_HUGE_PAGE_BYTES));

    pthread_mutex_lock(&space->lock);
    for (size_t index = page * HUGE_REGIONS; index < (page + 1) * HUGE_REGIONS; index++) {
        space->regions[index].resident = UINT64_MAX;
        space->regions[index].prepared = true;
        mark_free(space, index, UINT64_MAX);
    }
    jdi_count(&space->resident_blocks, HUGE_BLOCKS);
    space->unswapped_blocks += HUGE_BLOCKS;
    pthread_mutex_unlock(&space->lock);
    stay_within(space, jdi_space_limit(space), HUGE_BLOCKS);
    return true;
}

static uint64_t trimmable(const struct jdi_space *space, size_t block)
{
    const struct jdi_region *region = &space->regions[block / JDI_REGION_BLOCKS];
    return region->resident & ~region->taken;
}

static bool can_trim(const struct jdi_space *space, size_t block)
{
    return trimmable(space, block) >> block % JDI_REGION_BLOCKS & 1;
}

/* Takes the highest free resident run aside that stays within one huge page. Returns its end. */
static size_t take_trim(struct jdi_space *space, size_t *start)
{
    size_t end = space->trim_from;
    while (end > 0 && !can_trim(space, end - 1))
        end -= trimmable(space, end - 1) ? 1 : (end - 1) % JDI_REGION_BLOCKS + 1;
    size_t first = end;
    while (first > 0 && can_trim(space, first - 1) && (first == end || first % HUGE_BLOCKS != 0))
        first--;
    for (size_t index = first / JDI_REGION_BLOCKS; index * JDI_REGION_BLOCKS < end; index++) {
        space->regions[index].taken |= bits_within(index, first, end);
        space->regions[index].resident &= ~bits_within(index, first, end);
        space->regions[index].prepared = false;
    }
    jdi_count(&space->resident_blocks, first - end);
    *start = space->trim_from = first;
    return end;
}

size_t jdi_blocks_trim(struct jdi_space *space)
{
    size_t resident = jdi_space_resident(space), first;
    if (resident <= AO_load(&space->keep_bytes) || resident <= jdi_space_used(space))
        return 0;
    pthread_mutex_lock(&space->lock);
    size_t end = take_trim(space, &first);
    pthread_mutex_unlock(&space->lock);
    if (first == end)
        return 0;

    JDI_DELICATE();
    size_t offset = first * JDI_BLOCK, bytes = (end - first) * JDI_BLOCK;
    bool zeroed = jdi_discard((void *)(space->start + offset), bytes);
    jdi_discard(jdi_mark_at(space, offset), bytes / JDI_GRANULE);
    if (!space->config.unarmed)
        jdi_discard(space->armed + offset / JDI_ARMED_SHARE, bytes / JDI_ARMED_SHARE);
    for (size_t block = first; block < end; block++)
        space->spans[block].dirty &= !zeroed;
    pthread_mutex_lock(&space->lock);
    for (size_t index = first / JDI_REGION_BLOCKS; index * JDI_REGION_BLOCKS < end; index++)
        mark_free(space, index, bits_within(index, first, end));
    pthread_mutex_unlock(&space->lock);
    return bytes;
}
