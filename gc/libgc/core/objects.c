/* Objects, spans and kinds. See core.h. */
#include "libgc/core/offsets.h"

#include "collect/cycle.h"
#include "collect/pause.h"
#include "mutator/thread.h"

_Static_assert(GC_GRANULE == (int)JDI_GRANULE && GC_MEDIUM_MAX == (int)JDI_MEDIUM_MAX &&
                   GC_LARGE == (int)JDI_LARGE && GC_FIRST_OWN_KIND == (int)JDI_FIRST_CUSTOM_KIND,
               "core.h repeats these");
_Static_assert(sizeof(struct gc_holes) == sizeof(struct jdi_cursor) &&
                   offsetof(struct gc_holes, bits) == offsetof(struct jdi_cursor, holes) &&
                   offsetof(struct gc_holes, first) == offsetof(struct jdi_cursor, window),
               "one is a view of the other");

/* A block outside the tables, or in a foreign region, reads as free. */
JDI_ALWAYS_INLINE jdi_block block_around(const void *address)
{
    if (!gc_heap)
        return (jdi_block){0};
    const struct jdi_space *space = gc_heap->space;
    size_t offset = offset_of(address);
    return JDI_LIKELY(offset < jdi_space_mapped(space)) ||
                   jdi_space_contains(space, (uintptr_t)address)
               ? jdi_block_at(space, offset)
               : (jdi_block){0};
}

struct gc_cell gc_core_cell(const void *address)
{
    jdi_block block = block_around(address);
    if (!block.bits)
        return (struct gc_cell){0};
    const struct jdi_space *space = gc_heap->space;
    char *start = address_of(jdi_cell_start(space, block, offset_of(address)));
    jd_keep_alive(address); /* a pause up to here must find more than its offset */
    return (struct gc_cell){start, jdi_cell_bytes(space, block), block.kind, block.size_class};
}

jd_kind gc_core_kind_of(const void *address)
{
    jd_kind kind = block_around(address).kind;
    jd_keep_alive(address);
    return kind;
}

size_t gc_core_size_of(const void *address)
{
    jdi_block block = block_around(address);
    size_t bytes = block.bits ? jdi_cell_bytes(gc_heap->space, block) : 0;
    jd_keep_alive(address);
    return bytes;
}

struct gc_shape gc_core_shape(const void *object)
{
    const struct jdi_space *space = gc_heap->space;
    size_t offset = offset_of(object);
    if (offset >= jdi_space_mapped(space))
        return (struct gc_shape){0};
    jdi_block block = jdi_block_at(space, offset);
    if (jdi_cell_start(space, block, offset) != offset)
        return (struct gc_shape){0};
    return (struct gc_shape){block.granules * JDI_GRANULE, block.kind, block.size_class};
}

unsigned char *gc_core_flags_of(const void *cell)
{
    return &gc_heap->space->client_bytes[offset_of(cell) / JDI_GRANULE];
}

/* Nobody else looks at a large object that is old, between cycles, or young and this thread's. A
 * cycle also passes by one that was born old since the last pause, which is neither stale nor
 * unswept. Then its blocks can go at once. */
bool gc_core_free_large(jd_thread *thread, const void *object, enum gc_birth birth)
{
    struct jdi_space *space = gc_heap->space;
    size_t head = jdi_block_at(space, offset_of(object)).head;
    size_t bytes = (size_t)space->spans[head].blocks * JDI_BLOCK;
    if (AO_load(&space->spans[head].finalizers))
        return false;
    if (birth == GC_BORN_YOUNG) { /* the thread gets its share of the nursery back */
        jdi_allocator_remove(space, &thread->allocator, head);
        thread->allocator.opened_bytes -= bytes;
        thread->credit += bytes;
    } else if (!space->spans[head].old_cells ||
               (birth != GC_BORN_OLD && jdi_phase(gc_heap) != JDI_PHASE_IDLE)) {
        return false;
    }
    jdi_large_free(space, head);
    return true;
}

enum gc_birth gc_core_birth(const jd_thread *thread, const void *object)
{
    const struct jdi_space *space = thread->space;
    jdi_block block = jdi_block_at(space, offset_of(object));
    size_t bytes = jdi_cell_bytes(space, block);
    if (!space->spans[block.head].old_cells)
        return GC_BORN_YOUNG;
    return jdi_born_old(space, block.kind, bytes) && thread->old_bytes >= bytes ? GC_BORN_OLD
                                                                                : GC_BORN_ELSEWHERE;
}

void gc_core_make_young(const void *object)
{
    struct jdi_space *space = gc_heap->space;
    size_t start = offset_of(object), head = start / JDI_BLOCK;
    jdi_block block = jdi_block_at(space, start);
    if (block.head != head || block.granules || !space->spans[head].old_cells)
        return;
    size_t bytes = jdi_cell_bytes(space, block);
    space->spans[head].old_cells = 0;
    AO_fetch_and_add(&space->old_bytes, -bytes);
    jdi_space_set_watermarks(space, start, start + bytes);
    AO_char_store_release(jdi_mark_at(space, start), 0); /* pairs with gc_core_find */
    jdi_allocator_add(space, &gc_heap->world->heir->allocator, head);
    gc_heap->pause->cost.allocated_bytes += bytes;
}

bool gc_core_may_be_young(const void *object)
{
    const struct jdi_space *space = gc_heap->space;
    jdi_block block = jdi_block_at(space, offset_of(object));
    return !jdi_mark(space, offset_of(object)) ||
           jdi_born_old(space, block.kind, jdi_cell_bytes(space, block));
}

