/* What is known of a table before statements, given the catalog after them. */
#include "ddl_fixture.h"

#define T "CREATE TABLE t "
#define ALTER "ALTER TABLE t "

static const struct undoing {
    const struct mysql_server_info *server;
    const char *before, *script, *expected;
} undoings[] = {
    { &mysql84, T "(a INT)", "CREATE TABLE u (b INT); DROP TABLE u; TRUNCATE t", "a int" },
    { &mysql84, "", T "(a INT); " ALTER "DROP a, ADD b INT", "absent" },
    { &mysql84, T "(a INT KEY)", ALTER "ADD b INT FIRST, ADD (c TEXT, d INT)", "*a int!" },
    { &mysql84, T "(a INT, b DATE)", ALTER "RENAME COLUMN a TO b, RENAME COLUMN b TO a",
      "a int, b date" },
    { &mysql84, T "(a INT)", ALTER "RENAME COLUMN a TO b, ADD a DATE, RENAME u", "a int" },
    { &mysql84, T "(a INT, KEY i (a))", "DROP INDEX i ON t; " ALTER "ADD UNIQUE (a), COMMENT ''",
      "a int" },
    { &mysql84, T "(a INT)", ALTER "ADD b INT, ADD PRIMARY KEY (a, b)", "a int?" },
    { &mysql84, T "(a TEXT)", ALTER "CHARSET gbk; " ALTER "ADD b TEXT", "a text latin1" },
    { &mysql84, T "(a TEXT)", ALTER "ADD b TEXT; " ALTER "CHARSET gbk", "a text latin1" },
    { &mysql84, T "(a INT)", ALTER "CONVERT TO CHARSET gbk", "a int" },
    { &mysql84, T "(a INT)", "CREATE TABLE IF NOT EXISTS t (b DATE)", "a int" },
    { &mysql84, T "(a INT)",
      "CREATE TABLE new LIKE t; ALTER TABLE new DROP a, ADD b INT; RENAME TABLE t TO old, new TO t",
      "a int" },
    { &mysql84, "", T "(a TEXT); ALTER DATABASE d CHARSET gbk", "absent" },
    { &mariadb, T "(a DATE)", ALTER "ADD SYSTEM VERSIONING, ADD b BLOB UNIQUE", "a date" },
    { &mariadb, T "(a DATE) WITH SYSTEM VERSIONING", ALTER "DROP SYSTEM VERSIONING",
      "a date, [row_start], [row_end]" },
    { &mariadb, T "(a BLOB, UNIQUE i (a))", "DROP INDEX i ON t", "a blob, [?]" },
    { &mariadb, T "(a DATE, UNIQUE (a) USING HASH)", ALTER "ADD b INT", "a date, [?]" },
    { &mariadb, T "(a BLOB UNIQUE)", ALTER "RENAME u", "a blob, [DB_ROW_HASH_1]" },

    { &mysql84, T "(a INT, b INT)", ALTER "DROP b", "unknown" },
    { &mysql84, T "(a INT)", ALTER "MODIFY a INT UNSIGNED; " ALTER "ADD b INT", "unknown" },
    { &mysql84, T "(a INT KEY)", ALTER "DROP PRIMARY KEY", "unknown" },
    { &mysql84, T "(a INT KEY)", "DROP INDEX `PRIMARY` ON t", "unknown" },
    { &mysql84, T "(a TEXT)", ALTER "CONVERT TO CHARSET gbk", "unknown" },
    { &mysql84, T "(a TEXT)", ALTER "CONVERT TO CHARSET binary", "unknown" },
    { &mysql84, T "(a INT)", "DROP TABLE t; CREATE TABLE IF NOT EXISTS t (b INT)", "unknown" },
    { &mysql84, T "(a INT)", "DROP DATABASE d; CREATE DATABASE IF NOT EXISTS d; " T "(b INT)",
      "absent" },
    { &mysql84, "CREATE DATABASE e; " T "(a INT)", "RENAME TABLE t TO e.t; DROP DATABASE e",
      "unknown" },
    { &mariadb, T "(a DATE)", ALTER "ADD IF NOT EXISTS a DATE", "unknown" },
    { &mariadb, T "(a DATE KEY)", ALTER "ADD PRIMARY KEY IF NOT EXISTS (a)", "unknown" },
    { &mariadb, T "(a DATE)", "RENAME TABLE IF EXISTS u TO t", "unknown" },
    { &mariadb, T "(a DATE)", "CREATE OR REPLACE TABLE t (b DATE)", "unknown" },
};

static bool count_record(void *count, struct span key, struct span value)
{
    (void)key, (void)value;
    ++*(long long *)count;
    return true;
}

static long long kept_records(struct bench *b)
{
    long long count = 0;
    history_each(b->h, span_of("later/"), count_record, &count);
    return count;
}

static void test_undoing(const struct undoing *u)
{
    struct bench b = bench_open(u->server);
    bench_read(&b, u->before);
    bench_read(&b, u->script);
    char *today = xstrdup(bench_show(&b));
    bench_undo(&b, u->script);
    is_text(bench_show(&b), u->expected, u->script);
    bench_read(&b, u->script);
    is_text(kept_records(&b) ? "records are left" : bench_show(&b), today,
            "and reading restores it");
    free(today);
    bench_close(&b);
}

static void test_turns(void)
{
    static const char twice[] = ALTER "MODIFY a INT; " ALTER "DROP b; " ALTER "MODIFY a INT";
    struct bench b = bench_open(&mysql84);
    bench_read(&b, T "(a INT)");
    bench_undo(&b, twice);
    bench_read(&b, ALTER "MODIFY a INT");
    is_text(bench_show(&b), "unknown", "a statement is not taken for an equal one that is later");
    bench_read(&b, ALTER "DROP c; " ALTER "DROP b; " ALTER "MODIFY a INT");
    is_text(bench_show(&b), "unknown", "after DDL out of turn nothing is restored");
    is_number(kept_records(&b), 0, "and nothing is kept");
    bench_close(&b);
}

static void test_lost_defaults(void)
{
    struct bench b = bench_open(&mysql84);
    bench_read(&b, T "(a INT) CHARSET gbk");
    bench_undo(&b, ALTER "ADD b TEXT; " ALTER "DROP b; " ALTER "CHARSET gbk");
    is_text(bench_show(&b), "unknown", "a table with a dropped column is unknown before the drop");
    bench_read(&b, ALTER "ADD b TEXT; " ALTER "DROP b");
    is_text(bench_show(&b), "a int", "and known after it, before its default is");
    bench_read(&b, ALTER "ADD c TEXT");
    is_text(bench_show(&b), "unknown", "a column does not inherit a default that is lost");
    bench_close(&b);

    static const char script[] =
        "CREATE DATABASE IF NOT EXISTS d; CREATE TABLE IF NOT EXISTS t (a INT)";
    b = bench_open(&mysql84);
    bench_undo(&b, "DROP DATABASE d");
    bench_undo(&b, script);
    bench_read(&b, script);
    is_text(bench_show(&b), "unknown", "a database that was dropped later may have had any table");
    bench_close(&b);
}

int main(void)
{
    for (size_t i = 0; i < COUNT_OF(undoings); i++)
        test_undoing(&undoings[i]);
    test_turns();
    test_lost_defaults();
    return done_testing();
}
