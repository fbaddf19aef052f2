/* The system refuses each of the collector's requests in turn, and graphs are as awkward as can be.
 * The linker sends the library's calls to the __wrap_ functions here. */
#include <errno.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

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
    EXPECT(!thread->credit && !thread->allocator.spans && !thread->client);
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

static struct gate in_call;
static AO_t helps;

static void count_help(void *unused)
{
    (void)unused;
    AO_fetch_and_add1(&helps);
}

static void never_interrupt(jd_thread *thread)
{
    jdi_die("thread %d was blocked, and needed no interrupt", thread->tid);
}

static void *wait_in_call(void *unused)
{
    gate_pass(&in_call);
    return unused;
}

static void *block_once(void *unused)
{
    jd_thread *thread = attach();
    jd_blocking(thread, wait_in_call, NULL);
    jd_thread_detach(thread);
    return unused;
}

/* The next pause's interrupt could find it in this one's team still, and make it join again. */
START_TEST(a_thread_that_may_be_interrupted_does_not_help_as_it_unblocks)
{
    const bool interrupts = _i;
    jd_thread *thread = open_heap("workers=0");
    struct jdi_world *world = heap->world;
    world->help = count_help;
    world->interrupt = interrupts ? never_interrupt : NULL;
    pthread_t other = start(block_once, 0);
    gate_await(&in_call, 1);

    pthread_mutex_lock(&world->lock);
    jdi_world_stop(world, thread, JDI_NEVER);
    gate_open(&in_call);
    AWAIT(AO_int_load(&world->called.sleepers) > 0);
    ck_assert_uint_eq(AO_load(&helps), !interrupts);
    jdi_world_resume(world);
    pthread_mutex_unlock(&world->lock);
    pthread_join(other, NULL);
}
END_TEST

static void destroy_heap(void)
{
    jd_heap_destroy(heap);
}

