/* What `canalctl schema` asks. Each action works out the table's structure at the reader's place,
 * and all but showing make an order of it. */
#include "source/mysql/catalog/catalog.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/utf8.h"
#include "protocol/alloc.h"
#include "source/mysql/catalog/column_filter.h"
#include "source/mysql/catalog/ddl_range.h"
#include "source/mysql/catalog/information_schema.h"
#include "source/mysql/catalog/load.h"
#include "source/mysql/catalog/override.h"
#include "source/mysql/catalog/reread_check.h"
#include "source/mysql/ddl/name.h"

struct override_call {
    struct mysql_session *session;
    const struct mysql_server_info *server;
    struct history *history; /* the reader's: not to be changed */
    const char *identity;
    const struct binlog_pos *at;
    struct binlog_pos end; /* of the log, before an action */
    struct table_name name;

    struct history *draft; /* where the action leaves the table */
    bool mentioned;        /* by a statement in the log */
};

static const char name_hint[] =
    "Write the name as DATABASE.TABLE, in the case that the source uses.";

static bool on_same_server(const struct override_call *j)
{
    return strcmp(j->identity, j->server->identity) == 0;
}

static void print_table(const struct override_call *j, const struct mysql_table *t,
                        const char *when, struct buf *text)
{
    buf_printf(text, "%s.%s %s %s:%llu:\n", j->name.schema, j->name.table, when, j->at->file,
               (unsigned long long)j->at->offset);
    mysql_table_print(t, text);
}

static bool show(const struct override_call *j, struct buf *text, struct error *err)
{
    struct mysql_table *t = mysql_table_load(j->history, j->server, j->name);
    bool found = t;
    if (t)
        print_table(j, t, "at", text);
    mysql_table_free(t);

    size_t count;
    struct mysql_override *orders = mysql_override_list_load(j->history, &count);
    for (const struct mysql_override *o = orders; o != orders + count; o++) {
        if (mysql_table_name_equal(j->server, j->name,
                                   (struct table_name){ o->schema, o->table })) {
            buf_printf(text, "An order to %s it holds from %s:%llu on.\n", o->action, o->pos.file,
                       (unsigned long long)o->pos.offset);
            found = true;
        }
    }
    mysql_override_list_free(orders, count);
    if (found)
        return true;
    error_set(err, "the schema history has no table %s.%s at %s:%llu", j->name.schema,
              j->name.table, j->at->file, (unsigned long long)j->at->offset);
    return error_hint(err, "%s If the table exists, --reread takes it from the source.", name_hint);
}

/* The whole catalog is read, since the table may have had any number of names since. */
static bool reread(struct override_call *j, struct error *err)
{
    if (!on_same_server(j)) {
        error_set(err, "the reader's position is in the log of the server %s, and the source is %s",
                  j->identity, j->server->identity);
        return error_hint(err, "Let the instance connect first, or use --define or --skip.");
    }
    if (!mysql_catalog_read(j->session, j->at, j->draft, err))
        return false;
    struct mysql_table *t = mysql_table_load(j->draft, j->server, j->name);
    bool known = t && t->def.state == TABLE_KNOWN;
    if (!t) {
        error_set(err, "the source shows no table that was %s.%s at %s:%llu", j->name.schema,
                  j->name.table, j->at->file, (unsigned long long)j->at->offset);
        error_hint(err,
                   "%s If the account cannot see the table, grant it SELECT. If its database is "
                   "gone, use --define or --skip.",
                   name_hint);
    } else if (!known) {
        error_set(err, "the source cannot tell how %s.%s was at %s:%llu: %s", j->name.schema,
                  j->name.table, j->at->file, (unsigned long long)j->at->offset,
                  t->def.unknown_reason ? t->def.unknown_reason : "it is unknown");
        error_hint(err, "Give the CREATE TABLE of that moment with --define, or drop the table's "
                        "rows with --skip.");
    }
    struct mysql_table *former = mysql_table_load(j->history, j->server, j->name);
    bool good = known && mysql_reread_check(j->session, j->at, j->name, former, t, err);
    mysql_table_free(former);
    mysql_table_free(t);
    return good;
}

static bool judge_definition(const struct override_call *j, const struct mysql_statement *s,
                             struct error *err)
{
    const struct mysql_ddl_table_ref *target = s->target_count == 1 ? s->targets : NULL;
    if (s->kind != MYSQL_STATEMENT_TABLE || s->event != EVENT_CREATE || !target ||
        !target->schema || !target->table)
        return error_set(err, "the definition is not a CREATE TABLE statement");
    if (!mysql_table_name_equal(j->server, j->name,
                                (struct table_name){ target->schema, target->table }))
        return error_set(err, "the definition is of %s.%s, not of %s.%s", target->schema,
                         target->table, j->name.schema, j->name.table);
    struct mysql_table *t = mysql_table_load(j->draft, j->server, j->name);
    bool known = t && t->def.state == TABLE_KNOWN;
    if (!known)
        error_set(err, "the definition does not give the structure of %s.%s: %s", j->name.schema,
                  j->name.table,
                  t && t->def.unknown_reason ? t->def.unknown_reason
                                             : "a temporary table or a view is not a table");
    mysql_table_free(t);
    return known;
}

