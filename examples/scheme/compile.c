/* From forms to instructions, with every variable resolved to a slot. Code is built backwards:
 * each function gets the instruction that follows, so a call before OP_RETURN is a tail call.
 *
 * A scope is a list of frames, and a frame is a list of names, the latest first. */
#include "code.h"

struct compiler {
    struct vm *vm;
    value lines, owner;
    unsigned depth;
};

typedef struct instruction *code;

/* What follows an expression: perhaps a push of its result, and then more code. */
struct sequel {
    code then;
    bool push;
};

static code compile(struct compiler *c, value form, value scope, struct sequel next);

static const struct {
    const char *name;
    enum form form;
} keywords[] = {
    {"quote", QUOTE},
    {"if", IF},
    {"define", DEFINITION},
    {"set!", SET},
    {"lambda", LAMBDA},
    {"begin", BEGIN},
    {"let", LET},
    {"let*", LET_STAR},
    {"letrec", LETREC},
    {"letrec*", LETREC},
    {"and", AND},
    {"or", OR},
    {"when", WHEN},
    {"unless", UNLESS},
    {"cond", COND},
    {"case", CASE},
    {"do", DO},
    {"quasiquote", QUASIQUOTE},
    {"define-record-type", DEFINE_RECORD},
    {"with-mutex", WITH_MUTEX},
    {"use-modules", USE_MODULES},
    {"import", USE_MODULES},
    {"define-syntax", UNSUPPORTED},
    {"define-macro", UNSUPPORTED},
};

void define_keywords(struct vm *vm)
{
    for (size_t i = 0; i < sizeof keywords / sizeof *keywords; i++)
        set_global(vm, symbol(vm, keywords[i].name), SYMBOL_LIBRARY, KEYWORD(keywords[i].form));
}

static code emit(struct compiler *c, struct instruction fields, struct sequel next)
{
    code made = allocate(c->vm, runtime.code_kind, sizeof *made);
    fields.line = c->lines ? c->vm->line : 0;
    fields.owner = c->owner;
    fields.push = next.push;
    fields.next = next.then;
    *made = fields;
    return made;
}

static struct sequel then(code next)
{
    return (struct sequel){next, false};
}

static code emit_return(struct compiler *c)
{
    return emit(c, (struct instruction){.opcode = OP_RETURN}, then(NULL));
}

/* The instruction that reads `name`. */
static struct instruction resolve(struct compiler *c, value name, value scope)
{
    for (uint32_t level = 0; scope != NIL; scope = cdr(scope), level++)
        for (value names = car(scope); names != NIL; names = cdr(names))
            if (car(names) == name)
                return (struct instruction){.opcode = OP_LOCAL,
                                            .a = level,
                                            .b = FRAME_VARIABLES + list_length(c->vm, cdr(names)),
                                            .operand = name};
    return (struct instruction){
        .opcode = OP_GLOBAL, .b = c->lines ? SYMBOL_GLOBAL : SYMBOL_LIBRARY, .operand = name};
}

/* The special form that `head` stands for. Rewritten code holds keywords and not their names, so
 * it means the same under a variable called `if`. */
static enum form keyword(struct compiler *c, value head, value scope)
{
    if (type_of(head) == SYMBOL) {
        struct instruction variable = resolve(c, head, scope);
        head = variable.opcode == OP_GLOBAL ? global(head, variable.b) : 0;
    }
    bool is_keyword = (head & TAG_MASK) == TAG_CONSTANT && head >= KEYWORD(0);
    return is_keyword ? (enum form)((head - KEYWORD(0)) >> TAG_BITS) : NO_FORM;
}

static void note_line(struct compiler *c, value form)
{
    value line = c->lines ? table_get(c->vm, c->lines, BY_EQ, form) : 0;
    if (line)
        c->vm->line = (unsigned)integer_of(line);
}

static value defined_name(struct vm *vm, value form)
{
    check_parts(vm, form, form, 3, ANY);
    value name = is_pair(nth(form, 1)) ? car(nth(form, 1)) : nth(form, 1);
    check_syntax(vm, form, type_of(name) == SYMBOL);
    return name;
}

/* Adds the names that `forms` define to the scope's first frame. */
static void declare(struct compiler *c, value forms, value scope)
{
    struct vm *vm = c->vm;
    unsigned line = vm->line;
    check_nesting(vm, ++c->depth, "syntax error");
    for (; is_pair(forms); forms = cdr(forms)) {
        value form = car(forms);
        enum form kind = is_pair(form) ? keyword(c, car(form), scope) : NO_FORM;
        note_line(c, form);
        if (kind == DEFINITION)
            jd_store_word(vm->thread, &pair_of(scope)->car,
                          cons(vm, defined_name(vm, form), car(scope)));
        else if (kind == BEGIN)
            declare(c, cdr(form), scope);
        else if (kind == DEFINE_RECORD)
            declare(c, cdr(expand(vm, kind, form)), scope);
    }
    c->depth--;
    vm->line = line;
}

static code compile_sequence(struct compiler *c, value forms, value scope, struct sequel next)
{
    if (forms == NIL)
        return compile(c, UNSPECIFIED, scope, next);
    for (forms = reverse(c->vm, forms); forms != NIL; forms = cdr(forms))
        next = then(compile(c, car(forms), scope, next));
    return next.then;
}

static code compile_operands(struct compiler *c, value last_first, value scope, code next)
{
    for (; last_first != NIL; last_first = cdr(last_first))
        next = compile(c, car(last_first), scope, (struct sequel){next, true});
    return next;
}

