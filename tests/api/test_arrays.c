/* Arrays that grow: in the heap, and outside it. */
#include "support.h"

APART void push_token(void **array, size_t index)
{
    REQUIRE(!array[index]);
    jd_store(self, &array[index], token(index));
}

START_TEST(a_growing_array_keeps_its_elements)
{
    const char *options[] = {"verify", "stress,workers=2"};
    open_heap(options[_i]);
    void **array = allocate(JD_REFS, 16);
    size_t count = scaled(300000, 100000);
    for (size_t i = 0; i < count; i++) {
        if (i * 8 == jd_size(self, array))
            REQUIRE((array = jd_grow(self, array, (i + i / 2) * 8)));
        push_token(array, i);
    }
    collect();
    churn(MIB);
    for (size_t i = 0; i < count; i++)
        REQUIRE(is_token(array[i], i));
}
END_TEST

START_TEST(a_long_object_mostly_grows_where_it_lies)
{
    open_heap("max-heap=256M");
    const jd_kind kind = _i ? JD_DATA : JD_REFS;
    size_t moves = 0, bytes = 256 * KIB;
    unsigned char *object = memset(allocate(kind, bytes), 1, bytes);
    for (; bytes < 32 * MIB; bytes *= 2) {
        unsigned char *grown = jd_grow(self, object, 2 * bytes);
        REQUIRE(grown && jd_size(self, grown) >= 2 * bytes);
        REQUIRE(jd_base(self, grown + 2 * bytes - 1) == grown && grown[bytes - 1] == 1);
        REQUIRE(kind == JD_DATA || (grown[bytes] == 0 && grown[2 * bytes - 1] == 0));
        memset(grown + bytes, 1, bytes);
        moves += grown != object;
        object = grown;
        churn(256 * KIB);
    }
    ck_assert_uint_le(moves, 4);
    ck_assert_uint_lt(stats().peak_resident_bytes, 52 * MIB);
    collect();
    ck_assert_uint_ge(stats().live_bytes, bytes);
    ck_assert_uint_lt(stats().live_bytes, bytes + bytes / 2);
    jd_keep_alive(object);
}
END_TEST

START_TEST(objects_that_grow_in_turns_leave_each_other_room)
{
    open_heap("max-heap=512M");
    void *objects[4];
    size_t moves = 0, steps = 0;
    for (size_t i = 0; i < LENGTH(objects); i++)
        objects[i] = allocate(JD_DATA, MIB);
    for (size_t bytes = MIB + MIB / 2; bytes < 16 * MIB; bytes += bytes / 2) {
        for (size_t i = 0; i < LENGTH(objects); i++, steps++) {
            void *grown = jd_grow(self, objects[i], bytes);
            REQUIRE(grown);
            moves += grown != objects[i];
            objects[i] = grown;
        }
    }
    ck_assert_uint_le(moves, steps / 2);
}
END_TEST

START_TEST(small_steps_seldom_move_a_buffer)
{
    open_heap(NULL);
    void *buffer = allocate(JD_DATA, 2 * KIB);
    size_t moves = 0;
    for (size_t bytes = 2 * KIB; bytes < 16 * KIB; bytes += 8) {
        void *grown = jd_grow(self, buffer, bytes);
        REQUIRE(grown && jd_size(self, grown) >= bytes && jd_size(self, grown) < bytes / 2 * 3);
        moves += grown != buffer;
        buffer = grown;
    }
    ck_assert_uint_le(moves, 8);
}
END_TEST

START_TEST(the_original_stays_valid_while_it_is_held)
{
    open_heap("verify");
    void **original = allocate(JD_REFS, 20);
    push_token(original, 3);
    ck_assert(jd_grow(self, original, 0) == original && jd_grow(self, original, 32) == original);
    void **copy = jd_grow(self, original, 33);
    collect();
    ck_assert(copy != original && is_token(copy[3], 3) && original[3] == copy[3] && !copy[4]);
}
END_TEST

