/* Written pages in place of a write barrier.
 *
 * [written]: a page that holds references of old objects is either protected, and unchanged since a
 * pause scanned it, or it reads as written, and the next pause scans it. Leaving a page unprotected
 * is therefore always safe, and is what happens to those that the program is about to fill. */
#include "libgc/dropin.h"

#include <string.h>

#include "collect/cycle.h"
#include "collect/mark.h"
#include "collect/pacer.h"
#include "collect/pause.h"
#include "mutator/log.h"
#include "os/linux/dirty.h"

/* What we know of a block. Its allocator sets the bits, or a pause does. */
enum {
    GUARDED = 1, /* some of its pages may be protected */
    WRITTEN = 2, /* some are not, as this pause found */
    TAKEN = 4,   /* it was allocated in since the last pause */
};

enum {
    BRIDGE_BLOCKS = 128, /* protecting this many again costs about one system call */
    FAULT_NS = 2000,     /* for the first write to a protected page */
};

static struct jdi_dirty record;
static unsigned char *states; /* one for each block */
static bool tracked;
static bool writes_missed; /* in this marking: see gc_pages_trace */
static size_t faults;

static size_t block_count(void)
{
    return AO_load(&gc_heap->space->frontier);
}

static uintptr_t address_of(size_t block)
{
    return gc_heap->space->start + block * JDI_BLOCK;
}

/* The record ends where a huge page does, so that none is split for its sake. */
static size_t recorded_bytes(void)
{
    return JDI_MIN(jdi_round_up(block_count() * JDI_BLOCK, JDI_HUGE_PAGE_BYTES),
                   gc_heap->space->bytes);
}

static void log_source(const char *source)
{
    static const char *logged;
    if (gc_heap->options.log && source != logged)
        jdi_warn("source of written pages: %s", source);
    logged = source;
}

static bool open_record(void)
{
    jdi_dirty_close(&record);
    enum jdi_dirty_opening result = jdi_dirty_open(&record, address_of(0), recorded_bytes());
    if (result == JDI_DIRTY_LATER)
        return false;
    bool possible = result == JDI_DIRTY_OPEN;
    if (!possible)
        jdi_pacer_set_recorder(gc_heap, JDI_UNRECORDED);
    jdi_observer_note(gc_heap->observer, possible ? "dirty-pages" : "stop-the-world");
    log_source(possible ? jdi_dirty_source_name(&record) : "none");
    return possible;
}

/* The kernel is not asked until the heap is large: a sandbox may kill for the question. */
bool gc_pages_init(void)
{
    jdi_observer_note(gc_heap->observer, "stop-the-world");
    return gc_heap->options.dirty_pages && jdi_page_bytes() == JDI_BLOCK &&
           (states = jdi_map(gc_heap->space->bytes / JDI_BLOCK));
}

static void start_tracking(void)
{
    tracked = AO_load(&gc_heap->pacer->recorder) == JDI_BY_PAGES && open_record();
    if (tracked)
        memset(states, WRITTEN, block_count());
}

void gc_pages_taken(size_t first, size_t count)
{
    if (!tracked)
        return;
    bool guarded = false;
    for (size_t block = first; block < first + count; block++) {
        guarded |= AO_char_load(&states[block]) & GUARDED;
        AO_char_store(&states[block], TAKEN);
    }
    if (!guarded)
        return;
    /* Free neighbours are taken next. A racing allocator of theirs would only unprotect again. */
    size_t end = first + count;
    for (; end < first + BRIDGE_BLOCKS && end < block_count() &&
           AO_char_load(&states[end]) == GUARDED &&
           !jdi_block_at(gc_heap->space, end * JDI_BLOCK).bits;
         end++)
        AO_char_compare_and_swap(&states[end], GUARDED, 0);
    jdi_dirty_unprotect(&record, address_of(first), (end - first) * JDI_BLOCK);
}

/* Objects with a mark procedure are traced in every pause anyway. */
static bool holds_old_references(jdi_block block)
{
    const struct jdi_space *space = gc_heap->space;
    return space->kinds.of[block.kind].layout == JDI_WORDS &&
           space->spans[block.head].old_cells > 0;
}

