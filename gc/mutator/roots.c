/* Root ranges and callbacks. The ranges are dense for the pause, and indexed for removal. */
#include "mutator/roots.h"

#include "os/check.h"

struct callback {
    jd_roots_fn *call;
    void *data;
};

struct jdi_range *jdi_roots_find(const struct jdi_roots *roots, const void *start)
{
    struct jdi_pair *pair = jdi_table_find(&roots->index, (uintptr_t)start);
    return pair ? (struct jdi_range *)roots->ranges.items + pair->value : NULL;
}

bool jdi_roots_add(struct jdi_roots *roots, void *start, size_t bytes)
{
    struct jdi_range *range = jdi_vector_add(&roots->ranges, sizeof *range);
    if (!range)
        return false;
    struct jdi_pair *pair = jdi_table_add(&roots->index, (uintptr_t)start);
    if (!pair) {
        roots->ranges.count--;
        return false;
    }
    *range = (struct jdi_range){start, bytes};
    pair->value = roots->ranges.count - 1;
    return true;
}

void jdi_roots_remove(struct jdi_roots *roots, struct jdi_range *range)
{
    struct jdi_range *ranges = roots->ranges.items, *last = &ranges[--roots->ranges.count];
    jdi_table_find(&roots->index, (uintptr_t)last->start)->value = (uintptr_t)(range - ranges);
    jdi_table_remove(&roots->index, jdi_table_find(&roots->index, (uintptr_t)range->start));
    *range = *last;
}

bool jdi_roots_add_callback(struct jdi_roots *roots, jd_roots_fn *call, void *data)
{
    struct callback *callback = jdi_vector_add(&roots->callbacks, sizeof *callback);
    if (callback)
        *callback = (struct callback){call, data};
    return callback != NULL;
}

bool jdi_roots_remove_callback(struct jdi_roots *roots, jd_roots_fn *call, void *data)
{
    struct callback *callbacks = roots->callbacks.items;
    for (size_t i = roots->callbacks.count; i-- > 0;) {
        if (callbacks[i].call == call && callbacks[i].data == data) {
            callbacks[i] = callbacks[--roots->callbacks.count];
            return true;
        }
    }
    return false;
}

void jdi_roots_trace_ranges(const struct jdi_roots *roots, size_t first, size_t end,
                            jdi_range_fn *trace, jd_tracer *tracer)
{
    const struct jdi_range *ranges = roots->ranges.items;
    for (size_t i = first; i < JDI_MIN(end, roots->ranges.count); i++)
        trace(tracer, ranges[i].start, ranges[i].bytes);
}

void jdi_roots_trace_callbacks(const struct jdi_roots *roots, jd_tracer *tracer)
{
    const struct callback *callbacks = roots->callbacks.items;
    for (size_t i = 0; i < roots->callbacks.count; i++)
        callbacks[i].call(tracer, callbacks[i].data);
}

void jdi_roots_destroy(struct jdi_roots *roots)
{
    jdi_vector_free(&roots->ranges);
    jdi_table_free(&roots->index);
    jdi_vector_free(&roots->callbacks);
}
