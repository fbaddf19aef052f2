/* Finalizers, and their order with weak references. */
#include "support.h"

static void *roots[3], *watched;
static size_t calls;

static void open_with_roots(const char *options)
{
    open_heap(options);
    jd_root_add(heap, roots, sizeof roots);
}

static void count_call(jd_thread *thread, void *object, void *data)
{
    REQUIRE(thread == self && jd_base(thread, object) == object && data == &calls);
    calls++;
}

START_TEST(a_finalizer_needs_an_object_and_a_function)
{
    open_heap(NULL);
    char *object = token(1);
    void *others[] = {NULL, object + 8, roots};
    for (size_t i = 0; i < LENGTH(others); i++)
        ASSERT_FAILS(jd_finalizer_add(self, others[i], count_call, NULL) == -1, "not the start");
    ASSERT_FAILS(jd_finalizer_add(self, object, NULL, NULL) == -1, "the finalizer is NULL");
}
END_TEST

struct node {
    struct node *next;
    void *token;
    uintptr_t number;
};

static unsigned char finalized[1 << 18];

static void check_node(jd_thread *thread, void *object, void *data)
{
    const struct node *node = object;
    REQUIRE(thread == self && node->number == (uintptr_t)data);
    churn(64); /* a finalizer may allocate */
    REQUIRE(is_token(node->token, node->number));
    REQUIRE(!node->next || is_token(node->next->token, node->next->number));
    finalized[node->number]++;
}

APART void make_nodes(size_t first, size_t count, bool ring)
{
    struct node *list = NULL, *last = NULL;
    for (size_t i = first; i < first + count; i++) {
        void *payload = token(i);
        struct node *node = allocate(JD_REFS, sizeof *node);
        *node = (struct node){list, payload, i};
        REQUIRE(jd_finalizer_add(self, list = node, check_node, (void *)i) == 0);
        last = last ? last : node;
    }
    jd_store(self, &last->next, ring ? list : NULL);
    roots[0] = list;
}

static void assert_each_finalized_once(size_t count)
{
    for (size_t i = 0; i < LENGTH(finalized); i++)
        REQUIRE(finalized[i] == (i < count));
}

START_TEST(chains_and_rings_are_finalized_once_in_one_cycle)
{
    open_with_roots("verify");
    make_nodes(0, 5000, _i);
    collect();
    ck_assert_uint_eq(jd_finalizers_run(self), 0);
    roots[0] = NULL;
    collect();
    ck_assert_uint_eq(stats().finalizers_queued, 5000);
    collect(); /* queued objects wait intact */
    churn(MIB);
    assert_each_finalized_once(0);
    ck_assert_uint_eq(jd_finalizers_run(self), 5000);
    collect();
    ck_assert_uint_eq(jd_finalizers_run(self), 0);
    assert_each_finalized_once(5000);
    ck_assert_uint_lt(stats().live_bytes, 4 * KIB);
}
END_TEST

static atomic_bool done;

static void *run_finalizers(void *unused)
{
    self = jd_thread_attach(heap);
    while (!done)
        if (jd_finalizers_run(self) == 0)
            breathe();
    return unused;
}

START_TEST(another_thread_finalizes_while_cycles_run)
{
    open_with_roots("stress,workers=2");
    pthread_t finalizer = spawn(run_finalizers, NULL);
    size_t count = scaled(200000, 5000);
    for (size_t i = 0; i < count; i += 10)
        make_nodes(i, 10, i % 20);
    roots[0] = NULL;
    done = true;
    join(finalizer);
    /* A chain's young head may still be queued, and until it has run it keeps the old tail. */
    for (int round = 0; round < 2; round++) {
        collect();
        jd_finalizers_run(self);
    }
    assert_each_finalized_once(count);
}
END_TEST

static void resurrect(jd_thread *thread, void *object, void *data)
{
    REQUIRE(!jd_weak_get(thread, roots[1]));
    jd_collect(thread);
    roots[0] = object;
    if (++calls == 1)
        REQUIRE(jd_finalizer_add(thread, object, resurrect, data) == 0);
}

APART void make_phoenix(void)
{
    roots[1] = jd_weak_new(self, watched = token(1));
    jd_finalizer_add(self, watched, resurrect, NULL);
}

APART bool phoenix_is_back(void)
{
    return is_token(roots[0], 1);
}

START_TEST(a_resurrected_object_is_finalized_again_only_on_request)
{
    open_with_roots("verify");
    make_phoenix();
    for (int life = 0; life < 2; life++) {
        collect();
        ck_assert_uint_eq(jd_finalizers_run(self), 1);
        collect();
        ck_assert_uint_eq(jd_finalizers_run(self), 0);
        ck_assert(phoenix_is_back());
        roots[0] = NULL;
    }
    collect();
    ck_assert_uint_eq(jd_finalizers_run(self), 0);
    ck_assert(!exists(&watched));
}
END_TEST