START_TEST(what_cannot_grow_is_named)
{
    open_heap("max-heap=4M");
    char *object = allocate(JD_DATA, MIB);
    ASSERT_FAILS(!jd_grow(self, NULL, 64), "jd_grow: ");
    ASSERT_FAILS(!jd_grow(self, object + 16, 64), "not the start of an object");
    ASSERT_FAILS(!jd_grow(self, jd_weak_new(self, object), 64), "is a weak reference");
    ASSERT_FAILS(!jd_grow(self, object, SIZE_MAX), "can never fit");
    void *other = allocate(JD_DATA, 2 * MIB);
    ASSERT_FAILS(!jd_grow(self, object, 3 * MIB), "out of memory");
    ck_assert_uint_eq(jd_size(self, object), MIB);
    jd_keep_alive(other);
}
END_TEST

enum { FRAMED_WORDS = 8192 };

static atomic_bool has_paused_enough;

/* The program sets the first word and the last together, between two safepoints. */
static void trace_framed(jd_tracer *tracer, void *object, size_t bytes, void *data)
{
    (void)bytes, (void)data;
    void **words = object;
    REQUIRE(words[0] == words[FRAMED_WORDS - 1]);
    jd_trace(tracer, words[0]);
}

static void *pause_often(void *unused)
{
    REQUIRE((self = jd_thread_attach(heap)));
    for (size_t i = 0; i < scaled(200, 20); i++) {
        token(0);
        breathe(); /* so that the next pause comes at any point of a copy */
    }
    has_paused_enough = true;
    jd_thread_detach(self);
    return unused;
}

START_TEST(a_function_that_runs_in_pauses_sees_no_half_copy)
{
    open_heap("verify,stress-every=1");
    jd_kind kind = jd_kind_traced(heap, "framed", NULL, trace_framed, NULL, JD_TRACE_IN_PAUSES);
    void *member = token(7), **original = allocate(kind, FRAMED_WORDS * sizeof *original);
    jd_store(self, &original[0], member);
    jd_store(self, &original[FRAMED_WORDS - 1], member);
    pthread_t other = spawn(pause_often, NULL);
    for (size_t i = 0; !has_paused_enough; i++) {
        void **copy = jd_grow(self, original, i % 2 ? 96 * KIB : 256 * KIB); /* young, or old */
        REQUIRE(copy && copy != original && is_token(copy[FRAMED_WORDS - 1], 7));
    }
    join(other);
}
END_TEST

APART void grow_rooted(void **root, size_t bytes)
{
    REQUIRE((*root = jd_grow(self, *root, bytes)));
}

/* Without auto-collect, dead copies fill the heap on the way. */
START_TEST(one_buffer_grows_to_nearly_the_whole_heap)
{
    open_heap(_i ? "max-heap=16M,auto-collect=off" : "max-heap=16M");
    static void *buffer;
    REQUIRE(jd_root_add(heap, &buffer, sizeof buffer) == 0);
    buffer = allocate(JD_DATA, MIB);
    for (size_t bytes = MIB; bytes <= 15 * MIB; bytes += 64 * KIB)
        grow_rooted(&buffer, bytes);
    ck_assert_uint_le(stats().cycles, 30);
}
END_TEST

START_TEST(a_moved_object_starts_no_cycle_below_the_least_heap)
{
    open_heap("min-heap=64M,workers=0");
    void *object = allocate(JD_REFS, MIB), *in_its_way = allocate(JD_REFS, MIB);
    ck_assert_ptr_ne(jd_grow(self, object, 2 * MIB), object);
    churn(32 * MIB);
    ck_assert_uint_eq(stats().cycles, 0);
    jd_keep_alive(in_its_way);
}
END_TEST

static atomic_bool has_grown;

static void *double_length(void *object)
{
    REQUIRE((self = jd_thread_attach(heap)));
    void *grown = jd_grow(self, object, 2 * jd_size(self, object));
    has_grown = true;
    jd_thread_detach(self);
    return grown;
}

/* A fork's child would keep that state for ever, and the room would outlive its object. */
START_TEST(new_room_is_no_part_of_an_object_before_the_pause_that_adds_it)
{
    open_heap("workers=0");
    char *object = allocate(JD_DATA, 4 * MIB), *behind = object + jd_size(self, object);
    collect();
    pthread_t other = spawn(double_length, object);
    while (!has_grown && !is_asked_to_stop())
        sched_yield();
    ck_assert_ptr_null(jd_base(self, behind));
    ck_assert_ptr_eq(join(other), object);
    ck_assert_ptr_eq(jd_base(self, behind), object);
}
END_TEST

