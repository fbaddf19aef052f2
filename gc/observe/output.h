/* Files that the user asked for, and JSON text in them. */
#ifndef JDI_OUTPUT_H
#define JDI_OUTPUT_H

#include <stdio.h>

/* Opens `path` for writing in the first process, and PATH.PID in its descendants. NULL, with
 * jd_last_error naming `option`, on failure. */
FILE *jdi_output_open(const char *option, const char *path);

/* Writes any bytes as one valid JSON string, quotes included. */
void jdi_json_string(FILE *file, const char *text);

#endif
