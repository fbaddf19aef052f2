/* The controller thread: requests, the timer, escalation, listeners and shutdown. */
#include "concurrent.h"

enum { HOLD = 1, LIGHT = 2, HEAVY = 4, PLAIN = 8, OTHER = 16, ROUNDS = 1000, REQUESTERS = 4 };

static jd_controller *controller;
static struct gate gate;
static unsigned served[8];
static AO_t serves;

static unsigned serve(unsigned requests, void *data)
{
    JDI_CHECK(data == &gate && serves < LENGTH(served));
    served[serves] = requests;
    AO_fetch_and_add1_release(&serves);
    if (requests & HOLD)
        gate_pass(&gate);
    return requests & LIGHT ? HEAVY : 0;
}

static void set_up(void)
{
    controller = jd_controller_create(serve, &gate);
    ck_assert_ptr_nonnull(controller);
}

static void destroy(void)
{
    jd_controller_destroy(controller);
    controller = NULL;
}

static void assert_served(AO_t index, unsigned requests)
{
    AWAIT(AO_load_acquire(&serves) > index);
    ck_assert_uint_eq(served[index], requests);
}

START_TEST(equal_requests_become_one)
{
    ck_assert_uint_eq(count_threads("jd-controller", false), 0);
    ck_assert_int_eq(jd_controller_request(controller, HOLD), 0);
    ck_assert_uint_eq(count_threads("jd-controller", false), 1);
    gate_await(&gate, 1);
    for (int i = 0; i < 100; i++)
        jd_controller_request(controller, i % 2 ? HOLD : PLAIN);
    gate_open(&gate);
    assert_served(1, HOLD | PLAIN);
    jd_controller_request(controller, OTHER);
    assert_served(2, OTHER);
}
END_TEST

START_TEST(light_escalates_to_heavy)
{
    jd_controller_request(controller, LIGHT);
    assert_served(0, LIGHT);
    assert_served(1, HEAVY);
}
END_TEST

START_TEST(the_earliest_deadline_raises_all_once)
{
    jd_controller_request_after(controller, PLAIN, _i ? UINT64_MAX : 3600 * JDI_SECOND);
    AWAIT(count_threads("jd-controller", true) == 1);
    uint64_t before = jdi_now();
    jd_controller_request_after(controller, OTHER, 5 * JDI_MILLISECOND);
    assert_served(0, PLAIN | OTHER);
    ck_assert_uint_ge(jdi_now() - before, 5 * JDI_MILLISECOND);
    jd_controller_request_after(controller, HEAVY, 0);
    assert_served(1, HEAVY);
}
END_TEST

START_TEST(a_request_outlasts_a_refused_thread)
{
    refuse_threads(true);
    ck_assert_int_eq(jd_controller_request(controller, PLAIN), -1);
    ck_assert_ptr_nonnull(strstr(jd_last_error(), "refused"));
    refuse_threads(false);
    ck_assert_int_eq(jd_controller_request(controller, OTHER), 0);
    assert_served(0, PLAIN | OTHER);
}
END_TEST

START_TEST(shutdown_waits_for_the_request_in_hand)
{
    struct waiter destroyer;
    jd_controller_request(controller, HOLD);
    gate_await(&gate, 1);
    start_waiter(&destroyer, destroy);
    gate_open(&gate);
    pthread_join(destroyer.thread, NULL);
    AWAIT(count_threads("jd-controller", false) == 0);
}
END_TEST

static void add_events(unsigned events, void *sum)
{
    AO_fetch_and_add_release(sum, events);
}

static void hear_once(unsigned events, void *sum)
{
    JDI_CHECK(jd_controller_unlisten(controller, hear_once, sum) == 0);
    add_events(events, sum);
}

