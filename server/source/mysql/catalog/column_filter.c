#include "source/mysql/catalog/column_filter.h"

#include <stdlib.h>

#include "base/kvline.h"
#include "base/text.h"
#include "protocol/alloc.h"
#include "schema/column_filter_ddl.h"
#include "schema/column_filter_validate.h"
#include "source/mysql/catalog/ddl_range.h"
#include "source/mysql/catalog/information_schema.h"
#include "source/mysql/ddl/temporary.h"
#include "source/mysql/locate.h"
#include "source/mysql/settings.h"
#include "source/note.h"

static void apply_clauses(struct column_filter_ddl ddl, const struct mysql_ddl *p)
{
    struct column_filter_change *changes = xcalloc(p->clause_count + 1, sizeof *changes);
    size_t count = 0;
    ddl.conditional = false;
    for (size_t i = 0; i < p->clause_count; i++) {
        const struct mysql_clause *c = &p->clauses[i];
        if (c->kind > MYSQL_CLAUSE_DROP_COLUMN)
            continue;
        changes[count++] =
            (struct column_filter_change){ c->kind == MYSQL_CLAUSE_ADD_COLUMN ? NULL : c->name,
                                           c->kind == MYSQL_CLAUSE_DROP_COLUMN ? NULL
                                                                               : c->new_name };
        ddl.conditional |= c->conditional;
    }
    column_filter_ddl_alter(ddl, p->tables[0], changes, count);
    free(changes);
}

static void apply_alter(struct column_filter_ddl ddl, const struct mysql_ddl *p)
{
    const struct table_name *tables = p->tables;
    if (!ddl.backward)
        apply_clauses(ddl, p);
    if (p->second == MYSQL_SECOND_TABLE_NEW_NAME) {
        column_filter_ddl_rename(ddl, tables[0], tables[1], false);
    } else if (p->second == MYSQL_SECOND_TABLE_FROM_PARTITION) {
        column_filter_ddl_create_like(ddl, tables[0], tables[1]);
    } else if (p->second == MYSQL_SECOND_TABLE_EXCHANGED) {
        column_filter_ddl_move_rows(ddl, tables[0], tables[1]);
        column_filter_ddl_move_rows(ddl, tables[1], tables[0]);
    } else if (p->second == MYSQL_SECOND_TABLE_TO_PARTITION) {
        column_filter_ddl_move_rows(ddl, tables[1], tables[0]);
        column_filter_ddl_drop(ddl, tables[1]);
    }
    if (ddl.backward)
        apply_clauses(ddl, p);
}

static void apply_create(struct column_filter_ddl ddl, const struct mysql_ddl *p)
{
    if (p->table_count > 1) {
        column_filter_ddl_create_like(ddl, p->tables[1], p->tables[0]);
        return;
    }
    const char **columns = xcalloc(p->clause_count + 1, sizeof *columns);
    struct column_filter_table table = { p->tables[0], columns, 0 };
    for (size_t i = 0; i < p->clause_count; i++) {
        if (p->clauses[i].kind == MYSQL_CLAUSE_ADD_COLUMN)
            columns[table.count++] = p->clauses[i].new_name;
    }
    column_filter_ddl_create(ddl, &table);
    free(columns);
}

/* Whether a later pair of a RENAME TABLE renames the table that p->tables[index] names. */
static bool is_renamed_again(const struct mysql_ddl *p, size_t index)
{
    for (size_t i = index + 1; i < p->table_count; i += 2) {
        if (table_name_equal(p->tables[i], p->tables[index]))
            return true;
    }
    return false;
}

static void apply_renames(struct column_filter_ddl ddl, const struct mysql_ddl *p)
{
    size_t pairs = p->table_count / 2;
    for (size_t n = 0; n < pairs; n++) {
        size_t to = 2 * (ddl.backward ? pairs - 1 - n : n) + 1;
        column_filter_ddl_rename(ddl, p->tables[to - 1], p->tables[to], is_renamed_again(p, to));
    }
}

static void apply_statement(const struct mysql_statement_input *in, struct column_filter_ddl ddl)
{
    struct mysql_ddl p;
    mysql_ddl_parse(&p, in);
    if (!ddl.backward)
        mysql_temporary_resolve(&p, ddl.history);
    ddl.conditional = p.conditional;
    enum mysql_ddl_verb verb = p.temporary ? MYSQL_DDL_NONE : p.verb;
    if (verb == MYSQL_DDL_CREATE && p.table_count > 0)
        apply_create(ddl, &p);
    else if (verb == MYSQL_DDL_ALTER && p.table_count > 0)
        apply_alter(ddl, &p);
    else if (verb == MYSQL_DDL_RENAME)
        apply_renames(ddl, &p);
    else if (verb == MYSQL_DDL_DROP_DATABASE || (verb == MYSQL_DDL_CREATE_DATABASE && p.replaces))
        column_filter_ddl_drop(ddl, (struct table_name){ p.database, NULL });
    for (size_t i = 0; verb == MYSQL_DDL_DROP && i < p.table_count; i++)
        column_filter_ddl_drop(ddl, p.tables[i]);
    mysql_ddl_free(&p);
}

