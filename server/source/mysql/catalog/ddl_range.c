#include "source/mysql/catalog/ddl_range.h"

#include <stdio.h>
#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/mysql/binlog/walk.h"

struct collector {
    struct journal *journal;
    const struct server *server;
    struct buf scratch;
};

/* A log may hold one of these for each transaction. The server writes their text itself. */
static bool controls_transaction(struct span sql)
{
    static const char *const starts[] = { "XA ", "SAVEPOINT ", "ROLLBACK" };
    for (size_t i = 0; i < COUNT_OF(starts); i++) {
        if (sql.size >= strlen(starts[i]) && memcmp(sql.data, starts[i], strlen(starts[i])) == 0)
            return true;
    }
    return false;
}

static bool changes_rows(const struct statement_input *in)
{
    struct statement statement;
    statement_read(in, NULL, &statement);
    bool change = statement.kind == STATEMENT_CHANGE;
    statement_free(&statement);
    return change;
}

static struct span keep(struct buf *bytes, struct span text)
{
    struct span kept = { bytes->data + bytes->size, text.size };
    buf_add_span(bytes, text);
    return kept;
}

static bool collect(void *collector, const struct log_place *at, const struct query *query,
                    struct error *err)
{
    (void)err;
    struct collector *c = collector;
    if (controls_transaction(query->sql))
        return true;
    struct span sql = statement_text(query, c->server, &c->scratch);
    if (changes_rows(&(struct statement_input){ .sql = sql, .query = query, .server = c->server }))
        return true;

    struct journal_entry *e = xcalloc(1, sizeof *e + strlen(at->file) + 1);
    memcpy(e->file, at->file, strlen(at->file));
    e->offset = at->offset;
    e->query = *query;
    e->query.databases = (struct span){ 0 };
    bool converted = sql.data != query->sql.data;
    buf_reserve(&e->bytes, query->database.size + query->sql.size + (converted ? sql.size : 0));
    e->query.database = keep(&e->bytes, query->database);
    e->query.sql = keep(&e->bytes, query->sql);
    e->sql = converted ? keep(&e->bytes, sql) : e->query.sql;

    struct journal *j = c->journal;
    j->entries = xrealloc(j->entries, j->count + 1, sizeof(struct journal_entry *));
    j->entries[j->count++] = e;
    return true;
}

bool journal_read(struct journal *j, const struct session *s, const struct log_place *from,
                  const struct log_place *to, struct error *err)
{
    if (log_place_compare(from, to) >= 0)
        return true;
    struct collector c = { .journal = j, .server = session_server(s) };
    bool read = scan_queries(session_route(s), from, to, collect, &c, err);
    buf_free(&c.scratch);
    return read;
}

bool journal_each_file_back(struct session *s, const struct log_place *from,
                            const struct log_place *to, journal_fn *visit, struct history *h,
                            struct error *err)
{
    size_t count;
    struct log_place *ends = logs_list(s, &count, err);
    if (!ends)
        return false;
    bool read = true, reached = false;
    while (read && !reached && count-- > 0) {
        struct log_place head = ends[count];
        head.offset = LOG_FIRST_OFFSET;
        reached = strcmp(head.file, from->file) == 0;
        const struct log_place *end = log_place_compare(&ends[count], to) < 0 ? &ends[count] : to;
        struct journal j = { 0 };
        read = journal_read(&j, s, reached ? from : &head, end, err);
        if (read)
            visit(&j, session_server(s), h);
        journal_clear(&j);
    }
    free(ends);
    if (read && !reached)
        return error_retry(err, "the source no longer has the log file %s", from->file);
    return read;
}

void journal_clear(struct journal *j)
{
    for (size_t i = 0; i < j->count; i++) {
        buf_free(&j->entries[i]->bytes);
        free(j->entries[i]);
    }
    free(j->entries);
    *j = (struct journal){ 0 };
}

struct log_place journal_place(const struct journal_entry *e)
{
    struct log_place place = { .offset = e->offset };
    snprintf(place.file, sizeof place.file, "%s", e->file);
    return place;
}

struct statement_input journal_input(const struct journal_entry *e, const struct server *server)
{
    return (struct statement_input){ .sql = e->sql, .query = &e->query, .server = server };
}

void journal_apply(const struct journal_entry *e, const struct server *server, struct history *h,
                   void (*visit)(void *arg, struct table_name name), void *arg)
{
    struct statement_input in = journal_input(e, server);
    struct statement statement;
    statement_read(&in, h, &statement);
    for (size_t i = 0; i < statement.target_count; i++) {
        const struct statement_target *t = &statement.targets[i];
        if (t->schema)
            visit(arg, (struct table_name){ t->schema, t->table });
        if (t->old_schema && t->old_table)
            visit(arg, (struct table_name){ t->old_schema, t->old_table });
    }
    statement_free(&statement);
}
