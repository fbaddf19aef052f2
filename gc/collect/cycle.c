/* A major cycle, as pauses and a chain of jobs.
 *
 *   pause: change the colour, shade the roots
 *   MARKING   fibers, queued finalizers | dry: ask for a pause
 *   pause: if it empties the gray stacks within its budget, marking has ended
 *   CLEARING  clear weak references, select dead finalizable objects | revive | dry: queue them
 *   SWEEPING  sweep | finish: plan the next cycle, then return memory
 *
 * A bar stands before each barrier job. */
#include "collect/heap.h"

enum {
    SWEEP_BLOCKS = 64, /* in one slice: 128 KiB of marks */
    GRAY_SHARE = 32,   /* gray stacks may take this share of the heap; the rest is rescanned */
};

static void set_phase(jd_heap *heap, enum jdi_phase phase)
{
    /* Release: pairs with jdi_phase and jdi_cycles_done. */
    AO_store_release(&heap->cycle.stage, jdi_cycles_done(heap) * JDI_PHASES + phase);
}

static void adopt_plan(jd_heap *heap, struct jdi_rates rates)
{
    rates.min_heap = AO_load(&heap->cycle.min_heap);
    rates.max_heap = jdi_space_limit(&heap->space);
    struct jdi_plan plan = jdi_plan_cycle(rates);
    AO_store(&heap->cycle.goal, plan.goal);
    AO_store(&heap->cycle.trigger, heap->options.stress ? 0 : plan.trigger);
}

bool jdi_cycle_due(const jd_heap *heap, size_t more_bytes)
{
    AO_t stage = AO_load_acquire(&heap->cycle.stage);
    return stage % JDI_PHASES == JDI_PHASE_IDLE &&
           (stage / JDI_PHASES < AO_load(&heap->cycle.wanted) ||
            jdi_heap_pressure(heap) + more_bytes >= AO_load(&heap->cycle.trigger));
}

void jdi_cycle_begin(jd_heap *heap)
{
    struct jdi_cycle *cycle = &heap->cycle;
    size_t old = AO_load(&heap->space.old_bytes), live = AO_load(&cycle->live_bytes);
    bool asked = jdi_cycles_done(heap) < AO_load(&cycle->wanted);
    cycle->facts.cause = asked                  ? (const char *)AO_load(&cycle->cause)
                         : heap->options.stress ? "stress"
                                                : "heap grew";
    cycle->facts.number = jdi_cycles_done(heap) + 1;
    cycle->facts.start_ns = jdi_now();
    cycle->facts.before_bytes = old;

    /* What was scanned last time, and half of what has come since. */
    cycle->expected_scan = AO_load(&cycle->scanned_bytes) + (old - JDI_MIN(live, old)) / 2;
    cycle->start_pressure = jdi_heap_pressure(heap);
    cycle->start_external = AO_load(&heap->external);
    cycle->finish_budget_ns = heap->options.pause_goal_ns / 4;
    AO_store(&cycle->scanned_bytes, 0);
    jdi_supply_limit(&heap->pool->grays.supply, 4 * JDI_MIB + old / GRAY_SHARE);

    heap->space.colour ^= JDI_COLOUR_FLIP;
    set_phase(heap, JDI_PHASE_MARKING);
    jdi_heap_announce(heap, JD_EVENT_CYCLE_START);
    if (heap->pause.whole)
        return;
    heap->fibers.unscanned = heap->fibers.all.count;
    jdi_finalizers_begin_cycle(&heap->finalizers);
    jd_pool_enqueue(heap->pool, &cycle->root_job, 1);
    jd_pool_enqueue(heap->pool, &cycle->dry_job, 1);
}

static int mark_roots(jd_job *job, jd_worker *worker)
{
    jd_heap *heap = job->data;
    jd_tracer tracer = jdi_major_tracer(worker);
    return jdi_fibers_mark_some(&heap->fibers, &tracer) ||
           jdi_finalizers_mark_some(&heap->finalizers, &tracer);
}

static void begin_sweeping(jd_heap *heap)
{
    struct jdi_cycle *cycle = &heap->cycle;
    size_t slices = AO_load(&heap->space.frontier) / SWEEP_BLOCKS + 1;
    size_t jobs = JDI_MIN(JDI_MIN(slices, heap->cpus), JDI_SWEEP_JOBS);
    AO_store(&cycle->sweep_cursor, 0);
    AO_store(&cycle->died_bytes, 0);
    set_phase(heap, JDI_PHASE_SWEEPING);
    JDI_DELICATE();
    jd_pool_enqueue(heap->pool, cycle->sweep_jobs + JDI_SWEEP_JOBS - jobs, jobs + 1);
}

