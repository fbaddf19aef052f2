/* The one heap: its start, its size, its statistics, and explicit collections. */
#include "libgc/dropin.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "api/options.h"

jd_heap *gc_heap;
jd_kind gc_uncollectable_kind, gc_uncollectable_data_kind;

static pthread_mutex_t alloc_lock = PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;

void GC_alloc_lock(void)
{
    pthread_mutex_lock(&alloc_lock);
}

void GC_alloc_unlock(void)
{
    pthread_mutex_unlock(&alloc_lock);
}

static void reset_alloc_lock(void)
{
    alloc_lock = (pthread_mutex_t)PTHREAD_RECURSIVE_MUTEX_INITIALIZER_NP;
}

GC_EXPORT void *GC_call_with_alloc_lock(gc_call_fn *call, void *argument)
{
    GC_alloc_lock();
    void *result = call(argument);
    GC_alloc_unlock();
    return result;
}

/* A bad value is reported and ignored, as libgc's programs expect. */
static void read_variable(struct jdi_options *options, const char *variable, const char *key)
{
    const char *value = secure_getenv(variable);
    char text[128];
    if (!value)
        return;
    snprintf(text, sizeof text, "%s=%s", key, value);
    if (strchr(value, ','))
        jdi_warn("%s: \"%s\" is not one number, and is ignored.", variable, value);
    else if (jdi_options_parse(options, text, variable) != 0)
        jdi_warn("ignoring %s", jdi_error_text());
}

static void read_environment(struct jdi_options *options)
{
    jdi_options_default(options);
    if (gc_settings.markers)
        options->workers = (int)JDI_MIN(gc_settings.markers, 255);
    read_variable(options, "GC_MARKERS", "workers");
    options->workers -= options->workers > 0; /* the collecting thread counts as a marker */
    read_variable(options, "GC_INITIAL_HEAP_SIZE", "min-heap");
    read_variable(options, "GC_MAXIMUM_HEAP_SIZE", "max-heap");
    options->log = secure_getenv("GC_PRINT_STATS");
    if (secure_getenv("GC_DONT_GC"))
        GC_dont_gc++;
}

GC_EXPORT void GC_set_max_heap_size(unsigned long bytes)
{
    static size_t first_limit; /* blocks: what the options and the machine allow */
    gc_settings.max_heap = bytes;
    if (!gc_heap)
        return;
    struct jdi_space *space = &gc_heap->space;
    GC_alloc_lock();
    first_limit = first_limit ? first_limit : jdi_space_limit(space) / JDI_BLOCK;
    size_t blocks = JDI_MAX(bytes, JDI_HEAP_MIN) / JDI_BLOCK;
    AO_store(&space->limit_blocks, bytes ? JDI_MIN(blocks, first_limit) : first_limit);
    GC_alloc_unlock();
}

static void start(void)
{
    struct jdi_options options;
    read_environment(&options);
    gc_threads_init();
    pthread_atfork(NULL, GC_alloc_unlock, reset_alloc_lock); /* see gc_hold_for_fork */
    jd_heap *heap = jdi_heap_open(&options, &gc_client);
    size_t granules = heap ? heap->space.bytes / JDI_GRANULE : 0;
    if (!heap || !(gc_pins = jdi_reserve(granules)) || !jdi_commit(gc_pins, granules)) {
        jdi_warn("%s", heap ? "the system refused memory for the heap" : jdi_error_text());
        _exit(EXIT_FAILURE);
    }
    heap->roots.trace_range = gc_roots_trace_range;
    gc_heap = heap;
    gc_uncollectable_kind = gc_kind_define("uncollectable", 1, 1);
    gc_uncollectable_data_kind = gc_kind_define("uncollectable data", 0, 1);
    GC_least_plausible_heap_addr = (void *)heap->space.start;
    GC_greatest_plausible_heap_addr = (void *)(heap->space.start + heap->space.bytes);
    GC_parallel = (int)heap->pool->config.workers;
    GC_set_max_heap_size(gc_settings.max_heap);
    gc_pages_probe();
    gc_plan_nursery();
    gc_stop_init();
    gc_register(NULL)->primordial = true;
    if (!GC_stackbottom)
        GC_stackbottom = gc_self->stack_high;
}

void GC_init(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start);
}
GC_ALIAS(GC_allow_register_threads, GC_init);
GC_ALIAS(GC_start_mark_threads, GC_init);
GC_ALIAS(GC_enable_incremental, GC_init);

GC_EXPORT int GC_is_init_called(void)
{
    return gc_heap != NULL;
}

GC_EXPORT void GC_disable(void)
{
    GC_alloc_lock();
    GC_dont_gc++;
    GC_alloc_unlock();
}

GC_EXPORT void GC_enable(void)
{
    GC_alloc_lock();
    GC_dont_gc--;
    GC_alloc_unlock();
}

GC_EXPORT int GC_is_disabled(void)
{
    return GC_dont_gc != 0;
}

/* The memory is only promised: no collection starts by itself until the heap has that size. */
GC_EXPORT int GC_expand_hp(size_t bytes)
{
    GC_init();
    GC_alloc_lock();
    size_t size = GC_get_heap_size(), limit = jdi_space_limit(&gc_heap->space);
    bool fits = size <= limit && bytes <= limit - size;
    if (fits) {
        AO_store(&gc_heap->cycle.min_heap, size + bytes);
        AO_store(&gc_heap->cycle.goal, JDI_MAX(AO_load(&gc_heap->cycle.goal), size + bytes));
        AO_store(&gc_heap->cycle.trigger,
                 JDI_MAX(AO_load(&gc_heap->cycle.trigger), size + bytes / 2));
        gc_plan_nursery();
    }
    GC_alloc_unlock();
    return fits;
}

static void *collect(void *unmap)
{
    jd_thread *thread = gc_self->thread;
    if (GC_dont_gc)
        return NULL;
    jdi_cycle_await(thread, jdi_cycle_request_shrinking(gc_heap, "requested"));
    if (!unmap && !gc_settings.force_unmap_on_gcollect)
        return NULL;
    AO_store(&gc_heap->space.keep_bytes, 0);
    while (jdi_blocks_trim(&gc_heap->space))
        jdi_thread_poll(thread);
    return NULL;
}

GC_EXPORT void GC_gcollect(void)
{
    gc_in_collector(collect, NULL);
}

GC_EXPORT void GC_gcollect_and_unmap(void)
{
    gc_in_collector(collect, &gc_settings);
}

GC_EXPORT int GC_try_to_collect(int (*stop)(void))
{
    if (GC_dont_gc || (stop && stop()))
        return false;
    GC_gcollect();
    return true;
}

static void *step(void *begin)
{
    if (begin)
        jdi_cycle_request(gc_heap, "requested");
    if (!GC_dont_gc && (begin || jdi_phase(gc_heap) != JDI_PHASE_IDLE))
        jdi_cycle_step(gc_self->thread, jdi_cycles_done(gc_heap) + 1, 0);
    return NULL;
}

GC_EXPORT int GC_collect_a_little(void)
{
    gc_in_collector(step, NULL);
    return !GC_dont_gc && jdi_phase(gc_heap) != JDI_PHASE_IDLE;
}

GC_EXPORT void GC_start_incremental_collection(void)
{
    gc_in_collector(step, &gc_settings);
}
