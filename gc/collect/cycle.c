/* A major cycle, as pauses and a chain of jobs.
 *
 *   pause: change the colour, shade the roots
 *   MARKING   fibers, queued finalizers | dry: ask for a pause
 *   pause: if it empties the gray stacks within its budget, marking has ended
 *   CLEARING  clear weak references, select dead finalizable objects | revive | dry: queue them
 *   SWEEPING  sweep | finish: plan the next cycle, then return memory
 *
 * A bar stands before each barrier job.
 *
 * [ends]: marking only ever follows objects that were old when it began, and fibers that existed
 * then, and each once. So it ends whatever the program does, as long as pauses can happen. */
#include "collect/cycle.h"

#include "collect/finalize.h"
#include "collect/longtrace.h"
#include "collect/outside.h"
#include "collect/pacer.h"
#include "collect/paging.h"
#include "collect/pause.h"
#include "collect/shortage.h"
#include "collect/weak.h"
#include "heap/span.h"
#include "mutator/stacks.h"
#include "workers/pool.h"

enum {
    SWEEP_BLOCKS = 512,      /* in one slice: 128 KiB of marks */
    SLICE_BYTES = 128 << 10, /* scanning this much takes about as long as a job's slice */
    GRAY_SHARE = 32, /* gray stacks may take this share of the heap; the rest is rescanned */
};

static void set_phase(jd_heap *heap, enum jdi_phase phase)
{
    /* Release: pairs with jdi_phase and jdi_cycles_done. */
    AO_store_release(&heap->cycle->stage, jdi_cycles_done(heap) * JDI_PHASES + phase);
}

/* A job's slice is over. Returns its status. */
static int after_slice(jd_heap *heap, bool more)
{
    AO_fetch_and_add(&heap->cycle->progress, SLICE_BYTES);
    return more ? JD_JOB_AGAIN : JD_JOB_DONE;
}

static jd_tracer major_tracer(jd_worker *worker)
{
    jd_heap *heap = jd_worker_context(worker);
    jd_tracer tracer = jdi_tracer(heap, JDI_AIM_OLD);
    tracer.gray = tracer.old = jd_worker_gray(worker);
    tracer.in_pause = heap->pause->active; /* no slice begins beside a pause */
    tracer.young = tracer.in_pause ? heap->pause->late_young : NULL;
    return tracer;
}

void jdi_cycle_mark_slice(jd_worker *worker, jd_gray *gray, size_t limit)
{
    (void)gray;
    jd_tracer tracer = major_tracer(worker);
    jd_heap *heap = tracer.heap;
    bool on_worker = jd_pool_on_worker(heap->pool);
    struct jdi_slice slice = {on_worker ? worker : NULL, .stack_base = __builtin_frame_address(0)};
    tracer.slice = jdi_pool_word(heap->pool).workers > 0 ? &slice : NULL;
    jdi_mark_drain(&tracer, limit);
    if (tracer.slice)
        jdi_long_trace_end_slice(&tracer);

    struct jdi_cycle *cycle = heap->cycle;
    if (jdi_phase(heap) == JDI_PHASE_CLEARING)
        AO_fetch_and_add(&cycle->revived_bytes, jdi_traced_bytes(&tracer));
    else
        AO_fetch_and_add(&cycle->scanned_bytes, tracer.scanned_bytes);
    AO_fetch_and_add(&cycle->progress, tracer.scanned_bytes);
    if (!tracer.in_pause)
        AO_fetch_and_add(on_worker ? &cycle->worker_bytes : &cycle->assist_bytes,
                         tracer.scanned_bytes);
}

void jdi_cycle_hold(jd_heap *heap, size_t object)
{
    struct jdi_cycle *cycle = heap->cycle;
    pthread_mutex_lock(&cycle->held_lock);
    size_t *held = jdi_vector_add(&cycle->held, sizeof *held);
    if (held)
        *held = object;
    else
        jdi_space_flag_rescan(heap->space, object, JDI_RESCAN_IN_MARKING);
    AO_store(&cycle->needs_pause, true);
    pthread_mutex_unlock(&cycle->held_lock);
}

