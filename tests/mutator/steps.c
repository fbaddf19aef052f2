/* What an actor does: each step changes the heap and the shadow alike. A step's operands are in
 * locals, so they live through its safepoints. */
#include <stdlib.h>
#include <string.h>

#include "shadow.h"

static size_t least(size_t a, size_t b)
{
    return a < b ? a : b;
}

static struct node *any_local(struct actor *actor)
{
    return actor->local_nodes[below(actor, LOCALS)];
}

static void to_any_local(struct actor *actor, struct node *node)
{
    set_local(actor, below(actor, LOCALS), node);
}

/* An object with a slot, and that slot; NULL if the pick has none. */
static struct node *any_holder(struct actor *actor, size_t *index)
{
    struct node *node = actor->local_nodes[below(actor, PRIVATE + 1)];
    *index = node ? below(actor, node->words) : 0;
    return node && is_slot(node, *index) ? node : NULL;
}

static size_t any_words(struct actor *actor)
{
    size_t dice = below(actor, 4096);
    size_t most = dice == 0 ? 50000 : dice < 8 ? 17000 : dice < 64 ? 1100 : dice < 512 ? 130 : 8;
    return 1 + below(actor, most);
}

static void write_slot(struct actor *actor, struct node *holder, size_t index, struct node *target)
{
    uintptr_t *slot = &holder->object[index];
    uintptr_t word = encode(actor, slot_shape(holder, index), target);
    check_word(holder, index);
    size_t way = below(actor, 16);
    if (holder->shape == SCRAMBLED || way == 0) {
        *slot = word;
        backend.changed(holder->object);
    } else if (way > 2) {
        backend.store(slot, word);
    } else if (backend.swap(slot, *slot + 1, 0) || !backend.swap(slot, *slot, word)) {
        fail("compare-and-swap gave the wrong answer");
    }
    holder->edges[index] = target;
}

/* The heap is full, or the actor is past its budget. */
static void shed(struct actor *actor)
{
    for (size_t i = 0; i < SCRATCH; i++)
        if (below(actor, 4))
            set_local(actor, i, NULL);
    for (size_t i = 0; i < ROOTS; i++)
        if (actor->roots[i] && below(actor, 2)) {
            backend.root_set(actor->roots[i], NULL);
            actor->root_nodes[i] = NULL;
        }
}

/* Leaves the object in SCRATCH. */
static struct node *create(struct actor *actor, enum shape shape)
{
    size_t words = any_words(actor), bytes = words * sizeof(uintptr_t) + below(actor, 8);
    uintptr_t *object = actor->locals[SCRATCH] = backend.alloc(shape, bytes);
    if (!object) {
        shed(actor);
        return NULL;
    }
    struct node *node = node_new(actor, object, shape, words);
    for (size_t i = 0; i < words; i++) {
        if (shape != DATA && object[i] != 0)
            fail("the new object %p of %zu bytes is not zeroed", (void *)object, bytes);
        if (!is_slot(node, i))
            object[i] = node->stamp;
    }
    for (size_t left = below(actor, 4); left > 0; left--) {
        size_t index = below(actor, words);
        struct node *target = any_local(actor);
        if (is_slot(node, index) && bytes <= PLAIN_STORE_BYTES)
            object[index] = encode(actor, slot_shape(node, index), node->edges[index] = target);
        else if (is_slot(node, index))
            write_slot(actor, node, index, target);
    }
    return node;
}

static void allocate(struct actor *actor)
{
    size_t index;
    struct node *node = create(actor, (enum shape)below(actor, backend.shapes));
    struct node *holder = any_holder(actor, &index);
    if (holder && below(actor, 2))
        write_slot(actor, holder, index, node);
    else if (node)
        to_any_local(actor, node);
}

static void store(struct actor *actor)
{
    size_t index;
    struct node *holder = any_holder(actor, &index);
    if (holder)
        write_slot(actor, holder, index, any_local(actor));
}

/* Often it takes the reference out, so that the stack has the only one. */
static void load(struct actor *actor)
{
    size_t index;
    struct node *holder = any_holder(actor, &index);
    for (size_t left = 32; holder && !holder->edges[index] && left > 0; left--)
        index = (index + 1) % holder->words;
    struct node *target = holder ? holder->edges[index] : NULL;
    if (!target)
        return;
    check_word(holder, index);
    set_local(actor, SCRATCH, target);
    if (below(actor, 4) == 0)
        write_slot(actor, holder, index, NULL);
    to_any_local(actor, target);
}

static size_t any_count(struct actor *actor, const struct node *node, size_t index)
{
    bool alone = node->shape == BITMAP || (node->shape == MIXED && index < MIXED_WORDS);
    return alone ? 1 : below(actor, node->words - index + 1);
}

