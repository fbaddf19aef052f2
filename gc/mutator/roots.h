/* Root ranges and root callbacks, which every pause visits. */
#ifndef JDI_ROOTS_H
#define JDI_ROOTS_H

#include <jackdaw.h>
#include <pthread.h>

#include "mutator/stacks.h"
#include "os/memory.h"
#include "os/table.h"

struct jdi_range {
    char *start;
    size_t bytes;
};

struct jdi_roots {
    /* A leaf that guards the rest. A pause holds it, from when all threads have stopped. */
    pthread_mutex_t lock;
    struct jdi_vector ranges; /* of struct jdi_range */
    struct jdi_table index;   /* from a range's start to its place among them */
    struct jdi_vector callbacks;
    void *handle_chunks;    /* a root; see gc/api/roots.c */
    uintptr_t free_handles; /* those that no thread has at hand */
};

/* With the lock. Adding fails only when the system refuses memory. */
struct jdi_range *jdi_roots_find(const struct jdi_roots *roots, const void *start);
bool jdi_roots_add(struct jdi_roots *roots, void *start, size_t bytes);
void jdi_roots_remove(struct jdi_roots *roots, struct jdi_range *range);
bool jdi_roots_add_callback(struct jdi_roots *roots, jd_roots_fn *call, void *data);
bool jdi_roots_remove_callback(struct jdi_roots *roots, jd_roots_fn *call, void *data);

/* The ranges from number `first` up to `end`, as far as there are any. */
void jdi_roots_trace_ranges(const struct jdi_roots *roots, size_t first, size_t end,
                            jdi_range_fn *trace, jd_tracer *tracer);
void jdi_roots_trace_callbacks(const struct jdi_roots *roots, jd_tracer *tracer);

void jdi_roots_destroy(struct jdi_roots *roots);

#endif
