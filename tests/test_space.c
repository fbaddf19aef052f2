/* Size classes, finding a cell from an address, and the block allocator. */
#include "heaps.h"

enum { LIMIT_BLOCKS = 4500 }; /* several steps of mapping, and groups of regions */

static struct jdi_space space;

static void set_up(void)
{
    struct jdi_space_config config = {.limit_bytes = (size_t)LIMIT_BLOCKS * JDI_BLOCK};
    ck_assert(jdi_space_init(&space, config));
}

static void tear_down(void)
{
    jdi_space_destroy(&space);
}

static void free_blocks(size_t first, size_t count)
{
    struct jdi_blockset batch = {0};
    jdi_blocks_retire(&space, &batch, first, count);
    jdi_blockset_free(&space, &batch);
}

/* Counts both the rounding of a cell and the unused end of its span. */
START_TEST(no_size_above_128_bytes_wastes_more_than_a_fifth)
{
    for (size_t bytes = 1; bytes <= JDI_MEDIUM_MAX; bytes++) {
        unsigned number = jdi_class_of(bytes);
        JDI_CHECK(number < JDI_CLASSES);
        struct jdi_class size = space.classes[number];
        size_t span_bytes = (size_t)size.blocks * JDI_BLOCK;
        JDI_CHECK(size.cell_bytes >= bytes && size.cell_bytes % JDI_GRANULE == 0);
        JDI_CHECK((size_t)size.cells * size.cell_bytes <= span_bytes);
        if (bytes > 128 && 5 * (span_bytes - size.cells * bytes) > span_bytes)
            ck_abort_msg("%u objects of %zu bytes take %zu", size.cells, bytes, span_bytes);
    }
    size_t large = JDI_MEDIUM_MAX + 1, taken = jdi_round_up(large, JDI_BLOCK);
    ck_assert_uint_le(5 * (taken - large), taken);
}
END_TEST

START_TEST(the_inline_allocator_uses_the_same_classes)
{
    jd_thread *thread = open_heap("workers=0");
    for (size_t bytes = 1; bytes <= 2 * JD_SMALL_MAX; bytes++)
        ck_assert_uint_eq(jd_size(thread, must_alloc(thread, JD_DATA, bytes)),
                          space.classes[jdi_class_of(bytes)].cell_bytes);
    close_heap(thread);
}
END_TEST

/* The collector multiplies by a reciprocal instead. */
START_TEST(every_granule_leads_to_its_cell)
{
    for (unsigned number = 0; number < JDI_CLASSES; number++) {
        struct jdi_class size = space.classes[number];
        size_t start = jdi_blocks_take(&space, size.blocks, false) * JDI_BLOCK;
        ck_assert_uint_ne(start, 0);
        jdi_span_begin(&space, start / JDI_BLOCK, JD_DATA, number);
        for (size_t into = JDI_GRANULE - 1; into < (size_t)size.blocks * JDI_BLOCK;
             into += JDI_GRANULE)
            JDI_CHECK(jdi_cell_start(&space, jdi_block_at(&space, start + into), start + into) ==
                      start + into - into % size.cell_bytes);
    }
}
END_TEST

/* A young span in which all but `free` cells have survived. It becomes the head of `list`. */
static size_t add_survivors(unsigned *list, jd_kind kind, unsigned number, size_t free)
{
    struct jdi_class size = space.classes[number];
    size_t head = jdi_blocks_take(&space, size.blocks, false);
    ck_assert_uint_ne(head, 0);
    jdi_span_begin(&space, head, kind, number);
    space.blocks[head] &= ~(jdi_block){.route = JDI_ROUTE_UNREACHED}.bits;
    for (size_t cell = free; cell < size.cells; cell++)
        *jdi_mark_at(&space, head * JDI_BLOCK + cell * size.cell_bytes) = space.colour;
    jdi_span_link(&space, list, head);
    return head;
}

static bool is_reused(size_t cell_bytes, size_t free)
{
    unsigned list = 0, number = jdi_class_of(cell_bytes);
    size_t head = add_survivors(&list, JD_DATA, number, free);
    jdi_spans_sweep_young(&space, list, 1);
    return jdi_span_reuse(&space, JD_DATA, number) == head;
}

START_TEST(a_span_is_reused_if_it_yields_enough_cells_or_room_is_short)
{
    ck_assert(is_reused(32, 26) && !is_reused(32, 25)); /* of 128 */
    ck_assert(is_reused(256, 4) && !is_reused(256, 3)); /* of 16 */
    space.use_every_cell = true;
    ck_assert(is_reused(32, 1) && !is_reused(32, 0));
}
END_TEST

