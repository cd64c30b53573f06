/* The definitions that DDL leaves, in cases that t/stress/random-ddl.t seldom or never makes. */
#include "ddl_fixture.h"

#define T "CREATE TABLE t "
#define ALTER "; ALTER TABLE t "

static const struct shaping {
    const struct mysql_server_info *server;
    const char *script, *expected;
} shapings[] = {
    { &mysql57, T "(a INT UNSIGNED KEY, b NCHAR(2), c YEAR, d TIMESTAMP)",
      "*a int(10) unsigned!, b char(2) utf8, c year(4), d timestamp?" },
    { &mysql84, T "(a INT(5) UNSIGNED KEY, b NCHAR(2), c YEAR, d BOOL)",
      "*a int unsigned!, b char(2) utf8mb3, c year, d tinyint(1)" },
    { &mysql84, T "(a INT /*!80000 , b INT */ /*!90000 , c INT /* c */ */ /*M! , d INT */)",
      "a int, b int" },
    { &mariadb, T "(a DATE /*!50700 , b INT */ /*M!100100 , c DATE */ /*!110000 , d INT */)",
      "a date, c date" },
    { &mysql84, T "(a INT) ENGINE=InnoDB START TRANSACTION", "a int" },
    { &mysql84, T "(a INT) /*!50100 PARTITION BY LIST (a) (PARTITION p VALUES IN (1)) */",
      "a int" },
    { &mysql84, T "(a SET('😀') CHARSET utf8mb4, b ENUM('😀雪é'))",
      "a set('😀') utf8mb4, b enum('??é') latin1" },
    { &mysql84,
      T "(a POINT NOT NULL /*!80003 SRID 4326 */, b INT DEFAULT (1) CHECK (b) NOT ENFORCED)",
      "a point!, b int" },
    { &mariadb, T "(a DATE DEFAULT NEXT VALUE FOR d.s NOT NULL, b DATE DEFAULT DATE '2020-01-01')",
      "a date!, b date" },

    { &mysql84, T "(a INT, b INT)" ALTER "ADD x INT AFTER y, CHANGE a y BIGINT",
      "y bigint, x int, b int" },
    { &mysql84, T "(a INT KEY, b DATE)" ALTER "RENAME COLUMN A TO b, RENAME COLUMN B TO a",
      "*b int!, a date" },
    { &mariadb, T "(a DATE, b DATE)" ALTER "DROP a, ADD IF NOT EXISTS a INT", "b date" },
    { &mariadb, T "(a DATE)" ALTER "ADD x INT, MODIFY x TIME FIRST", "x time, a date" },
    { &mysql57, T "(a TEXT, b TEXT)" ALTER "CONVERT TO CHARSET utf8mb4, MODIFY b TINYTEXT",
      "a mediumtext utf8mb4, b tinytext utf8mb4" },
    { &mysql84,
      T "(a TEXT, b TEXT)" ALTER "CONVERT TO CHARSET gbk, MODIFY a TINYTEXT, MODIFY b LONGTEXT",
      "a mediumtext gbk, b longtext gbk" },
    { &mysql84,
      T "(a VARCHAR(20000), b VARCHAR(20000) CHARSET gbk)" ALTER "CONVERT TO CHARSET utf8mb4",
      "a mediumtext utf8mb4, b text utf8mb4" },
    { &mysql84, T "(my_row_id SERIAL INVISIBLE KEY)" ALTER "ADD a INT FIRST",
      "*my_row_id bigint unsigned!, a int" },
    { &mysql84, T "(my_row_id SERIAL INVISIBLE KEY)" ALTER "ADD a INT FIRST, ENGINE MyISAM",
      "a int, *my_row_id bigint unsigned!" },

    { &mariadb, T "(a BLOB UNIQUE) WITH SYSTEM VERSIONING" ALTER "ADD b DATE",
      "a blob, b date, [row_start], [row_end], [DB_ROW_HASH_1]" },
    { &mariadb, T "(a DATE, UNIQUE (a) USING HASH)" ALTER "COMMENT ''", "a date" },
    { &mariadb, T "(a BLOB, UNIQUE i (a))" ALTER "DROP CONSTRAINT IF EXISTS i",
      "a blob, [DB_ROW_HASH_1]" },
    { &mariadb, T "(a DATE, UNIQUE (a) USING HASH); OPTIMIZE TABLE t", "a date, [?]" },
    { &mariadb, T "(a DATE, UNIQUE (a) USING HASH)" ALTER "ADD KEY IF NOT EXISTS a (a)",
      "a date, [?]" },
    { &mariadb, T "(a VARBINARY(2000) UNIQUE)", "a varbinary(2000), [?]" },
    { &mariadb, T "(a VARBINARY(2000) UNIQUE) ENGINE=InnoDB", "a varbinary(2000)" },
    { &mariadb, T "(s DATE, e DATE, PERIOD FOR p (s, e), PRIMARY KEY (p WITHOUT OVERLAPS))",
      "*s date!, *e date!" },
    { &mariadb, "CREATE TABLE u (a DATE); ALTER TABLE u CONVERT PARTITION p TO TABLE t", "a date" },
    { &mariadb, T "(a DATE); ALTER TABLE u CONVERT TABLE t TO PARTITION p VALUES IN (1)",
      "absent" },
    { &mariadb, "SET STATEMENT sql_mode='ANSI' FOR " T "(\"a\" ENUM(\"x\"))",
      "a enum('x') latin1" },

    { &mysql84, T "(a INT); CREATE TABLE IF NOT EXISTS t (b INT)", "a int" },
    { &mysql84, T "(a INT); CREATE TEMPORARY TABLE t (b INT); DROP TEMPORARY TABLE t", "a int" },
    { &mysql84, T "(a INT); DROP DATABASE d", "absent" },
    { &mysql84, "DROP DATABASE d; CREATE DATABASE d; " T "(a CHAR)", "a char(1) latin1" },
    { &mysql84, "CREATE DATABASE IF NOT EXISTS d CHARSET gbk; " T "(a CHAR)", "a char(1) latin1" },
    { &mysql84, "RENAME TABLE a_view TO t", "absent" },
    { &mysql84,
      T "(a INT); CREATE TABLE _t_new LIKE t; ALTER TABLE _t_new ADD b INT FIRST; "
        "RENAME TABLE t TO _t_old, _t_new TO t; DROP TABLE IF EXISTS _t_old",
      "b int, a int" },

    { &mysql84, T "(a NEW_TYPE)", "unknown" },
    { &mysql84, T "(a INT NEW_ATTRIBUTE)", "unknown" },
    { &mysql84, T "(a TEXT CHARSET klingon)", "unknown" },
    { &mysql84, T "(a INT) SELECT b FROM u", "unknown" },
    { &mysql84, T "(a INT) PARTITION BY HASH (a) (SELECT 1)", "unknown" },
    { &mysql84, T "LIKE never_seen", "unknown" },
    { &mysql84, T "(a INT)" ALTER "ADD b INT /* cut off", "unknown" },
    { &mysql84, T "(a INT)" ALTER "DROP b", "unknown" },
    { &mysql84, T "(a INT)" ALTER "ADD a INT", "unknown" },
    { &mysql84, T "(a INT)" ALTER "ADD b INT AFTER c", "unknown" },
    { &mysql84, T "(a INT)" ALTER "SPLIT a" ALTER "ADD b INT", "unknown" },
    { &mysql84, "CREATE TABLE u (a INT); ALTER TABLE u SPLIT (a, b), RENAME t", "unknown" },
    { &mysql84, T "(a INT); FLASHBACK TABLE d.t TO BEFORE DROP", "unknown" },
    { &mysql84, T "(a INT); FLASHBACK TABLE u TO BEFORE DROP", "a int" },
    { &mysql84, T "(a INT); RENAME TABLE u TO v, t INTO w", "unknown" },
    { &mysql84, "RENAME TABLE unlisted.t TO t", "unknown" },
    { &mysql84, "DROP DATABASE d; CREATE TABLE IF NOT EXISTS t (a INT)", "unknown" },
    { &mysql84, T "(a ENUM('é'))" ALTER "CONVERT TO CHARSET utf8mb4", "unknown" },
    { &mysql84, T "(a NEW_TYPE); DROP TABLE t; " T "(a INT)", "a int" },
    { &mariadb, "SET STATEMENT sql_mode='' FOR " T "(a REAL)", "unknown" },
    { &mariadb,
      T
      "(a INT, s TIMESTAMP(6) AS ROW START, e TIMESTAMP(6) AS ROW END) WITH SYSTEM VERSIONING" ALTER
      "DROP s, DROP e",
      "unknown" },
};

