/* Programs on which a heap of too coarse a grain takes far more memory than they use. */
#include "../api/support.h"

static void **kept;

static void open_with_root(const char *options)
{
    open_heap(options);
    REQUIRE(jd_root_add(heap, &kept, sizeof kept) == 0);
}

/* Makes objects that are all alive at once, and of which every so-manieth stays in `kept`. */
APART void burst(size_t total_bytes, size_t bytes, size_t one_in)
{
    void **dying = NULL;
    for (size_t i = 0; i < total_bytes / bytes; i++) {
        void **cell = allocate(JD_REFS, bytes), ***list = i % one_in ? &dying : &kept;
        jd_store(self, cell, *list);
        *list = cell;
    }
    jd_keep_alive(dying);
}

START_TEST(the_room_between_survivors_serves_other_sizes)
{
    open_with_root("max-heap=32M");
    for (size_t bytes = 128; bytes <= 4 * KIB; bytes += bytes / 4) {
        burst(8 * MIB, bytes, 100);
        wipe_stack();
    }
    ck_assert_uint_gt(list_length(kept), 3000);
}
END_TEST

/* Each size leaves a nursery's worth of spans behind, with one object in each that soon dies. */
START_TEST(dead_survivors_do_not_keep_the_spans_of_sizes_that_have_gone_out_of_use)
{
    static void *recent[1024];
    open_heap("workers=0,pause-goal=1ms");
    REQUIRE(jd_root_add(heap, recent, sizeof recent) == 0);
    size_t count = 0;
    for (size_t step = 0; step < 4 * 32; step++) {
        size_t bytes = 16 + step / 2 % 16 * 16;
        for (size_t i = 0; i < 4 * MIB / bytes; i++) {
            void *object = allocate(step % 2 ? JD_DATA : JD_REFS, bytes);
            if (i % (4 * KIB / bytes) == 0)
                recent[count++ % LENGTH(recent)] = object;
        }
    }
    ck_assert_uint_lt(stats().peak_resident_bytes, 32 * MIB);
}
END_TEST

START_TEST(many_kinds_and_sizes_take_little_each)
{
    enum { KINDS = 250, SIZES = 16 };
    open_heap(NULL);
    jd_kind kinds[KINDS];
    for (size_t i = 0; i < KINDS; i++)
        REQUIRE((kinds[i] = jd_kind_tagged(heap, "type", NULL, 1)));
    size_t count = scaled(1000000, 200000);
    for (size_t i = 0; i < count; i++)
        allocate(kinds[i % KINDS], 16 + i / KINDS % SIZES * 16);
    ck_assert_uint_lt(stats().peak_resident_bytes, 32 * MIB);
    ck_assert_uint_lt(stats().pauses, count / 2000);
}
END_TEST

static void *dropped;

/* As a deep call does that has worked on the list. */
APART void litter_the_stack(void)
{
    void *volatile words[1024];
    dropped = make_list(MIB / 32, 32);
    for (size_t i = 0; i < LENGTH(words); i++)
        words[i] = dropped;
}

START_TEST(what_an_ended_call_left_on_the_stack_keeps_nothing)
{
    static const size_t sizes[] = {256, 4 * KIB, 64 * KIB};
    open_heap("workers=0");
    for (size_t i = 0; i < LENGTH(sizes); i++) {
        uint64_t enough = stats().cycles + 4;
        litter_the_stack();
        for (size_t done = 0; done < GIB; done += sizes[i])
            REQUIRE(jd_alloc(self, JD_DATA, sizes[i]));
        ck_assert_uint_ge(stats().cycles, enough);
        ck_assert_msg(stats().live_bytes < MIB / 2, "kept by requests of %zu bytes", sizes[i]);
    }
}
END_TEST

enum { CONNECTIONS = 200, MOST_CONNECTIONS = 1000 };
static pthread_barrier_t all_served;

