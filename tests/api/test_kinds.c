/* Precise kinds: bitmaps, tag schemes and trace functions. */
#include "support.h"

enum { WORDS = 12, NAN_PREFIX = 0xfffc };
enum {
    BITMAP,
    HEADER,
    LOW_TAGS,
    NAN_BOXES,
    TRACED,
    TRACED_TAGS,
    TRACED_RANGE,
    IN_PAUSES,
    MIXED,
    TRACED_MIXED,
    SCHEMES
};

static void *targets[WORDS];

static void trace_even_values(jd_tracer *tracer, void *object, size_t bytes, void *data)
{
    REQUIRE(data == targets);
    for (size_t i = 0; i < bytes / 8; i += 2)
        jd_trace(tracer, __atomic_load_n((void **)object + i, __ATOMIC_RELAXED));
}

static void trace_even_slots(jd_tracer *tracer, void *object, size_t bytes, void *data)
{
    (void)data;
    for (size_t i = 0; i < bytes / 8; i += 2)
        jd_trace_slot(tracer, (void **)object + i);
}

static void trace_even_ranges(jd_tracer *tracer, void *object, size_t bytes, void *data)
{
    (void)data;
    for (size_t i = 0; i < bytes / 8; i += 2)
        jd_trace_range(tracer, (void **)object + i, 8);
}

static void trace_plain_and_boxed(jd_tracer *tracer, void *object, size_t bytes, void *data)
{
    for (size_t i = 0; i < bytes / 8; i += 4)
        jd_trace(tracer, __atomic_load_n((void **)object + i, __ATOMIC_RELAXED));
    trace_even_slots(tracer, object, bytes, data);
}

static jd_kind define(int scheme)
{
    jd_tags low = jd_low_tags(3, 1 << 1 | 1 << 5), boxed = jd_nan_tags(NAN_PREFIX);
    const jd_kind kinds[SCHEMES] = {
        [BITMAP] = jd_kind_bitmap(heap, "bitmap", 1, 2),
        [HEADER] = jd_kind_tagged(heap, "header", NULL, 3),
        [LOW_TAGS] = jd_kind_tagged(heap, "low tags", &low, 0),
        [NAN_BOXES] = jd_kind_tagged(heap, "boxes", &boxed, 0),
        [TRACED] = jd_kind_traced(heap, "traced", NULL, trace_even_values, targets, 0),
        [TRACED_TAGS] = jd_kind_traced(heap, "traced boxes", &boxed, trace_even_slots, NULL, 0),
        [TRACED_RANGE] = jd_kind_traced(heap, "ranges", NULL, trace_even_ranges, NULL, 0),
        [MIXED] = jd_kind_mixed(heap, "mixed", &boxed, 4, 1 | 1 << 2),
        [TRACED_MIXED] = jd_kind_traced(heap, "both", &boxed, trace_plain_and_boxed, NULL, 0),
        [IN_PAUSES] =
            jd_kind_traced(heap, "in pauses", NULL, trace_even_slots, NULL, JD_TRACE_IN_PAUSES),
    };
    REQUIRE(kinds[scheme] != JD_NO_KIND);
    return kinds[scheme];
}

static bool is_reference(int scheme, size_t word)
{
    return scheme == HEADER ? word >= 3 : word % 2 == 0;
}

static uintptr_t encode(int scheme, size_t word, void *object)
{
    uintptr_t address = (uintptr_t)object;
    if (scheme == TRACED_RANGE)
        return address + word % 4 + word % 8; /* some point inside */
    if ((scheme == MIXED && word >= 4) || (scheme == TRACED_MIXED && word % 4))
        scheme = NAN_BOXES;
    if (scheme == LOW_TAGS)
        return address | (word % 2 ? word % 4 - 1 : word % 4 ? 5 : 1);
    if (scheme == NAN_BOXES || scheme == TRACED_TAGS)
        return address | (uintptr_t)(NAN_PREFIX + (scheme == NAN_BOXES && word % 2)) << 48;
    return address;
}

APART void fill_with_tokens(int scheme, uintptr_t *object, size_t first)
{
    for (size_t i = 0; i < WORDS; i++) {
        targets[i] = token(i);
        jd_store_word(self, object + first + i, encode(scheme, first + i, targets[i]));
    }
}

APART void assert_references_kept(int scheme, size_t first, bool others_died)
{
    for (size_t i = 0; i < WORDS; i++)
        if (is_reference(scheme, first + i))
            ck_assert_msg(is_token(targets[i], i), "word %zu was lost", first + i);
        else if (others_died)
            ck_assert_msg(!exists(&targets[i]), "word %zu counted as a reference", first + i);
    memset(targets, 0, sizeof targets);
}

START_TEST(a_kind_keeps_its_references_and_nothing_else)
{
    open_heap("verify");
    jd_kind kind = define(_i);
    const size_t firsts[] = {0, 1001, 50000};
    for (size_t i = 0; i < LENGTH(firsts); i++) {
        uintptr_t *volatile object = allocate(kind, (firsts[i] + WORDS) * sizeof *object);
        for (int round = 0; round < 2; round++) { /* young if it is small, then old */
            fill_with_tokens(_i, object, firsts[i]);
            collect();
            assert_references_kept(_i, firsts[i], true);
        }
    }
}
END_TEST

