#include "db/odbc_driver.h"

#include <pthread.h>
#include <sql.h>
#include <sqlext.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <time.h>

#include "base/clock.h"
#include "base/utf8.h"
#include "protocol/alloc.h"

enum {
    BATCH_ROWS = 512,
    BATCH_BYTES = 256 << 10, /* of values that are read one at a time */
    FIRST_PIECE_BYTES = 4096,
    PIECE_BYTES = 1 << 16,
    TOO_LONG = -2, /* in place of a length */
    MAX_ARRAYS = 20,
    /* 4000 characters of up to 4 bytes, and a terminator. The rest keeps rows off one cache set. */
    VARCHAR_BYTES = 16001 + 191,
    NAME_BYTES = 1088,
    WORD_BYTES = 64,
};

/* One column of a batch. */
struct odbc_array {
    SQLSMALLINT type;
    size_t width;
    uint8_t *values;
    SQLLEN lengths[BATCH_ROWS];
};

/* The offset and length in odbc_driver.values of a value that was read with SQLGetData. */
struct odbc_value_extent {
    size_t offset;
    SQLLEN length;
};

struct odbc_described_column {
    char name[1024];
    SQLSMALLINT type;
    SQLULEN size;
};

struct odbc_bound_param {
    struct buf value;
    SQLSMALLINT type;
    SQLLEN length;
};

struct odbc_driver {
    char *login, *user, *password; /* see struct odbc_conn_params */
    SQLHANDLE environment, connection, statement;
    pthread_mutex_t statement_lock;   /* held while it is cancelled */
    _Atomic int64_t waiting_since_ms; /* for the server, or 0 */
    atomic_bool abandoned;
    bool connected, manual_commit;
    struct odbc_info info;
    int code;
    char state[6];

    struct buf sql;
    enum odbc_column *columns;
    size_t column_count;
    struct odbc_bound_param *parameters;
    size_t parameter_count;
    size_t lob_limit;
    uint64_t max_rows, fetched_rows;

    SQLULEN count; /* of rows in the batch, which is in arrays or else in values */
    struct odbc_array *arrays[MAX_ARRAYS];
    size_t array_count;
    struct buf values, extents;
    bool exhausted;
    struct odbc_value *row_values;
};

struct odbc_driver *odbc_driver_new(const char *login, const char *user, const char *password)
{
    struct odbc_driver *o = xcalloc(1, sizeof *o);
    pthread_mutex_init(&o->statement_lock, NULL);
    o->login = xstrdup(login);
    o->user = xstrdup(user);
    o->password = xstrdup(password);
    return o;
}

static void mask(char *text, const char *secret)
{
    for (char *at; secret && *secret && (at = strstr(text, secret)); text = at + strlen(secret))
        memset(at, '*', strlen(secret));
}

/* Returns whether result is a success. If not, sets err, o->code and o->state from the
 * diagnostics of handle. */
static bool check_result(struct odbc_driver *o, SQLRETURN result, SQLSMALLINT kind,
                         SQLHANDLE handle, struct error *err)
{
    if (SQL_SUCCEEDED(result))
        return true;
    SQLCHAR state[6] = "?", message[640] = "the driver gives no reason";
    SQLINTEGER code = 0;
    SQLSMALLINT size;
    SQLGetDiagRec(kind, handle, 1, state, &code, message, sizeof message - 1, &size);
    o->code = code;
    memcpy(o->state, state, sizeof o->state - 1);
    if (!o->connected)
        mask((char *)message, o->password);
    for (char *at = (char *)message; (at = strchr(at, '\n'));)
        *at = ' ';
    struct buf text = { 0 };
    utf8_add_printable(&text, span_of((char *)message));
    error_retry(err, "%s (code %d, SQLSTATE %.5s)", buf_text(&text), o->code, (char *)state);
    buf_free(&text);
    return false;
}

static bool check_statement(struct odbc_driver *o, SQLRETURN result, struct error *err)
{
    return check_result(o, result, SQL_HANDLE_STMT, o->statement, err);
}

