#include "source/mysql/catalog/column_filter.h"

#include <stdlib.h>

#include "base/kvline.h"
#include "base/text.h"
#include "protocol/alloc.h"
#include "schema/column_filter_validate.h"
#include "schema/column_filter_ddl.h"
#include "source/mysql/catalog/information_schema.h"
#include "source/mysql/catalog/ddl_range.h"
#include "source/mysql/catalog/load.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/temporary.h"
#include "source/mysql/locate.h"

static void report_clauses(struct column_ddl ddl, const struct parsed *p)
{
    struct column_change *changes = xcalloc(p->clause_count + 1, sizeof *changes);
    size_t count = 0;
    ddl.conditional = false;
    for (size_t i = 0; i < p->clause_count; i++) {
        const struct clause *c = &p->clauses[i];
        if (c->kind > CLAUSE_DROP_COLUMN)
            continue;
        changes[count++] =
            (struct column_change){ c->kind == CLAUSE_ADD_COLUMN ? NULL : c->name,
                                    c->kind == CLAUSE_DROP_COLUMN ? NULL : c->new_name };
        ddl.conditional |= c->conditional;
    }
    column_ddl_alter(ddl, p->tables[0], changes, count);
    free(changes);
}

static void report_alter(struct column_ddl ddl, const struct parsed *p)
{
    const struct table_name *tables = p->tables;
    if (!ddl.backward)
        report_clauses(ddl, p);
    if (p->second == SECOND_NEW_NAME) {
        column_ddl_rename(ddl, tables[0], tables[1], false);
    } else if (p->second == SECOND_FROM_PARTITION) {
        column_ddl_create_like(ddl, tables[0], tables[1]);
    } else if (p->second == SECOND_EXCHANGED) {
        column_ddl_move_rows(ddl, tables[0], tables[1]);
        column_ddl_move_rows(ddl, tables[1], tables[0]);
    } else if (p->second == SECOND_TO_PARTITION) {
        column_ddl_move_rows(ddl, tables[1], tables[0]);
        column_ddl_drop(ddl, tables[1]);
    }
    if (ddl.backward)
        report_clauses(ddl, p);
}

static void report_create(struct column_ddl ddl, const struct parsed *p)
{
    if (p->table_count > 1) {
        column_ddl_create_like(ddl, p->tables[1], p->tables[0]);
        return;
    }
    const char **columns = xcalloc(p->clause_count + 1, sizeof *columns);
    struct column_filter_table table = { p->tables[0], columns, 0 };
    for (size_t i = 0; i < p->clause_count; i++) {
        if (p->clauses[i].kind == CLAUSE_ADD_COLUMN)
            columns[table.count++] = p->clauses[i].new_name;
    }
    column_ddl_create(ddl, &table);
    free(columns);
}

static bool is_renamed_again(const struct parsed *p, size_t index)
{
    for (size_t i = index + 1; i < p->table_count; i += 2) {
        if (strcmp(p->tables[i].schema, p->tables[index].schema) == 0 &&
            strcmp(p->tables[i].table, p->tables[index].table) == 0)
            return true;
    }
    return false;
}

static void report_renames(struct column_ddl ddl, const struct parsed *p)
{
    size_t pairs = p->table_count / 2;
    for (size_t n = 0; n < pairs; n++) {
        size_t to = 2 * (ddl.backward ? pairs - 1 - n : n) + 1;
        column_ddl_rename(ddl, p->tables[to - 1], p->tables[to], is_renamed_again(p, to));
    }
}

static void report_statement(const struct statement_input *in, struct history *h, bool backward)
{
    struct parsed p;
    parsed_read(&p, in);
    if (!backward)
        temporary_resolve(&p, h);
    struct column_ddl ddl = { h, backward, p.conditional };
    enum verb verb = p.temporary ? VERB_NONE : p.verb;
    if (verb == VERB_CREATE && p.table_count > 0)
        report_create(ddl, &p);
    else if (verb == VERB_ALTER && p.table_count > 0)
        report_alter(ddl, &p);
    else if (verb == VERB_RENAME)
        report_renames(ddl, &p);
    else if (verb == VERB_DROP_DATABASE || (verb == VERB_CREATE_DATABASE && p.replaces))
        column_ddl_drop(ddl, (struct table_name){ p.database, NULL });
    for (size_t i = 0; verb == VERB_DROP && i < p.table_count; i++)
        column_ddl_drop(ddl, p.tables[i]);
    parsed_free(&p);
}

void mysql_column_filter_follow(const struct statement_input *in, struct history *h)
{
    if (column_filter_active(h))
        report_statement(in, h, false);
}

