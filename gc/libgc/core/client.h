/* What the files behind core.h offer each other, in the collector's terms. */
#ifndef JDI_DROPIN_CLIENT_H
#define JDI_DROPIN_CLIENT_H

#include "collect/client.h"

extern const struct jdi_client gc_client;

void gc_finalizer_table_init(jd_heap *heap);

/* The work that gc_core_offer has been given. */
void gc_offers_forget(void);
bool gc_offers_trace_some(jd_tracer *tracer);

void gc_interrupt_thread(jd_thread *thread);
void gc_hold_threads_for_fork(jd_heap *heap, jd_thread *self);

#endif
