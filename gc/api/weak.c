/* Weak references, ephemerons and finalizers. */
#include "api/api.h"

#include <string.h>

#include "collect/alloc.h"
#include "collect/cycle.h"
#include "collect/finalize.h"
#include "collect/pacer.h"
#include "collect/weak.h"

static void *new_weak(jd_thread *thread, jd_kind kind, size_t bytes, void *key, const char *call)
{
    jd_weak *weak = jdi_object_offset(thread, key, call)
                        ? jdi_alloc_cell(thread, kind, jdi_class_of(bytes))
                        : NULL;
    if (!weak)
        return NULL;
    struct jdi_weaks *weaks = thread->heap->weaks;
    if (!AO_load(&weaks->has_young)) {
        AO_store(&weaks->used, true);
        AO_store(&weaks->has_young, true);
    }
    memset(weak, 0, jdi_round_up(bytes, JDI_GRANULE));
    AO_store(&weak->key, (AO_t)key);
    return weak;
}

static void *read_weak(jd_thread *thread, const jd_weak *weak, const char *call)
{
    return jdi_thread_usable(thread, call, true) && jdi_given(weak, call, "reference", true)
               ? jdi_weak_read(thread->heap, weak)
               : NULL;
}

jd_weak *jd_weak_new(jd_thread *thread, void *target)
{
    return new_weak(thread, JDI_WEAK, sizeof(jd_weak), target, "jd_weak_new");
}

void *jd_weak_get(jd_thread *thread, const jd_weak *weak)
{
    return read_weak(thread, weak, "jd_weak_get");
}

jd_ephemeron *jd_ephemeron_new(jd_thread *thread, void *key, void *value)
{
    jd_ephemeron *ephemeron =
        new_weak(thread, JDI_EPHEMERON, sizeof *ephemeron, key, "jd_ephemeron_new");
    if (ephemeron)
        AO_store(&ephemeron->value, (AO_t)value);
    return ephemeron;
}

void *jd_ephemeron_key(jd_thread *thread, const jd_ephemeron *ephemeron)
{
    return read_weak(thread, (const jd_weak *)ephemeron, "jd_ephemeron_key");
}

/* A key that reads as alive cannot be found dead before this thread's next safepoint. */
void *jd_ephemeron_value(jd_thread *thread, const jd_ephemeron *ephemeron)
{
    return read_weak(thread, (const jd_weak *)ephemeron, "jd_ephemeron_value")
               ? (void *)AO_load(&ephemeron->value)
               : NULL;
}

int jd_finalizer_add(jd_thread *thread, void *object, jd_finalizer_fn *finalizer, void *data)
{
    size_t offset = jdi_object_offset(thread, object, "jd_finalizer_add");
    if (!offset)
        return -1;
    if (!finalizer)
        return jdi_error("jd_finalizer_add: the finalizer is NULL.");
    struct jdi_finalizer record = {
        .object = offset, .call = (void (*)(void))finalizer, .data = data};
    if (!jdi_finalizers_add(thread->heap->finalizers, record))
        return jdi_error("jd_finalizer_add: the system refused memory.");
    jdi_pacer_count_finalizer(thread);
    return 0;
}

int jd_finalizer_remove(jd_thread *thread, void *object, jd_finalizer_fn *finalizer)
{
    size_t offset = jdi_object_offset(thread, object, "jd_finalizer_remove");
    if (!offset)
        return -1;
    if (!finalizer)
        return jdi_error("jd_finalizer_remove: the finalizer is NULL.");
    struct jdi_finalizer record = {.object = offset, .call = (void (*)(void))finalizer};
    if (jdi_finalizers_remove(thread->heap->finalizers, &record))
        return 0;
    return jdi_error("jd_finalizer_remove: %p has no such finalizer, or it was queued.", object);
}

static void finalize(jd_thread *thread, const struct jdi_finalizer *finalizer)
{
    void *object = (void *)(thread->space->start + finalizer->object);
    ((jd_finalizer_fn *)finalizer->call)(thread, object, finalizer->data);
    jd_keep_alive(object); /* it lives until the call returns */
    jd_safepoint(thread);
}

static size_t run_queued(jd_thread *thread)
{
    size_t count = 0;
    for (struct jdi_finalizer next; jdi_finalizers_take(thread->heap->finalizers, &next); count++)
        finalize(thread, &next);
    return count;
}

size_t jd_finalizers_run(jd_thread *thread)
{
    return jdi_thread_usable(thread, "jd_finalizers_run", true) ? run_queued(thread) : 0;
}

/* While a cycle clears, a record may be of an object that is dead and not yet revived, and some are
 * on their way to the queue. At other times, holding the object is enough to keep it. */
static void wait_out_clearing(jd_thread *thread)
{
    while (jdi_phase(thread->heap) == JDI_PHASE_CLEARING)
        jdi_cycle_await(thread, jdi_cycles_started(thread->heap));
}

static size_t run_unqueued(jd_thread *thread)
{
    size_t count = 0;
    for (size_t head = 0; head < AO_load_acquire(&thread->space->frontier);) {
        struct jdi_finalizer next;
        wait_out_clearing(thread);
        if (jdi_finalizers_remove_first(thread->heap->finalizers, head, &next)) {
            finalize(thread, &next);
            count++;
        } else {
            head++;
            jd_safepoint(thread);
        }
    }
    wait_out_clearing(thread);
    return count;
}

size_t jd_finalizers_run_all(jd_thread *thread)
{
    size_t count = 0, before;
    if (!jdi_thread_usable(thread, "jd_finalizers_run_all", true))
        return 0;
    do {
        before = count;
        count += run_unqueued(thread);
        count += run_queued(thread);
    } while (count > before);
    return count;
}