/* The caller frees the list of columns, whose names stay t's. */
static struct column_filter_table list_columns(struct table_name name, const struct table *t)
{
    const char **columns = xcalloc(t->column_count + 2, sizeof *columns);
    size_t count = 0;
    for (size_t i = 0; t->state == TABLE_KNOWN && i < t->column_count; i++) {
        if (!t->columns[i].hidden)
            columns[count++] = t->columns[i].name;
    }
    if (count > 0 && !table_has_key(t)) { /* the log's rows may have one of these too */
        columns[count++] = ALIYUN_ROW_ID;
        columns[count++] = POLARDB_ROW_ID;
    }
    return (struct column_filter_table){ name, columns, count };
}

bool mysql_column_filter_check(struct history *h, struct table_name name, const struct table *t,
                               struct error *err)
{
    if (!column_filter_active(h))
        return true;
    struct column_filter_table table = list_columns(name, t);
    bool good = column_check_table(h, &table, err);
    free((void *)table.columns);
    return good;
}

struct known_tables {
    struct history *history;
    const struct server *server;
    struct buf names; /* a list of each schema and table */
};

static bool add_name(void *names, struct table_name name)
{
    name_list_add(names, name.schema);
    name_list_add(names, name.table);
    return true;
}

static void visit_tables(const void *known_tables, column_check_visit *visit, void *arg)
{
    const struct known_tables *k = known_tables;
    struct cursor names = cursor_over(buf_span(&k->names));
    for (struct table_name name;
         name_list_next(&names, &name.schema) && name_list_next(&names, &name.table);) {
        struct table *t = table_load(k->history, k->server, name);
        if (!t)
            continue;
        struct column_filter_table table = list_columns(name, t);
        visit(arg, &table);
        free((void *)table.columns);
        table_free(t);
    }
}

/* The names are listed first, since the history must not change while it is walked. */
static bool check_records(const struct source_context *context, const struct server *server,
                          struct history *records, struct error *err)
{
    struct known_tables k = { .history = context->history, .server = server };
    if (column_filter_active(records))
        table_each(k.history, server, NULL, add_name, &k.names);
    bool good = column_check_tables(records, &context->settings->filter, context->filter,
                                    (struct column_check_catalog){ visit_tables, &k }, err);
    buf_free(&k.names);
    return good;
}

static bool check_tables(const struct source_context *context, const struct server *server,
                         struct error *err)
{
    return check_records(context, server, context->history, err);
}

static bool add_existing(void *existing, struct table_name name, struct error *err)
{
    (void)err;
    column_check_add_name(existing, name);
    return true;
}

/* A stop before the first transaction has undone what the start recorded, so that is done again. */
bool mysql_column_filter_inherit(const struct source_context *context, struct session *s,
                                 struct table_name name, const struct table *t, struct buf *changes,
                                 struct error *err)
{
    if (!column_filter_is_set(&context->settings->filter))
        return true;
    struct history *copy = history_new();
    snapshot_copy(context->history, COLUMN_FILTER_PREFIX, copy);
    column_filter_configure(copy, &context->settings->filter);
    check_records(context, session_server(s), copy, &(struct error){ 0 });

    struct map existing = { 0 };
    struct column_filter_table table = list_columns(name, t);
    bool listed = describe_names(s, add_existing, &existing, err);
    if (listed)
        column_check_inherit(copy, &table, &existing, changes);
    free((void *)table.columns);
    history_free(copy);
    map_clear(&existing, NULL);
    return listed;
}

/* Reports the statements of one file that lie at `from` or later; all, if `from` has no file. */
static bool report_file(struct session *s, const struct log_place *end,
                        const struct log_place *from, struct column_ddl ddl, struct error *err)
{
    struct log_place start = *end;
    start.offset = LOG_FIRST_OFFSET;
    struct journal j = { 0 };
    bool read = journal_read(
        &j, s, from->file[0] && log_place_compare(from, &start) > 0 ? from : &start, end, err);
    for (size_t n = 0; read && n < j.count; n++) {
        struct statement_input in =
            journal_input(j.entries[ddl.backward ? j.count - 1 - n : n], session_server(s));
        report_statement(&in, ddl.history, ddl.backward);
    }
    journal_clear(&j);
    return read;
}

/* Takes the records from `from` to the log's end and, unless `to` is NULL, back to there. It reads
 * a file at a time, to bound the memory. */
