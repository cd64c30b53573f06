/* What the documented grants show differs between the servers:
 *
 * - MariaDB hides the actions of foreign keys from information_schema, so on all servers they are
 *   parsed from SHOW CREATE TABLE.
 * - No server shows a trigger without the privilege TRIGGER, which would let the account write.
 *   MariaDB still counts the tables whose triggers a session has loaded, in Feature_trigger.
 *
 * DDL may run meanwhile. The tables that it names are read again, until a round meets no DDL. */
#include "source/mysql/catalog/dependencies.h"

#include <mysqld_error.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/number.h"
#include "protocol/alloc.h"
#include "source/mysql/catalog/ddl_range.h"
#include "source/mysql/catalog/information_schema.h"
#include "source/mysql/catalog/load.h"
#include "source/mysql/ddl/dependencies.h"
#include "source/mysql/ddl/foreign_keys.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/stored_objects.h"

#define READ_KEY span_of("dependencies/read")
#define SEARCHED_KEY span_of("dependencies/searched")

enum {
    MAX_ROUNDS = 10,
    MAX_SEARCHED_BYTES = 1 << 30,
};

static const char all_tables[] = MYSQL_IS_STORED_SCHEMA("TABLE_SCHEMA");

/* Appends each cell to a list of names. */
static bool add_cells(void *list, const struct span *cells, size_t count, struct error *err)
{
    (void)err;
    for (size_t i = 0; i < count; i++)
        name_list_add(list, cells[i].data ? (const char *)cells[i].data : "");
    return true;
}

/* Runs a query, and appends all cells of its result to a name list (schema/table_name.h). */
PRINTF_LIKE(4)
static bool fetch_cells(struct mysql_session *s, struct buf *list, struct error *err,
                        const char *format, ...)
{
    char *sql;
    va_list args;
    va_start(args, format);
    int size = vasprintf(&sql, format, args);
    va_end(args);
    bool fetched = mysql_session_query(s, xcheck(size < 0 ? NULL : sql), add_cells, list, err);
    free(sql);
    return fetched;
}

static void add_declared_keys(const struct mysql_server_info *server, struct table_name name,
                              const char *sql, struct history *h)
{
    struct binlog_query query = { .sql = span_of(sql), .database = span_of(name.schema) };
    struct mysql_statement_input in = { .sql = query.sql, .query = &query, .server = server };
    struct mysql_ddl p;
    struct buf name_buf = { 0 };
    mysql_ddl_parse(&p, &in);
    mysql_foreign_keys_apply(&p, h, mysql_name_fold(&name_buf, server, name));
    mysql_ddl_free(&p);
    buf_free(&name_buf);
}

/* Adds one table's foreign keys to h. It is no error if the server refuses because the table has
 * gone meanwhile, or because the account may not see all of it. */
static bool read_table_keys(struct mysql_session *s, struct table_name name, struct history *h,
                            struct error *err)
{
    struct buf quoted = { 0 }, cells = { 0 };
    const char *shown, *sql;
    mysql_describe_add_name(&quoted, name);
    bool read = fetch_cells(s, &cells, err, "SHOW CREATE TABLE %s", buf_text(&quoted));
    if (!read)
        read = mysql_describe_was_refused(s) && mysql_session_errno(s) != ER_LOCK_WAIT_TIMEOUT;
    struct input c = input_over(buf_span(&cells));
    if (name_list_next(&c, &shown) && name_list_next(&c, &sql))
        add_declared_keys(mysql_session_server(s), name, sql, h);
    buf_free(&quoted);
    buf_free(&cells);
    return read;
}

