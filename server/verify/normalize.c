#include "verify/normalize.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/number.h"
#include "base/utf8.h"
#include "schema/value.h"

static bool either(const struct normalizer *c, enum db_kind kind)
{
    return c->columns[SOURCE]->kind == kind || c->columns[TARGET]->kind == kind;
}

static bool is_textual(enum db_kind k)
{
    return k == DB_KIND_TEXT || k == DB_KIND_CHAR || k == DB_KIND_ANY;
}

/* A text that the target has parsed is compared as what it was parsed into. */
static enum db_kind ruling_kind(const struct normalizer *c)
{
    enum db_kind source = c->columns[SOURCE]->kind, target = c->columns[TARGET]->kind;
    return is_textual(source) && (target == DB_KIND_JSON || target == DB_KIND_UUID) ? target
                                                                                    : source;
}

/* Instants are compared in UTC. Beside a wall clock they are shown on the stream's. */
static struct normalize_timezones clocks_for(const struct normalizer *c, enum verify_role role)
{
    bool instant = c->columns[role]->kind == DB_KIND_INSTANT;
    bool both = instant && c->columns[!role]->kind == DB_KIND_INSTANT;
    return (struct normalize_timezones){ instant ? NULL : c->value_options->zone,
                                         both ? NULL : c->value_options->zone };
}

static bool is_word(struct span text, const char *word)
{
    return text.size == strlen(word) && strncasecmp((const char *)text.data, word, text.size) == 0;
}

static bool add_bits(struct buf *out, struct span text)
{
    uint64_t number = 0;
    for (size_t i = 0; i < text.size; i++) {
        if (number >> 63 || (text.data[i] != '0' && text.data[i] != '1'))
            return false;
        number = number << 1 | (text.data[i] == '1');
    }
    buf_add_number(out, number);
    return true;
}

static bool add_number(struct buf *out, enum db_kind own, struct span text)
{
    if (own == DB_KIND_BITS)
        return add_bits(out, text);
    if (normalize_number(out, text))
        return true;
    if (!is_word(text, "true") && !is_word(text, "false"))
        return false;
    buf_add_byte(out, is_word(text, "true") ? '1' : '0');
    return true;
}

/* A float in the copy of something wider stands for its shortest digits. */
static bool add_through_float(struct buf *out, struct span text,
                              bool (*plain)(struct buf *, struct span))
{
    struct buf shortest = { 0 };
    bool good = normalize_float(&shortest, text, false) && plain(out, buf_span(&shortest));
    buf_free(&shortest);
    return good;
}

static bool add_labels(struct buf *out, const struct verify_column *c, uint64_t number)
{
    if (c->kind == DB_KIND_ENUM) {
        if (number > 0 && number <= c->label_count)
            buf_add_text(out, c->labels[number - 1]);
        return number <= c->label_count;
    }
    if (c->label_count < 64 && number >> c->label_count)
        return false;
    for (size_t i = 0; number; i++, number >>= 1) {
        if (number & 1) {
            buf_add_text(out, c->labels[i]);
            buf_add_text(out, number > 1 ? "," : "");
        }
    }
    return true;
}

/* Where digits could be a label or the number of one, they are what the stream would have sent. */
static bool add_labelled(struct buf *out, const struct normalizer *c, enum verify_role role,
                         struct db_value value)
{
    const struct verify_column *source = c->columns[SOURCE];
    uint64_t number, label;
    bool numeric = !db_kind_has_labels(c->columns[role]->kind) && number_parse(value.data, &number);
    if (numeric && !c->value_options->sql_values && add_labels(out, source, number))
        return true;
    if (verify_column_label_number(source, value.data, &label))
        return add_labels(out, source, label);
    return numeric && add_labels(out, source, number);
}

/* Undoes canal's form of bytes, one code point for each. */
static bool add_code_points(struct buf *out, struct span text)
{
    size_t start = out->size;
    while (text.size > 0) {
        uint32_t code;
        size_t size = utf8_decode(text, &code);
        if (size == 0 || code > UINT8_MAX) {
            out->size = start;
            return false;
        }
        buf_add_byte(out, (uint8_t)code);
        text = (struct span){ text.data + size, text.size - size };
    }
    return true;
}

static bool add_lower_case(struct buf *out, struct span text)
{
    for (size_t i = 0; i < text.size; i++)
        buf_add_byte(out, (uint8_t)tolower(text.data[i]));
    return true;
}

static bool add_typed(struct buf *out, const struct normalizer *c, enum verify_role role,
                      struct db_value value)
{
    enum db_kind own = c->columns[role]->kind;
    switch (ruling_kind(c)) {
    case DB_KIND_NUMBER:
        return own == DB_KIND_FLOAT ? add_through_float(out, value.data, normalize_number)
                                    : add_number(out, own, value.data);
    case DB_KIND_DOUBLE:
        return own == DB_KIND_FLOAT ? add_through_float(out, value.data, normalize_double)
                                    : normalize_double(out, value.data);
    case DB_KIND_FLOAT:
        return normalize_float(out, value.data, c->value_options->sql_values);
    case DB_KIND_DATETIME:
    case DB_KIND_INSTANT:
        return normalize_datetime(out, value.data, clocks_for(c, role));
    case DB_KIND_TIME:
        return normalize_time(out, value.data);
    case DB_KIND_ENUM:
    case DB_KIND_SET:
        return add_labelled(out, c, role, value);
    case DB_KIND_JSON:
        return normalize_json(out, value.data);
    case DB_KIND_UUID:
        return add_lower_case(out, value.data);
    case DB_KIND_BYTES:
    case DB_KIND_BINARY:
        return value.form != DB_VALUE_BYTES && add_code_points(out, value.data);
    default:
        return false;
    }
}

