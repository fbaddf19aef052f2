/* Hash tables, strong and weak, and the table of symbols. Objects never move, so an address is a
 * good hash.
 *
 * A bucket is a list of entries. An entry is the pair (key . value) or, in a weak table, an
 * ephemeron that holds that pair for as long as the key lives. So a value that refers to its own
 * key does not keep the entry. */
#include <string.h>

#include "scheme.h"

enum { BUCKETS, COUNT, WEAKNESS, SAMENESS, LOCK, TABLE_SLOTS };
enum { LEAST_BUCKETS = 8, HASHED_PARTS = 32 /* of a key: bounds the time, and ends cycles */ };

static uint64_t mix(uint64_t hash, uint64_t word)
{
    hash = (hash ^ word) * 0x9e3779b97f4a7c15u;
    return hash ^ hash >> 32;
}

static uint64_t hash_contents(uint64_t hash, value key, int *budget)
{
    if (--*budget < 0)
        return hash;
    switch (type_of(key)) {
    case PAIR:
        hash = hash_contents(hash, car(key), budget);
        return hash_contents(hash, cdr(key), budget);
    case VECTOR:
    case RECORD:
        for (size_t i = 0; i < length_of(key) && *budget > 0; i++)
            hash = hash_contents(hash, slots(key)[i], budget);
        return hash;
    case STRING:
        for (size_t i = 0; i < length_of(key); i++)
            hash = mix(hash, (uint64_t)text_of(key)[i]);
        return hash;
    default:
        return mix(hash, key);
    }
}

static value *bucket(value buckets, enum sameness sameness, value key)
{
    uint64_t hash = sameness == BY_EQ ? mix(0, key) : hash_contents(0, key, &(int){HASHED_PARTS});
    return &slots(buckets)[hash % length_of(buckets)];
}

/* The entry's pair; 0 if it has died. */
static value open_entry(struct vm *vm, value entry)
{
    return is_pair(entry) ? entry : (value)jd_ephemeron_value(vm->thread, (jd_ephemeron *)entry);
}

static value make_entry(struct vm *vm, value table, value key, value v)
{
    enum weakness weakness = integer_of(slots(table)[WEAKNESS]);
    value pair = cons(vm, key, v), weak = weakness == WEAK_KEYS ? key : v;
    if (weakness == STRONG || !is_reference(weak) || type_of(weak) == PRIMITIVE)
        return pair; /* what is not in the heap never dies */
    jd_ephemeron *ephemeron = jd_ephemeron_new(vm->thread, address_of(weak), (void *)pair);
    if (!ephemeron)
        fail(vm, 0, "%s", jd_last_error());
    return (value)ephemeron;
}

static void reset(struct vm *vm, value table, size_t size)
{
    value buckets = make_object(vm, VECTOR, size);
    jd_fill(vm->thread, slots(buckets), NIL, size);
    store(vm, &slots(table)[BUCKETS], buckets);
    store(vm, &slots(table)[COUNT], integer(0));
}

value make_table(struct vm *vm, enum weakness weakness)
{
    value fields[] = {
        [WEAKNESS] = integer(weakness), [SAMENESS] = integer(BY_EQ), [LOCK] = make_mutex(vm)};
    value table = make_filled(vm, TABLE, fields, TABLE_SLOTS);
    reset(vm, table, LEAST_BUCKETS);
    return table;
}

static void add_count(struct vm *vm, value table, int change)
{
    store(vm, &slots(table)[COUNT], integer(integer_of(slots(table)[COUNT]) + change));
}

static void link_entry(struct vm *vm, value table, value key, value entry)
{
    value *head = bucket(slots(table)[BUCKETS], integer_of(slots(table)[SAMENESS]), key);
    store(vm, head, cons(vm, entry, *head));
    add_count(vm, table, 1);
}

/* Makes room for as many entries again as are alive, and drops the dead ones. */
static void rehash(struct vm *vm, value table)
{
    value old = slots(table)[BUCKETS], alive = NIL;
    for (size_t i = 0; i < length_of(old); i++) {
        jd_safepoint(vm->thread);
        for (value list = slots(old)[i]; list != NIL; list = cdr(list))
            if (open_entry(vm, car(list)))
                alive = cons(vm, car(list), alive);
    }
    reset(vm, table, 2 * (size_t)list_length(vm, alive) + LEAST_BUCKETS);
    for (; alive != NIL; alive = cdr(alive)) {
        value pair = open_entry(vm, car(alive));
        if (pair)
            link_entry(vm, table, car(pair), car(alive));
    }
}

