/* The controller's work: cycles that were hinted, and what a quiet program leaves behind. */
#ifndef JDI_IDLE_H
#define JDI_IDLE_H

#include <atomic_ops.h>

#include "collect/heap.h"
#include "policy/policy.h"

enum { JDI_ASK_FLUSH = 1, JDI_ASK_LIGHT = 2, JDI_ASK_HEAVY = 4 };

struct jdi_idle {
    /* Atomic, and each true since the controller last looked. */
    AO_t woke;   /* the program did something */
    AO_t paused; /* and that was a pause */

    struct jdi_idle_plan plan; /* the controller's */
};

unsigned jdi_idle_serve(unsigned requests, void *heap);

/* The program is active. Not in a pause. */
void jdi_idle_note_activity(jd_heap *heap, bool paused);

/* The controller's thread is gone, and with it what had been asked of it. */
void jdi_idle_forget_requests(struct jdi_idle *idle);

#endif
