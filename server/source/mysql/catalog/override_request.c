/* What `canalctl schema` asks. Each action works out the table's structure at the reader's place,
 * and all but showing make an order of it. */
#include "source/mysql/catalog/catalog.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/utf8.h"
#include "protocol/alloc.h"
#include "source/mysql/catalog/column_filter.h"
#include "source/mysql/catalog/information_schema.h"
#include "source/mysql/catalog/ddl_range.h"
#include "source/mysql/catalog/override.h"
#include "source/mysql/catalog/reread_check.h"
#include "source/mysql/catalog/load.h"
#include "source/mysql/ddl/name.h"

struct job {
    struct session *session;
    const struct server *server;
    struct history *history; /* the reader's: not to be changed */
    const char *identity;
    const struct log_place *at;
    struct log_place end; /* of the log, before an action */
    struct table_name name;

    struct history *draft; /* where the action leaves the table */
    bool mentioned;        /* by a statement in the log */
};

static const char name_hint[] =
    "Write the name as DATABASE.TABLE, in the case that the source uses.";

static bool on_same_server(const struct job *j)
{
    return strcmp(j->identity, j->server->identity) == 0;
}

static void print_table(const struct job *j, const struct table *t, const char *when,
                        struct buf *text)
{
    buf_printf(text, "%s.%s %s %s:%llu:\n", j->name.schema, j->name.table, when, j->at->file,
               (unsigned long long)j->at->offset);
    table_print(t, text);
}

static bool show(const struct job *j, struct buf *text, struct error *err)
{
    struct table *t = table_load(j->history, j->server, j->name);
    bool found = t;
    if (t)
        print_table(j, t, "at", text);
    table_free(t);

    size_t count;
    struct order *orders = orders_load(j->history, &count);
    for (const struct order *o = orders; o != orders + count; o++) {
        if (table_name_equal(j->server, j->name, (struct table_name){ o->schema, o->table })) {
            buf_printf(text, "An order to %s it holds from %s:%llu on.\n", o->action, o->place.file,
                       (unsigned long long)o->place.offset);
            found = true;
        }
    }
    orders_free(orders, count);
    if (found)
        return true;
    error_set(err, "the schema history has no table %s.%s at %s:%llu", j->name.schema,
              j->name.table, j->at->file, (unsigned long long)j->at->offset);
    return error_hint(err, "%s If the table exists, --reread takes it from the source.", name_hint);
}

/* The whole catalog is read, since the table may have had any number of names since. */
static bool reread(struct job *j, struct error *err)
{
    if (!on_same_server(j)) {
        error_set(err, "the reader's position is in the log of the server %s, and the source is %s",
                  j->identity, j->server->identity);
        return error_hint(err, "Let the instance connect first, or use --define or --skip.");
    }
    if (!catalog_read(j->session, j->at, j->draft, err))
        return false;
    struct table *t = table_load(j->draft, j->server, j->name);
    bool known = t && t->state == TABLE_KNOWN;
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
                  t->reason ? t->reason : "it is unknown");
        error_hint(err, "Give the CREATE TABLE of that moment with --define, or drop the table's "
                        "rows with --skip.");
    }
    struct table *former = table_load(j->history, j->server, j->name);
    bool good = known && reread_check(j->session, j->at, j->name, former, t, err);
    table_free(former);
    table_free(t);
    return good;
}

static bool judge_definition(const struct job *j, const struct statement *s, struct error *err)
{
    const struct statement_target *target = s->target_count == 1 ? s->targets : NULL;
    if (s->kind != STATEMENT_TABLE || s->event != EVENT_CREATE || !target || !target->schema ||
        !target->table)
        return error_set(err, "the definition is not a CREATE TABLE statement");
    if (!table_name_equal(j->server, j->name, (struct table_name){ target->schema, target->table }))
        return error_set(err, "the definition is of %s.%s, not of %s.%s", target->schema,
                         target->table, j->name.schema, j->name.table);
    struct table *t = table_load(j->draft, j->server, j->name);
    bool known = t && t->state == TABLE_KNOWN;
    if (!known)
        error_set(err, "the definition does not give the structure of %s.%s: %s", j->name.schema,
                  j->name.table,
                  t && t->reason ? t->reason : "a temporary table or a view is not a table");
    table_free(t);
    return known;
}

