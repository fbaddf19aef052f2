/* This layer's parts of a pause, and its choice among three ways to collect.
 *
 * Whole: a small heap is marked in one pause, by all CPUs. That is short, and costs the program
 * nothing in between. It is also the only way where the kernel does not track pages.
 * Generational: a large heap has its pages tracked, so pauses are minor and marking is concurrent.
 * Resting: when minor pauses cost more than they save, tracking stops, and each pause takes every
 * young object for old, which needs no record of writes. Pages are then tracked only while a cycle
 * marks, and the program helps to get that over with. */
#include "libgc/dropin.h"

#include <link.h>

#define LARGE_BYTES (32 * JDI_MIB) /* of scanned objects: some 10 ms of marking */
#define NURSERY_LEAST (2 * JDI_MIB)
#define NURSERY_FIRST (6 * JDI_MIB)
#define NURSERY_MOST (16 * JDI_MIB)
#define RESTING_MOST (64 * JDI_MIB)          /* marking this much as old takes some 5 ms */
#define PAUSE_GOAL_NS (10 * JDI_MILLISECOND) /* a pause here has a millisecond of fixed costs */

enum {
    FAULT_NS = 2000, /* for the first write to a protected page */
    DEAR_PAUSES = 2, /* in a row, before they rest */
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

AO_t gc_bytes_before_pause;

/* The pause's. */
static bool large, rested;
static size_t dear_pauses, minor_bytes = NURSERY_FIRST;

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
 * in pairs, once in each pause. Only a snapshot at exit may give up waiting for a thread. */
static void around(void (*pause)(void *), void *argument)
{
    int cancel;
    pthread_setcancelstate(PTHREAD_CANCEL_DISABLE, &cancel);
    GC_alloc_lock();
    if (!GC_dont_gc) {
        tell(START, START);
        if (gc_settings.start_callback)
            gc_settings.start_callback();
        gc_toggles_ask();
        tell(BEFORE_STOP, BEFORE_STOP);
        dl_iterate_phdr(with_loader_lock, &(struct call){pause, argument});
        tell(AFTER_RESUME, AFTER_RESUME);
        tell(RECLAIM_START, RECLAIM_START);
        gc_finalizers_announce();
        gc_disclaim_ask();
        tell(RECLAIM_END, END);
        gc_log_pause();
    }
    gc_report_size();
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

static bool resting(void)
{
    return large && gc_pages_possible() && !gc_pages_tracked() &&
           jdi_phase(gc_heap) != JDI_PHASE_MARKING;
}

static void roots(jd_tracer *tracer, bool whole)
{
    gc_threads_tell(GC_THREAD_SUSPENDED);
    tell(AFTER_STOP, AFTER_STOP);
    gc_marks_forget_notes();
    tell(MARK_START, MARK_START);
    rested = resting();
    if (rested)
        jdi_spans_promote_all(&gc_heap->space);
    if (!whole && (!rested || gc_heap->options.verify)) /* which must hear of dangling words */
        gc_pages_trace(tracer);
    gc_drop_freed();
    gc_roots_trace(tracer, whole);
    gc_stacks_prepare(tracer); /* after the hook, which may say where stacks end */
}

static void traced(jd_tracer *tracer, bool marked)
{
    gc_marker = (struct gc_marker){.tracer = tracer, .after_trace = true};
    tell(MARK_END, MARK_END);
    gc_marker = (struct gc_marker){0};
    gc_core_drain(tracer);
    if (!marked)
        return;
    gc_disclaim_keep_referents(tracer);
    gc_links_clear_short();
    gc_finalizers_select(tracer);
    gc_links_clear_rest();
    gc_toggles_clear();
    gc_disclaim_select(tracer);
}

void gc_plan_nursery(void)
{
    const struct jdi_cycle *cycle = &gc_heap->cycle;
    size_t live = AO_load(&cycle->live_bytes), goal = AO_load(&cycle->goal);
    size_t bytes = gc_pages_tracked() ? minor_bytes : goal - JDI_MIN(live, goal);
    if (resting()) {
        size_t trigger = AO_load(&cycle->trigger);
        size_t old =
            jdi_phase(gc_heap) == JDI_PHASE_IDLE ? AO_load(&gc_heap->space.old_bytes) : live;
        bytes = JDI_MIN(trigger - JDI_MIN(old, trigger), RESTING_MOST);
    }
    bytes = JDI_MIN(bytes, jdi_space_limit(&gc_heap->space) / 2);
    if (!gc_heap->options.stress)
        jdi_nursery_resize(gc_heap, JDI_MAX(bytes, JDI_BLOCK));
}

/* Is `ns` more than these bytes' share of a cycle, on all CPUs, which is what they cost at rest? */
static bool dear(const struct jdi_pause_facts *facts, uint64_t ns)
{
    const struct jdi_cycle *cycle = &gc_heap->cycle;
    size_t headroom = facts->goal_bytes - JDI_MIN(AO_load(&cycle->live_bytes), facts->goal_bytes);
    return (double)ns * (double)headroom * gc_heap->cpus >
           (double)cycle->work_ns * (double)facts->allocated_bytes;
}

static void weigh_tracking(const struct jdi_pause_facts *facts)
{
    uint64_t pause_ns = jdi_now() - facts->start_ns, fault_ns = gc_pages_faults() * FAULT_NS;
    if (facts->allocated_bytes < minor_bytes / 2)
        return;
    dear_pauses = dear(facts, pause_ns + fault_ns) ? JDI_MIN(dear_pauses + 1, DEAR_PAUSES) : 0;
    size_t bytes =
        minor_bytes * JDI_MAX(PAUSE_GOAL_NS, gc_heap->options.pause_goal_ns) / (pause_ns + 1);
    bytes = JDI_MAX(JDI_MIN(bytes, minor_bytes + minor_bytes / 2), NURSERY_LEAST);
    minor_bytes = JDI_MIN(bytes, JDI_MIN(NURSERY_MOST, facts->goal_bytes / 8));
}

static void choose_way(const struct jdi_pause_facts *facts)
{
    bool marking = jdi_phase(gc_heap) == JDI_PHASE_MARKING;
    if (gc_pages_tracked())
        weigh_tracking(facts);
    if (rested && marking) { /* minor pauses get another chance in each cycle */
        dear_pauses -= dear_pauses > 0;
        minor_bytes = NURSERY_FIRST;
    }
    gc_heap->cycle.hurried = dear_pauses > 0;

    /* `stress` takes turns, to exercise both ways. */
    bool pays = gc_heap->options.stress ? GC_gc_no % 16 > 2 : dear_pauses < DEAR_PAUSES;
    bool wanted = marking || (large && pays);
    if (wanted && !gc_pages_tracked())
        gc_pages_start();
    else if (!wanted && gc_pages_tracked())
        gc_pages_stop();
}

static void settled(const struct jdi_pause_facts *facts, size_t claimed_bytes)
{
    GC_gc_no++;
    gc_bytes_before_pause += claimed_bytes;
    if (gc_heap->pause.marked) {
        size_t scanned = AO_load(&gc_heap->cycle.scanned_bytes);
        large = gc_heap->options.stress || scanned >= (large ? LARGE_BYTES / 2 : LARGE_BYTES);
    }
    choose_way(facts);
    if (gc_pages_tracked())
        gc_pages_protect();
    gc_plan_nursery();
    tell(BEFORE_RESUME, BEFORE_RESUME);
    gc_threads_tell(GC_THREAD_RESUMED);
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
