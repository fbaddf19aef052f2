/* Copies the graph during a walk. Objects get their numbers in the order of the walk. */
#include "inspect/graph.h"

#include "collect/pause.h"
#include "collect/weak.h"
#include "inspect/walk.h"
#include "mutator/roots.h"
#include "os/table.h"

#define HANDLE_CHUNK UINT32_MAX /* in place of a node's number: its slots are shown as roots */

struct search {
    struct jdi_walk walk; /* first */
    struct jdi_graph *graph;
    uint32_t *numbers; /* for each granule, the node of the object that starts there, or 0 */
    uint32_t holder;   /* the node that is being scanned */

    /* Ephemerons whose key has not been found: from the key's offset to a list in `waiters`. */
    struct jdi_table waiting;
    struct jdi_vector waiters;
};

struct waiter {
    const jd_ephemeron *ephemeron;
    size_t next; /* a place in `waiters` plus one; 0 ends the list */
};

static uint32_t *number_of(const struct search *search, uintptr_t object)
{
    return &search->numbers[(object - search->walk.tracer.space->start) / JDI_GRANULE];
}

static void *append(struct jdi_graph *graph, struct jdi_vector *vector, size_t item_bytes)
{
    void *item = graph->complete ? jdi_vector_add(vector, item_bytes) : NULL;
    graph->complete = item && graph->nodes.count < HANDLE_CHUNK;
    return item;
}

static uint32_t current_holder(struct search *search)
{
    struct jdi_graph *graph = search->graph;
    const char *root = search->walk.tracer.root;
    if (!root)
        return search->holder;
    if (graph->sort_count == 0 || graph->sorts[graph->sort_count - 1] != root) {
        JDI_CHECK(graph->sort_count < JDI_GRAPH_SORTS);
        graph->sorts[graph->sort_count++] = root;
    }
    return graph->sort_count - 1;
}

static uint32_t given_name(struct jdi_graph *graph, const void *address, jd_kind kind)
{
    const char *name =
        graph->namer.call ? graph->namer.call(address, kind, graph->namer.data) : NULL;
    size_t number;
    if (!name)
        return 0;
    if (jdi_intern_name(&graph->names, name, &number))
        return (uint32_t)number + 1;
    graph->complete = false;
    return 0;
}

/* A weak edge leads nowhere until resolve_weak_edges. */
static void add_edge(struct search *search, const void *slot, uintptr_t address,
                     enum jdi_graph_link link)
{
    struct jdi_graph *graph = search->graph;
    const struct jdi_space *space = search->walk.tracer.space;
    size_t object = jdi_space_find(space, address);
    uint32_t *number = number_of(search, space->start + object);
    if (!jdi_walk_is_kept(&search->walk, object) || *number == HANDLE_CHUNK)
        return;

    struct jdi_graph_node *node;
    if (link != JDI_LINK_WEAK && jdi_walk_add(&search->walk, object) &&
        (node = append(graph, &graph->nodes, sizeof *node))) {
        jdi_block block = jdi_block_at(space, object);
        *node = (struct jdi_graph_node){
            object, jdi_cell_bytes(space, block), graph->edges.count, block.kind,
            given_name(graph, (const void *)(space->start + object), block.kind)};
        *number = (uint32_t)graph->nodes.count - 1;
        if (space->start + object == (uintptr_t)graph->sought)
            graph->found = *number;
    }
    struct jdi_graph_edge *edge = append(graph, &graph->edges, sizeof *edge);
    if (!edge)
        return;
    *edge = (struct jdi_graph_edge){slot, current_holder(search), *number, link, 0};
    if (slot && edge->from < JDI_GRAPH_SORTS)
        edge->name = given_name(graph, slot, JD_NO_KIND);
}

static void add_value(struct search *search, const jd_ephemeron *ephemeron)
{
    add_edge(search, &ephemeron->value, AO_load(&ephemeron->value), JDI_LINK_EPHEMERON);
}

static void meet_ephemeron(struct search *search, const jd_ephemeron *ephemeron)
{
    uintptr_t key = AO_load(&ephemeron->weak.key);
    if (!key)
        return;
    add_edge(search, &ephemeron->weak.key, key, JDI_LINK_WEAK);
    uint32_t key_node = *number_of(search, key);
    if (key_node && key_node <= search->holder) {
        add_value(search, ephemeron);
        return;
    }
    struct jdi_pair *list = jdi_table_add(&search->waiting, key - search->walk.tracer.space->start);
    search->graph->complete &= list != NULL;
    struct waiter *waiter = append(search->graph, &search->waiters, sizeof *waiter);
    if (list && waiter) {
        *waiter = (struct waiter){ephemeron, list->value};
        list->value = search->waiters.count;
    }
}