/* ODBC passes some numbers in place of a pointer. */
static SQLPOINTER as_pointer(uintptr_t number)
{
    return (SQLPOINTER)number; // NOLINT(performance-no-int-to-ptr)
}

/* unixODBC looks up the paths of its files on its first call, and takes no lock for that. */
static void start_manager(void)
{
    SQLHANDLE environment;
    if (SQL_SUCCEEDED(SQLAllocHandle(SQL_HANDLE_ENV, NULL, &environment)))
        SQLFreeHandle(SQL_HANDLE_ENV, environment);
}

/* No login timeout is set: DM8 may count it in milliseconds, and odbc_conn has one. */
bool odbc_driver_connect(struct odbc_driver *o, struct error *err)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    pthread_once(&once, start_manager);
    if (!SQL_SUCCEEDED(SQLAllocHandle(SQL_HANDLE_ENV, NULL, &o->environment)) ||
        !SQL_SUCCEEDED(
            SQLSetEnvAttr(o->environment, SQL_ATTR_ODBC_VERSION, as_pointer(SQL_OV_ODBC3), 0)) ||
        !SQL_SUCCEEDED(SQLAllocHandle(SQL_HANDLE_DBC, o->environment, &o->connection)))
        return error_retry(err, "the ODBC driver manager cannot start");
    SQLCHAR *login = (SQLCHAR *)o->login;
    SQLRETURN result = o->user ? SQLConnect(o->connection, login, SQL_NTS, (SQLCHAR *)o->user,
                                            SQL_NTS, (SQLCHAR *)o->password, SQL_NTS)
                               : SQLDriverConnect(o->connection, NULL, login, SQL_NTS, NULL, 0,
                                                  NULL, SQL_DRIVER_NOPROMPT);
    o->connected = check_result(o, result, SQL_HANDLE_DBC, o->connection, err);
    return o->connected;
}

bool odbc_driver_end_autocommit(struct odbc_driver *o, struct error *err)
{
    o->manual_commit = true;
    SQLRETURN result =
        SQLSetConnectAttr(o->connection, SQL_ATTR_AUTOCOMMIT, as_pointer(SQL_AUTOCOMMIT_OFF), 0);
    return check_result(o, result, SQL_HANDLE_DBC, o->connection, err);
}

bool odbc_driver_hint_read_only(struct odbc_driver *o, struct error *err)
{
    (void)err;
    SQLSetConnectAttr(o->connection, SQL_ATTR_ACCESS_MODE, as_pointer(SQL_MODE_READ_ONLY), 0);
    return true;
}

bool odbc_driver_read_info(struct odbc_driver *o, struct error *err)
{
    (void)err;
    struct odbc_info *i = &o->info;
    SQLHANDLE c = o->connection;
    SQLSMALLINT size;
    SQLGetInfo(c, SQL_DBMS_NAME, i->product, sizeof i->product - 1, &size);
    SQLGetInfo(c, SQL_DRIVER_VER, i->driver_version, sizeof i->driver_version - 1, &size);
    SQLGetInfo(c, SQL_DBMS_VER, i->server_version, sizeof i->server_version - 1, &size);
    SQLGetInfo(c, SQL_IDENTIFIER_QUOTE_CHAR, i->name_quote, sizeof i->name_quote - 1, &size);
    return true;
}

const struct odbc_info *odbc_driver_info(const struct odbc_driver *o)
{
    return &o->info;
}

bool odbc_driver_check_connected(struct odbc_driver *o, struct error *err)
{
    SQLULEN dead = SQL_CD_FALSE;
    SQLGetConnectAttr(o->connection, SQL_ATTR_CONNECTION_DEAD, &dead, 0, NULL);
    return dead != SQL_CD_TRUE || error_retry(err, "the connection was lost");
}

static void end_statement(struct odbc_driver *o)
{
    if (o->statement)
        SQLFreeHandle(SQL_HANDLE_STMT, o->statement);
    o->statement = NULL;
    while (o->array_count > 0) {
        struct odbc_array *a = o->arrays[--o->array_count];
        free(a->values);
        free(a);
    }
    buf_clear(&o->values);
    o->count = o->fetched_rows = 0;
    o->exhausted = false;
}

