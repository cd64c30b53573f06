/* Four queries cover any number of tables: the names, TABLES, STATISTICS and COLUMNS. Their rows
 * come in no promised order, and asking for one would make the server sort them on disk. So each
 * table's rows are packed into a buffer, which takes far less memory than a struct mysql_table.
 * They are grouped here by the bytes of their names: the server's own comparison may ignore case
 * and accents.
 *
 * A table that the server cannot open, or that DDL hides briefly, is left out of a result with a
 * mere warning. The results are therefore checked against each other. */
#include "source/mysql/catalog/information_schema.h"

#include <errmsg.h>
#include <mysqld_error.h>
#include <stdlib.h>

#include "base/map.h"
#include "base/number.h"
#include "base/utf8.h"
#include "protocol/alloc.h"
#include "source/mysql/catalog/enum_labels.h"
#include "source/mysql/ddl/database.h"

#define PARTIAL_KEY span_of("catalog/partial")
#define COLUMN_GRANTS_KEY span_of("catalog/column-grants")

/* A packed row is its kind and the cells that are listed below, each with a zero byte after it.
 * NULL is empty. ROW_PART is one column of an index. */
enum row_kind {
    ROW_NAME,
    ROW_TABLE,
    ROW_PART,
    ROW_COLUMN,
};
enum {
    TABLE_TYPE,
    TABLE_ENGINE,
    TABLE_COLLATION,
    TABLE_CELLS
};
enum {
    PART_INDEX,
    PART_NON_UNIQUE,
    PART_COLUMN,
    PART_PREFIX,
    PART_CELLS
};
enum {
    COLUMN_POSITION,
    COLUMN_NAME,
    COLUMN_TYPE,
    COLUMN_CHARSET,
    COLUMN_FLAGS, /* letters: see columns_sql */
    COLUMN_CELLS
};

enum {
    NAME_CELLS = 2, /* the schema and the table, which start each row from the server */
    MAX_CELLS = COLUMN_CELLS,
    MAX_TABLES_OPENED = 2000, /* see find_hashes */
};

static const size_t cell_count[] = { 0, TABLE_CELLS, PART_CELLS, COLUMN_CELLS };

static const char names_sql[] = " FROM information_schema.TABLES";
static const char tables_sql[] = ", TABLE_TYPE, ENGINE, TABLE_COLLATION"
                                 " FROM information_schema.TABLES";
static const char parts_sql[] = ", INDEX_NAME, NON_UNIQUE, COLUMN_NAME, SUB_PART"
                                " FROM information_schema.STATISTICS";
static const char columns_sql[] =
    ", ORDINAL_POSITION, COLUMN_NAME, COLUMN_TYPE, CHARACTER_SET_NAME, CONCAT("
    "IF(IS_NULLABLE = 'YES', 'n', ''), IF(COLUMN_KEY <> '', 'k', ''),"
    " IF(EXTRA LIKE '%INVISIBLE%', 'i', ''),"
    " IF(EXTRA LIKE '%STORED GENERATED%' OR EXTRA LIKE '%VIRTUAL GENERATED%',"
    " CASE GENERATION_EXPRESSION WHEN 'ROW START' THEN 's' WHEN 'ROW END' THEN 'e' ELSE 'g' END,"
    " '')) FROM information_schema.COLUMNS";

struct packed_tables {
    struct map rows; /* SCHEMA NUL TABLE -> struct buf */
    enum row_kind kind;
    struct buf key;
};

static void free_packed(void *packed)
{
    buf_free(packed);
    free(packed);
}

