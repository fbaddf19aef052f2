/* The allocation calls, the heap's size, and kinds. */
#include "client.h"

#include <gc/gc_inline.h>
#include <gc/gc_mark.h>
#include <gc/gc_typed.h>
#include <setjmp.h>
#include <sys/mman.h>

static void objects_are_zeroed_and_found(void)
{
    for (size_t bytes = 0; bytes < 3 * MIB; bytes += 1 + bytes / 3) {
        unsigned char *object = GC_MALLOC(bytes);
        CHECK(object && (uintptr_t)object % 16 == 0 && GC_size(object) > bytes);
        for (size_t i = 0; i < bytes; i++)
            CHECK(object[i] == 0);
        memset(object, 0xab, bytes);
        CHECK(GC_base(object + bytes / 2) == object && GC_base(object + bytes) == object);
        if (bytes % 2)
            GC_FREE(object);
    }
    int local;
    CHECK(!GC_base(&local) && !GC_base(NULL) && !GC_is_heap_ptr(&local));
    CHECK(strcmp(GC_STRDUP("text"), "text") == 0 && strcmp(GC_STRNDUP("text", 2), "te") == 0);
    CHECK((uintptr_t)GC_memalign(4096, 100) % 4096 == 0);
}

static void resizing_keeps_and_zeroes(void)
{
    struct cell **array = NULL;
    for (size_t count = 1; count < 100000; count += 1 + count / 4) {
        array = GC_REALLOC(array, count * sizeof(void *));
        CHECK(array && !array[count - 1]);
        array[count - 1] = cell_new(NULL, count);
        churn(64 << 10);
    }
    collect_and_churn();
    for (size_t count = 1; count < 100000; count += 1 + count / 4)
        CHECK(array[count - 1]->stamp == count);
}

static void freeing_bounds_a_heap_that_never_collects(void)
{
    GC_disable();
    GC_word collections = GC_get_gc_no();
    for (size_t i = 0; i < 2000000; i++)
        GC_FREE(GC_MALLOC(100));
    for (size_t i = 0; i < 200; i++) {
        GC_FREE(GC_MALLOC(MIB));
        GC_FREE(GC_MALLOC_ATOMIC(MIB));
        for (size_t j = 0; j < 100; j++)
            GC_FREE(GC_MALLOC(5000));
    }
    GC_gcollect();
    CHECK(GC_get_gc_no() == collections && GC_get_heap_size() < 16 * MIB);
    GC_enable();
    GC_gcollect();
    CHECK(GC_get_gc_no() > collections);
}

enum { HOLDERS = 200 };
static void **holders[HOLDERS];

static void freed_typed_objects_are_reused(void)
{
    enum { ROUNDS = 20000, WORDS = 100 };
    const GC_word bitmap[] = {5, 1};
    const GC_descr short_one = GC_make_descriptor(bitmap, 3);
    const GC_descr long_one = GC_make_descriptor(bitmap, 65);
    int own = (int)GC_new_kind(GC_new_free_list(), GC_DS_LENGTH, 1, 1);
    GC_disable();
    const size_t before = GC_get_heap_size();
    for (size_t i = 0; i < ROUNDS; i++) {
        const size_t bytes = WORDS * sizeof(void *);
        void **objects[] = {GC_malloc_explicitly_typed(bytes / 2, short_one),
                            GC_malloc_explicitly_typed(bytes, short_one),
                            GC_malloc_explicitly_typed(bytes, long_one),
                            GC_malloc_explicitly_typed(4 * bytes, long_one),
                            GC_generic_malloc(bytes, own)};
        for (size_t j = 0; j < sizeof objects / sizeof *objects; j++) {
            CHECK(!objects[j][0] && !objects[j][2]);
            objects[j][0] = objects[j][2] = objects[j];
            GC_FREE(objects[j]);
        }
    }
    CHECK(GC_get_heap_size() < before + 4 * MIB);
}

