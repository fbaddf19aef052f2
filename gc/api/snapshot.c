/* The `snapshot` option. */
#include "api/api.h"

int jdi_snapshot_prepare(jd_heap *heap)
{
    return heap->options.snapshot[0] ? jdi_error("snapshot: this build cannot write one.") : 0;
}

void jdi_snapshot_at_end(jd_heap *heap)
{
    (void)heap;
}