static bool add_row(void *packed_tables, const struct span *cells, size_t count, struct error *err)
{
    struct packed_tables *d = packed_tables;
    if (count != NAME_CELLS + cell_count[d->kind])
        return error_retry(err, "information_schema gave a row of %zu cells", count);
    d->key.size = 0;
    buf_add_span(&d->key, cells[0]);
    buf_add_byte(&d->key, 0);
    buf_add_span(&d->key, cells[1]);
    struct buf *packed = map_get(&d->rows, buf_span(&d->key));
    if (!packed) {
        packed = xcalloc(1, sizeof *packed);
        map_put(&d->rows, buf_span(&d->key), packed);
    }
    buf_add_byte(packed, (uint8_t)d->kind);
    for (size_t i = NAME_CELLS; i < count; i++) {
        /* MySQL 5.7 prints the labels of a binary ENUM as they are, but for a zero byte. */
        utf8_add_repaired(packed, span_of((const char *)cells[i].data));
        buf_add_byte(packed, 0);
    }
    return true;
}

static bool fetch_rows(struct mysql_session *s, struct packed_tables *d, const char *condition,
                       struct error *err)
{
    static const char *const queries[] = { names_sql, tables_sql, parts_sql, columns_sql };
    bool fetched = true;
    for (d->kind = ROW_NAME; fetched && d->kind <= ROW_COLUMN; d->kind++) {
        char *sql =
            xasprintf("SELECT TABLE_SCHEMA, TABLE_NAME%s WHERE %s", queries[d->kind], condition);
        fetched = mysql_session_query(s, sql, add_row, d, err);
        free(sql);
    }
    buf_free(&d->key);
    return fetched;
}

struct describe_row {
    enum row_kind kind;
    const char *cells[MAX_CELLS];
};

/* Unpacks the row at the offset *at, and advances *at. Returns false at the end. */
static bool next_row(const struct buf *packed, size_t *at, struct describe_row *row)
{
    if (*at == packed->size)
        return false;
    row->kind = packed->data[(*at)++];
    for (size_t i = 0; i < MAX_CELLS; i++) {
        bool present = i < cell_count[row->kind];
        row->cells[i] = present ? (const char *)packed->data + *at : "";
        *at += present ? strlen(row->cells[i]) + 1 : 0;
    }
    return true;
}

static char *copy_or_null(const char *cell)
{
    return *cell ? xstrdup(cell) : NULL;
}

static void set_table_options(struct mysql_table *t, const char *const *cells)
{
    const char *collation = cells[TABLE_COLLATION];
    free(t->engine);
    free(t->charset);
    t->engine = copy_or_null(cells[TABLE_ENGINE]);
    t->charset = *collation ? xstrndup(collation, strcspn(collation, "_")) : NULL;
    t->versioned = strcmp(cells[TABLE_TYPE], "SYSTEM VERSIONED") == 0;
}

static void add_index_part(struct mysql_table *t, const char *const *cells)
{
    struct index *index = mysql_table_index(t, cells[PART_INDEX]);
    if (!index)
        index = table_add_index(&t->def, cells[PART_INDEX]);
    index->unique = number_or_zero(span_of(cells[PART_NON_UNIQUE])) == 0;
    if (*cells[PART_COLUMN]) /* else it is an expression */
        index_add_part(index, cells[PART_COLUMN])->prefix =
            (unsigned)number_or_zero(span_of(cells[PART_PREFIX]));
}

static void add_column(struct mysql_table *t, const char *const *cells)
{
    const char *flags = cells[COLUMN_FLAGS];
    struct column *column =
        mysql_table_add_column(t, cells[COLUMN_NAME], cells[COLUMN_TYPE],
                               *cells[COLUMN_CHARSET] ? cells[COLUMN_CHARSET] : NULL);
    column->nullable = strchr(flags, 'n');
    column->invisible = strchr(flags, 'i');
    column->origin = strchr(flags, 'g')   ? COLUMN_GENERATED
                     : strchr(flags, 's') ? COLUMN_ROW_START
                     : strchr(flags, 'e') ? COLUMN_ROW_END
                                          : COLUMN_PLAIN;
}

static int by_position(const void *a, const void *b)
{
    uint64_t first =
        number_or_zero(span_of(((const struct describe_row *)a)->cells[COLUMN_POSITION]));
    uint64_t second =
        number_or_zero(span_of(((const struct describe_row *)b)->cells[COLUMN_POSITION]));
    return (first > second) - (first < second);
}

