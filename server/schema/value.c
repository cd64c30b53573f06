#include "schema/value.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <strings.h>

#include <jansson.h>

#include "base/datetime.h"
#include "base/digits.h"
#include "base/float.h"
#include "base/input.h"
#include "base/number.h"
#include "base/utf8.h"
#include "protocol/alloc.h"

enum {
    MAX_EXPONENT = 400,
    MAX_FIELD_DIGITS = 9,
    SET_MEMBERS = 64,
};

static struct span read_digits(struct input *in)
{
    struct span run = { in->at, 0 };
    for (; in->left > 0 && *in->at >= '0' && *in->at <= '9'; in->at++, in->left--)
        run.size++;
    return run;
}

static bool read_unsigned(struct input *in, unsigned *value)
{
    struct span run = read_digits(in);
    *value = 0;
    for (size_t i = 0; i < run.size; i++)
        *value = *value * 10 + (unsigned)(run.data[i] - '0');
    return run.size > 0 && run.size <= MAX_FIELD_DIGITS;
}

/* Skips a sign, if there is one. Returns whether it is a minus. */
static bool read_minus_sign(struct input *in)
{
    return !input_accept(in, '+') && input_accept(in, '-');
}

static struct input without_blanks(struct span text)
{
    struct input in = input_over(text);
    while (input_accept(&in, ' '))
        continue;
    while (in.left > 0 && in.at[in.left - 1] == ' ')
        in.left--;
    return in;
}

struct numeral {
    struct span whole, fraction;
};

/* index counts from the first digit, and there are zeros beyond both ends. */
static uint8_t digit_at(const struct numeral *n, ptrdiff_t index)
{
    size_t i = (size_t)index;
    if (index < 0 || i >= n->whole.size + n->fraction.size)
        return '0';
    return i < n->whole.size ? n->whole.data[i] : n->fraction.data[i - n->whole.size];
}

/* Each add_ function that returns a bool appends an exact value, or returns false, having
 * appended nothing, if it cannot read its argument. */
static bool add_number(struct buf *out, struct span text)
{
    struct input in = without_blanks(text);
    bool negative = read_minus_sign(&in);
    struct numeral n = { .whole = read_digits(&in) };
    if (input_accept(&in, '.'))
        n.fraction = read_digits(&in);
    ptrdiff_t point = (ptrdiff_t)n.whole.size, first = 0, end = point + (ptrdiff_t)n.fraction.size;
    if (input_accept(&in, 'e') || input_accept(&in, 'E')) {
        bool negative_exponent = read_minus_sign(&in);
        unsigned exponent;
        if (!read_unsigned(&in, &exponent) || exponent > MAX_EXPONENT)
            return false;
        point += negative_exponent ? -(ptrdiff_t)exponent : (ptrdiff_t)exponent;
    }
    if (in.left > 0 || end == 0)
        return false;
    while (first < end && digit_at(&n, first) == '0')
        first++;
    while (end > first && digit_at(&n, end - 1) == '0')
        end--;
    if (first == end)
        first = end = point;
    else if (negative)
        buf_add_byte(out, '-');
    for (ptrdiff_t i = first < point ? first : point - 1; i < end || i < point; i++) {
        if (i == point)
            buf_add_byte(out, '.');
        buf_add_byte(out, digit_at(&n, i));
    }
    return true;
}

