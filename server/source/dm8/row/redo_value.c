/* A value points into the parsed text unless it must be unescaped or decoded into the lexer's
 * scratch buffer. No value grows by that, so the buffer never has to. */
#include "source/dm8/row/redo_value.h"

static inline void skip_sign(struct dm8_redo_lexer *s)
{
    if (dm8_lex_peek(s) == '-' || dm8_lex_peek(s) == '+')
        dm8_lex_step(s, 1);
}

static bool parse_number(struct dm8_redo_lexer *s, struct span *text)
{
    const uint8_t *start = s->in.at;
    skip_sign(s);
    size_t count = dm8_lex_digits(s);
    if (dm8_lex_peek(s) == '.') {
        dm8_lex_step(s, 1);
        count += dm8_lex_digits(s);
    }
    if (count > 0 && dm8_lex_upper(dm8_lex_peek(s)) == 'E') {
        dm8_lex_step(s, 1);
        skip_sign(s);
        count = dm8_lex_digits(s);
    }
    *text = dm8_lex_since(s, start);
    return count > 0;
}

static inline int hex_digit(uint8_t c)
{
    c = dm8_lex_upper(c);
    return dm8_lex_is_digit(c) ? c - '0' : c >= 'A' && c <= 'F' ? c - 'A' + 10 : -1;
}

/* Decodes a 0x literal to canal's form of binary data: each byte as a Latin-1 character, in
 * UTF-8. */
static bool parse_hex(struct dm8_redo_lexer *s, struct span *text)
{
    size_t start = s->scratch->size;
    dm8_lex_step(s, 2);
    for (int high; (high = hex_digit(dm8_lex_peek(s))) >= 0;) {
        int low = s->in.left > 1 ? hex_digit(s->in.at[1]) : -1;
        if (low < 0)
            break;
        if (high >= 8)
            buf_add_byte(s->scratch, (uint8_t)(0xC0 | high >> 2));
        buf_add_byte(s->scratch, (uint8_t)((high >= 8 ? 8 | (high & 3) : high) << 4 | low));
        dm8_lex_step(s, 2);
    }
    *text = dm8_lex_scratch_since(s, start);
    return !dm8_lex_is_digit(dm8_lex_peek(s));
}

static inline bool skip_integer(struct dm8_redo_lexer *s)
{
    return dm8_lex_peek_token(s) && dm8_lex_digits(s);
}

/* Parses a unit such as DAY or SECOND(2, 6), and sets *end to just after it. */
static bool parse_interval_field(struct dm8_redo_lexer *s, const uint8_t **end)
{
    if (!dm8_lex_keyword(s, "YEAR") && !dm8_lex_keyword(s, "MONTH") && !dm8_lex_keyword(s, "DAY") &&
        !dm8_lex_keyword(s, "HOUR") && !dm8_lex_keyword(s, "MINUTE") &&
        !dm8_lex_keyword(s, "SECOND"))
        return false;
    *end = s->in.at;
    if (!dm8_lex_punct(s, '('))
        return true;
    if (!skip_integer(s))
        return false;
    if (dm8_lex_punct(s, ',') && !skip_integer(s))
        return false;
    if (!dm8_lex_punct(s, ')'))
        return false;
    *end = s->in.at;
    return true;
}

/* The whole literal is the value, since its sign and its units lie outside the quotes. */
static bool parse_interval(struct dm8_redo_lexer *s, const uint8_t *start, struct span *text)
{
    const uint8_t *end;
    dm8_lex_peek_token(s);
    skip_sign(s);
    if (!dm8_lex_quoted(s, '\'', text) || !parse_interval_field(s, &end) ||
        (dm8_lex_keyword(s, "TO") && !parse_interval_field(s, &end)))
        return false;
    *text = (struct span){ start, (size_t)(end - start) };
    return true;
}

static bool parse_string(struct dm8_redo_lexer *s, const struct column *column,
                         struct entry_value *v)
{
    struct span *text = &v->text;
    if (!dm8_lex_quoted(s, '\'', text))
        return false;
    if (column->type.kind == TYPE_DATE && memchr(text->data, ':', text->size)) {
        v->state = VALUE_PROMOTED;
    } else if (type_is_bytes(&column->type) && span_equal(*text, span_of("0x"))) {
        text->size = 0;
    } else if (column->type.kind == TYPE_BOOLEAN) {
        struct dm8_redo_lexer word = { .in = input_over(*text) };
        bool yes = dm8_lex_keyword(&word, "TRUE");
        if ((yes || dm8_lex_keyword(&word, "FALSE")) && word.in.left == 0)
            *text = span_of(yes ? "1" : "0");
    }
    return true;
}

/* Parses the word that stands for an infinity or a NaN. Sets v to DM8_NOT_LOGGED even if that
 * word does not come next, which OUT_CLOB and OUT_BLOB rely on. */
static bool parse_special_float(struct dm8_redo_lexer *s, struct entry_value *v)
{
    *v = (struct entry_value){ .state = DM8_NOT_LOGGED };
    return dm8_lex_keyword(s, "SPECIAL_DOUBLE") || dm8_lex_keyword(s, "SPECIAL_FLOAT");
}

static bool parse_keyword_value(struct dm8_redo_lexer *s, const struct column *column,
                                struct entry_value *v)
{
    const uint8_t *start = s->in.at;
    if (dm8_lex_keyword(s, "NULL")) {
        v->state = VALUE_NULL;
        return true;
    }
    if (dm8_lex_keyword(s, "TIMESTAMP") || dm8_lex_keyword(s, "DATETIME") ||
        dm8_lex_keyword(s, "DATE") || dm8_lex_keyword(s, "TIME"))
        return parse_string(s, column, v);
    if (dm8_lex_keyword(s, "INTERVAL"))
        return parse_interval(s, start, &v->text);
    if (parse_special_float(s, v))
        return true;
    if (!dm8_lex_keyword(s, "OUT_CLOB") && !dm8_lex_keyword(s, "OUT_BLOB"))
        return false;
    if (!dm8_lex_punct(s, '('))
        return true;
    return dm8_lex_keyword(s, "LOB_ID") && dm8_lex_punct(s, ':') && skip_integer(s) &&
           dm8_lex_punct(s, ')');
}

bool dm8_redo_value(struct dm8_redo_lexer *s, const struct column *column, struct entry_value *v)
{
    v->state = VALUE_PRESENT;
    uint8_t c = dm8_lex_peek_token(s);
    if (c == '\'')
        return parse_string(s, column, v);
    if (c == '0' && s->in.left > 1 && dm8_lex_upper(s->in.at[1]) == 'X') {
        if (dm8_is_clob(column))
            v->state = DM8_NOT_LOGGED; /* JSONB in the server's own encoding */
        return parse_hex(s, &v->text);
    }
    if (c > '9')
        return parse_keyword_value(s, column, v);
    if (parse_number(s, &v->text))
        return true;
    /* A sign alone may come before the word for an infinity. */
    return v->text.size == 1 && c != '.' && parse_special_float(s, v);
}