void jdi_cycle_begin(jd_heap *heap)
{
    struct jdi_cycle *cycle = heap->cycle;
    JDI_CHECK(jdi_phase(heap) == JDI_PHASE_IDLE); /* [marks]: no stale mark is left */
    size_t old = AO_load(&heap->space->old_bytes), live = jdi_pacer_cycle_plan(heap).live_bytes;
    cycle->facts.cause = jdi_cycle_is_wanted(heap) ? (const char *)AO_load(&cycle->cause)
                                                   : heap->pause->request.cause;
    cycle->facts.number = jdi_cycles_done(heap) + 1;
    cycle->facts.start_ns = jdi_now();
    cycle->facts.before_bytes = old;

    /* What was scanned last time, and half of what has come since. */
    cycle->expected_scan = cycle->last_scanned_bytes + (old - JDI_MIN(live, old)) / 2;
    cycle->start_pressure = jdi_pacer_pressure(heap);
    cycle->start_external = AO_load(&heap->pacer->external);
    cycle->paused_before_ns = heap->pause->total_ns;
    cycle->failed_finishes = 0;
    AO_store(&cycle->floating_bytes, 0);
    cycle->whole = heap->pause->mode == JDI_WHOLE;
    AO_store(&cycle->scanned_bytes, 0);
    AO_store(&cycle->revived_bytes, 0);
    /* Each word of the roots may add an entry before the first is taken off. */
    jdi_supply_limit(&heap->pool->grays.supply,
                     4 * JDI_MIB + old / GRAY_SHARE + heap->pacer->root_bytes);

    heap->space->colour ^= JDI_COLOUR_FLIP;
    heap->space->marking = true;
    set_phase(heap, JDI_PHASE_MARKING);
    jdi_announce(heap, JD_EVENT_CYCLE_START);
    if (cycle->whole)
        return;
    heap->fibers->unscanned = heap->fibers->all.count;
    heap->finalizers->unmarked = heap->finalizers->queue.first;
    size_t jobs = heap->fibers->unscanned > 0 ? JDI_MIN(heap->cpus, JDI_TWIN_JOBS) : 1;
    jd_pool_enqueue(heap->pool, cycle->root_jobs, jobs);
    jd_pool_enqueue(heap->pool, &cycle->dry_job, 1);
}

static int mark_roots(jd_job *job, jd_worker *worker)
{
    jd_heap *heap = job->data;
    jd_tracer tracer = major_tracer(worker);
    bool more = jdi_fibers_mark_some(heap->fibers, jd_trace_range, &tracer);
    AO_fetch_and_add(&heap->cycle->scanned_bytes, tracer.calls * sizeof(void *));
    return after_slice(heap, more || jdi_finalizers_mark_some(heap->finalizers, &tracer));
}

static void begin_sweeping(jd_heap *heap)
{
    struct jdi_cycle *cycle = heap->cycle;
    size_t slices = AO_load_acquire(&heap->space->frontier) / SWEEP_BLOCKS + 1;
    size_t jobs = JDI_MIN(JDI_MIN(slices, heap->cpus), JDI_TWIN_JOBS);
    AO_store(&cycle->sweep_cursor, 0);
    AO_store(&cycle->died_bytes, 0);
    AO_store(&cycle->stranded_bytes, 0);
    if (jdi_shortage_waiting(heap->shortage)) /* [refusal] */
        AO_store(&heap->space->use_every_cell, true);
    set_phase(heap, JDI_PHASE_SWEEPING);
    JDI_DELICATE();
    jd_pool_enqueue(heap->pool, cycle->sweep_jobs + JDI_TWIN_JOBS - jobs, jobs + 1);
}

/* Traces one of the objects that had to wait for a pause; false if there is none. */
static bool release_held(jd_heap *heap, jd_tracer *tracer)
{
    struct jdi_vector *held = &heap->cycle->held;
    if (held->count == 0)
        return false;
    for (size_t left = 256; left > 0 && held->count > 0; left--)
        jdi_scan_object(tracer, ((size_t *)held->items)[--held->count]);
    return true;
}

