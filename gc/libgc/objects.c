/* Finding, freeing and resizing objects, and keeping the uncollectable ones.
 *
 * A marker may be scanning an object that the program frees. So a freed cell is only ever reused
 * as the same kind and size, from a list that the next pause drops; what is on it then is garbage.
 */
#include "libgc/dropin.h"

#include <string.h>

enum { RECENT_SPANS = 64, FREED_BYTES_HELD = 65536 };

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

int GC_is_heap_ptr(const void *pointer)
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
    void *base = gc_core_find(pointer);
    jd_keep_alive(base); /* a pause from here on must find more than its offset */
    if (quick)
        gc_end_busy(self, false);
    if (locks)
        GC_alloc_unlock();
    return base;
}

size_t GC_size(const void *object)
{
    jdi_block block = block_of(object);
    return block.bits ? jdi_cell_bytes(&gc_heap->space, block) : 0;
}

GC_EXPORT int GC_get_kind_and_size(const void *object, size_t *bytes)
{
    if (bytes)
        *bytes = GC_size(object);
    return gc_kinds[block_of(object).kind].number;
}

void *gc_pin(void *object)
{
    if (GC_is_heap_ptr(object))
        gc_pins[((uintptr_t)object - gc_heap->space.start) / JDI_GRANULE] = true;
    jd_keep_alive(object);
    return object;
}

bool gc_is_pinned(const void *object)
{
    return gc_pins[((uintptr_t)object - gc_heap->space.start) / JDI_GRANULE];
}

/* A thread adds to the shared count only now and then, as GC_free is hot in some programs. */
static void count_freed(struct gc_thread *self, size_t bytes)
{
    if (self && self->freed_bytes + bytes < FREED_BYTES_HELD) {
        self->freed_bytes += bytes;
        return;
    }
    AO_fetch_and_add(&gc_freed_bytes, bytes + (self ? self->freed_bytes : 0));
    if (self)
        self->freed_bytes = 0;
}

void gc_drop_freed(void)
{
    for (struct gc_thread *thread = NULL; (thread = gc_core_next_thread(thread));) {
        memset(thread->freed, 0, sizeof thread->freed);
        thread->freed_bytes = 0;
    }
    AO_store(&gc_freed_bytes, 0);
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
    count_freed(self, jdi_cell_bytes(&gc_heap->space, block));
    if (gc_kinds[block.kind].disclaim)
        gc_disclaim_forget((void *)(gc_heap->space.start + offset));
    if (gc_kinds[block.kind].some_pinned)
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
        gc_die("GC_realloc: %p is not an object of the collected heap", object);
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
        if (gc_kinds[block.kind].some_pinned && gc_is_pinned(object))
            gc_pin(moved);
        memcpy(moved, object, JDI_MIN(bytes, room));
        GC_free(object);
    }
    return moved;
}
GC_ALIAS(GC_debug_realloc, GC_realloc);
GC_ALIAS(GC_debug_realloc_replacement, GC_realloc);

/* The only lists of free objects are those of GC_free; this prints the calling thread's. */
GC_EXPORT void GC_print_free_list(int number, size_t granules)
{
    struct gc_thread *self = gc_own_thread();
    if (granules == 0 || granules > JDI_MEDIUM_MAX / JDI_GRANULE)
        return;
    GC_alloc_lock(); /* a pause would drop the list */
    for (jd_kind kind = JD_DATA; kind < GC_FREED_KINDS; kind++) {
        uintptr_t *cell = self->freed[kind][jdi_class_of(granules * JDI_GRANULE)];
        for (; cell && gc_kinds[kind].number == number; cell = (uintptr_t *)~*cell)
            GC_printf("free object at %p\n", (void *)cell);
    }
    GC_alloc_unlock();
}
