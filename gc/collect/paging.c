/* Returning free memory and what buffers have left behind, and faulting huge pages in ahead of a
 * heap that grows. Such a fault can take many milliseconds. Mostly a worker takes it, since any
 * further thread would take the program's CPU, and as the pool's errand, so that neither a pause
 * nor the end of a cycle waits for it. */
#include "collect/paging.h"

#include "collect/cycle.h"
#include "collect/pacer.h"
#include "collect/pause.h"
#include "mutator/thread.h"
#include "os/window.h"
#include "policy/policy.h"
#include "workers/pool.h"

static int trim(jd_job *job, jd_worker *worker)
{
    (void)worker;
    jd_heap *heap = job->data;
    uint64_t start = jdi_now();
    size_t bytes = jdi_blocks_trim(heap->space);
    jdi_observe(heap->observer, JDI_RETURNING, start, jdi_now(), bytes);
    if (bytes > 0)
        return JD_JOB_AGAIN;
    AO_store_release(&heap->cycle->paging.trimming, false); /* pairs with the swap below */
    return JD_JOB_DONE;
}

void jdi_paging_trim(jd_heap *heap)
{
    const struct jdi_space *space = heap->space;
    struct jdi_paging *paging = &heap->cycle->paging;
    if (jdi_space_resident(space) <= JDI_MAX(AO_load(&space->keep_bytes), jdi_space_used(space)) ||
        AO_load(&paging->trimming) || !AO_compare_and_swap_acquire(&paging->trimming, false, true))
        return;
    paging->trim_job = (jd_job){.run = trim, .data = heap};
    jd_pool_enqueue(heap->pool, &paging->trim_job, 1);
}

struct buffer {
    void *start;
    size_t bytes;
};

static void *discard(void *argument)
{
    const struct buffer *buffer = argument;
    jdi_discard(buffer->start, buffer->bytes);
    return NULL;
}

void jdi_paging_renew(jd_thread *thread, size_t head, size_t blocks)
{
    const struct jdi_space *space = thread->space;
    struct jdi_paging *paging = &thread->heap->cycle->paging;
    if (!jdi_worth_renewing(jdi_space_resident(space)))
        return;

    struct buffer buffer = {(void *)(space->start + head * JDI_BLOCK), blocks * JDI_BLOCK};
    size_t number = AO_fetch_and_add1(&paging->buffers) + 1;
    size_t interval = AO_load(&paging->renewal_interval);
    if (number % JDI_BUFFERS_PER_SAMPLE == 0) {
        /* Not as a blocking call, or a fork could pass on the descriptor that this opens. */
        uint64_t sample = jdi_resident_pages(buffer.start, buffer.bytes);
        interval = jdi_renewal_interval(interval, AO_load(&paging->last_sample), sample);
        AO_store(&paging->last_sample, sample);
        AO_store(&paging->renewal_interval, interval);
    }
    if (interval && number % interval == 0)
        jdi_blocking(thread, discard, &buffer);
}

bool jdi_paging_prepare_one(void *argument)
{
    jd_heap *heap = argument;
    struct jdi_space *space = heap->space;
    AO_t *fault_ns = &heap->cycle->paging.fault_ns;
    size_t ahead = jdi_pages_ahead(jdi_space_resident(space), AO_load(&space->ns_per_page));
    uint64_t start = jdi_now();
    if (!jdi_blocks_prepare(space, ahead))
        return false;
    uint64_t took = jdi_now() - start, before = AO_load(fault_ns);
    AO_store(fault_ns, JDI_MAX(took, before - before / 4));
    return true;
}

static void *prepare_unaided(void *heap)
{
    jdi_paging_prepare_one(heap);
    return NULL;
}

void jdi_paging_prepare(jd_thread *thread)
{
    jd_heap *heap = thread->heap;
    struct jdi_settings settings = jdi_pacer_settings(heap);
    if (jdi_pool_word(heap->pool).workers > 0 &&
        jdi_worker_takes_faults(&settings, heap->pause->cost.running,
                                AO_load(&heap->cycle->paging.fault_ns))) {
        jdi_pool_ask_errand(heap->pool);
        return;
    }
    uint64_t begun = jdi_stall_begin(thread);
    jdi_blocking(thread, prepare_unaided, heap);
    jdi_stall_end(thread, JDI_STALL_PAGES, begun);
}
