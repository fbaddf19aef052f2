/* Loops that tie up memory or finalizers in other ways than by plain allocation. Each must be
 * paced, or get back what it took. */
#include "support.h"

#include <sys/resource.h>

static size_t finalized, released;

static void count_finalized(jd_thread *thread, void *object, void *data)
{
    (void)thread, (void)object, (void)data;
    finalized++;
}

APART void drop_finalizable(size_t bytes)
{
    REQUIRE(jd_finalizer_add(self, allocate(JD_DATA, bytes), count_finalized, NULL) == 0);
}

/* The one large object of each round lies in another region than the small ones. */
START_TEST(the_records_of_finalizers_are_reused_whatever_the_order_of_deaths)
{
    open_heap("workers=0");
    token(0);
    void *spacer = allocate(JD_DATA, 300 * KIB);
    size_t before = 0;
    for (size_t round = 0; round < 5000; round++) {
        for (size_t i = 0; i < 31; i++)
            drop_finalizable(32);
        drop_finalizable(300 * KIB);
        collect();
        jd_finalizers_run(self);
        before = round == 100 ? status_bytes("VmData") : before;
    }
    ck_assert_uint_gt(finalized, 150000);
    ck_assert_uint_lt(status_bytes("VmData"), before + MIB);
    jd_keep_alive(spacer);
}
END_TEST

static void *return_at_once(void *argument)
{
    return argument;
}

/* As a program does that wraps a descriptor and then reads from it. */
START_TEST(finalizers_keep_up_though_the_thread_blocks_after_adding_each)
{
    open_heap("workers=0");
    for (size_t added = 1; added <= 50000; added++) {
        drop_finalizable(16);
        jd_blocking(self, return_at_once, NULL);
        jd_finalizers_run(self);
        REQUIRE(added - finalized < 400);
    }
}
END_TEST

static void count_released(void *memory)
{
    (void)memory;
    released++;
}

/* Returns whether it has to wait. */
static bool free_outside(void)
{
    size_t before = released;
    REQUIRE(jd_free_outside(self, &released, count_released) == 0);
    return released == before;
}

START_TEST(memory_outside_is_released_though_the_thread_stops_allocating)
{
    open_heap("workers=0");
    static void **list;
    jd_root_add(heap, &list, sizeof list);
    while (!free_outside()) {
        void **cell = allocate(JD_REFS, 64);
        jd_store(self, cell, list);
        list = cell;
    }
    released = 0;
    for (size_t freed = 1; freed <= 100000; freed++) {
        free_outside();
        if (_i == 0)
            jd_safepoint(self);
        else if (_i == 1)
            jd_blocking(self, return_at_once, NULL);
        else
            REQUIRE(jd_leave(self) == 0 && jd_enter(self) == 0);
        REQUIRE(freed < released + 4096);
    }
}
END_TEST

APART void grow_and_drop(size_t bytes)
{
    REQUIRE(jd_grow(self, allocate(JD_DATA, 600 * KIB), bytes));
}

START_TEST(growing_in_place_is_braked_like_allocating)
{
    open_heap("workers=0");
    void **list = make_list(MIB / 4, 256);
    collect();
    for (size_t i = 0; i < 40; i++) {
        grow_and_drop(20 * MIB);
        ck_assert_uint_lt(stats().used_bytes, 200 * MIB);
    }
    jd_keep_alive(list);
}
END_TEST

/* Each takes 4 KiB for a log of one entry. */
START_TEST(the_logs_of_threads_that_store_and_detach_bring_pauses_on)
{
    static void *old;
    open_heap("workers=0");
    jd_root_add(heap, &old, sizeof old);
    old = allocate(JD_REFS, 16);
    collect();
    uint64_t before = stats().pauses;
    for (size_t i = 0; i < 2048; i++) {
        jd_changed(self, old);
        jd_thread_detach(self);
        REQUIRE((self = jd_thread_attach(heap)));
    }
    ck_assert_uint_ge(stats().pauses, before + 4);
}
END_TEST

START_TEST(logs_fill_a_heap_that_collects_only_on_request)
{
    open_heap("max-heap=4M,auto-collect=off");
    void *owner = allocate(JD_REFS, 16), *slot;
    collect();
    uint64_t before = stats().pauses;
    void *young = token(1);
    for (size_t i = 0; i < MIB; i++) {
        jd_store_outside(self, owner, &slot, (uintptr_t)young);
        jd_safepoint(self);
    }
    ck_assert_uint_eq(stats().pauses, before + 1);
}
END_TEST

/* Each link is an ephemeron that is met just before its key, so marking takes a slice for each. */
APART void *make_ephemeron_list(size_t count)
{
    void **node = NULL;
    for (size_t i = 0; i < count; i++) {
        void **box = allocate(JD_REFS, 16);
        jd_store(self, box, token(i));
        void *link = jd_ephemeron_new(self, *box, node);
        jd_store(self, node = allocate(JD_REFS, 16), box);
        jd_store(self, node + 1, link);
    }
    return node;
}

START_TEST(a_list_of_ephemerons_pays_off_no_debt_in_vain)
{
    open_heap("workers=0");
    void *list = make_ephemeron_list(50000);
    void **ring = allocate(JD_REFS, 8192 * sizeof *ring);
    collect();
    for (size_t i = 0; i < 200000; i++) {
        jd_store(self, &ring[i % 8192], allocate(JD_DATA, KIB));
        REQUIRE(i % 1024 || stats().used_bytes < 80 * MIB);
    }
    jd_keep_alive(list);
}
END_TEST

