/* Weak sets, whose members here are tokens. */
#include "support.h"

static struct {
    jd_weak_set *set;
    void **kept;
} roots;

static uint64_t hash_mask = UINT64_MAX;

static void open_with_set(const char *options, size_t kept)
{
    open_heap(options);
    jd_root_add(heap, &roots, sizeof roots);
    REQUIRE((roots.set = jd_weak_set_new(self)));
    roots.kept = allocate(JD_REFS, kept * sizeof *roots.kept);
}

static bool has_number(const void *object, const void *key)
{
    const uintptr_t *words = object;
    REQUIRE(words[0] == ~words[1]); /* not a freed cell */
    return words[0] == *(const uintptr_t *)key;
}

static void *find(uintptr_t number)
{
    return jd_weak_set_find(self, roots.set, number & hash_mask, has_number, &number);
}

static void *intern(uintptr_t number)
{
    void *member =
        jd_weak_set_add(self, roots.set, number & hash_mask, has_number, &number, token(number));
    REQUIRE(is_token(member, number));
    return member;
}

APART void intern_and_keep(size_t count)
{
    for (size_t i = 0; i < count; i++) {
        REQUIRE(!find(i));
        jd_store(self, &roots.kept[i], intern(i));
        REQUIRE(find(i / 2) == roots.kept[i / 2] && intern(i / 3) == roots.kept[i / 3]);
    }
}

APART void assert_members_are_those_kept(size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (find(i) != roots.kept[i])
            ck_abort_msg("member %zu: %s", i, jd_describe(find(i)));
}

START_TEST(members_stay_while_they_live_and_no_longer)
{
    size_t count = _i ? 500 : scaled(50000, 10000);
    hash_mask = _i ? 1 : UINT64_MAX;
    open_with_set("verify", count);
    intern_and_keep(count);
    collect();
    assert_members_are_those_kept(count);
    for (size_t i = 0; i < count; i += 2)
        roots.kept[i] = NULL;
    collect();
    assert_members_are_those_kept(count);
}
END_TEST

START_TEST(a_minor_pause_removes_members_that_die_young)
{
    open_with_set("verify,min-heap=64M", 10);
    intern(1000);
    collect(); /* the table is old now */
    uint64_t cycles = stats().cycles;
    intern_and_keep(10);
    memset(roots.kept, 0, 5 * sizeof *roots.kept);
    wipe_stack(); /* where the frame of the next call will lie */
    next_pause();
    assert_members_are_those_kept(10);
    ck_assert_uint_eq(stats().cycles, cycles);
}
END_TEST

START_TEST(a_member_costs_no_object_and_a_dead_one_no_room)
{
    size_t count = scaled(90000, 10000);
    open_with_set(NULL, count);
    intern_and_keep(count);
    collect();
    ck_assert_uint_lt(stats().live_bytes, count * (16 + 8 + 32));

    memset(roots.kept, 0, count * sizeof *roots.kept);
    for (size_t i = 0; i < 20 * count; i++)
        intern(count + i);
    collect();
    ck_assert_uint_lt(stats().live_bytes, count * 8 + 4 * MIB);
}
END_TEST

START_TEST(a_replaced_table_goes_though_nothing_new_is_added)
{
    size_t count = 3 * 4096 + 1; /* one more than a table of 256 KiB takes */
    open_with_set(NULL, count);
    intern_and_keep(count);
    for (size_t i = 0; i < count; i++)
        intern(i);
    collect();
    ck_assert_uint_lt(stats().live_bytes, count * (16 + 8) + (512 + 128) * KIB);
    assert_members_are_those_kept(count);
}
END_TEST

enum { THREADS = 3, HELD = 64, NUMBERS = 3000 };

/* Whatever it holds must stay the one member with that number. */
static void *intern_at_random(void *seed)
{
    self = jd_thread_attach(heap);
    uintptr_t *volatile held[HELD] = {0}, random = (uintptr_t)seed;
    for (size_t i = 0; i < scaled(60000, 6000); i++) {
        random = random * 6364136223846793005u + 1442695040888963407u;
        uintptr_t *old = held[i % HELD], number = (random >> 40) % NUMBERS + i / 8;
        REQUIRE(!old || (is_token(old, old[0]) && find(old[0]) == old && intern(old[0]) == old));
        uintptr_t *found = i % 2 ? find(number) : NULL;
        held[i % HELD] = found ? found : intern(number);
    }
    return NULL;
}

