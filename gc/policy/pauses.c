/* The mode of the next pause, and the size of the nursery before it.
 *
 * A minor pause has a part that grows with the nursery, which the pause goal limits, and a fixed
 * part, which only a larger nursery makes rarer. Objects that a thread is just working on survive
 * any pause, so they belong to the fixed part. They show as survival being higher among the latest
 * allocations than among the earliest.
 *
 * Without a barrier, minor pauses need written pages, and go on only while they cost less than the
 * cycles that they save. Otherwise pages are tracked just while a cycle marks, which the program
 * then hurries to its end, unless it has time to spare: each request would wait for that. */
#include "policy/policy.h"

#include "os/check.h"
#include "os/sync.h"

#define NURSERY_LEAST (256 * JDI_KIB) /* and half as much for each thread that allocates */
#define NURSERY_MOST (4 * JDI_MIB)    /* for each: more falls out of the caches and the TLB */
#define UNFILLED_MOST (16 * JDI_MIB)
#define VACANT_LEAST (8 * JDI_MIB) /* less is not worth a cycle */
#define CLAIM_LEAST (8 * JDI_KIB)  /* with less, threads would begin spans that nothing counts */
#define CLAIM_MOST (64 * JDI_KIB)
#define HURRIED_CLAIM_MOST (24 * JDI_KIB)   /* a thread helps the marking once for each claim */
#define PAGED_GOAL_NS (5 * JDI_MILLISECOND) /* reading the kernel's record alone takes one */
#define PAGED_LEAST (2 * JDI_MIB)
#define PROMOTED_PER_NS 8 /* bytes, without tracing */

/* Of scanned objects, which may grow by two thirds: some 10 ms. */
#define WHOLE_MOST (12 * JDI_MIB)

enum { SERVICE_THREADS_PER_CPU = 2, FEW_SLEEPS = 2 };
/* A busy service falls behind, unless it is spared the pauses of a hurried cycle. */
enum { HURRIED_PAUSES = 32 };
/* Shares of the time. While some is left, a queue of requests empties. */
#define BUSY_ABOVE 0.85
#define IDLE_BELOW 0.6
#define LOAD_WINDOW_NS (100 * JDI_MILLISECOND)
#define TRACKING_WINDOW_BYTES (32 * JDI_MIB)
#define MEMORY_NS 30e9
/* A cycle's minor pauses spend as long on one such object as a whole pause does on so many bytes.
 */
enum { RETRACED_BYTES = 1024 };
/* With less room than this share of what a cycle scans, hurried cycles follow without a break. */
enum { TIGHT_SHARE = 4, TRY_MINOR_EVERY = 16 };
/* A cycle of more work is not made whole just to save time. */
#define FUTILE_MOST_NS (80 * JDI_MILLISECOND)
enum { FUTILE_CYCLES = 32 }; /* after which tracking gets another try */
/* A call of the barrier costs at least as much as promoting so many bytes. Fewer calls than some
 * cost nothing to speak of. */
enum { BYTES_PER_CALL = 4, SOME_CALLS = 1 << 13 };
/* Promoting costs so many times more if the program must itself do the cycles that it brings on,
 * and each scans so much. */
enum { COSTLY_CYCLE_TIMES = 8, COSTLY_CYCLE_BYTES = 48 << 20 };
enum { LOSSES_TO_PROMOTE = 2, SOLO_LEAST = 32, SOLO_MOST = 1024, GRANULE = 16 };

uint64_t jdi_pause_goal(const struct jdi_settings *settings)
{
    return JDI_MAX(settings->pause_goal_ns,
                   settings->recorder == JDI_BY_BARRIER ? 0 : PAGED_GOAL_NS);
}

static bool tracking_is_a_loss(const struct jdi_settings *settings,
                               const struct jdi_pause_plan *plan)
{
    return settings->recorder == JDI_BY_PAGES && plan->losses >= LOSSES_TO_PROMOTE;
}

bool jdi_marking_is_urgent(const struct jdi_settings *settings, const struct jdi_pause_plan *plan)
{
    return tracking_is_a_loss(settings, plan) && plan->busy;
}

