#include "source/mysql/sql_text.h"

#include <stdlib.h>
#include <strings.h>

#include "protocol/alloc.h"
#include "schema/column_filter.h"
#include "source/mysql/ddl/dml.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/parser.h"
#include "source/mysql/missing/effects.h"
#include "source/mysql/row/table_map.h"

enum {
    MOST_VERDICTS = 65536
};

static char shown, withheld; /* their addresses are the verdicts */

struct mysql_sql_text {
    const struct source_context *context;
    const struct mysql_server_info *server;
    struct buf mapped; /* the names in each TABLE_MAP of a statement, as the event has them */

    uint64_t history_version; /* of the rest */
    struct map verdicts;      /* by the names in a TABLE_MAP */
    const char *all_tables;   /* the verdict on them all, or NULL */
};

struct mysql_sql_text *mysql_sql_text_new(const struct source_context *context,
                                          const struct mysql_server_info *server)
{
    struct mysql_sql_text *s = xcalloc(1, sizeof *s);
    s->context = context;
    s->server = server;
    return s;
}

void mysql_sql_text_free(struct mysql_sql_text *s)
{
    map_clear(&s->verdicts, NULL);
    buf_free(&s->mapped);
    free(s);
}

static void forget_outdated(struct mysql_sql_text *s)
{
    uint64_t version = history_version(s->context->history);
    if (s->history_version == version && s->verdicts.count < MOST_VERDICTS)
        return;
    map_clear(&s->verdicts, NULL);
    s->all_tables = NULL;
    s->history_version = version;
}

static bool allows_table(const struct mysql_sql_text *s, struct table_name name, bool *allowed,
                         struct error *err)
{
    if (!filter_table(s->context->filter, name, allowed, err))
        return false;
    *allowed = *allowed && !column_filter_covers(s->context->history, name);
    return true;
}

struct all_tables_verdict {
    const struct mysql_sql_text *s;
    bool allowed;
};

static bool judge_table(void *verdict, struct table_name name)
{
    struct all_tables_verdict *all = verdict;
    struct error err;
    if (!filter_is_system_schema(all->s->context->filter, name.schema) &&
        !allows_table(all->s, name, &all->allowed, &err))
        all->allowed = false;
    return all->allowed;
}

/* For text whose tables cannot be told. */
static bool allows_all_tables(struct mysql_sql_text *s)
{
    forget_outdated(s);
    if (!s->all_tables) {
        struct all_tables_verdict all = { s, true };
        mysql_table_each(s->context->history, s->server, NULL, judge_table, &all);
        s->all_tables = all.allowed ? &shown : &withheld;
    }
    return s->all_tables == &shown;
}

/* A table that no DDL has made may be one with hidden columns, renamed without logging. */
static bool may_be_renamed(const struct mysql_sql_text *s, struct table_name name)
{
    const struct history *h = s->context->history;
    return column_filter_active(h) && !mysql_table_exists(h, s->server, name);
}

static bool allows_mapped(struct mysql_sql_text *s, const struct binlog_table_map *map,
                          bool *allowed, struct error *err)
{
    const char *verdict = map_get(&s->verdicts, map->names);
    if (verdict) {
        *allowed = verdict == &shown;
        return true;
    }
    if (!allows_table(s, map->name, allowed, err))
        return false;
    *allowed = *allowed && !may_be_renamed(s, map->name);
    map_put(&s->verdicts, map->names, *allowed ? &shown : &withheld);
    return true;
}

/* Judges the tables that are mapped from offset to the statement's end, and lists them. A damaged
 * event is left for the decoder to report. */
static bool allows_maps(struct mysql_sql_text *s, const struct binlog_txn *t, uint64_t offset,
                        bool *allowed, struct error *err)
{
    struct binlog_event event;
    struct binlog_table_map map;
    s->mapped.size = 0;
    *allowed = false;
    for (uint64_t end = txn_buffer_end(t->buffer); offset < end;) {
        if (!binlog_txn_next(t, &offset, &event, err))
            return false;
        if (event.header.type == BINLOG_TABLE_MAP && binlog_table_map_read(event.body, &map)) {
            if (!allows_mapped(s, &map, allowed, err))
                return false;
            buf_add_span(&s->mapped, map.names);
            if (!*allowed || binlog_txn_has_one_map(t))
                break;
        } else if (!binlog_is_rows(event.header.type) || binlog_rows_end_statement(event.body)) {
            break;
        }
    }
    return true;
}

static ALWAYS_INLINE bool take_byte(struct input *c, uint8_t byte)
{
    return c->left > 0 && c->at[0] == byte && input_skip(c, 1);
}

