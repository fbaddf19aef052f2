/* Programs on which a pacer that overlooks one cost falls off a cliff. */
#include "../api/support.h"

#include <semaphore.h>

static void **root;

static void open_with_root(const char *options)
{
    open_heap(options);
    REQUIRE(jd_root_add(heap, &root, sizeof root) == 0);
}

static void run_threads(size_t count, void *(*run)(void *))
{
    pthread_t threads[count];
    for (size_t i = 0; i < count; i++)
        threads[i] = spawn(run, (void *)i);
    for (size_t i = 0; i < count; i++)
        join(threads[i]);
}

static atomic_bool refused;
static uint64_t first_cycle;

static void *churn_around_a_refusal(void *rank)
{
    self = jd_thread_attach(heap);
    for (int left = 3; !rank && left > 0; left--) {
        churn(MIB);
        REQUIRE(!jd_alloc(self, JD_DATA, 60 * MIB));
        refused = left == 1;
    }
    for (size_t left = scaled(512, 64); left > 0; left -= refused) {
        churn(16 * KIB);
        jd_stats now = stats();
        REQUIRE(now.cycles < first_cycle + 12 + now.allocated_bytes / (64 * MIB));
    }
    return NULL;
}

START_TEST(a_refusal_does_not_slow_the_other_threads)
{
    open_with_root("max-heap=64M");
    root = make_list(scaled(16, 8) * MIB / 32, 32);
    first_cycle = stats().cycles;
    run_threads(8, churn_around_a_refusal);
}
END_TEST

static void count_call(jd_thread *thread, void *object, void *count)
{
    (void)thread;
    (void)object;
    ++*(size_t *)count;
}

START_TEST(finalizable_garbage_does_not_pile_up)
{
    open_heap(NULL);
    size_t finalized = 0, count = scaled(200000, 20000);
    for (size_t i = 0; i < count; i++) {
        REQUIRE(jd_finalizer_add(self, allocate(JD_REFS, 4 * KIB), count_call, &finalized) == 0);
        jd_finalizers_run(self);
        REQUIRE(i - finalized < 2000);
    }
    ck_assert_uint_lt(stats().peak_resident_bytes, 32 * MIB);
}
END_TEST

static atomic_size_t traced;

static void trace_link(jd_tracer *tracer, void *object, size_t bytes, void *data)
{
    (void)bytes;
    (void)data;
    jd_trace_slot(tracer, object);
    traced++;
}

static void make_traced_list(size_t count, size_t bytes)
{
    jd_kind kind = jd_kind_traced(heap, "link", NULL, trace_link, NULL, 0);
    while (count-- > 0) {
        void **link = allocate(kind, bytes);
        *link = root;
        root = link;
    }
}

static void *drop_arrays(void *unused)
{
    self = jd_thread_attach(heap);
    for (size_t left = scaled(200, 50); left > 0; left--)
        allocate(JD_REFS, MIB);
    return unused;
}

/* One marker holds all of a list, so the threads find no work to help with, and must wait. */
START_TEST(large_garbage_does_not_outrun_the_marking_of_a_list)
{
    open_with_root("workers=1");
    make_traced_list(scaled(16, 4) * MIB / 16, 16);
    run_threads(2, drop_arrays);
    ck_assert_uint_lt(stats().peak_resident_bytes, 80 * MIB);
}
END_TEST

enum { ROOT_BYTES = 96 << 20 };

static void assert_few_pauses(void)
{
    for (size_t done = 0; done < 4 * (size_t)ROOT_BYTES; done += KIB)
        allocate(JD_DATA, KIB);
    ck_assert_uint_le(stats().pauses, 20);
}

START_TEST(a_large_range_of_roots_makes_pauses_rare)
{
    open_heap(NULL);
    REQUIRE(jd_root_add(heap, calloc(ROOT_BYTES, 1), ROOT_BYTES) == 0);
    assert_few_pauses();
}
END_TEST

