/* A hash table from addresses to words, on mmap alone. Its user does the locking. */
#ifndef JDI_TABLE_H
#define JDI_TABLE_H

#include <stddef.h>
#include <stdint.h>

struct jdi_pair {
    uintptr_t key; /* 0 in a free place */
    uintptr_t value;
};

/* All zero when empty. */
struct jdi_table {
    struct jdi_pair *places;
    size_t capacity, count;
};

struct jdi_pair *jdi_table_find(const struct jdi_table *table, uintptr_t key);

/* Finds the key or adds it with the value 0; NULL when the system refuses memory. Adding and
 * removing move other pairs. */
struct jdi_pair *jdi_table_add(struct jdi_table *table, uintptr_t key);
void jdi_table_remove(struct jdi_table *table, struct jdi_pair *pair);

/* Gives memory back if the table is mostly empty. That moves its pairs. */
void jdi_table_trim(struct jdi_table *table);

/* Keeps the memory, unless it is large beside what the table held. */
void jdi_table_clear(struct jdi_table *table);
void jdi_table_free(struct jdi_table *table);

#endif
