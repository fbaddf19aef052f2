/* The printer, for `display`, `write` and error messages. */
#include <inttypes.h>
#include <wctype.h>

#include "code.h"

enum { BRIEF_ITEMS = 30 }; /* enough to recognise a value in an error message */

struct printer {
    struct vm *vm;
    FILE *out;
    enum style style;
    size_t budget; /* items still to print */
};

static void print_value(struct printer *p, value v, unsigned depth);

static const struct char_name *name_of(wchar_t c)
{
    const struct char_name *name = char_names;
    while (name->name && name->code != c)
        name++;
    return name;
}

static void print_text(FILE *out, value string, bool quoted)
{
    fputs(quoted ? "\"" : "", out);
    for (size_t i = 0; i < length_of(string); i++) {
        wchar_t c = text_of(string)[i];
        if (quoted && (c == '"' || c == '\\'))
            fprintf(out, "\\%c", c);
        else if (quoted && name_of(c)->escape)
            fprintf(out, "\\%c", name_of(c)->escape);
        else if (quoted && c < 256 && iswcntrl(c))
            fprintf(out, "\\x%02x", c);
        else if (c < 128)
            fputc(c, out);
        else
            fprintf(out, "%lc", (wint_t)c);
    }
    fputs(quoted ? "\"" : "", out);
}

static void print_list(struct printer *p, value list, unsigned depth)
{
    if (p->style != WRITE_BRIEFLY && list_length(p->vm, list) == CIRCULAR)
        fail(p->vm, 0, "print: the list is circular");
    const char *separator = "";
    fputc('(', p->out);
    for (; is_pair(list) && p->budget > 0; list = cdr(list), separator = " ") {
        fputs(separator, p->out);
        print_value(p, car(list), depth + 1);
    }
    if (is_pair(list)) {
        fputs(" ...", p->out);
    } else if (list != NIL) {
        fputs(" . ", p->out);
        print_value(p, list, depth + 1);
    }
    fputc(')', p->out);
}

static void print_vector(struct printer *p, value vector, unsigned depth)
{
    size_t i = 0;
    fputs("#(", p->out);
    for (; i < length_of(vector) && p->budget > 0; i++) {
        fputs(i ? " " : "", p->out);
        print_value(p, slots(vector)[i], depth + 1);
    }
    fputs(i < length_of(vector) ? " ...)" : ")", p->out);
}

static void print_record(struct printer *p, value record, unsigned depth)
{
    enum style style = p->style;
    value names = slots(record)[RECORD_TYPE];
    p->style = style == DISPLAY ? WRITE : style;
    fprintf(p->out, "#<%ls", text_of(slots(car(names))[SYMBOL_NAME]));
    for (size_t i = RECORD_FIELDS; (names = cdr(names)) != NIL && p->budget > 0; i++) {
        fprintf(p->out, " %ls: ", text_of(slots(car(names))[SYMBOL_NAME]));
        print_value(p, slots(record)[i], depth + 1);
    }
    fputc('>', p->out);
    p->style = style;
}

static void print_character(struct printer *p, wchar_t c)
{
    if (p->style != DISPLAY && name_of(c)->name)
        fprintf(p->out, "#\\%ls", name_of(c)->name);
    else if (c == 0)
        fputc(0, p->out);
    else
        fprintf(p->out, "%s%lc", p->style == DISPLAY ? "" : "#\\", (wint_t)c);
}

static void print_value(struct printer *p, value v, unsigned depth)
{
    static const char *const constants[] = {"()", "#f", "#t", "#<unspecified>", "#<eof>"};
    check_nesting(p->vm, depth, "print");
    jd_safepoint(p->vm->thread);
    p->budget -= p->budget > 0;
    switch (type_of(v)) {
    case INTEGER:
        fprintf(p->out, "%" PRId64, integer_of(v));
        break;
    case CHARACTER:
        print_character(p, character_of(v));
        break;
    case STRING:
        print_text(p->out, v, p->style != DISPLAY);
        break;
    case SYMBOL:
        print_text(p->out, slots(v)[SYMBOL_NAME], false);
        break;
    case PAIR:
        print_list(p, v, depth);
        break;
    case VECTOR:
        print_vector(p, v, depth);
        break;
    case RECORD:
        print_record(p, v, depth);
        break;
    case PRIMITIVE:
        fprintf(p->out, "#<procedure %s>", ((struct primitive *)v)->name);
        break;
    case CLOSURE: {
        value name = ((struct instruction *)slots(v)[CLOSURE_CODE])->operand;
        fprintf(p->out, "#<procedure %ls>",
                name == FALSE ? L"lambda" : text_of(slots(name)[SYMBOL_NAME]));
        break;
    }
    case OTHER:
        fputs(v < KEYWORD(0) ? constants[v >> TAG_BITS] : "#<syntax>", p->out);
        break;
    default:
        fprintf(p->out, "#<%s>", type_names[type_of(v)]);
    }
}

void print(struct vm *vm, FILE *out, value v, enum style style)
{
    print_value(&(struct printer){vm, out, style, style == WRITE_BRIEFLY ? BRIEF_ITEMS : SIZE_MAX},
                v, 0);
}
