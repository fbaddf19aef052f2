/* The hash table and the growable array, against plain arrays. */
#include "heaps.h"

enum { KEYS = 3000 };

/* Strides of bytes, cells, pages, blocks and huge pages. */
static const unsigned shifts[] = {0, 4, 12, 15, 21};

START_TEST(the_table_agrees_with_an_array)
{
    static uintptr_t values[KEYS]; /* 0: absent */
    struct jdi_table table = {0};
    uint64_t random = 1;
    size_t count = 0;
    for (size_t step = 1; step <= 100000; step++) {
        size_t i = random_below(&random, KEYS);
        uintptr_t key = (i + 1) << shifts[_i];
        struct jdi_pair *pair = jdi_table_find(&table, key);
        JDI_CHECK(values[i] ? pair && pair->key == key && pair->value == values[i] : !pair);
        bool growing = step / 20000 % 2 == 0;
        if ((random_below(&random, 8) > 0) == growing) {
            pair = jdi_table_add(&table, key);
            JDI_CHECK(pair && pair->value == values[i]);
            count += !values[i];
            pair->value = values[i] = step;
        } else if (pair) {
            jdi_table_remove(&table, pair);
            values[i] = 0;
            count--;
        }
        if (step % 1000 == 0) {
            jdi_table_trim(&table);
            JDI_CHECK(table.capacity <= 256 || table.capacity <= 8 * count);
        }
        JDI_CHECK(table.count == count && 2 * count <= table.capacity);
    }
    jdi_table_free(&table);
    ck_assert_ptr_null(jdi_table_find(&table, 1));
}
END_TEST

/* A search ends at the first free place, so the longest cluster bounds it. */
START_TEST(regular_addresses_do_not_cluster)
{
    struct jdi_table table = {0};
    for (uintptr_t i = 1; i <= 100000; i++)
        JDI_CHECK(jdi_table_add(&table, 4 * JDI_GIB + (i << shifts[_i])));
    size_t longest = 0;
    for (size_t i = 0, run = 0; i < table.capacity; i++) {
        run = table.places[i].key ? run + 1 : 0;
        longest = JDI_MAX(longest, run);
    }
    ck_assert_uint_lt(longest, 100);
    jdi_table_free(&table);
}
END_TEST

START_TEST(a_vector_keeps_its_items_as_it_grows)
{
    struct jdi_vector vector = {0};
    for (size_t i = 0; i < 100000; i++)
        *(size_t *)jdi_vector_add(&vector, sizeof i) = i;
    ck_assert_uint_eq(vector.count, 100000);
    for (size_t i = 0; i < vector.count; i++)
        JDI_CHECK(((size_t *)vector.items)[i] == i);
    jdi_vector_free(&vector);
    ck_assert_uint_eq(vector.count, 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("table");
    TCase *tests = tcase_create("table");
    tcase_set_timeout(tests, 60);
    tcase_add_loop_test(tests, the_table_agrees_with_an_array, 0, LENGTH(shifts));
    tcase_add_loop_test(tests, regular_addresses_do_not_cluster, 0, LENGTH(shifts));
    tcase_add_test(tests, a_vector_keeps_its_items_as_it_grows);
    suite_add_tcase(suite, tests);
    return suite;
}
