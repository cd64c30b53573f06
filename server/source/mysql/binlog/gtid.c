#include "source/mysql/binlog/gtid.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/number.h"
#include "base/text.h"
#include "protocol/alloc.h"

enum {
    MAX_TAG_SIZE = 32,
    TAGGED_FORMAT = 1,
};

/* What the servers allow. An event with more is refused, since a cursor must be read back. */
#define MAX_MYSQL_NUMBER ((uint64_t)INT64_MAX)
#define MAX_MARIADB_NUMBER (UINT64_MAX - 1)

#define COMMIT_WAS_REPLICATED (UINT64_C(1) << 55) /* a flag in the time of a commit */

struct gtid_range {
    struct mysql_gtid_origin origin;
    uint32_t server_id;
    uint64_t first, last;
};

struct mysql_gtids {
    bool mariadb;
    struct gtid_range *ranges; /* by origin, then by number; none touches another */
    size_t count;

    /* Nearly every id added is the successor of the one before, so the text is kept and the digits
     * of that range's end are counted up in place. */
    struct buf text;
    bool text_valid;
    size_t hot;        /* the range that grew last */
    size_t hot_digits; /* where its end's digits end in text; 0 if they are not there */
};

static int compare_origins(const struct mysql_gtid_origin *a, const struct mysql_gtid_origin *b)
{
    int order = memcmp(a->uuid, b->uuid, sizeof a->uuid);
    if (order == 0)
        order = strcmp(a->tag, b->tag);
    return order ? order : (a->domain > b->domain) - (a->domain < b->domain);
}

static void add_range(struct mysql_gtids *set, struct gtid_range range)
{
    struct gtid_range *r = set->ranges;
    size_t from = 0;
    for (int order; from < set->count; from++) {
        order = compare_origins(&r[from].origin, &range.origin);
        if (order > 0 || (order == 0 && r[from].last + 1 >= range.first))
            break;
    }
    size_t to = from;
    for (; to < set->count && compare_origins(&r[to].origin, &range.origin) == 0 &&
           r[to].first <= range.last + 1;
         to++) {
        if (!set->mariadb) {
            range.first = MIN(r[to].first, range.first);
            range.last = MAX(r[to].last, range.last);
        }
    }
    if (to == from)
        r = set->ranges = xrealloc(r, set->count + 1, sizeof *r);
    memmove(&r[from + 1], &r[to], (set->count - to) * sizeof *r);
    r[from] = range;
    set->count = set->count + 1 - (to - from);
    set->hot = from;
    set->text_valid = false;
}

static bool same_origin(const struct mysql_gtid_origin *a, const struct mysql_gtid_origin *b)
{
    return memcmp(a, b, sizeof *a) == 0;
}

static void count_up_text(struct mysql_gtids *set)
{
    if (!set->text_valid || set->hot_digits == 0) {
        set->text_valid = false;
        return;
    }
    uint8_t *digit = set->text.data + set->hot_digits - 1;
    while (*digit == '9')
        *digit-- = '0';
    if (*digit == '-')
        set->text_valid = false;
    else
        ++*digit;
}

bool mysql_gtids_has(const struct mysql_gtids *set, const struct mysql_gtid *id)
{
    for (size_t i = 0; i < set->count; i++) {
        const struct gtid_range *r = &set->ranges[i];
        if (r->first <= id->number && id->number <= r->last && same_origin(&r->origin, &id->origin))
            return true;
    }
    return false;
}

bool mysql_gtids_add_next(struct mysql_gtids *set, const struct mysql_gtid *id)
{
    struct gtid_range *hot = set->count ? &set->ranges[set->hot] : NULL;
    if (hot && id->number == hot->last + 1 && id->server_id == hot->server_id &&
        same_origin(&hot->origin, &id->origin) &&
        (set->hot + 1 == set->count || hot[1].first != id->number + 1)) {
        hot->last++;
        count_up_text(set);
        return true;
    }
    return false;
}

