/* Attaching, detaching, blocking and fibers. */
#include "api/api.h"

#include "collect/idle.h"
#include "collect/pacer.h"

static _Thread_local jd_thread *attachments;
static pthread_key_t exit_key;

/* Does not look into the record, which may be gone. */
static bool is_own(const jd_thread *thread)
{
    const jd_thread *own = attachments;
    while (own && own != thread)
        own = own->next_attachment;
    return own;
}

bool jdi_given(const void *argument, const char *call, const char *name, bool loud)
{
    if (argument)
        return true;
    jdi_error("%s: the %s is NULL.", call, name);
    if (loud)
        jdi_warn("%s", jdi_error_text());
    return false;
}

bool jdi_thread_usable(const jd_thread *thread, const char *call, bool loud)
{
    if (!thread)
        return jdi_given(thread, call, "thread", loud);
    if (!is_own(thread))
        jdi_error("%s: this jd_thread belongs to another thread, or was detached.", call);
    else if (!jdi_thread_running(thread))
        jdi_error("%s: called inside jd_blocking, or after a longjmp out of it.", call);
    else
        return true;
    if (loud)
        jdi_warn("%s", jdi_error_text());
    return false;
}

jd_thread *jdi_attachment(const jd_heap *heap)
{
    jd_thread *thread = attachments;
    while (thread && thread->heap != heap)
        thread = thread->next_attachment;
    return thread;
}

static jd_thread *running_attachment(void)
{
    jd_thread *thread = attachments;
    while (thread && !jdi_thread_running(thread))
        thread = thread->next_attachment;
    return thread;
}

void *jdi_outside_heaps(void *(*call)(void *), void *argument)
{
    return jdi_blocking(running_attachment(), call, argument);
}

void jdi_detach(jd_thread *thread)
{
    jd_thread **link = &attachments;
    while (*link != thread)
        link = &(*link)->next_attachment;

    if (jdi_thread_running(thread)) {
        thread->stacks.frame.low = NULL; /* it has no roots any more */
        jdi_thread_block(thread);
    }
    pthread_mutex_lock(&thread->world->lock);
    jdi_handles_give_back(thread);
    jdi_idle_note_activity(thread->heap, false);
    jdi_world_remove(thread->world, thread);
    pthread_mutex_unlock(&thread->world->lock);
    *link = thread->next_attachment;
    pthread_setspecific(exit_key, attachments);
    jdi_thread_free(thread);
}

/* The key's value is the list of attachments, since some systems free a thread's variables before
 * its keys. Its low bit says that the first round is over: that one is left to the program's own
 * destructors, which may still use the heap. */
static void at_thread_exit(void *value)
{
    bool first_round = !((uintptr_t)value & 1);
    attachments = (jd_thread *)((uintptr_t)value & ~(uintptr_t)1);
    if (first_round)
        pthread_setspecific(exit_key, (void *)((uintptr_t)value | 1));
    else
        while (attachments)
            jdi_detach(running_attachment() ? running_attachment() : attachments);
}

bool jdi_threads_init(void)
{
    static bool created;
    return created || (created = pthread_key_create(&exit_key, at_thread_exit) == 0);
}

jd_thread *jdi_attach(jd_heap *heap, void *client)
{
    jd_thread *thread = jdi_thread_new(heap, heap->world, heap->space);
    if (!thread || !jdi_thread_stack(&thread->stacks.own.low, &thread->stacks.own.high) ||
        pthread_setspecific(exit_key, thread) != 0) {
        jdi_thread_free(thread);
        jdi_error("jd_thread_attach: the system refused memory, or would not say where the "
                  "thread's stack is.");
        return NULL;
    }
    thread->id = pthread_self();
    thread->tid = jdi_thread_id();
    thread->client = client;
    thread->stacks.own.running = true;
    thread->next_attachment = attachments;
    attachments = thread;
    jdi_observe_thread(heap->observer);

    pthread_mutex_lock(&heap->world->lock);
    jdi_world_add(heap->world, thread);
    jdi_thread_unblock(thread);
    pthread_mutex_unlock(&heap->world->lock);
    return thread;
}

jd_thread *jd_thread_attach(jd_heap *heap)
{
    const char *obstacle =
        !heap                  ? "the heap is NULL"
        : jdi_attachment(heap) ? "this thread is already attached to the heap"
        : running_attachment()
            ? "this thread runs in another heap; attach from inside that one's jd_blocking"
        : !jdi_heap_exists(heap) ? "that is not a heap, or it was destroyed"
                                 : NULL;
    if (!obstacle)
        return jdi_attach(heap, NULL);
    jdi_error("jd_thread_attach: %s.", obstacle);
    return NULL;
}

void jd_thread_detach(jd_thread *thread)
{
    if (thread && jdi_thread_usable(thread, "jd_thread_detach", true))
        jdi_detach(thread);
}

void jd_abi_safepoint(jd_thread *thread)
{
    if (jdi_thread_running(thread))
        jdi_safepoint(thread);
}

void *jd_blocking(jd_thread *thread, void *(*call)(void *), void *argument)
{
    if (thread && jdi_thread_running(thread)) {
        if (!jdi_thread_usable(thread, "jd_blocking", true))
            return call(argument);
        jdi_idle_note_activity(thread->heap, false);
    }
    return jdi_blocking(thread, call, argument);
}

void *jd_unblocked(jd_thread *thread, void *(*call)(void *), void *argument)
{
    if (jdi_thread_running(thread))
        return call(argument);
    if (running_attachment() || !is_own(thread))
        jdi_die("jd_unblocked: the caller runs in another heap, or does not own this jd_thread");
    return jdi_unblocked(thread, call, argument);
}

jd_fiber *jd_fiber_new(jd_thread *thread, void *stack, size_t bytes)
{
    if (!jdi_thread_usable(thread, "jd_fiber_new", false))
        return NULL;
    bool valid = stack && bytes > 0 && bytes <= UINTPTR_MAX - (uintptr_t)stack;
    jd_fiber *fiber = valid ? jdi_fiber_new(thread->heap->fibers, stack, bytes) : NULL;
    if (!fiber)
        jdi_error("jd_fiber_new: %s.",
                  valid ? "the system refused memory" : "the stack is NULL, empty or too long");
    return fiber;
}

void jd_fiber_free(jd_thread *thread, jd_fiber *fiber)
{
    if (!fiber || !jdi_thread_usable(thread, "jd_fiber_free", true))
        return;
    if (fiber->running)
        jdi_die("jd_fiber_free: the fiber is running");
    jdi_fiber_free(thread->heap->fibers, fiber);
}

jd_thread *jd_fiber_switch(jd_thread *thread, jd_fiber *target, void (*transfer)(void *),
                           void *argument)
{
    if (!jdi_thread_usable(thread, "jd_fiber_switch", false))
        return NULL;
    jd_thread *host = jdi_fiber_switch(thread->heap->fibers, thread,
                                       target ? target : &thread->stacks.own, transfer, argument);
    if (host)
        return host;
    jdi_error("jd_fiber_switch: the target is running already.");
    return NULL;
}
