/* The exported variables, and the calls that only set or get a value. */
#include "libgc/dropin.h"

static void *no_memory(size_t bytes)
{
    (void)bytes;
    return NULL;
}

void gc_no_other_roots(void)
{
}

/* The format is one of ours, with one conversion for the word. */
static void print_warning(char *format, unsigned long word)
{
    GC_err_printf(format, word);
}

GC_EXPORT void GC_ignore_warn_proc(char *format, unsigned long word)
{
    (void)format;
    (void)word;
}

int GC_all_interior_pointers = 1, GC_dont_gc, GC_finalize_on_demand, GC_no_dls, GC_parallel;
unsigned long GC_gc_no, GC_non_gc_bytes, GC_free_space_divisor = 3;
char *GC_stackbottom;
void *GC_least_plausible_heap_addr = (void *)UINTPTR_MAX, *GC_greatest_plausible_heap_addr;
gc_oom_fn *GC_oom_fn = no_memory;
gc_hook_fn *GC_finalizer_notifier, *GC_push_other_roots = gc_no_other_roots;
gc_resize_fn *GC_on_heap_resize;

struct gc_settings gc_settings = {
    .warn_proc = print_warning, .stop_func = gc_never_stop, .suspend_signal = SIGPWR};

#define ACCESSORS(type, name, place)                                                               \
    GC_EXPORT void GC_set_##name(type value)                                                       \
    {                                                                                              \
        (place) = value;                                                                           \
    }                                                                                              \
    GC_EXPORT type GC_get_##name(void)                                                             \
    {                                                                                              \
        return (place);                                                                            \
    }

ACCESSORS(int, all_interior_pointers, GC_all_interior_pointers)
ACCESSORS(int, finalize_on_demand, GC_finalize_on_demand)
ACCESSORS(int, no_dls, GC_no_dls)
ACCESSORS(unsigned long, non_gc_bytes, GC_non_gc_bytes)
ACCESSORS(gc_oom_fn *, oom_fn, GC_oom_fn)
ACCESSORS(gc_hook_fn *, finalizer_notifier, GC_finalizer_notifier)
ACCESSORS(gc_hook_fn *, push_other_roots, GC_push_other_roots)
ACCESSORS(gc_resize_fn *, on_heap_resize, GC_on_heap_resize)
ACCESSORS(gc_hook_fn *, start_callback, gc_settings.start_callback)
ACCESSORS(gc_warn_fn *, warn_proc, gc_settings.warn_proc)
ACCESSORS(gc_event_fn *, on_collection_event, gc_settings.on_collection_event)
ACCESSORS(gc_thread_event_fn *, on_thread_event, gc_settings.on_thread_event)
ACCESSORS(gc_object_fn *, await_finalize_proc, gc_settings.await_finalize_proc)
ACCESSORS(gc_object_test_fn *, toggleref_func, gc_settings.toggleref_func)
ACCESSORS(gc_stop_fn *, stop_func, gc_settings.stop_func)
ACCESSORS(gc_corrector_fn *, sp_corrector, gc_settings.sp_corrector)
ACCESSORS(gc_abort_fn *, abort_func, GC_on_abort)
ACCESSORS(unsigned long, free_space_divisor, GC_free_space_divisor)
ACCESSORS(int, force_unmap_on_gcollect, gc_settings.force_unmap_on_gcollect)

/* Pauses hold the lock, so none that starts by itself is under way once this has returned. */
GC_EXPORT void GC_set_disable_automatic_collection(int disabled)
{
    GC_alloc_lock();
    gc_settings.disable_automatic_collection = disabled;
    GC_alloc_unlock();
}

GC_EXPORT int GC_get_disable_automatic_collection(void)
{
    return gc_settings.disable_automatic_collection;
}

GC_EXPORT void GC_register_has_static_roots_callback(gc_filter_fn *filter)
{
    gc_settings.static_roots_filter = filter;
}

/* Objects from the GC_debug_ calls have no header. */
GC_EXPORT size_t GC_debug_header_size;

GC_EXPORT size_t GC_get_debug_header_size(void)
{
    return 0;
}

