/* Pairs, vectors, strings, characters, symbols and records: the primitives that prelude.scm builds
 * on. Loops that do not allocate call jd_safepoint, so that other threads' pauses do not wait. */
#include <wctype.h>

#include "scheme.h"

ptrdiff_t list_length(struct vm *vm, value list)
{
    ptrdiff_t length = 0;
    for (value landmark = list; is_pair(list); jd_safepoint(vm->thread)) {
        list = cdr(list);
        if (list == landmark)
            return CIRCULAR;
        length++;
        if ((length & (length - 1)) == 0)
            landmark = list;
    }
    return list == NIL ? length : DOTTED;
}

static size_t check_list(struct vm *vm, value list)
{
    ptrdiff_t length = list_length(vm, list);
    if (length < 0)
        fail(vm, list, "%s: expected list, got", vm->primitive->name);
    return (size_t)length;
}

value reverse(struct vm *vm, value list)
{
    value reversed = NIL;
    for (; is_pair(list); list = cdr(list))
        reversed = cons(vm, car(list), reversed);
    return reversed;
}

value list_to(struct vm *vm, enum type type, value list)
{
    size_t length = check_list(vm, list);
    value made = type == STRING ? make_string(vm, NULL, length) : make_object(vm, type, length);
    for (size_t i = 0; i < length; i++, list = cdr(list)) {
        if (type == STRING)
            text_of(made)[i] = character_of(check(vm, car(list), CHARACTER));
        else
            jd_store_word(vm->thread, &slots(made)[i], car(list));
        jd_safepoint(vm->thread);
    }
    return made;
}

bool equal(struct vm *vm, value a, value b, unsigned depth)
{
    check_nesting(vm, depth, "equal?");
    value landmark_a = 0, landmark_b = 0;
    for (size_t steps = 0; a != b && is_pair(a) && is_pair(b); a = cdr(a), b = cdr(b), steps++) {
        if (a == landmark_a && b == landmark_b)
            return true; /* both are circular, and have agreed all the way round */
        if ((steps & (steps - 1)) == 0)
            landmark_a = a, landmark_b = b;
        if (!equal(vm, car(a), car(b), depth + 1))
            return false;
    }
    jd_safepoint(vm->thread);
    enum type type = type_of(a);
    if (a == b || type != type_of(b) || (type != STRING && type != VECTOR && type != RECORD))
        return a == b;
    if (length_of(a) != length_of(b))
        return false;
    if (type == STRING)
        return wmemcmp(text_of(a), text_of(b), length_of(a)) == 0;
    for (size_t i = 0; i < length_of(a); i++)
        if (!equal(vm, slots(a)[i], slots(b)[i], depth + 1))
            return false;
    return true;
}

DEFINE(is_type)
{
    return boolean((vm->primitive->variant >> type_of(args[0])) & 1);
}

DEFINE(is_constant)
{
    return boolean(args[0] == (value)vm->primitive->variant);
}

DEFINE(is_eq)
{
    return boolean(args[0] == args[1]);
}

DEFINE(is_equal)
{
    return boolean(equal(vm, args[0], args[1], 0));
}

DEFINE(is_list)
{
    return boolean(list_length(vm, args[0]) >= 0);
}

DEFINE(new_pair)
{
    return cons(vm, args[0], args[1]);
}

/* The letters of the primitive's name are the path. */
DEFINE(follow)
{
    value v = args[0];
    for (int i = vm->primitive->variant; i > 0; i--)
        v = (vm->primitive->name[i] == 'a' ? car : cdr)(check(vm, v, PAIR));
    return v;
}

DEFINE(set_half)
{
    struct pair *pair = pair_of(check(vm, args[0], PAIR));
    jd_store_word(vm->thread, vm->primitive->variant ? &pair->cdr : &pair->car, args[1]);
    return UNSPECIFIED;
}

DEFINE(new_list)
{
    return make_list(vm, args, count, NIL);
}

DEFINE(count_list)
{
    return integer((int64_t)check_list(vm, args[0]));
}

DEFINE(reverse_list)
{
    check_list(vm, args[0]);
    return reverse(vm, args[0]);
}

DEFINE(convert_list)
{
    return list_to(vm, vm->primitive->variant, args[0]);
}

