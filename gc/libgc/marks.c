/* The program's view of mark bits. Between collections it may set and clear them, as notes of its
 * own that last until the next pause and never reach the collector's marks. */
#include "libgc/dropin.h"

_Thread_local struct gc_marker gc_marker;

static struct jdi_table notes; /* from an object to its bit; under the allocation lock */

bool gc_is_dead(const void *address)
{
    return gc_core_mark(address) != GC_MARK_CURRENT;
}

void gc_marks_forget_notes(void)
{
    jdi_table_clear(&notes);
}

static void note(const void *object, bool marked)
{
    GC_alloc_lock();
    struct jdi_pair *pair = jdi_table_add(&notes, (uintptr_t)object);
    if (!pair)
        gc_die("the system refused memory to change a mark bit");
    pair->value = marked;
    GC_alloc_unlock();
}

GC_EXPORT void GC_set_mark_bit(const void *object)
{
    if (gc_marker.tracer)
        gc_core_trace_word(gc_marker.tracer, NULL, object);
    else
        note(object, true);
}

void GC_clear_mark_bit(const void *object)
{
    if (!gc_marker.tracer)
        note(object, false);
}

/* One who helps to mark asks whether that is left to do. Anyone else asks whether the object has
 * survived, and an old one has until a cycle has finished without reaching it. */
GC_EXPORT int GC_is_marked(const void *object)
{
    const struct jdi_pair *pair = jdi_table_find(&notes, (uintptr_t)object);
    if (pair)
        return (int)pair->value;
    enum gc_mark mark = gc_heap ? gc_core_mark(object) : GC_MARK_CURRENT;
    bool helps = gc_marker.tracer && !gc_marker.after_trace;
    return mark == GC_MARK_CURRENT || (mark == GC_MARK_STALE && !helps && gc_core_marking());
}

GC_EXPORT void GC_enumerate_reachable_objects_inner(void (*visit)(void *, size_t, void *),
                                                    void *data)
{
    gc_core_divide_heap();
    for (size_t part = 0; gc_heap && part < GC_PARTS; part++) {
        for (struct gc_span span = {0}; gc_core_next_span(&span, part, JD_DATA);) {
            for (size_t i = 0; i < span.cells; i++) {
                char *cell = span.start + i * span.cell_bytes;
                if (GC_is_marked(cell) || gc_is_pinned(cell))
                    visit(cell, span.cell_bytes, data);
            }
        }
    }
}
