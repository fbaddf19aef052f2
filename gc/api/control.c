/* Steering a heap, and watching it. */
#include "api/watch.h"

#include "api/options.h"
#include "collect/client.h"
#include "collect/cycle.h"
#include "collect/idle.h"
#include "collect/pacer.h"
#include "collect/shortage.h"

void jd_collect(jd_thread *thread)
{
    if (jdi_thread_usable(thread, "jd_collect", true))
        jdi_cycle_await(thread, jdi_cycle_request_shrinking(thread->heap, "requested"));
}

void jd_collect_hint(jd_heap *heap)
{
    if (!jdi_given(heap, "jd_collect_hint", "heap", true))
        return;
    jdi_raise(&heap->cycle->hinted, jdi_cycle_request(heap, "hint"));
    jd_controller_request(heap->controller, JDI_ASK_HEAVY);
}

struct change {
    jd_heap *heap;
    const char *text;
};

/* NULL on failure. */
static void *configure(void *argument)
{
    const struct change *change = argument;
    jd_heap *heap = change->heap;
    pthread_mutex_lock(&heap->world->lock);
    struct jdi_options options = heap->watch->options;
    bool changed = jdi_options_change(&options, change->text, "jd_heap_configure") == 0 &&
                   jdi_heap_change(heap, &options);
    if (changed)
        heap->watch->options = options;
    pthread_mutex_unlock(&heap->world->lock);
    return changed ? heap : NULL;
}

int jd_heap_configure(jd_heap *heap, const char *options)
{
    struct change change = {heap, options};
    if (!jdi_given(heap, "jd_heap_configure", "heap", false))
        return -1;
    return jdi_outside_heaps(configure, &change) ? 0 : -1;
}

void jd_external_add(jd_heap *heap, ptrdiff_t bytes)
{
    if (!jdi_given(heap, "jd_external_add", "heap", true))
        return;
    if (jdi_pacer_add_external(heap, jdi_attachment(heap), bytes) &&
        !heap->client->forbids(heap, true)) {
        jdi_cycle_request(heap, "external memory");
        jd_controller_request(heap->controller, JDI_ASK_HEAVY);
    }
}

void jd_on_exhausted(jd_heap *heap, jd_exhausted_fn *hook, void *data)
{
    if (!jdi_given(heap, "jd_on_exhausted", "heap", true))
        return;
    pthread_mutex_lock(&heap->shortage->lock);
    heap->shortage->exhausted = hook;
    heap->shortage->exhausted_data = data;
    pthread_mutex_unlock(&heap->shortage->lock);
}

struct listening {
    jd_controller *controller;
    unsigned events;
    jd_listener_fn *listener;
    void *data;
    int status;
};

/* Both wait for a listener that is running, which in turn may wait for a pause. */
static void *listen(void *argument)
{
    struct listening *it = argument;
    it->status = jd_controller_listen(it->controller, it->events, it->listener, it->data);
    return NULL;
}

static void *unlisten(void *argument)
{
    struct listening *it = argument;
    it->status = jd_controller_unlisten(it->controller, it->listener, it->data);
    return NULL;
}

int jd_listener_add(jd_heap *heap, unsigned events, jd_listener_fn *listener, void *data)
{
    if (!jdi_given(heap, "jd_listener_add", "heap", false))
        return -1;
    struct listening listening = {heap->controller, events, listener, data, 0};
    jdi_outside_heaps(listen, &listening);
    return listening.status == 0 ? 0 : jdi_error("jd_listener_add: %s", jdi_error_text());
}

int jd_listener_remove(jd_heap *heap, jd_listener_fn *listener, void *data)
{
    if (!jdi_given(heap, "jd_listener_remove", "heap", false))
        return -1;
    struct listening listening = {heap->controller, 0, listener, data, 0};
    jdi_outside_heaps(unlisten, &listening);
    return listening.status == 0 ? 0 : jdi_error("jd_listener_remove: %s", jdi_error_text());
}

void jd_heap_stats(jd_heap *heap, jd_stats *stats, size_t bytes)
{
    jd_stats all = {0};
    if (jdi_given(heap, "jd_heap_stats", "heap", true))
        jdi_heap_stats(heap, &all);
    jdi_copy_sized(stats, bytes, &all, sizeof all);
}

int jd_heap_worker_stats(jd_heap *heap, unsigned worker, jd_worker_stats *stats, size_t bytes)
{
    jd_worker_stats all;
    if (!jdi_given(heap, "jd_heap_worker_stats", "heap", false))
        return -1;
    if (!jdi_heap_worker_stats(heap, worker, &all))
        return jdi_error("jd_heap_worker_stats: the heap has no worker %u.", worker);
    jdi_copy_sized(stats, bytes, &all, sizeof all);
    return 0;
}

uint64_t jd_heap_pauses_within(jd_heap *heap, uint64_t ns)
{
    if (!jdi_given(heap, "jd_heap_pauses_within", "heap", true))
        return 0;
    return jdi_observer_pauses_within(heap->observer, ns);
}
