/* The team that shares a pause: joining, stealing to the end, and meeting. */
#include "concurrent.h"
#include "workers/team.h"

#include <sys/wait.h>
#include <unistd.h>

enum { SIZE = 5 };

static struct jdi_team team;
static size_t tree_size;
static size_t handed_over[SIZE]; /* plain, so that ThreadSanitizer checks the meeting */

static void set_up(void)
{
    ck_assert(jdi_team_init(&team, SIZE));
}

static void tear_down(void)
{
    jdi_team_destroy(&team);
}

static void take_part(unsigned rank)
{
    handed_over[rank] = tree_size;
    while (jdi_team_find_work(&team, rank)) {
        trace_tree(&team.grays.lanes[rank].stack.gray, 64, tree_size);
        JDI_DELICATE();
    }
    for (size_t value = 0; value < tree_size; value++)
        JDI_CHECK(AO_int_load(&histogram[value]) == 1);
    jdi_team_meet(&team, rank);
    for (unsigned other = 0; other < jdi_team_members(&team); other++)
        JDI_CHECK(handed_over[other] == tree_size);
}

static void help(void *unused)
{
    (void)unused;
    unsigned rank;
    if (jdi_team_join(&team, &rank))
        take_part(rank);
}

START_TEST(joining_ends_when_full_or_closed)
{
    unsigned rank;
    ck_assert(!jdi_team_join(&team, &rank));
    jdi_team_open(&team, 3);
    ck_assert(!jdi_team_find_work(&team, 0));
    ck_assert(!jdi_team_join(&team, &rank));
    ck_assert_uint_eq(jdi_team_members(&team), 1);
    jdi_team_open(&team, 2);
    ck_assert(jdi_team_join(&team, &rank));
    ck_assert_uint_eq(rank, 1);
    ck_assert(!jdi_team_join(&team, &rank));
}
END_TEST

static void steal_as_rank_1(void)
{
    while (jdi_team_find_work(&team, 1))
        trace_tree(&team.grays.lanes[1].stack.gray, SIZE_MAX, 0);
}

START_TEST(an_idle_member_wakes_for_an_offer)
{
    unsigned rank;
    struct waiter member;
    jd_gray *gray = &team.grays.lanes[0].stack.gray;
    jdi_team_open(&team, 2);
    ck_assert(jdi_team_join(&team, &rank));
    start_waiter(&member, steal_as_rank_1);
    ck_assert(jd_gray_push(gray, 0) && jd_gray_push(gray, 1) && jdi_team_find_work(&team, 0));
    AWAIT(AO_int_load(&histogram[0]));
    trace_tree(gray, SIZE_MAX, 0);
    ck_assert(!jdi_team_find_work(&team, 0));
    pthread_join(member.thread, NULL);
    assert_exactly_once(2);
}
END_TEST

/* In odd pauses the leader waits for a full team; in even ones the others may come too late. */
START_TEST(lent_workers_trace_each_entry_once)
{
    jd_pool *pool = new_pool((jd_pool_config){.workers = SIZE});
    jdi_pool_start_threads(pool);
    for (unsigned pause = 0; pause < 120; pause++) {
        unsigned size = 1 + pause % SIZE;
        tree_size = 1 + pause * pause;
        jd_pool_park(pool);
        jdi_team_open(&team, size);
        ck_assert(jd_gray_push(&team.grays.lanes[0].stack.gray, 0));
        jd_pool_lend(pool, SIZE, help, NULL);
        AWAIT(pause % 2 == 0 || jdi_team_members(&team) == size);
        take_part(0);
        jd_pool_unpark(pool);
        assert_exactly_once(tree_size);
        ck_assert_uint_eq(team.grays.offers + team.grays.supply.used, 0);
    }
    jd_pool_destroy(pool);
}
END_TEST

static void meet_as_rank_1(void)
{
    jd_barrier_wait(team.barrier, 1, 2);
}

static void meet_as_rank_0(void)
{
    jd_barrier_wait(team.barrier, 0, 2);
}

START_TEST(a_child_forgets_a_member_that_was_at_the_barrier)
{
    struct waiter member;
    start_waiter(&member, meet_as_rank_1);
    pid_t child = fork();
    if (child == 0) {
        jdi_team_after_fork(&team);
        start_waiter(&member, meet_as_rank_0);
        _exit(0);
    }
    int status;
    ck_assert(waitpid(child, &status, 0) == child && status == 0);
    meet_as_rank_0();
    pthread_join(member.thread, NULL);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("team");
    TCase *tcase = add_case(suite, "pauses");
    tcase_add_checked_fixture(tcase, set_up, tear_down);
    tcase_add_test(tcase, joining_ends_when_full_or_closed);
    tcase_add_test(tcase, an_idle_member_wakes_for_an_offer);
    tcase_add_test(tcase, lent_workers_trace_each_entry_once);
    tcase = add_case(suite, "forks");
    tcase_set_tags(tcase, "native");
    tcase_add_checked_fixture(tcase, set_up, tear_down);
    tcase_add_test(tcase, a_child_forgets_a_member_that_was_at_the_barrier);
    return suite;
}
