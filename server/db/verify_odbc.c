/* Any ODBC database. Values are read as text or as bytes, since a driver's conversions lose digits
 * and offsets. PostgreSQL and SQLite are asked to make that text themselves (see dialect.c). */
#include <ctype.h>
#include <locale.h>
#include <sql.h>
#include <sqlext.h>
#include <stdlib.h>
#include <strings.h>
#include <unistd.h>

#include "db/db.h"
#include "db/dialect.h"
#include "protocol/alloc.h"

enum {
    PIECE_BYTES = 1 << 15,
    ROWS_BETWEEN_ALARMS = 256,
};

struct verify_odbc_conn {
    struct db_conn conn;
    SQLHANDLE environment, connection;
    bool connected;
    char *password;
    unsigned timeout_seconds;
};

static void mask(char *text, const char *secret)
{
    for (char *at; secret && *secret && (at = strstr(text, secret)); text = at + strlen(secret))
        memset(at, '*', strlen(secret));
}

static bool is_dead(const struct verify_odbc_conn *o)
{
    SQLULEN dead = SQL_CD_FALSE;
    SQLGetConnectAttr(o->connection, SQL_ATTR_CONNECTION_DEAD, &dead, 0, NULL);
    return dead == SQL_CD_TRUE;
}

static bool checked(struct verify_odbc_conn *o, SQLRETURN result, SQLHANDLE statement,
                    struct error *err)
{
    if (SQL_SUCCEEDED(result))
        return true;
    char state[6] = "?", text[640] = "the driver gives no reason";
    SQLGetDiagRec(statement ? SQL_HANDLE_STMT : SQL_HANDLE_DBC,
                  statement ? statement : o->connection, 1, (SQLCHAR *)state, &(SQLINTEGER){ 0 },
                  (SQLCHAR *)text, sizeof text - 1, &(SQLSMALLINT){ 0 });
    if (!o->connected)
        mask(text, o->password);
    int size = (int)strcspn(text, "\n");
    while (size > 0 && strchr(";. ", text[size - 1]))
        size--;
    error_set(err, "%.*s (SQLSTATE %s)", size, text, state);
    err->transient = !o->connected || strncmp(state, "08", 2) == 0 || is_dead(o);
    o->conn.type_error = strncmp(state, "22", 2) == 0;
    return false;
}

/* ODBC passes some numbers in place of a pointer. */
static SQLPOINTER as_pointer(uintptr_t number)
{
    return (SQLPOINTER)number; // NOLINT(performance-no-int-to-ptr)
}

static bool bind_all(struct verify_odbc_conn *o, SQLHANDLE statement, struct span parameters,
                     SQLLEN *lengths, struct error *err)
{
    for (SQLUSMALLINT i = 0; parameters.size > 0; i++) {
        struct db_value c = tuple_take(&parameters);
        bool bytes = c.form == DB_VALUE_BYTES;
        lengths[i] = (SQLLEN)c.data.size;
        SQLRETURN result =
            SQLBindParameter(statement, i + 1, SQL_PARAM_INPUT, bytes ? SQL_C_BINARY : SQL_C_CHAR,
                             bytes ? SQL_VARBINARY : SQL_VARCHAR, c.data.size + (c.data.size == 0),
                             0, (SQLPOINTER)c.data.data, lengths[i], &lengths[i]);
        if (!checked(o, result, statement, err))
            return false;
    }
    return true;
}

typedef bool result_reader(struct verify_odbc_conn *o, SQLHANDLE statement, void *arg,
                           struct error *err);

static bool execute(struct verify_odbc_conn *o, struct db_query *q, result_reader *read_result,
                    void *arg, struct error *err)
{
    SQLHANDLE statement;
    o->conn.type_error = false;
    if (!checked(o, SQLAllocHandle(SQL_HANDLE_STMT, o->connection, &statement), NULL, err))
        return false;
    alarm(o->timeout_seconds);
    if (q->limit && o->conn.dialect == DIALECT_OTHER) /* a driver that refuses is only slower */
        SQLSetStmtAttr(statement, SQL_ATTR_MAX_ROWS, as_pointer(q->limit), 0);
    size_t count = 0;
    for (struct span rest = buf_span(&q->parameters); rest.size > 0; count++)
        tuple_take(&rest);
    SQLLEN *lengths = xcalloc(count + 1, sizeof *lengths);
    bool good = bind_all(o, statement, buf_span(&q->parameters), lengths, err) &&
                checked(o, SQLExecDirect(statement, (SQLCHAR *)buf_text(&q->sql), SQL_NTS),
                        statement, err) &&
                (!read_result || read_result(o, statement, arg, err));
    SQLFreeHandle(SQL_HANDLE_STMT, statement);
    free(lengths);
    alarm(0);
    return good;
}

