/* Keeping, selecting, reviving and queueing finalizers. */
#include "collect/finalize.h"

#include "collect/heap.h"

enum {
    CHUNK_RECORDS = 8192,
    CHUNK_BYTES = CHUNK_RECORDS * sizeof(struct jdi_finalizer),
    SLICE_RECORDS = 2048,
    SPENT_RECORDS = 32, /* that are freed under one hold of a stripe's lock */
};

void jdi_finalizers_init(struct jdi_finalizers *finalizers, struct jdi_space *space)
{
    finalizers->space = space;
    pthread_mutex_init(&finalizers->lock, NULL);
    for (size_t i = 0; i < JDI_FINALIZER_STRIPES; i++)
        pthread_mutex_init(&finalizers->stripes[i].lock, NULL);
}

void jdi_finalizers_destroy(struct jdi_finalizers *finalizers)
{
    for (size_t i = 0; i < JDI_FINALIZER_STRIPES; i++) {
        for (struct jdi_finalizer *chunk = finalizers->stripes[i].chunks, *next; chunk;
             chunk = next) {
            next = chunk->next;
            jdi_unmap(chunk, CHUNK_BYTES);
        }
    }
}

static size_t stripe_of(size_t head)
{
    return head / JDI_REGION_BLOCKS % JDI_FINALIZER_STRIPES;
}

static struct jdi_finalizer_stripe *lock_stripe(struct jdi_finalizers *finalizers, size_t head)
{
    struct jdi_finalizer_stripe *stripe = &finalizers->stripes[stripe_of(head)];
    pthread_mutex_lock(&stripe->lock);
    return stripe;
}

static struct jdi_finalizer *new_record(struct jdi_finalizer_stripe *stripe)
{
    struct jdi_finalizer *record = stripe->free;
    if (record) {
        stripe->free = record->next;
        return record;
    }
    if (!stripe->fresh) {
        if (!(record = jdi_map(CHUNK_BYTES)))
            return NULL;
        record->next = stripe->chunks;
        stripe->chunks = record;
        stripe->fresh = CHUNK_RECORDS - 1;
    }
    return stripe->chunks + CHUNK_RECORDS - stripe->fresh--;
}

static void free_record(struct jdi_finalizer_stripe *stripe, struct jdi_finalizer *record)
{
    record->next = stripe->free;
    stripe->free = record;
}

/* A span's list is read and written through a record that stands before its first. */
static struct jdi_finalizer list_of(const struct jdi_finalizers *finalizers, size_t head)
{
    AO_t first = AO_load(&finalizers->space->spans[head].finalizers);
    return (struct jdi_finalizer){.next = (struct jdi_finalizer *)first};
}

static void put_back(struct jdi_finalizers *finalizers, size_t head, struct jdi_finalizer list,
                     struct jdi_finalizer_stripe *stripe)
{
    AO_store(&finalizers->space->spans[head].finalizers, (AO_t)list.next);
    pthread_mutex_unlock(&stripe->lock);
}

/* The last record that lies above `object`. */
static struct jdi_finalizer *before(struct jdi_finalizer *list, size_t object)
{
    while (list->next && list->next->object > object)
        list = list->next;
    return list;
}

static void raise_flag(AO_t *flag)
{
    if (!AO_load(flag))
        AO_store(flag, true);
}

bool jdi_finalizers_add(struct jdi_finalizers *finalizers, struct jdi_finalizer finalizer)
{
    size_t head = jdi_block_at(finalizers->space, finalizer.object).head;
    raise_flag(&finalizers->used);
    if (!jdi_mark(finalizers->space, finalizer.object))
        raise_flag(&finalizers->has_young);
    struct jdi_finalizer_stripe *stripe = lock_stripe(finalizers, head);
    struct jdi_finalizer list = list_of(finalizers, head), *record = new_record(stripe);
    if (record) {
        struct jdi_finalizer *previous = before(&list, finalizer.object);
        *record = finalizer;
        record->next = previous->next;
        previous->next = record;
    }
    put_back(finalizers, head, list, stripe);
    return record != NULL;
}

bool jdi_finalizers_remove(struct jdi_finalizers *finalizers, struct jdi_finalizer *finalizer)
{
    size_t object = finalizer->object, head = jdi_block_at(finalizers->space, object).head;
    if (!list_of(finalizers, head).next)
        return false;
    struct jdi_finalizer_stripe *stripe = lock_stripe(finalizers, head);
    struct jdi_finalizer list = list_of(finalizers, head), *previous = before(&list, object),
                         *record;
    while ((record = previous->next) && record->object == object && finalizer->call &&
           record->call != finalizer->call)
        previous = record;
    bool found = record && record->object == object;
    if (found) {
        *finalizer = *record;
        previous->next = record->next;
        free_record(stripe, record);
    }
    put_back(finalizers, head, list, stripe);
    return found;
}

bool jdi_finalizers_remove_first(struct jdi_finalizers *finalizers, size_t head,
                                 struct jdi_finalizer *finalizer)
{
    if (!list_of(finalizers, head).next)
        return false;
    struct jdi_finalizer_stripe *stripe = lock_stripe(finalizers, head);
    struct jdi_finalizer list = list_of(finalizers, head), *record = list.next;
    if (record) {
        *finalizer = *record;
        list.next = record->next;
        free_record(stripe, record);
    }
    put_back(finalizers, head, list, stripe);
    return record != NULL;
}

static void append(struct jdi_finalizer_list *list, struct jdi_finalizer_list more)
{
    *(list->first ? &list->last->next : &list->first) = more.first;
    list->last = more.last;
    list->last->next = NULL;
    list->count += more.count;
}