static void drop_parameters(struct odbc_driver *o)
{
    while (o->parameter_count > 0)
        buf_free(&o->parameters[--o->parameter_count].value);
}

void odbc_driver_set_query(struct odbc_driver *o, const struct odbc_query *query)
{
    o->sql.size = 0;
    buf_add_text(&o->sql, query->sql);
    o->column_count = 0;
    while (query->columns && query->columns[o->column_count] != ODBC_END)
        o->column_count++;
    o->columns = xrealloc(o->columns, o->column_count + 1, sizeof *o->columns);
    for (size_t i = 0; i < o->column_count; i++)
        o->columns[i] = query->columns[i];
    o->row_values =
        xrealloc(o->row_values, o->column_count + ODBC_DESCRIBED_VALUES, sizeof *o->row_values);
    o->lob_limit = query->lob_limit;
    o->max_rows = query->max_rows;
    drop_parameters(o);
    o->parameter_count = query->parameter_count;
    o->parameters = xrealloc(o->parameters, o->parameter_count + 1, sizeof *o->parameters);
    for (size_t i = 0; i < o->parameter_count; i++) {
        const struct odbc_param *p = &query->parameters[i];
        SQLSMALLINT type = p->type == ODBC_AS_BYTES  ? SQL_VARBINARY
                           : p->type == ODBC_AS_CHAR ? SQL_CHAR
                                                     : SQL_VARCHAR;
        o->parameters[i] =
            (struct odbc_bound_param){ .type = type, .length = (SQLLEN)p->value.size };
        buf_add_span(&o->parameters[i].value, p->value);
    }
}

static bool bind_parameter(struct odbc_driver *o, size_t i, struct error *err)
{
    struct odbc_bound_param *p = &o->parameters[i];
    SQLRETURN result = SQLBindParameter(o->statement, (SQLUSMALLINT)(i + 1), SQL_PARAM_INPUT,
                                        p->type == SQL_VARBINARY ? SQL_C_BINARY : SQL_C_CHAR,
                                        p->type, p->value.size + (p->value.size == 0), 0,
                                        (SQLPOINTER)buf_text(&p->value), p->length, &p->length);
    return check_statement(o, result, err);
}

static bool bind_array(struct odbc_driver *o, enum odbc_column column, struct error *err)
{
    static const struct {
        SQLSMALLINT type;
        size_t width;
    } forms[] = {
        [ODBC_INT64] = { SQL_C_SBIGINT, sizeof(int64_t) },
        [ODBC_WORD] = { SQL_C_CHAR, WORD_BYTES },
        [ODBC_NAME] = { SQL_C_CHAR, NAME_BYTES },
        [ODBC_VARCHAR] = { SQL_C_CHAR, VARCHAR_BYTES },
        [ODBC_RAW] = { SQL_C_BINARY, 8 },
    };
    struct odbc_array *a = o->arrays[o->array_count++] = xcalloc(1, sizeof *a);
    a->type = forms[column].type;
    a->width = forms[column].width;
    a->values = xmalloc(BATCH_ROWS * a->width);
    /* No valid length, whichever half a driver with a narrower SQLLEN might fill. */
    memset(a->lengths, 0x55, sizeof a->lengths);
    SQLRETURN result = SQLBindCol(o->statement, (SQLUSMALLINT)o->array_count, a->type, a->values,
                                  (SQLLEN)a->width, a->lengths);
    return check_statement(o, result, err);
}

static bool bind_and_fetch(struct odbc_driver *o, struct error *err)
{
    SQLHANDLE s = o->statement;
    if (!check_statement(o, SQLSetStmtAttr(s, SQL_ATTR_ROW_ARRAY_SIZE, as_pointer(BATCH_ROWS), 0),
                         err) ||
        !check_statement(o, SQLSetStmtAttr(s, SQL_ATTR_ROWS_FETCHED_PTR, &o->count, 0), err))
        return false;
    for (size_t i = 0; i < o->column_count; i++) {
        if (!bind_array(o, o->columns[i], err))
            return false;
    }
    return odbc_driver_fetch(o, err);
}