static void test_definitions(void)
{
    for (const struct shaping *s = shapings; s < shapings + COUNT_OF(shapings); s++) {
        struct bench b = bench_open(s->server);
        bench_read(&b, s->script);
        is_text(bench_show(&b), s->expected, s->script);
        bench_close(&b);
    }
}

static void test_event_facts(void)
{
    struct bench b = bench_open(&mariadb);
    bench_read(&b, T "(a DATE)");
    for (b.query.mariadb_flags = 2; b.query.mariadb_flags <= 8; b.query.mariadb_flags *= 2)
        bench_read(&b, "ALTER TABLE t ADD b DATE");
    is_text(bench_show(&b), "a date, b date", "of a two-phase ALTER only the commit counts");
    b.query.mariadb_flags = 0;
    b.query.thread_specific = true;
    bench_read(&b, "CREATE TEMPORARY TABLE t LIKE t; ALTER TABLE t DROP a, RENAME u; RENAME TABLE "
                   "u TO t; ALTER TABLE t DROP b");
    is_text(bench_show(&b), "a date, b date", "an ALTER of a temporary table changes nothing");
    b.query.thread_id++;
    bench_read(&b, "ALTER TABLE t DROP a");
    is_text(bench_show(&b), "b date", "but other sessions alter the real one");
    b.query.thread_id--;
    bench_read(&b, "DROP TEMPORARY TABLE t; ALTER TABLE t RENAME COLUMN b TO c");
    is_text(bench_show(&b), "c date", "as its own does once it is dropped");
    bench_undo(&b, "ALTER TABLE t RENAME COLUMN b TO c");
    is_text(bench_show(&b), "unknown", "going back, which of the two it was is not known");
    bench_read(&b, "ALTER TABLE t RENAME COLUMN b TO c");
    b.query.thread_specific = false;
    b.query.error_code = 1317;
    bench_read(&b, "ALTER TABLE t ADD d DATE");
    is_text(bench_show(&b), "unknown", "a statement that failed halfway is not followed");
    bench_read(&b, "CREATE OR REPLACE TABLE t (a INT, a INT)");
    is_text(bench_show(&b), "absent", "a failed CREATE OR REPLACE drops the table");
    bench_close(&b);

    b = bench_open(&mysql84);
    b.query.version = 80018;
    bench_read(&b, T "(a INT)");
    is_text(bench_show(&b), "a int(11)", "the version that wrote the log spells the type");
    b.query.client_collation = BINARY;
    bench_read(&b, "ALTER TABLE t ADD b ENUM('é')");
    is_text(bench_show(&b), "unknown", "a label from a binary client is not guessed");
    bench_close(&b);
}

