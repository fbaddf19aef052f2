/* Allocation, the built-in kinds, and every way of storing a reference. */
#include "support.h"

static const size_t sizes[] = {1,    16,   17,   48,    256,   257,       513,           1024,
                               1025, 4096, 4097, 40000, 65536, 128 * KIB, 128 * KIB + 1, 3 * MIB};
static void *watched, *root;

START_TEST(objects_are_aligned_zeroed_and_found_from_inside)
{
    open_heap("verify");
    size_t bytes = sizes[_i];
    for (int round = 0; round < 12; round++) {
        char *object = allocate(round % 2 ? JD_REFS : JD_CONSERVATIVE, bytes);
        size_t usable = jd_size(self, object);
        ck_assert_uint_eq((uintptr_t)object % 16, 0);
        ck_assert_uint_ge(usable, bytes);
        ck_assert_uint_le(usable, bytes <= 128 ? bytes + 15 : bytes + bytes / 4);
        ck_assert(object[0] == 0 && memcmp(object, object + 1, usable - 1) == 0);
        ck_assert_ptr_eq(jd_base(self, object + bytes / 2), object);
        ck_assert_ptr_eq(jd_base(self, object + usable - 1), object);
        ck_assert_ptr_ne(jd_base(self, object + usable), object);
        memset(object, 0x11, usable);
        memset(allocate(JD_DATA, bytes), 0x11, bytes);
        if (round % 3 == 2)
            collect();
    }
}
END_TEST

START_TEST(zero_bytes_give_distinct_objects)
{
    open_heap("verify");
    capture_stderr();
    for (jd_kind kind = JD_DATA; kind <= JD_REFS; kind++) {
        void *first = allocate(kind, 0), *second = allocate(kind, 0);
        collect();
        ck_assert_ptr_ne(first, second);
        ck_assert(exists(&first) && exists(&second));
    }
    ck_assert_str_eq(complaints(), "");
}
END_TEST

START_TEST(unknown_kinds_are_refused)
{
    open_heap(NULL);
    const jd_kind kinds[] = {JD_NO_KIND, 6, 255, 256, UINT32_MAX};
    for (size_t i = 0; i < LENGTH(kinds); i++) {
        ASSERT_FAILS(!jd_alloc(self, kinds[i], 16), "jd_alloc: this heap has no kind");
        ASSERT_FAILS(!jd_alloc(self, kinds[i], MIB), "jd_alloc: this heap has no kind");
    }
}
END_TEST

START_TEST(only_objects_have_a_base_and_a_size)
{
    open_heap(NULL);
    char *object = token(1);
    const void *others[] = {NULL, &root, &object, object + 100 * MIB, (void *)UINTPTR_MAX};
    for (size_t i = 0; i < LENGTH(others); i++)
        ck_assert(!jd_base(self, others[i]) && jd_size(self, others[i]) == 0);
}
END_TEST

static const struct {
    jd_kind holder;
    size_t bytes, offset;
    bool keeps;
} pointers[] = {
    {JD_REFS, 48, 0, true},
    {JD_REFS, 48, 1, false},
    {JD_REFS, 48, 8, false},
    {JD_DATA, 48, 0, false},
    {JD_CONSERVATIVE, 48, 47, true},
    {JD_CONSERVATIVE, 48, 48, false},
    {JD_CONSERVATIVE, 40000, 39999, true},
    {JD_CONSERVATIVE, MIB, MIB - 1, true},
    {JD_CONSERVATIVE, MIB, MIB, false},
};

APART void point_at_watched(int row)
{
    watched = allocate(JD_DATA, pointers[row].bytes);
    jd_store(self, root, (char *)watched + pointers[row].offset);
}

START_TEST(each_kind_counts_its_own_sort_of_pointer)
{
    open_heap("verify");
    jd_root_add(heap, &root, sizeof root);
    root = allocate(pointers[_i].holder, 16);
    for (int round = 0; round < 2; round++) { /* the holder is young, then old */
        point_at_watched(_i);
        collect();
        ck_assert_int_eq(exists(&watched), pointers[_i].keeps);
    }
}
END_TEST

