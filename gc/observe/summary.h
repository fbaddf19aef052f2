/* The totals behind `jackdaw-run --summary`. They live in memory that the launcher shares with all
 * its descendants, so they are complete however those end. */
#ifndef JDI_SUMMARY_H
#define JDI_SUMMARY_H

#include <atomic_ops.h>

#define JDI_SUMMARY_VARIABLE "JACKDAW_SUMMARY" /* names the launcher's file */
#define JDI_SUMMARY_MAGIC 0x4a4453554d303031u  /* changes with the layout */
#define JDI_SUMMARY_MODES                                                                          \
    {                                                                                              \
        "barrier", "dirty-pages", "stop-the-world"                                                 \
    }

/* Atomic and relaxed: the launcher reads them after it has waited for the program. */
struct jdi_summary {
    AO_t magic, heaps;
    AO_t modes[3]; /* 1 if some heap ran in that one of JDI_SUMMARY_MODES */
    AO_t cycles, pauses, pause_total_ns, pause_max_ns, peak_bytes;
};

/* Counts one more heap. NULL if no launcher asked for a summary. Release it with jdi_unmap. */
struct jdi_summary *jdi_summary_join(void);

void jdi_summary_mode(struct jdi_summary *summary, const char *mode);

#endif
