/* Root ranges, root callbacks and handles, and the paths from them to an object. */
#include "support.h"

#include <sys/resource.h>

static void *watched, *range[4];

APART void watch(void **place, size_t offset)
{
    watched = token(1);
    *place = (char *)watched + offset;
}

START_TEST(a_range_keeps_objects_until_it_is_removed)
{
    open_heap("verify");
    ck_assert_int_eq(jd_root_add(heap, (char *)range + 1, sizeof range - 2), 0);
    for (size_t i = 0; i < LENGTH(range); i++) { /* the first and last words are cut */
        watch(&range[i], 15);
        collect();
        ck_assert_int_eq(exists(&watched), i == 1 || i == 2);
        range[i] = NULL;
    }
    watch(&range[1], 0);
    collect();
    ck_assert_int_eq(jd_root_remove(heap, (char *)range + 1), 0);
    collect();
    ck_assert(!exists(&watched));
}
END_TEST

START_TEST(bad_ranges_are_refused)
{
    open_heap(NULL);
    ck_assert_int_eq(jd_root_add(heap, range, 0), 0);
    ASSERT_FAILS(jd_root_add(heap, range, 8) == -1, "jd_root_add: a root starts at");
    ASSERT_FAILS(jd_root_add(heap, NULL, 8) == -1, "not a range of memory");
    ASSERT_FAILS(jd_root_add(heap, &watched, SIZE_MAX) == -1, "not a range of memory");
    ASSERT_FAILS(jd_root_add(NULL, range, 8) == -1, "jd_root_add: the heap is NULL");
    ASSERT_FAILS(jd_root_remove(heap, NULL) == -1, "jd_root_remove: no root starts at");
    ck_assert_int_eq(jd_root_remove(heap, range), 0);
    ASSERT_FAILS(jd_root_remove(heap, range) == -1, "jd_root_remove: no root starts at");
}
END_TEST

START_TEST(a_hundred_thousand_ranges_come_and_go)
{
    open_heap("verify");
    size_t count = scaled(100000, 10000);
    void **slots = calloc(count, sizeof *slots);
    for (size_t i = 0; i < count; i++) {
        REQUIRE(jd_root_add(heap, &slots[i], sizeof *slots) == 0);
        slots[i] = token(i);
    }
    for (size_t i = 0; i < count; i += 2)
        REQUIRE(jd_root_remove(heap, &slots[i]) == 0);
    collect();
    ck_assert_uint_lt(stats().live_bytes, count * 16 * 6 / 10);
    for (size_t i = 1; i < count; i += 2)
        REQUIRE(is_token(slots[i], i) && jd_root_remove(heap, &slots[i]) == 0);
    free(slots);
}
END_TEST

static void report_stack(jd_tracer *tracer, void *data)
{
    void **stack = data;
    jd_trace(tracer, stack[0]);
    jd_trace_slot(tracer, &stack[1]);
    jd_trace_range(tracer, &stack[2], sizeof *stack);
}

START_TEST(a_callback_keeps_what_it_reports)
{
    open_heap("verify");
    ck_assert_int_eq(jd_root_callback_add(heap, report_stack, range), 0);
    for (size_t i = 0; i < LENGTH(range); i++) {
        watch(&range[i], i == 2 ? 5 : 0);
        collect();
        ck_assert_int_eq(exists(&watched), i < 3);
    }
    watch(&range[0], 0);
    ASSERT_FAILS(jd_root_callback_add(heap, NULL, NULL) == -1, "the callback is NULL");
    ASSERT_FAILS(jd_root_callback_remove(heap, report_stack, NULL) == -1, "there is no callback");
    ck_assert_int_eq(jd_root_callback_remove(heap, report_stack, range), 0);
    collect();
    ck_assert(!exists(&watched));
}
END_TEST

static jd_handle *handle;

APART void set_handle(void)
{
    jd_handle_set(self, handle, watched = token(1));
}

