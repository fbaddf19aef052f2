/* Finding, freeing and resizing objects, and keeping the uncollectable ones.
 *
 * A marker may be scanning an object that the program frees. So a freed cell is only ever reused
 * as the same kind and size, from a list that the next pause drops; what is on it then is garbage.
 * Until then a stale pointer may keep it, so its references are cleared: in a queue they would lead
 * to every later node. */
#include "libgc/dropin.h"

#include <string.h>

enum { FREED_BYTES_HELD = 65536, PAGE_ROUNDED_FROM = 2048 };

int GC_is_heap_ptr(const void *pointer)
{
    return gc_core_kind_of(pointer) != JD_NO_KIND;
}

/* Takes no lock, so a signal's handler may call it. */
void *GC_base(void *pointer)
{
    return gc_core_find(pointer);
}

size_t GC_size(const void *object)
{
    return gc_core_size_of(object);
}

GC_EXPORT int GC_get_kind_and_size(const void *object, size_t *bytes)
{
    if (bytes)
        *bytes = GC_size(object);
    return gc_kinds[gc_core_kind_of(object)].number;
}

void *gc_pin(void *object)
{
    if (GC_is_heap_ptr(object))
        *gc_core_flags_of(object) |= GC_PINNED;
    jd_keep_alive(object);
    return object;
}

static void unpin(void *cell, jd_kind kind)
{
    if (gc_kinds[kind].some_pinned)
        AO_char_store_release(gc_core_flags_of(cell), 0);
}

bool gc_is_pinned(const void *object)
{
    return *gc_core_flags_of(object) & GC_PINNED;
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
    for (struct gc_thread *thread = NULL; (thread = gc_next_thread(thread));) {
        if (thread->has_freed)
            memset(thread->freed, 0, sizeof thread->freed);
        thread->has_freed = false;
        thread->further_kinds = 0;
        thread->freed_bytes = 0;
    }
    AO_store(&gc_freed_bytes, 0);
}

/* What interprets an object might follow the link of a list, and what is disclaimed is watched. */
static bool is_reusable(jd_kind kind)
{
    return !gc_kinds[kind].interpreted && !gc_kinds[kind].disclaim;
}

/* For both of these the thread is busy and running. False if memory is refused. */
static bool provide_lists(struct gc_thread *self, jd_kind kind)
{
    if (kind < GC_BASIC_KINDS)
        return true;
    if (!self->further_freed &&
        !(self->further_freed = jdi_map(JD_ABI_KINDS * sizeof(gc_freed_lists))))
        return false;
    for (; self->further_kinds <= kind; self->further_kinds++)
        memset(self->further_freed[self->further_kinds], 0, sizeof(gc_freed_lists));
    return true;
}

static void list_as_freed(struct gc_thread *self, void *cell, jd_kind kind, unsigned size_class)
{
    void **list = &gc_freed_of(self, kind)[size_class];
    *(uintptr_t *)cell = ~(uintptr_t)*list; /* hidden from markers */
    *list = cell;
    self->has_freed = true;
}

/* Pages that the program never touched stay so. */
static void clear_written(char *start, size_t bytes)
{
    static const char zeros[4096];
    for (size_t done = 0, step; done < bytes; done += step) {
        step = JDI_MIN(bytes - done, sizeof zeros);
        if (memcmp(start + done, zeros, step) != 0)
            memset(start + done, 0, step);
    }
}

static bool has_references(jd_kind kind)
{
    return kind != JD_DATA && kind != gc_uncollectable_data_kind;
}

static void clear(struct gc_cell cell)
{
    if (!has_references(cell.kind))
        return;
    /* Pauses go on tracing it, and a mark procedure need not cope with one that is half cleared. */
    bool locks = gc_kinds[cell.kind].interpreted && !gc_marker.tracer;
    if (locks)
        GC_alloc_lock();
    if (cell.size_class == GC_LARGE)
        clear_written(cell.start, cell.bytes);
    else
        memset(cell.start, 0, cell.bytes);
    if (locks)
        GC_alloc_unlock();
}

