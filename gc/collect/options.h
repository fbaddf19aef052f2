/* What a heap is told at creation. gc/api/options.c fills it in from text. */
#ifndef JDI_OPTIONS_H
#define JDI_OPTIONS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define JDI_WORKERS_AUTO (-1)
#define JDI_HEAP_MIN ((size_t)1 << 20) /* the range of max-heap */
#define JDI_HEAP_MAX ((size_t)1 << 40)

struct jdi_options {
    int workers;            /* 0 to 255, or JDI_WORKERS_AUTO: one less than the CPUs */
    size_t max_heap;        /* bytes; 0: follow the machine's and the cgroup's memory */
    size_t min_heap;        /* bytes of old objects below which no cycle starts by itself */
    uint64_t pause_goal_ns; /* what a minor pause aims to stay under */
    size_t profile_every;   /* bytes between two samples, on average */
    size_t stress_every;    /* allocations of a thread between two pauses; 0: off */
    bool auto_collect, verify, stress, log;
    bool dirty_pages; /* libgc.so.1 may ask the kernel which pages were written */
    bool help;        /* the latest list asked for the descriptions, and the parser printed them */
    /* auto: only for memory that is being filled densely, in heaps past a few MiB */
    enum { JDI_HUGE_AUTO, JDI_HUGE_ON, JDI_HUGE_OFF } huge_pages;

    /* Each is "" when off. A copy of the options shares them; see jdi_options_free. */
    const char *trace, *stats, *snapshot, *profile;
    const char *cgroup; /* where the cgroups are mounted */
    struct jdi_kept_text *kept;
};

#endif
