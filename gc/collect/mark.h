/* Tracers. One loop serves pauses and major marking: they differ in which objects they follow.
 *
 * An object is marked when it is pushed and scanned when it is popped. Marks are plain byte stores,
 * so two threads may both scan an object; that costs less than agreeing on one. */
#ifndef JDI_MARK_H
#define JDI_MARK_H

#include <jackdaw/workers.h>

#include "heap/space.h"

enum jdi_edge {
    JDI_EXACT, /* an object's address */
    JDI_MAYBE, /* a conservative word */
    JDI_WEAK_EDGE,
};

/* Which objects a tracer marks and scans. */
enum jdi_aim {
    JDI_AIM_OLD,   /* stale ones, for a major cycle */
    JDI_AIM_YOUNG, /* young ones; while a cycle marks, it also shades the stale ones that it meets
                    */
    JDI_AIM_ALL,
    JDI_AIM_VISIT, /* none */
};

struct jd_tracer {
    jd_heap *heap;
    struct jdi_space *space;
    enum jdi_aim aim;
    bool in_pause;
    size_t bound;        /* no object lies at or beyond this offset */
    jd_gray *gray;       /* the stack that is being drained */
    jd_gray *young;      /* where young objects go; NULL ignores them */
    jd_gray *old;        /* where stale objects go; NULL ignores them */
    const jd_tags *tags; /* for jd_trace_slot */
    size_t scanned_bytes, root_bytes;
    size_t leaf_bytes; /* in objects without references; only those that jdi_shade has marked */
    uint64_t root_ns;  /* spent on entries that stand for roots */

    size_t calls; /* references that were reported to it one by one, and words of ranges */

    /* See collect/longtrace.h. The slice is NULL in a pause's team, and where no worker runs. */
    struct jdi_slice *slice;
    size_t next_check;

    /* A visiting tracer marks nothing, and is told of every word that points into the heap. `slot`
     * is NULL if it is unknown. */
    void (*visit)(jd_tracer *tracer, const void *slot, uintptr_t address, enum jdi_edge edge);
    unsigned char dead; /* the colour of objects that are known to be dead, or 0 */
    const char *root;   /* the sort of root that is being visited */
    bool root_may_race; /* its words can change during a pause */
};

/* Sets neither the stacks nor `visit`. */
jd_tracer jdi_tracer(jd_heap *heap, enum jdi_aim aim);

/* The size of what it has marked, but for objects without references that the quick loops met. */
static inline size_t jdi_traced_bytes(const jd_tracer *tracer)
{
    return tracer->scanned_bytes + tracer->leaf_bytes;
}

/* Pops and scans about `limit` entries. */
void jdi_mark_drain(jd_tracer *tracer, size_t limit);

/* Follows JD_REFS or conservative words quickly, as far as it can. Returns how many that was. */
size_t jdi_mark_array(jd_tracer *tracer, const uintptr_t *words, size_t count, bool conservative);

/* scan.c: the general case. */
void jdi_scan_entry(jd_tracer *tracer, uintptr_t entry);
void jdi_scan_object(jd_tracer *tracer, size_t object);
void jdi_reach(jd_tracer *tracer, const void *slot, uintptr_t address, enum jdi_edge edge);
void jdi_shade(jd_tracer *tracer, jd_gray *gray, size_t object); /* marks it, and queues its scan */

void jdi_push_or_scan(jd_tracer *tracer, uintptr_t entry);

/* Words `first` up to `end` of an object whose layout is JDI_WORDS. */
void jdi_scan_words(jd_tracer *tracer, const struct jdi_kind *kind, size_t object, size_t first,
                    size_t end);

/* As jd_trace_range, for memory that stays as it is until the pause ends. The team shares it. */
void jdi_trace_roots(jd_tracer *tracer, const void *start, size_t bytes);

/* Queues some spans that were flagged; false if none is. `cursor` starts at 0. */
bool jdi_rescan_some(jd_tracer *tracer, unsigned when, size_t *cursor);

/* Races by design: the program may be writing this word, through the barrier if it matters. */
JDI_UNSANITIZED static inline uintptr_t jdi_load_word(const void *slot)
{
    return *(const volatile jd_abi_word *)slot;
}

/* In a pause: arms the slot again, and reads it. Its neighbours' entries are read in this pause
 * too, so the whole byte is armed. */
static inline uintptr_t jdi_take_logged_slot(const struct jdi_space *space, uintptr_t slot)
{
    AO_char_store(&space->armed[(slot - space->start) / JDI_ARMED_SHARE], 0xff);
    return jdi_load_word((const void *)slot);
}

#endif
