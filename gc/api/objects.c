/* Allocating objects, writing to them, finding them, and defining their kinds. */
#include "api/watch.h"

#include <string.h>

#include "collect/alloc.h"
#include "collect/outside.h"
#include "mutator/log.h"
#include "os/poison.h"

enum { SLICE_WORDS = 1024 }; /* between the safepoints of a bulk operation */

static bool can_allocate(const jd_thread *thread, jd_kind kind)
{
    if (!jdi_thread_usable(thread, "jd_alloc", false))
        return false;
    bool exists =
        jdi_kind_exists(&thread->space->kinds, kind) && kind != JDI_WEAK && kind != JDI_EPHEMERON;
    if (!exists)
        jdi_error("jd_alloc: this heap has no kind %u.", kind);
    return exists;
}

static bool is_profiled(const jd_thread *thread)
{
    return thread->heap->watch->profile.every != 0;
}

static JDI_NOINLINE void *refill(jd_thread *thread, size_t index)
{
    jd_kind kind = (jd_kind)(index / JD_ABI_RUNS);
    unsigned size_class = index % JD_ABI_RUNS;
    if (!can_allocate(thread, kind))
        return NULL;
    if (is_profiled(thread))
        return jdi_alloc_profiled(thread, kind, ((size_t)size_class + 1) * JDI_GRANULE);
    return jdi_alloc_cell(thread, kind, size_class);
}

void *jd_abi_refill(jd_thread *thread, jd_abi_run *run)
{
    size_t index = (size_t)((char *)run - (char *)thread->abi.runs) / sizeof *run;
    struct jdi_cursor *cursor = (struct jdi_cursor *)thread->allocator.small + index;
    if (JDI_LIKELY(cursor->holes && !jdi_thread_polled(thread)))
        return (void *)jdi_cursor_pop(cursor);
    return refill(thread, index);
}

void *jd_abi_alloc(jd_thread *thread, jd_kind kind, size_t bytes)
{
    if (!can_allocate(thread, kind))
        return NULL;
    if (is_profiled(thread))
        return jdi_alloc_profiled(thread, kind, bytes);
    return jdi_alloc_sized(thread, kind, bytes);
}

void *jdi_alloc_sized(jd_thread *thread, jd_kind kind, size_t bytes)
{
    if (bytes > JDI_MEDIUM_MAX)
        return jdi_alloc_large(thread, kind, bytes);
    unsigned size_class = jdi_class_of(JDI_MAX(bytes, 1));
    void *object = jdi_alloc_cell(thread, kind, size_class);
    if (object && kind != JD_DATA)
        memset(object, 0, thread->space->classes[size_class].cell_bytes);
    return object;
}

bool jd_compare_and_swap(jd_thread *thread, void *slot, uintptr_t expected, uintptr_t desired)
{
    AO_nop_full();
    bool swapped = AO_compare_and_swap_full((AO_t *)slot, expected, desired);
    AO_nop_full();
    if (swapped)
        jdi_log_slots(thread, slot, 1);
    return swapped;
}

/* Between two slices. The pointers may come to rest one past an object's end, so the starts are
 * kept too. */
static void poll_keeping(jd_thread *thread, size_t left, const void *first, const void *second)
{
    if (left > 0)
        jd_safepoint(thread);
    jd_keep_alive(first);
    jd_keep_alive(second);
}

/* Markers read meanwhile, so each word must change at once. memmove does not promise that, but a
 * vector's aligned words do. The fence before them stands for the release in jd_store. */
typedef uintptr_t __attribute__((vector_size(16), may_alias, aligned(8))) word_pair;
enum { GROUP_PAIRS = 4, GROUP_WORDS = 2 * GROUP_PAIRS };

/* How many of so many words go in groups. */
static size_t grouped_of(size_t count)
{
    return count < GROUP_WORDS || jdi_accesses_are_checked() ? 0 : count - count % GROUP_WORDS;
}

JDI_UNSANITIZED static inline void move_group(AO_t *to, const AO_t *from)
{
    word_pair pairs[GROUP_PAIRS];
#pragma GCC unroll 4
    for (size_t i = 0; i < GROUP_PAIRS; i++)
        pairs[i] = ((const volatile word_pair *)from)[i];
#pragma GCC unroll 4
    for (size_t i = 0; i < GROUP_PAIRS; i++)
        ((volatile word_pair *)to)[i] = pairs[i];
}

