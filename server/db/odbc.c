/* Values are read as text or as bytes, since a driver's conversions lose digits and offsets.
 * PostgreSQL and SQLite are asked to make that text themselves: see dialect_add_select_expr. */
#include "db/odbc.h"

#include <locale.h>
#include <sqlext.h>
#include <stdlib.h>

#include "base/number.h"
#include "db/dialect.h"
#include "protocol/alloc.h"

/* Undoes SQLite's quote(), and appends the value to a tuple. T'...' is a text in hexadecimal. */
static void add_unquoted(struct buf *tuple, struct span quoted)
{
    const uint8_t *text = quoted.data;
    if (quoted.size < 2 || text[quoted.size - 1] != '\'') {
        bool null = span_equal(quoted, span_of("NULL"));
        tuple_add(tuple,
                  null ? (struct db_value){ 0 } : (struct db_value){ DB_VALUE_NUMBER, quoted });
        return;
    }
    size_t data_start = tuple_begin(tuple);
    if (text[0] == '\'') {
        for (size_t i = 1; i < quoted.size - 1; i += text[i] == '\'' ? 2 : 1)
            buf_add_byte(tuple, text[i]);
    } else if (quoted.size < 3 || !hex_parse(tuple, (struct span){ text + 2, quoted.size - 3 })) {
        buf_add_span(tuple, quoted);
    }
    tuple_end(tuple, data_start, text[0] == 'X' ? DB_VALUE_BYTES : DB_VALUE_TEXT);
}

struct db_odbc_fetch {
    const struct db_query *query;
    bool quoted; /* each value comes from SQLite's quote() */
    db_visit_row *visit;
    void *arg;
    enum db_value_form *forms; /* of each column */
    struct db_value *row;
    struct buf unquoted;
    bool visit_failed;
};

static void unquote_row(struct db_odbc_fetch *f)
{
    f->unquoted.size = 0;
    for (size_t i = 0; i < f->query->column_count; i++) {
        if (f->query->columns[i]->type.kind == TYPE_ANY && f->row[i].form != DB_VALUE_NULL)
            add_unquoted(&f->unquoted, f->row[i].data);
    }
    struct span rest = buf_span(&f->unquoted);
    for (size_t i = 0; i < f->query->column_count; i++) {
        if (f->query->columns[i]->type.kind == TYPE_ANY && f->row[i].form != DB_VALUE_NULL)
            f->row[i] = tuple_take(&rest);
    }
}

static bool relay_row(void *fetch, const struct odbc_value *row, struct error *err)
{
    struct db_odbc_fetch *f = fetch;
    for (size_t i = 0; i < f->query->column_count; i++)
        f->row[i] = (struct db_value){ row[i].null ? DB_VALUE_NULL : f->forms[i], row[i].text };
    if (f->quoted)
        unquote_row(f);
    f->visit_failed = !f->visit(f->arg, f->row, err);
    return !f->visit_failed;
}

/* Whether the connection is lost. DM8's driver is not known to report that, so a query tests it. */
static bool is_lost(struct db_odbc *db)
{
    struct odbc_query probe = { .sql = "SELECT 1", .columns = ODBC_COLUMNS(ODBC_WORD) };
    struct error ignored;
    if (db->conn.dialect == DIALECT_DM8)
        return !odbc_conn_execute(db->odbc, &probe, &ignored);
    return odbc_conn_lost(db->odbc);
}

/* After a failed statement, sets err->transient and db->conn.type_error. Returns false. */
static bool classify_failure(struct db_odbc *db, struct error *err)
{
    db->conn.type_error = strncmp(odbc_conn_state(db->odbc), "22", 2) == 0;
    err->transient = is_lost(db);
    return false;
}

/* Appends a struct odbc_param for each value of a tuple. */
static void add_parameters(struct buf *parameters, struct span tuple)
{
    while (tuple.size > 0) {
        struct db_value value = tuple_take(&tuple);
        struct odbc_param parameter = { value.data, ODBC_AS_VARCHAR };
        if (value.form == DB_VALUE_BYTES)
            parameter.type = ODBC_AS_BYTES;
        else if (value.form == DB_VALUE_CHAR)
            parameter.type = ODBC_AS_CHAR;
        buf_add(parameters, &parameter, sizeof parameter);
    }
}