/* Appends a column of the current row to a tuple. */
static bool read_cell(struct verify_odbc_conn *o, SQLHANDLE statement, SQLUSMALLINT number,
                      enum db_value_form form, struct buf *row, struct error *err)
{
    bool text = form != DB_VALUE_BYTES;
    size_t begun = tuple_begin(row);
    for (SQLLEN room = PIECE_BYTES - text, length = SQL_NO_TOTAL;
         length == SQL_NO_TOTAL || length > room;) {
        uint8_t *to = buf_reserve(row, PIECE_BYTES);
        memset(to + PIECE_BYTES - 4, 0, 4);
        SQLRETURN result = SQLGetData(statement, number, text ? SQL_C_CHAR : SQL_C_BINARY, to,
                                      PIECE_BYTES, &length);
        if (result == SQL_NO_DATA)
            break;
        if (!checked(o, result, statement, err))
            return false;
        bool more = length == SQL_NO_TOTAL || length > room;
        size_t size = (size_t)(more ? room : length > 0 ? length : 0);
        /* A driver may end a piece of text early, so as not to cut a character. */
        for (int i = 0; text && more && i < 3 && to[size - 1] == 0; i++)
            size--;
        row->size += size;
        form = length == SQL_NULL_DATA ? DB_VALUE_NULL : form;
    }
    tuple_end(row, begun, form);
    return true;
}

static uint8_t hex_value(uint8_t digit)
{
    return (uint8_t)(isdigit(digit) ? digit - '0' : toupper(digit) - 'A' + 10);
}

/* Undoes SQLite's quote() in place. T'...' is text in hexadecimal. */
static struct db_value unquote(uint8_t *text, size_t size)
{
    if (size < 2 || text[size - 1] != '\'') {
        bool null = span_equal((struct span){ text, size }, span_of("NULL"));
        return (struct db_value){ null ? DB_VALUE_NULL : DB_VALUE_NUMBER,
                                  { text, null ? 0 : size } };
    }
    struct db_value cell = { text[0] == 'X' ? DB_VALUE_BYTES : DB_VALUE_TEXT, { text, 0 } };
    if (text[0] == '\'') {
        for (size_t i = 1; i < size - 1; i += text[i] == '\'' ? 2 : 1)
            text[cell.data.size++] = text[i];
    } else {
        for (size_t i = 2; i + 2 < size; i += 2)
            text[cell.data.size++] = (uint8_t)(hex_value(text[i]) << 4 | hex_value(text[i + 1]));
    }
    return cell;
}

struct verify_odbc_fetch {
    const struct db_query *query;
    db_visit *visit;
    void *arg;
    struct db_value *cells;
    struct buf row;
};

static bool read_row(struct verify_odbc_conn *o, SQLHANDLE statement, struct verify_odbc_fetch *f,
                     struct error *err)
{
    f->row.size = 0;
    for (size_t i = 0; i < f->query->count; i++) {
        if (!read_cell(o, statement, (SQLUSMALLINT)(i + 1),
                       db_kind_form(f->query->columns[i]->kind), &f->row, err))
            return false;
    }
    struct span rest = buf_span(&f->row);
    for (size_t i = 0; i < f->query->count; i++) {
        struct db_value c = f->cells[i] = tuple_take(&rest);
        if (f->query->columns[i]->kind == DB_KIND_ANY && c.form != DB_VALUE_NULL)
            f->cells[i] = unquote(f->row.data + (c.data.data - f->row.data), c.data.size);
    }
    return true;
}

static bool read_rows(struct verify_odbc_conn *o, SQLHANDLE statement, void *arg, struct error *err)
{
    struct verify_odbc_fetch *f = arg;
    for (uint64_t rows = 1; !f->query->limit || rows <= f->query->limit; rows++) {
        SQLRETURN result = SQLFetch(statement);
        if (result == SQL_NO_DATA)
            break;
        if (!checked(o, result, statement, err) || !read_row(o, statement, f, err) ||
            !f->visit(f->arg, f->cells, err))
            return false;
        if (rows % ROWS_BETWEEN_ALARMS == 0)
            alarm(o->timeout_seconds);
    }
    return true;
}

static bool query(struct db_conn *s, struct db_query *q, db_visit *visit, void *arg,
                  struct error *err)
{
    struct verify_odbc_fetch f = { q, visit, arg, xcalloc(q->count + 1, sizeof *f.cells), { 0 } };
    bool good = execute((struct verify_odbc_conn *)s, q, visit ? read_rows : NULL, &f, err);
    free(f.cells);
    buf_free(&f.row);
    return good;
}