static bool move_records(struct session *s, struct history *h, const struct log_place *from,
                         const struct log_place *to, struct error *err)
{
    size_t count;
    struct log_place *ends = logs_list(s, &count, err);
    bool read = ends;
    for (size_t i = 0; read && i < count; i++)
        read = report_file(s, &ends[i], from, (struct column_ddl){ .history = h }, err);
    while (read && to && count-- > 0)
        read = report_file(s, &ends[count], to,
                           (struct column_ddl){ .history = h, .backward = true }, err);
    free(ends);
    return read || error_prefix(err, "cannot read the DDL for the field filters");
}

/* Finds where in this server's log the position lies, and leaves *place alone if it cannot tell.
 * For a position that has been purged, that is the start of the oldest file. */
static bool find_place(struct session *s, const struct position *at, struct log_place *place,
                       struct error *err)
{
    const struct server *server = session_server(s);
    struct position found = { 0 };
    struct error why;
    uint32_t born = 0;
    bool good;
    if (strcmp(at->server, server->identity) == 0 && at->place.file[0]) {
        good = locate_listed(s, &at->place, &why) && locate_birth(s, at->place.file, &born, &why);
        found.place = born == at->born ? at->place : (struct log_place){ 0 };
    } else if (at->gtids && server->has_gtids && gtids_are_mariadb(at->gtids) == server->mariadb) {
        char *set = text_copy(gtids_text(position_read_set(at)));
        good = locate_gtids(s, set, &found, &why);
        free(set);
    } else {
        return true;
    }
    if (good || locate_found_gap(&why))
        *place = good ? found.place : (struct log_place){ 0 };
    position_clear(&found);
    if (good || !why.transient)
        return true;
    *err = why;
    return false;
}

/* The same for the position at which the records stand. */
static bool find_records(struct session *s, struct history *h, const char *stored,
                         struct log_place *place, struct error *err)
{
    char *cursor = column_filter_cursor(h);
    struct position at = { 0 };
    struct error ignored; /* the cursor may be that of another kind of source */
    bool good = !(cursor || stored) || !position_parse(&at, cursor ? cursor : stored, &ignored) ||
                find_place(s, &at, place, err);
    position_clear(&at);
    free(cursor);
    return good;
}

bool mysql_column_filter_move(const struct source_context *context, struct session *s,
                              const char *stored, const struct position *at, struct error *err)
{
    struct history *h = context->history;
    struct log_place from = at->place;
    column_filter_configure(h, &context->settings->filter);
    if (column_filter_active(h) &&
        !(find_records(s, h, stored, &from, err) && move_records(s, h, &from, &at->place, err)))
        return false;
    column_filter_start(h);
    return true;
}

bool mysql_column_filter_start(const struct source_context *context, struct session *s,
                               const struct position *at, struct error *err)
{
    struct history *h = context->history;
    struct log_place place = at->place;
    struct error first;
    if (!column_filter_configure(h, &context->settings->filter) &&
        check_tables(context, session_server(s), &first))
        return true;
    if ((!place.file[0] && !find_place(s, at, &place, err)) ||
        (place.file[0] && !move_records(s, h, &place, &place, err)))
        return false;
    column_filter_start(h);
    return check_tables(context, session_server(s), err);
}

/* Before the first start, a start position is taken to lie at the start of the oldest file. */
static bool update_records(const struct source_context *context, struct session *s,
                           struct error *err)
{
    const struct endpoint *e = session_route(s)->endpoint;
    struct history *h = context->history;
    char *cursor = column_filter_cursor(h);
    bool reads_log = cursor || e->journal_name || e->gtid || e->timestamp_ms;
    struct log_place from = { 0 };
    bool good = !cursor || (logs_end(s, &from, err) && find_records(s, h, NULL, &from, err));
    free(cursor);
    column_filter_configure(h, &context->settings->filter);
    if (!good || (reads_log && !move_records(s, h, &from, NULL, err)) || !describe_all(s, h, err))
        return false;
    column_filter_start(h);
    return check_tables(context, session_server(s), err);
}

bool mysql_column_filter_update(const struct source_context *context, struct error *err)
{
    const struct instance_settings *settings = context->settings;
    char *cursor = column_filter_cursor(context->history);
    uint64_t standby = 0;
    bool on_standby = cursor && settings->standby.host &&
                      words_get_number(cursor, "standby", &standby) && standby;
    free(cursor);
    struct session *s = session_open(
        &(struct route){ .settings = settings,
                         .endpoint = on_standby ? &settings->standby : &settings->master,
                         .stop = context->stop },
        err);
    if (!s)
        return false;
    bool good = update_records(context, s, err);
    session_close(s);
    return good;
}
