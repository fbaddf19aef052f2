/* Heap snapshots and root paths: a pause copies the graph, and the program runs on while the copy
 * is read.
 *
 * A .heapsnapshot file has flat arrays of nodes and edges, whose fields its own header describes.
 * Node 0 is the root, and under it is a node for each sort of root. An object's id is its granule,
 * so it is the same in every snapshot of one heap. A slot's edge is named by its word's index. */
#include "api/api.h"

#include <string.h>
#include <unistd.h>

#include "collect/graph.h"
#include "observe/output.h"

enum { NODE_FIELDS = 7, NODE_OBJECT = 3, NODE_SYNTHETIC = 9 };
enum { EDGE_ELEMENT = 1, EDGE_PROPERTY = 2, EDGE_WEAK = 6 };

/* The table of strings holds these, then the sorts of root, then the kinds. */
static const char *const words[] = {"", "reference", "target", "ephemeron value"};
enum { WORD_EMPTY, WORD_REFERENCE, WORD_TARGET, WORD_VALUE, WORDS };

static const char meta[] =
    "{\"snapshot\":{\"meta\":{\n"
    "\"node_fields\":[\"type\",\"name\",\"id\",\"self_size\",\"edge_count\",\"trace_node_id\","
    "\"detachedness\"],\n"
    "\"node_types\":[[\"hidden\",\"array\",\"string\",\"object\",\"code\",\"closure\",\"regexp\","
    "\"number\",\"native\",\"synthetic\",\"concatenated string\",\"sliced string\",\"symbol\","
    "\"bigint\"],\"string\",\"number\",\"number\",\"number\",\"number\",\"number\"],\n"
    "\"edge_fields\":[\"type\",\"name_or_index\",\"to_node\"],\n"
    "\"edge_types\":[[\"context\",\"element\",\"property\",\"internal\",\"hidden\",\"shortcut\","
    "\"weak\"],\"string_or_number\",\"node\"],\n"
    "\"trace_function_info_fields\":[\"function_id\",\"name\",\"script_name\",\"script_id\","
    "\"line\",\"column\"],\n"
    "\"trace_node_fields\":[\"id\",\"function_info_index\",\"count\",\"size\",\"children\"],\n"
    "\"sample_fields\":[\"timestamp_us\",\"last_assigned_id\"],\n"
    "\"location_fields\":[\"object_index\",\"script_id\",\"line\",\"column\"]},\n";

struct snapshot {
    jd_heap *heap;
    const char *path;
    FILE *file;
    struct jdi_graph graph;
};

/* A node's place in the file, which has the root in front and leaves out the unused sorts. */
static size_t place_of(const struct jdi_graph *graph, size_t node)
{
    return 1 + (node < JDI_GRAPH_SORTS ? node : node - JDI_GRAPH_SORTS + graph->sort_count);
}

/* The sorts are of type "object", since Chrome shows no distances below synthetic nodes. Their ids
 * lie in block 0, where no object does. */
static void write_nodes(FILE *file, const struct jdi_graph *graph)
{
    fprintf(file, "\"nodes\":[%d,%d,1,0,%u,0,0", NODE_SYNTHETIC, WORD_EMPTY, graph->sort_count);
    for (size_t i = 0, end = 0; i < graph->nodes.count; i++) {
        const struct jdi_graph_node *node = jdi_graph_node(graph, i);
        size_t first = end;
        while (end < graph->edges.count && jdi_graph_edge(graph, end)->from == i)
            end++;
        if (node->object || i < graph->sort_count)
            fprintf(file, "\n,%d,%zu,%zu,%zu,%zu,0,0", NODE_OBJECT,
                    WORDS + (node->object ? graph->sort_count + node->kind : i),
                    node->object ? node->object / JDI_GRANULE : 2 + i, node->bytes, end - first);
    }
}

static void write_edge(FILE *file, const char *separator, int type, size_t name, size_t place)
{
    fprintf(file, "%s%d,%zu,%zu\n", separator, type, name, place * NODE_FIELDS);
}

static void write_edges(FILE *file, const struct jdi_graph *graph, uintptr_t heap_start)
{
    fputs("],\n\"edges\":[", file);
    for (unsigned i = 0; i < graph->sort_count; i++)
        write_edge(file, i ? "," : "", EDGE_ELEMENT, i, place_of(graph, i));
    for (size_t i = 0; i < graph->edges.count; i++) {
        const struct jdi_graph_edge *edge = jdi_graph_edge(graph, i);
        const struct jdi_graph_node *from = jdi_graph_node(graph, edge->from);
        size_t offset = (uintptr_t)edge->slot - heap_start - from->object;
        size_t to = place_of(graph, edge->to);
        if (edge->link == JDI_LINK_WEAK)
            write_edge(file, ",", EDGE_WEAK, WORD_TARGET, to);
        else if (edge->link == JDI_LINK_EPHEMERON)
            write_edge(file, ",", EDGE_PROPERTY, WORD_VALUE, to);
        else if (!from->object)
            write_edge(file, ",", EDGE_ELEMENT, i, to);
        else if (offset < from->bytes)
            write_edge(file, ",", EDGE_ELEMENT, offset / sizeof(void *), to);
        else
            write_edge(file, ",", EDGE_PROPERTY, WORD_REFERENCE, to);
    }
}

