/* Tracing in a pause, and sharing it with the pause's other threads. See core.h. */
#include "libgc/core/offsets.h"

#include "collect/cycle.h"
#include "collect/mark.h"
#include "collect/pacer.h"
#include "collect/pause.h"
#include "collect/teamwork.h"
#include "libgc/core/client.h"

enum {
    MOST_OFFERS = 4,
    WORTH_SHARING = 4096, /* items; fewer take less time than waking a thread */
};

struct work {
    gc_part_fn *run;
    size_t parts;
    AO_t next; /* atomic */
};

static struct work offers[MOST_OFFERS];
static size_t offer_count;

static bool run_a_part(jd_tracer *tracer, struct work *work)
{
    size_t part = AO_load(&work->next) < work->parts ? AO_fetch_and_add1(&work->next) : work->parts;
    if (part < work->parts)
        work->run(tracer, part);
    return part < work->parts;
}

static void run_parts(jd_tracer *tracer, void *work)
{
    while (run_a_part(tracer, work))
        continue;
}

void gc_core_offer(jd_tracer *tracer, gc_part_fn *run, size_t parts)
{
    struct work work = {run, parts, 0};
    JDI_CHECK(offer_count < MOST_OFFERS);
    if (tracer->aim == JDI_AIM_VISIT)
        run_parts(tracer, &work);
    else
        offers[offer_count++] = work;
}

void gc_offers_forget(void)
{
    offer_count = 0;
}

bool gc_offers_trace_some(jd_tracer *tracer)
{
    for (size_t i = 0; i < offer_count; i++)
        if (run_a_part(tracer, &offers[i]))
            return true;
    return false;
}

void gc_core_share(jd_tracer *tracer, gc_part_fn *run, size_t items)
{
    struct work work = {run, items ? GC_PARTS : 0, 0};
    if (items >= WORTH_SHARING)
        jdi_teamwork_share(tracer, run_parts, &work);
    else
        run_parts(tracer, &work);
    jdi_teamwork_drain(tracer);
}

void gc_core_trace_word(jd_tracer *tracer, const void *slot, const void *word)
{
    jdi_reach(tracer, slot, (uintptr_t)word, JDI_MAYBE);
}

void gc_core_trace_roots(jd_tracer *tracer, const void *start, size_t bytes)
{
    jdi_trace_roots(tracer, start, bytes);
}

void gc_core_drain(jd_tracer *tracer)
{
    jdi_teamwork_drain(tracer);
}

struct referents {
    jd_tracer visitor; /* first */
    jd_tracer *marker;
    size_t ignored; /* an object */
};

static void visit(jd_tracer *visitor, const void *slot, uintptr_t address, enum jdi_edge edge)
{
    const struct referents *referents = (struct referents *)visitor;
    if (jdi_space_find(visitor->space, address) != referents->ignored)
        jdi_reach(referents->marker, slot, address, edge);
}

void gc_core_trace_referents(jd_tracer *tracer, const void *object, bool ignoring_self)
{
    size_t offset = jdi_space_find(tracer->space, (uintptr_t)object);
    if (!ignoring_self) {
        jdi_scan_object(tracer, offset);
        return;
    }
    struct referents referents = {*tracer, tracer, offset};
    referents.visitor.aim = JDI_AIM_VISIT;
    referents.visitor.visit = visit;
    jdi_scan_object(&referents.visitor, offset);
}

void gc_core_trace_flagged(jd_tracer *tracer, const struct gc_span *span, unsigned young_flags)
{
    const struct jdi_space *space = gc_heap->space;
    bool visits = tracer->aim == JDI_AIM_VISIT;
    bool is_leaf = space->kinds.of[span->kind].layout == JDI_NO_REFERENCES;
    size_t cell = offset_of(span->start);
    tracer->root_bytes += span->cells * sizeof(void *);
    for (size_t left = span->cells; left > 0; left--, cell += span->cell_bytes) {
        unsigned char mark = jdi_mark(space, cell);
        if (!(space->client_bytes[cell / JDI_GRANULE] & (mark ? GC_PINNED : young_flags)) ||
            (mark == space->colour && !visits))
            continue;
        if (is_leaf && mark && !visits)
            AO_char_store(jdi_mark_at(space, cell), space->colour);
        else
            jd_trace(tracer, address_of(cell));
    }
}