bool value_is_number(struct span text)
{
    struct buf exact = { 0 };
    bool is_number = add_number(&exact, text);
    buf_free(&exact);
    return is_number;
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

static bool is_word(struct span text, const char *word)
{
    return text.size == strlen(word) && strncasecmp((const char *)text.data, word, text.size) == 0;
}

static bool add_boolean(struct buf *out, struct span text)
{
    if (!is_word(text, "true") && !is_word(text, "false"))
        return false;
    buf_add_byte(out, is_word(text, "true") ? '1' : '0');
    return true;
}

static bool parse_any_real(struct span text, double *value)
{
    char copy[FLOAT_MAX_TEXT + 1], *end;
    struct input in = without_blanks(text);
    if (in.left == 0 || in.left >= sizeof copy)
        return false;
    memcpy(copy, in.at, in.left);
    copy[in.left] = '\0';
    *value = strtod(copy, &end);
    return end == copy + in.left && !strpbrk(copy, "xX");
}

static bool parse_real(struct span text, double *value)
{
    return parse_any_real(text, value) && isfinite(*value);
}

bool value_non_finite(struct buf *out, struct span text)
{
    double value;
    if (!parse_any_real(text, &value) || isfinite(value))
        return false;
    buf_add_text(out, isnan(value) ? "NaN" : value < 0 ? "-Infinity" : "Infinity");
    return true;
}

/* Zero is written without its sign, which many databases do not keep. */
static bool add_double(struct buf *out, struct span text)
{
    double value;
    if (!parse_real(text, &value))
        return false;
    uint8_t *to = buf_reserve(out, FLOAT_MAX_TEXT);
    out->size += (size_t)(double_write_sql(to, value == 0 ? 0 : value) - to);
    return true;
}

static bool add_float(struct buf *out, struct span text, bool six_digits)
{
    double wide;
    if (!parse_real(text, &wide) || !isfinite((float)wide))
        return false;
    float value = (float)wide == 0 ? 0 : (float)wide;
    uint8_t *to = buf_reserve(out, FLOAT_MAX_TEXT);
    out->size += (size_t)((six_digits ? float_write_sql : float_write_java)(to, value) - to);
    return true;
}

static bool is_midnight(const struct time_of_day *time)
{
    return time->hour == 0 && time->minute == 0 && time->second == 0 && time->fraction.size == 0;
}

static void add_field(struct buf *out, const char *before, unsigned value, unsigned width)
{
    for (; *before; before++)
        buf_add_byte(out, (uint8_t)*before);
    while (width < MAX_FIELD_DIGITS && value >= power_of_ten(width))
        width++;
    digits_fixed(buf_reserve(out, width), value, width);
    out->size += width;
}

static void add_time_of_day(struct buf *out, const char *before, const struct time_of_day *time)
{
    add_field(out, before, time->hour, 2);
    add_field(out, ":", time->minute, 2);
    add_field(out, ":", time->second, 2);
    if (time->fraction.size > 0)
        buf_add_byte(out, '.');
    buf_add_span(out, time->fraction);
}

static bool add_time(struct buf *out, struct span text)
{
    struct input in = without_blanks(text);
    struct time_of_day time;
    bool negative = read_minus_sign(&in);
    if (!datetime_parse_time(input_rest(&in), &time))
        return false;
    add_time_of_day(out, negative && !is_midnight(&time) ? "-" : "", &time);
    if (time.has_offset) {
        add_field(out, time.offset < 0 ? " -" : " +", (unsigned)abs(time.offset) / 3600, 2);
        add_field(out, ":", (unsigned)abs(time.offset) / 60 % 60, 2);
    }
    return true;
}

static int32_t offset_at(struct time_zone *zone, int64_t utc)
{
    if (!zone)
        return 0;
    if (utc < 0)
        utc = 0;
    return timezone_offset(zone, utc > UINT32_MAX ? UINT32_MAX : (uint32_t)utc);
}

/* A date that the calendar lacks, such as MySQL's zero date, is in no zone and stays as it is. */
static void change_zone(struct datetime *t, const struct value_syntax *syntax)
{
    struct time_zone *from = syntax->from_zone;
    int64_t at;
    if (!datetime_to_seconds(t, &at))
        return;
    at -= t->time.has_offset ? t->time.offset : offset_at(from, at - offset_at(from, at));
    at += offset_at(syntax->to_zone, at);
    t->date = datetime_to_date(at);
    unsigned seconds = (unsigned)(at - datetime_to_days(t->date) * SECONDS_PER_DAY);
    t->time.hour = seconds / 3600;
    t->time.minute = seconds / 60 % 60;
    t->time.second = seconds % 60;
}

static bool add_datetime(struct buf *out, struct span text, const struct value_syntax *syntax)
{
    struct input in = without_blanks(text);
    struct datetime t;
    if (!datetime_parse(input_rest(&in), &t))
        return false;
    if (t.time.has_offset || syntax->from_zone != syntax->to_zone)
        change_zone(&t, syntax);
    add_field(out, "", t.date.year, 4);
    add_field(out, "-", t.date.month, 2);
    add_field(out, "-", t.date.day, 2);
    if (!is_midnight(&t.time))
        add_time_of_day(out, " ", &t.time);
    return true;
}

/* Reads a JSON string, a number, or any one byte. Sets *is_number. */
static struct span read_json_token(struct input *in, bool *is_number)
{
    const uint8_t *start = in->at;
    *is_number = *start == '-' || isdigit(*start);
    size_t size = 1;
    while (*is_number && size < in->left && start[size] && strchr("0123456789+-.eE", start[size]))
        size++;
    for (bool open = *start == '"'; open && size < in->left; size++) {
        open = start[size] != '"';
        size += start[size] == '\\' && size + 1 < in->left;
    }
    *in = (struct input){ start + size, in->left - size };
    return (struct span){ start, size };
}

/* Every digit counts, unless the number is a double as %.17g writes it: 0.10000000000000001. */
static void add_json_number(struct buf *out, struct span text)
{
    struct buf longest = { 0 }, shortest = { 0 };
    double value;
    if (memchr(text.data, '.', text.size) && parse_real(text, &value))
        buf_printf(&longest, "%.17g", value);
    if (span_equal(text, buf_span(&longest)) && add_double(&shortest, text))
        text = buf_span(&shortest);
    if (!add_number(out, text))
        buf_add_span(out, text);
    buf_free(&longest);
    buf_free(&shortest);
}

/* Jansson sorts the members, but would round numbers. So each number is put aside in a list of
 * strings, and Jansson gets its offset there. */
static bool add_json(struct buf *out, struct span text)
{
    struct buf numbers = { 0 }, document = { 0 };
    bool is_number;
    for (struct input in = input_over(text); in.left > 0;) {
        struct span token = read_json_token(&in, &is_number);
        if (!is_number) {
            buf_add_span(&document, token);
            continue;
        }
        buf_add_number(&document, numbers.size);
        add_json_number(&numbers, token);
        buf_add_byte(&numbers, '\0');
    }
    json_t *value =
        json_loadb(buf_text(&document), document.size, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);
    bool valid = value != NULL;
    char *sorted =
        valid ? xcheck(json_dumps(value, JSON_ENCODE_ANY | JSON_COMPACT | JSON_SORT_KEYS)) : NULL;
    for (struct input in = input_over(span_of(sorted)); in.left > 0;) {
        struct span token = read_json_token(&in, &is_number);
        uint64_t offset;
        if (is_number && number_parse(token, &offset) && offset < numbers.size)
            token = span_of((const char *)numbers.data + offset);
        buf_add_span(out, token);
    }
    free(sorted);
    json_decref(value);
    buf_free(&numbers);
    buf_free(&document);
    return valid;
}

/* The number of a label, counted from 1, or 0. */
static size_t find_label(const struct labels *labels, struct span label)
{
    for (size_t i = 0; i < labels->count; i++) {
        if (span_equal(labels_get(labels, i), label))
            return i + 1;
    }
    return 0;
}

bool value_label_number(const struct type *type, struct span text, uint64_t *number)
{
    if (type->kind == TYPE_ENUM) {
        *number = find_label(type->labels, text);
        return *number > 0 || text.size == 0;
    }
    for (*number = 0; text.size > 0;) {
        const uint8_t *comma = memchr(text.data, ',', text.size);
        size_t size = comma ? (size_t)(comma - text.data) : text.size;
        size_t label = find_label(type->labels, (struct span){ text.data, size });
        if (label == 0 || label > SET_MEMBERS)
            return false;
        *number |= (uint64_t)1 << (label - 1);
        size += comma != NULL;
        text = span_from(text, size);
    }
    return true;
}

/* The reverse of value_label_number. */
static bool add_labels_of(struct buf *out, const struct type *type, uint64_t number)
{
    const struct labels *labels = type->labels;
    if (type->kind == TYPE_ENUM) {
        if (number > 0 && number <= labels->count)
            buf_add_span(out, labels_get(labels, number - 1));
        return number <= labels->count;
    }
    if (labels->count < SET_MEMBERS && number >> labels->count)
        return false;
    for (size_t i = 0; number; i++, number >>= 1) {
        if (number & 1) {
            buf_add_span(out, labels_get(labels, i));
            buf_add_text(out, number > 1 ? "," : "");
        }
    }
    return true;
}

static bool add_labels(struct buf *out, const struct type *type, struct span text,
                       enum value_label_digits meaning)
{
    uint64_t number, of_labels;
    bool numeric = meaning != DIGITS_ARE_LABEL && number_parse(text, &number);
    if (numeric && meaning == DIGITS_ARE_NUMBER_ELSE_LABEL && add_labels_of(out, type, number))
        return true;
    if (value_label_number(type, text, &of_labels))
        return add_labels_of(out, type, of_labels);
    return numeric && add_labels_of(out, type, number);
}

/* Undoes utf8_add_binary. */
static bool add_bytes(struct buf *out, struct span text)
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
        text = span_from(text, size);
    }
    return true;
}

