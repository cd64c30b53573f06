#include "source/mysql/row/row_codec.h"

#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/mysql/catalog/column_filter.h"
#include "source/mysql/row/table_map_check.h"
#include "source/mysql/row/value.h"

enum {
    LAYOUT_BYTES_PER_COLUMN = 96 /* beside its name and type */
};

bool row_plan_hint(const struct source_context *context, struct table_name name, struct error *err)
{
    return error_hint(err,
                      "If the table is still as it was at that position, run canalctl schema %s "
                      "%s.%s --reread. Otherwise give its structure at that position with --define "
                      "'CREATE TABLE ...', or drop its rows with --skip.",
                      context->settings->name, name.schema, name.table);
}

bool row_plan_hint_key(struct error *err)
{
    return error_hint(err,
                      "Give the table a primary key on columns that it has, or hide those "
                      "that the log lacks with canal.instance.filter.black.field. To deliver its "
                      "updates without them, name it in canald.missing.rows.ignore.");
}

static struct column *add_bigint(struct table *t, const char *name,
                                 const struct logged_column *logged)
{
    struct column *column = table_add_column(t, name);
    column->type = xstrdup(logged->is_unsigned ? "bigint unsigned" : "bigint");
    column->nullable = logged->nullable;
    return column;
}

/* Aliyun RDS and PolarDB-X log a key of their own after the columns of a table that has none.
 * Returns its name, or NULL. On another server only a logged name tells it from a column that the
 * history has missed. */
static const char *find_implicit_key(const struct table *t, const struct logged_table *logged,
                                     const struct server *server)
{
    const struct logged_column *last = &logged->columns[logged->count - 1];
    if (logged->count != t->column_count + 1 || table_has_key(t) || last->type != TYPE_LONGLONG)
        return NULL;
    if (!last->name.data)
        return server_row_id(server);
    if (span_equal(last->name, span_of(POLARDB_ROW_ID)))
        return POLARDB_ROW_ID;
    return span_equal(last->name, span_of(ALIYUN_ROW_ID)) ? ALIYUN_ROW_ID : NULL;
}

/* Aliyun RDS updates mysql.ha_health_check every few seconds, and shows it to no account. Returns
 * NULL for any other table. */
static struct table *describe_health_check(struct table_name name, struct span description,
                                           const struct server *server)
{
    if (!table_name_equal(server, name, (struct table_name){ "mysql", "ha_health_check" }))
        return NULL;
    struct table *t = NULL;
    struct logged_table logged;
    if (logged_read(description, server, &logged) && logged.count == 2) {
        static const char *const by_width[] = { "latin1", "gbk", "utf8", "utf8mb4" };
        const struct logged_column *key = &logged.columns[1];
        const char *charset = key->collation ? server_charset(server, key->collation) : NULL;
        t = table_new();
        struct column *id = table_add_column(t, "id");
        id->type = xstrdup("bigint(20)");
        id->nullable_unsure = true;
        struct column *type = table_add_column(t, "type");
        type->type = xstrdup("char(1)");
        type->charset =
            xstrdup(charset ? charset : by_width[(key->length - 1) % COUNT_OF(by_width)]);
        type->key = true;
    }
    free(logged.columns);
    return t;
}

static bool may_be_hash(const struct logged_column *column)
{
    static const char prefix[] = "DB_ROW_HASH_";
    struct span name = column->name;
    return column->type == TYPE_LONGLONG && !column->is_signed &&
           (!name.data ||
            (name.size >= sizeof prefix && memcmp(name.data, prefix, sizeof prefix - 1) == 0));
}

static void add_unsure_hashes(struct table *t, const struct logged_table *logged)
{
    while (t->hashes_unsure && t->column_count < logged->count &&
           may_be_hash(&logged->columns[t->column_count]))
        add_bigint(t, "DB_ROW_HASH", &logged->columns[t->column_count])->hidden = true;
}

bool row_plan_fits(const struct table *t, const struct logged_table *logged,
                   const struct server *server)
{
    bool fits = t->column_count <= logged->count;
    for (size_t i = 0; fits && i < t->column_count; i++) {
        struct field f;
        struct error why;
        fits = field_parse(&f, &t->columns[i], &why) &&
               field_match(&f, &t->columns[i], &logged->columns[i], server, &why);
        field_free(&f);
    }
    for (size_t i = t->column_count; fits && i < logged->count; i++)
        fits = (t->hashes_unsure && may_be_hash(&logged->columns[i])) ||
               find_implicit_key(t, logged, server);
    return fits;
}

/* Early MySQL 5.7 computes a virtual BLOB's new value over its old one before it logs either. */
static bool is_garbled_before(const struct field *f, const struct column *column,
                              const struct server *server)
{
    enum logged_type type = f->type->logged_as;
    return !server->mariadb && server->version < 50722 && column->origin == COLUMN_GENERATED &&
           !column->key && (type == TYPE_BLOB || type == TYPE_JSON || type == TYPE_GEOMETRY);
}

static bool plan_field(struct field *f, const struct column *column,
                       const struct logged_column *logged, const struct style *style,
                       struct error *err)
{
    struct error why;
    if (!field_parse(f, column, &why))
        return error_stop(err, "type-unsupported", "column `%s`: %s", column->name, why.cause);
    if (!field_match(f, column, logged, style->server, &why))
        return error_stop(err, "table-mismatch", "column `%s` is known as %.200s%s%s%s, but %s",
                          column->name, column->type, column->charset ? " in " : "",
                          column->charset ? column->charset : "",
                          column->nullable ? "" : " NOT NULL", why.cause);
    field_reinterpret(f, style->latin1);
    f->shortcut = value_shortcut(f);
    f->garbled_before = is_garbled_before(f, column, style->server);
    return true;
}

