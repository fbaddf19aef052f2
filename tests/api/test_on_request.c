/* With auto-collect=off, nothing but a request or a full heap may bring a pause. */
#include "support.h"

START_TEST(only_requests_and_a_full_heap_collect)
{
    open_heap("max-heap=32M,auto-collect=off");
    jd_external_add(heap, (ptrdiff_t)GIB);
    churn(24 * MIB);
    ck_assert_uint_eq(stats().pauses, 0);
    jd_external_add(heap, -(ptrdiff_t)GIB);
    churn(24 * MIB);
    ck_assert_uint_gt(stats().pauses, 0);
    collect();
    ck_assert_uint_gt(stats().cycles, 0);

    uint64_t pauses = stats().pauses;
    configure("auto-collect=on");
    churn(24 * MIB);
    ck_assert_uint_gt(stats().pauses, pauses);
}
END_TEST

enum { LONG_WORDS = MIB / sizeof(void *), TOKEN_STRIDE = 1021 };

static void store_tokens(void **array, size_t words, uintptr_t round)
{
    for (size_t i = 0; i < words; i += TOKEN_STRIDE)
        jd_store(self, &array[i], token(round + i));
}

static void check_tokens(void **array, size_t words, uintptr_t round)
{
    next_pause();
    churn(4 * MIB);
    for (size_t i = 0; i < words; i += TOKEN_STRIDE)
        REQUIRE(is_token(array[i], round + i));
}

/* The array is young here, and must be under the barrier once a pause has made it old. */
START_TEST(a_large_array_brings_no_pause)
{
    size_t words = 8 * (size_t)LONG_WORDS;
    open_heap("max-heap=64M,auto-collect=off");
    void **array = allocate(JD_REFS, words * sizeof *array);
    store_tokens(array, words, 1);
    ck_assert_uint_eq(stats().pauses, 0);

    configure("auto-collect=on");
    check_tokens(array, words, 1);
    store_tokens(array, words, 2);
    check_tokens(array, words, 2);
}
END_TEST

START_TEST(growing_brings_no_pause_and_few_copies)
{
    open_heap("max-heap=64M,auto-collect=off");
    char *object = allocate(JD_REFS, MIB);
    size_t copies = 0, total = MIB;
    for (size_t bytes = MIB; bytes <= 4 * MIB; bytes += 4 * KIB) {
        char *grown = jd_grow(self, object, bytes);
        REQUIRE(grown && jd_size(self, grown) >= bytes);
        copies += grown != object;
        total += grown != object ? jd_size(self, grown) : 0;
        object = grown;
    }
    ck_assert_uint_le(copies, 7); /* a quarter more each time */
    ck_assert_uint_eq(stats().used_bytes, total);
    ck_assert_uint_eq(stats().pauses, 0);
}
END_TEST

START_TEST(a_young_array_grows_in_place_if_no_copy_fits)
{
    size_t words = 8 * (size_t)LONG_WORDS;
    open_heap("max-heap=20M,auto-collect=off");
    void **array = allocate(JD_REFS, words * sizeof *array);
    ck_assert_ptr_eq(jd_grow(self, array, 2 * words * sizeof *array), array);

    configure("auto-collect=on");
    store_tokens(array, 2 * words, 1);
    check_tokens(array, 2 * words, 1);
}
END_TEST

START_TEST(verify_lets_a_thread_leave_without_a_pause)
{
    open_heap("verify,auto-collect=off");
    REQUIRE(jd_leave(self) == 0 && jd_enter(self) == 0);
    ck_assert_uint_eq(stats().pauses, 0);
}
END_TEST

static bool is_same(const void *object, const void *key)
{
    return object == key;
}

/* Each counts for much more of the nursery than it takes. */
START_TEST(new_members_of_a_weak_set_bring_no_pause)
{
    open_heap("max-heap=16M,auto-collect=off");
    jd_weak_set *set = jd_weak_set_new(self);
    for (size_t i = 0; i < 70000; i++) {
        void *member = allocate(JD_DATA, 16);
        REQUIRE(jd_weak_set_add(self, set, (uintptr_t)member, is_same, member, member));
    }
    ck_assert_uint_eq(stats().pauses, 0);
}
END_TEST

static atomic_bool holds_marking, is_held;

static void hold_marking(jd_tracer *tracer, void *object, size_t bytes, void *data)
{
    (void)tracer, (void)object, (void)bytes, (void)data;
    for (is_held = holds_marking; holds_marking;)
        sched_yield();
}

static void *add_external_memory(void *unused)
{
    jd_external_add(heap, (ptrdiff_t)GIB);
    return unused;
}

START_TEST(a_cycle_that_nobody_asked_for_waits_and_a_hinted_one_goes_on)
{
    open_heap("workers=0");
    void *object = allocate(jd_kind_traced(heap, "slow", NULL, hold_marking, NULL, 0), 16);
    collect();
    holds_marking = true;
    jd_blocking(self, add_external_memory, NULL); /* so that this thread owes no help */
    AWAIT(is_held);
    configure("auto-collect=off");
    jd_stats before = stats();
    holds_marking = false;
    for (int i = 0; i < 100; i++)
        breathe();
    ck_assert_uint_eq(stats().pauses, before.pauses);

    jd_collect_hint(heap);
    AWAIT(stats().cycles >= before.cycles + 2);
    jd_keep_alive(object);
}
END_TEST

START_TEST(a_hint_that_met_a_busy_thread_is_taken_up_again)
{
    open_heap("auto-collect=off");
    jd_collect_hint(heap);
    while (!is_asked_to_stop())
        sched_yield();
    usleep(100000); /* with no safepoint, for longer than the controller waits */
    AWAIT(stats().cycles == 1);
}
END_TEST

enum { ROUNDS = 16 };
static atomic_bool has_finished;
static atomic_int rounds_left; /* so that the heap never fills */

static void *allocate_all_sizes(void *unused)
{
    REQUIRE((self = jd_thread_attach(heap)));
    while (!has_finished) {
        if (rounds_left <= 0) {
            breathe();
            continue;
        }
        churn(256 * KIB);
        REQUIRE(jd_grow(self, allocate(JD_REFS, MIB), 2 * MIB));
        rounds_left--;
    }
    jd_thread_detach(self);
    return unused;
}

START_TEST(no_pause_of_another_thread_follows_the_change)
{
    open_heap("max-heap=128M,stress-every=1000");
    pthread_t others[] = {spawn(allocate_all_sizes, NULL), spawn(allocate_all_sizes, NULL)};
    for (size_t round = scaled(100, 5); round > 0; round--) {
        rounds_left = ROUNDS;
        AWAIT(rounds_left < ROUNDS);
        configure("auto-collect=off");
        uint64_t pauses = stats().pauses;
        AWAIT(rounds_left <= 0);
        REQUIRE(stats().pauses == pauses);
        configure("auto-collect=on");
        collect();
    }
    has_finished = true;
    for (size_t i = 0; i < LENGTH(others); i++)
        join(others[i]);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("on request");
    ANYWHERE(suite, only_requests_and_a_full_heap_collect, a_large_array_brings_no_pause,
             growing_brings_no_pause_and_few_copies, a_young_array_grows_in_place_if_no_copy_fits,
             verify_lets_a_thread_leave_without_a_pause, new_members_of_a_weak_set_bring_no_pause,
             a_cycle_that_nobody_asked_for_waits_and_a_hinted_one_goes_on,
             a_hint_that_met_a_busy_thread_is_taken_up_again,
             no_pause_of_another_thread_follows_the_change);
    return suite;
}
