/* The queue of requests that wait for room. */
#include "collect/shortage.h"

#include "collect/client.h"
#include "collect/cycle.h"
#include "collect/pause.h"
#include "mutator/thread.h"

enum answer { NONE_YET, TAKEN, TRY_AGAIN, REFUSED };

/* With the lock. The link that leads to `need`, or the empty one at the end. */
static struct jdi_need **link_to(struct jdi_shortage *shortage, const struct jdi_need *need)
{
    struct jdi_need **link = &shortage->first;
    while (*link && *link != need)
        link = &(*link)->next;
    return link;
}

/* With the lock. Its thread may leave, and the need with it, as soon as the answer is there. */
static void answer(struct jdi_shortage *shortage, struct jdi_need **link, enum answer answer)
{
    struct jdi_need *need = *link;
    *link = need->next;
    jdi_count(&shortage->waiting, (AO_t)-1);
    AO_store_release(&need->answer, answer); /* pairs with the acquire in wait_in_queue */
}

/* Cycles may leave garbage to the next for ever, so that counts only for a request's first. */
static bool may_refuse(const struct jdi_cycle *cycle, size_t number, const struct jdi_need *need)
{
    return number != AO_load(&cycle->voided) &&
           number >= need->cycle + (number == AO_load(&cycle->deferred));
}

void jdi_shortage_serve(jd_heap *heap, size_t number)
{
    struct jdi_shortage *shortage = heap->shortage;
    pthread_mutex_lock(&shortage->lock);
    for (struct jdi_need **link = &shortage->first, *need; (need = *link);) {
        /* A span of old objects cannot be put by for it: the next sweep would offer that again. */
        if (jdi_span_can_reuse(heap->space, need->kind, need->size_class))
            answer(shortage, link, TRY_AGAIN);
        else if ((need->head = jdi_blocks_take(heap->space, need->blocks, false)))
            answer(shortage, link, TAKEN);
        else if (may_refuse(heap->cycle, number, need))
            answer(shortage, link, REFUSED);
        else
            link = &need->next;
    }
    pthread_mutex_unlock(&shortage->lock);
}

static enum answer wait_in_queue(struct jdi_need *need)
{
    jd_heap *heap = need->thread->heap;
    struct jdi_shortage *shortage = heap->shortage;
    pthread_mutex_lock(&shortage->lock);
    need->cycle = jdi_cycles_started(heap) + 1;
    need->head = 0;
    need->next = NULL;
    AO_store(&need->answer, NONE_YET);
    *link_to(shortage, NULL) = need;
    jdi_count(&shortage->waiting, 1);
    pthread_mutex_unlock(&shortage->lock);

    for (;;) {
        size_t next = jdi_cycles_done(heap) + 1; /* first: a cycle answers before it ends */
        if (heap->client->forbids(heap, false)) {
            pthread_mutex_lock(&shortage->lock);
            struct jdi_need **link = link_to(shortage, need);
            if (*link)
                answer(shortage, link, REFUSED);
            pthread_mutex_unlock(&shortage->lock);
        }
        AO_t given = AO_load_acquire(&need->answer);
        if (given != NONE_YET)
            return (enum answer)given;
        jdi_cycle_want(heap, next, "heap full");
        jdi_stack_wipe();
        jdi_cycle_step(need->thread, next, false);
    }
}

/* 0 if a cycle has refused it. */
static size_t collect_for(struct jdi_need *need, size_t (*try_room)(struct jdi_need *))
{
    jd_heap *heap = need->thread->heap;
    if (heap->client->forbids(heap, false))
        return try_room(need);
    if (!jdi_shortage_waiting(heap->shortage) && AO_load(&heap->world->nursery_used) > 0) {
        jdi_pause(need->thread, (struct jdi_pause_request){.cause = "heap full", .forced = true});
        need->head = jdi_shortage_waiting(heap->shortage) ? 0 : try_room(need);
    }
    while (!need->head && wait_in_queue(need) == TRY_AGAIN)
        need->head = try_room(need);
    return need->head || !heap->client->forbids(heap, false) ? need->head : try_room(need);
}

static bool hook_says_retry(const struct jdi_need *need)
{
    jd_heap *heap = need->thread->heap;
    pthread_mutex_lock(&heap->shortage->lock);
    jd_exhausted_fn *hook = heap->shortage->exhausted;
    void *data = heap->shortage->exhausted_data;
    pthread_mutex_unlock(&heap->shortage->lock);
    return hook && hook(need->thread, need->bytes, data);
}

static void explain(const struct jdi_need *need)
{
    const jd_heap *heap = need->thread->heap;
    size_t used = jdi_space_used(heap->space), limit = jdi_space_limit(heap->space);
    const char *obstacle = (const char *)AO_load(&heap->space->refusal);
    bool under_limit = obstacle && used + need->blocks * JDI_BLOCK <= limit;
    jdi_error("jd_alloc: out of memory for %zu bytes: %zu are in use, max-heap is %zu%s%s%s.",
              need->bytes, used, limit, under_limit ? ", and " : "", under_limit ? obstacle : "",
              heap->client->forbids(heap, false) ? ", and collection is disabled" : "");
}

size_t jdi_shortage_await(struct jdi_need *need, size_t (*try_room)(struct jdi_need *))
{
    for (;;) {
        uint64_t begun = jdi_stall_begin(need->thread);
        size_t head = collect_for(need, try_room);
        jdi_stall_end(need->thread, JDI_STALL_CYCLE, begun);
        if (head)
            return head;
        if (!hook_says_retry(need))
            break;
        /* The hook may have opened the very cursor that this request is about to move on. */
        jdi_allocator_close(need->thread->space, &need->thread->allocator, &need->thread->abi);
    }
    explain(need);
    return 0;
}

void jdi_shortage_after_fork(struct jdi_shortage *shortage)
{
    shortage->first = NULL;
    AO_store(&shortage->waiting, 0);
}
