/* The redo archive has no padding on a CHAR, no trailing zeros in a fraction and no leading zeros
 * in a year. It writes a float as 3.14159E0. Each driver chooses its own digits for a float, so
 * floats are fetched as doubles. */
#include "source/dm8/select/select_value.h"

#include <float.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/number.h"
#include "base/text.h"
#include "base/utf8.h"
#include "schema/value.h"

static bool is_date(const struct column *c)
{
    return value_domain(&c->type) == DOMAIN_DATETIME || value_domain(&c->type) == DOMAIN_INSTANT;
}

enum odbc_column dm8_select_value_type(const struct column *c)
{
    if (dm8_is_lob(c))
        return type_is_bytes(&c->type) ? ODBC_BLOB : ODBC_CLOB;
    if (type_is_bytes(&c->type))
        return ODBC_BYTES;
    return type_is_float(&c->type) ? ODBC_DOUBLE : ODBC_TEXT;
}

/* Appends text without the trailing zeros of its fraction, and without the point if no digit is
 * left. */
static void add_without_zeros(struct buf *out, struct span text)
{
    const uint8_t *point = memchr(text.data, '.', text.size);
    size_t first = point ? (size_t)(point - text.data) : text.size, end = first + (point != NULL);
    while (end < text.size && text.data[end] >= '0' && text.data[end] <= '9')
        end++;
    size_t kept = end;
    while (kept > first && (text.data[kept - 1] == '0' || text.data[kept - 1] == '.'))
        kept--;
    buf_add(out, text.data, kept);
    if (point && kept == first && (first == 0 || point[-1] == '-'))
        buf_add_byte(out, '0');
    buf_add(out, text.data + end, text.size - end);
}

static void add_date(struct buf *out, struct span text)
{
    size_t start = text.size > 0 && text.data[0] == '-';
    buf_add(out, text.data, start);
    while (start + 1 < text.size && text.data[start] == '0' && text.data[start + 1] != '-')
        start++;
    add_without_zeros(out, span_from(text, start));
}

/* Appends the double in bytes with the fewest digits that read back as the same number. The search
 * starts at the number of digits that the type always keeps. */
static void add_float(struct buf *out, struct span bytes, bool single)
{
    double number = 0;
    memcpy(&number, bytes.data, bytes.size < sizeof number ? bytes.size : sizeof number);
    if (single)
        number = (float)number;
    if (!isfinite(number)) { /* as Java reads them */
        buf_add_text(out, isnan(number) ? "NaN" : number < 0 ? "-Infinity" : "Infinity");
        return;
    }
    char text[40];
    int digits = fabs(number) < (single ? FLT_MIN : DBL_MIN) ? 1 : single ? FLT_DIG : DBL_DIG;
    do
        snprintf(text, sizeof text, "%.*E", digits - 1, number);
    while (digits++ < DBL_DECIMAL_DIG &&
           (single ? strtof(text, NULL) : strtod(text, NULL)) != number);
    size_t size = strcspn(text, "E");
    add_without_zeros(out, (struct span){ (const uint8_t *)text, size });
    buf_printf(out, "E%ld", strtol(text + size + 1, NULL, 10));
}

void dm8_select_value_add(struct buf *text, const struct column *c, struct span selected)
{
    switch (c->type.sql_type) {
    case JDBC_CHAR:
        while (selected.size > 0 && selected.data[selected.size - 1] == ' ')
            selected.size--;
        buf_add_span(text, selected);
        break;
    case JDBC_NUMERIC:
    case JDBC_DECIMAL:
    case JDBC_TIME:
    case JDBC_ZONED_TIME:
        add_without_zeros(text, selected);
        break;
    default:
        if (is_date(c))
            add_date(text, selected);
        else if (type_is_float(&c->type))
            add_float(text, selected, c->type.kind == TYPE_FLOAT);
        else if (type_is_bytes(&c->type))
            utf8_add_binary(text, selected);
        else
            buf_add_span(text, selected);
    }
}

void dm8_select_value_add_parameter(struct buf *parameter, const struct column *c,
                                    struct span selected)
{
    if (type_is_float(&c->type))
        add_float(parameter, selected, false);
    else
        buf_add_span(parameter, selected);
}

void dm8_select_value_add_delivered_parameter(struct buf *parameter, const struct column *c,
                                              struct span text)
{
    if (type_is_bytes(&c->type) &&
        value_exact(parameter, &c->type, text, &(struct value_syntax){ 0 }))
        return;
    if (is_date(c) && text.size > 1) { /* a short year could be taken for one of this century */
        size_t sign = text.data[0] == '-';
        buf_add(parameter, text.data, sign);
        text = span_from(text, sign);
        const uint8_t *end = memchr(text.data, '-', text.size);
        for (ptrdiff_t size = end ? end - text.data : 4; size < 4; size++)
            buf_add_byte(parameter, '0');
    }
    buf_add_span(parameter, text);
}

bool dm8_select_value_add_printed(struct buf *text, const struct column *c, struct span printed)
{
    char *copy = text_copy(printed), *end;
    struct buf bytes = { 0 };
    double number = strtod(copy, &end);
    bool good =
        value_is_numeric(&c->type) ? end > copy && !*end && isfinite(number) : utf8_valid(printed);
    if (type_is_bytes(&c->type))
        good = hex_parse(&bytes, printed);
    else if (type_is_float(&c->type))
        buf_add(&bytes, &number, sizeof number);
    else
        buf_add_span(&bytes, printed);
    if (good)
        dm8_select_value_add(text, c, buf_span(&bytes));
    buf_free(&bytes);
    free(copy);
    return good;
}