static const char *text_of(struct bench *b, const char *sql)
{
    b->query.sql = span_of(sql);
    struct span text = mysql_statement_text(&b->query, &b->server, &b->text);
    return text.data == b->query.sql.data ? sql : buf_text(&b->text);
}

static void test_wording(void)
{
    static const char servers[] = "CREATE TABLE `t` (\n  `é` enum('a\\\\')\n)";
    struct bench b = bench_open(&mysql84);
    b.query.client_collation = b.query.connection_collation = LATIN1;
    b.query.sql_mode = 1 << 20; /* NO_BACKSLASH_ESCAPES */
    is_text(text_of(&b, T "(é INT)"), T "(Ã© INT)", "a client's text is in its character set");
    ok(strstr(text_of(&b, "CREATE TABLE `t` (\n  `é` int\n) ENGINE=InnoDB DEFAULT CHARSET=gbk"),
              "Ã©"),
       "even if it came from SHOW CREATE TABLE");
    bench_read(&b, text_of(&b, servers));
    is_text(bench_show(&b), "é enum('a\\\\') latin1", "the server's own is UTF-8, with escapes");
    b.query.version = 50720;
    b.query.sql_mode = 1 << 18; /* ANSI */
    bench_read(&b, text_of(&b, servers));
    is_text(bench_show(&b), "unknown", "and in some modes it lacks the table's character set");
    bench_close(&b);
}