static void move_words(AO_t *to, const AO_t *from, size_t count, bool backwards)
{
    size_t grouped = grouped_of(count);
    AO_nop_write();
    if (backwards) {
        for (size_t i = count; i-- > grouped;)
            AO_store_release(to + i, AO_load(from + i));
        for (size_t i = grouped; i > 0; i -= GROUP_WORDS)
            move_group(to + i - GROUP_WORDS, from + i - GROUP_WORDS);
    } else {
        for (size_t i = 0; i < grouped; i += GROUP_WORDS)
            move_group(to + i, from + i);
        for (size_t i = grouped; i < count; i++)
            AO_store_release(to + i, AO_load(from + i));
    }
}

JDI_UNSANITIZED static inline void fill_group(AO_t *to, word_pair pair)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < GROUP_PAIRS; i++)
        ((volatile word_pair *)to)[i] = pair;
}

static void fill_words(AO_t *to, uintptr_t word, size_t count)
{
    size_t grouped = grouped_of(count);
    AO_nop_write();
    for (size_t i = 0; i < grouped; i += GROUP_WORDS)
        fill_group(to + i, (word_pair){word, word});
    for (size_t i = grouped; i < count; i++)
        AO_store_release(to + i, word);
}

void jd_copy(jd_thread *thread, void *slots, const void *source, size_t count)
{
    if (!jdi_thread_usable(thread, "jd_copy", true))
        return;
    bool backwards = (uintptr_t)slots - (uintptr_t)source < count * sizeof(uintptr_t);
    for (size_t left = count, step; left > 0; poll_keeping(thread, left -= step, slots, source)) {
        step = JDI_MIN(left, SLICE_WORDS);
        size_t first = backwards ? left - step : count - left;
        AO_t *to = (AO_t *)slots + first;
        move_words(to, (const AO_t *)source + first, step, backwards);
        jdi_log_slots(thread, (uintptr_t *)to, step);
    }
}

void jd_fill(jd_thread *thread, void *slots, uintptr_t word, size_t count)
{
    if (!jdi_thread_usable(thread, "jd_fill", true))
        return;
    for (size_t left = count, step; left > 0; poll_keeping(thread, left -= step, slots, NULL)) {
        step = JDI_MIN(left, SLICE_WORDS);
        AO_t *to = (AO_t *)slots + (count - left);
        fill_words(to, word, step);
        if (word)
            jdi_log_slots(thread, (uintptr_t *)to, step);
    }
}

size_t jdi_object_offset(const jd_thread *thread, const void *object, const char *call)
{
    if (!jdi_thread_usable(thread, call, false))
        return 0;
    size_t offset = jdi_space_find(thread->space, (uintptr_t)object);
    if (offset && thread->space->start + offset == (uintptr_t)object)
        return offset;
    jdi_error("%s: %p is not the start of an object in this heap.", call, object);
    return 0;
}

void jd_changed(jd_thread *thread, void *object)
{
    if (!jdi_thread_usable(thread, "jd_changed", true))
        return;
    size_t offset = jdi_space_find(thread->space, (uintptr_t)object);
    if (offset)
        jdi_log_changed(thread, offset);
}

void jd_store_outside(jd_thread *thread, const void *owner, void *slot, uintptr_t word)
{
    AO_store_release((AO_t *)slot, word);
    if (JDI_UNLIKELY((uintptr_t)owner - thread->abi.heap_start >= thread->space->bytes))
        jdi_die("jd_store_outside: the owner %p is not an object of this heap", owner);
    jdi_log_outside(thread, (uintptr_t)owner, word);
}

int jd_free_outside(jd_thread *thread, void *memory, void (*release)(void *))
{
    if (!jdi_thread_usable(thread, "jd_free_outside", false))
        return -1;
    if (!release)
        return jdi_error("jd_free_outside: the release function is NULL.");
    if (memory && !jdi_outside_free(thread, memory, release))
        return jdi_error("jd_free_outside: the system refused memory.");
    return 0;
}

static size_t find_live(const jd_thread *thread, const void *pointer, const char *call)
{
    const struct jdi_space *space = thread->space;
    size_t offset =
        jdi_thread_usable(thread, call, false) ? jdi_space_find(space, (uintptr_t)pointer) : 0;
    bool dead = !space->marking && jdi_mark(space, offset) == jdi_stale(space);
    return dead ? 0 : offset;
}