/* A barrier job: the gray stacks are empty. What remains is work that was set aside. */
static int run_dry(jd_job *job, jd_worker *worker)
{
    jd_heap *heap = job->data;
    struct jdi_cycle *cycle = heap->cycle;
    jd_tracer tracer = major_tracer(worker);
    if (tracer.in_pause)
        AO_store(&cycle->needs_pause, false);
    bool waits = AO_load(&cycle->needs_pause);
    if (!waits && ((tracer.in_pause && release_held(heap, &tracer)) ||
                   jdi_rescan_some(&tracer, JDI_RESCAN_IN_MARKING, &cycle->rescan_cursor)))
        return after_slice(heap, true);
    /* Along a chain there is a slice for each link, which must not pay a whole slice's debt. */
    size_t resolved = waits ? 0 : jdi_ephemerons_resolve_some(&tracer);
    AO_fetch_and_add(&cycle->progress, resolved);
    if (resolved)
        return JD_JOB_AGAIN;

    if (jdi_phase(heap) == JDI_PHASE_MARKING || waits || cycle->held.count > 0) {
        AO_store(&cycle->ran_dry, true);
        jdi_event_signal(&heap->pool->progress);
    } else {
        if (jdi_finalizers_queue(heap->finalizers, &heap->finalizers->selected))
            jdi_announce(heap, JD_EVENT_FINALIZERS);
        begin_sweeping(heap);
    }
    return JD_JOB_DONE;
}

bool jdi_cycle_try_finish(jd_heap *heap, uint64_t since)
{
    struct jdi_cycle *cycle = heap->cycle;
    enum jdi_phase phase = jdi_phase(heap);
    struct jdi_settings settings = jdi_pacer_settings(heap);
    uint64_t start = jdi_now(), budget = jdi_finish_budget(&settings, cycle->failed_finishes);
    AO_store(&cycle->ran_dry, false);
    jd_pool_enqueue(heap->pool, &cycle->dry_job, 1);
    while (!AO_load(&cycle->ran_dry) && jdi_phase(heap) == phase && jdi_assist(heap) &&
           jdi_now() - since < budget)
        continue;
    jdi_observe(heap->observer, JDI_TERMINATING, start, jdi_now(), 0);

    bool finished = AO_load(&cycle->ran_dry);
    AO_store(&cycle->ran_dry, false);
    cycle->failed_finishes += !finished;
    return finished;
}

void jdi_cycle_end_marking(jd_heap *heap)
{
    struct jdi_cycle *cycle = heap->cycle;
    cycle->facts.marked_ns = jdi_now();
    cycle->marked_old_bytes = AO_load(&heap->space->old_bytes);
    cycle->last_scanned_bytes = AO_load(&cycle->scanned_bytes);
    heap->space->marking = false;
    jdi_spans_begin_sweep(heap->space);
    heap->weaks->clear_cursor = heap->finalizers->cursor = 0;
    if (AO_load(&heap->weaks->used) || AO_load(&heap->finalizers->used)) {
        set_phase(heap, JDI_PHASE_CLEARING);
        jd_pool_enqueue(heap->pool, cycle->clear_jobs, 3);
        jd_pool_enqueue(heap->pool, &cycle->dry_job, 1);
    } else {
        begin_sweeping(heap);
    }
}

static int clear(jd_job *job, jd_worker *worker)
{
    jd_heap *heap = job->data;
    jd_tracer tracer = major_tracer(worker);
    uint64_t start = jdi_now();
    size_t step = (size_t)(job - heap->cycle->clear_jobs);
    bool more = step == 0   ? jdi_weaks_clear_some(heap->weaks, heap->space)
                : step == 1 ? jdi_finalizers_select_some(heap->finalizers)
                            : jdi_finalizers_revive_some(heap->finalizers, &tracer);
    AO_fetch_and_add(&heap->cycle->revived_bytes, jdi_traced_bytes(&tracer));
    jdi_observe(heap->observer, JDI_CLEARING, start, jdi_now(), 0);
    return after_slice(heap, more);
}

static int sweep(jd_job *job, jd_worker *worker)
{
    (void)worker;
    jd_heap *heap = job->data;
    uint64_t start = jdi_now();
    size_t frontier = AO_load_acquire(&heap->space->frontier);
    size_t first = AO_fetch_and_add(&heap->cycle->sweep_cursor, SWEEP_BLOCKS);
    size_t end = JDI_MIN(first + SWEEP_BLOCKS, frontier);
    if (first >= frontier)
        return JD_JOB_DONE;
    struct jdi_swept swept = jdi_spans_sweep(heap->space, first, end);
    AO_fetch_and_add(&heap->cycle->died_bytes, swept.died_bytes);
    AO_fetch_and_add(&heap->cycle->floating_bytes, swept.newborn_bytes);
    AO_fetch_and_add(&heap->cycle->stranded_bytes, swept.stranded_bytes);
    jdi_observe(heap->observer, JDI_SWEEPING, start, jdi_now(), end - first);
    return after_slice(heap, end < frontier);
}