bool jdi_barrier_is_a_loss(const struct jdi_pause_plan *plan, size_t calls, size_t dead_bytes)
{
    size_t promoting = plan->pays_for_cycles ? COSTLY_CYCLE_TIMES * dead_bytes : dead_bytes;
    return !plan->needs_barrier && calls >= SOME_CALLS && calls * BYTES_PER_CALL > promoting;
}

/* The most that is worth tracing at once. A program that has allocated little stays small. */
static size_t nursery_most(const struct jdi_settings *settings, const struct jdi_pause_cost *cost)
{
    size_t most = NURSERY_MOST * JDI_MAX(JDI_MIN(cost->threads, settings->cpus * 3 / 2), 1);
    most = JDI_MAX(most,
                   JDI_MIN(most * (jdi_pause_goal(settings) / JDI_MILLISECOND),
                           settings->recorder == JDI_BY_BARRIER ? SIZE_MAX : cost->old_bytes / 16));
    return jdi_clamp((double)cost->total_allocated / 4, NURSERY_LEAST, most);
}

/* After a minor pause that was not early. */
static void size_traced_nursery(const struct jdi_settings *settings, struct jdi_pause_plan *plan,
                                const struct jdi_pause_cost *cost)
{
    double claimed = (double)cost->claimed_bytes, survived = (double)cost->survived_bytes;
    double in_hand = JDI_MAX(survived - 2.0 * (double)cost->early_bytes, 0);
    double growing_ns = (double)cost->trace_ns * JDI_MAX(1 - in_hand / (survived + 1), 0.125);

    /* Quick to believe a long pause, slow to forget it. */
    double change = growing_ns / claimed - plan->ns_per_byte;
    plan->ns_per_byte += (change > 0 ? 0.5 : 0.1) * change;
    plan->in_hand_bytes += 0.125 * (in_hand - plan->in_hand_bytes);
    double by_goal = 0.6 * (double)jdi_pause_goal(settings) / (plan->ns_per_byte + 1e-9);

    /* Whatever the goal, what threads have in hand should be a small part of the nursery, since it
     * is promoted only to die. */
    size_t most = nursery_most(settings, cost);
    size_t least = JDI_MAX(NURSERY_LEAST, NURSERY_LEAST / 2 * cost->threads);
    /* Each span that is begun costs the pause something, and takes its memory, full or not. */
    size_t begun = JDI_MIN(cost->unfilled_bytes, UNFILLED_MOST) / 3 * 2;
    least = JDI_MAX(least, begun);
    most = JDI_MAX(most, begun);
    size_t wanted = jdi_clamp(JDI_MAX(by_goal, 7 * plan->in_hand_bytes), least,
                              JDI_MIN(most, 2 * plan->traced_bytes));

    /* And the fixed part should take under a tenth of the time, if the memory for that is in
     * proportion. One slow pause may be chance, but large roots are certain. */
    double fixed_share = (double)cost->fixed_ns / (double)(cost->mutator_ns + 1);
    size_t share = settings->recorder == JDI_BY_BARRIER ? 8 : 64;
    size_t affordable = JDI_MIN(most + cost->old_bytes / share, plan->traced_bytes / 4 * 5);
    size_t by_share = jdi_clamp(10 * fixed_share * (claimed - (double)cost->unfilled_bytes), 0,
                                JDI_MAX(affordable, cost->root_bytes / 2));
    plan->traced_bytes = JDI_MAX(wanted, by_share);
}

/* An early pause says little about a full one. */
static bool was_full(const struct jdi_pause_plan *last, const struct jdi_pause_cost *cost)
{
    return last->mode == JDI_MINOR && cost->claimed_bytes > last->nursery_bytes / 2;
}

static size_t died_young(const struct jdi_pause_cost *cost)
{
    return cost->allocated_bytes - JDI_MIN(cost->survived_bytes, cost->allocated_bytes);
}