/* Passes the words if they come next, in either case. As a rule memcmp settles it, with no call. */
static ALWAYS_INLINE bool take_words(struct input *c, const char *words)
{
    size_t size = strlen(words);
    return size <= c->left &&
           (memcmp(c->at, words, size) == 0 ||
            strncasecmp((const char *)c->at, words, size) == 0) &&
           input_skip(c, size);
}

/* Passes the name, with or without its quotes. */
static ALWAYS_INLINE bool take_name(struct input *c, const char *name)
{
    bool quoted = take_byte(c, '`');
    while (*name && take_byte(c, (uint8_t)*name))
        name++;
    return !*name && (!quoted || take_byte(c, '`'));
}

/* Recognises the commonest forms of a change to that table alone, so that they need no parsing. */
static bool plainly_changes(struct span sql, struct table_name name)
{
    struct input c = input_over(sql);
    bool inserts = take_words(&c, "INSERT INTO ");
    if (!inserts && !take_words(&c, "UPDATE ") && !take_words(&c, "DELETE FROM "))
        return false;
    struct input qualified = c;
    if (take_name(&qualified, name.schema) && take_byte(&qualified, '.'))
        c = qualified;
    return take_name(&c, name.table) &&
           (inserts ? take_byte(&c, ' ') || take_byte(&c, '(')
                    : take_words(&c, " SET ") || take_words(&c, " WHERE "));
}

static ALWAYS_INLINE bool next_mapped(struct input *c, struct table_name *name)
{
    return binlog_table_map_take_name(c, &name->schema) &&
           binlog_table_map_take_name(c, &name->table);
}

static bool is_mapped(const struct mysql_sql_text *s, struct table_name name)
{
    struct table_name mapped;
    for (struct input c = input_over(buf_span(&s->mapped)); next_mapped(&c, &mapped);) {
        if (mysql_name_same_table(mapped, name))
            return true;
    }
    return false;
}

/* A server may log one statement's changes to two engines in two transactions, and its text with
 * the first. So the text must name no other table. The log lacks its default schema. */
static bool allows_named(struct mysql_sql_text *s, struct span sql, unsigned version)
{
    struct input mapped = input_over(buf_span(&s->mapped));
    struct table_name first;
    if (!next_mapped(&mapped, &first))
        return false;
    if (plainly_changes(sql, first))
        return true;
    struct mysql_dml text;
    struct buf room = { 0 };
    bool all_mapped = true;
    mysql_dml_read(&text, sql,
                   (struct mysql_syntax){ .mariadb = s->server->mariadb, .version = version },
                   first.schema);
    for (size_t i = 0; all_mapped && i < text.write_count; i++)
        all_mapped = is_mapped(s, mysql_name_fold(&room, s->server, text.writes[i].table));
    buf_free(&room);
    mysql_dml_free(&text);
    return all_mapped || allows_all_tables(s);
}

struct span mysql_sql_text_of(const struct binlog_event *event)
{
    /* A rows query starts with a length that is too short to be of use. */
    size_t skipped = event->header.type == BINLOG_ROWS_QUERY && event->body.size > 0;
    return (struct span){ event->body.data + skipped, event->body.size - skipped };
}

bool mysql_sql_text_allows_annotation(struct mysql_sql_text *s, const struct binlog_txn *t,
                                      uint64_t start, uint64_t end, struct binlog_event *event,
                                      bool *allowed, struct error *err)
{
    forget_outdated(s);
    if (!allows_maps(s, t, end, allowed, err) || !binlog_txn_next(t, &start, event, err))
        return false;
    *allowed = *allowed && allows_named(s, mysql_sql_text_of(event), t->version);
    return true;
}

bool mysql_sql_text_allows_statement(struct mysql_sql_text *s,
                                     const struct mysql_statement_input *in, bool for_variables,
                                     bool *allowed, struct error *err)
{
    struct mysql_effects e = { .context = s->context, .server = s->server };
    struct table_name name;
    struct mysql_ddl p;
    mysql_ddl_parse(&p, in);
    bool good = mysql_effects_of_statement(&e, &p, MYSQL_INSIDE_TXN, err);
    mysql_ddl_free(&p);
    *allowed = e.unnamed || (for_variables && e.lacks_triggers) ? allows_all_tables(s)
                                                                : e.changed.size > 0;
    for (struct input c = input_over(buf_span(&e.changed));
         good && *allowed && mysql_name_list_next(&c, &name.schema) &&
         mysql_name_list_next(&c, &name.table);)
        good = allows_table(s, name, allowed, err);
    mysql_effects_clear(&e);
    return good;
}
