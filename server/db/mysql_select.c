#include "db/mysql_select.h"

#include <stdlib.h>

#include <mysqld_error.h>

#include "base/map.h"
#include "base/number.h"
#include "base/utf8.h"

enum {
    CELL_NAME,
    CELL_POSITION,
    CELL_SELECTABLE,
    CELL_TYPE,
    CELL_VIRTUAL_AS, /* a virtual column's expression, else NULL */
    CELLS
};

struct mysql_columns_query {
    struct mysql_column_check *check;
    const struct table *table;
    const char *row_id; /* mysql_server_row_id, which the history's tables lack */
    size_t shown, selectable;
    uint64_t last_position;
    struct buf expressions;
    struct map timestamps; /* their quoted names; the values mean nothing */
};

static bool check_column(void *arg, const struct span *cells, size_t count, struct error *err)
{
    struct mysql_columns_query *query = arg;
    uint64_t position;
    if (count < CELLS || !cells[CELL_NAME].data || !number_parse(cells[CELL_POSITION], &position))
        return error_retry(err, "the source gave a malformed list of columns");
    const char *name = (const char *)cells[CELL_NAME].data;
    bool known = !query->table || table_find_column(query->table, name, utf8_equal_caseless);
    query->check->has_unknown |= !known && !(query->row_id && strcmp(name, query->row_id) == 0);
    query->shown++;
    query->selectable += known && span_equal(cells[CELL_SELECTABLE], span_of("1"));
    query->last_position = MAX(position, query->last_position);
    buf_add_span(&query->expressions, cells[CELL_VIRTUAL_AS]);
    if (span_equal(cells[CELL_TYPE], span_of("timestamp"))) {
        struct buf quoted = { 0 };
        mysql_add_name(&quoted, name);
        map_put(&query->timestamps, buf_span(&quoted), query);
        buf_free(&quoted);
        query->check->depends_on_zone |= cells[CELL_VIRTUAL_AS].data != NULL;
    }
    return true;
}

static bool uses_time_zone(struct mysql_columns_query *query)
{
    const char *expressions = buf_text(&query->expressions);
    bool found =
        strcasestr(expressions, "from_unixtime") || strcasestr(expressions, "unix_timestamp");
    for (struct map_walk w = { 0 }; !found && map_next(&query->timestamps, &w);)
        found = strcasestr(expressions, (const char *)w.key.data) != NULL;
    return found;
}

static size_t count_declared(const struct table *t)
{
    size_t count = 0;
    for (size_t i = 0; i < t->column_count; i++)
        count += !t->columns[i].hidden;
    return count;
}

/* Sets hides_unknown in query->check. SELECT * needs the privilege on every column but the
 * invisible ones, which show only as a gap in the ordinal positions. */
static bool detect_hidden_columns(const struct mysql_columns_query *query, struct mysql_session *s,
                                  struct table_name name, struct error *err)
{
    struct buf sql = { 0 };
    enum mysql_presence presence = MYSQL_PRESENCE_FOUND;
    buf_add_text(&sql, "SELECT * FROM ");
    mysql_describe_add_name(&sql, name);
    buf_add_text(&sql, " LIMIT 0");
    bool allowed = mysql_session_query(s, buf_text(&sql), NULL, NULL, err);
    buf_free(&sql);
    if (!allowed && mysql_session_errno(s) != ER_TABLEACCESS_DENIED_ERROR &&
        mysql_session_errno(s) != ER_COLUMNACCESS_DENIED_ERROR)
        return false;
    if (allowed && query->last_position > query->shown &&
        !mysql_describe_presence(s, name, &presence, err))
        return false;
    query->check->hides_unknown = !allowed || presence == MYSQL_PRESENCE_DENIED;
    return true;
}