static void write_strings(FILE *file, const struct jdi_graph *graph, const struct jdi_kinds *kinds)
{
    fputs("\"strings\":[", file);
    for (size_t i = 0; i < WORDS; i++)
        fprintf(file, "%s\"%s\"", i ? ",\n" : "", words[i]);
    for (unsigned i = 0; i < graph->sort_count; i++)
        fprintf(file, ",\n\"(%s)\"", graph->sorts[i]);
    for (jd_kind kind = 0; kind == JD_NO_KIND || jdi_kind_exists(kinds, kind); kind++) {
        fputs(",\n", file);
        jdi_json_string(file, kinds->of[kind].name);
    }
    fputs("]}\n", file);
}

static void write_graph(const struct snapshot *snapshot)
{
    const struct jdi_graph *graph = &snapshot->graph;
    FILE *file = snapshot->file;
    fprintf(file, "%s\"node_count\":%zu,\"edge_count\":%zu,\"trace_function_count\":0},\n", meta,
            place_of(graph, graph->nodes.count), graph->sort_count + graph->edges.count);
    write_nodes(file, graph);
    write_edges(file, graph, snapshot->heap->space.start);
    fputs("],\n\"trace_function_infos\":[],\n\"trace_tree\":[],\n\"samples\":[],\n"
          "\"locations\":[],\n",
          file);
    write_strings(file, graph, &snapshot->heap->space.kinds);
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
        write_graph(snapshot);
    jdi_graph_free(&snapshot->graph);
    if (fclose(snapshot->file) != 0)
        jdi_error("jd_snapshot_write: \"%.300s\" is incomplete: %m", snapshot->path);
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
    struct snapshot snapshot = {.heap = thread->heap, .path = path};
    if (!jd_blocking(thread, open_file, &snapshot))
        return -1;
    jdi_pause(thread, gathering(&snapshot.graph, "snapshot"));
    return jd_blocking(thread, write_file, &snapshot) ? 0 : -1;
}

/* The file stays open, so that no other heap takes its name. */
int jdi_snapshot_prepare(jd_heap *heap)
{
    char path[PATH_MAX];
    jdi_output_anchor(path, heap->options.snapshot);
    if (!*path)
        return 0;
    strcpy(heap->options.snapshot, path);
    heap->snapshot_process = getpid();
    heap->snapshot_file = jdi_output_open("snapshot", path);
    return heap->snapshot_file ? 0 : -1;
}

bool jdi_snapshot_at_end(jd_heap *heap)
{
    struct snapshot snapshot = {heap, heap->options.snapshot, heap->snapshot_file, {0}};
    if (!snapshot.file)
        return true;
    heap->snapshot_file = NULL;
    if (heap->snapshot_process != getpid()) {
        fclose(snapshot.file); /* writes nothing, because an ancestor owns it */
        if (!(snapshot.file = jdi_output_open("snapshot", snapshot.path))) {
            jdi_output_line("%s", jdi_error_text());
            return true;
        }
    }

    struct jdi_pause_request request = gathering(&snapshot.graph, "snapshot");
    request.patience = JDI_EXIT_PATIENCE;
    bool stopped = jdi_pause_from_outside(heap, request);
    if (snapshot.graph.complete) {
        write_graph(&snapshot);
    } else {
        if (stopped)
            refuse("snapshot");
        jdi_output_line("%s \"%.300s\" is empty.", jdi_error_text(), snapshot.path);
    }
    jdi_graph_free(&snapshot.graph);
    jdi_output_close(snapshot.file, "snapshot", snapshot.path);
    return stopped;
}

static const struct jdi_graph_edge *edge_into(const struct jdi_graph *graph, size_t node)
{
    return jdi_graph_edge(graph, jdi_graph_node(graph, node)->via);
}

static size_t fill_path(const struct jdi_space *space, const struct jdi_graph *graph,
                        jd_path_step *steps, size_t capacity)
{
    size_t length = 1, number = graph->found;
    for (size_t at = number; at >= JDI_GRAPH_SORTS; at = edge_into(graph, at)->from)
        length++;
    const void *slot = NULL;
    for (size_t i = length - 1; i > 0; i--) {
        const struct jdi_graph_node *node = jdi_graph_node(graph, number);
        if (i < capacity)
            steps[i] = (jd_path_step){(const void *)(space->start + node->object),
                                      space->kinds.of[node->kind].name, slot};
        slot = edge_into(graph, number)->slot;
        number = edge_into(graph, number)->from;
    }
    if (capacity > 0)
        steps[0] = (jd_path_step){NULL, graph->sorts[number], slot};
    return length;
}

ptrdiff_t jd_root_path(jd_thread *thread, const void *object, jd_path_step *steps, size_t capacity)
{
    if (!jdi_object_offset(thread, object, "jd_root_path"))
        return -1;
    if (!steps && capacity > 0)
        return jdi_error("jd_root_path: the steps are NULL, but the capacity is %zu.", capacity);
    struct jdi_graph graph = {.skipped = thread, .sought = object};
    jdi_pause(thread, gathering(&graph, "root path"));
    ptrdiff_t length = !graph.complete ? refuse("jd_root_path")
                       : graph.found ? (ptrdiff_t)fill_path(thread->space, &graph, steps, capacity)
                                     : 0;
    jdi_graph_free(&graph);
    return length;
}