#define BOX (UINT64_C(0xfffc) << 48)

struct items {
    size_t count;
    uintptr_t words[];
};

struct list {
    struct items *items;
};

static atomic_bool trace_is_held, holds_next_trace;
static atomic_size_t released;

static void trace_list(jd_tracer *tracer, void *object, size_t bytes, void *data)
{
    (void)bytes, (void)data;
    struct items *items = __atomic_load_n(&((struct list *)object)->items, __ATOMIC_ACQUIRE);
    if (atomic_exchange(&holds_next_trace, false))
        for (trace_is_held = true; trace_is_held;)
            sched_yield();
    for (size_t i = 0; items && i < items->count; i++)
        jd_trace_slot(tracer, &items->words[i]);
}

static void release(void *items)
{
    REQUIRE(!trace_is_held);
    free(items);
    released++;
}

static void resize(struct list *list, size_t count)
{
    struct items *old = list->items,
                 *items = calloc(1, sizeof *items + count * sizeof *items->words);
    REQUIRE(items);
    if (old)
        memcpy(items->words, old->words, old->count * sizeof *old->words);
    items->count = count;
    jd_store(self, &list->items, items);
    REQUIRE(jd_free_outside(self, old, release) == 0);
}

static struct list *new_list(size_t count)
{
    jd_tags tags = jd_nan_tags(0xfffc);
    struct list *list =
        allocate(jd_kind_traced(heap, "list", &tags, trace_list, NULL, 0), sizeof *list);
    resize(list, count);
    return list;
}

static void put(struct list *list, size_t index, uintptr_t word)
{
    jd_store_outside(self, list, &list->items->words[index], word);
}

APART void put_token(struct list *list, size_t index)
{
    put(list, index, (uintptr_t)token(index) | BOX);
}

START_TEST(an_array_outside_the_heap_keeps_what_is_stored_in_it)
{
    open_heap(_i ? "verify,stress,workers=2" : "verify,stress-every=50");
    struct list *list = new_list(1);
    size_t count = scaled(5000, 1000), resizes = 0;
    for (size_t i = 0; i < count; i++) {
        if (i == list->items->count) {
            resize(list, i + 10); /* the logged slots are gone before the next pause */
            resizes++;
        }
        put_token(list, i);
        churn(64);
    }
    collect();
    for (size_t i = 0; i < count; i++)
        REQUIRE(is_token((void *)(list->items->words[i] - BOX), i));
    free(list->items);
    close_heap();
    ck_assert_uint_eq(released, resizes);
}
END_TEST

START_TEST(an_array_is_not_released_while_a_worker_traces_it)
{
    open_heap("workers=1");
    struct list *list = new_list(1);
    collect();
    resize(list, 2);
    ck_assert_uint_eq(released, 1);

    holds_next_trace = true;
    jd_collect_hint(heap);
    AWAIT(trace_is_held);
    resize(list, 3);
    ck_assert_uint_eq(released, 1);
    trace_is_held = false;
    collect();
    ck_assert_uint_eq(released, 2);
    ASSERT_FAILS(jd_free_outside(self, list->items, NULL) == -1, "function is NULL");
    free(list->items);
    close_heap();
}
END_TEST

Suite *test_suite(void)
{
    Suite *suite = suite_create("arrays");
    TCase *group =
        ANYWHERE(suite, the_original_stays_valid_while_it_is_held, what_cannot_grow_is_named,
                 objects_that_grow_in_turns_leave_each_other_room, small_steps_seldom_move_a_buffer,
                 a_moved_object_starts_no_cycle_below_the_least_heap,
                 a_function_that_runs_in_pauses_sees_no_half_copy,
                 new_room_is_no_part_of_an_object_before_the_pause_that_adds_it,
                 an_array_is_not_released_while_a_worker_traces_it);
    tcase_add_loop_test(group, a_growing_array_keeps_its_elements, 0, 2);
    tcase_add_loop_test(group, a_long_object_mostly_grows_where_it_lies, 0, 2);
    tcase_add_loop_test(group, an_array_outside_the_heap_keeps_what_is_stored_in_it, 0, 2);
    tcase_add_loop_test(group, one_buffer_grows_to_nearly_the_whole_heap, 0, 2);
    return suite;
}