bool mysql_check_columns(struct mysql_session *s, struct table_name name, const struct table *known,
                         struct mysql_column_check *check, struct error *err)
{
    struct mysql_columns_query query = { .check = check,
                                         .table = known,
                                         .row_id = mysql_server_row_id(mysql_session_server(s)) };
    struct buf sql = { 0 };
    *check = (struct mysql_column_check){ 0 };
    buf_add_text(&sql,
                 "SELECT COLUMN_NAME, ORDINAL_POSITION, PRIVILEGES LIKE '%select%', DATA_TYPE, "
                 "IF(EXTRA LIKE '%VIRTUAL%', GENERATION_EXPRESSION, NULL) "
                 "FROM information_schema.COLUMNS WHERE ");
    mysql_describe_add_condition(&sql, name);
    bool good = mysql_session_query(s, buf_text(&sql), check_column, &query, err);
    check->depends_on_zone |= uses_time_zone(&query);
    /* A table that has columns which the account may not read was learned from its DDL. */
    if (good && query.selectable >= (known ? count_declared(known) : query.shown))
        good = detect_hidden_columns(&query, s, name, err);
    buf_free(&sql);
    buf_free(&query.expressions);
    map_clear(&query.timestamps, NULL);
    return good;
}

/* MariaDB refuses some UUIDs as text, but accepts them as 16 bytes, as from UNHEX(MD5(...)). It
 * then shows such a row with another value, which does not find the row and sorts elsewhere than
 * the row does. A read in ranges of that column would skip rows. Versions 1 to 5 are safe.
 *
 * Sets *usable unless one of the table's first 100,000 rows has such a value. EXCEPT compares
 * what is stored, where = would compare what is shown. */
static bool test_uuids(struct mysql_session *s, struct table_name name, const char *column,
                       bool *usable, struct error *err)
{
    struct buf sql = { 0 };
    buf_add_text(&sql, "WITH sample AS (SELECT k FROM (SELECT ");
    mysql_add_name(&sql, column);
    buf_add_text(&sql, " k FROM ");
    mysql_describe_add_name(&sql, name);
    buf_add_text(&sql, " LIMIT 100000) t WHERE SUBSTRING(k, 15, 1) > '5') SELECT k FROM sample "
                       "EXCEPT SELECT CAST(CAST(k AS CHAR) AS UUID) FROM sample LIMIT 1");
    char *misplaced = mysql_session_value(s, buf_text(&sql), err);
    bool answered = misplaced != NULL;
    *usable = answered && !misplaced[0];
    free(misplaced);
    buf_free(&sql);
    return answered;
}

bool mysql_choose_key(struct mysql_session *s, struct table_name name, struct table *t,
                      const struct db_key_needs *needs, struct db_key *key, struct error *err)
{
    if (!mysql_describe_indexes(s, name, t, err))
        return false;
    *key = db_key_choose(t, utf8_equal_caseless, needs);
    bool usable = true;
    for (size_t i = 0; usable && i < key->count; i++) {
        const struct column *c = key->parts[i].column;
        if (c->type.kind == TYPE_UUID && !test_uuids(s, name, c->name, &usable, err))
            return false;
    }
    if (!usable)
        db_key_clear(key);
    return true;
}

const char *mysql_time_zone_sql(bool in_server_zone)
{
    return in_server_zone ? "SET time_zone = DEFAULT" : "SET time_zone = '+00:00'";
}

/* UNIX_TIMESTAMP takes a column's stored value, so it is exact when the clocks go back too. */
void mysql_add_utc(struct buf *sql, const char *column, unsigned decimals)
{
    buf_printf(sql,
               "IF(UNIX_TIMESTAMP(%s) > 0, CAST(TIMESTAMP'1970-01-01 00:00:00' + INTERVAL "
               "UNIX_TIMESTAMP(%s) SECOND AS DATETIME(%u)), %s)",
               column, column, decimals, column);
}

void mysql_add_text_for(struct buf *sql, const struct type *type, struct span text,
                        const struct mysql_charset *actual)
{
    buf_add_text(sql, actual ? "CONVERT(CAST(CONVERT(_utf8mb4 " : "CONVERT(_utf8mb4 ");
    mysql_add_bytes(sql, text);
    if (actual)
        buf_printf(sql, " USING %s) AS BINARY)", mysql_charset_name(actual));
    buf_add_text(sql, " USING ");
    mysql_add_name(sql, type->charset);
    buf_add_byte(sql, ')');
    if (type->collation) {
        buf_add_text(sql, " COLLATE ");
        mysql_add_name(sql, type->collation);
    }
}
