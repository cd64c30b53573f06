#include "base/datetime.h"

#include "base/input.h"

enum {
    MAX_FIELD_DIGITS = 9,
};

/* Each take_ function returns whether in began with what it names, and moves past that. */

static bool take_blanks(struct input *in)
{
    size_t left = in->left;
    while (input_accept(in, ' '))
        continue;
    return in->left < left;
}

static bool take_digits(struct input *in, struct span *digits)
{
    size_t size = 0;
    while (size < in->left && in->at[size] >= '0' && in->at[size] <= '9')
        size++;
    return input_span(in, size, digits) && size > 0;
}

static inline bool take_number(struct input *in, unsigned *number)
{
    size_t size = 0;
    unsigned value = 0;
    for (; size < in->left && in->at[size] >= '0' && in->at[size] <= '9'; size++)
        value = value * 10 + (unsigned)(in->at[size] - '0');
    *number = value;
    return size > 0 && size <= MAX_FIELD_DIGITS && input_skip(in, size);
}

static bool take_offset(struct input *in, int *offset)
{
    if (input_accept(in, 'Z'))
        return true;
    size_t left = in->left;
    bool behind = input_accept(in, '-');
    unsigned hours, minutes = 0;
    if ((!behind && !input_accept(in, '+')) || !take_number(in, &hours))
        return false;
    if (left - in->left == sizeof "+HHMM" - 1) {
        minutes = hours % 100;
        hours /= 100;
    } else if (input_accept(in, ':') && !take_number(in, &minutes)) {
        return false;
    }
    if (hours > 23 || minutes > 59)
        return false;
    *offset = (int)(hours * 3600 + minutes * 60) * (behind ? -1 : 1);
    return true;
}

bool datetime_parse_time(struct span text, struct time_of_day *out)
{
    struct input in = input_over(text);
    *out = (struct time_of_day){ 0 };
    if (!take_number(&in, &out->hour) || !input_accept(&in, ':') || !take_number(&in, &out->minute))
        return false;
    if (input_accept(&in, ':') && !take_number(&in, &out->second))
        return false;
    if (input_accept(&in, '.'))
        take_digits(&in, &out->fraction);
    while (out->fraction.size > 0 && out->fraction.data[out->fraction.size - 1] == '0')
        out->fraction.size--;
    take_blanks(&in);
    out->has_offset = in.left > 0;
    if (out->has_offset && !take_offset(&in, &out->offset))
        return false;
    return in.left == 0 && out->minute <= 59 && out->second <= 59;
}

bool datetime_parse(struct span text, struct datetime *out)
{
    struct input in = input_over(text);
    *out = (struct datetime){ 0 };
    take_blanks(&in);
    if (!take_number(&in, &out->date.year) || !input_accept(&in, '-') ||
        !take_number(&in, &out->date.month) || !input_accept(&in, '-') ||
        !take_number(&in, &out->date.day))
        return false;
    out->has_time = take_blanks(&in) || input_accept(&in, 'T');
    return out->has_time ? datetime_parse_time(input_rest(&in), &out->time) : in.left == 0;
}

bool datetime_to_seconds(const struct datetime *t, int64_t *seconds)
{
    struct date d = t->date;
    if (d.year < 2 || d.year > 9999 || d.month < 1 || d.month > 12 || d.day < 1 || d.day > 31 ||
        t->time.hour > 23)
        return false;
    *seconds = datetime_to_days(d) * SECONDS_PER_DAY;
    *seconds += t->time.hour * 3600 + t->time.minute * 60 + t->time.second;
    return d.day <= 28 || datetime_to_date(*seconds).day == d.day;
}