APART void add_two_finalizers(size_t bytes)
{
    void *object = allocate(JD_DATA, bytes);
    for (int i = 0; i < 2; i++)
        REQUIRE(jd_finalizer_add(self, object, count_call, &calls) == 0);
}

START_TEST(each_registration_is_one_call_and_destruction_makes_none)
{
    open_heap("verify");
    add_two_finalizers(16);
    add_two_finalizers(MIB);
    collect();
    ck_assert_uint_eq(jd_finalizers_run(self), 4);
    add_two_finalizers(16);
    collect();
    close_heap();
    ck_assert_uint_eq(calls, 4);
}
END_TEST

APART void make_old_finalizable(void)
{
    roots[0] = token(1);
    REQUIRE(jd_finalizer_add(self, roots[0], count_call, &calls) == 0);
    REQUIRE((roots[1] = jd_weak_new(self, roots[0])));
}

APART void hide_behind_young_finalizable(void)
{
    void **holder = allocate(JD_REFS, sizeof *holder);
    jd_store(self, holder, roots[0]);
    REQUIRE(jd_finalizer_add(self, holder, count_call, &calls) == 0);
    roots[0] = NULL;
}

START_TEST(one_collection_finds_old_garbage_behind_young_finalizable_garbage)
{
    open_with_roots("verify");
    make_old_finalizable();
    collect();
    hide_behind_young_finalizable();
    collect();
    ck_assert_ptr_null(jd_weak_get(self, roots[1]));
    ck_assert_uint_eq(jd_finalizers_run(self), 2);
}
END_TEST

APART void make_young_garbage(void)
{
    roots[0] = jd_weak_new(self, token(1));
    roots[1] = jd_ephemeron_new(self, token(2), watched = token(3));
    REQUIRE(jd_finalizer_add(self, token(4), count_call, &calls) == 0);
}

START_TEST(a_minor_pause_finds_what_dies_young)
{
    open_with_roots("verify,min-heap=64M");
    make_young_garbage();
    wipe_stack(); /* where the frame of the next call will lie */
    next_pause();
    ck_assert(!jd_weak_get(self, roots[0]) && !jd_ephemeron_value(self, roots[1]));
    ck_assert_uint_eq(jd_finalizers_run(self), 1);
    ck_assert_uint_eq(stats().cycles, 0);
}
END_TEST

START_TEST(few_finalizers_wait_beside_a_large_heap)
{
    open_with_roots(NULL);
    roots[0] = make_list(scaled(32, 8) * KIB, KIB);
    for (size_t added = 1; added <= 20000; added++) {
        REQUIRE(jd_finalizer_add(self, allocate(JD_DATA, 1000), count_call, &calls) == 0);
        jd_finalizers_run(self);
        REQUIRE(added - calls < 1000);
    }
}
END_TEST

APART void make_finalizable_buffers(size_t count, size_t bytes)
{
    void **buffers = roots[0] = allocate(JD_REFS, count * sizeof *buffers);
    for (size_t i = 0; i < count; i++) {
        jd_store(self, &buffers[i], allocate(JD_DATA, bytes));
        REQUIRE(jd_finalizer_add(self, buffers[i], count_call, &calls) == 0);
    }
}

/* If they counted as live, they would earn a fifth of their size. */
START_TEST(buffers_that_only_wait_for_their_finalizers_earn_no_headroom)
{
    open_with_roots(NULL);
    make_finalizable_buffers(100, MIB);
    collect();
    roots[0] = NULL;
    collect();
    ck_assert_uint_ge(stats().live_bytes, 100 * MIB);
    ck_assert_uint_lt(stats().goal_bytes - stats().live_bytes, 10 * MIB);
}
END_TEST

static void count_twice(jd_thread *thread, void *object, void *data)
{
    count_call(thread, object, data);
    calls++;
}

APART void add_three_and_remove_one(void)
{
    watched = token(1);
    jd_finalizer_add(self, watched, count_call, &calls);
    jd_finalizer_add(self, watched, count_twice, &calls);
    jd_finalizer_add(self, watched, count_call, &calls);
    REQUIRE(jd_finalizer_remove(self, watched, count_twice) == 0);
    ASSERT_FAILS(jd_finalizer_remove(self, watched, count_twice) == -1, "no such finalizer");
    ASSERT_FAILS(jd_finalizer_remove(self, watched, NULL) == -1, "the finalizer is NULL");
    ASSERT_FAILS(jd_finalizer_remove(self, roots, count_call) == -1, "not the start");
}