static void *await_the_others(void *unused)
{
    pthread_barrier_wait(&all_served);
    return unused;
}

static void *serve_one_request(void *unused)
{
    self = jd_thread_attach(heap);
    void **request = allocate(JD_REFS, 32 * sizeof *request);
    for (size_t i = 0; i < 32; i++)
        jd_store(self, &request[i], allocate(i % 2 ? JD_DATA : JD_REFS, 8 + 8 * i));
    jd_blocking(self, await_the_others, NULL);
    jd_keep_alive(request);
    return unused;
}

static void run_connections(unsigned count, void *(*serve)(void *))
{
    open_heap(NULL);
    static pthread_t threads[MOST_CONNECTIONS];
    pthread_barrier_init(&all_served, NULL, count);
    for (size_t i = 0; i < count; i++)
        threads[i] = spawn(serve, NULL);
    for (size_t i = 0; i < count; i++)
        join(threads[i]);
}

START_TEST(many_threads_take_little_each)
{
    run_connections(CONNECTIONS, serve_one_request);
    ck_assert_uint_lt(stats().peak_resident_bytes, 256 * KIB * CONNECTIONS);
    ck_assert_uint_lt(stats().pauses, CONNECTIONS / 8);
}
END_TEST

static void *serve_many_requests(void *unused)
{
    self = jd_thread_attach(heap);
    for (size_t request = 0; request < 50; request++) {
        for (size_t i = 0; i < 32; i++)
            allocate(i % 2 ? JD_DATA : JD_REFS, 8 + 8 * i);
        jd_blocking(self, await_the_others, NULL);
    }
    return unused;
}

START_TEST(the_spans_that_many_threads_begin_bring_the_pause_nearer)
{
    run_connections(MOST_CONNECTIONS, serve_many_requests);
    ck_assert_uint_lt(stats().peak_resident_bytes, 150 * KIB * MOST_CONNECTIONS);
}
END_TEST

START_TEST(the_untouched_part_of_a_buffer_is_not_resident)
{
    enum { BUFFERS = 2000 };
    size_t before = status_bytes("VmRSS");
    open_heap(NULL);
    void **buffers = allocate(JD_REFS, BUFFERS * sizeof *buffers);
    for (size_t i = 0; i < BUFFERS; i++)
        jd_store(self, &buffers[i], memset(allocate(JD_DATA, 64 * KIB), 1, 2 * KIB));
    ck_assert_uint_lt(status_bytes("VmHWM") - before, 16 * KIB * BUFFERS);
}
END_TEST

START_TEST(buffers_do_not_inherit_the_pages_that_small_garbage_wrote)
{
    enum { BUFFERS = 3000 };
    size_t before = status_bytes("VmRSS");
    open_heap(NULL);
    void **buffers = allocate(JD_REFS, BUFFERS * sizeof *buffers);
    for (size_t i = 0; i < 20 * (size_t)BUFFERS; i++) {
        size_t place = i < BUFFERS ? i : (size_t)random() % BUFFERS;
        jd_store(self, &buffers[place], memset(allocate(JD_DATA, 64 * KIB), 1, 100));
        churn(16 * KIB);
    }
    ck_assert_uint_lt(status_bytes("VmHWM") - before, 36 * KIB * BUFFERS);
}
END_TEST

static void do_nothing(jd_thread *thread, void *object, void *data)
{
    (void)thread;
    (void)object;
    (void)data;
}

/* A table that doubled would also hold its thread up for the copy. */
START_TEST(finalizers_take_a_few_words_each_and_little_at_once)
{
    enum { COUNT = 600000 };
    open_with_root("workers=0"); /* a thread's stack would count */
    kept = make_list(COUNT, 16);
    collect();
    size_t before = status_bytes("VmHWM"), mapped = status_bytes("VmData"), count = 0;
    for (void **cell = kept; cell; cell = *cell) {
        REQUIRE(jd_finalizer_add(self, cell, do_nothing, NULL) == 0);
        if (++count % 4096 == 0) {
            REQUIRE(status_bytes("VmData") < mapped + 4 * MIB);
            mapped = status_bytes("VmData");
        }
    }
    collect();
    ck_assert_uint_lt(status_bytes("VmHWM") - before, 48 * (size_t)COUNT);
}
END_TEST

