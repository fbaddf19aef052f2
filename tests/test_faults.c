/* What the collector asks of the system: how little it needs, and that it survives each refusal.
 * The linker sends the library's calls to the __wrap_ functions here. */
#include <errno.h>
#include <sys/mman.h>

#include "heaps.h"

enum call { MMAP, MALLOC, PTHREAD_CREATE, CALLS };

static enum call faulty = CALLS;
static size_t first_refused, last_refused;
static AO_t calls; /* of the faulty sort */

/* What the library holds. The blocks are listed, since it also frees some that libc allocated. */
static AO_t mapped_bytes, threads, blocks[64];
static AO_t scratch_bytes; /* ever mapped writable: everything but the heap and its tables */

static bool refuses(enum call call)
{
    if (call != faulty)
        return false;
    size_t number = AO_fetch_and_add1(&calls);
    if (number < first_refused || number > last_refused)
        return false;
    errno = ENOMEM;
    return true;
}

#define WRAP(type, name, ...)                                                                      \
    type __real_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__);                                                               \
    type __wrap_##name(__VA_ARGS__)

WRAP(void *, mmap, void *start, size_t bytes, int protection, int flags, int file, off_t offset)
{
    if (refuses(MMAP))
        return MAP_FAILED;
    AO_fetch_and_add(&mapped_bytes, jdi_round_up(bytes, jdi_page_bytes()));
    AO_fetch_and_add(&scratch_bytes, !start && (protection & PROT_WRITE) ? bytes : 0);
    return __real_mmap(start, bytes, protection, flags, file, offset);
}

WRAP(int, munmap, void *start, size_t bytes)
{
    AO_fetch_and_add(&mapped_bytes, -jdi_round_up(bytes, jdi_page_bytes()));
    return __real_munmap(start, bytes);
}

static void *list_block(void *block)
{
    for (size_t i = 0; faulty != CALLS && !AO_compare_and_swap(&blocks[i], 0, (AO_t)block); i++)
        JDI_CHECK(i + 1 < LENGTH(blocks));
    return block;
}

WRAP(void *, malloc, size_t bytes)
{
    return refuses(MALLOC) ? NULL : list_block(__real_malloc(bytes));
}

WRAP(char *, strdup, const char *text)
{
    return refuses(MALLOC) ? NULL : list_block(__real_strdup(text));
}

WRAP(void, free, void *block)
{
    for (size_t i = 0; i < LENGTH(blocks); i++)
        AO_compare_and_swap(&blocks[i], (AO_t)block, 0);
    __real_free(block);
}

WRAP(int, pthread_create, pthread_t *id, const pthread_attr_t *attributes, void *(*run)(void *),
     void *argument)
{
    if (refuses(PTHREAD_CREATE))
        return EAGAIN;
    AO_fetch_and_add1(&threads);
    return __real_pthread_create(id, attributes, run, argument);
}

WRAP(int, pthread_join, pthread_t id, void **result)
{
    AO_fetch_and_sub1(&threads);
    return __real_pthread_join(id, result);
}

