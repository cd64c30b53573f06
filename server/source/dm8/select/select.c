/* The server alone compares keys, so any collation will do. A mark is a row's key as the server
 * gave it: each value after its size (4). DM8 is not known to compare rows of values, so
 * (a, b) > (?, ?) is spelt a >= ? AND (a > ? OR b > ?), which also starts an index scan. */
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
    const char *joint; /* what precedes the next condition */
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

static void compare(struct dm8_select_sql *r, const struct column *c, const char *how,
                    struct span value)
{
    dm8_add_name(&r->sql, c->name);
    buf_printf(&r->sql, " %s ?", how);
    r->parameters[r->parameter_count++] = dm8_parameter_for(c, value);
}

static void join(struct dm8_select_sql *r)
{
    buf_add_text(&r->sql, r->joint);
    r->joint = " AND ";
}

static bool add_bound(struct dm8_select_sql *r, struct span resume_key, bool upper,
                      struct error *err)
{
    const struct dm8_selection *q = r->selection;
    struct input in = input_over(resume_key);
    if (resume_key.size == 0)
        return true;
    join(r);
    for (size_t i = 0; i < q->order_count; i++) {
        const struct column *c = &q->table->def.columns[q->order[i]];
        struct span value;
        bool last = i + 1 == q->order_count;
        if (!input_counted(&in, 4, &value) || (last && in.left > 0))
            return error_set(err, "the place to go on from does not fit the table's key");
        compare(r, c, upper ? "<=" : last ? ">" : ">=", value);
        if (last)
            break;
        buf_add_text(&r->sql, " AND (");
        compare(r, c, upper ? "<" : ">", value);
        buf_add_text(&r->sql, " OR ");
    }
    for (size_t i = 1; i < q->order_count; i++)
        buf_add_byte(&r->sql, ')');
    return true;
}

static bool add_conditions(struct dm8_select_sql *r, struct error *err)
{
    const struct dm8_selection *q = r->selection;
    for (size_t i = 0; i < q->parameter_count; i++)
        r->parameters[r->parameter_count++] = q->parameters[i];
    if (q->where) {
        join(r);
        buf_printf(&r->sql, "(%s)", q->where);
    }
    return add_bound(r, q->after, false, err) && add_bound(r, q->through, true, err);
}

static bool compose(struct dm8_select_sql *r, struct error *err)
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
    if (!add_conditions(r, err))
        return false;
    for (size_t i = 0; i < q->order_count; i++) {
        buf_add_text(&r->sql, i == 0 ? " ORDER BY " : ", ");
        dm8_add_name(&r->sql, t->def.columns[q->order[i]].name);
        buf_add_text(&r->sql, q->descending ? " DESC" : "");
    }
    if (q->limit > 0)
        buf_printf(&r->sql, " FETCH FIRST %" PRIu64 " ROWS ONLY", q->limit);
    return true;
}

static bool start(struct dm8_session *s, const struct dm8_selection *selection, struct error *err)
{
    struct dm8_select_sql r = { .selection = selection, .joint = " WHERE " };
    r.parameters =
        xcalloc(selection->parameter_count + 4 * selection->order_count + 1, sizeof *r.parameters);
    r.columns = xcalloc(selection->table->def.column_count + 1, sizeof *r.columns);
    bool good = compose(&r, err);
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
    bool enough;
};

static struct span mark_of(struct dm8_select_fetch *r, const struct odbc_value *cells)
{
    const struct dm8_selection *q = r->selection;
    r->resume_key.size = 0;
    for (size_t i = 0; i < q->order_count; i++) {
        r->text.size = 0;
        dm8_select_value_add_parameter(&r->text, &q->table->def.columns[q->order[i]],
                                       cells[q->order[i]].text);
        buf_add_le(&r->resume_key, 4, r->text.size);
        buf_add_span(&r->resume_key, buf_span(&r->text));
    }
    return buf_span(&r->resume_key);
}

static bool take_row(void *arg, const struct odbc_value *cells, struct error *err)
{
    struct dm8_select_fetch *r = arg;
    const struct dm8_table *t = r->selection->table;
    struct span resume_key = mark_of(r, cells);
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
    r->enough = !r->visit(r->arg, r->row, resume_key);
    return !r->enough;
}

static bool read_rows(struct dm8_session *s, const struct dm8_selection *selection,
                      dm8_visit_selected *visit, void *arg, struct error *err)
{
    struct dm8_select_fetch r = { .selection = selection, .visit = visit, .arg = arg };
    r.row = xcalloc(selection->table->def.column_count + 1, sizeof *r.row);
    bool good = odbc_conn_rows(s->conn, take_row, &r, err) || r.enough;
    buf_free(&r.text);
    buf_free(&r.resume_key);
    free(r.row);
    return good;
}

bool dm8_select(struct dm8_session *s, const struct dm8_selection *selection,
                dm8_visit_selected *visit, void *arg, struct error *err)
{
    return start(s, selection, err) && read_rows(s, selection, visit, arg, err);
}

bool dm8_refuse_long_value(const struct instance_settings *s, const char *column, struct error *err)
{
    error_fatal(err, "limit-exceeded",
                "a value of %s is longer than canald.limit.inflated.bytes, which is %" PRId64,
                column, s->max_inflated_bytes);
    return error_hint(err, "Raise that setting, or hide the column with "
                           "canal.instance.filter.black.field, and run canalctl reload.");
}

struct ordering {
    const struct dm8_table *table;
    struct dm8_syntax syntax;
    size_t *order, count;
};

static void add_key_column(struct ordering *o, const struct column *c)
{
    if (!c || !c->key)
        return;
    size_t column = (size_t)(c - o->table->def.columns);
    for (size_t i = 0; i < o->count; i++) {
        if (o->order[i] == column)
            return;
    }
    o->order[o->count++] = column;
}

static bool take_key_column(void *arg, const struct odbc_value *row, struct error *err)
{
    (void)err;
    struct ordering *o = arg;
    add_key_column(o, dm8_table_column(o->table, o->syntax, odbc_value_text(row)));
    return true;
}

/* Any order of the key's columns is right, and the index's is fast. */
bool dm8_select_order(struct dm8_session *s, const struct dm8_table *t, size_t **order,
                      size_t *count, struct error *err)
{
    struct ordering o = { t, s->syntax, xcalloc(t->def.column_count + 1, sizeof *o.order), 0 };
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
    bool good = odbc_conn_query(s->conn, &query, take_key_column, &o, err);
    for (size_t i = 0; i < t->def.column_count; i++)
        add_key_column(&o, &t->def.columns[i]);
    *order = o.order;
    *count = o.count;
    return good;
}
