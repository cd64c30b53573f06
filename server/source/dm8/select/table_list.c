#include "source/dm8/select/table_list.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/number.h"
#include "base/text.h"
#include "protocol/alloc.h"
#include "source/dm8/ddl/catalog.h"

#define LIST_TABLES_SQL                                                                            \
    "SELECT S.NAME, T.NAME, T.INFO3 FROM SYS.SYSOBJECTS S, SYS.SYSOBJECTS T WHERE "                \
    "S.TYPE$ = 'SCH' AND T.SCHID = S.ID AND T.TYPE$ = 'SCHOBJ' AND T.SUBTYPE$ = 'UTAB'"

enum {
    MAX_COUNTING_MS = 2000, /* DM8 keeps a count for most tables, but it may have to scan some */
    INFO3_EXTERNAL = 13,    /* a value of the low byte */
    INFO3_TEMPORARY = 64,
};

struct dm8_listed_table {
    char *schema, *table;
    bool system;
};

struct dm8_table_list {
    struct dm8_listed_table *tables;
    size_t count;
};

/* Whether the redo archive has no rows of the table, or none that an application wrote. Excluding
 * the server's own schemas is left to the filter. */
static bool is_system(const char *table, int64_t info)
{
    static const char *const prefixes[] = { "##", "MTAB$_", "MLOG$_" };
    bool system = (info & 0xFF) == INFO3_EXTERNAL || (info & INFO3_TEMPORARY);
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        system |= text_starts_with(table, prefixes[i]);
    return system;
}

static bool on_table_row(void *arg, const struct odbc_value *row, struct error *err)
{
    (void)err;
    struct dm8_table_list *list = arg;
    char *schema = dm8_catalog_name(row[0].text), *table = dm8_catalog_name(row[1].text);
    list->tables = xrealloc(list->tables, list->count + 1, sizeof *list->tables);
    list->tables[list->count++] =
        (struct dm8_listed_table){ schema, table, is_system(table, row[2].number) };
    return true;
}

/* A partition is listed as a table whose PID is its parent, to which its rows belong. If the server
 * refuses the condition on PID, all are listed. */
static bool read_tables(struct dm8_session *s, struct dm8_table_list *list, struct error *err)
{
    const enum odbc_column *columns = ODBC_COLUMNS(ODBC_NAME, ODBC_NAME, ODBC_INT64);
    if (dm8_session_query(s, LIST_TABLES_SQL " AND T.PID <= 0", columns, on_table_row, list, err))
        return true;
    if (list->count > 0 || !dm8_session_refused(s))
        return false;
    return dm8_session_query(s, LIST_TABLES_SQL, columns, on_table_row, list, err);
}

static bool count_rows(struct dm8_session *s, struct table_name name, const char *where,
                       uint64_t *count, struct error *err)
{
    struct buf sql = { 0 };
    struct dm8_scalar value;
    buf_add_text(&sql, "SELECT COUNT(*) FROM ");
    dm8_add_name(&sql, name.schema);
    buf_add_byte(&sql, '.');
    dm8_add_name(&sql, name.table);
    if (where)
        buf_printf(&sql, " WHERE %s", where);
    bool good = dm8_session_scalar(s, buf_text(&sql), &value, err);
    if (!good || !number_parse(span_of(value.text), count))
        *count = 0;
    buf_free(&sql);
    return good;
}

bool dm8_list_tables(struct dm8_session *s, const struct filter *filter,
                     void (*visit)(void *arg, const struct listed_table *table), void *arg,
                     struct error *err)
{
    struct dm8_table_list list = { 0 };
    bool good = read_tables(s, &list, err);
    int64_t deadline = clock_ms() + MAX_COUNTING_MS;
    for (size_t i = 0; i < list.count; i++) {
        struct dm8_listed_table *t = &list.tables[i];
        struct listed_table listed = { .name = { t->schema, t->table }, .system = t->system };
        struct error ignored; /* reading the table will report it */
        bool included;
        if (good && !t->system && clock_ms() < deadline &&
            filter_table(filter, listed.name, &included, &ignored) && included)
            count_rows(s, listed.name, NULL, &listed.estimate, &ignored);
        if (good)
            visit(arg, &listed);
        free(t->schema);
        free(t->table);
    }
    free(list.tables);
    return good;
}

bool dm8_validate_select(struct dm8_session *s, struct table_name name, const char *where,
                         struct error *err)
{
    uint64_t count;
    if (!count_rows(s, name, "1 = 0", &count, err))
        return error_hint(err, "If a privilege is lacking, grant the account SELECT on the table.");
    if (!where)
        return true;
    char *never = xasprintf("(%s) AND 1 = 0", where);
    bool good = count_rows(s, name, never, &count, err);
    free(never);
    return good || error_hint(err, "Write the condition as it would follow WHERE on DM8.");
}
