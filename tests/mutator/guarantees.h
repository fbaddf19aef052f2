/* Jackdaw's guarantees about allocation, checked by counts of cycles and bytes. */
#ifndef GUARANTEES_H
#define GUARANTEES_H

#include <jackdaw.h>

/* The program is about to do something that may fairly cost a cycle. */
void expect_cycle(void);

/* It is about to turn auto-collect off, after which the heap may grow up to its limit. */
void expect_growth(void);

/* Around each allocation. The second gets the result of the first. */
size_t before_request(jd_heap *heap, size_t bytes);
void after_refusal(jd_heap *heap, size_t bytes, size_t cycles_started);

#endif
