/* Symbols, and the global variables that they hold. The table of symbols is a weak set, so one that
 * nothing refers to dies. A symbol that has a value is also on a list, which keeps it. */
#include <stdatomic.h>
#include <string.h>

#include "scheme.h"

void symbols_create(struct vm *vm)
{
    runtime.roots.globals = NIL;
    runtime.roots.symbols = jd_weak_set_new(vm->thread);
    if (!runtime.roots.symbols)
        fail(vm, 0, "%s", jd_last_error());
}

value make_symbol(struct vm *vm, const wchar_t *text, size_t length)
{
    return make_filled(vm, SYMBOL, (value[]){make_string(vm, text, length), 0, 0}, SYMBOL_SLOTS);
}

static bool has_name(const void *member, const void *key)
{
    value own = slots((value)member)[SYMBOL_NAME], name = (value)key;
    return length_of(own) == length_of(name) &&
           wmemcmp(text_of(own), text_of(name), length_of(name)) == 0;
}

/* It takes no lock. If two threads add the same name, both get the symbol that came first. */
value intern(struct vm *vm, value name)
{
    jd_weak_set *set = runtime.roots.symbols;
    uint64_t hash = hash_of(BY_EQUAL, name);
    void *found = jd_weak_set_find(vm->thread, set, hash, has_name, (void *)name);
    if (found)
        return (value)found;
    value made = make_symbol(vm, text_of(name), length_of(name));
    found = jd_weak_set_add(vm->thread, set, hash, has_name, (void *)name, (void *)made);
    if (!found)
        fail(vm, 0, "%s", jd_last_error());
    return (value)found;
}

value symbol(struct vm *vm, const char *name)
{
    value string = make_string(vm, NULL, strlen(name));
    for (size_t i = 0; name[i]; i++)
        text_of(string)[i] = (unsigned char)name[i];
    return intern(vm, string);
}

/* A root needs no barrier, and neither does the new pair, as no safepoint follows its making. */
static void keep(struct vm *vm, value name)
{
    value pair = cons(vm, name, runtime.roots.globals), rest = cdr(pair);
    while (!atomic_compare_exchange_weak(&runtime.roots.globals, &rest, pair))
        pair_of(pair)->cdr = rest;
}

/* `slot` is SYMBOL_GLOBAL or SYMBOL_LIBRARY. */
void set_global(struct vm *vm, value name, size_t slot, value v)
{
    if (!global(name, SYMBOL_GLOBAL) && !global(name, SYMBOL_LIBRARY))
        keep(vm, name);
    jd_store_word(vm->thread, &slots(name)[slot], v);
}