static value add_parameter(struct vm *vm, value form, value name, value names)
{
    check_syntax(vm, form, type_of(name) == SYMBOL);
    for (value other = names; other != NIL; other = cdr(other))
        if (car(other) == name)
            fail(vm, name, "syntax error: a name is bound twice:");
    return cons(vm, name, names);
}

/* An OP_ENTER for the parameters and the body's definitions, followed by the body. */
static code compile_body(struct compiler *c, value form, value name, value parameters, value scope,
                         code next)
{
    struct vm *vm = c->vm;
    struct instruction entry = {.opcode = OP_ENTER, .operand = name};
    value names = NIL, body = cdr(cdr(form));
    for (; is_pair(parameters); parameters = cdr(parameters), entry.a++)
        names = add_parameter(vm, form, car(parameters), names);
    entry.rest = parameters != NIL;
    scope = cons(vm, entry.rest ? add_parameter(vm, form, parameters, names) : names, scope);
    declare(c, body, scope);
    entry.b = FRAME_VARIABLES + list_length(vm, car(scope));
    return emit(c, entry, then(compile_sequence(c, body, scope, then(next))));
}

static code compile_lambda(struct compiler *c, value form, value name, value parameters,
                           value scope, struct sequel next)
{
    code entry = compile_body(c, form, name, parameters, scope, emit_return(c));
    return emit(c, (struct instruction){.opcode = OP_CLOSURE, .operand = (value)entry}, next);
}

static code compile_bind(struct compiler *c, value form, value scope, struct sequel next)
{
    struct vm *vm = c->vm;
    value names = NIL, operands = NIL;
    for (value bindings = nth(form, 1); bindings != NIL; bindings = cdr(bindings)) {
        names = cons(vm, car(car(bindings)), names);
        operands = cons(vm, nth(car(bindings), 1), operands);
    }
    if (next.push || next.then->opcode != OP_RETURN)
        next.then = emit(c, (struct instruction){.opcode = OP_LEAVE}, next);
    code body = compile_body(c, form, FALSE, reverse(vm, names), scope, next.then);
    return compile_operands(c, operands, scope, body);
}

static code compile_assignment(struct compiler *c, enum form kind, value form, value scope,
                               struct sequel next)
{
    struct vm *vm = c->vm;
    value name = defined_name(vm, form), target = nth(form, 1);
    struct instruction set = resolve(c, name, scope);
    if (kind == DEFINITION && scope != NIL && (set.opcode != OP_LOCAL || set.a > 0))
        fail(vm, name, "syntax error: a definition where an expression belongs:");
    if (set.opcode == OP_GLOBAL)
        set.a = kind == DEFINITION;
    set.opcode = set.opcode == OP_GLOBAL ? OP_SET_GLOBAL : OP_SET_LOCAL;
    next = then(emit(c, set, next));
    bool is_procedure = kind == DEFINITION && is_pair(target);
    check_syntax(vm, form, is_procedure || (target == name && list_length(vm, form) == 3));
    value outer = c->owner;
    if (kind == DEFINITION && scope == NIL)
        c->owner = name;
    code compiled = is_procedure ? compile_lambda(c, form, name, cdr(target), scope, next)
                                 : compile(c, nth(form, 2), scope, next);
    c->owner = outer;
    return compiled;
}

static code compile_list(struct compiler *c, value form, value scope, struct sequel next)
{
    struct vm *vm = c->vm;
    enum form kind = keyword(c, car(form), scope);
    check_parts(vm, form, form, 1, ANY);
    switch (kind) {
    case QUOTE:
        check_parts(vm, form, form, 2, 2);
        return emit(c, (struct instruction){.opcode = OP_CONSTANT, .operand = nth(form, 1)}, next);
    case IF: {
        check_parts(vm, form, form, 3, 4);
        code yes = compile(c, nth(form, 2), scope, next);
        code no = compile_sequence(c, cdr(cdr(cdr(form))), scope, next);
        struct instruction branch = {.opcode = OP_BRANCH, .operand = (value)no};
        return compile(c, nth(form, 1), scope, then(emit(c, branch, then(yes))));
    }
    case DEFINITION:
    case SET:
        return compile_assignment(c, kind, form, scope, next);
    case LAMBDA:
        check_parts(vm, form, form, 3, ANY);
        return compile_lambda(c, form, FALSE, nth(form, 1), scope, next);
    case BEGIN:
        return compile_sequence(c, cdr(form), scope, next);
    case BIND:
        return compile_bind(c, form, scope, next);
    case NO_FORM: {
        struct instruction call = {.opcode = OP_CALL, .a = list_length(vm, cdr(form))};
        code callee = compile(c, car(form), scope, then(emit(c, call, next)));
        return compile_operands(c, reverse(vm, cdr(form)), scope, callee);
    }
    default:
        return compile(c, expand(vm, kind, form), scope, next);
    }
}

static code compile(struct compiler *c, value form, value scope, struct sequel next)
{
    struct vm *vm = c->vm;
    check_syntax(vm, form, form != NIL);
    if (type_of(form) == SYMBOL) {
        check_syntax(vm, form, keyword(c, form, scope) == NO_FORM);
        return emit(c, resolve(c, form, scope), next);
    }
    if (!is_pair(form))
        return emit(c, (struct instruction){.opcode = OP_CONSTANT, .operand = form}, next);

    unsigned line = vm->line;
    note_line(c, form);
    check_nesting(vm, ++c->depth, "syntax error");
    code compiled = compile_list(c, form, scope, next);
    c->depth--;
    vm->line = line;
    return compiled;
}

value evaluate(struct vm *vm, value form, value lines)
{
    struct compiler c = {.vm = vm, .lines = lines};
    return execute(vm, compile(&c, form, NIL, then(emit_return(&c))));
}
