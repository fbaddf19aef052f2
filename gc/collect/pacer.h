/* The link to gc/policy/: gathers the facts, keeps the plans, and does what it is told. */
#ifndef JDI_PACER_H
#define JDI_PACER_H

#include <atomic_ops.h>

#include "collect/heap.h"
#include "policy/policy.h"

struct jdi_pacer {
    /* These change only in a pause, so a running thread may read them. */
    struct jdi_pause_plan pause;
    size_t total_allocated, allocated_at_cycle; /* ever, and until a cycle was last under way */
    size_t root_bytes;

    /* These change only in the job that ends a cycle, which runs beside no pause. */
    struct jdi_cycle_cost last_cycle;
    size_t lasting_goal; /* of the cycle's plan */

    /* These change in either. */
    size_t missed_bytes, retaken_blocks;
    uint64_t missed_ns;

    /* The rest is atomic. */
    AO_t live_bytes, trigger, goal; /* the cycle's plan; jdi_pacer_cycle_plan reads it */
    AO_t min_heap, pause_goal_ns, stress_every, on_request_only, recorder, headroom_percent;
    AO_t external, external_floor; /* the floor is the least since the last cycle began */
    AO_t young_external; /* added since the last pause, beside young objects with finalizers */
    AO_t work_ns;        /* of `last_cycle` */
    AO_t spared_requests, requests_to_spare; /* huge ones, which do not wait for a cycle */
    AO_t finalizers;    /* registered since the last pause, as far as threads have said */
    AO_t opaque_owners; /* for the cost of the cycle that has just marked; a client sets it */
};

void jdi_pacer_init(jd_heap *heap);
void jdi_pacer_adopt(jd_heap *heap, const struct jdi_options *options);
struct jdi_settings jdi_pacer_settings(const jd_heap *heap);
struct jdi_cycle_plan jdi_pacer_cycle_plan(const jd_heap *heap);

/* For a client whose way of recording stores comes and goes. It counts from the next pause's end.
 */
void jdi_pacer_set_recorder(jd_heap *heap, enum jdi_recorder recorder);

/* What the plans steer: old objects, and the growth of external memory. */
size_t jdi_pacer_pressure(const jd_heap *heap);

/* Before a running thread adds `young` bytes to the nursery and `old` bytes past it: pauses, helps
 * the cycle and waits, as far as each is due. */
void jdi_pace(jd_thread *thread, size_t young, size_t old);

/* Ahead of that, for a large object: collects, if that is cheap and may spare the heap from
 * growing. */
void jdi_pace_large(jd_thread *thread, size_t bytes);

/* The slow path of a safepoint. */
void jdi_safepoint(jd_thread *thread);

/* For a running thread, or with the world's lock: the cause of a pause that is due, or NULL. */
const char *jdi_pause_due(jd_heap *heap);

/* As a pause begins. */
enum jdi_mode jdi_pacer_mode_now(jd_heap *heap);

/* In a pause whose young objects are dealt with: asks for a cycle if one is due. */
void jdi_pacer_consider_cycle(jd_heap *heap, size_t allocated_bytes);

/* These two complete the cost with what the pacer knows, and adopt the next plan. */
void jdi_pacer_after_pause(jd_heap *heap, struct jdi_pause_cost *cost);
void jdi_pacer_after_cycle(jd_heap *heap, struct jdi_cycle_cost *cost);

/* A running thread has tied up memory outside the heap, where it could not stop. It may do so far
 * faster than it allocates, so it is paced for that at a later safepoint. */
void jdi_pacer_owe(jd_thread *thread, size_t bytes);

/* The program has added or freed external memory; `thread` is the caller's record, or NULL. Returns
 * whether a cycle is due. */
bool jdi_pacer_add_external(jd_heap *heap, jd_thread *thread, ptrdiff_t bytes);

void jdi_pacer_count_finalizer(jd_thread *thread);
void jdi_pacer_note_detach(const jd_thread *thread); /* takes what it has not reported yet */

#endif