GC_EXPORT void GC_set_suspend_signal(int number)
{
    if (!gc_heap)
        gc_settings.suspend_signal = number;
}

GC_EXPORT int GC_get_suspend_signal(void)
{
    return gc_settings.suspend_signal;
}

GC_EXPORT void GC_set_markers_count(unsigned count)
{
    gc_settings.markers = count;
}

GC_EXPORT int GC_get_parallel(void)
{
    return GC_parallel;
}

GC_EXPORT unsigned GC_get_version(void)
{
    return 8u << 16 | 2u << 8 | 2u;
}

/* ---- Values that are kept and given back, and steer nothing. docs/libgc.md lists them. ---- */

#define INERT_VARIABLE(type, name, initial)                                                        \
    GC_EXPORT type GC_##name = (initial);                                                          \
    ACCESSORS(type, name, GC_##name)

#define INERT(type, name, initial)                                                                 \
    static type name = (initial);                                                                  \
    ACCESSORS(type, name, name)

INERT_VARIABLE(int, java_finalization, 1)
INERT_VARIABLE(int, dont_expand, 0)
INERT_VARIABLE(int, dont_precollect, 0)
INERT_VARIABLE(int, full_freq, 19)
INERT_VARIABLE(int, find_leak, 0)
INERT_VARIABLE(unsigned long, max_retries, 0)
INERT_VARIABLE(unsigned long, time_limit, 999999)
GC_EXPORT int GC_use_entire_heap;

INERT(int, thr_restart_signal, SIGXCPU)
INERT(int, manual_vdb_allowed, 0)
INERT(int, rate, 10)
INERT(int, max_prior_attempts, 1)
INERT(size_t, min_bytes_allocd, 1)
INERT(unsigned long, allocd_bytes_per_finalizer, 10000)

struct time_limit {
    unsigned long ms, ns;
};
static unsigned long time_limit_ns;

GC_EXPORT void GC_set_time_limit_tv(struct time_limit limit)
{
    GC_time_limit = limit.ms;
    time_limit_ns = limit.ns;
}

GC_EXPORT struct time_limit GC_get_time_limit_tv(void)
{
    return (struct time_limit){GC_time_limit, time_limit_ns};
}

/* ---- Calls that ask for what is always so, or for nothing that matters. ---- */

/* On both supported processors the caller owns its arguments, so one function serves them all. */
static int nothing(void)
{
    return 0;
}

GC_ALIAS(GC_set_handle_fork, nothing);
GC_ALIAS(GC_atfork_prepare, nothing);
GC_ALIAS(GC_atfork_parent, nothing);
GC_ALIAS(GC_atfork_child, nothing);
GC_ALIAS(GC_register_displacement, nothing);
GC_ALIAS(GC_debug_register_displacement, nothing);
GC_ALIAS(GC_is_incremental_mode, nothing);
GC_ALIAS(GC_incremental_protection_needs, nothing);
GC_ALIAS(GC_change_stubborn, nothing);
GC_ALIAS(GC_debug_change_stubborn, nothing);
GC_ALIAS(GC_end_stubborn_change, nothing);
GC_ALIAS(GC_debug_end_stubborn_change, nothing);
GC_ALIAS(GC_start_performance_measurement, nothing);
GC_ALIAS(GC_push_finalizer_structures, nothing);
GC_ALIAS(GC_register_describe_type_fn, nothing);
GC_ALIAS(GC_get_pages_executable, nothing);
GC_ALIAS(GC_deinit, nothing);
GC_ALIAS(GC_noop1, nothing);

GC_EXPORT void GC_set_pages_executable(int executable)
{
    if (executable)
        gc_die("GC_set_pages_executable: this collector's heap cannot hold code");
}

GC_EXPORT void *GC_clear_stack(void *result)
{
    gc_core_wipe_stack();
    return result;
}

GC_EXPORT void GC_ptr_store_and_dirty(void **slot, void *value)
{
    *slot = value;
}
GC_ALIAS(GC_debug_ptr_store_and_dirty, GC_ptr_store_and_dirty);
