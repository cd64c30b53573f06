#include "verify/normalize.h"

#include <stdlib.h>

#include "base/number.h"
#include "base/utf8.h"

static const struct type *type_of(const struct normalizer *n, enum verify_role role)
{
    return &n->columns[role]->type;
}

static bool either(const struct normalizer *n, enum type_kind kind)
{
    return type_of(n, SOURCE)->kind == kind || type_of(n, TARGET)->kind == kind;
}

static bool is_textual(const struct type *type)
{
    return value_domain(type) == DOMAIN_TEXT;
}

static struct value_syntax syntax_for(const struct normalizer *n, enum verify_role role,
                                      enum db_dialect dialect)
{
    const struct type *own = type_of(n, role);
    /* Instants are compared in UTC. Beside a wall clock they are moved to the stream's zone. */
    bool instant = value_domain(own) == DOMAIN_INSTANT;
    bool both = instant && value_domain(type_of(n, !role)) == DOMAIN_INSTANT;
    struct value_syntax syntax = {
        .from_zone = instant ? NULL : n->options->zone,
        .to_zone = both ? NULL : n->options->zone,
        .base_two = own->kind == TYPE_BITS && dialect == DIALECT_POSTGRESQL,
        /* Like SELECT, the stream gives a FLOAT(M,D) all its decimals. */
        .six_digit_floats = n->options->sql_values && !n->type->has_scale,
    };
    /* Where digits could be a label or the number of one, they are what the stream sent. */
    if (!type_has_labels(own))
        syntax.label_digits =
            n->options->sql_values ? DIGITS_ARE_LABEL_ELSE_NUMBER : DIGITS_ARE_NUMBER_ELSE_LABEL;
    return syntax;
}

struct normalizer normalizer_for(struct db_conn *const conns[ROLES], const struct column *source,
                                 const struct column *target,
                                 const struct normalize_options *options)
{
    struct normalizer n = { .columns = { source, target }, .options = options };
    /* A text that the target has parsed is compared as what it was parsed into. */
    bool parsed = target->type.kind == TYPE_JSON || target->type.kind == TYPE_UUID;
    n.type = parsed && is_textual(&source->type) ? &target->type : &source->type;
    n.domain = value_domain(n.type);
    for (enum verify_role role = SOURCE; role < ROLES; role++) {
        n.syntax[role] = syntax_for(&n, role, conns[role]->dialect);
        n.actual[role] = db_actual_charset(conns[role], n.columns[role]);
    }
    return n;
}

/* Where the copy stores a DOUBLE or a DECIMAL as a float, the float stands for its shortest
 * digits. */
static bool add_widened_float(struct buf *out, const struct normalizer *n, enum verify_role role,
                              struct span text)
{
    static const struct value_syntax plain;
    struct buf shortest = { 0 };
    bool good = value_exact(&shortest, type_of(n, role), text, &plain) &&
                value_exact(out, n->type, buf_span(&shortest), &plain);
    buf_free(&shortest);
    return good;
}

/* Appends the exact value. Returns false, having appended nothing, if the value is to be
 * compared as it is. */
static bool add_exact(struct buf *out, const struct normalizer *n, enum verify_role role,
                      struct db_value value)
{
    if (n->domain == DOMAIN_TEXT || (n->domain == DOMAIN_BYTES && value.form == DB_VALUE_BYTES))
        return false;
    if (type_of(n, role)->kind == TYPE_FLOAT &&
        (n->domain == DOMAIN_NUMBER || n->domain == DOMAIN_DOUBLE))
        return add_widened_float(out, n, role, value.data);
    return value_exact(out, n->type, value.data, &n->syntax[role]);
}

static void trim(struct buf *out, size_t start, uint8_t padding)
{
    while (out->size > start && out->data[out->size - 1] == padding)
        out->size--;
}

void normalize_value(struct buf *tuple, const struct normalizer *n, enum verify_role role,
                     struct db_value value)
{
    size_t data_start = tuple_begin(tuple);
    if (value.form == DB_VALUE_NULL) {
        tuple_end(tuple, data_start, DB_VALUE_NULL);
        return;
    }
    while (type_of(n, role)->kind == TYPE_CHAR && value.data.size > 0 &&
           value.data.data[value.data.size - 1] == ' ')
        value.data.size--;
    struct buf scratch = { 0 };
    if (n->actual[role])
        value.data = mysql_charset_reinterpret(n->actual[role], value.data, &scratch);
    bool real = either(n, TYPE_FLOAT) || either(n, TYPE_DOUBLE);
    if (!add_exact(tuple, n, role, value) && !(real && value_non_finite(tuple, value.data)))
        buf_add_span(tuple, value.data);
    buf_free(&scratch);
    if (either(n, TYPE_CHAR))
        trim(tuple, data_start, ' ');
    if (either(n, TYPE_BINARY))
        trim(tuple, data_start, '\0');
    tuple_end(tuple, data_start, n->domain == DOMAIN_BYTES ? DB_VALUE_BYTES : DB_VALUE_TEXT);
}