START_TEST(listeners_hear_their_own_events)
{
    static AO_t once, low, high;
    ck_assert_int_eq(jd_controller_listen(controller, 3, hear_once, &once), 0);
    ck_assert_int_eq(jd_controller_listen(controller, 1, add_events, &low), 0);
    ck_assert_int_eq(jd_controller_listen(controller, 6, add_events, &high), 0);
    jd_controller_announce(controller, 8);
    ck_assert_uint_eq(count_threads("jd-controller", false), 0);
    jd_controller_announce(controller, 3);
    AWAIT(AO_load_acquire(&high) == 2);
    jd_controller_announce(controller, 6);
    AWAIT(AO_load_acquire(&high) == 8);
    ck_assert_uint_eq(once, 3);
    ck_assert_uint_eq(low, 1);
}
END_TEST

static void hold(unsigned events, void *data)
{
    (void)events;
    gate_pass(data);
}

static void remove_hold(void)
{
    JDI_CHECK(jd_controller_unlisten(controller, hold, &gate) == 0);
}

START_TEST(no_listener_runs_after_its_removal)
{
    static AO_t heard;
    struct waiter remover;
    jd_controller_listen(controller, 3, hold, &gate);
    jd_controller_listen(controller, 2, add_events, &heard);
    jd_controller_announce(controller, 1);
    gate_await(&gate, 1);
    start_waiter(&remover, remove_hold);
    gate_open(&gate);
    pthread_join(remover.thread, NULL);
    jd_controller_announce(controller, 2);
    AWAIT(AO_load_acquire(&heard));
    ck_assert_uint_eq(gate.arrived, 1);
}
END_TEST

START_TEST(bad_arguments_are_refused)
{
    ck_assert_ptr_null(jd_controller_create(NULL, NULL));
    ck_assert_int_eq(jd_controller_listen(controller, 1, NULL, NULL), -1);
    ck_assert_int_eq(jd_controller_unlisten(controller, hold, NULL), -1);
    for (int i = 0; i <= 64; i++)
        ck_assert_int_eq(jd_controller_listen(controller, 1, hold, NULL), i < 64 ? 0 : -1);
    ck_assert_ptr_nonnull(strstr(jd_last_error(), "64 listeners"));
}
END_TEST

static uintptr_t mailbox[REQUESTERS]; /* plain: a request publishes it */
static struct jdi_semaphore answered[REQUESTERS];

static unsigned answer(unsigned requests, void *data)
{
    (void)data;
    for (unsigned i = 0; i < REQUESTERS; i++) {
        if (requests >> i & 1) {
            record(mailbox[i]);
            jdi_semaphore_post(&answered[i]);
        }
    }
    return 0;
}

static void *ask(void *number)
{
    uintptr_t own = (uintptr_t)number;
    for (uintptr_t round = 0; round < ROUNDS; round++) {
        mailbox[own] = own * ROUNDS + round;
        if (round % 4 == own)
            jd_controller_request_after(controller, 1u << own, round);
        else
            jd_controller_request(controller, 1u << own);
        jdi_semaphore_take(&answered[own], 0);
    }
    return NULL;
}

START_TEST(each_request_is_served_once)
{
    destroy();
    controller = jd_controller_create(answer, NULL);
    run_threads(REQUESTERS, ask);
    destroy();
    assert_exactly_once(REQUESTERS * ROUNDS);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("controller");
    TCase *tcase = add_case(suite, "thread");
    tcase_add_checked_fixture(tcase, set_up, destroy);
    tcase_add_test(tcase, equal_requests_become_one);
    tcase_add_test(tcase, light_escalates_to_heavy);
    tcase_add_loop_test(tcase, the_earliest_deadline_raises_all_once, 0, 2);
    tcase_add_test(tcase, a_request_outlasts_a_refused_thread);
    tcase_add_test(tcase, shutdown_waits_for_the_request_in_hand);
    tcase_add_test(tcase, listeners_hear_their_own_events);
    tcase_add_test(tcase, no_listener_runs_after_its_removal);
    tcase_add_test(tcase, bad_arguments_are_refused);
    tcase_add_test(tcase, each_request_is_served_once);
    return suite;
}