/* Had all CPUs marked this cycle in one pause. */
static uint64_t whole_pause_ns(const struct jdi_settings *settings,
                               const struct jdi_cycle_cost *cycle)
{
    return (cycle->work_ns - cycle->lost_ns) / settings->cpus;
}

/* After a minor pause: one more if it cost more than it saved the cycles, and else none. */
static unsigned count_losses(const struct jdi_settings *settings, const struct jdi_pause_plan *plan,
                             const struct jdi_pause_cost *cost)
{
    size_t died = died_young(cost);
    bool builds_up = died < cost->allocated_bytes / 10;
    if (settings->recorder == JDI_BY_BARRIER)
        return builds_up && !cost->finalizers ? plan->losses + 1 : 0;
    if (builds_up) /* that says nothing about what pages will cost afterwards */
        return JDI_MIN(plan->losses + 1, LOSSES_TO_PROMOTE);

    double headroom = (double)(cost->cycle.goal - cost->cycle.live_bytes);
    double saved_ns =
        (double)whole_pause_ns(settings, &cost->last_cycle) * (double)died / (headroom + 1);
    return (double)plan->minor_ns < saved_ns ? 0 : plan->losses + 1;
}

/* Learns from unhurried minor pauses what tracking costs, and returns what it would have added to
 * one of another mode. The lesson fades, so that tracking gets another try. */
static double weigh_tracking(struct jdi_pause_plan *plan, const struct jdi_pause_cost *cost,
                             double paused)
{
    double bytes = (double)cost->allocated_bytes;
    plan->tracking_ns_per_byte *= MEMORY_NS / (MEMORY_NS + (double)cost->mutator_ns);
    double expected = plan->tracking_ns_per_byte * bytes;
    if (plan->mode != JDI_MINOR)
        return expected;
    if (!plan->busy)
        plan->tracking_ns_per_byte +=
            ((double)cost->recording_ns + paused - expected) / (bytes + TRACKING_WINDOW_BYTES);
    return 0;
}

/* A few threads that wait for each other have no time to spare, unless they leave even one CPU
 * idle. Nor have threads that hardly sleep: other processes have their CPUs. */
static void judge_load(const struct jdi_settings *settings, struct jdi_pause_plan *plan,
                       const struct jdi_pause_cost *cost)
{
    double cpus = plan->serves ? settings->cpus : 1;
    double paused = (double)(cost->fixed_ns + cost->trace_ns);
    double elapsed = (double)cost->mutator_ns + paused;
    double used = cost->sleeps > FEW_SLEEPS ? (double)cost->cpu_ns + cpus * paused : cpus * elapsed;
    used += weigh_tracking(plan, cost, cpus * paused);
    plan->load += (used - plan->load * elapsed) / (elapsed + LOAD_WINDOW_NS);
    plan->busy = plan->load / cpus > (plan->busy ? IDLE_BELOW : BUSY_ABOVE);
}

static void judge_service(const struct jdi_settings *settings, struct jdi_pause_plan *plan,
                          const struct jdi_pause_cost *cost)
{
    plan->serves = cost->threads > (plan->serves ? 1 : SERVICE_THREADS_PER_CPU * settings->cpus);
    plan->running += 0.125 * (cost->running - 1.0 - plan->running);
    plan->has_idle_time = plan->serves && plan->running < settings->cpus;
    /* Without a barrier, threads that sleep have to be stopped too. */
    plan->has_every_cpu = settings->recorder == JDI_BY_BARRIER && !plan->has_idle_time &&
                          1 + plan->running >= settings->cpus - 0.25;
    judge_load(settings, plan, cost);
}

/* The longer promotion has been the right choice, the later it is questioned. */
static size_t untraced_stretch(const struct jdi_settings *settings, unsigned losses,
                               size_t old_bytes)
{
    if (losses < LOSSES_TO_PROMOTE || settings->always_trace)
        return 0;
    if (settings->recorder == JDI_BY_PAGES)
        return old_bytes / 4 << JDI_MIN(losses - LOSSES_TO_PROMOTE, 3) * 2;
    /* What a wrong guess promotes is small beside the heap. */
    return old_bytes < 12 * JDI_MIB ? 0 : JDI_MIN(JDI_MIB << JDI_MIN(losses, 6), old_bytes / 2);
}