static void test_case(void)
{
    struct bench b = bench_open(&mysql84);
    bench_read(&b, T "(É INT); DROP TABLE T; ALTER TABLE t CHANGE é a INT");
    is_text(bench_show(&b), "a int", "case counts in a table's name, and never in a column's");
    b.server.lower_case_table_names = 1;
    bench_read(&b, "RENAME TABLE D.T TO Ü; ALTER TABLE ü ADD b INT, RENAME T");
    is_text(bench_show(&b), "a int, b int", "lower_case_table_names folds tables and databases");
    bench_close(&b);
}

static void test_states(void)
{
    struct bench b = bench_open(&mysql84);
    mysql_table_store_unknown(b.h, &b.server, (struct table_name){ "d", "u" }, TABLE_SKIPPED,
                              "ordered");
    bench_read(&b, "ALTER TABLE u SPLIT a; ALTER TABLE u ADD a INT, RENAME t");
    is_text(bench_show(&b), "skipped", "a skipped table stays skipped");

    struct mysql_statement s;
    struct mysql_statement_input in = bench_input(&b, span_of("CREATE TABLE v (a INT 'secret')"));
    mysql_statement_read(&in, b.h, &s);
    is_text(s.error,
            "the definition of d.v is not known, since a statement on it could not be followed: "
            "its text is not understood at \"'...'\"",
            "the error names the table and quotes no string");
    mysql_statement_free(&s);
    bench_close(&b);
}

static void test_record(void)
{
    static const char key[] = "table/d\0t";
    static const char first_version[] = "\1\0\1latin1\0innodb\0\5\0"
                                        "\4a\0date\0"
                                        "\x21"
                                        "b\0text\0latin1\0"
                                        "\xa8row_start\0timestamp(6)\0\0"
                                        "\xc8row_end\0timestamp(6)\0"
                                        "\x0a"
                                        "DB_ROW_HASH_1\0bigint(20) unsigned\0"
                                        "\1\0\3b\0\1\1\0\0\0";
    struct span name = { (const uint8_t *)key, sizeof key - 1 };
    struct span record = { (const uint8_t *)first_version, sizeof first_version - 1 };
    struct bench b = bench_open(&mariadb);
    history_put(b.h, name, record);
    is_text(bench_show(&b), "*a date!, b text latin1, [row_start], [row_end], [DB_ROW_HASH_1]",
            "a record of the first version is read");
    bench_read(&b, "CREATE OR REPLACE TABLE t (a DATE KEY, b TEXT UNIQUE) ENGINE InnoDB"
                   " WITH SYSTEM VERSIONING");
    ok(span_equal(history_get(b.h, name), record), "and is what is written");

    struct mysql_table *t = mysql_table_load(b.h, &b.server, (struct table_name){ "d", "t" });
    mysql_table_remove_hidden(t);
    b.text.size = 0;
    mysql_table_print(t, &b.text);
    is_text(buf_text(&b.text),
            "   0  a  date, not null, key\n   1  b  text, character set latin1\n",
            "a table is printed with a line for each column");
    mysql_table_free(t);

    size_t known = 0;
    while (record.size-- > 0) {
        history_put(b.h, name, record);
        known += strcmp(bench_show(&b), "unknown") != 0;
    }
    is_number((long long)known, 0, "a record that is cut off anywhere gives an unknown table");
    bench_close(&b);
}

int main(void)
{
    test_definitions();
    test_event_facts();
    test_wording();
    test_case();
    test_states();
    test_record();
    return done_testing();
}