START_TEST(a_kind_works_while_cycles_run)
{
    open_heap("verify,stress,workers=2");
    uintptr_t *object = allocate(define(_i), WORDS * sizeof *object);
    while (stats().cycles < scaled(40, 8)) {
        fill_with_tokens(_i, object, 0);
        wipe_stack();
        churn(8 * KIB);
        assert_references_kept(_i, 0, false);
    }
}
END_TEST

static uintptr_t boxed_global;

APART uintptr_t boxed_token(size_t index)
{
    return encode(NAN_BOXES, 0, targets[index] = token(index));
}

START_TEST(boxed_words_in_locals_and_root_ranges_are_roots)
{
    open_heap("verify");
    define(NAN_BOXES);
    jd_root_add(heap, &boxed_global, sizeof boxed_global);
    volatile uintptr_t local = boxed_token(0);
    boxed_global = boxed_token(1);
    for (int round = 0; round < 2; round++) {
        collect();
        ck_assert(exists(&targets[0]) && exists(&targets[1]) && local);
    }
}
END_TEST

/* Its references lie in memory of the runtime's own, which it frees while the program runs. */
struct table {
    void **entries;
    size_t count;
};

static atomic_bool growing;

static void trace_table(jd_tracer *tracer, void *object, size_t bytes, void *data)
{
    (void)bytes, (void)data;
    const struct table *table = object;
    REQUIRE(!growing);
    for (size_t i = 0; i < table->count; i++)
        jd_trace(tracer, table->entries[i]);
}

START_TEST(a_kind_traced_in_pauses_never_sees_the_program_run)
{
    open_heap("verify,stress,workers=2");
    jd_kind kind = jd_kind_traced(heap, "table", NULL, trace_table, NULL, JD_TRACE_IN_PAUSES);
    struct table *table = allocate(kind, sizeof *table);
    while (table->count < 100 || stats().cycles < 10) {
        void *entry = token(table->count);
        growing = true;
        table->entries = realloc(table->entries, (table->count + 1) * sizeof entry);
        usleep(50);
        table->entries[table->count++] = entry;
        growing = false;
        jd_changed(self, table);
        churn(KIB);
    }
    for (size_t i = 0; i < table->count; i++)
        REQUIRE(is_token(table->entries[i], i));
    void **entries = table->entries;
    close_heap();
    free(entries);
}
END_TEST

START_TEST(bad_definitions_are_refused)
{
    open_heap(NULL);
    ASSERT_FAILS(!jd_kind_mixed(heap, "long", NULL, 65, 1), "header_words goes up to 64");
    ASSERT_FAILS(!jd_kind_mixed(heap, "beyond", NULL, 2, 4), "no bit of the bitmap beyond");
    ASSERT_FAILS(!jd_kind_bitmap(heap, "k", 1, 0), "jd_kind_bitmap: words must be 1 to 64");
    ASSERT_FAILS(!jd_kind_bitmap(heap, "k", 1, 65), "words must be 1 to 64");
    ASSERT_FAILS(!jd_kind_bitmap(heap, "k", 4, 2), "no bit of the bitmap beyond");
    ASSERT_FAILS(!jd_kind_bitmap(heap, NULL, 1, 1), "the name is NULL");
    ASSERT_FAILS(!jd_kind_bitmap(NULL, "k", 1, 1), "the heap is NULL");
    ASSERT_FAILS(!jd_kind_traced(heap, "k", NULL, NULL, NULL, 0), "the trace function is NULL");
    ASSERT_FAILS(!jd_kind_traced(heap, "k", NULL, trace_table, NULL, 2), "a flag is unknown");
    const jd_tags bad[] = {jd_low_tags(0, 1), jd_low_tags(5, 1), jd_low_tags(2, 0),
                           jd_low_tags(1, 4), jd_nan_tags(0x10000)};
    for (size_t i = 0; i < LENGTH(bad); i++)
        ASSERT_FAILS(!jd_kind_tagged(heap, "k", &bad[i], 0), "jd_kind_tagged: by these tags");
    ck_assert(jd_kind_bitmap(heap, "widest", UINT64_MAX, 64));
}
END_TEST

START_TEST(a_heap_takes_250_kinds)
{
    open_heap("verify");
    void **list = NULL;
    for (int i = 0; i < 250; i++) {
        void **cell = allocate(jd_kind_bitmap(heap, "one of many", 1, 2), 16);
        *cell = list;
        list = cell;
    }
    ASSERT_FAILS(!jd_kind_bitmap(heap, "too many", 1, 1), "250 kinds");
    collect();
    ck_assert_uint_eq(list_length(list), 250);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("kinds");
    TCase *group = ANYWHERE(
        suite, a_kind_traced_in_pauses_never_sees_the_program_run, bad_definitions_are_refused,
        boxed_words_in_locals_and_root_ranges_are_roots, a_heap_takes_250_kinds);
    tcase_add_loop_test(group, a_kind_keeps_its_references_and_nothing_else, 0, SCHEMES);
    tcase_add_loop_test(group, a_kind_works_while_cycles_run, 0, SCHEMES);
    return suite;
}
