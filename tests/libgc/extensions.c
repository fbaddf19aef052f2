/* libgc's rarer interfaces: disclaiming, gcj, toggle references, suspension and the hooks. */
#include "client.h"

#include <gc/gc_disclaim.h>
#include <gc/gc_gcj.h>
#include <gc/gc_mark.h>
#include <gc/javaxfc.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <unistd.h>

enum { COUNT = 200, MOST = COUNT * 9 / 10 }; /* stale words may keep a few objects */

static int calls;

static void count(void *object, void *data)
{
    (void)object;
    (void)data;
    calls++;
}

/* It refuses each object once. */
static int disclaim(void *object)
{
    struct cell *cell = object;
    CHECK(!GC_is_marked(cell) && cell->next->stamp == 7 && cell->stamp < 2);
    calls += (int)cell->stamp;
    return cell->stamp++ == 0;
}

static void a_disclaim_procedure_decides(void)
{
    static struct cell *volatile alive;
    int kind = (int)GC_new_kind(GC_new_free_list(), GC_DS_LENGTH, 1, 1);
    GC_register_disclaim_proc(kind, disclaim, 1);
    alive = GC_generic_malloc(sizeof *alive, kind);
    GC_FREE(GC_generic_malloc(sizeof *alive, kind));
    for (size_t i = 0; i < COUNT; i++)
        ((struct cell *)GC_generic_malloc(sizeof *alive, kind))->next = cell_new(NULL, 7);
    for (int i = 0; i < 4; i++)
        collect_and_churn();
    CHECK(calls >= MOST && calls <= COUNT && alive->stamp == 0);
}

static int count_death(void *object)
{
    CHECK(!GC_is_marked(object) && ((struct cell *)object)->stamp == 5);
    calls++;
    return 0;
}

/* Of every size, and young at any kind of pause. What is uncollectable or freed does not die. */
static void each_watched_object_that_dies_is_disclaimed_once(void)
{
    int kind = (int)GC_new_kind(GC_new_free_list(), GC_DS_LENGTH, 1, 1);
    GC_register_disclaim_proc(kind, count_death, 0);
    for (size_t i = 0; i < COUNT; i++) {
        size_t bytes = sizeof(struct cell) << i % 15;
        ((struct cell *)GC_generic_malloc(bytes, kind))->stamp = 5;
        ((struct cell *)GC_generic_malloc_uncollectable(sizeof(struct cell), kind))->stamp = 6;
        GC_FREE(GC_generic_malloc(bytes, kind));
        churn(MIB / 4);
    }
    for (int i = 0; i < 3; i++)
        collect_and_churn();
    CHECK(calls >= MOST && calls <= COUNT);

    for (size_t i = 0; i < COUNT; i++)
        ((struct cell *)GC_generic_malloc(sizeof(struct cell), kind))->stamp = 5;
    int heard = calls;
    static volatile GC_disclaim_proc none; /* libgc takes that, though its header does not */
    GC_register_disclaim_proc(kind, none, 0);
    collect_and_churn();
    CHECK(calls == heard);
}

static void *volatile taken_back;

static int refuse(void *object)
{
    taken_back = taken_back ? taken_back : object;
    return 1;
}

static void an_object_that_is_taken_back_reads_as_marked_again(void)
{
    int kind = (int)GC_new_kind(GC_new_free_list(), GC_DS_LENGTH, 1, 1);
    GC_register_disclaim_proc(kind, refuse, 0);
    for (size_t i = 0; i < COUNT; i++)
        CHECK(GC_generic_malloc(sizeof(struct cell), kind));
    for (int i = 0; i < 3; i++)
        collect_and_churn();
    GC_gcollect();
    CHECK(taken_back && GC_is_marked(taken_back));
}

static struct GC_ms_entry *mark_ring(GC_word *object, struct GC_ms_entry *top,
                                     struct GC_ms_entry *limit, GC_word unused)
{
    (void)limit;
    (void)unused;
    struct cell *first = (struct cell *)object;
    for (struct cell *cell = first->next; first->stamp == 5 && !GC_is_marked(cell);
         cell = cell->next)
        GC_set_mark_bit(cell);
    return top;
}

