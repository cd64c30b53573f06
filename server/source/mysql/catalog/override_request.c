/* Each action works out the table's definition at the reader's position, and all but SCHEMA_SHOW
 * make an override of it. */
#include "source/mysql/catalog/override_request.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/utf8.h"
#include "protocol/alloc.h"
#include "source/mysql/binlog/walk.h"
#include "source/mysql/catalog/catalog.h"
#include "source/mysql/catalog/column_filter.h"
#include "source/mysql/catalog/ddl_range.h"
#include "source/mysql/catalog/information_schema.h"
#include "source/mysql/catalog/override.h"
#include "source/mysql/ddl/lexer.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/statement.h"
#include "source/mysql/ddl/table.h"
#include "source/mysql/row/table_diff.h"
#include "source/mysql/row/table_map.h"

struct override_call {
    struct mysql_session *session;
    const struct mysql_server_info *server;
    struct history *history; /* the reader's: not to be changed */
    const char *identity;
    const struct binlog_pos *at;
    struct binlog_pos end; /* of the binlog, before the action */
    struct table_name name;

    struct history *result; /* receives the table's new definition */
    bool named_ahead;       /* a statement ahead of the reader names the table */
};

static const char name_hint[] =
    "Write the name as DATABASE.TABLE, in the case that the source uses.";

static bool on_same_server(const struct override_call *call)
{
    return strcmp(call->identity, call->server->identity) == 0;
}

static void print_table(const struct override_call *call, const struct mysql_table *t,
                        const char *when, struct buf *text)
{
    buf_printf(text, "%s.%s %s %s:%llu:\n", call->name.schema, call->name.table, when,
               call->at->file, (unsigned long long)call->at->offset);
    mysql_table_print(t, text);
}

static bool show_table(const struct override_call *call, struct buf *text, struct error *err)
{
    struct mysql_table *t = mysql_table_load(call->history, call->server, call->name);
    bool found = t;
    if (t)
        print_table(call, t, "at", text);
    mysql_table_free(t);

    size_t count;
    struct mysql_override *overrides = mysql_override_list_load(call->history, &count);
    for (const struct mysql_override *o = overrides; o != overrides + count; o++) {
        if (mysql_table_name_equal(call->server, call->name,
                                   (struct table_name){ o->schema, o->table })) {
            buf_printf(text, "An override to %s it applies from %s:%llu on.\n", o->action,
                       o->pos.file, (unsigned long long)o->pos.offset);
            found = true;
        }
    }
    mysql_override_list_free(overrides, count);
    if (found)
        return true;
    error_set(err, "the schema history has no table %s.%s at %s:%llu", call->name.schema,
              call->name.table, call->at->file, (unsigned long long)call->at->offset);
    return error_hint(err, "%s If the table exists, --reread takes it from the source.", name_hint);
}

/* --reread must not give a table's present definition to rows that were written before DDL which
 * was not logged. There are two signs that a table was changed after a row: a later row has another
 * table id, and the table's CREATE_TIME is later than the row. Neither counts once the binlog holds
 * a cause for it, such as DDL on the table. */

struct row_search {
    const struct mysql_server_info *server;
    struct table_name name;
    const struct mysql_table *known;
    struct buf scratch;

    bool found; /* the table's next row, to which id and header belong */
    uint64_t id;
    struct binlog_header header;
    bool rotated; /* the running server began the next file, so its table ids stay valid */

    enum {
        SEARCHING,
        REREAD_IS_SAFE, /* the row is newer than `known`, or later signs have a logged cause */
        OTHER_ID,
    } result;
    struct binlog_pos other_id_pos; /* where the row with another id ends */
};

/* Whether the event is a statement that may give the table a new id. */
static bool reopens_table(struct row_search *r, const struct binlog_walk_event *seen)
{
    struct binlog_query query;
    if (seen->step.verb != BINLOG_TXN_OTHER ||
        !binlog_query_parse(&seen->event, seen->dump->version, &query))
        return false;
    struct mysql_statement_input in = mysql_statement_input_of(&query, r->server, &r->scratch);
    struct mysql_lexer l;
    mysql_lexer_open(&l, in.sql, (struct mysql_syntax){ .version = query.version });
    bool reopens = mysql_lexer_sees(&l, "FLUSH|ANALYZE|OPTIMIZE|REPAIR");
    mysql_lexer_close(&l);
    struct mysql_statement s;
    mysql_statement_read(&in, NULL, &s);
    for (const struct mysql_ddl_table_ref *t = s.tables; t < s.tables + s.table_count; t++) {
        struct table_name name = { t->schema, t->table }, old = { t->old_schema, t->old_table };
        reopens |=
            s.kind == MYSQL_STATEMENT_TABLE && (mysql_table_name_equal(r->server, name, r->name) ||
                                                mysql_table_name_equal(r->server, old, r->name));
    }
    mysql_statement_free(&s);
    return reopens;
}

