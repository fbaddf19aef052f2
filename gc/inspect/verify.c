/* The verifier traces the heap again, with the world stopped and a bitmap of its own, and checks
 * that the collector marked everything that it reaches.
 *
 * A conservative word may point at a free cell, which later becomes an object that nothing really
 * refers to. Tracers note such words' targets in `dangling`, and they are excused here. */
#include "inspect/verify.h"

#include <stdio.h>

#include "inspect/walk.h"

static const char *kind_name(const struct jdi_space *space, size_t object)
{
    return space->kinds.of[jdi_block_at(space, object).kind].name;
}

static _Noreturn void report(const struct jdi_walk *walk, const void *slot, uintptr_t address,
                             size_t object)
{
    const struct jdi_space *space = walk->tracer.space;
    char holder[200], target[160];
    uintptr_t start = space->start + walk->holder;
    if (!walk->holder)
        snprintf(holder, sizeof holder, "a root (%s)", walk->tracer.root);
    else if (slot)
        snprintf(holder, sizeof holder, "slot %p (offset %td) of the %.60s object %p", slot,
                 (ptrdiff_t)((uintptr_t)slot - start), kind_name(space, walk->holder),
                 (void *)start);
    else
        snprintf(holder, sizeof holder, "the %.60s object %p", kind_name(space, walk->holder),
                 (void *)start);
    snprintf(target, sizeof target, "the %s %.60s object %p",
             jdi_mark(space, object) ? "old" : "young", kind_name(space, object),
             (void *)(space->start + object));

    if (!object)
        jdi_die(
            "verify: dangling reference: %s holds %p, which is not a live object. Was it stored "
            "without the write barrier (jd_store), or kept where no root reaches?",
            holder, (void *)address);
    jdi_die("verify: missed object: %s refers to %s, which was not marked. Missed write barrier? "
            "Once a safepoint has passed, references go in through jd_store.",
            holder, target);
}

static void visit(jd_tracer *tracer, const void *slot, uintptr_t address, enum jdi_edge edge)
{
    struct jdi_walk *walk = (struct jdi_walk *)tracer;
    const struct jdi_space *space = tracer->space;
    size_t offset = address - space->start, object = jdi_space_find(space, address);
    if (edge == JDI_WEAK_EDGE && jdi_mark(space, object))
        return;
    if (edge != JDI_MAYBE && offset - object >= JDI_GRANULE)
        report(walk, slot, address, 0);
    if (jdi_walk_is_kept(walk, object)) {
        jdi_walk_add(walk, object);
        return;
    }
    bool excused = edge == JDI_MAYBE && (!object || tracer->root_may_race ||
                                         tracer->heap->dangling[offset / JDI_GRANULE]);
    if (!excused)
        report(walk, slot, address, object);
}

void jdi_verify(jd_heap *heap, bool marked)
{
    struct jdi_walk walk;
    if (jdi_walk_begin(&walk, heap, marked, visit))
        jdi_walk_roots(heap, &walk.tracer, NULL);
    while (jdi_walk_next(&walk))
        jdi_scan_object(&walk.tracer, walk.holder);
    if (!walk.complete)
        jdi_warn("verify: the system refused memory, so this check is incomplete");
    jdi_walk_end(&walk);
}