static bool define(struct job *j, const char *sql, struct error *err)
{
    if (!sql || !utf8_valid(span_of(sql)))
        return error_set(err, "the definition is not UTF-8 text");
    /* For LIKE, and for the database's character set. */
    snapshot_copy(j->history, NAME_TABLE_PREFIX, j->draft);
    table_drop(j->draft, j->server, j->name);
    char *charset = NULL;
    database_load(j->history, j->server, j->name.schema, &charset);
    database_store(j->draft, j->server, j->name.schema, charset);
    free(charset);

    struct query query = { .sql = span_of(sql),
                           .database = span_of(j->name.schema),
                           .explicit_timestamps = -1,
                           .version = j->server->version };
    struct statement statement;
    statement_read(
        &(struct statement_input){ .sql = query.sql, .query = &query, .server = j->server },
        j->draft, &statement);
    bool defined = judge_definition(j, &statement, err);
    statement_free(&statement);
    return defined || error_hint(err, "Give one statement as SHOW CREATE TABLE prints it, with the "
                                      "columns and the character set that the table had then.");
}

static void note_mention(void *job, struct table_name name)
{
    struct job *j = job;
    if (!name.table)
        name.table = j->name.table;
    j->mentioned |= table_name_equal(j->server, j->name, name);
}

/* A mistyped name must not pass for an order. But rows may come of a table that the history lacks:
 * one that the account cannot see, that was made without being logged, or whose database is gone.
 */
static bool check_exists(struct job *j, struct error *err)
{
    struct table *t = table_load(j->history, j->server, j->name);
    enum presence presence = PRESENCE_FOUND;
    bool asked = t || !on_same_server(j) || describe_presence(j->session, j->name, &presence, err);
    table_free(t);
    if (!asked || presence != PRESENCE_MISSING)
        return asked;

    struct journal journal = { 0 };
    asked = journal_read(&journal, j->session, j->at, &j->end, err);
    for (size_t i = 0; i < journal.count; i++)
        journal_apply(journal.entries[i], j->server, NULL, note_mention, j);
    journal_clear(&journal);
    if (!asked || j->mentioned)
        return asked;
    error_set(err, "neither the schema history, the source nor its log has a table %s.%s",
              j->name.schema, j->name.table);
    return error_hint(err, "%s", name_hint);
}

static bool skip(struct job *j, struct error *err)
{
    table_store_unknown(j->draft, j->server, j->name, TABLE_SKIPPED,
                        "an operator ordered its rows to be dropped");
    return check_exists(j, err);
}

/* An order that was obeyed is gone from the history, while its removal may still be on its way to
 * the state file. The clock keeps a new order from taking its key. */
static uint64_t next_serial(struct history *h)
{
    uint64_t serial = (uint64_t)clock_wall_ms();
    size_t count;
    struct order *orders = orders_load(h, &count);
    for (size_t i = 0; i < count; i++) {
        if (serial <= orders[i].serial)
            serial = orders[i].serial + 1;
    }
    orders_free(orders, count);
    return serial;
}

static bool inherit_column_filter(const struct job *j, const struct source_context *context,
                                  struct buf *changes, struct error *err)
{
    struct table *former = table_load(j->history, j->server, j->name);
    struct table *t = table_load(j->draft, j->server, j->name);
    bool good =
        former || mysql_column_filter_inherit(context, j->session, j->name, t, changes, err);
    table_free(former);
    table_free(t);
    return good;
}

static void give_order(const struct job *j, const char *action, struct buf *text,
                       struct buf *changes)
{
    struct order *order = xmalloc(sizeof *order);
    *order = (struct order){ .serial = next_serial(j->history),
                             .action = xstrdup(action),
                             .identity = xstrdup(j->identity),
                             .place = *j->at,
                             .end = j->end,
                             .schema = xstrdup(j->name.schema),
                             .table = xstrdup(j->name.table) };
    struct buf key = { 0 };
    name_add_table_key(&key, j->server, j->name);
    order->unborn = !history_get(j->history, buf_span(&key)).data;
    buf_add_span(&order->structure, history_get(j->draft, buf_span(&key)));
    buf_free(&key);
    order_add_record(changes, order);
    orders_free(order, 1);

    struct table *t = table_load(j->draft, j->server, j->name);
    print_table(j, t, "from", text);
    table_free(t);
}

bool catalog_order(const struct source_context *context, struct session *s, const char *identity,
                   const struct log_place *at, const struct schema_request *request,
                   struct buf *text, struct buf *changes, struct error *err)
{
    static const char *const actions[] = {
        [SCHEMA_REREAD] = "reread", [SCHEMA_DEFINE] = "define", [SCHEMA_SKIP] = "skip"
    };
    struct job j = { .session = s,
                     .server = session_server(s),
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

    if (!logs_end(s, &j.end, err))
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
