/* How Scheme values look in memory. The low three bits of a word are its tag:
 *
 *   xx1  a 63-bit integer        000  an object that starts with a header
 *   010  a pair, with no header  100  a character        110  a constant, or a keyword
 *
 * The word 0 is what a new object holds, and stands for "not yet defined". */
#ifndef SCHEME_VALUE_H
#define SCHEME_VALUE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <wchar.h>

typedef uintptr_t value;

enum { TAG_BITS = 3, TAG_MASK = 7, TAG_OBJECT = 0, TAG_PAIR = 2, TAG_CHAR = 4, TAG_CONSTANT = 6 };

#define CONSTANT(number) ((value)(number) << TAG_BITS | TAG_CONSTANT)
#define NIL CONSTANT(0)
#define FALSE CONSTANT(1)
#define TRUE CONSTANT(2)
#define UNSPECIFIED CONSTANT(3)
#define END_OF_FILE CONSTANT(4)
#define KEYWORD(form) CONSTANT(5 + (form))

#define INTEGER_MAX (INT64_MAX / 2)
#define INTEGER_MIN (INT64_MIN / 2)

enum type {
    /* A header, then `length` values. */
    VECTOR,
    SYMBOL,
    CLOSURE,
    FRAME,
    CONTINUATION,
    RECORD,
    /* A header, then the fields of struct table. */
    TABLE,
    /* A header, then bytes that the collector never reads. */
    STRING,
    PORT,
    MUTEX,
    CONDITION,
    BYTES,
    PRIMITIVE,
    /* No header. */
    PAIR,
    INTEGER,
    CHARACTER,
    OTHER,
    TYPE_COUNT
};

/* What the slots of each type hold. The library has globals of its own, so that a program can
 * redefine `reverse` without breaking `map`. */
enum { SYMBOL_NAME, SYMBOL_GLOBAL, SYMBOL_LIBRARY, SYMBOL_SLOTS };
enum { CLOSURE_CODE, CLOSURE_FRAME, CLOSURE_SLOTS };
enum { FRAME_PARENT, FRAME_VARIABLES };
enum { RESUME_CODE, RESUME_FRAME, RESUME_CALLER, RESUME_DEPTH, RESUME_OPERANDS };
enum { RECORD_TYPE, RECORD_FIELDS }; /* the type is a list: its name, then the fields' names */

struct header {
    uint32_t type, length;
};

struct object {
    struct header header;
    value slots[];
};

struct string {
    struct header header;
    wchar_t text[]; /* with a 0 at the end */
};

struct table {
    struct header header;
    value buckets, lock; /* the references */
    size_t count;        /* of entries, with those that have died */
    enum weakness { STRONG, WEAK_KEYS, WEAK_VALUES } weakness;
    enum sameness { BY_EQ, BY_EQUAL } sameness;
};

struct pair {
    value car, cdr;
};

static inline bool is_pair(value v)
{
    return (v & TAG_MASK) == TAG_PAIR;
}

static inline bool is_reference(value v)
{
    return is_pair(v) || (v & TAG_MASK) == TAG_OBJECT;
}

static inline void *address_of(value v)
{
    return (void *)(v & ~(value)TAG_MASK);
}

static inline enum type type_of(value v)
{
    if ((v & TAG_MASK) == TAG_OBJECT)
        return ((struct header *)v)->type;
    return v & 1 ? INTEGER : is_pair(v) ? PAIR : (v & TAG_MASK) == TAG_CHAR ? CHARACTER : OTHER;
}

static inline struct pair *pair_of(value v)
{
    return (struct pair *)(v - TAG_PAIR);
}

static inline value car(value v)
{
    return pair_of(v)->car;
}

static inline value cdr(value v)
{
    return pair_of(v)->cdr;
}

static inline value *slots(value v)
{
    return ((struct object *)v)->slots;
}

static inline wchar_t *text_of(value v)
{
    return ((struct string *)v)->text;
}

static inline size_t length_of(value v)
{
    return ((struct header *)v)->length;
}

static inline value integer(int64_t number)
{
    return (value)number << 1 | 1;
}

static inline int64_t integer_of(value v)
{
    return (int64_t)v >> 1;
}

static inline value character(wint_t code)
{
    return (value)code << TAG_BITS | TAG_CHAR;
}

static inline wchar_t character_of(value v)
{
    return (wchar_t)(v >> TAG_BITS);
}

static inline bool is_code_point(int64_t code)
{
    return code >= 0 && code <= 0x10ffff && (code < 0xd800 || code > 0xdfff);
}

static inline value boolean(bool truth)
{
    return truth ? TRUE : FALSE;
}

#endif