START_TEST(threads_share_a_set_while_cycles_run)
{
    open_with_set("verify,stress,workers=2", 1);
    pthread_t threads[THREADS];
    for (uintptr_t i = 0; i < THREADS; i++)
        threads[i] = spawn(intern_at_random, (void *)i);
    for (size_t i = 0; i < THREADS; i++)
        join(threads[i]);
    ck_assert_uint_gt(stats().cycles, 0);
}
END_TEST

START_TEST(bad_arguments_and_a_full_heap_are_named)
{
    open_with_set("max-heap=1M", 30000);
    uintptr_t number = 0;
    ASSERT_FAILS(!jd_weak_set_add(self, NULL, 0, has_number, &number, token(0)), "set is NULL");
    ASSERT_FAILS(!jd_weak_set_add(self, roots.set, 0, NULL, &number, token(0)), "function is NULL");
    ASSERT_FAILS(!jd_weak_set_add(self, roots.set, 0, has_number, &number, &number),
                 "not the start of an object");
    for (void *member;
         (member = jd_weak_set_add(self, roots.set, number, has_number, &number, token(number)));)
        jd_store(self, &roots.kept[number++], member);
    ASSERT_HAS(jd_last_error(), "out of memory");
    assert_members_are_those_kept(number + 1);
}
END_TEST

static atomic_bool has_added_enough;

/* A member's number is its hash here, and no two are equal. */
static bool differs(const void *object, const void *key)
{
    REQUIRE(has_number(object, key));
    return false;
}

static void *search_for_zero(void *unused)
{
    const uintptr_t zero = 0;
    REQUIRE((self = jd_thread_attach(heap)));
    for (; !has_added_enough; jd_safepoint(self))
        jd_weak_set_find(self, roots.set, zero, differs, &zero);
    jd_thread_detach(self);
    return unused;
}

START_TEST(a_place_that_is_reused_shows_no_member_of_another_hash)
{
    enum { BATCH = 16 };
    open_with_set("stress-every=16", 1);
    pthread_t other = spawn(search_for_zero, NULL);
    for (size_t i = 0; i < scaled(2000, 100) * BATCH; i++) {
        uintptr_t number = i / BATCH % 2 ? i : 0;
        REQUIRE(jd_weak_set_add(self, roots.set, number, differs, &number, token(number)));
    }
    has_added_enough = true;
    join(other);
}
END_TEST

static atomic_bool has_grown;

static void *collect_until_grown(void *unused)
{
    REQUIRE((self = jd_thread_attach(heap)));
    while (!has_grown)
        jd_collect(self);
    jd_thread_detach(self);
    return unused;
}

/* ThreadSanitizer objects if clearing reads a new member's mark unordered with its mapping. */
START_TEST(members_in_newly_mapped_memory_join_while_a_cycle_clears)
{
    enum { SMALL = 2100, ALL = 3000 }; /* the table has room for all after the small ones */
    for (int round = 0; round < 8; round++) {
        open_with_set("workers=0,min-heap=1G", ALL);
        intern_and_keep(SMALL);
        has_grown = false;
        pthread_t collector = spawn(collect_until_grown, NULL);
        for (uintptr_t number = SMALL; number < ALL; number++) {
            uintptr_t *member = allocate(JD_DATA, 100 * KIB);
            member[0] = number;
            member[1] = ~number;
            jd_store(self, &roots.kept[number], member);
            REQUIRE(jd_weak_set_add(self, roots.set, number, has_number, &number, member));
        }
        has_grown = true;
        join(collector);
        for (uintptr_t number = 0; number < ALL; number++)
            REQUIRE(find(number) == roots.kept[number]);
        close_heap();
        memset(&roots, 0, sizeof roots);
    }
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("weak set");
    TCase *group = ANYWHERE(suite, a_minor_pause_removes_members_that_die_young,
                            a_member_costs_no_object_and_a_dead_one_no_room,
                            a_place_that_is_reused_shows_no_member_of_another_hash,
                            a_replaced_table_goes_though_nothing_new_is_added,
                            threads_share_a_set_while_cycles_run,
                            members_in_newly_mapped_memory_join_while_a_cycle_clears,
                            bad_arguments_and_a_full_heap_are_named);
    tcase_add_loop_test(group, members_stay_while_they_live_and_no_longer, 0, 2);
    return suite;
}
