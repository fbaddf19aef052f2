/* Thread records, and the world's list of them. */
#include "mutator/thread.h"

#include "os/memory.h"

jd_thread *jdi_thread_new(jd_heap *heap, struct jdi_world *world, struct jdi_space *space)
{
    jd_thread *thread = jdi_map(sizeof *thread);
    if (!thread)
        return NULL;
    thread->abi.heap_start = space->start;
    thread->abi.heap_bytes = space->bytes;
    thread->abi.armed = space->armed;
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
    jdi_unmap(thread, sizeof *thread);
}

void jdi_world_add(struct jdi_world *world, jd_thread *thread)
{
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

    struct jdi_allocator *allocator = &thread->allocator;
    jdi_grays_publish(world->logs, &thread->log);
    jdi_allocator_close(thread->space, allocator, &thread->abi);
    world->orphan_bytes += allocator->opened_bytes;
    /* Nobody can use the rest of its spans before a pause, so they bring that nearer. */
    AO_fetch_and_add(&world->nursery_used, allocator->span_count * JDI_BLOCK);
    while (allocator->spans) {
        unsigned head = allocator->spans;
        allocator->spans = AO_int_load(&thread->space->spans[head].next);
        jdi_span_link(thread->space, &world->orphan_spans, head);
    }
}
