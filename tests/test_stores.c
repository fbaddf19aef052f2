/* Programs that move old references about and hardly allocate, as a sort does. */
#include "harness.h"
#include "heaps.h"

enum { SLOTS = 64, STORES = 4 << 20 };

static struct link **old_array(jd_thread *thread)
{
    struct link **array = must_alloc(thread, JD_REFS, SLOTS * sizeof(struct link *));
    for (size_t i = 0; i < SLOTS; i++)
        jd_store(thread, &array[i], pair_new(thread, i));
    jd_collect(thread);
    return array;
}

static void store_all_again(jd_thread *thread, struct link **array)
{
    for (size_t i = 0; i < SLOTS; i++)
        jd_store(thread, &array[i], array[i]);
    jd_safepoint(thread);
}

START_TEST(the_barrier_is_turned_off_and_what_is_stored_meanwhile_lives)
{
    jd_thread *thread = open_heap("workers=0");
    struct link **array = old_array(thread);
    for (size_t i = 0; i < STORES / SLOTS; i++)
        store_all_again(thread, array);
    ck_assert_uint_lt(thread->barrier_calls, STORES / 4);

    for (size_t i = 0; i < SLOTS; i++)
        jd_store(thread, &array[i], pair_new(thread, SLOTS + i));
    scrub_stack();
    for (size_t i = 0; i < 64 * JDI_KIB; i++)
        must_alloc(thread, JD_DATA, JDI_KIB);
    for (size_t i = 0; i < SLOTS; i++)
        ck_assert(pair_is(thread, array[i], SLOTS + i));
    ck_assert_uint_lt(heap_stats().promoted_bytes, 16 * JDI_MIB); /* it has come on again */
}
END_TEST

/* Its nursery is small, and fills long before the calls would bring a pause on. */
static void replace_and_store(jd_thread *thread, size_t total_bytes)
{
    enum { KEPT = 32 << 10, BYTES = 128 };
    struct link **array = old_array(thread);
    void **ring = must_alloc(thread, JD_REFS, KEPT * sizeof *ring);
    for (size_t i = 0; i < total_bytes / BYTES; i++) {
        jd_store(thread, &ring[i % KEPT], must_alloc(thread, JD_DATA, BYTES));
        for (size_t j = 0; j < SLOTS / 8; j++)
            jd_store(thread, &array[j], array[j]);
    }
}

START_TEST(so_it_is_in_a_small_heap_whose_new_objects_survive)
{
    jd_thread *thread = open_heap("workers=0");
    replace_and_store(thread, 64 * JDI_MIB);
    ck_assert_uint_lt(thread->barrier_calls, STORES / 2);
}
END_TEST

START_TEST(but_only_for_about_as_long_as_that_has_lasted)
{
    jd_thread *thread = open_heap("workers=0");
    struct link *list = NULL; /* pauses that all of it survives must not count as such time */
    while (jdi_space_used(heap->space) < 6 * JDI_MIB)
        list = link_new(thread, 0, list);
    replace_and_store(thread, 2 * JDI_MIB);
    for (size_t i = 0; i < 128 * JDI_KIB; i++)
        must_alloc(thread, JD_DATA, JDI_KIB);
    ck_assert_uint_lt(heap_stats().promoted_bytes, 32 * JDI_MIB);
    ck_assert(link_is(thread, list, 0));
}
END_TEST

START_TEST(and_where_the_stores_are_made_by_brief_threads)
{
    enum { ROUNDS = 256 };
    jd_thread *thread = open_heap("workers=0");
    struct link **array = old_array(thread);
    size_t calls = 0;
    for (size_t visit = 0; visit < STORES / SLOTS / ROUNDS; visit++) {
        jd_thread_detach(thread);
        thread = attach();
        must_alloc(thread, JD_DATA, 16 * JDI_KIB);
        for (size_t i = 0; i < ROUNDS; i++)
            store_all_again(thread, array);
        calls += thread->barrier_calls;
    }
    ck_assert_uint_lt(calls, STORES / 2);
}
END_TEST

