/* Roots: static data, the program's ranges and hook, uncollectable objects, and what links and
 * finalizers need kept. All are read in pauses alone, so the program may release a range as soon as
 * it has withdrawn it. The allocation lock guards everything here. */
#include "libgc/dropin.h"

#include <link.h>

static struct jdi_vector exclusions; /* of struct gc_range */
static struct jdi_vector pushed;     /* of struct gc_range: by the hook, in this pause */
static struct jdi_vector copied;     /* of words: from ranges that the hook may have released */
static bool in_hook;

/* The mark procedures of stale objects wait until this pause has failed to end the marking. Such a
 * call shades nothing, and one that a live object needs might skip what it has visited. */
static bool stale_ones_wait;

/* For gc_keep: from the number of a group of granules to a bit for each object that starts there.
 * Objects that are made one after another so share an entry. */
static struct jdi_table kept;
enum { GROUP_GRANULES = 8 * sizeof(uintptr_t) };

GC_EXPORT void GC_add_roots(void *low, void *high)
{
    char *start = (char *)jdi_round_up((uintptr_t)low, sizeof(void *));
    if (!start || start >= (char *)high)
        return;
    size_t bytes = (size_t)((char *)high - start) / sizeof(void *) * sizeof(void *);
    GC_init();
    GC_alloc_lock();
    if (!gc_core_add_range(start, bytes))
        gc_die("GC_add_roots: the system refused memory");
    GC_alloc_unlock();
}

GC_EXPORT void GC_remove_roots(void *low, void *high)
{
    GC_init();
    GC_alloc_lock();
    gc_core_remove_ranges(low, high);
    GC_alloc_unlock();
}

GC_EXPORT void GC_clear_roots(void)
{
    GC_remove_roots(NULL, (void *)UINTPTR_MAX);
}

static void remember(struct jdi_vector *ranges, void *low, void *high)
{
    struct gc_range *range = low < high ? jdi_vector_add(ranges, sizeof *range) : NULL;
    if (range) /* else more is scanned, or less is verified */
        *range = (struct gc_range){low, (size_t)((char *)high - (char *)low)};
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
    const struct gc_range *excluded = exclusions.items;
    for (size_t i = first; i < exclusions.count && low < high; i++) {
        if (excluded[i].start < high && excluded[i].start + excluded[i].bytes > low) {
            trace_static(tracer, low, excluded[i].start, i + 1);
            low = excluded[i].start + excluded[i].bytes;
        }
    }
    if (low < high)
        gc_core_trace_roots(tracer, low, (size_t)(high - low));
}

void gc_roots_trace_range(jd_tracer *tracer, const void *start, size_t bytes)
{
    trace_static(tracer, (char *)start, (char *)start + bytes, 0);
}

struct search {
    void (*found)(char *low, char *high, void *data);
    void *data;
};

/* Finds the writable data that the program's filter accepts. */
static int search_library(struct dl_phdr_info *library, size_t bytes, void *argument)
{
    (void)bytes;
    const struct search *search = argument;
    gc_filter_fn *accepts = gc_settings.static_roots_filter;
    const ElfW(Phdr) *headers = library->dlpi_phdr, *end = headers + library->dlpi_phnum;
    for (const ElfW(Phdr) *segment = headers; segment < end; segment++) {
        if (segment->p_type != PT_LOAD || !(segment->p_flags & PF_W))
            continue;
        char *low = (char *)(library->dlpi_addr + segment->p_vaddr), *high = low + segment->p_memsz;
        if (accepts && !accepts(library->dlpi_name, low, segment->p_memsz))
            continue;
        for (const ElfW(Phdr) *constant = headers; constant < end; constant++)
            if (constant->p_type == PT_GNU_RELRO && constant->p_vaddr == segment->p_vaddr)
                low += constant->p_memsz;
        search->found(low, high, search->data);
    }
    return 0;
}

static void search_static_data(struct search search)
{
    if (!GC_no_dls)
        dl_iterate_phdr(search_library, &search);
}

static void trace_segment(char *low, char *high, void *tracer)
{
    trace_static(tracer, low, high, 0);
}

static void clear_if_within(char *low, char *high, void *data)
{
    char **address = data;
    if (*address >= low && *address < high)
        *address = NULL;
}

/* Is it in a root that each collection looks for anew? */
GC_EXPORT int GC_is_tmp_root(void *address)
{
    char *sought = address;
    search_static_data((struct search){clear_if_within, &sought});
    return address && !sought;
}

static void push(void *low, void *high)
{
    if (!gc_marker.tracer)
        gc_die("GC_push_all and its relatives work only in the root hook and in mark procedures");
    if (low < high)
        jd_trace_range(gc_marker.tracer, low, (size_t)((char *)high - (char *)low));
}

