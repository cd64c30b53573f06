/* Mined rows to flat messages. */
#include <jansson.h>
#include <stdlib.h>

#include "source/dm8/tools/replay.h"

#include "mangle.h"
#include "t/unit/tap.h"

#define HEAD                                                                                       \
    "{\"capture\":1}\n{\"table\":{\"id\":1001,\"schema\":\"APP\",\"name\":\"T\",\"columns\":["     \
    "{\"name\":\"ID\",\"type\":\"INT\",\"key\":true},{\"name\":\"V\",\"type\":\"CLOB\"}]}}\n"
#define INSERT "INSERT INTO \"1\".\"OBJ# 1001\"(\"COL 1\", \"COL 2\") VALUES"

static struct buf capture;
static int scn;

/* more is JSON, such as "ROLL_BACK":1, and overrides the row's usual members. */
static void row(int xid, int code, const char *sql, const char *more)
{
    char *text = xasprintf("{%s}", more), hex[17];
    snprintf(hex, sizeof hex, "%016X", (unsigned)xid);
    json_t *r = json_pack("{si ss si ss* ss ss}", "SCN", ++scn, "XID", hex, "OPERATION_CODE", code,
                          "SQL_REDO", sql, "RS_ID", "7", "SEG_OWNER", "APP");
    if (sql)
        json_object_set_new(r, "DATA_OBJ#", json_integer(1001));
    json_object_update_new(r, xcheck(json_loads(text, 0, NULL)));
    free(text);
    text = json_dumps(r, JSON_COMPACT);
    buf_printf(&capture, "{\"row\":%s}\n", text);
    free(text);
    json_decref(r);
}

static void insert(int xid, int id, const char *more)
{
    char *sql = xasprintf(INSERT "(%d, NULL);", id);
    row(xid, 1, sql, more);
    free(sql);
}

static void alone(int code, const char *sql, const char *more)
{
    int xid = 1000 + scn;
    row(xid, 6, NULL, "");
    row(xid, code, sql, more);
    row(xid, 7, NULL, "");
}

static void reset(const char *head)
{
    capture.size = 0;
    scn = 100;
    buf_add_text(&capture, head);
}

/* Each message as TYPE TABLE DATA, with ' for ", and then any error. The caller frees it. */
static char *replay(struct span text)
{
    char *printed = NULL;
    size_t size;
    FILE *in = tmpfile(), *out = open_memstream(&printed, &size);
    fwrite(text.data, 1, text.size, in);
    rewind(in);
    struct error err;
    bool good = dm8_replay(in, out, &err);
    fclose(in);
    fclose(out);
    struct buf got = { 0 };
    for (char *rest = printed, *line; *(line = strsep(&rest, "\n"));) {
        json_t *m = xcheck(json_loads(line, JSON_ALLOW_NUL, NULL)); /* aborts unless it is JSON */
        char *data = json_dumps(json_object_get(m, "data"), JSON_COMPACT);
        for (char *quote; data && (quote = strchr(data, '"'));)
            *quote = '\'';
        buf_printf(&got, "%s %s%s%s; ", json_string_value(json_object_get(m, "type")),
                   json_string_value(json_object_get(m, "table")), data ? " " : "",
                   data ? data : "");
        free(data);
        json_decref(m);
    }
    if (!good)
        buf_printf(&got, "[%s] %s", err.code ? err.code : "", err.cause);
    free(printed);
    return (char *)buf_text(&got);
}

/* A * at the end of expected stands for any text. */
static void expect(const char *expected, const char *name)
{
    char *got = replay(buf_span(&capture));
    size_t size = strcspn(expected, "*");
    is_text(expected[size] && strncmp(got, expected, size) == 0 ? expected : got, expected, name);
    free(got);
    reset(HEAD);
}

