/* The life of a span: taken for allocation, settled by a pause, swept, and freed. */
#ifndef JDI_SPAN_H
#define JDI_SPAN_H

#include "heap/space.h"

/* The length of a span for objects of this class; `bytes` counts only for a large one. */
size_t jdi_span_blocks(const struct jdi_space *space, unsigned size_class, size_t bytes);

/* A span with free cells that is already in use or ready, without a lock; else 0. */
size_t jdi_span_reuse(struct jdi_space *space, jd_kind kind, unsigned size_class);

/* One made from free blocks; 0 if there are none. */
size_t jdi_span_new(struct jdi_space *space, jd_kind kind, unsigned size_class);

/* A large object comes in three steps. Taking and preparing may be slow, and run beside pauses,
 * which do not see the blocks yet. Publishing is quick, and runs between two safepoints. An object
 * with references is born old, so that no pause has to scan all of it. */
size_t jdi_large_take(struct jdi_space *space, jd_kind kind, size_t bytes);
void jdi_large_publish(struct jdi_space *space, size_t head, jd_kind kind, size_t bytes);

/* It must be in no list, and if it is old, no cycle may be under way. */
void jdi_large_free(struct jdi_space *space, size_t head);

/* Has it enough free cells, by its last count, to be allocated in again? */
bool jdi_span_reusable(const struct jdi_space *space, jdi_block block);

/* Hands a span, which the caller owns, to a list that only the caller uses. */
static inline void jdi_span_link(struct jdi_space *space, unsigned *list, size_t head)
{
    AO_int_store(&space->spans[head].next, *list);
    *list = (unsigned)head;
}

/* In a pause: arms the slots of a span again, some of whose log entries were lost. */
void jdi_span_rearm(struct jdi_space *space, size_t head);

/* In a pause, first: frees the spans that have been ready since the previous one. */
void jdi_spans_free_ready(struct jdi_space *space);

/* In a pause, in place of the young trace: marks every young object. */
void jdi_spans_promote_all(struct jdi_space *space);

/* In a pause, after the young trace: ends the youth of a list of spans that allocators took. What
 * is not marked becomes free. Returns the bytes that became old. */
size_t jdi_spans_settle(struct jdi_space *space, unsigned list);

/* In the pause that ends marking, last: no span is handed out again until it is swept. */
void jdi_spans_begin_sweep(struct jdi_space *space);

/* Sweeps the spans that start in these blocks. Returns the bytes that died. */
size_t jdi_spans_sweep(struct jdi_space *space, size_t first, size_t end);

#endif