/* Pads the number or time that begins at out->data[start] with zeros, to `scale` decimals. */
static void pad_fraction(struct buf *out, size_t start, unsigned scale)
{
    const uint8_t *point = memchr(out->data + start, '.', out->size - start);
    size_t decimals = point ? (size_t)(out->data + out->size - point - 1) : 0;
    if (!point && scale > 0)
        buf_add_byte(out, '.');
    for (; decimals < scale; decimals++)
        buf_add_byte(out, '0');
}

/* text_form 0 is the stream's form, 1 has no trailing zeros, and 2 is that of ISO 8601. */
static void write_datetime(struct buf *out, const struct normalizer *n, enum verify_role role,
                           struct span text, int text_form)
{
    const struct type *source = type_of(n, SOURCE);
    struct value_syntax back = { .from_zone = n->syntax[role].to_zone,
                                 .to_zone = n->syntax[role].from_zone };
    size_t start = out->size;
    if (!value_exact(out, source, text, &back)) {
        buf_add_span(out, text);
        return;
    }
    if (!is_textual(type_of(n, role)) || source->kind == TYPE_DATE)
        return;
    if (!memchr(out->data + start, ' ', out->size - start))
        buf_add_text(out, " 00:00:00");
    if (text_form != 1)
        pad_fraction(out, start, source->scale);
    if (text_form == 2)
        *(uint8_t *)memchr(out->data + start, ' ', out->size - start) = 'T';
}

static enum db_value_form write_labels(struct buf *out, const struct normalizer *n,
                                       enum verify_role role, struct span text, int text_form)
{
    const struct type *own = type_of(n, role);
    uint64_t number;
    bool numbered = (value_is_numeric(own) && !n->syntax[role].base_two) ||
                    (is_textual(own) && (text_form == 0) != n->options->sql_values);
    if (numbered && value_label_number(type_of(n, SOURCE), text, &number)) {
        buf_add_number(out, number);
        return own->kind == TYPE_ANY ? DB_VALUE_NUMBER : db_value_form(own);
    }
    buf_add_span(out, text);
    return DB_VALUE_TEXT;
}

/* SQL would take a float's short digits for a double, which is another number. */
static void write_float(struct buf *out, struct span text)
{
    struct buf copy = { 0 };
    buf_add_span(&copy, text);
    buf_printf(out, "%.17g", (double)strtof(buf_text(&copy), NULL));
    buf_free(&copy);
}

static enum db_value_form write_text_form(struct buf *out, const struct normalizer *n,
                                          enum verify_role role, struct span text, int text_form)
{
    const struct type *source = type_of(n, SOURCE), *own = type_of(n, role);
    enum value_domain domain = value_domain(source);
    bool varies = is_textual(own) && text_form > 0;
    enum db_value_form form = db_value_form(own->kind == TYPE_ANY && !varies ? source : own);
    size_t start = out->size;
    if (type_has_labels(source))
        return write_labels(out, n, role, text, text_form);
    if (domain == DOMAIN_DATETIME || domain == DOMAIN_INSTANT)
        write_datetime(out, n, role, text, text_form);
    else if (domain == DOMAIN_BYTES && form != DB_VALUE_BYTES)
        utf8_add_binary(out, text);
    else if (own->kind == TYPE_FLOAT || (domain == DOMAIN_FLOAT && text_form > 0))
        write_float(out, text);
    else
        buf_add_span(out, text);
    if (varies && (domain == DOMAIN_NUMBER || domain == DOMAIN_TIME))
        pad_fraction(out, start, text_form == 1 || source->scale == 0 ? source->scale : 1);
    const struct type *padded = own->kind == TYPE_BINARY ? own : source;
    while (form == DB_VALUE_BYTES && padded->kind == TYPE_BINARY &&
           out->size - start < padded->length)
        buf_add_byte(out, 0);
    return n->actual[role] ? DB_VALUE_ACTUAL_TEXT : form;
}

void normalize_add_text_form(struct buf *tuple, const struct normalizer *n, enum verify_role role,
                             struct db_value value, int text_form)
{
    size_t data_start = tuple_begin(tuple);
    enum db_value_form form = DB_VALUE_NULL;
    if (value.form != DB_VALUE_NULL)
        form = write_text_form(tuple, n, role, value.data, text_form);
    tuple_end(tuple, data_start, form);
}