/* begin_call and end_call enclose each call that may wait for the server, so that it can be
 * cancelled. They run for every value, so they take no lock until the driver is abandoned, and read
 * a clock that is cheaper than clock_ms and a few milliseconds behind it. */

/* Returns result, after waiting for any SQLCancel that is using the statement. */
static SQLRETURN end_call(struct odbc_driver *o, SQLRETURN result)
{
    o->waiting_since_ms = 0;
    if (o->abandoned) {
        pthread_mutex_lock(&o->statement_lock);
        pthread_mutex_unlock(&o->statement_lock);
    }
    return result;
}

/* Returns false if the call is not to be made. */
static bool begin_call(struct odbc_driver *o)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
    o->waiting_since_ms = now.tv_sec * 1000 + now.tv_nsec / 1000000;
    if (!o->abandoned)
        return true;
    end_call(o, SQL_ERROR);
    return false;
}

static SQLRETURN fetch_from_server(struct odbc_driver *o)
{
    return begin_call(o) ? end_call(o, SQLFetch(o->statement)) : SQL_ERROR;
}

/* Makes a batch of struct odbc_described_column, and leaves the rows unread. */
static bool describe(struct odbc_driver *o, struct error *err)
{
    SQLSMALLINT count, ignored;
    if (!check_statement(o, SQLNumResultCols(o->statement, &count), err))
        return false;
    o->exhausted = true;
    for (; (SQLLEN)o->count < count; o->count++) {
        struct odbc_described_column c = { .type = SQL_VARCHAR };
        SQLRETURN result =
            SQLDescribeCol(o->statement, (SQLUSMALLINT)(o->count + 1), (SQLCHAR *)c.name,
                           sizeof c.name - 1, &ignored, &c.type, &c.size, &ignored, &ignored);
        if (!check_statement(o, result, err))
            return false;
        buf_add(&o->values, &c, sizeof c);
    }
    return true;
}

bool odbc_driver_execute(struct odbc_driver *o, struct error *err)
{
    end_statement(o);
    o->code = 0;
    o->state[0] = '\0';
    if (!check_result(o, SQLAllocHandle(SQL_HANDLE_STMT, o->connection, &o->statement),
                      SQL_HANDLE_DBC, o->connection, err))
        return false;
    for (size_t i = 0; i < o->parameter_count; i++) {
        if (!bind_parameter(o, i, err))
            return false;
    }
    if (o->max_rows > 0) /* a driver that refuses is only slower */
        SQLSetStmtAttr(o->statement, SQL_ATTR_MAX_ROWS, as_pointer(o->max_rows), 0);
    if (!begin_call(o))
        return error_retry(err, "interrupted");
    SQLRETURN result =
        end_call(o, SQLExecDirect(o->statement, (SQLCHAR *)buf_text(&o->sql), SQL_NTS));
    if (result != SQL_NO_DATA && !check_statement(o, result, err))
        return false;
    if (o->column_count == 0)
        return true;
    if (o->columns[0] == ODBC_DESCRIBE)
        return describe(o, err);
    return o->columns[0] >= ODBC_TEXT ? odbc_driver_fetch(o, err) : bind_and_fetch(o, err);
}

static bool lengths_fit(const struct odbc_driver *o, const struct odbc_array *a)
{
    SQLLEN max_length = (SQLLEN)a->width - (a->type == SQL_C_CHAR);
    for (size_t row = 0; row < o->count; row++) {
        if (a->lengths[row] < SQL_NULL_DATA || a->lengths[row] > max_length)
            return false;
    }
    return true;
}

/* A fetch in which only some rows failed returns SQL_SUCCESS_WITH_INFO. Fails unless all of the
 * statement's diagnostics are plain warnings. */