/* Finalizers need minor pauses. Those that a promotion has hidden from them wait for a cycle, and
 * until then no more may join them. */
static void judge_barrier(const struct jdi_settings *settings, struct jdi_pause_plan *plan,
                          const struct jdi_pause_plan *last, const struct jdi_pause_cost *cost)
{
    plan->hid_finalizers |= last->mode == JDI_PROMOTE && cost->finalizers > 0;
    plan->hid_finalizers &= cost->phase != JDI_PHASE_MARKING;
    plan->needs_barrier = settings->recorder == JDI_BY_BARRIER &&
                          (settings->always_trace || cost->finalizers > 0 || plan->hid_finalizers);
    plan->pays_for_cycles = plan->has_every_cpu && cost->cycle_scanned_bytes >= COSTLY_CYCLE_BYTES;
    bool loss = jdi_barrier_is_a_loss(plan, cost->barrier_calls, died_young(cost));
    if (loss || last->mode != JDI_MINOR)
        plan->unpaid_bytes += cost->allocated_bytes;
    else if (was_full(last, cost))
        plan->unpaid_bytes = 0;
    if (!loss)
        return;
    plan->losses = JDI_MAX(last->losses + 1, LOSSES_TO_PROMOTE);
    /* In a small heap too, since each look costs so many calls again: as long as it has lasted. */
    plan->untraced_bytes = JDI_MAX(untraced_stretch(settings, plan->losses, cost->old_bytes),
                                   jdi_clamp((double)plan->unpaid_bytes, JDI_MIB, 64 * JDI_MIB));
}

/* A few survivors keep a nursery's worth of spans, which is no loss while they are filled again.
 * But they serve only their own size, and a program may go on to others. */
static void judge_vacancy(struct jdi_pause_plan *plan, const struct jdi_pause_cost *cost)
{
    size_t headroom = cost->cycle.goal - cost->cycle.live_bytes;
    size_t allowed = JDI_MAX(JDI_MAX(headroom, plan->nursery_bytes / 2), VACANT_LEAST);
    plan->least_vacant =
        cost->phase != JDI_PHASE_IDLE ? SIZE_MAX : JDI_MIN(plan->least_vacant, cost->vacant_bytes);
    plan->spans_lie_vacant =
        cost->vacant_bytes - JDI_MIN(plan->least_vacant, cost->vacant_bytes) > allowed;
}

/* Such a cycle says nothing of the next: the heap grows, or it was asked for. What it kept only for
 * finalizers is as good as freed. */
static bool freed_little(const struct jdi_cycle_cost *cycle)
{
    size_t dead = cycle->died_bytes + cycle->revived_bytes;
    return dead < JDI_MAX(cycle->promoted_bytes, cycle->headroom_bytes / 4) / 2;
}

/* Is a whole pause better than a hurried cycle? It is if it takes no longer than that one's two
 * pauses may, or if the program would wait for the marking most of the time. */
static bool better_off_stopped(const struct jdi_settings *settings,
                               const struct jdi_pause_plan *plan, const struct jdi_pause_cost *cost)
{
    const struct jdi_cycle_cost *cycle = &cost->last_cycle;
    uint64_t whole_ns = whole_pause_ns(settings, cycle);
    bool quick = !freed_little(cycle) && cycle->work_ns < 2 * jdi_pause_goal(settings);
    bool tight =
        cost->cycle.goal - cost->cycle.live_bytes < cost->cycle_scanned_bytes / TIGHT_SHARE;
    bool falls_behind = plan->serves && plan->busy && HURRIED_PAUSES * plan->minor_ns > whole_ns;
    return quick || tight || falls_behind;
}

/* Tracking is futile where cycles take much of the time, and their pauses add up to half of a whole
 * one. */
