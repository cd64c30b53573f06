#include "schema/value.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include <jansson.h>

#include "base/datetime.h"
#include "base/digits.h"
#include "base/float.h"
#include "base/input.h"
#include "base/number.h"
#include "protocol/alloc.h"

enum {
    MAX_EXPONENT = 400,
    MAX_FIELD_DIGITS = 9,
};

static bool accept(struct input *c, char mark)
{
    return c->left > 0 && *c->at == (uint8_t)mark && input_skip(c, 1);
}

static struct span digits(struct input *c)
{
    struct span run = { c->at, 0 };
    for (; c->left > 0 && *c->at >= '0' && *c->at <= '9'; c->at++, c->left--)
        run.size++;
    return run;
}

static bool field(struct input *c, unsigned *value)
{
    struct span run = digits(c);
    *value = 0;
    for (size_t i = 0; i < run.size; i++)
        *value = *value * 10 + (unsigned)(run.data[i] - '0');
    return run.size > 0 && run.size <= MAX_FIELD_DIGITS;
}

/* Returns whether the sign is a minus. */
static bool sign(struct input *c)
{
    return !accept(c, '+') && accept(c, '-');
}

static struct input without_blanks(struct span text)
{
    struct input c = input_over(text);
    while (accept(&c, ' '))
        continue;
    while (c.left > 0 && c.at[c.left - 1] == ' ')
        c.left--;
    return c;
}

struct numeral {
    struct span whole, fraction;
};

/* Places count from the first digit, and there are zeros beyond both ends. */
static uint8_t digit_at(const struct numeral *n, ptrdiff_t place)
{
    size_t i = (size_t)place;
    if (place < 0 || i >= n->whole.size + n->fraction.size)
        return '0';
    return i < n->whole.size ? n->whole.data[i] : n->fraction.data[i - n->whole.size];
}

