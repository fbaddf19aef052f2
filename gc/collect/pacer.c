/* The pacer. */
#include "collect/pacer.h"

#include "os/check.h"

#define LEAST_HEADROOM (8 * JDI_MIB)    /* keeps a small heap from collecting all the time */
#define BALANCE_BYTES (256.0 * JDI_MIB) /* the price of memory in the square-root rule */
#define GOAL_LAPSE_NS 2e9
#define OVERDUE_GOALS 16 /* cycles this rare cost little beside the allocation */
#define NURSERY_LEAST (256 * JDI_KIB)
#define NURSERY_MOST (4 * JDI_MIB) /* for each thread: more falls out of the caches and the TLB */

static size_t clamp(double value, size_t least, size_t most)
{
    return value >= (double)most   ? most
           : value > (double)least ? (size_t)value
                                   : JDI_MIN(least, most);
}

/* Newton's method, since sqrt would need libm. */
static double square_root(double value)
{
    double root = value / 2 + 1;
    for (int i = 0; i < 64; i++)
        root = (root + value / root) / 2;
    return root;
}

static size_t least_headroom(size_t held_bytes)
{
    return LEAST_HEADROOM + held_bytes / 4;
}

struct jdi_plan jdi_plan_cycle(struct jdi_rates rates)
{
    /* What the program promotes in the time that one thread needs for a cycle. Headroom in
     * proportion to its square root minimises the sum of time and memory (MemBalancer); but
     * with less than a few times the amount itself, one cycle would follow on the last. */
    double per_cycle = rates.promoted_per_ns * (double)rates.work_ns;
    size_t base = rates.live_bytes - JDI_MIN(rates.floating_bytes, rates.live_bytes);
    size_t least = least_headroom(base + rates.external_bytes);
    double wanted = JDI_MAX(square_root(per_cycle * BALANCE_BYTES), 2.5 * per_cycle);
    size_t most = least + JDI_MIN(rates.scanned_bytes, base) / 5 * 2;
    size_t headroom = rates.roomy ? most : clamp(wanted, least, most);

    size_t goal = JDI_MAX(base + headroom, rates.live_bytes + headroom / 2);
    /* A live size that fell may soon rise again, and the memory is there. So the goal falls slowly,
     * which spares a heap that swings many cycles and page faults, and raises no peak. */
    double lapsed = (double)rates.last_goal_age_ns / GOAL_LAPSE_NS;
    goal = clamp((double)rates.last_goal * (1 - lapsed), goal, SIZE_MAX);
    size_t room = rates.max_heap - JDI_MIN(rates.live_bytes, rates.max_heap);
    goal = JDI_MIN(JDI_MAX(goal, rates.min_heap), rates.live_bytes + room / 4 * 3);

    /* Without workers the program does all the marking, and a late start floats less garbage. */
    size_t growth = goal - rates.live_bytes;
    size_t runway =
        clamp(rates.workers ? 1.25 * per_cycle / rates.workers : 0, growth / 8, growth / 8 * 7);
    return (struct jdi_plan){.trigger = JDI_MAX(goal - runway, rates.live_bytes + 1), .goal = goal};
}

bool jdi_cycle_overdue(size_t allocated_since_cycle, size_t goal)
{
    return allocated_since_cycle / OVERDUE_GOALS > goal;
}

bool jdi_marking_behind(size_t scanned, size_t expected, size_t start, size_t now, size_t goal)
{
    if (now >= goal)
        return true;
    return now > start &&
           (double)scanned * (double)(goal - start) < (double)expected * (double)(now - start);
}

struct jdi_nursery jdi_plan_nursery(struct jdi_nursery last, struct jdi_pause_cost cost,
                                    uint64_t pause_goal_ns, size_t max_heap)
{
    if (cost.nursery_bytes < last.bytes / 2) /* an early pause says little about a full one */
        return last;

    /* Quick to believe a dear pause, slow to forget it. */
    double measured = (double)cost.trace_ns / (double)cost.nursery_bytes;
    double weight = measured > last.ns_per_byte ? 0.5 : 0.1;
    double ns_per_byte = last.ns_per_byte + weight * (measured - last.ns_per_byte);
    double bytes = 0.6 * (double)pause_goal_ns / (ns_per_byte + 1e-9);

    /* Whatever the goal, the fixed part of pauses should take under a tenth of the time, if the
     * memory for that is in proportion to the heap. */
    double worthwhile =
        10.0 * (double)cost.fixed_ns * (double)cost.nursery_bytes / (double)(cost.mutator_ns + 1);
    size_t most = NURSERY_MOST * cost.threads * JDI_MAX(pause_goal_ns / 1000000, 1);
    worthwhile = JDI_MIN(worthwhile, (double)(most + least_headroom(cost.old_bytes)));
    bytes = JDI_MAX(JDI_MIN(bytes, (double)most), JDI_MIN(worthwhile, 1.25 * (double)last.bytes));
    return (struct jdi_nursery){
        .bytes = clamp(bytes, NURSERY_LEAST, JDI_MIN(2 * last.bytes, max_heap / 8)),
        .ns_per_byte = ns_per_byte};
}

size_t jdi_stress_nursery(size_t allocated_bytes, size_t old_bytes)
{
    return JDI_MAX(clamp((double)allocated_bytes / 1024, 16, 64 * JDI_KIB), old_bytes / 32);
}
