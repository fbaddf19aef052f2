/* Comparing the heap with its shadow. */
#include "shadow.h"

#include <inttypes.h>
#include <stdlib.h>

static void push(struct nodes *nodes, struct node *node)
{
    if (nodes->count == nodes->capacity) {
        nodes->capacity = 2 * nodes->capacity + 64;
        nodes->items = realloc(nodes->items, nodes->capacity * sizeof(struct node *));
        if (!nodes->items)
            fail("no memory for the shadow graph");
    }
    nodes->items[nodes->count++] = node;
}

struct node *node_new(struct actor *actor, void *object, enum shape shape, size_t words)
{
    struct node *node = zeroed(sizeof *node);
    node->actor = actor;
    node->object = object;
    node->stamp = new_stamp(actor);
    node->born = actor->clock;
    node->shape = shape;
    node->words = words;
    node->edges = zeroed(words * sizeof(struct node *));
    push(&actor->all, node);
    actor->effort += words;
    return node;
}

/* Of a weak object, only the first byte is known to exist. */
static size_t known_bytes(const struct node *node)
{
    return node->shape < SHAPES ? node->words * sizeof(uintptr_t) : 1;
}

uintptr_t encode(struct actor *actor, enum shape shape, const struct node *target)
{
    if (!target)
        return 0;
    uintptr_t address = (uintptr_t)target->object;
    switch (shape) {
    case CONSERVATIVE:
        return address + (below(actor, 2) ? below(actor, known_bytes(target)) : 0);
    case LOW_TAGS:
    case TRACED:
        return address | (below(actor, 2) ? 2 : 6);
    case NAN_BOXED:
        return address | (uintptr_t)NAN_PREFIX << 48;
    case SCRAMBLED:
        return -address;
    default:
        return address;
    }
}

static bool refers_to(enum shape shape, uintptr_t word, const struct node *target)
{
    uintptr_t address = (uintptr_t)target->object;
    switch (shape) {
    case CONSERVATIVE:
        return word - address < known_bytes(target);
    case LOW_TAGS:
    case TRACED:
        return (word | 4) == (address | 6);
    default:
        return word == encode(target->actor, shape, target);
    }
}

void report(const struct node *node, const char *fault)
{
    fail("actor %u, step %" PRIu64 ": the object %p (shape %d, %zu words, born at %" PRIu64
         " of %" PRIu64 ") %s",
         node->actor->number, node->actor->steps, (void *)node->object, node->shape, node->words,
         node->born, node->actor->clock, fault);
}

void check_word(const struct node *node, size_t index)
{
    uintptr_t word = node->object[index];
    const struct node *target = node->edges[index];
    if (!target && node->noisy && is_slot(node, index))
        return;
    if (target ? !refers_to(slot_shape(node, index), word, target)
               : word != (is_slot(node, index) ? 0 : node->stamp))
        report(node, "was overwritten");
}

void check_object(const struct node *node)
{
    if (!backend.exists(node->object, known_bytes(node)))
        report(node, "was freed");
    if (node->shape < SHAPES) {
        check_word(node, 0);
        check_word(node, node->words - 1);
    }
}

void set_local(struct actor *actor, size_t index, struct node *node)
{
    actor->locals[index] = (void *)encode(actor, CONSERVATIVE, node);
    actor->local_nodes[index] = node;
    if (node)
        check_object(node);
}

bool read_key(struct node *weak)
{
    struct node *key = weak->edges[KEY];
    void *found = weak->actor->locals[SCRATCH] = backend.key(weak->shape, weak->object);
    if (found && (!key || found != key->object))
        report(weak, "has the wrong key");
    if (weak->shape == EPHEMERON) {
        struct node *value = found ? weak->edges[VALUE] : NULL;
        if (backend.value(weak->object) != (value ? value->object : NULL))
            report(weak, "has the wrong value");
    }
    if (found)
        check_object(key);
    else
        weak->edges[KEY] = weak->edges[VALUE] = NULL;
    return found;
}

/* Runs on any thread. It keeps the object for its actor, whose next audit checks its referents. */
void finalized(void *object, void *data)
{
    struct node *node = data;
    if (!node->registered)
        report(node, "was finalized after that was cancelled");
    if (atomic_fetch_add(&node->finalizations, 1) != 0)
        report(node, "was finalized twice");
    if (object != node->object || (node->shape < SHAPES && *node->object != node->stamp))
        report(node, "was not intact for its finalizer");
    if (closing)
        return;
    _Atomic(struct node *) *mailbox = &node->actor->mailbox;
    node->held = backend.root_new(0, object);
    node->mailed = *mailbox;
    while (!atomic_compare_exchange_weak(mailbox, &node->mailed, node))
        continue;
}

struct audit {
    uint64_t now;
    size_t words;
    struct nodes pending;
    struct nodes weaks; /* reached, while their keys are not */
};

