/* The stand-in for DM8 keeps to the rules of DM8's ODBC driver. CANALD_TEST_LONG=1 mines many more
 * rows, and the rate is printed. */
#include <ftw.h>
#include <libgen.h>
#include <sqlext.h>
#include <stdlib.h>
#include <time.h>

#include "t/unit/tap.h"

enum {
    BATCH = 256,
    REDO_BYTES = 200
};

static SQLHENV environment;
static SQLHDBC connection;
static SQLHSTMT statement;
static char *driver;

static bool connect_with(const char *character_code)
{
    char keys[4200];
    snprintf(keys, sizeof keys, "DRIVER=%s;UID=SYSDBA;PWD=SYSDBA;STANDIN_ADMIN=1;CHARACTER_CODE=%s",
             driver, character_code);
    return SQL_SUCCEEDED(SQLDriverConnect(connection, NULL, (SQLCHAR *)keys, SQL_NTS, NULL, 0, NULL,
                                          SQL_DRIVER_NOPROMPT)) &&
           SQL_SUCCEEDED(SQLAllocHandle(SQL_HANDLE_STMT, connection, &statement));
}

static SQLRETURN run(const char *sql)
{
    SQLFreeStmt(statement, SQL_CLOSE);
    SQLFreeStmt(statement, SQL_UNBIND);
    return SQLExecDirect(statement, (SQLCHAR *)sql, SQL_NTS);
}

static const char *state(void)
{
    static char text[6];
    text[0] = '\0';
    SQLGetDiagRec(SQL_HANDLE_STMT, statement, 1, (SQLCHAR *)text, NULL, NULL, 0, NULL);
    return text;
}

static const char *first_cell(const char *sql)
{
    static char text[4096];
    SQLLEN size;
    bool read = run(sql) == SQL_SUCCESS && SQLFetch(statement) == SQL_SUCCESS &&
                SQLGetData(statement, 1, SQL_C_CHAR, text, sizeof text, &size) == SQL_SUCCESS;
    return read && size >= 0 ? text : NULL;
}

static void test_cursors(void)
{
    char text[4];
    SQLLEN size;
    run("SELECT 'abcdef', NULL");
    SQLFetch(statement);
    SQLGetData(statement, 1, SQL_C_CHAR, text, sizeof text, &size);
    is_text(state(), "01004", "a long value comes in pieces");
    SQLGetData(statement, 1, SQL_C_CHAR, text, sizeof text, &size);
    is_text(text, "def", "the last of which is whole");
    SQLGetData(statement, 2, SQL_C_CHAR, text, sizeof text, &size);
    is_number(size, -1, "NULL has the indicator -1");
    is_number(SQLGetData(statement, 1, SQL_C_CHAR, text, sizeof text, &size), SQL_ERROR,
              "SQLGetData does not go back");
    SQLExecDirect(statement, (SQLCHAR *)"SELECT 1", SQL_NTS);
    is_text(state(), "24000", "nothing runs while the cursor is open");

    run("SELECT 'abcdef', 'x'");
    SQLBindCol(statement, 1, SQL_C_CHAR, text, sizeof text, &size);
    SQLFetch(statement);
    is_text(state(), "01004", "a bound column that is too small is reported");
    is_number(size, 6, "with the whole length");
    is_number(SQLGetData(statement, 2, SQL_C_CHAR, text, sizeof text, &size), SQL_ERROR,
              "SQLGetData does not mix with bound columns");
}

static void start_mining(void)
{
    char sql[4200], path[4096];
    snprintf(path, sizeof path, "%s", first_cell("SELECT PATH FROM V$ARCH_FILE"));
    snprintf(sql, sizeof sql, "DBMS_LOGMNR.ADD_LOGFILE('%s')", path);
    run(sql);
    run("DBMS_LOGMNR.START_LOGMNR(OPTIONS => 2048)");
}

