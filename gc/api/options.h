/* Options as text. */
#ifndef JDI_API_OPTIONS_H
#define JDI_API_OPTIONS_H

#include <stdio.h>

#include "collect/options.h"

void jdi_options_default(struct jdi_options *options);

/* Frees the file names that lists have set, once no copy of the options is in use. */
void jdi_options_free(struct jdi_options *options);

/* Applies a list such as "workers=2,max-heap=1G" (or NULL). On failure returns -1 with a sentence
 * in jd_last_error that begins with `source`, such as "JACKDAW_OPTIONS"; the items before the bad
 * one have been applied. `options` may be all zero in place of the defaults; its files are then
 * off. */
int jdi_options_apply(struct jdi_options *options, const char *text, const char *source);

/* The same, and prints the descriptions if the list asks for help. */
int jdi_options_parse(struct jdi_options *options, const char *text, const char *source);

/* As jdi_options_apply, for a heap that runs: it refuses the options that cannot change then. */
int jdi_options_change(struct jdi_options *options, const char *text, const char *source);

struct jdi_option_text {
    const char *key, *accepts, *preset, *meaning;
};

/* The description of each option in turn; NULL past the last. */
const struct jdi_option_text *jdi_option_describe(size_t index);

/* All the descriptions, laid out for a terminal. */
void jdi_options_print(FILE *file);

#endif