bool db_odbc_query(struct db_conn *conn, struct db_query *query, db_visit_row *visit, void *arg,
                   struct error *err)
{
    struct db_odbc *db = (struct db_odbc *)conn;
    size_t count = query->column_count;
    struct db_odbc_fetch f = { .query = query,
                               .quoted = conn->dialect == DIALECT_SQLITE,
                               .visit = visit,
                               .arg = arg,
                               .forms = xcalloc(count + 1, sizeof *f.forms),
                               .row = xcalloc(count + 1, sizeof *f.row) };
    enum odbc_column *columns = xcalloc(count + 1, sizeof *columns);
    for (size_t i = 0; visit && i < count; i++) {
        f.forms[i] = db_value_form(&query->columns[i]->type);
        columns[i] = f.forms[i] == DB_VALUE_BYTES ? ODBC_BYTES : ODBC_TEXT;
    }
    struct buf parameters = { 0 };
    add_parameters(&parameters, buf_span(&query->parameters));
    struct odbc_query q = { .sql = buf_text(&query->sql),
                            .columns = columns,
                            .parameters = (const void *)parameters.data,
                            .parameter_count = parameters.size / sizeof *q.parameters,
                            .max_rows = query->max_rows };
    conn->type_error = false;
    bool good = odbc_conn_query(db->odbc, &q, relay_row, &f, err);
    if (!good && !f.visit_failed)
        classify_failure(db, err);
    free(columns);
    free(f.forms);
    free(f.row);
    buf_free(&f.unquoted);
    buf_free(&parameters);
    return good;
}

static enum type_kind kind_of(int64_t odbc_type)
{
    switch (odbc_type) {
    case SQL_CHAR:
    case SQL_WCHAR:
        return TYPE_CHAR;
    case SQL_BINARY:
        return TYPE_BINARY;
    case SQL_VARBINARY:
    case SQL_LONGVARBINARY:
        return TYPE_BLOB;
    case SQL_BIT:
        return TYPE_BOOLEAN;
    case SQL_TINYINT:
    case SQL_SMALLINT:
    case SQL_INTEGER:
    case SQL_BIGINT:
        return TYPE_INTEGER;
    case SQL_DECIMAL:
    case SQL_NUMERIC:
        return TYPE_DECIMAL;
    case SQL_REAL:
        return TYPE_FLOAT;
    case SQL_FLOAT:
    case SQL_DOUBLE:
        return TYPE_DOUBLE;
    case SQL_TYPE_DATE:
        return TYPE_DATE;
    case SQL_TYPE_TIMESTAMP:
        return TYPE_DATETIME;
    case SQL_TYPE_TIME:
        return TYPE_TIME;
    case SQL_GUID:
        return TYPE_UUID;
    default:
        return TYPE_TEXT;
    }
}

static bool add_column(void *table, const struct odbc_value *row, struct error *err)
{
    (void)err;
    struct column *c = table_add_column(table, odbc_value_text(&row[ODBC_DESCRIBED_NAME]));
    c->type.kind = kind_of(row[ODBC_DESCRIBED_TYPE].number);
    if (c->type.kind == TYPE_BINARY)
        c->type.length = (uint32_t)row[ODBC_DESCRIBED_SIZE].number;
    c->nullable = c->nullable_unsure = true;
    return true;
}

/* Sets a column's type and nullability from a row of PostgreSQL's catalog, since its driver does
 * not tell these types apart. An interval is compared as a duration. */
