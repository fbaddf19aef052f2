/* All that the random mutator asks of a collector. A member that is NULL is a feature it lacks. */
#ifndef BACKEND_H
#define BACKEND_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __MINGW32__ /* where "printf" means Microsoft's, without %zu */
#define PRINTF_STYLE gnu_printf
#else
#define PRINTF_STYLE printf
#endif

/* How an object holds references. Its first word never does. */
enum shape {
    DATA,
    CONSERVATIVE, /* pointers to any byte of an object */
    REFS,
    BITMAP,    /* two words of every BITMAP_WORDS */
    LOW_TAGS,  /* tag 2 or 6 in three bits */
    NAN_BOXED, /* under NAN_PREFIX */
    MIXED,     /* as REFS up to word MIXED_WORDS, and as NAN_BOXED from there */
    TRACED,    /* by a function; encoded as LOW_TAGS */
    SCRAMBLED, /* negated, so that no barrier can read them; traced in pauses */
    SHAPES,
    WEAK = SHAPES, /* these three are opaque */
    EPHEMERON,
    TICKET, /* by which its key is found in a weak set that all actors share */
};

enum { BITMAP_WORDS = 3, MIXED_WORDS = 3, NAN_PREFIX = 0xfffc, PLAIN_STORE_BYTES = 1024 };

struct root;
struct fiber;

struct backend {
    const char *name;
    unsigned shapes;  /* it has those below this one */
    bool exact_roots; /* once the program holds no reference, everything dies */

    void (*start)(const char *options);
    void (*finish)(void); /* prints its counters */
    void (*attach)(void);
    void (*detach)(void);
    void (*leave)(void); /* these two are as detach and attach */
    void (*enter)(void);
    void (*poll)(void);
    void (*blocking)(void *(*call)(void *), void *argument);
    void (*unblocked)(void *(*call)(void *), void *argument);
    void (*collect)(void);
    void (*hint)(void);
    void (*configure)(uint64_t dice); /* changes some options */
    void (*overreach)(void);          /* makes a request that only a cycle can refuse */

    void *(*alloc)(enum shape shape, size_t bytes); /* NULL when the heap is full */
    void *(*resize)(void *object, size_t bytes);
    void *(*grow)(void *object, size_t bytes); /* leaves the original alone, if it moves */
    void (*free)(void *object);
    bool (*exists)(const void *object, size_t bytes);
    void (*store)(uintptr_t *slot, uintptr_t word);
    bool (*swap)(uintptr_t *slot, uintptr_t expected, uintptr_t desired);
    void (*copy)(uintptr_t *slots, const uintptr_t *source, size_t count);
    void (*fill)(uintptr_t *slots, uintptr_t word, size_t count);
    void (*changed)(void *object);

    /* `sort` is any number, and picks one of the ways to root an object. NULL if memory is full. */
    struct root *(*root_new)(unsigned sort, void *object);
    void *(*root_get)(struct root *root);
    void (*root_set)(struct root *root, void *object);
    void (*root_free)(struct root *root);

    void *(*weak_new)(void *key);
    void *(*ephemeron_new)(void *key, void *value);
    void *(*ticket_new)(void *key, uint64_t unique);
    void *(*key)(enum shape shape, void *weak);
    void *(*value)(void *ephemeron);
    void (*finalize)(void *object, void *data); /* has `finalized` called one day */
    bool (*cancel)(void *object);               /* false if it is too late for that */
    void (*run_finalizers)(void);

    struct fiber *(*fiber_new)(void (*run)(void *), void *argument); /* `run` never returns */
    void (*fiber_resume)(struct fiber *fiber);
    void (*fiber_yield)(struct fiber *fiber);
    void (*fiber_free)(struct fiber *fiber);
};

extern const struct backend backend;

/* What a back end may call. */
void finalized(void *object, void *data);
_Noreturn void fail(const char *format, ...) __attribute__((format(PRINTF_STYLE, 1, 2)));
void *zeroed(size_t bytes);

#endif
