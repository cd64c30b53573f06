/* ddl_fixture.h: a schema history with the database d, and short ways to move it and look at it. */
#pragma once

#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/mysql/ddl/statement.h"
#include "t/unit/tap.h"

enum {
    UTF8MB4 = 1, /* the bench's own collation ids */
    LATIN1,
    BINARY,
};

static const char *bench_charsets[] = { NULL, "utf8mb4", "latin1", "binary" };
#define SERVER(is_mariadb, number)                                                                 \
    {                                                                                              \
        .mariadb = (is_mariadb), .version = (number), .charset_of_collation = bench_charsets,      \
        .collation_count = COUNT_OF(bench_charsets)                                                \
    }
static const struct mysql_server_info mysql57 = SERVER(false, 50720),
                                      mysql84 = SERVER(false, 80402),
                                      mariadb = SERVER(true, 101119);

struct bench {
    struct mysql_server_info server;
    struct binlog_query query;
    struct history *h;
    struct buf text;
};

static inline struct bench bench_open(const struct mysql_server_info *server)
{
    struct bench b = {
        .server = *server,
        .query = { .database = span_of("d"),
                   .client_collation = UTF8MB4,
                   .connection_collation = UTF8MB4,
                   .server_collation = LATIN1,
                   .explicit_timestamps = -1 },
        .h = history_new(),
    };
    mysql_database_store(b.h, server, "d", "latin1");
    return b;
}

static inline void bench_close(struct bench *b)
{
    history_free(b->h);
    buf_free(&b->text);
}

static inline struct mysql_statement_input bench_input(struct bench *b, struct span sql)
{
    return (struct mysql_statement_input){ .sql = sql, .query = &b->query, .server = &b->server };
}

/* The statements of a script stand between "; ". */
static inline void bench_read(struct bench *b, const char *script)
{
    while (*script) {
        const char *end = strstr(script, "; ");
        size_t size = end ? (size_t)(end - script) : strlen(script);
        struct mysql_statement_input in =
            bench_input(b, (struct span){ (const uint8_t *)script, size });
        struct mysql_statement s;
        mysql_statement_read(&in, b->h, &s);
        mysql_statement_free(&s);
        script += end ? size + 2 : size;
    }
}

static inline void bench_undo(struct bench *b, const char *script)
{
    for (size_t end = strlen(script), at = end; end > 0; at--) {
        if (at > 0 && strncmp(script + at - 1, "; ", 2) != 0)
            continue;
        size_t start = at > 0 ? at + 1 : 0;
        struct mysql_statement_input in =
            bench_input(b, (struct span){ (const uint8_t *)script + start, end - start });
        mysql_statement_undo(&in, b->h, "undone");
        end = at > 0 ? at - 1 : 0;
    }
}

/* Describes d.t. * is the key, ! is NOT NULL, ? is uncertain, and hidden columns are in []. */
static inline const char *bench_show(struct bench *b)
{
    struct mysql_table *t = mysql_table_load(b->h, &b->server, (struct table_name){ "d", "t" });
    if (!t)
        return "absent";
    b->text.size = 0;
    if (t->def.state != TABLE_KNOWN)
        buf_add_text(&b->text, t->def.state == TABLE_SKIPPED ? "skipped" : "unknown");
    for (const struct column *c = t->def.columns; c && c < t->def.columns + t->def.column_count;
         c++) {
        buf_add_text(&b->text, c > t->def.columns ? ", " : "");
        if (c->hidden)
            buf_printf(&b->text, "[%s]", c->name);
        else
            buf_printf(&b->text, "%s%s %s%s%s%s", c->key ? "*" : "", c->name, c->type.text,
                       c->type.charset ? " " : "", c->type.charset ? c->type.charset : "",
                       c->nullable_unsure ? "?"
                       : c->nullable      ? ""
                                          : "!");
    }
    buf_add_text(&b->text, t->hashes_unsure ? ", [?]" : "");
    mysql_table_free(t);
    return buf_text(&b->text);
}
