/* Marking beside a program that keeps moving its references. */
#include "heaps.h"

enum {
    MOVERS = 4,
    SHELVES = 4096,
    SHELF_SLOTS = 16,
    TOKENS = 16384,
    HAND = 8, /* tokens that a thread holds on its stack alone */
    HEAP_BYTES = 24 << 20,
};

static struct link ***shelves; /* a root */
static bool with_barrier, with_copies;
static AO_t lost, done;

static bool swap(jd_thread *thread, struct link **slot, struct link *from, struct link *to)
{
    return with_barrier ? jd_compare_and_swap(thread, slot, (uintptr_t)from, (uintptr_t)to)
                        : AO_compare_and_swap_full((AO_t *)slot, (AO_t)from, (AO_t)to);
}

/* Puts a token, or NULL, into a random slot, and returns what was there. */
static struct link *trade(jd_thread *thread, uint64_t *random, struct link *token)
{
    struct link **slot = &shelves[random_below(random, SHELVES)][random_below(random, SHELF_SLOTS)];
    struct link *found = (struct link *)AO_load_acquire((AO_t *)slot);
    return swap(thread, slot, found, token) ? found : token;
}

JDI_UNSANITIZED static size_t number_of(const struct link *token)
{
    return token->stamp / 2;
}

static bool check_token(jd_thread *thread, const struct link *token)
{
    bool intact = number_of(token) < TOKENS && pair_is(thread, token, number_of(token));
    if (!intact)
        AO_store(&lost, true);
    return intact;
}

/* Without the barrier it goes on until the loss shows, or Check's timeout says that it does not. */
static bool enough(void)
{
    jd_stats stats = heap_stats();
    return AO_load(&lost) || (with_barrier && stats.cycles >= scaled(300, 20) &&
                              stats.allocated_bytes > scaled(4, 1) * HEAP_BYTES);
}

static void *move_tokens(void *seed)
{
    jd_thread *thread = attach();
    uint64_t random = (uintptr_t)seed;
    struct link *hand[HAND] = {0};
    while (!enough()) {
        for (size_t i = 0; i < 1000; i++) {
            struct link **held = &hand[random_below(&random, HAND)];
            *held = trade(thread, &random, *held);
            if (*held && check_token(thread, *held) && with_copies && i % 8 == 0)
                JDI_CHECK(*held = pair_new(thread, number_of(*held)));
            must_alloc(thread, JD_REFS, i % 2 ? sizeof(struct link) : 256);
        }
        jd_collect_hint(heap);
    }
    for (size_t i = 0; i < HAND; i++)
        while (hand[i])
            hand[i] = trade(thread, &random, hand[i]);
    jd_thread_detach(thread);
    return NULL;
}

static jd_thread *stock_and_move(const char *workers)
{
    char options[64];
    snprintf(options, sizeof options, "workers=%s,max-heap=%d", workers, HEAP_BYTES);
    jd_thread *thread = open_heap(options);
    ck_assert_int_eq(jd_root_add(heap, &shelves, sizeof shelves), 0);
    shelves = must_alloc(thread, JD_REFS, SHELVES * sizeof *shelves);
    for (size_t i = 0; i < SHELVES; i++)
        jd_store(thread, &shelves[i], must_alloc(thread, JD_REFS, SHELF_SLOTS * sizeof(void *)));
    for (size_t i = 0; i < TOKENS; i++)
        jd_store(thread, &shelves[i % SHELVES][i / SHELVES], pair_new(thread, i));
    jd_collect(thread);
    run_beside(thread, MOVERS, move_tokens);
    return thread;
}

