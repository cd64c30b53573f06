/* MySQL's statements, binary JSON and GTID sets. */
#include <stdlib.h>

#include "base/utf8.h"
#include "fuzz.h"
#include "protocol/alloc.h"
#include "source/mysql/binlog/gtid.h"
#include "source/mysql/ddl/dependencies.h"
#include "source/mysql/ddl/dml.h"
#include "source/mysql/ddl/statement.h"
#include "source/mysql/row/jsonb.h"
#include "source/mysql/row/jsonb_diff.h"

enum {
    MAX_STATEMENTS = 16,
    ANSI_QUOTES = 1 << 2,
    ORACLE = 1 << 9,
    NO_BACKSLASH_ESCAPES = 1 << 20,
    STRICT_ALL_TABLES = 1 << 22,
};

static void require_utf8(const char *text)
{
    require(utf8_valid(span_of(text)), "a name is UTF-8");
}

/* An option byte, then statements between ";\n". They are applied, and undone again. */
void fuzz_ddl(struct input input)
{
    unsigned options = take_options(&input);
    const struct mysql_server_info *server = server_for(options);
    struct history *h = history_new();
    struct binlog_query queries[MAX_STATEMENTS];
    struct buf scratch = { 0 };
    size_t count = 0;
    for (; input.left > 0 && count < MAX_STATEMENTS; count++) {
        struct binlog_query *q = &queries[count];
        *q = (struct binlog_query){
            .sql = take_part(&input, ";\n"),
            .database = span_of("d"),
            .sql_mode = (options & 4 ? ANSI_QUOTES | NO_BACKSLASH_ESCAPES : STRICT_ALL_TABLES) |
                        (options & 8 ? ORACLE : 0),
            .client_collation = options & 16 ? 28 : 45,
            .connection_collation = 45,
            .server_collation = 45,
            .explicit_timestamps = options >> 5 & 1,
            .version = server->version,
        };
        struct mysql_statement s;
        mysql_statement_read(
            &(struct mysql_statement_input){ mysql_statement_text(q, server, &scratch), q, server,
                                             options & 128 },
            h, &s);
        for (size_t i = 0; i < s.table_count; i++) {
            require_utf8(s.tables[i].schema);
            require_utf8(s.tables[i].table);
        }
        mysql_statement_free(&s);
        struct mysql_dml changes;
        struct mysql_syntax syntax = { server->mariadb, server->version, .mode = q->sql_mode };
        mysql_dml_read(&changes, mysql_statement_text(q, server, &scratch), syntax, "d");
        for (size_t i = 0; i < changes.write_count; i++)
            require_utf8(changes.writes[i].table.table);
        mysql_dml_free(&changes);
    }
    while (count-- > 0) {
        const struct binlog_query *q = &queries[count];
        struct mysql_statement_input in = { mysql_statement_text(q, server, &scratch), q, server,
                                            false };
        mysql_statement_undo(&in, h, "undone");
        mysql_dependencies_undo(&in, h);
    }
    buf_free(&scratch);
    history_free(h);
}

/* An option byte, a document after its size of two bytes, and changes to it. */
void fuzz_json(struct input input)
{
    unsigned options = take_options(&input);
    struct mysql_value_format format = { .sql = options & 4,
                                         .server = server_for(options),
                                         .max_json_depth = 150 };
    struct buf out = { 0 }, work = { 0 };
    struct span document;
    struct error err;
    if (!input_counted(&input, 2, &document))
        return;
    for (int way = 0; way < 2; way++) {
        out.size = 0;
        bool good = way == 0 ? mysql_jsonb_write_document(&out, document, &format, &err)
                             : mysql_jsonb_diff_apply(&out, document, input_rest(&input), &format,
                                                      &work, &err);
        require(!good || utf8_valid(buf_span(&out)), "JSON is UTF-8");
    }
    buf_free(&out);
    buf_free(&work);
}

static struct mysql_gtids *take_set(struct input *input, bool mariadb)
{
    struct span part = take_part(input, "|");
    char *text = xstrndup((const char *)part.data, part.size);
    struct mysql_gtids *set = mysql_gtids_parse(text, mariadb);
    free(text);
    return set ? set : mysql_gtids_parse("", mariadb);
}

static void require_stable(struct mysql_gtids *set)
{
    struct mysql_gtids *again =
        mysql_gtids_parse((const char *)mysql_gtids_text(set).data, mysql_gtids_are_mariadb(set));
    require(again && span_equal(mysql_gtids_text(again), mysql_gtids_text(set)),
            "a set's text reads back");
    mysql_gtids_free(again);
}

/* An option byte, two sets as text, each before a "|", and the body of an event. */
void fuzz_gtids(struct input input)
{
    unsigned options = take_options(&input);
    bool mariadb = options & 1;
    struct mysql_gtids *a = take_set(&input, mariadb), *b = take_set(&input, mariadb);
    struct mysql_gtids *lacking = mysql_gtids_lacking(a, b);
    struct binlog_event event = { .body = input_rest(&input) };
    event.header.type = mariadb       ? BINLOG_MARIADB_GTID
                        : options & 2 ? BINLOG_TAGGED_GTID
                                      : BINLOG_GTID;
    require_stable(lacking);
    require_stable(a);
    struct mysql_gtid id;
    if (mysql_gtid_read(&event, &id) && id.number != 0) {
        mysql_gtids_add(a, &id);
        require_stable(a);
    }
    if (mysql_gtids_add_listed(b, &event))
        require_stable(b);
    mysql_gtids_free(a);
    mysql_gtids_free(b);
    mysql_gtids_free(lacking);
}
