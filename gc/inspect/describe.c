/* An address's object, kind, size and age, from the side tables. */
#include "inspect/describe.h"

#include <stdio.h>

#include "heap/space.h"

/* A debugger may ask from any thread, also during a pause. */
JDI_UNSANITIZED JDI_NOINLINE static const char *age_of(const struct jdi_space *space, size_t object)
{
    unsigned char mark = jdi_mark(space, object);
    return !mark                   ? "young"
           : mark == space->colour ? "old"
           : space->marking        ? "old, and not yet marked by the cycle under way"
                                   : "found dead, and not yet freed";
}

void jdi_describe(const jd_heap *heap, const void *address, char *text, size_t bytes)
{
    const struct jdi_space *space = heap->space;
    size_t offset = (uintptr_t)address - space->start;
    size_t object = jdi_space_find(space, (uintptr_t)address);
    jdi_block block = jdi_block_at(space, offset);
    const char *kind = space->kinds.of[block.kind].name;
    if (object)
        snprintf(text, bytes,
                 "%p is at offset %zu of the %.60s object %p (%zu bytes, %s) in heap %p", address,
                 offset - object, kind, (void *)(space->start + object),
                 jdi_cell_bytes(space, block), age_of(space, object), (const void *)heap);
    else if (block.bits)
        snprintf(text, bytes, "%p is free memory among %.60s objects of %zu bytes in heap %p",
                 address, kind, jdi_cell_bytes(space, block), (const void *)heap);
    else
        snprintf(text, bytes, "%p is free memory in heap %p", address, (const void *)heap);
}