START_TEST(a_finalizer_can_be_cancelled_until_it_is_queued)
{
    open_heap("verify");
    add_three_and_remove_one();
    collect();
    ASSERT_FAILS(jd_finalizer_remove(self, watched, count_call) == -1, "or it was queued");
    ck_assert_uint_eq(jd_finalizers_run(self), 2);
    ck_assert_uint_eq(calls, 2);
}
END_TEST

enum { TINY_COUNT = 3000, TINY_STRIDE = 1009 }; /* the stride visits each once, out of order */

static void note_tiny(jd_thread *thread, void *object, void *seen)
{
    (void)thread;
    ((unsigned char *)seen)[*(size_t *)object]++;
}

/* Leaves every third of them its finalizer. */
APART void add_many_and_cancel_most(unsigned char *seen)
{
    size_t **tiny = roots[0] = allocate(JD_REFS, TINY_COUNT * sizeof *tiny);
    for (size_t i = 0; i < TINY_COUNT; i++) {
        jd_store(self, &tiny[i], allocate(JD_DATA, sizeof i));
        *tiny[i] = i;
    }
    for (size_t step = 0; step < TINY_COUNT; step++) {
        size_t *object = tiny[step * TINY_STRIDE % TINY_COUNT];
        REQUIRE(jd_finalizer_add(self, object, note_tiny, seen) == 0);
        REQUIRE(jd_finalizer_add(self, object, count_call, &calls) == 0);
        REQUIRE(jd_finalizer_add(self, object, note_tiny, NULL) == 0); /* the newest goes first */
    }
    for (size_t i = 0; i < TINY_COUNT; i++) {
        REQUIRE(jd_finalizer_remove(self, tiny[i], note_tiny) == 0);
        REQUIRE(jd_finalizer_remove(self, tiny[i], count_call) == 0);
        REQUIRE(i % 3 == 0 || jd_finalizer_remove(self, tiny[i], note_tiny) == 0);
        REQUIRE(jd_finalizer_remove(self, tiny[i], count_call) == -1);
    }
}

START_TEST(finalizers_of_tiny_objects_come_and_go_in_any_order)
{
    open_with_roots("verify");
    for (int dies = 0; dies < 4; dies++) { /* later rounds reuse the spans and the indexes */
        unsigned char seen[TINY_COUNT] = {0};
        add_many_and_cancel_most(seen);
        if (dies % 2) {
            roots[0] = NULL;
            collect();
        }
        size_t run = dies % 2 ? jd_finalizers_run(self) : jd_finalizers_run_all(self);
        ck_assert_uint_eq(run, TINY_COUNT / 3);
        for (size_t i = 0; i < TINY_COUNT; i++)
            ck_assert_uint_eq(seen[i], i % 3 == 0);
    }
    ck_assert_uint_eq(calls, 0);
}
END_TEST

static void add_another(jd_thread *thread, void *object, void *data)
{
    REQUIRE(jd_finalizer_add(thread, object, count_call, data) == 0);
    REQUIRE(jd_finalizer_add(thread, roots[2], count_call, data) == 0);
}

START_TEST(all_finalizers_can_be_run_whatever_has_become_of_their_objects)
{
    open_with_roots("verify,stress,workers=2");
    roots[2] = token(1);
    size_t count = scaled(20000, 2000);
    for (size_t i = 0; i < count; i += 100)
        make_nodes(i, 100, false);
    REQUIRE(jd_finalizer_add(self, roots[1] = allocate(JD_DATA, MIB), add_another, &calls) == 0);
    ck_assert_uint_eq(jd_finalizers_run_all(self), count + 3);
    assert_each_finalized_once(count);
    memset(roots, 0, sizeof roots);
    collect();
    ck_assert_uint_eq(jd_finalizers_run_all(self), 0);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("finalizers");
    TCase *group =
        ANYWHERE(suite, a_finalizer_needs_an_object_and_a_function,
                 one_collection_finds_old_garbage_behind_young_finalizable_garbage,
                 a_minor_pause_finds_what_dies_young, few_finalizers_wait_beside_a_large_heap,
                 buffers_that_only_wait_for_their_finalizers_earn_no_headroom,
                 a_finalizer_can_be_cancelled_until_it_is_queued,
                 finalizers_of_tiny_objects_come_and_go_in_any_order,
                 all_finalizers_can_be_run_whatever_has_become_of_their_objects,
                 another_thread_finalizes_while_cycles_run,
                 a_resurrected_object_is_finalized_again_only_on_request,
                 each_registration_is_one_call_and_destruction_makes_none);
    tcase_add_loop_test(group, chains_and_rings_are_finalized_once_in_one_cycle, 0, 2);
    return suite;
}
