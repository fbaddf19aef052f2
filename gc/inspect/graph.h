/* A copy of the graph of reachable objects, for snapshots and root paths. It is gathered in a pause
 * and can be read afterwards, whatever has become of the objects. */
#ifndef JDI_GRAPH_H
#define JDI_GRAPH_H

#include <jackdaw.h>

#include "inspect/intern.h"

/* The first nodes are set aside for the sorts of root. The objects follow, breadth first. */
enum { JDI_GRAPH_SORTS = 16 };

struct jdi_graph_node {
    size_t object, bytes; /* an offset and a size; 0 for a sort of root */
    size_t via;           /* the edge by which the object was found */
    jd_kind kind;
    uint32_t name; /* its number in `names` plus one; 0 if it was given none */
};

enum jdi_graph_link { JDI_LINK_STRONG, JDI_LINK_WEAK, JDI_LINK_EPHEMERON };

/* An ephemeron's value hangs from the ephemeron or from its key, whichever was found later. */
struct jdi_graph_edge {
    const void *slot; /* NULL if it is unknown */
    uint32_t from, to;
    enum jdi_graph_link link;
    uint32_t name; /* of a root, as in a node */
};

/* The arguments of jd_snapshot_names. */
struct jdi_namer {
    const char *(*call)(const void *address, jd_kind kind, void *data); /* or NULL */
    void *data;
};

/* The caller zeroes it, and may set the first three fields. */
struct jdi_graph {
    struct jdi_namer namer;
    const jd_thread *skipped; /* its stacks are not roots */
    const void *sought;       /* the search ends at this object, and `found` is its node */
    uint32_t found;

    bool complete; /* false if the system refused memory, or past 2^32 nodes */
    unsigned sort_count;
    const char *sorts[JDI_GRAPH_SORTS];
    struct jdi_vector nodes, edges; /* the edges are in the order of their `from` */
    struct jdi_interned names;
};

/* In a pause, once every reachable object is marked. */
void jdi_graph_gather(jd_heap *heap, void *graph);
void jdi_graph_free(struct jdi_graph *graph);

/* The path to `found`, as jd_root_path gives it. */
size_t jdi_graph_path(const struct jdi_graph *graph, const jd_heap *heap, jd_path_step *steps,
                      size_t capacity);

static inline struct jdi_graph_node *jdi_graph_node(const struct jdi_graph *graph, size_t number)
{
    return (struct jdi_graph_node *)graph->nodes.items + number;
}

static inline struct jdi_graph_edge *jdi_graph_edge(const struct jdi_graph *graph, size_t number)
{
    return (struct jdi_graph_edge *)graph->edges.items + number;
}

#endif
