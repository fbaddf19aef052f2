/* Roots: static data, the program's ranges and hook, uncollectable objects, and what links and
 * finalizers need kept. All are read in pauses alone, so the program may release a range as soon as
 * it has withdrawn it. The allocation lock guards everything here. */
#include "libgc/dropin.h"

#include <link.h>

static struct jdi_vector exclusions; /* of struct jdi_range */
static struct jdi_vector pushed;     /* of struct jdi_range: by the hook, in this pause */
static struct jdi_vector kept;       /* of addresses */
static jd_tracer *hook_tracer;       /* while the hook runs */

static void lock_ranges(void)
{
    GC_init();
    GC_alloc_lock();
    pthread_mutex_lock(&gc_heap->roots.lock);
}

static void unlock_ranges(void)
{
    pthread_mutex_unlock(&gc_heap->roots.lock);
    GC_alloc_unlock();
}

GC_EXPORT void GC_add_roots(void *low, void *high)
{
    char *start = (char *)jdi_round_up((uintptr_t)low, sizeof(void *));
    if (!start || start >= (char *)high)
        return;
    size_t bytes = (size_t)((char *)high - start) / sizeof(void *) * sizeof(void *);
    lock_ranges();
    struct jdi_range *range = jdi_roots_find(&gc_heap->roots, start);
    if (range)
        range->bytes = JDI_MAX(range->bytes, bytes);
    else if (!jdi_roots_add(&gc_heap->roots, start, bytes))
        jdi_die("GC_add_roots: the system refused memory");
    unlock_ranges();
}

static void remove_if_within(struct jdi_range *range, const char *low, const char *high)
{
    if (range && range->start >= low && range->start + range->bytes <= high)
        jdi_roots_remove(&gc_heap->roots, range);
}

/* Removes every range that lies within these bounds, by whichever search is shorter. */
GC_EXPORT void GC_remove_roots(void *low, void *high)
{
    lock_ranges();
    struct jdi_roots *roots = &gc_heap->roots;
    if (((uintptr_t)high - (uintptr_t)low) / sizeof(void *) < roots->ranges.count / 4)
        for (uintptr_t start = jdi_round_up((uintptr_t)low, sizeof(void *));
             start < (uintptr_t)high; start += sizeof(void *))
            remove_if_within(jdi_roots_find(roots, (void *)start), low, high);
    else
        for (size_t i = roots->ranges.count; i-- > 0;)
            remove_if_within((struct jdi_range *)roots->ranges.items + i, low, high);
    unlock_ranges();
}

GC_EXPORT void GC_clear_roots(void)
{
    GC_remove_roots(NULL, (void *)UINTPTR_MAX);
}

static void remember(struct jdi_vector *ranges, void *low, void *high)
{
    struct jdi_range *range = low < high ? jdi_vector_add(ranges, sizeof *range) : NULL;
    if (range) /* else more is scanned, or less is verified */
        *range = (struct jdi_range){low, (size_t)((char *)high - (char *)low)};
}

GC_EXPORT void GC_exclude_static_roots(void *low, void *high)
{
    GC_alloc_lock();
    remember(&exclusions, low, high);
    GC_alloc_unlock();
}

GC_EXPORT void GC_clear_exclusion_table(void)
{
    GC_alloc_lock();
    exclusions.count = 0;
    GC_alloc_unlock();
}

/* Leaves out the exclusions from number `first` on. */
static void trace_static(jd_tracer *tracer, char *low, char *high, size_t first)
{
    const struct jdi_range *excluded = exclusions.items;
    for (size_t i = first; i < exclusions.count && low < high; i++) {
        if (excluded[i].start < high && excluded[i].start + excluded[i].bytes > low) {
            trace_static(tracer, low, excluded[i].start, i + 1);
            low = excluded[i].start + excluded[i].bytes;
        }
    }
    if (low < high)
        jd_trace_range(tracer, low, (size_t)(high - low));
}

