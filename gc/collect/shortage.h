/* What happens when the heap has no room for a request.
 *
 * [refusal]: a request is refused only by the end of a whole cycle that began after it, and that
 * left no room for it. While one waits, all who need new room wait behind it, so that they cannot
 * take what its cycle frees. The job that ends a cycle serves them in order, and only those whom it
 * could not serve ask for another. */
#ifndef JDI_SHORTAGE_H
#define JDI_SHORTAGE_H

#include "collect/heap.h"
#include "os/sync.h"

struct jdi_need {
    jd_thread *thread;
    jd_kind kind;
    unsigned size_class;
    size_t bytes, blocks;

    /* While it waits; under the lock. */
    size_t head;  /* blocks that were taken for it */
    size_t cycle; /* the first that may refuse it */
    AO_t answer;  /* atomic */
    struct jdi_need *next;
};

struct jdi_shortage {
    pthread_mutex_t lock; /* taken before the space's; guards the rest */
    struct jdi_need *first;
    AO_t waiting; /* their number; may be read without the lock */
    jd_exhausted_fn *exhausted;
    void *exhausted_data;
};

static inline bool jdi_shortage_waiting(const struct jdi_shortage *shortage)
{
    return AO_load(&shortage->waiting);
}

/* Collects until `try_room` succeeds or blocks are taken for the need, and returns the first block.
 * 0 is a refusal, with jd_last_error set. */
size_t jdi_shortage_await(struct jdi_need *need, size_t (*try_room)(struct jdi_need *));

/* From the job that ends cycle `number`, before it says so. */
void jdi_shortage_serve(jd_heap *heap, size_t number);

void jdi_shortage_after_fork(struct jdi_shortage *shortage);

#endif