/* There are more kinds and sizes than a sweep has chains for. */
START_TEST(a_sweep_offers_each_span_once_to_its_own_kind_and_size)
{
    enum { ROUNDS = 3 };
    unsigned list = 0;
    size_t count = 0;
    for (int round = 0; round < ROUNDS; round++)
        for (unsigned number = 0; number < JD_ABI_RUNS; number++)
            for (jd_kind kind = JD_DATA; kind <= JD_REFS; kind++, count++)
                add_survivors(&list, kind, number, space.classes[number].cells - 1);
    jdi_spans_sweep_young(&space, list, count);

    for (unsigned number = 0; number < JD_ABI_RUNS; number++) {
        for (jd_kind kind = JD_DATA; kind <= JD_REFS; kind++) {
            for (int round = 0; round < ROUNDS; round++) {
                size_t head = jdi_span_reuse(&space, kind, number);
                jdi_block block = jdi_block_at(&space, head * JDI_BLOCK);
                ck_assert(block.kind == kind && block.size_class == number);
            }
            ck_assert_uint_eq(jdi_span_reuse(&space, kind, number), 0);
        }
    }
}
END_TEST

START_TEST(the_pace_of_growth_is_measured)
{
    ck_assert_uint_ne(jdi_blocks_take(&space, JDI_HUGE_PAGE_BYTES / JDI_BLOCK, false), 0);
    ck_assert_uint_ge(space.ns_per_page, 10 * JDI_MILLISECOND); /* one object is no trend */
    space.ns_per_page = 10 * JDI_SECOND;
    for (int page = 0; page < 7; page++)
        ck_assert_uint_ne(jdi_blocks_take(&space, JDI_HUGE_PAGE_BYTES / JDI_BLOCK, false), 0);
    ck_assert_uint_lt(space.ns_per_page, 2 * JDI_SECOND); /* however long that took */
}
END_TEST

struct run {
    size_t first, count;
};

static bool taken[4 * LIMIT_BLOCKS] = {true};

static size_t lowest_fit(size_t count, size_t from)
{
    for (size_t block = from, free = 0; block < space.bytes / JDI_BLOCK; block++) {
        if (count <= JDI_SHORT_RUN && block % JDI_REGION_BLOCKS == 0)
            free = 0;
        free = taken[block] ? 0 : free + 1;
        if (free == count)
            return block + 1 - count;
    }
    return 0;
}

START_TEST(blocks_are_taken_lowest_first_up_to_the_limit)
{
    static struct run runs[1000];
    uint64_t random = 1;
    size_t used = 0, refusals = 0;
    AO_store(&space.keep_bytes, 0);
    for (size_t step = 0; step < scaled(20000, 4000); step++) {
        struct run *run = &runs[random_below(&random, LENGTH(runs))];
        if (run->first) {
            free_blocks(run->first, run->count);
            memset(taken + run->first, false, run->count);
            used -= run->count;
            run->first = 0;
        } else {
            run->count = 1 + random_below(&random, step % 8 ? 8 : 200);
            size_t expected = used + run->count > LIMIT_BLOCKS ? 0 : lowest_fit(run->count, 0);
            run->first = jdi_blocks_take(&space, run->count, false);
            JDI_CHECK(run->first == expected);
            refusals += !expected;
            memset(taken + run->first, true, expected ? run->count : 0);
            used += expected ? run->count : 0;
        }
        JDI_CHECK(jdi_space_used(&space) == used * JDI_BLOCK);
    }
    ck_assert_uint_gt(refusals, 0);
    while (jdi_blocks_trim(&space))
        continue;
    ck_assert_uint_eq(jdi_space_resident(&space), used * JDI_BLOCK);
}
END_TEST

/* Takes the lowest free block as a thread would, and returns it. */
static size_t take_by_set(void)
{
    struct jdi_blockset set = {0};
    JDI_CHECK(jdi_blockset_refill(&space, &set, 1, 1, false));
    return jdi_blockset_cut(&set, 1);
}

/* What searches have learnt while the bound was high must not hide a run once it has fallen. */
START_TEST(sparse_objects_are_placed_lowest_first_above_the_latest_cells)
{
    static struct run runs[200];
    uint64_t random = 1;
    size_t passed_over = 0;
    memset(taken + 1, false, sizeof taken - 1);
    for (size_t step = 0; step < scaled(40000, 8000); step++) {
        struct run *run = &runs[random_below(&random, LENGTH(runs))];
        if (run->first) {
            free_blocks(run->first, run->count);
            memset(taken + run->first, false, run->count);
            run->first = 0;
        } else if (step % 8 == 0) {
            space.dense_end = random_below(&random, 4) ? 0 : random_below(&random, 40);
            space.dense_blocks = 10 * (size_t)LIMIT_BLOCKS; /* so that all free ones are spared */
            jdi_blocks_end_period(&space);
        } else {
            bool sparse = random_below(&random, 4);
            run->count = 1 + random_below(&random, step % 31 ? 44 : 100);
            run->first = lowest_fit(run->count, sparse * space.sparse_from * JDI_REGION_BLOCKS);
            passed_over += run->first != lowest_fit(run->count, 0);
            JDI_CHECK(jdi_blocks_take(&space, run->count, sparse) == run->first);
            memset(taken + run->first, true, run->count);
        }
    }
    ck_assert_uint_gt(passed_over, 100);
}
END_TEST

