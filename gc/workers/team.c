/* Joining a pause, and knowing when its stealing has ended. */
#include "workers/team.h"

/* The team is open while `active` is above 0. */
typedef union {
    unsigned bits;
    struct {
        unsigned active : 8, members : 8, size : 8;
    };
} roll;

static roll read_roll(const struct jdi_team *team)
{
    return (roll){.bits = AO_int_load_acquire(&team->roll)}; /* pairs with change_roll */
}

/* Release and acquire, so that whoever sees the team closed sees all its members' work. */
static bool change_roll(struct jdi_team *team, roll from, int active, unsigned members)
{
    roll to = from;
    to.active += active;
    to.members += members;
    return AO_int_compare_and_swap_full(&team->roll, from.bits, to.bits);
}

bool jdi_team_init(struct jdi_team *team, unsigned most_members)
{
    team->barrier = jd_barrier_create(most_members);
    return team->barrier && jdi_grays_init(&team->grays, most_members);
}

void jdi_team_destroy(struct jdi_team *team)
{
    jd_barrier_destroy(team->barrier);
    jdi_grays_destroy(&team->grays);
}

void jdi_team_open(struct jdi_team *team, unsigned size)
{
    JDI_CHECK(size >= 1 && size <= team->grays.lane_count);
    AO_int_store_release(&team->roll, (roll){.active = 1, .members = 1, .size = size}.bits);
}

bool jdi_team_join(struct jdi_team *team, unsigned *rank)
{
    for (;;) {
        roll seen = read_roll(team);
        if (seen.active == 0 || seen.members == seen.size)
            return false;
        *rank = seen.members;
        if (change_roll(team, seen, 1, 1))
            return true;
    }
}

static void go_idle(struct jdi_team *team)
{
    roll seen;
    do
        seen = read_roll(team);
    while (!change_roll(team, seen, -1, 0));
    if (seen.active == 1 && seen.members > 1)
        jdi_event_signal(&team->changed);
}

/* Waits for an offer and becomes active again; false if the team closes first. */
static bool await_offer(struct jdi_team *team)
{
    for (;;) {
        unsigned signals = jdi_event_read(&team->changed);
        roll seen = read_roll(team);
        if (seen.active == 0)
            return false;
        if (!jdi_grays_on_offer(&team->grays))
            jdi_event_wait(&team->changed, signals, 2 * JDI_SPIN_NS, JDI_NEVER);
        else if (change_roll(team, seen, 1, 0))
            return true;
    }
}

bool jdi_team_find_work(struct jdi_team *team, unsigned rank)
{
    struct jdi_lane *lane = &team->grays.lanes[rank];
    while (!jdi_lane_fill(&team->grays, lane)) {
        jdi_stack_take(&lane->stack); /* others may lack its empty sections */
        JDI_DELICATE();
        go_idle(team);
        if (!await_offer(team))
            return false;
    }
    if (read_roll(team).size > 1 && jdi_lane_share(&team->grays, lane))
        jdi_event_signal(&team->changed);
    return true;
}

void jdi_team_after_fork(struct jdi_team *team)
{
    jdi_barrier_reset(team->barrier);
    team->changed = (struct jdi_event){0};
}

unsigned jdi_team_members(const struct jdi_team *team)
{
    return read_roll(team).members;
}

void jdi_team_meet(struct jdi_team *team, unsigned rank)
{
    jd_barrier_wait(team->barrier, rank, jdi_team_members(team));
}
