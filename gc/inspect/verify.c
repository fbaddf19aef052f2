/* The verifier traces the heap again, with the world stopped and a bitmap of its own, and checks
 * that the collector marked everything that it reaches.
 *
 * A conservative word may point at a free cell, which later becomes an object that nothing really
 * refers to. Tracers note such words' targets in `dangling`, and they are excused here. */
#include "inspect/verify.h"

#include <stdio.h>

#include "collect/cycle.h"
#include "inspect/walk.h"
#include "mutator/thread.h"

enum { TEXT_BYTES = 200 };

static const char *kind_name(const struct jdi_space *space, size_t object)
{
    return space->kinds.of[jdi_block_at(space, object).kind].name;
}

/* jd_trace does not say where a reference came from, so this looks for it in the holder. */
static const void *find_slot(const struct jdi_walk *walk, uintptr_t address)
{
    const struct jdi_space *space = walk->tracer.space;
    jdi_block block = jdi_block_at(space, walk->holder);
    const uintptr_t *words = (const uintptr_t *)(space->start + walk->holder);
    for (size_t i = 0; i < jdi_cell_bytes(space, block) / sizeof *words; i++)
        if (words[i] == address ||
            jdi_decode(&space->kinds.of[block.kind].tags, words[i]) == address)
            return words + i;
    return NULL;
}

static bool is_in_holder(const struct jdi_walk *walk, const void *slot)
{
    return jdi_space_find(walk->tracer.space, (uintptr_t)slot) == walk->holder;
}

static void name_holder(const struct jdi_walk *walk, const void *slot, char text[TEXT_BYTES])
{
    const struct jdi_space *space = walk->tracer.space;
    const char *kind = kind_name(space, walk->holder);
    char *start = (char *)space->start + walk->holder;
    if (!walk->holder)
        snprintf(text, TEXT_BYTES, slot ? "a root (%s) at %p" : "a root (%s)", walk->tracer.root,
                 slot);
    else if (is_in_holder(walk, slot))
        snprintf(text, TEXT_BYTES, "slot %p (offset %td) of the %.60s object %p", slot,
                 (const char *)slot - start, kind, (void *)start);
    else if (slot)
        snprintf(text, TEXT_BYTES,
                 "slot %p, which lies outside the %.60s object %p that traces it,", slot, kind,
                 (void *)start);
    else
        snprintf(text, TEXT_BYTES, "the %.60s object %p", kind, (void *)start);
}

static const char *cure(const struct jdi_walk *walk, const void *slot)
{
    const struct jdi_space *space = walk->tracer.space;
    if (!walk->holder)
        return "A root must report the same references throughout a pause, and only the code that "
               "runs on a fiber may write to its stack.";
    if (!is_in_holder(walk, slot))
        return "Missed write barrier? jd_store has none for a slot outside its object: use "
               "jd_store_outside, or call jd_changed on the object after the store.";
    if (jdi_cell_bytes(space, jdi_block_at(space, walk->holder)) > JD_SMALL_MAX)
        return "Missed write barrier? In an object of over 1024 bytes even the first stores go "
               "through jd_store, jd_copy or jd_fill.";
    return "Missed write barrier? Once a safepoint has passed, references go in through jd_store.";
}

/* `object` is 0 if `address` leads to none. */
static _Noreturn void report(const struct jdi_walk *walk, const void *slot, uintptr_t address,
                             size_t object)
{
    const struct jdi_space *space = walk->tracer.space;
    size_t around = jdi_space_find(space, address);
    char holder[TEXT_BYTES];
    if (!slot && walk->holder)
        slot = find_slot(walk, address);
    name_holder(walk, slot, holder);
    if (object)
        jdi_die(
            "verify: missed object: %s refers to the %s %.60s object %p, which was not marked. %s",
            holder, jdi_mark(space, object) ? "old" : "young", kind_name(space, object),
            (void *)(space->start + object), cure(walk, slot));
    if (around)
        jdi_die("verify: inner pointer: %s holds %p, which lies inside the %.60s object %p. Store "
                "the object's start, or use JD_CONSERVATIVE or jd_trace_range.",
                holder, (void *)address, kind_name(space, around), (void *)(space->start + around));
    jdi_die("verify: dangling reference: %s holds %p, which is not a live object. Was it stored "
            "without the write barrier (jd_store), kept where no root reaches, or held only by a "
            "stack across jd_leave?",
            holder, (void *)address);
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

struct barrier_check {
    struct jdi_walk walk;
    struct jdi_table rooted; /* offsets of young objects that a root callback or a fiber holds */
};

static bool is_logged(const struct jdi_walk *walk, const void *slot)
{
    const struct jdi_space *space = walk->tracer.space;
    size_t offset = (uintptr_t)slot - space->start;
    for (const jd_thread *it = walk->tracer.heap->world->threads; it; it = it->next)
        if (jdi_table_find(&it->changed, walk->holder))
            return true;
    return !(space->armed[offset / JDI_ARMED_SHARE] >> offset / 8 % 8 & 1);
}

/* Follows old objects only: cells that a thread has yet to hand out look like young ones. */
static void visit_before(jd_tracer *tracer, const void *slot, uintptr_t address, enum jdi_edge edge)
{
    struct barrier_check *check = (struct barrier_check *)tracer;
    struct jdi_walk *walk = &check->walk;
    size_t object = jdi_space_find(tracer->space, address);
    if (!object || edge == JDI_WEAK_EDGE)
        return;
    if (jdi_walk_is_kept(walk, object))
        jdi_walk_add(walk, object);
    if (jdi_mark(tracer->space, object))
        return;
    if (!walk->holder && !tracer->root_may_race)
        walk->complete &= jdi_table_add(&check->rooted, object) != NULL;
    if (!walk->holder || edge != JDI_EXACT || jdi_table_find(&check->rooted, object))
        return;
    if (slot && is_in_holder(walk, slot) && !is_logged(walk, slot) && walk->complete)
        report(walk, slot, address, object);
}

void jdi_verify_barrier(jd_heap *heap)
{
    const struct jdi_world *world = heap->world;
    /* Logs that overflowed, or whose threads have detached, cannot be asked. */
    if (!world->barrier_bytes || jdi_grays_on_offer(world->logs) ||
        AO_load(&heap->space->rescans[JDI_RESCAN_IN_PAUSE]) ||
        jdi_phase(heap) == JDI_PHASE_CLEARING)
        return;
    struct barrier_check check = {0};
    if (jdi_walk_begin(&check.walk, heap, false, visit_before))
        jdi_walk_roots(heap, &check.walk.tracer, NULL);
    while (jdi_walk_next(&check.walk))
        jdi_scan_object(&check.walk.tracer, check.walk.holder);
    jdi_walk_end(&check.walk);
    jdi_table_free(&check.rooted);
}
