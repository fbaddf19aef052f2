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

struct jd_tracer {
    jd_heap *heap;
    struct jdi_space *space;
    size_t bound;        /* no object lies at or beyond this offset */
    jd_gray *gray;       /* the stack that is being drained */
    jd_gray *young;      /* where young objects go; NULL ignores them, as major marking does */
    jd_gray *old;        /* where stale objects go; NULL ignores them */
    const jd_tags *tags; /* for jd_trace_slot */
    size_t scanned_bytes;

    /* A visiting tracer marks nothing, and is told of every word that points into the heap. `slot`
     * is NULL if it is unknown. */
    void (*visit)(jd_tracer *tracer, const void *slot, uintptr_t address, enum jdi_edge edge);
    unsigned char dead; /* the colour of objects that are known to be dead, or 0 */
    const char *root;   /* the sort of root that is being visited */
    bool root_may_race; /* its words can change during a pause */
};

/* Sets neither the stacks nor `visit`. */
jd_tracer jdi_tracer(jd_heap *heap);

/* Pops and scans about `limit` entries. */
void jdi_mark_drain(jd_tracer *tracer, size_t limit);

/* Follows JD_REFS or conservative words quickly, as far as it can. Returns how many that was. */
size_t jdi_mark_array(jd_tracer *tracer, const uintptr_t *words, size_t count, bool conservative);

/* The pool's drain function. */
void jdi_mark_slice(jd_worker *worker, jd_gray *gray, size_t limit);
jd_tracer jdi_major_tracer(jd_worker *worker);

/* scan.c: the general case. */
void jdi_scan_entry(jd_tracer *tracer, uintptr_t entry);
void jdi_scan_object(jd_tracer *tracer, size_t object);
void jdi_reach(jd_tracer *tracer, const void *slot, uintptr_t address, enum jdi_edge edge);
void jdi_shade(jd_tracer *tracer, jd_gray *gray, size_t object); /* marks it, and queues its scan */

/* Queues the words of old JDI_WORDS objects that lie in the 4 KiB from `offset`, for the pause. */
void jdi_push_written(jd_tracer *tracer, size_t offset);
enum { JDI_SLICE_BYTES = 4096 };

/* Queues one span that was flagged; false if none is. `cursor` starts at 0. */
bool jdi_rescan_one(jd_tracer *tracer, unsigned when, size_t *cursor);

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