/* The range may be gone when the pause walks the roots again. */
JDI_UNSANITIZED GC_EXPORT void GC_push_all_eager(void *low, void *high)
{
    push(low, high);
    void **word = (void **)jdi_round_up((uintptr_t)low, sizeof *word), **copy;
    for (; in_hook && word + 1 <= (void **)high; word++)
        if (*word >= GC_least_plausible_heap_addr && *word < GC_greatest_plausible_heap_addr &&
            (copy = jdi_vector_add(&copied, sizeof *copy)))
            *copy = *word;
}

GC_EXPORT void GC_push_all(void *low, void *high)
{
    push(low, high);
    if (in_hook)
        remember(&pushed, low, high);
}
GC_ALIAS(GC_push_conditional, GC_push_all);

bool gc_keep(const void *address, bool strong)
{
    const void *object = gc_core_find(address);
    if (!object ||
        !(gc_core_may_be_young(object) || (strong && gc_core_mark(object) == GC_MARK_STALE)))
        return true;
    uintptr_t granule = (uintptr_t)object / GC_GRANULE;
    struct jdi_pair *group = jdi_table_add(&kept, granule / GROUP_GRANULES);
    if (group)
        group->value |= (uintptr_t)1 << granule % GROUP_GRANULES;
    return group != NULL;
}

static void trace_kept(jd_tracer *tracer)
{
    for (size_t i = 0; kept.count > 0 && i < kept.capacity; i++) {
        struct jdi_pair group = kept.places[i];
        for (; group.key && group.value; group.value &= group.value - 1) {
            uintptr_t granule = group.key * GROUP_GRANULES + (unsigned)__builtin_ctzl(group.value);
            gc_core_trace_word(tracer, NULL, (void *)(granule * GC_GRANULE));
        }
    }
}

static void trace_spans(jd_tracer *tracer, size_t part, bool minor)
{
    for (struct gc_span span = {0}; gc_core_next_span(&span, part, gc_uncollectable_kind);) {
        if (minor && gc_core_kind_has_function(span.kind))
            gc_core_trace_again(tracer, &span, !stale_ones_wait);
        if (minor && gc_kinds[span.kind].disclaim)
            gc_core_trace_flagged(tracer, &span, GC_PINNED | GC_WATCHED);
        else if (gc_kinds[span.kind].some_pinned)
            gc_core_trace_flagged(tracer, &span, GC_PINNED);
    }
}

static void trace_uncollectable(jd_tracer *tracer, size_t part)
{
    trace_spans(tracer, part, false);
}

static void trace_spans_for_minor(jd_tracer *tracer, size_t part)
{
    trace_spans(tracer, part, true);
}

/* They have nothing to mark in a pause that only promotes. But the program may free memory of its
 * own that no procedure has visited. */
static void call_procedures(jd_tracer *tracer, size_t part)
{
    for (struct gc_span span = {0}; gc_core_next_span(&span, part, gc_uncollectable_kind);)
        if (gc_kinds[span.kind].interpreted)
            gc_core_trace_again(tracer, &span, false);
}

static void trace_common(jd_tracer *tracer, bool minor)
{
    search_static_data((struct search){trace_segment, tracer});
    jd_trace(tracer, gc_starts);
    gc_toggles_trace(tracer);
    gc_core_offer(tracer, minor ? trace_spans_for_minor : trace_uncollectable, GC_PARTS);
}

void gc_roots_trace(jd_tracer *tracer, struct gc_pause pause)
{
    pushed.count = copied.count = 0;
    stale_ones_wait = pause.finishing && gc_has_procedures;
    gc_marker.tracer = tracer;
    in_hook = true;
    if (GC_push_other_roots && !gc_pause_is_hidden)
        GC_push_other_roots();
    in_hook = false;
    gc_marker.tracer = NULL;
    if (pause.minor || pause.whole || pause.checked)
        trace_common(tracer, pause.minor);
    if (!pause.minor && !pause.whole && gc_has_procedures)
        gc_core_offer(tracer, call_procedures, GC_PARTS);
    if (pause.whole)
        gc_finalizers_trace(tracer);
    else
        trace_kept(tracer);
    jdi_table_clear(&kept);
}

/* Marked objects too: one may have been stale at first, and still wait to be scanned. */
void gc_roots_trace_late(jd_tracer *tracer)
{
    for (size_t part = 0; stale_ones_wait && part < GC_PARTS; part++)
        for (struct gc_span span = {0}; gc_core_next_span(&span, part, gc_uncollectable_kind);)
            if (gc_core_kind_has_function(span.kind))
                gc_core_trace_again(tracer, &span, true);
    gc_core_drain(tracer);
}

void gc_roots_walk(jd_tracer *tracer)
{
    const struct gc_range *ranges = pushed.items;
    for (size_t i = 0; i < pushed.count; i++)
        jd_trace_range(tracer, ranges[i].start, ranges[i].bytes);
    jd_trace_range(tracer, copied.items, copied.count * sizeof(void *));
    trace_common(tracer, false);
    gc_finalizers_trace(tracer);
}
