/* Finalizers and disappearing links. Stale words may keep a few objects, so most is enough. */
#include "client.h"

#include <gc/gc_mark.h>
#include <sched.h>
#include <setjmp.h>
#include <stdatomic.h>
#include <stdbool.h>

enum { COUNT = 1000, MOST = COUNT * 9 / 10 };

static unsigned char runs[2 * COUNT + 2];
static int holder_first;

static size_t count_runs(size_t first, size_t step)
{
    size_t total = 0;
    for (size_t i = first; i < sizeof runs; i += step) {
        CHECK(runs[i] <= 1);
        total += runs[i];
    }
    return total;
}

static void note(void *object, void *data)
{
    const struct cell *cell = object;
    CHECK(((struct cell *)data)->stamp == cell->stamp);
    CHECK(!cell->next || cell->next->stamp / 2 == cell->stamp / 2);
    CHECK(!holder_first || cell->stamp % 2 == 0 || runs[cell->stamp - 1]);
    runs[cell->stamp]++;
    cell_new(NULL, 1);
}

typedef void registrar(void *, GC_finalization_proc, void *, GC_finalization_proc *, void **);
enum shape { CHAIN, CYCLE, SELF };

/* Pairs of an even cell that refers to an odd one. */
static NOINLINE void drop_pairs(registrar *add, enum shape shape)
{
    for (uintptr_t i = 1; i <= COUNT; i++) {
        struct cell *second = cell_new(NULL, 2 * i + 1), *first = cell_new(second, 2 * i);
        second->next = shape == CYCLE ? first : shape == SELF ? second : NULL;
        add(first, note, cell_new(NULL, first->stamp), NULL, NULL);
        add(second, note, cell_new(NULL, second->stamp), NULL, NULL);
    }
}

static void ordered_finalizers_go_holder_first(void)
{
    holder_first = 1;
    drop_pairs(GC_register_finalizer, CHAIN);
    GC_gcollect();
    CHECK(count_runs(0, 2) > MOST);
    churn(MIB);
    GC_gcollect();
    CHECK(count_runs(1, 2) > MOST);
}

static void ordered_cycles_are_never_finalized(void)
{
    drop_pairs(GC_register_finalizer, CYCLE);
    collect_and_churn();
    collect_and_churn();
    CHECK(count_runs(0, 1) == 0);
}

static void pointers_to_self_can_be_ignored(void)
{
    drop_pairs(GC_register_finalizer_ignore_self, SELF);
    collect_and_churn();
    collect_and_churn();
    CHECK(count_runs(0, 1) > 2 * (size_t)MOST);
}

static int notices;

static void count_notice(void)
{
    notices++;
}

static void unordered_cycles_wait_for_the_program(void)
{
    GC_set_finalize_on_demand(1);
    GC_set_finalizer_notifier(count_notice);
    drop_pairs(GC_register_finalizer_no_order, CYCLE);
    collect_and_churn();
    collect_and_churn();
    CHECK(notices > 0 && count_runs(0, 1) == 0 && GC_should_invoke_finalizers());
    CHECK(GC_invoke_finalizers() > 2 * MOST && count_runs(0, 1) > 2 * (size_t)MOST);
}

static void registering_again_returns_the_old_finalizer(void)
{
    GC_finalization_proc call = note;
    void *data = &call, *object = cell_new(NULL, 0);
    GC_register_finalizer(object, note, object, &call, &data);
    CHECK(!call && !data);
    GC_register_finalizer(object, NULL, NULL, &call, &data);
    CHECK(call == note && data == object);
    GC_register_finalizer(runs, note, NULL, NULL, NULL); /* a static address is ignored */
    GC_register_finalizer(runs, NULL, NULL, &call, NULL);
    CHECK(!call);
}

static struct cell *kept[COUNT];

static void links_clear_for_the_dead_alone(void)
{
    void **links = GC_MALLOC_ATOMIC(3 * sizeof *links * COUNT), **moved = links + 2 * (size_t)COUNT;
    for (size_t i = 0; i < 2 * (size_t)COUNT; i++) {
        links[i] = cell_new(NULL, i + 2);
        kept[i / 2] = links[i];
        CHECK(GC_general_register_disappearing_link(&links[i], links[i]) == GC_SUCCESS);
        if (i % 2 == 0) {
            moved[i / 2] = links[i];
            CHECK(GC_move_disappearing_link(&links[i], &moved[i / 2]) == GC_SUCCESS);
        }
    }
    CHECK(GC_general_register_disappearing_link(&links[1], links[1]) == GC_DUPLICATE);
    CHECK(GC_move_disappearing_link(&links[0], &links[2]) == GC_NOT_FOUND);
    collect_and_churn();
    size_t cleared = 0;
    for (size_t i = 0; i < COUNT; i++) {
        CHECK(links[2 * i] && links[2 * i + 1] == kept[i] && kept[i]->stamp == 2 * i + 3);
        cleared += !moved[i];
    }
    CHECK(cleared > MOST && GC_unregister_disappearing_link(&links[1]) == 1);
}

static NOINLINE void drop_holders(void)
{
    for (size_t i = 0; i < COUNT; i++) {
        void **holder = GC_MALLOC_ATOMIC(24);
        *holder = kept[i] = cell_new(NULL, 0);
        GC_general_register_disappearing_link(holder, *holder);
    }
}

static void a_link_dies_with_its_holder(void)
{
    static uintptr_t *reusers[100 * COUNT];
    drop_holders();
    GC_gcollect();
    for (size_t i = 0; i < 100 * (size_t)COUNT; i++)
        *(reusers[i] = GC_MALLOC_ATOMIC(24)) = 1;
    memset(kept, 0, sizeof kept);
    GC_gcollect();
    for (size_t i = 0; i < 100 * (size_t)COUNT; i++)
        CHECK(*reusers[i] == 1);
}

