/* ODBC's calls on statements. */
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "execute.h"
#include "handle.h"
#include "server.h"

enum {
    ROWS_BETWEEN_CHECKS = 256
};

struct bindings {
    struct binding *at;
    size_t count;
};

struct statement {
    struct diagnostic diagnostic;
    struct connection *connection;
    struct session *s;
    struct statement *next;
    struct pool sql_pool;
    struct value sql;
    struct bindings parameters, columns;
    SQLULEN array_size, row_size, *rows_fetched;
    SQLUSMALLINT *row_statuses;
    struct result result;
    size_t fetched, next_check; /* in rows */
    size_t text_bytes;          /* fetched from the mining view */
    bool ended;
    _Atomic bool in_cancel;
    SQLUSMALLINT data_column; /* where SQLGetData has got to */
    SQLLEN data_offset;
    bool binds_char; /* a parameter has the type SQL_CHAR */
};

struct statement *statement_new(struct connection *c)
{
    struct statement *st = resize(NULL, sizeof *st);
    *st = (struct statement){
        .connection = c, .s = &c->session, .next = c->statements, .array_size = 1
    };
    return c->statements = st;
}

void statement_free(struct statement *st)
{
    if (st->in_cancel)
        abort();
    struct statement **link = &st->connection->statements;
    while (*link != st)
        link = &(*link)->next;
    *link = st->next;
    result_clear(&st->result);
    pool_clear(&st->sql_pool);
    free(st->parameters.at);
    free(st->columns.at);
    free(st);
}

static SQLRETURN finish(struct statement *st)
{
    return handle_finish(st->s, &st->diagnostic);
}

SQLRETURN SQLFreeStmt(SQLHSTMT handle, SQLUSMALLINT option)
{
    struct statement *st = handle;
    if (option == SQL_CLOSE)
        result_clear(&st->result);
    else if (option == SQL_UNBIND)
        st->columns.count = 0;
    else if (option == SQL_RESET_PARAMS)
        st->parameters.count = 0;
    return finish(st);
}

SQLRETURN SQLCloseCursor(SQLHSTMT handle)
{
    return SQLFreeStmt(handle, SQL_CLOSE);
}

SQLRETURN SQLMoreResults(SQLHSTMT handle)
{
    SQLFreeStmt(handle, SQL_CLOSE);
    return SQL_NO_DATA;
}

/* It is not known that DM8 can end a call that hangs, so this does only under CANCEL_WORKS. */
SQLRETURN SQLCancel(SQLHSTMT handle)
{
    struct statement *st = handle;
    st->in_cancel = true;
    st->s->cancelled = true;
    while (st->s->cancel_hangs)
        usleep(100000);
    st->in_cancel = false;
    return SQL_SUCCESS;
}

SQLRETURN SQLSetStmtAttr(SQLHSTMT handle, SQLINTEGER attribute, SQLPOINTER value, SQLINTEGER size)
{
    (void)size;
    struct statement *st = handle;
    if (attribute == SQL_ATTR_ROW_ARRAY_SIZE && value)
        st->array_size = (SQLULEN)value;
    else if (attribute == SQL_ATTR_ROW_BIND_TYPE)
        st->row_size = (SQLULEN)value;
    else if (attribute == SQL_ATTR_ROWS_FETCHED_PTR)
        st->rows_fetched = value;
    else if (attribute == SQL_ATTR_ROW_STATUS_PTR)
        st->row_statuses = value;
    else if (attribute != SQL_ATTR_QUERY_TIMEOUT)
        return handle_refuse(st, "HYC00", "that attribute is not known to work on DM8");
    return finish(st);
}

static SQLRETURN bind_at(struct statement *st, struct bindings *list, size_t number,
                         struct binding b)
{
    if (number == 0)
        return handle_refuse(st, "07009", "numbers start at 1");
    if (number > list->count)
        list->at = resize(list->at, number * sizeof *list->at);
    while (list->count < number)
        list->at[list->count++] = (struct binding){ 0 };
    list->at[number - 1] = b;
    return finish(st);
}

SQLRETURN SQLBindCol(SQLHSTMT handle, SQLUSMALLINT number, SQLSMALLINT c_type, SQLPOINTER data,
                     SQLLEN capacity, SQLLEN *indicator)
{
    struct statement *st = handle;
    return bind_at(st, &st->columns, number,
                   (struct binding){ data ? c_type : 0, data, capacity, indicator });
}

SQLRETURN SQLBindParameter(SQLHSTMT handle, SQLUSMALLINT number, SQLSMALLINT direction,
                           SQLSMALLINT c_type, SQLSMALLINT sql_type, SQLULEN size,
                           SQLSMALLINT scale, SQLPOINTER data, SQLLEN capacity, SQLLEN *indicator)
{
    (void)size, (void)scale;
    struct statement *st = handle;
    if (direction != SQL_PARAM_INPUT)
        return handle_refuse(st, "HYC00", "only input parameters are supported");
    st->binds_char |= sql_type == SQL_CHAR;
    return bind_at(st, &st->parameters, number,
                   (struct binding){ c_type, data, capacity, indicator });
}