void mysql_gtids_add(struct mysql_gtids *set, const struct mysql_gtid *id)
{
    if (!mysql_gtids_add_next(set, id))
        add_range(set, (struct gtid_range){ id->origin, id->server_id,
                                            set->mariadb ? 1 : id->number, id->number });
}

void mysql_gtids_add_all(struct mysql_gtids *set, const struct mysql_gtids *more)
{
    for (size_t i = 0; i < more->count; i++)
        add_range(set, more->ranges[i]);
}

void mysql_gtids_add_origin(struct mysql_gtids *set, const struct mysql_gtids *from,
                            const struct mysql_gtid_origin *origin)
{
    for (size_t i = 0; i < from->count; i++) {
        if (compare_origins(&from->ranges[i].origin, origin) == 0)
            add_range(set, from->ranges[i]);
    }
}

static void add_uuid(struct buf *text, const uint8_t *uuid)
{
    static const uint8_t offsets[16] = {
        0, 2, 4, 6, 9, 11, 14, 16, 19, 21, 24, 26, 28, 30, 32, 34
    };
    uint8_t *to = memset(buf_reserve(text, 36), '-', 36);
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        unsigned byte = uuid[i];
        uint8_t *digits = to + offsets[i];
        digits[0] = (uint8_t) "0123456789abcdef"[byte >> 4];
        digits[1] = (uint8_t) "0123456789abcdef"[byte & 15];
    }
    text->size += 36;
}

/* Appends r to a text that ends with the range before, if there is one. */
static void add_range_text(struct buf *text, const struct gtid_range *r,
                           const struct gtid_range *before, bool mariadb)
{
    bool same_uuid = !mariadb && before &&
                     memcmp(before->origin.uuid, r->origin.uuid, sizeof r->origin.uuid) == 0;
    if (before && !same_uuid)
        buf_add_byte(text, ',');
    if (mariadb) {
        buf_add_number(text, r->origin.domain);
        buf_add_byte(text, '-');
        buf_add_number(text, r->server_id);
    } else {
        if (!same_uuid)
            add_uuid(text, r->origin.uuid);
        if (r->origin.tag[0] && !(same_uuid && strcmp(before->origin.tag, r->origin.tag) == 0))
            buf_printf(text, ":%s", r->origin.tag);
        buf_add_byte(text, ':');
        buf_add_number(text, r->first);
    }
    if (mariadb || r->last > r->first) {
        buf_add_byte(text, '-');
        buf_add_number(text, r->last);
    }
}

void mysql_gtid_add_text(struct buf *text, const struct mysql_gtid *id, bool mariadb)
{
    add_range_text(text, &(struct gtid_range){ id->origin, id->server_id, id->number, id->number },
                   NULL, mariadb);
}

static NEVER_INLINE void write_text(struct mysql_gtids *set)
{
    const struct gtid_range *before = NULL;
    set->text.size = set->hot_digits = 0;
    for (size_t i = 0; i < set->count; i++) {
        const struct gtid_range *r = &set->ranges[i];
        add_range_text(&set->text, r, before, set->mariadb);
        before = r;
        if (i == set->hot && r->last > r->first)
            set->hot_digits = set->text.size;
    }
    buf_text(&set->text);
    set->text_valid = true;
}

struct span mysql_gtids_text(struct mysql_gtids *set)
{
    if (!set->text_valid)
        write_text(set);
    return buf_span(&set->text);
}

static bool parse_number(const char **text, uint64_t max, uint64_t *out)
{
    struct span digits = { (const uint8_t *)*text, strspn(*text, "0123456789") };
    *text += digits.size;
    return number_parse(digits, out) && *out <= max;
}

