/* The heap as a whole: its start, root ranges, collections and sizes. See core.h. */
#include "libgc/core.h"

#include "api/api.h"
#include "api/options.h"
#include "collect/cycle.h"
#include "collect/pacer.h"
#include "collect/pause.h"
#include "libgc/core/client.h"
#include "mutator/roots.h"
#include "workers/pool.h"

jd_heap *gc_heap;

static struct jdi_options options;

void gc_core_default_options(void)
{
    jdi_options_default(&options);
}

bool gc_core_set_option(const char *text, const char *source)
{
    return jdi_options_parse(&options, text, source) == 0;
}

bool gc_core_open(struct gc_outline *outline)
{
    options.workers -= options.workers > 0;
    jd_heap *heap = jdi_heap_open(&options, &gc_client);
    if (!heap)
        return false;
    char *low = (char *)heap->space->start;
    *outline = (struct gc_outline){low, low + heap->space->bytes, heap->pool->config.workers};
    heap->world->interrupt = gc_interrupt_thread;
    heap->world->hold_signals = gc_stop_hold_signals;
    gc_finalizer_table_init(heap);
    gc_heap = heap;
    jdi_observer_note(heap->observer, "stop-the-world");
    if (!heap->options.dirty_pages)
        jdi_pacer_set_recorder(heap, JDI_UNRECORDED);
    return true;
}

void gc_core_note_source(const char *source)
{
    static const char *logged;
    if (!source)
        jdi_pacer_set_recorder(gc_heap, JDI_UNRECORDED);
    jdi_observer_note(gc_heap->observer, source ? "dirty-pages" : "stop-the-world");
    source = source ? source : "none";
    if (gc_heap->options.log && source != logged)
        jdi_warn("source of written pages: %s", source);
    logged = source;
}

bool gc_core_add_range(const void *start, size_t bytes)
{
    struct jdi_roots *roots = gc_heap->roots;
    pthread_mutex_lock(&roots->lock);
    struct jdi_range *range = jdi_roots_find(roots, (void *)start);
    if (range)
        range->bytes = JDI_MAX(range->bytes, bytes);
    bool added = range || jdi_roots_add(roots, (void *)start, bytes);
    pthread_mutex_unlock(&roots->lock);
    return added;
}

static void remove_if_within(struct jdi_range *range, const char *low, const char *high)
{
    if (range && range->start >= low && range->start + range->bytes <= high)
        jdi_roots_remove(gc_heap->roots, range);
}

/* By whichever search is shorter. */
void gc_core_remove_ranges(const void *low, const void *high)
{
    struct jdi_roots *roots = gc_heap->roots;
    pthread_mutex_lock(&roots->lock);
    if (((uintptr_t)high - (uintptr_t)low) / sizeof(void *) < roots->ranges.count / 4)
        for (uintptr_t start = jdi_round_up((uintptr_t)low, sizeof(void *));
             start < (uintptr_t)high; start += sizeof(void *))
            remove_if_within(jdi_roots_find(roots, (void *)start), low, high);
    else
        for (size_t i = roots->ranges.count; i-- > 0;)
            remove_if_within((struct jdi_range *)roots->ranges.items + i, low, high);
    pthread_mutex_unlock(&roots->lock);
}

bool gc_core_collect(jd_thread *thread, int (*give_up)(void), bool in_one_pause)
{
    if (in_one_pause)
        AO_store(&gc_heap->cycle->undivided, jdi_cycles_started(gc_heap) + 1);
    size_t number = jdi_cycle_request_shrinking(gc_heap, "requested");
    while (jdi_cycles_done(gc_heap) < number) {
        if (gc_pause_forbidden(false) || give_up())
            return false;
        jdi_stack_wipe();
        jdi_cycle_step(thread, number, false);
    }
    return number != AO_load(&gc_heap->cycle->voided) ||
           gc_core_collect(thread, give_up, in_one_pause);
}

bool gc_core_marking_is_in_the_way(void)
{
    return jdi_phase(gc_heap) == JDI_PHASE_MARKING && !gc_heap->pause->request.inspect &&
           AO_load(&gc_heap->cycle->undivided) > jdi_cycles_started(gc_heap);
}

bool gc_core_collect_some(jd_thread *thread, bool new_cycle)
{
    if (new_cycle)
        jdi_cycle_request(gc_heap, "requested");
    const char *due = jdi_pause_due(gc_heap);
    if (new_cycle || jdi_phase(gc_heap) != JDI_PHASE_IDLE)
        jdi_cycle_step(thread, jdi_cycles_done(gc_heap) + 1, false);
    else if (due)
        jdi_pause_soon(thread, due, true);
    return jdi_phase(gc_heap) != JDI_PHASE_IDLE;
}

void gc_core_release_memory(jd_thread *thread)
{
    AO_store(&gc_heap->space->keep_bytes, 0);
    while (jdi_blocks_trim(gc_heap->space))
        jdi_thread_poll(thread);
}

void gc_core_pace(jd_thread *thread)
{
    jdi_pace(thread, 0, 0);
}

void gc_core_count_finalizer(jd_thread *thread)
{
    if (jdi_thread_running(thread))
        jdi_pacer_count_finalizer(thread);
}

void gc_core_report_new_finalizers(size_t count)
{
    AO_store(&gc_heap->pacer->opaque_owners, count);
}

struct gc_sizes gc_core_sizes(void)
{
    if (!gc_heap)
        return (struct gc_sizes){0};
    const struct jdi_space *space = gc_heap->space;
    return (struct gc_sizes){.resident = jdi_space_resident(space),
                             .peak_resident = AO_load(&space->peak_resident_blocks) * JDI_BLOCK,
                             .used = jdi_space_used(space),
                             .old = AO_load(&space->old_bytes),
                             .promised = AO_load(&gc_heap->pacer->min_heap),
                             .limit = jdi_space_limit(space),
                             .mapped = jdi_space_mapped(space),
                             .nursery = AO_load(&gc_heap->world->nursery_used),
                             .paused_ns = gc_heap->pause->total_ns};
}

void gc_core_set_limit(size_t bytes)
{
    AO_store(&gc_heap->space->limit_blocks, JDI_MAX(bytes, JDI_HEAP_MIN) / JDI_BLOCK);
}

void gc_core_promise(size_t bytes)
{
    AO_store(&gc_heap->pacer->min_heap, bytes);
}

void gc_core_set_headroom(unsigned percent)
{
    AO_store(&gc_heap->pacer->headroom_percent, percent);
}
