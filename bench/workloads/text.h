/* Pointer-free strings of mixed sizes that can tell whether they are intact. */
#ifndef TEXT_H
#define TEXT_H
#include "bench.h"

typedef struct text {
    uint32_t length, tag;
    unsigned char bytes[];
} text;

static inline text *new_text(size_t length, uint32_t tag)
{
    text *t = ALLOC_ATOMIC(sizeof *t + length);
    CHECK(t);
    t->length = length;
    t->tag = tag;
    memset(t->bytes, tag % 251, length);
    return t;
}

/* From `least` up to least << doublings. Each doubling is 3/8 as likely as the one before, so most
 * strings are short and the long ones still hold a good part of the bytes. */
static inline size_t mixed_length(uint64_t *seed, size_t least, int doublings)
{
    while (--doublings > 0 && next_random(seed) % 8 < 3)
        least *= 2;
    return least + next_random(seed) % least;
}

/* The length of a text that must have been made with `tag`. */
static inline long long checked_length(const text *t, uint32_t tag)
{
    CHECK(t->tag == tag && t->bytes[0] == tag % 251 && t->bytes[t->length - 1] == tag % 251);
    return t->length;
}
#endif
