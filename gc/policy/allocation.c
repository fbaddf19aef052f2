/* What a thread must do before it may allocate more.
 *
 * While a cycle is behind, allocating runs up a debt of the cycle's work. Before the goal a thread
 * pays only with work that it can take. Past the goal it also waits, at a rate at which all threads
 * together add a quarter of the headroom while the whole cycle is done. It pays in short stretches,
 * and without a limit only once it owes a whole cycle.
 *
 * [bounded]: so the heap passes its goal by at most half the headroom, and a few requests and a
 * nursery for each thread. */
#include "policy/policy.h"

#include "os/check.h"
#include "os/sync.h"

#define STRETCH_BYTES (64 * JDI_KIB)  /* a thread in debt helps for one stretch for each */
#define LEAD_NS (4 * JDI_MILLISECOND) /* a sweep or a pause may keep a worker that long */

enum {
    FAULTED_PER_NS = 4, /* bytes of fresh memory */
    MARKED_PER_NS = 2,
    MOST_SPARED = 1024,      /* huge requests in a row, after cycles have freed nothing for them */
    OVERDUE_GOALS = 16,      /* cycles this rare cost little beside the allocation */
    MANY_FINALIZERS = 256,   /* well below the usual limit on descriptors */
    MANY_CALLS = 1 << 19,    /* of the barrier; fewer are not worth a pause of their own */
    BUSY_BYTES_PER_CALL = 8, /* the barrier is busy if less is allocated for each call */
    FINALIZER_BYTES = 64,    /* what one costs a collection, as bytes of nursery */
    /* Bytes of a cycle's work for each byte that is allocated. */
    LEAST_RATE = 4,
    UNAIDED_RATE = 16,
    URGENT_RATE = 128,
};

static const char *cycle_cause(const struct jdi_settings *settings,
                               const struct jdi_pause_plan *pause, struct jdi_cycle_plan cycle,
                               const struct jdi_demand *demand)
{
    enum jdi_mode mode = pause->mode;
    /* What no minor pause will trace is as good as old. */
    size_t old = demand->old_bytes + (mode == JDI_MINOR ? 0 : demand->young_bytes);
    if (demand->phase != JDI_PHASE_IDLE)
        return NULL;
    if (demand->cycle_requested)
        return "requested";
    if (settings->stress)
        return mode == JDI_WHOLE ? NULL : "stress";
    if (old + demand->old_request >= (mode == JDI_WHOLE ? cycle.goal : cycle.trigger))
        return demand->old_request ? "large object" : "heap grew";
    if (pause->spans_lie_vacant)
        return "few survivors in many spans";
    /* A busy program that promotes nothing may yet have dropped old objects. */
    return demand->allocated_since_cycle / OVERDUE_GOALS > JDI_MAX(cycle.goal, 4 * JDI_MIB)
               ? "much allocated"
               : NULL;
}

static bool finalizers_press(const struct jdi_pause_plan *pause, const struct jdi_demand *demand)
{
    return demand->finalizers >= MANY_FINALIZERS &&
           demand->young_bytes + demand->finalizers * FINALIZER_BYTES >= pause->finalizer_bytes;
}

static const char *pause_cause(const struct jdi_pause_plan *pause, struct jdi_cycle_plan cycle,
                               const struct jdi_demand *demand)
{
    if (demand->young_bytes >= pause->nursery_bytes)
        return "nursery full";
    if (demand->marking_ran_dry)
        return "marking ran dry";
    if (finalizers_press(pause, demand))
        return "many finalizers";
    /* Before that memory brings a cycle on, a minor pause may find its owners dead. */
    if (demand->young_external >
        JDI_MAX((cycle.trigger - JDI_MIN(cycle.live_bytes, cycle.trigger)) / 2,
                pause->nursery_bytes))
        return "external memory";
    if (demand->phase != JDI_PHASE_MARKING && /* which needs the barrier */
        demand->barrier_calls >= MANY_CALLS &&
        jdi_barrier_is_a_loss(pause, demand->barrier_calls, demand->young_bytes))
        return "many stores";
    /* Until the sweep has ended, the old objects' size includes the dead. */
    bool headroom_used = demand->young_bytes >= cycle.goal - cycle.live_bytes;
    return pause->mode == JDI_WHOLE && demand->phase != JDI_PHASE_IDLE && headroom_used
               ? "nursery full"
               : NULL;
}

