/* Scheme's names in the collector's files: procedures in the profile; records, procedures, symbols
 * and roots in snapshots. Neither hook may allocate, so the texts are in buffers of the thread. */
#include "code.h"

enum { NAME_BYTES = 80, MOST_FRAMES = 128 };

_Thread_local const struct vm *this_vm;

/* NULL for a symbol that is 0, or still zeroed. */
static const char *spell(char buffer[NAME_BYTES], const char *prefix, value name)
{
    if (!name || !slots(name)[SYMBOL_NAME])
        return NULL;
    int room = NAME_BYTES - 1 - (int)strlen(prefix); /* a precision never splits a character */
    int length =
        snprintf(buffer, NAME_BYTES, "%s%.*ls", prefix, room, text_of(slots(name)[SYMBOL_NAME]));
    return length < 0 ? NULL : buffer;
}

static const char *owner_of(char buffer[NAME_BYTES], const struct instruction *code)
{
    const char *name = spell(buffer, "", code->owner);
    return name ? name : "top level";
}

/* The reader and the compiler have no Scheme frames, so their samples get C's. */
static size_t list_frames(jd_thread *thread, const char **names, size_t capacity, void *unused)
{
    (void)thread, (void)unused;
    static _Thread_local char buffers[MOST_FRAMES][NAME_BYTES];
    const struct instruction *code = this_vm->code;
    size_t count = 0, most = capacity < MOST_FRAMES ? capacity : MOST_FRAMES;
    if (this_vm->primitive && most > 0)
        names[count++] = this_vm->primitive->name;
    for (value caller = this_vm->caller; code && count < most; count++) {
        names[count] = owner_of(buffers[count], code);
        code = caller ? (void *)slots(caller)[RESUME_CODE] : NULL;
        caller = caller ? slots(caller)[RESUME_CALLER] : 0;
    }
    return count;
}

static const char *name_root(const void *slot)
{
    return slot == &runtime.roots.symbols           ? "symbols"
           : slot == (void *)&runtime.roots.globals ? "globals"
           : slot == &runtime.roots.input           ? "current-input-port"
           : slot == &runtime.roots.output          ? "current-output-port"
           : slot == &runtime.roots.error           ? "current-error-port"
                                                    : NULL;
}

/* An object may still be zeroed, so its kind says what it is, and each slot may be 0. */
static const char *name_object(const void *address, jd_kind kind, void *unused)
{
    (void)unused;
    static _Thread_local char buffer[NAME_BYTES];
    value v = (value)address;
    if (kind == JD_NO_KIND)
        return name_root(address);
    if (kind == JD_DATA)
        return type_of(v) >= STRING && type_of(v) <= BYTES ? type_names[type_of(v)] : NULL;
    if (kind == runtime.kinds[SYMBOL])
        return spell(buffer, "symbol ", v);
    if (kind == runtime.kinds[RECORD] && slots(v)[RECORD_TYPE])
        return spell(buffer, "record ", car(slots(v)[RECORD_TYPE]));
    if (kind == runtime.kinds[CLOSURE] && slots(v)[CLOSURE_CODE]) {
        const struct instruction *entry = (void *)slots(v)[CLOSURE_CODE];
        return entry->operand == FALSE ? spell(buffer, "lambda in ", entry->owner)
                                       : spell(buffer, "procedure ", entry->operand);
    }
    return NULL;
}

void install_names(void)
{
    jd_profile_frames(runtime.heap, list_frames, NULL);
    jd_snapshot_names(runtime.heap, name_object, NULL);
}
