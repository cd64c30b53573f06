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
    MAX_VERDICTS = 65536
};

/* Their addresses are the verdicts. shown_unknown is for a table that the history lacks. */
static char shown, shown_unknown, withheld;

struct mysql_sql_text {
    const struct source_context *context;
    const struct mysql_server_info *server;
    /* Of the last text: a name list of the tables that it changes, and STATEMENT_CHANGES_*. */
    struct buf changed;
    unsigned flags;

    uint64_t history_version; /* for which the verdicts below hold */
    struct map verdicts;      /* by the names in a TABLE_MAP */
    const char *all_tables;   /* the verdict on all tables together, or NULL */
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
    buf_free(&s->changed);
    free(s);
}

static void drop_outdated_verdicts(struct mysql_sql_text *s)
{
    uint64_t version = history_version(s->context->history);
    if (s->history_version == version && s->verdicts.count < MAX_VERDICTS)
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

static bool check_table(void *verdict, struct table_name name)
{
    struct all_tables_verdict *all = verdict;
    struct error err;
    if (!filter_is_system_schema(all->s->context->filter, name.schema) &&
        !allows_table(all->s, name, &all->allowed, &err))
        all->allowed = false;
    return all->allowed;
}

/* Whether text may be delivered whose tables are unknown: only if every table allows it. */
static bool allows_all_tables(struct mysql_sql_text *s)
{
    s->flags |= STATEMENT_CHANGES_ANY;
    drop_outdated_verdicts(s);
    if (!s->all_tables) {
        struct all_tables_verdict all = { s, true };
        mysql_table_each(s->context->history, s->server, NULL, check_table, &all);
        s->all_tables = all.allowed ? &shown : &withheld;
    }
    return s->all_tables == &shown;
}

/* A table that the history lacks may be one with hidden columns that was renamed without
 * logging. */
static char *verdict_for_allowed(const struct mysql_sql_text *s, struct table_name name)
{
    const struct history *h = s->context->history;
    if (mysql_table_exists(h, s->server, name))
        return &shown;
    return column_filter_active(h) ? &withheld : &shown_unknown;
}

static bool allows_mapped(struct mysql_sql_text *s, const struct binlog_table_map *map,
                          bool *allowed, struct error *err)
{
    char *verdict = map_get(&s->verdicts, map->names);
    if (!verdict) {
        if (!allows_table(s, map->name, allowed, err))
            return false;
        verdict = *allowed ? verdict_for_allowed(s, map->name) : &withheld;
        map_put(&s->verdicts, map->names, verdict);
    }
    if (verdict == &shown_unknown)
        s->flags |= STATEMENT_CHANGES_UNKNOWN;
    *allowed = verdict != &withheld;
    return true;
}

/* Sets *allowed to whether all the tables that are mapped from offset to the statement's end allow
 * the text, and lists them in s->changed. A damaged event is left for the decoder to report. */
static bool allows_maps(struct mysql_sql_text *s, const struct binlog_txn *txn, uint64_t offset,
                        bool *allowed, struct error *err)
{
    struct binlog_event event;
    struct binlog_table_map map;
    s->changed.size = s->flags = 0;
    *allowed = false;
    for (uint64_t end = txn_buffer_end(txn->buffer); offset < end;) {
        if (!binlog_txn_next(txn, &offset, &event, err))
            return false;
        if (event.header.type == BINLOG_TABLE_MAP && binlog_table_map_read(event.body, &map)) {
            if (!allows_mapped(s, &map, allowed, err))
                return false;
            name_list_add_table(&s->changed, map.name);
            if (!*allowed || binlog_txn_has_one_map(txn))
                break;
        } else if (!binlog_is_rows(event.header.type) || binlog_rows_end_statement(event.body)) {
            break;
        }
    }
    return true;
}

static ALWAYS_INLINE bool accept_byte(struct input *input, uint8_t byte)
{
    return input->left > 0 && input->at[0] == byte && input_skip(input, 1);
}

/* Consumes words if they come next, in either case. Usually memcmp() decides, which is inlined. */
static ALWAYS_INLINE bool accept_words(struct input *input, const char *words)
{
    size_t size = strlen(words);
    return size <= input->left &&
           (memcmp(input->at, words, size) == 0 ||
            strncasecmp((const char *)input->at, words, size) == 0) &&
           input_skip(input, size);
}

/* Consumes name, with or without its quotes. */
static ALWAYS_INLINE bool accept_name(struct input *input, const char *name)
{
    bool quoted = accept_byte(input, '`');
    while (*name && accept_byte(input, (uint8_t)*name))
        name++;
    return !*name && (!quoted || accept_byte(input, '`'));
}

/* Recognises the commonest forms of a change to the table `name` alone, to save parsing them. */
static bool is_simple_change_of(struct span sql, struct table_name name)
{
    struct input input = input_over(sql);
    bool inserts = accept_words(&input, "INSERT INTO ");
    if (!inserts && !accept_words(&input, "UPDATE ") && !accept_words(&input, "DELETE FROM "))
        return false;
    struct input qualified = input;
    if (accept_name(&qualified, name.schema) && accept_byte(&qualified, '.'))
        input = qualified;
    return accept_name(&input, name.table) &&
           (inserts ? accept_byte(&input, ' ') || accept_byte(&input, '(')
                    : accept_words(&input, " SET ") || accept_words(&input, " WHERE "));
}

static bool is_mapped(const struct mysql_sql_text *s, struct table_name name)
{
    struct table_name mapped;
    for (struct input input = input_over(buf_span(&s->changed));
         name_list_next_table(&input, &mapped);) {
        if (table_name_equal(mapped, name))
            return true;
    }
    return false;
}

/* Whether the tables that sql names allow it. A server may log one statement's changes to two
 * engines in two transactions, and its text with the first. So the text must name no table that is
 * not mapped. The binlog lacks the text's default schema. */
static bool allows_named(struct mysql_sql_text *s, struct span sql, unsigned version)
{
    struct input mapped = input_over(buf_span(&s->changed));
    struct table_name first;
    if (!name_list_next_table(&mapped, &first))
        return false;
    if (is_simple_change_of(sql, first))
        return true;
    struct mysql_dml text;
    struct buf scratch = { 0 };
    bool all_mapped = true;
    mysql_dml_read(&text, sql,
                   (struct mysql_syntax){ .mariadb = s->server->mariadb, .version = version },
                   first.schema);
    for (size_t i = 0; all_mapped && i < text.write_count; i++)
        all_mapped = is_mapped(s, mysql_name_fold(&scratch, s->server, text.writes[i].table));
    buf_free(&scratch);
    mysql_dml_free(&text);
    return all_mapped || allows_all_tables(s);
}

struct span mysql_sql_text_of(const struct binlog_event *event)
{
    /* A ROWS_QUERY event starts with a one-byte length, which is too short to be of use. */
    size_t skipped = event->header.type == BINLOG_ROWS_QUERY && event->body.size > 0;
    return span_from(event->body, skipped);
}

bool mysql_sql_text_allows_annotation(struct mysql_sql_text *s, const struct binlog_txn *txn,
                                      uint64_t start, uint64_t end, struct binlog_event *event,
                                      bool *allowed, struct error *err)
{
    drop_outdated_verdicts(s);
    if (!allows_maps(s, txn, end, allowed, err) || !binlog_txn_next(txn, &start, event, err))
        return false;
    *allowed = *allowed && allows_named(s, mysql_sql_text_of(event), txn->version);
    return true;
}

bool mysql_sql_text_allows_statement(struct mysql_sql_text *s,
                                     const struct mysql_statement_input *in, bool for_variables,
                                     bool *allowed, struct error *err)
{
    struct mysql_effects e = { .context = s->context, .server = s->server };
    struct table_name name;
    struct mysql_ddl ddl;
    mysql_ddl_parse(&ddl, in);
    bool good = mysql_effects_of_statement(&e, &ddl, MYSQL_INSIDE_TXN, err);
    mysql_ddl_free(&ddl);
    s->changed.size = s->flags = 0;
    buf_add_span(&s->changed, buf_span(&e.changed));
    *allowed = e.unnamed || (for_variables && e.lacks_triggers) ? allows_all_tables(s)
                                                                : e.changed.size > 0;
    for (struct input input = input_over(buf_span(&e.changed));
         good && *allowed && name_list_next_table(&input, &name);)
        good = allows_table(s, name, allowed, err);
    mysql_effects_clear(&e);
    return good;
}

struct note_statement mysql_sql_text_conditions(const struct mysql_sql_text *s)
{
    return (struct note_statement){ .flags = s->flags, .changed = buf_span(&s->changed) };
}