APART bool handle_holds_token(void)
{
    return is_token(jd_handle_get(self, handle), 1);
}

START_TEST(a_handle_keeps_its_object_until_it_is_freed)
{
    open_heap("verify");
    handle = jd_handle_new(self, NULL);
    ck_assert_ptr_null(jd_handle_get(self, handle));
    collect();
    set_handle();
    next_pause();
    collect();
    ck_assert(handle_holds_token());
    jd_handle_free(self, handle);
    jd_handle_free(self, NULL);
    collect();
    ck_assert(!exists(&watched));
}
END_TEST

START_TEST(freeing_a_handle_twice_is_named)
{
    open_heap(NULL);
    capture_stderr();
    handle = jd_handle_new(self, NULL);
    jd_handle_free(self, handle);
    jd_handle_free(self, handle);
    const char *text = complaints();
    ASSERT_HAS(text, "jd_handle_free: the handle is free already");
    ck_assert(jd_handle_new(self, token(1)) != jd_handle_new(self, token(2)));
}
END_TEST

static void *juggle_handles(void *unused)
{
    enum { HELD = 300 };
    jd_handle **held = calloc(HELD, sizeof(jd_handle *));
    self = jd_thread_attach(heap);
    for (size_t i = 0; i < scaled(50000, 3000); i++) {
        jd_handle **place = &held[i % HELD];
        REQUIRE(!*place || is_token(jd_handle_get(self, *place), (uintptr_t)held + i - HELD));
        jd_handle_free(self, *place);
        REQUIRE((*place = jd_handle_new(self, token((uintptr_t)held + i))));
    }
    free(held);
    return unused;
}

START_TEST(threads_share_the_supply_of_handles)
{
    open_heap("verify,stress,workers=2");
    pthread_t first = spawn(juggle_handles, NULL), second = spawn(juggle_handles, NULL);
    join(first);
    join(second);
}
END_TEST

static void assert_step(jd_path_step step, const void *object, const char *name, const void *slot)
{
    ck_assert_ptr_eq(step.object, object);
    ck_assert_str_eq(step.name, name);
    ck_assert_ptr_eq(step.slot, slot);
}

START_TEST(the_path_to_an_object_is_a_shortest_one)
{
    open_heap("verify");
    jd_root_add(heap, range, sizeof range);
    char name[] = "pair";
    jd_kind kind = jd_kind_bitmap(heap, name, 3, 2);
    name[0] = 'h';
    void **pair = range[2] = allocate(kind, 16), **list = range[0] = make_list(2, 16);
    void *target = token(1);
    jd_store(self, pair + 1, target);
    jd_store(self, *list, target);

    jd_path_step steps[5] = {0};
    ck_assert_int_eq(jd_root_path(self, target, NULL, 0), 3);
    ck_assert_int_eq(jd_root_path(self, target, steps, 2), 3);
    ck_assert_ptr_null(steps[2].name);
    ck_assert_int_eq(jd_root_path(self, target, steps, 5), 3);
    assert_step(steps[0], NULL, "root ranges", &range[2]);
    assert_step(steps[1], pair, "pair", pair + 1);
    assert_step(steps[2], target, "JD_DATA", NULL);
    range[2] = NULL;
    ck_assert_int_eq(jd_root_path(self, target, steps, 5), 4);
    range[0] = NULL;
    ck_assert_int_eq(jd_root_path(self, target, steps, 5), 0);
    ck_assert(is_token(target, 1));

    ASSERT_FAILS(jd_root_path(self, range, steps, 5) == -1, "not the start of an object");
    ASSERT_FAILS(jd_root_path(self, target, NULL, 5) == -1, "jd_root_path: the steps are NULL");
}
END_TEST

static void *ask_for_path(void *steps)
{
    self = jd_thread_attach(heap);
    REQUIRE(jd_root_path(self, watched, steps, 2) == 2);
    return NULL;
}