static void on_table_map(struct row_search *r, const struct binlog_walk_event *seen)
{
    struct binlog_table_map map;
    if (!binlog_table_map_read(seen->event.body, &map) ||
        !mysql_table_name_equal(r->server, map.name, r->name))
        return;
    if (!r->found) {
        r->found = true;
        r->id = map.id;
        r->header = seen->event.header;
        r->result = mysql_table_diff_fits(r->known, map.description, r->server) ? SEARCHING
                                                                                : REREAD_IS_SAFE;
    } else if (map.id != r->id) {
        r->result = OTHER_ID;
        r->other_id_pos = seen->dump->pos;
    }
}

static enum binlog_walk_result on_event(void *search, const struct binlog_walk_event *seen,
                                        struct error *err)
{
    (void)err;
    struct row_search *r = search;
    const struct binlog_header *header = &seen->event.header;
    bool restarted = header->type == BINLOG_FORMAT && r->found && !r->rotated;
    if (header->type == BINLOG_ROTATE || header->type == BINLOG_FORMAT)
        r->rotated = header->type == BINLOG_ROTATE &&
                     (r->rotated || !(header->flags & BINLOG_FLAG_ARTIFICIAL));
    if (header->type == BINLOG_TABLE_MAP)
        on_table_map(r, seen);
    else if (restarted || (header->type == BINLOG_QUERY && reopens_table(r, seen)))
        r->result = REREAD_IS_SAFE;
    return r->result == SEARCHING ? BINLOG_WALK_CONTINUE : BINLOG_WALK_DONE;
}

static bool hint_define(struct error *err)
{
    return error_hint(err,
                      "With --define, give the CREATE TABLE that the table had at the reader's "
                      "position, be that the former one or the present one. After the former, "
                      "the instance stops again at the change, where --reread works.");
}

/* `known` is the history's table at `at`, and `reread` is what is to replace it there. Fails if the
 * next row fits `known` as well, and the source shows signs of a change after that row. */
static bool validate_reread(struct mysql_session *s, const struct binlog_pos *at,
                            struct table_name name, const struct mysql_table *known,
                            const struct mysql_table *reread, struct error *err)
{
    if (!known || known->def.state != TABLE_KNOWN)
        return true;
    struct mysql_table_diff difference;
    mysql_table_diff_find(known, NULL, reread, &difference);
    if (difference.kinds <= MYSQL_DIFFERS_IN_TYPE_TEXT)
        return true;
    struct row_search r = { .server = mysql_session_server(s), .name = name, .known = known };
    bool good = binlog_walk_events(mysql_session_params(s),
                                   &(struct binlog_dump_start){ .pos = at }, on_event, &r, err);
    buf_free(&r.scratch);
    if (good && r.result == OTHER_ID) {
        error_set(err,
                  "%s.%s has a new id in the binlog at %s:%" PRIu64
                  ", so its rows before that may be older than its present definition",
                  name.schema, name.table, r.other_id_pos.file, r.other_id_pos.offset);
        return hint_define(err);
    }
    /* The time of a replicated event is that of another server. */
    if (!good || !r.found || r.result == REREAD_IS_SAFE || r.header.server_id != r.server->id)
        return good;
    struct mysql_change_time changed;
    if (!mysql_describe_change_time(s, name, &changed, err))
        return false;
    if (changed.seconds <= (int64_t)r.header.timestamp + 1)
        return true;
    error_set(err, "%s.%s was altered %" PRId64 " s after the statement of its next row began",
              name.schema, name.table, changed.seconds - r.header.timestamp);
    return hint_define(err);
}