static void transactions(void)
{
    row(1, 6, NULL, "");
    row(2, 6, NULL, "\"ROLL_BACK\":1");
    row(3, 6, NULL, "");
    row(4, 6, NULL, "");
    insert(1, 1, "");
    insert(2, 20, "\"ROLL_BACK\":1");
    row(2, 36, NULL, "");
    insert(2, 2, "");
    insert(3, 30, "\"ROLL_BACK\":1");
    insert(4, 40, "");
    row(3, 36, NULL, "\"ROLL_BACK\":1,\"RS_ID\":\"-1\"");
    row(1, 15, NULL, "");
    row(2, 7, NULL, "");
    row(1, 37, "x", "\"XID\":null");
    row(1, 38, NULL, "");
    row(1, 7, NULL, "");
    expect("INSERT T [{'ID':'2','V':null}]; INSERT T [{'ID':'1','V':null}]; ",
           "only what is committed comes, in commit order");

    row(1, 6, NULL, "");
    row(2, 6, NULL, "");
    insert(1, 1, "");
    insert(2, 2, "");
    row(1, 7, NULL, "\"SCN\":200,\"RBABLK\":9");
    row(2, 7, NULL, "\"SCN\":200,\"RBABLK\":8");
    expect("INSERT T [{'ID':'2','V':null}]; INSERT T [{'ID':'1','V':null}]; ",
           "commits at one SCN come in the order of the redo, not of their XIDs");

    alone(1, INSERT "(1, OUT_CLOB)", "");
    insert(9, 2, "");
    row(9, 7, NULL, "");
    alone(1, INSERT "(3, NULL)", "");
    expect("INSERT T [{'ID':'1'}]; [dm8-start-missing] *", "a commit without its start is a stop");

    row(9, 7, NULL, "");
    alone(1, INSERT "(1, NULL)", "");
    expect("INSERT T [{'ID':'1','V':null}]; ", "unless it has no rows either");
    reset("{\"capture\":1,\"proved_scn\":102}\n");
    row(9, 7, NULL, "");
    expect("[dm8-start-missing] *", "which the capture may say to be unproved");

    alone(1, INSERT "(1, 'a')", "");
    row(0, 34, NULL, "");
    alone(1, INSERT "(3, NULL)", "");
    expect("INSERT T [{'ID':'1','V':'a'}]; [dm8-operation] *", "a hole in the log is a stop");
    alone(255, "", "");
    expect("[dm8-operation] APP.T at SCN 102*", "and an operation that cannot be decoded");
    alone(1, INSERT "(1, what)", "");
    expect("[dm8-redo-unreadable] APP.T at SCN 102, XID 000000000000044C: *",
           "unreadable text is named by table, SCN and XID");
    alone(2, INSERT "(1, 2)", "");
    expect("[dm8-redo-unreadable] *", "the text must be what its code says");
}

static void fragments(void)
{
    row(1, 6, NULL, "");
    row(1, 1, INSERT "(1, '", "\"SCN\":200,\"CSF\":1");
    row(1, 1, "", "\"SCN\":200,\"CSF\":1,\"SSN\":1,\"SQL_REDO_HEX\":\"E696\"");
    row(1, 1, "", "\"SCN\":200,\"SSN\":2,\"SQL_REDO_HEX\":\"872729\"");
    row(1, 7, NULL, "\"SCN\":201");
    expect("INSERT T [{'ID':'1','V':'文'}]; ", "fragments may cut a character");

    row(1, 6, NULL, "");
    row(1, 1, INSERT "(1, 'a", "\"SCN\":200,\"CSF\":1");
    row(1, 1, "c')", "\"SCN\":200,\"SSN\":2");
    expect("[] line 5: the fragments*", "a missing one is noticed");
    row(1, 1, INSERT "(1, 'a", "\"CSF\":1");
    expect("[] the fragments*", "also at the end");
}

static void big_transaction(void)
{
    enum {
        ROWS = 3000
    };
    row(1, 6, NULL, "");
    for (int id = 0; id < ROWS; id++)
        insert(1, id, "");
    row(1, 7, NULL, "");
    char *got = replay(buf_span(&capture));
    long next = 0, entries = 0;
    for (char *at = got; (at = strstr(at, "'ID':'")) && strtol(at + 6, NULL, 10) == next; next++)
        entries += at++ [-2] == '[';
    ok(next == ROWS && entries > 5 && entries < 50, "a big transaction comes in order, in pieces");
    free(got);
    reset(HEAD);
}

