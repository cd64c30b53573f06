#include "source/mysql/catalog/ddl_range.h"

#include <stdio.h>
#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/mysql/binlog/walk.h"

struct ddl_range_collector {
    struct mysql_ddl_range *range;
    const struct mysql_server_info *server;
    struct buf scratch;
};

/* Whether sql is a statement of transaction control, of which a binlog may hold one for each
 * transaction. The server writes their text itself, so a prefix identifies them. */
static bool controls_transaction(struct span sql)
{
    static const char *const starts[] = { "XA ", "SAVEPOINT ", "ROLLBACK" };
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (sql.size >= strlen(starts[i]) && memcmp(sql.data, starts[i], strlen(starts[i])) == 0)
            return true;
    }
    return false;
}

static bool changes_rows(const struct mysql_statement_input *in)
{
    struct mysql_statement statement;
    mysql_statement_read(in, NULL, &statement);
    bool change = statement.kind == MYSQL_STATEMENT_CHANGE;
    mysql_statement_free(&statement);
    return change;
}

/* Returns a copy of text in bytes, which must have the capacity, so that earlier copies stay
 * put. */
static struct span copy_into(struct buf *bytes, struct span text)
{
    struct span copy = { bytes->data + bytes->size, text.size };
    buf_add_span(bytes, text);
    return copy;
}

static bool add_query(void *collector, const struct binlog_pos *at,
                      const struct binlog_query *query, struct error *err)
{
    (void)err;
    struct ddl_range_collector *c = collector;
    if (controls_transaction(query->sql))
        return true;
    struct span sql = mysql_statement_text(query, c->server, &c->scratch);
    if (changes_rows(
            &(struct mysql_statement_input){ .sql = sql, .query = query, .server = c->server }))
        return true;

    struct mysql_ddl_range_entry *e = xcalloc(1, sizeof *e + strlen(at->file) + 1);
    memcpy(e->file, at->file, strlen(at->file));
    e->offset = at->offset;
    e->query = *query;
    e->query.databases = (struct span){ 0 };
    bool converted = sql.data != query->sql.data;
    buf_reserve(&e->bytes, query->database.size + query->sql.size + (converted ? sql.size : 0));
    e->query.database = copy_into(&e->bytes, query->database);
    e->query.sql = copy_into(&e->bytes, query->sql);
    e->sql = converted ? copy_into(&e->bytes, sql) : e->query.sql;

    struct mysql_ddl_range *range = c->range;
    range->entries =
        xrealloc(range->entries, range->count + 1, sizeof(struct mysql_ddl_range_entry *));
    range->entries[range->count++] = e;
    return true;
}

bool mysql_ddl_range_read(struct mysql_ddl_range *range, const struct mysql_session *s,
                          const struct binlog_pos *from, const struct binlog_pos *to,
                          struct error *err)
{
    if (binlog_pos_compare(from, to) >= 0)
        return true;
    struct ddl_range_collector c = { .range = range, .server = mysql_session_server(s) };
    bool read = binlog_walk_queries(mysql_session_params(s), from, to, add_query, &c, err);
    buf_free(&c.scratch);
    return read;
}

bool mysql_ddl_range_each_file_back(struct mysql_session *s, const struct binlog_pos *from,
                                    const struct binlog_pos *to, mysql_ddl_range_fn *visit,
                                    struct history *h, struct error *err)
{
    size_t count;
    struct binlog_pos *ends = binlog_list_files(s, &count, err);
    if (!ends)
        return false;
    bool read = true, reached = false;
    while (read && !reached && count-- > 0) {
        struct binlog_pos file_start = ends[count];
        file_start.offset = BINLOG_FIRST_OFFSET;
        reached = strcmp(file_start.file, from->file) == 0;
        const struct binlog_pos *end = binlog_pos_compare(&ends[count], to) < 0 ? &ends[count] : to;
        struct mysql_ddl_range range = { 0 };
        read = mysql_ddl_range_read(&range, s, reached ? from : &file_start, end, err);
        if (read)
            visit(&range, mysql_session_server(s), h);
        mysql_ddl_range_clear(&range);
    }
    free(ends);
    if (read && !reached)
        return error_retry(err, "the source no longer has the binlog file %s", from->file);
    return read;
}

void mysql_ddl_range_clear(struct mysql_ddl_range *range)
{
    for (size_t i = 0; i < range->count; i++) {
        buf_free(&range->entries[i]->bytes);
        free(range->entries[i]);
    }
    free(range->entries);
    *range = (struct mysql_ddl_range){ 0 };
}

struct binlog_pos mysql_ddl_range_pos(const struct mysql_ddl_range_entry *e)
{
    struct binlog_pos pos = { .offset = e->offset };
    snprintf(pos.file, sizeof pos.file, "%s", e->file);
    return pos;
}

struct mysql_statement_input mysql_ddl_range_input(const struct mysql_ddl_range_entry *e,
                                                   const struct mysql_server_info *server)
{
    return (struct mysql_statement_input){ .sql = e->sql, .query = &e->query, .server = server };
}

void mysql_ddl_range_apply(const struct mysql_ddl_range_entry *e,
                           const struct mysql_server_info *server, struct history *h,
                           void (*visit)(void *arg, struct table_name name), void *arg)
{
    struct mysql_statement_input in = mysql_ddl_range_input(e, server);
    struct mysql_statement statement;
    mysql_statement_read(&in, h, &statement);
    for (size_t i = 0; i < statement.table_count; i++) {
        const struct mysql_ddl_table_ref *t = &statement.tables[i];
        if (t->schema)
            visit(arg, (struct table_name){ t->schema, t->table });
        if (t->old_schema && t->old_table)
            visit(arg, (struct table_name){ t->old_schema, t->old_table });
    }
    mysql_statement_free(&statement);
}
