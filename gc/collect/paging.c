/* Returning free memory, and faulting huge pages in ahead of a heap that grows. Such a fault can
 * take milliseconds. A worker takes it, since any further thread would take the program's CPU. */
#include "collect/paging.h"

#include "collect/cycle.h"
#include "mutator/thread.h"
#include "workers/pool.h"

static void queue_once(jd_heap *heap, AO_t *queued, jd_job *job, int (*run)(jd_job *, jd_worker *))
{
    if (AO_load(queued) || !AO_compare_and_swap_acquire(queued, false, true))
        return;
    *job = (jd_job){.run = run, .data = heap};
    jd_pool_enqueue(heap->pool, job, 1);
}

static int end_unless(bool more, AO_t *queued)
{
    if (!more)
        AO_store_release(queued, false); /* pairs with the swap in queue_once */
    return more ? JD_JOB_AGAIN : JD_JOB_DONE;
}

static int trim(jd_job *job, jd_worker *worker)
{
    (void)worker;
    jd_heap *heap = job->data;
    uint64_t start = jdi_now();
    size_t bytes = jdi_blocks_trim(heap->space);
    jdi_observe(heap->observer, JDI_RETURNING, start, jdi_now(), bytes);
    return end_unless(bytes > 0, &heap->cycle->paging.trimming);
}

void jdi_paging_trim(jd_heap *heap)
{
    const struct jdi_space *space = heap->space;
    struct jdi_paging *paging = &heap->cycle->paging;
    if (jdi_space_resident(space) > JDI_MAX(AO_load(&space->keep_bytes), jdi_space_used(space)))
        queue_once(heap, &paging->trimming, &paging->trim_job, trim);
}

static void *prepare_page(void *argument)
{
    struct jdi_space *space = argument;
    return jdi_blocks_prepare(space, jdi_pages_ahead(jdi_space_resident(space))) ? space : NULL;
}

bool jdi_paging_prepare_one(jd_worker *worker)
{
    const jd_heap *heap = jd_worker_context(worker);
    jdi_worker_overrun(worker);
    return prepare_page(heap->space);
}

static int prepare(jd_job *job, jd_worker *worker)
{
    jd_heap *heap = job->data;
    bool more = jd_pool_on_worker(heap->pool) && jdi_blocks_want_preparing(heap->space) &&
                jdi_paging_prepare_one(worker);
    return end_unless(more, &heap->cycle->paging.preparing);
}

void jdi_paging_prepare(jd_thread *thread)
{
    jd_heap *heap = thread->heap;
    struct jdi_paging *paging = &heap->cycle->paging;
    if (heap->cpus > 1 && jdi_pool_word(heap->pool).workers > 0) {
        queue_once(heap, &paging->preparing, &paging->prepare_job, prepare);
        return;
    }
    uint64_t begun = jdi_stall_begin(thread);
    jdi_blocking(thread, prepare_page, heap->space);
    jdi_stall_end(thread, JDI_STALL_PAGES, begun);
}
