/* The requests to AddressSanitizer and Memcheck. */
#include "os/poison.h"

#include "os/sanitizer.h"

#if __has_include(<valgrind/memcheck.h>)
#include <valgrind/memcheck.h>
#else
#define RUNNING_ON_VALGRIND 0
#define VALGRIND_MAKE_MEM_NOACCESS(start, bytes) 0
#define VALGRIND_MAKE_MEM_DEFINED(start, bytes) 0
#endif

bool jdi_under_valgrind(void)
{
    return RUNNING_ON_VALGRIND != 0;
}

bool jdi_accesses_are_checked(void)
{
    return __asan_poison_memory_region || jdi_under_valgrind();
}

void jdi_poison(void *start, size_t bytes)
{
    if (__asan_poison_memory_region)
        __asan_poison_memory_region(start, bytes);
    (void)VALGRIND_MAKE_MEM_NOACCESS(start, bytes);
}

void jdi_unpoison(void *start, size_t bytes)
{
    if (__asan_unpoison_memory_region)
        __asan_unpoison_memory_region(start, bytes);
    (void)VALGRIND_MAKE_MEM_DEFINED(start, bytes);
}

uintptr_t jdi_as_initialised(uintptr_t word)
{
    (void)VALGRIND_MAKE_MEM_DEFINED(&word, sizeof word);
    return word;
}
