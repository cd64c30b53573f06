#include "source/mysql/position.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <time.h>

#include <libdeflate.h>

#include "base/kvline.h"
#include "base/number.h"
#include "base/text.h"
#include "source/remedy.h"

enum {
    MAX_PREPARED = 32 /* newer ones are not stored: their files are purged later */
};

struct prepared_xa {
    uint32_t file, xid_checksum;
};

static uint32_t get_uint32(const char *text, const char *key)
{
    uint64_t value;
    return kvline_get_number(text, key, &value) ? (uint32_t)value : 0;
}

/* The list is FILE:CHECKSUM,... */
static bool parse_prepared(struct mysql_position *p, const char *list)
{
    struct span rest = span_of(list), item, part;
    while (text_next_item(&rest, ',', &item)) {
        uint64_t file, checksum;
        if (!text_next_item(&item, ':', &part) || !number_parse(part, &file) ||
            !text_next_item(&item, ':', &part) || !number_parse(part, &checksum))
            return false;
        struct prepared_xa xa = { (uint32_t)file, (uint32_t)checksum };
        buf_add(&p->prepared, &xa, sizeof xa);
    }
    return true;
}

/* Any of these words may be missing. */
static bool parse_evidence(struct mysql_position *p, const char *text)
{
    kvline_get_number(text, "last", &p->last_event.offset);
    p->last_event.checksum = get_uint32(text, "crc");
    p->last_rows.server_id = get_uint32(text, "rows_server");
    p->last_rows.time = get_uint32(text, "rows_time");
    p->resets.booted = get_uint32(text, "booted");
    kvline_get_number(text, "resets", &p->resets.count);
    p->applied = kvline_get(text, "applied");
    char *prepared = kvline_get(text, "prepared");
    bool good = !prepared || parse_prepared(p, prepared);
    free(prepared);
    return good;
}

static bool get_flag(const char *text, const char *key)
{
    return get_uint32(text, key) != 0;
}

bool mysql_position_parse(struct mysql_position *p, const char *text, struct error *err)
{
    char *server = kvline_get(text, "server"), *file = kvline_get(text, "file");
    char *mysql_set = kvline_get(text, "gtid"), *mariadb_set = kvline_get(text, "mariadb_gtid");
    const char *set = mysql_set ? mysql_set : mariadb_set;
    uint64_t offset = 0, created = 0, time = 0;
    mysql_position_clear(p);
    p->gtids = set ? mysql_gtids_parse(set, !mysql_set) : NULL;
    char *followed = kvline_get(text, "followed");
    p->followed = followed && set ? mysql_gtids_parse(followed, !mysql_set) : NULL;
    char *needed = kvline_get(text, "needed");
    p->needed = needed && set ? mysql_gtids_parse(needed, !mysql_set) : NULL;
    bool good =
        server && (!set || p->gtids) && (!followed || p->followed) && (set || file) &&
        kvline_get_number(text, "offset", &offset) && kvline_get_number(text, "born", &created) &&
        kvline_get_number(text, "time", &time) &&
        (!file || binlog_pos_set(&p->pos, span_of(file), offset)) && parse_evidence(p, text);
    snprintf(p->server, sizeof p->server, "%s", server ? server : "");
    p->created = (uint32_t)created;
    p->time = (uint32_t)time;
    p->by_gtid = p->gtids && (get_flag(text, "by_gtid") || !file);
    p->standby = get_flag(text, "standby");
    p->fresh = get_flag(text, "fresh");
    free(server);
    free(file);
    free(mysql_set);
    free(mariadb_set);
    free(followed);
    free(needed);
    if (good)
        return true;
    error_fatal(err, "cursor-invalid", "the stored cursor \"%s\" cannot be understood", text);
    return remedy_add_seek(err, NULL, "--time TIME");
}

