/* Leaving a heap and entering it again, on the same thread or another. */
#include "support.h"

#include <setjmp.h>

static void *watched;

static void *attach_and_collect(void *unused)
{
    self = jd_thread_attach(heap);
    collect();
    return unused;
}

/* It waits outside jd_blocking, which is legal only for a thread that has left. */
static void run_elsewhere(void *(*run)(void *), void *argument)
{
    REQUIRE(pthread_join(spawn(run, argument), NULL) == 0);
}

START_TEST(pauses_neither_wait_for_a_thread_that_left_nor_scan_it)
{
    open_heap(NULL);
    jd_handle *handle = jd_handle_new(self, token(1));
    void *volatile local = watched = token(2);
    ck_assert_int_eq(jd_leave(self), 0);
    ASSERT_FAILS(!jd_alloc(self, JD_DATA, 16), "detached or left");
    run_elsewhere(attach_and_collect, NULL);
    ck_assert_int_eq(jd_enter(self), 0);
    ck_assert(is_token(jd_handle_get(self, handle), 1));
    ck_assert(local == watched && !exists(&watched));

    local = token(3);
    join(spawn(attach_and_collect, NULL));
    ck_assert(is_token(local, 3));
}
END_TEST

static void *fail_to_enter(void *thread)
{
    REQUIRE(jd_enter(thread) == -1 && strstr(jd_last_error(), "another thread has this"));
    return NULL;
}

static void *fail_to_enter_twice(void *thread)
{
    REQUIRE(jd_enter(thread) == -1 && strstr(jd_last_error(), "another jd_thread of this heap"));
    return NULL;
}

static void *fail_to_enter_while_blocked(void *thread)
{
    REQUIRE(jd_enter(thread) == -1 && strstr(jd_last_error(), "use jd_unblocked"));
    return NULL;
}

START_TEST(misuse_is_named)
{
    open_heap(NULL);
    ASSERT_FAILS(jd_enter(NULL) == -1, "jd_enter: the thread is NULL");
    ASSERT_FAILS(jd_leave(NULL) == -1, "jd_leave: the thread is NULL");
    ASSERT_FAILS(jd_enter(self) == -1, "has entered already");
    join(spawn(fail_to_enter, self));
    jd_blocking(self, fail_to_enter_while_blocked, self);
    jd_thread *first = self;
    ck_assert_int_eq(jd_leave(first), 0);
    ASSERT_FAILS(jd_leave(first) == -1, "detached or left");

    ck_assert((self = jd_thread_attach(heap)));
    ASSERT_FAILS(jd_enter(first) == -1, "runs in a heap; call jd_leave first");
    jd_blocking(self, fail_to_enter_twice, first);
    capture_stderr();
    jd_thread_detach(first);
    close_heap();
    ck_assert_str_eq(complaints(), "");
}
END_TEST

enum { MACHINES = 24, HOSTS = 3, CELLS = 50 };

static struct machine {
    jd_heap *heap;
    jd_thread *thread;
    jd_handle *list;
    size_t turns; /* of whoever has entered */
} machines[MACHINES];

APART void take_turn(struct machine *machine)
{
    void **fresh = make_list(CELLS, 32);
    if (++machine->turns % 8 == 0)
        jd_collect(self);
    churn(4 * KIB);
    REQUIRE(list_length(fresh) == CELLS);
    REQUIRE(list_length(jd_handle_get(self, machine->list)) == (machine->turns > 1 ? CELLS : 0));
    jd_handle_set(self, machine->list, fresh);
}

static void *serve(void *unused)
{
    for (size_t turns = scaled(2000, 200), i = 0; turns > 0; i = (i + 1) % MACHINES) {
        if (jd_enter(self = machines[i].thread) != 0)
            continue;
        take_turn(&machines[i]);
        REQUIRE(jd_leave(self) == 0);
        turns--;
    }
    return unused;
}

START_TEST(threads_take_turns_in_many_heaps)
{
    for (struct machine *it = machines; it < machines + MACHINES; it++) {
        open_heap("max-heap=2M,workers=0");
        *it = (struct machine){heap, self, jd_handle_new(self, NULL), 0};
        REQUIRE(jd_leave(self) == 0);
    }
    pthread_t hosts[HOSTS];
    for (size_t i = 0; i < HOSTS; i++)
        hosts[i] = spawn(serve, NULL);
    for (size_t i = 0; i < HOSTS; i++)
        pthread_join(hosts[i], NULL);

    size_t turns = 0;
    capture_stderr();
    for (struct machine *it = machines; it < machines + MACHINES; it++) {
        turns += it->turns;
        jd_thread_detach(it->thread);
        jd_heap_destroy(it->heap);
    }
    ck_assert_uint_eq(turns, HOSTS * scaled(2000, 200));
    ck_assert_str_eq(complaints(), "");
}
END_TEST

static void *enter_and_exit(void *thread)
{
    REQUIRE(jd_enter(thread) == 0);
    return NULL;
}

START_TEST(a_thread_that_exits_detaches_what_it_has_entered)
{
    open_heap(NULL);
    ck_assert_int_eq(jd_leave(self), 0);
    run_elsewhere(enter_and_exit, self);
    capture_stderr();
    jd_heap_destroy(heap);
    ck_assert_str_eq(complaints(), "");
}
END_TEST

static void enter_and_collect(void)
{
    REQUIRE(jd_enter(self) == 0);
    void **list = make_list(100, 16);
    collect();
    REQUIRE(list_length(list) == 100);
}

START_TEST(a_forks_child_can_enter_what_was_left)
{
    UNIX_ONLY("fork");
    open_heap(NULL);
    ck_assert_int_eq(jd_leave(self), 0);
    ck_assert_int_eq(in_child(enter_and_collect), 0);
}
END_TEST

static void *jump(void *target)
{
    longjmp(*(jmp_buf *)target, 1);
}

START_TEST(entering_is_the_way_back_after_a_jump_out_of_blocking)
{
    static jmp_buf target;
    open_heap("verify");
    void *volatile local = token(1);
    if (!setjmp(target))
        jd_blocking(self, jump, &target);
    ASSERT_FAILS(!jd_alloc(self, JD_DATA, 16), "without jd_enter");
    run_elsewhere(attach_and_collect, NULL);
    ck_assert_int_eq(jd_enter(self), 0);
    collect();
    ck_assert(is_token(local, 1));
}
END_TEST

APART void leave_holding(bool rooted)
{
    void *volatile local = watched = token(1);
    if (rooted)
        jd_handle_new(self, local);
    REQUIRE(jd_leave(self) == 0 && jd_enter(self) == 0);
    REQUIRE(exists(&watched) == rooted);
    local = NULL;
}

START_TEST(verify_warns_of_a_frame_with_the_only_reference)
{
    open_heap("verify,stress-every=1000");
    capture_stderr();
    leave_holding(true);
    ck_assert_str_eq(complaints(), "");
    leave_holding(false);
    ASSERT_HAS(complaints(), "holds the only reference to the JD_DATA object");
    leave_holding(false);
    ck_assert_str_eq(complaints(), "");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("leave");
    ANYWHERE(suite, pauses_neither_wait_for_a_thread_that_left_nor_scan_it, misuse_is_named,
             threads_take_turns_in_many_heaps, a_thread_that_exits_detaches_what_it_has_entered,
             a_forks_child_can_enter_what_was_left,
             entering_is_the_way_back_after_a_jump_out_of_blocking,
             verify_warns_of_a_frame_with_the_only_reference);
    return suite;
}
