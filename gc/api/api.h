/* What the public entry points share. */
#ifndef JDI_API_H
#define JDI_API_H

#include "collect/heap.h"
#include "mutator/thread.h"

/* False, with a message that names `call`, if the argument is NULL, or unless the thread is the
 * caller's and is running. A call with no way to fail is `loud`: it prints the message too. */
bool jdi_given(const void *argument, const char *call, const char *name, bool loud);
bool jdi_thread_usable(const jd_thread *thread, const char *call, bool loud);

/* The offset of the object that starts at `object`; else 0, with a message that names `call`. */
size_t jdi_object_offset(const jd_thread *thread, const void *object, const char *call);

/* jd_alloc without its checks and its profile. */
void *jdi_alloc_sized(jd_thread *thread, jd_kind kind, size_t bytes);

/* Leaves the free handles of a thread that detaches to others. No pause can be under way. */
void jdi_handles_give_back(jd_thread *thread);

jd_thread *jdi_attach(jd_heap *heap, void *client);
void jdi_detach(jd_thread *thread); /* one of the caller's, running or blocked */

/* The caller's record in `heap`, or NULL. */
jd_thread *jdi_attachment(const jd_heap *heap);

/* Runs `call`, which may wait, inside jd_blocking of whichever heap the caller is running in. */
void *jdi_outside_heaps(void *(*call)(void *), void *argument);

/* Builds a heap and enters it into the process's list. JACKDAW_OPTIONS overrides `options`,
 * whose file names it takes over, even if it fails. */
jd_heap *jdi_heap_open(struct jdi_options *options, const struct jdi_client *client);

bool jdi_heap_exists(const jd_heap *heap); /* the caller runs in no heap */

/* `thread` if some heap has that record, else NULL. The caller runs in no heap. */
void *jdi_find_record(void *thread);

/* Sets up, once, what detaches a thread when it exits. False if the system refuses. */
bool jdi_threads_init(void);

/* Completes that for threads that could not wait for a pause. The caller runs in no heap. */
void jdi_detach_abandoned(void);

#endif
