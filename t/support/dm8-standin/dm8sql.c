/* dm8sql: runs the statements on standard input through ODBC. The README gives the format. */
#include <sqlext.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_CONNECTIONS = 64,
    PIECE = 4096
};

static struct connection {
    char name[64];
    char *keys;
    SQLHDBC handle; /* NULL until it is needed, and again once it is lost */
    bool manual;
} connections[MAX_CONNECTIONS], *current = connections;

static SQLHENV environment;
static const char *common_keys;
static bool any_failed;

static void put_escaped(const char *bytes, size_t size)
{
    static const char special[] = "\\\t\n\r", letters[] = "\\tnr0";
    for (size_t i = 0; i < size; i++) {
        const char *found = strchr(special, bytes[i]);
        if (found)
            putchar('\\');
        putchar(found ? letters[found - special] : bytes[i]);
    }
}

/* Returns whether the connection is lost. */
static bool put_error(SQLSMALLINT type, SQLHANDLE handle)
{
    SQLCHAR state[6] = "", text[512] = "";
    SQLINTEGER code = 0;
    SQLGetDiagRec(type, handle, 1, state, &code, text, sizeof text, NULL);
    printf("error\t%d\t%s\t", (int)code, (char *)state);
    put_escaped((char *)text, strlen((char *)text));
    putchar('\n');
    any_failed = true;
    return memcmp(state, "08", 2) == 0;
}

static void disconnect(struct connection *c)
{
    if (!c->handle)
        return;
    if (c->manual)
        SQLEndTran(SQL_HANDLE_DBC, c->handle, SQL_ROLLBACK);
    SQLDisconnect(c->handle);
    SQLFreeHandle(SQL_HANDLE_DBC, c->handle);
    c->handle = NULL;
}

static bool connect_current(void)
{
    char *keys;
    if (asprintf(&keys, "%s%s", current->keys ? current->keys : "", common_keys) < 0)
        abort();
    SQLAllocHandle(SQL_HANDLE_DBC, environment, &current->handle);
    SQLRETURN status = SQLDriverConnect(current->handle, NULL, (SQLCHAR *)keys, SQL_NTS, NULL, 0,
                                        NULL, SQL_DRIVER_NOPROMPT);
    free(keys);
    if (!SQL_SUCCEEDED(status)) {
        put_error(SQL_HANDLE_DBC, current->handle);
        disconnect(current);
    } else if (current->manual) {
        SQLSetConnectAttr(current->handle, SQL_ATTR_AUTOCOMMIT, NULL, 0);
    }
    return SQL_SUCCEEDED(status);
}

static void put_cell(SQLHSTMT statement, SQLUSMALLINT column)
{
    char piece[PIECE + 1];
    SQLLEN size;
    putchar('\t');
    while (SQL_SUCCEEDED(SQLGetData(statement, column, SQL_C_CHAR, piece, sizeof piece, &size))) {
        if (size < 0)
            fputs("\\N", stdout);
        else
            put_escaped(piece, (size_t)(size < PIECE ? size : PIECE));
        if (size <= PIECE)
            break;
    }
}

static SQLRETURN put_rows(SQLHSTMT statement, SQLSMALLINT width, SQLLEN *count)
{
    fputs("columns", stdout);
    for (SQLUSMALLINT i = 1; i <= width; i++) {
        char name[256] = "";
        SQLDescribeCol(statement, i, (SQLCHAR *)name, sizeof name, NULL, NULL, NULL, NULL, NULL);
        putchar('\t');
        put_escaped(name, strlen(name));
    }
    putchar('\n');
    SQLRETURN status;
    for (*count = 0; SQL_SUCCEEDED(status = SQLFetch(statement)); ++*count) {
        fputs("row", stdout);
        for (SQLUSMALLINT i = 1; i <= width; i++)
            put_cell(statement, i);
        putchar('\n');
    }
    return status;
}

static void run(char *sql, size_t size)
{
    if (!current->handle && !connect_current())
        return;
    SQLHSTMT statement;
    SQLSMALLINT width = 0;
    SQLLEN count = 0;
    SQLAllocHandle(SQL_HANDLE_STMT, current->handle, &statement);
    SQLRETURN status = SQLExecDirect(statement, (SQLCHAR *)sql, (SQLINTEGER)size);
    if (SQL_SUCCEEDED(status)) {
        SQLNumResultCols(statement, &width);
        status = width ? put_rows(statement, width, &count) : SQLRowCount(statement, &count);
    }
    bool lost = false;
    if (status == SQL_ERROR)
        lost = put_error(SQL_HANDLE_STMT, statement);
    else
        printf("ok\t%ld\n", (long)count);
    SQLFreeHandle(SQL_HANDLE_STMT, statement);
    if (lost)
        disconnect(current);
}

/* The line is "\c NAME [manual] [KEY=VALUE;...]". */
static void choose(char *line)
{
    const char *name = strtok(line + 2, " \n");
    name = name ? name : "";
    for (current = connections; current->keys && strcmp(current->name, name) != 0;)
        if (++current == connections + MAX_CONNECTIONS)
            abort();
    if (current->keys)
        return;
    snprintf(current->name, sizeof current->name, "%s", name);
    const char *word = strtok(NULL, " \n");
    current->manual = word && strcmp(word, "manual") == 0;
    if (current->manual)
        word = strtok(NULL, " \n");
    if (asprintf(&current->keys, "%s;", word ? word : "") < 0)
        abort();
}

/* Whether sql, which ends in a newline, ends in a semicolon outside quotes. */
static bool is_complete(const char *sql, size_t size)
{
    char quote = 0;
    for (size_t i = 0; i < size; i++) {
        if (!quote && sql[i] == '-' && sql[i + 1] == '-')
            i += strcspn(sql + i, "\n");
        else if (quote ? sql[i] == quote : sql[i] == '\'' || sql[i] == '"')
            quote ^= sql[i];
    }
    return !quote && size >= 2 && sql[size - 2] == ';';
}

int main(int argc, char **argv)
{
    if (argc != 2) {
        fputs("usage: dm8sql CONNECTION-STRING < statements\n", stderr);
        return 2;
    }
    common_keys = argv[1];
    SQLAllocHandle(SQL_HANDLE_ENV, SQL_NULL_HANDLE, &environment);
    SQLSetEnvAttr(environment, SQL_ATTR_ODBC_VERSION, (SQLPOINTER)SQL_OV_ODBC3, 0);
    choose((char[]){ "\\c main" });
    char *line = NULL, *sql = NULL;
    size_t room = 0, size = 0;
    for (ssize_t length; (length = getline(&line, &room, stdin)) > 0;) {
        if (!size && strncmp(line, "\\c", 2) == 0) {
            choose(line);
        } else if (size || (*line != '\n' && strncmp(line, "--", 2) != 0)) {
            if (!(sql = realloc(sql, size + (size_t)length + 1)))
                abort();
            memcpy(sql + size, line, (size_t)length + 1);
            if (is_complete(sql, size += (size_t)length)) {
                run(sql, size - 2);
                fflush(stdout);
                size = 0;
            }
        }
    }
    if (size)
        fputs("dm8sql: the last statement does not end in a semicolon and a newline\n", stderr);
    for (size_t i = 0; i < MAX_CONNECTIONS; i++) {
        disconnect(&connections[i]);
        free(connections[i].keys);
    }
    SQLFreeHandle(SQL_HANDLE_ENV, environment);
    free(line);
    free(sql);
    return any_failed || size;
}