static void copy(struct actor *actor)
{
    size_t to_index, from_index;
    struct node *to = any_holder(actor, &to_index), *from = any_holder(actor, &from_index);
    if (!to || !from || to->shape != from->shape ||
        slot_shape(to, to_index) != slot_shape(from, from_index))
        return;
    size_t count = least(any_count(actor, to, to_index), from->words - from_index);
    if (to->shape == SCRAMBLED || below(actor, 4) == 0) {
        memmove(to->object + to_index, from->object + from_index, count * sizeof(uintptr_t));
        backend.changed(to->object);
    } else {
        backend.copy(to->object + to_index, from->object + from_index, count);
    }
    to->noisy |= from->noisy;
    memmove(to->edges + to_index, from->edges + from_index, count * sizeof(struct node *));
}

static void fill(struct actor *actor)
{
    size_t index;
    struct node *holder = any_holder(actor, &index), *target = any_local(actor);
    if (!holder || holder->shape == SCRAMBLED)
        return;
    size_t count = any_count(actor, holder, index);
    backend.fill(holder->object + index, encode(actor, slot_shape(holder, index), target), count);
    while (count > 0)
        holder->edges[index + --count] = target;
}

static void resize(struct actor *actor)
{
    struct node *node = actor->local_nodes[PRIVATE];
    if (!node || !backend.resize || below(actor, 4) == 0) {
        if (node && backend.free)
            backend.free(node->object);
        set_local(actor, PRIVATE, NULL);
        set_local(actor, PRIVATE, create(actor, CONSERVATIVE));
        return;
    }
    size_t words = any_words(actor), kept = least(words, node->words);
    uintptr_t *object = actor->locals[SCRATCH] =
        backend.resize(node->object, words * sizeof *object);
    if (!object)
        return;
    struct node *resized = node_new(actor, object, CONSERVATIVE, words);
    resized->stamp = node->stamp;
    resized->noisy = node->noisy;
    memcpy(resized->edges, node->edges, kept * sizeof(struct node *));
    memset(object + kept, 0, (words - kept) * sizeof *object);
    set_local(actor, PRIVATE, resized);
}

/* Leaves the result in SCRATCH, and returns false if there is no room. */
static bool grow_by(struct actor *actor, struct node *node, size_t more)
{
    size_t had = node->words, words = had + more;
    uintptr_t *object = backend.grow(node->object, words * sizeof *object);
    if (!object)
        return false;
    struct node *grown = node;
    if (object == node->object) {
        struct node **edges = zeroed(words * sizeof(struct node *));
        memcpy(edges, node->edges, had * sizeof(struct node *));
        free(node->edges);
        node->edges = edges;
        node->words = words;
    } else {
        grown = node_new(actor, object, node->shape, words);
        grown->noisy = node->noisy;
        memcpy(grown->edges, node->edges, had * sizeof(struct node *));
    }
    for (size_t i = grown == node ? had : 0; i < words; i++) {
        if (!is_slot(grown, i) && i < had && object[i] != node->stamp)
            report(grown, "was not copied whole");
        if (!is_slot(grown, i))
            object[i] = grown->stamp;
        check_word(grown, i);
    }
    set_local(actor, SCRATCH, grown);
    return true;
}

/* Only a long object can grow into the blocks behind it. */
static void grow(struct actor *actor)
{
    enum { LONG_WORDS = 70000 };
    size_t index = below(actor, LOCALS), long_steps = below(actor, 64) == 0 ? 2 : 0;
    struct node **node = &actor->local_nodes[index];
    if (!backend.grow || !*node || (*node)->shape >= SHAPES || (*node)->words > LONG_WORDS)
        return;
    while (grow_by(actor, *node, long_steps ? LONG_WORDS : any_words(actor))) {
        set_local(actor, index, actor->local_nodes[SCRATCH]);
        if (long_steps-- <= 1)
            break;
    }
}

/* A conservative word may point at a free cell, or at a dead object whose references dangle. */
static void make_noise(struct actor *actor)
{
    size_t index;
    struct node *holder = any_holder(actor, &index);
    if (actor->all.count == 0)
        return;
    uintptr_t near = (uintptr_t)actor->all.items[below(actor, actor->all.count)]->object;
    uintptr_t word = near + below(actor, (size_t)1 << below(actor, 16));
    if (holder && holder->shape == CONSERVATIVE && !holder->edges[index]) {
        holder->noisy = true;
        backend.store(&holder->object[index], word);
    } else {
        actor->locals[WILD + below(actor, ALL_LOCALS - WILD)] = (void *)word;
    }
}

static void read_root(struct actor *actor)
{
    struct node *node = actor->root_nodes[below(actor, ROOTS)];
    if (node)
        to_any_local(actor, node);
}

static void to_any_root(struct actor *actor, struct node *node)
{
    size_t index = below(actor, ROOTS);
    struct root **root = &actor->roots[index];
    if (*root && below(actor, 2)) {
        backend.root_set(*root, node ? node->object : NULL);
    } else {
        if (*root)
            backend.root_free(*root);
        *root = backend.root_new((unsigned)below(actor, 12), node ? node->object : NULL);
    }
    actor->root_nodes[index] = *root ? node : NULL;
}

static void write_root(struct actor *actor)
{
    to_any_root(actor, any_local(actor));
}

