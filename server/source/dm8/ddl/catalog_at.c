/* DM8 keeps no old catalog, and today's would mislabel yesterday's rows. So the catalog is read,
 * and the DDL between the position and that reading is undone, latest first. A table for which
 * that fails keeps only its name, and matters only when a wanted row of it comes. */
#include "source/dm8/ddl/catalog_at.h"

#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/dm8/ddl/catalog.h"
#include "source/dm8/logminer/poll.h"
#include "source/dm8/settings.h"

enum {
    READINGS = 4
};

static bool same_table(const struct dm8_table *a, const struct dm8_table *b)
{
    struct buf left = { 0 }, right = { 0 };
    dm8_table_encode(a, &left);
    dm8_table_encode(b, &right);
    bool same = span_equal(buf_span(&left), buf_span(&right));
    buf_free(&left);
    buf_free(&right);
    return same;
}

/* Puts copies of the tables of one into ts, those that other shows otherwise in doubt. */
static bool agree(const struct map *one, const struct map *other, struct dm8_schema *ts)
{
    bool all = true;
    for (struct map_walk w = { 0 }; map_next(one, &w);) {
        const struct dm8_table *twin = map_get(other, w.key);
        bool same = twin && same_table(w.value, twin);
        all &= same;
        if (!ts)
            continue;
        struct dm8_table *t = dm8_table_copy(w.value);
        if (!same)
            dm8_table_set_unknown(t, "it changed while the catalog was being read");
        dm8_schema_put(ts, t);
    }
    return all;
}

/* What reads the same before and after the log's end is found held at that end. */
static bool read_steady(struct dm8_session *s, uint64_t id, struct dm8_position *end,
                        struct dm8_schema *ts, struct error *err)
{
    struct map before = { 0 }, after = { 0 };
    bool good = dm8_catalog_read(s, id, &after, err);
    for (int reading = 2; good && reading <= READINGS; reading++) {
        map_clear(&before, dm8_table_free);
        before = after;
        after = (struct map){ 0 };
        good = dm8_session_end_position(s, end, err) && dm8_catalog_read(s, id, &after, err);
        if (before.count == after.count && agree(&before, &after, NULL))
            break;
    }
    if (good)
        agree(&before, &after, ts);
    map_clear(&before, dm8_table_free);
    map_clear(&after, dm8_table_free);
    return good;
}

bool dm8_catalog_at_end(struct dm8_session *s, struct dm8_position *end, struct dm8_schema *ts,
                        struct error *err)
{
    return read_steady(s, 0, end, ts, err);
}

static bool take_change(void *arg, const struct dm8_change *change, struct error *err)
{
    (void)err;
    struct dm8_ddl_range *t = arg;
    struct dm8_ddl_event s;
    dm8_ddl_event_read(&s, change, t->syntax);
    if (s.ddl.kind != DM8_DDL_CREATE && s.ddl.kind != DM8_DDL_DROP_SCHEMA &&
        !dm8_ddl_event_alters(&s)) {
        dm8_ddl_event_free(&s);
        return true;
    }
    buf_free(&s.sql);
    t->statements = xrealloc(t->statements, t->count + 1, sizeof s);
    t->statements[t->count++] = s;
    return true;
}

static bool take_commit(void *arg, const struct dm8_commit *c, struct error *err)
{
    return dm8_commit_each(c, take_change, arg, err);
}

bool dm8_ddl_range_read(struct dm8_ddl_range *past, struct dm8_session *s,
                        const struct dm8_position *at, uint64_t end, struct error *err)
{
    if (dm8_position_next(at) > end)
        return true;
    past->syntax = s->syntax;
    struct dm8_poll poller = { .session = s,
                               .spool = dm8_memory_spool(),
                               .keep = DM8_KEEP_DDL,
                               .run_bytes = (uint64_t)dm8_settings_of(s->settings)->window_bytes,
                               .limit = end,
                               .at = dm8_position_copy(at),
                               .visit = take_commit,
                               .arg = past };
    bool good = dm8_poll_reach_limit(&poller, err);
    spool_free(poller.spool);
    dm8_poll_free(&poller);
    return good;
}

void dm8_ddl_range_free(struct dm8_ddl_range *past)
{
    while (past->count > 0)
        dm8_ddl_event_free(&past->statements[--past->count]);
    free(past->statements);
}

static bool read_past(struct dm8_session *s, const struct dm8_position *at, uint64_t id,
                      struct dm8_schema *ts, bool *undid, struct error *err)
{
    struct dm8_position end;
    struct dm8_ddl_range past = { 0 };
    bool good = read_steady(s, id, &end, ts, err) && dm8_ddl_range_read(&past, s, at, end.scn, err);
    *undid = past.count > 0;
    for (size_t i = past.count; i-- > 0;)
        dm8_ddl_event_undo(&past.statements[i], ts);
    dm8_ddl_range_free(&past);
    return good;
}

bool dm8_catalog_at(struct dm8_session *s, const struct dm8_position *at, struct dm8_schema *ts,
                    bool *undid, struct error *err)
{
    return read_past(s, at, 0, ts, undid, err);
}

bool dm8_catalog_table_at(struct dm8_session *s, const struct dm8_position *at, uint64_t id,
                          struct dm8_table **table, struct error *err)
{
    struct dm8_schema *ts = dm8_schema_new(s->syntax);
    bool undid, good = read_past(s, at, id, ts, &undid, err);
    const struct dm8_table *t = good ? dm8_schema_get(ts, id) : NULL;
    *table = t ? dm8_table_copy(t) : NULL;
    dm8_schema_free(ts);
    return good;
}
