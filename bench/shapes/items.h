/* The data of drawn.c. An item is a tree or a list of cells. Each cell says which item it belongs
 * to, at both of its ends, so a cell that was freed too early shows once it is used again. */
#ifndef ITEMS_H
#define ITEMS_H
#include "shape.h"

enum { OUT_OF_MEMORY_STATUS = 3 };

/* The odd and the high bit keep the word from looking like a reference. */
struct label {
    uint64_t odd : 1;
    uint64_t plain_data : 1; /* the cell may hold no references */
    uint64_t registered : 1; /* a finalizer or a weak link refers to it */
    uint64_t finalized : 1;
    uint64_t bytes : 28;
    uint64_t item : 31;
    uint64_t high : 1;
};

typedef struct cell {
    struct cell *left, *right, *note;
    struct label label; /* a longer cell has seal_of() in its last word */
} cell;

struct recipe {
    long least, most; /* a cell's bytes: multiples of 8, from sizeof(cell) */
    long data;        /* percent of the leaves that hold no references */
    long filled;      /* whether all bytes are written, or only both ends */
};

static inline int chance(uint64_t *random, long percent)
{
    return percent && (long)(next_random(random) % 100) < percent;
}

/* Small sizes are more common than large ones. */
static inline long random_size(uint64_t *random, const struct recipe *recipe)
{
    if (recipe->least == recipe->most)
        return recipe->least;
    return recipe->least + 8 * skewed_random(random, (recipe->most - recipe->least) / 8 + 1);
}

static inline void *granted(void *object)
{
    if (!object) {
        fputs("out of memory\n", stderr);
        _Exit(OUT_OF_MEMORY_STATUS);
    }
    return object;
}

static inline uint64_t seal_of(uint32_t item)
{
    return ~((uint64_t)item << 1);
}

static inline cell *new_cell(const struct recipe *recipe, uint32_t item, long bytes, int plain_data)
{
    cell *c = granted(plain_data ? ALLOC_ATOMIC(bytes) : ALLOC(bytes));
    if (bytes > (long)sizeof *c) {
        if (recipe->filled)
            memset(c + 1, 1, bytes - sizeof *c);
        ((uint64_t *)c)[bytes / 8 - 1] = seal_of(item);
    }
    if (plain_data)
        c->left = c->right = c->note = NULL;
    c->label =
        (struct label){.odd = 1, .plain_data = plain_data, .bytes = bytes, .item = item, .high = 1};
    return c;
}

static inline cell *new_parent(const struct recipe *recipe, uint32_t item, long bytes, cell *left,
                               cell *right)
{
    cell *c = new_cell(recipe, item, bytes, 0);
    STORE(&c->left, left);
    STORE(&c->right, right);
    return c;
}

/* Its cells take at most `budget` bytes, which is at least recipe->least. */
static inline cell *new_tree(uint64_t *random, const struct recipe *recipe, uint32_t item,
                             long budget)
{
    long bytes = random_size(random, recipe);
    if (bytes > budget)
        bytes = budget;
    long rest = budget - bytes, half = rest / 16 * 8;
    if (rest < recipe->least)
        return new_cell(recipe, item, bytes, chance(random, recipe->data));
    cell *right = half >= recipe->least ? new_tree(random, recipe, item, half) : NULL;
    cell *left = new_tree(random, recipe, item, right ? rest - half : rest);
    return new_parent(recipe, item, bytes, left, right);
}

/* The same, but each cell leads to the next, and some to a leaf of plain data as well. */
static inline cell *new_list(uint64_t *random, const struct recipe *recipe, uint32_t item,
                             long budget)
{
    cell *head = NULL, *leaf = NULL;
    while (budget >= recipe->least) {
        long bytes = random_size(random, recipe);
        if (bytes > budget)
            bytes = budget;
        budget -= bytes;
        if (!leaf && chance(random, recipe->data)) {
            leaf = new_cell(recipe, item, bytes, 1);
        } else {
            head = new_parent(recipe, item, bytes, head, leaf);
            leaf = NULL;
        }
    }
    return head ? head : leaf;
}

static inline void check_cell(const cell *c, uint32_t item)
{
    CHECK(c && c->label.odd && c->label.high && c->label.item == item && !c->label.finalized);
    if (c->label.bytes > sizeof *c)
        CHECK(((const uint64_t *)c)[c->label.bytes / 8 - 1] == seal_of(item));
}

static inline void check_item(const cell *c, uint32_t item)
{
    for (; c; c = c->left) {
        check_cell(c, item);
        check_item(c->right, item);
        check_item(c->note, item);
    }
}

static inline void free_item(cell *c)
{
    while (c) {
        cell *left = c->left;
        free_item(c->right);
        free_item(c->note);
        FREE(c);
        c = left;
    }
}

static inline void finalize_item(void *object)
{
    cell *c = object;
    check_item(c, c->label.item);
    c->label.finalized = 1;
}

/* A weak link is an object of the heap in both APIs. */
#ifdef JACKDAW
static inline void *new_link(cell *target)
{
    return granted(jd_weak_new(self, target));
}

static inline cell *link_target(void *link)
{
    return jd_weak_get(self, link);
}
#else
static inline void *new_link(cell *target)
{
    void **link = granted(ALLOC_ATOMIC(sizeof *link));
    *link = target;
    return granted(GC_general_register_disappearing_link(link, target) == GC_NO_MEMORY ? NULL
                                                                                       : link);
}

static inline void *read_link(void *link)
{
    return *(void **)link;
}

static inline cell *link_target(void *link)
{
    return GC_call_with_alloc_lock(read_link, link);
}
#endif
#endif
