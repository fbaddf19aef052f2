/* The threads that share one pause. The leader opens the team and starts work at once; others
 * join as they wake, until the gray stacks are empty. So nobody waits for a thread to arrive.
 *
 * [idle]: a member goes idle only with an empty stack and buffer, and the queue is only filled by
 * a member that then empties it before it goes idle. So when none is active, no entry exists. */
#ifndef JDI_TEAM_H
#define JDI_TEAM_H

#include "workers/gray.h"

enum { JDI_TEAM_MAX = 64 };

struct jdi_team {
    struct jdi_grays grays; /* a lane for each rank */
    jd_barrier *barrier;
    _Alignas(JDI_CACHE_LINE) unsigned roll; /* atomic; see team.c */
    struct jdi_event changed;               /* an offer was made, or the team closed */
};

/* `team` starts zeroed, and can be destroyed even if this fails. */
bool jdi_team_init(struct jdi_team *team, unsigned most_members);
void jdi_team_destroy(struct jdi_team *team);

/* The caller becomes rank 0, and active, in a team of up to `size`. */
void jdi_team_open(struct jdi_team *team, unsigned size);
bool jdi_team_join(struct jdi_team *team, unsigned *rank);

/* Between slices: shares some of the rank's entries and makes sure that it has some, waiting for
 * others to offer them. False once all members have run out; the team is then closed. */
bool jdi_team_find_work(struct jdi_team *team, unsigned rank);

/* In the child of a fork. A member of the last pause may not have left its last meeting yet, and
 * the flag that it never took down would let the next holder of its rank through too early. */
void jdi_team_after_fork(struct jdi_team *team);
void jdi_barrier_reset(jd_barrier *barrier);

/* Once the team is closed. */
unsigned jdi_team_members(const struct jdi_team *team);
void jdi_team_meet(struct jdi_team *team, unsigned rank);

#endif