/* Records go back to the stripe that they came from, or that one might map new ones for ever. */
static bool ends_batch(const struct jdi_finalizer_list *spent, const struct jdi_finalizer *next)
{
    return spent->count == SPENT_RECORDS ||
           (spent->count &&
            stripe_of(spent->last->object / JDI_BLOCK) != stripe_of(next->object / JDI_BLOCK));
}

bool jdi_finalizers_take(struct jdi_finalizers *finalizers, struct jdi_finalizer *finalizer)
{
    if (AO_load(&finalizers->queued) == 0)
        return false;
    pthread_mutex_lock(&finalizers->lock);
    struct jdi_finalizer *record = finalizers->queue.first;
    struct jdi_finalizer_list freed = {0};
    if (record) {
        *finalizer = *record;
        finalizers->queue.first = record->next;
        if (finalizers->unmarked == record)
            finalizers->unmarked = record->next;
        AO_store(&finalizers->queued, --finalizers->queue.count);
        if (ends_batch(&finalizers->spent, record)) {
            freed = finalizers->spent;
            finalizers->spent = (struct jdi_finalizer_list){0};
        }
        append(&finalizers->spent, (struct jdi_finalizer_list){record, record, 1});
    }
    pthread_mutex_unlock(&finalizers->lock);
    if (freed.first) {
        struct jdi_finalizer_stripe *stripe =
            lock_stripe(finalizers, freed.last->object / JDI_BLOCK);
        freed.last->next = stripe->free;
        stripe->free = freed.first;
        pthread_mutex_unlock(&stripe->lock);
    }
    return record != NULL;
}

size_t jdi_finalizers_select(struct jdi_finalizers *finalizers, size_t head, jdi_choose_fn *choose,
                             void *argument, struct jdi_finalizer_list *chosen)
{
    size_t shown = 0;
    if (!list_of(finalizers, head).next)
        return 0;
    struct jdi_finalizer_stripe *stripe = lock_stripe(finalizers, head);
    struct jdi_finalizer list = list_of(finalizers, head);
    for (struct jdi_finalizer *previous = &list, *record; (record = previous->next); shown++) {
        if (choose(record, argument)) {
            previous->next = record->next;
            append(chosen, (struct jdi_finalizer_list){record, record, 1});
        } else {
            previous = record;
        }
    }
    put_back(finalizers, head, list, stripe);
    return shown;
}

bool jdi_finalizers_queue(struct jdi_finalizers *finalizers, struct jdi_finalizer_list *list)
{
    if (!list->first)
        return false;
    pthread_mutex_lock(&finalizers->lock);
    append(&finalizers->queue, *list);
    AO_store(&finalizers->queued, finalizers->queue.count);
    pthread_mutex_unlock(&finalizers->lock);
    *list = (struct jdi_finalizer_list){0};
    return true;
}

/* Shades the objects of up to `most` records, and returns the record after them. */
static struct jdi_finalizer *shade(struct jdi_finalizer *record, size_t most, jd_tracer *tracer)
{
    for (; record && most > 0; record = record->next, most--)
        jdi_reach(tracer, NULL, tracer->space->start + record->object, JDI_EXACT);
    return record;
}

void jdi_finalizers_trace_queue(const struct jdi_finalizers *finalizers, jd_tracer *tracer)
{
    shade(finalizers->queue.first, SIZE_MAX, tracer);
}

static bool is_young(const struct jdi_finalizer *finalizer, void *space)
{
    return !jdi_mark(space, finalizer->object);
}

static bool is_stale(const struct jdi_finalizer *finalizer, void *space)
{
    return jdi_mark(space, finalizer->object) == jdi_stale(space);
}

void jdi_finalizers_select_young(jd_tracer *tracer, size_t head)
{
    struct jdi_finalizers *finalizers = tracer->heap->finalizers;
    jdi_finalizers_select(finalizers, head, is_young, tracer->space, &finalizers->young);
}

void jdi_finalizers_keep_young(jd_tracer *tracer, size_t head)
{
    const struct jdi_finalizer *record = list_of(tracer->heap->finalizers, head).next;
    for (; record; record = record->next)
        if (is_young(record, tracer->space))
            jdi_reach(tracer, NULL, tracer->space->start + record->object, JDI_EXACT);
}

bool jdi_finalizers_queue_young(jd_tracer *tracer)
{
    struct jdi_finalizers *finalizers = tracer->heap->finalizers;
    shade(finalizers->young.first, SIZE_MAX, tracer);
    return jdi_finalizers_queue(finalizers, &finalizers->young);
}

bool jdi_finalizers_mark_some(struct jdi_finalizers *finalizers, jd_tracer *tracer)
{
    pthread_mutex_lock(&finalizers->lock);
    bool more = (finalizers->unmarked = shade(finalizers->unmarked, SLICE_RECORDS, tracer));
    pthread_mutex_unlock(&finalizers->lock);
    return more;
}

bool jdi_finalizers_select_some(struct jdi_finalizers *finalizers)
{
    struct jdi_space *space = finalizers->space;
    size_t end = AO_load(&finalizers->used) ? AO_load_acquire(&space->frontier) : 0;
    for (size_t work = 0; work < 4 * (size_t)SLICE_RECORDS && finalizers->cursor < end; work++)
        work += jdi_finalizers_select(finalizers, finalizers->cursor++, is_stale, space,
                                      &finalizers->selected);
    finalizers->unrevived = finalizers->selected.first;
    return finalizers->cursor < end;
}

bool jdi_finalizers_revive_some(struct jdi_finalizers *finalizers, jd_tracer *tracer)
{
    return (finalizers->unrevived = shade(finalizers->unrevived, SLICE_RECORDS, tracer));
}