static void write_fixed_part(struct mysql_position *p)
{
    p->text.size = 0;
    kvline_add(&p->text, "server", span_of(p->server));
    if (p->standby)
        kvline_add_number(&p->text, "standby", 1);
    if (p->by_gtid)
        kvline_add_number(&p->text, "by_gtid", 1);
    if (p->fresh)
        kvline_add_number(&p->text, "fresh", 1);
    if (p->resets.booted)
        kvline_add_number(&p->text, "booted", p->resets.booted);
    if (p->resets.count)
        kvline_add_number(&p->text, "resets", p->resets.count);
    if (p->applied)
        kvline_add(&p->text, "applied", span_of(p->applied));
    kvline_add_number(&p->text, "born", p->created);
    if (p->pos.file[0])
        kvline_add(&p->text, "file", span_of(p->pos.file));
    p->fixed_size = p->text.size;
}

static struct span times_text(struct mysql_position *p)
{
    struct mysql_position_times *t = &p->times;
    struct binlog_last_rows rows = p->gtids ? (struct binlog_last_rows){ 0 } : p->last_rows;
    if (t->text.size > 0 && t->time == p->time && t->rows.time == rows.time &&
        t->rows.server_id == rows.server_id)
        return buf_span(&t->text);
    t->time = p->time;
    t->rows = rows;
    t->text.size = 0;
    buf_printf(&t->text, " time=%" PRIu32, t->time);
    if (rows.time)
        buf_printf(&t->text, " rows_server=%" PRIu32 " rows_time=%" PRIu32, rows.server_id,
                   rows.time);
    return buf_span(&t->text);
}

static void write_evidence(struct mysql_position *p)
{
    if (p->last_event.offset) {
        buf_add_text(&p->text, " last=");
        buf_add_number(&p->text, p->last_event.offset);
        buf_add_text(&p->text, " crc=");
        buf_add_number(&p->text, p->last_event.checksum);
    }
    const struct prepared_xa *xa = (const struct prepared_xa *)p->prepared.data;
    for (size_t i = 0; i < p->prepared.size / sizeof *xa; i++) {
        buf_add_text(&p->text, i == 0 ? " prepared=" : ",");
        buf_add_number(&p->text, xa[i].file);
        buf_add_byte(&p->text, ':');
        buf_add_number(&p->text, xa[i].xid_checksum);
    }
}

struct span mysql_position_text(struct mysql_position *p)
{
    if (p->fixed_size == 0)
        write_fixed_part(p);
    p->text.size = p->fixed_size;
    buf_add_text(&p->text, " offset=");
    buf_add_number(&p->text, p->pos.offset);
    buf_add_span(&p->text, times_text(p));
    write_evidence(p);
    if (p->gtids) {
        buf_add_text(&p->text, mysql_gtids_are_mariadb(p->gtids) ? " mariadb_gtid=" : " gtid=");
        buf_add_span(&p->text, mysql_gtids_text(p->gtids));
    }
    if (p->followed)
        kvline_add(&p->text, "followed", mysql_gtids_text(p->followed));
    if (p->needed && !span_equal(mysql_gtids_text(p->needed), mysql_gtids_text(p->gtids))) {
        buf_add_text(&p->text, " needed=");
        buf_add_span(&p->text, mysql_gtids_text(p->needed));
    }
    return buf_span(&p->text);
}

/* By GTID a dump starts at the beginning of a file, which may lie before the position. */
bool mysql_position_move(struct mysql_position *p, const struct binlog_dump_state *dump,
                         bool after_txn)
{
    if (dump->created == p->created && strcmp(dump->pos.file, p->pos.file) == 0) {
        if (!after_txn && dump->pos.offset <= p->pos.offset)
            return false;
        p->pos.offset = dump->pos.offset;
    } else if (after_txn || !p->pos.file[0] || binlog_pos_compare(&dump->pos, &p->pos) > 0) {
        p->pos = dump->pos;
        p->created = dump->created;
        p->fixed_size = 0;
    } else {
        return false;
    }
    p->last_event = dump->last_event;
    if (after_txn && dump->last_rows.time)
        p->last_rows = dump->last_rows;
    return true;
}

void mysql_position_add_prepared(struct mysql_position *p, struct span xid, const char *file)
{
    struct prepared_xa xa = { (uint32_t)binlog_file_number(file),
                              libdeflate_crc32(0, xid.data, xid.size) };
    mysql_position_drop_prepared(p, xid);
    if (p->prepared.size < MAX_PREPARED * sizeof xa)
        buf_add(&p->prepared, &xa, sizeof xa);
}