static bool parse_mariadb(struct mysql_gtids *set, const char **text)
{
    uint64_t domain, server_id, number;
    if (!parse_number(text, UINT32_MAX, &domain) || !text_accept(text, '-') ||
        !parse_number(text, UINT32_MAX, &server_id) || !text_accept(text, '-') ||
        !parse_number(text, MAX_MARIADB_NUMBER, &number))
        return false;
    add_range(
        set, (struct gtid_range){ { .domain = (uint32_t)domain }, (uint32_t)server_id, 1, number });
    return true;
}

static bool set_tag(struct mysql_gtid_origin *origin, struct span tag)
{
    memset(origin->tag, 0, sizeof origin->tag);
    for (size_t i = 0; i < tag.size; i++) {
        if (i == MAX_TAG_SIZE || (!isalnum(tag.data[i]) && tag.data[i] != '_'))
            return false;
        origin->tag[i] = (char)tolower(tag.data[i]);
    }
    return !isdigit((uint8_t)origin->tag[0]);
}

static bool parse_uuid(const char **text, struct mysql_gtid_origin *origin)
{
    *origin = (struct mysql_gtid_origin){ 0 };
    for (size_t i = 0; i < sizeof origin->uuid; i++, *text += 2) {
        text_accept(text, '-');
        if (!isxdigit((uint8_t)(*text)[0]) || !isxdigit((uint8_t)(*text)[1]))
            return false;
        origin->uuid[i] = (uint8_t)strtol((char[]){ (*text)[0], (*text)[1], '\0' }, NULL, 16);
    }
    return true;
}

bool mysql_gtid_parse_origin(const char *uuid, struct mysql_gtid_origin *out)
{
    return parse_uuid(&uuid, out);
}

static bool parse_mysql(struct mysql_gtids *set, const char **text)
{
    struct gtid_range r = { 0 };
    if (!parse_uuid(text, &r.origin))
        return false;
    bool complete = false;
    while (text_accept(text, ':')) {
        complete = isdigit((uint8_t) * *text);
        if (!complete) {
            struct span tag = { (const uint8_t *)*text, strcspn(*text, ":,") };
            if (tag.size == 0 || !set_tag(&r.origin, tag))
                return false;
            *text += tag.size;
            continue;
        }
        if (!parse_number(text, MAX_MYSQL_NUMBER, &r.first))
            return false;
        r.last = r.first;
        if ((text_accept(text, '-') && !parse_number(text, MAX_MYSQL_NUMBER, &r.last)) ||
            r.first == 0 || r.last < r.first)
            return false;
        add_range(set, r);
    }
    return complete;
}

struct mysql_gtids *mysql_gtids_parse(const char *text, bool mariadb)
{
    struct mysql_gtids *set = xcalloc(1, sizeof *set);
    set->mariadb = mariadb;
    struct buf bare = { 0 };
    for (; *text; text++) {
        if (!isspace((uint8_t)*text))
            buf_add_byte(&bare, (uint8_t)*text);
    }
    bool good = true;
    for (const char *at = buf_text(&bare); good && *at;)
        good = (mariadb ? parse_mariadb(set, &at) : parse_mysql(set, &at)) &&
               (!*at || text_accept(&at, ','));
    buf_free(&bare);
    if (good)
        return set;
    mysql_gtids_free(set);
    return NULL;
}

struct mysql_gtids *mysql_gtids_copy(const struct mysql_gtids *set)
{
    struct mysql_gtids *copy = mysql_gtids_parse("", set->mariadb);
    mysql_gtids_add_all(copy, set);
    return copy;
}

void mysql_gtids_free(struct mysql_gtids *set)
{
    if (!set)
        return;
    free(set->ranges);
    buf_free(&set->text);
    free(set);
}

bool mysql_gtids_are_mariadb(const struct mysql_gtids *set)
{
    return set->mariadb;
}

