/* Heaps, attaching and blocking, and the messages for their misuse. */
#include "support.h"

#include <errno.h>
#include <setjmp.h>

static void *watched;

START_TEST(options_are_read_and_the_environment_wins)
{
    ck_assert_str_eq(jd_last_error(), "");
    ck_assert_str_eq(jd_version(), PACKAGE_VERSION);
    ASSERT_FAILS(!jd_heap_create("workers=256"), "workers");
    open_heap(" MAX_HEAP = 64 mb ,");
    ck_assert_uint_eq(stats().max_heap_bytes, 64 * MIB);
    close_heap();
    setenv("JACKDAW_OPTIONS", "max-heap=32M", 1);
    open_heap("max-heap=64M");
    ck_assert_uint_eq(stats().max_heap_bytes, 32 * MIB);
    setenv("JACKDAW_OPTIONS", "colour=red", 1);
    ASSERT_FAILS(!jd_heap_create(NULL), "JACKDAW_OPTIONS");
}
END_TEST

START_TEST(a_header_of_another_abi_is_refused)
{
    ASSERT_FAILS(!jd_abi_create(NULL, JD_ABI + 1), "jd_heap_create: the program was built with");
}
END_TEST

static void *read_error(void *unused)
{
    REQUIRE(!*jd_last_error());
    return unused;
}

START_TEST(errors_belong_to_their_thread)
{
    ASSERT_FAILS(!jd_thread_attach(NULL), "jd_thread_attach: the heap is NULL");
    join(spawn(read_error, NULL));
}
END_TEST

START_TEST(attaching_twice_is_refused)
{
    open_heap(NULL);
    ASSERT_FAILS(!jd_thread_attach(heap), "jd_thread_attach: this thread is already attached");
    ASSERT_FAILS(!jd_thread_attach(jd_heap_create(NULL)), "runs in another heap");
    jd_thread_detach(self);
    ck_assert((self = jd_thread_attach(heap)));
    ck_assert(is_token(token(1), 1));
}
END_TEST

START_TEST(a_heap_in_use_is_not_destroyed)
{
    open_heap(NULL);
    capture_stderr();
    void *kept = token(1);
    jd_heap_destroy(heap);
    const char *text = complaints();
    ASSERT_HAS(text, "jd_heap_destroy: the heap is in use: 1 attached thread must detach");
    collect();
    ck_assert(is_token(kept, 1));
    close_heap();
    jd_heap_destroy(NULL);
    jd_thread_detach(NULL);
    ck_assert_str_eq(complaints(), "");
}
END_TEST

START_TEST(using_what_was_detached_or_destroyed_is_named)
{
    open_heap(NULL);
    capture_stderr();
    jd_thread *detached = self;
    close_heap();
    jd_thread_detach(detached);
    jd_collect(detached);
    jd_heap_destroy(heap);
    const char *text = complaints();
    ASSERT_HAS(text, "jd_thread_detach: this jd_thread belongs to another thread, or was detached");
    ASSERT_HAS(text, "jd_collect: this jd_thread");
    ASSERT_HAS(text, "was destroyed already");
    ASSERT_FAILS(!jd_thread_attach(heap), "jd_thread_attach: that is not a heap");
}
END_TEST

