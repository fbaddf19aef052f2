/* Finding, freeing and resizing objects, and keeping the uncollectable ones.
 *
 * A marker may be scanning an object that the program frees. So a freed cell is only ever reused
 * as the same kind and size, from a list that the next pause drops; what is on it then is garbage.
 */
#include "libgc/dropin.h"

#include <string.h>

enum { RECENT_SPANS = 64 };

unsigned char *gc_pins;

/* 0 outside the heap's objects. */
static jdi_block block_of(const void *pointer)
{
    size_t offset = gc_heap ? (uintptr_t)pointer - gc_heap->space.start : 0;
    return gc_heap && offset < gc_heap->space.bytes ? jdi_block_at(&gc_heap->space, offset)
                                                    : (jdi_block){0};
}

static size_t start_of(const void *pointer, jdi_block block)
{
    return jdi_cell_start(&gc_heap->space, block, (uintptr_t)pointer - gc_heap->space.start);
}

GC_EXPORT int GC_is_heap_ptr(const void *pointer)
{
    return block_of(pointer).bits != 0;
}

void *GC_base(void *pointer)
{
    if (!GC_is_heap_ptr(pointer))
        return NULL;
    /* A pause between reading the mark and the watermark would hide a young object. */
    struct gc_thread *self = gc_self;
    bool quick = self && !self->busy && jdi_thread_running(self->thread) && !gc_heap->pause.active;
    bool locks = !quick && !gc_heap->pause.active;
    if (quick)
        gc_begin_busy(self);
    if (locks)
        GC_alloc_lock();
    size_t offset = jdi_space_find(&gc_heap->space, (uintptr_t)pointer);
    void *base = offset ? (void *)(gc_heap->space.start + offset) : NULL;
    jd_keep_alive(base); /* a pause from here on must find more than its offset */
    if (quick)
        gc_end_busy(self, false);
    if (locks)
        GC_alloc_unlock();
    return base;
}

GC_EXPORT size_t GC_size(const void *object)
{
    jdi_block block = block_of(object);
    return block.bits ? jdi_cell_bytes(&gc_heap->space, block) : 0;
}

bool gc_is_dead(uintptr_t address)
{
    jdi_block block = block_of((void *)address);
    if (address - gc_heap->space.start >= gc_heap->space.bytes)
        return false;
    return jdi_mark(&gc_heap->space, start_of((void *)address, block)) != gc_heap->space.colour;
}

GC_EXPORT int GC_is_marked(const void *object)
{
    return !gc_is_dead((uintptr_t)object);
}

/* Nobody else looks at a large object that is old, between cycles, or young and just allocated by
 * this thread. Then its blocks can go at once. */
static void free_large(void *object)
{
    struct jdi_space *space = &gc_heap->space;
    size_t head = block_of(object).head;
    unsigned *link = &gc_self->thread->allocator.spans;
    for (int left = RECENT_SPANS; left > 0 && *link && *link != head; left--)
        link = &space->spans[*link].next;
    if (*link == head)
        *link = space->spans[head].next;
    else if (!space->spans[head].old_cells || jdi_phase(gc_heap) != JDI_PHASE_IDLE)
        return;
    jdi_large_free(space, head);
}

void GC_free(void *object)
{
    jdi_block block = block_of(object);
    if (!block.bits)
        return;
    struct gc_thread *self = gc_self;
    size_t offset = start_of(object, block);
    if (block.kind == gc_uncollectable_kind || block.kind == gc_uncollectable_data_kind)
        gc_pins[offset / JDI_GRANULE] = false;
    if (gc_heap->space.kinds.of[block.kind].layout == JDI_TRACED) /* pauses go on tracing it */
        memset((void *)(gc_heap->space.start + offset), 0, GC_size(object));
    if (block.size_class == JDI_LARGE && self && jdi_thread_running(self->thread)) {
        gc_enter(self);
        free_large(object);
        gc_leave(self);
    }
    if (block.size_class == JDI_LARGE || block.kind >= GC_FREED_KINDS || !self)
        return;

    uintptr_t *cell = (uintptr_t *)(gc_heap->space.start + offset);
    gc_begin_busy(self);
    jd_keep_alive(object); /* a pause up to here must find more than its offset */
    if (jdi_thread_running(self->thread)) {
        *cell = ~(uintptr_t)self->freed[block.kind][block.size_class]; /* hidden from markers */
        self->freed[block.kind][block.size_class] = cell;
    }
    gc_end_busy(self, false);
}
GC_ALIAS(GC_debug_free, GC_free);

GC_EXPORT void *GC_realloc(void *object, size_t bytes)
{
    if (!object)
        return GC_malloc(bytes);
    jdi_block block = block_of(object);
    if (!block.bits)
        jdi_die("GC_realloc: %p is not an object of the collected heap", object);
    if (bytes == 0) {
        GC_free(object);
        return NULL;
    }
    const struct jdi_space *space = &gc_heap->space;
    size_t room =
        space->start + start_of(object, block) + jdi_cell_bytes(space, block) - (uintptr_t)object;
    if (bytes <= room - (GC_all_interior_pointers != 0) && bytes >= room / 2) {
        if (block.kind != JD_DATA)
            memset((char *)object + bytes, 0, room - bytes);
        return object;
    }
    /* The rest of its last page spares a large object a copy for each small step. */
    void *moved = gc_alloc(block.kind, bytes > JDI_MEDIUM_MAX ? bytes | 4095 : bytes);
    if (moved) {
        memcpy(moved, object, JDI_MIN(bytes, room));
        GC_free(object);
    }
    return moved;
}
GC_ALIAS(GC_debug_realloc, GC_realloc);
GC_ALIAS(GC_debug_realloc_replacement, GC_realloc);

void gc_trace_pinned(jd_tracer *tracer, size_t head)
{
    const struct jdi_space *space = &gc_heap->space;
    jdi_block block = jdi_block_at(space, head * JDI_BLOCK);
    size_t cell = head * JDI_BLOCK;
    for (size_t left = jdi_span_cells(space, block); left > 0; left--) {
        if (gc_pins[cell / JDI_GRANULE])
            jd_trace(tracer, (void *)(space->start + cell));
        cell += jdi_cell_bytes(space, block);
    }
}