/* Only a young trace, which is the scan to be spared, could keep the garbage from promotion. */
START_TEST(a_cycle_scans_large_roots_once_as_it_starts)
{
    open_heap("workers=0");
    REQUIRE(jd_root_add(heap, calloc(ROOT_BYTES, 1), ROOT_BYTES) == 0);
    collect();
    uint64_t promoted = stats().promoted_bytes;
    churn(128 * KIB);
    collect();
    ck_assert_uint_ge(stats().promoted_bytes - promoted, 64 * KIB);
    ck_assert_uint_lt(stats().live_bytes, 16 * KIB);
}
END_TEST

static void *run_deep(void *unused)
{
    char frames[ROOT_BYTES];
    explicit_bzero(frames, sizeof frames);
    open_heap(NULL);
    assert_few_pauses();
    jd_keep_alive(frames);
    return unused;
}

START_TEST(a_deep_stack_makes_pauses_rare)
{
    pthread_t thread;
    pthread_attr_t attributes;
    pthread_attr_init(&attributes);
    pthread_attr_setstacksize(&attributes, ROOT_BYTES + MIB);
    REQUIRE(pthread_create(&thread, &attributes, run_deep, NULL) == 0);
    pthread_join(thread, NULL);
}
END_TEST

START_TEST(changing_two_objects_in_turn_brings_no_pause)
{
    open_heap(NULL);
    void *stacks[] = {allocate(JD_REFS, KIB), allocate(JD_REFS, KIB)};
    collect();
    uint64_t pauses = stats().pauses;
    for (size_t i = 0; i < 200000; i++) {
        jd_changed(self, stacks[i % 2]);
        jd_safepoint(self);
    }
    ck_assert_uint_eq(stats().pauses, pauses);
}
END_TEST

enum { SERVERS = 16, DOCUMENT_CELLS = 1024 };
static sem_t turns[SERVERS];

static void *await_turn(void *turn)
{
    while (sem_wait(turn) != 0)
        continue;
    return NULL;
}

APART void replace_document(jd_handle *document)
{
    jd_handle_set(self, document, NULL);
    jd_handle_set(self, document, make_list(DOCUMENT_CELLS, 64));
}

static void *serve(void *argument)
{
    size_t rank = (size_t)argument;
    self = jd_thread_attach(heap);
    jd_handle *document = jd_handle_new(self, NULL);
    for (size_t left = 200; left > 0; left--) {
        jd_blocking(self, await_turn, &turns[rank]);
        replace_document(document);
        sem_post(&turns[(rank + 1) % SERVERS]);
    }
    return NULL;
}

/* No machine meets this goal, and a smaller nursery would only promote more. */
START_TEST(threads_that_each_hold_a_document_promote_little)
{
    open_heap("pause-goal=20us");
    for (size_t i = 0; i < SERVERS; i++)
        sem_init(&turns[i], 0, i == 0);
    run_threads(SERVERS, serve);
    ck_assert_uint_lt(stats().promoted_bytes, stats().allocated_bytes / 5 * 2);
}
END_TEST

START_TEST(young_objects_are_not_traced_while_all_survive)
{
    enum { COUNT = 96 << 10 };
    open_with_root("min-heap=200M");
    make_traced_list(COUNT, KIB);
    ck_assert_uint_lt(traced, COUNT / 2);
    collect();
    ck_assert_uint_eq(list_length(root), COUNT);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("pacing");
    ANYWHERE(suite, a_refusal_does_not_slow_the_other_threads, finalizable_garbage_does_not_pile_up,
             large_garbage_does_not_outrun_the_marking_of_a_list,
             changing_two_objects_in_turn_brings_no_pause,
             young_objects_are_not_traced_while_all_survive);
    NATIVE(suite, a_large_range_of_roots_makes_pauses_rare, a_deep_stack_makes_pauses_rare,
           a_cycle_scans_large_roots_once_as_it_starts,
           threads_that_each_hold_a_document_promote_little);
    return suite;
}
