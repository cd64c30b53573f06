#include "source/dm8/ddl/rewind.h"

#include "source/dm8/ddl/catalog_at.h"

/* Returns false for text that is not a position in this database. */
static bool scn_of(const struct dm8_session *s, const char *text, uint64_t *scn)
{
    struct dm8_position p = { 0 };
    bool own = dm8_position_parse(&p, text, &(struct error){ 0 }) && strcmp(p.magic, s->magic) == 0;
    *scn = p.scn;
    dm8_position_free(&p);
    return own;
}

struct dm8_archive_span {
    const struct dm8_session *server;
    uint64_t first, last;
    struct dm8_schema *tables; /* these two are for a seek */
    uint64_t target;
};

static bool in_log(void *log, const char *position)
{
    const struct dm8_archive_span *l = log;
    uint64_t scn;
    return scn_of(l->server, position, &scn) && scn <= l->last;
}

static bool reached(void *log, const char *at, const char *from, const char *to)
{
    const struct dm8_archive_span *l = log;
    uint64_t at_scn, to_scn;
    (void)from;
    return scn_of(l->server, at, &at_scn) && scn_of(l->server, to, &to_scn) && at_scn >= to_scn;
}

static bool repeat_taken(void *log, struct span key, struct span value)
{
    const struct dm8_archive_span *l = log;
    dm8_schema_repeat_taken(l->tables, key, value, l->target);
    return true;
}

/* Takes the match's tables to `at`. */
static bool carry(struct dm8_session *s, const struct undo_log_match *match,
                  const struct dm8_position *at, struct dm8_schema *ts, struct error *err)
{
    if (match->kind == UNDO_MATCH_EXACT)
        return true;
    struct dm8_position kept = { 0 };
    struct dm8_ddl_range ddl = { 0 };
    bool back = match->kind == UNDO_MATCH_LATER;
    bool good = dm8_position_parse(&kept, match->position, err) &&
                dm8_ddl_range_read(&ddl, s, back ? at : &kept, back ? kept.scn : at->scn, err);
    for (size_t i = 0; good && i < ddl.count; i++) {
        if (back) {
            dm8_ddl_event_undo(&ddl.statements[ddl.count - 1 - i], ts);
        } else {
            dm8_ddl_event_qualify(&ddl.statements[i], ts);
            dm8_ddl_event_apply(&ddl.statements[i], ts);
        }
    }
    dm8_ddl_range_free(&ddl);
    dm8_position_free(&kept);
    return good;
}

static void add_if_unknown(void *tables, const struct dm8_table *t)
{
    const struct dm8_table *present = dm8_schema_get(tables, t->id);
    if (t->def.state == TABLE_KNOWN && (!present || present->def.state != TABLE_KNOWN))
        dm8_schema_put(tables, dm8_table_copy(t));
}

/* Archives that are missing or damaged only make the earlier state useless. */
static bool use_match(struct dm8_session *s, const struct undo_log_match *match,
                      const struct dm8_position *at, struct dm8_schema *ts, struct error *err)
{
    struct error why;
    struct dm8_schema *earlier = dm8_schema_load(match->history, s->syntax, &why);
    bool good = earlier && carry(s, match, at, earlier, &why);
    if (good) {
        dm8_schema_inherit_ids(ts, earlier);
        dm8_schema_each(earlier, add_if_unknown, ts);
    }
    dm8_schema_free(earlier);
    if (good || !why.transient || why.code)
        return true;
    *err = why;
    return false;
}

void dm8_rewind_inherit_ids(const struct history *history, struct dm8_schema *ts)
{
    if (!undo_log_is_left(history))
        return;
    struct history *records = history_new();
    undo_log_copy_left(history, records);
    struct dm8_schema *left = dm8_schema_load(records, dm8_schema_syntax(ts), &(struct error){ 0 });
    if (left)
        dm8_schema_inherit_ids(ts, left);
    dm8_schema_free(left);
    history_free(records);
}

bool dm8_rewind_schema(const struct source_context *context, struct dm8_session *s,
                       const struct dm8_position *at, struct dm8_schema *ts, struct error *err)
{
    bool undid;
    if (!dm8_catalog_at(s, at, ts, &undid, err))
        return false;
    dm8_rewind_inherit_ids(context->history, ts);
    if (!undid)
        return true;
    struct buf target = { 0 };
    struct dm8_archive_span log = { .server = s, .tables = ts, .target = at->scn };
    struct undo_log_match match = { 0 };
    dm8_position_format(at, &target);
    struct undo_log_search search = { buf_text(&target), in_log, reached, repeat_taken, &log };
    bool good = dm8_session_lsn(s, &log.last, err) &&
                undo_log_find(context->history, context->undo_log, &search, &match, err) &&
                (match.kind == UNDO_MATCH_NONE || use_match(s, &match, at, ts, err));
    undo_log_match_clear(&match);
    buf_free(&target);
    return good;
}

static bool is_purged(void *log, const char *position)
{
    const struct dm8_archive_span *l = log;
    uint64_t scn;
    return !scn_of(l->server, position, &scn) || scn < l->first;
}

void dm8_rewind_prune(const struct source_context *context, const struct dm8_session *s,
                      const struct dm8_archives *archives, uint64_t *oldest)
{
    struct dm8_archive_span log = { .server = s,
                                    .first = archives->count > 0 ? archives->files[0].first : 0 };
    if (log.first == *oldest)
        return;
    dm8_schema_forget_taken(context->history, log.first);
    if (undo_log_prune(context->history, context->undo_log, is_purged, &log, &(struct error){ 0 }))
        *oldest = log.first;
}

struct unknown {
    const struct filter *filter;
    struct map *tables;
};

static void note_if_unknown(void *unknown, const struct dm8_table *t)
{
    const struct unknown *u = unknown;
    bool wanted;
    if (t->def.state == TABLE_KNOWN ||
        !filter_table(u->filter, (struct table_name){ t->def.schema, t->def.name }, &wanted,
                      &(struct error){ 0 }) ||
        !wanted)
        return;
    struct buf key = { 0 };
    buf_add(&key, t->def.schema, strlen(t->def.schema) + 1);
    buf_add_text(&key, t->def.name);
    map_put(u->tables, buf_span(&key), u->tables);
    buf_free(&key);
}

bool dm8_list_unknown(const struct source_context *context, const char *position,
                      struct map *tables, struct error *err)
{
    struct dm8_session s = { 0 };
    struct dm8_position at = { 0 };
    bool good = dm8_position_parse(&at, position, err) &&
                dm8_session_open(&s, context->settings, context->cancel, err);
    struct dm8_schema *ts = dm8_schema_new(s.syntax);
    good = good && dm8_rewind_schema(context, &s, &at, ts, err);
    if (good)
        dm8_schema_each(ts, note_if_unknown, &(struct unknown){ context->filter, tables });
    dm8_schema_free(ts);
    dm8_position_free(&at);
    dm8_session_close(&s);
    return good;
}
