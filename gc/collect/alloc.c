/* Allocation's slow path: claiming nursery, finding a span, and what happens when there is none. */
#include "collect/heap.h"

struct need {
    jd_thread *thread;
    jd_kind kind;
    unsigned size_class;
    size_t bytes;
};

void jdi_safepoint(jd_thread *thread)
{
    jdi_thread_poll(thread);
    if (jdi_pause_due(thread->heap)) /* a long log asks this way */
        jdi_pause_soon(thread);
    jdi_overdraft_repay(thread);
}

/* Before `young` bytes go to the nursery and `old` bytes past it. */
static void pace(jd_thread *thread, size_t young, size_t old)
{
    jd_heap *heap = thread->heap;
    if (jdi_pause_due(heap))
        jdi_pause_soon(thread);
    if (old && jdi_cycle_due(heap, old) && !jdi_held_back(heap, true)) {
        jdi_cycle_request(heap, "large object");
        jdi_pause_soon(thread);
    }
    if (jdi_phase(heap) != JDI_PHASE_IDLE || AO_load(&heap->cycle.trimming))
        jdi_assist_for(thread, young + old);
    AO_fetch_and_add(&heap->world.nursery_used, young);
}

static void *take_large(void *argument)
{
    const struct need *need = argument;
    return (void *)jdi_large_take(need->thread->space, need->kind, need->bytes);
}

/* The first block of a span; 0 if the heap has no room as it is. */
static size_t try_span(struct need *need)
{
    jd_heap *heap = need->thread->heap;
    struct jdi_space *space = &heap->space;
    if (need->size_class == JDI_LARGE)
        return (size_t)jdi_blocking(need->thread, take_large, need);

    size_t head = jdi_span_reuse(space, need->kind, need->size_class);
    /* One slice of sweeping may spare the heap from growing; more would stall this allocation. */
    if (!head && jdi_phase(heap) == JDI_PHASE_SWEEPING &&
        jdi_space_resident(space) <= jdi_space_used(space) && jdi_assist(heap))
        head = jdi_span_reuse(space, need->kind, need->size_class);
    return head ? head : jdi_span_new(space, need->kind, need->size_class);
}

/* While a thread starves, the others queue up behind it, so that they cannot take the room that
 * its cycle makes, and so that its failure means that the heap is really full. */
static size_t starve(struct need *need)
{
    jd_heap *heap = need->thread->heap;
    AO_fetch_and_add1(&heap->starving);
    jdi_cycle_await(need->thread, jdi_cycle_request(heap, "heap full"));
    size_t head = try_span(need);
    AO_fetch_and_sub1(&heap->starving);
    return head;
}

static bool hook_says_retry(const struct need *need)
{
    jd_heap *heap = need->thread->heap;
    pthread_mutex_lock(&heap->lock);
    jd_exhausted_fn *hook = heap->exhausted;
    void *data = heap->exhausted_data;
    pthread_mutex_unlock(&heap->lock);
    return hook && hook(need->thread, need->bytes, data);
}

static size_t make_room(struct need *need)
{
    jd_thread *thread = need->thread;
    jd_heap *heap = thread->heap;
    size_t head = 0;
    if (!jdi_held_back(heap, false)) {
        jdi_pause(thread,
                  (struct jdi_pause_request){.cause = "heap full", .forced = true, .frugal = true});
        if (!AO_load(&heap->starving) && !(head = try_span(need))) {
            jdi_cycle_await(thread, jdi_cycles_started(heap));
            head = try_span(need);
        }
        while (!head && !(head = starve(need)) && hook_says_retry(need))
            continue;
    }
    size_t used = jdi_space_used(&heap->space), limit = jdi_space_limit(&heap->space);
    if (!head)
        jdi_error("jd_alloc: out of memory for %zu bytes: %zu are in use, max-heap is %zu%s.",
                  need->bytes, used, limit,
                  used + need->bytes + JDI_MIB < limit         ? ", and the system refused more"
                  : heap->space.bytes < heap->options.max_heap ? ", as a ulimit leaves no more"
                                                               : "");
    return head;
}

static size_t obtain_span(struct need *need)
{
    jd_heap *heap = need->thread->heap;
    size_t head = AO_load(&heap->starving) ? 0 : try_span(need);
    if (!head)
        head = make_room(need);
    if (head && heap->client)
        heap->client->taken(head, jdi_span_blocks(&heap->space, need->size_class, need->bytes));
    return head;
}

static bool open_window(struct need *need, struct jdi_cursor *cursor, jd_abi_run *run)
{
    jd_thread *thread = need->thread;
    size_t quantum = AO_load(&thread->heap->quantum), opened;
    if (thread->credit < need->bytes) {
        size_t claim = JDI_MAX(quantum, need->bytes);
        pace(thread, claim, 0);
        thread->credit += claim;
    }
    while (!(opened = jdi_cursor_open(thread->space, cursor, run, quantum / 4))) {
        size_t head = obtain_span(need);
        if (!head)
            return false;
        jdi_cursor_give(thread->space, &thread->allocator, cursor, head);
    }
    thread->credit -= JDI_MIN(opened, thread->credit);
    thread->allocator.opened_bytes += opened;
    return true;
}

void *jdi_alloc_cell(jd_thread *thread, jd_kind kind, unsigned size_class)
{
    struct jdi_cursor *cursor = jdi_cursor_of(&thread->allocator, kind, size_class);
    jd_abi_run *run = size_class < JD_ABI_RUNS ? &thread->abi.runs[kind][size_class] : NULL;
    struct need need = {thread, kind, size_class, thread->space->classes[size_class].cell_bytes};
    if (jdi_thread_polled(thread))
        jdi_safepoint(thread);
    if (!cursor->holes && !(run && run->cursor < run->limit) && !open_window(&need, cursor, run))
        return NULL;
    if (cursor->holes || !run)
        return (void *)jdi_cursor_pop(cursor);
    run->cursor += need.bytes;
    return (void *)(run->cursor - need.bytes);
}

void *jdi_alloc_large(jd_thread *thread, jd_kind kind, size_t bytes)
{
    struct jdi_space *space = thread->space;
    if (bytes > jdi_space_limit(space)) {
        jdi_error("jd_alloc: out of memory: %zu bytes can never fit, as max-heap is %zu.", bytes,
                  jdi_space_limit(space));
        return NULL;
    }
    bool young = space->kinds.of[kind].layout == JDI_NO_REFERENCES;
    pace(thread, young ? bytes : 0, young ? 0 : bytes);
    size_t head = obtain_span(&(struct need){thread, kind, JDI_LARGE, bytes});
    if (!head)
        return NULL;
    JDI_DELICATE();
    jdi_large_publish(space, head, kind, bytes);
    if (young)
        jdi_span_link(space, &thread->allocator.spans, head);
    thread->allocator.opened_bytes += bytes;
    return (void *)(space->start + head * JDI_BLOCK);
}