/* The heap is a fraction of what is allocated, and no allocation may fail. */
START_TEST(movers_lose_nothing)
{
    with_barrier = with_copies = true;
    jd_thread *thread = stock_and_move((const char *[]){"0", "1", "3"}[_i]);
    jd_collect(thread);
    for (size_t i = 0; i < SHELVES; i++)
        for (size_t j = 0; j < SHELF_SLOTS; j++)
            if (shelves[i][j] && check_token(thread, shelves[i][j]))
                record(number_of(shelves[i][j]));
    ck_assert(!lost);
    assert_exactly_once(TOKENS);
    ck_assert_uint_le(heap_stats().peak_resident_bytes, HEAP_BYTES + JDI_HUGE_PAGE_BYTES);
    close_heap(thread);
}
END_TEST

/* Without copies every token is old, so only major marking can lose one. */
START_TEST(movers_without_the_barrier_lose_tokens)
{
    with_copies = _i;
    close_heap(stock_and_move("0"));
    ck_assert(lost);
}
END_TEST

enum { BRANCHES = 8, NODE_BYTES = BRANCHES * sizeof(void *) };

static void **grow_tree(jd_thread *thread, size_t nodes)
{
    void **node = must_alloc(thread, JD_REFS, NODE_BYTES);
    for (size_t i = 0, left = nodes - 1; left > 0; i++) {
        size_t share = (left + BRANCHES - 1 - i) / (BRANCHES - i);
        jd_store(thread, &node[i], grow_tree(thread, share));
        left -= share;
    }
    return node;
}

static size_t count_tree(void **node)
{
    size_t nodes = 1;
    for (size_t i = 0; i < BRANCHES && node[i]; i++)
        nodes += count_tree(node[i]);
    return nodes;
}

static AO_t bystander_ready;
static size_t advances; /* of one cycle's marking, between two of the bystander's allocations */

static void *stand_by(void *unused)
{
    jd_thread *thread = attach();
    AO_store(&bystander_ready, true);
    for (size_t seen = 0; !AO_load(&done);) {
        must_alloc(thread, JD_REFS, NODE_BYTES);
        size_t scanned = AO_load(&heap->cycle->scanned_bytes);
        advances += jdi_phase(heap) == JDI_PHASE_MARKING && seen > 0 && scanned > seen;
        seen = jdi_phase(heap) == JDI_PHASE_MARKING ? scanned : 0;
    }
    jd_thread_detach(thread);
    return unused;
}

static void *start_bystander(void *id)
{
    *(pthread_t *)id = start(stand_by, 0);
    AWAIT(AO_load(&bystander_ready));
    return NULL;
}

static void *end_bystander(void *id)
{
    AO_store(&done, true);
    pthread_join(*(pthread_t *)id, NULL);
    return NULL;
}

START_TEST(a_thread_runs_on_while_another_collects_a_big_heap)
{
    size_t bytes = scaled(1000, 64) * JDI_MIB;
    jd_thread *thread = open_heap("workers=3,min-heap=1200M,max-heap=2G");
    void **tree = grow_tree(thread, bytes / NODE_BYTES);
    ck_assert_uint_eq(jdi_cycles_started(heap), 0);

    pthread_t bystander;
    jd_blocking(thread, start_bystander, &bystander);
    jd_collect(thread);
    jd_blocking(thread, end_bystander, &bystander);

    jd_stats stats = heap_stats();
    ck_assert_uint_gt(advances, 0);
    ck_assert_uint_gt(stats.worker_marked_bytes, 0);
    ck_assert_uint_gt(stats.assist_marked_bytes, 0);
    ck_assert_uint_gt(stats.steals, 0);
    ck_assert_uint_ge(stats.live_bytes, bytes);
    ck_assert_uint_eq(count_tree(tree), bytes / NODE_BYTES);
    close_heap(thread);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("moving");
    TCase *tests = tcase_create("moving");
    tcase_set_timeout(tests, 120);
    tcase_add_loop_test(tests, movers_lose_nothing, 0, 3);
    tcase_add_loop_test(tests, movers_without_the_barrier_lose_tokens, 0, 2);
    tcase_add_test(tests, a_thread_runs_on_while_another_collects_a_big_heap);
    suite_add_tcase(suite, tests);
    return suite;
}