void *jd_base(jd_thread *thread, const void *pointer)
{
    size_t offset = find_live(thread, pointer, "jd_base");
    return offset ? (void *)(thread->space->start + offset) : NULL;
}

size_t jd_size(jd_thread *thread, const void *pointer)
{
    size_t offset = find_live(thread, pointer, "jd_size");
    return offset ? jdi_cell_bytes(thread->space, jdi_block_at(thread->space, offset)) : 0;
}

jd_tags jd_low_tags(unsigned bits, unsigned set)
{
    if (bits < 1 || bits > 4 || set >> (1u << bits)) /* jd_kind_tagged refuses the result */
        return (jd_tags){0};
    jd_tags tags = {.address_mask = UINT64_MAX << bits};
    for (unsigned nibble = 0; nibble < 16; nibble++)
        tags.reference_tags |= (set >> nibble % (1u << bits) & 1) << nibble;
    return tags;
}

jd_tags jd_nan_tags(unsigned prefix)
{
    return (jd_tags){.match_mask = UINT64_MAX << 48,
                     .match_bits = (uint64_t)prefix << 48,
                     .address_mask = UINT64_MAX >> 16,
                     .reference_tags = prefix <= 0xffff ? 0xffff : 0};
}

static jd_kind define(jd_heap *heap, const char *call, const char *name, const jd_tags *tags,
                      struct jdi_kind kind, const char *fault)
{
    kind.tags = tags ? *tags : jdi_plain_tags;
    if (kind.tags.tag_shift > 60 || !(kind.tags.reference_tags & 0xffff) ||
        !kind.tags.address_mask || (kind.tags.match_bits & ~kind.tags.match_mask))
        fault = "by these tags no word is a reference (low tags take 1 to 4 bits, a NaN prefix "
                "16, and tag_shift goes up to 60)";
    if (heap && !fault)
        return jdi_kinds_add(&heap->space->kinds, call, name, kind);
    jdi_error("%s: %s.", call, heap ? fault : "the heap is NULL");
    return JD_NO_KIND;
}

jd_kind jd_kind_bitmap(jd_heap *heap, const char *name, uint64_t bitmap, unsigned words)
{
    bool valid = words >= 1 && words <= 64 && bitmap >> (words - 1) <= 1;
    struct jdi_kind kind = {
        .layout = bitmap ? JDI_WORDS : JDI_NO_REFERENCES, .bitmap = bitmap, .bitmap_words = words};
    return define(heap, "jd_kind_bitmap", name, NULL, kind,
                  valid ? NULL : "words must be 1 to 64, with no bit of the bitmap beyond them");
}

jd_kind jd_kind_tagged(jd_heap *heap, const char *name, const jd_tags *tags, unsigned header_words)
{
    struct jdi_kind kind = {
        .layout = JDI_WORDS, .header_words = header_words, .bitmap = 1, .bitmap_words = 1};
    return define(heap, "jd_kind_tagged", name, tags, kind, NULL);
}

jd_kind jd_kind_mixed(jd_heap *heap, const char *name, const jd_tags *tags, unsigned header_words,
                      uint64_t header_bitmap)
{
    bool valid = header_words == 64 || (header_words < 64 && header_bitmap >> header_words == 0);
    struct jdi_kind kind = {.layout = JDI_WORDS,
                            .header_words = header_words,
                            .header_bitmap = header_bitmap,
                            .bitmap = 1,
                            .bitmap_words = 1};
    return define(heap, "jd_kind_mixed", name, tags, kind,
                  valid ? NULL
                        : "header_words goes up to 64, with no bit of the bitmap beyond them");
}

jd_kind jd_kind_traced(jd_heap *heap, const char *name, const jd_tags *tags, jd_trace_fn *trace,
                       void *data, unsigned flags)
{
    struct jdi_kind kind = {.layout = JDI_TRACED,
                            .trace = trace,
                            .data = data,
                            .in_pauses = flags & JD_TRACE_IN_PAUSES};
    return define(heap, "jd_kind_traced", name, tags, kind,
                  !trace                        ? "the trace function is NULL"
                  : flags & ~JD_TRACE_IN_PAUSES ? "a flag is unknown"
                                                : NULL);
}