/* May the kernel fill the gaps around `object` up to a huge page, whenever it gets round to it? */
static bool may_become_huge(const void *object)
{
    FILE *file = fopen("/proc/self/smaps", "r");
    REQUIRE(file);
    bool within = false, eligible = false;
    for (char line[512], *rest; fgets(line, sizeof line, file);) {
        uintptr_t start = strtoul(line, &rest, 16);
        if (*rest == '-')
            within = (uintptr_t)object - start < strtoul(rest + 1, NULL, 16) - start;
        eligible |= within && strncmp(line, "THPeligible:", 12) == 0 && strchr(line, '1');
    }
    fclose(file);
    return eligible;
}

START_TEST(the_room_between_survivors_is_returned_and_stays_so)
{
    open_with_root(NULL);
    burst(128 * MIB, 64, 512);
    size_t peak = status_bytes("VmRSS"), count = 0;
    collect();
    AWAIT(status_bytes("VmRSS") < peak / 3);
    for (void **cell = kept; cell; cell = *cell)
        REQUIRE(count++ % 64 != 0 || !may_become_huge(cell));
    ck_assert_uint_eq(count, 128 * MIB / 64 / 512);
}
END_TEST

START_TEST(a_small_program_stays_small_and_gets_no_thread)
{
    size_t before = status_bytes("VmRSS");
    open_with_root(NULL);
    for (int i = 0; i < 128; i++)
        kept = make_list(64 * KIB / 64, 64);
    collect();
    ck_assert_uint_eq(count_entries("/proc/self/task"), 1);
    ck_assert_uint_lt(status_bytes("VmHWM") - before, 5 * MIB);
}
END_TEST

START_TEST(five_thousand_small_heaps_live_in_one_process)
{
    enum { HEAPS = 5000, CELLS = 100 * KIB / 64 };
    static jd_heap *heaps[HEAPS];
    size_t before = status_bytes("VmRSS");
    for (size_t i = 0; i < HEAPS; i++) {
        open_heap("max-heap=16M");
        REQUIRE(jd_handle_new(self, make_list(CELLS, 64)));
        jd_thread_detach(self);
        heaps[i] = heap;
        REQUIRE(i % 100 != 99 || status_bytes("VmRSS") - before < (i + 1) * (100 + 256) * KIB);
    }
    ck_assert_uint_eq(count_entries("/proc/self/task"), 1);
    ck_assert_uint_lt(count_mappings(), 65530); /* the usual vm.max_map_count */
    for (size_t i = 0; i < HEAPS; i++)
        jd_heap_destroy(heaps[i]);
    ck_assert_uint_lt(status_bytes("VmRSS"), before + 16 * MIB);
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("footprint");
    ANYWHERE(suite, the_room_between_survivors_serves_other_sizes,
             many_kinds_and_sizes_take_little_each);
    NATIVE(suite, what_an_ended_call_left_on_the_stack_keeps_nothing, many_threads_take_little_each,
           dead_survivors_do_not_keep_the_spans_of_sizes_that_have_gone_out_of_use,
           the_spans_that_many_threads_begin_bring_the_pause_nearer,
           the_untouched_part_of_a_buffer_is_not_resident,
           buffers_do_not_inherit_the_pages_that_small_garbage_wrote,
           finalizers_take_a_few_words_each_and_little_at_once,
           the_room_between_survivors_is_returned_and_stays_so,
           a_small_program_stays_small_and_gets_no_thread,
           five_thousand_small_heaps_live_in_one_process);
    return suite;
}
