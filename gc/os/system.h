/* What each system's folder gives the portable files of gc/os. Nothing else includes this. */
#ifndef JDI_SYSTEM_H
#define JDI_SYSTEM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Sleeps if the word still holds `seen`, until a wake or `deadline`, or for no reason at all.
 * False only if the deadline has passed. Both keep errno. */
bool jdi_address_wait(unsigned *word, unsigned seen, uint64_t deadline);
void jdi_address_wake(unsigned *word, bool all);

/* True if these whole pages went back to the system and read as zero. Keeps errno. */
bool jdi_discard_pages(void *start, size_t bytes);

/* Lengthens what jdi_map gave, here or elsewhere, without copying. NULL if it cannot. */
void *jdi_remap(void *start, size_t bytes, size_t new_bytes);

#endif