enum value_domain value_domain(const struct type *type)
{
    static const enum value_domain domains[] = {
        [TYPE_BOOLEAN] = DOMAIN_NUMBER,
        [TYPE_INTEGER] = DOMAIN_NUMBER,
        [TYPE_DECIMAL] = DOMAIN_NUMBER,
        [TYPE_BITS] = DOMAIN_NUMBER,
        [TYPE_YEAR] = DOMAIN_NUMBER,
        [TYPE_FLOAT] = DOMAIN_FLOAT,
        [TYPE_DOUBLE] = DOMAIN_DOUBLE,
        [TYPE_BINARY] = DOMAIN_BYTES,
        [TYPE_VARBINARY] = DOMAIN_BYTES,
        [TYPE_BLOB] = DOMAIN_BYTES,
        [TYPE_GEOMETRY] = DOMAIN_BYTES,
        [TYPE_VECTOR] = DOMAIN_BYTES,
        [TYPE_DATE] = DOMAIN_DATETIME,
        [TYPE_DATETIME] = DOMAIN_DATETIME,
        [TYPE_ZONED_DATETIME] = DOMAIN_INSTANT,
        [TYPE_TIMESTAMP] = DOMAIN_INSTANT,
        [TYPE_TIME] = DOMAIN_TIME,
        [TYPE_ZONED_TIME] = DOMAIN_TIME,
        [TYPE_ENUM] = DOMAIN_ENUM,
        [TYPE_SET] = DOMAIN_SET,
        [TYPE_JSON] = DOMAIN_JSON,
        [TYPE_UUID] = DOMAIN_UUID,
    };
    return (size_t)type->kind < COUNT_OF(domains) ? domains[type->kind] : DOMAIN_TEXT;
}

