#include "source/dm8/tools/selftest_scratch.h"

#include <ctype.h>
#include <stdlib.h>

#include "base/text.h"
#include "protocol/alloc.h"
#include "source/dm8/ddl/catalog.h"

#define SECOND_TABLE DM8_SCRATCH_TABLE "_2"

static const char *const names[] = { DM8_SCRATCH_TABLE, SECOND_TABLE };

static char *quoted(const char *name)
{
    struct buf text = { 0 };
    dm8_add_name(&text, name);
    return buf_to_string(&text);
}

static void to_upper(char *text)
{
    for (; *text; text++)
        *text = (char)toupper((uint8_t)*text);
}

/* Frees sql. */
static bool execute(struct dm8_session *session, char *sql, struct error *err)
{
    bool good = dm8_session_execute(session, sql, err);
    free(sql);
    return good;
}

/* With DDL_AUTO_COMMIT=0, DDL needs a COMMIT like any other change. */
static bool commit(struct dm8_scratch *s, struct error *err)
{
    return dm8_session_execute(&s->writer, "COMMIT", err);
}

static bool store_id(void *arg, const struct odbc_value *row, struct error *err)
{
    (void)err;
    uint64_t *ids = arg;
    ids[strcasecmp(odbc_value_text(&row[1]), names[0]) != 0] = (uint64_t)row[0].number;
    return true;
}

static bool read_ids(struct dm8_scratch *s, struct error *err)
{
    struct odbc_query query = {
        .sql = "SELECT ID, NAME FROM SYS.SYSOBJECTS WHERE SUBTYPE$ = 'UTAB' AND NAME IN "
               "('" DM8_SCRATCH_TABLE "', '" SECOND_TABLE "') AND SCHID IN "
               "(SELECT ID FROM SYS.SYSOBJECTS WHERE TYPE$ = 'SCH' AND NAME = ?)",
        .columns = ODBC_COLUMNS(ODBC_INT64, ODBC_NAME),
        .parameters = &(struct odbc_param){ .value = span_of(s->schema) },
        .parameter_count = 1,
    };
    return odbc_conn_query(s->reader->conn, &query, store_id, s->ids, err);
}

static bool connect_writer(struct dm8_scratch *s, const struct instance_settings *writer,
                           struct error *err)
{
    dm8_session_close(&s->writer);
    return dm8_session_open(&s->writer, writer, s->reader->cancel, err) &&
           odbc_conn_end_autocommit(s->writer.conn, err);
}

bool dm8_scratch_open(struct dm8_scratch *s, const struct instance_settings *writer,
                      const char *schema, struct error *err)
{
    bool exists;
    s->schema = xstrdup(schema);
    if (!connect_writer(s, writer, err) || !dm8_catalog_has_schema(s->reader, schema, &exists, err))
        return false;
    if (!exists || s->reader->syntax.ignores_case)
        to_upper(s->schema);
    if (!dm8_catalog_has_schema(s->reader, s->schema, &exists, err) || !read_ids(s, err))
        return false;
    if (s->ids[0] || s->ids[1]) {
        error_set(err, "%s.%s exists already", s->schema, names[!s->ids[0]]);
        return error_hint(err, "Drop it if an earlier test left it, or name another schema.");
    }
    s->quoted_schema = quoted(s->schema);
    s->table = xasprintf("%s.%s", s->quoted_schema, names[0]);
    if (exists)
        return true;
    bool good = execute(&s->writer, xasprintf("CREATE SCHEMA %s", s->quoted_schema), err);
    s->made_schema = good || !dm8_session_alive(&s->writer);
    return good ? commit(s, err)
                : error_hint(err, "Create the schema first, or give --user an account that may.");
}

static void expand(struct buf *sql, const char *statement, const char *schema, const char *value)
{
    for (const char *at = statement; *at; at++) {
        if (*at == '@' || *at == '#')
            buf_printf(sql, "%s.%s", schema, names[*at == '#']);
        else if (*at == '?')
            buf_add_text(sql, value);
        else
            buf_add_byte(sql, (uint8_t)*at);
    }
}

static void count_transaction(struct dm8_scratch *s, const char *statement)
{
    if (text_starts_with(statement, "SAVEPOINT") || text_starts_with(statement, "ROLLBACK TO") ||
        text_starts_with(statement, "SELECT"))
        return;
    bool changes = text_starts_with(statement, "INSERT") || text_starts_with(statement, "UPDATE") ||
                   text_starts_with(statement, "DELETE") || text_starts_with(statement, "DECLARE");
    s->changes += changes && !s->in_transaction;
    s->ddl += !changes && !text_starts_with(statement, "COMMIT") &&
              !text_starts_with(statement, "ROLLBACK");
    s->in_transaction = changes;
}

