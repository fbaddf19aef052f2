/* A thread looks for room for a large object while a pause goes on, so the heap may grow in the
 * middle of a walk over it. Here it does, in the walk that puts finalizers in order. */
#define _GNU_SOURCE 1
#include "client.h"

#include <gc/gc_mark.h>
#include <semaphore.h>
#include <stdbool.h>
#include <unistd.h>

enum { COUNT = 200 };

static sem_t held, released;
static _Thread_local volatile bool holds_at_lock;
static bool grew;
static int closed, ended;

static void await(sem_t *semaphore)
{
    while (sem_wait(semaphore) != 0)
        continue;
}

/* Stands in for the C library's. That allocation's first lock is the one of the free blocks. */
int pthread_mutex_lock(pthread_mutex_t *mutex)
{
    if (holds_at_lock) {
        holds_at_lock = false;
        sem_post(&held);
        await(&released);
    }
    return pthread_mutex_timedlock(mutex, &(struct timespec){.tv_sec = time(NULL) + 3600});
}

static void *allocate_much(void *unused)
{
    holds_at_lock = true;
    CHECK(GC_MALLOC(128 * MIB));
    return unused;
}

/* Its objects are dead, so only that walk calls it. */
static struct GC_ms_entry *let_heap_grow(GC_word *object, struct GC_ms_entry *top,
                                         struct GC_ms_entry *limit, GC_word unused)
{
    (void)object;
    (void)limit;
    (void)unused;
    if (!grew) {
        grew = true;
        sem_post(&released);
        while (GC_get_memory_use() < 128 * MIB)
            usleep(100);
    }
    return top;
}

static void count(void *object, void *counter)
{
    (void)object;
    ++*(int *)counter;
}

static NOINLINE void drop_objects(void)
{
    static int unheeded;
    int kind =
        (int)GC_new_kind(GC_new_free_list(), GC_MAKE_PROC(GC_new_proc(let_heap_grow), 0), 0, 1);
    for (size_t i = 0; i < COUNT; i++)
        GC_register_finalizer(GC_generic_malloc(8, kind), count, &unheeded, NULL, NULL);
    churn(MIB);
    for (size_t i = 0; i < COUNT; i++) {
        struct cell *owner = cell_new(cell_new(NULL, 2), 3);
        GC_register_finalizer(owner->next, count, &closed, NULL, NULL);
        GC_register_finalizer(owner, count, &ended, NULL, NULL);
    }
}

static void no_object_is_passed_over(void)
{
    pthread_t id;
    CHECK(sem_init(&held, 0, 0) == 0 && sem_init(&released, 0, 0) == 0);
    GC_set_finalize_on_demand(1);
    GC_disable();
    drop_objects();
    CHECK(pthread_create(&id, NULL, allocate_much, NULL) == 0);
    await(&held);
    GC_enable();
    GC_clear_stack(NULL);
    GC_gcollect();
    GC_invoke_finalizers();
    CHECK(grew && ended > COUNT / 2 && closed == 0);
    CHECK(pthread_join(id, NULL) == 0);
}

MAIN(TEST(no_object_is_passed_over))
