#include "verify/normalize.h"

#include <ctype.h>
#include <stdlib.h>
#include <strings.h>

#include "base/number.h"
#include "base/utf8.h"
#include "schema/value.h"

static bool either(const struct canon *c, enum kind kind)
{
    return c->columns[SOURCE]->kind == kind || c->columns[TARGET]->kind == kind;
}

static bool is_textual(enum kind k)
{
    return k == KIND_TEXT || k == KIND_CHAR || k == KIND_ANY;
}

/* A text that the target has parsed is compared as what it was parsed into. */
static enum kind ruling_kind(const struct canon *c)
{
    enum kind source = c->columns[SOURCE]->kind, target = c->columns[TARGET]->kind;
    return is_textual(source) && (target == KIND_JSON || target == KIND_UUID) ? target : source;
}

/* Instants are compared in UTC. Beside a wall clock they are shown on the stream's. */
static struct clocks clocks_for(const struct canon *c, enum role role)
{
    bool instant = c->columns[role]->kind == KIND_INSTANT;
    bool both = instant && c->columns[!role]->kind == KIND_INSTANT;
    return (struct clocks){ instant ? NULL : c->manner->zone, both ? NULL : c->manner->zone };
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

static bool add_number(struct buf *out, enum kind own, struct span text)
{
    if (own == KIND_BITS)
        return add_bits(out, text);
    if (plain_number(out, text))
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
    bool good = plain_float(&shortest, text, false) && plain(out, buf_span(&shortest));
    buf_free(&shortest);
    return good;
}

static bool add_labels(struct buf *out, const struct shape_column *c, uint64_t number)
{
    if (c->kind == KIND_ENUM) {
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
static bool add_labelled(struct buf *out, const struct canon *c, enum role role, struct cell value)
{
    const struct shape_column *source = c->columns[SOURCE];
    uint64_t number, label;
    bool numeric = !kind_has_labels(c->columns[role]->kind) && number_parse(value.data, &number);
    if (numeric && !c->manner->sql_values && add_labels(out, source, number))
        return true;
    if (shape_label_number(source, value.data, &label))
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

static bool add_typed(struct buf *out, const struct canon *c, enum role role, struct cell value)
{
    enum kind own = c->columns[role]->kind;
    switch (ruling_kind(c)) {
    case KIND_NUMBER:
        return own == KIND_FLOAT ? add_through_float(out, value.data, plain_number)
                                 : add_number(out, own, value.data);
    case KIND_DOUBLE:
        return own == KIND_FLOAT ? add_through_float(out, value.data, plain_double)
                                 : plain_double(out, value.data);
    case KIND_FLOAT:
        return plain_float(out, value.data, c->manner->sql_values);
    case KIND_MOMENT:
    case KIND_INSTANT:
        return plain_moment(out, value.data, clocks_for(c, role));
    case KIND_TIME:
        return plain_time(out, value.data);
    case KIND_ENUM:
    case KIND_SET:
        return add_labelled(out, c, role, value);
    case KIND_JSON:
        return plain_json(out, value.data);
    case KIND_UUID:
        return add_lower_case(out, value.data);
    case KIND_BYTES:
    case KIND_BINARY:
        return value.form != CELL_BYTES && add_code_points(out, value.data);
    default:
        return false;
    }
}

static void trim(struct buf *out, size_t start, uint8_t padding)
{
    while (out->size > start && out->data[out->size - 1] == padding)
        out->size--;
}

void canon_add(struct buf *tuple, const struct canon *c, enum role role, struct cell value)
{
    size_t begun = tuple_begin(tuple);
    if (value.form == CELL_NULL) {
        tuple_end(tuple, begun, CELL_NULL);
        return;
    }
    while (c->columns[role]->kind == KIND_CHAR && value.data.size > 0 &&
           value.data.data[value.data.size - 1] == ' ')
        value.data.size--;
    struct buf scratch = { 0 };
    value.data = shape_text(c->columns[role], value.data, &scratch);
    bool real = either(c, KIND_FLOAT) || either(c, KIND_DOUBLE);
    if (!add_typed(tuple, c, role, value) && !(real && plain_non_finite(tuple, value.data)))
        buf_add_span(tuple, value.data);
    buf_free(&scratch);
    if (either(c, KIND_CHAR))
        trim(tuple, begun, ' ');
    if (either(c, KIND_BINARY))
        trim(tuple, begun, '\0');
    tuple_end(tuple, begun, kind_is_bytes(c->columns[SOURCE]->kind) ? CELL_BYTES : CELL_TEXT);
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
static void spell_moment(struct buf *out, const struct canon *c, enum role role, struct span text,
                         int spelling)
{
    struct clocks forth = clocks_for(c, role);
    const struct shape_column *source = c->columns[SOURCE];
    size_t start = out->size;
    if (!plain_moment(out, text, (struct clocks){ forth.to, forth.from })) {
        buf_add_span(out, text);
        return;
    }
    if (!is_textual(c->columns[role]->kind) || !source->has_time)
        return;
    if (!memchr(out->data + start, ' ', out->size - start))
        buf_add_text(out, " 00:00:00");
    if (spelling != 1)
        pad_fraction(out, start, source->scale);
    if (spelling == 2)
        *(uint8_t *)memchr(out->data + start, ' ', out->size - start) = 'T';
}

static enum cell_form spell_labels(struct buf *out, const struct canon *c, enum role role,
                                   struct span text, int spelling)
{
    enum kind own = c->columns[role]->kind;
    uint64_t number;
    bool numbered =
        kind_is_numeric(own) || (is_textual(own) && (spelling == 0) != c->manner->sql_values);
    if (numbered && shape_label_number(c->columns[SOURCE], text, &number)) {
        buf_add_number(out, number);
        return own == KIND_ANY ? CELL_NUMBER : kind_form(own);
    }
    buf_add_span(out, text);
    return CELL_TEXT;
}

/* SQL would take a float's short digits for a double, which is another number. */
static void spell_float(struct buf *out, struct span text)
{
    struct buf copy = { 0 };
    buf_add_span(&copy, text);
    buf_printf(out, "%.17g", (double)strtof(buf_text(&copy), NULL));
    buf_free(&copy);
}

static enum cell_form spell(struct buf *out, const struct canon *c, enum role role,
                            struct span text, int spelling)
{
    const struct shape_column *source = c->columns[SOURCE], *own = c->columns[role];
    bool varies = is_textual(own->kind) && spelling > 0;
    enum cell_form form = kind_form(own->kind == KIND_ANY && !varies ? source->kind : own->kind);
    size_t start = out->size;
    if (kind_has_labels(source->kind))
        return spell_labels(out, c, role, text, spelling);
    if (source->kind == KIND_MOMENT || source->kind == KIND_INSTANT)
        spell_moment(out, c, role, text, spelling);
    else if (kind_is_bytes(source->kind) && form != CELL_BYTES)
        utf8_add_binary(out, text);
    else if (own->kind == KIND_FLOAT || (source->kind == KIND_FLOAT && spelling > 0))
        spell_float(out, text);
    else
        buf_add_span(out, text);
    if (varies && (source->kind == KIND_NUMBER || source->kind == KIND_TIME))
        pad_fraction(out, start, spelling == 1 || source->scale == 0 ? source->scale : 1);
    const struct shape_column *padded = own->kind == KIND_BINARY ? own : source;
    while (form == CELL_BYTES && padded->kind == KIND_BINARY && out->size - start < padded->size)
        buf_add_byte(out, 0);
    return own->held ? CELL_HELD_TEXT : form;
}

void canon_spell(struct buf *tuple, const struct canon *c, enum role role, struct cell value,
                 int spelling)
{
    size_t begun = tuple_begin(tuple);
    tuple_end(tuple, begun,
              value.form == CELL_NULL ? CELL_NULL : spell(tuple, c, role, value.data, spelling));
}