struct entry_column row_plan_describe(const struct column *column, const struct field *f,
                                      size_t index)
{
    const struct field_type *type = f->type;
    return (struct entry_column){
        .name = column->name,
        .type = f->labels && f->labels->type ? f->labels->type : column->type,
        .index = (unsigned)index,
        .key = column->key,
        .sql_type = type->sql_type,
        .sql_type_null = type->sql_type_null ? type->sql_type_null : type->sql_type,
        .sql_type_promoted = type->sql_type_promoted ? type->sql_type_promoted : type->sql_type,
    };
}

static void lay_out(struct row_plan *p, const struct table *t, struct history *history,
                    const struct server *server, struct table_name name)
{
    struct entry_column *columns = xcalloc(p->count, sizeof *columns);
    p->memory = sizeof *p + p->count * (sizeof *p->fields + LAYOUT_BYTES_PER_COLUMN);
    for (size_t i = 0; i < p->count; i++) {
        const struct column *column = &t->columns[i];
        struct field *f = &p->fields[i];
        f->wanted = !column->hidden && column_filter_delivers(history, name, column->name);
        f->generated =
            column->hidden ? column->origin == COLUMN_PLAIN : column->origin == COLUMN_GENERATED;
        f->key = column->key;
        f->readable = f->wanted && (server->mariadb ? f->generated : f->kind == FIELD_JSON);
        p->any_readable |= f->readable;
        columns[i] = row_plan_describe(column, f, i);
        columns[i].hidden = !f->wanted;
        buf_add(&p->names, column->name, strlen(column->name) + 1);
        p->json_count += f->kind == FIELD_JSON;
        p->memory += strlen(column->name) + strlen(column->type);
        if (f->labels)
            p->memory += f->labels->text.capacity + f->labels->ends.capacity;
        if (column->hidden && column->origin == COLUMN_ROW_END && f->kind == FIELD_TEMPORAL)
            p->row_end = f;
    }
    p->memory += p->names.capacity;
    p->layout = entry_layout_new(columns, p->count);
    for (size_t i = 0; i < p->count; i++) {
        if (p->fields[i].wanted && !p->fields[i].generated)
            entry_layout_set_required(p->layout, i);
    }
    free(columns);
}

static struct row_plan *plan_columns(const struct table *t, const struct logged_table *logged,
                                     const struct style *style, struct error *err)
{
    if (logged->count != t->column_count) {
        error_stop(err, "table-mismatch", "it is known with %zu columns, but the log has %zu",
                   t->column_count, logged->count);
        return NULL;
    }
    struct row_plan *p = xcalloc(1, sizeof *p + logged->count * sizeof *p->fields);
    p->count = logged->count;
    for (size_t i = 0; i < p->count; i++) {
        if (!plan_field(&p->fields[i], &t->columns[i], &logged->columns[i], style, err)) {
            row_plan_free(p);
            return NULL;
        }
    }
    return p;
}

static struct row_plan *plan_known(struct table *t, struct span description,
                                   const struct style *style, struct error *err)
{
    struct row_plan *p = NULL;
    struct logged_table logged;
    if (logged_read(description, style->server, &logged)) {
        add_unsure_hashes(t, &logged);
        const char *key = find_implicit_key(t, &logged, style->server);
        if (key)
            add_bigint(t, key, &logged.columns[logged.count - 1])->key = true;
        p = plan_columns(t, &logged, style, err);
    } else if (logged.unknown_type) {
        error_stop(err, "type-unsupported",
                   "a column has type number %u, which canald cannot decode",
                   logged.unknown_type - 1);
    } else {
        error_stop(err, "event-malformed", "its TABLE_MAP event is damaged");
    }
    free(logged.columns);
    return p;
}

struct row_plan *row_plan_new(const struct source_context *context, const struct style *style,
                              struct table_name name, struct span description, bool *skip,
                              struct error *err)
{
    struct table *t = table_load(context->history, style->server, name);
    struct table *fixed = NULL;
    if ((!t || t->state == TABLE_UNKNOWN) &&
        (fixed = describe_health_check(name, description, style->server))) {
        table_free(t);
        t = fixed;
    }
    /* This stop has a remedy of its own, and no order skips it. */
    if (t && !mysql_column_filter_check(context->history, name, t, err)) {
        table_free(t);
        *skip = false;
        return NULL;
    }
    struct row_plan *p = NULL;
    if (t && t->state == TABLE_KNOWN)
        p = plan_known(t, description, style, err);
    else
        error_stop(err, "table-unknown", "its structure at this position is not known: %s",
                   t && t->reason ? t->reason : "the schema history has no such table");
    if (p)
        lay_out(p, t, context->history, style->server, name);
    else if (strncmp(err->code, "table-", strlen("table-")) == 0)
        row_plan_hint(context, name, err);
    else
        error_hint(err,
                   "To go on without this table, add it to canal.instance.filter.black.regex.");
    *skip = !p && ((t && t->state == TABLE_SKIPPED) || context->settings->filter.table_error);
    if (t)
        table_free(t);
    return p;
}

void row_plan_free(struct row_plan *p)
{
    if (!p)
        return;
    for (size_t i = 0; i < p->count; i++)
        field_free(&p->fields[i]);
    if (p->layout)
        entry_layout_free(p->layout);
    buf_free(&p->names);
    free(p);
}

const char *row_plan_column_name(const struct row_plan *p, size_t index)
{
    const char *name = (const char *)p->names.data;
    while (index-- > 0)
        name += strlen(name) + 1;
    return name;
}