DEFINE(new_object)
{
    return make_filled(vm, vm->primitive->variant, args, count);
}

DEFINE(new_vector)
{
    size_t length = check_index(vm, args[0], INTEGER_MAX);
    value vector = make_object(vm, VECTOR, length);
    jd_fill(vm->thread, slots(vector), count > 1 ? args[1] : UNSPECIFIED, length);
    return vector;
}

DEFINE(count_elements)
{
    return integer((int64_t)length_of(check(vm, args[0], vm->primitive->variant)));
}

DEFINE(get_element)
{
    enum type type = vm->primitive->variant;
    size_t i = check_index(vm, args[1], length_of(check(vm, args[0], type)));
    return type == STRING ? character(text_of(args[0])[i]) : slots(args[0])[i];
}

DEFINE(set_element)
{
    enum type type = vm->primitive->variant;
    size_t i = check_index(vm, args[1], length_of(check(vm, args[0], type)));
    if (type == STRING)
        text_of(args[0])[i] = character_of(check(vm, args[2], CHARACTER));
    else
        jd_store_word(vm->thread, &slots(args[0])[i], args[2]);
    return UNSPECIFIED;
}

/* (procedure sequence [start [end]]) */
DEFINE(copy_part)
{
    enum type type = vm->primitive->variant;
    size_t end = length_of(check(vm, args[0], type));
    end = count > 2 ? check_index(vm, args[2], end + 1) : end;
    size_t start = count > 1 ? check_index(vm, args[1], end + 1) : 0;
    if (type == STRING)
        return make_string(vm, text_of(args[0]) + start, end - start);
    value copy = make_object(vm, VECTOR, end - start);
    jd_copy(vm->thread, slots(copy), slots(args[0]) + start, end - start);
    return copy;
}

DEFINE(new_string)
{
    size_t length = check_index(vm, args[0], INTEGER_MAX);
    value string = make_string(vm, NULL, length);
    wmemset(text_of(string), count > 1 ? character_of(check(vm, args[1], CHARACTER)) : 0, length);
    return string;
}

DEFINE(append_strings)
{
    size_t length = 0;
    for (size_t i = 0; i < count; i++)
        length += length_of(check(vm, args[i], STRING));
    value string = make_string(vm, NULL, length);
    wchar_t *end = text_of(string);
    for (size_t i = 0; i < count; i++)
        end = wmemcpy(end, text_of(args[i]), length_of(args[i])) + length_of(args[i]);
    return string;
}

DEFINE(order_strings)
{
    size_t a = length_of(check(vm, args[0], STRING)), b = length_of(check(vm, args[1], STRING));
    int order = wmemcmp(text_of(args[0]), text_of(args[1]), a < b ? a : b);
    return integer(order ? order : (int64_t)a - (int64_t)b);
}

DEFINE(string_to_symbol)
{
    return intern(vm, check(vm, args[0], STRING));
}

DEFINE(symbol_to_string)
{
    value name = slots(check(vm, args[0], SYMBOL))[SYMBOL_NAME];
    return make_string(vm, text_of(name), length_of(name));
}

DEFINE(char_to_integer)
{
    return integer(character_of(check(vm, args[0], CHARACTER)));
}

DEFINE(integer_to_char)
{
    if (!is_code_point(integer_of(check(vm, args[0], INTEGER))))
        fail(vm, args[0], "integer->char: out of range:");
    return character((wint_t)integer_of(args[0]));
}

DEFINE(change_case)
{
    wint_t c = (wint_t)character_of(check(vm, args[0], CHARACTER));
    return character(vm->primitive->variant ? towupper(c) : towlower(c));
}

DEFINE(classify)
{
    static int (*const classes[])(wint_t) = {iswalpha, iswdigit, iswspace, iswupper, iswlower};
    wint_t c = (wint_t)character_of(check(vm, args[0], CHARACTER));
    return boolean(classes[vm->primitive->variant](c));
}

#define IS(name, types) BUILTIN(name, is_type, 1, 1, types)
#define PATH(name) BUILTIN(name, follow, 1, 1, sizeof(name) - sizeof("cr"))