struct mysql_gtids *mysql_gtids_lacking(const struct mysql_gtids *set,
                                        const struct mysql_gtids *required)
{
    struct mysql_gtids *lacking = mysql_gtids_parse("", required->mariadb);
    for (size_t w = 0; w < required->count; w++) {
        struct gtid_range rest = required->ranges[w];
        for (size_t i = 0; i < set->count && rest.first <= rest.last; i++) {
            const struct gtid_range *r = &set->ranges[i];
            if (compare_origins(&r->origin, &rest.origin) != 0 || r->last < rest.first ||
                r->first > rest.last)
                continue;
            if (r->first > rest.first)
                add_range(lacking, (struct gtid_range){ rest.origin, 0, rest.first, r->first - 1 });
            rest.first = r->last + 1;
        }
        if (rest.first <= rest.last)
            add_range(lacking, rest);
    }
    return lacking;
}

bool mysql_gtids_contain(const struct mysql_gtids *set, const struct mysql_gtids *required)
{
    struct mysql_gtids *lacking = mysql_gtids_lacking(set, required);
    bool contained = lacking->count == 0;
    mysql_gtids_free(lacking);
    return contained;
}

static size_t ranges_of_origin(const struct mysql_gtids *set, size_t from)
{
    size_t to = from;
    while (to < set->count &&
           compare_origins(&set->ranges[to].origin, &set->ranges[from].origin) == 0)
        to++;
    return to - from;
}

/* MySQL's binary form. Servers before 8.3 know only the one without tags.
 *
 *     origins (8), or with tags: 1 (1) | origins (6) | 1 (1)
 *     for each: uuid (16) | with tags: 2 x size (1), tag | ranges (8) | first (8), last + 1 (8)...
 */
void mysql_gtids_encode(const struct mysql_gtids *set, struct buf *out)
{
    uint64_t origins = 0;
    bool tagged = false;
    for (size_t i = 0; i < set->count; i += ranges_of_origin(set, i), origins++)
        tagged |= set->ranges[i].origin.tag[0] != '\0';
    buf_add_le(out, 8,
               tagged ? (uint64_t)TAGGED_FORMAT << 56 | origins << 8 | TAGGED_FORMAT : origins);
    for (size_t i = 0; i < set->count;) {
        const struct mysql_gtid_origin *origin = &set->ranges[i].origin;
        size_t count = ranges_of_origin(set, i);
        buf_add(out, origin->uuid, sizeof origin->uuid);
        if (tagged) {
            buf_add_le(out, 1, strlen(origin->tag) * 2);
            buf_add_text(out, origin->tag);
        }
        buf_add_le(out, 8, count);
        for (; count > 0; count--, i++) {
            buf_add_le(out, 8, set->ranges[i].first);
            buf_add_le(out, 8, set->ranges[i].last + 1);
        }
    }
}

/* The integer of tagged events: the first byte's trailing ones count the bytes that follow. */
static bool read_varlen(struct input *in, uint64_t *out)
{
    if (in->left > 0 && in->at[0] == 0xFF)
        return input_skip(in, 1) && input_le(in, 8, out);
    size_t width = in->left > 0 ? (size_t)__builtin_ctz(~(unsigned)in->at[0]) + 1 : 1;
    if (!input_le(in, width, out))
        return false;
    *out >>= width;
    return true;
}

static bool read_uuid(struct input *in, struct mysql_gtid_origin *origin)
{
    struct span uuid;
    if (!input_span(in, sizeof origin->uuid, &uuid))
        return false;
    memcpy(origin->uuid, uuid.data, sizeof origin->uuid);
    return true;
}

static bool read_tag(struct input *in, struct mysql_gtid_origin *origin)
{
    uint64_t size;
    struct span tag;
    return read_varlen(in, &size) && input_span(in, size, &tag) && set_tag(origin, tag);
}

