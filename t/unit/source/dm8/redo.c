#include <stdlib.h>

#include "base/utf8.h"
#include "protocol/alloc.h"
#include "source/dm8/row/redo.h"

#include "mangle.h"
#include "t/unit/tap.h"

#define T "\"150994945\".\"OBJ# 1001\""
#define NAMED "\"APP\".\"T\""

static struct dm8_redo redo;

static struct dm8_table *table_of(const char *type)
{
    struct dm8_table *t = dm8_table_new(1001, "APP", "T");
    dm8_table_add_column(t, "ID", "INT")->key = true;
    dm8_table_add_column(t, "a \"b\"", type)->origin =
        strstr(type, "VIRTUAL") ? COLUMN_GENERATED : COLUMN_PLAIN;
    return t;
}

static void show_image(struct buf *out, const struct entry_value *image, size_t count)
{
    for (size_t i = 0; image && i < count; i++) {
        buf_add_text(out, i == 0 ? "(" : "|");
        if (image[i].state == VALUE_PRESENT)
            utf8_add_printable(out, image[i].text);
        else if (image[i].state == VALUE_PROMOTED)
            buf_printf(out, "%.*s<promoted>", (int)image[i].text.size, image[i].text.data);
        else
            buf_add_text(out, image[i].state == VALUE_NULL ? "<null>" : "<absent>");
    }
    buf_add_text(out, image ? ")" : "");
}

static void check_bytes(const char *type, struct span sql, const char *expected, const char *name)
{
    static const char *const failures[] = { "", "unreadable", "mismatch", "incomplete" };
    struct dm8_table *t = table_of(type);
    struct error err;
    struct buf got = { 0 };
    enum dm8_redo_result result = dm8_redo_parse(&redo, sql, t, &err);
    buf_add_text(&got, failures[result]);
    if (result == DM8_REDO_GOOD) {
        show_image(&got, redo.before, t->def.column_count);
        show_image(&got, redo.after, t->def.column_count);
    }
    is_text(buf_text(&got), expected, name);
    buf_free(&got);
    dm8_table_free(t);
}

static const struct {
    const char *type, *literal, *text;
} values[] = {
    { "INT", "NULL", "<null>" },
    { "INT", "-0", "-0" },
    { "DEC", "123456789012345678901234567890.12345678", "123456789012345678901234567890.12345678" },
    { "DEC", "-.5", "-.5" },
    { "DOUBLE", "1.25E-7", "1.25E-7" },
    { "DOUBLE", "1e+300", "1e+300" },
    { "BIT", "'true'", "1" },
    { "BIT", "'FALSE'", "0" },
    { "VARCHAR(9)", "'true'", "true" },
    { "VARCHAR(9)", "''", "" },
    { "VARCHAR(9)", "''''''", "''" },
    { "VARCHAR(9)", "'NULL'", "NULL" },
    { "VARCHAR(9)", "'OUT_CLOB'", "OUT_CLOB" },
    { "VARCHAR(9)", "'0x'", "0x" },
    { "VARCHAR(99)", "'a'', \"b\") AND 文 = ;\n'", "a', \"b\") AND 文 = ;\\n" },
    { "VARBINARY(9)", "'0x'", "" },
    { "BLOB", "0x41e9Ff", "Aéÿ" },
    { "DATE", "DATE'-44-03-15'", "-44-03-15" },
    { "TIME", "time '01:02:03.5 -03:30'", "01:02:03.5 -03:30" },
    { "TIMESTAMP", "TIMESTAMP'2026-03-04 05:06:07.123456789'", "2026-03-04 05:06:07.123456789" },
    { "INTERVAL", "INTERVAL -'001' DAY", "INTERVAL -'001' DAY" },
    { "INTERVAL", "INTERVAL '-1.5' SECOND(2, 6)", "INTERVAL '-1.5' SECOND(2, 6)" },
    { "INTERVAL", "INTERVAL '1:2' HOUR(3) TO MINUTE", "INTERVAL '1:2' HOUR(3) TO MINUTE" },
    { "CLOB", "OUT_CLOB", "<absent>" },
    { "BLOB", "OUT_BLOB(LOB_ID: 525301)", "<absent>" },
    { "DOUBLE", "SPECIAL_DOUBLE", "<absent>" },
    { "REAL", "SPECIAL_FLOAT", "<absent>" },
    { "DOUBLE", "-SPECIAL_DOUBLE", "<absent>" },
    { "DATE", "'2026-03-04 05:06:07'", "2026-03-04 05:06:07<promoted>" },
    { "DATETIME", "DATETIME'2026-03-04 05:06:07'", "2026-03-04 05:06:07" },
    { "JSON", "'[1]'", "[1]" },
    { "JSONB", "0x0201FF", "<absent>" },
    { "LONGBLOB", "'0x'", "" },
    { "INT VIRTUAL", "NULL", "<absent>" },
    { "INT VIRTUAL", "7", "7" },
    { "DATE", "TIMESTAMP'2026-03-04 05:06:07'", "2026-03-04 05:06:07<promoted>" },
};

