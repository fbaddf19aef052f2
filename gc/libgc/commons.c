/* Small objects for threads that allocate little, in a program that has very many threads,
 * at once or one after another.
 *
 * A thread's own allocation ties up a block for each size until the next pause, and stopping so
 * many threads is too dear to do often. So their first objects after each pause come from shared
 * lists. The lists' cells are young objects that nothing refers to, and a pause just forgets them.
 */
#include "libgc/dropin.h"

#include <string.h>

enum {
    MANY_THREADS = 64,
    FIRST_OBJECTS = 256,
    REFILL_BYTES = 4096,
};

/* A leaf, taken only inside the collector and never across a safepoint. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uintptr_t *lists[2][JD_ABI_RUNS]; /* the second for objects with pointers */

static AO_t departures; /* atomic; of threads, lately */

void gc_commons_count_departure(void)
{
    AO_fetch_and_add1(&departures);
}

static void push(uintptr_t **list, uintptr_t *cell)
{
    pthread_mutex_lock(&lock);
    *cell = ~(uintptr_t)*list; /* hidden from markers */
    *list = cell;
    pthread_mutex_unlock(&lock);
}

static void *pop(uintptr_t **list)
{
    pthread_mutex_lock(&lock);
    uintptr_t *cell = *list;
    if (cell) {
        *list = (uintptr_t *)~*cell;
        *cell = 0;
    }
    pthread_mutex_unlock(&lock);
    return cell;
}

bool gc_commons_serve(struct gc_thread *self, jd_kind kind)
{
    return (kind == JD_DATA || kind == JD_CONSERVATIVE) && self->common_objects < FIRST_OBJECTS &&
           gc_core_thread_count() + AO_load(&departures) >= MANY_THREADS;
}

void *gc_commons_alloc(struct gc_thread *self, jd_kind kind, unsigned size_class)
{
    uintptr_t **list = &lists[kind == JD_CONSERVATIVE][size_class];
    size_t bytes = gc_core_cell_bytes(size_class);
    self->common_objects++;
    void *object = pop(list);
    if (object)
        return object;
    for (size_t left = REFILL_BYTES / bytes;
         (object = jd_abi_alloc(self->thread, kind, bytes)) && --left > 0;)
        push(list, object);
    return object ? object : pop(list);
}

void gc_commons_drop(void)
{
    memset(lists, 0, sizeof lists);
    AO_store(&departures, JDI_MIN(AO_load(&departures) / 2, MANY_THREADS));
    for (struct gc_thread *thread = NULL; (thread = gc_next_thread(thread));)
        thread->common_objects = 0;
}