static unsigned futile_cycles(const struct jdi_settings *settings, unsigned left,
                              const struct jdi_cycle_cost *cycle)
{
    uint64_t whole_ns = cycle->work_ns / settings->cpus;
    if (freed_little(cycle) || cycle->work_ns > FUTILE_MOST_NS ||
        2 * (whole_ns + cycle->paused_ns) < cycle->period_ns)
        return 0;
    return 2 * cycle->paused_ns > whole_ns ? FUTILE_CYCLES : left - (left > 0);
}

static bool in_untraced_stretch(const struct jdi_pause_plan *plan)
{
    return plan->untraced_bytes > 0 && !plan->needs_barrier;
}

static enum jdi_mode choose_mode(const struct jdi_settings *settings,
                                 const struct jdi_pause_plan *plan, enum jdi_mode last_mode,
                                 const struct jdi_pause_cost *cost)
{
    if (cost->phase == JDI_PHASE_MARKING)
        return JDI_MINOR;
    if (settings->recorder == JDI_UNRECORDED)
        return JDI_WHOLE;
    if (settings->stress && settings->recorder == JDI_BY_PAGES) /* takes turns, to try each */
        return plan->number % 16 > 2 ? JDI_MINOR : JDI_PROMOTE;
    if (settings->recorder == JDI_BY_PAGES && (!plan->too_large_to_stop || plan->futile_cycles))
        return JDI_WHOLE;
    if (tracking_is_a_loss(settings, plan) && better_off_stopped(settings, plan, cost))
        return plan->number % TRY_MINOR_EVERY ? JDI_WHOLE : JDI_MINOR;
    /* To start tracking costs so much that another try waits for a cycle, which needs it anyway. */
    if (last_mode == JDI_PROMOTE && tracking_is_a_loss(settings, plan))
        return JDI_PROMOTE;
    return in_untraced_stretch(plan) ? JDI_PROMOTE : JDI_MINOR;
}

static size_t choose_nursery(const struct jdi_settings *settings, const struct jdi_pause_plan *plan,
                             enum jdi_mode last_mode, const struct jdi_pause_cost *cost)
{
    if (plan->mode == JDI_WHOLE) /* the cycle's goal comes first */
        return settings->max_heap / 2;
    size_t bytes =
        JDI_MAX(plan->traced_bytes, settings->recorder == JDI_BY_PAGES ? PAGED_LEAST : 0);
    if (plan->mode == JDI_PROMOTE)
        bytes = JDI_MAX(PROMOTED_PER_NS * jdi_pause_goal(settings), bytes);
    else if (jdi_marking_is_urgent(settings, plan)) /* it needs just one pause, and so does a try */
        bytes = JDI_MAX(cost->phase == JDI_PHASE_MARKING ? cost->old_bytes / 64 : 0, PAGED_LEAST);
    else if (last_mode == JDI_PROMOTE) /* in too small a nursery, everything would survive */
        bytes = JDI_MAX(JDI_MIN(4 * bytes, nursery_most(settings, cost)), bytes);
    bytes += JDI_MIN(cost->unfilled_bytes, UNFILLED_MOST + cost->old_bytes / 8);
    size_t room = settings->max_heap - JDI_MIN(cost->cycle.live_bytes, settings->max_heap);
    /* Each pause scans the roots, so large ones are worth more of that room. */
    size_t share = jdi_clamp((double)cost->root_bytes / 2, room / 8, room / 2);
    return JDI_MIN(bytes, JDI_MAX(share, settings->max_heap / 256));
}

/* A pause for each allocation at first, thinning out so that a long run ends. */
static size_t stress_nursery(const struct jdi_pause_cost *cost)
{
    return JDI_MAX(jdi_clamp((double)cost->total_allocated / 1024, GRANULE, 64 * JDI_KIB),
                   cost->old_bytes / 32);
}

