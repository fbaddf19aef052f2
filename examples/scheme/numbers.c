/* Integers. A result that does not fit 63 bits is an error. */
#include <wctype.h>

#include "scheme.h"

enum { QUOTIENT, REMAINDER, MODULO };
enum { BELOW = 1, SAME = 2, ABOVE = 4 }; /* a comparison is the set of orders that it accepts */

static inline int64_t number(struct vm *vm, value v)
{
    return integer_of(v & 1 ? v : check(vm, v, INTEGER));
}

static inline int64_t fitting(struct vm *vm, __int128 result)
{
    if (result < INTEGER_MIN || result > INTEGER_MAX)
        fail(vm, 0, "%s: integer overflow: integers have 63 bits", vm->primitive->name);
    return (int64_t)result;
}

value parse_integer(struct vm *vm, const wchar_t *text, int radix)
{
    wchar_t *end;
    const wchar_t *digits = text + (*text == '-' || *text == '+');
    long long result = wcstoll(text, &end, radix); /* saturates, which is out of our range */
    if (iswalnum(*digits) && end > text && !*end) {
        if (result < INTEGER_MIN || result > INTEGER_MAX)
            fail(vm, 0, "integer overflow: %.40ls does not fit 63 bits", text);
        return integer(result);
    }
    if (radix == 10 && iswdigit(digits[*digits == '.'])) {
        bool fraction = *end == '/' && iswdigit(end[1]);
        wcstod(fraction ? end + 1 : text, &end);
        if (!*end)
            fail(vm, 0, "only integers are supported, not %.40ls", text);
    }
    return FALSE;
}

DEFINE(add)
{
    __int128 sum = 0;
    for (size_t i = 0; i < count; i++)
        sum += number(vm, args[i]);
    return integer(fitting(vm, sum));
}

DEFINE(subtract)
{
    __int128 rest = count > 1 ? number(vm, args[0]) : 0;
    for (size_t i = count > 1; i < count; i++)
        rest -= number(vm, args[i]);
    return integer(fitting(vm, rest));
}

DEFINE(multiply)
{
    int64_t product = 1;
    for (size_t i = 0; i < count; i++)
        product = fitting(vm, (__int128)product * number(vm, args[i]));
    return integer(product);
}

DEFINE(divide)
{
    int64_t a = number(vm, args[0]), b = number(vm, args[1]);
    if (b == 0)
        fail(vm, 0, "%s: division by zero", vm->primitive->name);
    if (vm->primitive->variant == QUOTIENT)
        return integer(fitting(vm, a / b));
    bool adjust = vm->primitive->variant == MODULO && a % b != 0 && (a < 0) != (b < 0);
    return integer(a % b + (adjust ? b : 0));
}

DEFINE(compare)
{
    bool holds = true;
    int64_t a = number(vm, args[0]);
    for (size_t i = 1; i < count; i++) {
        int64_t b = number(vm, args[i]);
        holds &= (vm->primitive->variant & (a < b ? BELOW : a == b ? SAME : ABOVE)) != 0;
        a = b;
    }
    return boolean(holds);
}

DEFINE(bitwise)
{
    int operation = vm->primitive->variant;
    int64_t bits = operation == '&' ? -1 : 0;
    for (size_t i = 0; i < count; i++) {
        int64_t n = number(vm, args[i]);
        bits = operation == '&' ? bits & n : operation == '|' ? bits | n : bits ^ n;
    }
    return integer(bits);
}

DEFINE(shift)
{
    int64_t n = number(vm, args[0]), by = number(vm, args[1]);
    if (by < 0)
        return integer(n >> (by < -63 ? 63 : -by));
    return integer(fitting(vm, n * ((__int128)1 << (by > 63 ? 63 : by))));
}

static int radix_argument(struct vm *vm, const value *args, size_t count)
{
    int64_t radix = count > 1 ? number(vm, args[1]) : 10;
    if (radix < 2 || radix > 36)
        fail(vm, args[1], "%s: the radix must be 2 to 36, not", vm->primitive->name);
    return (int)radix;
}

DEFINE(number_to_string)
{
    wchar_t text[64], *end = text + 64, *start = end;
    int64_t n = number(vm, args[0]), rest = n < 0 ? -n : n;
    int radix = radix_argument(vm, args, count);
    do
        *--start = L"0123456789abcdefghijklmnopqrstuvwxyz"[rest % radix];
    while ((rest /= radix) > 0);
    if (n < 0)
        *--start = '-';
    return make_string(vm, start, (size_t)(end - start));
}

DEFINE(string_to_number)
{
    return parse_integer(vm, text_of(check(vm, args[0], STRING)), radix_argument(vm, args, count));
}

const struct primitive number_primitives[] = {
    BUILTIN("+", add, 0, ANY, 0),
    BUILTIN("-", subtract, 1, ANY, 0),
    BUILTIN("*", multiply, 0, ANY, 0),
    BUILTIN("quotient", divide, 2, 2, QUOTIENT),
    BUILTIN("remainder", divide, 2, 2, REMAINDER),
    BUILTIN("modulo", divide, 2, 2, MODULO),
    BUILTIN("=", compare, 1, ANY, SAME),
    BUILTIN("<", compare, 1, ANY, BELOW),
    BUILTIN(">", compare, 1, ANY, ABOVE),
    BUILTIN("<=", compare, 1, ANY, BELOW | SAME),
    BUILTIN(">=", compare, 1, ANY, ABOVE | SAME),
    BUILTIN("logand", bitwise, 0, ANY, '&'),
    BUILTIN("logior", bitwise, 0, ANY, '|'),
    BUILTIN("logxor", bitwise, 0, ANY, '^'),
    BUILTIN("ash", shift, 2, 2, 0),
    BUILTIN("number->string", number_to_string, 1, 2, 0),
    BUILTIN("string->number", string_to_number, 1, 2, 0),
    {.name = NULL},
};