static bool refine_column(void *table, const struct db_value *row, struct error *err)
{
    static const struct {
        const char *name;
        enum type_kind kind;
    } types[] = {
        { "timestamptz", TYPE_TIMESTAMP },
        { "json", TYPE_JSON },
        { "jsonb", TYPE_JSON },
        { "bit", TYPE_BITS },
        { "varbit", TYPE_BITS },
        { "bool", TYPE_BOOLEAN },
        { "interval", TYPE_TIME },
        { "bytea", TYPE_BLOB },
        { "timetz", TYPE_ZONED_TIME },
        { "bpchar", TYPE_CHAR },
        { "uuid", TYPE_UUID },
    };
    (void)err;
    struct table *t = table;
    for (struct column *c = t->columns; c < t->columns + t->column_count; c++) {
        if (!span_equal(row[0].data, span_of(c->name)))
            continue;
        c->nullable = !span_equal(row[2].data, span_of("true"));
        c->nullable_unsure = false;
        for (size_t i = 0; i < COUNT_OF(types); i++) {
            if (span_equal(row[1].data, span_of(types[i].name)))
                c->type.kind = types[i].kind;
        }
    }
    return true;
}

static bool describe(struct db_conn *conn, struct db_table *table, struct error *err)
{
    static const char postgresql_types[] =
        "SELECT a.attname, b.typname, a.attnotnull::text FROM pg_attribute a "
        "JOIN pg_type d ON d.oid = a.atttypid "
        "JOIN pg_type b ON b.oid = COALESCE(NULLIF(d.typbasetype, 0), d.oid) "
        "WHERE a.attrelid = to_regclass(?) AND a.attnum > 0";
    struct db_odbc *db = (struct db_odbc *)conn;
    struct buf sql = { 0 };
    buf_add_text(&sql, "SELECT * FROM ");
    dialect_add_table(&sql, conn, table);
    buf_add_text(&sql, " WHERE 1 = 0");
    struct odbc_query q = { .sql = buf_text(&sql), .columns = ODBC_COLUMNS(ODBC_DESCRIBE) };
    bool good = odbc_conn_query(db->odbc, &q, add_column, &table->def, err);
    buf_free(&sql);
    if (!good)
        return classify_failure(db, err);
    for (size_t i = 0; conn->dialect == DIALECT_SQLITE && i < table->def.column_count; i++)
        table->def.columns[i].type.kind = TYPE_ANY;
    return conn->dialect != DIALECT_POSTGRESQL ||
           dialect_query_table(conn, table, postgresql_types, 3, refine_column, &table->def, err);
}

static void close_conn(struct db_conn *conn)
{
    struct db_odbc *db = (struct db_odbc *)conn;
    odbc_conn_close(db->odbc);
    cancel_free(db->cancel);
    free(db);
}

/* Makes the session read-only and its output exact, as far as the database allows. */
static bool set_up(struct db_odbc *db, struct error *err)
{
    struct odbc_info info;
    struct db_query q = { 0 };
    if (!odbc_conn_info(db->odbc, &info, err))
        return false;
    db->conn.quote = info.name_quote[0] == '`' ? '`' : '"';
    if (strcmp(info.product, "PostgreSQL") == 0) {
        db->conn.dialect = DIALECT_POSTGRESQL;
        buf_add_text(&q.sql, "SET default_transaction_read_only = on; SET TimeZone = 'UTC'; "
                             "SET extra_float_digits = 3; SET IntervalStyle = postgres");
    } else if (strcmp(info.product, "SQLite") == 0) {
        db->conn.dialect = DIALECT_SQLITE;
        buf_add_text(&q.sql, "PRAGMA query_only = 1");
    } else {
        db->conn.dialect = DIALECT_OTHER;
        return odbc_conn_hint_read_only(db->odbc, err);
    }
    return db_run(&db->conn, &q, NULL, NULL, err);
}

struct db_conn *db_odbc_open(const struct odbc_conn_params *params, struct error *err)
{
    static const struct db_ops ops = { .query = db_odbc_query,
                                       .describe = describe,
                                       .close = close_conn };
    /* The driver manager and Unicode drivers convert text to and from the locale's encoding. */
    setlocale(LC_CTYPE, "C.UTF-8");
    struct db_odbc *db = xmalloc(sizeof *db);
    *db = (struct db_odbc){ .conn.ops = &ops, .cancel = cancel_new() };
    db->odbc = odbc_conn_open(params, db->cancel, err);
    if (db->odbc && set_up(db, err))
        return &db->conn;
    close_conn(&db->conn);
    return NULL;
}