static void count_run(void *object, void *count)
{
    (void)object;
    ++*(size_t *)count;
}

static void a_big_object_can_ignore_itself_too(void)
{
    static size_t count;
    for (size_t i = 0; i < COUNT; i++) {
        void **object = GC_MALLOC(1000 * sizeof *object);
        object[999] = object;
        GC_register_finalizer_ignore_self(object, count_run, &count, NULL, NULL);
    }
    GC_gcollect();
    CHECK(count > MOST);
}

static jmp_buf escape;

static void count_run_and_jump_once(void *object, void *count)
{
    count_run(object, count);
    if (*(size_t *)count == 1)
        longjmp(escape, 1);
}

static NOINLINE void collect_in_a_deep_frame(void)
{
    char frame[4096];
    for (int i = 0; i < 5; i++)
        GC_gcollect();
    GC_reachable_here(frame);
}

static void finalizers_go_on_after_one_jumps_out(void)
{
    static size_t count;
    GC_disable(); /* there is nowhere to jump to yet */
    for (size_t i = 0; i < COUNT; i++)
        GC_register_finalizer(cell_new(NULL, 0), count_run_and_jump_once, &count, NULL, NULL);
    GC_enable();
    if (setjmp(escape) == 0)
        GC_gcollect();
    collect_in_a_deep_frame();
    CHECK(count > MOST);
}

/* A conservative word may hold the address of an object that died long ago. Whichever way made its
 * holder old, the verifier must not take that for a lost object. */
static void words_that_point_at_the_dead_are_harmless(void)
{
    enum { PAST = 64 };
    static uintptr_t hidden[PAST];
    for (size_t i = 0; i < 10 * (size_t)COUNT; i++) {
        kept[0] = GC_MALLOC(16 * (1 + i % 40));
        kept[0]->next = (struct cell *)~hidden[i % PAST];
        kept[0]->stamp = i;
        kept[1] = cell_new(NULL, 0);
        hidden[i % PAST] = ~(uintptr_t)kept[1];
        CHECK(kept[0]->stamp == i);
    }
}

static size_t intact;

static void count_intact(void *object, void *data)
{
    const struct cell *cell = object;
    intact += cell->next->stamp == 7 && ((struct cell *)data)->stamp == 8;
}

static struct cell *finalizable(size_t bytes)
{
    struct cell *cell = GC_MALLOC(bytes);
    cell->next = cell_new(NULL, 7);
    GC_REGISTER_FINALIZER(cell, count_intact, cell_new(NULL, 8), NULL, NULL);
    return cell;
}

static void a_dead_large_object_awaits_its_finalizer(void)
{
    for (int i = 0; i < 20; i++)
        finalizable(MIB / 4);
    churn(16 * MIB);
    collect_and_churn();
    CHECK(intact >= 18);
}

/* Enough for a pause's threads to share the tables. Every other object stays alive. */
static void many_links_and_finalizers_are_each_seen_once(void)
{
    enum { MANY = 60000 };
    static struct cell *volatile alive[MANY / 2];
    void **links = calloc(MANY, sizeof *links);
    CHECK(links);
    for (size_t i = 0; i < MANY; i++) {
        struct cell *cell = links[i] = finalizable(sizeof *cell);
        CHECK(GC_GENERAL_REGISTER_DISAPPEARING_LINK(&links[i], cell) == GC_SUCCESS);
        alive[i / 2] = cell;
    }
    collect_and_churn();
    size_t cleared = 0;
    for (size_t i = 0; i < MANY; i += 2) {
        CHECK(links[i + 1] == alive[i / 2]);
        cleared += !links[i];
    }
    CHECK(cleared > MANY / 2 - 100 && cleared == intact);
}

static struct cell *_Atomic newest;
static atomic_bool enough;

static void *allocate_until_enough(void *unused)
{
    while (!enough)
        newest = cell_new(NULL, 0);
    return unused;
}

static void look_at_newest(GC_EventType event)
{
    for (int i = 0; event == GC_EVENT_RECLAIM_START && i < 4; i++) {
        sched_yield();
        CHECK(GC_is_marked(newest));
    }
}

static void no_live_object_reads_as_dead_while_threads_run_again(void)
{
    pthread_t id;
    newest = cell_new(NULL, 0);
    GC_set_on_collection_event(look_at_newest);
    CHECK(pthread_create(&id, NULL, allocate_until_enough, NULL) == 0);
    for (GC_word end = GC_get_gc_no() + 20; GC_get_gc_no() < end;)
        churn(MIB / 16);
    enough = true;
    CHECK(pthread_join(id, NULL) == 0);
}

MAIN(TEST(a_dead_large_object_awaits_its_finalizer),
     TEST(many_links_and_finalizers_are_each_seen_once),
     TEST(no_live_object_reads_as_dead_while_threads_run_again),
     TEST(words_that_point_at_the_dead_are_harmless), TEST(ordered_finalizers_go_holder_first),
     TEST(ordered_cycles_are_never_finalized), TEST(pointers_to_self_can_be_ignored),
     TEST(unordered_cycles_wait_for_the_program), TEST(registering_again_returns_the_old_finalizer),
     TEST(links_clear_for_the_dead_alone), TEST(a_link_dies_with_its_holder),
     TEST(a_big_object_can_ignore_itself_too), TEST(finalizers_go_on_after_one_jumps_out))
