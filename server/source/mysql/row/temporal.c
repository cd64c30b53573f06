/* The stored forms, with the widths of bit fields. F is a big-endian fraction of 1, 2 or 3 bytes.
 *
 *   DATE              little-endian  year:15 month:4 day:5
 *   TIME              big-endian     sign:1 hour:11 minute:6 second:6 F, all as one biased number
 *   DATETIME          big-endian     sign:1 year*13+month:17 day:5 hour:5 minute:6 second:6 F
 *   TIMESTAMP         big-endian     seconds:32 F
 *   old, no decimals  little-endian  the numbers hhmmss and YYYYMMDDhhmmss, and seconds
 *   old, decimals     big-endian     a count of the last decimal's units, or seconds:32 and one */
#include "source/mysql/row/temporal.h"

#include "base/datetime.h"
#include "base/digits.h"
#include "base/input.h"

enum {
    MAX_HOURS = 838,
    MILLION = 1000000,
};

struct temporal_value {
    struct date date;
    unsigned hour, minute, second, microsecond;
    bool negative;
};

static unsigned fraction_size(unsigned decimals)
{
    return decimals > 4 ? 3 : decimals > 2 ? 2 : decimals > 0;
}

size_t mysql_temporal_size(struct mysql_temporal_type type)
{
    static const uint8_t old_time[] = { 3, 4, 4, 5, 5, 5, 6 };
    static const uint8_t old_datetime[] = { 8, 6, 6, 7, 7, 7, 8 };
    if (type.kind == MYSQL_TEMPORAL_TIME)
        return type.old ? old_time[type.decimals] : 3 + fraction_size(type.decimals);
    if (type.kind == MYSQL_TEMPORAL_DATETIME)
        return type.old ? old_datetime[type.decimals] : 5 + fraction_size(type.decimals);
    return type.kind == MYSQL_TEMPORAL_DATE ? 3 : 4 + fraction_size(type.decimals);
}

/* Removes and returns the lowest digit of *n, a number of mixed radix. */
static inline unsigned pop_digit(uint64_t *n, unsigned radix)
{
    unsigned digit = (unsigned)(*n % radix);
    *n /= radix;
    return digit;
}

static uint64_t split_sign(struct temporal_value *v, int64_t n)
{
    v->negative = n < 0;
    return n < 0 ? -(uint64_t)n : (uint64_t)n;
}

/* Sets the fields of v above the fraction from n. Minutes and seconds have the radix sixty, and
 * hours the radix hours. */
static inline void split_fields(struct temporal_value *v, uint64_t n, bool has_date, unsigned sixty,
                                unsigned hours)
{
    v->second = pop_digit(&n, sixty);
    v->minute = pop_digit(&n, sixty);
    if (!has_date) {
        v->hour = pop_digit(&n, UINT32_MAX);
        return;
    }
    v->hour = pop_digit(&n, hours);
    v->date.day = pop_digit(&n, sixty == 100 ? 100 : 32);
    v->date.month = pop_digit(&n, sixty == 100 ? 100 : 13);
    v->date.year = (unsigned)n;
}

static void from_new(struct temporal_value *v, uint64_t stored, struct mysql_temporal_type type)
{
    unsigned bytes = fraction_size(type.decimals),
             size = (type.kind == MYSQL_TEMPORAL_TIME ? 3 : 5) + bytes;
    uint64_t n = split_sign(v, extend_sign(stored ^ (uint64_t)1 << (size * 8 - 1), size));
    v->microsecond = (unsigned)(n & ((1U << bytes * 8) - 1)) * power_of_ten(6 - 2 * bytes);
    split_fields(v, n >> bytes * 8, type.kind == MYSQL_TEMPORAL_DATETIME, 64, 32);
}

static void from_old_with_decimals(struct temporal_value *v, uint64_t n,
                                   struct mysql_temporal_type type)
{
    uint32_t units = power_of_ten(type.decimals);
    if (type.kind == MYSQL_TEMPORAL_TIME)
        n = split_sign(v, (int64_t)n - (int64_t)(MAX_HOURS + 1) * 3600 * units);
    v->microsecond = pop_digit(&n, units) * (MILLION / units);
    split_fields(v, n, type.kind == MYSQL_TEMPORAL_DATETIME, 60, 24);
}

