/* The allocation profile: what was allocated and what still lives, by call stack.
 *
 * Each object is sampled on its own, with the chance of its size divided by `every`. A sample so
 * stands for `every` bytes, or for itself if it is larger. */
#ifndef JDI_PROFILE_H
#define JDI_PROFILE_H

#include <jackdaw.h>
#include <pthread.h>
#include <stdio.h>

#include "inspect/intern.h"
#include "os/callers.h"

/* A frame of a stored stack is a return address, or this bit and a number in `names`. */
#define JDI_NAMED_FRAME ((uintptr_t)1 << 63)

struct jdi_profile_totals {
    double allocated_objects, allocated_bytes, live_objects, live_bytes;
};

struct jdi_profile_sites {
    struct jdi_interned names;  /* of the runtime's frames */
    struct jdi_interned stacks; /* arrays of frames, innermost first */
    struct jdi_vector totals;   /* for each stack */
};

/* The arguments of jd_profile_frames. */
struct jdi_frames_hook {
    size_t (*call)(jd_thread *thread, const char **names, size_t capacity,
                   void *data); /* or NULL */
    void *data;
};

struct jdi_profile {
    jd_heap *heap;
    size_t every; /* bytes; 0 when the profile is off */

    /* A leaf that guards the rest. Nobody passes a safepoint with it. */
    pthread_mutex_t lock;
    struct jdi_frames_hook hook;
    struct jdi_profile_sites sites; /* only the allocated totals are kept up to date */
    struct jdi_vector samples;      /* those not known to be dead */
    size_t survivors;               /* the first so many have lived through a pause */
    size_t judged_cycle;            /* the latest whose dead were dropped */
};

/* The stack of a sample: the runtime's names if `named`, else C's addresses. */
struct jdi_profile_stack {
    bool named;
    size_t depth;
    union {
        const char *names[JDI_CALLERS_MAX];
        uintptr_t addresses[JDI_CALLERS_MAX];
    };
};

/* `profile` starts zeroed. */
void jdi_profile_init(struct jdi_profile *profile, jd_heap *heap, size_t every);
void jdi_profile_destroy(struct jdi_profile *profile);

/* How many of the next `count` objects of this size pass before one is sampled; `count` if all. */
size_t jdi_profile_draw(const struct jdi_profile *profile, size_t bytes, size_t count);

/* Before the sampled object is allocated, since this is a safepoint. */
void jdi_profile_take_stack(struct jdi_profile *profile, jd_thread *thread,
                            struct jdi_profile_stack *stack);

/* With no safepoint since the allocation. The sample is lost if the system refuses memory. */
void jdi_profile_add(struct jdi_profile *profile, const struct jdi_profile_stack *stack,
                     const void *object, size_t bytes);

/* Drops the samples that died. After every pause, before another can begin. */
void jdi_profile_after_pause(void *profile, uint64_t stopped_ns);

/* Fills zeroed `sites` with the figures so far. Free them even if memory was refused (false). */
bool jdi_profile_copy(struct jdi_profile *profile, struct jdi_profile_sites *sites);
void jdi_profile_sites_free(struct jdi_profile_sites *sites);

/* profile_pprof.c. By a thread that no pause waits for. False if the system refuses memory. */
bool jdi_profile_print(FILE *file, const struct jdi_profile_sites *sites, size_t every);

#endif
