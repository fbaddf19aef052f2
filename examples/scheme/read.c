/* The reader: from the characters of a port to data. */
#include <wctype.h>

#include "scheme.h"

#define CLOSE KEYWORD(0) /* tokens that are no datum; they never leave this file */
#define DOT KEYWORD(1)

const struct char_name char_names[] = {
    {L"nul", 0, 0},         {L"alarm", '\a', 'a'},   {L"backspace", '\b', 'b'},
    {L"tab", '\t', 't'},    {L"newline", '\n', 'n'}, {L"vtab", '\v', 'v'},
    {L"page", '\f', 'f'},   {L"return", '\r', 'r'},  {L"esc", 27, 0},
    {L"space", ' ', 0},     {L"delete", 127, 0},     {L"null", 0, 0},
    {L"linefeed", '\n', 0}, {L"escape", 27, 0},      {NULL, 0, 0},
};

struct reader {
    struct vm *vm;
    value port, lines;
    unsigned depth;
    wint_t closer; /* the bracket of the latest CLOSE */
};

static value read_item(struct reader *r);

static wint_t peek(struct reader *r)
{
    return next_char(r->vm, r->port, false);
}

static wint_t take(struct reader *r)
{
    wint_t c = next_char(r->vm, r->port, true);
    return c == '\r' && peek(r) == '\n' ? next_char(r->vm, r->port, true) : c;
}

static _Noreturn void bad(struct reader *r, unsigned line, const char *what, value culprit)
{
    if (!r->lines)
        fail(r->vm, culprit, "read: line %u of the input: %s", line, what);
    r->vm->line = line;
    fail(r->vm, culprit, "syntax error: %s", what);
}

static value read_required(struct reader *r, unsigned line)
{
    value item = read_item(r);
    if (item == END_OF_FILE || item == CLOSE || item == DOT)
        bad(r, line, "a datum is missing", 0);
    return item;
}

static value read_list(struct reader *r, wint_t closer, unsigned line)
{
    struct vm *vm = r->vm;
    value head = cons(vm, NIL, NIL), last = head, item;
    while ((item = read_item(r)) != CLOSE) {
        if (item == END_OF_FILE)
            bad(r, line, "the list that starts here is never closed", 0);
        if (cdr(last) != NIL || (item == DOT && last == head))
            bad(r, port_line(r->port), "a dot belongs before the last item of a list", 0);
        if (item == DOT) {
            jd_store_word(vm->thread, &pair_of(last)->cdr, read_required(r, port_line(r->port)));
            last = cons(vm, NIL, TRUE); /* so that any further item is refused */
        } else {
            jd_store_word(vm->thread, &pair_of(last)->cdr, cons(vm, item, NIL));
            last = cdr(last);
        }
    }
    if (r->closer != closer)
        bad(r, port_line(r->port), "the closing bracket does not match", 0);
    if (r->lines && is_pair(cdr(head)))
        table_set(vm, r->lines, BY_EQ, cdr(head), integer(line));
    return cdr(head);
}

/* `first`, and what follows it up to a delimiter. */
static value read_word(struct reader *r, wint_t first)
{
    value chars = cons(r->vm, character(first), NIL);
    for (wint_t c; (c = peek(r)) != WEOF && !iswspace(c) && !wcschr(L"()[]\";", (wchar_t)c);)
        chars = cons(r->vm, character(take(r)), chars);
    return list_to(r->vm, STRING, reverse(r->vm, chars));
}

static value hex_character(struct reader *r, const wchar_t *digits)
{
    value code = iswxdigit(*digits) ? parse_integer(r->vm, digits, 16) : FALSE;
    if (code == FALSE || !is_code_point(integer_of(code)))
        bad(r, port_line(r->port), "bad hexadecimal character", 0);
    return character((wint_t)integer_of(code));
}

static value read_escape(struct reader *r, wint_t c)
{
    if (c == 'x' || c == 'u' || c == 'U') {
        wchar_t digits[7] = {0};
        for (int i = 0; i < (c == 'x' ? 2 : c == 'u' ? 4 : 6); i++)
            digits[i] = (wchar_t)take(r);
        return hex_character(r, digits);
    }
    for (const struct char_name *name = char_names; name->name; name++)
        if (c && (wint_t)name->escape == c)
            return character(name->code);
    if (c != '\\' && c != '"' && c != '0')
        bad(r, port_line(r->port), "unknown escape in a string:", character(c));
    return character(c == '0' ? 0 : c);
}