/* The first second of 1970 stands for the zero date. */
static void from_epoch(struct temporal_value *v, uint64_t stored, struct mysql_temporal_type type,
                       struct time_zone *zone)
{
    unsigned bytes = fraction_size(type.decimals);
    uint32_t utc = (uint32_t)(stored >> bytes * 8);
    v->microsecond = (unsigned)(stored & ((1U << bytes * 8) - 1)) *
                     power_of_ten(6 - (type.old ? type.decimals : 2 * bytes));
    if (stored == 0)
        return;
    int64_t local = (int64_t)utc + timezone_offset(zone, utc);
    v->date = datetime_to_date(local);
    split_fields(v, (uint64_t)(local + 2 * (int64_t)SECONDS_PER_DAY) % SECONDS_PER_DAY, false, 60,
                 24);
}

static inline uint8_t *write_field(uint8_t *to, char before, unsigned value)
{
    to[0] = (uint8_t)before;
    to[1] = (uint8_t)('0' + value / 10);
    to[2] = (uint8_t)('0' + value % 10);
    return to + 3;
}

static uint8_t *write_value(uint8_t *to, const struct temporal_value *v,
                            struct mysql_temporal_type type)
{
    if (v->minute > 59 || v->second > 59 || v->microsecond >= MILLION)
        return NULL;
    if (type.kind == MYSQL_TEMPORAL_TIME) {
        if (v->hour > MAX_HOURS)
            return NULL;
        *to = '-';
        to = digits_fixed(to + v->negative, v->hour, v->hour < 100 ? 2 : 3);
    } else {
        if (v->negative || v->date.year > 9999 || v->date.month > 12 || v->date.day > 31 ||
            v->hour > 23)
            return NULL;
        to = digits_fixed(to, v->date.year, 4);
        to = write_field(write_field(to, '-', v->date.month), '-', v->date.day);
        if (type.kind == MYSQL_TEMPORAL_DATE)
            return to;
        to = write_field(to, ' ', v->hour);
    }
    to = write_field(write_field(to, ':', v->minute), ':', v->second);
    if (type.decimals == 0)
        return to;
    *to++ = '.';
    digits_fixed(to, v->microsecond, MYSQL_TEMPORAL_MAX_DECIMALS);
    return to + type.decimals;
}

uint8_t *mysql_temporal_write(uint8_t *to, struct span stored, struct mysql_temporal_type type,
                              struct time_zone *zone)
{
    struct input c = input_over(stored);
    bool little = type.kind == MYSQL_TEMPORAL_DATE || (type.old && type.decimals == 0);
    size_t size = mysql_temporal_size(type);
    uint64_t n;
    if (!(little ? input_le(&c, size, &n) : input_be(&c, size, &n)))
        return NULL;

    struct temporal_value v = { 0 };
    if (type.kind == MYSQL_TEMPORAL_DATE)
        v.date = (struct date){ (unsigned)(n >> 9), n >> 5 & 15, n & 31 };
    else if (type.kind == MYSQL_TEMPORAL_TIMESTAMP)
        from_epoch(&v, n, type, zone);
    else if (!type.old)
        from_new(&v, n, type);
    else if (type.decimals > 0)
        from_old_with_decimals(&v, n, type);
    else
        split_fields(&v, split_sign(&v, extend_sign(n, size)), type.kind == MYSQL_TEMPORAL_DATETIME,
                     100, 100);
    return write_value(to, &v, type);
}

uint8_t *mysql_temporal_write_packed(uint8_t *to, int64_t packed, struct mysql_temporal_type type)
{
    struct temporal_value v = { 0 };
    uint64_t n = split_sign(&v, packed);
    v.microsecond = pop_digit(&n, 1U << 24);
    split_fields(&v, n, type.kind != MYSQL_TEMPORAL_TIME, 64, 32);
    return write_value(to, &v, type);
}