static void start_call(struct statement *st, const char *call)
{
    server_enter(st->s, call);
    if (st->result.width)
        fail(st->s, DM_CURSOR_OPEN, "the cursor is still open");
    st->fetched = st->next_check = st->text_bytes = st->data_column = 0;
    st->ended = false;
}

SQLRETURN SQLPrepare(SQLHSTMT handle, SQLCHAR *text, SQLINTEGER size)
{
    struct statement *st = handle;
    struct binding sql = { SQL_C_CHAR, text, 0, &(SQLLEN){ size } };
    pool_clear(&st->sql_pool);
    st->sql = convert_in(st->s, &st->connection->client, &sql);
    st->sql.bytes = pool_copy(&st->sql_pool, st->sql.bytes, st->sql.size);
    return finish(st);
}

SQLRETURN SQLExecute(SQLHSTMT handle)
{
    struct statement *st = handle;
    struct session *s = st->s;
    start_call(st, st->sql.bytes);
    if (failed(s))
        return finish(st);
    struct lexer l = lex(s, st->sql.bytes, st->sql.size);
    struct value *parameters = pool_alloc(&s->pool, l.parameter_count * sizeof *parameters);
    for (size_t i = 0; i < l.parameter_count; i++)
        parameters[i] =
            convert_in(s, &st->connection->client,
                       i < st->parameters.count ? &st->parameters.at[i] : &(struct binding){ 0 });
    l.parameters = parameters;
    s->exact_chars = l.parameter_count > 0 && !(st->binds_char && setting(s, "PADS_PARAMETERS"));
    bool searches = lex_sees(&l, "UPDATE|DELETE");
    result_clear(&st->result);
    execute(&l, &st->result);
    if (failed(s))
        result_clear(&st->result);
    SQLRETURN status = finish(st);
    return status == SQL_SUCCESS && searches && !st->result.changed ? SQL_NO_DATA : status;
}

SQLRETURN SQLExecDirect(SQLHSTMT handle, SQLCHAR *text, SQLINTEGER size)
{
    SQLRETURN status = SQLPrepare(handle, text, size);
    return status == SQL_SUCCESS ? SQLExecute(handle) : status;
}

SQLRETURN SQLPrimaryKeys(SQLHSTMT handle, SQLCHAR *catalog, SQLSMALLINT catalog_size,
                         SQLCHAR *schema, SQLSMALLINT schema_size, SQLCHAR *table,
                         SQLSMALLINT table_size)
{
    (void)catalog, (void)catalog_size;
    struct statement *st = handle;
    struct session *s = st->s;
    start_call(st, "SQLPrimaryKeys");
    const char *sql =
        format(s,
               "SELECT NULL TABLE_CAT, OWNER TABLE_SCHEM, TABLE_NAME, COLUMN_NAME,"
               " POSITION KEY_SEQ, CONSTRAINT_NAME PK_NAME FROM ALL_CONS_COLUMNS"
               " WHERE OWNER = %Q AND TABLE_NAME = %Q ORDER BY POSITION",
               handle_get_text(s, schema, schema_size), handle_get_text(s, table, table_size));
    if (!failed(s))
        query_sqlite(s, sql, &st->result);
    return finish(st);
}

SQLRETURN SQLRowCount(SQLHSTMT handle, SQLLEN *count)
{
    struct statement *st = handle;
    *count = st->result.width ? -1 : st->result.changed;
    return finish(st);
}

SQLRETURN SQLNumResultCols(SQLHSTMT handle, SQLSMALLINT *count)
{
    struct statement *st = handle;
    *count = (SQLSMALLINT)st->result.width;
    return finish(st);
}

SQLRETURN SQLDescribeCol(SQLHSTMT handle, SQLUSMALLINT number, SQLCHAR *name, SQLSMALLINT capacity,
                         SQLSMALLINT *length, SQLSMALLINT *type, SQLULEN *size, SQLSMALLINT *scale,
                         SQLSMALLINT *nullable)
{
    struct statement *st = handle;
    if (number < 1 || number > st->result.width)
        return handle_refuse(st, "07009", "there is no such column");
    const struct result_column *c = &st->result.columns[number - 1];
    if (type)
        *type = (SQLSMALLINT)c->odbc_type;
    if (size)
        *size = c->size;
    if (scale)
        *scale = 0;
    if (nullable)
        *nullable = SQL_NULLABLE_UNKNOWN;
    if (handle_put_text(c->name, name, capacity, length) != SQL_SUCCESS)
        convert_warn_truncated(st->s);
    return finish(st);
}

static struct value cell(const struct statement *st, size_t column)
{
    if (st->result.stream)
        return value_of_column(st->result.stream, (int)column);
    return row_at(st->result.rows, st->fetched - 1)[column];
}