#define EXPECT(condition)                                                                          \
    ((condition) ? (void)0                                                                         \
                 : jdi_die("line %d, with calls %zu to %zu refused: %s", __LINE__, first_refused,  \
                           last_refused, #condition))

/* A call may fail only after a refusal, and must then say why. */
static bool worked(bool success)
{
    if (!success) {
        EXPECT(AO_load(&calls) > first_refused && *jd_last_error());
        jdi_error("%s", "");
    }
    return success;
}

/* Usually more than the first chunk of sections holds, for logs and gray stacks. */
#define WIDTH scaled(70000, 4000)
enum { SPARSE = 100 }; /* one slot in this many has an ephemeron and a finalizer */

static void check_finalized(jd_thread *thread, void *pair, void *count)
{
    EXPECT(pair_is(thread, pair, WIDTH));
    ++*(size_t *)count;
}

static void ignore_events(unsigned events, void *data)
{
    (void)events;
    (void)data;
}

static void trace_nothing(jd_tracer *tracer, void *data)
{
    (void)tracer;
    (void)data;
}

static void use_small_features(jd_thread *thread)
{
    static void *range[128];
    worked(jd_root_add(heap, range, sizeof range) == 0);
    worked(jd_root_callback_add(heap, trace_nothing, NULL) == 0);
    worked(jd_listener_add(heap, JD_EVENT_CYCLE_END, ignore_events, NULL) == 0);
    worked(jd_fiber_new(thread, range, sizeof range));
    worked(jd_handle_new(thread, NULL));
    worked(jd_alloc(thread, JD_DATA, 33 * JDI_MIB)); /* past what is mapped at first */
}

static void fill_and_collect(jd_thread *thread, struct link **wide, jd_ephemeron **ephemerons)
{
    size_t width = WIDTH, count = 0, registered = 0, finalized = 0;
    for (struct link *pair; count < width && worked((pair = pair_new(thread, count))); count++)
        jd_store(thread, &wide[count], pair);
    for (size_t i = 0; i < count / SPARSE; i++) {
        struct link *value = pair_new(thread, i), *doomed = pair_new(thread, WIDTH);
        if (!worked(value && doomed))
            break;
        jd_store(thread, &ephemerons[i], jd_ephemeron_new(thread, wide[i], value));
        worked(ephemerons[i]);
        registered += worked(jd_finalizer_add(thread, doomed, check_finalized, &finalized) == 0);
    }
    jd_collect_hint(heap);
    jd_collect(thread);
    jd_collect(thread);
    jd_finalizers_run(thread);

    /* A few may be kept by stale words on the stack. */
    EXPECT(finalized <= registered && finalized + 16 >= registered);
    for (size_t i = 0; i < count; i++)
        EXPECT(pair_is(thread, wide[i], i));
    for (size_t i = 0; i < count / SPARSE; i++)
        EXPECT(!ephemerons[i] || pair_is(thread, jd_ephemeron_value(thread, ephemerons[i]), i));
}

/* The wide array waits for a pause in one mode, so ephemerons meet their keys unmarked. */
static void live_a_life(const char *options, unsigned trace_flags)
{
    heap = jd_heap_create(options);
    if (!worked(heap))
        return;
    jd_thread *thread = jd_thread_attach(heap);
    if (worked(thread)) {
        use_small_features(thread);
        jd_kind kind = jd_kind_traced(heap, "wide", NULL, trace_every_word, NULL, trace_flags);
        void *wide = jd_alloc(thread, worked(kind) ? kind : JD_REFS, WIDTH * sizeof(void *));
        void *ephemerons = jd_alloc(thread, JD_REFS, WIDTH / SPARSE * sizeof(void *));
        if (worked(wide && ephemerons))
            fill_and_collect(thread, wide, ephemerons);
        jd_thread_detach(thread);
    }
    jd_heap_destroy(heap);
}

/* One call alone is refused, or that one and all after it. */
START_TEST(each_refusal_is_survived)
{
    bool lasting = _i / CALLS;
    const char *options = lasting ? "workers=2,max-heap=64M,verify" : "workers=1,max-heap=64M";
    size_t refusals = 0;
    for (first_refused = 0;; first_refused++, refusals++) {
        last_refused = lasting ? SIZE_MAX : first_refused;
        calls = mapped_bytes = threads = 0;
        faulty = (enum call)(_i % CALLS);
        live_a_life(options, lasting ? 0 : JD_TRACE_IN_PAUSES);
        faulty = CALLS;
        EXPECT(mapped_bytes == 0 && threads == 0);
        for (size_t i = 0; i < LENGTH(blocks); i++)
            EXPECT(!blocks[i]);
        if (calls <= first_refused)
            break;
    }
    ck_assert_uint_ge(refusals, 2);
}
END_TEST

static struct link *visited;

static void *visit_once(void *number)
{
    jd_thread *thread = attach();
    EXPECT(thread->credit == thread->claimed && !thread->allocator.spans && !thread->client);
    visited = link_new(thread, (size_t)number, visited);
    jd_thread_detach(thread);
    return NULL;
}

static void *start_visitor(void *number)
{
    pthread_t id;
    EXPECT(pthread_create(&id, NULL, visit_once, number) == 0 && pthread_join(id, NULL) == 0);
    return NULL;
}

START_TEST(threads_that_come_and_go_map_no_record_each)
{
    enum { VISITS = 200 };
    jd_thread *thread = open_heap("workers=0");
    EXPECT(jd_root_add(heap, &visited, sizeof(void *)) == 0);
    size_t before = AO_load(&scratch_bytes);
    for (size_t i = 0; i < VISITS; i++)
        jd_blocking(thread, start_visitor, (void *)i);
    ck_assert_uint_lt(AO_load(&scratch_bytes) - before, VISITS / 10 * sizeof *thread);
    jd_collect(thread);
    for (size_t i = VISITS; i-- > 0; visited = visited->next)
        EXPECT(link_is(thread, visited, i));
}
END_TEST

START_TEST(a_long_list_needs_no_gray_stack)
{
    size_t length = scaled(50000000, 200000);
    jd_thread *thread = open_heap("workers=2,min-heap=1G,max-heap=2G");
    size_t before = AO_load(&scratch_bytes);
    struct link *list = NULL;
    for (size_t i = 0; i < length; i++)
        JDI_CHECK(list = link_new(thread, i, list));
    jd_collect(thread);
    ck_assert_uint_lt(AO_load(&scratch_bytes) - before, JDI_MIB);
    ck_assert_uint_ge(heap_stats().live_bytes, length * sizeof *list);
    for (; length > 0; list = list->next)
        JDI_CHECK(list->stamp == 2 * --length + 1);
    close_heap(thread);
}
END_TEST

/* An array is sliced. A trace function cannot be, so the gray stacks hit their limit, or the
 * system's. Either way they stay below half of the 16 MB that all references would take. Only a
 * lone marker is sure to ask the system: others may take the entries as fast as they come. */
START_TEST(a_wide_graph_needs_little_gray_stack)
{
    size_t width = scaled(2000000, 200000);
    jd_thread *thread = open_heap(_i == 2 ? "workers=0,min-heap=1G,max-heap=2G"
                                          : "workers=2,min-heap=1G,max-heap=2G");
    jd_kind kind = _i ? jd_kind_traced(heap, "wide", NULL, trace_every_word, NULL, 0) : JD_REFS;
    struct link **wide = must_alloc(thread, kind, width * sizeof *wide);
    for (size_t i = 0; i < width; i++)
        jd_store(thread, &wide[i], link_new(thread, i, NULL));

    size_t before = AO_load(&scratch_bytes);
    last_refused = SIZE_MAX;
    faulty = _i == 2 ? MMAP : CALLS;
    jd_collect(thread);
    ck_assert_uint_lt(AO_load(&scratch_bytes) - before, 8 * JDI_MIB);
    ck_assert(_i != 2 || AO_load(&calls) > 0);
    for (size_t i = 0; i < width; i++)
        JDI_CHECK(link_is(thread, wide[i], i));
    close_heap(thread);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("faults");
    TCase *tests = tcase_create("faults");
    tcase_set_timeout(tests, 120);
    tcase_add_loop_test(tests, each_refusal_is_survived, 0, 2 * CALLS);
    tcase_add_test(tests, threads_that_come_and_go_map_no_record_each);
    tcase_add_test(tests, a_long_list_needs_no_gray_stack);
    tcase_add_loop_test(tests, a_wide_graph_needs_little_gray_stack, 0, 3);
    suite_add_tcase(suite, tests);
    return suite;
}
