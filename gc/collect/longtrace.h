/* Trace functions that run long, which cannot be cut into slices of marking.
 *
 * A worker overruns its slice for one, so parking does not wait for it. Instead a pause halts it
 * within one of the function's calls to the tracer. The function may be reading a young object that
 * the program has dropped since, so the worker's stack is a root of that pause.
 *
 * A thread of the program leaves such objects to the workers. */
#ifndef JDI_LONGTRACE_H
#define JDI_LONGTRACE_H

#include "collect/mark.h"
#include "mutator/stacks.h"

enum { JDI_MOST_AVOIDED = 4, JDI_KNOWN_LONG = 31 };

/* A slice of marking beside the program. It lies on the stack of the thread that does it. */
struct jdi_slice {
    jd_worker *worker; /* NULL on a thread of the program */
    char *stack_base;  /* all that the slice has on the stack lies below */
    size_t avoided[JDI_MOST_AVOIDED], avoided_count;

    bool overruns; /* then it has the next two */
    struct jdi_stacks stacks;
    struct jdi_slice *next;
};

struct jdi_long_traces {
    pthread_mutex_t lock; /* a leaf; guards the next group */
    pthread_cond_t changed;
    struct jdi_slice *slices; /* that overrun */
    size_t count, halted, resumptions;
    AO_t halting; /* may be read without the lock */

    AO_t known[JDI_KNOWN_LONG]; /* atomic; some objects whose trace function ran long */
    AO_t futile_slices;         /* atomic; that found nothing but what they had to avoid */
};

/* Calls the trace function of the object's kind, or leaves that to a worker. */
void jdi_long_trace_call(jd_tracer *tracer, const struct jdi_kind *kind, size_t object,
                         size_t bytes);

/* For a tracer whose `calls` have reached `next_check`. */
void jdi_long_trace_check(jd_tracer *tracer);

void jdi_long_trace_end_slice(jd_tracer *tracer);

/* For a pause's leader, while the workers are parked. */
void jdi_long_traces_halt(struct jdi_long_traces *traces);
void jdi_long_traces_trace_stacks(const struct jdi_long_traces *traces, jd_tracer *tracer);
void jdi_long_traces_resume(struct jdi_long_traces *traces);

#endif
