/* Root ranges, root callbacks and handles.
 *
 * A handle is a slot of a heap object, and the chunks of such slots hang from one root. So the
 * write barrier does for handles what it does for any slot, and an unchanged one costs a pause
 * nothing. Each thread keeps some free slots at hand, and seldom takes the lock. */
#include "api/api.h"

#include "mutator/roots.h"

enum { CHUNK_SLOTS = JD_SMALL_MAX / sizeof(void *) };

#define FREE_TAG (UINT64_C(0xdead) << 48) /* above every address */

/* A pause takes the lock only when all threads have stopped, so a running thread never waits long.
 */
static struct jdi_roots *lock_roots(jd_heap *heap, const char *call)
{
    if (!jdi_given(heap, call, "heap", false))
        return NULL;
    pthread_mutex_lock(&heap->roots->lock);
    return heap->roots;
}

static int unlock_roots(struct jdi_roots *roots, int status)
{
    pthread_mutex_unlock(&roots->lock);
    return status;
}

int jd_root_add(jd_heap *heap, void *start, size_t bytes)
{
    if (!start || bytes > PTRDIFF_MAX || (uintptr_t)start > UINTPTR_MAX - bytes)
        return jdi_error("jd_root_add: %zu bytes at %p are not a range of memory.", bytes, start);
    struct jdi_roots *roots = lock_roots(heap, "jd_root_add");
    if (!roots)
        return -1;
    if (jdi_roots_find(roots, start))
        return unlock_roots(roots, jdi_error("jd_root_add: a root starts at %p already.", start));
    return unlock_roots(roots, jdi_roots_add(roots, start, bytes)
                                   ? 0
                                   : jdi_error("jd_root_add: the system refused memory."));
}

int jd_root_remove(jd_heap *heap, void *start)
{
    struct jdi_roots *roots = lock_roots(heap, "jd_root_remove");
    if (!roots)
        return -1;
    struct jdi_range *range = jdi_roots_find(roots, start);
    if (range)
        jdi_roots_remove(roots, range);
    return unlock_roots(roots,
                        range ? 0 : jdi_error("jd_root_remove: no root starts at %p.", start));
}

int jd_root_callback_add(jd_heap *heap, jd_roots_fn *callback, void *data)
{
    if (!callback)
        return jdi_error("jd_root_callback_add: the callback is NULL.");
    struct jdi_roots *roots = lock_roots(heap, "jd_root_callback_add");
    if (!roots)
        return -1;
    return unlock_roots(roots, jdi_roots_add_callback(roots, callback, data)
                                   ? 0
                                   : jdi_error("jd_root_callback_add: the system refused memory."));
}

int jd_root_callback_remove(jd_heap *heap, jd_roots_fn *callback, void *data)
{
    struct jdi_roots *roots = lock_roots(heap, "jd_root_callback_remove");
    if (!roots)
        return -1;
    return unlock_roots(roots, jdi_roots_remove_callback(roots, callback, data)
                                   ? 0
                                   : jdi_error("jd_root_callback_remove: there is no callback with "
                                               "that function and data."));
}

/* A free slot holds the next one's address, tagged so that it is ignored. */
static void push_slot(uintptr_t *list, void *slot)
{
    AO_store((AO_t *)slot, *list | FREE_TAG);
    *list = (uintptr_t)slot;
}

static void *pop_slot(uintptr_t *list)
{
    AO_t *slot = (AO_t *)*list;
    *list = AO_load(slot) - FREE_TAG;
    return slot;
}

static void keep_at_most(jd_thread *thread, size_t kept)
{
    struct jdi_roots *roots = lock_roots(thread->heap, "jd_handle_free");
    for (; thread->free_handle_count > kept; thread->free_handle_count--)
        push_slot(&roots->free_handles, pop_slot(&thread->free_handles));
    unlock_roots(roots, 0);
}

void jdi_handles_give_back(jd_thread *thread)
{
    keep_at_most(thread, 0);
}

static bool get_free_slots(jd_thread *thread)
{
    struct jdi_roots *roots = lock_roots(thread->heap, "jd_handle_new");
    for (; roots->free_handles && thread->free_handle_count < CHUNK_SLOTS;
         thread->free_handle_count++)
        push_slot(&thread->free_handles, pop_slot(&roots->free_handles));
    unlock_roots(roots, 0);
    void **chunk = thread->free_handles ? NULL : jd_alloc(thread, JD_REFS, JD_SMALL_MAX);
    if (!chunk)
        return thread->free_handles;
    for (size_t i = CHUNK_SLOTS - 1; i > 0; i--, thread->free_handle_count++)
        push_slot(&thread->free_handles, &chunk[i]);
    lock_roots(thread->heap, "jd_handle_new");
    chunk[0] = roots->handle_chunks;
    roots->handle_chunks = chunk;
    unlock_roots(roots, 0);
    return true;
}

jd_handle *jd_handle_new(jd_thread *thread, void *object)
{
    if (!jdi_thread_usable(thread, "jd_handle_new", false) ||
        (!thread->free_handles && !get_free_slots(thread)))
        return NULL;
    thread->free_handle_count--;
    jd_handle *handle = pop_slot(&thread->free_handles);
    jd_store(thread, handle, object);
    return handle;
}

void *jd_handle_get(jd_thread *thread, const jd_handle *handle)
{
    /* Acquire: pairs with the release in jd_store. */
    return jdi_thread_usable(thread, "jd_handle_get", true) &&
                   jdi_given(handle, "jd_handle_get", "handle", true)
               ? (void *)AO_load_acquire((const AO_t *)handle)
               : NULL;
}

void jd_handle_set(jd_thread *thread, jd_handle *handle, void *object)
{
    if (jdi_thread_usable(thread, "jd_handle_set", true) &&
        jdi_given(handle, "jd_handle_set", "handle", true))
        jd_store(thread, handle, object);
}

void jd_handle_free(jd_thread *thread, jd_handle *handle)
{
    if (!handle || !jdi_thread_usable(thread, "jd_handle_free", true))
        return;
    if ((AO_load((AO_t *)handle) ^ FREE_TAG) >> 48 == 0) {
        jdi_error("jd_handle_free: the handle is free already.");
        jdi_warn("%s", jdi_error_text());
        return;
    }
    push_slot(&thread->free_handles, handle);
    if (++thread->free_handle_count > 2 * (size_t)CHUNK_SLOTS)
        keep_at_most(thread, CHUNK_SLOTS);
}
