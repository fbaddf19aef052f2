/* The statistics file. */
#ifndef JDI_STATS_H
#define JDI_STATS_H

#include <stdio.h>

#include "observe/observer.h"

/* One JSON object: "mode", the fields of jd_stats, and "per_worker". */
void jdi_stats_write(FILE *file, const char *mode, const struct jdi_observer_config *config);

#endif