START_TEST(it_stays_on_for_a_program_that_also_makes_much_garbage)
{
    jd_thread *thread = open_heap("workers=0");
    struct link **array = old_array(thread);
    for (size_t i = 0; i < STORES / SLOTS; i++) {
        store_all_again(thread, array);
        must_alloc(thread, JD_DATA, 8 * (size_t)SLOTS);
    }
    ck_assert_uint_ge(thread->barrier_calls, STORES - JDI_LISTED_STORES);
}
END_TEST

START_TEST(it_stays_on_for_the_verifier_and_brings_no_pause)
{
    jd_thread *thread = open_heap("workers=0,verify");
    struct link **array = old_array(thread);
    uint64_t pauses = heap_stats().pauses;
    for (size_t i = 0; i < STORES / SLOTS; i++)
        store_all_again(thread, array);
    ck_assert_uint_ge(thread->barrier_calls, STORES - JDI_LISTED_STORES);
    ck_assert_uint_eq(heap_stats().pauses, pauses);
}
END_TEST

static size_t registered, finalized;

static void count_call(jd_thread *thread, void *object, void *data)
{
    (void)thread, (void)object, (void)data;
    finalized++;
}

static void drop_finalizable(jd_thread *thread, size_t count)
{
    for (; count > 0; count--, registered++)
        JDI_CHECK(jd_finalizer_add(thread, must_alloc(thread, JD_DATA, 16), count_call, NULL) == 0);
    jd_finalizers_run(thread);
}

START_TEST(finalizable_garbage_does_not_pile_up_between_bursts_of_stores)
{
    jd_thread *thread = open_heap("workers=0");
    struct link **array = old_array(thread);
    for (size_t round = 0; round < 8; round++) {
        for (size_t i = 0; i < STORES / SLOTS / 4; i++)
            store_all_again(thread, array);
        drop_finalizable(thread, 257);
        for (size_t i = 0; i < 2; i++) /* the second sees no finalizer */
            jdi_pause(thread, (struct jdi_pause_request){.cause = "test", .forced = true});
    }
    ck_assert_uint_lt(registered - finalized, 600);
}
END_TEST

START_TEST(stores_bring_no_more_pauses_once_finalizers_have_kept_the_barrier_on)
{
    jd_thread *thread = open_heap("workers=0");
    struct link **array = old_array(thread);
    uint64_t pauses = heap_stats().pauses;
    for (size_t i = 0; i < STORES / SLOTS; i++) {
        store_all_again(thread, array);
        drop_finalizable(thread, i % 1024 == 0);
    }
    ck_assert_uint_le(heap_stats().pauses - pauses, 1);
}
END_TEST

/* The barrier is slower until then. */
START_TEST(a_marking_that_has_run_dry_is_ended)
{
    jd_thread *thread = open_heap("workers=0");
    struct link **array = old_array(thread);
    jdi_cycle_request(heap, "test");
    jdi_pause(thread, (struct jdi_pause_request){.cause = "test"});
    while (jdi_assist(heap))
        continue;
    ck_assert(heap->space->marking);
    for (size_t i = 0; i < STORES / SLOTS / 16; i++)
        store_all_again(thread, array);
    ck_assert(!heap->space->marking);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("stores");
    TCase *group = add_case(suite, "barrier");
    tcase_add_test(group, the_barrier_is_turned_off_and_what_is_stored_meanwhile_lives);
    tcase_add_test(group, so_it_is_in_a_small_heap_whose_new_objects_survive);
    tcase_add_test(group, but_only_for_about_as_long_as_that_has_lasted);
    tcase_add_test(group, and_where_the_stores_are_made_by_brief_threads);
    tcase_add_test(group, it_stays_on_for_a_program_that_also_makes_much_garbage);
    tcase_add_test(group, it_stays_on_for_the_verifier_and_brings_no_pause);
    tcase_add_test(group, finalizable_garbage_does_not_pile_up_between_bursts_of_stores);
    tcase_add_test(group, stores_bring_no_more_pauses_once_finalizers_have_kept_the_barrier_on);
    tcase_add_test(group, a_marking_that_has_run_dry_is_ended);
    return suite;
}