START_TEST(destroying_a_heap_waits_for_the_last_thread_to_let_go)
{
    jd_thread_detach(open_heap("workers=0"));
    pthread_mutex_lock(&heap->world->lock); /* as that thread has it, when it is off the list */
    struct waiter waiter;
    start_waiter(&waiter, destroy_heap);
    pthread_mutex_unlock(&heap->world->lock);
    pthread_join(waiter.thread, NULL);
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

enum { TARGETS = 2048, RACERS = 3 };

static struct {
    jd_weak **weak;
    struct link **strong;
} table; /* a root */

static void open_table(jd_thread *thread, size_t targets)
{
    ck_assert_int_eq(jd_root_add(heap, &table, sizeof table), 0);
    table.weak = must_alloc(thread, JD_REFS, targets * sizeof(void *));
    table.strong = must_alloc(thread, JD_REFS, targets * sizeof(void *));
}

static JDI_NOINLINE void new_target(jd_thread *thread, size_t number)
{
    jd_store(thread, &table.weak[number], jd_weak_new(thread, pair_new(thread, number)));
}

/* Makes a target that only its weak reference knows strong again, behind the marker's back. */
static JDI_NOINLINE bool rescue(jd_thread *thread, size_t number)
{
    struct link *target = jd_weak_get(thread, table.weak[number]);
    JDI_CHECK(!target || pair_is(thread, target, number));
    jd_store(thread, &table.strong[number], target);
    return target;
}

/* Without workers the test takes each step of the cycle itself, and rescues one target after each.
 */
START_TEST(a_weak_read_is_safe_after_every_step_of_a_cycle)
{
    jd_thread *thread = open_heap("workers=0,verify");
    open_table(thread, TARGETS);
    for (size_t i = 0; i < TARGETS; i++) { /* they grow old first, or a minor pause would do */
        new_target(thread, i);
        rescue(thread, i);
    }
    jd_collect(thread);
    jd_fill(thread, table.strong, 0, TARGETS);
    size_t steps = 0, rescued_when_dry = 0, refused_when_clearing = 0;
    for (size_t cycle = jdi_cycle_request(heap, "test"); jdi_cycles_done(heap) < cycle; steps++) {
        scrub_stack();
        jdi_cycle_step(thread, cycle, 0);
        bool rescued = rescue(thread, steps + 1);
        rescued_when_dry += rescued && AO_load(&heap->cycle->ran_dry);
        refused_when_clearing += !rescued && jdi_phase(heap) == JDI_PHASE_CLEARING;
    }
    ck_assert_uint_gt(rescued_when_dry, 0);
    ck_assert_uint_gt(refused_when_clearing, 0);
    for (size_t i = 1; i <= steps; i++) {
        ck_assert_ptr_eq(jd_weak_get(thread, table.weak[i]), table.strong[i]);
        ck_assert(!table.strong[i] || pair_is(thread, table.strong[i], i));
    }
    close_heap(thread);
}
END_TEST

static AO_t rescues, deaths;

static void *race(void *argument)
{
    jd_thread *thread = attach();
    uint64_t random = (uintptr_t)argument;
    while (jdi_cycles_done(heap) < scaled(100, 10) || !AO_load(&deaths)) {
        size_t number = random_below(&random, TARGETS) * RACERS + (uintptr_t)argument;
        struct link *target = table.strong[number];
        if (target) {
            JDI_CHECK(pair_is(thread, target, number));
            JDI_CHECK(jd_weak_get(thread, table.weak[number]) == target);
            jd_store(thread, &table.strong[number], NULL);
        } else if (rescue(thread, number)) {
            AO_fetch_and_add1(&rescues);
        } else {
            AO_fetch_and_add1(&deaths);
            new_target(thread, number);
        }
        if (random_below(&random, 256) == 0)
            jd_collect_hint(heap);
        must_alloc(thread, JD_DATA, 256);
    }
    jd_thread_detach(thread);
    return NULL;
}

/* The verifier marks again in the pause that ends each marking, and aborts if it finds more. */
START_TEST(stores_and_weak_reads_race_with_the_end_of_marking)
{
    jd_thread *thread = open_heap("workers=2,verify,pause-goal=50us");
    open_table(thread, (size_t)TARGETS * RACERS);
    for (size_t i = 0; i < (size_t)TARGETS * RACERS; i++)
        new_target(thread, i);
    run_beside(thread, RACERS, race);
    ck_assert_uint_gt(rescues, 0);
    close_heap(thread);
}
END_TEST

static void do_nothing(jd_thread *thread, void *object, void *data)
{
    (void)thread;
    (void)object;
    (void)data;
}

static volatile size_t doomed_offset; /* no root */

static JDI_NOINLINE void doom_a_long_list(jd_thread *thread)
{
    struct link *list = NULL;
    for (size_t i = 0; i < 200000; i++)
        list = link_new(thread, i, list);
    ck_assert_int_eq(jd_finalizer_add(thread, list, do_nothing, NULL), 0);
    jd_collect(thread);
    doomed_offset = (uintptr_t)list - heap->space->start;
}

START_TEST(the_verifier_excuses_a_stale_word_for_an_object_being_revived)
{
    jd_thread *thread = open_heap("workers=0,verify");
    doom_a_long_list(thread);
    size_t cycle = jdi_cycle_request(heap, "test");
    do {
        scrub_stack();
        jdi_cycle_step(thread, cycle, 0);
    } while (jdi_mark(heap->space, doomed_offset) != heap->space->colour);
    ck_assert_int_eq(jdi_phase(heap), JDI_PHASE_CLEARING);

    volatile uintptr_t stale = heap->space->start + doomed_offset;
    heap->pause->verify_ns = 0; /* so that it is due */
    jdi_pause(thread, (struct jdi_pause_request){.cause = "test", .forced = true});
    jdi_cycle_await(thread, cycle);
    ck_assert(link_is(thread, (struct link *)stale, 200000 - 1));
    close_heap(thread);
}
END_TEST

static AO_t rooting, forks_done;

static void *root_in_other_heap(void *other)
{
    jd_thread *thread = attach();
    while (!AO_load(&forks_done)) {
        JDI_CHECK(jd_root_add(other, &table, sizeof table) == 0);
        JDI_CHECK(jd_root_remove(other, &table) == 0);
        AO_store(&rooting, true);
        jd_safepoint(thread);
    }
    jd_thread_detach(thread);
    return NULL;
}

START_TEST(a_fork_lets_a_thread_finish_with_another_heaps_lock)
{
    heap = jd_heap_create(NULL);
    jd_heap *other = jd_heap_create(NULL);
    pthread_t rooter = start(root_in_other_heap, (uintptr_t)other);
    AWAIT(AO_load(&rooting));
    for (size_t i = 0; i < 100; i++) {
        int status;
        pid_t child = fork();
        if (child == 0)
            _exit(jd_root_add(other, &forks_done, sizeof forks_done));
        ck_assert(waitpid(child, &status, 0) == child && status == 0);
    }
    AO_store(&forks_done, true);
    pthread_join(rooter, NULL);
    jd_heap_destroy(other);
    jd_heap_destroy(heap);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("faults");
    TCase *tests = tcase_create("faults");
    tcase_set_timeout(tests, 120);
    tcase_add_loop_test(tests, each_refusal_is_survived, 0, 2 * CALLS);
    tcase_add_test(tests, threads_that_come_and_go_map_no_record_each);
    tcase_add_test(tests, destroying_a_heap_waits_for_the_last_thread_to_let_go);
    tcase_add_loop_test(tests, a_thread_that_may_be_interrupted_does_not_help_as_it_unblocks, 0, 2);
    tcase_add_test(tests, a_long_list_needs_no_gray_stack);
    tcase_add_loop_test(tests, a_wide_graph_needs_little_gray_stack, 0, 3);
    tcase_add_test(tests, a_weak_read_is_safe_after_every_step_of_a_cycle);
    tcase_add_test(tests, stores_and_weak_reads_race_with_the_end_of_marking);
    tcase_add_test(tests, the_verifier_excuses_a_stale_word_for_an_object_being_revived);

    TCase *forks = tcase_create("forks");
    tcase_set_tags(forks, "native"); /* sanitizers and qemu do not support forks with threads */
    tcase_set_timeout(forks, 60);
    tcase_add_test(forks, a_fork_lets_a_thread_finish_with_another_heaps_lock);
    suite_add_tcase(suite, forks);
    suite_add_tcase(suite, tests);
    return suite;
}
