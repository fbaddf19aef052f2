/* The GC_malloc family. */
#include "libgc/dropin.h"

#include <errno.h>
#include <string.h>

enum { BATCH_BYTES = 4096, SIZE_MAP_LAST = 2048 };

/* With interior pointers on, programs count on a pointer one past the end keeping the object. */
static size_t padded(size_t bytes)
{
    return bytes + (GC_all_interior_pointers && bytes != SIZE_MAX);
}

/* As in jd_alloc: above 256 and 512 bytes, only every second and fourth class is used. */
static inline size_t small_class_of(size_t bytes)
{
    return ((bytes - 1) | (size_t)(15 + (bytes > 256) * 16 + (bytes > 512) * 32)) / GC_GRANULE;
}

static inline bool has_freed(struct gc_thread *self, jd_kind kind, size_t size_class)
{
    void **lists = gc_freed_of(self, kind);
    return lists && lists[size_class];
}

static inline uintptr_t take_freed(struct gc_thread *self, jd_kind kind, size_t size_class)
{
    void **list = &gc_freed_of(self, kind)[size_class];
    uintptr_t *cell = *list;
    *list = (void *)~*cell;
    return (uintptr_t)cell;
}

JDI_ALWAYS_INLINE void zero_cell(uintptr_t cell, size_t size_class)
{
    if (JDI_UNLIKELY(size_class > 3)) {
        /* One memset would become "rep stos", which is slow to start. */
        enum { STEP = 4 * GC_GRANULE };
        const uintptr_t last = cell + (size_class + 1) * GC_GRANULE - STEP;
        for (; cell < last; cell += STEP) {
            __builtin_memset((void *)cell, 0, STEP);
            __asm__("" : "+r"(cell)); /* keeps the loop a loop */
        }
        __builtin_memset((void *)last, 0, STEP);
        return;
    }
    /* Overlapping stores, and no branch on the size. */
    const size_t last = size_class * GC_GRANULE, second = last / 2 & GC_GRANULE;
    __builtin_memset((void *)cell, 0, GC_GRANULE);
    __builtin_memset((void *)(cell + second), 0, GC_GRANULE);
    __builtin_memset((void *)(cell + last - second), 0, GC_GRANULE);
    __builtin_memset((void *)(cell + last), 0, GC_GRANULE);
}

JDI_ALWAYS_INLINE uintptr_t zeroed(uintptr_t cell, jd_kind kind, size_t size_class)
{
    if (kind != JD_DATA) {
        zero_cell(cell, size_class);
        AO_compiler_barrier();
    }
    return cell;
}

/* A cell that is at hand, zeroed unless it is for data; or 0. The thread is busy. A fork does not
 * wait for that, and its child may hand any cell that was taken to a mark procedure. So the cursor
 * or the holes move on only after the zeroing. Kinds with a procedure have no freed cells. */
JDI_ALWAYS_INLINE uintptr_t take_cell(struct gc_thread *self, jd_kind kind, size_t size_class)
{
    jd_abi_thread *abi = (jd_abi_thread *)self->thread;
    if (JDI_UNLIKELY(__atomic_load_n(&abi->stop, __ATOMIC_RELAXED)))
        return 0;
    if (JDI_UNLIKELY(has_freed(self, kind, size_class)))
        return zeroed(take_freed(self, kind, size_class), kind, size_class);
    const size_t bytes = (size_class + 1) * GC_GRANULE;
    jd_abi_run *run = &abi->runs[kind][size_class];
    uintptr_t cell = run->cursor;
    if (JDI_LIKELY(cell < run->limit)) {
        __builtin_prefetch((const void *)(cell + bytes + 512), 1);
        run->cursor = zeroed(cell, kind, size_class) + bytes;
        return cell;
    }
    struct gc_holes *holes = &self->holes[(size_t)kind * JD_ABI_RUNS + size_class];
    uint64_t bits = holes->bits;
    if (!bits)
        return 0;
    cell = zeroed(holes->first + (unsigned)__builtin_ctzll(bits) * bytes, kind, size_class);
    holes->bits = bits & (bits - 1);
    return cell;
}

struct request {
    jd_kind kind;
    size_t bytes;
};

static void do_chores(struct gc_thread *self)
{
    if (self->added_finalizer)
        gc_core_pace(self->thread);
    self->added_finalizer = false;
    gc_core_start_workers_if_due();
    gc_pages_work_while_resting();
}

