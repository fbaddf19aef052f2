/* Heap snapshots and root paths: a pause copies the graph, and the program runs on while the copy
 * is read. */
#include "inspect/snapshot.h"

#include <errno.h>
#include <string.h>

#include "api/watch.h"
#include "collect/pause.h"
#include "observe/output.h"

struct snapshot {
    jd_heap *heap;
    const char *path;
    FILE *file;
    struct jdi_graph graph;
};

void jd_snapshot_names(jd_heap *heap,
                       const char *(*name)(const void *address, jd_kind kind, void *data),
                       void *data)
{
    if (!jdi_given(heap, "jd_snapshot_names", "heap", true))
        return;
    pthread_mutex_lock(&heap->watch->profile.lock);
    heap->watch->namer = (struct jdi_namer){name, data};
    pthread_mutex_unlock(&heap->watch->profile.lock);
}

static struct jdi_graph named_graph(jd_heap *heap)
{
    pthread_mutex_lock(&heap->watch->profile.lock);
    struct jdi_graph graph = {.namer = heap->watch->namer};
    pthread_mutex_unlock(&heap->watch->profile.lock);
    return graph;
}

static struct jdi_pause_request gathering(struct jdi_graph *graph, const char *cause)
{
    return (struct jdi_pause_request){
        .cause = cause, .forced = true, .inspect = jdi_graph_gather, .argument = graph};
}

static int refuse(const char *call)
{
    return jdi_error("%s: the system refused memory for the graph, or it has over 2^32 objects.",
                     call);
}

static void *open_file(void *argument)
{
    struct snapshot *snapshot = argument;
    return snapshot->file = jdi_output_replace("jd_snapshot_write", snapshot->path);
}

/* Frees the graph and closes the file. NULL on failure. */
static void *write_file(void *argument)
{
    struct snapshot *snapshot = argument;
    if (snapshot->graph.complete)
        jdi_snapshot_print(snapshot->file, &snapshot->graph, snapshot->heap);
    jdi_graph_free(&snapshot->graph);
    if (fclose(snapshot->file) != 0)
        jdi_error("jd_snapshot_write: \"%.300s\" is incomplete: %s", snapshot->path,
                  strerror(errno));
    else if (!snapshot->graph.complete)
        refuse("jd_snapshot_write");
    else
        return snapshot;
    return NULL;
}

int jd_snapshot_write(jd_thread *thread, const char *path)
{
    if (!jdi_thread_usable(thread, "jd_snapshot_write", false))
        return -1;
    if (!path)
        return jdi_error("jd_snapshot_write: the path is NULL.");
    struct snapshot snapshot = {thread->heap, path, NULL, named_graph(thread->heap)};
    if (!jd_blocking(thread, open_file, &snapshot))
        return -1;
    jdi_pause(thread, gathering(&snapshot.graph, "snapshot"));
    return jd_blocking(thread, write_file, &snapshot) ? 0 : -1;
}

bool jdi_snapshot_from_outside(jd_heap *heap, FILE *file, const char *path)
{
    struct jdi_graph graph = named_graph(heap);
    struct jdi_pause_request request = gathering(&graph, "snapshot");
    request.patience = JDI_EXIT_PATIENCE;
    bool stopped = jdi_pause_from_outside(heap, request);
    if (graph.complete) {
        jdi_snapshot_print(file, &graph, heap);
    } else {
        if (stopped)
            refuse("snapshot");
        jdi_warn("%s \"%.300s\" is empty.", jdi_error_text(), path);
    }
    jdi_graph_free(&graph);
    return stopped;
}

ptrdiff_t jd_root_path(jd_thread *thread, const void *object, jd_path_step *steps, size_t capacity)
{
    if (!jdi_object_offset(thread, object, "jd_root_path"))
        return -1;
    if (!steps && capacity > 0)
        return jdi_error("jd_root_path: the steps are NULL, but the capacity is %zu.", capacity);
    struct jdi_graph graph = {.skipped = thread, .sought = object};
    jdi_pause(thread, gathering(&graph, "root path"));
    ptrdiff_t length = 0;
    if (!graph.complete)
        length = refuse("jd_root_path");
    else if (graph.found)
        length = (ptrdiff_t)jdi_graph_path(&graph, thread->heap, steps, capacity);
    jdi_graph_free(&graph);
    return length;
}