/* Has marking done a smaller share of its work than the heap has used of its room? */
static bool marking_is_behind(const struct jdi_demand *demand, size_t now, size_t goal)
{
    return demand->phase == JDI_PHASE_MARKING && now > demand->start_bytes &&
           (double)demand->scanned_bytes * (double)(goal - demand->start_bytes) <
               (double)demand->expected_scan * (double)(now - demand->start_bytes);
}

static void order_help(const struct jdi_settings *settings, const struct jdi_pause_plan *pause,
                       struct jdi_cycle_plan cycle, const struct jdi_demand *demand,
                       struct jdi_order *order)
{
    size_t request = demand->young_request + demand->old_request;
    size_t now = demand->old_bytes + demand->old_request;
    double work = (double)JDI_MAX(JDI_MAX(demand->expected_scan, demand->scanned_bytes), JDI_MIB);
    bool marking = demand->phase == JDI_PHASE_MARKING;

    /* Without workers, a cycle that was asked for early must not wait for the heap to grow. */
    double rate = demand->workers == 0 || (marking && settings->stress) ? UNAIDED_RATE : 0;
    if (marking && jdi_marking_is_urgent(settings, pause))
        rate = URGENT_RATE;
    /* Until a span is swept its free cells lie idle, and threads begin new spans, of which a few
     * survivors then keep most. So neither a sweep nor the clearing before it may wait for a
     * worker that has no CPU. Nor may a marking that is less work than a nursery. */
    if ((!marking || demand->expected_scan <= pause->nursery_bytes) &&
        demand->threads >= settings->cpus)
        rate = JDI_MAX(rate, LEAST_RATE);
    /* Nor a long marking in which the barrier is busy, as each call then misses on a mark. */
    if (marking && pause->pays_for_cycles &&
        demand->barrier_calls * BUSY_BYTES_PER_CALL > demand->young_bytes)
        rate = JDI_MAX(rate, UNAIDED_RATE);
    /* The holder of a clearing's or a sweep's last slice may have lost its CPU to them. */
    order->gives_way = !marking && pause->has_every_cpu && pause->running >= settings->cpus;
    order->brake = now >= cycle.goal;
    if (order->brake)
        rate += LEAST_RATE + 4 * work * demand->threads /
                                 (double)(cycle.goal - cycle.live_bytes + STRETCH_BYTES);
    else if (marking_is_behind(demand, now, cycle.goal))
        rate += LEAST_RATE + 2 * work / (double)(cycle.goal - demand->start_bytes);
    if (rate == 0)
        return;

    /* One large request is no reason for a long wait, but one after another is. */
    order->debt = demand->debt + jdi_clamp(rate * (double)request, 1, (size_t)work / 2);
    size_t stretches = demand->debt ? JDI_MAX(request / STRETCH_BYTES, 1) : 1;
    order->help_ns = order->brake && (double)demand->debt > work
                         ? JDI_NEVER
                         : stretches * JDI_MIN(jdi_pause_goal(settings), 2 * JDI_MILLISECOND);
}

struct jdi_order jdi_decide(const struct jdi_settings *settings, const struct jdi_pause_plan *pause,
                            struct jdi_cycle_plan cycle, const struct jdi_demand *demand)
{
    struct jdi_order order = {.pause = pause_cause(pause, cycle, demand),
                              .cycle = cycle_cause(settings, pause, cycle, demand)};
    /* Only a barrier lets a minor pause find finalizable garbage. */
    if (!order.cycle && demand->phase == JDI_PHASE_IDLE && settings->recorder != JDI_BY_BARRIER &&
        finalizers_press(pause, demand))
        order.cycle = order.pause;
    if (order.cycle && !order.pause)
        order.pause = "cycle due";
    /* Others run on while a pause is prepared, but its leader may have lost its CPU to them. */
    size_t grace = JDI_MAX(pause->nursery_bytes / 8, JDI_MIN(pause->nursery_bytes, JDI_MIB));
    /* [bounded]: there is no brake until a cycle has begun. */
    order.overdue = demand->young_bytes > pause->nursery_bytes + grace ||
                    (order.cycle && demand->old_bytes + demand->old_request >= cycle.goal);
    if (demand->phase != JDI_PHASE_IDLE)
        order_help(settings, pause, cycle, demand, &order);
    return order;
}

