/* A set of gray stacks that steal from each other. Each lane has a private stack and a stealable
 * buffer; the distribute queue takes whole sections from anyone.
 *
 * [offered]: `offers` counts the non-empty buffers and the queued sections. It changes under the
 * lock of the buffer or queue, so when no lane is in use, 0 means that no entry exists. */
#ifndef JDI_GRAY_H
#define JDI_GRAY_H

#include "observe/observer.h"
#include "os/check.h"
#include "os/sync.h"
#include "workers/stack.h"

enum { JDI_BUFFER_ENTRIES = 256 };

struct jdi_lane {
    struct jdi_stack stack;       /* its owner's alone */
    AO_t taken_from_self, stolen; /* entries; written by the owner */

    _Alignas(JDI_CACHE_LINE) pthread_mutex_t lock; /* guards the buffer */
    AO_t buffered;                                 /* may be read without the lock, as a hint */
    uintptr_t buffer[JDI_BUFFER_ENTRIES];          /* oldest first */
};

struct jdi_grays {
    struct jdi_lane *lanes;
    unsigned lane_count;
    struct jdi_observer *observer;                 /* may be NULL */
    bool (*check)(void *context, uintptr_t entry); /* may be NULL */
    void *context;
    struct jdi_supply supply;

    _Alignas(JDI_CACHE_LINE) AO_t offers;
    pthread_mutex_t lock; /* guards the queue */
    struct jdi_section *queue;
    AO_t queued; /* sections; may be read without the lock, as a hint */
};

/* `grays` starts zeroed, and can be destroyed even if this fails. */
bool jdi_grays_init(struct jdi_grays *grays, unsigned lanes);
void jdi_grays_destroy(struct jdi_grays *grays);

static inline bool jdi_grays_on_offer(const struct jdi_grays *grays)
{
    return AO_load(&grays->offers) > 0; /* relaxed: taking an offer goes through its lock */
}

/* Moves a whole stack, whose sections are from this set's supply, to the distribute queue.
 * Allocates nothing. False if it was empty. */
bool jdi_grays_publish(struct jdi_grays *grays, struct jdi_stack *stack);

/* Refills the lane's buffer if that has run empty. True if it offered something. */
bool jdi_lane_share(struct jdi_grays *grays, struct jdi_lane *lane);

/* True if the lane's stack has entries, if need be from its own buffer, another's, or the queue. */
bool jdi_lane_fill(struct jdi_grays *grays, struct jdi_lane *lane);

#endif
