/* Numbers byte strings from 0, so that equal ones share a number and one copy. It never calls
 * malloc, so it works in a pause. Its user does the locking. */
#ifndef JDI_INTERN_H
#define JDI_INTERN_H

#include <stdbool.h>

#include "os/memory.h"
#include "os/table.h"

enum { JDI_NAME_MAX = 255 }; /* bytes that are kept of a name that the program gives */

/* All zero when empty. */
struct jdi_interned {
    struct jdi_vector words;  /* each string's length, then its bytes and at least one zero */
    struct jdi_vector starts; /* for each number, its place in `words` */
    struct jdi_table index;   /* from a hash to a number plus one */
};

/* Both are false if the system refuses memory. */
bool jdi_intern(struct jdi_interned *set, const void *bytes, size_t length, size_t *number);
bool jdi_intern_name(struct jdi_interned *set, const char *name, size_t *number);

/* The copy, aligned to a word and followed by a zero byte. It moves when the set grows. */
const void *jdi_interned_at(const struct jdi_interned *set, size_t number);
size_t jdi_interned_length(const struct jdi_interned *set, size_t number);

static inline size_t jdi_interned_count(const struct jdi_interned *set)
{
    return set->starts.count;
}

void jdi_interned_free(struct jdi_interned *set);

#endif