static void trim(struct buf *out, size_t start, uint8_t padding)
{
    while (out->size > start && out->data[out->size - 1] == padding)
        out->size--;
}

void normalize_value(struct buf *tuple, const struct normalizer *c, enum verify_role role,
                     struct db_value value)
{
    size_t begun = tuple_begin(tuple);
    if (value.form == DB_VALUE_NULL) {
        tuple_end(tuple, begun, DB_VALUE_NULL);
        return;
    }
    while (c->columns[role]->kind == DB_KIND_CHAR && value.data.size > 0 &&
           value.data.data[value.data.size - 1] == ' ')
        value.data.size--;
    struct buf scratch = { 0 };
    value.data = verify_column_text(c->columns[role], value.data, &scratch);
    bool real = either(c, DB_KIND_FLOAT) || either(c, DB_KIND_DOUBLE);
    if (!add_typed(tuple, c, role, value) && !(real && normalize_non_finite(tuple, value.data)))
        buf_add_span(tuple, value.data);
    buf_free(&scratch);
    if (either(c, DB_KIND_CHAR))
        trim(tuple, begun, ' ');
    if (either(c, DB_KIND_BINARY))
        trim(tuple, begun, '\0');
    tuple_end(tuple, begun,
              db_kind_is_bytes(c->columns[SOURCE]->kind) ? DB_VALUE_BYTES : DB_VALUE_TEXT);
}

/* Gives what was written from `start` on that many decimals, if it has fewer. */
static void pad_fraction(struct buf *out, size_t start, unsigned scale)
{
    const uint8_t *point = memchr(out->data + start, '.', out->size - start);
    size_t decimals = point ? (size_t)(out->data + out->size - point - 1) : 0;
    if (!point && scale > 0)
        buf_add_byte(out, '.');
    for (; decimals < scale; decimals++)
        buf_add_byte(out, '0');
}

/* As the stream has it, with no needless zero, and as in ISO 8601. */
static void spell_moment(struct buf *out, const struct normalizer *c, enum verify_role role,
                         struct span text, int text_form)
{
    struct normalize_timezones forth = clocks_for(c, role);
    const struct verify_column *source = c->columns[SOURCE];
    size_t start = out->size;
    if (!normalize_datetime(out, text, (struct normalize_timezones){ forth.to, forth.from })) {
        buf_add_span(out, text);
        return;
    }
    if (!is_textual(c->columns[role]->kind) || !source->has_time)
        return;
    if (!memchr(out->data + start, ' ', out->size - start))
        buf_add_text(out, " 00:00:00");
    if (text_form != 1)
        pad_fraction(out, start, source->scale);
    if (text_form == 2)
        *(uint8_t *)memchr(out->data + start, ' ', out->size - start) = 'T';
}

static enum db_value_form spell_labels(struct buf *out, const struct normalizer *c,
                                       enum verify_role role, struct span text, int text_form)
{
    enum db_kind own = c->columns[role]->kind;
    uint64_t number;
    bool numbered = db_kind_is_numeric(own) ||
                    (is_textual(own) && (text_form == 0) != c->value_options->sql_values);
    if (numbered && verify_column_label_number(c->columns[SOURCE], text, &number)) {
        buf_add_number(out, number);
        return own == DB_KIND_ANY ? DB_VALUE_NUMBER : db_kind_form(own);
    }
    buf_add_span(out, text);
    return DB_VALUE_TEXT;
}

/* SQL would take a float's short digits for a double, which is another number. */
static void spell_float(struct buf *out, struct span text)
{
    struct buf copy = { 0 };
    buf_add_span(&copy, text);
    buf_printf(out, "%.17g", (double)strtof(buf_text(&copy), NULL));
    buf_free(&copy);
}

static enum db_value_form spell(struct buf *out, const struct normalizer *c, enum verify_role role,
                                struct span text, int text_form)
{
    const struct verify_column *source = c->columns[SOURCE], *own = c->columns[role];
    bool varies = is_textual(own->kind) && text_form > 0;
    enum db_value_form form =
        db_kind_form(own->kind == DB_KIND_ANY && !varies ? source->kind : own->kind);
    size_t start = out->size;
    if (db_kind_has_labels(source->kind))
        return spell_labels(out, c, role, text, text_form);
    if (source->kind == DB_KIND_DATETIME || source->kind == DB_KIND_INSTANT)
        spell_moment(out, c, role, text, text_form);
    else if (db_kind_is_bytes(source->kind) && form != DB_VALUE_BYTES)
        utf8_add_binary(out, text);
    else if (own->kind == DB_KIND_FLOAT || (source->kind == DB_KIND_FLOAT && text_form > 0))
        spell_float(out, text);
    else
        buf_add_span(out, text);
    if (varies && (source->kind == DB_KIND_NUMBER || source->kind == DB_KIND_TIME))
        pad_fraction(out, start, text_form == 1 || source->scale == 0 ? source->scale : 1);
    const struct verify_column *padded = own->kind == DB_KIND_BINARY ? own : source;
    while (form == DB_VALUE_BYTES && padded->kind == DB_KIND_BINARY &&
           out->size - start < padded->size)
        buf_add_byte(out, 0);
    return own->held ? DB_VALUE_HELD_TEXT : form;
}

void normalize_add_text_form(struct buf *tuple, const struct normalizer *c, enum verify_role role,
                             struct db_value value, int text_form)
{
    size_t begun = tuple_begin(tuple);
    tuple_end(tuple, begun,
              value.form == DB_VALUE_NULL ? DB_VALUE_NULL
                                          : spell(tuple, c, role, value.data, text_form));
}
