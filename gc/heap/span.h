/* The life of a span: taken for allocation, swept by a pause while it is young, swept by each
 * cycle once it has old objects, and freed. */
#ifndef JDI_SPAN_H
#define JDI_SPAN_H

#include "heap/blocks.h"

/* A span of old objects that has free cells, without a lock; else 0. */
size_t jdi_span_reuse(struct jdi_space *space, jd_kind kind, unsigned size_class);
bool jdi_span_can_reuse(const struct jdi_space *space, jd_kind kind, unsigned size_class);

/* Makes an empty span of blocks that the caller has taken. */
void jdi_span_begin(struct jdi_space *space, size_t head, jd_kind kind, unsigned size_class);

/* A large object with references should be born old, so that no pause has to scan all of it. */
static inline bool jdi_born_old(const struct jdi_space *space, jd_kind kind, size_t bytes)
{
    return bytes > JDI_YOUNG_MAX && space->kinds.of[kind].layout != JDI_NO_REFERENCES;
}

/* Blocks that the caller has taken become a large object in two steps. Clearing may be slow, and
 * runs beside pauses, which do not see the blocks yet. Publishing runs between two safepoints. */
void jdi_large_clear(struct jdi_space *space, size_t head, size_t blocks, jd_kind kind);
void jdi_large_publish(struct jdi_space *space, size_t head, size_t blocks, jd_kind kind, bool old);

/* Likewise, a large object of `blocks` gains `more`. The first step takes and clears them, and is
 * false if they are not free. Only the second, which is for a pause, ties them to the object: a
 * fork's child may never take it. Cancelling takes the second's place. */
bool jdi_large_prepare_extension(struct jdi_space *space, size_t head, size_t blocks, size_t more);
void jdi_large_extend(struct jdi_space *space, size_t head, size_t more);
void jdi_large_cancel_extension(struct jdi_space *space, size_t head, size_t more);

/* It must be in no list, and if it is old, no cycle may have it to mark or to sweep. */
void jdi_large_free(struct jdi_space *space, size_t head);

/* Has it enough free cells, by its last count, to be allocated in again? */
bool jdi_span_reusable(const struct jdi_space *space, jdi_block block);

/* Hands a span, which the caller owns, to a list that only the caller uses. */
static inline void jdi_span_link(struct jdi_space *space, unsigned *list, size_t head)
{
    AO_int_store(&space->spans[head].next, *list);
    *list = (unsigned)head;
}

static inline size_t jdi_span_next(const struct jdi_space *space, size_t head)
{
    return AO_int_load(&space->spans[head].next);
}

/* In a pause: arms the slots of a span again, some of whose log entries were lost. */
void jdi_span_rearm(struct jdi_space *space, size_t head);

/* In a pause, in place of the young trace: marks every young object in a list of spans. */
void jdi_spans_promote(struct jdi_space *space, size_t list);

struct jdi_survivors {
    size_t bytes;
    size_t early_bytes; /* of those, in the half of the spans that was taken first */
};

/* In a pause, after the young trace: ends the youth of a list of `count` spans that an allocator
 * took, latest first. What is not marked becomes free. */
struct jdi_survivors jdi_spans_sweep_young(struct jdi_space *space, size_t list, size_t count);

/* In the pause that ends marking, last: no span is handed out again until it is swept. */
void jdi_spans_begin_sweep(struct jdi_space *space);

struct jdi_swept {
    size_t died_bytes;
    size_t newborn_bytes;  /* kept, in objects that were born old while it marked */
    size_t stranded_bytes; /* in spans that are kept, and neither live nor on offer */
};

/* Sweeps the spans that start in these blocks. */
struct jdi_swept jdi_spans_sweep(struct jdi_space *space, size_t first, size_t end);

#endif
