/* Included before each file of the example Scheme, to build `lapse`. There, the call with a write
 * barrier that the variable LAPSE names, such as "barrier at ../examples/scheme/data.c:45", stores
 * without one. The names are strings in the program, so a test can list them. */
#ifndef LAPSE_H
#define LAPSE_H

#include <jackdaw.h>
#include <stdlib.h>
#include <string.h>

static const char *lapse;

__attribute__((constructor)) static void choose_lapse(void)
{
    lapse = getenv("LAPSE");
}

static inline void copy_plainly(void *slots, const void *source, size_t count)
{
    memmove(slots, source, count * sizeof(uintptr_t));
}

static inline void fill_plainly(void *slots, uintptr_t word, size_t count)
{
    for (size_t i = 0; i < count; i++)
        copy_plainly((uintptr_t *)slots + i, &word, 1);
}

#define LAPSE_TEXT(line) #line
#define LAPSE_NAME(line) "barrier at " __FILE__ ":" LAPSE_TEXT(line)
#define IS_LAPSE (lapse && strcmp(lapse, LAPSE_NAME(__LINE__)) == 0)

#define jd_store_word(thread, slot, word)                                                          \
    (IS_LAPSE ? fill_plainly(slot, word, 1) : jd_store_word(thread, slot, word))
#define jd_fill(thread, slots, word, count)                                                        \
    (IS_LAPSE ? fill_plainly(slots, word, count) : jd_fill(thread, slots, word, count))
#define jd_copy(thread, slots, source, count)                                                      \
    (IS_LAPSE ? copy_plainly(slots, source, count) : jd_copy(thread, slots, source, count))

/* The Scheme uses none of these. If it comes to, they need macros as above. */
#pragma GCC poison jd_store jd_store_outside jd_compare_and_swap jd_changed

#endif