/* False if it is left to a collection. */
static bool free_large(struct gc_thread *self, void *object, struct gc_cell cell)
{
    gc_enter(self);
    struct jdi_pair *pair = jdi_table_find(&self->births, (uintptr_t)cell.start);
    enum gc_birth birth = pair ? (enum gc_birth)pair->value : GC_BORN_ELSEWHERE;
    bool freed = gc_core_free_large(self->thread, object, birth);
    if (freed && pair)
        jdi_table_remove(&self->births, pair);
    if (freed && birth == GC_BORN_YOUNG)
        AO_fetch_and_add(&gc_bytes_outside_nursery, cell.bytes);
    gc_leave(self);
    return freed;
}

/* As when one thread frees the buffers that another makes. */
static void offer_for_reuse(struct gc_thread *self, void *object, struct gc_cell cell)
{
    clear(cell);
    if (!is_reusable(cell.kind))
        return;
    gc_enter(self);
    jd_keep_alive(object); /* through any pause up to here */
    gc_commons_offer_large(cell);
    gc_leave(self);
}

static JDI_NOINLINE void free_any(struct gc_thread *self, void *object)
{
    struct gc_cell cell = gc_core_cell(object);
    if (!cell.start)
        return;
    count_freed(self, cell.bytes);
    if (gc_kinds[cell.kind].disclaim)
        gc_disclaim_forget(cell.start);
    bool at_once = cell.size_class == GC_LARGE && self && gc_core_running(self->thread);
    if (!at_once) /* first: if no pause sees this thread, only the pin keeps the cell */
        clear(cell);
    unpin(cell.start, cell.kind);
    if (at_once && !free_large(self, object, cell))
        offer_for_reuse(self, object, cell);
    if (cell.size_class == GC_LARGE || !is_reusable(cell.kind) || !self)
        return;

    gc_begin_busy(self);
    jd_keep_alive(object); /* a pause up to here must find more than its offset */
    if (gc_core_running(self->thread) && provide_lists(self, cell.kind))
        list_as_freed(self, cell.start, cell.kind, cell.size_class);
    gc_end_busy(self, false);
}

void GC_free(void *object)
{
    /* A hook that we call must leave the thread busy, so what it frees waits for a cycle. */
    struct gc_thread *self = gc_self && !gc_self->busy ? gc_self : NULL;
    struct gc_shape shape = self ? gc_core_shape(object) : (struct gc_shape){0};
    if (!shape.bytes || shape.kind >= GC_BASIC_KINDS || !gc_core_running(self->thread)) {
        free_any(self, object);
        return;
    }
    count_freed(self, shape.bytes);
    if (has_references(shape.kind))
        memset(object, 0, shape.bytes);
    unpin(object, shape.kind);
    gc_begin_busy(self);
    list_as_freed(self, object, shape.kind, shape.size_class);
    gc_end_busy(self, false);
}
GC_ALIAS(GC_debug_free, GC_free);

GC_EXPORT void *GC_realloc(void *object, size_t bytes)
{
    if (!object)
        return GC_malloc(bytes);
    struct gc_cell cell = gc_core_cell(object);
    if (!cell.start)
        gc_die("GC_realloc: %p is not an object of the collected heap", object);
    if (bytes == 0) {
        GC_free(object);
        return NULL;
    }
    size_t room = (size_t)(cell.start + cell.bytes - (char *)object);
    if (bytes <= room - (GC_all_interior_pointers != 0) && bytes >= room / 2) {
        if (cell.kind != JD_DATA)
            memset((char *)object + bytes, 0, room - bytes);
        return object;
    }
    /* The rest of its last page spares a buffer a copy for each small step. */
    void *moved = gc_alloc(cell.kind, bytes > PAGE_ROUNDED_FROM ? bytes | 4095 : bytes);
    if (moved) {
        if (gc_kinds[cell.kind].some_pinned && gc_is_pinned(object))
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
    if (granules == 0 || granules > GC_MEDIUM_MAX / GC_GRANULE)
        return;
    GC_alloc_lock(); /* a pause would drop the list */
    for (jd_kind kind = JD_DATA; gc_freed_of(self, kind); kind++) {
        uintptr_t *cell = gc_freed_of(self, kind)[gc_core_class_of(granules * GC_GRANULE)];
        for (; cell && gc_kinds[kind].number == number; cell = (uintptr_t *)~*cell)
            GC_printf("free object at %p\n", (void *)cell);
    }
    GC_alloc_unlock();
}
