/* Options as text. */
#ifndef JDI_API_OPTIONS_H
#define JDI_API_OPTIONS_H

#include "collect/options.h"

void jdi_options_default(struct jdi_options *options);

/* Applies a list such as "workers=2,max-heap=1G" (or NULL). On failure returns -1 with a sentence
 * in jd_last_error that begins with `source`, such as "JACKDAW_OPTIONS". */
int jdi_options_parse(struct jdi_options *options, const char *text, const char *source);

#endif
