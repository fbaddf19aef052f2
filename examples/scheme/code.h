/* Compiled code, and the special forms that it comes from. */
#ifndef SCHEME_CODE_H
#define SCHEME_CODE_H

#include "scheme.h"

/* The machine has a result, a frame of variables, a stack of operands and a continuation. */
enum opcode {
    OP_CONSTANT,   /* result = operand */
    OP_LOCAL,      /* result = slot b of the frame a levels up; operand is its name */
    OP_GLOBAL,     /* result = slot b of the symbol in operand */
    OP_SET_LOCAL,  /* the reverse of OP_LOCAL */
    OP_SET_GLOBAL, /* the reverse of OP_GLOBAL; the variable must exist, unless a is set */
    OP_BRANCH,     /* go to operand if result is #f */
    OP_CLOSURE,    /* result = a procedure whose OP_ENTER is operand */
    OP_ENTER,      /* pop a operands into a new frame of b slots; operand is a procedure's name */
    OP_LEAVE,      /* go back to the frame's parent */
    OP_CALL,       /* call result with a operands */
    OP_RETURN,     /* resume the continuation */
};

/* Instructions are heap objects, so the code of a form dies with its last closure. */
struct instruction {
    uint8_t opcode;
    bool push; /* afterwards, push the result */
    bool rest; /* OP_ENTER: further arguments become a list */
    uint32_t line, a, b;
    value operand; /* the collector reads the words from here on */
    struct instruction *next;
    value owner; /* for the profile: the global whose definition this is part of, or 0 */
};

enum form {
    /* compile.c knows these. */
    QUOTE,
    IF,
    DEFINITION,
    SET,
    LAMBDA,
    BEGIN,
    BIND, /* a `let` without a name */
    /* expand.c rewrites these. */
    LET,
    LET_STAR,
    LETREC,
    AND,
    OR,
    WHEN,
    UNLESS,
    COND,
    CASE,
    DO,
    QUASIQUOTE,
    DEFINE_RECORD,
    WITH_MUTEX,
    USE_MODULES,
    UNSUPPORTED,
    NO_FORM
};

value expand(struct vm *vm, enum form kind, value form);
void check_syntax(struct vm *vm, value form, bool good);
void check_parts(struct vm *vm, value form, value list, size_t least, size_t most);
value execute(struct vm *vm, const struct instruction *code);

static inline value nth(value list, size_t index)
{
    while (index-- > 0)
        list = cdr(list);
    return car(list);
}

#endif
