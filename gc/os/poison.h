/* Telling AddressSanitizer and Valgrind's Memcheck about memory. Without them, these do nothing.
 * Memcheck is told only if its header was there when the library was built. */
#ifndef JDI_POISON_H
#define JDI_POISON_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

bool jdi_under_valgrind(void);
bool jdi_accesses_are_checked(void); /* by either */

/* Between these two, an access is reported. */
void jdi_poison(void *start, size_t bytes);
void jdi_unpoison(void *start, size_t bytes);

/* `word`, which Memcheck then takes as initialised. For conservative scans. */
uintptr_t jdi_as_initialised(uintptr_t word);

#endif
