/* The drop-in's view of the collector's structures; see core.h. */
#include "libgc/dropin.h"

#include "collect/cycle.h"
#include "collect/idle.h"
#include "collect/mark.h"
#include "collect/pacer.h"
#include "collect/pause.h"
#include "collect/teamwork.h"
#include "workers/pool.h"

enum { RECENT_SPANS = 64 };

bool gc_core_open(struct jdi_options *options, struct gc_outline *outline)
{
    jd_heap *heap = jdi_heap_open(options, &gc_client);
    if (!heap)
        return false;
    char *low = (char *)heap->space->start;
    *outline = (struct gc_outline){low, low + heap->space->bytes, heap->pool->config.workers};
    gc_heap = heap;
    if (!gc_pages_init())
        jdi_pacer_set_recorder(heap, JDI_UNRECORDED);
    return true;
}

bool gc_core_in_pause(void)
{
    return gc_heap->pause->active;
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

static size_t offset_of(const void *address)
{
    return (uintptr_t)address - gc_heap->space->start;
}

struct gc_cell gc_core_cell(const void *address)
{
    if (!gc_heap || !jdi_space_contains(gc_heap->space, (uintptr_t)address))
        return (struct gc_cell){0};
    const struct jdi_space *space = gc_heap->space;
    jdi_block block = jdi_block_at(space, offset_of(address));
    if (!block.bits)
        return (struct gc_cell){0};
    char *start = (char *)(space->start + jdi_cell_start(space, block, offset_of(address)));
    jd_keep_alive(address); /* a pause up to here must find more than its offset */
    return (struct gc_cell){start, jdi_cell_bytes(space, block), block.kind, block.size_class};
}

unsigned char *gc_core_pin_of(const void *cell)
{
    return &gc_heap->space->client_bytes[offset_of(cell) / JDI_GRANULE];
}

/* Nobody else looks at a large object that is old, between cycles, or young and just allocated by
 * this thread. Then its blocks can go at once. */
void gc_core_free_large(jd_thread *thread, const void *object)
{
    struct jdi_space *space = gc_heap->space;
    size_t head = jdi_block_at(space, offset_of(object)).head;
    size_t bytes = (size_t)space->spans[head].blocks * JDI_BLOCK;
    unsigned *link = &thread->allocator.spans;
    if (AO_load(&space->spans[head].finalizers))
        return;
    for (int left = RECENT_SPANS; left > 0 && *link && *link != head; left--)
        link = &space->spans[*link].next;
    if (*link == head) { /* the thread gets its share of the nursery back */
        *link = space->spans[head].next;
        thread->allocator.span_count--;
        thread->allocator.opened_bytes -= bytes;
        thread->credit += bytes;
        AO_fetch_and_add(&gc_bytes_outside_nursery, bytes);
    } else if (!space->spans[head].old_cells || jdi_phase(gc_heap) != JDI_PHASE_IDLE) {
        return;
    }
    jdi_large_free(space, head);
}

void *gc_core_find(const void *address)
{
    size_t offset = jdi_space_find(gc_heap->space, (uintptr_t)address);
    return offset ? (void *)(gc_heap->space->start + offset) : NULL;
}

size_t gc_core_cell_bytes(size_t bytes)
{
    if (bytes > JDI_MEDIUM_MAX)
        return 0;
    return gc_heap->space->classes[jdi_class_of(JDI_MAX(bytes, 1))].cell_bytes;
}

/* Spans start at a block, and the sizes of cells are evenly spaced between powers of two. */
size_t gc_core_natural_alignment(void)
{
    return JDI_BLOCK;
}

enum gc_mark gc_core_mark(const void *address)
{
    const struct jdi_space *space = gc_heap->space;
    size_t offset = offset_of(address);
    if (!jdi_space_contains(space, (uintptr_t)address))
        return GC_MARK_CURRENT;
    unsigned char mark =
        jdi_mark(space, jdi_cell_start(space, jdi_block_at(space, offset), offset));
    return mark == space->colour ? GC_MARK_CURRENT : mark ? GC_MARK_STALE : GC_MARK_NONE;
}

bool gc_core_marking(void)
{
    return jdi_phase(gc_heap) == JDI_PHASE_MARKING && !gc_heap->pause->marked;
}

bool gc_core_next_span(struct gc_span *span, jd_kind least)
{
    const struct jdi_space *space = gc_heap->space;
    size_t head = span->start ? offset_of(span->start) / JDI_BLOCK + 1 : 1;
    for (size_t end = AO_load(&space->frontier); head < end; head++) {
        jdi_block block = jdi_block_at(space, head * JDI_BLOCK);
        if (block.kind < least || block.head != head)
            continue;
        *span = (struct gc_span){(char *)(space->start + head * JDI_BLOCK),
                                 jdi_cell_bytes(space, block), jdi_span_cells(space, block),
                                 block.kind};
        return true;
    }
    return false;
}

jd_kind gc_core_kind_by_bitmap(const char *name, uint64_t bitmap, unsigned words)
{
    return jdi_kinds_add(&gc_heap->space->kinds, "libgc", name,
                         (struct jdi_kind){.layout = bitmap ? JDI_WORDS : JDI_NO_REFERENCES,
                                           .tags = jdi_any_word_tags,
                                           .conservative = true,
                                           .bitmap = bitmap,
                                           .bitmap_words = words});
}

jd_kind gc_core_kind_by_function(const char *name, jd_trace_fn *trace, void *data)
{
    return jdi_kinds_add(
        &gc_heap->space->kinds, "libgc", name,
        (struct jdi_kind){.layout = JDI_TRACED, .trace = trace, .data = data, .in_pauses = true});
}

bool gc_core_kind_has_function(jd_kind kind)
{
    return gc_heap->space->kinds.of[kind].layout == JDI_TRACED;
}

size_t gc_core_kinds_left(void)
{
    return JD_ABI_KINDS - AO_load(&gc_heap->space->kinds.count);
}

void gc_core_trace_word(jd_tracer *tracer, const void *slot, const void *word)
{
    jdi_reach(tracer, slot, (uintptr_t)word, JDI_MAYBE);
}

void gc_core_trace_roots(jd_tracer *tracer, const void *start, size_t bytes)
{
    jdi_trace_roots(tracer, start, bytes);
}

void gc_core_drain(jd_tracer *tracer)
{
    jdi_teamwork_drain(tracer);
}

struct referents {
    jd_tracer visitor; /* first */
    jd_tracer *marker;
    size_t ignored; /* an object, or 0 */
};

static void visit(jd_tracer *visitor, const void *slot, uintptr_t address, enum jdi_edge edge)
{
    const struct referents *referents = (struct referents *)visitor;
    if (!referents->ignored || jdi_space_find(visitor->space, address) != referents->ignored)
        jdi_reach(referents->marker, slot, address, edge);
}

void gc_core_trace_referents(jd_tracer *tracer, const void *object, bool ignoring_self)
{
    size_t offset = jdi_space_find(tracer->space, (uintptr_t)object);
    struct referents referents = {*tracer, tracer, ignoring_self ? offset : 0};
    referents.visitor.aim = JDI_AIM_VISIT;
    referents.visitor.visit = visit;
    jdi_scan_object(&referents.visitor, offset);
    jdi_teamwork_drain(tracer);
}

void gc_core_trace_again(jd_tracer *tracer, const struct gc_span *span)
{
    const struct jdi_space *space = gc_heap->space;
    jd_tracer young_only = *tracer;
    young_only.old = NULL;
    size_t cell = offset_of(span->start);
    for (size_t left = span->cells; left > 0; left--, cell += span->cell_bytes) {
        if (jdi_mark(space, cell) == space->colour)
            jdi_scan_object(tracer, cell);
        else if (jdi_mark(space, cell) && jdi_phase(gc_heap) == JDI_PHASE_MARKING)
            jdi_scan_object(&young_only, cell);
    }
}

bool gc_core_collect(jd_thread *thread, int (*give_up)(void))
{
    size_t number = jdi_cycle_request_shrinking(gc_heap, "requested");
    while (jdi_cycles_done(gc_heap) < number) {
        if (GC_dont_gc || give_up())
            return false;
        jdi_stack_wipe();
        jdi_cycle_step(thread, number, 0);
    }
    return true;
}

bool gc_core_collect_some(jd_thread *thread, bool new_cycle)
{
    if (new_cycle)
        jdi_cycle_request(gc_heap, "requested");
    const char *due = jdi_pause_due(gc_heap);
    if (new_cycle || jdi_phase(gc_heap) != JDI_PHASE_IDLE)
        jdi_cycle_step(thread, jdi_cycles_done(gc_heap) + 1, 0);
    else if (due)
        jdi_pause_soon(thread, due);
    return jdi_phase(gc_heap) != JDI_PHASE_IDLE;
}

void gc_core_release_memory(jd_thread *thread)
{
    AO_store(&gc_heap->space->keep_bytes, 0);
    while (jdi_blocks_trim(gc_heap->space))
        jdi_thread_poll(thread);
}

void gc_core_count_finalizer(void)
{
    if (gc_self && jdi_thread_running(gc_self->thread))
        jdi_pacer_count_finalizer(gc_self->thread);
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
                             .since_pause = AO_load(&gc_heap->world->nursery_used) +
                                            AO_load(&gc_bytes_outside_nursery),
                             .paused_ns = gc_heap->pause->total_ns};
}

