/* A runtime with a heap of its own marks it in parallel, through <jackdaw/workers.h> alone.
 *
 *   cc mark.c $(pkg-config --cflags --libs jackdaw) && ./a.out */
#include <jackdaw/workers.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>

enum { CELLS = 1 << 20, WORKERS = 3 };

struct cell {
    struct cell *fields[2];
    atomic_bool marked;
};

static struct cell heap[CELLS];

static void fail(const char *why)
{
    fprintf(stderr, "mark: %s\n", why);
    exit(EXIT_FAILURE);
}

/* Even cells form a tree whose leaves point back into it. Odd cells are garbage: they refer to
 * other cells, but no even cell refers to them. */
static void build_heap(void)
{
    for (size_t i = 0; i < CELLS; i++) {
        for (size_t field = 0; field < 2; field++) {
            size_t child = 2 * (i + field + 1) % CELLS;
            heap[i].fields[field] = &heap[child + i % 2];
        }
    }
}

/* The one function that the pool needs. Many threads run it at once, each with its own stack; the
 * pool moves entries between the stacks, so that no thread stays idle. */
static void drain(jd_worker *worker, jd_gray *gray, size_t limit)
{
    size_t *scanned = jd_worker_data(worker);
    for (uintptr_t entry; limit > 0 && jd_gray_pop(gray, &entry); limit--) {
        struct cell *cell = (struct cell *)entry;
        for (size_t field = 0; field < 2; field++) {
            struct cell *child = cell->fields[field];
            if (!atomic_exchange(&child->marked, true) && !jd_gray_push(gray, (uintptr_t)child))
                fail("no memory for the gray stack");
        }
        ++*scanned;
    }
}

/* jd_pool_reset calls this with each thread's data in turn. */
static void add_to_total(jd_worker *worker)
{
    size_t *scanned = jd_worker_data(worker), *total = jd_worker_context(worker);
    *total += *scanned;
    *scanned = 0;
}

/* As a barrier job, it starts only when marking is complete. A real sweep would go here, and
 * return JD_JOB_AGAIN after each short slice. */
static int check_marks(jd_job *job, jd_worker *worker)
{
    (void)job, (void)worker;
    for (size_t i = 0; i < CELLS; i++)
        if (heap[i].marked != (i % 2 == 0))
            return -1;
    return JD_JOB_DONE;
}

int main(void)
{
    size_t total = 0;
    jd_pool_config config = {
        .workers = WORKERS,
        .drain = drain,
        .data_bytes = sizeof(size_t),
        .reset = add_to_total,
        .context = &total,
    };
    jd_pool *pool = jd_pool_create(&config, sizeof config);
    if (!pool)
        fail(jd_last_error());

    build_heap();
    heap[0].marked = true;
    uintptr_t root = (uintptr_t)&heap[0];
    if (jd_pool_push(pool, &root, 1) != 0)
        fail(jd_last_error());
    jd_job check = {.run = check_marks, .barrier = true};
    jd_pool_enqueue(pool, &check, 1);

    while (jd_pool_assist(pool)) /* this thread may help, or go on with the program */
        continue;
    if (jd_pool_join(pool) != 0)
        fail("the marked cells are not the reachable ones");
    jd_pool_reset(pool);
    if (total != CELLS / 2)
        fail("a cell was scanned twice");

    printf("marked %zu of %d cells\n", total, CELLS);
    jd_pool_destroy(pool);
    return EXIT_SUCCESS;
}