void mysql_column_filter_apply_ddl(const struct source_context *context,
                                   const struct mysql_statement_input *in)
{
    struct history *h = context->history;
    struct buf calls = { 0 }, *notes = emitter_notes(context->emitter);
    if (notes)
        apply_statement(in, (struct column_filter_ddl){ h, .calls = &calls });
    if (calls.size > 0)
        note_add(notes, NOTE_COLUMN_DDL, buf_span(&calls));
    buf_free(&calls);
    if (column_filter_active(h))
        apply_statement(in, (struct column_filter_ddl){ .history = h });
}

static bool add_name(void *names, struct table_name name)
{
    name_list_add_table(names, name);
    return true;
}

/* The names are listed first, since a history must not change while it is walked. */
void mysql_column_filter_each_table(struct history *h, source_table_fn *visit, void *arg)
{
    const struct mysql_server_info server = { 0 }; /* the names in a history are folded already */
    struct buf list = { 0 };
    mysql_table_each(h, &server, NULL, add_name, &list);
    struct input names = input_over(buf_span(&list));
    for (struct table_name name; name_list_next_table(&names, &name);) {
        struct mysql_table *t = mysql_table_load(h, &server, name);
        if (!t)
            continue;
        struct column_filter_table table = mysql_column_filter_table(name, t);
        visit(arg, &table, t->def.state == TABLE_SKIPPED);
        free((void *)table.columns);
        mysql_table_free(t);
    }
    buf_free(&list);
}

static bool validate_history(const struct source_context *context, struct error *err)
{
    return source_validate_column_filter(context, context->history, err);
}

static bool add_existing(void *existing, struct table_name name, struct error *err)
{
    (void)err;
    column_filter_add_existing(existing, name);
    return true;
}

/* A fatal error before the first transaction has rolled back the records that the start made, so
 * they are made again, in a copy. */
bool mysql_column_filter_inherit(const struct source_context *context, struct mysql_session *s,
                                 struct table_name name, const struct mysql_table *t,
                                 struct buf *changes, struct error *err)
{
    if (!column_filter_is_set(&context->settings->filter))
        return true;
    struct history *copy = history_new();
    history_copy(context->history, COLUMN_FILTER_PREFIX, copy);
    column_filter_configure(copy, &context->settings->filter);
    source_validate_column_filter(context, copy, &(struct error){ 0 });

    struct map existing = { 0 };
    struct column_filter_table table = mysql_column_filter_table(name, t);
    bool listed = mysql_describe_names(s, add_existing, &existing, err);
    if (listed)
        column_filter_inherit(copy, &table, &existing, changes);
    free((void *)table.columns);
    history_free(copy);
    map_clear(&existing, NULL);
    return listed;
}

/* Applies the statements of the binlog file that ends at `end`: those at `from` or later, or all if
 * `from` has no file. */
static bool apply_file(struct mysql_session *s, const struct binlog_pos *end,
                       const struct binlog_pos *from, struct column_filter_ddl ddl,
                       struct error *err)
{
    struct binlog_pos start = *end;
    start.offset = BINLOG_FIRST_OFFSET;
    struct mysql_ddl_range range = { 0 };
    bool read = mysql_ddl_range_read(
        &range, s, from->file[0] && binlog_pos_compare(from, &start) > 0 ? from : &start, end, err);
    for (size_t n = 0; read && n < range.count; n++) {
        struct mysql_statement_input in = mysql_ddl_range_input(
            range.entries[ddl.backward ? range.count - 1 - n : n], mysql_session_server(s));
        apply_statement(&in, ddl);
    }
    mysql_ddl_range_clear(&range);
    return read;
}

/* Moves the records from `from` to the binlog's end and, unless `to` is NULL, back to `to`. One
 * file is read at a time, to bound the memory. */
static bool move_records(struct mysql_session *s, struct history *h, const struct binlog_pos *from,
                         const struct binlog_pos *to, struct error *err)
{
    size_t count;
    struct binlog_pos *ends = binlog_list_files(s, &count, err);
    bool read = ends;
    for (size_t i = 0; read && i < count; i++)
        read = apply_file(s, &ends[i], from, (struct column_filter_ddl){ .history = h }, err);
    while (read && to && count-- > 0)
        read = apply_file(s, &ends[count], to,
                          (struct column_filter_ddl){ .history = h, .backward = true }, err);
    free(ends);
    return read || error_prefix(err, "cannot read the DDL for the field filters");
}

