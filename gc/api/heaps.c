/* Creating and destroying heaps, and the process's list of them, which fork and exit go through. */
#include "api/api.h"

#include <setjmp.h>
#include <stdio.h>
#include <stdlib.h>

#include "api/options.h"
#include "api/watch.h"
#include "collect/client.h"
#include "inspect/describe.h"
#include "inspect/verify.h"
#include "observe/output.h"
#include "os/process.h"
#include "os/sanitizer.h"

#define DESCRIBE_PATIENCE (100 * JDI_MILLISECOND)

enum { DESCRIPTION_BYTES = 256 };

/* Taken before any heap's lock, and only by threads that are not running in a heap. */
static pthread_mutex_t list_lock = PTHREAD_MUTEX_INITIALIZER;
static struct jdi_table heaps; /* their addresses are the keys */

/* With the lock. The heap that follows `heap` (NULL: the first); NULL after the last. */
static jd_heap *next_heap(const jd_heap *heap)
{
    size_t place = heap ? (size_t)(jdi_table_find(&heaps, (uintptr_t)heap) - heaps.places) + 1 : 0;
    while (place < heaps.capacity && !heaps.places[place].key)
        place++;
    return place < heaps.capacity ? (jd_heap *)heaps.places[place].key : NULL;
}

static void *lock_worlds(void *unused)
{
    pthread_mutex_lock(&list_lock);
    for (jd_heap *heap = next_heap(NULL); heap; heap = next_heap(heap))
        pthread_mutex_lock(&heap->world->lock);
    return unused;
}

static void before_fork(void)
{
    jdi_outside_heaps(lock_worlds, NULL);
    for (jd_heap *heap = next_heap(NULL); heap; heap = next_heap(heap))
        jdi_heap_stop_for_fork(heap, jdi_attachment(heap));
    for (jd_heap *heap = next_heap(NULL); heap; heap = next_heap(heap)) {
        jdi_heap_lock_for_fork(heap);
        pthread_mutex_lock(&heap->watch->profile.lock);
    }
}

static void after_fork(bool in_child)
{
    for (jd_heap *heap = next_heap(NULL); heap; heap = next_heap(heap)) {
        pthread_mutex_unlock(&heap->watch->profile.lock);
        if (in_child)
            jdi_heap_resume_in_child(heap, jdi_attachment(heap));
        else
            jdi_heap_resume_in_parent(heap);
        pthread_mutex_unlock(&heap->world->lock);
    }
    pthread_mutex_unlock(&list_lock);
}

static void after_fork_in_parent(void)
{
    after_fork(false);
}

static void after_fork_in_child(void)
{
    after_fork(true);
}

/* LeakSanitizer does not look into mapped memory, and would report all that a live heap holds. It
 * may check before our destructor runs, so this is an exit handler. */
static void show_to_leak_checker(void)
{
    if (pthread_mutex_trylock(&list_lock) != 0)
        return;
    for (jd_heap *heap = next_heap(NULL); heap; heap = next_heap(heap)) {
        __lsan_register_root_region(heap, (size_t)((char *)(heap->space + 1) - (char *)heap));
        __lsan_register_root_region(heap->observer, jdi_page_bytes()); /* its paths come first */
        __lsan_register_root_region((void *)heap->space->start, jdi_space_frontier(heap->space));
        pthread_mutex_lock(&heap->fibers->lock);
        __lsan_register_root_region(heap->fibers->all.items, heap->fibers->all.mapped_bytes);
        pthread_mutex_unlock(&heap->fibers->lock);
    }
    pthread_mutex_unlock(&list_lock);
}

static bool first_handlers_set;
static void at_exit(void);

static void set_first_handlers(void)
{
    /* A replacement for malloc sets handlers at its first use. They must come before ours, or a
     * thread would wait in malloc while we wait for it to stop. */
    void *volatile first_use = malloc(1);
    free(first_use);
    first_handlers_set =
        jdi_on_fork(before_fork, after_fork_in_parent, after_fork_in_child) && jdi_at_exit(at_exit);
}

/* Handlers that were set later run earlier before a fork, and later after it. So ours are set at
 * load time, and the program's may allocate, or wait for threads that do. */
__attribute__((constructor(101))) static void set_first_handlers_once(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, set_first_handlers);
}

/* One fork at a time gets as far as the handlers that the program set before its first heap. These
 * may take a plain lock, and a second thread that waited for it would never reach a safepoint. */
static pthread_mutex_t fork_turn = PTHREAD_MUTEX_INITIALIZER;

static void *lock_turn(void *unused)
{
    pthread_mutex_lock(&fork_turn);
    return unused;
}

static void await_turn(void)
{
    jdi_outside_heaps(lock_turn, NULL);
}

static void end_turn(void)
{
    pthread_mutex_unlock(&fork_turn);
}

static void *enter_list(void *heap)
{
    static bool later_handlers_set;
    set_first_handlers_once(); /* for a heap that an earlier constructor makes */
    pthread_mutex_lock(&list_lock);
    if (!later_handlers_set)
        later_handlers_set = jdi_threads_init() &&
                             (!__lsan_register_root_region || atexit(show_to_leak_checker) == 0) &&
                             jdi_on_fork(await_turn, end_turn, end_turn);
    bool entered =
        first_handlers_set && later_handlers_set && jdi_table_add(&heaps, (uintptr_t)heap);
    pthread_mutex_unlock(&list_lock);
    return entered ? heap : NULL;
}

static void free_heap(jd_heap *heap)
{
    struct jdi_options options = heap->options;
    struct jdi_watch *watch = heap->watch;
    jdi_heap_free(heap);
    jdi_watch_close(watch);
    jdi_options_free(&options);
}

