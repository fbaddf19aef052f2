/* The collector names a place by its offset in the heap, and the drop-in by its address. */
#ifndef JDI_DROPIN_OFFSETS_H
#define JDI_DROPIN_OFFSETS_H

#include "collect/heap.h"
#include "heap/space.h"
#include "libgc/core.h"

static inline size_t offset_of(const void *address)
{
    return (uintptr_t)address - gc_heap->space->start;
}

static inline char *address_of(size_t offset)
{
    return (char *)(gc_heap->space->start + offset);
}

extern size_t gc_divided_blocks; /* under the allocation lock; see gc_core_divide_heap */

/* The first block of a part of the heap, which ends where the next begins. */
static inline size_t first_block_of(size_t part)
{
    return gc_divided_blocks * part / GC_PARTS;
}

#endif