bool mysql_catalog_read_foreign_keys(struct mysql_session *s, const char *condition,
                                     struct history *h, struct error *err)
{
    struct buf children = { 0 };
    struct table_name name;
    bool read =
        fetch_cells(s, &children, err,
                    "SELECT DISTINCT CAST(TABLE_SCHEMA AS BINARY), CAST(TABLE_NAME AS BINARY)"
                    " FROM information_schema.KEY_COLUMN_USAGE"
                    " WHERE REFERENCED_TABLE_NAME IS NOT NULL AND %s",
                    condition);
    for (struct input c = input_over(buf_span(&children)); read && name_list_next_table(&c, &name);)
        read = read_table_keys(s, name, h, err);
    buf_free(&children);
    return read;
}

static uint64_t parse_sql_mode(const char *names)
{
    return (strstr(names, "ANSI_QUOTES") ? MYSQL_MODE_ANSI_QUOTES : 0U) |
           (strstr(names, "NO_BACKSLASH_ESCAPES") ? MYSQL_MODE_NO_BACKSLASH_ESCAPES : 0U);
}

/* An account that sees one trigger of a table sees them all. */
static bool read_visible_triggers(struct mysql_session *s, struct history *h, struct error *err)
{
    struct buf cells = { 0 }, name_buf = { 0 };
    struct table_name name;
    struct mysql_stored_program trigger;
    const char *event, *mode, *body;
    bool read = fetch_cells(s, &cells, err,
                            "SELECT EVENT_OBJECT_SCHEMA, EVENT_OBJECT_TABLE, TRIGGER_NAME,"
                            " EVENT_MANIPULATION, SQL_MODE, ACTION_STATEMENT"
                            " FROM information_schema.TRIGGERS");
    for (struct input c = input_over(buf_span(&cells));
         name_list_next_table(&c, &name) && name_list_next(&c, &trigger.name) &&
         name_list_next(&c, &event) && name_list_next(&c, &mode) && name_list_next(&c, &body);) {
        trigger.event = strcmp(event, "INSERT") == 0   ? EVENT_INSERT
                        : strcmp(event, "UPDATE") == 0 ? EVENT_UPDATE
                        : strcmp(event, "DELETE") == 0 ? EVENT_DELETE
                                                       : EVENT_NONE;
        trigger.sql_mode = parse_sql_mode(mode);
        trigger.body = span_of(body);
        name = mysql_name_fold(&name_buf, mysql_session_server(s), name);
        mysql_triggers_add(h, name, &trigger);
        mysql_triggers_set_complete(h, name);
    }
    buf_free(&cells);
    buf_free(&name_buf);
    return read;
}

/* Sets *count to MariaDB's Feature_trigger: for how many tables the session has loaded triggers. */
static bool get_feature_trigger(struct mysql_session *s, uint64_t *count, struct error *err)
{
    struct buf cells = { 0 };
    struct table_name row = { "", "" };
    bool read = fetch_cells(s, &cells, err, "SHOW SESSION STATUS LIKE 'Feature_trigger'");
    struct input c = input_over(buf_span(&cells));
    if (read && !(name_list_next_table(&c, &row) && number_parse(span_of(row.table), count)))
        read = error_retry(err, "the source has no status variable Feature_trigger");
    buf_free(&cells);
    return read;
}

/* Counts the tables with triggers, among those with that name, or in the schema if name.table is
 * NULL. Querying information_schema.TRIGGERS loads the triggers even if it shows none. */
static bool count_tables_with_triggers(struct mysql_session *s, struct table_name name,
                                       uint64_t *count, struct error *err)
{
    struct buf sql = { 0 };
    uint64_t before = 0;
    buf_add_text(&sql, "SELECT 1 FROM information_schema.TRIGGERS WHERE EVENT_OBJECT_SCHEMA = ");
    mysql_add_string(&sql, name.schema);
    if (name.table) {
        buf_add_text(&sql, " AND EVENT_OBJECT_TABLE = ");
        mysql_add_string(&sql, name.table);
    }
    bool counted = get_feature_trigger(s, &before, err) &&
                   mysql_session_query(s, buf_text(&sql), NULL, NULL, err) &&
                   get_feature_trigger(s, count, err);
    *count -= before;
    buf_free(&sql);
    return counted;
}