static void a_mark_procedure_sees_its_own_marks_on_dying_objects(void)
{
    int kind = (int)GC_new_kind(GC_new_free_list(), GC_MAKE_PROC(GC_new_proc(mark_ring), 0), 0, 1);
    GC_register_disclaim_proc(kind, count_death, 0);
    GC_disable();
    for (size_t i = 0; i < COUNT; i++) {
        struct cell *cell = GC_generic_malloc(sizeof *cell, kind);
        *cell = (struct cell){cell, 5};
    }
    GC_enable();
    collect_and_churn();
    CHECK(calls >= MOST && calls <= COUNT);
}

static void *volatile spare;

static int free_spare(void *object)
{
    (void)object;
    if (calls++ == 0)
        GC_FREE(spare);
    return 0;
}

/* The thread is in the middle of an allocation there, and its lists must stay as they are. */
static void what_a_disclaim_procedure_frees_is_left_to_a_cycle(void)
{
    int kind = (int)GC_new_kind(GC_new_free_list(), GC_DS_LENGTH, 1, 1);
    GC_register_disclaim_proc(kind, free_spare, 1);
    spare = GC_MALLOC(200);
    while (!calls)
        CHECK(GC_generic_malloc(200, kind));
    CHECK(GC_MALLOC(200) != spare);
}

static int allocate_much(void *object)
{
    (void)object;
    if (calls++ == 0)
        CHECK(GC_MALLOC_ATOMIC(64 * MIB) && GC_MALLOC_ATOMIC(64 * MIB) && GC_MALLOC(16));
    return 0;
}

static void a_disclaim_procedure_starts_no_pause(void)
{
    int kind = (int)GC_new_kind(GC_new_free_list(), GC_DS_LENGTH, 1, 1);
    GC_register_disclaim_proc(kind, allocate_much, 1);
    while (!calls)
        CHECK(GC_generic_malloc(200, kind));
    collect_and_churn();
}

static atomic_bool collector_done;

static void *collect_often(void *unused)
{
    for (int i = 0; i < 300; i++) {
        GC_word before = GC_get_gc_no();
        GC_gcollect();
        CHECK(GC_get_gc_no() > before && !GC_is_disabled());
    }
    collector_done = true;
    return unused;
}

static void stopping_the_world_disables_no_other_threads_collections(void)
{
    pthread_t id;
    CHECK(pthread_create(&id, NULL, collect_often, NULL) == 0);
    while (!collector_done) {
        GC_stop_world_external();
        GC_start_world_external();
        usleep(50);
    }
    CHECK(pthread_join(id, NULL) == 0);
}

static _Thread_local volatile bool helps, has_freed;
static atomic_bool helper_done;

static struct GC_ms_entry *mark_and_free(GC_word *object, struct GC_ms_entry *top,
                                         struct GC_ms_entry *limit, GC_word environment)
{
    (void)object;
    (void)limit;
    (void)environment;
    for (volatile int i = 0; i < 300; i++) /* so that the pause calls for help */
        continue;
    if (helps && !has_freed)
        GC_FREE(spare);
    has_freed = helps;
    return top;
}

static void *allocate_after_freeing(void *unused)
{
    for (helps = true; !has_freed && !helper_done;)
        continue;
    CHECK(GC_MALLOC(200) != spare);
    helper_done = true;
    return unused;
}

/* A thread that a signal has stopped helps the pause, whose sweep may free the cell's span. With
 * one CPU it never helps. */
static void what_a_mark_procedure_frees_is_left_to_a_cycle(void)
{
    static void *volatile objects[4000];
    unsigned procedure = GC_new_proc(mark_and_free);
    int kind = (int)GC_new_kind(GC_new_free_list(), GC_MAKE_PROC(procedure, 0), 0, 1);
    for (size_t i = 0; i < sizeof objects / sizeof *objects; i++)
        objects[i] = GC_generic_malloc(32, kind);
    spare = GC_MALLOC(200);
    pthread_t id;
    CHECK(pthread_create(&id, NULL, allocate_after_freeing, NULL) == 0);
    for (int i = 0; i < 20 && !helper_done; i++)
        GC_gcollect();
    helper_done = true;
    CHECK(pthread_join(id, NULL) == 0);
}

static void free_buffer(void *object, void *data)
{
    CHECK(data == &calls);
    free(*(void **)object);
    calls++;
}

static void finalized_objects_are_finalized_once(void)
{
    static const struct GC_finalizer_closure closure = {free_buffer, &calls};
    GC_init_finalized_malloc();
    for (size_t i = 0; i < COUNT; i++)
        *(void **)GC_finalized_malloc(sizeof(void *), &closure) = malloc(100);
    for (int i = 0; i < 3; i++)
        collect_and_churn();
    CHECK(calls >= MOST && calls <= COUNT);
}

