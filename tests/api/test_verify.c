/* What `verify` prints when a program breaks a rule. */
#include "support.h"

#include <fnmatch.h>
#include <signal.h>
#include <sys/wait.h>

struct pair {
    void *first, *second;
};

static jd_kind pair_kind;
static struct pair *root;
static void *unrooted;

static void trace_first_only(jd_tracer *tracer, void *object, size_t bytes, void *data)
{
    (void)bytes, (void)data;
    jd_trace_slot(tracer, &((struct pair *)object)->first);
}

static void begin(const char *options)
{
    open_heap(options);
    jd_root_add(heap, &root, sizeof(void *));
    pair_kind = jd_kind_bitmap(heap, "pair", 3, 2);
}

static void assert_verify_says(void (*body)(void), const char *pattern)
{
    int status = in_child(body);
    const char *text = complaints();
    ck_assert_msg(WIFSIGNALED(status) && WTERMSIG(status) == SIGABRT, "status %d", status);
    ck_assert_msg(fnmatch(pattern, text, 0) == 0, "verify said: %s", text);
    printf("# %s", text);
}

#define MISSED_SECOND                                                                              \
    "jackdaw: verify: missed object: slot * (offset 8) of the pair object * refers to the "        \
    "young JD_DATA object *, which was not marked. Missed write barrier? *jd_store*"

APART void store_plainly(void)
{
    void *value = token(1);
    root->second = value;
}

static void store_plainly_into_an_old_object(void)
{
    begin("verify");
    root = allocate(pair_kind, sizeof *root);
    collect();
    store_plainly();
    collect();
}

START_TEST(a_plain_store_into_an_old_object_is_named)
{
    assert_verify_says(store_plainly_into_an_old_object, MISSED_SECOND);
}
END_TEST

static void assign_an_allocation(void)
{
    begin("verify,stress");
    for (int i = 0; i < 100000; i++) {
        struct pair *pair = allocate(pair_kind, sizeof *pair);
        pair->first = root;
        root = pair;
        pair->second = jd_alloc(self, JD_DATA, 48);
    }
}

START_TEST(an_allocation_assigned_to_a_field_is_named)
{
    assert_verify_says(assign_an_allocation, MISSED_SECOND);
}
END_TEST

static void initialise_a_large_object_plainly(void)
{
    begin("verify");
    root = allocate(pair_kind, MIB);
    store_plainly();
    collect();
}

START_TEST(plain_initialisation_of_a_large_object_is_named)
{
    assert_verify_says(initialise_a_large_object_plainly, MISSED_SECOND "jd_copy or jd_fill*");
}
END_TEST

APART void make_unrooted(void)
{
    unrooted = token(1);
}

#define DANGLING_FIRST                                                                             \
    "jackdaw: verify: dangling reference: slot * (offset 0) of the pair object * holds *, "        \
    "which is not a live object.*no root reaches*"

static void use_an_unrooted_reference(void)
{
    begin("verify");
    root = allocate(pair_kind, sizeof *root);
    make_unrooted();
    collect();
    jd_store(self, &root->first, unrooted);
    collect();
}

START_TEST(an_unrooted_reference_is_named_once_it_is_stored)
{
    assert_verify_says(use_an_unrooted_reference, DANGLING_FIRST);
}
END_TEST

/* The verifier sees the object through the same function, so only a later use gives it away. */
static void hide_a_field(void)
{
    begin("verify");
    root = allocate(jd_kind_traced(heap, "pair", NULL, trace_first_only, NULL, 0), sizeof *root);
    store_plainly();
    collect();
    jd_store(self, &root->first, root->second);
    collect();
}

START_TEST(a_field_that_a_trace_function_hides_is_named_once_it_is_used)
{
    assert_verify_says(hide_a_field, DANGLING_FIRST);
}
END_TEST

static void store_an_inner_pointer(void)
{
    begin("verify");
    root = allocate(pair_kind, sizeof *root);
    jd_store(self, &root->first, (char *)allocate(JD_DATA, 64) + 32);
    collect();
}

START_TEST(an_inner_pointer_in_a_precise_slot_is_named)
{
    assert_verify_says(store_an_inner_pointer,
                       "jackdaw: verify: inner pointer: * (offset 0) of the pair object*");
}
END_TEST

static void store_what_the_stack_keeps(void)
{
    begin("verify,stress-every=1");
    churn(16 * KIB);
    root = allocate(pair_kind, sizeof *root);
    void *volatile value = token(1);
    root->second = value;
    token(2);
    jd_keep_alive(value);
}

