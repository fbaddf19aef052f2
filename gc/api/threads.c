/* Attaching and detaching, leaving and entering, blocking, and fibers. */
#include "api/api.h"

#include <errno.h>
#include <stdlib.h>

#include "collect/idle.h"
#include "collect/pacer.h"
#include "inspect/leaving.h"

/* A system thread. Records that were left are in no list, so it stays short. */
struct host {
    jd_thread *attachments;
    char *stack_low, *stack_high; /* finding them is slow */
    int tid;
};

/* NULL before the thread's first attachment. It is the thread's exit value too, since some systems
 * free a thread's variables before they make that call. */
static _Thread_local struct host *own_host;

static jd_thread *first_attachment(void)
{
    return own_host ? own_host->attachments : NULL;
}

/* Does not look into the record, which may be gone. */
static bool is_own(const jd_thread *thread)
{
    const jd_thread *own = first_attachment();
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
        jdi_error("%s: this jd_thread belongs to another thread, or was detached or left.", call);
    else if (!jdi_thread_running(thread))
        jdi_error("%s: called inside jd_blocking, or after a longjmp out of it without jd_enter.",
                  call);
    else
        return true;
    if (loud)
        jdi_warn("%s", jdi_error_text());
    return false;
}

jd_thread *jdi_attachment(const jd_heap *heap)
{
    jd_thread *thread = first_attachment();
    while (thread && thread->heap != heap)
        thread = thread->next_attachment;
    return thread;
}

static jd_thread *running_attachment(void)
{
    jd_thread *thread = first_attachment();
    while (thread && !jdi_thread_running(thread))
        thread = thread->next_attachment;
    return thread;
}

void *jdi_outside_heaps(void *(*call)(void *), void *argument)
{
    return jdi_blocking(running_attachment(), call, argument);
}

/* The caller's, brought up to date. NULL, with a message that names `call`, on failure. */
static struct host *describe_host(const char *call)
{
    if (!own_host && (own_host = calloc(1, sizeof *own_host)) && !jdi_set_exit_value(own_host)) {
        free(own_host);
        own_host = NULL;
    }
    char *low, *high;
    if (!own_host || !jdi_thread_stack(&low, &high)) {
        jdi_error("%s: the system refused memory, or would not say where the thread's stack is.",
                  call);
        return NULL;
    }
    own_host->stack_low = low;
    own_host->stack_high = high;
    own_host->tid = jdi_thread_id();
    return own_host;
}

/* Before it runs, since a pause that has to wait for it reads these. */
static void name_host(const struct host *host, jd_thread *thread)
{
    if (thread->tid != host->tid)
        jdi_observe_thread(thread->heap->observer);
    thread->id = pthread_self();
    thread->tid = host->tid;
}

/* No pause can be looking at the rest of the record. */
static void adopt(struct host *host, jd_thread *thread)
{
    thread->stacks.own.low = host->stack_low;
    thread->stacks.own.high = host->stack_high;
    thread->next_attachment = host->attachments;
    host->attachments = thread;
}

static void disown(struct host *host, const jd_thread *thread)
{
    JDI_CHECK(host);
    jd_thread **link = &host->attachments;
    while (*link != thread)
        link = &(*link)->next_attachment;
    *link = thread->next_attachment;
}

static void block_without_roots(jd_thread *thread)
{
    thread->stacks.frame.low = NULL;
    jdi_thread_block(thread);
}

static void *remove_record(void *argument)
{
    jd_thread *thread = argument;
    struct jdi_world *world = thread->world;
    pthread_mutex_lock(&world->lock);
    jdi_handles_give_back(thread);
    jdi_idle_note_activity(thread->heap, false);
    jdi_pacer_note_detach(thread);
    jdi_world_remove(world, thread);
    jdi_thread_free(thread); /* after the lock, the heap may be destroyed */
    pthread_mutex_unlock(&world->lock);
    return NULL;
}

void jdi_detach(jd_thread *thread)
{
    if (jdi_thread_running(thread))
        block_without_roots(thread);
    disown(own_host, thread);
    remove_record(thread);
}

/* Atomic: a list of records whose threads could not wait for a pause as they ended. */
static AO_t abandoned;

static void abandon(jd_thread *thread)
{
    disown(own_host, thread);
    block_without_roots(thread);
    do /* the release pairs with the acquire in jdi_detach_abandoned */
        thread->next_attachment = (jd_thread *)AO_load(&abandoned);
    while (!AO_compare_and_swap_release(&abandoned, (AO_t)thread->next_attachment, (AO_t)thread));
}

void jdi_detach_abandoned(void)
{
    static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* so that only one takes from it */
    if (JDI_EXIT_MAY_WAIT)
        return;
    pthread_mutex_lock(&lock);
    for (jd_thread *thread; (thread = (jd_thread *)AO_load_acquire(&abandoned));) {
        if (AO_compare_and_swap(&abandoned, (AO_t)thread, (AO_t)thread->next_attachment))
            remove_record(thread);
    }
    pthread_mutex_unlock(&lock);
}

/* One that ends inside jd_blocking or on a fiber must wait: a pause may be reading its stack. */
static void at_thread_exit(void *value)
{
    struct host *host = own_host = value;
    jd_thread *running = JDI_EXIT_MAY_WAIT ? NULL : running_attachment();
    if (running && running->stacks.current == &running->stacks.own)
        abandon(running);
    while (host->attachments)
        jdi_detach(running_attachment() ? running_attachment() : host->attachments);
    free(host);
    own_host = NULL;
}

