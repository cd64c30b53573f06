#include "db/mysql_describe.h"

#include <stdlib.h>

#include <errmsg.h>
#include <mysqld_error.h>

#include "base/number.h"
#include "base/utf8.h"
#include "db/mysql_type.h"
#include "protocol/alloc.h"

/* The cells of SHOW INDEX. */
enum {
    INDEX_NON_UNIQUE = 1,
    INDEX_NAME = 2,
    INDEX_COLUMN = 4,
    INDEX_DIRECTION = 5,
    INDEX_CARDINALITY = 6,
    INDEX_PREFIX = 7,
    INDEX_NULL = 9,
    INDEX_TYPE = 10,
};

void mysql_describe_add_condition(struct buf *sql, struct table_name name)
{
    buf_add_text(sql, "TABLE_SCHEMA = ");
    mysql_add_string(sql, name.schema);
    buf_add_text(sql, " AND TABLE_NAME = ");
    mysql_add_string(sql, name.table);
}

static enum mysql_presence presence_from_error(unsigned error)
{
    switch (error) {
    case ER_NO_SUCH_TABLE:
    case ER_BAD_DB_ERROR:
    case ER_WRONG_TABLE_NAME:
    case ER_WRONG_DB_NAME:
    case ER_TOO_LONG_IDENT:
    case ER_INVALID_CHARACTER_STRING:
        return MYSQL_PRESENCE_MISSING;
    case ER_TABLEACCESS_DENIED_ERROR:
    case ER_DBACCESS_DENIED_ERROR:
        return MYSQL_PRESENCE_DENIED;
    case ER_LOCK_WAIT_TIMEOUT:
    case ER_LOCK_DEADLOCK:
        return MYSQL_PRESENCE_BUSY;
    default:
        return MYSQL_PRESENCE_FOUND; /* it exists, but is damaged */
    }
}

bool mysql_describe_presence(struct mysql_session *s, struct table_name name,
                             enum mysql_presence *presence, struct error *err)
{
    struct buf sql = { 0 };
    buf_add_text(&sql, name.table ? "SHOW CREATE TABLE " : "SHOW CREATE DATABASE ");
    mysql_describe_add_name(&sql, name);
    bool found = mysql_session_query(s, buf_text(&sql), NULL, NULL, err);
    buf_free(&sql);
    *presence = found ? MYSQL_PRESENCE_FOUND : presence_from_error(mysql_session_errno(s));
    return found || mysql_describe_was_refused(s);
}

bool mysql_describe_was_refused(const struct mysql_session *s)
{
    unsigned error = mysql_session_errno(s);
    return error > 0 && (error < CR_MIN_ERROR || error > CR_MAX_ERROR) &&
           error != ER_QUERY_INTERRUPTED && error != ER_SERVER_SHUTDOWN &&
           error != ER_CONNECTION_KILLED;
}

void mysql_describe_add_name(struct buf *sql, struct table_name name)
{
    mysql_add_name(sql, name.schema);
    if (name.table) {
        buf_add_byte(sql, '.');
        mysql_add_name(sql, name.table);
    }
}

static const char *text_of(struct span cell)
{
    return (const char *)cell.data;
}

struct mysql_table_listing {
    mysql_visit_table *visit;
    void *arg;
};

static bool relay_table(void *listing, const struct span *cells, size_t count, struct error *err)
{
    const struct mysql_table_listing *l = listing;
    if (count != 3 || !cells[0].data || !cells[1].data)
        return error_retry(err, "the server gave a malformed list of tables");
    struct table_name name = { text_of(cells[0]), text_of(cells[1]) };
    return l->visit(l->arg, name, number_or_zero(cells[2]), err);
}

bool mysql_list_tables(struct mysql_session *s, bool with_estimates, mysql_visit_table *visit,
                       void *arg, struct error *err)
{
    char *sql =
        xasprintf("SELECT TABLE_SCHEMA, TABLE_NAME, %s FROM information_schema.TABLES WHERE "
                  "TABLE_TYPE IN ('BASE TABLE', 'SYSTEM VERSIONED') AND %s",
                  with_estimates ? "TABLE_ROWS" : "0", MYSQL_IS_STORED_SCHEMA("TABLE_SCHEMA"));
    bool good =
        mysql_session_query(s, sql, relay_table, &(struct mysql_table_listing){ visit, arg }, err);
    free(sql);
    return good;
}

