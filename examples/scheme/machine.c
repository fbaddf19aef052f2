/* Running compiled code. Frames and continuations are heap objects, so Scheme's recursion uses no
 * C stack, and a pause has as little to scan in a deep recursion as in a shallow one.
 *
 * Calling a closure allocates its frame, which gives every loop a safepoint. */
#include <stdlib.h>

#include "code.h"

enum { APPLY, CALL_CC };

static void grow_operands(struct vm *vm)
{
    vm->capacity = 2 * vm->capacity + 64;
    vm->operands = realloc(vm->operands, vm->capacity * sizeof(value));
    if (!vm->operands) {
        vm->count = 0;
        fail(vm, 0, "out of memory for the arguments of a call");
    }
}

static inline void push(struct vm *vm, value v)
{
    if (vm->count == vm->capacity)
        grow_operands(vm);
    vm->operands[vm->count++] = v;
}

/* Pops `count` operands into the slots of a new object, from slot `first` on. */
static inline value pop_into(struct vm *vm, enum type type, size_t length, size_t first,
                             size_t count)
{
    value object = make_object(vm, type, length); /* a safepoint, so they are popped after it */
    vm->count -= count;
    for (size_t i = 0; i < count; i++)
        initialise(vm, object, first + i, vm->operands[vm->count + i]);
    return object;
}

static inline value enter(struct vm *vm, const struct instruction *entry, value parent)
{
    value frame = pop_into(vm, FRAME, entry->b, FRAME_VARIABLES, entry->a + entry->rest);
    initialise(vm, frame, FRAME_PARENT, parent);
    return frame;
}

/* The continuation of a call instruction. It takes over the caller's operands. */
static inline value suspend(struct vm *vm, const struct instruction *call, value frame,
                            value caller)
{
    int64_t depth = caller ? integer_of(slots(caller)[RESUME_DEPTH]) + 1 : 1;
    if (depth > MAX_CALL_DEPTH)
        fail(vm, 0, "recursion is more than %d calls deep", MAX_CALL_DEPTH);
    value made =
        pop_into(vm, CONTINUATION, RESUME_OPERANDS + vm->count, RESUME_OPERANDS, vm->count);
    initialise(vm, made, RESUME_CODE, (value)call);
    initialise(vm, made, RESUME_FRAME, frame);
    initialise(vm, made, RESUME_CALLER, caller);
    slots(made)[RESUME_DEPTH] = integer(depth); /* an integer needs no barrier */
    return made;
}

static inline value *local(value frame, const struct instruction *code)
{
    for (uint32_t level = code->a; level > 0; level--)
        frame = slots(frame)[FRAME_PARENT];
    return &slots(frame)[code->b];
}

static inline value defined(struct vm *vm, const struct instruction *code, value v)
{
    if (!v) {
        vm->line = code->line;
        fail(vm, code->operand, "unbound variable:");
    }
    return v;
}

static inline void check_count(struct vm *vm, value procedure, size_t count, size_t least,
                               size_t most)
{
    if (count < least || count > most)
        fail(vm, procedure, "wrong number of arguments (%zu) to", count);
}

static inline value enter_closure(struct vm *vm, value closure, size_t count)
{
    const struct instruction *entry = (void *)slots(closure)[CLOSURE_CODE];
    check_count(vm, closure, count, entry->a, entry->rest ? ANY : entry->a);
    if (entry->rest) {
        size_t extra = count - entry->a;
        value list = make_list(vm, vm->operands + vm->count - extra, extra, NIL);
        vm->count -= extra;
        push(vm, list);
    }
    return enter(vm, entry, slots(closure)[CLOSURE_FRAME]);
}

/* Turns the operands (f a b (c d)) into (a b c d), and returns f. */
static value spread(struct vm *vm, size_t *count)
{
    value *args = vm->operands + vm->count - *count;
    value procedure = args[0], list = args[*count - 1];
    if (list_length(vm, list) < 0)
        fail(vm, list, "apply: expected list, got");
    *count -= 2;
    vm->count -= 2;
    for (size_t i = 0; i < *count; i++)
        args[i] = args[i + 1];
    for (; is_pair(list); list = cdr(list), ++*count)
        push(vm, car(list));
    return procedure;
}

/* Before an instruction that may allocate: tells the profile where the machine is. */
static inline void note_place(struct vm *vm, const struct instruction *code, value caller)
{
    vm->code = code;
    vm->caller = caller;
    vm->primitive = NULL;
}

