/* Thread records, and the world's list of them. */
#include "mutator/thread.h"

#include <string.h>

#include "mutator/preserving.h"
#include "os/memory.h"

/* Takes a spare record if `thread` is NULL, and else leaves that one. Returns what the caller then
 * has. The swap orders one owner's use before the next one's. */
static jd_thread *trade_spare(struct jdi_world *world, jd_thread *thread)
{
    for (size_t i = 0; i < JDI_SPARE_RECORDS; i++) {
        AO_t spare = AO_load(&world->spares[i]);
        if (!spare != !thread && AO_compare_and_swap_full(&world->spares[i], spare, (AO_t)thread))
            return (jd_thread *)spare;
    }
    return thread;
}

jd_thread *jdi_thread_new(jd_heap *heap, struct jdi_world *world, struct jdi_space *space)
{
    jd_thread *thread = trade_spare(world, NULL);
    if (!thread && !(thread = jdi_map(sizeof *thread)))
        return NULL;
    thread->abi.heap_start = space->start;
    thread->abi.armed = space->armed;
    thread->abi.next_store = thread->stores;
    thread->abi.last_store = &thread->stores[JDI_LISTED_STORES - 1];
    thread->abi.detour = jdi_preserving_detour();
    thread->heap = heap;
    thread->world = world;
    thread->space = space;
    thread->log.supply = &world->logs->supply;
    thread->stacks.current = &thread->stacks.own;
    thread->state = JDI_BLOCKED;
    jdi_thread_poke(thread, true);
    return thread;
}

void jdi_thread_free(jd_thread *thread)
{
    if (!thread)
        return;
    struct jdi_world *world = thread->world;
    JDI_CHECK(!thread->allocator.open); /* so its runs and cursors are zero already */
    jdi_table_free(&thread->changed);
    thread->abi.heap_bytes = 0;
    memset((char *)thread + sizeof thread->abi, 0,
           offsetof(jd_thread, allocator.small) - sizeof thread->abi);
    jdi_unmap(trade_spare(world, thread), sizeof *thread);
}

void jdi_world_free_spares(struct jdi_world *world)
{
    for (size_t i = 0; i < JDI_SPARE_RECORDS; i++)
        jdi_unmap(trade_spare(world, NULL), sizeof(jd_thread));
}

void jdi_world_add(struct jdi_world *world, jd_thread *thread)
{
    thread->abi.heap_bytes = world->barrier_bytes;
    thread->claimed = thread->credit = world->heir->credit;
    world->heir->credit = 0;
    thread->next = world->threads;
    if (thread->next)
        thread->next->previous = thread;
    world->threads = thread;
    jdi_count(&world->thread_count, 1);
}

void jdi_world_remove(struct jdi_world *world, jd_thread *thread)
{
    *(thread->previous ? &thread->previous->next : &world->threads) = thread->next;
    if (thread->next)
        thread->next->previous = thread->previous;
    jdi_count(&world->thread_count, (AO_t)-1);

    if (thread->stacks.current != &thread->stacks.own)
        jdi_fiber_abandon(thread->stacks.current);

    struct jdi_allocator *allocator = &thread->allocator;
    if (thread->log.gray.top) /* however few its entries */
        jdi_thread_weigh(thread, sizeof(struct jdi_section));
    jdi_grays_publish(world->logs, &thread->log);
    jdi_allocator_close(thread->space, allocator, &thread->abi);
    world->heir->allocator.opened_bytes += allocator->opened_bytes;
    world->heir->old_bytes += thread->old_bytes;
    world->heir->finalizers += thread->finalizers;
    world->heir->barrier_calls += thread->barrier_calls - thread->calls_at_pause;
    size_t tied = 0;
    while (allocator->spans) {
        size_t head = allocator->spans;
        tied += (size_t)thread->space->spans[head].blocks * JDI_BLOCK;
        allocator->spans = (unsigned)jdi_span_next(thread->space, head);
        jdi_allocator_add(thread->space, &world->heir->allocator, head);
    }
    /* What its spans leave of its claim on the nursery goes to the next thread to come. */
    world->heir->credit += thread->claimed - JDI_MIN(tied, thread->claimed);
}

void jdi_world_set_barrier(struct jdi_world *world, size_t bytes)
{
    if (bytes == world->barrier_bytes)
        return;
    world->barrier_bytes = bytes;
    for (jd_thread *thread = world->threads; thread; thread = thread->next)
        thread->abi.heap_bytes = bytes;
}

void jdi_thread_weigh(jd_thread *thread, size_t bytes)
{
    struct jdi_world *world = thread->world;
    if (AO_fetch_and_add(&world->nursery_used, bytes) + bytes >= AO_load(&world->nursery_limit))
        jdi_thread_poke(thread, true);
}

uint64_t jdi_stall_begin(jd_thread *thread)
{
    if (thread->stalled || !thread->stacks.own.high) /* no stack: it is not the program's */
        return 0;
    thread->stalled = true;
    return jdi_now();
}

void jdi_stall_end(jd_thread *thread, enum jdi_stall cause, uint64_t begun)
{
    if (!begun)
        return;
    thread->stalled = false;
    jdi_observe_stall(thread->world->observer, cause, begun, jdi_now());
}