void mysql_position_drop_prepared(struct mysql_position *p, struct span xid)
{
    struct prepared_xa *xa = (struct prepared_xa *)p->prepared.data;
    uint32_t checksum = libdeflate_crc32(0, xid.data, xid.size);
    size_t kept = 0;
    for (size_t i = 0; i < p->prepared.size / sizeof *xa; i++) {
        if (xa[i].xid_checksum != checksum)
            xa[kept++] = xa[i];
    }
    p->prepared.size = kept * sizeof *xa;
}

uint64_t mysql_position_oldest_prepared(const struct mysql_position *p)
{
    return p->prepared.size > 0 ? ((const struct prepared_xa *)p->prepared.data)->file : 0;
}

void mysql_position_follow(struct mysql_position *p, struct mysql_gtids *set)
{
    p->followed = mysql_gtids_contain(set, p->gtids) ? NULL : set;
    if (!p->followed)
        mysql_gtids_free(set);
}

static bool add_read_while_following(struct mysql_position *p, const struct mysql_gtid *id)
{
    struct mysql_gtids *ahead = mysql_gtids_lacking(p->followed, p->gtids);
    bool deliver = !mysql_gtids_has(ahead, id);
    mysql_gtids_free(ahead);
    if (deliver)
        mysql_gtids_add(p->gtids, id);
    mysql_gtids_add(p->followed, id);
    mysql_position_follow(p, p->followed);
    return deliver;
}

/* Call it before id is added to p->gtids. MariaDB's set has one id for a domain. If another server
 * lacks id, reading can go on there only from the domain's earlier id, so p->needed keeps that. */
static void keep_needed(struct mysql_position *p, const struct mysql_gtid *id)
{
    if (!p->needed)
        p->needed = mysql_gtids_copy(p->gtids);
    else if (mysql_gtids_are_mariadb(p->gtids) &&
             !mysql_gtids_has(p->needed, &(struct mysql_gtid){ .origin = id->origin, .number = 1 }))
        mysql_gtids_add_origin(p->needed, p->gtids, &id->origin);
}

void mysql_position_add_needed(struct mysql_position *p, const struct mysql_gtid *id)
{
    if (!p->needed || mysql_gtids_add_next(p->needed, id))
        return;
    struct mysql_gtid before = *id;
    before.number--;
    if (mysql_gtids_has(p->needed, &before))
        mysql_gtids_add(p->needed, id);
    else
        mysql_gtids_add_origin(p->needed, p->gtids, &id->origin);
}

bool mysql_position_add_read(struct mysql_position *p, const struct mysql_gtid *id)
{
    if (p->gtids && id->number != 0) {
        keep_needed(p, id);
        if (p->followed)
            return add_read_while_following(p, id);
        mysql_gtids_add(p->gtids, id);
    } else if (p->gtids) { /* the set no longer says what has been read */
        mysql_gtids_free(p->gtids);
        mysql_gtids_free(p->followed);
        mysql_gtids_free(p->needed);
        p->gtids = p->followed = p->needed = NULL;
        p->by_gtid = false;
        p->fixed_size = 0;
    }
    return true;
}

void mysql_position_clear(struct mysql_position *p)
{
    mysql_gtids_free(p->gtids);
    mysql_gtids_free(p->followed);
    mysql_gtids_free(p->needed);
    free(p->applied);
    buf_free(&p->prepared);
    buf_free(&p->text);
    buf_free(&p->times.text);
    *p = (struct mysql_position){ 0 };
}

const char *mysql_position_describe(struct mysql_position *p)
{
    p->text.size = p->fixed_size = 0;
    if (p->by_gtid)
        buf_printf(&p->text, "the GTID set \"%s\"", mysql_gtids_text(p->gtids).data);
    else
        buf_printf(&p->text, "%s:%" PRIu64, p->pos.file, p->pos.offset);
    return buf_text(&p->text);
}

