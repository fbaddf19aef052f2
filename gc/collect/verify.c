/* The verifier traces the heap again, with the world stopped and a bitmap of its own, and checks
 * that the collector marked everything that it reaches.
 *
 * A conservative word may point at a free cell, which later becomes an object that nothing really
 * refers to. Tracers note such words' targets in `dangling`, and they are excused here. */
#include "collect/heap.h"

#include <stdio.h>

struct verifier {
    jd_tracer tracer; /* first */
    uint64_t *seen;   /* a bit for each granule */
    struct jdi_vector pending;
    size_t holder; /* 0 for a root */
    bool incomplete;
};

void jdi_walk_roots(jd_heap *heap, jd_tracer *tracer, const jd_thread *skipped)
{
    tracer->root_may_race = true;
    tracer->root = "thread stacks";
    for (const jd_thread *thread = heap->world.threads; thread; thread = thread->next)
        if (thread != skipped)
            jdi_stacks_trace(&thread->stacks, tracer);
    tracer->root = "root ranges";
    jdi_roots_trace_ranges(&heap->roots, tracer, 0, 1);
    tracer->root = "the runtime's roots";
    if (heap->client)
        heap->client->walk(tracer);

    tracer->root_may_race = false;
    tracer->root = "root callbacks";
    jdi_roots_trace_callbacks(&heap->roots, tracer);
    tracer->root = "suspended fibers";
    jdi_fibers_trace_all(&heap->fibers, tracer);
    tracer->root = "handles";
    jd_trace(tracer, heap->handle_chunks);
    tracer->root = "queued finalizers";
    jdi_finalizers_trace_ready(&heap->finalizers, tracer);
    tracer->root = NULL;
}

static const char *kind_name(const struct jdi_space *space, size_t object)
{
    return space->kinds.of[jdi_block_at(space, object).kind].name;
}

static _Noreturn void report(const struct verifier *verifier, const void *slot, uintptr_t address,
                             size_t object)
{
    const struct jdi_space *space = verifier->tracer.space;
    char holder[200], target[160];
    uintptr_t start = space->start + verifier->holder;
    if (!verifier->holder)
        snprintf(holder, sizeof holder, "a root (%s)", verifier->tracer.root);
    else if (slot)
        snprintf(holder, sizeof holder, "slot %p (offset %td) of the %.60s object %p", slot,
                 (ptrdiff_t)((uintptr_t)slot - start), kind_name(space, verifier->holder),
                 (void *)start);
    else
        snprintf(holder, sizeof holder, "the %.60s object %p", kind_name(space, verifier->holder),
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
    struct verifier *verifier = (struct verifier *)tracer;
    const struct jdi_space *space = tracer->space;
    size_t offset = address - space->start, object = jdi_space_find(space, address);
    unsigned char mark = jdi_mark(space, object);
    if (edge == JDI_WEAK_EDGE && mark)
        return;
    if (edge != JDI_MAYBE && offset - object >= JDI_GRANULE)
        report(verifier, slot, address, 0);
    if (!mark || mark == tracer->dead) {
        if (edge == JDI_MAYBE &&
            (!object || tracer->root_may_race || tracer->heap->dangling[offset / JDI_GRANULE]))
            return;
        report(verifier, slot, address, object);
    }

    size_t granule = object / JDI_GRANULE;
    if (verifier->seen[granule / 64] >> granule % 64 & 1)
        return;
    verifier->seen[granule / 64] |= (uint64_t)1 << granule % 64;
    size_t *pending = jdi_vector_add(&verifier->pending, sizeof *pending);
    if (pending)
        *pending = object;
    verifier->incomplete |= !pending;
}

void jdi_verify(jd_heap *heap, bool marked)
{
    struct jdi_space *space = &heap->space;
    size_t seen_bytes = jdi_space_frontier(space) / JDI_GRANULE / 8;
    struct verifier verifier = {.tracer = jdi_tracer(heap), .seen = jdi_map(seen_bytes)};
    verifier.tracer.visit = visit;
    verifier.tracer.dead = marked || jdi_phase(heap) > JDI_PHASE_MARKING ? jdi_stale(space) : 0;
    if (verifier.seen)
        jdi_walk_roots(heap, &verifier.tracer, NULL);
    while (verifier.pending.count > 0) {
        verifier.holder = ((size_t *)verifier.pending.items)[--verifier.pending.count];
        jdi_scan_object(&verifier.tracer, verifier.holder);
    }
    if (!verifier.seen || verifier.incomplete)
        jdi_warn("verify: the system refused memory, so this check is incomplete");
    jdi_unmap(verifier.seen, seen_bytes);
    jdi_vector_free(&verifier.pending);
}