static bool define(struct override_call *j, const char *sql, struct error *err)
{
    if (!sql || !utf8_valid(span_of(sql)))
        return error_set(err, "the definition is not UTF-8 text");
    /* For LIKE, and for the database's character set. */
    mysql_catalog_copy_records(j->history, MYSQL_TABLE_KEY_PREFIX, j->draft);
    mysql_table_drop(j->draft, j->server, j->name);
    char *charset = NULL;
    mysql_database_load(j->history, j->server, j->name.schema, &charset);
    mysql_database_store(j->draft, j->server, j->name.schema, charset);
    free(charset);

    struct binlog_query query = { .sql = span_of(sql),
                                  .database = span_of(j->name.schema),
                                  .explicit_timestamps = -1,
                                  .version = j->server->version };
    struct mysql_statement statement;
    mysql_statement_read(
        &(struct mysql_statement_input){ .sql = query.sql, .query = &query, .server = j->server },
        j->draft, &statement);
    bool defined = judge_definition(j, &statement, err);
    mysql_statement_free(&statement);
    return defined || error_hint(err, "Give one statement as SHOW CREATE TABLE prints it, with the "
                                      "columns and the character set that the table had then.");
}

static void note_mention(void *job, struct table_name name)
{
    struct override_call *j = job;
    if (!name.table)
        name.table = j->name.table;
    j->mentioned |= mysql_table_name_equal(j->server, j->name, name);
}

/* A mistyped name must not pass for an order. But rows may come of a table that the history lacks:
 * one that the account cannot see, that was made without being logged, or whose database is gone.
 */
static bool check_exists(struct override_call *j, struct error *err)
{
    struct mysql_table *t = mysql_table_load(j->history, j->server, j->name);
    enum mysql_presence presence = MYSQL_PRESENCE_FOUND;
    bool asked =
        t || !on_same_server(j) || mysql_describe_presence(j->session, j->name, &presence, err);
    mysql_table_free(t);
    if (!asked || presence != MYSQL_PRESENCE_MISSING)
        return asked;

    struct mysql_ddl_range journal = { 0 };
    asked = mysql_ddl_range_read(&journal, j->session, j->at, &j->end, err);
    for (size_t i = 0; i < journal.count; i++)
        mysql_ddl_range_apply(journal.entries[i], j->server, NULL, note_mention, j);
    mysql_ddl_range_clear(&journal);
    if (!asked || j->mentioned)
        return asked;
    error_set(err, "neither the schema history, the source nor its log has a table %s.%s",
              j->name.schema, j->name.table);
    return error_hint(err, "%s", name_hint);
}

static bool skip(struct override_call *j, struct error *err)
{
    mysql_table_store_unknown(j->draft, j->server, j->name, TABLE_SKIPPED,
                              "an operator ordered its rows to be dropped");
    return check_exists(j, err);
}

/* An order that was obeyed is gone from the history, while its removal may still be on its way to
 * the state file. The clock keeps a new order from taking its key. */
static uint64_t next_serial(struct history *h)
{
    uint64_t serial = (uint64_t)clock_wall_ms();
    size_t count;
    struct mysql_override *orders = mysql_override_list_load(h, &count);
    for (size_t i = 0; i < count; i++) {
        if (serial <= orders[i].serial)
            serial = orders[i].serial + 1;
    }
    mysql_override_list_free(orders, count);
    return serial;
}

static bool inherit_column_filter(const struct override_call *j,
                                  const struct source_context *context, struct buf *changes,
                                  struct error *err)
{
    struct mysql_table *former = mysql_table_load(j->history, j->server, j->name);
    struct mysql_table *t = mysql_table_load(j->draft, j->server, j->name);
    bool good =
        former || mysql_column_filter_inherit(context, j->session, j->name, t, changes, err);
    mysql_table_free(former);
    mysql_table_free(t);
    return good;
}

static void give_order(const struct override_call *j, const char *action, struct buf *text,
                       struct buf *changes)
{
    struct mysql_override *order = xmalloc(sizeof *order);
    *order = (struct mysql_override){ .serial = next_serial(j->history),
                                      .action = xstrdup(action),
                                      .identity = xstrdup(j->identity),
                                      .pos = *j->at,
                                      .end = j->end,
                                      .schema = xstrdup(j->name.schema),
                                      .table = xstrdup(j->name.table) };
    struct buf key = { 0 };
    mysql_name_add_table_key(&key, j->server, j->name);
    order->unborn = !history_get(j->history, buf_span(&key)).data;
    buf_add_span(&order->structure, history_get(j->draft, buf_span(&key)));
    buf_free(&key);
    mysql_override_add_record(changes, order);
    mysql_override_list_free(order, 1);

    struct mysql_table *t = mysql_table_load(j->draft, j->server, j->name);
    print_table(j, t, "from", text);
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
    struct override_call j = { .session = s,
                               .server = mysql_session_server(s),
                               .history = context->history,
                               .identity = identity,
                               .at = at,
                               .name = request->name };
    if (request->action == SCHEMA_SHOW)
        return show(&j, text, err);

    if (!at->file[0]) {
        error_set(err, "the reader has not yet found its place in the log of the server %s",
                  identity);
        return error_hint(err, "Let the instance connect first.");
    }

    if (!binlog_end(s, &j.end, err))
        return false;
    j.draft = history_new();
    bool done = request->action == SCHEMA_REREAD   ? reread(&j, err)
                : request->action == SCHEMA_DEFINE ? define(&j, request->sql, err)
                                                   : skip(&j, err);
    done = done && inherit_column_filter(&j, context, changes, err);
    if (done)
        give_order(&j, actions[request->action], text, changes);
    history_free(j.draft);
    return done;
}