/* Traces one of the objects that had to wait for a pause; false if there is none. */
static bool release_held(jd_heap *heap, jd_tracer *tracer)
{
    struct jdi_vector *held = &heap->cycle.held;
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
    struct jdi_cycle *cycle = &heap->cycle;
    jd_tracer tracer = jdi_major_tracer(worker);
    if (heap->pause.active)
        AO_store(&cycle->needs_pause, false);
    bool waits = AO_load(&cycle->needs_pause);
    if (!waits && ((heap->pause.active && release_held(heap, &tracer)) ||
                   jdi_rescan_one(&tracer, JDI_RESCAN_IN_MARKING, &cycle->rescan_cursor) ||
                   jdi_ephemerons_resolve_some(&tracer)))
        return JD_JOB_AGAIN;

    if (jdi_phase(heap) == JDI_PHASE_MARKING || waits || cycle->held.count > 0) {
        AO_store(&cycle->ran_dry, true);
        jdi_event_signal(&heap->pool->progress);
    } else {
        if (jdi_finalizers_queue(&heap->finalizers))
            jdi_heap_announce(heap, JD_EVENT_FINALIZERS);
        begin_sweeping(heap);
    }
    return JD_JOB_DONE;
}

bool jdi_cycle_try_finish(jd_heap *heap)
{
    struct jdi_cycle *cycle = &heap->cycle;
    enum jdi_phase phase = jdi_phase(heap);
    uint64_t start = jdi_now();
    AO_store(&cycle->ran_dry, false);
    jd_pool_enqueue(heap->pool, &cycle->dry_job, 1);
    while (!AO_load(&cycle->ran_dry) && jdi_phase(heap) == phase && jd_pool_assist(heap->pool) &&
           jdi_now() - start < cycle->finish_budget_ns)
        continue;
    jdi_observe(heap->observer, JDI_TERMINATING, start, jdi_now(), 0);

    bool finished = AO_load(&cycle->ran_dry);
    AO_store(&cycle->ran_dry, false);
    cycle->finish_budget_ns *= finished ? 1 : 2;
    return finished;
}

