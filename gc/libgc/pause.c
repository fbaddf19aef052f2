/* This layer's parts of a pause: it is the collector's client. */
#include "libgc/dropin.h"

#include "collect/client.h"
#include "collect/pacer.h"
#include "collect/pause.h"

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

AO_t gc_bytes_before_pause, gc_bytes_outside_nursery;

static void tell(enum event first, enum event last)
{
    for (int event = (int)first; gc_settings.on_collection_event && event <= (int)last; event++)
        gc_settings.on_collection_event(event);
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
        pause(argument);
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

static bool forbids(const jd_heap *heap, bool automatic)
{
    (void)heap;
    return GC_dont_gc || (automatic && gc_settings.disable_automatic_collection);
}

static void roots(jd_tracer *tracer, enum jdi_mode mode, bool again)
{
    if (again) {
        gc_roots_walk(tracer);
        return;
    }
    gc_threads_tell(GC_THREAD_SUSPENDED);
    tell(AFTER_STOP, AFTER_STOP);
    gc_marks_forget_notes();
    tell(MARK_START, MARK_START);
    if (mode == JDI_MINOR || (mode == JDI_PROMOTE && gc_heap->options.verify))
        gc_pages_trace(tracer); /* the verifier must hear of dangling words */
    gc_drop_freed();
    gc_roots_trace(tracer, mode);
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

static uint64_t record(jd_heap *heap, bool wanted)
{
    GC_gc_no++;
    gc_bytes_before_pause += heap->pause->cost.claimed_bytes + AO_load(&gc_bytes_outside_nursery);
    AO_store(&gc_bytes_outside_nursery, 0);
    AO_store(&heap->pacer->headroom_percent, 300 / JDI_MAX(GC_free_space_divisor, 1));
    uint64_t spent_ns = gc_pages_record(wanted);
    tell(BEFORE_RESUME, BEFORE_RESUME);
    gc_threads_tell(GC_THREAD_RESUMED);
    return spent_ns;
}

const struct jdi_client gc_client = {
    .recorder = JDI_BY_PAGES,
    .around_lock = gc_with_loader_lock,
    .around = around,
    .forbids = forbids,
    .stop_for_fork = gc_hold_for_fork,
    .trace_range = gc_roots_trace_range,
    .roots = roots,
    .scan = gc_pages_scan,
    .taken = gc_pages_taken,
    .record = record,
    .traced = traced,
};
