/* The tree barrier. */
#include "concurrent.h"

enum { MOST = 80 }; /* three levels */

static jd_barrier *barrier;
static unsigned members, meetings;
static unsigned written[2][MOST]; /* plain, so that ThreadSanitizer checks the ordering */

static void *attend(void *number)
{
    unsigned rank = (unsigned)(uintptr_t)number;
    for (unsigned meeting = 0; meeting < meetings; meeting++) {
        written[meeting % 2][rank] = meeting + 1;
        record(meeting * members + rank);
        jd_barrier_wait(barrier, rank, members);
        for (unsigned other = 0; other < members; other++)
            JDI_CHECK(written[meeting % 2][other] == meeting + 1);
    }
    return NULL;
}

/* An odd number of meetings, so that each membership begins on the other set of flags. */
START_TEST(nobody_leaves_before_all_arrive)
{
    static const unsigned sizes[] = {1, 2, 9, 10, MOST, 3, 73, 74, 1, 17, 2};
    barrier = jd_barrier_create(MOST);
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        members = sizes[i];
        meetings = 1000 / members | 1;
        memset(written, 0, sizeof written);
        run_threads(members, attend);
        assert_exactly_once(meetings * members);
    }
    jd_barrier_destroy(barrier);
}
END_TEST

static void arrive_first(void)
{
    jd_barrier_wait(barrier, 1, 2);
}

START_TEST(an_early_member_sleeps)
{
    struct waiter early;
    barrier = jd_barrier_create(2);
    start_waiter(&early, arrive_first);
    jd_barrier_wait(barrier, 0, 2);
    pthread_join(early.thread, NULL);
    jd_barrier_destroy(barrier);
}
END_TEST

START_TEST(sizes_are_limited)
{
    ck_assert_ptr_null(jd_barrier_create(0));
    ck_assert_ptr_null(jd_barrier_create(65537));
    ck_assert_ptr_nonnull(strstr(jd_last_error(), "1 to 65536"));
    jd_barrier_destroy(NULL);
}
END_TEST

START_TEST(a_rank_that_does_not_fit_aborts)
{
    jd_barrier_wait(jd_barrier_create(2), 2, 2 + (unsigned)_i);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("barrier");
    TCase *tcase = add_case(suite, "tree");
    tcase_add_test(tcase, nobody_leaves_before_all_arrive);
    tcase_add_test(tcase, an_early_member_sleeps);
    tcase_add_test(tcase, sizes_are_limited);
    tcase_add_loop_test_raise_signal(tcase, a_rank_that_does_not_fit_aborts, SIGABRT, 0, 2);
    return suite;
}
