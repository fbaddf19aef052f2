/* Filling free cells, and putting them out of bounds for a memory checker. */
#include "heap/poison.h"

#include "os/poison.h"

#define PATTERN UINT64_C(0xdbdbdbdbdbdbdbdb) /* no address, and no small number */

enum {
    MOST_FILLED = 256 << 10
}; /* bytes; the rest of a large object may never have been touched */

/* Word by word, since a sanitizer would take memset for the program's. */
JDI_UNSANITIZED static void spoil(const struct jdi_space *space, size_t start, size_t end)
{
    void *cells = (void *)(space->start + start);
    size_t filled = JDI_MIN(end - start, MOST_FILLED);
    if (space->config.checked)
        jdi_unpoison(cells, filled);
    for (size_t i = 0; i < filled / sizeof(uint64_t); i++)
        ((volatile jd_abi_word *)cells)[i] = PATTERN;
    if (space->config.checked)
        jdi_poison(cells, end - start);
}

void jdi_span_poison(const struct jdi_space *space, jdi_block block)
{
    size_t cell = (size_t)block.head * JDI_BLOCK, bytes = jdi_cell_bytes(space, block);
    size_t end = cell + jdi_span_cells(space, block) * bytes;
    for (; cell < end; cell += bytes) {
        size_t first = cell;
        while (cell < end && !jdi_mark(space, cell))
            cell += bytes;
        if (cell > first)
            spoil(space, first, cell);
    }
}
