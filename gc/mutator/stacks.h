/* C stacks as conservative roots: a thread's own, and fibers.
 *
 * A running fiber is scanned with its thread, in every pause. A suspended one cannot change, so it
 * is scanned in the first pause after it ran, and once in each major cycle, beside the program. */
#ifndef JDI_STACKS_H
#define JDI_STACKS_H

#include <jackdaw.h>

#include "os/memory.h"
#include "os/sync.h"

/* Where a stack stood when its code was last held. */
struct jdi_frame {
    char *low;        /* the lowest address in use; NULL if it never ran */
    char *spill_end;  /* the registers lie between the two */
    void *fake_stack; /* AddressSanitizer's, or NULL */
};

struct jd_fiber {
    char *low, *high;
    pthread_mutex_t lock; /* guards the next two against the marker */
    bool running;
    struct jdi_frame frame;  /* while it is suspended */
    struct jdi_stacks *host; /* of the thread that resumed it last */

    /* Under the registry's lock. Its thread may read `recent` without. */
    size_t index;
    bool recent; /* it ran since the last pause */
};

struct jdi_stacks {
    jd_fiber own, *current;
    void *result; /* a root: what jd_unblocked last returned, until the thread runs again */
    struct jdi_frame frame; /* of the current one, while the thread is not running */
};

/* All of a heap's fibers. Those that ran since the last pause come first. */
struct jdi_fibers {
    pthread_mutex_t lock;  /* taken before a fiber's */
    struct jdi_vector all; /* of jd_fiber * */
    size_t recent;
    size_t unscanned; /* this cycle's marking has yet to scan those below it */
};

/* Spills the registers, records where the stack stands, and calls `call` below that. */
void jdi_stacks_record(struct jdi_stacks *stacks, void (*call)(void *), void *argument);

/* Zeroes the stack just below the caller. The frames that come there next have gaps, in which what
 * the program or a marker left behind would keep dead objects. */
void jdi_stack_wipe(void);

/* The thread must not be running. */
void jdi_stacks_trace(const struct jdi_stacks *stacks, jd_tracer *tracer);
void jdi_fiber_trace(const jd_fiber *fiber, jd_tracer *tracer); /* nothing if it is running */

/* fibers.c */
jd_fiber *jdi_fiber_new(struct jdi_fibers *fibers, void *stack, size_t bytes);
void jdi_fiber_free(struct jdi_fibers *fibers, jd_fiber *fiber);
void jdi_fibers_destroy(struct jdi_fibers *fibers);

/* Returns the stacks that the caller is resumed on; NULL if `target` is running. */
struct jdi_stacks *jdi_fiber_switch(struct jdi_fibers *fibers, struct jdi_stacks *stacks,
                                    jd_fiber *target, void (*transfer)(void *), void *argument);

/* In a pause. The first then forgets that they ran. */
void jdi_fibers_trace_recent(struct jdi_fibers *fibers, jd_tracer *tracer);
void jdi_fibers_trace_all(const struct jdi_fibers *fibers, jd_tracer *tracer);

/* Scans a few beside the program. False once none is left for this cycle. */
bool jdi_fibers_mark_some(struct jdi_fibers *fibers, jd_tracer *tracer);

#endif