/* If the table has no room, the object is only left to a collection when it is freed. */
static void note_birth(struct gc_thread *self, void *object, const struct request *request)
{
    enum gc_birth birth = gc_core_birth(self->thread, object);
    if (birth == GC_BORN_OLD)
        AO_fetch_and_add(&gc_bytes_outside_nursery, request->bytes);
    struct jdi_pair *pair = jdi_table_add(&self->births, (uintptr_t)object);
    if (pair)
        pair->value = birth;
}

static void *allocate(void *argument)
{
    const struct request *request = argument;
    struct gc_thread *self = gc_self;
    do_chores(self);
    unsigned size_class = gc_core_class_of(request->bytes);
    if (size_class < JD_ABI_RUNS && gc_commons_serve(self, request->kind))
        return gc_commons_alloc(self, request->kind, size_class);
    if (size_class >= JD_ABI_RUNS && size_class < GC_LARGE &&
        has_freed(self, request->kind, size_class)) /* GC_free has cleared all but the link */
        return memset((void *)take_freed(self, request->kind, size_class), 0, sizeof(uintptr_t));
    void *object =
        size_class == GC_LARGE ? gc_commons_take_large(request->kind, request->bytes) : NULL;
    if (object)
        return object;

    object = jd_abi_alloc(self->thread, request->kind, request->bytes);
    if (object && size_class == GC_LARGE)
        note_birth(self, object, request);
    return object;
}

/* A large object is born old to spare pauses from scanning it. But all its pages read as written,
 * so here the next minor pause would scan it anyway, and even if it had died. */
void gc_alloc_end_period(bool minor)
{
    for (struct gc_thread *thread = NULL; (thread = gc_next_thread(thread));) {
        struct jdi_table *objects = &thread->births;
        for (size_t i = 0; minor && objects->count && i < objects->capacity; i++)
            if (objects->places[i].key && objects->places[i].value == GC_BORN_OLD)
                gc_core_make_young((void *)objects->places[i].key);
        jdi_table_clear(objects);
    }
}

void *gc_alloc_only(jd_kind kind, size_t bytes)
{
    return gc_in_collector_only(allocate, &(struct request){kind, bytes});
}

/* The program's hooks run with no lock held, and may leave by longjmp or an exception. */
static JDI_NOINLINE void *alloc_slow(size_t asked, jd_kind kind)
{
    void *object = gc_in_collector(allocate, &(struct request){kind, padded(asked)});
    if (object)
        return object;
    gc_settings.warn_proc("GC Warning: Out of memory with a heap of %lu MiB\n",
                          GC_get_heap_size() / JDI_MIB);
    return GC_oom_fn(asked);
}

static JDI_NOINLINE void *attend_and_return(struct gc_thread *self, void *object)
{
    gc_attend(self, false);
    return object;
}

/* All its calls are jumps, so it saves no registers. */
JDI_ALWAYS_INLINE void *alloc(jd_kind kind, size_t asked)
{
    struct gc_thread *self = gc_self;
    size_t bytes = asked + (GC_all_interior_pointers != 0);
    if (JDI_UNLIKELY(!self || bytes - 1 >= JD_SMALL_MAX))
        return alloc_slow(asked, kind);
    size_t size_class = small_class_of(bytes);
    gc_begin_busy(self);
    uintptr_t cell = take_cell(self, kind, size_class);
    if (JDI_UNLIKELY(!cell))
        return alloc_slow(asked, kind); /* which is busy at once, and stops being so */
    return gc_stop_being_busy(self) ? attend_and_return(self, (void *)cell) : (void *)cell;
}

void *gc_alloc(jd_kind kind, size_t bytes)
{
    void *object = alloc(kind, bytes);
    if (gc_kinds[kind].disclaim && gc_core_kind_of(object) == kind) /* GC_oom_fn's need not be */
        gc_disclaim_watch(object);
    return gc_kinds[kind].all_pinned ? gc_pin(object) : object;
}

void *GC_malloc(size_t bytes)
{
    return alloc(JD_CONSERVATIVE, bytes);
}
GC_ALIAS(GC_malloc_ignore_off_page, GC_malloc);
GC_ALIAS(GC_malloc_stubborn, GC_malloc);

GC_EXPORT void *GC_malloc_atomic(size_t bytes)
{
    return alloc(JD_DATA, bytes);
}
GC_ALIAS(GC_malloc_atomic_ignore_off_page, GC_malloc_atomic);

GC_EXPORT void *GC_malloc_uncollectable(size_t bytes)
{
    gc_own_thread();
    return gc_alloc(gc_uncollectable_kind, bytes - (bytes && GC_all_interior_pointers));
}

