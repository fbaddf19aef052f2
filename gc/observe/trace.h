/* A bounded buffer of events that any thread fills, and their text as Chrome trace-event JSON. */
#ifndef JDI_TRACE_H
#define JDI_TRACE_H

#include <atomic_ops.h>
#include <stdio.h>

#include "observe/observer.h"

enum { JDI_TRACE_EVENTS = 1 << 15 };

/* Types of event, after those of enum jdi_activity. */
enum {
    JDI_TRACE_PAUSE = JDI_ACTIVITIES,
    JDI_TRACE_CYCLE, /* this and the next two lie on a track of their own */
    JDI_TRACE_CYCLE_MARK,
    JDI_TRACE_CYCLE_SWEEP,
    JDI_TRACE_STALL,
    JDI_TRACE_SIZES,
    JDI_TRACE_THREAD
};

struct jdi_trace_event {
    unsigned type;
    int thread; /* set by jdi_trace_add */
    uint64_t start_ns, end_ns;
    const char *cause; /* static text, or NULL */
    union {
        uint64_t values[3];
        char name[16]; /* of JDI_TRACE_THREAD */
    };
};

/* All zero at first. Positions only grow; position p uses slot p % JDI_TRACE_EVENTS. */
struct jdi_trace {
    struct jdi_trace_slot {
        AO_t filled; /* 1 + the position of the event, once that is complete */
        struct jdi_trace_event event;
    } slots[JDI_TRACE_EVENTS];
    AO_t claimed, written, dropped;
};

/* Lock-free and async-signal-safe. Drops and counts the event if the buffer is full. */
void jdi_trace_add(struct jdi_trace *trace, struct jdi_trace_event event);
size_t jdi_trace_backlog(const struct jdi_trace *trace);

/* One thread at a time calls these. A file is a beginning, any number of writes, and an end. Times
 * count from `origin_ns`. */
void jdi_trace_begin(FILE *file);
void jdi_trace_write(struct jdi_trace *trace, FILE *file, uint64_t origin_ns);
void jdi_trace_end(struct jdi_trace *trace, FILE *file, uint64_t origin_ns);

/* Forgets the parent's events, in the child of a fork. */
void jdi_trace_reset(struct jdi_trace *trace);

#endif