/* Returns the key's pair, or 0. With `remove`, takes its entry out. The caller holds the lock. */
static value find(struct vm *vm, value table, enum sameness sameness, value key, bool remove)
{
    if (slots(table)[SAMENESS] != integer(sameness)) { /* hashq- and hash- calls may alternate */
        store(vm, &slots(table)[SAMENESS], integer(sameness));
        rehash(vm, table);
    }
    value *link = bucket(slots(table)[BUCKETS], sameness, key);
    for (; *link != NIL; link = &pair_of(*link)->cdr) {
        value pair = open_entry(vm, car(*link));
        if (!pair || (car(pair) != key && (sameness == BY_EQ || !equal(vm, car(pair), key, 0))))
            continue;
        if (remove) {
            store(vm, link, cdr(*link));
            add_count(vm, table, -1);
        }
        return pair;
    }
    return 0;
}

static void add(struct vm *vm, value table, value key, value v)
{
    if ((size_t)integer_of(slots(table)[COUNT]) >= length_of(slots(table)[BUCKETS]))
        rehash(vm, table);
    link_entry(vm, table, key, make_entry(vm, table, key, v));
}

value table_get(struct vm *vm, value table, enum sameness sameness, value key)
{
    lock(vm, slots(table)[LOCK]);
    value pair = find(vm, table, sameness, key, false);
    unlock(vm, slots(table)[LOCK]);
    return pair ? cdr(pair) : 0;
}

/* A `v` of 0 removes the key. */
void table_set(struct vm *vm, value table, enum sameness sameness, value key, value v)
{
    lock(vm, slots(table)[LOCK]);
    value old = find(vm, table, sameness, key, true);
    if (v)
        add(vm, table, old ? car(old) : key, v);
    unlock(vm, slots(table)[LOCK]);
}

value table_entries(struct vm *vm, value table)
{
    lock(vm, slots(table)[LOCK]);
    value buckets = slots(table)[BUCKETS], entries = NIL;
    for (size_t i = 0; i < length_of(buckets); i++) {
        jd_safepoint(vm->thread);
        for (value list = slots(buckets)[i]; list != NIL; list = cdr(list)) {
            value pair = open_entry(vm, car(list));
            if (pair)
                entries = cons(vm, pair, entries);
        }
    }
    unlock(vm, slots(table)[LOCK]);
    return entries;
}

value intern(struct vm *vm, value name)
{
    value table = runtime.roots.symbols;
    lock(vm, slots(table)[LOCK]);
    value pair = find(vm, table, BY_EQUAL, name, false), found = pair ? cdr(pair) : 0;
    if (!found) {
        name = make_string(vm, text_of(name), length_of(name)); /* the caller's may change */
        found = make_filled(vm, SYMBOL, (value[]){name, 0, 0}, SYMBOL_SLOTS);
        add(vm, table, name, found);
    }
    unlock(vm, slots(table)[LOCK]);
    return found;
}

value symbol(struct vm *vm, const char *name)
{
    value string = make_string(vm, NULL, strlen(name));
    for (size_t i = 0; name[i]; i++)
        text_of(string)[i] = (unsigned char)name[i];
    return intern(vm, string);
}

DEFINE(new_table)
{
    return make_table(vm, vm->primitive->variant);
}

DEFINE(get)
{
    value found = table_get(vm, check(vm, args[0], TABLE), vm->primitive->variant, args[1]);
    return found ? found : count > 2 ? args[2] : FALSE;
}

DEFINE(set)
{
    value v = count > 2 ? args[2] : 0;
    table_set(vm, check(vm, args[0], TABLE), vm->primitive->variant, args[1], v);
    return v ? v : UNSPECIFIED;
}

DEFINE(entries)
{
    return table_entries(vm, check(vm, args[0], TABLE));
}

const struct primitive table_primitives[] = {
    BUILTIN("make-hash-table", new_table, 0, 1, STRONG),
    BUILTIN("make-weak-key-hash-table", new_table, 0, 1, WEAK_KEYS),
    BUILTIN("make-weak-value-hash-table", new_table, 0, 1, WEAK_VALUES),
    BUILTIN("hashq-ref", get, 2, 3, BY_EQ),
    BUILTIN("hashq-set!", set, 3, 3, BY_EQ),
    BUILTIN("hashq-remove!", set, 2, 2, BY_EQ),
    BUILTIN("hash-ref", get, 2, 3, BY_EQUAL),
    BUILTIN("hash-set!", set, 3, 3, BY_EQUAL),
    BUILTIN("hash-remove!", set, 2, 2, BY_EQUAL),
    BUILTIN("%entries", entries, 1, 1, 0),
    {.name = NULL},
};