START_TEST(small_integers_and_foreign_pointers_may_be_stored_plainly)
{
    open_heap("verify");
    uintptr_t *words = allocate(JD_REFS, 32);
    collect();
    const uintptr_t ignored[] = {16, 0xfffffff0, (uintptr_t)sizes, UINTPTR_MAX - 15};
    memcpy(words, ignored, sizeof ignored);
    collect();
    ck_assert_mem_eq(words, ignored, sizeof ignored);
}
END_TEST

START_TEST(a_store_is_safe_on_any_address)
{
    open_heap("verify");
    void *local, **foreign = malloc(sizeof *foreign), **data = allocate(JD_DATA, 16);
    void **slots[] = {&local, &root, foreign, data}, *value = token(1);
    collect();
    for (size_t i = 0; i < LENGTH(slots); i++) {
        jd_store(self, slots[i], value);
        ck_assert_ptr_eq(*slots[i], value);
        ck_assert(!jd_compare_and_swap(self, slots[i], 0, 16));
        ck_assert(jd_compare_and_swap(self, slots[i], (uintptr_t)value, 16));
        ck_assert_ptr_eq(*slots[i], (void *)16);
    }
    jd_changed(self, foreign);
    jd_changed(self, data);
    collect();
    free(foreign);
}
END_TEST

enum { STORE, STORE_WORD, SWAP, COPY, FILL, CHANGED, WAYS };

APART void put_token(void **array, size_t index, int way, uintptr_t number)
{
    void *value = token(number), **slot = array + index;
    if (way == STORE)
        jd_store(self, slot, value);
    else if (way == STORE_WORD)
        jd_store_word(self, slot, (uintptr_t)value);
    else if (way == SWAP)
        REQUIRE(jd_compare_and_swap(self, slot, (uintptr_t)*slot, (uintptr_t)value));
    else if (way == COPY)
        jd_copy(self, slot, &value, 1);
    else if (way == FILL)
        jd_fill(self, slot, (uintptr_t)value, 1);
    else
        *slot = value, jd_changed(self, array);
}

START_TEST(every_store_keeps_a_young_object_in_an_old_one)
{
    open_heap("verify");
    const size_t counts[] = {2, 1000, 100000};
    for (size_t i = 0; i < 2 * LENGTH(counts); i++) {
        size_t count = counts[i / 2];
        void **array = allocate(i % 2 ? JD_REFS : JD_CONSERVATIVE, count * sizeof *array);
        collect();
        for (uintptr_t round = 0; round < 2; round++) { /* a pause arms the slot again */
            put_token(array, count - 1, _i, round);
            collect();
            ck_assert(is_token(array[count - 1], round));
        }
    }
}
END_TEST

START_TEST(copy_moves_overlapping_ranges_amid_pauses)
{
    open_heap("verify,stress");
    enum { COUNT = 5000 };
    void **array = allocate(JD_REFS, (COUNT + 3) * sizeof *array);
    for (size_t i = 0; i < COUNT; i++)
        jd_store(self, array + i, token(i));
    for (size_t shift = 0; shift <= 3; shift++) {
        jd_collect_hint(heap);
        jd_copy(self, array + shift, array, COUNT);
        jd_fill(self, array, 0, shift);
        collect();
        for (size_t i = 0; i < COUNT; i++)
            REQUIRE(is_token(array[i + shift], i));
        jd_copy(self, array, array + shift, COUNT);
    }
    jd_copy(self, NULL, NULL, 0);
    jd_fill(self, NULL, 0, 0);
}
END_TEST

START_TEST(copy_does_what_memmove_does_at_any_length_and_distance)
{
    open_heap("");
    enum { WORDS = 60, FARTHEST = 20 };
    uintptr_t *words = allocate(JD_REFS, WORDS * sizeof *words), expected[WORDS];
    for (size_t count = 0; count <= WORDS - 2 * FARTHEST; count++) {
        for (size_t to = 0; to <= 2 * (size_t)FARTHEST; to++) {
            for (size_t i = 0; i < WORDS; i++)
                jd_store_word(self, words + i, expected[i] = 2 * i + 1);
            memmove(expected + to, expected + FARTHEST, count * sizeof *words);
            jd_copy(self, words + to, words + FARTHEST, count);
            REQUIRE(memcmp(words, expected, sizeof expected) == 0);
        }
    }
}
END_TEST

