/* The shadow graph: what the heap should hold, kept in memory that no collector scans.
 *
 * An actor is a thread or a fiber with a graph of its own, so its shadow is exact without locks.
 * Each object starts with a stamp that no other ever has, so a cell that was freed and used again
 * is noticed, as is one that is merely free. */
#ifndef SHADOW_H
#define SHADOW_H

#include <assert.h>
#include <stdatomic.h>

#include "backend.h"

enum {
    LOCALS = 12,      /* references on the stack that any step may use; then: */
    PRIVATE = LOCALS, /* an object that nothing else refers to, so it may be resized and freed */
    SCRATCH,          /* one that is on its way somewhere */
    WILD,             /* then a few words that point anywhere near objects, dead or alive */
    ALL_LOCALS = WILD + 8,
    ROOTS = 16,
    KEY = 0, /* the edges of weak references and ephemerons */
    VALUE = 1,
};

struct node {
    struct actor *actor;
    uintptr_t *object;
    uintptr_t stamp;
    enum shape shape;
    size_t words;
    struct node **edges; /* one for each word */
    bool noisy;          /* slots without an edge may hold wild words */

    /* By the actor's clock; 0 for never. */
    uint64_t born, registered; /* with a finalizer */
    uint64_t revived;          /* seen to be reachable only through a finalized object */
    uint64_t reached, kept;    /* by an audit */

    atomic_uint finalizations;
    bool awaited;        /* its finalizer has not reported to the actor yet */
    struct root *held;   /* by the finalizer, until the actor has looked at it */
    struct node *mailed; /* in the actor's mailbox */
};

struct nodes {
    struct node **items;
    size_t count, capacity;
};

struct actor {
    unsigned number;
    uint64_t random, clock, steps;
    size_t budget; /* words that it may keep alive */
    size_t effort; /* steps and allocated words since the last audit */
    bool nested;   /* inside a blocking call or a forked child, where some steps make no sense */

    void *volatile *locals; /* on its stack */
    struct node *local_nodes[WILD];
    struct root *roots[ROOTS];
    struct node *root_nodes[ROOTS];
    struct root *queue_head, *queue_tail; /* see surge.c */
    size_t queue_length;
    struct nodes all;
    _Atomic(struct node *) mailbox; /* finalizers run on any thread */

    struct fiber *fiber; /* NULL for a thread */
    atomic_bool taken;   /* a thread is running the fiber */
};

extern atomic_bool closing; /* the actors have ended */
extern bool forks_allowed, surges_allowed;

uint64_t random_next(uint64_t *state);

static inline size_t below(struct actor *actor, size_t bound)
{
    assert(bound > 0);
    return random_next(&actor->random) % bound;
}

/* No shape takes it for a reference. */
static inline uintptr_t new_stamp(struct actor *actor)
{
    return UINT64_C(0x5a) << 56 | (uint64_t)actor->number << 48 | ++actor->clock << 4 | 1;
}

static inline bool is_slot(const struct node *node, size_t index)
{
    return index > 0 && node->shape != DATA && node->shape < SHAPES &&
           (node->shape != BITMAP || index % BITMAP_WORDS != 0);
}

/* How that slot encodes a reference. */
static inline enum shape slot_shape(const struct node *node, size_t index)
{
    return node->shape != MIXED ? node->shape : index < MIXED_WORDS ? REFS : NAN_BOXED;
}

static inline enum shape plain_shape(void)
{
    return backend.shapes > REFS ? REFS : CONSERVATIVE;
}

/* shadow.c */
_Noreturn void report(const struct node *node, const char *fault);
struct node *node_new(struct actor *actor, void *object, enum shape shape, size_t words);
uintptr_t encode(struct actor *actor, enum shape shape, const struct node *target);
void check_object(const struct node *node);
void check_word(const struct node *node, size_t index);
void set_local(struct actor *actor, size_t index, struct node *node);

/* Reads a weak reference or an ephemeron into SCRATCH, and says whether its key is still there. */
bool read_key(struct node *weak);

/* Compares all that is reachable with the heap, and returns its size in words. */
size_t audit(struct actor *actor);
size_t forget_all(struct actor *actor); /* returns the finalizers that never ran */

/* steps.c */
void take_steps(struct actor *actor, size_t count);
void drop_everything(struct actor *actor);

/* events.c */
void run_finalizers(struct actor *actor);
void block(struct actor *actor);
void attach_again(struct actor *actor);
void hint(struct actor *actor);
void collect(struct actor *actor);
void configure(struct actor *actor);
void overreach(struct actor *actor);
void fork_and_go_on(struct actor *actor);

/* surge.c */
bool surging(void);
void start_surge(struct actor *actor);
void follow_surge(struct actor *actor); /* after each step */
void drop_queue(struct actor *actor);

/* board.c */
void board_open(size_t ballast_bytes);
void board_visit(struct actor *actor);
void board_close(void);

#endif
