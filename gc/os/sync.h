/* The clock, threads, and the ways in which they wait for each other. No wait here changes errno,
 * ends early for a signal, or is a cancellation point. */
#ifndef JDI_SYNC_H
#define JDI_SYNC_H

#include <atomic_ops.h>
#include <pthread.h>
#include <semaphore.h>
#include <stdbool.h>
#include <stdint.h>

#define JDI_MICROSECOND UINT64_C(1000)
#define JDI_MILLISECOND UINT64_C(1000000)
#define JDI_SECOND UINT64_C(1000000000)
#define JDI_NEVER UINT64_MAX

/* About what it costs to sleep and be woken, so a longer spin cannot pay. */
#define JDI_SPIN_NS (40 * JDI_MICROSECOND)

uint64_t jdi_now(void); /* monotonic nanoseconds */

/* Starts a named thread with all signals blocked, which does not preempt the thread that wakes
 * it. False when the system refuses. */
bool jdi_thread_start(pthread_t *thread, const char *name, void *(*run)(void *), void *argument);
void jdi_thread_join(pthread_t thread);

/* The calling thread's stack, from its lowest address up to its base. The main thread's may
 * outgrow that; see jdi_stack_floor. */
bool jdi_thread_stack(char **low, char **high);

void jdi_semaphore_wait(sem_t *semaphore, uint64_t spin_ns);
bool jdi_semaphore_try(sem_t *semaphore);
void jdi_condition_wait(pthread_cond_t *condition, pthread_mutex_t *mutex);

/* An event count, all zero at first. A waiter reads it, tests its condition, and waits with what
 * it read; whoever makes the condition true signals afterwards. Async-signal-safe. */
struct jdi_event {
    unsigned count, sleepers; /* atomic */
};

static inline unsigned jdi_event_read(const struct jdi_event *event)
{
    return AO_int_load_acquire(&event->count); /* pairs with the addition in jdi_event_signal */
}

void jdi_event_signal(struct jdi_event *event);

/* False if `deadline` (of jdi_now, or JDI_NEVER) passed first. */
bool jdi_event_wait(struct jdi_event *event, unsigned seen, uint64_t spin_ns, uint64_t deadline);

/* A counter that one thread adds to and any may read. Relaxed: it publishes nothing. */
static inline void jdi_count(AO_t *counter, AO_t amount)
{
    AO_store(counter, AO_load(counter) + amount);
}

#endif
