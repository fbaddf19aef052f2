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
    assert_verify_says(initialise_a_large_object_plainly, MISSED_SECOND);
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
    assert_verify_says(store_an_inner_pointer, "jackdaw: verify: * (offset 0) of the pair object*");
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
             an_inner_pointer_in_a_precise_slot_is_named);
    return suite;
}
