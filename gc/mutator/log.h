/* A thread's log of what the next pause must look at. It is made of gray-stack sections, so a pause
 * shares it like any other work, and its entries are those of gray stacks. */
#ifndef JDI_LOG_H
#define JDI_LOG_H

#include "mutator/thread.h"

/* An entry is an address with one of these in its low bits. */
enum {
    JDI_ENTRY_OBJECT, /* a marked object to scan */
    JDI_ENTRY_SLICE,  /* a part of one */
    JDI_ENTRY_SLOT,   /* a word of an old object that was written */
    JDI_ENTRY_ROOTS,  /* a part of a stack or a root range */
    JDI_ENTRY_VALUE,  /* a granule whose address an old object stored outside the heap */
    JDI_ENTRY_TAGS = 7,
};

void jdi_log_changed(jd_thread *thread, size_t object);

/* The barrier for the stores that inline code has listed. Assembly calls it too. */
__attribute__((used)) void jdi_log_stores(jd_thread *thread);

/* The barrier for `count` slots that have been written already. */
void jdi_log_slots(jd_thread *thread, uintptr_t *slots, size_t count);

/* The barrier for a word that `owner` has stored outside the heap. */
void jdi_log_outside(jd_thread *thread, uintptr_t owner, uintptr_t word);

/* In a pause: hands the log to it. */
void jdi_log_publish(jd_thread *thread);

#endif