/* For MariaDB: gives each table whose triggers the account cannot see a trigger without a body. */
static bool find_hidden_triggers(struct mysql_session *s, struct history *h, struct error *err)
{
    struct buf tables = { 0 }, name_buf = { 0 };
    struct table_name name;
    const char *schema = "";
    uint64_t left = 0; /* the schema's tables with triggers that are yet to be found */
    bool read = fetch_cells(s, &tables, err,
                            "SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES"
                            " WHERE TABLE_TYPE <> 'VIEW' AND %s"
                            " ORDER BY CAST(TABLE_SCHEMA AS BINARY)",
                            all_tables);
    for (struct input c = input_over(buf_span(&tables)); read && name_list_next_table(&c, &name);) {
        uint64_t count = 0;
        if (strcmp(schema, name.schema) != 0)
            read =
                count_tables_with_triggers(s, (struct table_name){ name.schema, NULL }, &left, err);
        schema = name.schema;
        if (read && left > 0)
            read = count_tables_with_triggers(s, name, &count, err);
        left -= count > 0;
        name = mysql_name_fold(&name_buf, mysql_session_server(s), name);
        if (count > 0 && !mysql_triggers_are_complete(h, name))
            mysql_triggers_add(h, name,
                               &(struct mysql_stored_program){ .name = "", .body = span_of("") });
    }
    buf_free(&tables);
    buf_free(&name_buf);
    return read;
}

/* Whether the account is known to have the privilege TRIGGER on every table. */
static bool sees_all_triggers(struct mysql_session *s)
{
    struct buf lines = { 0 };
    struct error refusal; /* a proxy may refuse SHOW GRANTS */
    const char *line;
    bool sees = false, revoked = !fetch_cells(s, &lines, &refusal, "SHOW GRANTS");
    for (struct input c = input_over(buf_span(&lines)); name_list_next(&c, &line);) {
        const char *on = strstr(line, " ON *.* "), *trigger = strstr(line, " TRIGGER");
        sees |= on && ((trigger && trigger < on) || strstr(line, "GRANT ALL ") == line);
        revoked |= strstr(line, "REVOKE ") == line;
    }
    buf_free(&lines);
    return sees && !revoked;
}

static bool read_functions(struct mysql_session *s, struct history *h, struct error *err)
{
    struct buf cells = { 0 }, name_buf = { 0 };
    struct table_name name;
    const char *mode, *body;
    bool read = fetch_cells(s, &cells, err,
                            "SELECT ROUTINE_SCHEMA, ROUTINE_NAME, SQL_MODE, ROUTINE_DEFINITION"
                            " FROM information_schema.ROUTINES"
                            " WHERE ROUTINE_TYPE = 'FUNCTION' AND ROUTINE_SCHEMA <> 'sys'");
    for (struct input c = input_over(buf_span(&cells));
         name_list_next_table(&c, &name) && name_list_next(&c, &mode) && name_list_next(&c, &body);)
        mysql_function_add(h, mysql_session_server(s),
                           mysql_name_fold(&name_buf, mysql_session_server(s), name).schema,
                           &(struct mysql_stored_program){ name.table, EVENT_NONE,
                                                           parse_sql_mode(mode), span_of(body) });
    buf_free(&cells);
    buf_free(&name_buf);
    return read;
}

static bool read_views(struct mysql_session *s, struct history *h, struct error *err)
{
    struct buf cells = { 0 }, name_buf = { 0 };
    struct table_name name;
    bool read = fetch_cells(s, &cells, err,
                            "SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES"
                            " WHERE TABLE_TYPE = 'VIEW' AND %s",
                            all_tables);
    for (struct input c = input_over(buf_span(&cells)); name_list_next_table(&c, &name);)
        mysql_view_add(h, mysql_name_fold(&name_buf, mysql_session_server(s), name));
    buf_free(&cells);
    buf_free(&name_buf);
    return read;
}