static bool write_one(struct dm8_scratch *s, const char *statement, const char *value,
                      const char *shown_value, struct error *err)
{
    struct buf sql = { 0 }, shown = { 0 };
    expand(&sql, statement, s->quoted_schema, value);
    expand(&shown, statement, "\"" DM8_SCRATCH_ALIAS "\"", shown_value);
    dm8_report_add(s->report, "sql", json_string(buf_text(&shown)));
    free(map_put(&s->statements, buf_span(&sql), xstrdup(buf_text(&shown))));
    size_t ddl = s->ddl;
    bool good = dm8_session_execute(&s->writer, buf_text(&sql), err);
    if (good)
        count_transaction(s, statement);
    if (text_starts_with(statement, "CREATE TABLE "))
        s->made[text_starts_with(statement, "CREATE TABLE #")] =
            good || !dm8_session_alive(&s->writer);
    buf_free(&sql);
    buf_free(&shown);
    return good && (s->ddl == ddl || commit(s, err));
}

bool dm8_scratch_write(struct dm8_scratch *s, const char *statements, const char *value,
                       struct error *err)
{
    bool good = true;
    for (const char *start = statements, *at = start; good && *at; at++) {
        if (*at != ';' || at[1] == '\n')
            continue;
        start += strspn(start, " ");
        char *statement = xstrndup(start, (size_t)(at - start));
        good = write_one(s, statement, value, value, err);
        free(statement);
        start = at + 1;
    }
    return good;
}

/* If this fails, the trials that read a value back say so. */
static void grant_select(struct dm8_scratch *s)
{
    struct error unused;
    char *user = xstrdup(s->reader->settings->username);
    if (user && !execute(s->reader, xasprintf("SELECT ID FROM %s", s->table), &unused)) {
        to_upper(user);
        char *grantee = quoted(user);
        write_one(s, "GRANT SELECT ON @ TO ?", grantee, "READER", &unused);
        free(grantee);
    }
    free(user);
}

bool dm8_scratch_create(struct dm8_scratch *s, const char *statements, const char *value,
                        struct error *err)
{
    if (!dm8_scratch_write(s, statements, value, err))
        return false;
    grant_select(s);
    return dm8_session_lsn(s->reader, &s->created_scn, err) && read_ids(s, err);
}

void dm8_scratch_flush_log(struct dm8_scratch *s)
{
    struct dm8_session other = { 0 };
    struct error unused;
    if (!s->made[1] &&
        dm8_session_connect(&other, s->writer.settings, s->reader->cancel, &unused)) {
        char *table = xasprintf("%s.%s", s->quoted_schema, names[1]);
        s->made[1] = execute(&other, xasprintf("CREATE TABLE %s (ID INT)", table), &unused)
                         ? !execute(&other, xasprintf("DROP TABLE %s", table), &unused)
                         : !dm8_session_alive(&other);
        free(table);
    }
    dm8_session_close(&other);
}

/* Frees sql. */
static bool drop(struct dm8_scratch *s, char *sql, struct error *err)
{
    return execute(&s->writer, sql, err) && commit(s, err);
}

/* The first table may refer to the second. */
bool dm8_scratch_clear(struct dm8_scratch *s, struct error *err)
{
    map_clear(&s->statements, free);
    s->ids[0] = s->ids[1] = s->changes = s->ddl = 0;
    s->in_transaction = false;
    if (!dm8_session_execute(&s->writer, "ROLLBACK", err))
        return false;
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        if (s->made[i] &&
            !drop(s, xasprintf("DROP TABLE %s.%s", s->quoted_schema, names[i]), err) &&
            odbc_conn_code(s->writer.conn) != DM8_UNKNOWN_TABLE)
            return false;
        s->made[i] = false;
    }
    return true;
}

static bool drop_all(struct dm8_scratch *s, struct error *err)
{
    return dm8_scratch_clear(s, err) &&
           (!s->made_schema || drop(s, xasprintf("DROP SCHEMA %s", s->quoted_schema), err));
}

void dm8_scratch_close(struct dm8_scratch *s)
{
    struct error e;
    if ((s->made_schema || s->made[0] || s->made[1]) && !drop_all(s, &e) &&
        !(connect_writer(s, s->writer.settings, &e) && drop_all(s, &e)))
        dm8_report_result(s->report, CHECK_LEVEL_FAILED, "clean-up", &e,
                          "drop what is left of the tables %s and %s%s", names[0], names[1],
                          s->made_schema ? ", and their schema" : "");
    dm8_session_close(&s->writer);
    map_clear(&s->statements, free);
    free(s->schema);
    free(s->quoted_schema);
    free(s->table);
}