struct jdi_pause_plan jdi_plan_pause(const struct jdi_settings *settings,
                                     const struct jdi_pause_plan *last,
                                     const struct jdi_pause_cost *cost)
{
    struct jdi_pause_plan plan = *last;
    plan.number++;
    plan.untraced_bytes -= JDI_MIN(cost->allocated_bytes, plan.untraced_bytes);
    judge_service(settings, &plan, cost);
    bool full = was_full(last, cost);
    if (full)
        size_traced_nursery(settings, &plan, cost);
    /* Even an early one may show that tracking costs too much. */
    if (full || (!plan.serves && cost->recording_ns > jdi_pause_goal(settings) / 2)) {
        plan.minor_ns = cost->fixed_ns + cost->trace_ns + cost->recording_ns;
        if (cost->allocated_bytes > cost->claimed_bytes / 8) /* else it was full of logs */
            plan.losses = count_losses(settings, &plan, cost);
        plan.untraced_bytes = untraced_stretch(settings, plan.losses, cost->old_bytes);
    }
    judge_barrier(settings, &plan, last, cost);
    plan.would_promote = settings->recorder == JDI_BY_BARRIER && in_untraced_stretch(&plan);
    judge_vacancy(&plan, cost);
    plan.retraced = last->mode == JDI_MINOR ? cost->retraced : plan.retraced;
    size_t whole_most = last->too_large_to_stop ? WHOLE_MOST / 2 : WHOLE_MOST;
    /* A cycle beside the program would have two pauses or more, each with all of this to do. */
    size_t in_any_pause = plan.retraced * RETRACED_BYTES + cost->root_bytes / 3;
    plan.too_large_to_stop = cost->cycle_scanned_bytes >= JDI_MAX(whole_most, in_any_pause);
    plan.futile_cycles = futile_cycles(settings, last->futile_cycles, &cost->last_cycle);
    plan.mode = choose_mode(settings, &plan, last->mode, cost);
    plan.nursery_bytes =
        settings->stress ? stress_nursery(cost) : choose_nursery(settings, &plan, last->mode, cost);

    /* Small against the nursery, since each thread leaves a part of its claim unused. */
    size_t shared = JDI_MIN(plan.nursery_bytes, cost->cycle.goal - cost->cycle.live_bytes);
    bool hurried = cost->phase == JDI_PHASE_MARKING && jdi_marking_is_urgent(settings, &plan);
    plan.claim_bytes = jdi_clamp((double)shared / 16 / JDI_MAX(cost->threads, 1),
                                 jdi_clamp((double)shared / 16, GRANULE, CLAIM_LEAST),
                                 hurried ? HURRIED_CLAIM_MOST : CLAIM_MOST);

    /* Finalizers may hold what is scarcer than memory, so they get pauses as often as is cheap. */
    bool by_minors = settings->recorder == JDI_BY_BARRIER; /* they end a stretch of promotion */
    plan.finalizer_bytes = (cost->root_bytes + (by_minors ? 0 : cost->cycle_scanned_bytes)) / 3;
    if (plan.mode == JDI_WHOLE || jdi_marking_is_urgent(settings, &plan)) /* the program waits */
        plan.finalizer_bytes += JDI_MIN(cost->cycle_scanned_bytes, WHOLE_MOST / 2) / 3 * 2;

    bool kept_waiting = cost->waited_ns > 2 * jdi_pause_goal(settings) + cost->trace_ns / 8 &&
                        cost->waited_ns > JDI_MILLISECOND;
    if (kept_waiting) { /* the more often that happens, the later they are tried again */
        plan.solo_pauses = (unsigned)jdi_clamp(4.0 * plan.last_solo, SOLO_LEAST, SOLO_MOST);
        plan.last_solo = plan.solo_pauses;
    } else if (plan.solo_pauses > 0) {
        plan.solo_pauses--;
    } else {
        plan.last_solo -= (plan.last_solo + 15) / 16;
    }
    return plan;
}

struct jdi_pause_plan jdi_plan_first_pause(const struct jdi_settings *settings)
{
    const struct jdi_pause_plan none = {
        .mode = JDI_WHOLE, .traced_bytes = NURSERY_LEAST, .load = 1, .busy = true};
    const struct jdi_cycle_plan cycle = jdi_plan_cycle(settings, &(struct jdi_cycle_cost){0});
    return jdi_plan_pause(settings, &none, &(struct jdi_pause_cost){.cycle = cycle});
}
