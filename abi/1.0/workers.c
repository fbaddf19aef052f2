/* Uses the inline gray stacks of release 1.0, and its structures for pools and jobs. */
#include <jackdaw/workers.h>
#include <stdatomic.h>

#include "require.h"

enum { ENTRIES = 100000, SLICES = 3 };

static atomic_int visits[ENTRIES];

/* Entry 0 pushes all the others, which makes its stack grow and shrink. */
static void drain(jd_worker *worker, jd_gray *gray, size_t limit)
{
    REQUIRE(jd_worker_context(worker) == visits);
    for (uintptr_t entry; limit > 0 && jd_gray_pop(gray, &entry); limit--) {
        visits[entry]++;
        for (uintptr_t child = 1; entry == 0 && child < ENTRIES; child++)
            REQUIRE(jd_gray_push(gray, child));
    }
}

static int seed(jd_job *job, jd_worker *worker)
{
    int *slices = job->data;
    if (++*slices < SLICES)
        return JD_JOB_AGAIN;
    return jd_gray_push(jd_worker_gray(worker), 0) ? JD_JOB_DONE : -1;
}

static int audit(jd_job *job, jd_worker *worker)
{
    (void)worker;
    for (size_t i = 0; i < ENTRIES; i++)
        *(int *)job->data += visits[i] == 1;
    return JD_JOB_DONE;
}

int main(void)
{
    jd_pool_config config = {.workers = 3, .drain = drain, .context = visits};
    jd_pool *pool = jd_pool_create(&config, sizeof config);
    REQUIRE(pool);
    int slices = 0, visited_once = 0;
    jd_job jobs[] = {{.run = seed, .data = &slices},
                     {.run = audit, .data = &visited_once, .barrier = true}};
    jd_pool_enqueue(pool, jobs, 2);
    REQUIRE(jd_pool_join(pool) == 0);
    REQUIRE(slices == SLICES && visited_once == ENTRIES);
    jd_pool_destroy(pool);
    return 0;
}