static void freed_cells_serve_batches_and_lose_their_pins(void)
{
    int own = (int)GC_new_kind(GC_new_free_list(), GC_DS_LENGTH, 1, 1);
    GC_disable();
    void *pinned = GC_generic_malloc_uncollectable(100, own), *list, *next;
    size_t bytes = GC_size(pinned), found = 0;
    for (size_t i = 0; i < HOLDERS; i++)
        holders[i] = i ? GC_generic_malloc_uncollectable(100, own) : pinned;
    for (size_t i = HOLDERS; i-- > 0;)
        GC_FREE(holders[i]);
    GC_generic_malloc_many(bytes, own, &list);
    static GC_hidden_pointer links[HOLDERS];
    size_t count = 0;
    for (void **cell = list; cell; cell = next, count++) {
        next = *cell;
        *cell = NULL;
        found += cell == pinned;
        links[count] = GC_HIDE_POINTER(cell);
        GC_general_register_disappearing_link((void **)&links[count], cell);
    }
    CHECK(found == 1);
    memset(holders, 0, sizeof holders);
    GC_enable();
    collect_and_churn();
    size_t cleared = 0;
    for (size_t i = 0; i < count; i++)
        cleared += !links[i];
    CHECK(cleared > count / 2);
}

/* The pause frees the cell, so a list that still had it would hand it out a second time. */
static void a_collection_takes_freed_typed_objects_back(void)
{
    enum { COUNT = 2000 };
    static uintptr_t *objects[2 * COUNT];
    const GC_word bitmap = 1;
    const GC_descr descriptor = GC_make_descriptor(&bitmap, 2);
    for (size_t i = 0; i < COUNT; i++)
        objects[i] = GC_malloc_explicitly_typed(24, descriptor);
    for (size_t i = 0; i < COUNT; i++) {
        GC_FREE(objects[i]);
        objects[i] = NULL;
    }
    GC_gcollect();
    GC_FREE(GC_malloc_explicitly_typed(100, descriptor)); /* the kind has lists again */
    for (size_t i = 0; i < 2 * COUNT; i++)
        (objects[i] = GC_malloc_explicitly_typed(24, descriptor))[1] = i;
    collect_and_churn();
    for (size_t i = 0; i < 2 * COUNT; i++)
        CHECK(objects[i][1] == i);
}

static void freeing_the_oldest_of_many_buffers_bounds_it_too(void)
{
    enum { BUFFERS = 200, BYTES = 64 << 10 };
    static void *buffers[BUFFERS];
    GC_disable();
    for (size_t i = 0; i < 10 * BUFFERS; i++) {
        GC_FREE(buffers[i % BUFFERS]);
        CHECK((buffers[i % BUFFERS] = GC_MALLOC(BYTES)));
    }
    CHECK(GC_get_heap_size() < 2 * BUFFERS * BYTES);
}

static jmp_buf exhausted;

static void *jump_out(size_t bytes)
{
    longjmp(exhausted, (int)bytes);
}

static void **held;

static void exhaustion_reaches_the_hook(void)
{
    GC_set_warn_proc(GC_ignore_warn_proc);
    GC_set_max_heap_size(16 * MIB);
    CHECK(!GC_MALLOC(17 * MIB) && !GC_expand_hp(17 * MIB));
    held = GC_MALLOC(10000 * sizeof *held);
    size_t count = 0;
    while ((held[count] = GC_MALLOC_ATOMIC(4000)))
        CHECK(++count < 16 * MIB / 4000);
    CHECK(count > 12 * MIB / 4000);
    GC_set_oom_fn(jump_out);
    if (setjmp(exhausted) == 0)
        CHECK(!GC_MALLOC_ATOMIC(MIB) && !"the hook leaves by longjmp");
    memset(held, 0, 10000 * sizeof *held);
    CHECK(GC_MALLOC_ATOMIC(8 * MIB));
}

static void statistics_follow_allocation(void)
{
    size_t size = GC_get_heap_size(), total = GC_get_total_bytes();
    CHECK(GC_expand_hp(20 * MIB) && GC_get_heap_size() >= size + 20 * MIB);
    GC_word collections = GC_get_gc_no();
    churn(100 * MIB);
    CHECK(GC_get_total_bytes() - total > 90 * MIB && GC_get_gc_no() > collections);
    struct GC_prof_stats_s stats;
    CHECK(GC_get_prof_stats(&stats, sizeof stats) == sizeof stats);
    CHECK(stats.gc_no == GC_get_gc_no() && stats.free_bytes_full <= stats.heapsize_full);
    CHECK(GC_get_heap_size() < 80 * MIB);
}

static void large_objects_count_in_the_total(void)
{
    size_t total = GC_get_total_bytes();
    for (int i = 0; i < 20; i++)
        CHECK(GC_MALLOC(MIB));
    CHECK((GC_get_total_bytes() - total) / MIB == 20);
}