static void every_value_in_every_clause(void)
{
    for (size_t i = 0; i < COUNT_OF(values); i++) {
        const char *v = values[i].literal, *text = values[i].text;
        char *sql[] = {
            xasprintf("INSERT INTO " T "(\"COL 1\", \"COL 2\") VALUES(1, %s);", v),
            xasprintf("UPDATE " T " SET \"COL 2\" = %s WHERE \"COL 2\" = %s AND \"COL 1\" = 1", v,
                      v),
        };
        char *expected[] = { xasprintf("(1|%s)", text), xasprintf("(1|%s)(1|%s)", text, text) };
        for (size_t j = 0; j < COUNT_OF(sql); j++) {
            check_bytes(values[i].type, span_of(sql[j]), expected[j], text);
            free(sql[j]);
            free(expected[j]);
        }
    }
}

static const struct {
    const char *name, *type, *sql, *expected;
} statements[] = {
    { "names may come in any order, with quotes in them", "INT",
      "INSERT INTO " NAMED "(\"a \"\"b\"\"\", \"ID\") VALUES(2, 1)", "(1|2)" },
    { "spacing and case are free", "INT",
      " delete\nfrom" T "where\"COL 1\"=1and\"COL 2\"is\tnull ; ", "(1|<null>)" },
    { "SET is laid over WHERE", "INT",
      "UPDATE " T " SET \"COL 1\" = 2 WHERE \"COL 1\" = 1 AND \"COL 2\" = 5", "(1|5)(2|5)" },
    { "IS NULL assigns", "INT",
      "UPDATE " T " SET \"COL 2\" IS NULL, \"COL 1\" = 1 WHERE \"COL 1\" = 1 AND \"COL 2\" = 5",
      "(1|5)(1|<null>)" },
    { "a ROWID is skipped", "INT",
      "DELETE FROM " T " WHERE \"COL 1\" = 1 AND \"COL 2\" = 5 AND ROWID = 'AAAB'", "(1|5)" },
    { "a LOB may be missing from WHERE", "TEXT",
      "UPDATE " T " SET \"COL 1\" = 2 WHERE \"COL 1\" = 1", "(1|<absent>)(2|<absent>)" },
    { "a LOB that leaves its row does not keep its old value", "CLOB",
      "UPDATE " T " SET \"COL 2\" = OUT_CLOB WHERE \"COL 1\" = 1 AND \"COL 2\" = 'old'",
      "(1|old)(1|<absent>)" },
    { "so may MySQL mode's", "TINYTEXT", "DELETE FROM " T " WHERE \"COL 1\" = 1", "(1|<absent>)" },
    { "so may a type that is not known", "SYSGEO.ST_POINT", "DELETE FROM " T " WHERE \"COL 1\" = 1",
      "(1|<absent>)" },
    { "an INSERT may leave a virtual column out", "INT VIRTUAL",
      "INSERT INTO " T "(\"COL 1\") VALUES(1)", "(1|<absent>)" },
    { "a virtual column does not keep its old value", "INT VIRTUAL",
      "UPDATE " T " SET \"COL 1\" = 2 WHERE \"COL 1\" = 1 AND \"COL 2\" = 5", "(1|5)(2|<absent>)" },
    { "no other column may be missing", "INT", "DELETE FROM " T " WHERE \"COL 1\" = 1",
      "incomplete" },
    { "a ROWID alone is no row", "INT", "DELETE FROM " T " WHERE ROWID = 'AAAB'", "incomplete" },
    { "too few columns", "INT", "INSERT INTO " T "(\"COL 1\") VALUES(1)", "mismatch" },
    { "too many columns", "INT",
      "INSERT INTO " T "(\"COL 1\", \"COL 2\", \"COL 3\") VALUES(1, 2, 3)", "mismatch" },
    { "column 0", "INT", "INSERT INTO " T "(\"COL 0\", \"COL 1\") VALUES(1, 2)", "mismatch" },
    { "a column twice", "INT", "INSERT INTO " T "(\"COL 1\", \"COL 1\") VALUES(1, 2)",
      "unreadable" },
    { "too few values", "INT", "INSERT INTO " T "(\"COL 1\", \"COL 2\") VALUES(1)", "unreadable" },
    { "text after the end", "INT", "DELETE FROM " T " WHERE \"COL 1\" = 1 OR 1 = 1", "unreadable" },
    { "nothing", "INT", "", "unreadable" },
};

