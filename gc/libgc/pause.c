/* This layer's parts of a pause, and its choice between two ways to collect.
 *
 * A small heap is marked whole in each pause, by all CPUs: that is short, and costs the program
 * nothing in between. A large one has its pages tracked, so that pauses are minor and marking is
 * concurrent, for as long as the faults cost less than they save. */
#include "libgc/dropin.h"

#include <link.h>

#define TRACK_FROM (32 * JDI_MIB) /* of scanned objects: some 10 ms of marking */
#define NURSERY_LEAST (8 * JDI_MIB)
#define NURSERY_MOST (32 * JDI_MIB)

enum {
    FAULT_NS = 2500,     /* to take a write fault, scan the page and protect it again */
    STALE_NURSERIES = 8, /* times the goal: finalizers and links wait no longer for a cycle */
    FIRST_REST = 4,      /* whole-heap cycles, once tracking has not paid; doubles each time */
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
static size_t since_cycle, faults, rest_cycles, next_rest = FIRST_REST;
static uint64_t tracked_since_ns;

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
    return !gc_pages_tracked();
}

static bool held_back(bool automatic)
{
    return GC_dont_gc || (automatic && gc_settings.disable_automatic_collection);
}

static void roots(jd_tracer *tracer, bool whole)
{
    tell(AFTER_STOP, AFTER_STOP);
    tell(MARK_START, MARK_START);
    if (!whole)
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
    size_t goal = AO_load(&cycle->goal), live = AO_load(&cycle->live_bytes);
    size_t bytes = goal - JDI_MIN(live, goal);
    if (gc_pages_tracked())
        bytes = JDI_MIN(JDI_MAX(goal / 32, NURSERY_LEAST), NURSERY_MOST);
    bytes = JDI_MIN(bytes, jdi_space_limit(&gc_heap->space) / 2);
    if (!gc_heap->options.stress)
        jdi_nursery_resize(gc_heap, JDI_MAX(bytes, JDI_BLOCK));
}

/* In the pause that ends a marking. Checking a small heap's minors is worth any cost. */
static void choose_way(uint64_t now)
{
    size_t scanned = AO_load(&gc_heap->cycle.scanned_bytes);
    if (!gc_pages_tracked()) {
        rest_cycles -= rest_cycles > 0;
        if (rest_cycles == 0 && (scanned >= TRACK_FROM || gc_heap->options.stress))
            gc_pages_start();
    } else if (!gc_heap->options.stress && faults * FAULT_NS > (now - tracked_since_ns) / 2) {
        gc_pages_stop();
        rest_cycles = next_rest;
        next_rest *= 2;
    } else if (!gc_heap->options.stress && AO_load(&gc_heap->space.old_bytes) < TRACK_FROM / 2) {
        gc_pages_stop();
    }
    tracked_since_ns = now;
    since_cycle = faults = 0;
}

static void settled(const struct jdi_pause_facts *facts, size_t claimed_bytes)
{
    GC_gc_no++;
    gc_bytes_before_pause += claimed_bytes;
    since_cycle += facts->allocated_bytes;
    if (gc_heap->pause.marked)
        choose_way(facts->start_ns);
    else if (since_cycle > STALE_NURSERIES * facts->goal_bytes &&
             jdi_phase(gc_heap) == JDI_PHASE_IDLE)
        jdi_cycle_request(gc_heap, "much allocated");
    if (gc_pages_tracked())
        faults += gc_pages_protect();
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