/* An ephemeron if there is a value. Leaves it in SCRATCH. */
static struct node *create_weak(struct actor *actor, struct node *key, struct node *value)
{
    if (!key)
        return NULL;
    void *weak = actor->locals[SCRATCH] =
        value ? backend.ephemeron_new(key->object, value->object) : backend.weak_new(key->object);
    if (!weak)
        return NULL;
    struct node *node = node_new(actor, weak, value ? EPHEMERON : WEAK, 2);
    node->edges[KEY] = key;
    node->edges[VALUE] = value;
    return node;
}

static void make_weak(struct actor *actor)
{
    struct node *value = backend.ephemeron_new && below(actor, 2) ? any_local(actor) : NULL;
    to_any_local(actor, create_weak(actor, any_local(actor), value));
}

static void make_ticket(struct actor *actor)
{
    struct node *key = any_local(actor);
    void *ticket =
        key && backend.ticket_new ? backend.ticket_new(key->object, new_stamp(actor)) : NULL;
    if (!ticket)
        return;
    struct node *node = node_new(actor, ticket, TICKET, 2);
    node->edges[KEY] = key;
    to_any_local(actor, node);
}

/* Roots a table of ephemerons in which each value is the next one's key, and has no other use. */
static void make_chain(struct actor *actor)
{
    enum { TABLE, THIS_KEY, NEXT_KEY, LINKS = 6 };
    struct node **nodes = actor->local_nodes;
    if (!backend.ephemeron_new)
        return;
    set_local(actor, TABLE, create(actor, REFS));
    size_t words = nodes[TABLE] ? least(nodes[TABLE]->words, LINKS) : 0;
    if (words > 1)
        write_slot(actor, nodes[TABLE], 1, nodes[THIS_KEY]);
    for (size_t i = 2; i < words && nodes[TABLE]; i++) {
        set_local(actor, NEXT_KEY, create(actor, (enum shape)below(actor, SHAPES)));
        struct node *link = create_weak(actor, nodes[THIS_KEY], nodes[NEXT_KEY]);
        if (nodes[TABLE])
            write_slot(actor, nodes[TABLE], i, link);
        set_local(actor, THIS_KEY, nodes[NEXT_KEY]);
    }
    to_any_root(actor, nodes[TABLE]);
}

static void read_weak(struct actor *actor)
{
    size_t index = below(actor, LOCALS);
    struct node *weak = actor->local_nodes[index];
    if (!weak || weak->shape < SHAPES || !read_key(weak))
        return;
    size_t edge = weak->shape == EPHEMERON ? below(actor, 2) : KEY;
    set_local(actor, (index + 1) % LOCALS, weak->edges[edge]);
}

static void add_finalizer(struct actor *actor)
{
    struct node *node = any_local(actor);
    if (!node || node->registered || surging()) /* they would keep the pauses tracing */
        return;
    node->registered = ++actor->clock;
    node->awaited = true;
    backend.finalize(node->object, node);
}

static void cancel_finalizer(struct actor *actor)
{
    struct node *node = any_local(actor);
    if (!node || !node->registered || !backend.cancel)
        return;
    if (backend.cancel(node->object)) {
        node->registered = 0;
        node->awaited = false;
    } else if (node->revived < node->registered) {
        report(node, "has lost its finalizer while it was reachable");
    }
}

static const struct step {
    void (*take)(struct actor *actor);
    unsigned weight;
} steps[] = {
    {allocate, 30000},     {load, 30000},       {store, 12000},
    {read_root, 5000},     {copy, 5000},        {read_weak, 5000},
    {board_visit, 3000},   {make_weak, 1500},   {make_noise, 1500},
    {make_chain, 100},     {write_root, 600},   {fill, 500},
    {add_finalizer, 300},  {resize, 200},       {block, 200},
    {run_finalizers, 100}, {make_ticket, 1000}, {cancel_finalizer, 1000},
    {grow, 200},           {overreach, 2},      {configure, 10},
    {start_surge, 1},      {hint, 10},          {attach_again, 30},
    {collect, 3},          {fork_and_go_on, 1},
};

void take_steps(struct actor *actor, size_t count)
{
    size_t total = 0;
    for (size_t i = 0; i < sizeof steps / sizeof *steps; i++)
        total += steps[i].weight;
    for (; count > 0; count--, actor->steps++) {
        const struct step *step = steps;
        for (size_t dice = below(actor, total); dice >= step->weight; step++)
            dice -= step->weight;
        step->take(actor);
        actor->locals[SCRATCH] = NULL;
        follow_surge(actor);
        backend.poll();
        if (++actor->effort > actor->budget / 2 && audit(actor) > actor->budget)
            shed(actor);
    }
}

void drop_everything(struct actor *actor)
{
    drop_queue(actor);
    for (size_t i = 0; i < ROOTS; i++)
        if (actor->roots[i])
            backend.root_free(actor->roots[i]);
    for (struct node *node = actor->mailbox; node; node = node->mailed)
        if (node->held)
            backend.root_free(node->held);
}