START_TEST(fill_sets_just_its_words_at_any_length_and_place)
{
    open_heap("");
    enum { WORDS = 40 };
    uintptr_t *words = allocate(JD_REFS, WORDS * sizeof *words);
    for (size_t first = 0; first < 4; first++) {
        for (size_t count = 0; first + count <= WORDS; count++) {
            for (size_t i = 0; i < WORDS; i++)
                jd_store_word(self, words + i, 1);
            jd_fill(self, words + first, 3, count);
            for (size_t i = 0; i < WORDS; i++)
                REQUIRE(words[i] == (i >= first && i < first + count ? 3 : 1));
        }
    }
}
END_TEST

static atomic_bool filling;

static void *fill_until_a_cycle_ends(void *unused)
{
    self = jd_thread_attach(heap);
    void **array = allocate(JD_REFS, 64 * KIB), *value = token(1);
    filling = true;
    while (stats().cycles < 1)
        jd_fill(self, array, (uintptr_t)value, 4 * KIB);
    while (stats().cycles < 2)
        jd_copy(self, array + 4 * KIB, array, 4 * KIB);
    REQUIRE(is_token(array[4 * KIB - 1], 1));
    return unused;
}

START_TEST(bulk_operations_let_pauses_happen)
{
    open_heap("verify");
    pthread_t filler = spawn(fill_until_a_cycle_ends, NULL);
    AWAIT(filling);
    collect();
    collect();
    join(filler);
}
END_TEST

static void *push_cells(void *top)
{
    self = jd_thread_attach(heap);
    for (size_t i = scaled(50000, 3000); i > 0; i--) {
        void **cell = allocate(JD_REFS, 16);
        do
            *cell = __atomic_load_n((void **)top, __ATOMIC_ACQUIRE);
        while (!jd_compare_and_swap(self, top, (uintptr_t)*cell, (uintptr_t)cell));
    }
    return NULL;
}

START_TEST(a_lock_free_stack_loses_nothing)
{
    open_heap("stress,workers=2");
    void **top = allocate(JD_REFS, 16);
    pthread_t threads[3];
    for (size_t i = 0; i < LENGTH(threads); i++)
        threads[i] = spawn(push_cells, top);
    for (size_t i = 0; i < LENGTH(threads); i++)
        join(threads[i]);
    collect();
    ck_assert_uint_eq(list_length(*top), LENGTH(threads) * scaled(50000, 3000));
}
END_TEST

/* The link is a cell's last word. Neighbours differ in size, in kind, in both or in neither. */
START_TEST(a_list_of_unlike_cells_is_marked_to_its_end)
{
    enum { CELLS = 5000 };
    open_heap(NULL);
    void **list = NULL;
    for (size_t i = 0; i < CELLS; i++) {
        bool conservative = i / 5 % 2;
        void **cell = allocate(conservative ? JD_CONSERVATIVE : JD_REFS, 16 << i / 3 % 3);
        /* Only the right sort of scan sees a link into the middle of a cell. */
        cell[jd_size(self, cell) / sizeof *cell - 1] = conservative && list ? list + 1 : list;
        list = cell;
    }
    collect();
    collect();
    size_t cells = 0;
    for (void **cell = list; cell; cells++)
        cell = jd_base(self, cell[jd_size(self, cell) / sizeof *cell - 1]);
    ck_assert_uint_eq(cells, CELLS);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("objects");
    TCase *group = ANYWHERE(
        suite, zero_bytes_give_distinct_objects, unknown_kinds_are_refused,
        only_objects_have_a_base_and_a_size,
        small_integers_and_foreign_pointers_may_be_stored_plainly, a_store_is_safe_on_any_address,
        copy_moves_overlapping_ranges_amid_pauses,
        copy_does_what_memmove_does_at_any_length_and_distance,
        fill_sets_just_its_words_at_any_length_and_place, bulk_operations_let_pauses_happen,
        a_lock_free_stack_loses_nothing, a_list_of_unlike_cells_is_marked_to_its_end);
    tcase_add_loop_test(group, objects_are_aligned_zeroed_and_found_from_inside, 0, LENGTH(sizes));
    tcase_add_loop_test(group, each_kind_counts_its_own_sort_of_pointer, 0, LENGTH(pointers));
    tcase_add_loop_test(group, every_store_keeps_a_young_object_in_an_old_one, 0, WAYS);
    return suite;
}
