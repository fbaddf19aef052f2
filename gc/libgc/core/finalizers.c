/* The table of finalizers. See core.h. */
#include "libgc/core/offsets.h"

#include "collect/finalize.h"
#include "libgc/core/client.h"

static struct jdi_finalizers table;
static struct jdi_finalizer_list chosen[GC_PARTS];

void gc_finalizer_table_init(jd_heap *heap)
{
    jdi_finalizers_init(&table, heap->space);
}

static struct gc_finalizer view_of(const struct jdi_finalizer *record)
{
    return (struct gc_finalizer){address_of(record->object), (gc_finalizer_fn *)record->call,
                                 record->data, record->order};
}

bool gc_core_add_finalizer(struct gc_finalizer finalizer)
{
    return jdi_finalizers_add(&table, (struct jdi_finalizer){.object = offset_of(finalizer.object),
                                                             .order = finalizer.order,
                                                             .call = (void (*)(void))finalizer.call,
                                                             .data = finalizer.data});
}

struct gc_finalizer gc_core_remove_finalizer(const void *object)
{
    struct jdi_finalizer record = {.object = offset_of(object)};
    jdi_finalizers_remove(&table, &record);
    return view_of(&record);
}

struct choice {
    gc_choose_fn *choose;
    jd_tracer *tracer;
};

static bool ask(const struct jdi_finalizer *record, void *argument)
{
    const struct choice *choice = argument;
    struct gc_finalizer finalizer = view_of(record);
    return choice->choose(&finalizer, choice->tracer);
}

void gc_core_choose_finalizers(size_t part, gc_choose_fn *choose, jd_tracer *tracer)
{
    for (size_t head = first_block_of(part), end = first_block_of(part + 1); head < end; head++)
        if (AO_load(&table.space->spans[head].finalizers))
            jdi_finalizers_select(&table, head, ask, &(struct choice){choose, tracer},
                                  &chosen[part]);
}

static void show(const struct jdi_finalizer *record, size_t skipped, struct choice choice)
{
    for (size_t i = 0; record; record = record->next)
        if (i++ >= skipped)
            ask(record, &choice);
}

void gc_core_show_chosen(size_t part, gc_choose_fn *visit, jd_tracer *tracer)
{
    show(chosen[part].first, 0, (struct choice){visit, tracer});
}

size_t gc_core_queue_chosen(void)
{
    size_t before = gc_core_finalizers_queued();
    for (size_t part = 0; part < GC_PARTS; part++)
        jdi_finalizers_queue(&table, &chosen[part]);
    return gc_core_finalizers_queued() - before;
}

void gc_core_show_queued(size_t skipped, gc_choose_fn *visit, jd_tracer *tracer)
{
    show(table.queue.first, skipped, (struct choice){visit, tracer});
}

size_t gc_core_finalizers_queued(void)
{
    return AO_load(&table.queued);
}

struct gc_finalizer gc_core_take_finalizer(void)
{
    struct jdi_finalizer record;
    return jdi_finalizers_take(&table, &record) ? view_of(&record) : (struct gc_finalizer){0};
}