/* Builds a table from its packed rows. It is unknown if they are incomplete, and NULL for a
 * view. */
static struct mysql_table *build_table(const struct buf *packed)
{
    struct mysql_table *t = mysql_table_new();
    struct buf columns = { 0 };
    bool view = false, indexed = false;
    struct describe_row row;
    for (size_t at = 0; next_row(packed, &at, &row);) {
        if (row.kind == ROW_TABLE) {
            view = strstr(row.cells[TABLE_TYPE], "VIEW");
            set_table_options(t, row.cells);
        } else if (row.kind == ROW_PART) {
            add_index_part(t, row.cells);
        } else if (row.kind == ROW_COLUMN) {
            buf_add(&columns, &row, sizeof row);
            indexed |= strchr(row.cells[COLUMN_FLAGS], 'k') != NULL;
        }
    }
    struct describe_row *sorted = (void *)columns.data;
    size_t count = columns.size / sizeof row;
    if (count > 0)
        qsort(sorted, count, sizeof row, by_position);
    for (size_t i = 0; i < count; i++)
        add_column(t, sorted[i].cells);
    buf_free(&columns);

    if (!view && t->engine && count > 0 && (!indexed || t->def.index_count > 0))
        return t;
    mysql_table_free(t);
    if (view)
        return NULL;
    t = mysql_table_new();
    t->def.state = TABLE_UNKNOWN;
    t->def.unknown_reason =
        xstrdup("the source listed it but did not describe it: it was damaged or locked, "
                "or the account may see only some of its columns");
    return t;
}

static bool set_index_type(void *table, const struct span *cells, size_t count, struct error *err)
{
    (void)err;
    struct mysql_table *t = table;
    struct index *index =
        count == 2 && cells[0].data ? mysql_table_index(t, (const char *)cells[0].data) : NULL;
    if (index) {
        index->hash = span_equal(cells[1], span_of("HASH"));
        t->hashes_unsure = false;
    }
    return true;
}

/* MariaDB may keep a unique index as a hidden column of hashes. Only INDEX_TYPE shows that, and to
 * get it the engine opens the table, which takes ten times as long as all else and pushes other
 * tables out of the server's cache. After *budget tables, the binlog's rows are left to show such
 * columns. */
static bool find_hashes(struct mysql_session *s, struct table_name name, struct mysql_table *t,
                        size_t *budget, struct error *err)
{
    for (size_t i = 0; mysql_session_server(s)->mariadb && i < t->def.index_count; i++)
        t->hashes_unsure |=
            t->def.indexes[i].unique && strcmp(t->def.indexes[i].name, "PRIMARY") != 0;
    if (!t->hashes_unsure || *budget == 0)
        return true;
    --*budget;
    struct buf sql = { 0 };
    buf_add_text(&sql, "SELECT INDEX_NAME, INDEX_TYPE FROM information_schema.STATISTICS WHERE ");
    mysql_describe_add_condition(&sql, name);
    bool good = mysql_session_query(s, buf_text(&sql), set_index_type, t, err);
    buf_free(&sql);
    return good;
}

/* With thorough, this also looks for hash indexes, and warns of unverified ENUM and SET labels. */
static bool read_tables(struct mysql_session *s, const char *condition, bool thorough,
                        struct history *h, struct error *err)
{
    struct packed_tables d = { 0 };
    size_t budget = thorough ? MAX_TABLES_OPENED : 0;
    bool read = fetch_rows(s, &d, condition, err);
    for (struct map_walk w = { 0 }; read && map_next(&d.rows, &w);) {
        struct table_name name = { .schema = (const char *)w.key.data };
        name.table = name.schema + strlen(name.schema) + 1;
        struct mysql_table *t = build_table(w.value);
        buf_free(w.value);
        if (!t)
            continue;
        read = find_hashes(s, name, t, &budget, err) &&
               mysql_recover_enum_labels(s, name, t, thorough, err);
        mysql_table_derive(t, mysql_session_server(s));
        mysql_table_store(h, mysql_session_server(s), name, t);
        mysql_table_free(t);
    }
    map_clear(&d.rows, free_packed);
    return read;
}

