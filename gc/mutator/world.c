/* Stopping and resuming the threads of a heap. tests/models/ has a model of this handshake.
 *
 * [handshake]: the leader sets `stopping`, fences, and reads each state. A thread sets its state to
 * RUNNING, fences, and reads `stopping`. So either the leader waits for the thread, or the thread
 * sees the pause and touches nothing. The same fences order a thread's clearing of its poke
 * against the leader's setting it, and a thread's stopping against its signal to the leader.
 *
 * [progress]: the leader sets parked threads RUNNING itself, so the next pause has to wait until
 * each has run on to another safepoint. Pauses in quick succession starve nobody. */
#include "mutator/thread.h"

#include <errno.h>

#include "mutator/log.h"
#include "os/sanitizer.h"

#define WARN_AFTER (5 * JDI_SECOND)

/* A program built with ThreadSanitizer cannot see the atomics of a library that is not. */
static void tell_sanitizer(void (*edge)(void *), void *address)
{
    if (edge)
        edge(address);
}

static void hold_signals(const jd_thread *thread, bool held)
{
    if (thread->world->hold_signals)
        thread->world->hold_signals(held);
}

static bool stopping_after_fence(const jd_thread *thread)
{
    const struct jdi_world *world = thread->world;
    AO_nop_full();
    JDI_DELICATE();
    /* Acquire: pairs with the release in jdi_world_resume. */
    return AO_load_acquire(&world->stopping) & ~thread->ignored_stops;
}

static void stop_running(jd_thread *thread, enum jdi_thread_state state)
{
    tell_sanitizer(__tsan_release, &thread->state);
    AO_store_release(&thread->state, state); /* pairs with the acquire in await_stop */
    if (stopping_after_fence(thread))
        jdi_event_signal(&thread->world->arrived);
}

static bool try_running(jd_thread *thread)
{
    jdi_thread_poke(thread, false);
    AO_store_release(&thread->state, JDI_RUNNING);
    return !stopping_after_fence(thread);
}

/* The thread's stacks are recorded. Returns once it may run. Only one that the pause has taken off
 * a CPU spins.
 *
 * A helper may be set RUNNING before it has left the team's last meeting. If the next pause could
 * interrupt it there, it would join that team too, from the handler. A poll is guarded against
 * interrupts, but the end of a blocking call need not be, as in a fork handler. */
static void park(jd_thread *thread, bool polled)
{
    struct jdi_world *world = thread->world;
    hold_signals(thread, true);
    stop_running(thread, JDI_PARKED);
    for (;;) {
        unsigned seen = jdi_event_read(&world->called);
        if (AO_load_acquire(&thread->state) == JDI_RUNNING) { /* [progress] */
            jdi_thread_poke(thread, false);
            if (stopping_after_fence(thread))
                jdi_thread_poke(thread, true);
            break;
        }
        if (AO_load_acquire(&world->stopping) & ~thread->ignored_stops) {
            if (polled || !world->interrupt)
                world->help(world->context);
            jdi_event_wait(&world->called, seen, polled ? AO_load(&world->spin_ns) : 0, JDI_NEVER);
        } else if (try_running(thread)) {
            break;
        } else {
            stop_running(thread, JDI_PARKED);
        }
    }
    hold_signals(thread, false);
}

void jdi_thread_block(jd_thread *thread)
{
    jdi_log_stores(thread);
    thread->blocked_poked = jdi_thread_polled(thread);
    jdi_thread_poke(thread, true); /* so that the inline paths find the misuse */
    stop_running(thread, JDI_BLOCKED);
}

void jdi_thread_unblock(jd_thread *thread)
{
    if (!try_running(thread)) {
        uint64_t begun = jdi_stall_begin(thread);
        park(thread, false);
        jdi_stall_end(thread, JDI_STALL_PAUSE, begun);
    }
    if (thread->blocked_poked)
        jdi_thread_poke(thread, true);
    tell_sanitizer(__tsan_acquire, &thread->world->stopping);
}

static void park_recorded(void *argument)
{
    jd_thread *thread = argument;
    uint64_t begun = jdi_stall_begin(thread);
    jdi_log_stores(thread);
    if (AO_load(&thread->world->stopping) == true) /* a pause, whose leader this spares */
        jdi_allocator_close(thread->space, &thread->allocator, &thread->abi);
    park(thread, true);
    jdi_stall_end(thread, JDI_STALL_PAUSE, begun);
    tell_sanitizer(__tsan_acquire, &thread->world->stopping);
}

