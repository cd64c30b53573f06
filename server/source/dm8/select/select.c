#include "source/dm8/select/select.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/input.h"
#include "base/utf8.h"
#include "protocol/alloc.h"
#include "source/dm8/select/select_value.h"

struct dm8_select_sql {
    const struct dm8_selection *selection;
    struct buf sql;
    enum odbc_column *columns;
    struct odbc_param *parameters;
    size_t parameter_count;
};

struct odbc_param dm8_parameter_for(const struct column *c, struct span value)
{
    enum odbc_param_type text = c->type.kind == TYPE_CHAR ? ODBC_AS_CHAR : ODBC_AS_VARCHAR;
    return (struct odbc_param){ value, type_is_bytes(&c->type) ? ODBC_AS_BYTES : text };
}

static bool is_skipped(const struct dm8_selection *q, size_t column)
{
    return q->skipped && q->skipped[column];
}

static void add_bound_value(void *select_sql, size_t part, struct span value)
{
    struct dm8_select_sql *r = select_sql;
    const struct dm8_selection *q = r->selection;
    buf_add_byte(&r->sql, '?');
    r->parameters[r->parameter_count++] =
        dm8_parameter_for(&q->table->def.columns[q->order[part]], value);
}

void dm8_keyset_add_parts(struct keyset *k, const struct dm8_table *t, const size_t *columns,
                          size_t count)
{
    struct buf name = { 0 };
    for (size_t i = 0; i < count; i++) {
        name.size = 0;
        dm8_add_name(&name, t->def.columns[columns[i]].name);
        keyset_add_part(k, buf_text(&name), buf_text(&name), false);
    }
    buf_free(&name);
}

static bool write_select(struct dm8_select_sql *r, struct error *err)
{
    const struct dm8_selection *q = r->selection;
    const struct dm8_table *t = q->table;
    for (size_t i = 0; i < t->def.column_count; i++) {
        buf_add_text(&r->sql, i == 0 ? "SELECT " : ", ");
        if (is_skipped(q, i))
            buf_add_byte(&r->sql, '0');
        else
            dm8_add_name(&r->sql, t->def.columns[i].name);
        r->columns[i] = is_skipped(q, i) ? ODBC_TEXT : dm8_select_value_type(&t->def.columns[i]);
    }
    buf_add_text(&r->sql, " FROM ");
    dm8_add_table_name(&r->sql, t);
    if (q->as_of > 0)
        buf_printf(&r->sql, " AS OF SCN %" PRIu64, q->as_of);
    for (size_t i = 0; i < q->parameter_count; i++)
        r->parameters[r->parameter_count++] = q->parameters[i];
    if (q->where)
        buf_printf(&r->sql, " WHERE (%s)", q->where);
    struct keyset k = {
        .dialect = DIALECT_DM8, .sql = &r->sql, .add_value = add_bound_value, .arg = r
    };
    dm8_keyset_add_parts(&k, t, q->order, q->order_count);
    bool good = keyset_add_range(&k, q->where ? " AND " : " WHERE ", q->after, q->up_to, err);
    keyset_add_order(&k, q->descending);
    if (q->limit > 0)
        keyset_add_limit(&k, q->limit);
    keyset_clear(&k);
    return good;
}

static bool execute(struct dm8_session *s, const struct dm8_selection *selection, struct error *err)
{
    struct dm8_select_sql r = { .selection = selection };
    /* Each of the two bounds has at most two parameters for a column. */
    r.parameters =
        xcalloc(selection->parameter_count + 4 * selection->order_count + 1, sizeof *r.parameters);
    r.columns = xcalloc(selection->table->def.column_count + 1, sizeof *r.columns);
    bool good = write_select(&r, err);
    struct odbc_query query = { .sql = buf_text(&r.sql),
                                .columns = r.columns,
                                .parameters = r.parameters,
                                .parameter_count = r.parameter_count,
                                .lob_limit = selection->lob_limit };
    good = good && odbc_conn_execute(s->conn, &query, err);
    buf_free(&r.sql);
    free(r.columns);
    free(r.parameters);
    return good;
}

struct dm8_select_fetch {
    const struct dm8_selection *selection;
    dm8_visit_selected *visit;
    void *arg;
    struct buf text, resume_key;
    struct entry_value *row;
    bool stopped;
};

static struct span resume_key_of(struct dm8_select_fetch *r, const struct odbc_value *cells)
{
    const struct dm8_selection *q = r->selection;
    r->resume_key.size = 0;
    for (size_t i = 0; i < q->order_count; i++) {
        r->text.size = 0;
        dm8_select_value_add_parameter(&r->text, &q->table->def.columns[q->order[i]],
                                       cells[q->order[i]].text);
        buf_add_counted(&r->resume_key, 4, buf_span(&r->text));
    }
    return buf_span(&r->resume_key);
}

