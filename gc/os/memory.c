/* The parts of os/memory.h that are the same on every system. */
#include "os/memory.h"

#include <string.h>

#include "os/check.h"
#include "os/system.h"

#define REMAP_BYTES (64 * JDI_KIB) /* for less, a copy is as quick */

static void *grow_items(const struct jdi_vector *vector, size_t bytes)
{
    void *items = NULL;
    if (vector->mapped_bytes >= REMAP_BYTES)
        items = jdi_remap(vector->items, vector->mapped_bytes, bytes);
    if (items)
        return items;
    items = jdi_map(bytes);
    if (items && vector->items) {
        memcpy(items, vector->items, vector->mapped_bytes);
        jdi_unmap(vector->items, vector->mapped_bytes);
    }
    return items;
}

void *jdi_vector_add(struct jdi_vector *vector, size_t item_bytes)
{
    size_t needed = (vector->count + 1) * item_bytes;
    if (needed > vector->mapped_bytes) {
        size_t bytes = jdi_round_up(2 * needed, jdi_page_bytes());
        void *items = grow_items(vector, bytes);
        if (!items)
            return NULL;
        vector->items = items;
        vector->mapped_bytes = bytes;
    }
    return (char *)vector->items + vector->count++ * item_bytes;
}

void jdi_vector_free(struct jdi_vector *vector)
{
    jdi_unmap(vector->items, vector->mapped_bytes);
    *vector = (struct jdi_vector){0};
}

bool jdi_discard(void *start, size_t bytes)
{
    size_t page = jdi_page_bytes();
    size_t skipped = -(uintptr_t)start & (page - 1);
    size_t whole = bytes > skipped ? (bytes - skipped) & ~(page - 1) : 0;
    return (whole == 0 || jdi_discard_pages((char *)start + skipped, whole)) && whole == bytes;
}