/* A pause may come at any point. It gives an object a mark before it takes the watermark away, and
 * the other way round when it makes one young again. So one of the three looks finds it. */
void *gc_core_find(const void *address)
{
    jdi_block block = block_around(address);
    if (!block.bits)
        return NULL;
    const struct jdi_space *space = gc_heap->space;
    size_t offset = offset_of(address), cell = jdi_cell_start(space, block, offset);
    const unsigned char *mark = jdi_mark_at(space, cell);
    bool found = AO_char_load_acquire(mark) || jdi_below_watermark(space, offset);
    AO_nop_read();
    char *object = found || AO_char_load(mark) ? (char *)space->start + cell : NULL;
    jd_keep_alive(object);
    jd_keep_alive(address); /* a pause up to here must find more than its offset */
    return object;
}

unsigned gc_core_class_of(size_t bytes)
{
    return bytes > JDI_MEDIUM_MAX ? JDI_LARGE : jdi_class_of(JDI_MAX(bytes, 1));
}

size_t gc_core_cell_bytes(unsigned size_class)
{
    return gc_heap->space->classes[size_class].cell_bytes;
}

struct gc_holes *gc_core_holes(jd_thread *thread)
{
    return (struct gc_holes *)thread->allocator.small;
}

/* Spans start at a block, and the sizes of cells are evenly spaced between powers of two. */
size_t gc_core_natural_alignment(void)
{
    return JDI_BLOCK;
}

enum gc_mark gc_core_mark(const void *address)
{
    const struct jdi_space *space = gc_heap->space;
    size_t offset = offset_of(address);
    if (!jdi_space_contains(space, (uintptr_t)address))
        return GC_MARK_CURRENT;
    unsigned char mark =
        jdi_mark(space, jdi_cell_start(space, jdi_block_at(space, offset), offset));
    return mark == space->colour ? GC_MARK_CURRENT : mark ? GC_MARK_STALE : GC_MARK_NONE;
}

bool gc_core_marking(void)
{
    return jdi_phase(gc_heap) == JDI_PHASE_MARKING && !gc_heap->pause->marked;
}

size_t gc_divided_blocks;

void gc_core_divide_heap(void)
{
    gc_divided_blocks = gc_heap ? AO_load_acquire(&gc_heap->space->frontier) : 0;
}

bool gc_core_next_span(struct gc_span *span, size_t part, jd_kind least)
{
    const struct jdi_space *space = gc_heap->space;
    size_t head = span->start ? offset_of(span->start) / JDI_BLOCK + 1 : first_block_of(part);
    for (size_t end = first_block_of(part + 1); head < end; head++) {
        jdi_block block = jdi_block_at(space, head * JDI_BLOCK);
        if (block.kind < least || block.head != head)
            continue;
        *span = (struct gc_span){address_of(head * JDI_BLOCK), jdi_cell_bytes(space, block),
                                 jdi_span_cells(space, block), block.kind};
        return true;
    }
    return false;
}

/* Objects with a mark procedure are traced in every pause, whatever was written. */
static enum gc_use use_of(const struct jdi_space *space, jdi_block block)
{
    if (!block.bits || !space->spans[block.head].old_cells)
        return GC_NOTHING_OLD;
    if (space->kinds.of[block.kind].layout == JDI_WORDS)
        return jdi_span_reusable(space, block) ? GC_POINTERS_AND_ROOM : GC_POINTERS;
    return block.granules && !jdi_span_reusable(space, block) ? GC_SMALL_DATA : GC_OTHER_DATA;
}

struct gc_stretch gc_core_stretch(const void *address)
{
    const struct jdi_space *space = gc_heap->space;
    size_t offset = offset_of(address), end = (offset / JDI_BLOCK + 1) * JDI_BLOCK;
    jdi_block block = jdi_block_at(space, offset);
    if (block.bits)
        end = ((size_t)block.head + space->spans[block.head].blocks) * JDI_BLOCK;
    else if (!space->regions[offset / JDI_REGION].taken)
        end = jdi_round_up(end, JDI_REGION);
    return (struct gc_stretch){use_of(space, block), JDI_MAX(end, offset + JDI_BLOCK) - offset};
}

bool gc_core_taken_alike(const void *address, const void *taken)
{
    const struct jdi_space *space = gc_heap->space;
    jdi_block block = jdi_block_at(space, offset_of(address));
    jdi_block model = jdi_block_at(space, offset_of(taken));
    return !block.bits || (block.kind == model.kind && block.size_class == model.size_class &&
                           jdi_span_reusable(space, block));
}

jd_kind gc_core_kind_by_bitmap(const char *name, uint64_t bitmap, unsigned words)
{
    return jdi_kinds_add(&gc_heap->space->kinds, "libgc", name,
                         (struct jdi_kind){.layout = bitmap ? JDI_WORDS : JDI_NO_REFERENCES,
                                           .tags = jdi_any_word_tags,
                                           .conservative = true,
                                           .bitmap = bitmap,
                                           .bitmap_words = words});
}

jd_kind gc_core_kind_by_function(const char *name, jd_trace_fn *trace, void *data)
{
    return jdi_kinds_add(
        &gc_heap->space->kinds, "libgc", name,
        (struct jdi_kind){.layout = JDI_TRACED, .trace = trace, .data = data, .in_pauses = true});
}

bool gc_core_kind_has_function(jd_kind kind)
{
    return gc_heap->space->kinds.of[kind].layout == JDI_TRACED;
}

size_t gc_core_kinds_left(void)
{
    return JD_ABI_KINDS - AO_load(&gc_heap->space->kinds.count);
}
