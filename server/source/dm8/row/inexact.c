#include "source/dm8/row/inexact.h"

#include <math.h>
#include <stdlib.h>

#include "base/text.h"
#include "source/dm8/row/redo_lexer.h"

/* The earliest server builds that have been seen to write exact times and floats to the redo. */
enum {
    EXACT_TIMES_BUILD = 20240621,
    EXACT_FLOATS_BUILD = 20251113,
    ROUNDED_DECIMALS = 6
};

/* An exact build writes 3.14159E0, and one that rounds writes 3.141590 or 3.14159. */
static bool may_be_rounded(struct span logged, uint32_t build)
{
    struct dm8_redo_lexer s = { .in = input_over(logged) };
    size_t decimals = 0;
    if (dm8_lex_peek(&s) == '-' || dm8_lex_peek(&s) == '+')
        dm8_lex_step(&s, 1);
    dm8_lex_digits(&s);
    if (dm8_lex_punct(&s, '.'))
        decimals = dm8_lex_digits(&s);
    if (decimals > ROUNDED_DECIMALS)
        return false;
    if (s.in.left == 0)
        return decimals == ROUNDED_DECIMALS || build < EXACT_FLOATS_BUILD;
    /* No build is known to write a large number as printf's %E does, but that would round too. */
    return decimals == ROUNDED_DECIMALS && build < EXACT_FLOATS_BUILD &&
           memchr(s.in.at, '+', s.in.left);
}

bool dm8_inexact_column(const struct column *c, uint32_t build)
{
    if (type_is_float(&c->type))
        return build < EXACT_FLOATS_BUILD;
    if (c->type.kind != TYPE_ZONED_TIME)
        return c->type.kind == TYPE_TIMESTAMP;
    return build < EXACT_TIMES_BUILD && c->type.scale > 0;
}

bool dm8_inexact_value(const struct column *c, const struct entry_value *logged, uint32_t build)
{
    if (logged->state != VALUE_PRESENT)
        return false;
    if (type_is_float(&c->type))
        return may_be_rounded(logged->text, build);
    return dm8_inexact_column(c, build) &&
           (c->type.kind != TYPE_ZONED_TIME || !memchr(logged->text.data, '.', logged->text.size));
}

void dm8_inexact_set_unlogged(struct dm8_redo *redo, const struct dm8_table *t, uint32_t build)
{
    for (size_t i = 0; redo->after && i < t->def.column_count; i++) {
        if (!dm8_inexact_value(&t->def.columns[i], &redo->after[i], build))
            continue;
        /* A value that SET does not name is WHERE's own text. */
        bool unchanged = redo->before && redo->before[i].text.data == redo->after[i].text.data;
        redo->unlogged[i] = unchanged ? DM8_UNLOGGED_KEPT : DM8_UNLOGGED_SET;
        redo->any_unlogged = true;
    }
}

static double parse_double(struct span text)
{
    char *copy = text_copy(text);
    double number = strtod(copy, NULL);
    free(copy);
    return number;
}

/* The tolerance allows for a build that truncates decimals, and for one that prints a REAL as a
 * DOUBLE. */
bool dm8_inexact_fits(const struct column *c, const struct entry_value *logged,
                      const struct entry_value *read)
{
    if (read->state != VALUE_PRESENT)
        return false;
    if (!type_is_float(&c->type))
        return true;
    double stored = parse_double(read->text);
    if (logged->state == VALUE_ABSENT)
        return !isfinite(stored);
    double rounded = parse_double(logged->text);
    bool seven_digits =
        c->type.kind == TYPE_FLOAT || memchr(logged->text.data, '+', logged->text.size);
    return fabs(stored - rounded) <= 1e-6 + fabs(rounded) * (seven_digits ? 1e-6 : 1e-14);
}
