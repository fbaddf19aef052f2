/* What to do about a program that has gone quiet: return free memory, and if much is still in use,
 * collect. An idle collection that gains little doubles the wait for the next. */
#include "policy/policy.h"

#include "os/check.h"
#include "os/sync.h"

#define QUIET_NS JDI_SECOND
#define WORTH_BYTES (16 * JDI_MIB) /* a smaller heap is left alone */

uint64_t jdi_idle_delay(size_t bytes)
{
    return bytes < WORTH_BYTES ? 0 : QUIET_NS;
}

struct jdi_idle_order jdi_decide_idle(struct jdi_idle_plan *plan, struct jdi_idle_facts facts)
{
    plan->unexamined |= facts.woke;
    if (facts.paused)
        return (struct jdi_idle_order){.look_again_ns = QUIET_NS};
    struct jdi_idle_order order = {.return_memory = true};
    if (!facts.can_be_paused || !plan->unexamined || facts.held_bytes < WORTH_BYTES)
        return order;
    if (facts.now_ns < plan->not_before_ns &&
        facts.held_bytes < plan->held_after + plan->held_after / 2) {
        order.look_again_ns = plan->not_before_ns - facts.now_ns;
        return order;
    }
    plan->unexamined = false;
    plan->started_ns = facts.now_ns;
    plan->held_before = facts.held_bytes;
    order.collect = true;
    return order;
}

struct jdi_idle_order jdi_decide_after_idle(struct jdi_idle_plan *plan, struct jdi_idle_facts facts,
                                            bool gave_up)
{
    if (!gave_up && !plan->started_ns) /* the program asked for this one */
        return (struct jdi_idle_order){0};
    bool gained = !gave_up && facts.held_bytes < plan->held_before - plan->held_before / 8;
    uint64_t least = JDI_MAX(gave_up ? 0 : 4 * (facts.now_ns - plan->started_ns), QUIET_NS);
    plan->backoff_ns = gained ? least : JDI_MAX(2 * plan->backoff_ns, least);
    plan->not_before_ns = facts.now_ns + plan->backoff_ns;
    plan->held_after = facts.held_bytes;
    plan->started_ns = 0;
    plan->unexamined |= gave_up;
    return (struct jdi_idle_order){.return_memory = !gave_up,
                                   .look_again_ns = gave_up ? plan->backoff_ns : 0};
}
