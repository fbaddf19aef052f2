/* Streams in memory, which Windows lacks. Its C library has no UTF-8 locale either, so there each
 * byte of a program is one character. */
#ifndef SCHEME_SYSTEM_H
#define SCHEME_SYSTEM_H

#include <locale.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#ifdef _WIN32
#include <fcntl.h>

#define PRINTF_STYLE gnu_printf
#define wcscasecmp _wcsicmp

static inline void set_up_streams(void)
{
    _fmode = _O_BINARY;
    for (int descriptor = 0; descriptor <= 2; descriptor++)
        _setmode(descriptor, _O_BINARY);
}

static inline FILE *begin_text(char **bytes, size_t *count)
{
    (void)bytes, (void)count;
    return tmpfile();
}

static inline int end_text(FILE *file, char **bytes, size_t *count)
{
    *count = (size_t)ftell(file);
    rewind(file);
    *bytes = calloc(*count + 1, 1);
    int failed = !*bytes || fread(*bytes, 1, *count, file) != *count;
    return fclose(file) | failed;
}

static inline FILE *open_text(const char *text)
{
    FILE *file = tmpfile();
    if (file) {
        fputs(text, file);
        rewind(file);
    }
    return file;
}

#else

#define PRINTF_STYLE printf

static inline void set_up_streams(void)
{
    if (!setlocale(LC_CTYPE, "C.UTF-8"))
        setlocale(LC_CTYPE, "UTF-8"); /* its name on macOS */
}

static inline FILE *begin_text(char **bytes, size_t *count)
{
    return open_memstream(bytes, count);
}

static inline int end_text(FILE *file, char **bytes, size_t *count)
{
    (void)bytes, (void)count;
    return fclose(file);
}

static inline FILE *open_text(const char *text)
{
    return fmemopen((void *)text, strlen(text), "r");
}

#endif

#endif