static void visit(jd_tracer *tracer, const void *slot, uintptr_t address, enum jdi_edge edge)
{
    add_edge((struct search *)tracer, slot, address,
             edge == JDI_WEAK_EDGE ? JDI_LINK_WEAK : JDI_LINK_STRONG);
}

static void scan_holder(struct search *search)
{
    struct jdi_graph_node node = *jdi_graph_node(search->graph, search->holder);
    if (node.kind == JDI_EPHEMERON)
        meet_ephemeron(search,
                       (const jd_ephemeron *)(search->walk.tracer.space->start + node.object));
    else
        jdi_scan_object(&search->walk.tracer, node.object);

    const struct jdi_pair *list = jdi_table_find(&search->waiting, node.object);
    const struct waiter *waiters = search->waiters.items;
    for (size_t next = list ? list->value : 0; next; next = waiters[next - 1].next)
        add_value(search, waiters[next - 1].ephemeron);
}

/* A chunk of handles starts with the address of the next. */
static void walk_roots(struct search *search)
{
    jd_tracer *tracer = &search->walk.tracer;
    for (void **chunk = tracer->heap->roots->handle_chunks; chunk; chunk = *chunk)
        *number_of(search, (uintptr_t)chunk) = HANDLE_CHUNK;
    jdi_walk_roots(tracer->heap, tracer, search->graph->skipped);
    tracer->root = "handles";
    for (void **chunk = tracer->heap->roots->handle_chunks; chunk; chunk = *chunk)
        jdi_scan_object(tracer, (uintptr_t)chunk - tracer->space->start);
    tracer->root = NULL;
}

/* Drops those whose target nothing else reaches, which moves the edges that follow. */
static void resolve_weak_edges(const struct search *search)
{
    struct jdi_graph *graph = search->graph;
    size_t kept = 0;
    for (size_t i = 0; i < graph->edges.count; i++) {
        struct jdi_graph_edge edge = *jdi_graph_edge(graph, i);
        if (edge.link == JDI_LINK_WEAK)
            edge.to = *number_of(search, AO_load((const AO_t *)edge.slot));
        else if (jdi_graph_node(graph, edge.to)->via == i)
            jdi_graph_node(graph, edge.to)->via = kept;
        if (edge.to)
            *jdi_graph_edge(graph, kept++) = edge;
    }
    graph->edges.count = kept;
}

void jdi_graph_gather(jd_heap *heap, void *argument)
{
    struct jdi_graph *graph = argument;
    size_t numbers_bytes = (jdi_space_frontier(heap->space) / JDI_GRANULE + 1) * sizeof(uint32_t);
    struct search search = {.graph = graph, .numbers = jdi_map(numbers_bytes)};
    graph->complete =
        jdi_walk_begin(&search.walk, heap, heap->pause->marked, visit) && search.numbers;
    for (unsigned i = 0; i < JDI_GRAPH_SORTS; i++)
        append(graph, &graph->nodes, sizeof(struct jdi_graph_node)); /* fresh memory is zero */
    if (graph->complete)
        walk_roots(&search);
    while (graph->complete && !graph->found && jdi_walk_next(&search.walk)) {
        search.holder = *number_of(&search, heap->space->start + search.walk.holder);
        scan_holder(&search);
    }
    graph->complete &= search.walk.complete;
    if (graph->complete)
        resolve_weak_edges(&search);

    jdi_walk_end(&search.walk);
    jdi_unmap(search.numbers, numbers_bytes);
    jdi_table_free(&search.waiting);
    jdi_vector_free(&search.waiters);
}

void jdi_graph_free(struct jdi_graph *graph)
{
    jdi_vector_free(&graph->nodes);
    jdi_vector_free(&graph->edges);
    jdi_interned_free(&graph->names);
}

static const struct jdi_graph_edge *edge_into(const struct jdi_graph *graph, size_t node)
{
    return jdi_graph_edge(graph, jdi_graph_node(graph, node)->via);
}

size_t jdi_graph_path(const struct jdi_graph *graph, const jd_heap *heap, jd_path_step *steps,
                      size_t capacity)
{
    const struct jdi_space *space = heap->space;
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
