/* Keeping, selecting, reviving and queueing finalizers. */
#include "collect/finalize.h"

#include "collect/heap.h"

enum {
    CHUNK_RECORDS = 8192,
    CHUNK_BYTES = CHUNK_RECORDS * sizeof(struct jdi_finalizer),
    SLICE_RECORDS = 2048,
    SPENT_RECORDS = 32, /* that are freed under one hold of a stripe's lock */
    LONG_WALK = 8,      /* records, each of which may be a cache miss */
    INDEX_LISTS = 31,   /* a prime, so that cells of any size spread over them */
    INDEX_RECORDS = 8,  /* whose room those take */
    INDEXED = 1,        /* in a span's word, which then leads to an index and not to a record */
};
_Static_assert(INDEX_LISTS * sizeof(void *) <= INDEX_RECORDS * sizeof(struct jdi_finalizer),
               "an index fits its room");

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

/* Room for `count` records, from a list of such pieces that are free or else from a chunk. */
static void *take_room(struct jdi_finalizer_stripe *stripe, struct jdi_finalizer **free,
                       size_t count)
{
    struct jdi_finalizer *room = *free;
    if (room) {
        *free = room->next;
        return room;
    }
    if (stripe->fresh < count) {
        if (!(room = jdi_map(CHUNK_BYTES)))
            return NULL;
        room->next = stripe->chunks;
        stripe->chunks = room;
        stripe->fresh = CHUNK_RECORDS - 1;
    }
    stripe->fresh -= count;
    return stripe->chunks + CHUNK_RECORDS - stripe->fresh - count;
}

static void push(struct jdi_finalizer **link, struct jdi_finalizer *record)
{
    record->next = *link;
    *link = record;
}

static bool has_records(const struct jdi_finalizers *finalizers, size_t head)
{
    return AO_load(&finalizers->space->spans[head].finalizers);
}

/* A span's records, while its stripe is locked. */
struct records {
    struct jdi_finalizer_stripe *stripe;
    AO_t *word;
    struct jdi_finalizer **index, *only; /* INDEX_LISTS lists, or else one */
};

static struct records open_records(struct jdi_finalizers *finalizers, size_t head)
{
    struct records records = {.stripe = lock_stripe(finalizers, head),
                              .word = &finalizers->space->spans[head].finalizers};
    AO_t word = AO_load(records.word);
    if (word & INDEXED)
        records.index = (struct jdi_finalizer **)(word - INDEXED);
    else
        records.only = (struct jdi_finalizer *)word;
    return records;
}

/* The first list from number `*next` on that has a record, or NULL. */
static struct jdi_finalizer **next_list(struct records *records, size_t *next)
{
    struct jdi_finalizer **lists = records->index ? records->index : &records->only;
    while (*next < (records->index ? INDEX_LISTS : 1))
        if (lists[(*next)++])
            return &lists[*next - 1];
    return NULL;
}

static void close_records(struct records *records)
{
    bool indexed = records->index && next_list(records, &(size_t){0});
    if (records->index && !indexed)
        push(&records->stripe->free_indexes, (struct jdi_finalizer *)records->index);
    AO_store(records->word, indexed ? (AO_t)records->index + INDEXED : (AO_t)records->only);
    pthread_mutex_unlock(&records->stripe->lock);
}

static size_t list_number(size_t object)
{
    return object / JDI_GRANULE % INDEX_LISTS;
}

/* Keeps their order, so an object's newest record is still the first of its own. */
static void fill_index(struct records *records)
{
    struct jdi_finalizer **ends[INDEX_LISTS];
    for (size_t i = 0; i < INDEX_LISTS; i++)
        ends[i] = &records->index[i];
    for (struct jdi_finalizer *record; (record = records->only); records->only = record->next) {
        *ends[list_number(record->object)] = record;
        ends[list_number(record->object)] = &record->next;
    }
    for (size_t i = 0; i < INDEX_LISTS; i++)
        *ends[i] = NULL;
}

/* The link to where the records of `object` are or belong; NULL if over `most` steps away. */
static struct jdi_finalizer **seek(struct records *records, size_t object, size_t most)
{
    struct jdi_finalizer **link =
        records->index ? &records->index[list_number(object)] : &records->only;
    for (; *link && (*link)->object > object; link = &(*link)->next)
        if (most-- == 0)
            return NULL;
    return link;
}

/* Makes an index where that is far. If memory is refused, the one list goes on serving. */
static struct jdi_finalizer **find(struct records *records, size_t object)
{
    struct jdi_finalizer **link = seek(records, object, records->index ? SIZE_MAX : LONG_WALK);
    if (link)
        return link;
    records->index = take_room(records->stripe, &records->stripe->free_indexes, INDEX_RECORDS);
    if (records->index)
        fill_index(records);
    return seek(records, object, SIZE_MAX);
}

/* Copies the record that `link` leads to and frees it. */
static void take_out(struct records *records, struct jdi_finalizer **link,
                     struct jdi_finalizer *copy)
{
    struct jdi_finalizer *record = *link;
    *copy = *record;
    *link = record->next;
    push(&records->stripe->free, record);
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
    struct records records = open_records(finalizers, head);
    struct jdi_finalizer *record = take_room(records.stripe, &records.stripe->free, 1);
    if (record) {
        *record = finalizer;
        push(find(&records, finalizer.object), record);
    }
    close_records(&records);
    return record != NULL;
}

bool jdi_finalizers_remove(struct jdi_finalizers *finalizers, struct jdi_finalizer *finalizer)
{
    size_t object = finalizer->object, head = jdi_block_at(finalizers->space, object).head;
    if (!has_records(finalizers, head))
        return false;
    struct records records = open_records(finalizers, head);
    struct jdi_finalizer **link = find(&records, object);
    while (*link && (*link)->object == object && finalizer->call &&
           (*link)->call != finalizer->call)
        link = &(*link)->next;
    bool found = *link && (*link)->object == object;
    if (found)
        take_out(&records, link, finalizer);
    close_records(&records);
    return found;
}

bool jdi_finalizers_remove_first(struct jdi_finalizers *finalizers, size_t head,
                                 struct jdi_finalizer *finalizer)
{
    if (!has_records(finalizers, head))
        return false;
    struct records records = open_records(finalizers, head);
    struct jdi_finalizer **link = next_list(&records, &(size_t){0});
    if (link)
        take_out(&records, link, finalizer);
    close_records(&records);
    return link != NULL;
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
    if (!has_records(finalizers, head))
        return 0;
    struct records records = open_records(finalizers, head);
    struct jdi_finalizer **link;
    for (size_t next = 0; (link = next_list(&records, &next));) {
        for (struct jdi_finalizer *record; (record = *link); shown++) {
            if (choose(record, argument)) {
                *link = record->next;
                append(chosen, (struct jdi_finalizer_list){record, record, 1});
            } else {
                link = &record->next;
            }
        }
    }
    close_records(&records);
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

static bool keep_if_young(const struct jdi_finalizer *finalizer, void *argument)
{
    jd_tracer *tracer = argument;
    if (is_young(finalizer, tracer->space))
        jdi_reach(tracer, NULL, tracer->space->start + finalizer->object, JDI_EXACT);
    return false;
}

void jdi_finalizers_keep_young(jd_tracer *tracer, size_t head)
{
    struct jdi_finalizers *finalizers = tracer->heap->finalizers;
    jdi_finalizers_select(finalizers, head, keep_if_young, tracer, &finalizers->young);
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