GC_EXPORT void *GC_malloc_atomic_uncollectable(size_t bytes)
{
    gc_own_thread();
    return gc_alloc(gc_uncollectable_data_kind, bytes - (bytes && GC_all_interior_pointers));
}

struct batch {
    struct request request;
    void **list;
};

/* No pause comes between the first cell and the store of the list: in a kind without references,
 * only the program's own mark procedure can follow the links. */
static void *allocate_batch(void *argument)
{
    const struct batch *batch = argument;
    jd_kind kind = batch->request.kind;
    do_chores(gc_self);
    void **first = jd_abi_alloc(gc_self->thread, kind, batch->request.bytes), **last = first;
    size_t size_class = gc_core_class_of(batch->request.bytes);
    size_t left =
        first && size_class < JD_ABI_RUNS ? BATCH_BYTES / GC_GRANULE / (size_class + 1) : 1;
    for (uintptr_t cell; --left > 0 && (cell = take_cell(gc_self, kind, size_class));)
        last = *last = (void *)cell;
    if (last)
        *last = NULL;
    return *batch->list = first;
}

void gc_alloc_many(jd_kind kind, size_t bytes, void **list)
{
    struct batch batch = {{kind, JDI_MAX(bytes, 1)}, list};
    /* Finalizers run first: they may allocate from this list, which the caller must find full. */
    gc_finalizers_notify(gc_own_thread());
    if (!gc_in_collector_only(allocate_batch, &batch) && (*list = GC_oom_fn(bytes)))
        *(void **)*list = NULL;
}

GC_EXPORT void *GC_malloc_many(size_t bytes)
{
    void *list;
    gc_alloc_many(JD_CONSERVATIVE, padded(bytes), &list);
    return list;
}

GC_EXPORT void *GC_memalign(size_t alignment, size_t bytes)
{
    if (alignment <= GC_GRANULE)
        return GC_malloc(bytes);
    bool power_of_two = (alignment & (alignment - 1)) == 0;
    if (power_of_two && alignment <= gc_core_natural_alignment() && bytes < PTRDIFF_MAX)
        return GC_malloc(jdi_round_up(JDI_MAX(padded(bytes), 1), alignment) - padded(0));

    /* Any pointer into an object keeps it, so the aligned address can lie inside a larger one. */
    char *object = GC_malloc(bytes > SIZE_MAX - alignment ? SIZE_MAX : bytes + alignment);
    /* A pause in the middle of jdi_round_up might find only a quotient. */
    return object ? object + (alignment - (uintptr_t)object % alignment) % alignment : NULL;
}

GC_EXPORT int GC_posix_memalign(void **result, size_t alignment, size_t bytes)
{
    if (alignment < sizeof(void *) || (alignment & (alignment - 1)))
        return EINVAL;
    *result = GC_memalign(alignment, bytes);
    return *result ? 0 : ENOMEM;
}

GC_EXPORT size_t GC_get_size_map_at(int bytes)
{
    GC_init();
    return bytes < 0 || bytes > SIZE_MAP_LAST
               ? SIZE_MAX
               : gc_core_cell_bytes(gc_core_class_of(padded((size_t)bytes)));
}

GC_EXPORT char *GC_strndup(const char *text, size_t most)
{
    size_t length = strnlen(text, most);
    char *copy = GC_malloc_atomic(length + 1);
    if (!copy) {
        errno = ENOMEM;
        return NULL;
    }
    copy[length] = '\0';
    return memcpy(copy, text, length);
}

GC_EXPORT char *GC_strdup(const char *text)
{
    return text ? GC_strndup(text, PTRDIFF_MAX) : NULL;
}

/* Programs built with GC_DEBUG pass a file and a line too, which are ignored. */
GC_ALIAS(GC_debug_malloc, GC_malloc);
GC_ALIAS(GC_debug_malloc_replacement, GC_malloc);
GC_ALIAS(GC_debug_malloc_stubborn, GC_malloc);
GC_ALIAS(GC_debug_malloc_ignore_off_page, GC_malloc);
GC_ALIAS(GC_debug_malloc_atomic, GC_malloc_atomic);
GC_ALIAS(GC_debug_malloc_atomic_ignore_off_page, GC_malloc_atomic);
GC_ALIAS(GC_debug_malloc_uncollectable, GC_malloc_uncollectable);
GC_ALIAS(GC_debug_malloc_atomic_uncollectable, GC_malloc_atomic_uncollectable);
GC_ALIAS(GC_debug_strdup, GC_strdup);
GC_ALIAS(GC_debug_strndup, GC_strndup);