bool value_is_numeric(const struct type *type)
{
    return value_domain(type) == DOMAIN_NUMBER || type_is_float(type);
}

bool value_exact(struct buf *out, const struct type *type, struct span text,
                 const struct value_syntax *syntax)
{
    switch (value_domain(type)) {
    case DOMAIN_TEXT:
        buf_add_span(out, text);
        return true;
    case DOMAIN_BYTES:
        return add_bytes(out, text);
    case DOMAIN_NUMBER:
        if (syntax->base_two)
            return add_bits(out, text);
        return add_number(out, text) || add_boolean(out, text);
    case DOMAIN_FLOAT:
        return add_float(out, text, syntax->six_digit_floats);
    case DOMAIN_DOUBLE:
        return add_double(out, text);
    case DOMAIN_DATETIME:
    case DOMAIN_INSTANT:
        return add_datetime(out, text, syntax);
    case DOMAIN_TIME:
        return add_time(out, text);
    case DOMAIN_ENUM:
    case DOMAIN_SET:
        return add_labels(out, type, text, syntax->label_digits);
    case DOMAIN_JSON:
        return add_json(out, text);
    case DOMAIN_UUID:
        for (size_t i = 0; i < text.size; i++)
            buf_add_byte(out, (uint8_t)tolower(text.data[i]));
        return true;
    }
    return false;
}