static bool add_database(void *charsets, const struct span *cells, size_t count, struct error *err)
{
    (void)err;
    if (count == 2 && cells[1].data)
        free(map_put(charsets, cells[0], xstrdup((const char *)cells[1].data)));
    return true;
}

static bool on_grant(void *history, const struct span *cells, size_t count, struct error *err)
{
    (void)err;
    const char *line = count == 1 && cells[0].data ? (const char *)cells[0].data : "";
    const char *columns = strchr(line, '('), *object = strstr(line, " ON ");
    if (strncmp(line, "REVOKE ", 7) == 0)
        history_put(history, PARTIAL_KEY, span_of(""));
    else if (columns && object && columns < object)
        history_put(history, COLUMN_GRANTS_KEY, span_of(""));
    return true;
}

/* Records in h whether the account's grants may hide tables or columns. A database is not listed at
 * all if the account has no privilege on it, or if MySQL 8 has revoked a global one there. */
static bool record_limited_grants(struct mysql_session *s, struct history *h, struct error *err)
{
    const struct mysql_server_info *server = mysql_session_server(s);
    enum mysql_presence presence;
    if (!mysql_describe_presence(s, (struct table_name){ "canald_no_such_database", "t" },
                                 &presence, err))
        return false;
    if (presence == MYSQL_PRESENCE_DENIED)
        history_put(h, PARTIAL_KEY, span_of(""));
    bool may_revoke = !server->mariadb && server->version >= 80016;
    if (!may_revoke && !history_get(h, PARTIAL_KEY).data)
        return true;
    return mysql_session_query(s, "SHOW GRANTS", on_grant, h, err) || mysql_describe_was_refused(s);
}

/* A database's record promises that the history has all its tables. The account sees them all if
 * the server answers "no such table", and not "access denied", for one that does not exist. */
static bool read_databases(struct mysql_session *s, struct history *h, struct error *err)
{
    struct map charsets = { 0 };
    bool read = mysql_session_query(
        s,
        "SELECT SCHEMA_NAME, DEFAULT_CHARACTER_SET_NAME"
        " FROM information_schema.SCHEMATA WHERE " MYSQL_IS_STORED_SCHEMA("SCHEMA_NAME"),
        add_database, &charsets, err);
    for (struct map_walk w = { 0 }; read && map_next(&charsets, &w);) {
        struct table_name any = { (const char *)w.key.data, "canald_no_such_table" };
        enum mysql_presence presence;
        read = mysql_describe_presence(s, any, &presence, err);
        if (read && presence == MYSQL_PRESENCE_DENIED)
            history_put(h, PARTIAL_KEY, span_of(""));
        else if (read)
            mysql_database_store(h, mysql_session_server(s), any.schema, w.value);
    }
    map_clear(&charsets, free);
    return read;
}

/* The first release did not store PARTIAL_KEY, so a history without the database "mysql" counts as
 * partial too. */
bool mysql_describe_was_partial(const struct history *h, const struct mysql_server_info *server)
{
    return history_get(h, PARTIAL_KEY).data || !mysql_database_is_listed(h, server, "mysql");
}

bool mysql_describe_had_column_grants(const struct history *h)
{
    return history_get(h, COLUMN_GRANTS_KEY).data;
}

bool mysql_describe_all(struct mysql_session *s, struct history *h, struct error *err)
{
    return read_databases(s, h, err) && record_limited_grants(s, h, err) &&
           read_tables(s, MYSQL_IS_STORED_SCHEMA("TABLE_SCHEMA"), true, h, err);
}

bool mysql_describe_table(struct mysql_session *s, struct table_name name,
                          struct mysql_table **table, struct error *err)
{
    struct buf condition = { 0 };
    mysql_describe_add_condition(&condition, name);
    struct history *found = history_new();
    bool read = read_tables(s, buf_text(&condition), true, found, err);
    *table = read ? mysql_table_load(found, mysql_session_server(s), name) : NULL;
    history_free(found);
    buf_free(&condition);
    return read;
}