START_TEST(stress_every_names_a_plain_store_of_what_the_stack_keeps)
{
    assert_verify_says(store_what_the_stack_keeps, MISSED_SECOND);
}
END_TEST

static void trace_root(jd_tracer *tracer, void *data)
{
    (void)data;
    jd_trace_slot(tracer, &root->second);
}

START_TEST(stress_every_accepts_each_legal_way_round_the_barrier)
{
    begin("verify,stress-every=1");
    root = allocate(pair_kind, sizeof *root);
    store_plainly();
    jd_changed(self, root);
    store_plainly();
    jd_root_callback_add(heap, trace_root, NULL);
    churn(64);
    ck_assert(is_token(root->second, 1));
}
END_TEST

static void trace_unrooted(jd_tracer *tracer, void *object, size_t bytes, void *data)
{
    (void)object, (void)bytes, (void)data;
    jd_trace_slot(tracer, &unrooted);
}

static void trace_second_by_value(jd_tracer *tracer, void *object, size_t bytes, void *data)
{
    (void)bytes, (void)data;
    jd_trace(tracer, ((struct pair *)object)->second);
}

static void begin_with_old_traced(jd_trace_fn *trace)
{
    begin("verify");
    root = allocate(jd_kind_traced(heap, "pair", NULL, trace, NULL, 0), sizeof *root);
    collect();
}

static void store_outside_plainly(void)
{
    begin_with_old_traced(trace_unrooted);
    make_unrooted();
    collect();
}

static void store_plainly_what_is_traced_by_value(void)
{
    begin_with_old_traced(trace_second_by_value);
    store_plainly();
    collect();
}

START_TEST(the_slot_and_the_cure_are_named_for_traced_kinds)
{
    assert_verify_says(store_outside_plainly,
                       "*slot *, which lies outside the pair object * use jd_store_outside*");
    assert_verify_says(store_plainly_what_is_traced_by_value, MISSED_SECOND);
}
END_TEST

APART void make_victim(size_t bytes, bool old)
{
    unrooted = memset(allocate(JD_DATA, bytes), 1, bytes);
    root->first = NULL;
    jd_store(self, &root->second, allocate(JD_DATA, bytes));
    if (old)
        jd_store(self, &root->first, unrooted);
}

START_TEST(freed_objects_are_filled)
{
    begin("verify");
    root = allocate(pair_kind, sizeof *root);
    for (size_t bytes = 16; bytes <= 64 * KIB; bytes *= 16) {
        make_victim(bytes, _i);
        collect();
        root->first = NULL;
        collect();
        for (size_t i = 0; i < bytes; i++)
            REQUIRE(((unsigned char *)unrooted)[i] == 0xdb);
    }
}
END_TEST

APART void assert_described(size_t offset, const char *pattern)
{
    const char *text = jd_describe((void *)((uintptr_t)unrooted + offset));
    ck_assert_msg(fnmatch(pattern, text, 0) == 0, "%s", text);
}

APART void make_rooted_pair(void)
{
    unrooted = root = allocate(pair_kind, 40);
}

START_TEST(any_address_is_described)
{
    begin(NULL);
    assert_described(0, "* is in no heap");
    make_rooted_pair();
    assert_described(24, "* is at offset 24 of the pair object * (48 bytes, young) in heap *");
    collect();
    assert_described(0, "* is at offset 0 of the pair object * (48 bytes, old) in heap *");
    assert_described(48, "* is free memory among pair objects of 48 bytes in heap *");
    root = NULL;
    collect();
    assert_described(0, "* is free memory in heap *");
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("verify");
    ANYWHERE(suite, a_plain_store_into_an_old_object_is_named,
             an_allocation_assigned_to_a_field_is_named,
             plain_initialisation_of_a_large_object_is_named,
             an_unrooted_reference_is_named_once_it_is_stored,
             a_field_that_a_trace_function_hides_is_named_once_it_is_used,
             an_inner_pointer_in_a_precise_slot_is_named,
             stress_every_names_a_plain_store_of_what_the_stack_keeps,
             stress_every_accepts_each_legal_way_round_the_barrier,
             the_slot_and_the_cure_are_named_for_traced_kinds, any_address_is_described);
    tcase_add_loop_test(add_case(suite, true, (const TTest *[]){NULL}), freed_objects_are_filled, 0,
                        2);
    return suite;
}
