/* Typed objects, the program's own kinds, and its mark procedures.
 *
 * A mark procedure may write, and may follow memory outside the heap, where no page is tracked. So
 * it runs only in pauses, and in each of them for every old object of its kind. */
#include "libgc/dropin.h"

/* A descriptor's low two bits say what the rest is. A bitmap runs down from the top bit. */
enum { BY_LENGTH, BY_BITMAP, BY_PROCEDURE, DESCRIPTOR_TAG = 3, BITMAP_WORDS = 62 };
enum { MOST_PROCEDURES = 64, FIRST_PROCEDURE = 8, MOST_KINDS = 64, FIRST_OWN_KIND = 4 };

/* The program treats the mark stack as opaque, so our tracer stands in for it. */
typedef jd_tracer *procedure_fn(void *object, jd_tracer *top, void *limit, unsigned long argument);

/* Under the allocation lock. */
static procedure_fn *procedures[MOST_PROCEDURES];
static jd_kind own_kinds[MOST_KINDS];
static unsigned procedure_count = FIRST_PROCEDURE, kind_count = FIRST_OWN_KIND;

static struct jdi_kind conservative(uint64_t bitmap, unsigned words)
{
    return (struct jdi_kind){.layout = bitmap ? JDI_WORDS : JDI_NO_REFERENCES,
                             .tags = jdi_any_word_tags,
                             .conservative = true,
                             .bitmap = bitmap,
                             .bitmap_words = words};
}

jd_kind gc_kind_define(const char *name, uint64_t bitmap, unsigned words)
{
    return jdi_kinds_add(&gc_heap->space.kinds, "libgc", name, conservative(bitmap, words));
}

static jd_kind find_typed(uint64_t bitmap, unsigned words)
{
    const struct jdi_kinds *kinds = &gc_heap->space.kinds;
    for (jd_kind kind = GC_FREED_KINDS; jdi_kind_exists(kinds, kind); kind++)
        if (kinds->of[kind].bitmap == bitmap && kinds->of[kind].bitmap_words == words)
            return kind;
    return JD_NO_KIND;
}

/* For a layout of `words` words that repeats. Scanning every word is always safe, and is what
 * happens to other descriptors, and to layouts beyond the first 186. */
static jd_kind typed_kind(unsigned long descriptor, unsigned words)
{
    gc_own_thread();
    if ((descriptor & DESCRIPTOR_TAG) != BY_BITMAP)
        return JD_CONSERVATIVE;
    uint64_t bitmap = 0;
    for (unsigned long bits = descriptor - BY_BITMAP; bits; bits &= bits - 1)
        bitmap |= (uint64_t)1 << (63 - __builtin_ctzl(bits));
    jd_kind kind = find_typed(bitmap, words);
    if (!kind && AO_load(&gc_heap->space.kinds.count) < JD_ABI_KINDS - MOST_KINDS) {
        GC_alloc_lock();
        kind = find_typed(bitmap, words);
        kind = kind ? kind : gc_kind_define("typed", bitmap, words);
        GC_alloc_unlock();
    }
    return kind ? kind : JD_CONSERVATIVE;
}

GC_EXPORT unsigned long GC_make_descriptor(const unsigned long *bitmap, size_t words)
{
    unsigned long descriptor = BY_BITMAP;
    for (size_t i = 0; i < words; i++) {
        if (!(bitmap[i / 64] >> i % 64 & 1))
            continue;
        if (i >= BITMAP_WORDS)
            return words * sizeof(void *) | BY_LENGTH;
        descriptor |= 1ul << (63 - i);
    }
    return descriptor;
}

GC_EXPORT void *GC_malloc_explicitly_typed(size_t bytes, unsigned long descriptor)
{
    return gc_alloc(typed_kind(descriptor, 64), bytes);
}
GC_ALIAS(GC_malloc_explicitly_typed_ignore_off_page, GC_malloc_explicitly_typed);

GC_EXPORT void *GC_calloc_explicitly_typed(size_t count, size_t bytes, unsigned long descriptor)
{
    size_t total, words = bytes / sizeof(void *);
    bool repeats = bytes % sizeof(void *) == 0 && words >= 1 && words <= 64;
    return gc_alloc(typed_kind(repeats ? descriptor : BY_LENGTH, (unsigned)words),
                    __builtin_mul_overflow(count, bytes, &total) ? SIZE_MAX : total);
}

static void call_procedure(jd_tracer *tracer, void *object, size_t bytes, void *data)
{
    (void)bytes;
    uintptr_t call = (uintptr_t)data >> 2;
    procedures[call % MOST_PROCEDURES](object, tracer, (void *)UINTPTR_MAX, call / MOST_PROCEDURES);
}