static bool check_only_warnings(struct odbc_driver *o, struct error *err)
{
    SQLCHAR state[6];
    for (SQLSMALLINT i = 1;
         SQL_SUCCEEDED(SQLGetDiagRec(SQL_HANDLE_STMT, o->statement, i, state, NULL, NULL, 0, NULL));
         i++) {
        if (memcmp(state, "01000", 5) != 0)
            return check_statement(o, SQL_ERROR, err);
    }
    return true;
}

static bool fail_bad_length(struct error *err)
{
    error_retry(err, "the driver cut a value short, or gave it an impossible length");
    return error_hint(err, "Use a driver that is built for unixODBC with a 64-bit SQLLEN.");
}

static bool fetch_arrays(struct odbc_driver *o, struct error *err)
{
    SQLRETURN result = fetch_from_server(o);
    if (result == SQL_NO_DATA) {
        end_statement(o);
        return true;
    }
    if (!check_statement(o, result, err) || (result != SQL_SUCCESS && !check_only_warnings(o, err)))
        return false;
    bool good = o->count > 0 && o->count <= BATCH_ROWS;
    for (size_t i = 0; good && i < o->array_count; i++)
        good = lengths_fit(o, o->arrays[i]);
    return good || fail_bad_length(err);
}

/* Appends the next piece of a column's value to o->values. Sets *length to the length that the
 * driver reports, and *more if another piece follows. */
static bool get_piece(struct odbc_driver *o, size_t column, size_t room, SQLLEN *length, bool *more,
                      struct error *err)
{
    enum odbc_column form = o->columns[column];
    uint8_t *to = buf_reserve(&o->values, room);
    bool text = form == ODBC_TEXT || form == ODBC_CLOB;
    SQLSMALLINT type = text ? SQL_C_CHAR : form == ODBC_DOUBLE ? SQL_C_DOUBLE : SQL_C_BINARY;
    size_t size = room - text;
    memset(to + room - 4, 0xFF, 4);
    *length = 0;
    if (!begin_call(o))
        return error_retry(err, "interrupted");
    SQLRETURN result = end_call(
        o, SQLGetData(o->statement, (SQLUSMALLINT)(column + 1), type, to, (SQLLEN)room, length));
    if (result != SQL_NO_DATA && !check_statement(o, result, err))
        return false;
    *more = *length == SQL_NO_TOTAL || *length > (SQLLEN)size;
    if (*more ? result != SQL_SUCCESS_WITH_INFO : *length < SQL_NULL_DATA)
        return fail_bad_length(err);
    /* A driver may end a piece of text early, so as not to cut a character. */
    while (text && *more && size > room - 4 && to[size] != 0)
        size--;
    o->values.size += *more ? size : *length > 0 ? (size_t)*length : 0;
    return true;
}

static bool get_value(struct odbc_driver *o, size_t column, struct error *err)
{
    enum odbc_column form = o->columns[column];
    while (form == ODBC_DOUBLE && o->values.size % _Alignof(double) != 0)
        buf_add_byte(&o->values, 0); /* the driver stores a double there */
    struct odbc_value_extent p = { .offset = o->values.size };
    size_t limit = form == ODBC_CLOB || form == ODBC_BLOB ? o->lob_limit : SIZE_MAX;
    size_t room = FIRST_PIECE_BYTES;
    for (bool more = true; more && o->values.size - p.offset <= limit; room = PIECE_BYTES) {
        if (!get_piece(o, column, room, &p.length, &more, err))
            return false;
    }
    size_t size = o->values.size - p.offset;
    if (p.length != SQL_NULL_DATA)
        p.length = size > limit ? TOO_LONG : (SQLLEN)size;
    buf_add_byte(&o->values, 0);
    buf_add(&o->extents, &p, sizeof p);
    return true;
}

