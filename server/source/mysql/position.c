#include "source/mysql/position.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include <libdeflate.h>

#include "base/number.h"
#include "base/kvline.h"
#include "base/text.h"
#include "source/remedy.h"

enum {
    MAX_PREPARED = 32 /* newer ones are left out: their files are purged later */
};

struct prepared_xa {
    uint32_t file, xid_checksum;
};

static uint32_t small_number(const char *text, const char *key)
{
    uint64_t value;
    return words_get_number(text, key, &value) ? (uint32_t)value : 0;
}

/* The list is FILE:CHECKSUM,... */
static bool parse_prepared(struct position *p, const char *list)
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
static bool parse_evidence(struct position *p, const char *text)
{
    words_get_number(text, "last", &p->last_event.offset);
    p->last_event.checksum = small_number(text, "crc");
    p->last_rows.server_id = small_number(text, "rows_server");
    p->last_rows.time = small_number(text, "rows_time");
    p->resets.booted = small_number(text, "booted");
    words_get_number(text, "resets", &p->resets.count);
    p->applied = words_get(text, "applied");
    char *prepared = words_get(text, "prepared");
    bool good = !prepared || parse_prepared(p, prepared);
    free(prepared);
    return good;
}

static bool flag(const char *text, const char *key)
{
    return small_number(text, key) != 0;
}

bool position_parse(struct position *p, const char *text, struct error *err)
{
    char *server = words_get(text, "server"), *file = words_get(text, "file");
    char *mysql_set = words_get(text, "gtid"), *mariadb_set = words_get(text, "mariadb_gtid");
    const char *set = mysql_set ? mysql_set : mariadb_set;
    uint64_t offset = 0, born = 0, time = 0;
    position_clear(p);
    p->gtids = set ? gtids_parse(set, !mysql_set) : NULL;
    char *followed = words_get(text, "followed");
    p->followed = followed && set ? gtids_parse(followed, !mysql_set) : NULL;
    char *needed = words_get(text, "needed");
    p->needed = needed && set ? gtids_parse(needed, !mysql_set) : NULL;
    bool good = server && (!set || p->gtids) && (!followed || p->followed) && (set || file) &&
                words_get_number(text, "offset", &offset) &&
                words_get_number(text, "born", &born) && words_get_number(text, "time", &time) &&
                (!file || log_place_set(&p->place, span_of(file), offset)) &&
                parse_evidence(p, text);
    snprintf(p->server, sizeof p->server, "%s", server ? server : "");
    p->born = (uint32_t)born;
    p->time = (uint32_t)time;
    p->by_gtid = p->gtids && (flag(text, "by_gtid") || !file);
    p->standby = flag(text, "standby");
    p->fresh = flag(text, "fresh");
    free(server);
    free(file);
    free(mysql_set);
    free(mariadb_set);
    free(followed);
    free(needed);
    if (good)
        return true;
    error_stop(err, "cursor-invalid", "the stored cursor \"%s\" cannot be understood", text);
    return remedy_add_seek(err, NULL, "--time TIME");
}

static void write_fixed_part(struct position *p)
{
    p->text.size = 0;
    words_add(&p->text, "server", span_of(p->server));
    if (p->standby)
        words_add_number(&p->text, "standby", 1);
    if (p->by_gtid)
        words_add_number(&p->text, "by_gtid", 1);
    if (p->fresh)
        words_add_number(&p->text, "fresh", 1);
    if (p->resets.booted)
        words_add_number(&p->text, "booted", p->resets.booted);
    if (p->resets.count)
        words_add_number(&p->text, "resets", p->resets.count);
    if (p->applied)
        words_add(&p->text, "applied", span_of(p->applied));
    words_add_number(&p->text, "born", p->born);
    if (p->place.file[0])
        words_add(&p->text, "file", span_of(p->place.file));
    p->fixed = p->text.size;
}