static struct jdi_cycle_cost measure(jd_heap *heap)
{
    struct jdi_cycle *cycle = heap->cycle;
    struct jdi_cycle_facts *facts = &cycle->facts;
    jd_stats totals = {0};
    jdi_heap_work_stats(heap, &totals);
    facts->worker_ns = totals.worker_ns - cycle->worker_ns;
    facts->assist_ns = totals.assist_ns - cycle->assist_ns;
    cycle->worker_ns = totals.worker_ns;
    cycle->assist_ns = totals.assist_ns;
    uint64_t lost_ns = AO_load(&heap->pool->lost_ns) - cycle->lost_ns;
    cycle->lost_ns += lost_ns;
    facts->live_bytes = cycle->marked_old_bytes - AO_load(&cycle->died_bytes);

    uint64_t whole_ns = cycle->whole ? facts->marked_ns - facts->start_ns : 0;
    uint64_t running_ns = facts->marked_ns - heap->created_ns - heap->pause->total_ns;
    int64_t period_ns = (int64_t)(running_ns - cycle->running_ns);
    cycle->running_ns = running_ns;
    struct jdi_cycle_plan last = jdi_pacer_cycle_plan(heap);
    return (struct jdi_cycle_cost){
        .promoted_bytes =
            cycle->marked_old_bytes - JDI_MIN(last.live_bytes, cycle->marked_old_bytes),
        .period_ns = (uint64_t)JDI_MAX(period_ns, 1000),
        .headroom_bytes = last.goal - last.live_bytes,
        .died_bytes = AO_load(&cycle->died_bytes),
        .live_bytes = facts->live_bytes,
        .floating_bytes = AO_load(&cycle->floating_bytes),
        .revived_bytes = AO_load(&cycle->revived_bytes),
        .scanned_bytes = cycle->last_scanned_bytes,
        .stranded_bytes = AO_load(&cycle->stranded_bytes),
        .external_bytes = cycle->start_external,
        .work_ns = facts->worker_ns + facts->assist_ns + whole_ns * heap->cpus,
        .lost_ns = JDI_MIN(lost_ns, facts->assist_ns),
        .paused_ns = cycle->whole ? 0 : heap->pause->total_ns - cycle->paused_before_ns,
        .last_goal = facts->number <= AO_load(&cycle->shrinking) ? 0 : heap->pacer->lasting_goal,
        .last_goal_age_ns = jdi_now() - facts->end_ns,
    };
}

static int finish(jd_job *job, jd_worker *worker)
{
    (void)worker;
    jd_heap *heap = job->data;
    struct jdi_cycle_facts *facts = &heap->cycle->facts;
    struct jdi_cycle_cost cost = measure(heap);
    jdi_pacer_after_cycle(heap, &cost);
    jdi_shortage_serve(heap, facts->number);
    jdi_outside_release(heap);
    jdi_supply_trim(&heap->pool->grays.supply);
    jdi_paging_trim(heap);

    facts->goal_bytes = jdi_pacer_cycle_plan(heap).goal;
    facts->resident_bytes = jdi_space_resident(heap->space);
    facts->end_ns = jdi_now();
    jdi_observe_cycle(heap->observer, facts);
    set_phase(heap, JDI_PHASES);
    jdi_event_signal(&heap->pool->progress);
    jdi_announce(heap, JD_EVENT_CYCLE_END);
    return JD_JOB_DONE;
}

void jdi_cycle_init(jd_heap *heap)
{
    struct jdi_cycle *cycle = heap->cycle;
    pthread_mutex_init(&cycle->held_lock, NULL);
    cycle->dry_job = (jd_job){.run = run_dry, .data = heap, .barrier = true};
    for (size_t i = 0; i < 3; i++)
        cycle->clear_jobs[i] = (jd_job){.run = clear, .data = heap, .barrier = i == 2};
    for (size_t i = 0; i < JDI_TWIN_JOBS; i++) {
        cycle->root_jobs[i] = (jd_job){.run = mark_roots, .data = heap};
        cycle->sweep_jobs[i] = (jd_job){.run = sweep, .data = heap};
    }
    cycle->sweep_jobs[JDI_TWIN_JOBS] = (jd_job){.run = finish, .data = heap, .barrier = true};
}
