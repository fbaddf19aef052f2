/* Trace functions run beside the program only until a cycle begins to sweep, and a cycle begins
 * only in a pause. So a running thread that sees none under way may free at once. */
#include "collect/outside.h"

#include <stdlib.h>

#include "collect/cycle.h"
#include "collect/pacer.h"
#include "mutator/thread.h"

enum { PRESUMED_BYTES = 1024 }; /* of memory that waits */

struct unreleased {
    struct unreleased *next;
    void *memory;
    void (*release)(void *);
};

bool jdi_outside_free(jd_thread *thread, void *memory, void (*release)(void *))
{
    jd_heap *heap = thread->heap;
    enum jdi_phase phase = jdi_phase(heap);
    if (phase == JDI_PHASE_IDLE || phase == JDI_PHASE_SWEEPING) {
        release(memory);
        return true;
    }
    struct unreleased *item = malloc(sizeof *item);
    if (!item)
        return false;
    AO_t *list = &heap->cycle->unreleased;
    do
        *item = (struct unreleased){(struct unreleased *)AO_load(list), memory, release};
    while (!AO_compare_and_swap_release(list, (AO_t)item->next, (AO_t)item));
    jdi_pacer_owe(thread, PRESUMED_BYTES); /* else one that does not allocate would end no cycle */
    return true;
}

void jdi_outside_release(jd_heap *heap)
{
    AO_t *list = &heap->cycle->unreleased, first;
    do
        first = AO_load(list);
    while (!AO_compare_and_swap_acquire(list, first, 0));
    for (struct unreleased *item = (struct unreleased *)first, *next; item; item = next) {
        next = item->next;
        item->release(item->memory);
        free(item);
    }
}
