/* The heap: its kinds, its roots, and making objects. Values in C variables need no care, because
 * the collector scans the stacks of attached threads. */
#include <stdlib.h>
#include <string.h>

#include "code.h"

struct runtime runtime;

const char *const type_names[TYPE_COUNT] = {
    [VECTOR] = "vector",
    [SYMBOL] = "symbol",
    [CLOSURE] = "procedure",
    [FRAME] = "frame",
    [CONTINUATION] = "continuation",
    [RECORD] = "record",
    [TABLE] = "hash-table",
    [STRING] = "string",
    [PORT] = "port",
    [MUTEX] = "mutex",
    [CONDITION] = "condition-variable",
    [BYTES] = "bytes",
    [PRIMITIVE] = "procedure",
    [PAIR] = "pair",
    [INTEGER] = "integer",
    [CHARACTER] = "character",
};

static jd_kind checked(jd_kind kind)
{
    if (kind == JD_NO_KIND)
        fail(NULL, 0, "%s", jd_last_error());
    return kind;
}

static jd_kind define_kind(const char *name, size_t header_bytes)
{
    jd_tags tags = jd_low_tags(TAG_BITS, 1 << TAG_OBJECT | 1 << TAG_PAIR);
    return checked(jd_kind_tagged(runtime.heap, name, &tags, header_bytes / sizeof(value)));
}

#define TABLE_WORD(field) (1u << offsetof(struct table, field) / sizeof(value))

void heap_create(void)
{
    runtime.heap = jd_heap_create(NULL);
    if (!runtime.heap || jd_root_add(runtime.heap, &runtime.roots, sizeof runtime.roots) != 0)
        fail(NULL, 0, "%s", jd_last_error());

    /* One kind would do for all of these, but `verify` and snapshots show the kind's name. */
    for (enum type type = VECTOR; type <= RECORD; type++)
        runtime.kinds[type] = define_kind(type_names[type], sizeof(struct header));
    runtime.kinds[PAIR] = define_kind("pair", 0);
    runtime.code_kind = define_kind("instruction", offsetof(struct instruction, operand));
    runtime.kinds[TABLE] = checked(jd_kind_bitmap(runtime.heap, type_names[TABLE],
                                                  TABLE_WORD(buckets) | TABLE_WORD(lock),
                                                  sizeof(struct table) / sizeof(value)));
    install_names();
}

/* Runs in pauses, so the thread that owns `data` is at a safepoint. */
static void trace_operands(jd_tracer *tracer, void *data)
{
    const struct vm *vm = data;
    for (size_t i = 0; i < vm->count; i++)
        if (is_reference(vm->operands[i]))
            jd_trace(tracer, address_of(vm->operands[i]));
}

void vm_attach(struct vm *vm)
{
    *vm = (struct vm){.thread = jd_thread_attach(runtime.heap)};
    if (!vm->thread || jd_root_callback_add(runtime.heap, trace_operands, vm) != 0)
        fail(NULL, 0, "%s", jd_last_error());
    this_vm = vm;
}

void vm_detach(struct vm *vm)
{
    this_vm = NULL;
    jd_root_callback_remove(runtime.heap, trace_operands, vm);
    jd_thread_detach(vm->thread);
    free(vm->operands);
}

inline void *allocate(struct vm *vm, jd_kind kind, size_t bytes)
{
    void *object = jd_alloc(vm->thread, kind, bytes);
    if (!object)
        fail(vm, 0, "%s", jd_last_error());
    return object;
}

value cons(struct vm *vm, value first, value rest)
{
    struct pair *pair = allocate(vm, runtime.kinds[PAIR], sizeof *pair);
    *pair = (struct pair){first, rest}; /* small, and no safepoint has passed: no barrier */
    return (value)pair + TAG_PAIR;
}

static struct header header(struct vm *vm, enum type type, size_t length)
{
    if (length > MAX_LENGTH)
        fail(vm, 0, "a %s has at most %d elements", type_names[type], MAX_LENGTH);
    return (struct header){type, (uint32_t)length};
}

value make_object(struct vm *vm, enum type type, size_t length)
{
    struct header head = header(vm, type, length);
    struct object *object = allocate(vm, runtime.kinds[type], sizeof head + length * sizeof(value));
    object->header = head;
    return (value)object;
}

value make_filled(struct vm *vm, enum type type, const value *values, size_t length)
{
    value object = make_object(vm, type, length);
    for (size_t i = 0; i < length; i++)
        initialise(vm, object, i, values[i]);
    return object;
}

void *make_data(struct vm *vm, enum type type, size_t bytes)
{
    struct header *data = memset(allocate(vm, JD_DATA, bytes), 0, bytes);
    data->type = type;
    return data;
}

/* Without `text`, the string holds zeros. */
value make_string(struct vm *vm, const wchar_t *text, size_t length)
{
    struct header head = header(vm, STRING, length);
    struct string *string = make_data(vm, STRING, sizeof head + (length + 1) * sizeof *text);
    string->header = head;
    if (text)
        wmemcpy(string->text, text, length);
    return (value)string;
}

value make_list(struct vm *vm, const value *values, size_t count, value tail)
{
    while (count > 0)
        tail = cons(vm, values[--count], tail);
    return tail;
}
