/* Weak references and ephemerons. */
#include "support.h"

static void *roots[3], *watched;

static void open_with_roots(const char *options)
{
    open_heap(options);
    jd_root_add(heap, roots, sizeof roots);
}

APART void make_weak(size_t bytes)
{
    roots[0] = allocate(JD_DATA, bytes);
    REQUIRE((roots[1] = jd_weak_new(self, roots[0])));
}

APART bool weak_reads_target(void)
{
    return jd_weak_get(self, roots[1]) == roots[0];
}

START_TEST(a_weak_reference_is_cleared_when_its_target_dies)
{
    open_with_roots("verify");
    for (size_t bytes = 16; bytes <= MIB; bytes *= 16) {
        make_weak(bytes);
        collect();
        ck_assert(weak_reads_target());
        roots[0] = NULL;
        collect();
        ck_assert(weak_reads_target());

        make_weak(bytes); /* and this one dies young */
        roots[0] = NULL;
        collect();
        ck_assert(weak_reads_target());
    }
}
END_TEST

START_TEST(only_objects_can_be_targets)
{
    open_heap(NULL);
    char *object = token(1);
    void *others[] = {NULL, object + 8, roots};
    for (size_t i = 0; i < LENGTH(others); i++) {
        ASSERT_FAILS(!jd_weak_new(self, others[i]), "jd_weak_new");
        ASSERT_FAILS(!jd_ephemeron_new(self, others[i], object), "jd_ephemeron_new");
    }
    jd_ephemeron *numbered = jd_ephemeron_new(self, object, (void *)43);
    collect();
    ck_assert_ptr_eq(jd_ephemeron_value(self, numbered), (void *)43);
    ck_assert_ptr_eq(jd_ephemeron_key(self, numbered), object);
}
END_TEST

APART void make_ephemeron_whose_value_holds_its_key(void)
{
    roots[0] = token(1);
    jd_store(self, watched = allocate(JD_REFS, 16), roots[0]);
    roots[1] = jd_ephemeron_new(self, roots[0], (char *)watched + 3);
}

APART bool ephemeron_is_whole(void)
{
    return jd_ephemeron_key(self, roots[1]) == roots[0] && exists(&watched) &&
           jd_ephemeron_value(self, roots[1]) == (char *)watched + 3;
}

START_TEST(an_ephemerons_value_lives_while_it_and_its_key_do)
{
    open_with_roots("verify");
    for (int dropped = 1; dropped >= 0; dropped--) {
        make_ephemeron_whose_value_holds_its_key();
        collect();
        collect();
        ck_assert(ephemeron_is_whole());
        roots[dropped] = NULL;
        collect();
        ck_assert(!exists(&watched));
    }
    ck_assert(!jd_ephemeron_key(self, roots[1]) && !jd_ephemeron_value(self, roots[1]));
}
END_TEST

/* Each value is the key of the next link. roots[0] is the first key. */
APART void make_chain(size_t count, bool reversed)
{
    void **links = roots[1] = allocate(JD_REFS, count * sizeof *links);
    void *key = roots[0] = token(0);
    for (size_t i = 0; i < count; i++) {
        void *value = token(i + 1);
        jd_store(self, &links[reversed ? count - 1 - i : i], jd_ephemeron_new(self, key, value));
        key = value;
    }
}

APART size_t whole_links(size_t count, bool reversed)
{
    size_t whole = 0;
    jd_ephemeron **links = roots[1];
    for (size_t i = 0; i < count; i++)
        whole += is_token(jd_ephemeron_value(self, links[reversed ? count - 1 - i : i]), i + 1);
    return whole;
}

/* All share one key, which is itself an ephemeron's value twice over, and so is marked late. */
APART void make_crowd(size_t count)
{
    void *key = token(0), *outer_key = token(0);
    void **links = roots[1] = allocate(JD_REFS, (count + 2) * sizeof *links);
    for (size_t i = 0; i < count; i++)
        jd_store(self, &links[i], jd_ephemeron_new(self, key, token(i + 1)));
    void **far = make_list(1000, 16), **end = far;
    while (*end)
        end = *end;
    jd_store(self, end, outer_key);
    void **holder = allocate(JD_REFS, 16);
    jd_store(self, holder, jd_ephemeron_new(self, outer_key, key));
    jd_store(self, holder + 1, far);
    jd_store(self, &links[count], jd_ephemeron_new(self, roots[0] = token(0), holder));
}

START_TEST(more_ephemerons_than_a_slice_wakes_all_keep_their_values)
{
    open_with_roots("workers=0");
    make_crowd(5000);
    for (size_t i = 0; i < 3; i++)
        collect();
    churn(MIB);
    ck_assert_uint_eq(whole_links(5000, false), 5000);
}
END_TEST

/* In quadratic time this would not end. */
START_TEST(a_chain_of_a_million_ephemerons_lives_and_dies_whole)
{
    open_with_roots(NULL);
    size_t count = scaled(1000000, 20000);
    make_chain(count, _i);
    collect();
    ck_assert_uint_eq(whole_links(count, _i), count);
    roots[0] = NULL;
    collect();
    ck_assert_uint_eq(whole_links(count, _i), 0);
}
END_TEST

START_TEST(weak_references_in_dying_holders_do_not_pile_up)
{
    open_heap("max-heap=32M");
    enum { HOLDERS = 50000 };
    void **holders = allocate(JD_REFS, HOLDERS * sizeof *holders), *target = token(1);
    size_t early = 0, count = 6000000; /* six times the heap */
    for (size_t i = 0; i < count; i++) {
        jd_weak *weak = jd_weak_new(self, i % 2 ? target : token(i));
        void **holder = allocate(JD_REFS, 16);
        REQUIRE((*holder = weak));
        jd_store(self, &holders[i % HOLDERS], holder);
        if (i == count / 3)
            early = status_bytes("VmHWM");
    }
    ck_assert_uint_lt(status_bytes("VmHWM"), early + 32 * MIB);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("weak");
    TCase *group =
        ANYWHERE(suite, a_weak_reference_is_cleared_when_its_target_dies,
                 only_objects_can_be_targets, an_ephemerons_value_lives_while_it_and_its_key_do,
                 more_ephemerons_than_a_slice_wakes_all_keep_their_values);
    tcase_add_loop_test(group, a_chain_of_a_million_ephemerons_lives_and_dies_whole, 0, 2);
    NATIVE(suite, weak_references_in_dying_holders_do_not_pile_up);
    return suite;
}
