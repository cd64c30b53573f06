/* MySQL's statements, binary JSON and GTID sets. */
#include <stdlib.h>

#include "base/utf8.h"
#include "fuzz.h"
#include "protocol/alloc.h"
#include "source/mysql/ddl/dependencies.h"
#include "source/mysql/ddl/dml.h"
#include "source/mysql/ddl/statement.h"
#include "source/mysql/binlog/gtid.h"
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
void fuzz_ddl(struct cursor input)
{
    unsigned options = take_options(&input);
    const struct server *server = server_for(options);
    struct history *h = history_new();
    struct query queries[MAX_STATEMENTS];
    struct buf scratch = { 0 };
    size_t count = 0;
    for (; input.left > 0 && count < MAX_STATEMENTS; count++) {
        struct query *q = &queries[count];
        *q = (struct query){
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
        struct statement s;
        statement_read(&(struct statement_input){ statement_text(q, server, &scratch), q, server,
                                                  options & 128 },
                       h, &s);
        for (size_t i = 0; i < s.target_count; i++) {
            require_utf8(s.targets[i].schema);
            require_utf8(s.targets[i].table);
        }
        statement_free(&s);
        struct dml changes;
        struct dialect dialect = { server->mariadb, server->version, .mode = q->sql_mode };
        dml_read(&changes, statement_text(q, server, &scratch), dialect, "d");
        for (size_t i = 0; i < changes.write_count; i++)
            require_utf8(changes.writes[i].table.table);
        dml_free(&changes);
    }
    while (count-- > 0) {
        const struct query *q = &queries[count];
        struct statement_input in = { statement_text(q, server, &scratch), q, server, false };
        statement_undo(&in, h, "undone");
        dependencies_undo(&in, h);
    }
    buf_free(&scratch);
    history_free(h);
}

/* An option byte, a document after its size of two bytes, and changes to it. */
void fuzz_json(struct cursor input)
{
    unsigned options = take_options(&input);
    struct style style = { .sql = options & 4,
                           .server = server_for(options),
                           .max_json_depth = 150 };
    struct buf out = { 0 }, work = { 0 };
    struct span document;
    struct error err;
    if (!cursor_counted(&input, 2, &document))
        return;
    for (int way = 0; way < 2; way++) {
        out.size = 0;
        bool good = way == 0
                        ? json_write_document(&out, document, &style, &err)
                        : patch_apply(&out, document, cursor_rest(&input), &style, &work, &err);
        require(!good || utf8_valid(buf_span(&out)), "JSON is UTF-8");
    }
    buf_free(&out);
    buf_free(&work);
}

static struct gtids *take_set(struct cursor *input, bool mariadb)
{
    struct span part = take_part(input, "|");
    char *text = xstrndup((const char *)part.data, part.size);
    struct gtids *set = gtids_parse(text, mariadb);
    free(text);
    return set ? set : gtids_parse("", mariadb);
}

static void require_stable(struct gtids *set)
{
    struct gtids *again = gtids_parse((const char *)gtids_text(set).data, gtids_are_mariadb(set));
    require(again && span_equal(gtids_text(again), gtids_text(set)), "a set's text reads back");
    gtids_free(again);
}

/* An option byte, two sets as text, each before a "|", and the body of an event. */
void fuzz_gtids(struct cursor input)
{
    unsigned options = take_options(&input);
    bool mariadb = options & 1;
    struct gtids *a = take_set(&input, mariadb), *b = take_set(&input, mariadb);
    struct gtids *lacking = gtids_lacking(a, b);
    struct log_event event = { .body = cursor_rest(&input) };
    event.header.type = mariadb ? LOG_MARIADB_GTID : options & 2 ? LOG_TAGGED_GTID : LOG_GTID;
    require_stable(lacking);
    require_stable(a);
    struct gtid id;
    if (gtid_read(&event, &id) && id.number != 0) {
        gtids_add(a, &id);
        require_stable(a);
    }
    if (gtids_add_listed(b, &event))
        require_stable(b);
    gtids_free(a);
    gtids_free(b);
    gtids_free(lacking);
}
