/* Free blocks: taking them, freeing them, and their memory's way to and from the kernel. */
#ifndef JDI_BLOCKS_H
#define JDI_BLOCKS_H

#include "heap/space.h"

enum { JDI_SHORT_RUN = 16 }; /* blocks; a run of up to so many lies within one region */

/* Some blocks of one region, which change hands under one hold of the lock. Empty when zeroed. */
struct jdi_blockset {
    size_t region;
    uint64_t bits;
};

/* Trades the set for one of up to `wanted` blocks that has a run of `run`, which is short. False,
 * with the set empty, past the limit or the system's. Objects are `sparse` if the program may
 * leave most of their pages untouched, and else dense. */
bool jdi_blockset_refill(struct jdi_space *space, struct jdi_blockset *set, size_t run,
                         size_t wanted, bool sparse);

/* Takes the lowest run of `count` out of the set. Returns its first block, or 0. */
size_t jdi_blockset_cut(struct jdi_blockset *set, size_t count);

/* Makes a span's blocks free. They may wait in `batch` until that is freed. */
void jdi_blocks_retire(struct jdi_space *space, struct jdi_blockset *batch, size_t first,
                       size_t count);
void jdi_blockset_free(struct jdi_space *space, struct jdi_blockset *set);

/* Each pause calls it, so that sparse objects keep clear of where dense sets lately were. */
void jdi_blocks_end_period(struct jdi_space *space);

/* A run of any length. Returns its first block, or 0 past the limit or the system's. */
size_t jdi_blocks_take(struct jdi_space *space, size_t count, bool sparse);

/* The same, in the middle of a much longer free run, whose end others are the last to take. */
size_t jdi_blocks_take_roomy(struct jdi_space *space, size_t count);

/* Takes exactly these blocks, if all are free and the limit allows. */
bool jdi_blocks_take_at(struct jdi_space *space, size_t first, size_t count);

/* Is the heap growing into memory that should get huge pages? */
static inline bool jdi_blocks_want_preparing(const struct jdi_space *space)
{
    return AO_load(&space->growing_at);
}

/* Faults in one of the next `ahead` huge pages, which can take milliseconds. False if none needs
 * it. Others go on taking blocks meanwhile. The child of a fork in that time never gets the page's
 * blocks, but they do not count against its limit. */
bool jdi_blocks_prepare(struct jdi_space *space, size_t ahead);

/* Returns up to a huge page of free blocks to the kernel, if more than keep_bytes are resident.
 * Gives their size. */
size_t jdi_blocks_trim(struct jdi_space *space);

#endif