/* An account that may read all of a schema is told that a table is missing. Any other is denied. */
bool mysql_hides_table(struct mysql_session *s, struct table_name name, bool *hidden,
                       struct error *err)
{
    enum mysql_presence presence;
    if (!name.table)
        name.table = "canald_no_such_table";
    bool good = mysql_describe_presence(s, name, &presence, err);
    *hidden = presence == MYSQL_PRESENCE_DENIED;
    return good;
}

static bool add_column(void *table, const struct span *cells, size_t count, struct error *err)
{
    enum {
        NAME,
        COLUMN_TYPE,
        DATA_TYPE,
        CHARSET,
        COLLATION,
        NULLABLE,
        CELLS
    };
    if (count != CELLS || !cells[NAME].data || !cells[COLUMN_TYPE].data || !cells[DATA_TYPE].data)
        return error_set(err, "the server gave a malformed list of columns");
    struct column *c = table_add_column(table, text_of(cells[NAME]));
    mysql_type_parse(&c->type, text_of(cells[COLUMN_TYPE]), text_of(cells[CHARSET]));
    if (c->type.kind == TYPE_UNKNOWN) /* a server that only resembles MySQL has types of its own */
        mysql_type_parse(&c->type, text_of(cells[DATA_TYPE]), text_of(cells[CHARSET]));
    c->type.collation = xstrdup(text_of(cells[COLLATION]));
    c->nullable = !span_equal(cells[NULLABLE], span_of("NO"));
    return true;
}

bool mysql_describe_columns(struct mysql_session *s, struct table_name name, struct table *t,
                            struct error *err)
{
    struct buf sql = { 0 };
    buf_add_text(&sql, "SELECT COLUMN_NAME, COLUMN_TYPE, DATA_TYPE, CHARACTER_SET_NAME, "
                       "COLLATION_NAME, IS_NULLABLE FROM information_schema.COLUMNS WHERE ");
    mysql_describe_add_condition(&sql, name);
    buf_add_text(&sql, " ORDER BY ORDINAL_POSITION");
    bool good = mysql_session_query(s, buf_text(&sql), add_column, t, err);
    buf_free(&sql);
    return good;
}

/* The parts of one index come one after another. */
static bool add_index_part(void *table, const struct span *cells, size_t count, struct error *err)
{
    struct table *t = table;
    if (count <= INDEX_TYPE || !cells[INDEX_NAME].data)
        return error_retry(err, "the server gave a malformed list of indexes");
    const char *name = text_of(cells[INDEX_NAME]), *column = text_of(cells[INDEX_COLUMN]);
    struct index *index = table_find_index(t, name, NULL);
    if (!index) {
        index = table_add_index(t, name);
        index->primary = strcmp(name, "PRIMARY") == 0;
        index->unique = span_equal(cells[INDEX_NON_UNIQUE], span_of("0"));
        index->hash = span_equal(cells[INDEX_TYPE], span_of("HASH"));
    }
    index->cardinality = number_or_zero(cells[INDEX_CARDINALITY]);
    struct index_part *part = index_add_part(index, column);
    part->prefix = (unsigned)number_or_zero(cells[INDEX_PREFIX]);
    part->descending = span_equal(cells[INDEX_DIRECTION], span_of("D"));
    struct column *c = column ? table_find_column(t, column, utf8_equal_caseless) : NULL;
    if (c) {
        c->nullable = cells[INDEX_NULL].size > 0;
        c->nullable_unsure = false;
    }
    return true;
}

bool mysql_describe_indexes(struct mysql_session *s, struct table_name name, struct table *t,
                            struct error *err)
{
    struct buf sql = { 0 };
    buf_add_text(&sql, "SHOW INDEX FROM ");
    mysql_describe_add_name(&sql, name);
    table_remove_indexes(t);
    bool good = mysql_session_query(s, buf_text(&sql), add_index_part, t, err);
    buf_free(&sql);
    return good;
}

bool mysql_describe_estimate(struct mysql_session *s, struct table_name name, uint64_t *rows,
                             struct error *err)
{
    struct buf sql = { 0 };
    buf_add_text(&sql, "SELECT TABLE_ROWS FROM information_schema.TABLES WHERE ");
    mysql_describe_add_condition(&sql, name);
    char *text = mysql_session_value(s, buf_text(&sql), err);
    bool answered = text != NULL;
    *rows = number_or_zero(span_of(text));
    free(text);
    buf_free(&sql);
    return answered;
}