enum jdi_mode jdi_mode_now(const struct jdi_settings *settings, enum jdi_mode planned,
                           const struct jdi_demand *demand, size_t root_bytes)
{
    if (demand->phase != JDI_PHASE_IDLE) /* a whole pause must wait for the last one's sweep */
        return planned == JDI_WHOLE ? JDI_PROMOTE : planned;
    if (demand->whole_requested)
        return JDI_WHOLE;
    /* A cycle that starts here scans the roots anyway, and finds what was promoted in vain. */
    bool spares_a_scan =
        demand->cycle_requested && root_bytes >= JDI_MIB && demand->young_bytes <= root_bytes / 4;
    bool may =
        planned == JDI_MINOR && settings->recorder == JDI_BY_BARRIER && !settings->always_trace;
    return may && spares_a_scan ? JDI_PROMOTE : planned;
}

/* The cycle may take as long as it would to fault fresh memory in. */
bool jdi_collects_first(struct jdi_large_request request)
{
    size_t known = request.cycle.live_bytes + request.bytes; /* with the object that may be dead */
    size_t unknown = request.old_bytes - JDI_MIN(known, request.old_bytes);
    return request.bytes >= JDI_HUGE_REQUEST && request.bytes > request.free_bytes &&
           request.old_bytes >= request.bytes / 2 &&
           request.old_bytes + request.bytes > request.cycle.goal &&
           request.work_ns + unknown / MARKED_PER_NS <= request.bytes / FAULTED_PER_NS;
}

size_t jdi_requests_to_spare(size_t last_spared, size_t request_bytes, size_t freed_bytes)
{
    return freed_bytes >= request_bytes / 2 ? 0 : JDI_MIN(4 * last_spared + 1, MOST_SPARED);
}

/* A page that the program reaches first stays small for good, but those that are ahead of it when
 * it stops growing are wasted. */
size_t jdi_pages_ahead(size_t resident_bytes, uint64_t ns_per_page)
{
    size_t most = jdi_clamp((double)resident_bytes / (12 * JDI_MIB), 1, 4);
    return jdi_clamp(1 + (double)LEAD_NS / (double)(ns_per_page + 1), 1, most);
}

/* A worker without a CPU comes too late, so then the program takes those that are brief. */
bool jdi_worker_takes_faults(const struct jdi_settings *settings, unsigned running,
                             uint64_t fault_ns)
{
    bool brief = fault_ns > 0 && fault_ns <= 2 * settings->pause_goal_ns;
    return settings->cpus > 1 && (running < settings->cpus || !brief);
}

/* Fresh pages are in vain where a buffer will write those that it has inherited. That is likely if
 * they lie in one run or two, if they leave few gaps, or if another buffer got just the same. */
size_t jdi_renewal_interval(size_t last_interval, uint64_t last_sample, uint64_t sample)
{
    enum { LEAST = 4, MOST = 64 };
    bool scattered = __builtin_popcountll(sample & ~(sample << 1)) > 2 &&
                     4 * __builtin_popcountll(sample) <= 3 * (64 - __builtin_clzll(sample));
    if (scattered && sample != last_sample)
        return JDI_MAX((last_interval ? last_interval : MOST) / 4, LEAST);
    return last_interval < MOST ? 2 * last_interval : 0;
}

bool jdi_worth_renewing(size_t resident_bytes)
{
    return resident_bytes >= 24 * JDI_MIB;
}