/* The whole catalog is read, since the table may have had any number of names since. */
static bool reread_table(struct override_call *call, struct error *err)
{
    if (!on_same_server(call)) {
        error_set(err,
                  "the reader's position is in the binlog of the server %s, and the source is %s",
                  call->identity, call->server->identity);
        return error_hint(err, "Let the instance connect first, or use --define or --skip.");
    }
    if (!mysql_catalog_read(call->session, call->at, call->result, err))
        return false;
    struct mysql_table *t = mysql_table_load(call->result, call->server, call->name);
    bool known = t && t->def.state == TABLE_KNOWN;
    if (!t) {
        error_set(err, "the source shows no table that was %s.%s at %s:%llu", call->name.schema,
                  call->name.table, call->at->file, (unsigned long long)call->at->offset);
        error_hint(err,
                   "%s If the account cannot see the table, grant it SELECT. If its database is "
                   "gone, use --define or --skip.",
                   name_hint);
    } else if (!known) {
        error_set(err, "the source cannot tell how %s.%s was at %s:%llu: %s", call->name.schema,
                  call->name.table, call->at->file, (unsigned long long)call->at->offset,
                  t->def.unknown_reason ? t->def.unknown_reason : "it is unknown");
        error_hint(err, "Give the CREATE TABLE of that time with --define, or drop the table's "
                        "rows with --skip.");
    }
    struct mysql_table *former = mysql_table_load(call->history, call->server, call->name);
    bool good = known && validate_reread(call->session, call->at, call->name, former, t, err);
    mysql_table_free(former);
    mysql_table_free(t);
    return good;
}

static bool validate_definition(const struct override_call *call, const struct mysql_statement *s,
                                struct error *err)
{
    const struct mysql_ddl_table_ref *ref = s->table_count == 1 ? s->tables : NULL;
    if (s->kind != MYSQL_STATEMENT_TABLE || s->event != EVENT_CREATE || !ref || !ref->schema ||
        !ref->table)
        return error_set(err, "the definition is not a CREATE TABLE statement");
    if (!mysql_table_name_equal(call->server, call->name,
                                (struct table_name){ ref->schema, ref->table }))
        return error_set(err, "the definition is of %s.%s, not of %s.%s", ref->schema, ref->table,
                         call->name.schema, call->name.table);
    struct mysql_table *t = mysql_table_load(call->result, call->server, call->name);
    bool known = t && t->def.state == TABLE_KNOWN;
    if (!known)
        error_set(err, "the definition does not give the columns of %s.%s: %s", call->name.schema,
                  call->name.table,
                  t && t->def.unknown_reason ? t->def.unknown_reason
                                             : "a temporary table or a view is not a table");
    mysql_table_free(t);
    return known;
}

static bool define_table(struct override_call *call, const char *sql, struct error *err)
{
    if (!sql || !utf8_valid(span_of(sql)))
        return error_set(err, "the definition is not UTF-8 text");
    /* For LIKE, and for the database's character set. */
    history_copy(call->history, MYSQL_TABLE_KEY_PREFIX, call->result);
    mysql_table_drop(call->result, call->server, call->name);
    char *charset = NULL;
    mysql_database_load(call->history, call->server, call->name.schema, &charset);
    mysql_database_store(call->result, call->server, call->name.schema, charset);
    free(charset);

    struct binlog_query query = { .sql = span_of(sql),
                                  .database = span_of(call->name.schema),
                                  .explicit_timestamps = -1,
                                  .version = call->server->version };
    struct mysql_statement statement;
    mysql_statement_read(&(struct mysql_statement_input){ .sql = query.sql,
                                                          .query = &query,
                                                          .server = call->server },
                         call->result, &statement);
    bool defined = validate_definition(call, &statement, err);
    mysql_statement_free(&statement);
    return defined || error_hint(err, "Give one statement as SHOW CREATE TABLE prints it, with the "
                                      "columns and the character set that the table had then.");
}

static void match_name(void *arg, struct table_name name)
{
    struct override_call *call = arg;
    if (!name.table)
        name.table = call->name.table;
    call->named_ahead |= mysql_table_name_equal(call->server, call->name, name);
}

/* A mistyped name must not become an override. But the binlog may have rows of a table that the
 * history lacks: one that the account cannot see, that was made without being logged, or whose
 * database is gone. */