static enum position_order compare_in_binlog(const struct mysql_position *a,
                                             const struct mysql_position *b)
{
    if (strcmp(a->server, b->server) != 0 || !a->pos.file[0] || !b->pos.file[0])
        return POSITION_INCOMPARABLE;
    /* After RESET MASTER the files are numbered from 1 again, but they are created later. */
    if (strcmp(a->pos.file, b->pos.file) == 0 && a->created != b->created)
        return POSITION_INCOMPARABLE;
    int sign = binlog_pos_compare(&a->pos, &b->pos);
    if (sign < 0)
        return a->created <= b->created ? POSITION_BEFORE : POSITION_INCOMPARABLE;
    if (sign > 0)
        return a->created >= b->created ? POSITION_AFTER : POSITION_INCOMPARABLE;
    return POSITION_SAME;
}

/* An empty set says nothing of where another server stands. */
static bool can_compare_gtids(const struct mysql_position *a, const struct mysql_position *b)
{
    return a->gtids && b->gtids &&
           mysql_gtids_are_mariadb(a->gtids) == mysql_gtids_are_mariadb(b->gtids) &&
           (strcmp(a->server, b->server) == 0 ||
            (mysql_gtids_text(a->gtids).size > 0 && mysql_gtids_text(b->gtids).size > 0));
}

enum position_order mysql_position_compare_gtids(struct mysql_gtids *a, struct mysql_gtids *b)
{
    bool a_has_all = mysql_gtids_contain(a, b), b_has_all = mysql_gtids_contain(b, a);
    if (a_has_all && b_has_all) /* MariaDB's may have one number from two servers */
        return span_equal(mysql_gtids_text(a), mysql_gtids_text(b)) ? POSITION_SAME
                                                                    : POSITION_INCOMPARABLE;
    if (a_has_all)
        return POSITION_AFTER;
    return b_has_all ? POSITION_BEFORE : POSITION_INCOMPARABLE;
}

static enum position_order compare_parsed(const struct mysql_position *a,
                                          const struct mysql_position *b)
{
    enum position_order in_binlog = compare_in_binlog(a, b);
    bool one_binlog = strcmp(a->server, b->server) == 0 && a->pos.file[0] && b->pos.file[0];
    if (one_binlog && (in_binlog == POSITION_INCOMPARABLE || (!a->by_gtid && !b->by_gtid)))
        return in_binlog;
    if (!can_compare_gtids(a, b))
        return in_binlog;
    enum position_order by_gtids = mysql_position_compare_gtids(a->gtids, b->gtids);
    return one_binlog && by_gtids == POSITION_SAME ? in_binlog : by_gtids;
}

enum position_order mysql_position_compare(const char *a, const char *b)
{
    struct mysql_position first = { 0 }, second = { 0 };
    struct error unused;
    enum position_order order = POSITION_INCOMPARABLE;
    if (mysql_position_parse(&first, a, &unused) && mysql_position_parse(&second, b, &unused))
        order = compare_parsed(&first, &second);
    mysql_position_clear(&first);
    mysql_position_clear(&second);
    return order;
}

bool mysql_position_shorten(const char *position, struct buf *text)
{
    /* These words are shown in another form, or only tell binlogs apart. */
    static const char *const left_out[] = {
        "file",        "offset",    "time",     "server", "born",   "fresh",
        "by_gtid",     "last",      "crc",      "booted", "resets", "applied",
        "rows_server", "rows_time", "prepared", "needed", NULL,
    };
    struct mysql_position p = { 0 };
    bool good = mysql_position_parse(&p, position, &(struct error){ 0 });
    if (good) {
        char when[32];
        struct tm local;
        if (p.pos.file[0])
            buf_printf(text, "%s:%" PRIu64, p.pos.file, p.pos.offset);
        if (p.time > 0 && localtime_r(&(time_t){ p.time }, &local) &&
            strftime(when, sizeof when, "%F %T", &local) > 0)
            buf_printf(text, "%s(%s)", p.pos.file[0] ? " " : "", when);
        kvline_add_others(text, position, left_out);
    }
    mysql_position_clear(&p);
    return good;
}
