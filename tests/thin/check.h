/* As much of Check as the tests use, for targets that Check is not built for. As there, each test
 * is a process of its own, and CK_RUN_CASE, CK_EXCLUDE_TAGS and CK_TIMEOUT_MULTIPLIER apply. */
#ifndef THIN_CHECK_H
#define THIN_CHECK_H

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#include "system.h"

#define THIN_CHECK 1

typedef struct Suite Suite;
typedef struct TCase TCase;
typedef struct TTest {
    const char *name;
    void (*fn)(int);
} TTest;

#define START_TEST(name)                                                                           \
    static void name##_fn(int _i);                                                                 \
    static const TTest name##_ttest = {#name, name##_fn};                                          \
    static const TTest *(name) = &name##_ttest;                                                    \
    static void name##_fn(int _i __attribute__((unused)))
#define END_TEST

Suite *suite_create(const char *name);
void suite_add_tcase(Suite *suite, TCase *group);
TCase *tcase_create(const char *name);
void tcase_set_timeout(TCase *group, double seconds);
void tcase_set_tags(TCase *group, const char *tag);
void tcase_add_checked_fixture(TCase *group, void (*set_up)(void), void (*tear_down)(void));
void tcase_add_loop_test_raise_signal(TCase *group, const TTest *test, int signal_number, int first,
                                      int end);
#define tcase_add_loop_test(group, test, first, end)                                               \
    tcase_add_loop_test_raise_signal(group, test, 0, first, end)
#define tcase_add_test_raise_signal(group, test, signal_number)                                    \
    tcase_add_loop_test_raise_signal(group, test, signal_number, 0, 1)
#define tcase_add_test(group, test) tcase_add_loop_test(group, test, 0, 1)

_Noreturn void fail_test(const char *file, int line, const char *format, ...);

#define ck_abort_msg(...) fail_test(__FILE__, __LINE__, __VA_ARGS__)
#define ck_assert_msg(condition, ...) ((condition) ? (void)0 : ck_abort_msg(__VA_ARGS__))
#define ck_assert(condition) ck_assert_msg(condition, "%s", #condition)

#define CK_COMPARE(type, format, a, relation, b)                                                   \
    do {                                                                                           \
        type ck_a = (a);                                                                           \
        type ck_b = (b);                                                                           \
        ck_assert_msg(ck_a relation ck_b, "%s: " format " and " format, #a " " #relation " " #b,   \
                      ck_a, ck_b);                                                                 \
    } while (0)

#define ck_assert_int_eq(a, b) CK_COMPARE(intmax_t, "%jd", a, ==, b)
#define ck_assert_int_ne(a, b) CK_COMPARE(intmax_t, "%jd", a, !=, b)
#define ck_assert_int_lt(a, b) CK_COMPARE(intmax_t, "%jd", a, <, b)
#define ck_assert_int_le(a, b) CK_COMPARE(intmax_t, "%jd", a, <=, b)
#define ck_assert_int_gt(a, b) CK_COMPARE(intmax_t, "%jd", a, >, b)
#define ck_assert_int_ge(a, b) CK_COMPARE(intmax_t, "%jd", a, >=, b)
#define ck_assert_uint_eq(a, b) CK_COMPARE(uintmax_t, "%ju", a, ==, b)
#define ck_assert_uint_ne(a, b) CK_COMPARE(uintmax_t, "%ju", a, !=, b)
#define ck_assert_uint_lt(a, b) CK_COMPARE(uintmax_t, "%ju", a, <, b)
#define ck_assert_uint_le(a, b) CK_COMPARE(uintmax_t, "%ju", a, <=, b)
#define ck_assert_uint_gt(a, b) CK_COMPARE(uintmax_t, "%ju", a, >, b)
#define ck_assert_uint_ge(a, b) CK_COMPARE(uintmax_t, "%ju", a, >=, b)
#define ck_assert_ptr_eq(a, b) CK_COMPARE(const void *, "%p", a, ==, b)
#define ck_assert_ptr_ne(a, b) CK_COMPARE(const void *, "%p", a, !=, b)
#define ck_assert_ptr_null(a) ck_assert_ptr_eq(a, NULL)
#define ck_assert_ptr_nonnull(a) ck_assert_ptr_ne(a, NULL)
#define ck_assert_mem_eq(a, b, bytes) ck_assert(memcmp(a, b, bytes) == 0)
#define ck_assert_double_eq_tol(a, b, tolerance) ck_assert(fabs((a) - (b)) < (tolerance))
#define ck_assert_str_eq(a, b)                                                                     \
    do {                                                                                           \
        const char *ck_a = (a), *ck_b = (b);                                                       \
        ck_assert_msg(strcmp(ck_a, ck_b) == 0, "%s is '%s', not '%s'", #a, ck_a, ck_b);            \
    } while (0)

#endif
