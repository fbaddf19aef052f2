/* Under `verify`, free cells are spoilt, so that a program that still uses one goes wrong at once.
 */
#ifndef JDI_HEAP_POISON_H
#define JDI_HEAP_POISON_H

#include "heap/space.h"

/* For the owner of a span that has just been swept: poisons each of its unmarked cells. */
void jdi_span_poison(const struct jdi_space *space, jdi_block block);

#endif