static bool read_stored_objects(struct mysql_session *s, struct history *h, struct error *err)
{
    bool mariadb = mysql_session_server(s)->mariadb, sees_all = sees_all_triggers(s);
    mysql_triggers_clear(h);
    if (!read_visible_triggers(s, h, err))
        return false;
    if (mariadb && !sees_all && !find_hidden_triggers(s, h, err))
        return false;
    if (mariadb || sees_all)
        mysql_triggers_set_complete(h, (struct table_name){ 0 });
    return read_functions(s, h, err) && read_views(s, h, err);
}

/* What DDL may have changed while the catalog was read. */
struct outdated {
    struct map tables; /* whose foreign keys may have changed: SCHEMA NUL TABLE */
    bool stored_objects;
};

static void add_outdated(const struct mysql_ddl_range_entry *e,
                         const struct mysql_server_info *server, const struct history *h,
                         struct outdated *o)
{
    struct mysql_statement_input in = mysql_ddl_range_input(e, server);
    struct mysql_ddl p;
    struct buf name_buf = { 0 };
    mysql_ddl_parse(&p, &in);
    bool renames = p.verb == MYSQL_DDL_RENAME || p.second == MYSQL_SECOND_TABLE_NEW_NAME;
    bool on_keys = renames || p.foreign_key_count > 0 || p.dropped_constraints.size > 0;
    o->stored_objects |= renames || mysql_stored_objects_changed_by(&p);
    for (size_t i = 0; i < p.table_count; i++) {
        struct table_name name = mysql_name_fold(&name_buf, server, p.tables[i]);
        struct buf keys = mysql_foreign_keys_load(h, name);
        struct mysql_foreign_key key = { .child = name };
        struct input c = input_over(buf_span(&keys));
        for (bool more = on_keys || keys.size > 0; more; more = mysql_foreign_keys_next(&c, &key)) {
            struct buf child = mysql_name_record_key("", key.child);
            map_put(&o->tables, buf_span(&child), o);
            buf_free(&child);
        }
        buf_free(&keys);
    }
    buf_free(&name_buf);
    mysql_ddl_free(&p);
}

/* Moves *now to the binlog's end, and reads again what the DDL up to there may have changed. *any
 * says whether there was such DDL. */
static bool read_outdated(struct mysql_session *s, struct binlog_pos *now, struct history *h,
                          bool *any, struct error *err)
{
    struct binlog_pos from = *now;
    struct mysql_ddl_range range = { 0 };
    struct outdated o = { 0 };
    bool read = binlog_end(s, now, err) && mysql_ddl_range_read(&range, s, &from, now, err);
    for (size_t i = 0; i < range.count; i++)
        add_outdated(range.entries[i], mysql_session_server(s), h, &o);
    *any = o.stored_objects || o.tables.count > 0;
    for (struct map_walk w = { 0 }; read && map_next(&o.tables, &w);) {
        struct table_name name = table_name_in_key(w.key);
        mysql_foreign_keys_drop(h, name);
        read = read_table_keys(s, name, h, err);
    }
    map_clear(&o.tables, NULL);
    mysql_ddl_range_clear(&range);
    if (read && o.stored_objects)
        read = read_stored_objects(s, h, err);
    return read;
}

static void undo_range(const struct mysql_ddl_range *range, const struct mysql_server_info *server,
                       struct history *h)
{
    for (size_t i = range->count; i-- > 0;) {
        struct mysql_statement_input in = mysql_ddl_range_input(range->entries[i], server);
        mysql_dependencies_undo(&in, h);
    }
}

struct merge_search {
    const struct history *h;
    const struct mysql_server_info *server;
    bool found;
};

static bool find_merge_table(void *search, struct table_name name)
{
    struct merge_search *m = search;
    struct mysql_table *t = mysql_table_load(m->h, m->server, name);
    m->found = t && mysql_engine_is_merge(t->engine);
    mysql_table_free(t);
    return !m->found;
}

