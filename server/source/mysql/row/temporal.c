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

struct moment {
    struct date date;
    unsigned hour, minute, second, microsecond;
    bool negative;
};

static unsigned fraction_size(unsigned decimals)
{
    return decimals > 4 ? 3 : decimals > 2 ? 2 : decimals > 0;
}

size_t mysql_temporal_size(struct mysql_temporal_type shape)
{
    static const uint8_t old_time[] = { 3, 4, 4, 5, 5, 5, 6 };
    static const uint8_t old_datetime[] = { 8, 6, 6, 7, 7, 7, 8 };
    if (shape.kind == MYSQL_TEMPORAL_TIME)
        return shape.old ? old_time[shape.decimals] : 3 + fraction_size(shape.decimals);
    if (shape.kind == MYSQL_TEMPORAL_DATETIME)
        return shape.old ? old_datetime[shape.decimals] : 5 + fraction_size(shape.decimals);
    return shape.kind == MYSQL_TEMPORAL_DATE ? 3 : 4 + fraction_size(shape.decimals);
}

/* Takes the lowest place off a number of mixed radix. */
static inline unsigned take(uint64_t *n, unsigned radix)
{
    unsigned place = (unsigned)(*n % radix);
    *n /= radix;
    return place;
}

static uint64_t take_sign(struct moment *m, int64_t n)
{
    m->negative = n < 0;
    return n < 0 ? -(uint64_t)n : (uint64_t)n;
}

/* Reads the places above the fraction. Minutes and seconds have the radix `sixty`. */
static inline void split(struct moment *m, uint64_t n, bool dated, unsigned sixty, unsigned hours)
{
    m->second = take(&n, sixty);
    m->minute = take(&n, sixty);
    if (!dated) {
        m->hour = take(&n, UINT32_MAX);
        return;
    }
    m->hour = take(&n, hours);
    m->date.day = take(&n, sixty == 100 ? 100 : 32);
    m->date.month = take(&n, sixty == 100 ? 100 : 13);
    m->date.year = (unsigned)n;
}

static void from_new(struct moment *m, uint64_t stored, struct mysql_temporal_type shape)
{
    unsigned bytes = fraction_size(shape.decimals),
             size = (shape.kind == MYSQL_TEMPORAL_TIME ? 3 : 5) + bytes;
    uint64_t n = take_sign(m, extend_sign(stored ^ (uint64_t)1 << (size * 8 - 1), size));
    m->microsecond = (unsigned)(n & ((1U << bytes * 8) - 1)) * power_of_ten(6 - 2 * bytes);
    split(m, n >> bytes * 8, shape.kind == MYSQL_TEMPORAL_DATETIME, 64, 32);
}

static void from_old_with_decimals(struct moment *m, uint64_t n, struct mysql_temporal_type shape)
{
    uint32_t units = power_of_ten(shape.decimals);
    if (shape.kind == MYSQL_TEMPORAL_TIME)
        n = take_sign(m, (int64_t)n - (int64_t)(MAX_HOURS + 1) * 3600 * units);
    m->microsecond = take(&n, units) * (MILLION / units);
    split(m, n, shape.kind == MYSQL_TEMPORAL_DATETIME, 60, 24);
}

/* The first second of 1970 stands for the zero date. */
static void from_epoch(struct moment *m, uint64_t stored, struct mysql_temporal_type shape,
                       struct time_zone *zone)
{
    unsigned bytes = fraction_size(shape.decimals);
    uint32_t utc = (uint32_t)(stored >> bytes * 8);
    m->microsecond = (unsigned)(stored & ((1U << bytes * 8) - 1)) *
                     power_of_ten(6 - (shape.old ? shape.decimals : 2 * bytes));
    if (stored == 0)
        return;
    int64_t local = (int64_t)utc + timezone_offset(zone, utc);
    m->date = datetime_to_date(local);
    split(m, (uint64_t)(local + 2 * (int64_t)SECONDS_PER_DAY) % SECONDS_PER_DAY, false, 60, 24);
}

static inline uint8_t *write_place(uint8_t *to, char before, unsigned value)
{
    to[0] = (uint8_t)before;
    to[1] = (uint8_t)('0' + value / 10);
    to[2] = (uint8_t)('0' + value % 10);
    return to + 3;
}

static uint8_t *write_moment(uint8_t *to, const struct moment *m, struct mysql_temporal_type shape)
{
    if (m->minute > 59 || m->second > 59 || m->microsecond >= MILLION)
        return NULL;
    if (shape.kind == MYSQL_TEMPORAL_TIME) {
        if (m->hour > MAX_HOURS)
            return NULL;
        *to = '-';
        to = digits_fixed(to + m->negative, m->hour, m->hour < 100 ? 2 : 3);
    } else {
        if (m->negative || m->date.year > 9999 || m->date.month > 12 || m->date.day > 31 ||
            m->hour > 23)
            return NULL;
        to = digits_fixed(to, m->date.year, 4);
        to = write_place(write_place(to, '-', m->date.month), '-', m->date.day);
        if (shape.kind == MYSQL_TEMPORAL_DATE)
            return to;
        to = write_place(to, ' ', m->hour);
    }
    to = write_place(write_place(to, ':', m->minute), ':', m->second);
    if (shape.decimals == 0)
        return to;
    *to++ = '.';
    digits_fixed(to, m->microsecond, MYSQL_TEMPORAL_MAX_DECIMALS);
    return to + shape.decimals;
}

uint8_t *mysql_temporal_write(uint8_t *to, struct span stored, struct mysql_temporal_type shape,
                              struct time_zone *zone)
{
    struct input c = input_over(stored);
    bool little = shape.kind == MYSQL_TEMPORAL_DATE || (shape.old && shape.decimals == 0);
    size_t size = mysql_temporal_size(shape);
    uint64_t n;
    if (!(little ? input_le(&c, size, &n) : input_be(&c, size, &n)))
        return NULL;

    struct moment m = { 0 };
    if (shape.kind == MYSQL_TEMPORAL_DATE)
        m.date = (struct date){ (unsigned)(n >> 9), n >> 5 & 15, n & 31 };
    else if (shape.kind == MYSQL_TEMPORAL_TIMESTAMP)
        from_epoch(&m, n, shape, zone);
    else if (!shape.old)
        from_new(&m, n, shape);
    else if (shape.decimals > 0)
        from_old_with_decimals(&m, n, shape);
    else
        split(&m, take_sign(&m, extend_sign(n, size)), shape.kind == MYSQL_TEMPORAL_DATETIME, 100,
              100);
    return write_moment(to, &m, shape);
}

uint8_t *mysql_temporal_write_packed(uint8_t *to, int64_t packed, struct mysql_temporal_type shape)
{
    struct moment m = { 0 };
    uint64_t n = take_sign(&m, packed);
    m.microsecond = take(&n, 1U << 24);
    split(&m, n, shape.kind != MYSQL_TEMPORAL_TIME, 64, 32);
    return write_moment(to, &m, shape);
}
