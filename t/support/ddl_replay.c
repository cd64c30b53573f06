/* ddl_replay.c: shows t/stress/random-ddl.t the schema history as it moves over a stretch of a
 * server's log.
 *
 *     ddl_replay PORT FILE FROM TO
 *
 * The stretch must end at the log's end. For each state of the history it prints a line
 * "PASS OFFSET", which says that the state belongs to that place, and a line for each table of the
 * databases whose names start with "rd". The passes are:
 *
 *     read      forwards from an empty history
 *     step      one statement back from each state of that pass
 *     undo      backwards from the catalog
 *     replay    forwards again from where that ended
 *
 * A line that starts with "fault" reports a history that undoing and reading did not restore. */
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/write_batch.h"
#include "source/mysql/catalog/ddl_range.h"
#include "source/mysql/catalog/information_schema.h"

struct view {
    struct history *h;
    const struct mysql_server_info *server;
};

static const char *or_else(const char *text, const char *instead)
{
    return text ? text : instead;
}

/* A question mark stands for what the history does not claim to know. */
static bool print_table(void *arg, struct table_name name)
{
    const struct view *v = arg;
    if (strncmp(name.schema, "rd", 2) != 0)
        return true;
    struct mysql_table *t = mysql_table_load(v->h, v->server, name);
    size_t hidden = 0;
    printf("\t%s.%s\037%s", name.schema, name.table,
           t->def.state == TABLE_KNOWN ? or_else(t->charset, "?") : "unknown");
    for (const struct column *c = t->def.columns; c < t->def.columns + t->def.column_count; c++) {
        hidden += c->hidden;
        if (!c->hidden)
            printf("\037%s\037%s\037%s\037%s\037%d", c->name, c->type.text,
                   or_else(c->type.charset, ""),
                   c->nullable_unsure ? "?"
                   : c->nullable      ? "YES"
                                      : "NO",
                   c->key);
    }
    if (t->hashes_unsure)
        printf("\037%s\n", "?");
    else if (t->def.state == TABLE_KNOWN)
        printf("\037%zu\n", hidden);
    else
        printf("\037%s\n", t->def.unknown_reason);
    mysql_table_free(t);
    return true;
}

static void print_state(struct view *v, const char *pass, uint64_t offset)
{
    printf("%s %" PRIu64 "\n", pass, offset);
    mysql_table_each(v->h, v->server, NULL, print_table, v);
}

static void read_entry(struct view *v, const struct mysql_ddl_range_entry *e)
{
    struct mysql_statement_input in = mysql_ddl_range_input(e, v->server);
    struct mysql_statement statement;
    mysql_statement_read(&in, v->h, &statement);
    mysql_statement_free(&statement);
}

static void undo_entry(struct view *v, const struct mysql_ddl_range_entry *e)
{
    struct mysql_statement_input in = mysql_ddl_range_input(e, v->server);
    mysql_statement_undo(&in, v->h, "undone");
}

/* The others, such as those of foreign keys, are not for mysql_statement_undo to restore. */
static bool is_of_tables(struct span key)
{
    static const char *const prefixes[] = { "table/", "database/", "temporary/", "later/" };
    for (size_t i = 0; i < COUNT_OF(prefixes); i++) {
        if (key.size >= strlen(prefixes[i]) &&
            memcmp(key.data, prefixes[i], strlen(prefixes[i])) == 0)
            return true;
    }
    return false;
}

/* Reverts the history to its settled state, and complains if that changes such a record. */
static void expect_settled(struct history *h, uint64_t offset)
{
    struct buf changes = { 0 };
    history_changes(h, &changes);
    history_revert(h);
    struct span key, value;
    for (struct input c = input_over(buf_span(&changes)); write_batch_next(&c, &key, &value);) {
        if (is_of_tables(key) && !span_equal(history_get(h, key), value))
            printf("fault %" PRIu64 " %.*s\n", offset, (int)key.size, key.data);
    }
    buf_free(&changes);
}

static void go_forwards(struct view *v, const struct mysql_ddl_range *j)
{
    for (size_t i = 0; i < j->count; i++) {
        const struct mysql_ddl_range_entry *e = j->entries[i];
        read_entry(v, e);
        print_state(v, "read", e->offset + 1);
        history_commit(v->h);
        undo_entry(v, e);
        print_state(v, "step", e->offset);
        read_entry(v, e);
        expect_settled(v->h, e->offset);
    }
}

static void go_back_and_forth(struct view *v, const struct mysql_ddl_range *j)
{
    history_commit(v->h);
    for (size_t i = j->count; i-- > 0;) {
        undo_entry(v, j->entries[i]);
        print_state(v, "undo", j->entries[i]->offset);
    }
    for (size_t i = 0; i < j->count; i++) {
        read_entry(v, j->entries[i]);
        print_state(v, "replay", j->entries[i]->offset + 1);
    }
    expect_settled(v->h, 0);
}

static bool replay(struct mysql_session *s, const struct binlog_pos *from,
                   const struct binlog_pos *to, struct error *err)
{
    struct mysql_ddl_range j = { 0 };
    struct view fresh = { history_new(), mysql_session_server(s) };
    struct view catalog = { history_new(), mysql_session_server(s) };
    bool read = mysql_ddl_range_read(&j, s, from, to, err) && mysql_describe_all(s, catalog.h, err);
    if (read) {
        go_forwards(&fresh, &j);
        go_back_and_forth(&catalog, &j);
    }
    history_free(fresh.h);
    history_free(catalog.h);
    mysql_ddl_range_clear(&j);
    return read;
}

int main(int argc, char **argv)
{
    struct binlog_pos from, to;
    if (argc != 5 || !binlog_pos_set(&from, span_of(argv[2]), strtoull(argv[3], NULL, 10)) ||
        !binlog_pos_set(&to, span_of(argv[2]), strtoull(argv[4], NULL, 10))) {
        fputs("usage: replay PORT FILE FROM TO\n", stderr);
        return 2;
    }
    char host[] = "127.0.0.1", account[] = "canal";
    struct instance_settings settings = {
        .master = { .host = host, .port = strtol(argv[1], NULL, 10), .ssl_mode = SSL_DISABLED },
        .username = account,
        .password = account,
        .timeout_seconds = 60,
        .max_event_bytes = INT32_MAX,
        .max_inflated_bytes = INT32_MAX,
    };
    struct error err;
    struct mysql_conn_params route = { .settings = &settings, .endpoint = &settings.master };
    struct mysql_session *s = mysql_session_open(&route, &err);
    bool done = s && replay(s, &from, &to, &err);
    if (s)
        mysql_session_close(s);
    if (!done)
        fprintf(stderr, "replay: %s\n", err.cause);
    return !done;
}
