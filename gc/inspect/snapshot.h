/* The .heapsnapshot format. */
#ifndef JDI_SNAPSHOT_H
#define JDI_SNAPSHOT_H

#include <stdio.h>

#include "inspect/graph.h"

/* The graph is complete. The program may run meanwhile. */
void jdi_snapshot_print(FILE *file, const struct jdi_graph *graph, const jd_heap *heap);

#endif
