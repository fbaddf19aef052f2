/* The derived forms, each rewritten into simpler ones. A rewrite cannot capture or be misled by
 * the program's names: its temporaries are fresh symbols, and it holds procedures themselves. */
#include "code.h"

void check_syntax(struct vm *vm, value form, bool good)
{
    if (!good)
        fail(vm, form, "syntax error in");
}

void check_parts(struct vm *vm, value form, value list, size_t least, size_t most)
{
    ptrdiff_t length = list_length(vm, list);
    check_syntax(vm, form, length >= (ptrdiff_t)least && length <= (ptrdiff_t)most);
}

static void check_bindings(struct vm *vm, value form, value bindings, size_t most)
{
    check_parts(vm, form, bindings, 0, ANY);
    for (; bindings != NIL; bindings = cdr(bindings)) {
        check_parts(vm, form, car(bindings), 2, most);
        check_syntax(vm, form, type_of(car(car(bindings))) == SYMBOL);
    }
}

static value temporary(struct vm *vm)
{
    return make_symbol(vm, L"temporary", wcslen(L"temporary"));
}

static value library(struct vm *vm, const char *name)
{
    return slots(symbol(vm, name))[SYMBOL_LIBRARY];
}

static value form2(struct vm *vm, value head, value second, value rest)
{
    return cons(vm, head, cons(vm, second, rest));
}

static value quoted(struct vm *vm, value datum)
{
    return LIST(KEYWORD(QUOTE), datum);
}

static value bind(struct vm *vm, value name, value initial, value body)
{
    value binding = LIST(name, initial), bindings = LIST(binding);
    return LIST(KEYWORD(BIND), bindings, body);
}

/* Part `index` of each binding, or its name if it has no such part. */
static value column(struct vm *vm, value bindings, ptrdiff_t index)
{
    value parts = NIL;
    for (; bindings != NIL; bindings = cdr(bindings)) {
        value binding = car(bindings);
        parts = cons(vm, nth(binding, list_length(vm, binding) > index ? index : 0), parts);
    }
    return reverse(vm, parts);
}

static value loop(struct vm *vm, value name, value bindings, value body)
{
    value definition =
        form2(vm, KEYWORD(DEFINITION), cons(vm, name, column(vm, bindings, 0)), body);
    return cons(vm, LIST(KEYWORD(BIND), NIL, definition, name), column(vm, bindings, 1));
}

static value expand_let(struct vm *vm, enum form kind, value form)
{
    bool named = kind == LET && is_pair(cdr(form)) && type_of(nth(form, 1)) == SYMBOL;
    check_parts(vm, form, form, 3 + named, ANY);
    value rest = named ? cdr(cdr(form)) : cdr(form), bindings = car(rest);
    check_bindings(vm, form, bindings, 2);
    if (kind == LET)
        return named ? loop(vm, nth(form, 1), bindings, cdr(rest)) : cons(vm, KEYWORD(BIND), rest);

    value body = cons(vm, form2(vm, KEYWORD(BIND), NIL, cdr(rest)), NIL);
    for (bindings = reverse(vm, bindings); bindings != NIL; bindings = cdr(bindings)) {
        value binding = car(bindings);
        body = kind == LETREC ? cons(vm, cons(vm, KEYWORD(DEFINITION), binding), body)
                              : cons(vm, bind(vm, car(binding), nth(binding, 1), car(body)), NIL);
    }
    return kind == LETREC ? form2(vm, KEYWORD(BIND), NIL, body) : car(body);
}

static value expand_do(struct vm *vm, value form)
{
    check_parts(vm, form, form, 3, ANY);
    value bindings = nth(form, 1), end = nth(form, 2), name = temporary(vm);
    check_bindings(vm, form, bindings, 3);
    check_parts(vm, form, end, 1, ANY);
    value commands = cons(vm, KEYWORD(BEGIN), cdr(cdr(cdr(form))));
    value again = LIST(KEYWORD(BEGIN), commands, cons(vm, name, column(vm, bindings, 2)));
    value body = LIST(KEYWORD(IF), car(end), cons(vm, KEYWORD(BEGIN), cdr(end)), again);
    return loop(vm, name, bindings, LIST(body));
}

static value either(struct vm *vm, value first, value second)
{
    value name = temporary(vm);
    return bind(vm, name, first, LIST(KEYWORD(IF), name, name, second));
}

static value expand_logic(struct vm *vm, enum form kind, value form)
{
    value tests = reverse(vm, cdr(form));
    if (tests == NIL)
        return boolean(kind == AND);
    value result = car(tests);
    while ((tests = cdr(tests)) != NIL)
        result = kind == AND ? LIST(KEYWORD(IF), car(tests), result, FALSE)
                             : either(vm, car(tests), result);
    return result;
}

