/* Memory outside the heap that the program is done with, but a trace function may be reading. */
#ifndef JDI_OUTSIDE_H
#define JDI_OUTSIDE_H

#include "collect/heap.h"

/* For a running thread. Calls release(memory) now, or leaves that to jdi_outside_release. False if
 * the system refuses memory. */
bool jdi_outside_free(jd_thread *thread, void *memory, void (*release)(void *));

/* While no trace function runs. */
void jdi_outside_release(jd_heap *heap);

#endif