START_TEST(a_path_names_the_sort_of_root)
{
    open_heap("verify");
    jd_path_step steps[2];
    void *volatile target = watched = token(1);
    join(spawn(ask_for_path, steps));
    ck_assert_str_eq(steps[0].name, "thread stacks");

    handle = jd_handle_new(self, target);
    for (int i = 0; i < 1000; i++)
        jd_handle_new(self, NULL);
    ck_assert_int_eq(jd_root_path(self, target, steps, 2), 2);
    assert_step(steps[0], NULL, "handles", handle);
    jd_handle_free(self, handle);

    range[0] = target;
    jd_root_callback_add(heap, report_stack, range);
    ck_assert_int_eq(jd_root_path(self, target, steps, 2), 2);
    assert_step(steps[0], NULL, "root callbacks", NULL);
}
END_TEST

START_TEST(a_path_passes_an_ephemeron_only_with_its_key)
{
    open_heap("verify");
    jd_root_add(heap, range, sizeof range);
    void *key = token(1), *value = token(2), **holder = make_list(1, 16);
    jd_store(self, holder, key);
    range[0] = jd_weak_new(self, value);
    range[1] = jd_ephemeron_new(self, key, value);
    jd_path_step steps[4];
    ck_assert_int_eq(jd_root_path(self, value, steps, 4), 0);
    range[2] = holder;
    ck_assert_int_eq(jd_root_path(self, value, steps, 4), 4);
    ck_assert_ptr_eq(steps[2].object, key);
    range[0] = key;
    ck_assert_int_eq(jd_root_path(self, value, steps, 4), 3);
    ck_assert_str_eq(steps[1].name, "ephemeron");
}
END_TEST

START_TEST(paths_are_found_in_every_phase_of_a_cycle)
{
    open_heap("verify,stress,workers=2");
    jd_root_add(heap, range, sizeof range);
    void **last = range[0] = make_list(2000, 16);
    while (*last)
        last = *last;
    while (stats().cycles < scaled(100, 10)) {
        jd_store(self, last + 1, token(1));
        REQUIRE(jd_weak_new(self, token(2)) && jd_root_path(self, last[1], NULL, 0) == 2002);
    }
}
END_TEST

APART void descend(uintptr_t frames, const struct rlimit *limit_at_depth)
{
    void *volatile frame[MIB / sizeof(void *)];
    frame[0] = token(frames);
    if (frames > 1) {
        descend(frames - 1, limit_at_depth);
    } else {
        REQUIRE(setrlimit(RLIMIT_STACK, limit_at_depth) == 0);
        collect();
        churn(MIB);
    }
    REQUIRE(is_token(frame[0], frames));
}

START_TEST(the_main_stack_is_a_root_beyond_its_first_limit)
{
    struct rlimit limit;
    REQUIRE(getrlimit(RLIMIT_STACK, &limit) == 0);
    REQUIRE(setrlimit(RLIMIT_STACK, &(struct rlimit){MIB, limit.rlim_max}) == 0);
    open_heap(NULL);
    REQUIRE(setrlimit(RLIMIT_STACK, &limit) == 0);
    descend(4, &limit);
    descend(3, &(struct rlimit){MIB, limit.rlim_max}); /* the pages stay when the limit goes down */
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("roots");
    ANYWHERE(suite, a_range_keeps_objects_until_it_is_removed, bad_ranges_are_refused,
             a_hundred_thousand_ranges_come_and_go, a_callback_keeps_what_it_reports,
             a_handle_keeps_its_object_until_it_is_freed, freeing_a_handle_twice_is_named,
             threads_share_the_supply_of_handles, the_path_to_an_object_is_a_shortest_one,
             a_path_names_the_sort_of_root, a_path_passes_an_ephemeron_only_with_its_key,
             paths_are_found_in_every_phase_of_a_cycle);
    NATIVE(suite, the_main_stack_is_a_root_beyond_its_first_limit);
    return suite;
}