static void statements(void)
{
    alone(5, "alter table t add w int", "");
    alone(1, "INSERT INTO \"1\".\"OBJ# 1001\"(\"COL 1\", \"COL 2\", \"COL 3\") VALUES(1, 'a', 2)",
          "");
    alone(5, "ALTER TABLE APP.T DROP V", "");
    alone(5, "ALTER TABLE T RENAME TO U", "");
    alone(1, INSERT "(3, 4)", "");
    alone(5, "CREATE USER X IDENTIFIED BY Y", "\"DATA_OBJ#\":7");
    alone(5, "DROP TABLE U", "");
    alone(1, INSERT "(3, 4)", "");
    expect("ALTER T; INSERT T [{'ID':'1','V':'a','W':'2'}]; ALTER T; RENAME U; "
           "INSERT U [{'ID':'3','W':'4'}]; ERASE U; [table-unknown] *",
           "each row has the columns of its time");

    alone(5, "CREATE TABLE P LIKE Q", "\"DATA_OBJ#\":1002");
    alone(1, INSERT "(1, 'a')", "");
    alone(1, "INSERT INTO \"APP\".\"P\"(\"A\") VALUES(1)", "\"DATA_OBJ#\":null");
    expect("CREATE P; INSERT T [{'ID':'1','V':'a'}]; [table-unknown] APP.P *",
           "a definition that DDL does not give matters only when a row of its table comes");

    static const char *const without_rows[] = { "ALTER TABLE T EXCHANGE PARTITION X WITH TABLE P",
                                                "TRUNCATE TABLE T CASCADE",
                                                "FLASHBACK TABLE Q TO BEFORE DROP",
                                                "ALTER TABLE T BEWILDER", "BEWILDER" };
    for (size_t i = 0; i < COUNT_OF(without_rows); i++) {
        alone(5, without_rows[i], "");
        expect("[rows-missing] at SCN 103*", without_rows[i]);
    }

    alone(5, "CREATE TABLE P (A INT)", "\"DATA_OBJ#\":1002");
    alone(5, "CREATE TABLE Q (B INT)", "\"DATA_OBJ#\":1003");
    alone(5, "RENAME TABLE T TO X, P TO T, X TO P", "");
    alone(1, INSERT "(1, 'a')", "");
    alone(5, "DROP TABLE T, Q", "\"DATA_OBJ#\":1002");
    alone(1, "INSERT INTO \"1\".\"OBJ# 1003\"(\"COL 1\") VALUES(1)", "\"DATA_OBJ#\":1003");
    expect(
        "CREATE P; CREATE Q; RENAME X; INSERT P [{'ID':'1','V':'a'}]; ERASE T; [table-unknown] *",
        "one statement renames or drops several tables");

    row(1, 6, NULL, "");
    insert(1, 1, "");
    row(1, 5, "CREATE TABLE T AS SELECT * FROM X", "");
    row(1, 7, NULL, "");
    expect("CREATE T; INSERT T [{'ID':'1','V':null}]; ", "a table is created before it is filled");
}

static void bad_files(void)
{
    static const char *const files[][2] = {
        { "", "[] it is empty" },
        { "{\"row\":{}}", "[] line 1: this is not a capture*" },
        { "{\"capture\":2}", "[] line 1: the capture is not in format 1" },
        { HEAD "{\"row\":", "[] line 3: this is not JSON*" },
        { HEAD "{\"row\":{\"SCN\":1,\"XID\":\"-1\"}}", "[] line 3: the row's XID is malformed" },
        { HEAD "{\"table\":{\"id\":1}}", "[] line 3: the table is malformed*" },
        { "\xEF\xBB\xBF" HEAD "\r\n{\"later\":1}\r\n", "" },
    };
    for (size_t i = 0; i < COUNT_OF(files); i++) {
        reset(files[i][0]);
        expect(files[i][1], "a file is accepted, or refused with its line");
    }
}

static void mangled_files(void)
{
    alone(5, "ALTER TABLE T RENAME COLUMN V TO W", "");
    alone(1, INSERT "(1, '文')", "\"TIMESTAMP\":\"2026-03-04 05:06:07.5\"");
    alone(3, "UPDATE \"APP\".\"T\" SET \"W\" = 0xFF WHERE \"ID\" = 1", "");
    size_t with_rows = 0;
    for (int round = 0; round < 2000; round++) {
        struct span text = mangle(buf_text(&capture));
        char *got = replay(text);
        with_rows += strstr(got, "INSERT T") != NULL;
        free(got);
        free((void *)text.data);
    }
    ok(with_rows > 50, "whatever a mangled file gives is JSON (%zu gave rows)", with_rows);
    reset(HEAD);
}

int main(void)
{
    reset(HEAD);
    transactions();
    fragments();
    big_transaction();
    statements();
    bad_files();
    mangled_files();
    buf_free(&capture);
    return done_testing();
}