/* So that a mistake in one name does not cost what the other files hold. */
static bool outputs_can_open(const struct jdi_options *options)
{
    return jdi_output_check("trace", options->trace) && jdi_output_check("stats", options->stats) &&
           jdi_output_check("snapshot", options->snapshot) &&
           jdi_output_check("profile", options->profile);
}

jd_heap *jdi_heap_open(struct jdi_options *options, const struct jdi_client *client)
{
    jd_heap *heap = NULL;
    if (jdi_options_parse(options, jdi_getenv("JACKDAW_OPTIONS"), "JACKDAW_OPTIONS") == 0 &&
        outputs_can_open(options))
        heap = jdi_heap_new(options, client);
    if (!heap) {
        jdi_options_free(options);
        return NULL;
    }
    heap->verify = heap->options.verify ? jdi_verify : NULL;
    heap->verify_barrier = heap->options.verify ? jdi_verify_barrier : NULL;
    if (jdi_watch_open(heap)) {
        if (jdi_outside_heaps(enter_list, heap))
            return heap;
        jdi_error("jd_heap_create: the system refused memory for the fork and exit handlers.");
    }
    free_heap(heap);
    return NULL;
}

jd_heap *jd_abi_create(const char *text, unsigned abi)
{
    if (abi != JD_ABI) {
        jdi_error("jd_heap_create: the program was built with a <jackdaw.h> of ABI %u, but this "
                  "library (%s) has ABI %u.",
                  abi, jd_version(), JD_ABI);
        return NULL;
    }
    struct jdi_options options;
    jdi_options_default(&options);
    if (jdi_options_parse(&options, text, "jd_heap_create") == 0)
        return jdi_heap_open(&options, &jdi_native_client);
    jdi_options_free(&options);
    return NULL;
}

bool jdi_heap_exists(const jd_heap *heap)
{
    pthread_mutex_lock(&list_lock);
    bool exists = jdi_table_find(&heaps, (uintptr_t)heap);
    pthread_mutex_unlock(&list_lock);
    return exists;
}

void *jdi_find_record(void *thread)
{
    jd_thread *found = NULL;
    pthread_mutex_lock(&list_lock);
    for (jd_heap *heap = next_heap(NULL); heap && !found; heap = next_heap(heap)) {
        pthread_mutex_lock(&heap->world->lock);
        for (found = heap->world->threads; found && found != thread;)
            found = found->next;
        pthread_mutex_unlock(&heap->world->lock);
    }
    pthread_mutex_unlock(&list_lock);
    return found;
}

static void *close_heap(void *argument)
{
    jd_heap *heap = argument;
    jdi_detach_abandoned();
    pthread_mutex_lock(&list_lock);
    struct jdi_pair *entry = jdi_table_find(&heaps, (uintptr_t)heap);
    size_t attached = entry ? AO_load(&heap->world->thread_count) - 1 : 0; /* and the controller */
    bool closes = entry && attached == 0;
    if (closes)
        jdi_table_remove(&heaps, entry);
    if (heaps.count == 0)
        jdi_table_free(&heaps);
    pthread_mutex_unlock(&list_lock);

    if (closes) {
        pthread_mutex_lock(&heap->world->lock); /* the last thread to detach may have it still */
        pthread_mutex_unlock(&heap->world->lock);
        jdi_watch_finish(heap);
        free_heap(heap);
        return NULL;
    }
    if (attached)
        jdi_error("jd_heap_destroy: the heap is in use: %zu attached thread%s must detach first.",
                  attached, attached == 1 ? "" : "s");
    else
        jdi_error("jd_heap_destroy: %p is not a heap, or was destroyed already.", argument);
    jdi_warn("%s", jdi_error_text());
    return NULL;
}

void jd_heap_destroy(jd_heap *heap)
{
    if (heap && !jdi_others_were_killed())
        jdi_outside_heaps(close_heap, heap);
}

static bool pauses_end(jd_heap *heap)
{
    return jdi_mutex_lock_within(&heap->world->lock, JDI_EXIT_PATIENCE) &&
           pthread_mutex_unlock(&heap->world->lock) == 0;
}

/* If a thread never stops, a pause never ends. The caller then stays blocked, or it would wait. */
static void *finish_files(void *stay_blocked)
{
    bool stuck = false;
    pthread_mutex_lock(&list_lock);
    for (jd_heap *heap = next_heap(NULL); heap; heap = next_heap(heap)) {
        stuck |= !jdi_watch_finish(heap);
        jdi_observer_finish(heap->observer);
        stuck = stuck || (jdi_attachment(heap) && !pauses_end(heap));
    }
    pthread_mutex_unlock(&list_lock);
    if (stuck)
        longjmp(*(jmp_buf *)stay_blocked, 1);
    return NULL;
}

/* The heaps stay usable: other threads, and later destructors, may still be running. */
static void at_exit(void)
{
    jmp_buf stay_blocked;
    if (!setjmp(stay_blocked))
        jdi_outside_heaps(finish_files, &stay_blocked);
}

/* A debugger may have stopped the holder of the lock, and the caller may be running in a heap. */
const char *jd_describe(const void *address)
{
    static _Thread_local char text[DESCRIPTION_BYTES];
    if (!jdi_mutex_lock_within(&list_lock, DESCRIBE_PATIENCE))
        return "another thread has locked the list of heaps";
    jd_heap *heap = next_heap(NULL);
    while (heap && !jdi_space_contains(heap->space, (uintptr_t)address))
        heap = next_heap(heap);
    if (heap)
        jdi_describe(heap, address, text, sizeof text);
    else
        snprintf(text, sizeof text, "%p is in no heap", address);
    pthread_mutex_unlock(&list_lock);
    return text;
}

const char *jd_last_error(void)
{
    return jdi_error_text();
}

const char *jd_version(void)
{
    return PACKAGE_VERSION;
}
