/* This layer's parts of a pause, and its choice among three ways to collect.
 *
 * Whole: a small heap is marked in one pause, by all CPUs. That is short, and costs the program
 * nothing in between. It is also the only way where the kernel does not track pages.
 * Generational: a large heap has its pages tracked, so pauses are minor and marking is concurrent.
 * Resting: when the faults cost more than minor pauses save, tracking stops until the next cycle.
 * That starts by taking every young object for old, which needs no record of writes. */
#include "libgc/dropin.h"

#include <link.h>

#define LARGE_BYTES (32 * JDI_MIB) /* of scanned objects: some 10 ms of marking */
#define NURSERY_LEAST (2 * JDI_MIB)
#define NURSERY_MOST (32 * JDI_MIB)
#define PAUSE_GOAL_NS (10 * JDI_MILLISECOND) /* a pause here has a millisecond of fixed costs */

enum {
    FAULT_NS = 3000, /* to take a write fault, scan the page and protect it again */
    DEAR_PAUSES = 2, /* in a row, before tracking rests */
    STALE_GOALS = 8, /* once this many have been allocated, finalizers and links get a cycle */
};

enum event {
    START,
    MARK_START,
    MARK_END,
    RECLAIM_START,
    RECLAIM_END,
    END,
    BEFORE_STOP,
    AFTER_STOP,
    BEFORE_RESUME,
    AFTER_RESUME
};

/* The pause's. */
unsigned long gc_bytes_before_pause;
static bool large;
static size_t since_cycle, dear_pauses, minor_bytes = 4 * NURSERY_LEAST;

static void tell(enum event first, enum event last)
{
    for (int event = (int)first; gc_settings.on_collection_event && event <= (int)last; event++)
        gc_settings.on_collection_event(event);
}

struct call {
    void (*pause)(void *);
    void *argument;
};

static int with_loader_lock(struct dl_phdr_info *library, size_t bytes, void *argument)
{
    (void)library;
    (void)bytes;
    const struct call *call = argument;
    call->pause(call->argument);
    return 1;
}

/* A runtime may take a lock in the start callback and release it in its root hook. So the two come
 * in pairs, once in each pause, and no pause of ours gives up waiting for a thread. */
static void around(void (*pause)(void *), void *argument)
{
    static size_t reported_size;
    int cancel;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
    GC_alloc_lock();
    if (!GC_dont_gc) {
        tell(START, START);
        if (gc_settings.start_callback)
            gc_settings.start_callback();
        tell(BEFORE_STOP, BEFORE_STOP);
        dl_iterate_phdr(with_loader_lock, &(struct call){pause, argument});
        tell(AFTER_RESUME, AFTER_RESUME);
        tell(RECLAIM_START, END);
    }
    if (GC_on_heap_resize && reported_size != GC_get_heap_size())
        GC_on_heap_resize(reported_size = GC_get_heap_size());
    GC_alloc_unlock();
    pthread_setcancelstate(cancel, NULL);
}

static bool blind(void)
{
    return !gc_pages_tracked() && !(large && gc_pages_possible());
}

static bool held_back(bool automatic)
{
    return GC_dont_gc || (automatic && gc_settings.disable_automatic_collection);
}

static void roots(jd_tracer *tracer, bool whole)
{
    tell(AFTER_STOP, AFTER_STOP);
    tell(MARK_START, MARK_START);
    bool resting = !gc_pages_tracked() && !blind() && jdi_phase(gc_heap) != JDI_PHASE_MARKING;
    if (resting)
        jdi_spans_promote_all(&gc_heap->space);
    if (!whole && (!resting || gc_heap->options.verify)) /* which must see the dangling words */
        gc_pages_trace(tracer);
    gc_roots_trace(tracer, whole);
    gc_threads_prepare(); /* after the hook, which may say where stacks end */
}

static void traced(jd_tracer *tracer, bool marked)
{
    if (!marked)
        return;
    gc_links_clear_short();
    gc_finalizers_select(tracer);
    gc_links_clear_rest();
}

void gc_plan_nursery(void)
{
    const struct jdi_cycle *cycle = &gc_heap->cycle;
    bool resting = !blind();
    size_t end = AO_load(resting ? &cycle->trigger : &cycle->goal);
    size_t old = AO_load(resting && jdi_phase(gc_heap) == JDI_PHASE_IDLE ? &gc_heap->space.old_bytes
                                                                         : &cycle->live_bytes);
    size_t bytes = gc_pages_tracked() ? minor_bytes : end - JDI_MIN(old, end);
    bytes = JDI_MIN(bytes, jdi_space_limit(&gc_heap->space) / 2);
    if (!gc_heap->options.stress)
        jdi_nursery_resize(gc_heap, JDI_MAX(bytes, JDI_BLOCK));
}

/* After a minor pause with tracking. */
static void weigh_tracking(const struct jdi_pause_facts *facts, size_t faults)
{
    uint64_t pause_ns = jdi_now() - facts->start_ns,
             goal_ns = JDI_MAX(PAUSE_GOAL_NS, gc_heap->options.pause_goal_ns);
    if (facts->allocated_bytes < minor_bytes / 2)
        return;
    minor_bytes = JDI_MIN(minor_bytes * goal_ns / (pause_ns + 1), minor_bytes + minor_bytes / 2);
    minor_bytes =
        JDI_MIN(JDI_MAX(minor_bytes, NURSERY_LEAST), JDI_MIN(NURSERY_MOST, facts->goal_bytes / 8));

    bool dear = faults * FAULT_NS > (facts->start_ns - gc_heap->pause.last_end_ns) / 4;
    dear_pauses = dear ? dear_pauses + 1 : 0;
}

static void settled(const struct jdi_pause_facts *facts, size_t claimed_bytes)
{
    GC_gc_no++;
    gc_bytes_before_pause += claimed_bytes;
    since_cycle += facts->allocated_bytes;
    if (gc_heap->pause.marked) {
        size_t scanned = AO_load(&gc_heap->cycle.scanned_bytes);
        large = gc_heap->options.stress || scanned >= (large ? LARGE_BYTES / 2 : LARGE_BYTES);
        since_cycle = 0;
    } else if (since_cycle > STALE_GOALS * facts->goal_bytes &&
               jdi_phase(gc_heap) == JDI_PHASE_IDLE) {
        jdi_cycle_request(gc_heap, "much allocated");
    }

    if (gc_pages_tracked())
        weigh_tracking(facts, gc_pages_faults());
    else if (large)
        dear_pauses -= dear_pauses > 0; /* it gets another chance */
    bool wanted = jdi_phase(gc_heap) == JDI_PHASE_MARKING ||
                  (large && (dear_pauses < DEAR_PAUSES || gc_heap->options.stress));
    if (wanted && !gc_pages_tracked())
        gc_pages_start();
    else if (!wanted && gc_pages_tracked())
        gc_pages_stop();
    if (gc_pages_tracked())
        gc_pages_protect();
    dear_pauses = JDI_MIN(dear_pauses, DEAR_PAUSES);
    gc_plan_nursery();
    tell(MARK_END, MARK_END);
    tell(BEFORE_RESUME, BEFORE_RESUME);
}

const struct jdi_client gc_client = {
    .around = around,
    .blind = blind,
    .held_back = held_back,
    .roots = roots,
    .walk = gc_roots_walk,
    .traced = traced,
    .settled = settled,
    .planned = gc_plan_nursery,
    .hold_for_fork = gc_hold_for_fork,
    .taken = gc_pages_taken,
};