START_TEST(a_sparse_object_takes_the_room_of_cells_when_there_is_no_other)
{
    enum { CELLS = 4 * JDI_REGION_BLOCKS, LONG = JDI_REGION_BLOCKS };
    for (size_t block = 1; block < CELLS; block++)
        ck_assert_uint_eq(take_by_set(), block);
    free_blocks(1, CELLS - 1);
    jdi_blocks_end_period(&space);
    ck_assert_uint_eq(jdi_blocks_take(&space, LONG, true), CELLS);

    if (_i) { /* no more memory */
        AO_store(&space.keep_bytes, jdi_space_resident(&space));
    } else { /* no more addresses */
        AO_store(&space.limit_blocks, SIZE_MAX / JDI_BLOCK);
        AO_store(&space.keep_bytes, SIZE_MAX);
        ck_assert(jdi_blocks_take_at(&space, CELLS + LONG, space.bytes / JDI_BLOCK - CELLS - LONG));
    }
    ck_assert_uint_eq(jdi_blocks_take(&space, LONG, true), CELLS / 2);
}
END_TEST

START_TEST(or_when_far_more_is_free_than_cells_have_lately_needed)
{
    enum { HALF = 8 * JDI_REGION_BLOCKS, ALL = 2 * HALF };
    ck_assert_uint_eq(jdi_blocks_take(&space, ALL - 2, false), 1);
    ck_assert_uint_eq(take_by_set(), ALL - 1);
    free_blocks(1, ALL - 1);
    jdi_blocks_end_period(&space);
    ck_assert_uint_eq(jdi_blocks_take(&space, JDI_REGION_BLOCKS, true), HALF);
}
END_TEST

START_TEST(and_maps_nothing_in_vain_first)
{
    enum { CELLS = LIMIT_BLOCKS / 2 };
    for (size_t block = 1; block < CELLS; block++)
        JDI_CHECK(take_by_set() == block);
    free_blocks(1, CELLS - 1);
    jdi_blocks_end_period(&space);
    AO_store(&space.keep_bytes, jdi_space_resident(&space));
    size_t mapped = AO_load(&space.mapped_bytes);
    ck_assert_uint_eq(jdi_blocks_take(&space, CELLS - 1, true), 1);
    ck_assert_uint_eq(AO_load(&space.mapped_bytes), mapped);
}
END_TEST

/* Or each large object would cost time in proportion to the heap, under the lock. */
START_TEST(the_search_for_a_long_run_starts_above_what_is_full)
{
    enum { FULL = LIMIT_BLOCKS / 2, LONG = JDI_REGION_BLOCKS + 1 };
    ck_assert_uint_eq(jdi_blocks_take(&space, FULL, false), 1);
    for (int i = 0; i < 2; i++) {
        ck_assert_uint_eq(jdi_blocks_take(&space, LONG, false), 1 + FULL);
        free_blocks(1 + FULL, LONG);
    }
    ck_assert_uint_ge(space.search[false][JDI_REGION_BLOCKS], FULL / JDI_REGION_BLOCKS - 1);
}
END_TEST

/* A hole that is just too short keeps the search from starting higher. */
START_TEST(and_skips_the_full_groups_above_a_hole)
{
    enum { GROUP = 16, FULL = 3 * GROUP * JDI_REGION_BLOCKS, HOLE = JDI_REGION_BLOCKS };
    ck_assert_uint_eq(jdi_blocks_take(&space, FULL, false), 1);
    free_blocks(HOLE, HOLE);
    ck_assert_uint_eq(jdi_blocks_take(&space, HOLE + 1, false), 1 + FULL);
    ck_assert_uint_eq(space.regions[GROUP].lacks[true], HOLE);
    ck_assert_uint_eq(jdi_blocks_take(&space, HOLE, false), HOLE);
}
END_TEST

