/* Hash tables, strong and weak. Objects never move, so an address is a good hash.
 *
 * A bucket is a list of entries that ends in 0. An entry is the pair (key . value) or, in a weak
 * table, an ephemeron that holds that pair for as long as the key lives. So a value that refers to
 * its own key does not keep the entry. */
#include "scheme.h"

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

uint64_t hash_of(enum sameness sameness, value key)
{
    return sameness == BY_EQ ? mix(0, key) : hash_contents(0, key, &(int){HASHED_PARTS});
}

static value *bucket(const struct table *table, value key)
{
    return &slots(table->buckets)[hash_of(table->sameness, key) % length_of(table->buckets)];
}

/* The entry's pair; 0 if it has died. */
static value open_entry(struct vm *vm, value entry)
{
    return is_pair(entry) ? entry : (value)jd_ephemeron_value(vm->thread, (jd_ephemeron *)entry);
}

static value make_entry(struct vm *vm, enum weakness weakness, value key, value v)
{
    value pair = cons(vm, key, v), weak = weakness == WEAK_KEYS ? key : v;
    if (weakness == STRONG || !is_reference(weak) || type_of(weak) == PRIMITIVE)
        return pair; /* what is not in the heap never dies */
    jd_ephemeron *ephemeron = jd_ephemeron_new(vm->thread, address_of(weak), (void *)pair);
    if (!ephemeron)
        fail(vm, 0, "%s", jd_last_error());
    return (value)ephemeron;
}

value make_table(struct vm *vm, enum weakness weakness)
{
    value buckets = make_object(vm, VECTOR, LEAST_BUCKETS), mutex = make_mutex(vm);
    struct table *table = allocate(vm, runtime.kinds[TABLE], sizeof *table);
    *table = (struct table){{TABLE, 0}, buckets, mutex, 0, weakness, BY_EQ};
    return (value)table;
}

/* A new list of the entries that are alive, or with `opened` of their pairs. */
static value gather(struct vm *vm, const struct table *table, bool opened)
{
    value gathered = NIL;
    for (size_t i = 0; i < length_of(table->buckets); i++) {
        jd_safepoint(vm->thread);
        for (value list = slots(table->buckets)[i]; list; list = cdr(list)) {
            value pair = open_entry(vm, car(list));
            if (pair)
                gathered = cons(vm, opened ? pair : car(list), gathered);
        }
    }
    return gathered;
}

/* Makes room for as many entries again as are alive, and drops the dead ones. */
static void rehash(struct vm *vm, struct table *table)
{
    value alive = gather(vm, table, false);
    table->count = (size_t)list_length(vm, alive);
    value buckets = make_object(vm, VECTOR, 2 * table->count + LEAST_BUCKETS);
    jd_store_word(vm->thread, &table->buckets, buckets);
    for (; alive != NIL; alive = cdr(alive)) {
        value pair = open_entry(vm, car(alive));
        if (pair) {
            value *head = bucket(table, car(pair));
            jd_store_word(vm->thread, head, cons(vm, car(alive), *head));
        }
    }
}

struct place {
    value *link; /* what leads to the key's entry; without one, the end of its bucket */
    value pair;  /* or 0 */
};

/* The caller holds the lock. */
static struct place find(struct vm *vm, struct table *table, enum sameness sameness, value key)
{
    if (table->sameness != sameness) { /* hashq- and hash- calls may alternate */
        table->sameness = sameness;
        rehash(vm, table);
    }
    value *link = bucket(table, key);
    for (; *link; link = &pair_of(*link)->cdr) {
        value pair = open_entry(vm, car(*link));
        if (pair && (car(pair) == key || (sameness == BY_EQUAL && equal(vm, car(pair), key, 0))))
            return (struct place){link, pair};
    }
    return (struct place){link, 0};
}

value table_get(struct vm *vm, value object, enum sameness sameness, value key)
{
    struct table *table = address_of(object);
    lock(vm, table->lock);
    value pair = find(vm, table, sameness, key).pair;
    unlock(vm, table->lock);
    return pair ? cdr(pair) : 0;
}

/* A `v` of 0 removes the key. */
void table_set(struct vm *vm, value object, enum sameness sameness, value key, value v)
{
    struct table *table = address_of(object);
    lock(vm, table->lock);
    struct place old = find(vm, table, sameness, key);
    value rest = old.pair ? cdr(*old.link) : 0;
    if (v)
        rest = cons(vm, make_entry(vm, table->weakness, old.pair ? car(old.pair) : key, v), rest);
    jd_store_word(vm->thread, old.link, rest);
    table->count += (v != 0) - (old.pair != 0);
    if (table->count > length_of(table->buckets))
        rehash(vm, table);
    unlock(vm, table->lock);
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
    const struct table *table = address_of(check(vm, args[0], TABLE));
    lock(vm, table->lock);
    value pairs = gather(vm, table, true);
    unlock(vm, table->lock);
    return pairs;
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