bool normalize_number(struct buf *out, struct span text)
{
    struct input c = without_blanks(text);
    bool negative = sign(&c);
    struct numeral n = { .whole = digits(&c) };
    if (accept(&c, '.'))
        n.fraction = digits(&c);
    ptrdiff_t point = (ptrdiff_t)n.whole.size, first = 0, end = point + (ptrdiff_t)n.fraction.size;
    if (accept(&c, 'e') || accept(&c, 'E')) {
        bool down = sign(&c);
        unsigned exponent;
        if (!field(&c, &exponent) || exponent > MAX_EXPONENT)
            return false;
        point += down ? -(ptrdiff_t)exponent : (ptrdiff_t)exponent;
    }
    if (c.left > 0 || end == 0)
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

static bool parse_any_real(struct span text, double *value)
{
    char copy[FLOAT_MAX_TEXT + 1], *end;
    struct input c = without_blanks(text);
    if (c.left == 0 || c.left >= sizeof copy)
        return false;
    memcpy(copy, c.at, c.left);
    copy[c.left] = '\0';
    *value = strtod(copy, &end);
    return end == copy + c.left && !strpbrk(copy, "xX");
}

static bool parse_real(struct span text, double *value)
{
    return parse_any_real(text, value) && isfinite(*value);
}

bool normalize_non_finite(struct buf *out, struct span text)
{
    double value;
    if (!parse_any_real(text, &value) || isfinite(value))
        return false;
    buf_add_text(out, isnan(value) ? "NaN" : value < 0 ? "-Infinity" : "Infinity");
    return true;
}

/* Zero is written without its sign, which many databases do not keep. */
bool normalize_double(struct buf *out, struct span text)
{
    double value;
    if (!parse_real(text, &value))
        return false;
    uint8_t *to = buf_reserve(out, FLOAT_MAX_TEXT);
    out->size += (size_t)(double_write_sql(to, value == 0 ? 0 : value) - to);
    return true;
}

bool normalize_float(struct buf *out, struct span text, bool six_digits)
{
    double wide;
    if (!parse_real(text, &wide) || !isfinite((float)wide))
        return false;
    float value = (float)wide == 0 ? 0 : (float)wide;
    uint8_t *to = buf_reserve(out, FLOAT_MAX_TEXT);
    out->size += (size_t)((six_digits ? float_write_sql : float_write_java)(to, value) - to);
    return true;
}

struct parsed_time_of_day {
    unsigned hour, minute, second;
    struct span fraction; /* without trailing zeros */
    bool has_offset;
    int offset; /* seconds ahead of UTC */
};

static bool parse_offset(struct input *c, struct parsed_time_of_day *r)
{
    accept(c, ' ');
    r->has_offset = c->left > 0;
    if (!r->has_offset || accept(c, 'Z'))
        return c->left == 0;
    bool behind = accept(c, '-');
    unsigned hours, minutes = 0;
    size_t left = c->left + behind;
    if ((!behind && !accept(c, '+')) || !field(c, &hours))
        return false;
    if (left - c->left == sizeof "+HHMM" - 1) {
        minutes = hours % 100;
        hours /= 100;
    } else if (accept(c, ':') && !field(c, &minutes)) {
        return false;
    }
    if (c->left > 0 || hours > 23 || minutes > 59)
        return false;
    r->offset = (int)(hours * 3600 + minutes * 60) * (behind ? -1 : 1);
    return true;
}

static bool parse_reading(struct input *c, struct parsed_time_of_day *r)
{
    if (!field(c, &r->hour) || !accept(c, ':') || !field(c, &r->minute) ||
        (accept(c, ':') && !field(c, &r->second)) || r->minute > 59 || r->second > 59)
        return false;
    if (accept(c, '.'))
        r->fraction = digits(c);
    while (r->fraction.size > 0 && r->fraction.data[r->fraction.size - 1] == '0')
        r->fraction.size--;
    return parse_offset(c, r);
}

static bool is_zero(const struct parsed_time_of_day *r)
{
    return r->hour == 0 && r->minute == 0 && r->second == 0 && r->fraction.size == 0;
}

static void add_field(struct buf *out, const char *before, unsigned value, unsigned width)
{
    buf_add_text(out, before);
    while (width < MAX_FIELD_DIGITS && value >= power_of_ten(width))
        width++;
    digits_fixed(buf_reserve(out, width), value, width);
    out->size += width;
}

static void add_reading(struct buf *out, const char *before, const struct parsed_time_of_day *r)
{
    add_field(out, before, r->hour, 2);
    add_field(out, ":", r->minute, 2);
    add_field(out, ":", r->second, 2);
    if (r->fraction.size > 0)
        buf_add_byte(out, '.');
    buf_add_span(out, r->fraction);
}

bool normalize_time(struct buf *out, struct span text)
{
    struct input c = without_blanks(text);
    struct parsed_time_of_day r = { 0 };
    bool negative = sign(&c);
    if (!parse_reading(&c, &r))
        return false;
    add_reading(out, negative && !is_zero(&r) ? "-" : "", &r);
    if (r.has_offset) {
        add_field(out, r.offset < 0 ? " -" : " +", (unsigned)abs(r.offset) / 3600, 2);
        add_field(out, ":", (unsigned)abs(r.offset) / 60 % 60, 2);
    }
    return true;
}

static int32_t offset_at(struct time_zone *zone, int64_t utc)
{
    return zone ? timezone_offset(zone, utc < 0            ? 0
                                        : utc > UINT32_MAX ? UINT32_MAX
                                                           : (uint32_t)utc)
                : 0;
}

/* A date that the calendar lacks, such as MySQL's zero date, is on no clock and stays as it is. */
static void change_clock(struct date *d, struct parsed_time_of_day *r,
                         struct normalize_timezones clocks)
{
    if (d->year < 2 || d->year > 9999 || d->month < 1 || d->month > 12 || d->day < 1 ||
        r->hour > 23)
        return;
    int64_t at = datetime_to_days(*d) * SECONDS_PER_DAY;
    if (datetime_to_date(at).day != d->day)
        return;
    at += r->hour * 3600 + r->minute * 60 + r->second;
    at -= r->has_offset ? r->offset : offset_at(clocks.from, at - offset_at(clocks.from, at));
    at += offset_at(clocks.to, at);
    *d = datetime_to_date(at);
    unsigned seconds = (unsigned)(at - datetime_to_days(*d) * SECONDS_PER_DAY);
    r->hour = seconds / 3600;
    r->minute = seconds / 60 % 60;
    r->second = seconds % 60;
}

bool normalize_datetime(struct buf *out, struct span text, struct normalize_timezones clocks)
{
    struct input c = without_blanks(text);
    struct date d;
    struct parsed_time_of_day r = { 0 };
    if (!field(&c, &d.year) || !accept(&c, '-') || !field(&c, &d.month) || !accept(&c, '-') ||
        !field(&c, &d.day))
        return false;
    if (c.left > 0 && (!(accept(&c, ' ') || accept(&c, 'T')) || !parse_reading(&c, &r)))
        return false;
    if (r.has_offset || clocks.from != clocks.to)
        change_clock(&d, &r, clocks);
    add_field(out, "", d.year, 4);
    add_field(out, "-", d.month, 2);
    add_field(out, "-", d.day, 2);
    if (!is_zero(&r))
        add_reading(out, " ", &r);
    return true;
}

/* Takes a JSON string, a number, or any one byte. Sets *is_number. */
static struct span take_json_token(struct input *c, bool *is_number)
{
    const uint8_t *start = c->at;
    *is_number = *start == '-' || isdigit(*start);
    size_t size = 1;
    while (*is_number && size < c->left && start[size] && strchr("0123456789+-.eE", start[size]))
        size++;
    for (bool open = *start == '"'; open && size < c->left; size++) {
        open = start[size] != '"';
        size += start[size] == '\\' && size + 1 < c->left;
    }
    *c = (struct input){ start + size, c->left - size };
    return (struct span){ start, size };
}

/* Every digit counts, unless the number is a double as %.17g writes it: 0.10000000000000001. */
static void add_json_number(struct buf *out, struct span text)
{
    struct buf longest = { 0 }, shortest = { 0 };
    double value;
    if (memchr(text.data, '.', text.size) && parse_real(text, &value))
        buf_printf(&longest, "%.17g", value);
    if (span_equal(text, buf_span(&longest)) && normalize_double(&shortest, text))
        text = buf_span(&shortest);
    if (!normalize_number(out, text))
        buf_add_span(out, text);
    buf_free(&longest);
    buf_free(&shortest);
}

/* Jansson sorts the members, but would round numbers. So each number is put aside in a list of
 * strings, and Jansson gets its offset there. */
bool normalize_json(struct buf *out, struct span text)
{
    struct buf numbers = { 0 }, document = { 0 };
    bool is_number;
    for (struct input c = input_over(text); c.left > 0;) {
        struct span token = take_json_token(&c, &is_number);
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
    for (struct input c = input_over(span_of(sorted)); c.left > 0;) {
        struct span token = take_json_token(&c, &is_number);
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
