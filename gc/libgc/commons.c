/* Cells that any thread may take, until the next pause: large objects that were freed where their
 * blocks could not be, and small objects for threads that allocate little, in a program that has
 * very many threads, at once or one after another.
 *
 * A thread's own allocation ties up a block for each size until the next pause, and stopping so
 * many threads costs too much to do often. So their first objects after each pause come from shared
 * lists. The lists' cells are young objects that nothing refers to, and a pause just forgets them.
 */
#include "libgc/dropin.h"

#include <string.h>

enum {
    MANY_THREADS = 64,
    FIRST_OBJECTS = 256,
    REFILL_BYTES = 4096,
    LARGE_PLACES = 32,
    SLACK_SHARE = 4, /* of a request, that a freed large object may be longer by */
};

/* A leaf, taken only inside the collector and never across a safepoint. */
static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static uintptr_t *lists[2][JD_ABI_RUNS]; /* the second for objects with pointers */
static struct gc_cell large[LARGE_PLACES];
static AO_t large_count; /* atomic */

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

void gc_commons_offer_large(struct gc_cell cell)
{
    pthread_mutex_lock(&lock);
    size_t count = AO_load(&large_count);
    static size_t victim; /* sizes that nobody asks for again must not stay for ever */
    large[count < LARGE_PLACES ? count : victim++ % LARGE_PLACES] = cell;
    AO_store(&large_count, JDI_MIN(count + 1, LARGE_PLACES));
    pthread_mutex_unlock(&lock);
}

void *gc_commons_take_large(jd_kind kind, size_t bytes)
{
    if (AO_load(&large_count) == 0)
        return NULL;
    void *object = NULL;
    pthread_mutex_lock(&lock);
    for (size_t count = AO_load(&large_count), i = count; !object && i-- > 0;) {
        if (large[i].kind != kind || large[i].bytes < bytes ||
            large[i].bytes - bytes > bytes / SLACK_SHARE)
            continue;
        object = large[i].start;
        large[i] = large[count - 1];
        AO_store(&large_count, count - 1);
    }
    pthread_mutex_unlock(&lock);
    return object;
}

void gc_commons_drop(void)
{
    memset(large, 0, sizeof large);
    AO_store(&large_count, 0);
    memset(lists, 0, sizeof lists);
    AO_store(&departures, JDI_MIN(AO_load(&departures) / 2, MANY_THREADS));
    for (struct gc_thread *thread = NULL; (thread = gc_next_thread(thread));)
        thread->common_objects = 0;
}
