#include "source/dm8/ddl/rewind.h"

#include "source/dm8/ddl/catalog_at.h"

/* Returns false for text that is not a position in this database. */
static bool scn_of(const struct dm8_session *s, const char *text, uint64_t *scn)
{
    struct dm8_position p = { 0 };
    bool same_database =
        dm8_position_parse(&p, text, &(struct error){ 0 }) && strcmp(p.magic, s->magic) == 0;
    *scn = p.scn;
    dm8_position_free(&p);
    return same_database;
}

struct dm8_archive_span {
    const struct dm8_session *session;
    uint64_t first, last;
    struct dm8_schema *tables; /* `tables` and `target` are for a seek */
    uint64_t target;
};

static bool in_archive(void *archive, const char *position)
{
    const struct dm8_archive_span *span = archive;
    uint64_t scn;
    return scn_of(span->session, position, &scn) && scn <= span->last;
}

static bool reached(void *archive, const char *at, const char *from, const char *to)
{
    const struct dm8_archive_span *span = archive;
    uint64_t at_scn, to_scn;
    (void)from;
    return scn_of(span->session, at, &at_scn) && scn_of(span->session, to, &to_scn) &&
           at_scn >= to_scn;
}

static bool replay_catalog_read(void *archive, struct span key, struct span value)
{
    const struct dm8_archive_span *span = archive;
    dm8_schema_replay_catalog_read(span->tables, key, value, span->target);
    return true;
}

static bool ignore_record(void *archive, struct span key, struct span value)
{
    (void)archive, (void)key, (void)value;
    return true;
}

/* Moves `tables` from match->position to `at`, by applying or undoing the DDL between them. */
static bool move_to_position(struct dm8_session *s, const struct undo_log_match *match,
                             const struct dm8_position *at, struct dm8_schema *tables,
                             struct error *err)
{
    if (match->kind == UNDO_MATCH_EXACT)
        return true;
    struct dm8_position stored = { 0 };
    struct dm8_ddl_range ddl = { 0 };
    bool back = match->kind == UNDO_MATCH_LATER;
    bool good = dm8_position_parse(&stored, match->position, err) &&
                dm8_ddl_range_read(&ddl, s, back ? at : &stored, back ? stored.scn : at->scn, err);
    for (size_t i = 0; good && i < ddl.count; i++) {
        if (back) {
            dm8_ddl_event_undo(&ddl.statements[ddl.count - 1 - i], tables);
        } else {
            dm8_ddl_event_qualify(&ddl.statements[i], tables);
            dm8_ddl_event_apply(&ddl.statements[i], tables);
        }
    }
    dm8_ddl_range_free(&ddl);
    dm8_position_free(&stored);
    return good;
}

static void add_if_unknown(void *tables, const struct dm8_table *t)
{
    const struct dm8_table *present = dm8_schema_get(tables, t->id);
    if (t->def.state == TABLE_KNOWN && (!present || present->def.state != TABLE_KNOWN))
        dm8_schema_put(tables, dm8_table_copy(t));
}

/* Fills in the tables that are unknown in `tables` from the matched state. Missing or damaged
 * archives only make that state useless, and are no failure. */
static bool use_match(struct dm8_session *s, const struct undo_log_match *match,
                      const struct dm8_position *at, struct dm8_schema *tables, struct error *err)
{
    struct error why;
    struct dm8_schema *earlier = dm8_schema_load(match->history, s->syntax, &why);
    bool good = earlier && move_to_position(s, match, at, earlier, &why);
    if (good) {
        dm8_schema_inherit_ids(tables, earlier);
        dm8_schema_each(earlier, add_if_unknown, tables);
    }
    dm8_schema_free(earlier);
    if (good || !why.transient || why.code)
        return true;
    *err = why;
    return false;
}

static void inherit_ids(struct dm8_schema *tables, struct history *records)
{
    struct dm8_schema *former =
        dm8_schema_load(records, dm8_schema_syntax(tables), &(struct error){ 0 });
    if (former)
        dm8_schema_inherit_ids(tables, former);
    dm8_schema_free(former);
}

void dm8_rewind_inherit_ids(const struct history *history, struct dm8_schema *tables)
{
    if (!undo_log_has_saved_state(history))
        return;
    struct history *records = history_new();
    undo_log_copy_saved_state(history, records);
    inherit_ids(tables, records);
    history_free(records);
}

bool dm8_rewind_schema(const struct source_context *context, struct dm8_session *s,
                       const struct dm8_position *at, struct dm8_schema *tables, struct error *err)
{
    bool undid;
    if (!dm8_catalog_at(s, at, tables, &undid, err))
        return false;
    dm8_rewind_inherit_ids(context->history, tables);
    if (!undid && !undo_log_has_saved_state(context->history))
        return true;
    struct buf target = { 0 };
    struct dm8_archive_span archive = { .session = s, .tables = tables, .target = at->scn };
    struct undo_log_match match = { 0 };
    dm8_position_format(at, &target);
    struct undo_log_search search = { buf_text(&target), in_archive, reached,
                                      undid ? replay_catalog_read : ignore_record, &archive };
    bool good = dm8_session_lsn(s, &archive.last, err) &&
                undo_log_find(context->history, context->undo_log, &search, &match, err);
    if (good && match.kind != UNDO_MATCH_NONE) {
        /* If no DDL was undone, the catalog lacks only the column ids. After a seek back, the state
         * that was left may lack ids that have been given since, but the match has them. */
        if (undid)
            good = use_match(s, &match, at, tables, err);
        else
            inherit_ids(tables, match.history);
    }
    undo_log_match_clear(&match);
    buf_free(&target);
    return good;
}

static bool is_purged(void *archive, const char *position)
{
    const struct dm8_archive_span *span = archive;
    uint64_t scn;
    return !scn_of(span->session, position, &scn) || scn < span->first;
}

void dm8_rewind_prune(const struct source_context *context, const struct dm8_session *s,
                      const struct dm8_archives *archives, uint64_t *oldest)
{
    struct dm8_archive_span archive = { .session = s,
                                        .first =
                                            archives->count > 0 ? archives->files[0].first : 0 };
    if (archive.first == *oldest)
        return;
    dm8_schema_prune_catalog_reads(context->history, archive.first);
    if (undo_log_prune(context->history, context->undo_log, is_purged, &archive,
                       &(struct error){ 0 }))
        *oldest = archive.first;
}

struct unknown_list {
    const struct filter *filter;
    struct map *names;
};

static void list_if_unknown(void *arg, const struct dm8_table *t)
{
    const struct unknown_list *list = arg;
    bool included;
    if (t->def.state == TABLE_KNOWN ||
        !filter_table(list->filter, table_name_of(&t->def), &included, &(struct error){ 0 }) ||
        !included)
        return;
    struct buf key = { 0 };
    map_put(list->names, table_name_key(&key, table_name_of(&t->def)), list->names);
    buf_free(&key);
}

bool dm8_list_unknown(const struct source_context *context, const char *position, struct map *names,
                      struct error *err)
{
    struct dm8_session s = { 0 };
    struct dm8_position at = { 0 };
    bool good = dm8_position_parse(&at, position, err) &&
                dm8_session_open(&s, context->settings, context->cancel, err);
    struct dm8_schema *tables = dm8_schema_new(s.syntax);
    good = good && dm8_rewind_schema(context, &s, &at, tables, err);
    if (good)
        dm8_schema_each(tables, list_if_unknown, &(struct unknown_list){ context->filter, names });
    dm8_schema_free(tables);
    dm8_position_free(&at);
    dm8_session_close(&s);
    return good;
}
