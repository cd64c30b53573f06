#include "source/dm8/tools/selftest_copy.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "base/utf8.h"
#include "protocol/alloc.h"
#include "protocol/view.h"

/* The columns of a row are a map from a name to one of these. */
struct dm8_copy_value {
    struct column column; /* of which only the type is set */
    bool null, is_date;
    char text[];
};

static void free_value(void *value)
{
    if (value)
        type_clear(&((struct dm8_copy_value *)value)->column.type);
    free(value);
}

static void free_row(void *row)
{
    if (row)
        map_clear(row, free_value);
    free(row);
}

void dm8_copy_free(struct dm8_copy *m)
{
    map_clear(&m->rows, free_row);
}

static void put_row(struct dm8_copy *m, struct view_list image)
{
    struct map *row = NULL;
    for (struct view_column c; view_next_column(&image, &c);) {
        if (!row) {
            row = xcalloc(1, sizeof *row);
            free_row(map_put(&m->rows, c.value, row));
        }
        struct dm8_copy_value *v = xcalloc(1, sizeof *v + c.value.size + 1);
        char *type = xstrndup((const char *)c.type.data, c.type.size);
        dm8_type_parse(&v->column.type, type);
        free(type);
        v->null = c.null;
        v->is_date = c.sql_type == JDBC_DATE;
        if (c.value.size > 0)
            memcpy(v->text, c.value.data, c.value.size);
        free_value(map_put(row, c.name, v));
    }
}

bool dm8_copy_take(void *copy, struct span entry)
{
    struct dm8_copy *m = copy;
    struct entry e;
    if (!view_entry(entry, &e))
        return false;
    if (e.event == EVENT_TRUNCATE || e.event == EVENT_ERASE)
        dm8_copy_free(m);
    struct view_list rows = view_rows(&e);
    for (struct span row; e.row_count > 0 && view_next(&rows, &row);) {
        struct view_list before = view_before(row);
        struct view_column id;
        if (view_next_column(&before, &id))
            free_row(map_remove(&m->rows, id.value));
        put_row(m, view_after(row));
    }
    return true;
}

const char *dm8_copy_value(const struct dm8_copy *m, const char *id, const char *column)
{
    const struct map *row = map_get(&m->rows, span_of(id));
    const struct dm8_copy_value *v = row ? map_get(row, span_of(column)) : NULL;
    return v && !v->null ? v->text : NULL;
}

/* The minus signs and the numbers of a text, without the zeros that say nothing. */
static char *skeleton(const char *text)
{
    struct buf bones = { 0 };
    size_t minuses = 0, depth = 0;
    for (const char *at = text; *at; at++) {
        minuses += *at == '-';
        depth += (size_t)(*at == '(') - (size_t)(*at == ')'); /* an interval's precisions */
        if (!isdigit((uint8_t)*at) || depth > 0)
            continue;
        bool fraction = at > text && at[-1] == '.';
        const char *start = at, *end = at + strspn(at, "0123456789");
        at = end - 1;
        while (!fraction && start < end && *start == '0')
            start++;
        while (fraction && start < end && end[-1] == '0')
            end--;
        if (start < end)
            buf_printf(&bones, "%c%.*s", fraction ? '.' : ' ', (int)(end - start), start);
    }
    char *result = xasprintf("%zu:%s", minuses, buf_text(&bones));
    buf_free(&bones);
    return result;
}

/* The log and the driver spell one value differently: in zeros, in padding, in exponents. */
static bool same_value(const struct column *c, const char *mined, const char *selected)
{
    size_t size = strlen(mined);
    if (c->type.kind == TYPE_CHAR)
        return strncmp(mined, selected, size) == 0 &&
               !selected[size + strspn(selected + size, " ")];
    if (c->type.kind == TYPE_VARCHAR || dm8_is_lob(c) || type_is_bytes(&c->type))
        return strcmp(mined, selected) == 0;
    if (type_is_float(&c->type)) {
        double a = strtod(mined, NULL), b = strtod(selected, NULL);
        if (!isfinite(a) || !isfinite(b))
            return isnan(a) ? isnan(b) : a == b;
        return fabs(a - b) <= fabs(b) * (c->type.kind == TYPE_FLOAT ? 1e-6 : 1e-14);
    }
    char *a = skeleton(mined), *b = skeleton(selected);
    bool same = strcmp(a, b) == 0;
    free(a);
    free(b);
    return same;
}

static bool compare_value(struct dm8_session *s, const char *table, const char *id,
                          const char *name, const struct dm8_copy_value *v, struct error *err)
{
    if (v->is_date && strchr(v->text, ':'))
        return error_set(err, "%s of row %s has a time, but the sqlType of a date", name, id);
    struct buf sql = { 0 }, raw = { 0 }, text = { 0 };
    buf_add_text(&sql, "SELECT ");
    dm8_add_name(&sql, name);
    buf_printf(&sql, " FROM %s WHERE ID = %lld", table, strtoll(id, NULL, 10));
    bool binary = type_is_bytes(&v->column.type), found;
    struct odbc_query query = { .sql = buf_text(&sql),
                                .columns = ODBC_COLUMNS(binary ? ODBC_BLOB : ODBC_CLOB) };
    bool good = odbc_conn_value(s->conn, &query, SIZE_MAX, &raw, &found, err);
    (binary ? utf8_add_binary : utf8_add_repaired)(&text, buf_span(&raw));
    if (good && (found == v->null || (found && !same_value(&v->column, v->text, buf_text(&text)))))
        good = error_set(err, "%s of row %s is mined as %.80s, but SELECT gives %.80s", name, id,
                         v->null ? "NULL" : v->text, found ? buf_text(&text) : "NULL");
    buf_free(&sql);
    buf_free(&raw);
    buf_free(&text);
    return good;
}

struct census {
    const struct dm8_copy *copy;
    size_t count;
};

static bool count_row(void *arg, const struct odbc_value *row, struct error *err)
{
    struct census *c = arg;
    c->count++;
    return map_get(&c->copy->rows, row[0].text) ||
           error_set(err, "row %s was not delivered", odbc_value_text(row));
}

bool dm8_copy_compare(const struct dm8_copy *m, struct dm8_session *s, const char *table,
                      size_t columns, struct error *err)
{
    struct census census = { m, 0 };
    char *sql = xasprintf("SELECT ID FROM %s", table);
    bool good = dm8_session_query(s, sql, ODBC_COLUMNS(ODBC_WORD), count_row, &census, err);
    free(sql);
    if (good && census.count != m->rows.count)
        return error_set(err, "the table has %zu rows, and the copy %zu", census.count,
                         m->rows.count);
    for (struct map_walk r = { 0 }; good && map_next(&m->rows, &r);) {
        const struct map *row = r.value;
        const char *id = (const char *)r.key.data;
        if (row->count != columns)
            return error_set(err, "row %s came with %zu columns instead of %zu", id, row->count,
                             columns);
        for (struct map_walk c = { 0 }; good && map_next(row, &c);)
            good = compare_value(s, table, id, (const char *)c.key.data, c.value, err);
    }
    return good;
}