static void test_array_fetch(long rows)
{
    static char redo[BATCH][REDO_BYTES], times[BATCH][32], xids[BATCH][8];
    static SQLBIGINT scns[BATCH];
    static SQLLEN sizes[4][BATCH];
    char sql[100];
    snprintf(sql, sizeof sql, "STANDIN FILL T %ld", rows);
    run("STANDIN SET FILE_BYTES 2000000000");
    run("CREATE TABLE T (ID INT PRIMARY KEY, A VARCHAR(20), D DECIMAL(10,2), W TIMESTAMP)");
    run(sql);
    start_mining();

    SQLULEN count;
    long in_order = 0;
    clock_t start = clock();
    run("SELECT SCN, XID, TIMESTAMP, SQL_REDO FROM V$LOGMNR_CONTENTS WHERE OPERATION_CODE = 1"
        " ORDER BY SCN, RBASQN, RBABLK, RBABYTE, SSN");
    SQLSetStmtAttr(statement, SQL_ATTR_ROW_ARRAY_SIZE, (SQLPOINTER)BATCH, 0);
    SQLSetStmtAttr(statement, SQL_ATTR_ROWS_FETCHED_PTR, &count, 0);
    SQLBindCol(statement, 1, SQL_C_SBIGINT, scns, 0, sizes[0]);
    SQLBindCol(statement, 2, SQL_C_BINARY, xids, sizeof *xids, sizes[1]);
    SQLBindCol(statement, 3, SQL_C_CHAR, times, sizeof *times, sizes[2]);
    SQLBindCol(statement, 4, SQL_C_CHAR, redo, sizeof *redo, sizes[3]);
    while (SQLFetch(statement) == SQL_SUCCESS)
        for (SQLULEN i = 0; i < count; i++)
            in_order += strtol(strchr(redo[i], 'V') + strlen("VALUES("), NULL, 10) == in_order + 1;
    is_number(in_order, rows, "an array fetch gives every mined row, in order");
    printf("# %.0f rows/s of CPU time\n",
           (double)rows * CLOCKS_PER_SEC / (double)(clock() - start));
    SQLSetStmtAttr(statement, SQL_ATTR_ROWS_FETCHED_PTR, NULL, 0);
    SQLSetStmtAttr(statement, SQL_ATTR_ROW_ARRAY_SIZE, (SQLPOINTER)1, 0);
}

static void test_encoding(void)
{
    SQLSetConnectAttr(connection, SQL_ATTR_AUTOCOMMIT, NULL, 0);
    run("INSERT INTO T (ID, A) VALUES (1, '中')");
    is_number(SQLDisconnect(connection), SQL_ERROR, "a transaction ends before its connection");
    SQLSetConnectAttr(connection, SQL_ATTR_AUTOCOMMIT, (SQLPOINTER)SQL_AUTOCOMMIT_ON, 0);
    SQLDisconnect(connection);
    connect_with("");
    is_text(first_cell("SELECT A FROM T"), "\xd6\xd0", "without CHARACTER_CODE it is not UTF-8");
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

int main(int argc, char **argv)
{
    (void)argc;
    char env[] = "/tmp/canald-XXXXXX";
    char *relative;
    if (!mkdtemp(env) || asprintf(&relative, "%s/../../../support/dm8-standin/libdm8standin.so",
                                  dirname(argv[0])) < 0)
        return 1;
    driver = realpath(relative, NULL);
    setenv("DM8_STANDIN_HOME", env, 1);
    SQLAllocHandle(SQL_HANDLE_ENV, SQL_NULL_HANDLE, &environment);
    SQLSetEnvAttr(environment, SQL_ATTR_ODBC_VERSION, (SQLPOINTER)SQL_OV_ODBC3, 0);
    SQLAllocHandle(SQL_HANDLE_DBC, environment, &connection);
    if (ok(driver && connect_with("PG_UTF8"), "the driver manager loads it")) {
        test_cursors();
        test_array_fetch(getenv("CANALD_TEST_LONG") ? 5000000 : 10000);
        test_encoding();
        SQLDisconnect(connection);
    }
    SQLFreeHandle(SQL_HANDLE_DBC, connection);
    SQLFreeHandle(SQL_HANDLE_ENV, environment);
    nftw(env, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
    free(relative);
    free(driver);
    return done_testing();
}
