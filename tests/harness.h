/* Each test program defines test_suite, and main.c runs it. */
#ifndef HARNESS_H
#define HARNESS_H

#include <check.h>

/* Skips a test of what only the Linux back end does. */
#if defined THIN_CHECK && !defined THIN_ON_LINUX
#define LINUX_ONLY(what) skip_test("only on Linux: " what)
#else
#define LINUX_ONLY(what) ((void)0)
#endif

/* Skips a test of what Windows lacks. */
#ifdef _WIN32
#define UNIX_ONLY(what) skip_test("not on Windows: " what)
#else
#define UNIX_ONLY(what) ((void)0)
#define name_this_thread(name) pthread_setname_np(pthread_self(), name)
#endif

Suite *test_suite(void);

#endif