static void reach(struct audit *audit, struct node *node)
{
    if (node && node->reached != audit->now) {
        node->reached = audit->now;
        push(&audit->pending, node);
    }
}

static void compare(struct audit *audit, struct node *node)
{
    backend.poll();
    check_object(node);
    audit->words += node->words;
    if (node->finalizations && node->revived < node->registered)
        report(node, "was finalized while it was reachable");
    if (node->shape >= SHAPES)
        push(&audit->weaks, node);
    else
        for (size_t i = 0; i < node->words; i++) {
            check_word(node, i);
            reach(audit, node->edges[i]);
        }
}

/* A key that is reachable must still be there, unless a finalizer brought it back. */
static void follow_live_keys(struct audit *audit)
{
    struct nodes *weaks = &audit->weaks;
    for (size_t i = weaks->count; i-- > 0;) {
        struct node *weak = weaks->items[i], *key = weak->edges[KEY];
        if (!key || key->reached != audit->now)
            continue;
        if (!read_key(weak) && key->revived < weak->born)
            report(weak, "was cleared while its key was reachable");
        reach(audit, weak->edges[VALUE]);
        weaks->items[i] = weaks->items[--weaks->count];
    }
}

static void compare_all(struct audit *audit)
{
    while (audit->pending.count > 0) {
        while (audit->pending.count > 0)
            compare(audit, audit->pending.items[--audit->pending.count]);
        follow_live_keys(audit);
    }
}

/* Visits, by edges of any strength and without touching the heap, what the audit has not reached.
 */
static void keep(struct audit *audit, struct node *first, bool revived)
{
    for (push(&audit->pending, first); audit->pending.count > 0;) {
        struct node *node = audit->pending.items[--audit->pending.count];
        if (!node || node->kept == audit->now || node->reached == audit->now)
            continue;
        node->kept = audit->now;
        if (revived)
            node->revived = audit->now;
        for (size_t i = 0; i < node->words; i++)
            if (node->edges[i])
                push(&audit->pending, node->edges[i]);
    }
}

/* Checks what finalizers found, and brings some of it back to life. */
static void open_mail(struct actor *actor, struct audit *audit)
{
    struct node *mail = atomic_exchange(&actor->mailbox, NULL);
    for (struct node *node = mail; node; node = node->mailed)
        if (node->held)
            keep(audit, node, true);
    for (struct node *node = mail; node; node = node->mailed) {
        if (node->reached == audit->now && node->revived < node->registered)
            report(node, "was finalized while it was reachable");
        reach(audit, node->held ? node : NULL);
    }
    compare_all(audit);
    for (size_t i = 0; i < audit->weaks.count; i++)
        read_key(audit->weaks.items[i]);

    for (struct node *node = mail; node; node = node->mailed) {
        if (node->held && below(actor, 8) == 0)
            set_local(actor, below(actor, LOCALS), node);
        if (node->held)
            backend.root_free(node->held);
        node->held = NULL;
        node->awaited = false;
    }
}

static void node_free(struct node *node)
{
    free(node->edges);
    free(node);
}

/* The program can still come by whatever a weak reference or a finalizer leads to. */
static void prune(struct actor *actor, struct audit *audit)
{
    struct nodes *all = &actor->all;
    for (size_t i = 0; i < audit->weaks.count; i++) {
        keep(audit, audit->weaks.items[i]->edges[KEY], false);
        keep(audit, audit->weaks.items[i]->edges[VALUE], false);
    }
    for (size_t i = 0; i < all->count; i++)
        if (all->items[i]->awaited)
            keep(audit, all->items[i], false);
    for (size_t i = all->count; i-- > 0;) {
        if (all->items[i]->reached != audit->now && all->items[i]->kept != audit->now) {
            node_free(all->items[i]);
            all->items[i] = all->items[--all->count];
        }
    }
}

size_t audit(struct actor *actor)
{
    struct audit audit = {.now = ++actor->clock};
    for (size_t i = 0; i < SCRATCH; i++)
        reach(&audit, actor->local_nodes[i]);
    for (size_t i = 0; i < ROOTS; i++) {
        struct node *node = actor->root_nodes[i];
        if (node && backend.root_get(actor->roots[i]) != node->object)
            report(node, "is no longer in its root");
        reach(&audit, node);
    }
    compare_all(&audit);
    open_mail(actor, &audit);
    prune(actor, &audit);
    free(audit.pending.items);
    free(audit.weaks.items);
    actor->effort = 0;
    return audit.words;
}

size_t forget_all(struct actor *actor)
{
    size_t missing = 0;
    for (size_t i = 0; i < actor->all.count; i++) {
        struct node *node = actor->all.items[i];
        missing += node->registered && !node->finalizations;
        node_free(node);
    }
    free(actor->all.items);
    return missing;
}