void gc_core_set_limit(size_t bytes)
{
    AO_store(&gc_heap->space->limit_blocks, bytes / JDI_BLOCK);
}

void gc_core_promise(size_t size, size_t more)
{
    AO_store(&gc_heap->pacer->min_heap, size + more);
}

/* Starting workers takes libc's locks, which from now on a stopped thread may hold. */
void gc_core_thread_joins(void)
{
    pthread_mutex_lock(&gc_heap->world->lock);
    if (gc_core_next_thread(NULL)) {
        AO_store(&gc_heap->pool->withheld, false);
        jdi_pool_start_threads(gc_heap->pool);
    }
    pthread_mutex_unlock(&gc_heap->world->lock);
}

/* Leaves the pool and the controller as a fork's child finds them, to start again on demand. */
static void end_own_threads(jd_heap *heap)
{
    jd_controller *unstarted = jd_controller_create(jdi_idle_serve, heap);
    if (!unstarted)
        jdi_die("%s", jdi_error_text());
    jd_pool_join(heap->pool);
    jd_pool_stop(heap->pool); /* jobs talk to the controller, and it queues jobs */
    jd_controller_destroy(heap->controller);
    heap->controller = unstarted;
    jdi_pool_end_threads(heap->pool);
    jdi_pool_after_fork(heap->pool);
    jdi_jobs_go(&heap->pool->jobs);
    jdi_idle_forget_requests(heap->idle);
}