static bool on_row(void *arg, const struct odbc_value *cells, struct error *err)
{
    struct dm8_select_fetch *r = arg;
    const struct dm8_table *t = r->selection->table;
    struct span resume_key = resume_key_of(r, cells);
    r->text.size = 0;
    for (size_t i = 0; i < t->def.column_count; i++) {
        size_t start = r->text.size;
        bool absent = cells[i].too_long || is_skipped(r->selection, i);
        r->row[i].state = absent ? VALUE_ABSENT : cells[i].null ? VALUE_NULL : VALUE_PRESENT;
        if (r->row[i].state == VALUE_PRESENT)
            dm8_select_value_add(&r->text, &t->def.columns[i], cells[i].text);
        r->row[i].updated = true;
        r->row[i].text.size = r->text.size - start;
    }
    const uint8_t *at = buf_span(&r->text).data;
    for (size_t i = 0; i < t->def.column_count; at += r->row[i++].text.size) {
        r->row[i].text.data = at;
        if (!utf8_valid(r->row[i].text))
            return error_set(err, "a value of %s.%s.%s is not valid UTF-8", t->def.schema,
                             t->def.name, t->def.columns[i].name);
    }
    r->stopped = !r->visit(r->arg, r->row, resume_key);
    return !r->stopped;
}

static bool read_rows(struct dm8_session *s, const struct dm8_selection *selection,
                      dm8_visit_selected *visit, void *arg, struct error *err)
{
    struct dm8_select_fetch r = { .selection = selection, .visit = visit, .arg = arg };
    r.row = xcalloc(selection->table->def.column_count + 1, sizeof *r.row);
    bool good = odbc_conn_rows(s->conn, on_row, &r, err) || r.stopped;
    buf_free(&r.text);
    buf_free(&r.resume_key);
    free(r.row);
    return good;
}

bool dm8_select(struct dm8_session *s, const struct dm8_selection *selection,
                dm8_visit_selected *visit, void *arg, struct error *err)
{
    return execute(s, selection, err) && read_rows(s, selection, visit, arg, err);
}

bool dm8_refuse_long_value(const struct instance_settings *s, const char *column, struct error *err)
{
    error_fatal(err, "limit-exceeded",
                "a value of %s is longer than canald.limit.inflated.bytes, which is %" PRId64,
                column, s->max_inflated_bytes);
    return error_hint(err, "Raise that setting, or hide the column with "
                           "canal.instance.filter.black.field, and run canalctl reload.");
}

struct dm8_key_search {
    struct dm8_table *table;
    struct dm8_syntax syntax;
    struct index *primary;
};

/* Adds c to k->primary if it is a key column that is not there yet. c may be NULL. */
static void add_key_column(struct dm8_key_search *k, struct column *c)
{
    if (!c || !c->key)
        return;
    for (size_t i = 0; i < k->primary->part_count; i++) {
        if (strcmp(k->primary->parts[i].column, c->name) == 0)
            return;
    }
    index_add_part(k->primary, c->name);
    c->nullable = c->nullable_unsure = false;
}

static bool on_key_column_row(void *search, const struct odbc_value *row, struct error *err)
{
    (void)err;
    struct dm8_key_search *k = search;
    add_key_column(k, dm8_table_column(k->table, k->syntax, odbc_value_text(row)));
    return true;
}

/* Any order of the key's columns gives the right rows, but only the order of the server's index is
 * fast. Key columns that the server does not list come last. */
bool dm8_choose_key(struct dm8_session *s, struct dm8_table *t, const struct db_key_needs *needs,
                    struct db_key *key, struct error *err)
{
    table_remove_indexes(&t->def);
    struct dm8_key_search k = { t, s->syntax, table_add_index(&t->def, t->key_name) };
    k.primary->primary = k.primary->unique = true;
    struct odbc_param names[] = { { .value = span_of(t->def.schema) },
                                  { .value = span_of(t->def.name) } };
    struct odbc_query query = {
        .sql = "SELECT C.COLUMN_NAME FROM ALL_CONS_COLUMNS C, ALL_CONSTRAINTS K "
               "WHERE C.OWNER = ? AND C.TABLE_NAME = ? AND K.OWNER = C.OWNER AND "
               "K.CONSTRAINT_NAME = C.CONSTRAINT_NAME AND K.CONSTRAINT_TYPE = 'P' "
               "ORDER BY C.POSITION",
        .columns = ODBC_COLUMNS(ODBC_NAME),
        .parameters = names,
        .parameter_count = COUNT_OF(names),
    };
    if (!odbc_conn_query(s->conn, &query, on_key_column_row, &k, err))
        return false;
    for (size_t i = 0; i < t->def.column_count; i++)
        add_key_column(&k, &t->def.columns[i]);
    *key = db_key_choose(&t->def, NULL, needs);
    return true;
}