static void what_is_no_value(void)
{
    static const char *const literals[] = {
        "'open",
        "0xABC",
        "0x123",
        "1E",
        "-",
        "1.2.3",
        "NULLS",
        "DATE",
        "INTERVAL '1'",
        "'\xff'",
        "HEXTORAW('00')",
        "OUT_CLOB(7)",
        "Unsupported Type",
        "",
    };
    for (size_t i = 0; i < COUNT_OF(literals); i++) {
        char *sql = xasprintf("INSERT INTO " T "(\"COL 1\", \"COL 2\") VALUES(1, %s)", literals[i]);
        check_bytes("BLOB", span_of(sql), "unreadable", "a value outside the grammar is refused");
        free(sql);
    }
    static const char zero[] = "DELETE FROM " T " WHERE \"COL 1\" = 1 AND \"COL 2\" = 'a\0b'";
    check_bytes("VARCHAR(9)", (struct span){ (const uint8_t *)zero, sizeof zero - 1 },
                "(1|a\\x00b)", "a string may hold a zero byte");
}

static bool all_valid(const struct entry_value *image, size_t count)
{
    bool valid = true;
    for (size_t i = 0; image && i < count; i++)
        valid &= image[i].state != VALUE_PRESENT || utf8_valid(image[i].text);
    return valid;
}

static void mangled_statements(void)
{
    size_t parsed = 0, invalid = 0;
    struct dm8_table *t = table_of("BLOB");
    for (size_t round = 0; round < 100000; round++) {
        char *sql =
            xasprintf("UPDATE " T " SET \"COL 2\" = %s WHERE \"COL 1\" = '文''' AND ROWID = 'A'",
                      values[round % COUNT_OF(values)].literal);
        struct span text =
            mangle(round % 2 ? sql : statements[round / 2 % COUNT_OF(statements)].sql);
        struct error err;
        if (dm8_redo_parse(&redo, text, t, &err) == DM8_REDO_GOOD) {
            parsed++;
            invalid += !all_valid(redo.before, t->def.column_count) ||
                       !all_valid(redo.after, t->def.column_count);
        }
        dm8_table_free(dm8_redo_table(text));
        free((void *)text.data);
        free(sql);
    }
    dm8_table_free(t);
    ok(parsed > 1000 && invalid == 0, "mangled text is refused, or gives UTF-8 (%zu did)", parsed);
}

int main(void)
{
    every_value_in_every_clause();
    for (size_t i = 0; i < COUNT_OF(statements); i++)
        check_bytes(statements[i].type, span_of(statements[i].sql), statements[i].expected,
                    statements[i].name);
    what_is_no_value();
    mangled_statements();
    dm8_redo_free(&redo);
    return done_testing();
}
