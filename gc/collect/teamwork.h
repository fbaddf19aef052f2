/* A pause from the inside: the work that its threads share, with the program stopped. */
#ifndef JDI_TEAMWORK_H
#define JDI_TEAMWORK_H

#include <jackdaw.h>

/* For the leader. The first ends the youth of all young objects, in the pause's mode, and returns
 * how many threads took part. The second hands the roots to a cycle that has just begun. */
unsigned jdi_teamwork_collect(jd_heap *heap);
void jdi_teamwork_shade_roots(jd_heap *heap);

/* For the leader, once the team has closed: scans until its tracer's stack is empty. */
void jdi_teamwork_drain(jd_tracer *tracer);

/* For the leader, alone and before the young sweep: all young objects survive, traced or not. */
void jdi_teamwork_promote(jd_heap *heap);

/* For the leader, in the client's `traced`: every member calls `chore`, and drains its stack. */
void jdi_teamwork_share(jd_tracer *tracer, void (*chore)(jd_tracer *, void *), void *argument);

/* Takes part, if the team is open and has room. */
void jdi_teamwork_join(void *heap);

#endif
