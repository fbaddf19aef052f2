/* Private stacks of words, made of fixed-size sections that can change hands without copying. */
#ifndef JDI_STACK_H
#define JDI_STACK_H

#include <jackdaw/workers.h>
#include <pthread.h>

#include "os/check.h"
#include "os/memory.h"
#include "os/sync.h"

enum { JDI_SECTION_ENTRIES = 510 }; /* with its header, a section is 4 KiB */

struct jdi_section {
    struct jdi_section *next;
    size_t count; /* not kept up while it is the top of a stack */
    uintptr_t entries[JDI_SECTION_ENTRIES];
};

/* Where sections come from. It only ever calls mmap, so taking one cannot re-enter anything.
 * Stealing needs a section, so outside a pause only the lanes may hold those of a pool. */
struct jdi_supply {
    pthread_mutex_t lock; /* a leaf; guards the rest */
    struct jdi_section *free;
    struct jdi_vector chunks; /* of struct jdi_section *, each the start of a mapping */
    size_t fresh;             /* sections of the last chunk that were never handed out */
    AO_t used, most_used;     /* may be read without the lock, as a hint */
};

/* Maps the first chunk at once, so that some sections exist whatever fails later. */
bool jdi_supply_init(struct jdi_supply *supply);
void jdi_supply_limit(struct jdi_supply *supply, size_t bytes);
void jdi_supply_trim(struct jdi_supply *supply); /* keeps one chunk, if no section is in use */
void jdi_supply_destroy(struct jdi_supply *supply);

/* Every section below the top one holds entries. Its owner writes it with each push, so it has a
 * cache line to itself. */
struct jdi_stack {
    _Alignas(JDI_CACHE_LINE) jd_gray gray; /* first, so that jd_gray_push can find the rest */
    struct jdi_section *top;
    struct jdi_section *spares; /* a few empty ones, so that it seldom takes the supply's lock */
    size_t spare_count;
    struct jdi_supply *supply;
};

static inline bool jdi_stack_empty(const struct jdi_stack *stack)
{
    return stack->gray.top == stack->gray.floor && !(stack->top && stack->top->next);
}

/* Empties the stack, gives back its empty sections, and returns the others as a list. */
struct jdi_section *jdi_stack_take(struct jdi_stack *stack);

/* Puts a section that holds entries on an empty stack. */
void jdi_stack_adopt(struct jdi_stack *stack, struct jdi_section *section);

#endif