static struct GC_ms_entry *mark_second_word(GC_word *object, struct GC_ms_entry *top,
                                            struct GC_ms_entry *limit, GC_word argument)
{
    CHECK(argument == 5 || argument == 1);
    return GC_MARK_AND_PUSH((void *)object[1], top, limit, (void **)&object[1]);
}

static void gcj_objects_follow_their_types(void)
{
    static GC_word types[][2] = {{0, 2 * sizeof(void *) | GC_DS_LENGTH},
                                 {0, (GC_word)1 << 62 | GC_DS_BITMAP},
                                 {0, GC_MAKE_PROC(0, 5)}};
    static struct cell **volatile objects[COUNT];
    GC_init_gcj_malloc(0, (void *)mark_second_word);
    for (size_t i = 0; i < COUNT; i++) {
        void *type = types[i % 3];
        objects[i] = i % 4 ? GC_gcj_malloc(24, type) : GC_debug_gcj_malloc(24, type, GC_EXTRAS);
        CHECK(objects[i][0] == type);
        objects[i][1] = cell_new(NULL, 2 + i);
        GC_register_finalizer(objects[i][2] = cell_new(NULL, 2), count, NULL, NULL, NULL);
    }
    collect_and_churn();
    for (size_t i = 0; i < COUNT; i++)
        CHECK(objects[i][1]->stamp == 2 + i && GC_is_marked(objects[i][1]));
    CHECK(calls >= MOST && GC_get_kind_and_size(objects[1], NULL) == GC_gcj_kind);
}

static void any_kind_can_be_uncollectable(void)
{
    int kind = (int)GC_new_kind(GC_new_free_list(), GC_DS_LENGTH, 1, 1);
    struct cell **cells = calloc(COUNT, sizeof(void *));
    for (size_t i = 0; i < COUNT; i++) {
        cells[i] = GC_generic_malloc_uncollectable(sizeof **cells, kind);
        cells[i]->next = cell_new(NULL, 2 + i);
    }
    collect_and_churn();
    for (size_t i = 0; i < COUNT; i++)
        CHECK(GC_is_marked(cells[i]) && cells[i]->next->stamp == 2 + i);
    free(cells);
}

static GC_ToggleRefStatus status = GC_TOGGLE_REF_STRONG;
static int asked;

static GC_ToggleRefStatus toggle(void *object)
{
    CHECK(((struct cell *)object)->stamp == 7);
    asked++;
    return status;
}

static void toggle_references_are_strong_then_weak(void)
{
    GC_set_toggleref_func(toggle);
    for (size_t i = 0; i < COUNT; i++) {
        struct cell *cell = cell_new(NULL, 7);
        GC_register_finalizer(cell, count, NULL, NULL, NULL);
        CHECK(GC_toggleref_add(cell, 1) == GC_SUCCESS);
    }
    collect_and_churn();
    CHECK(calls == 0 && asked >= COUNT);
    status = GC_TOGGLE_REF_WEAK;
    collect_and_churn();
    collect_and_churn();
    asked = 0;
    GC_start_incremental_collection(); /* one pause at most */
    CHECK(calls >= MOST && asked <= COUNT - MOST);
}

static int awaited;

static void await(void *object)
{
    awaited += ((struct cell *)object)->stamp == 7;
}

static void register_another(void *object, void *data)
{
    GC_register_finalizer(object, count, data, NULL, NULL);
}

static void finalizers_are_announced_and_can_all_be_run(void)
{
    static struct cell *volatile alive;
    GC_set_await_finalize_proc(await);
    GC_register_finalizer(alive = cell_new(NULL, 2), register_another, NULL, NULL, NULL);
    for (size_t i = 0; i < COUNT; i++)
        GC_register_finalizer(cell_new(NULL, 7), count, NULL, NULL, NULL);
    GC_gcollect();
    CHECK(awaited >= MOST && awaited == calls);
    GC_finalize_all();
    CHECK(calls == COUNT + 1 && alive->stamp == 2);
}

static atomic_long steps;
static atomic_bool done;

static void *step_until_done(void *allocates)
{
    struct cell *volatile own = cell_new(NULL, 7);
    for (; !done; steps++)
        if (allocates)
            cell_new(NULL, 1);
    CHECK(own->stamp == 7);
    return NULL;
}

