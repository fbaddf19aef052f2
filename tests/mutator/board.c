/* The board: one array whose slots all threads fight over. No shadow could be exact here, so each
 * parcel on it vouches for itself: it holds its stamp, and so does the label that it refers to. */
#include "shadow.h"

enum { BOARD_SLOTS = 32, PARCEL_WORDS = 2, BALLAST_BYTES = 1000 };

static struct root *board, *ballast;

/* Ballast makes marking last, and takes the drop-in past the size at which it tracks pages. */
static void hang_ballast(size_t bytes)
{
    ballast = backend.root_new(0, NULL);
    for (size_t i = 0; i < bytes / BALLAST_BYTES; i++) {
        void **link = backend.alloc(plain_shape(), BALLAST_BYTES);
        if (!ballast || !link)
            fail("no memory for the ballast");
        *link = backend.root_get(ballast);
        backend.root_set(ballast, link);
    }
}

void board_open(size_t ballast_bytes)
{
    hang_ballast(ballast_bytes);
    board = backend.root_new(0, backend.alloc(plain_shape(), BOARD_SLOTS * sizeof(uintptr_t)));
    if (!board || !backend.root_get(board))
        fail("no memory for the board");
}

void board_close(void)
{
    backend.root_free(board);
    backend.root_free(ballast);
}

static uintptr_t take(uintptr_t *slot)
{
    const uintptr_t *parcel = (uintptr_t *)__atomic_load_n(slot, __ATOMIC_ACQUIRE);
    backend.poll();
    if (parcel && (!backend.exists(parcel, PARCEL_WORDS * sizeof *parcel) ||
                   !backend.exists((void *)parcel[1], sizeof *parcel) ||
                   *(uintptr_t *)parcel[1] != parcel[0]))
        fail("the parcel %p on the board, or its label, was freed", (void *)parcel);
    return (uintptr_t)parcel;
}

static uintptr_t wrap(struct actor *actor)
{
    uintptr_t *label = backend.alloc(DATA, sizeof *label);
    uintptr_t *parcel = backend.alloc(plain_shape(), PARCEL_WORDS * sizeof *parcel);
    if (!label || !parcel)
        return 0;
    parcel[0] = *label = new_stamp(actor);
    parcel[1] = (uintptr_t)label;
    return (uintptr_t)parcel;
}

void board_visit(struct actor *actor)
{
    uintptr_t *slots = backend.root_get(board), *slot = &slots[below(actor, BOARD_SLOTS)];
    uintptr_t parcel = below(actor, 4) ? take(&slots[below(actor, BOARD_SLOTS)]) : wrap(actor);
    while (!backend.swap(slot, take(slot), parcel))
        continue;
}