const struct primitive data_primitives[] = {
    IS("pair?", 1 << PAIR),
    IS("integer?", 1 << INTEGER),
    IS("char?", 1 << CHARACTER),
    IS("symbol?", 1 << SYMBOL),
    IS("string?", 1 << STRING),
    IS("vector?", 1 << VECTOR),
    IS("record?", 1 << RECORD),
    IS("hash-table?", 1 << TABLE),
    IS("port?", 1 << PORT),
    IS("mutex?", 1 << MUTEX),
    IS("procedure?", 1 << CLOSURE | 1 << PRIMITIVE | 1 << CONTINUATION),
    BUILTIN("null?", is_constant, 1, 1, NIL),
    BUILTIN("not", is_constant, 1, 1, FALSE),
    BUILTIN("eof-object?", is_constant, 1, 1, END_OF_FILE),
    BUILTIN("eq?", is_eq, 2, 2, 0),
    BUILTIN("equal?", is_equal, 2, 2, 0),
    BUILTIN("list?", is_list, 1, 1, 0),
    BUILTIN("cons", new_pair, 2, 2, 0),
    PATH("car"),
    PATH("cdr"),
    PATH("caar"),
    PATH("cadr"),
    PATH("cdar"),
    PATH("cddr"),
    PATH("caaar"),
    PATH("caadr"),
    PATH("cadar"),
    PATH("caddr"),
    PATH("cdaar"),
    PATH("cdadr"),
    PATH("cddar"),
    PATH("cdddr"),
    PATH("caaaar"),
    PATH("caaadr"),
    PATH("caadar"),
    PATH("caaddr"),
    PATH("cadaar"),
    PATH("cadadr"),
    PATH("caddar"),
    PATH("cadddr"),
    PATH("cdaaar"),
    PATH("cdaadr"),
    PATH("cdadar"),
    PATH("cdaddr"),
    PATH("cddaar"),
    PATH("cddadr"),
    PATH("cdddar"),
    PATH("cddddr"),
    BUILTIN("set-car!", set_half, 2, 2, false),
    BUILTIN("set-cdr!", set_half, 2, 2, true),
    BUILTIN("list", new_list, 0, ANY, 0),
    BUILTIN("length", count_list, 1, 1, 0),
    BUILTIN("reverse", reverse_list, 1, 1, 0),
    BUILTIN("vector", new_object, 0, ANY, VECTOR),
    BUILTIN("make-vector", new_vector, 1, 2, 0),
    BUILTIN("list->vector", convert_list, 1, 1, VECTOR),
    BUILTIN("vector-length", count_elements, 1, 1, VECTOR),
    BUILTIN("vector-ref", get_element, 2, 2, VECTOR),
    BUILTIN("vector-set!", set_element, 3, 3, VECTOR),
    BUILTIN("vector-copy", copy_part, 1, 3, VECTOR),
    BUILTIN("%record", new_object, 1, ANY, RECORD),
    BUILTIN("%record-ref", get_element, 2, 2, RECORD),
    BUILTIN("%record-set!", set_element, 3, 3, RECORD),
    BUILTIN("make-string", new_string, 1, 2, 0),
    BUILTIN("list->string", convert_list, 1, 1, STRING),
    BUILTIN("string-length", count_elements, 1, 1, STRING),
    BUILTIN("string-ref", get_element, 2, 2, STRING),
    BUILTIN("string-set!", set_element, 3, 3, STRING),
    BUILTIN("substring", copy_part, 1, 3, STRING),
    BUILTIN("string-append", append_strings, 0, ANY, 0),
    BUILTIN("%string-order", order_strings, 2, 2, 0),
    BUILTIN("string->symbol", string_to_symbol, 1, 1, 0),
    BUILTIN("symbol->string", symbol_to_string, 1, 1, 0),
    BUILTIN("char->integer", char_to_integer, 1, 1, 0),
    BUILTIN("integer->char", integer_to_char, 1, 1, 0),
    BUILTIN("char-upcase", change_case, 1, 1, true),
    BUILTIN("char-downcase", change_case, 1, 1, false),
    BUILTIN("char-alphabetic?", classify, 1, 1, 0),
    BUILTIN("char-numeric?", classify, 1, 1, 1),
    BUILTIN("char-whitespace?", classify, 1, 1, 2),
    BUILTIN("char-upper-case?", classify, 1, 1, 3),
    BUILTIN("char-lower-case?", classify, 1, 1, 4),
    {.name = NULL},
};