/* Sets *pos to where `at` lies in this server's binlog, and leaves it alone if that cannot be
 * worked out. If `at` has been purged, *pos has no file, which stands for the start of the oldest.
 * Returns false only after a transient error. */
static bool find_binlog_pos(struct mysql_session *s, const struct mysql_position *at,
                            struct binlog_pos *pos, struct error *err)
{
    struct mysql_position found = { 0 };
    struct error why;
    uint32_t created = 0;
    bool good;
    if (mysql_position_is_from(at, s) && at->pos.file[0]) {
        good = mysql_locate_listed(s, &at->pos, &why) &&
               mysql_locate_created(s, at->pos.file, &created, &why);
        found.pos = created == at->created ? at->pos : (struct binlog_pos){ 0 };
    } else if (mysql_position_has_gtids_of(at, mysql_session_server(s))) {
        char *set = text_copy(mysql_gtids_text(mysql_position_read_set(at)));
        good = mysql_locate_gtids(s, set, &found, &why);
        free(set);
    } else {
        return true;
    }
    if (good || mysql_locate_found_gap(&why))
        *pos = good ? found.pos : (struct binlog_pos){ 0 };
    mysql_position_clear(&found);
    if (good || !why.transient)
        return true;
    *err = why;
    return false;
}

/* As find_binlog_pos, for the position of the records: their own cursor, or else `stored`. */
static bool find_records_pos(struct mysql_session *s, struct history *h, const char *stored,
                             struct binlog_pos *pos, struct error *err)
{
    char *cursor = column_filter_cursor(h);
    struct mysql_position at = { 0 };
    struct error ignored; /* the cursor may be that of another kind of source */
    const char *text = cursor ? cursor : stored;
    bool good = true;
    if (text && mysql_position_parse(&at, text, &ignored))
        good = find_binlog_pos(s, &at, pos, err);
    mysql_position_clear(&at);
    free(cursor);
    return good;
}

bool mysql_column_filter_move(const struct source_context *context, struct mysql_session *s,
                              const char *stored, const struct mysql_position *at,
                              struct error *err)
{
    struct history *h = context->history;
    struct binlog_pos from = at->pos;
    column_filter_configure(h, &context->settings->filter);
    if (column_filter_active(h)) {
        if (!find_records_pos(s, h, stored, &from, err) ||
            !move_records(s, h, &from, &at->pos, err))
            return false;
    }
    column_filter_start(h);
    return true;
}

bool mysql_column_filter_start(const struct source_context *context, struct mysql_session *s,
                               const struct mysql_position *at, struct error *err)
{
    struct history *h = context->history;
    struct binlog_pos pos = at->pos;
    struct error ignored; /* the DDL ahead may explain a name, and validation is then repeated */
    bool has_new_names = column_filter_configure(h, &context->settings->filter);
    if (!has_new_names && validate_history(context, &ignored))
        return true;
    if (!pos.file[0] && !find_binlog_pos(s, at, &pos, err))
        return false;
    if (pos.file[0] && !move_records(s, h, &pos, &pos, err))
        return false;
    column_filter_start(h);
    return validate_history(context, err);
}

/* Before the instance's first start, a configured start position is assumed to lie at the start of
 * the oldest file. */
static bool update_records(const struct source_context *context, struct mysql_session *s,
                           struct error *err)
{
    const struct endpoint *e = mysql_session_params(s)->endpoint;
    struct history *h = context->history;
    char *cursor = column_filter_cursor(h);
    const struct mysql_start_settings *start = mysql_start_settings_of(context->settings, e);
    bool reads_binlog = cursor || start->journal_name || start->gtid || e->timestamp_ms;
    struct binlog_pos from = { 0 };
    bool good = !cursor || (binlog_end(s, &from, err) && find_records_pos(s, h, NULL, &from, err));
    free(cursor);
    column_filter_configure(h, &context->settings->filter);
    if (good && reads_binlog)
        good = move_records(s, h, &from, NULL, err);
    if (!good || !mysql_describe_all(s, h, err))
        return false;
    column_filter_start(h);
    return validate_history(context, err);
}

bool mysql_column_filter_update(const struct source_context *context, struct error *err)
{
    char *cursor = column_filter_cursor(context->history);
    uint64_t standby = 0;
    if (cursor)
        kvline_get_number(cursor, "standby", &standby);
    free(cursor);
    struct mysql_conn_params conn_params = mysql_conn_params_of(context, standby != 0);
    struct mysql_session *s = mysql_session_open(&conn_params, err);
    if (!s)
        return false;
    bool good = update_records(context, s, err);
    mysql_session_close(s);
    return good;
}
