/* Weak references and ephemerons. Pauses treat young ones as strong; major marking does not follow
 * their keys, and a job clears the dead keys afterwards. */
#ifndef JDI_WEAK_H
#define JDI_WEAK_H

#include "collect/mark.h"
#include "os/table.h"

struct jd_weak {
    AO_t key; /* atomic; an address, and 0 once cleared */
};

struct jd_ephemeron {
    jd_weak weak;
    AO_t value; /* atomic */
    AO_t next;  /* atomic; 0 unless it is in a list, where it waits for its key to be marked */
};

struct jdi_weaks {
    AO_t used;     /* atomic; one was ever made */
    AO_t deferred; /* atomic; a list of ephemerons whose key was not marked when they were */

    /* Only barrier jobs change these; markers take a key's list out by compare-and-swap. */
    AO_t resolving;           /* a list */
    struct jdi_table waiting; /* from a key's offset to a list */
    size_t clear_cursor;      /* a block */
};

void jdi_weak_scan(jd_tracer *tracer, jd_weak *weak, bool ephemeron);

/* The key as the program may see it. */
void *jdi_weak_read(const jd_heap *heap, const jd_weak *weak);

/* An object in a watched block was marked. */
void jdi_ephemerons_wake(jd_tracer *tracer, size_t key);

/* From a barrier job. False if nothing was deferred. */
bool jdi_ephemerons_resolve_some(jd_tracer *tracer);

bool jdi_weaks_begin_clearing(struct jdi_weaks *weaks); /* false if there are none */
bool jdi_weaks_clear_some(struct jdi_weaks *weaks, struct jdi_space *space); /* false at the end */

#endif
