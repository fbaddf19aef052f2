/* A table of finalizers, for the native API and for the drop-in.
 *
 * A record hangs from its object's span, in a list by falling address. So no table is ever copied,
 * the newest object's record is first, and a minor pause finds those of young objects without
 * looking at the rest. A span whose list has had to be searched far gets an index of several such.
 *
 * A dead object's record moves to a list of selected ones, and once the object is revived, to the
 * queue, whose objects are roots. None of that allocates. */
#ifndef JDI_FINALIZE_H
#define JDI_FINALIZE_H

#include "collect/mark.h"
#include "os/memory.h"

struct jdi_finalizer {
    struct jdi_finalizer *next;
    __extension__ uint64_t object : 56, order : 8; /* an offset; and what the table's user likes */
    void (*call)(void);                            /* cast to the user's type */
    void *data;
};

struct jdi_finalizer_list {
    struct jdi_finalizer *first, *last;
    size_t count;
};

/* Threads allocate in different regions, so they seldom meet in one stripe. */
enum { JDI_FINALIZER_STRIPES = 16 };
struct jdi_finalizer_stripe {
    _Alignas(JDI_CACHE_LINE) pthread_mutex_t lock; /* a leaf; also guards its regions' lists */
    struct jdi_finalizer *free, *free_indexes;
    struct jdi_finalizer *chunks; /* the first record of each links them */
    size_t fresh;                 /* records of the first chunk that were never used */
};

struct jdi_finalizers {
    struct jdi_space *space;
    AO_t used, has_young; /* atomic; one was ever added; one was, to a young object, lately */

    /* Of the cycle's jobs, and of a pause. */
    struct jdi_finalizer_list selected, young;
    struct jdi_finalizer *unrevived;
    size_t cursor; /* a block */

    pthread_mutex_t lock; /* a leaf; guards the next three */
    struct jdi_finalizer_list queue, spent;
    struct jdi_finalizer *unmarked; /* this cycle has yet to mark the queue from here on */
    AO_t queued;                    /* its count, for those without the lock */

    struct jdi_finalizer_stripe stripes[JDI_FINALIZER_STRIPES];
};

/* `finalizers` starts zeroed. A space has records of one table only. */
void jdi_finalizers_init(struct jdi_finalizers *finalizers, struct jdi_space *space);
void jdi_finalizers_destroy(struct jdi_finalizers *finalizers);

/* No pause may interrupt these three. Removing takes a record of the object at `finalizer->object`
 * that has its `call`, or any if that is NULL, and copies it there; taking does that with the first
 * in the queue. */
bool jdi_finalizers_add(struct jdi_finalizers *finalizers, struct jdi_finalizer finalizer);
bool jdi_finalizers_remove(struct jdi_finalizers *finalizers, struct jdi_finalizer *finalizer);
bool jdi_finalizers_take(struct jdi_finalizers *finalizers, struct jdi_finalizer *finalizer);

/* Likewise removes and copies any one record of a span, whatever its object. */
bool jdi_finalizers_remove_first(struct jdi_finalizers *finalizers, size_t head,
                                 struct jdi_finalizer *finalizer);

/* Moves the span's records that `choose` accepts to a list. Returns how many it was shown. */
typedef bool jdi_choose_fn(const struct jdi_finalizer *finalizer, void *argument);
size_t jdi_finalizers_select(struct jdi_finalizers *finalizers, size_t head, jdi_choose_fn *choose,
                             void *argument, struct jdi_finalizer_list *list);

/* Empties the list into the queue. Its objects must be revived. False if there were none. */
bool jdi_finalizers_queue(struct jdi_finalizers *finalizers, struct jdi_finalizer_list *list);
void jdi_finalizers_trace_queue(const struct jdi_finalizers *finalizers, jd_tracer *tracer);

/* The rest is for a heap's own table. A minor pause calls the first for each young span, and then
 * the second, which shades the dead objects. False if there were none. */
void jdi_finalizers_select_young(jd_tracer *tracer, size_t head);
bool jdi_finalizers_queue_young(jd_tracer *tracer);
void jdi_finalizers_keep_young(jd_tracer *tracer, size_t head); /* in their place: only shades */

/* Slices of a cycle's jobs, in this order. Each is false at its end. */
bool jdi_finalizers_mark_some(struct jdi_finalizers *finalizers, jd_tracer *tracer);
bool jdi_finalizers_select_some(struct jdi_finalizers *finalizers);
bool jdi_finalizers_revive_some(struct jdi_finalizers *finalizers, jd_tracer *tracer);

#endif