/* The clauses of a `case` on the variable `key`, or of a `cond` if that is 0. */
static value expand_clauses(struct vm *vm, value form, value clauses, value key)
{
    value result = UNSPECIFIED;
    for (clauses = reverse(vm, clauses); clauses != NIL; clauses = cdr(clauses)) {
        value clause = car(clauses);
        check_parts(vm, form, clause, key ? 2 : 1, ANY);
        value test = car(clause), body = cons(vm, KEYWORD(BEGIN), cdr(clause));
        if (test == symbol(vm, "else")) {
            check_syntax(vm, form, result == UNSPECIFIED && cdr(clause) != NIL);
            test = TRUE;
        } else if (key) {
            check_parts(vm, form, test, 0, ANY);
            test = LIST(library(vm, "memv"), key, quoted(vm, test));
        }
        if (cdr(clause) == NIL) {
            result = either(vm, test, result);
        } else if (nth(clause, 1) == symbol(vm, "=>")) {
            check_parts(vm, form, clause, 3, 3);
            value name = temporary(vm), call = LIST(nth(clause, 2), key ? key : name);
            result = bind(vm, name, test, LIST(KEYWORD(IF), name, call, result));
        } else {
            result = LIST(KEYWORD(IF), test, body, result);
        }
    }
    return result;
}

static bool is_marked(struct vm *vm, value form, const char *mark)
{
    return is_pair(form) && car(form) == symbol(vm, mark) && list_length(vm, form) == 2;
}

/* `level` counts the quasiquotes that are open. The reader has bounded the recursion. */
static value expand_template(struct vm *vm, value template, unsigned level)
{
    if (type_of(template) == VECTOR) {
        value list = make_list(vm, slots(template), length_of(template), NIL);
        return LIST(library(vm, "list->vector"), expand_template(vm, list, level));
    }
    if (!is_pair(template))
        return quoted(vm, template);
    if (is_marked(vm, template, "unquote") && level == 1)
        return nth(template, 1);
    level += is_marked(vm, template, "quasiquote");
    level -= is_marked(vm, template, "unquote") ||
             (level > 1 && is_marked(vm, template, "unquote-splicing"));

    value pieces = LIST(library(vm, "append")), list = library(vm, "list");
    do {
        value item = car(template);
        bool splice = level == 1 && is_marked(vm, item, "unquote-splicing");
        item = splice ? nth(item, 1) : LIST(list, expand_template(vm, item, level));
        pieces = cons(vm, item, pieces);
        template = cdr(template);
    } while (is_pair(template) && !is_marked(vm, template, "unquote"));
    return reverse(vm, cons(vm, expand_template(vm, template, level), pieces));
}

/* (define name (maker 'type 'detail)) */
static value define_made(struct vm *vm, value name, const char *maker, value type, value detail)
{
    value call = LIST(library(vm, maker), quoted(vm, type), quoted(vm, detail));
    return LIST(KEYWORD(DEFINITION), name, call);
}

static value expand_record(struct vm *vm, value form)
{
    check_parts(vm, form, form, 4, ANY);
    value constructor = nth(form, 2), fields = cdr(cdr(cdr(cdr(form))));
    check_syntax(vm, form, type_of(nth(form, 1)) == SYMBOL);
    check_parts(vm, form, constructor, 1, ANY);
    check_bindings(vm, form, fields, 3);
    value type = cons(vm, nth(form, 1), column(vm, fields, 0));
    value all = LIST(define_made(vm, car(constructor), "%constructor", type, cdr(constructor)),
                     define_made(vm, nth(form, 3), "%predicate", type, FALSE));
    for (; fields != NIL; fields = cdr(fields)) {
        value field = car(fields);
        all = cons(vm, define_made(vm, nth(field, 1), "%getter", type, car(field)), all);
        if (cdr(cdr(field)) != NIL)
            all = cons(vm, define_made(vm, nth(field, 2), "%setter", type, car(field)), all);
    }
    return cons(vm, KEYWORD(BEGIN), all);
}

value expand(struct vm *vm, enum form kind, value form)
{
    switch (kind) {
    case LET:
    case LET_STAR:
    case LETREC:
        return expand_let(vm, kind, form);
    case AND:
    case OR:
        return expand_logic(vm, kind, form);
    case WHEN:
    case UNLESS: {
        check_parts(vm, form, form, 3, ANY);
        value body = cons(vm, KEYWORD(BEGIN), cdr(cdr(form)));
        return kind == WHEN ? LIST(KEYWORD(IF), nth(form, 1), body)
                            : LIST(KEYWORD(IF), nth(form, 1), UNSPECIFIED, body);
    }
    case COND:
        check_parts(vm, form, form, 2, ANY);
        return expand_clauses(vm, form, cdr(form), 0);
    case CASE: {
        check_parts(vm, form, form, 3, ANY);
        value key = temporary(vm);
        return bind(vm, key, nth(form, 1), expand_clauses(vm, form, cdr(cdr(form)), key));
    }
    case DO:
        return expand_do(vm, form);
    case QUASIQUOTE:
        check_parts(vm, form, form, 2, 2);
        return expand_template(vm, nth(form, 1), 1);
    case DEFINE_RECORD:
        return expand_record(vm, form);
    case WITH_MUTEX:
        check_parts(vm, form, form, 3, ANY);
        return LIST(library(vm, "%with-mutex"), nth(form, 1),
                    form2(vm, KEYWORD(LAMBDA), NIL, cdr(cdr(form))));
    case USE_MODULES:
        return UNSPECIFIED;
    default:
        fail(vm, car(form), "syntax error: macros are not supported:");
    }
}
