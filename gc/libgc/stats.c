/* Statistics. None takes a lock, because programs call them from their hooks. */
#include "libgc/dropin.h"

#include <string.h>

GC_EXPORT size_t GC_get_bytes_since_gc(void)
{
    return gc_heap ? AO_load(&gc_heap->world.nursery_used) : 0;
}

size_t GC_get_heap_size(void)
{
    if (!gc_heap)
        return 0;
    size_t promised = JDI_MIN(AO_load(&gc_heap->cycle.min_heap), jdi_space_limit(&gc_heap->space));
    return JDI_MAX(JDI_MAX(jdi_space_resident(&gc_heap->space), promised), 2 * (size_t)JDI_BLOCK);
}
GC_ALIAS(GC_get_obtained_from_os_bytes, GC_get_heap_size);

GC_EXPORT size_t GC_get_memory_use(void)
{
    return gc_heap ? jdi_space_used(&gc_heap->space) : 0;
}

GC_EXPORT size_t GC_get_free_bytes(void)
{
    size_t size = GC_get_heap_size(), used = GC_get_memory_use();
    return size - JDI_MIN(used, size);
}

/* Returned memory leaves the heap's size, and GC_free's is not counted apart. */
GC_EXPORT size_t GC_get_unmapped_bytes(void)
{
    return 0;
}
GC_ALIAS(GC_get_expl_freed_bytes_since_gc, GC_get_unmapped_bytes);

GC_EXPORT size_t GC_get_total_bytes(void)
{
    return AO_load(&gc_bytes_before_pause) + GC_get_bytes_since_gc();
}

GC_EXPORT unsigned long GC_get_full_gc_total_time(void)
{
    return gc_heap ? gc_heap->pause.total_ns / JDI_MILLISECOND : 0;
}

GC_EXPORT void GC_get_heap_usage_safe(unsigned long *size, unsigned long *free_bytes,
                                      unsigned long *unmapped, unsigned long *since_gc,
                                      unsigned long *total)
{
    unsigned long *places[] = {size, free_bytes, unmapped, since_gc, total};
    unsigned long values[] = {GC_get_heap_size(), GC_get_free_bytes(), 0, GC_get_bytes_since_gc(),
                              GC_get_total_bytes()};
    for (size_t i = 0; i < sizeof places / sizeof *places; i++)
        if (places[i])
            *places[i] = values[i];
}

/* Words that the caller has room for and we do not know are set to all ones. */
GC_EXPORT size_t GC_get_prof_stats(void *stats, size_t bytes)
{
    struct {
        unsigned long size, free, unmapped, since_gc, before_gc, non_gc, collections, helpers;
        unsigned long reclaimed_since_gc, reclaimed_before_gc, freed_since_gc, from_system;
    } known = {.size = GC_get_heap_size(),
               .free = GC_get_free_bytes(),
               .since_gc = GC_get_bytes_since_gc(),
               .before_gc = AO_load(&gc_bytes_before_pause),
               .non_gc = GC_non_gc_bytes,
               .collections = GC_gc_no,
               .helpers = (unsigned long)GC_parallel,
               .from_system = GC_get_heap_size()};
    size_t old = gc_heap ? AO_load(&gc_heap->space.old_bytes) : 0;
    known.reclaimed_before_gc = known.before_gc - JDI_MIN(old, known.before_gc);
    memset(stats, 0xff, bytes);
    memcpy(stats, &known, JDI_MIN(bytes, sizeof known));
    return JDI_MIN(bytes, sizeof known);
}
GC_ALIAS(GC_get_prof_stats_unsafe, GC_get_prof_stats);

GC_EXPORT void GC_dump(void)
{
    jdi_warn("heap of %zu bytes, %zu free, %zu allocated in all, %lu collections",
             GC_get_heap_size(), GC_get_free_bytes(), GC_get_total_bytes(), GC_gc_no);
}
GC_ALIAS(GC_dump_named, GC_dump);
GC_ALIAS(GC_dump_regions, GC_dump);
GC_ALIAS(GC_dump_finalization, GC_dump);