static bool fetch_values(struct odbc_driver *o, struct error *err)
{
    buf_clear(&o->values);
    o->extents.size = 0;
    for (o->count = 0; o->count < BATCH_ROWS && o->values.size < BATCH_BYTES; o->count++) {
        o->exhausted |= o->max_rows > 0 && o->fetched_rows++ == o->max_rows;
        SQLRETURN result = o->exhausted ? SQL_NO_DATA : fetch_from_server(o);
        o->exhausted = result == SQL_NO_DATA;
        if (o->exhausted)
            break;
        bool good = check_statement(o, result, err);
        for (size_t i = 0; good && i < o->column_count; i++)
            good = get_value(o, i, err);
        if (!good)
            return false;
    }
    if (o->count == 0)
        end_statement(o);
    return true;
}

bool odbc_driver_fetch(struct odbc_driver *o, struct error *err)
{
    return o->array_count > 0 ? fetch_arrays(o, err) : fetch_values(o, err);
}

size_t odbc_driver_count(const struct odbc_driver *o)
{
    return o->count;
}

static struct odbc_value value_of(const uint8_t *value, SQLLEN length, bool number)
{
    struct odbc_value result = { length == SQL_NULL_DATA, length == TOO_LONG, 0, span_of("") };
    if (length >= 0 && number)
        memcpy(&result.number, value, sizeof result.number);
    else if (length >= 0)
        result.text = (struct span){ value, (size_t)length };
    return result;
}

const struct odbc_value *odbc_driver_row(struct odbc_driver *o, size_t row)
{
    if (o->columns[0] == ODBC_DESCRIBE) {
        const struct odbc_described_column *described = (const void *)o->values.data;
        o->row_values[ODBC_DESCRIBED_NAME] =
            (struct odbc_value){ .text = span_of(described[row].name) };
        o->row_values[ODBC_DESCRIBED_TYPE] = (struct odbc_value){ .number = described[row].type };
        o->row_values[ODBC_DESCRIBED_SIZE] =
            (struct odbc_value){ .number = (int64_t)described[row].size };
        return o->row_values;
    }
    for (size_t i = 0; i < o->array_count; i++) {
        const struct odbc_array *a = o->arrays[i];
        o->row_values[i] =
            value_of(a->values + row * a->width, a->lengths[row], a->type == SQL_C_SBIGINT);
    }
    for (size_t i = 0; o->array_count == 0 && i < o->column_count; i++) {
        struct odbc_value_extent p;
        memcpy(&p, o->extents.data + (row * o->column_count + i) * sizeof p, sizeof p);
        o->row_values[i] = value_of(o->values.data + p.offset, p.length, false);
    }
    return o->row_values;
}

int odbc_driver_code(const struct odbc_driver *o)
{
    return o->code;
}

const char *odbc_driver_state(const struct odbc_driver *o)
{
    return o->state;
}

void odbc_driver_abandon(struct odbc_driver *o)
{
    o->abandoned = true;
}

/* unixODBC's SQLCancel frees the statement's diagnostics without a lock, as each other call does
 * when it begins. So it is safe only well inside a call. */
bool odbc_driver_cancel(struct odbc_driver *o)
{
    pthread_mutex_lock(&o->statement_lock);
    int64_t since_ms = o->waiting_since_ms;
    bool inside = since_ms != 0 && clock_ms() - since_ms >= ODBC_CANCEL_AFTER_MS;
    if (inside)
        SQLCancel(o->statement);
    pthread_mutex_unlock(&o->statement_lock);
    return inside;
}

void odbc_driver_free(struct odbc_driver *o)
{
    end_statement(o);
    pthread_mutex_destroy(&o->statement_lock);
    if (o->manual_commit)
        SQLEndTran(SQL_HANDLE_DBC, o->connection, SQL_ROLLBACK);
    if (o->connected)
        SQLDisconnect(o->connection);
    if (o->connection)
        SQLFreeHandle(SQL_HANDLE_DBC, o->connection);
    if (o->environment)
        SQLFreeHandle(SQL_HANDLE_ENV, o->environment);
    drop_parameters(o);
    free(o->parameters);
    free(o->user);
    free(o->password);
    free(o->login);
    buf_free(&o->sql);
    free(o->columns);
    buf_free(&o->values);
    buf_free(&o->extents);
    free(o->row_values);
    free(o);
}
