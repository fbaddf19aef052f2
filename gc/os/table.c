/* Linear probing, at most half full. */
#include "os/table.h"

#include "os/memory.h"

enum { FIRST_CAPACITY = 256 };

static size_t home(const struct jdi_table *table, uintptr_t key)
{
    return (key * UINT64_C(0x9e3779b97f4a7c15) >> 24) & (table->capacity - 1);
}

static struct jdi_pair *probe(const struct jdi_table *table, uintptr_t key)
{
    size_t i = home(table, key);
    while (table->places[i].key && table->places[i].key != key)
        i = (i + 1) & (table->capacity - 1);
    return &table->places[i];
}

struct jdi_pair *jdi_table_find(const struct jdi_table *table, uintptr_t key)
{
    struct jdi_pair *pair = table->count ? probe(table, key) : NULL;
    return pair && pair->key ? pair : NULL;
}

static bool resize(struct jdi_table *table, size_t capacity)
{
    struct jdi_table moved = {.capacity = capacity < FIRST_CAPACITY ? FIRST_CAPACITY : capacity,
                              .count = table->count};
    moved.places = jdi_map(moved.capacity * sizeof *moved.places);
    if (!moved.places)
        return false;
    for (size_t i = 0; i < table->capacity; i++)
        if (table->places[i].key)
            *probe(&moved, table->places[i].key) = table->places[i];
    jdi_table_free(table);
    *table = moved;
    return true;
}

struct jdi_pair *jdi_table_add(struct jdi_table *table, uintptr_t key)
{
    struct jdi_pair *pair = jdi_table_find(table, key);
    if (pair || (2 * table->count >= table->capacity && !resize(table, 2 * table->capacity)))
        return pair;
    pair = probe(table, key);
    *pair = (struct jdi_pair){.key = key};
    table->count++;
    return pair;
}

void jdi_table_remove(struct jdi_table *table, struct jdi_pair *pair)
{
    size_t mask = table->capacity - 1, hole = (size_t)(pair - table->places);
    for (size_t i = (hole + 1) & mask; table->places[i].key; i = (i + 1) & mask) {
        if (((i - home(table, table->places[i].key)) & mask) >= ((i - hole) & mask)) {
            table->places[hole] = table->places[i];
            hole = i;
        }
    }
    table->places[hole].key = 0;
    table->count--;
}

void jdi_table_trim(struct jdi_table *table)
{
    size_t capacity = table->capacity;
    while (capacity > FIRST_CAPACITY && capacity > 8 * table->count)
        capacity /= 2;
    if (table->count == 0)
        jdi_table_free(table);
    else if (capacity < table->capacity)
        resize(table, capacity);
}

void jdi_table_clear(struct jdi_table *table)
{
    if (table->capacity > FIRST_CAPACITY + 8 * table->count)
        jdi_table_free(table);
    else if (table->count > 0)
        __builtin_memset(table->places, 0, table->capacity * sizeof *table->places);
    table->count = 0;
}

void jdi_table_free(struct jdi_table *table)
{
    jdi_unmap(table->places, table->capacity * sizeof *table->places);
    *table = (struct jdi_table){0};
}
