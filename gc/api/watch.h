/* What the API keeps for each heap, so that people can look into it. */
#ifndef JDI_WATCH_H
#define JDI_WATCH_H

#include <stdio.h>

#include "api/api.h"
#include "inspect/graph.h"
#include "inspect/profile.h"

/* How long the end of a heap or of the process waits for threads to stop. */
#define JDI_EXIT_PATIENCE (2 * JDI_SECOND)

/* A file that an option asks for, to be written when the heap or the process ends. It is open from
 * the start, so that a bad name fails early and no other heap takes it. */
struct jdi_last_file {
    char *path;
    FILE *file;  /* NULL when off, and once it is written */
    int process; /* the one that opened it */
};

struct jdi_watch {
    struct jdi_last_file snapshot, last_profile;
    struct jdi_profile profile;
    struct jdi_namer namer;     /* under the profile's lock */
    struct jdi_options options; /* as they are now; under the world's lock */
};

/* watch.c. Opening fails with jd_last_error set. Closing accepts NULL. */
bool jdi_watch_open(jd_heap *heap);
void jdi_watch_close(struct jdi_watch *watch);

/* Writes the files, once. The caller runs in no heap. False if the threads would not stop. */
bool jdi_watch_finish(jd_heap *heap);

/* profile.c: jdi_alloc_sized, for a heap whose profile is on. */
void *jdi_alloc_profiled(jd_thread *thread, jd_kind kind, size_t bytes);

/* snapshot.c: takes a snapshot for jdi_watch_finish, with the same result. */
bool jdi_snapshot_from_outside(jd_heap *heap, FILE *file, const char *path);

#endif