static bool has_merge_table(struct history *h, const struct mysql_server_info *server)
{
    struct merge_search search = { h, server, false };
    mysql_table_each(h, server, NULL, find_merge_table, &search);
    return search.found;
}

bool mysql_dependencies_read(const struct mysql_conn_params *conn_params,
                             const struct binlog_pos *at, struct history *h, struct error *err)
{
    struct binlog_pos now;
    mysql_foreign_keys_clear(h);
    struct mysql_session *s = mysql_catalog_connect(conn_params, err);
    if (!s)
        return false;
    bool outdated = true;
    bool read = binlog_end(s, &now, err) &&
                mysql_catalog_read_foreign_keys(s, all_tables, h, err) &&
                read_stored_objects(s, h, err);
    for (int round = 0; read && outdated && round < MAX_ROUNDS; round++)
        read = read_outdated(s, &now, h, &outdated, err);
    read = read && mysql_ddl_range_each_file_back(s, at, &now, undo_range, h, err);
    if (read) {
        if (has_merge_table(h, mysql_session_server(s)))
            mysql_dependencies_record_merge_table(h);
        history_put(h, READ_KEY, span_of("1"));
    }
    mysql_session_close(s);
    return read;
}

bool mysql_dependencies_were_read(const struct history *h)
{
    return history_get(h, READ_KEY).data != NULL;
}

bool mysql_dependencies_were_searched(const struct history *h)
{
    return history_get(h, SEARCHED_KEY).data != NULL;
}

void mysql_dependencies_reset_search(struct history *h)
{
    history_drop(h, SEARCHED_KEY);
}

static void ignore_name(void *arg, struct table_name name)
{
    (void)arg, (void)name;
}

struct dependency_copy {
    const struct history *from;
    struct history *to;
};

static bool copy_dependencies(void *dependency_copy, struct table_name name)
{
    const struct dependency_copy *a = dependency_copy;
    if (!mysql_triggers_are_complete(a->from, name)) /* no CREATE TABLE in the binlog */
        return true;
    mysql_triggers_copy(a->from, a->to, name);
    if (mysql_dependencies_were_lost(a->to, name))
        mysql_foreign_keys_import(a->to, a->from, name, true);
    return true;
}

bool mysql_dependencies_search_binlog(struct mysql_session *s, const struct binlog_pos *at,
                                      struct history *h, struct error *err)
{
    size_t count;
    struct binlog_pos *ends = binlog_list_files(s, &count, err);
    if (!ends)
        return false;
    while (count > 0 && strcmp(ends[count - 1].file, at->file) != 0)
        count--;
    size_t first = count > 0 ? count - 1 : 0;
    for (uint64_t bytes = at->offset;
         first > 0 && bytes + ends[first - 1].offset <= MAX_SEARCHED_BYTES;)
        bytes += ends[--first].offset;

    struct history *replayed = history_new();
    bool read = true;
    for (size_t file = first; read && file < count; file++) {
        struct binlog_pos file_start = ends[file];
        struct mysql_ddl_range range = { 0 };
        file_start.offset = BINLOG_FIRST_OFFSET;
        read =
            mysql_ddl_range_read(&range, s, &file_start, file + 1 < count ? &ends[file] : at, err);
        for (size_t i = 0; i < range.count; i++)
            mysql_ddl_range_apply(range.entries[i], mysql_session_server(s), replayed, ignore_name,
                                  NULL);
        mysql_ddl_range_clear(&range);
    }
    if (read) {
        mysql_table_each(replayed, mysql_session_server(s), NULL, copy_dependencies,
                         &(struct dependency_copy){ replayed, h });
        mysql_dependencies_clear_lost(h);
        history_put(h, SEARCHED_KEY, span_of("1"));
    }
    history_free(replayed);
    free(ends);
    return read;
}