void gc_roots_trace_range(jd_tracer *tracer, const void *start, size_t bytes)
{
    trace_static(tracer, (char *)start, (char *)start + bytes, 0);
}

static int trace_library(struct dl_phdr_info *library, size_t bytes, void *tracer)
{
    (void)bytes;
    const ElfW(Phdr) *headers = library->dlpi_phdr, *end = headers + library->dlpi_phnum;
    for (const ElfW(Phdr) *segment = headers; segment < end; segment++) {
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
            continue;
        uintptr_t low = segment->p_vaddr, high = low + segment->p_memsz;
        for (const ElfW(Phdr) *constant = headers; constant < end; constant++)
            if (constant->p_type == PT_GNU_RELRO && constant->p_vaddr == low)
                low += constant->p_memsz;
        trace_static(tracer, (char *)(library->dlpi_addr + low),
                     (char *)(library->dlpi_addr + high), 0);
    }
    return 0;
}

GC_EXPORT void GC_push_all(void *low, void *high)
{
    if (!hook_tracer)
        jdi_die("GC_push_all and its relatives work only inside the GC_push_other_roots hook");
    if (low < high)
        jd_trace_range(hook_tracer, low, (size_t)((char *)high - (char *)low));
    remember(&pushed, low, high);
}
GC_ALIAS(GC_push_all_eager, GC_push_all);
GC_ALIAS(GC_push_conditional, GC_push_all);

GC_EXPORT void GC_set_mark_bit(const void *object)
{
    if (hook_tracer) /* outside a collection, a mark would not last */
        jdi_reach(hook_tracer, NULL, (uintptr_t)object, JDI_MAYBE);
}

bool gc_keep(const void *address, bool strong)
{
    const struct jdi_space *space = &gc_heap->space;
    size_t object = jdi_space_find(space, (uintptr_t)address);
    if (!object || jdi_mark(space, object) == space->colour || (!strong && jdi_mark(space, object)))
        return true;
    uintptr_t *keep = jdi_vector_add(&kept, sizeof *keep);
    if (keep)
        *keep = (uintptr_t)address;
    return keep != NULL;
}

static void trace_common(jd_tracer *tracer, bool procedures)
{
    const struct jdi_space *space = &gc_heap->space;
    if (!GC_no_dls)
        dl_iterate_phdr(trace_library, tracer);
    jd_trace(tracer, gc_starts);
    for (size_t head = 1, end = AO_load(&space->frontier); head < end; head++) {
        jdi_block block = jdi_block_at(space, head * JDI_BLOCK);
        if (block.kind < JDI_FIRST_CUSTOM_KIND || block.head != head)
            continue;
        if (block.kind == gc_uncollectable_kind || block.kind == gc_uncollectable_data_kind)
            gc_trace_pinned(tracer, head);
        else if (procedures && space->kinds.of[block.kind].layout == JDI_TRACED)
            gc_trace_by_procedure(tracer, head);
    }
}

void gc_roots_trace(jd_tracer *tracer, bool whole)
{
    static size_t data_cycle; /* the last in which all finalizers' data was shaded */
    pushed.count = 0;
    hook_tracer = tracer;
    if (GC_push_other_roots)
        GC_push_other_roots();
    hook_tracer = NULL;
    trace_common(tracer, !whole);

    bool new_cycle = tracer->old && data_cycle != jdi_cycles_started(gc_heap);
    data_cycle = new_cycle ? jdi_cycles_started(gc_heap) : data_cycle;
    gc_finalizers_trace(tracer, new_cycle);
    if (!whole)
        jd_trace_range(tracer, kept.items, kept.count * sizeof(uintptr_t));
    kept.count = 0;
}

void gc_roots_walk(jd_tracer *tracer)
{
    const struct jdi_range *ranges = pushed.items;
    for (size_t i = 0; i < pushed.count; i++)
        jd_trace_range(tracer, ranges[i].start, ranges[i].bytes);
    trace_common(tracer, false);
    gc_finalizers_trace(tracer, true);
}
