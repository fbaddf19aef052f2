/* What the tests of the public API share. They use <jackdaw.h> and nothing behind it.
 *
 * Each test is a process of its own. Statics are not roots, so a test keeps there the addresses of
 * objects that should die, and touches them only in functions marked APART. collect() then wipes
 * what those left on the stack. */
#ifndef SUPPORT_H
#define SUPPORT_H

#include <jackdaw.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "../harness.h"

#define APART static __attribute__((noinline))
#define LENGTH(array) (sizeof(array) / sizeof *(array))
#define KIB ((size_t)1 << 10)
#define MIB ((size_t)1 << 20)
#define GIB ((size_t)1 << 30)

/* For loops and other threads, where ck_assert is too slow and its lock could hide a race. */
#define REQUIRE(condition)                                                                         \
    do {                                                                                           \
        if (!(condition))                                                                          \
            ck_abort_msg("%s; last error: %s", #condition, jd_last_error());                       \
    } while (0)

/* For a condition that nothing signals. Check's timeout ends the wait if it never comes true. */
#define AWAIT(condition)                                                                           \
    while (!(condition))                                                                           \
    breathe()

#define ASSERT_HAS(text, part) ck_assert_msg(strstr(text, part), "no '%s' in '%s'", part, text)
#define ASSERT_FAILS(condition, message)                                                           \
    do {                                                                                           \
        ck_assert(condition);                                                                      \
        ASSERT_HAS(jd_last_error(), message);                                                      \
    } while (0)

/* Adds a test case. NATIVE is for tests that a sanitizer or an emulator cannot host. */
#define ANYWHERE(suite, ...) add_case(suite, false, (const TTest *[]){__VA_ARGS__, NULL})
#define NATIVE(suite, ...) add_case(suite, true, (const TTest *[]){__VA_ARGS__, NULL})
TCase *add_case(Suite *suite, bool native, const TTest **tests);

/* `full`, or `small` if TEST_SCALE=small. */
size_t scaled(size_t full, size_t small);

extern jd_heap *heap;
extern _Thread_local jd_thread *self;

void open_heap(const char *options); /* and attaches */
void close_heap(void);
void configure(const char *options); /* must succeed */

/* With a mock cgroup, whose files are given as pairs of name and text, and then NULL. */
void open_heap_in_cgroup(const char *const *files);

jd_stats stats(void);
bool is_asked_to_stop(void); /* this thread; no safepoint */

void *allocate(jd_kind kind, size_t bytes); /* never NULL */
void wipe_stack(void);
void collect(void);
void churn(size_t bytes); /* garbage that overwrites the cells of dead tokens */
void next_pause(void);    /* churns until one has happened */
void breathe(void);       /* sleeps for a millisecond, blocked if attached */

/* A small object that holds a number. */
void *token(uintptr_t number);
bool is_token(const void *object, uintptr_t number);

/* Whether the object whose address is kept at `place` still exists. */
bool exists(void *const *place);

/* A list of JD_REFS cells of `cell_bytes`, linked by their first words. */
void **make_list(size_t cells, size_t cell_bytes);
size_t list_length(void **list);

pthread_t spawn(void *(*run)(void *), void *argument);
void *join(pthread_t thread); /* blocked if attached */

/* Sends standard error to a buffer; complaints() gives what arrived since its last call. */
void capture_stderr(void);
const char *complaints(void);

/* The wait status of a process that ran `body` and then exit(0), with standard error captured. */
int in_child(void (*body)(void));

double seconds(void);
double cpu_seconds(void);
size_t status_bytes(const char *field); /* of /proc/self/status, such as "VmRSS" */
size_t count_mappings(void);
size_t count_entries(const char *folder);

#endif
