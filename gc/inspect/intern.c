/* A string whose hash is taken by another one tries the next hash. */
#include "inspect/intern.h"

#include <string.h>

static const size_t *entry_of(const struct jdi_interned *set, size_t number)
{
    return (const size_t *)set->words.items + ((const size_t *)set->starts.items)[number];
}

const void *jdi_interned_at(const struct jdi_interned *set, size_t number)
{
    return entry_of(set, number) + 1;
}

size_t jdi_interned_length(const struct jdi_interned *set, size_t number)
{
    return *entry_of(set, number);
}

/* FNV-1a. Odd, because the table has no key 0. */
static uintptr_t hash_of(const unsigned char *bytes, size_t length)
{
    uint64_t hash = UINT64_C(0xcbf29ce484222325);
    for (size_t i = 0; i < length; i++)
        hash = (hash ^ bytes[i]) * UINT64_C(0x100000001b3);
    return hash | 1;
}

static bool append(struct jdi_vector *vector, size_t value)
{
    size_t *item = jdi_vector_add(vector, sizeof *item);
    if (item)
        *item = value;
    return item;
}

static bool copy_in(struct jdi_interned *set, const void *bytes, size_t length)
{
    size_t start = set->words.count;
    if (!append(&set->words, length))
        return false;
    for (size_t i = 0; i <= length / sizeof(size_t); i++)
        if (!append(&set->words, 0))
            return false;
    memcpy((size_t *)set->words.items + start + 1, bytes, length);
    return append(&set->starts, start);
}

bool jdi_intern(struct jdi_interned *set, const void *bytes, size_t length, size_t *number)
{
    for (uintptr_t hash = hash_of(bytes, length);; hash += 2) {
        struct jdi_pair *pair = jdi_table_add(&set->index, hash);
        if (pair && !pair->value && copy_in(set, bytes, length))
            pair->value = jdi_interned_count(set);
        if (!pair || !pair->value)
            return false;
        *number = pair->value - 1;
        if (jdi_interned_length(set, *number) == length &&
            memcmp(jdi_interned_at(set, *number), bytes, length) == 0)
            return true;
    }
}

bool jdi_intern_name(struct jdi_interned *set, const char *name, size_t *number)
{
    return jdi_intern(set, name, strnlen(name, JDI_NAME_MAX), number);
}

void jdi_interned_free(struct jdi_interned *set)
{
    jdi_vector_free(&set->words);
    jdi_vector_free(&set->starts);
    jdi_table_free(&set->index);
}