#define NAMES_NULL(what, call, ...)                                                                \
    call(__VA_ARGS__);                                                                             \
    ASSERT_HAS(jd_last_error(), #call ": the " what " is NULL")

START_TEST(the_result_of_a_failed_call_is_named_where_it_is_used)
{
    open_heap(NULL);
    capture_stderr();
    NAMES_NULL("heap", jd_collect_hint, NULL);
    NAMES_NULL("heap", jd_external_add, NULL, 1);
    NAMES_NULL("heap", jd_on_exhausted, NULL, NULL, NULL);
    NAMES_NULL("heap", jd_listener_add, NULL, 0, NULL, NULL);
    NAMES_NULL("heap", jd_listener_remove, NULL, NULL, NULL);
    NAMES_NULL("heap", jd_heap_stats, NULL, &(jd_stats){0}, sizeof(jd_stats));
    NAMES_NULL("heap", jd_heap_worker_stats, NULL, 0, NULL, 0);
    NAMES_NULL("thread", jd_collect, NULL);
    NAMES_NULL("handle", jd_handle_get, self, NULL);
    NAMES_NULL("handle", jd_handle_set, self, NULL, NULL);
    NAMES_NULL("reference", jd_weak_get, self, NULL);
    NAMES_NULL("reference", jd_ephemeron_key, self, NULL);
    NAMES_NULL("reference", jd_ephemeron_value, self, NULL);
    const char *text = complaints();
    ASSERT_HAS(text, "jackdaw: jd_collect_hint: the heap is NULL");
}
END_TEST

static void *borrow(void *thread)
{
    ASSERT_FAILS(!jd_alloc(thread, JD_DATA, MIB), "jd_alloc: this jd_thread belongs to another");
    ASSERT_FAILS(!jd_handle_new(thread, NULL), "jd_handle_new: this jd_thread belongs to another");
    return NULL;
}

START_TEST(another_threads_record_is_refused)
{
    open_heap(NULL);
    join(spawn(borrow, self));
}
END_TEST

#define REFUSED(call, ...)                                                                         \
    call(self, ##__VA_ARGS__);                                                                     \
    ASSERT_HAS(jd_last_error(), #call ": called inside jd_blocking")

static void *misbehave(void *object)
{
    static char stack[64];
    ck_assert(!jd_alloc(self, JD_DATA, 16)); /* although its run has free cells */
    REFUSED(jd_alloc, JD_REFS, MIB);
    REFUSED(jd_base, object);
    REFUSED(jd_size, object);
    REFUSED(jd_handle_new, object);
    REFUSED(jd_weak_new, object);
    REFUSED(jd_ephemeron_new, object, object);
    REFUSED(jd_finalizer_add, object, NULL, NULL);
    REFUSED(jd_fiber_new, stack, sizeof stack);
    REFUSED(jd_snapshot_write, "unwritten");
    REFUSED(jd_root_path, object, NULL, 0);
    ck_assert_str_eq(complaints(), "");

    REFUSED(jd_collect);
    REFUSED(jd_copy, object, object, 1);
    REFUSED(jd_fill, object, 0, 1);
    REFUSED(jd_changed, object);
    REFUSED(jd_finalizers_run);
    REFUSED(jd_thread_detach);
    const char *text = complaints();
    ASSERT_HAS(text, "jackdaw: jd_collect: called inside jd_blocking");
    jd_safepoint(self);
    return NULL;
}

START_TEST(calls_inside_blocking_are_refused_by_name)
{
    open_heap(NULL);
    capture_stderr();
    void *object = token(1);
    jd_blocking(self, misbehave, object);
    collect();
    ck_assert(is_token(object, 1));
}
END_TEST

static void *collect_twice(void *unused)
{
    self = jd_thread_attach(heap);
    collect();
    churn(MIB);
    collect();
    jd_thread_detach(self);
    return unused;
}

static void *outlast_cycles(void *argument)
{
    join(spawn(collect_twice, NULL)); /* nests jd_blocking */
    errno = EDOM;
    return argument;
}

START_TEST(blocking_lets_cycles_pass_and_keeps_its_argument_and_errno)
{
    open_heap("verify");
    void *result = jd_blocking(self, outlast_cycles, token(7));
    ck_assert_int_eq(errno, EDOM);
    ck_assert_uint_ge(stats().cycles, 2);
    ck_assert(is_token(result, 7));
}
END_TEST

START_TEST(allocation_and_collection_leave_errno_alone)
{
    open_heap("stress,workers=2");
    errno = EDOM;
    churn(MIB);
    allocate(JD_REFS, 4 * MIB);
    collect();
    ck_assert_int_eq(errno, EDOM);
}
END_TEST

static jmp_buf outside;

static void *jump_out(void *unused)
{
    (void)unused;
    longjmp(outside, 1);
}

static void *unblock_and_call(void *call)
{
    return jd_unblocked(self, *(void *(**)(void *))call, NULL);
}

START_TEST(a_longjmp_out_of_blocking_is_named)
{
    open_heap(NULL);
    token(1);
    if (!setjmp(outside))
        jd_blocking(self, jump_out, NULL);
    ASSERT_FAILS(!jd_alloc(self, JD_DATA, 16), "after a longjmp out of it");
    join(spawn(collect_twice, NULL));
}
END_TEST

START_TEST(a_longjmp_out_of_unblocked_is_legal)
{
    open_heap("verify");
    if (!setjmp(outside))
        jd_blocking(self, unblock_and_call, &(void *(*)(void *)){jump_out});
    void *kept = token(1);
    join(spawn(collect_twice, NULL));
    ck_assert(is_token(kept, 1));
}
END_TEST

static void *use_heap(void *unused)
{
    void *kept = token(3);
    join(spawn(collect_twice, unused));
    return kept;
}

START_TEST(unblocked_makes_the_heap_usable_again)
{
    open_heap("verify");
    ck_assert(is_token(jd_blocking(self, unblock_and_call, &(void *(*)(void *)){use_heap}), 3));
    ck_assert(is_token(jd_unblocked(self, use_heap, NULL), 3));
}
END_TEST

static atomic_bool polling, done;

static void *poll_until_done(void *unused)
{
    self = jd_thread_attach(heap);
    void *kept = token(5);
    polling = true;
    while (!done)
        jd_safepoint(self);
    REQUIRE(is_token(kept, 5));
    jd_thread_detach(self);
    return unused;
}

START_TEST(a_polling_loop_lets_pauses_happen)
{
    open_heap("verify");
    pthread_t poller = spawn(poll_until_done, NULL);
    AWAIT(polling);
    collect();
    churn(MIB);
    done = true;
    join(poller);
}
END_TEST

static void *store_and_exit(void *holder)
{
    self = jd_thread_attach(heap);
    jd_store(self, holder, token(9));
    watched = token(10);
    return NULL;
}

static void *exit_thread(void *unused)
{
    pthread_exit(unused);
    return NULL; /* MinGW-w64 does not declare that it never returns */
}

static void *exit_while_blocked(void *unused)
{
    return jd_blocking(jd_thread_attach(heap), exit_thread, unused);
}

START_TEST(a_thread_may_exit_while_attached)
{
    open_heap("verify");
    capture_stderr();
    void **holder = allocate(JD_REFS, 16);
    collect();
    join(spawn(store_and_exit, holder));
    join(spawn(exit_while_blocked, NULL));
    collect();
    ck_assert(is_token(*holder, 9));
    ck_assert(!exists(&watched));
    close_heap();
    ck_assert_str_eq(complaints(), "");
}
END_TEST

static void *use_second_heap(void *second)
{
    jd_thread *first = self;
    REQUIRE((self = jd_thread_attach(second)));
    REQUIRE(!jd_base(self, watched));
    void **list = make_list(1000, 32);
    jd_store(self, list + 1, watched); /* outside this heap, so ignored */
    collect();
    REQUIRE(list_length(list) == 1000);
    jd_thread_detach(self);
    self = first;
    return NULL;
}

START_TEST(a_thread_enters_a_second_heap_from_blocking)
{
    open_heap("verify");
    jd_heap *second = jd_heap_create("verify,max-heap=16M");
    void *kept = watched = token(1);
    jd_blocking(self, use_second_heap, second);
    ck_assert_uint_eq(stats().cycles, 0);
    jd_heap_destroy(second);
    collect();
    ck_assert(is_token(kept, 1));
}
END_TEST

static _Atomic(void *) latest;
static atomic_bool visits_over;

static void *allocate_and_detach(void *unused)
{
    for (size_t visits = scaled(3000, 300); visits > 0; visits--) {
        REQUIRE((self = jd_thread_attach(heap)));
        latest = allocate(JD_DATA, 16);
        jd_thread_detach(self);
    }
    visits_over = true;
    return unused;
}

/* Detaching gives back the unused cells beside the object, and no pause hides that from others. */
START_TEST(a_young_object_is_found_while_its_thread_detaches)
{
    open_heap("auto-collect=off");
    pthread_t visitor = spawn(allocate_and_detach, NULL);
    while (!visits_over) {
        void *object = latest;
        REQUIRE(jd_base(self, object) == object);
        jd_safepoint(self);
    }
    join(visitor);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("threads");
    ANYWHERE(suite, options_are_read_and_the_environment_wins, a_header_of_another_abi_is_refused,
             errors_belong_to_their_thread, attaching_twice_is_refused,
             a_heap_in_use_is_not_destroyed, using_what_was_detached_or_destroyed_is_named,
             the_result_of_a_failed_call_is_named_where_it_is_used,
             another_threads_record_is_refused, calls_inside_blocking_are_refused_by_name,
             blocking_lets_cycles_pass_and_keeps_its_argument_and_errno,
             allocation_and_collection_leave_errno_alone, a_longjmp_out_of_blocking_is_named,
             a_longjmp_out_of_unblocked_is_legal, unblocked_makes_the_heap_usable_again,
             a_polling_loop_lets_pauses_happen, a_thread_may_exit_while_attached,
             a_thread_enters_a_second_heap_from_blocking,
             a_young_object_is_found_while_its_thread_detaches);
    return suite;
}