GC_EXPORT jd_tracer *GC_mark_and_push(void *object, jd_tracer *top, void *limit, void **slot)
{
    (void)limit;
    jdi_reach(top, slot, (uintptr_t)object, JDI_MAYBE);
    return top;
}

/* An object that marking has not reached may be dead: it keeps its young referents, and no more. */
void gc_trace_by_procedure(jd_tracer *tracer, size_t head)
{
    const struct jdi_space *space = &gc_heap->space;
    jdi_block block = jdi_block_at(space, head * JDI_BLOCK);
    jd_tracer young_only = *tracer;
    young_only.old = NULL;
    size_t cell = head * JDI_BLOCK;
    for (size_t left = jdi_span_cells(space, block); left > 0; left--) {
        if (jdi_mark(space, cell) == space->colour)
            jdi_scan_object(tracer, cell);
        else if (jdi_mark(space, cell) && jdi_phase(gc_heap) == JDI_PHASE_MARKING)
            jdi_scan_object(&young_only, cell);
        cell += jdi_cell_bytes(space, block);
    }
}

GC_EXPORT unsigned GC_new_proc(procedure_fn *procedure)
{
    GC_alloc_lock();
    unsigned number = procedure_count++;
    if (number >= MOST_PROCEDURES)
        jdi_die("GC_new_proc: the limit is %d procedures", MOST_PROCEDURES - FIRST_PROCEDURE);
    procedures[number] = procedure;
    GC_alloc_unlock();
    return number;
}
GC_ALIAS(GC_new_proc_inner, GC_new_proc);

/* Only ever passed back to GC_new_kind, which has no use for it. */
GC_EXPORT void **GC_new_free_list(void)
{
    static void *list[JD_ABI_RUNS * 2 + 1];
    return list;
}
GC_ALIAS(GC_new_free_list_inner, GC_new_free_list);

GC_EXPORT unsigned GC_new_kind(void **list, unsigned long descriptor, int adds_size, int clears)
{
    (void)list;
    (void)clears;
    jd_kind kind = typed_kind(adds_size ? BY_LENGTH : descriptor, 64);
    GC_alloc_lock();
    if ((descriptor & DESCRIPTOR_TAG) == BY_PROCEDURE)
        kind = jdi_kinds_add(&gc_heap->space.kinds, "GC_new_kind", "marked by procedure",
                             (struct jdi_kind){.layout = JDI_TRACED,
                                               .trace = call_procedure,
                                               .data = (void *)descriptor,
                                               .in_pauses = true});
    else if (descriptor == BY_LENGTH && !adds_size)
        kind = typed_kind(BY_BITMAP, 64);
    unsigned number = kind_count++;
    if (!kind || number >= MOST_KINDS)
        jdi_die("GC_new_kind: out of memory, or past the limit of %d", MOST_KINDS - FIRST_OWN_KIND);
    own_kinds[number] = kind;
    GC_alloc_unlock();
    return number;
}
GC_ALIAS(GC_new_kind_inner, GC_new_kind);

static jd_kind kind_numbered(int number)
{
    gc_own_thread();
    const jd_kind first[FIRST_OWN_KIND] = {JD_DATA, JD_CONSERVATIVE, gc_uncollectable_kind,
                                           gc_uncollectable_data_kind};
    if (number < 0 || number >= MOST_KINDS || (number >= FIRST_OWN_KIND && !own_kinds[number]))
        jdi_die("there is no libgc kind %d", number);
    return number < FIRST_OWN_KIND ? first[number] : own_kinds[number];
}

GC_EXPORT void *GC_generic_malloc(size_t bytes, int number)
{
    return gc_alloc(kind_numbered(number), bytes);
}
GC_ALIAS(GC_generic_malloc_ignore_off_page, GC_generic_malloc);
GC_ALIAS(GC_generic_or_special_malloc, GC_generic_malloc);
GC_ALIAS(GC_malloc_kind, GC_generic_malloc);
GC_ALIAS(GC_malloc_kind_global, GC_generic_malloc);

GC_EXPORT void GC_generic_malloc_many(size_t bytes, int number, void **list)
{
    jd_kind kind = kind_numbered(number);
    if (kind != gc_uncollectable_kind && kind != gc_uncollectable_data_kind)
        gc_alloc_many(kind, bytes, list);
    else if ((*list = gc_alloc(kind, bytes)))
        *(void **)*list = NULL;
}
