#include "source/dm8/select/table_list.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/number.h"
#include "protocol/alloc.h"
#include "source/dm8/ddl/catalog.h"

#define TABLES                                                                                     \
    "SELECT S.NAME, T.NAME, T.INFO3 FROM SYS.SYSOBJECTS S, SYS.SYSOBJECTS T WHERE "                \
    "S.TYPE$ = 'SCH' AND T.SCHID = S.ID AND T.TYPE$ = 'SCHOBJ' AND T.SUBTYPE$ = 'UTAB'"

enum {
    COUNTING_MS = 2000, /* DM8 keeps a count for most tables, but it may have to scan some */
    EXTERNAL = 13,      /* in the low byte of INFO3 */
    TEMPORARY = 64,
};

struct dm8_listed_table {
    char *schema, *table;
    bool system;
};

struct dm8_table_list {
    struct dm8_listed_table *tables;
    size_t count;
};

/* The redo has no rows of these, or none that an application wrote. The server's own schemas are
 * left to the filter. */
static bool is_system(const char *table, int64_t info)
{
    static const char *const prefixes[] = { "##", "MTAB$_", "MLOG$_" };
    bool system = (info & 0xFF) == EXTERNAL || (info & TEMPORARY);
    for (size_t i = 0; i < COUNT_OF(prefixes); i++)
        system |= strncmp(table, prefixes[i], strlen(prefixes[i])) == 0;
    return system;
}

static bool take_table(void *arg, const struct odbc_value *row, struct error *err)
{
    (void)err;
    struct dm8_table_list *r = arg;
    char *schema = dm8_catalog_name(row[0].text), *table = dm8_catalog_name(row[1].text);
    r->tables = xrealloc(r->tables, r->count + 1, sizeof *r->tables);
    r->tables[r->count++] =
        (struct dm8_listed_table){ schema, table, is_system(table, row[2].number) };
    return true;
}

/* A partition is listed as a table whose parent is PID. Its rows are that parent's. */
static bool read_tables(struct dm8_session *s, struct dm8_table_list *r, struct error *err)
{
    return dm8_session_query(s, TABLES " AND T.PID <= 0",
                             ODBC_COLUMNS(ODBC_NAME, ODBC_NAME, ODBC_INT64), take_table, r, err) ||
           (r->count == 0 && dm8_session_refused(s) &&
            dm8_session_query(s, TABLES, ODBC_COLUMNS(ODBC_NAME, ODBC_NAME, ODBC_INT64), take_table,
                              r, err));
}

static bool count_rows(struct dm8_session *s, struct table_name name, const char *where,
                       uint64_t *count, struct error *err)
{
    struct buf sql = { 0 };
    struct dm8_scalar word;
    buf_add_text(&sql, "SELECT COUNT(*) FROM ");
    dm8_add_name(&sql, name.schema);
    buf_add_byte(&sql, '.');
    dm8_add_name(&sql, name.table);
    if (where)
        buf_printf(&sql, " WHERE %s", where);
    bool good = dm8_session_scalar(s, buf_text(&sql), &word, err);
    if (!good || !number_parse(span_of(word.text), count))
        *count = 0;
    buf_free(&sql);
    return good;
}

bool dm8_list_tables(struct dm8_session *s, const struct filter *filter,
                     void (*visit)(void *arg, const struct listed_table *table), void *arg,
                     struct error *err)
{
    struct dm8_table_list r = { 0 };
    bool good = read_tables(s, &r, err);
    int64_t deadline = clock_ms() + COUNTING_MS;
    for (size_t i = 0; i < r.count; i++) {
        struct dm8_listed_table *m = &r.tables[i];
        struct listed_table listed = { .name = { m->schema, m->table }, .system = m->system };
        struct error ignored; /* whoever reads the table will meet it again */
        bool wanted;
        if (good && !m->system && clock_ms() < deadline &&
            filter_table(filter, listed.name, &wanted, &ignored) && wanted)
            count_rows(s, listed.name, NULL, &listed.estimate, &ignored);
        if (good)
            visit(arg, &listed);
        free(m->schema);
        free(m->table);
    }
    free(r.tables);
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