static bool read_columns(struct verify_odbc_conn *o, SQLHANDLE statement, void *shape,
                         struct error *err)
{
    SQLSMALLINT count = 0;
    if (!checked(o, SQLNumResultCols(statement, &count), statement, err))
        return false;
    for (SQLUSMALLINT i = 1; i <= count; i++) {
        SQLCHAR name[1024] = "";
        SQLSMALLINT type = SQL_VARCHAR, ignored;
        SQLULEN size = 0;
        if (!checked(o,
                     SQLDescribeCol(statement, i, name, sizeof name, &ignored, &type, &size,
                                    &ignored, &ignored),
                     statement, err))
            return false;
        enum db_kind kind = o->conn.dialect == DIALECT_SQLITE ? DB_KIND_ANY : dialect_kind(type);
        verify_table_add_column(shape, (char *)name, kind)->size = (unsigned)size;
    }
    return true;
}

static bool describe(struct db_conn *s, struct verify_table *shape, struct error *err)
{
    struct db_query q = { 0 };
    buf_add_text(&q.sql, "SELECT * FROM ");
    dialect_add_table(&q.sql, s, shape);
    buf_add_text(&q.sql, " WHERE 1 = 0");
    bool good = execute((struct verify_odbc_conn *)s, &q, read_columns, shape, err) &&
                (s->dialect != DIALECT_POSTGRESQL || dialect_refine_postgresql(s, shape, err));
    buf_free(&q.sql);
    return good;
}

static void end(struct db_conn *s)
{
    struct verify_odbc_conn *o = (struct verify_odbc_conn *)s;
    alarm(o->timeout_seconds);
    if (o->connected)
        SQLDisconnect(o->connection);
    if (o->connection)
        SQLFreeHandle(SQL_HANDLE_DBC, o->connection);
    if (o->environment)
        SQLFreeHandle(SQL_HANDLE_ENV, o->environment);
    alarm(0);
    free(o->password);
    free(o);
}

static bool open_environment(SQLHANDLE *environment)
{
    return SQL_SUCCEEDED(SQLAllocHandle(SQL_HANDLE_ENV, NULL, environment)) &&
           SQL_SUCCEEDED(
               SQLSetEnvAttr(*environment, SQL_ATTR_ODBC_VERSION, as_pointer(SQL_OV_ODBC3), 0));
}

char *db_odbc_driver(const char *dsn)
{
    SQLHANDLE environment = NULL;
    char name[256], driver[1024], *found = NULL;
    SQLSMALLINT size;
    bool more = open_environment(&environment);
    while (more && !found) {
        more =
            SQL_SUCCEEDED(SQLDataSources(environment, SQL_FETCH_NEXT, (SQLCHAR *)name, sizeof name,
                                         &size, (SQLCHAR *)driver, sizeof driver, &size));
        if (more && strcasecmp(name, dsn) == 0)
            found = xstrdup(driver);
    }
    if (environment)
        SQLFreeHandle(SQL_HANDLE_ENV, environment);
    return found;
}

static bool log_in(struct verify_odbc_conn *o, const char *login, struct error *err)
{
    if (!open_environment(&o->environment) ||
        !SQL_SUCCEEDED(SQLAllocHandle(SQL_HANDLE_DBC, o->environment, &o->connection)))
        return error_retry(err, "the ODBC driver manager cannot start");
    char *copy = xstrdup(login);
    alarm(o->timeout_seconds);
    SQLRETURN result = SQLDriverConnect(o->connection, NULL, (SQLCHAR *)copy, SQL_NTS, NULL, 0,
                                        NULL, SQL_DRIVER_NOPROMPT);
    alarm(0);
    free(copy);
    return o->connected = checked(o, result, NULL, err);
}

static bool prepare(struct verify_odbc_conn *o, struct error *err)
{
    char product[64] = "", quote[4] = "";
    SQLGetInfo(o->connection, SQL_DBMS_NAME, product, sizeof product - 1, &(SQLSMALLINT){ 0 });
    SQLGetInfo(o->connection, SQL_IDENTIFIER_QUOTE_CHAR, quote, sizeof quote - 1,
               &(SQLSMALLINT){ 0 });
    o->conn.dialect = dialect_of(product);
    o->conn.quote = quote[0] == '`' ? '`' : '"';
    if (o->conn.dialect == DIALECT_OTHER) /* a hint, which a driver may refuse */
        SQLSetConnectAttr(o->connection, SQL_ATTR_ACCESS_MODE, as_pointer(SQL_MODE_READ_ONLY), 0);
    return dialect_prepare(&o->conn, err);
}

struct db_conn *db_open_odbc(const char *login, const char *password, int64_t timeout_seconds,
                             struct error *err)
{
    static const struct db_ops ops = { query, describe, NULL, end, NULL };
    /* The driver manager and Unicode drivers convert text to and from the locale's encoding. */
    setlocale(LC_CTYPE, "C.UTF-8");
    struct verify_odbc_conn *o = xmalloc(sizeof *o);
    *o = (struct verify_odbc_conn){ .conn.ops = &ops,
                                    .password = xstrdup(password),
                                    .timeout_seconds = (unsigned)timeout_seconds };
    if (log_in(o, login, err) && prepare(o, err))
        return &o->conn;
    end(&o->conn);
    return NULL;
}
