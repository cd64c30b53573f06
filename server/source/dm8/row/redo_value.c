/* A value stays where it is in the text unless it must be unescaped, and none grows by that. */
#include "source/dm8/row/redo_value.h"

static inline void sign(struct scanner *s)
{
    if (scan_peek(s) == '-' || scan_peek(s) == '+')
        scan_step(s, 1);
}

static bool number(struct scanner *s, struct span *text)
{
    const uint8_t *start = s->in.at;
    sign(s);
    size_t count = scan_digits(s);
    if (scan_peek(s) == '.') {
        scan_step(s, 1);
        count += scan_digits(s);
    }
    if (count > 0 && scan_upper(scan_peek(s)) == 'E') {
        scan_step(s, 1);
        sign(s);
        count = scan_digits(s);
    }
    *text = scan_since(s, start);
    return count > 0;
}

static inline int hex_digit(uint8_t c)
{
    c = scan_upper(c);
    return scan_is_digit(c) ? c - '0' : c >= 'A' && c <= 'F' ? c - 'A' + 10 : -1;
}

/* Gives canal's form of binary data. */
static bool hex(struct scanner *s, struct span *text)
{
    size_t start = s->scratch->size;
    scan_step(s, 2);
    for (int high; (high = hex_digit(scan_peek(s))) >= 0;) {
        int low = s->in.left > 1 ? hex_digit(s->in.at[1]) : -1;
        if (low < 0)
            break;
        if (high >= 8)
            buf_add_byte(s->scratch, (uint8_t)(0xC0 | high >> 2));
        buf_add_byte(s->scratch, (uint8_t)((high >= 8 ? 8 | (high & 3) : high) << 4 | low));
        scan_step(s, 2);
    }
    *text = scan_scratch_since(s, start);
    return !scan_is_digit(scan_peek(s));
}

static bool interval_field(struct scanner *s, const uint8_t **end)
{
    if (!scan_keyword(s, "YEAR") && !scan_keyword(s, "MONTH") && !scan_keyword(s, "DAY") &&
        !scan_keyword(s, "HOUR") && !scan_keyword(s, "MINUTE") && !scan_keyword(s, "SECOND"))
        return false;
    *end = s->in.at;
    if (!scan_mark(s, '('))
        return true;
    if (!scan_peek_token(s) || !scan_digits(s) ||
        (scan_mark(s, ',') && (!scan_peek_token(s) || !scan_digits(s))) || !scan_mark(s, ')'))
        return false;
    *end = s->in.at;
    return true;
}

/* The whole literal is the value, since its sign and its units lie outside the quotes. */
static bool interval(struct scanner *s, const uint8_t *start, struct span *text)
{
    const uint8_t *end;
    scan_peek_token(s);
    sign(s);
    if (!scan_quoted(s, '\'', text) || !interval_field(s, &end) ||
        (scan_keyword(s, "TO") && !interval_field(s, &end)))
        return false;
    *text = (struct span){ start, (size_t)(end - start) };
    return true;
}

static bool string(struct scanner *s, const struct dm8_column *column, struct entry_value *v)
{
    struct span *text = &v->text;
    if (!scan_quoted(s, '\'', text))
        return false;
    if (column->sql_type == 91 && memchr(text->data, ':', text->size)) {
        v->state = VALUE_PROMOTED;
    } else if (dm8_is_binary(column) && span_equal(*text, span_of("0x"))) {
        text->size = 0;
    } else if (column->family == DM8_BIT) {
        struct scanner word = { .in = cursor_over(*text) };
        bool yes = scan_keyword(&word, "TRUE");
        if ((yes || scan_keyword(&word, "FALSE")) && word.in.left == 0)
            *text = span_of(yes ? "1" : "0");
    }
    return true;
}

/* An infinity or a NaN. */
static bool special(struct scanner *s, struct entry_value *v)
{
    *v = (struct entry_value){ .state = DM8_NOT_LOGGED };
    return scan_keyword(s, "SPECIAL_DOUBLE") || scan_keyword(s, "SPECIAL_FLOAT");
}

static bool worded_value(struct scanner *s, const struct dm8_column *column, struct entry_value *v)
{
    const uint8_t *start = s->in.at;
    if (scan_keyword(s, "NULL")) {
        v->state = VALUE_NULL;
        return true;
    }
    if (scan_keyword(s, "TIMESTAMP") || scan_keyword(s, "DATETIME") || scan_keyword(s, "DATE") ||
        scan_keyword(s, "TIME"))
        return string(s, column, v);
    if (scan_keyword(s, "INTERVAL"))
        return interval(s, start, &v->text);
    if (special(s, v))
        return true;
    if (!scan_keyword(s, "OUT_CLOB") && !scan_keyword(s, "OUT_BLOB"))
        return false;
    return !scan_mark(s, '(') || (scan_keyword(s, "LOB_ID") && scan_mark(s, ':') &&
                                  scan_peek_token(s) && scan_digits(s) && scan_mark(s, ')'));
}

bool dm8_literal(struct scanner *s, const struct dm8_column *column, struct entry_value *v)
{
    v->state = VALUE_PRESENT;
    uint8_t c = scan_peek_token(s);
    if (c == '\'')
        return string(s, column, v);
    if (c == '0' && s->in.left > 1 && scan_upper(s->in.at[1]) == 'X') {
        if (column->family == DM8_CLOB)
            v->state = DM8_NOT_LOGGED; /* JSONB in the server's own encoding */
        return hex(s, &v->text);
    }
    if (c > '9')
        return worded_value(s, column, v);
    return number(s, &v->text) || (v->text.size == 1 && c != '.' && special(s, v));
}