size_t gc_core_show_dead_watched(jd_tracer *tracer, const struct gc_span *span,
                                 void (*show)(jd_tracer *, void *object, void *), void *argument)
{
    const struct jdi_space *space = gc_heap->space;
    size_t cell = offset_of(span->start), alive = 0;
    for (size_t left = span->cells; left > 0; left--, cell += span->cell_bytes) {
        if (!(space->client_bytes[cell / JDI_GRANULE] & GC_WATCHED))
            continue;
        if (jdi_mark(space, cell) == space->colour)
            alive++;
        else
            show(tracer, address_of(cell), argument);
    }
    return alive;
}

void gc_core_trace_again(jd_tracer *tracer, const struct gc_span *span, bool stale_too)
{
    const struct jdi_space *space = gc_heap->space;
    jd_tracer young_only = *tracer;
    young_only.old = NULL;
    size_t cell = offset_of(span->start);
    AO_fetch_and_add(&gc_heap->pause->cost.retraced, space->spans[cell / JDI_BLOCK].old_cells);
    for (size_t left = span->cells; left > 0; left--, cell += span->cell_bytes) {
        if (jdi_mark(space, cell) == space->colour)
            jdi_scan_object(tracer, cell);
        else if (stale_too && jdi_mark(space, cell) && jdi_phase(gc_heap) == JDI_PHASE_MARKING)
            jdi_scan_object(&young_only, cell);
    }
}

/* A stale object may be garbage, so only its young referents count. If it shaded the old ones, a
 * dead cycle would live for as long as its page is written. */
static void trace_block(jd_tracer *tracer, size_t offset)
{
    const struct jdi_space *space = tracer->space;
    jdi_block block = jdi_block_at(space, offset);
    const struct jdi_kind *kind = &space->kinds.of[block.kind];
    if (!block.bits || kind->layout != JDI_WORDS)
        return;
    size_t bytes = jdi_cell_bytes(space, block), end = offset + JDI_BLOCK;
    jd_gray *old = tracer->old;
    for (size_t cell = jdi_cell_start(space, block, offset), next; cell < end; cell = next) {
        unsigned char mark = jdi_mark(space, cell);
        next = cell + bytes;
        while (kind->bitmap_words == 1 && next < end && jdi_mark(space, next) == mark)
            next += bytes; /* every word is alike, so neighbours are scanned as one */
        tracer->old = mark == space->colour ? old : NULL;
        if (mark == space->colour || (mark && space->marking))
            jdi_scan_words(tracer, kind, cell, (JDI_MAX(cell, offset) - cell) / 8,
                           (JDI_MIN(next, end) - cell) / 8);
    }
    tracer->old = old;
}

void gc_core_trace_written(jd_tracer *tracer, const void *start, size_t bytes)
{
    for (size_t offset = 0; offset < bytes; offset += JDI_BLOCK)
        trace_block(tracer, offset_of(start) + offset);
}

void gc_core_defer_refusals(void)
{
    AO_store(&gc_heap->cycle->deferred, jdi_cycles_started(gc_heap));
}

void gc_core_insist_on_whole_pauses(const char *reason)
{
    if (AO_load(&gc_heap->pacer->recorder) != JDI_UNRECORDED) {
        if (gc_heap->options.log)
            jdi_warn("each pause will mark the whole heap, since %s", reason);
        gc_core_note_source(NULL);
    }
}

void gc_core_keep_everything(void)
{
    const struct jdi_space *space = gc_heap->space;
    if (gc_heap->pause->mode != JDI_MINOR)
        return;
    jdi_teamwork_promote(gc_heap);
    if (jdi_phase(gc_heap) != JDI_PHASE_MARKING ||
        AO_load(&gc_heap->cycle->voided) == jdi_cycles_started(gc_heap))
        return;
    AO_store(&gc_heap->cycle->voided, jdi_cycles_started(gc_heap));
    for (size_t offset = 0, end = jdi_space_frontier(space); offset < end; offset += JDI_GRANULE)
        if (jdi_mark(space, offset))
            AO_char_store(jdi_mark_at(space, offset), space->colour);
}