/* Global settings could cut a result short or hide a generated key. */
bool mysql_describe_prepare(struct mysql_session *s, unsigned lock_seconds, struct error *err)
{
    const struct mysql_server_info *server = mysql_session_server(s);
    char *sql =
        xasprintf("SET SESSION autocommit = 1, completion_type = 0, lock_wait_timeout = %u,"
                  " sql_big_selects = 1, %s = 0%s",
                  lock_seconds, server->mariadb ? "max_statement_time" : "max_execution_time",
                  !server->mariadb && server->version >= 80030
                      ? ", show_gipk_in_create_table_and_information_schema = ON"
                      : "");
    bool prepared = mysql_session_query(s, sql, NULL, NULL, err);
    free(sql);
    return prepared;
}

bool mysql_describe_tables(struct mysql_session *s, const char *condition, struct history *h,
                           struct error *err)
{
    return read_tables(s, condition, false, h, err);
}

static bool set_change_time(void *change_time, const struct span *cells, size_t count,
                            struct error *err)
{
    (void)err;
    struct mysql_change_time *time = change_time;
    uint64_t seconds, now;
    if (count == 3 && number_parse(cells[0], &seconds) && number_parse(cells[2], &now))
        *time = (struct mysql_change_time){ (int64_t)seconds, span_equal(cells[1], span_of("1")),
                                            (int64_t)now };
    return true;
}

/* For an InnoDB table, MariaDB and MySQL 5.7 give the change time of its .frm file as CREATE_TIME.
 * Other engines keep it at an ALTER that rebuilds nothing, and MySQL 8 keeps it at a RENAME. */
bool mysql_describe_change_time(struct mysql_session *s, struct table_name name,
                                struct mysql_change_time *time, struct error *err)
{
    const struct mysql_server_info *server = mysql_session_server(s);
    struct buf sql = { 0 };
    buf_add_text(&sql,
                 "SELECT UNIX_TIMESTAMP(CREATE_TIME), ENGINE = 'InnoDB' AND CREATE_OPTIONS NOT"
                 " LIKE '%partitioned%', UNIX_TIMESTAMP() FROM information_schema.TABLES WHERE ");
    mysql_describe_add_condition(&sql, name);
    *time = (struct mysql_change_time){ 0 };
    bool good = mysql_session_query(s, buf_text(&sql), set_change_time, time, err);
    time->exact &= time->seconds > 0 && (server->mariadb || server->version < 80000);
    buf_free(&sql);
    return good;
}

struct describe_listing {
    mysql_describe_name_fn *visit;
    void *arg;
};

static bool visit_name(void *listing, const struct span *cells, size_t count, struct error *err)
{
    const struct describe_listing *l = listing;
    if (count != NAME_CELLS || !cells[0].data || !cells[1].data)
        return true;
    struct table_name name = { (const char *)cells[0].data, (const char *)cells[1].data };
    return l->visit(l->arg, name, err);
}

/* To tell a table from a view, MariaDB and MySQL 5.7 wait for any DDL that has its name locked. */
bool mysql_describe_names(struct mysql_session *s, mysql_describe_name_fn *visit, void *arg,
                          struct error *err)
{
    return mysql_session_query(
               s, "SET @canald_lock_wait = @@lock_wait_timeout, SESSION lock_wait_timeout = 1",
               NULL, NULL, err) &&
           mysql_session_query(
               s,
               "SELECT TABLE_SCHEMA, TABLE_NAME FROM information_schema.TABLES WHERE"
               " TABLE_TYPE <> 'VIEW' AND " MYSQL_IS_STORED_SCHEMA("TABLE_SCHEMA") " ORDER BY 1, 2",
               visit_name, &(struct describe_listing){ visit, arg }, err) &&
           mysql_session_query(s, "SET SESSION lock_wait_timeout = @canald_lock_wait", NULL, NULL,
                               err);
}
