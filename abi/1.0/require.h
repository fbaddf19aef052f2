/* Ends a program whose expectation fails. */
#ifndef REQUIRE_H
#define REQUIRE_H

#include <jackdaw.h>
#include <stdio.h>
#include <stdlib.h>

#define REQUIRE(condition) ((condition) ? (void)0 : unmet(__LINE__, #condition))

static inline _Noreturn void unmet(int line, const char *condition)
{
    fprintf(stderr, "line %d: %s is false; last error: %s\n", line, condition, jd_last_error());
    exit(EXIT_FAILURE);
}

#endif