static bool require_table(struct override_call *call, struct error *err)
{
    struct mysql_table *t = mysql_table_load(call->history, call->server, call->name);
    enum mysql_presence presence = MYSQL_PRESENCE_FOUND;
    bool good = true;
    if (!t && on_same_server(call))
        good = mysql_describe_presence(call->session, call->name, &presence, err);
    mysql_table_free(t);
    if (!good || presence != MYSQL_PRESENCE_MISSING)
        return good;

    struct mysql_ddl_range range = { 0 };
    good = mysql_ddl_range_read(&range, call->session, call->at, &call->end, err);
    for (size_t i = 0; i < range.count; i++)
        mysql_ddl_range_apply(range.entries[i], call->server, NULL, match_name, call);
    mysql_ddl_range_clear(&range);
    if (!good || call->named_ahead)
        return good;
    error_set(err, "neither the schema history, the source nor its binlog has a table %s.%s",
              call->name.schema, call->name.table);
    return error_hint(err, "%s", name_hint);
}

static bool skip_table(struct override_call *call, struct error *err)
{
    mysql_table_store_unknown(call->result, call->server, call->name, TABLE_SKIPPED,
                              "an operator's override skips its rows");
    return require_table(call, err);
}

/* An override that was applied is gone from the history, while its removal may still be on its way
 * to the state file. Serials come from the clock, so that a new override does not reuse that
 * key. */
static uint64_t next_serial(struct history *h)
{
    uint64_t serial = (uint64_t)clock_wall_ms();
    size_t count;
    struct mysql_override *overrides = mysql_override_list_load(h, &count);
    for (size_t i = 0; i < count; i++) {
        if (serial <= overrides[i].serial)
            serial = overrides[i].serial + 1;
    }
    mysql_override_list_free(overrides, count);
    return serial;
}

static bool inherit_column_filter(const struct override_call *call,
                                  const struct source_context *context, struct buf *changes,
                                  struct error *err)
{
    struct mysql_table *former = mysql_table_load(call->history, call->server, call->name);
    struct mysql_table *t = mysql_table_load(call->result, call->server, call->name);
    bool good =
        former || mysql_column_filter_inherit(context, call->session, call->name, t, changes, err);
    mysql_table_free(former);
    mysql_table_free(t);
    return good;
}

static void add_override(const struct override_call *call, const char *action, struct buf *text,
                         struct buf *changes)
{
    struct buf folded = { 0 }; /* for mysql_overrides_apply_at */
    struct table_name name = mysql_name_fold(&folded, call->server, call->name);
    struct mysql_override *override = xmalloc(sizeof *override);
    *override = (struct mysql_override){ .serial = next_serial(call->history),
                                         .action = xstrdup(action),
                                         .identity = xstrdup(call->identity),
                                         .pos = *call->at,
                                         .end = call->end,
                                         .schema = xstrdup(name.schema),
                                         .table = xstrdup(name.table) };
    buf_free(&folded);
    struct buf key = { 0 };
    mysql_name_add_table_key(&key, call->server, call->name);
    override->table_absent = !history_get(call->history, buf_span(&key)).data;
    buf_add_span(&override->definition, history_get(call->result, buf_span(&key)));
    buf_free(&key);
    mysql_override_add_record(changes, override);
    mysql_override_list_free(override, 1);

    struct mysql_table *t = mysql_table_load(call->result, call->server, call->name);
    print_table(call, t, "from", text);
    mysql_table_free(t);
}

bool mysql_override_schema(const struct source_context *context, struct mysql_session *s,
                           const char *identity, const struct binlog_pos *at,
                           const struct schema_override *request, struct buf *text,
                           struct buf *changes, struct error *err)
{
    static const char *const actions[] = {
        [SCHEMA_REREAD] = "reread", [SCHEMA_DEFINE] = "define", [SCHEMA_SKIP] = "skip"
    };
    struct override_call call = { .session = s,
                                  .server = mysql_session_server(s),
                                  .history = context->history,
                                  .identity = identity,
                                  .at = at,
                                  .name = request->name };
    if (request->action == SCHEMA_SHOW)
        return show_table(&call, text, err);

    if (!at->file[0]) {
        error_set(err, "the reader has not yet found its position in the binlog of the server %s",
                  identity);
        return error_hint(err, "Let the instance connect first.");
    }

    if (!binlog_end(s, &call.end, err))
        return false;
    call.result = history_new();
    bool done;
    if (request->action == SCHEMA_REREAD)
        done = reread_table(&call, err);
    else if (request->action == SCHEMA_DEFINE)
        done = define_table(&call, request->sql, err);
    else
        done = skip_table(&call, err);
    done = done && inherit_column_filter(&call, context, changes, err);
    if (done)
        add_override(&call, actions[request->action], text, changes);
    history_free(call.result);
    return done;
}