static bool add_mysql_list(struct mysql_gtids *set, struct input *in)
{
    uint64_t origins, count, end;
    if (!input_le(in, 8, &origins))
        return false;
    bool tagged = origins >> 56 == TAGGED_FORMAT;
    for (origins = tagged ? origins << 8 >> 16 : origins; origins > 0; origins--) {
        struct gtid_range r = { 0 };
        if (!read_uuid(in, &r.origin) || (tagged && !read_tag(in, &r.origin)) ||
            !input_le(in, 8, &count))
            return false;
        for (; count > 0; count--) {
            if (!input_le(in, 8, &r.first) || !input_le(in, 8, &end) || !r.first ||
                end <= r.first || end - 1 > MAX_MYSQL_NUMBER)
                return false;
            r.last = end - 1;
            add_range(set, r);
        }
    }
    return true;
}

/* The list has an id for each server of a domain, the domain's newest last. */
static bool add_mariadb_list(struct mysql_gtids *set, struct input *in)
{
    uint64_t count, domain, server_id, number;
    if (!input_le(in, 4, &count))
        return false;
    for (count &= 0x0FFFFFFF; count > 0; count--) {
        if (!input_le(in, 4, &domain) || !input_le(in, 4, &server_id) ||
            !input_le(in, 8, &number) || number > MAX_MARIADB_NUMBER)
            return false;
        add_range(set, (struct gtid_range){
                           { .domain = (uint32_t)domain }, (uint32_t)server_id, 1, number });
    }
    return true;
}

bool mysql_gtids_add_listed(struct mysql_gtids *set, const struct binlog_event *event)
{
    struct input in = input_over(event->body);
    return set->mariadb ? add_mariadb_list(set, &in) : add_mysql_list(set, &in);
}

/* Three numbers of framing, then fields that each follow their own number: flags, UUID, number,
 * tag, the logical clock, and the time of the commit. Signed values, which are those before the
 * time, have their sign in the lowest bit. */
static bool read_tagged(struct input *in, struct mysql_gtid *out)
{
    uint64_t *const numbers[] = {
        [2] = &out->number, [4] = &out->last_committed, &out->sequence, &out->commit_us
    };
    uint64_t value, field;
    for (int i = 0; i < 3; i++) {
        if (!read_varlen(in, &value))
            return false;
    }
    while (read_varlen(in, &field) && field < COUNT_OF(numbers)) {
        size_t count = field == 1 ? sizeof out->origin.uuid : field == 3 ? 0 : 1;
        if (field == 3 && !read_tag(in, &out->origin))
            return false;
        for (size_t i = 0; i < count; i++) {
            if (!read_varlen(in, &value))
                return false;
            if (field == 1)
                out->origin.uuid[i] = (uint8_t)value;
            else if (numbers[field])
                *numbers[field] = numbers[field] == &out->commit_us ? value : value >> 1;
        }
    }
    return out->number != 0;
}

bool mysql_gtid_read(const struct binlog_event *event, struct mysql_gtid *out)
{
    struct input in = input_over(event->body);
    uint64_t domain;
    *out = (struct mysql_gtid){ 0 };
    if (event->header.type == BINLOG_TAGGED_GTID)
        return read_tagged(&in, out);
    if (event->header.type == BINLOG_MARIADB_GTID) {
        if (!input_le(&in, 8, &out->number) || !input_le(&in, 4, &domain))
            return false;
        out->origin.domain = (uint32_t)domain;
        out->server_id = event->header.server_id;
        return out->number <= MAX_MARIADB_NUMBER;
    }
    if (!input_skip(&in, 1) || !read_uuid(&in, &out->origin) || !input_le(&in, 8, &out->number) ||
        out->number > MAX_MYSQL_NUMBER)
        return false;
    if (in.left > 0 && !(input_skip(&in, 1) && input_le(&in, 8, &out->last_committed) &&
                         input_le(&in, 8, &out->sequence)))
        return false;
    if (input_le(&in, 7, &out->commit_us))
        out->commit_us &= ~COMMIT_WAS_REPLICATED;
    return true;
}
