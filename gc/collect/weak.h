/* Weak references and ephemerons. No tracer follows their keys, and the dead keys are cleared
 * afterwards: young ones by the pause, old ones by a job. Either is younger than its key.
 *
 * A longer object of the kind JDI_WEAK is a table, with a key in each granule. Those are written at
 * any age, so the places that get a young one are listed for the next pause. */
#ifndef JDI_WEAK_H
#define JDI_WEAK_H

#include "collect/mark.h"
#include "os/memory.h"

struct jd_weak {
    AO_t key; /* atomic; an address, and 0 once cleared */
};

struct jd_ephemeron {
    jd_weak weak;
    AO_t value; /* atomic */
    AO_t next;  /* atomic; 0 unless it is in a list, where it waits for its key to be marked */
    jd_ephemeron *last; /* of a key's list that begins here */
};

struct jdi_weaks {
    AO_t used, has_young; /* atomic; one was ever made; one was since the last pause */

    pthread_mutex_t table_lock;     /* a leaf; for running threads that write to a table */
    struct jdi_vector young_places; /* of jd_weak *; under that lock, or in a pause */

    /* Atomic; lists of ephemerons whose key was not marked when they were. */
    AO_t deferred, deferred_young;

    /* Only barrier jobs change these; markers take a key's list out by compare-and-swap. */
    AO_t resolving;            /* a list */
    struct jdi_vector waiting; /* for each region, a struct jdi_table from keys' offsets to lists */
    size_t clear_cursor;       /* a block */
};

void jdi_weaks_destroy(struct jdi_weaks *weaks);

void jdi_weak_scan(jd_tracer *tracer, jd_weak *weak, bool ephemeron);

/* The key as the program may see it. */
void *jdi_weak_read(const jd_heap *heap, const jd_weak *weak);

/* With the table lock: sets a cleared key of a table. False if the system refuses memory. */
bool jdi_weak_write(jd_heap *heap, jd_weak *place, void *key);

/* An object in a watched block was marked. */
void jdi_ephemerons_wake(jd_tracer *tracer, size_t key);

/* From a barrier job. Returns its work as bytes to scan, which is 0 if nothing was deferred. */
size_t jdi_ephemerons_resolve_some(jd_tracer *tracer);

/* In a minor pause, for the leader. The first shades the values of young ephemerons whose keys have
 * been marked meanwhile, and is false if there were none. The second is for each young span, and
 * the third for the tables. */
bool jdi_ephemerons_resolve_young(jd_tracer *tracer, unsigned round);
void jdi_weaks_clear_young(jd_tracer *tracer, size_t head);
void jdi_weaks_clear_young_places(jd_tracer *tracer);

bool jdi_weaks_clear_some(struct jdi_weaks *weaks, struct jdi_space *space); /* false at the end */

#endif
