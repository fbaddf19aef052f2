/* The marking loop. Popped objects wait in a short queue while their memory is prefetched. Small
 * JD_REFS and JD_CONSERVATIVE objects are scanned here, with the stack's top in a register; the
 * rest go to scan.c. */
#include "collect/heap.h"

enum {
    QUEUE = 16,      /* entries in flight: enough to cover a miss to memory */
    ENTRY_COST = 32, /* the budget is in bytes scanned; an entry counts as this many more */
    SLOW_COST = 128,
};
#define ADDRESS_BITS (UINTPTR_MAX >> 8) /* a slice entry keeps its size above them */

jd_tracer jdi_tracer(jd_heap *heap)
{
    struct jdi_space *space = &heap->space;
    return (jd_tracer){.heap = heap,
                       .space = space,
                       .bound = heap->dangling ? space->bytes : jdi_space_frontier(space),
                       .tags = &jdi_plain_tags};
}

/* Copies that the compiler can keep in registers across the stores of marks. */
struct view {
    uintptr_t start;
    size_t bound;
    unsigned char *marks;
    unsigned char colour;
    bool whole;
};

JDI_ALWAYS_INLINE uintptr_t *follow(jd_tracer *tracer, struct view view, uintptr_t *top,
                                    uintptr_t word, bool major, bool conservative)
{
    size_t offset = word - view.start;
    if (offset >= view.bound || (!conservative && word % JDI_GRANULE != 0))
        return top;
    unsigned char mark = AO_char_load(&view.marks[offset / JDI_GRANULE]);
    if (mark == view.colour)
        return top;

    if (conservative && mark == 0) { /* the middle of an object, a young one, or nothing */
        jdi_block block = jdi_block_at(tracer->space, offset);
        offset = jdi_cell_start(tracer->space, block, offset);
        mark = AO_char_load(&view.marks[offset / JDI_GRANULE]);
        if (mark == view.colour ||
            (!major && mark == 0 && offset >= AO_load(&tracer->space->spans[block.head].watermark)))
            return top;
    }
    offset &= ~(size_t)(JDI_GRANULE - 1);

    if (major ? mark != 0 : mark == 0 || view.whole) {
        AO_char_store(&view.marks[offset / JDI_GRANULE], view.colour);
        *top++ = view.start + offset;
    } else if (!major && tracer->old) {
        jdi_shade(tracer, tracer->old, offset);
    }
    return top;
}

JDI_ALWAYS_INLINE uintptr_t *scan(jd_tracer *tracer, struct view view, uintptr_t *top,
                                  uintptr_t object, size_t bytes, bool major, bool conservative)
{
    const uintptr_t *word = (const uintptr_t *)object, *end = (const uintptr_t *)(object + bytes);
    do {
        top = follow(tracer, view, top, jdi_load_word(word), major, conservative);
        top = follow(tracer, view, top, jdi_load_word(word + 1), major, conservative);
        word += 2;
    } while (word < end);
    return top;
}

JDI_ALWAYS_INLINE void drain(jd_tracer *tracer, size_t limit, bool major)
{
    const struct jdi_space *space = tracer->space;
    const struct view view = {space->start, tracer->bound, space->marks, space->colour,
                              tracer->old == tracer->young};
    const AO_t *blocks = space->blocks;
    /* The verifier must hear of dangling words, which only scan.c reports. */
    const unsigned conservative = tracer->heap->dangling ? JDI_ROUTE_REFS : JDI_ROUTE_CONSERVATIVE;
    jd_gray *gray = tracer->gray;
    uintptr_t *top = gray->top, queue[QUEUE];
    size_t in = 0, out = 0, scanned = 0;
    ptrdiff_t budget = (ptrdiff_t)limit * 2 * ENTRY_COST;

    for (;;) {
        while (in - out < QUEUE && top != gray->floor && budget > 0) {
            uintptr_t popped = *--top;
            __builtin_prefetch((const void *)popped);
            queue[in++ % QUEUE] = popped;
        }
        if (JDI_UNLIKELY(in == out)) {
            gray->top = top;
            if (budget <= 0 || !jd_abi_gray_shrink(gray))
                break;
            top = gray->top;
            continue;
        }

        uintptr_t entry = queue[out++ % QUEUE];
        jdi_block block = {.bits =
                               AO_load(&blocks[((entry & ADDRESS_BITS) - view.start) / JDI_BLOCK])};
        size_t bytes = (size_t)block.granules * JDI_GRANULE;
        bool simple =
            entry % JDI_GRANULE == 0 && (uintptr_t)top + bytes <= (uintptr_t)gray->ceiling;
        if (JDI_LIKELY(simple && block.route == JDI_ROUTE_REFS)) {
            top = scan(tracer, view, top, entry, bytes, major, false);
        } else if (simple && block.route == conservative) {
            top = scan(tracer, view, top, entry, bytes, major, true);
        } else if (block.route == JDI_ROUTE_NONE && entry % JDI_GRANULE == 0) {
            bytes = 0;
        } else {
            size_t before = tracer->scanned_bytes;
            gray->top = top;
            jdi_scan_entry(tracer, entry);
            top = gray->top;
            budget -= (ptrdiff_t)(tracer->scanned_bytes - before) + SLOW_COST;
            continue;
        }
        scanned += bytes;
        budget -= (ptrdiff_t)bytes + ENTRY_COST;
    }
    tracer->scanned_bytes += scanned;
}

void jdi_mark_drain(jd_tracer *tracer, size_t limit)
{
    if (tracer->young)
        drain(tracer, limit, false);
    else
        drain(tracer, limit, true);
}

jd_tracer jdi_major_tracer(jd_worker *worker)
{
    jd_tracer tracer = jdi_tracer(jd_worker_context(worker));
    tracer.gray = tracer.old = jd_worker_gray(worker);
    return tracer;
}

void jdi_mark_slice(jd_worker *worker, jd_gray *gray, size_t limit)
{
    (void)gray;
    jd_tracer tracer = jdi_major_tracer(worker);
    jdi_mark_drain(&tracer, limit);

    struct jdi_cycle *cycle = &tracer.heap->cycle;
    AO_fetch_and_add(&cycle->scanned_bytes, tracer.scanned_bytes);
    if (!tracer.heap->pause.active)
        AO_fetch_and_add(jd_pool_on_worker(tracer.heap->pool) ? &cycle->worker_bytes
                                                              : &cycle->assist_bytes,
                         tracer.scanned_bytes);
}
