/* Selecting, reviving and queueing finalizers. */
#include "collect/finalize.h"

enum { SLICE_RECORDS = 1024 };

static struct jdi_finalizer *records(const struct jdi_finalizers *finalizers)
{
    return finalizers->all.items;
}

bool jdi_finalizers_add(struct jdi_finalizers *finalizers, struct jdi_finalizer finalizer)
{
    pthread_mutex_lock(&finalizers->lock);
    struct jdi_finalizer *record = jdi_vector_add(&finalizers->all, sizeof *record);
    if (record)
        *record = finalizer;
    pthread_mutex_unlock(&finalizers->lock);
    return record != NULL;
}

bool jdi_finalizers_take(struct jdi_finalizers *finalizers, struct jdi_finalizer *finalizer)
{
    if (AO_load(&finalizers->queued) == 0)
        return false;
    pthread_mutex_lock(&finalizers->lock);
    struct jdi_finalizer *all = records(finalizers);
    bool found = finalizers->ready > 0;
    if (found) {
        *finalizer = all[--finalizers->ready];
        all[finalizers->ready] = all[--finalizers->selected];
        all[finalizers->selected] = all[--finalizers->all.count];
        AO_store(&finalizers->queued, finalizers->ready);
    }
    pthread_mutex_unlock(&finalizers->lock);
    return found;
}

void jdi_finalizers_begin_cycle(struct jdi_finalizers *finalizers)
{
    finalizers->cursor = finalizers->ready;
}

bool jdi_finalizers_begin_selecting(struct jdi_finalizers *finalizers)
{
    finalizers->cursor = finalizers->all.count;
    finalizers->reviving = false;
    return finalizers->all.count > finalizers->selected;
}

void jdi_finalizers_trace_ready(const struct jdi_finalizers *finalizers, jd_tracer *tracer)
{
    for (size_t i = 0; i < finalizers->ready; i++)
        jd_trace(tracer, records(finalizers)[i].object);
}

/* Shades the objects below the cursor, from `end` down to `first`. Unlocks. */
static bool shade_some(struct jdi_finalizers *finalizers, jd_tracer *tracer, size_t first,
                       size_t end)
{
    finalizers->cursor = JDI_MIN(finalizers->cursor, end);
    for (size_t left = SLICE_RECORDS; left > 0 && finalizers->cursor > first; left--)
        jd_trace(tracer, records(finalizers)[--finalizers->cursor].object);
    bool more = finalizers->cursor > first;
    pthread_mutex_unlock(&finalizers->lock);
    return more;
}

bool jdi_finalizers_mark_some(struct jdi_finalizers *finalizers, jd_tracer *tracer)
{
    pthread_mutex_lock(&finalizers->lock);
    return shade_some(finalizers, tracer, 0, finalizers->ready);
}

bool jdi_finalizers_select_some(struct jdi_finalizers *finalizers, const struct jdi_space *space)
{
    pthread_mutex_lock(&finalizers->lock);
    struct jdi_finalizer *all = records(finalizers);
    finalizers->cursor = JDI_MIN(finalizers->cursor, finalizers->all.count);
    for (size_t left = SLICE_RECORDS; left > 0 && finalizers->cursor > finalizers->selected;
         left--) {
        struct jdi_finalizer record = all[finalizers->cursor - 1];
        if (jdi_mark(space, (uintptr_t)record.object - space->start) == jdi_stale(space)) {
            all[finalizers->cursor - 1] = all[finalizers->selected];
            all[finalizers->selected++] = record;
        } else {
            finalizers->cursor--;
        }
    }
    bool more = finalizers->cursor > finalizers->selected;
    pthread_mutex_unlock(&finalizers->lock);
    return more;
}

bool jdi_finalizers_revive_some(struct jdi_finalizers *finalizers, jd_tracer *tracer)
{
    pthread_mutex_lock(&finalizers->lock);
    if (!finalizers->reviving)
        finalizers->cursor = finalizers->selected;
    finalizers->reviving = true;
    return shade_some(finalizers, tracer, finalizers->ready, finalizers->selected);
}

bool jdi_finalizers_queue(struct jdi_finalizers *finalizers)
{
    pthread_mutex_lock(&finalizers->lock);
    bool any = finalizers->selected > finalizers->ready;
    finalizers->ready = finalizers->selected;
    AO_store(&finalizers->queued, finalizers->ready);
    pthread_mutex_unlock(&finalizers->lock);
    return any;
}