void jdi_cycle_end_marking(jd_heap *heap)
{
    struct jdi_cycle *cycle = &heap->cycle;
    cycle->facts.marked_ns = jdi_now();
    cycle->marked_old_bytes = AO_load(&heap->space.old_bytes);
    cycle->floating_bytes =
        heap->pause.whole ? 0 : cycle->marked_old_bytes - cycle->facts.before_bytes;
    jdi_spans_begin_sweep(&heap->space);
    bool weak = jdi_weaks_begin_clearing(&heap->weaks);
    if (jdi_finalizers_begin_selecting(&heap->finalizers) || weak) {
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
    jd_tracer tracer = jdi_major_tracer(worker);
    uint64_t start = jdi_now();
    size_t step = (size_t)(job - heap->cycle.clear_jobs);
    bool more = step == 0   ? jdi_weaks_clear_some(&heap->weaks, &heap->space)
                : step == 1 ? jdi_finalizers_select_some(&heap->finalizers, &heap->space)
                            : jdi_finalizers_revive_some(&heap->finalizers, &tracer);
    jdi_observe(heap->observer, JDI_CLEARING, start, jdi_now(), 0);
    return more;
}

static int sweep(jd_job *job, jd_worker *worker)
{
    (void)worker;
    jd_heap *heap = job->data;
    uint64_t start = jdi_now();
    size_t frontier = AO_load(&heap->space.frontier);
    size_t first = AO_fetch_and_add(&heap->cycle.sweep_cursor, SWEEP_BLOCKS);
    size_t end = JDI_MIN(first + SWEEP_BLOCKS, frontier);
    if (first >= frontier)
        return JD_JOB_DONE;
    AO_fetch_and_add(&heap->cycle.died_bytes, jdi_spans_sweep(&heap->space, first, end));
    jdi_observe(heap->observer, JDI_SWEEPING, start, jdi_now(), end - first);
    return end < frontier;
}

static struct jdi_rates measure(jd_heap *heap)
{
    struct jdi_cycle *cycle = &heap->cycle;
    struct jdi_cycle_facts *facts = &cycle->facts;
    jd_stats totals = {0};
    jdi_heap_work_stats(heap, &totals);
    facts->worker_ns = totals.worker_ns - cycle->worker_ns;
    facts->assist_ns = totals.assist_ns - cycle->assist_ns;
    cycle->worker_ns = totals.worker_ns;
    cycle->assist_ns = totals.assist_ns;
    cycle->work_ns = facts->worker_ns + facts->assist_ns +
                     (heap->pause.whole ? (facts->marked_ns - facts->start_ns) * heap->cpus : 0);

    uint64_t running_ns = facts->marked_ns - heap->created_ns - heap->pause.total_ns;
    size_t promoted =
        cycle->marked_old_bytes - JDI_MIN(AO_load(&cycle->live_bytes), cycle->marked_old_bytes);
    double elapsed = (double)(int64_t)(running_ns - cycle->running_ns);
    cycle->running_ns = running_ns;
    facts->live_bytes = cycle->marked_old_bytes - AO_load(&cycle->died_bytes);
    AO_store(&cycle->live_bytes, facts->live_bytes);
    AO_store(&heap->external_floor, JDI_MIN(AO_load(&heap->external), cycle->start_external));
    return (struct jdi_rates){
        .live_bytes = facts->live_bytes,
        .floating_bytes = cycle->floating_bytes,
        .scanned_bytes = AO_load(&cycle->scanned_bytes),
        .external_bytes = AO_load(&heap->external_floor),
        .promoted_per_ns = (double)promoted / JDI_MAX(elapsed, 1e3),
        .work_ns = cycle->work_ns,
        .roomy = heap->client != NULL,
        .last_goal = facts->number <= AO_load(&cycle->shrinking) ? 0 : AO_load(&cycle->goal),
        .last_goal_age_ns = jdi_now() - facts->end_ns,
        .workers = cycle->hurried ? 0 : JDI_MIN(jdi_pool_word(heap->pool).workers, heap->cpus - 1),
    };
}

static int finish(jd_job *job, jd_worker *worker)
{
    (void)worker;
    jd_heap *heap = job->data;
    struct jdi_cycle_facts *facts = &heap->cycle.facts;
    adopt_plan(heap, measure(heap));
    if (heap->client)
        heap->client->planned();
    jdi_supply_trim(&heap->pool->grays.supply);

    /* Free blocks that the next cycle will fill again are worth keeping. */
    size_t goal = AO_load(&heap->cycle.goal);
    jdi_cycle_trim(heap, goal + goal / 4 + 2 * AO_load(&heap->world.nursery_limit) + 16 * JDI_MIB);
    facts->goal_bytes = goal;
    facts->resident_bytes = jdi_space_resident(&heap->space);
    facts->end_ns = jdi_now();
    jdi_observe_cycle(heap->observer, facts);
    set_phase(heap, JDI_PHASES);
    jdi_event_signal(&heap->pool->progress);
    jdi_heap_announce(heap, JD_EVENT_CYCLE_END);
    return JD_JOB_DONE;
}

static int trim(jd_job *job, jd_worker *worker)
{
    (void)worker;
    jd_heap *heap = job->data;
    uint64_t start = jdi_now();
    size_t bytes = jdi_blocks_trim(&heap->space);
    jdi_observe(heap->observer, JDI_RETURNING, start, jdi_now(), bytes);
    if (bytes == 0)
        AO_store_release(&heap->cycle.trimming, false); /* pairs with the swap below */
    return bytes > 0;
}

void jdi_cycle_trim(jd_heap *heap, size_t keep_bytes)
{
    struct jdi_space *space = &heap->space;
    keep_bytes = JDI_MIN(keep_bytes, jdi_space_limit(space));
    AO_store(&space->keep_bytes, keep_bytes);
    if (jdi_space_resident(space) > JDI_MAX(keep_bytes, jdi_space_used(space)) &&
        AO_compare_and_swap_acquire(&heap->cycle.trimming, false, true))
        jd_pool_enqueue(heap->pool, &heap->cycle.trim_job, 1);
}

void jdi_cycle_init(jd_heap *heap)
{
    struct jdi_cycle *cycle = &heap->cycle;
    pthread_mutex_init(&cycle->held_lock, NULL);
    cycle->root_job = (jd_job){.run = mark_roots, .data = heap};
    cycle->dry_job = (jd_job){.run = run_dry, .data = heap, .barrier = true};
    for (size_t i = 0; i < 3; i++)
        cycle->clear_jobs[i] = (jd_job){.run = clear, .data = heap, .barrier = i == 2};
    for (size_t i = 0; i < JDI_SWEEP_JOBS; i++)
        cycle->sweep_jobs[i] = (jd_job){.run = sweep, .data = heap};
    cycle->sweep_jobs[JDI_SWEEP_JOBS] = (jd_job){.run = finish, .data = heap, .barrier = true};
    cycle->trim_job = (jd_job){.run = trim, .data = heap};
    cycle->min_heap = heap->options.min_heap;
    adopt_plan(heap, (struct jdi_rates){0});
    jdi_cycle_trim(heap, AO_load(&cycle->goal) + 32 * JDI_MIB);
}