value execute(struct vm *vm, const struct instruction *code)
{
    static const struct instruction just_return = {.opcode = OP_RETURN};
    value result = UNSPECIFIED, frame = 0, caller = 0;
    for (;;) {
        switch (code->opcode) {
        case OP_CONSTANT:
            result = code->operand;
            break;
        case OP_LOCAL:
            result = defined(vm, code, *local(frame, code));
            break;
        case OP_GLOBAL:
            result = defined(vm, code, global(code->operand, code->b));
            break;
        case OP_SET_LOCAL:
            jd_store_word(vm->thread, local(frame, code), result);
            result = UNSPECIFIED;
            break;
        case OP_SET_GLOBAL:
            if (!code->a)
                defined(vm, code, global(code->operand, code->b));
            set_global(vm, code->operand, code->b, result);
            result = UNSPECIFIED;
            break;
        case OP_BRANCH:
            code = result == FALSE ? (void *)code->operand : code->next;
            continue;
        case OP_CLOSURE:
            note_place(vm, code, caller);
            result = make_filled(vm, CLOSURE, (value[]){code->operand, frame}, CLOSURE_SLOTS);
            break;
        case OP_ENTER:
            note_place(vm, code, caller);
            frame = enter(vm, code, frame);
            break;
        case OP_LEAVE:
            frame = slots(frame)[FRAME_PARENT];
            break;
        case OP_RETURN:
            if (!caller) {
                note_place(vm, NULL, 0);
                return result;
            }
            for (size_t i = RESUME_OPERANDS; i < length_of(caller); i++)
                push(vm, slots(caller)[i]);
            code = (void *)slots(caller)[RESUME_CODE]; /* the call, which now has its result */
            frame = slots(caller)[RESUME_FRAME];
            caller = slots(caller)[RESUME_CALLER];
            break;
        case OP_CALL:
            note_place(vm, code, caller);
            vm->line = code->line ? code->line : vm->line;
            size_t count = code->a;
        call:
            if (type_of(result) == CLOSURE) {
                value callee = enter_closure(vm, result, count);
                if (code->push || code->next->opcode != OP_RETURN)
                    caller = suspend(vm, code, frame, caller);
                frame = callee;
                code = ((struct instruction *)slots(result)[CLOSURE_CODE])->next;
                continue;
            }
            if (type_of(result) == CONTINUATION) {
                check_count(vm, result, count, 0, 1);
                caller = result;
                result = count ? vm->operands[vm->count - 1] : UNSPECIFIED;
                vm->count = 0;
                code = &just_return;
                jd_safepoint(vm->thread); /* the one way to loop without a frame */
                continue;
            }
            if (type_of(result) != PRIMITIVE)
                fail(vm, result, "not a procedure:");
            const struct primitive *primitive = vm->primitive = (void *)result;
            check_count(vm, result, count, primitive->least, primitive->most);
            if (primitive->call) {
                result = primitive->call(vm, vm->operands + vm->count - count, count);
                vm->count -= count;
                break;
            }
            if (primitive->variant == APPLY) {
                result = spread(vm, &count);
            } else {
                static const struct instruction tail_call = {
                    .opcode = OP_CALL, .next = (struct instruction *)&just_return};
                result = vm->operands[--vm->count];
                caller = suspend(vm, code, frame, caller);
                push(vm, caller);
                code = &tail_call;
            }
            goto call;
        }
        if (code->push)
            push(vm, result);
        code = code->next;
    }
}

value call_thunk(struct vm *vm, value thunk)
{
    return evaluate(vm, LIST(LIST(KEYWORD(QUOTE), thunk)), 0);
}

DEFINE(exit_program)
{
    value status = count ? args[0] : TRUE;
    finish(vm, type_of(status) == INTEGER ? (int)(integer_of(status) & 255) : status == FALSE);
}

DEFINE(raise_error)
{
    fail(vm, 0, "%ls", text_of(check(vm, args[0], STRING)));
}

DEFINE(collect)
{
    jd_collect(vm->thread);
    jd_finalizers_run(vm->thread);
    return UNSPECIFIED;
}

const struct primitive control_primitives[] = {
    BUILTIN("apply", NULL, 2, ANY, APPLY),  BUILTIN("call/cc", NULL, 1, 1, CALL_CC),
    BUILTIN("exit", exit_program, 0, 1, 0), BUILTIN("%fail", raise_error, 1, 1, 0),
    BUILTIN("gc", collect, 0, 0, 0),        {.name = NULL},
};
