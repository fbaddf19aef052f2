/* What passes between unix/ and whichever of linux/ and posix/ is built with it. */
#ifndef JDI_UNIX_H
#define JDI_UNIX_H

#include <pthread.h>
#include <signal.h>
#include <stdbool.h>
#include <stdio.h>
#include <sys/mman.h>

/* The environment's array, which not every system lets a library name. */
char ***jdi_environ(void);

/* Names a thread that was just started, and says how to schedule it. */
void jdi_thread_adopt(pthread_t thread, const char *name);

/* How much of a new thread's stack the C library keeps for thread-local variables. */
size_t jdi_thread_local_bytes(void);

/* Discards the blocked signal `number` if a failed write raised it for this thread. */
void jdi_signal_discard(int number);

/* A stream for writing whose bytes go to jdi_stream_write, and whose end is jdi_stream_close. */
FILE *jdi_stream_wrap(void *stream);

/* Those came from linux/ or posix/, and these come from unix/. */

void jdi_stream_write(void *stream, const char *bytes, size_t count);
int jdi_stream_close(void *stream);

/* The lowest address, down to `low`, from which everything up to `high` is mapped. */
char *jdi_lowest_mapped(char *low, char *high);

/* FreeBSD adds a random gap to a mere hint. */
#ifdef MAP_EXCL
#define JDI_MAP_THERE (MAP_FIXED | MAP_EXCL)
#else
#define JDI_MAP_THERE 0
#endif

#endif