static void batches_are_linked_and_zeroed(void)
{
    size_t count = 0;
    void **list = GC_malloc_many(24);
    collect_and_churn();
    for (; list; list = GC_NEXT(list), count++)
        CHECK(GC_base(list) == list && !list[1] && !list[2]);
    CHECK(count >= 1);
}

static void typed_objects_hide_other_words(void)
{
    GC_word bitmap = 1;
    GC_descr descriptor = GC_make_descriptor(&bitmap, 2);
    for (size_t i = 0; i < HOLDERS; i++) {
        holders[i] = GC_MALLOC_EXPLICITLY_TYPED(2 * sizeof(void *), descriptor);
        holders[i][0] = cell_new(NULL, i + 2);
        holders[i][1] = cell_new(NULL, 0);
        GC_GENERAL_REGISTER_DISAPPEARING_LINK(&holders[i][1], holders[i][1]);
    }
    collect_and_churn();
    size_t cleared = 0;
    for (size_t i = 0; i < HOLDERS; i++) {
        CHECK(((struct cell *)holders[i][0])->stamp == i + 2);
        cleared += !holders[i][1];
    }
    CHECK(cleared > HOLDERS * 9 / 10);
}

/* The object's first word leads to memory from malloc, which holds the only reference. */
static struct GC_ms_entry *mark_outside(GC_word *object, struct GC_ms_entry *top,
                                        struct GC_ms_entry *limit, GC_word argument)
{
    void **outside = (void **)object[0];
    return outside && argument == 5 ? GC_MARK_AND_PUSH(*outside, top, limit, NULL) : top;
}

static void mark_procedures_see_memory_outside_the_heap(void)
{
    unsigned kind =
        GC_new_kind(GC_new_free_list(), GC_MAKE_PROC(GC_new_proc(mark_outside), 5), 0, 1);
    for (size_t i = 0; i < HOLDERS; i++) {
        holders[i] = GC_generic_malloc(16, (int)kind);
        holders[i][0] = calloc(1, sizeof(void *));
    }
    for (uintptr_t round = 2; round < 6; round++) {
        for (size_t i = 0; i < HOLDERS; i++)
            *(void **)holders[i][0] = cell_new(NULL, round + i);
        churn(12 * MIB);
        for (size_t i = 0; i < HOLDERS; i++)
            CHECK((*(struct cell **)holders[i][0])->stamp == round + i);
    }
}

static void mark_procedures_see_freed_objects_as_empty(void)
{
    unsigned kind =
        GC_new_kind(GC_new_free_list(), GC_MAKE_PROC(GC_new_proc(mark_outside), 5), 0, 1);
    void **outside = mmap(NULL, MIB, PROT_READ, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    holders[0] = GC_generic_malloc(16, (int)kind);
    holders[0][0] = outside;
    GC_gcollect();
    GC_FREE(holders[0]);
    CHECK(mprotect(outside, MIB, PROT_NONE) == 0);
    collect_and_churn();
}

static void small_steps_seldom_move_a_large_object(void)
{
    char *text = GC_MALLOC_ATOMIC(MIB);
    size_t moves = 0;
    for (size_t bytes = MIB; bytes < MIB + 8192; bytes += 8) {
        char *grown = GC_REALLOC(text, bytes);
        moves += grown != text;
        text = grown;
    }
    CHECK(moves <= 3);
}

static void small_steps_seldom_move_a_buffer(void)
{
    char *text = GC_MALLOC_ATOMIC(2048);
    size_t moves = 0;
    for (size_t bytes = 2048; bytes < 16000; bytes += 8) {
        char *grown = GC_REALLOC(text, bytes);
        moves += grown != text;
        text = grown;
    }
    CHECK(moves <= 4);
}

MAIN(TEST(objects_are_zeroed_and_found), TEST(resizing_keeps_and_zeroes),
     TEST(freeing_bounds_a_heap_that_never_collects), TEST(freed_typed_objects_are_reused),
     TEST(freed_cells_serve_batches_and_lose_their_pins),
     TEST(a_collection_takes_freed_typed_objects_back),
     TEST(freeing_the_oldest_of_many_buffers_bounds_it_too), TEST(exhaustion_reaches_the_hook),
     TEST(statistics_follow_allocation), TEST(large_objects_count_in_the_total),
     TEST(batches_are_linked_and_zeroed), TEST(typed_objects_hide_other_words),
     TEST(mark_procedures_see_memory_outside_the_heap),
     TEST(mark_procedures_see_freed_objects_as_empty), TEST(small_steps_seldom_move_a_large_object),
     TEST(small_steps_seldom_move_a_buffer))