static void await_step(void)
{
    for (long seen = steps; steps == seen;)
        usleep(100);
}

static void suspend_and_resume(void *allocates)
{
    pthread_t id;
    done = false;
    CHECK(pthread_create(&id, NULL, step_until_done, allocates) == 0);
    for (int round = 0; round < 3; round++) {
        await_step();
        GC_suspend_thread(id);
        long seen = steps;
        collect_and_churn();
        CHECK(GC_is_thread_suspended(id) && steps == seen);
        GC_resume_thread(id);
        CHECK(!GC_is_thread_suspended(id));
    }
    done = true;
    CHECK(pthread_join(id, NULL) == 0);
}

static void a_suspended_thread_stands_still_through_collections(void)
{
    suspend_and_resume(NULL);
    suspend_and_resume(&done);
}

static int stopped_threads;

static void on_thread_event(GC_EventType event, void *id)
{
    CHECK(!pthread_equal((pthread_t)id, pthread_self()));
    stopped_threads += event == GC_EVENT_THREAD_SUSPENDED ? 1 : -1;
}

static void the_program_stops_the_world(void)
{
    pthread_t id;
    GC_set_on_thread_event(on_thread_event);
    CHECK(pthread_create(&id, NULL, step_until_done, &done) == 0);
    for (int round = 0; round < 10; round++) {
        await_step();
        GC_stop_world_external();
        long seen = steps;
        usleep(1000);
        CHECK(steps == seen && stopped_threads == 1);
        GC_start_world_external();
    }
    done = true;
    CHECK(pthread_join(id, NULL) == 0 && stopped_threads == 0);
}

/* The second thread starts unregistered. */
#undef pthread_create
#undef pthread_join

static void *outlive(void *first_thread)
{
    CHECK(pthread_join((pthread_t)first_thread, NULL) == 0);
    make_heap_large(); /* registers, and needs the collector's threads again */
    churn(20 * MIB);
    return NULL;
}

static void the_process_ends_with_its_last_thread(void)
{
    pthread_t id;
    make_heap_large();
    churn(20 * MIB);
    CHECK(pthread_create(&id, NULL, outlive, (void *)pthread_self()) == 0);
    pthread_exit(NULL);
}

static void exit_well(const char *message)
{
    _exit(!strstr(message, "not in the same object"));
}

static void the_abort_hook_hears_of_a_failed_check(void)
{
    char *object = GC_MALLOC(40);
    CHECK(GC_get_abort_func() && GC_same_obj(object + 40, object) == object + 40);
    GC_set_abort_func(exit_well);
    GC_same_obj(object, GC_MALLOC(40));
    CHECK(!"the check passed");
}

static void ignore(void *object, void *data)
{
    (void)object, (void)data;
}

static NOINLINE void drop_a_finalized_object(size_t bytes)
{
    static const struct GC_finalizer_closure closure = {ignore, NULL};
    CHECK(GC_finalized_malloc(bytes, &closure));
}

static void a_heap_of_dead_finalized_objects_has_room(void)
{
    GC_init_finalized_malloc();
    GC_set_max_heap_size(GC_get_heap_size() + 64 * MIB);
    for (int i = 0; i < 40; i++)
        drop_a_finalized_object(16 * MIB);
}

MAIN(TEST(a_disclaim_procedure_decides), TEST(a_disclaim_procedure_starts_no_pause),
     TEST(stopping_the_world_disables_no_other_threads_collections),
     TEST(a_mark_procedure_sees_its_own_marks_on_dying_objects),
     TEST(each_watched_object_that_dies_is_disclaimed_once),
     TEST(an_object_that_is_taken_back_reads_as_marked_again),
     TEST(what_a_mark_procedure_frees_is_left_to_a_cycle),
     TEST(what_a_disclaim_procedure_frees_is_left_to_a_cycle),
     TEST(finalized_objects_are_finalized_once), TEST(a_heap_of_dead_finalized_objects_has_room),
     TEST(gcj_objects_follow_their_types), TEST(any_kind_can_be_uncollectable),
     TEST(toggle_references_are_strong_then_weak),
     TEST(finalizers_are_announced_and_can_all_be_run),
     TEST(a_suspended_thread_stands_still_through_collections), TEST(the_program_stops_the_world),
     TEST(the_process_ends_with_its_last_thread), TEST(the_abort_hook_hears_of_a_failed_check))
