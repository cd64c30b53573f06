#include "source/dm8/tools/selftest_copy.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>

#include "base/text.h"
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

void dm8_copy_free(struct dm8_copy *copy)
{
    map_clear(&copy->rows, free_row);
}

static void put_row(struct dm8_copy *copy, struct view_list image)
{
    struct map *row = NULL;
    for (struct view_column c; view_next_column(&image, &c);) {
        if (!row) {
            row = xcalloc(1, sizeof *row);
            free_row(map_put(&copy->rows, c.value, row));
        }
        struct dm8_copy_value *v = xcalloc(1, sizeof *v + c.value.size + 1);
        char *type = text_copy(c.type);
        dm8_type_parse(&v->column.type, type);
        free(type);
        v->null = c.null;
        v->is_date = c.sql_type == JDBC_DATE;
        if (c.value.size > 0)
            memcpy(v->text, c.value.data, c.value.size);
        free_value(map_put(row, c.name, v));
    }
}

bool dm8_copy_apply(void *arg, struct span entry)
{
    struct dm8_copy *copy = arg;
    struct entry e;
    if (!view_entry(entry, &e))
        return false;
    if (e.event == EVENT_TRUNCATE || e.event == EVENT_ERASE)
        dm8_copy_free(copy);
    struct view_list rows = view_rows(&e);
    for (struct span row; e.row_count > 0 && view_next(&rows, &row);) {
        struct view_list before = view_before(row);
        struct view_column id;
        if (view_next_column(&before, &id))
            free_row(map_remove(&copy->rows, id.value));
        put_row(copy, view_after(row));
    }
    return true;
}

const char *dm8_copy_value(const struct dm8_copy *copy, const char *id, const char *column)
{
    const struct map *row = map_get(&copy->rows, span_of(id));
    const struct dm8_copy_value *v = row ? map_get(row, span_of(column)) : NULL;
    return v && !v->null ? v->text : NULL;
}

/* Reduces text to its count of minus signs and its numbers, without leading or trailing zeros. The
 * caller frees the result. */
static char *normalize_numbers(const char *text)
{
    struct buf numbers = { 0 };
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
            buf_printf(&numbers, "%c%.*s", fraction ? '.' : ' ', (int)(end - start), start);
    }
    char *result = xasprintf("%zu:%s", minuses, buf_text(&numbers));
    buf_free(&numbers);
    return result;
}

/* SQL_REDO and the driver give one value in different text forms: zeros, padding and exponents
 * differ. */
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
    char *a = normalize_numbers(mined), *b = normalize_numbers(selected);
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

struct copy_row_count {
    const struct dm8_copy *copy;
    size_t count;
};

static bool count_row(void *arg, const struct odbc_value *row, struct error *err)
{
    struct copy_row_count *c = arg;
    c->count++;
    return map_get(&c->copy->rows, row[0].text) ||
           error_set(err, "row %s was not delivered", odbc_value_text(row));
}

bool dm8_copy_compare(const struct dm8_copy *copy, struct dm8_session *s, const char *table,
                      size_t columns, struct error *err)
{
    struct copy_row_count counted = { copy, 0 };
    char *sql = xasprintf("SELECT ID FROM %s", table);
    bool good = dm8_session_query(s, sql, ODBC_COLUMNS(ODBC_WORD), count_row, &counted, err);
    free(sql);
    if (good && counted.count != copy->rows.count)
        return error_set(err, "the table has %zu rows, and the copy %zu", counted.count,
                         copy->rows.count);
    for (struct map_walk r = { 0 }; good && map_next(&copy->rows, &r);) {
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
