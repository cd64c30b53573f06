#include "source/mysql/select/server_columns.h"

#include <mysqld_error.h>

#include "base/map.h"
#include "base/number.h"
#include "source/mysql/catalog/information_schema.h"

enum {
    CELL_NAME,
    CELL_POSITION,
    CELL_SELECTABLE,
    CELL_TYPE,
    CELL_VIRTUAL_AS, /* a virtual column's expression, else NULL */
    CELLS
};

struct server_columns_query {
    struct mysql_server_columns *out;
    const struct mysql_table *table;
    const char *row_id; /* mysql_server_row_id, which the history's tables lack */
    size_t shown, selectable;
    uint64_t last_position;
    struct buf expressions;
    struct map timestamps; /* their quoted names; the values mean nothing */
};

static bool take_column(void *survey, const struct span *cells, size_t count, struct error *err)
{
    struct server_columns_query *v = survey;
    uint64_t position;
    if (count < CELLS || !cells[CELL_NAME].data || !number_parse(cells[CELL_POSITION], &position))
        return error_retry(err, "the source gave a malformed list of columns");
    const char *name = (const char *)cells[CELL_NAME].data;
    bool known = !v->table || mysql_table_column(v->table, name);
    v->out->has_unknown |= !known && !(v->row_id && strcmp(name, v->row_id) == 0);
    v->shown++;
    v->selectable += known && span_equal(cells[CELL_SELECTABLE], span_of("1"));
    v->last_position = position > v->last_position ? position : v->last_position;
    buf_add_span(&v->expressions, cells[CELL_VIRTUAL_AS]);
    if (span_equal(cells[CELL_TYPE], span_of("timestamp"))) {
        struct buf quoted = { 0 };
        mysql_add_name(&quoted, name);
        map_put(&v->timestamps, buf_span(&quoted), v);
        buf_free(&quoted);
        v->out->depends_on_zone |= cells[CELL_VIRTUAL_AS].data != NULL;
    }
    return true;
}

static bool uses_time_zone(struct server_columns_query *v)
{
    const char *expressions = buf_text(&v->expressions);
    bool found =
        strcasestr(expressions, "from_unixtime") || strcasestr(expressions, "unix_timestamp");
    for (struct map_walk w = { 0 }; !found && map_next(&v->timestamps, &w);)
        found = strcasestr(expressions, (const char *)w.key.data) != NULL;
    return found;
}

static size_t count_declared(const struct mysql_table *t)
{
    size_t count = 0;
    for (size_t i = 0; i < t->def.column_count; i++)
        count += !t->def.columns[i].hidden;
    return count;
}

/* SELECT * needs every column but the invisible ones, which only a gap in the positions shows. */
static bool find_hidden(const struct server_columns_query *v, struct mysql_session *s,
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
    if (allowed && v->last_position > v->shown && !mysql_describe_presence(s, name, &presence, err))
        return false;
    v->out->hides_unknown = !allowed || presence == MYSQL_PRESENCE_DENIED;
    return true;
}

bool mysql_server_columns_read(struct mysql_server_columns *out, struct mysql_session *s,
                               struct table_name name, const struct mysql_table *table,
                               struct error *err)
{
    struct server_columns_query v = { .out = out,
                                      .table = table,
                                      .row_id = mysql_server_row_id(mysql_session_server(s)) };
    struct buf sql = { 0 };
    *out = (struct mysql_server_columns){ 0 };
    buf_add_text(&sql,
                 "SELECT COLUMN_NAME, ORDINAL_POSITION, PRIVILEGES LIKE '%select%', DATA_TYPE, "
                 "IF(EXTRA LIKE '%VIRTUAL%', GENERATION_EXPRESSION, NULL) "
                 "FROM information_schema.COLUMNS WHERE ");
    mysql_describe_add_condition(&sql, name);
    bool good = mysql_session_query(s, buf_text(&sql), take_column, &v, err);
    out->depends_on_zone |= uses_time_zone(&v);
    /* A table that has columns which the account may not read was learned from its DDL. */
    if (good && v.selectable >= (table ? count_declared(table) : v.shown))
        good = find_hidden(&v, s, name, err);
    buf_free(&sql);
    buf_free(&v.expressions);
    map_clear(&v.timestamps, NULL);
    return good;
}

/* UNIX_TIMESTAMP takes a column's stored value, so it is exact when the clocks go back too. */
void mysql_server_columns_add_utc(struct buf *sql, const char *column, unsigned decimals)
{
    buf_printf(sql,
               "IF(UNIX_TIMESTAMP(%s) > 0, CAST(TIMESTAMP'1970-01-01 00:00:00' + INTERVAL "
               "UNIX_TIMESTAMP(%s) SECOND AS DATETIME(%u)), %s)",
               column, column, decimals, column);
}
