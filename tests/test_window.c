/* Windows of addresses, and the pages in them. */
#include <errno.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "harness.h"
#include "os/check.h"
#include "os/window.h"

static int by_address(const void *a, const void *b)
{
    uintptr_t left = *(const uintptr_t *)a, right = *(const uintptr_t *)b;
    return (left > right) - (left < right);
}

static void claim_many(size_t count, size_t bytes)
{
    static uintptr_t starts[5000];
    for (size_t i = 0; i < count; i++)
        starts[i] = (uintptr_t)jdi_window_claim(bytes);
    for (size_t i = 0; i < count; i += 3) {
        jdi_window_release((void *)starts[i], bytes);
        starts[i] = (uintptr_t)jdi_window_claim(bytes);
    }
    qsort(starts, count, sizeof *starts, by_address);
    size_t faults = 0;
    for (size_t i = 0; i < count; i++)
        faults += starts[i] % JDI_HUGE_PAGE_BYTES != 0 ||
                  starts[i] < (i ? starts[i - 1] + bytes : 4 * JDI_GIB);
    ck_assert_uint_eq(faults, 0);
    for (size_t i = 0; i < count; i++)
        jdi_window_release((void *)starts[i], bytes);
}

START_TEST(small_windows_keep_apart)
{
    claim_many(5000, 35 * JDI_MIB);
}
END_TEST

START_TEST(large_windows_keep_apart_and_come_back)
{
    claim_many(1000, 50 * JDI_GIB);
    claim_many(20, 2355 * JDI_GIB);
    ck_assert_ptr_null(jdi_window_claim(SIZE_MAX));
}
END_TEST

START_TEST(a_map_never_replaces_another)
{
    UNIX_ONLY("strangers in a window");
    size_t page = jdi_page_bytes();
    char *start = jdi_window_claim(3 * JDI_MIB);
    ck_assert_int_eq(jdi_window_map(start + page, page), JDI_MAPPED);
    start[page] = 7;
    errno = EDOM;
    enum jdi_mapping over = jdi_window_map(start, 3 * page);
    ck_assert_int_eq(errno, EDOM);
    ck_assert_int_eq(over, JDI_OCCUPIED);
    ck_assert_int_eq(start[page], 7);
    ck_assert_int_eq(jdi_window_map(start, page), JDI_MAPPED);
    jdi_window_unmap(start, 2 * page);
    ck_assert_int_eq(jdi_window_map(start, 3 * page), JDI_MAPPED);
    ck_assert_int_eq(start[page], 0);
}
END_TEST

START_TEST(discarding_rounds_inwards)
{
    size_t page = jdi_page_bytes();
    char *start = jdi_window_claim(3 * JDI_MIB);
    ck_assert_int_eq(jdi_window_map(start, 3 * page), JDI_MAPPED);
    memset(start, 1, 3 * page);
    ck_assert(!jdi_discard(start + 1, page));
    ck_assert(!jdi_discard(start + 1, 3 * page - 2));
    ck_assert(start[page - 1] && !start[page] && !start[2 * page - 1] && start[2 * page]);
    ck_assert(jdi_discard(start, page) && !start[0]);
}
END_TEST

START_TEST(a_vector_keeps_its_items_as_it_grows)
{
    struct jdi_vector vector = {0};
    for (size_t i = 0; i < 200000; i++)
        *(size_t *)jdi_vector_add(&vector, sizeof i) = i;
    size_t faults = 0;
    for (size_t i = 0; i < vector.count; i++)
        faults += ((size_t *)vector.items)[i] != i;
    ck_assert_uint_eq(faults, 0);
    jdi_vector_free(&vector);
}
END_TEST

START_TEST(huge_faults_leave_one_mapping_of_small_pages)
{
    size_t bytes = 8 * JDI_HUGE_PAGE_BYTES;
    char *start = jdi_window_claim(bytes);
    for (char *at = start; at < start + bytes; at += 2 * JDI_HUGE_PAGE_BYTES) {
        ck_assert_int_eq(jdi_window_map(at, 2 * JDI_HUGE_PAGE_BYTES), JDI_MAPPED);
        jdi_fault_huge(at + JDI_HUGE_PAGE_BYTES);
        *at = 5;
        jdi_fault_huge(at);
        ck_assert_int_eq(*at, 5);
    }
    if (!jdi_has_huge_pages())
        return;
    char line[512], whole[64];
    snprintf(whole, sizeof whole, "%zx-%zx ", (size_t)start, (size_t)start + bytes);
    FILE *maps = fopen("/proc/self/smaps", "r");
    bool found = false;
    while (fgets(line, sizeof line, maps) && !(found && strstr(line, "VmFlags:")))
        found = found || strstr(line, whole);
    fclose(maps);
    ck_assert(found && strstr(line, " nh"));
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("window");
    TCase *tests = tcase_create("window"), *native = tcase_create("native");
    tcase_add_test(tests, small_windows_keep_apart);
    tcase_add_test(tests, a_map_never_replaces_another);
    tcase_add_test(tests, discarding_rounds_inwards);
    tcase_add_test(tests, a_vector_keeps_its_items_as_it_grows);
    suite_add_tcase(suite, tests);
    tcase_set_tags(native, "native"); /* sanitizers and emulators have fewer addresses */
    tcase_add_test(native, large_windows_keep_apart_and_come_back);
    tcase_add_test(native, huge_faults_leave_one_mapping_of_small_pages);
    suite_add_tcase(suite, native);
    return suite;
}