static void give_external_back(jd_thread *thread, void *object, void *data)
{
    (void)thread, (void)object, (void)data;
    jd_external_add(heap, -(ptrdiff_t)(256 * KIB));
}

APART void drop_owner(void)
{
    REQUIRE(jd_finalizer_add(self, allocate(JD_DATA, 16), give_external_back, NULL) == 0);
    jd_external_add(heap, 256 * KIB);
}

START_TEST(minor_pauses_free_the_external_memory_of_young_owners)
{
    open_heap("workers=0,min-heap=32M");
    collect();
    uint64_t before = stats().cycles;
    for (size_t i = 0; i < 4000; i++) {
        drop_owner();
        jd_safepoint(self);
        jd_finalizers_run(self);
    }
    ck_assert_uint_lt(stats().cycles, before + 8);
}
END_TEST

START_TEST(a_thread_that_detaches_gives_its_claim_on_the_nursery_back)
{
    open_heap("workers=0");
    churn(32 * MIB);
    uint64_t before = stats().pauses;
    for (size_t i = 0; i < 20000; i++) {
        token(i);
        jd_thread_detach(self);
        REQUIRE((self = jd_thread_attach(heap)));
    }
    ck_assert_uint_lt(stats().pauses, before + 100);

    /* But not the share of a span of several blocks that it has begun. */
    for (size_t i = 0; i < 5000; i++) {
        allocate(JD_DATA, 3328);
        jd_thread_detach(self);
        REQUIRE((self = jd_thread_attach(heap)));
    }
    ck_assert_uint_lt(stats().peak_resident_bytes, 12 * MIB);
}
END_TEST

#ifndef _WIN32 /* which does not count page faults this way */
APART void fill_and_drop(size_t bytes)
{
    memset(allocate(JD_DATA, bytes), 1, bytes);
}

static size_t page_faults(void)
{
    struct rusage usage;
    REQUIRE(getrusage(RUSAGE_SELF, &usage) == 0);
    return (size_t)usage.ru_minflt;
}

START_TEST(memory_that_is_needed_again_and_again_is_kept)
{
    open_heap("workers=0,huge-pages=off");
    size_t before = page_faults();
    fill_and_drop(48 * MIB);
    size_t once = page_faults() - before;
    for (size_t round = 0; round < 40; round++) {
        collect();
        collect(); /* which waits for the first one's return of memory */
        fill_and_drop(48 * MIB);
    }
    ck_assert_uint_lt(page_faults() - before, 12 * once);
}
END_TEST
#endif

enum { SPARSE_BYTES = 2 << 20, SPARSE_WORDS = SPARSE_BYTES / 8 };

APART void write_one_word(size_t index)
{
    uintptr_t *words = allocate(JD_REFS, SPARSE_BYTES);
    for (size_t i = 0; i < SPARSE_WORDS; i++)
        REQUIRE(!words[i]);
    words[index % SPARSE_WORDS] = 1;
}

START_TEST(a_large_object_is_cleared_only_where_the_last_was_written)
{
    open_heap("workers=0,min-heap=128M,huge-pages=off");
    size_t before = status_bytes("VmRSS");
    for (size_t round = 0; round < 3; round++) {
        for (size_t i = 1; i <= 32; i++)
            write_one_word(i * 8191);
        collect();
    }
    ck_assert_uint_lt(status_bytes("VmRSS"), before + 16 * MIB);
}
END_TEST

static void *volatile buffer;

APART void load_buffer(size_t bytes)
{
    buffer = NULL;
    buffer = allocate(JD_DATA, bytes);
}

START_TEST(a_huge_buffer_takes_the_place_of_a_dead_one)
{
    open_heap("");
    ck_assert_int_eq(jd_root_add(heap, (void *)&buffer, sizeof buffer), 0);
    for (int round = 0; round < 6; round++) {
        load_buffer(64 * MIB);
        churn(8 * MIB); /* so it becomes old */
    }
    ck_assert_uint_lt(stats().peak_resident_bytes, 96 * MIB);
}
END_TEST

START_TEST(huge_buffers_that_die_young_wait_for_no_cycle)
{
    open_heap("workers=0");
    void *kept = allocate(JD_DATA, 12 * MIB);
    collect();
    load_buffer(16 * MIB); /* the first may, since it has no predecessor */
    uint64_t cycles = stats().cycles;
    for (int round = 0; round < 12; round++)
        load_buffer(16 * MIB); /* `buffer` is no root here */
    ck_assert_uint_eq(stats().cycles, cycles);
    jd_keep_alive(kept);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("bounds");
    TCase *group = ANYWHERE(suite, finalizers_keep_up_though_the_thread_blocks_after_adding_each,
                            logs_fill_a_heap_that_collects_only_on_request,
                            a_list_of_ephemerons_pays_off_no_debt_in_vain,
                            minor_pauses_free_the_external_memory_of_young_owners,
                            growing_in_place_is_braked_like_allocating,
                            the_logs_of_threads_that_store_and_detach_bring_pauses_on);
    tcase_add_loop_test(group, memory_outside_is_released_though_the_thread_stops_allocating, 0, 3);
    NATIVE(suite, the_records_of_finalizers_are_reused_whatever_the_order_of_deaths,
           a_thread_that_detaches_gives_its_claim_on_the_nursery_back,
           a_large_object_is_cleared_only_where_the_last_was_written,
           a_huge_buffer_takes_the_place_of_a_dead_one,
           huge_buffers_that_die_young_wait_for_no_cycle);
#ifndef _WIN32
    NATIVE(suite, memory_that_is_needed_again_and_again_is_kept);
#endif
    return suite;
}