/* Counts what a reader fetches from the mining view, in the file "fetched". */
static bool step_stream(struct statement *st)
{
    if (db_step(st->s, st->result.stream)) {
        for (size_t i = 0; i < st->result.width; i++) {
            if (strcmp(st->result.columns[i].name, "SQL_REDO") == 0)
                st->text_bytes += (size_t)sqlite3_column_bytes(st->result.stream, (int)i);
        }
        return true;
    }
    FILE *file = st->s->admin ? NULL : fopen(format(st->s, "%s/fetched", st->s->dir), "ae");
    if (file) {
        fprintf(file, "%zu %zu\n", st->fetched, st->text_bytes);
        fclose(file);
    }
    return false;
}

static bool advance(struct statement *st)
{
    st->ended =
        st->ended || (st->result.stream ? !step_stream(st) : st->fetched == st->result.rows.count);
    st->fetched += !st->ended;
    return !st->ended;
}

/* Returns whether anything was truncated. */
static bool put_row(struct statement *st, size_t row)
{
    bool truncated = false;
    for (size_t i = 0; i < st->columns.count; i++) {
        struct binding to = st->columns.at[i];
        if (!to.c_type)
            continue;
        if (i >= st->result.width)
            return fail(st->s, DM_OTHER, "a column is bound that the result lacks");
        size_t size = convert_fixed_size(to.c_type);
        to.data = (char *)to.data + row * (st->row_size ? st->row_size
                                           : size       ? size
                                                        : (size_t)to.capacity);
        if (to.indicator)
            to.indicator = (void *)((char *)to.indicator +
                                    row * (st->row_size ? st->row_size : sizeof(SQLLEN)));
        truncated |= convert_out(st->s, &st->connection->client, cell(st, i), &to,
                                 &(SQLLEN){ 0 }) == SQL_SUCCESS_WITH_INFO;
    }
    if (st->row_statuses)
        st->row_statuses[row] = truncated ? SQL_ROW_SUCCESS_WITH_INFO : SQL_ROW_SUCCESS;
    return truncated;
}

/* Only the mining view is fetched from the server; other results have arrived whole. */
static void meet_faults(struct statement *st)
{
    struct session *s = st->s;
    if (st->fetched >= st->next_check || st->array_size > 1) {
        server_enter(s, "FETCH");
        st->next_check = st->fetched + ROWS_BETWEEN_CHECKS;
    }
    int64_t limit = setting(s, "DROP_AFTER_ROWS");
    if (limit && !s->admin && (int64_t)st->fetched >= limit) {
        db_begin(s);
        setting_store(s, "DROP_AFTER_ROWS", 0);
        db_end(s);
        store_note(s, "dropped", (int64_t)st->fetched);
        server_lose(s);
    }
}

SQLRETURN SQLFetch(SQLHSTMT handle)
{
    struct statement *st = handle;
    if (!st->result.width)
        return handle_refuse(st, "24000", "no cursor is open");
    if (st->result.stream)
        meet_faults(st);
    size_t count = 0;
    bool truncated = false;
    while (count < st->array_size && !failed(st->s) && advance(st))
        truncated |= put_row(st, count++);
    for (size_t i = count; st->row_statuses && i < st->array_size; i++)
        st->row_statuses[i] = SQL_ROW_NOROW;
    if (st->rows_fetched)
        *st->rows_fetched = count;
    if (truncated && !failed(st->s))
        convert_warn_truncated(st->s);
    st->data_column = 0;
    SQLRETURN status = finish(st);
    return status == SQL_SUCCESS && !count ? SQL_NO_DATA : status;
}

SQLRETURN SQLFetchScroll(SQLHSTMT handle, SQLSMALLINT orientation, SQLLEN offset)
{
    (void)offset;
    return orientation == SQL_FETCH_NEXT
               ? SQLFetch(handle)
               : handle_refuse(handle, "HY106", "cursors only go forward");
}

SQLRETURN SQLGetData(SQLHSTMT handle, SQLUSMALLINT number, SQLSMALLINT c_type, SQLPOINTER data,
                     SQLLEN capacity, SQLLEN *indicator)
{
    struct statement *st = handle;
    bool bound = st->array_size > 1;
    for (size_t i = 0; i < st->columns.count; i++)
        bound |= st->columns.at[i].c_type != 0;
    if (!st->fetched || st->ended)
        return handle_refuse(st, "24000", "the cursor is not on a row");
    if (bound || number < 1 || number > st->result.width || number < st->data_column)
        return handle_refuse(st, "07009", "columns are read in order, and with none bound");
    server_hang_if_told(st->s, "GETDATA");
    if (number > st->data_column)
        st->data_offset = 0;
    st->data_column = number;
    if (st->data_offset == CONVERT_DONE)
        return SQL_NO_DATA;
    struct binding to = { c_type, data, capacity, indicator };
    if (convert_out(st->s, &st->connection->client, cell(st, number - 1u), &to, &st->data_offset) ==
        SQL_SUCCESS_WITH_INFO)
        convert_warn_truncated(st->s);
    return finish(st);
}
