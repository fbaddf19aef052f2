/* The client of the native API. */
#include "collect/client.h"

#include "collect/heap.h"
#include "collect/mark.h"
#include "collect/pacer.h"
#include "mutator/thread.h"

static void just_call(void (*pause)(void *), void *argument, bool automatic)
{
    (void)automatic;
    pause(argument);
}

/* Only a pause empties the logs, so they may take as much as the heap and no more. */
static bool forbids(const jd_heap *heap, bool automatic)
{
    return automatic && AO_load(&heap->pacer->on_request_only) &&
           AO_load(&heap->world->logs->supply.used) * sizeof(struct jdi_section) <
               jdi_space_limit(heap->space);
}

static void stop_at_safepoints(jd_heap *heap, jd_thread *self)
{
    jdi_world_stop(heap->world, self, JDI_NEVER);
}

/* Room that is mapped later needs no barrier until a pause has put old objects there. */
static void set_barrier(jd_heap *heap, bool wanted)
{
    jdi_world_set_barrier(heap->world, wanted ? jdi_space_mapped(heap->space) : 0);
}

const struct jdi_client jdi_native_client = {
    .recorder = JDI_BY_BARRIER,
    .around = just_call,
    .forbids = forbids,
    .stop_for_fork = stop_at_safepoints,
    .trace_range = jdi_trace_roots,
    .record = set_barrier,
};