void jdi_thread_poll(jd_thread *thread)
{
    jdi_thread_poke(thread, false);
    if (stopping_after_fence(thread))
        jdi_stacks_record(&thread->stacks, park_recorded, thread);
}

/* It lies in the recorded part of the stack, which makes roots of `argument` and `result`. */
struct blocking_call {
    jd_thread *thread;
    void *(*call)(void *);
    void *argument, *result;
};

static void call_blocked(void *argument)
{
    struct blocking_call *blocking = argument;
    jdi_thread_block(blocking->thread);
    blocking->result = blocking->call(blocking->argument);
    int saved = errno;
    jdi_thread_unblock(blocking->thread);
    blocking->thread->stacks.result = NULL;
    errno = saved;
}

void *jdi_blocking(jd_thread *thread, void *(*call)(void *), void *argument)
{
    if (!thread || !jdi_thread_running(thread))
        return call(argument);
    struct blocking_call blocking = {thread, call, argument, NULL};
    hold_signals(thread, true);
    jdi_stacks_record(&thread->stacks, call_blocked, &blocking);
    hold_signals(thread, false);
    return blocking.result;
}

void *jdi_unblocked(jd_thread *thread, void *(*call)(void *), void *argument)
{
    struct jdi_frame blocked_at = thread->stacks.frame;
    jdi_thread_unblock(thread);
    void *result = call(argument);
    thread->stacks.result = result;
    thread->stacks.frame = blocked_at;
    jdi_thread_block(thread);
    return result;
}

static void *lock_mutex(void *mutex)
{
    pthread_mutex_lock(mutex);
    return NULL;
}

void jdi_world_lock(jd_thread *thread)
{
    if (pthread_mutex_trylock(&thread->world->lock) == 0)
        return;
    AO_store(&thread->queued, true);
    jdi_blocking(thread, lock_mutex, &thread->world->lock);
    AO_store(&thread->queued, false);
}

static void warn_about(jd_thread *thread)
{
    char name[JDI_THREAD_NAME_BYTES];
    jdi_thread_name(thread->id, name);
    if (!thread->warned)
        jdi_warn("thread %d (\"%s\") has kept a pause waiting for 5 seconds. Does it wait outside "
                 "jd_blocking, or loop without jd_safepoint?",
                 thread->tid, name);
    thread->warned = true;
}

static bool await_stop(jd_thread *thread, uint64_t deadline, bool patient)
{
    struct jdi_world *world = thread->world;
    for (;;) {
        unsigned seen = jdi_event_read(&world->arrived);
        if (AO_load_acquire(&thread->state) != JDI_RUNNING)
            break;
        if (jdi_event_wait(&world->arrived, seen, AO_load(&world->spin_ns) / 4, deadline))
            continue;
        if (!patient)
            return false;
        warn_about(thread);
        deadline = JDI_NEVER;
    }
    tell_sanitizer(__tsan_acquire, &thread->state);
    return true;
}

unsigned jdi_world_stop(struct jdi_world *world, jd_thread *self, uint64_t patience)
{
    unsigned running = 1;
    if (self)
        jdi_log_stores(self);
    world->queued_threads = 0;
    AO_store(&world->stopping, true);
    AO_nop_full();
    for (jd_thread *thread = world->threads; thread; thread = thread->next) {
        if (thread == self || !jdi_thread_running(thread)) {
            world->queued_threads += AO_load(&thread->queued);
            continue;
        }
        running++;
        jdi_thread_poke(thread, true);
        if (world->interrupt)
            world->interrupt(thread);
    }
    AO_store(&world->spin_ns, running <= world->cpus ? 2 * JDI_SPIN_NS : 0);

    bool patient = patience == JDI_NEVER;
    uint64_t deadline = jdi_now() + (patient ? WARN_AFTER : patience);
    for (jd_thread *thread = world->threads; thread; thread = thread->next) {
        if (thread != self && !await_stop(thread, deadline, patient)) {
            jdi_world_resume(world);
            return 0;
        }
    }
    return running;
}

void jdi_world_resume(struct jdi_world *world)
{
    tell_sanitizer(__tsan_release, &world->stopping);
    AO_store_release(&world->stopping, false);
    for (jd_thread *thread = world->threads; thread; thread = thread->next) {
        JDI_DELICATE();
        if (AO_load(&thread->state) == JDI_PARKED)
            AO_compare_and_swap_release(&thread->state, JDI_PARKED, JDI_RUNNING);
    }
    jdi_event_signal(&world->called);
}