static void trace_written(uintptr_t start, uintptr_t end, void *tracer)
{
    const struct jdi_space *space = gc_heap->space;
    end = JDI_MIN(end, address_of(block_count()));
    for (size_t offset = start - space->start; offset < end - space->start; offset += JDI_BLOCK) {
        size_t index = offset / JDI_BLOCK;
        if (tracked) {
            faults += states[index] & GUARDED;
            states[index] |= WRITTEN;
        }
        /* Untracked, this pause may have made young objects old, which no span has counted yet. */
        jdi_block block = jdi_block_at(space, offset);
        if (tracked ? holds_old_references(block) : space->kinds.of[block.kind].layout == JDI_WORDS)
            jdi_push_or_scan(tracer, (space->start + offset) | JDI_ENTRY_WRITTEN);
    }
}

/* A stale object may be garbage, so only its young referents count. If it shaded the old ones, a
 * dead cycle would live for as long as its page is written. */
void gc_pages_scan(jd_tracer *tracer, size_t offset)
{
    struct jdi_space *space = tracer->space;
    jdi_block block = jdi_block_at(space, offset);
    const struct jdi_kind *kind = &space->kinds.of[block.kind];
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

/* A thread that is not stopped may write while the record is read, and be missed. Whatever it
 * stores a reference to survives this pause by other means, and is old from then on. So only a
 * marking in progress can be misled, and the pause that may end it looks at every page. */
void gc_pages_trace(jd_tracer *tracer)
{
    bool marking = jdi_phase(gc_heap) == JDI_PHASE_MARKING;
    enum jdi_dirty_scanned scanned =
        tracked ? jdi_dirty_scan(&record, recorded_bytes(), trace_written, tracer) : JDI_DIRTY_LOST;
    faults += record.needless_faults;
    if (tracked && scanned == JDI_DIRTY_LOST)
        start_tracking();
    if (scanned == JDI_DIRTY_LOST || (writes_missed && marking && gc_heap->pause->finishing)) {
        size_t counted = faults;
        trace_written(address_of(0), address_of(block_count()), tracer);
        faults = counted;
        writes_missed = false;
    }
    writes_missed = marking && (writes_missed || scanned == JDI_DIRTY_RACED);
}

enum verdict { LEAVE, BRIDGE, PROTECT };

/* BRIDGE: protecting it too costs little, and may save a system call. */
static enum verdict judge(size_t index)
{
    const struct jdi_space *space = gc_heap->space;
    jdi_block block = jdi_block_at(space, index * JDI_BLOCK);
    unsigned char state = states[index];
    if ((state & TAKEN) && jdi_span_reusable(space, block)) /* it is first in line again */
        return LEAVE;
    if (holds_old_references(block))
        return state == GUARDED ? BRIDGE : PROTECT;
    if (state == GUARDED)
        return BRIDGE;
    bool settled_data =
        block.granules && block.route == JDI_ROUTE_NONE && !jdi_span_reusable(space, block);
    return settled_data && !(state & GUARDED) ? BRIDGE : LEAVE;
}

static void protect(void)
{
    size_t first = 0, end = 0, count = block_count(); /* the run so far; 0 if there is none */
    for (size_t index = 1; index <= count; index++) {
        enum verdict verdict = index < count ? judge(index) : LEAVE;
        if (index < count)
            states[index] &= GUARDED;
        if (verdict == PROTECT) {
            first = first ? first : index;
            end = index + 1;
        } else if (first && (verdict == LEAVE || index - end > BRIDGE_BLOCKS)) {
            jdi_dirty_protect(&record, address_of(first), (end - first) * JDI_BLOCK);
            memset(states + first, GUARDED, end - first);
            first = 0;
        }
    }
}

uint64_t gc_pages_record(bool wanted)
{
    uint64_t start = jdi_now(), faults_ns = faults * FAULT_NS;
    faults = 0;
    if (wanted && !tracked)
        start_tracking();
    if (!wanted && tracked) {
        jdi_dirty_close(&record); /* which unprotects everything */
        tracked = false;
    }
    if (tracked)
        protect();
    return faults_ns ? faults_ns + jdi_now() - start : 0;
}
