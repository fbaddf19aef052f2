/* Each test program defines test_suite, and main.c runs it. */
#ifndef HARNESS_H
#define HARNESS_H

#include <check.h>

Suite *test_suite(void);

#endif