bool jdi_threads_init(void)
{
    static bool done;
    return done || (done = jdi_on_thread_exit(at_thread_exit));
}

jd_thread *jdi_attach(jd_heap *heap, void *client)
{
    struct host *host = describe_host("jd_thread_attach");
    jd_thread *thread = host ? jdi_thread_new(heap, heap->world, heap->space) : NULL;
    if (!thread) {
        if (host)
            jdi_error("jd_thread_attach: the system refused memory.");
        return NULL;
    }
    name_host(host, thread);
    adopt(host, thread);
    thread->client = client;
    thread->stacks.own.running = true;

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
            ? "this thread runs in another heap; attach after jd_leave, or inside jd_blocking"
        : !jdi_heap_exists(heap) ? "that is not a heap, or it was destroyed"
                                 : NULL;
    if (obstacle) {
        jdi_error("jd_thread_attach: %s.", obstacle);
        return NULL;
    }
    jdi_detach_abandoned();
    jd_thread *thread = jdi_attach(heap, NULL);
    /* Threads that only store and detach fill the nursery with their logs. */
    if (thread && AO_load(&heap->world->nursery_used) >= AO_load(&heap->world->nursery_limit))
        jdi_safepoint(thread);
    return thread;
}

/* Takes a record that was left, before any other thread does. Pairs with the release in jd_leave.
 */
static bool claim(jd_thread *thread)
{
    return AO_compare_and_swap_acquire(&thread->vacant, true, false);
}

void jd_thread_detach(jd_thread *thread)
{
    if (thread && !is_own(thread) && jdi_outside_heaps(jdi_find_record, thread) && claim(thread)) {
        jdi_outside_heaps(remove_record, thread);
    } else if (thread && jdi_thread_usable(thread, "jd_thread_detach", true)) {
        jdi_detach(thread);
    }
}

int jd_leave(jd_thread *thread)
{
    struct host *host = own_host;
    bool is_latest = thread && host && host->attachments == thread && jdi_thread_running(thread);
    if (!is_latest && !jdi_thread_usable(thread, "jd_leave", false))
        return -1;
    if (thread->stacks.current != &thread->stacks.own)
        return jdi_error("jd_leave: the thread runs on a fiber; use jd_blocking there.");
    if (JDI_UNLIKELY(thread->heap->verify)) {
        jdi_stack_wipe();
        jdi_verify_leaving(thread, __builtin_return_address(0));
    }
    jdi_idle_note_activity(thread->heap, false);
    disown(host, thread);
    block_without_roots(thread);
    AO_store_release(&thread->vacant, true);
    return 0;
}

/* For some threads the end of a wait is the only safepoint at which they can meet the pacer. */
static void pace_if_poked(jd_thread *thread)
{
    if (JDI_UNLIKELY(jdi_thread_polled(thread))) {
        int saved = errno;
        jdi_safepoint(thread);
        errno = saved;
    }
}

/* For a caller that has attachments. `depth` is where its stack stands: a jump out of jd_blocking
 * lands above what that recorded. */
static const char *obstacle_to_entering(const jd_thread *thread, const char *depth)
{
    const jd_thread *running = running_attachment(), *same_heap = jdi_attachment(thread->heap);
    if (running)
        return running == thread ? "the caller has entered already"
                                 : "the caller runs in a heap; call jd_leave first";
    if (same_heap != thread)
        return same_heap ? "the caller has another jd_thread of this heap" : NULL;
    return (uintptr_t)depth < (uintptr_t)thread->stacks.frame.low
               ? "inside jd_blocking, use jd_unblocked; after a jump out of it, enter in the "
                 "function where that landed"
               : NULL;
}

int jd_enter(jd_thread *thread)
{
    if (!thread)
        return jdi_error("jd_enter: the thread is NULL.");
    struct host *host = own_host;
    if (JDI_UNLIKELY(!host || !host->stack_high) && !(host = describe_host("jd_enter")))
        return -1;
    const char *obstacle =
        host->attachments ? obstacle_to_entering(thread, __builtin_frame_address(0)) : NULL;
    if (obstacle)
        return jdi_error("jd_enter: %s.", obstacle);
    bool jumped = host->attachments && is_own(thread);
    if (!jumped && !claim(thread))
        return jdi_error("jd_enter: another thread has this jd_thread, and has not left it.");
    name_host(host, thread);
    jdi_thread_unblock(thread);
    thread->stacks.result = NULL;
    if (!jumped)
        adopt(host, thread);
    pace_if_poked(thread);
    return 0;
}

void jd_abi_safepoint(jd_thread *thread)
{
    if (jdi_thread_running(thread))
        jdi_safepoint(thread);
}

void *jd_blocking(jd_thread *thread, void *(*call)(void *), void *argument)
{
    if (!thread || !jdi_thread_running(thread) || !jdi_thread_usable(thread, "jd_blocking", true))
        return call(argument);
    jdi_idle_note_activity(thread->heap, false);
    void *result = jdi_blocking(thread, call, argument);
    pace_if_poked(thread);
    return result;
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
    jd_thread *resumer = jdi_fiber_switch(
        thread->heap->fibers, thread, target ? target : &thread->stacks.own, transfer, argument);
    if (resumer)
        return resumer;
    jdi_error("jd_fiber_switch: the target is running already.");
    return NULL;
}