void gc_core_thread_has_left(void)
{
    pthread_mutex_lock(&gc_heap->world->lock);
    if (!gc_core_next_thread(NULL))
        end_own_threads(gc_heap);
    pthread_mutex_unlock(&gc_heap->world->lock);
}

void gc_core_lock_world(jd_thread *thread)
{
    jdi_world_lock(thread);
}

void gc_core_unlock_world(void)
{
    pthread_mutex_unlock(&gc_heap->world->lock);
}

void gc_core_stop_world(jd_thread *thread)
{
    thread->ignored_stops = ~(AO_t)0; /* it goes on in the program's code, which may call ours */
    jdi_world_stop(gc_heap->world, thread, JDI_NEVER);
}

void gc_core_resume_world(jd_thread *thread)
{
    jdi_world_resume(gc_heap->world);
    thread->ignored_stops = 0;
}

struct gc_thread *gc_core_next_thread(const struct gc_thread *previous)
{
    jd_thread *thread = previous ? previous->thread->next : gc_heap->world->threads;
    while (thread && !thread->client)
        thread = thread->next;
    return thread ? thread->client : NULL;
}

char *gc_core_stack_top(const jd_thread *thread)
{
    return thread->stacks.frame.low;
}

void gc_core_set_stack(jd_thread *thread, char *low, char *high)
{
    thread->stacks.own.low = low;
    thread->stacks.own.high = high;
}
