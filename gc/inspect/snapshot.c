/* A graph as text for Chrome's developer tools.
 *
 * A .heapsnapshot file has flat arrays of nodes and edges, whose fields its own header describes.
 * Node 0 is the root, and under it is a node for each sort of root. An object's id is its granule,
 * so it is the same in every snapshot of one heap. A slot's edge is named by its word's index. */
#include "inspect/snapshot.h"

#include "collect/heap.h"
#include "heap/space.h"
#include "observe/output.h"

enum { NODE_FIELDS = 7, NODE_OBJECT = 3, NODE_SYNTHETIC = 9 };
enum { EDGE_ELEMENT = 1, EDGE_PROPERTY = 2, EDGE_WEAK = 6 };

/* The table of strings holds these, the sorts of root, the program's own names, and the kinds. */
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

static size_t given_string(const struct jdi_graph *graph, uint32_t name)
{
    return WORDS + graph->sort_count + (size_t)name - 1;
}

static size_t node_string(const struct jdi_graph *graph, size_t number)
{
    const struct jdi_graph_node *node = jdi_graph_node(graph, number);
    if (!node->object)
        return WORDS + number;
    if (node->name)
        return given_string(graph, node->name);
    return WORDS + graph->sort_count + jdi_interned_count(&graph->names) + node->kind;
}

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
            fprintf(file, "\n,%d,%zu,%zu,%zu,%zu,0,0", NODE_OBJECT, node_string(graph, i),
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
        else if (edge->name)
            write_edge(file, ",", EDGE_PROPERTY, given_string(graph, edge->name), to);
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
    for (size_t i = 0; i < jdi_interned_count(&graph->names); i++) {
        fputs(",\n", file);
        jdi_json_string(file, jdi_interned_at(&graph->names, i));
    }
    for (jd_kind kind = 0; kind == JD_NO_KIND || jdi_kind_exists(kinds, kind); kind++) {
        fputs(",\n", file);
        jdi_json_string(file, kinds->of[kind].name);
    }
    fputs("]}\n", file);
}

void jdi_snapshot_print(FILE *file, const struct jdi_graph *graph, const jd_heap *heap)
{
    fprintf(file, "%s\"node_count\":%zu,\"edge_count\":%zu,\"trace_function_count\":0},\n", meta,
            place_of(graph, graph->nodes.count), graph->sort_count + graph->edges.count);
    write_nodes(file, graph);
    write_edges(file, graph, heap->space->start);
    fputs("],\n\"trace_function_infos\":[],\n\"trace_tree\":[],\n\"samples\":[],\n"
          "\"locations\":[],\n",
          file);
    write_strings(file, graph, &heap->space->kinds);
}
