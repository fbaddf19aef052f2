/* Copies jackdaw-options.7 from standard input to standard output, and writes the part between its
 * two marks anew from the library's table of options. */
#include <stdlib.h>
#include <string.h>

#include "api/options.h"

#define BEGIN_MARK ".\\\" BEGIN"
#define END_MARK ".\\\" END"

static void print_escaped(const char *before, const char *text, const char *after)
{
    fputs(before, stdout);
    for (; *text; text++) {
        if (*text == '-')
            fputs("\\-", stdout);
        else if (*text == '\\')
            fputs("\\e", stdout);
        else
            putchar(*text);
    }
    fputs(after, stdout);
}

static void print_options(void)
{
    const struct jdi_option_text *option;
    for (size_t i = 0; (option = jdi_option_describe(i)); i++) {
        print_escaped(".TP\n\\fB", option->key, "\\fR");
        print_escaped(" (default: ", option->preset, ")\n");
        print_escaped("\\&", option->meaning, "\n");
        print_escaped(".IP\nTakes ", option->accepts, ".\n");
    }
}

int main(void)
{
    char *line = NULL;
    size_t capacity = 0;
    bool inside = false, described = false;
    while (getline(&line, &capacity, stdin) >= 0) {
        if (inside && strncmp(line, END_MARK, strlen(END_MARK)) == 0) {
            print_options();
            inside = false;
            described = true;
        }
        if (!inside)
            fputs(line, stdout);
        inside = inside || strncmp(line, BEGIN_MARK, strlen(BEGIN_MARK)) == 0;
    }
    free(line);
    if (!described)
        fputs("describe-options: the page lacks " BEGIN_MARK " or " END_MARK "\n", stderr);
    return described && fflush(stdout) == 0 && !ferror(stdout) ? EXIT_SUCCESS : EXIT_FAILURE;
}