static value read_string(struct reader *r, unsigned line)
{
    value chars = NIL;
    for (wint_t c; (c = take(r)) != '"';) {
        bool escaped = c == '\\';
        if (escaped)
            c = take(r);
        if (c == WEOF)
            bad(r, line, "the string that starts here is never closed", 0);
        if (!escaped || c != '\n')
            chars = cons(r->vm, escaped ? read_escape(r, c) : character(c), chars);
    }
    return list_to(r->vm, STRING, reverse(r->vm, chars));
}

static value read_character(struct reader *r, unsigned line)
{
    wint_t first = take(r);
    if (first == WEOF)
        bad(r, line, "a character is missing", 0);
    if (!iswalpha(first))
        return character(first);
    value word = read_word(r, first);
    if (length_of(word) == 1)
        return character(first);
    for (const struct char_name *name = char_names; name->name; name++)
        if (wcscasecmp(name->name, text_of(word)) == 0)
            return character(name->code);
    if (first != 'x')
        bad(r, line, "unknown character name", word);
    return hex_character(r, text_of(word) + 1);
}

/* Up to |# or !#. Only the first sort nests. */
static void skip_comment(struct reader *r, wint_t mark, unsigned line)
{
    for (size_t open = 1; open > 0;) {
        wint_t c = take(r);
        if (c == WEOF)
            bad(r, line, "the comment that starts here is never closed", 0);
        if ((c == mark && peek(r) == '#') || (mark == '|' && c == '#' && peek(r) == '|'))
            open += take(r) == '#' ? -1 : 1;
    }
}

/* What follows a "#"; 0 for a comment. */
static value read_hash(struct reader *r, unsigned line)
{
    wint_t c = take(r);
    if (c == '|' || c == '!') {
        skip_comment(r, c, line);
        return 0;
    }
    if (c == ';') {
        read_required(r, line);
        return 0;
    }
    if (c == '\\')
        return read_character(r, line);
    if (c == '(') {
        value items = read_list(r, ')', line);
        if (list_length(r->vm, items) < 0)
            bad(r, line, "a dot in a vector", 0);
        return list_to(r->vm, VECTOR, items);
    }
    value word = read_word(r, c == WEOF ? ' ' : c);
    const wchar_t *text = text_of(word);
    if (!wcscmp(text, L"t") || !wcscmp(text, L"true") || !wcscmp(text, L"f") ||
        !wcscmp(text, L"false"))
        return boolean(c == 't');
    int radix = c == 'x' ? 16 : c == 'd' ? 10 : c == 'o' ? 8 : c == 'b' ? 2 : 0;
    value number = radix ? parse_integer(r->vm, text + 1, radix) : FALSE;
    if (number == FALSE)
        bad(r, line, "unknown word after #:", word);
    return number;
}

static value read_atom(struct reader *r, wint_t first)
{
    value word = read_word(r, first), number = parse_integer(r->vm, text_of(word), 10);
    if (number != FALSE)
        return number;
    return wcscmp(text_of(word), L".") == 0 ? DOT : intern(r->vm, word);
}

static value read_quoted(struct reader *r, const char *name, unsigned line)
{
    struct vm *vm = r->vm;
    return LIST(symbol(vm, name), read_required(r, line));
}

/* One datum or token; 0 for a space or a comment. */
static value read_token(struct reader *r)
{
    unsigned line = port_line(r->port);
    if (r->lines)
        r->vm->line = line;
    wint_t c = take(r);
    switch (c) {
    case WEOF:
        return END_OF_FILE;
    case ';':
        while (c != '\n' && c != WEOF)
            c = take(r);
        return 0;
    case '(':
    case '[':
        return read_list(r, c == '(' ? ')' : ']', line);
    case ')':
    case ']':
        r->closer = c;
        return CLOSE;
    case '"':
        return read_string(r, line);
    case '#':
        return read_hash(r, line);
    case '\'':
        return read_quoted(r, "quote", line);
    case '`':
        return read_quoted(r, "quasiquote", line);
    case ',':
        return read_quoted(r, peek(r) == '@' && take(r) ? "unquote-splicing" : "unquote", line);
    default:
        return iswspace(c) || c == 0xfeff /* a byte order mark */ ? 0 : read_atom(r, c);
    }
}

static value read_item(struct reader *r)
{
    value item;
    check_nesting(r->vm, r->depth++, "read");
    while (!(item = read_token(r)))
        continue;
    r->depth--;
    return item;
}

value read_datum(struct vm *vm, value port, value lines)
{
    struct reader r = {.vm = vm, .port = port, .lines = lines};
    value item = read_item(&r);
    if (item == CLOSE || item == DOT)
        bad(&r, port_line(port), item == DOT ? "unexpected dot" : "unexpected closing bracket", 0);
    return item;
}