/* A search has found that the second group lacks such a run, and the first gains its start. */
START_TEST(a_run_is_found_that_reaches_into_a_group_which_had_none)
{
    enum { EDGE = 16 * JDI_REGION_BLOCKS, ALL = 3 * EDGE };
    ck_assert_uint_eq(jdi_blocks_take(&space, ALL - 1, false), 1);
    free_blocks(EDGE, 10);
    ck_assert_uint_eq(jdi_blocks_take(&space, 20, false), ALL);
    free_blocks(EDGE - 10, 10);
    ck_assert_uint_eq(jdi_blocks_take(&space, 20, false), EDGE - 10);
}
END_TEST

/* Whether or not the kernel has had the blocks back, and however its pages straddle them. */
START_TEST(a_large_object_is_zeroed_and_its_neighbours_are_not)
{
    size_t bytes = 5 * JDI_BLOCK, heads[3];
    for (size_t i = 0; i < LENGTH(heads); i++) {
        heads[i] = jdi_blocks_take(&space, bytes / JDI_BLOCK, false);
        memset((char *)space.start + heads[i] * JDI_BLOCK, 0xff, bytes);
    }
    free_blocks(heads[1], bytes / JDI_BLOCK);
    AO_store(&space.keep_bytes, _i ? 0 : SIZE_MAX);
    ck_assert_uint_eq(jdi_blocks_trim(&space), _i ? bytes : 0);
    ck_assert_uint_eq(jdi_blocks_take(&space, bytes / JDI_BLOCK, false), heads[1]);
    jdi_large_clear(&space, heads[1], bytes / JDI_BLOCK, JD_REFS);
    const unsigned char *memory = (unsigned char *)space.start + heads[0] * JDI_BLOCK;
    for (size_t i = 0; i < LENGTH(heads) * bytes; i++)
        JDI_CHECK(memory[i] == (i / bytes == 1 ? 0 : 0xff));
}
END_TEST

static AO_t owners[4 * LIMIT_BLOCKS];

static void *take_and_free(void *number)
{
    uint64_t random = (uintptr_t)number;
    for (size_t step = 0; step < scaled(5000, 1000); step++) {
        size_t count = 1 + random_below(&random, 12), first = jdi_blocks_take(&space, count, false);
        JDI_CHECK(first);
        AO_t *word = (AO_t *)(space.start + first * JDI_BLOCK);
        *word = (AO_t)&random;
        for (size_t block = first; block < first + count; block++)
            JDI_CHECK(AO_fetch_and_add1(&owners[block]) == 0);
        jdi_blocks_trim(&space);
        for (size_t block = first; block < first + count; block++)
            AO_fetch_and_sub1(&owners[block]);
        JDI_CHECK(AO_load(word) == (AO_t)&random);
        free_blocks(first, count);
    }
    return NULL;
}

START_TEST(a_block_has_one_owner_and_is_not_trimmed_under_it)
{
    AO_store(&space.keep_bytes, 0);
    run_threads(4, take_and_free);
    while (jdi_blocks_trim(&space))
        continue;
    ck_assert_uint_eq(jdi_space_used(&space), 0);
    ck_assert_uint_eq(jdi_space_resident(&space), 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("space");
    TCase *tests = tcase_create("space");
    tcase_set_timeout(tests, 60);
    tcase_add_checked_fixture(tests, set_up, tear_down);
    tcase_add_test(tests, no_size_above_128_bytes_wastes_more_than_a_fifth);
    tcase_add_test(tests, the_inline_allocator_uses_the_same_classes);
    tcase_add_test(tests, every_granule_leads_to_its_cell);
    tcase_add_test(tests, a_span_is_reused_if_it_yields_enough_cells_or_room_is_short);
    tcase_add_test(tests, a_sweep_offers_each_span_once_to_its_own_kind_and_size);
    tcase_add_test(tests, the_pace_of_growth_is_measured);
    tcase_add_test(tests, blocks_are_taken_lowest_first_up_to_the_limit);
    tcase_add_test(tests, sparse_objects_are_placed_lowest_first_above_the_latest_cells);
    tcase_add_loop_test(tests, a_sparse_object_takes_the_room_of_cells_when_there_is_no_other, 0,
                        2);
    tcase_add_test(tests, or_when_far_more_is_free_than_cells_have_lately_needed);
    tcase_add_test(tests, and_maps_nothing_in_vain_first);
    tcase_add_test(tests, the_search_for_a_long_run_starts_above_what_is_full);
    tcase_add_test(tests, and_skips_the_full_groups_above_a_hole);
    tcase_add_test(tests, a_run_is_found_that_reaches_into_a_group_which_had_none);
    tcase_add_loop_test(tests, a_large_object_is_zeroed_and_its_neighbours_are_not, 0, 2);
    tcase_add_test(tests, a_block_has_one_owner_and_is_not_trimmed_under_it);
    suite_add_tcase(suite, tests);
    return suite;
}
