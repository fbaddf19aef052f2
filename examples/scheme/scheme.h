/* What the files of the interpreter share. README.md says what each of them does. */
#ifndef SCHEME_H
#define SCHEME_H

#include <jackdaw.h>
#include <stdio.h>

#include "system.h"
#include "value.h"

enum {
    MAX_CALL_DEPTH = 2000000, /* pending calls; they are heap objects, of about 100 bytes each */
    MAX_NESTING = 10000,      /* levels of whatever recurses in C */
    MAX_LENGTH = 1000000000,  /* elements of a vector or string, to fit the header */
    C_STACK_BYTES = 32 << 20, /* holds MAX_NESTING levels, also under a sanitizer */
};

/* Constant once the program runs, except for `globals`. */
extern struct runtime {
    jd_heap *heap;
    jd_kind kinds[TYPE_COUNT], code_kind;
    const char *path; /* of the program */
    struct {
        jd_weak_set *symbols;
        _Atomic value globals; /* a list of the symbols that have values, and so must not die */
        value input, output, error;
    } roots;
} runtime;

/* One for each thread. */
struct vm {
    jd_thread *thread;
    value *operands; /* of the running procedure; a root callback reports them */
    size_t count, capacity;
    const struct instruction *code;    /* the latest that could allocate; NULL outside `execute` */
    value caller;                      /* its continuation */
    const struct primitive *primitive; /* the one that it called, or NULL */
    unsigned line;                     /* of the program, for errors */
};

/* A procedure in C. These are static, and the collector ignores addresses outside its heap. */
struct primitive {
    struct header header;
    const char *name;
    value (*call)(struct vm *vm, const value *args, size_t count);
    unsigned least, most;
    int variant; /* tells apart the primitives that share a function */
};

#define ANY UINT32_MAX
#define BUILTIN(name, call, least, most, variant)                                                  \
    {                                                                                              \
        {PRIMITIVE, 0}, name, call, least, most, variant                                           \
    }
#define DEFINE(name)                                                                               \
    static value name(struct vm *vm __attribute__((unused)),                                       \
                      const value *args __attribute__((unused)),                                   \
                      size_t count __attribute__((unused)))

extern const struct primitive control_primitives[], data_primitives[], number_primitives[],
    port_primitives[], table_primitives[], thread_primitives[];
extern const char *const type_names[TYPE_COUNT];
extern const char prelude[];

/* heap.c */
void heap_create(void);
void vm_attach(struct vm *vm);
void vm_detach(struct vm *vm);
void *allocate(struct vm *vm, jd_kind kind, size_t bytes);
value cons(struct vm *vm, value first, value rest);
value make_object(struct vm *vm, enum type type, size_t length);
value make_filled(struct vm *vm, enum type type, const value *values, size_t length);
void *make_data(struct vm *vm, enum type type, size_t bytes);
value make_string(struct vm *vm, const wchar_t *text, size_t length);
value make_list(struct vm *vm, const value *values, size_t count, value tail);

#define LIST_ONTO(tail, ...)                                                                       \
    make_list(vm, (value[]){__VA_ARGS__}, sizeof((value[]){__VA_ARGS__}) / sizeof(value), tail)
#define LIST(...) LIST_ONTO(NIL, __VA_ARGS__)

/* Sets a slot of a new object, with no safepoint since it was made. A small one needs no barrier.
 */
static inline void initialise(struct vm *vm, value object, size_t index, value v)
{
    if (length_of(object) <= (JD_SMALL_MAX - sizeof(struct header)) / sizeof(value))
        slots(object)[index] = v;
    else
        jd_store_word(vm->thread, &slots(object)[index], v);
}

/* error.c. An error ends the process. `culprit` is printed after the message, unless it is 0. */
_Noreturn void fail(struct vm *vm, value culprit, const char *format, ...)
    __attribute__((format(PRINTF_STYLE, 3, 4)));
_Noreturn void finish(struct vm *vm, int status);
void check_nesting(struct vm *vm, unsigned depth, const char *who);
size_t check_index(struct vm *vm, value index, size_t end);

static inline value check(struct vm *vm, value v, enum type type)
{
    if (type_of(v) != type)
        fail(vm, v, "%s: expected %s, got", vm->primitive->name, type_names[type]);
    return v;
}

/* data.c */
ptrdiff_t list_length(struct vm *vm, value list); /* or one of: */
enum { DOTTED = -1, CIRCULAR = -2 };
value reverse(struct vm *vm, value list);
value list_to(struct vm *vm, enum type type, value list); /* VECTOR or STRING */
bool equal(struct vm *vm, value a, value b, unsigned depth);

/* numbers.c */
value parse_integer(struct vm *vm, const wchar_t *text, int radix); /* or FALSE */

/* tables.c */
uint64_t hash_of(enum sameness sameness, value key);
value make_table(struct vm *vm, enum weakness weakness);
value table_get(struct vm *vm, value object, enum sameness sameness, value key); /* or 0 */
void table_set(struct vm *vm, value object, enum sameness sameness, value key, value v);

/* symbols.c */
void symbols_create(struct vm *vm);
value make_symbol(struct vm *vm, const wchar_t *text, size_t length); /* unlike any other */
value intern(struct vm *vm, value name);
value symbol(struct vm *vm, const char *name);
void set_global(struct vm *vm, value name, size_t slot, value v);

/* Any thread may be setting it. Acquire: pairs with jd_store_word. */
static inline value global(value name, size_t slot)
{
    return __atomic_load_n(&slots(name)[slot], __ATOMIC_ACQUIRE);
}

/* names.c */
void install_names(void);
extern _Thread_local const struct vm *this_vm;

/* threads.c */
value make_mutex(struct vm *vm);
void lock(struct vm *vm, value mutex);
void unlock(struct vm *vm, value mutex);
int start_thread(void *(*run)(void *), void *argument); /* 0, or an errno */

/* ports.c */
value make_port(struct vm *vm, FILE *file, bool input);
value open_file(struct vm *vm, const char *path, bool input);
wint_t next_char(struct vm *vm, value port, bool consume); /* or WEOF */
unsigned port_line(value port);
bool close_ports(struct vm *vm); /* at the end of the process; false if output was lost */

/* read.c and print.c. `lines` is 0, or a table that receives the line of each list. */
extern const struct char_name {
    const wchar_t *name;
    wchar_t code, escape;
} char_names[];
value read_datum(struct vm *vm, value port, value lines);
enum style { DISPLAY, WRITE, WRITE_BRIEFLY };
void print(struct vm *vm, FILE *out, value v, enum style style);

/* compile.c and machine.c */
void define_keywords(struct vm *vm);
value evaluate(struct vm *vm, value form, value lines); /* without lines, it is library code */
value call_thunk(struct vm *vm, value thunk);

#endif