static struct span times_text(struct position *p)
{
    struct position_times *t = &p->times;
    struct last_rows rows = p->gtids ? (struct last_rows){ 0 } : p->last_rows;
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

static void write_evidence(struct position *p)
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

struct span position_text(struct position *p)
{
    if (p->fixed == 0)
        write_fixed_part(p);
    p->text.size = p->fixed;
    buf_add_text(&p->text, " offset=");
    buf_add_number(&p->text, p->place.offset);
    buf_add_span(&p->text, times_text(p));
    write_evidence(p);
    if (p->gtids) {
        buf_add_text(&p->text, gtids_are_mariadb(p->gtids) ? " mariadb_gtid=" : " gtid=");
        buf_add_span(&p->text, gtids_text(p->gtids));
    }
    if (p->followed)
        words_add(&p->text, "followed", gtids_text(p->followed));
    if (p->needed && !span_equal(gtids_text(p->needed), gtids_text(p->gtids))) {
        buf_add_text(&p->text, " needed=");
        buf_add_span(&p->text, gtids_text(p->needed));
    }
    return buf_span(&p->text);
}

/* By GTID a dump starts at the head of a file, which may be behind the position. */
bool position_move(struct position *p, const struct dump_state *dump, bool concluded)
{
    if (dump->born == p->born && strcmp(dump->place.file, p->place.file) == 0) {
        if (!concluded && dump->place.offset <= p->place.offset)
            return false;
        p->place.offset = dump->place.offset;
    } else if (concluded || !p->place.file[0] || log_place_compare(&dump->place, &p->place) > 0) {
        p->place = dump->place;
        p->born = dump->born;
        p->fixed = 0;
    } else {
        return false;
    }
    p->last_event = dump->last_event;
    if (concluded && dump->last_rows.time)
        p->last_rows = dump->last_rows;
    return true;
}

void position_add_prepared(struct position *p, struct span xid, const char *file)
{
    struct prepared_xa xa = { (uint32_t)logs_file_number(file),
                              libdeflate_crc32(0, xid.data, xid.size) };
    position_drop_prepared(p, xid);
    if (p->prepared.size < MAX_PREPARED * sizeof xa)
        buf_add(&p->prepared, &xa, sizeof xa);
}

void position_drop_prepared(struct position *p, struct span xid)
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

uint64_t position_oldest_prepared(const struct position *p)
{
    return p->prepared.size > 0 ? ((const struct prepared_xa *)p->prepared.data)->file : 0;
}

void position_follow(struct position *p, struct gtids *set)
{
    p->followed = gtids_contain(set, p->gtids) ? NULL : set;
    if (!p->followed)
        gtids_free(set);
}

static bool pass_while_following(struct position *p, const struct gtid *id)
{
    struct gtids *ahead = gtids_lacking(p->followed, p->gtids);
    bool wanted = !gtids_has(ahead, id);
    gtids_free(ahead);
    if (wanted)
        gtids_add(p->gtids, id);
    gtids_add(p->followed, id);
    position_follow(p, p->followed);
    return wanted;
}

/* MariaDB's position has one id for a domain. If another server lacks the one that comes now,
 * reading can go on there only from an earlier one. */
static void keep_needed(struct position *p, const struct gtid *id)
{
    if (!p->needed)
        p->needed = gtids_copy(p->gtids);
    else if (gtids_are_mariadb(p->gtids) &&
             !gtids_has(p->needed, &(struct gtid){ .origin = id->origin, .number = 1 }))
        gtids_add_origin(p->needed, p->gtids, &id->origin);
}

void position_need(struct position *p, const struct gtid *id)
{
    if (!p->needed || gtids_add_next(p->needed, id))
        return;
    struct gtid before = *id;
    before.number--;
    if (gtids_has(p->needed, &before))
        gtids_add(p->needed, id);
    else
        gtids_add_origin(p->needed, p->gtids, &id->origin);
}

bool position_pass(struct position *p, const struct gtid *id)
{
    if (p->gtids && id->number != 0) {
        keep_needed(p, id);
        if (p->followed)
            return pass_while_following(p, id);
        gtids_add(p->gtids, id);
    } else if (p->gtids) { /* the set no longer says what has been read */
        gtids_free(p->gtids);
        gtids_free(p->followed);
        gtids_free(p->needed);
        p->gtids = p->followed = p->needed = NULL;
        p->by_gtid = false;
        p->fixed = 0;
    }
    return true;
}

void position_clear(struct position *p)
{
    gtids_free(p->gtids);
    gtids_free(p->followed);
    gtids_free(p->needed);
    free(p->applied);
    buf_free(&p->prepared);
    buf_free(&p->text);
    buf_free(&p->times.text);
    *p = (struct position){ 0 };
}

const char *position_describe(struct position *p)
{
    p->text.size = p->fixed = 0;
    if (p->by_gtid)
        buf_printf(&p->text, "the GTID set \"%s\"", gtids_text(p->gtids).data);
    else
        buf_printf(&p->text, "%s:%" PRIu64, p->place.file, p->place.offset);
    return buf_text(&p->text);
}
