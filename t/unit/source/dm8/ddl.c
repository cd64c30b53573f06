#include <ctype.h>
#include <stdlib.h>

#include "base/utf8.h"
#include "source/dm8/ddl/lexer.h"
#include "source/dm8/ddl/parser.h"

#include "base/text.h"
#include "mangle.h"
#include "t/unit/tap.h"

#define BASE "T: ID INT*, A VARCHAR(9), B DATE"
#define NO_KEY "T: ID INT, A VARCHAR(9), B DATE"

static struct dm8_syntax syntax;

static struct dm8_table *base_table(void)
{
    struct dm8_table *t = dm8_table_new(1, "APP", "T");
    dm8_table_add_column(t, "ID", "INT")->key = true;
    dm8_table_add_column(t, "A", "VARCHAR(9)");
    dm8_table_add_column(t, "B", "DATE");
    text_replace(&t->key_name, "PK");
    return t;
}

/* A key column has a *, and a virtual one a ~. */
static char *describe_table(const struct dm8_table *t)
{
    struct buf got = { 0 };
    buf_printf(&got, "%s:%s", t->def.name, t->def.state == TABLE_KNOWN ? "" : " ?");
    for (size_t i = 0; i < t->def.column_count; i++)
        buf_printf(&got, "%s %s %s%s%s", i ? "," : "", t->def.columns[i].name,
                   t->def.columns[i].type.text, t->def.columns[i].key ? "*" : "",
                   dm8_is_virtual(&t->def.columns[i]) ? "~" : "");
    return (char *)buf_text(&got);
}

static void is_table(const struct dm8_table *t, const char *expected, const char *name)
{
    char *got = describe_table(t);
    is_text(got, expected, name);
    free(got);
}

static const struct change {
    const char *sql, *after;
    const char *undone; /* NULL: not tried */
} changes[] = {
    { "create table app.t (id int primary key, \"a b\" varchar ( 30 char ) default 'x,)' not null)",
      "T: ID INT*, a b VARCHAR(30 CHAR)", NULL },
    { "CREATE TABLE T (CONSTRAINT K PRIMARY KEY (B, A DESC), A DEC(9, 2), B DOUBLE PRECISION, "
      "C INT CHECK (C IN (1, 2)), UNIQUE (C), FOREIGN KEY (C) REFERENCES U (X) ON DELETE CASCADE)",
      "T: A DEC(9,2)*, B DOUBLE PRECISION*, C INT", NULL },
    { "CREATE TABLE \"T\" (\"ID\" INT IDENTITY(1, 1) NOT NULL, \"V\" TEXT, NOT CLUSTER PRIMARY "
      "KEY(\"ID\")) STORAGE(ON \"MAIN\", CLUSTERBTR) ;",
      "T: ID INT*, V TEXT", NULL },
    { "/* a */ CREATE -- b\n TABLE T (A TIMESTAMP(6) WITH LOCAL TIME ZONE, // c, d\n"
      "B INTERVAL DAY(3) TO SECOND(6) COMMENT Q'[it's, so]', 名 INT GENERATED ALWAYS AS (1))",
      "T: A TIMESTAMP(6) WITH LOCAL TIME ZONE, B INTERVAL DAY(3) TO SECOND(6), 名 INT~", NULL },
    { "CREATE TABLE T (A INT) PARTITION BY RANGE (A) (PARTITION P VALUES LESS THAN (9))",
      "T: A INT", NULL },
    { "CREATE TABLE T AS SELECT * FROM U", "T: ?", NULL },
    { "CREATE TABLE T (A INT) AS (SELECT 1)", "T: ?", NULL },
    { "CREATE TABLE T LIKE U", "T: ?", NULL },
    { "CREATE TABLE T (A INT, B AS (A + 1))", "T: A INT, B ~", NULL },
    { "CREATE TABLE T (A INT DEFAULT 'open)", "T: ?", NULL },
    { "CREATE TABLE T (A CLOB) LOB (A) STORE AS (ENABLE STORAGE IN ROW)", "T: A CLOB", NULL },
    { "CREATE TABLE T (A CHAR LARGE OBJECT)", "T: A CHAR LARGE OBJECT", NULL },
    { "CREATE TABLE T (A CHAR(9)，B INT)", "T: ?", NULL },
    { "CREATE TABLE T (A CHAR（9）, B INT)", "T: ?", NULL },
    { "CREATE TABLE T (\"额（元）\" INT COMMENT '，' /* ； */)", "T: 额（元） INT", NULL },
    { "ALTER TABLE T RENAME COLUMN A TO C；", "T: ?", "T: ?" },
    { "ALTER TABLE T ADD \u3000C INT", "T: ?", "T: ?" },
    { "ALTER TABLE T MODIFY A\u00A0", "T: ?", "T: ?" },
    { "ALTER TABLE T ADD COLUMN IF NOT EXISTS A INT PRIMARY KEY", "T: ?", NULL },
    { "ALTER TABLE T ADD COLUMN IF NOT EXISTS ID INT PRIMARY KEY", BASE, NULL },
    { "ALTER TABLE T MODIFY A COMPRESS LEVEL 3, MODIFY A COLLATE X", BASE, BASE },
    { "ALTER TABLE T ADD C INTERVAL DAY DEFAULT INTERVAL -'1' DAY", BASE ", C INTERVAL DAY", BASE },
    { "ALTER TABLE T ADD C INT DEFAULT 1", BASE ", C INT", BASE },
    { "ALTER TABLE T ADD COLUMN (C INT, D CLOB)", BASE ", C INT, D CLOB", BASE },
    { "ALTER TABLE T ADD C INT, ADD D INT", BASE ", C INT, D INT", BASE },
    { "ALTER TABLE T ADD COLUMN IF NOT EXISTS B INT", BASE, "T: ?" },
    { "ALTER TABLE T ADD \"PARTITION\" INT", BASE ", PARTITION INT", BASE },
    { "ALTER TABLE T ADD A INT", "T: ?", NULL },
    { "ALTER TABLE T ADD COLUMN ID IDENTITY(1, 1)", BASE, BASE },
    { "ALTER TABLE T DROP COLUMN a CASCADE", "T: ID INT*, B DATE", "T: ?" },
    { "ALTER TABLE T DROP (A, B)", "T: ID INT*", "T: ?" },
    { "ALTER TABLE T DROP \"a\"", "T: ?", NULL },
    { "ALTER TABLE T DROP COLUMN IF EXISTS Z", BASE, NULL },
    { "ALTER TABLE T RENAME COLUMN A TO \"x\"\"y\"", "T: ID INT*, x\"y VARCHAR(9), B DATE", BASE },
    { "ALTER TABLE T ALTER COLUMN A RENAME TO C", "T: ID INT*, C VARCHAR(9), B DATE", BASE },
    { "ALTER TABLE T RENAME COLUMN A TO B", "T: ?", NULL },
    { "ALTER TABLE T RENAME TO U", "U: ID INT*, A VARCHAR(9), B DATE", BASE },
    { "ALTER TABLE T MODIFY A VARBINARY(20) NOT NULL", "T: ID INT*, A VARBINARY(20), B DATE",
      "T: ?" },
    { "ALTER TABLE T MODIFY (A NOT NULL, B DEFAULT SYSDATE)", BASE, BASE },
    { "ALTER TABLE T ALTER A SET DEFAULT 'x'", BASE, BASE },
    { "ALTER TABLE T ALTER COLUMN A DROP DEFAULT", BASE, BASE },
    { "ALTER TABLE T DROP PRIMARY KEY", "T: ID INT, A VARCHAR(9), B DATE", "T: ?" },
    { "ALTER TABLE T DROP CONSTRAINT PK", NO_KEY, "T: ?" },
    { "ALTER TABLE T DROP CONSTRAINT OTHER", BASE, BASE },
    { "ALTER TABLE T DROP PRIMARY KEY, ADD CONSTRAINT K PRIMARY KEY (A)",
      "T: ID INT, A VARCHAR(9)*, B DATE", NULL },
    { "ALTER TABLE T DROP PRIMARY KEY, ADD PRIMARY KEY (Z)", "T: ?", NULL },
    { "ALTER TABLE T ADD CONSTRAINT C CHECK (ID > 0)", BASE, BASE },
    { "ALTER TABLE T ADD LOGIC LOG", BASE, BASE },
    { "ALTER TABLE T DROP PARTITION(P1) REUSE STORAGE", BASE, BASE },
    { "ALTER TABLE T EXCHANGE SUBPARTITION P WITH TABLE U", BASE, BASE },
    { "ALTER TABLE T DISABLE ALL TRIGGERS", BASE, BASE },
    { "ALTER TABLE T TRANSMOGRIFY A", "T: ?", "T: ?" },
    { "ALTER/* a /* b */ c */TABLE /*+ d */ T RENAME COLUMN A TO `x``\"y`;;",
      "T: ID INT*, x`\"y VARCHAR(9), B DATE", BASE },
    { "ALTER TABLE T ADD C INT DEFAULT 1 << 2 REFERENCES U DEFERRABLE INITIALLY DEFERRED",
      BASE ", C INT", BASE },
    { "ALTER TABLE T ADD C INT GENERATED ALWAYS AS (ID + 1) VIRTUAL VISIBLE", BASE ", C INT~",
      BASE },
    { "ALTER TABLE T ADD C INT AS (ID) NOT NULL", BASE ", C INT~", BASE },
    { "ALTER TABLE T ADD C GENERATED ALWAYS AS (ID)", "T: ID INT*, A VARCHAR(9), B DATE, C ~",
      NULL },
    { "ALTER TABLE T ADD C INT GENERATED ALWAYS AS IDENTITY (START WITH 1)", BASE ", C INT", BASE },
    { "ALTER TABLE T MODIFY B DATE AS (SYSDATE)", BASE "~", "T: ?" },
    { "ALTER TABLE T ADD C DEC(9, 2) DEFAULT ON NULL -1.5E-3 * (2) CONSTRAINT N NOT NULL ENABLE "
      "CHECK (C > 0) UNIQUE USING INDEX TABLESPACE DEFAULT NOT VISIBLE STORAGE(ON M) COMMENT 'c'",
      BASE ", C DEC(9,2)", BASE },
    { "ALTER TABLE T ADD C INT FOREIGN KEY REFERENCES PENDANT S.U(X) MATCH FULL ON UPDATE SET "
      "NULL ON DELETE NO ACTION WITH INDEX",
      BASE ", C INT", BASE },
    { "ALTER TABLE T ADD (C INT ENCRYPT WITH DES_ECB AUTO BY WRAPPED 'k' HASH WITH MD5 NO SALT, "
      "D INT ENCRYPT MANUAL BY K USER (U), E INT COMPRESS LEVEL 9 FOR 'QUERY LOW')",
      BASE ", C INT, D INT, E INT", BASE },
    { "ALTER TABLE T ADD C TEXT DEFAULT N'a' || S.F(1) || CASE WHEN 1 = 1 THEN 'b' END, "
      "ADD D DATE DEFAULT DATE '2026-03-04' + INTERVAL '1' DAY(3) NULL",
      BASE ", C TEXT, D DATE", BASE },
    { "ALTER TABLE T DROP CONSTRAINT PK CASCADE DROP INDEX", NO_KEY, "T: ?" },
    { "ALTER TABLE T DROP CONSTRAINT OTHER KEEP INDEX", BASE, BASE },
    { "ALTER TABLE T DROP PRIMARY KEY CASCADE", NO_KEY, "T: ?" },
    { "ALTER TABLE T RENAME CONSTRAINT PK TO K, DROP CONSTRAINT K", NO_KEY, "T: ?" },
    { "ALTER TABLE T RENAME CONSTRAINT PK TO K", BASE, BASE },
    { "ALTER TABLE T MODIFY CONSTRAINT PK TO PRIMARY KEY (A, B) NOVALIDATE CASCADE",
      "T: ID INT, A VARCHAR(9)*, B DATE*", "T: ?" },
    { "ALTER TABLE T MODIFY CONSTRAINT PK TO UNIQUE (ID)", NO_KEY, "T: ?" },
    { "ALTER TABLE T MODIFY CONSTRAINT C TO CHECK (ID > 1)", BASE, BASE },
    { "ALTER TABLE T DROP PRIMARY KEY, ADD CONSTRAINT PRIMARY KEY (B) USING INDEX I ENABLE",
      "T: ID INT, A VARCHAR(9), B DATE*", "T: ?" },
    { "ALTER TABLE T ADD PATH INT, MODIFY PATH TEXT, ADD KEY CHAR(1)",
      BASE ", PATH TEXT, KEY CHAR(1)", NULL },
    { "ALTER TABLE T DROP PARTITION P, RENAME COLUMN A TO C", "T: ID INT*, C VARCHAR(9), B DATE",
      BASE },
    { "ALTER TABLE T READ ONLY RENAME COLUMN A TO C", "T: ID INT*, C VARCHAR(9), B DATE", BASE },

    /* MySQL's forms. */
    { "CREATE TABLE T (`No` BIGINT(20) UNSIGNED ZEROFILL NOT NULL AUTO_INCREMENT COMMENT \"a, b\", "
      "`KEY` ENUM('a','B') CHARACTER SET utf8mb4 COLLATE utf8mb4_bin, W DATETIME(3) DEFAULT "
      "CURRENT_TIMESTAMP(3) ON UPDATE CURRENT_TIMESTAMP(3), PRIMARY KEY USING BTREE (`No`), "
      "KEY K (W) USING BTREE, UNIQUE KEY U (W), INDEX (W), FULLTEXT KEY F (W(3))) "
      "ENGINE=InnoDB AUTO_INCREMENT=7 DEFAULT CHARSET=utf8mb4 COMMENT='t'",
      "T: No BIGINT(20) UNSIGNED ZEROFILL*, KEY ENUM('a','B'), W DATETIME(3)", NULL },
    { "CREATE TABLE T (A INT KEY, B INT UNIQUE KEY)", "T: A INT*, B INT", NULL },
    { "ALTER TABLE T CHANGE COLUMN A C LONGTEXT NOT NULL", "T: ID INT*, C LONGTEXT, B DATE",
      "T: ?" },
    { "ALTER TABLE T CHANGE A A CHAR(1), RENAME AS U", "U: ID INT*, A CHAR(1), B DATE", "T: ?" },
    { "ALTER TABLE T ADD C INT AFTER B", BASE ", C INT", BASE },
    { "ALTER TABLE T ADD C INT AFTER ID, ADD D INT FIRST", "T: ?", NULL },
    { "ALTER TABLE T MODIFY ID INT AFTER A", "T: ?", "T: ?" },
    { "ALTER TABLE T MODIFY ID BIGINT FIRST", "T: ID BIGINT*, A VARCHAR(9), B DATE", "T: ?" },
    { "ALTER TABLE T ADD C INT AFTER Z", "T: ?", NULL },
    { "ALTER TABLE T DROP INDEX `PRIMARY`", NO_KEY, "T: ?" },
    { "ALTER TABLE T DROP FOREIGN KEY F", BASE, BASE },
};

/* A server nests comments or does not, and only the text tells which. */
static const struct change commented[] = {
    { "/* db/*.sql */ ALTER TABLE T RENAME COLUMN A TO C", "T: ID INT*, C VARCHAR(9), B DATE",
      BASE },
    { "ALTER TABLE T /* a/*/ ADD C INT /* b */", BASE ", C INT", BASE },
    { "ALTER TABLE T ADD C INT /* image/* */, ADD D TEXT DEFAULT '*/*'", BASE ", C INT, D TEXT",
      BASE },
    { "ALTER TABLE T ADD C INT /* /* a */, ADD D INT */", BASE ", C INT", BASE },
    { "ALTER TABLE T ADD C INT /* /* a */, ADD D INT -- */", "T: ?", "T: ?" },
    { "CREATE TABLE T (A INT /* /* a */, B INT)", "T: A INT, B INT", NULL },
    { "CREATE TABLE T (A INT /* /* a */, B INT */)", "T: A INT", NULL },
};

/* The clauses of ALTER TABLE that change no column, no key and no row that a log could have. */
static const char *const neutral[] = {
    "REBUILD COLUMNS",
    "REBUILD SECTION",
    "ADD UNIQUE (A) USING INDEX TABLESPACE M DISABLE NOVALIDATE",
    "ADD CONSTRAINT CLUSTER UNIQUE KEY (A)",
    "ADD CONSTRAINT F FOREIGN KEY (A) REFERENCES S.U (X) ON DELETE CASCADE WITH INDEX",
    "ALTER COLUMN A SET DEFAULT ON NULL S.NEXTVAL",
    "ALTER A SET NULL",
    "ALTER A SET NOT NULL",
    "ALTER A SET VISIBLE",
    "ALTER COLUMN A SET NOT VISIBLE",
    "ALTER COLUMN A ADD USER (U, V)",
    "ALTER COLUMN A DROP USER (U)",
    "ENABLE ALL TRIGGERS",
    "MODIFY DISKSPACE LIMIT 100",
    "MODIFY DISKSPACE UNLIMITED",
    "MODIFY CONSTRAINT PK ENABLE NOVALIDATE",
    "MODIFY CONSTRAINT PK DISABLE NOVALIDATE CASCADE",
    "WITH COUNTER",
    "WITHOUT COUNTER",
    "MODIFY PATH '/a'",
    "DROP IDENTITY",
    "DROP AUTO_INCREMENT",
    "ADD ID AUTO_INCREMENT",
    "AUTO_INCREMENT = 9",
    "AUTO_INCREMENT 9",
    "ENABLE CONSTRAINT C VALIDATE",
    "DISABLE CONSTRAINT C RESTRICT",
    "DEFAULT DIRECTORY D",
    "LOCATION ('a')",
    "ENABLE USING LONG ROW",
    "DISABLE USING LONG ROW",
    "DROP LOGIC LOG",
    "WITH ADVANCED LOG",
    "WITHOUT ADVANCED LOG",
    "TRUNCATE ADVANCED LOG",
    "MOVE TABLESPACE M",
    "PARALLEL",
    "PARALLEL 4",
    "NO PARALLEL",
    "READ WRITE",
    "READ ONLY",
    "MODIFY PARTITION P ADD SUBPARTITION IF NOT EXISTS Q VALUES LESS THAN (300)",
    "MODIFY PARTITION P ADD VALUES (7)",
    "MODIFY SUBPARTITION P DROP VALUES (7, 8)",
    "ADD PARTITION IF NOT EXISTS P VALUES EQU OR LESS THAN (9) STORAGE (ON M) (SUBPARTITION Q)",
    "ADD PARTITION P VALUES (DEFAULT) TABLESPACE M",
    "ADD PARTITION P",
    "SET SUBPARTITION TEMPLATE ()",
    "SET SUBPARTITION TEMPLATE SUBPARTITIONS 4 STORE IN (M, N)",
    "SET SUBPARTITION TEMPLATE 4",
    "ENABLE ROW MOVEMENT",
    "DISABLE ROW MOVEMENT",
    "RENAME PARTITION P TO Q",
    "RENAME SUBPARTITION P TO Q",
    "MOVE PARTITION P TABLESPACE M",
    "MOVE SUBPARTITION P TABLESPACE M",
    "LOCK PARTITIONS",
    "LOCK ROOT",
    "ALTER COLUMN A SET STAT NONE",
    "ALTER COLUMN (A, B) SET STAT",
    "ALTER (A) SET STAT NONE",
    "WITH DELTA",
    "SET STAT NONE",
    "SET STAT SYNCHRONOUS ON (A)",
    "SET STAT ASYNCHRONOUS EXCEPT (A)",
    "REFRESH STAT",
    "FORCE COLUMN STORAGE",
    "ADD INDEX I (A), ALGORITHM = INPLACE, LOCK = NONE",
    "ADD KEY I (A(3)) USING BTREE COMMENT 'c'",
    "ADD UNIQUE INDEX I (A)",
    "ADD KEY (A)",
    "DROP INDEX I, DROP KEY J",
    "RENAME INDEX I TO J",
    "COMMENT = 'c' ENGINE = InnoDB DEFAULT CHARSET = utf8mb4",
    "CONVERT TO CHARACTER SET utf8mb4 COLLATE utf8mb4_bin",
};

/* What each part does, as describe_parts has it. */
static const struct {
    const char *sql, *parts;
} effects[] = {
    { "ALTER TABLE T DROP PARTITION IF EXISTS P", "T removes" },
    { "ALTER TABLE T DROP SUBPARTITION FOR IF EXISTS (1, 2)", "T removes" },
    { "ALTER TABLE T TRUNCATE PARTITION FOR (1)", "T removes" },
    { "ALTER TABLE T TRUNCATE SUBPARTITION (P) DROP STORAGE", "T removes" },
    { "ALTER TABLE T EXCHANGE PARTITION P WITH TABLE S.U", "T unlogged, S.U unlogged" },
    { "ALTER TABLE T SPLIT PARTITION P AT (5) INTO (PARTITION Q, PARTITION R)",
      "T unlogged moves" },
    { "ALTER TABLE T SPLIT SUBPARTITION P VALUES (1) INTO (SUBPARTITION Q)", "T unlogged moves" },
    { "ALTER TABLE T SPLIT PARTITION P INTO (PARTITION Q VALUES (1))", "T unlogged moves" },
    { "ALTER TABLE T MERGE PARTITIONS 1, 2 INTO PARTITION P", "T unlogged moves" },
    { "ALTER TABLE T MERGE SUBPARTITIONS P, Q INTO SUBPARTITION R", "T unlogged moves" },
    { "TRUNCATE TABLE T", "T removes" },
    { "TRUNCATE TABLE T PARTITION (P) DROP STORAGE CASCADE", "T removes cascade" },
    { "DROP TABLE IF EXISTS T, S.U CASCADE", "T removes, S.U removes" },
    { "RENAME TABLE T TO U, S.V TO S.W", "T to U, S.V to W" },
    { "FLASHBACK TABLE T, S.U TO LSN 7 ENABLE TRIGGERS", "T unlogged, S.U unlogged" },
    { "FLASHBACK TABLE S.T TO BEFORE DROP RENAME TO U", "S.U unlogged" },
    { "RESTORE TABLE S.T KEEP TRXID FROM BACKUPSET 'b' IDENTIFIED BY P", "S.T unlogged secret" },
    { "RESTORE TABLE STRUCT FROM BACKUPSET 'b'", "- unlogged" },
    { "STAT 30 ON T (A)", "-" },
    { "COMMENT ON COLUMN T.A IS 'identified'", "-" },
    { "ALTER INDEX I REBUILD", "-" },
    { "DROP MATERIALIZED VIEW LOG ON T", "-" },
    { "CREATE OR REPLACE PUBLIC SYNONYM X FOR T", "-" },
    { "CREATE TRIGGER G AFTER INSERT ON T BEGIN NULL; DROP TABLE U; END", "-" },
    { "CREATE PROCEDURE P AS BEGIN NULL; EXECUTE IMMEDIATE 'x identified by y'; END", "- secret" },
    { "CREATE TABLESPACE M DATAFILE 'm' SIZE 32 ENCRYPT WITH RC4 BY P", "- secret" },
    { "CREATE VIEW V AS SELECT IDENTIFIED_AT FROM T WHERE A = 'identified'", "-" },
    { "CREATE OR REPLACE NO FORCE VIEW V AS SELECT * FROM T", "-" },
    { "CREATE ALGORITHM=MERGE DEFINER=`a`@`%` SQL SECURITY DEFINER VIEW V AS SELECT * FROM T",
      "-" },
    { "CREATE VIEW V AS WITH FUNCTION F RETURN INT AS BEGIN RETURN 1; END; SELECT F FROM T", "-" },
    { "CREATE ABSTRACT CLASS C AS T INT; END", "-" },
    { "JAVA PUBLIC CLASS C { int T; }", "-" },
    { "CREATE LOCAL TEMPORARY TABLE X AS SELECT * FROM T", "X" },
    { "CREATE UNIQUE CLUSTERED INDEX I ON T (A)", "T" },
    { "CREATE SCHEMA S CREATE TABLE T (A INT) ALTER TABLE T ADD B INT", "S.-" },
    { "CALL SYS.SP_COL_STAT_INIT_EX('S', 'T', 'A', 100)", "-" },
    { "BEGIN DBMS_STATS.DELETE_TABLE_STATS('S', 'T'); SP_REBUILD_INDEX('S', 7); END;", "-" },
    { "SP_SET_PARA_VALUE(1, 'X', 2)", "-" },
    { "BEGIN SP_DB_STAT_INIT(); SHUFFLE(); END", "- unread" },
    { "SP_SHUFFLE('t', 'A')", "- unread T" },
    { "CALL SHUFFLE()", "- unread untold" },
    { "EXECUTE IMMEDIATE 'ALTER TABLE T DROP A'", "- unread untold T" },
    { "DROP PROCEDURE P; DROP TABLE U", "- unread untold U" },
    { "CREATE VIEW V AS SELECT 1; DROP TABLE U", "- unread U" },
    { "CREATE INDEX I ON T（A，B）", "T" },
    { "TRUNCATE TABLE T\u3000CASCADE", "- unread untold T" },
    { "SWAP T WITH U", "- unread untold T U" },
    { "CREATE GADGET G ON T", "- unread T" },
    { "SET PASSWORD = 'p'", "- unread untold secret" },
    { "DROP TABLE T SOFTLY", "- unread untold T" },
    { "TRUNCATE TABLE T, U", "- unread untold T U" },
    { "GRANT SELECT ON X TO Y; DROP TABLE U", "- unread untold U" },
    { "ALTER TABLE X ADD T INT, SWAP WITH U", "X unread U" },
    { "ALTER TABLE X ADD C INT SHUFFLED", "X unread" },
    { "ALTER TABLE X ENABLE SHUFFLING", "X unread" },
    { "ALTER TABLE X MOVE PARTITION P TO TABLE U", "X unread U" },
    { "ALTER TABLE X PARALLEL; ALTER TABLE U DROP A", "X unread U" },
    { "ALTER TABLE X LOCK IDENTIFIED BY P", "- unread untold secret" },
};

/* Texts that no comment can be put into. */
static const struct {
    const char *sql, *parts;
} broken[] = {
    { "", "- unread untold" },
    { "CREATE PROCEDURE P AS BEGIN EXECUTE IMMEDIATE 'x identified ' || 'by y'; END", "- secret" },
    { "/* a ALTER TABLE T DROP A", "- unread untold T" },
    { "ALTER TABLE X PARALLEL /* , SWAP WITH \"U\"", "X unread U" },
    { "ALTER TABLE X /*!50100 DROP A */", "X unread" },
    { "ALTER TABLE X PARALLEL -- a\r, DROP A", "X unread" },
    { "ALTER TABLE `T DROP A", "- unread untold T" },
    { "COMMENT ON TABLE T IS 'a", "- unread untold T" },
    { "CREATE USER X /* IDENTIFIED BY P", "- unread secret" },
};

static char *describe_parts(const struct dm8_ddl *first)
{
    struct buf got = { 0 };
    for (const struct dm8_ddl *d = first; d; d = d->next) {
        buf_printf(&got, "%s%s%s%s", d == first ? "" : ", ", d->schema ? d->schema : "",
                   d->schema ? "." : "", d->table ? d->table : "-");
        if (d->new_name)
            buf_printf(&got, " to %s", d->new_name);
        buf_printf(&got, "%s%s%s%s%s%s%s%s%s", d->removes_rows ? " removes" : "",
                   dm8_ddl_truncates_others(d) ? " cascade" : "", d->unlogged ? " unlogged" : "",
                   d->moves_rows ? " moves" : "", d->unparsed ? " unread" : "",
                   d->any_table ? " untold" : "", dm8_ddl_mentions(d, "", "T") ? " T" : "",
                   dm8_ddl_mentions(d, "", "U") ? " U" : "",
                   d->kind == DM8_DDL_SECRET ? " secret" : "");
    }
    return (char *)buf_text(&got);
}

static void check_parts(const char *sql, const char *expected)
{
    struct dm8_ddl d;
    dm8_ddl_parse(&d, span_of(sql), syntax);
    char *got = describe_parts(&d), *name = xstrndup(sql, strcspn(sql, "\r"));
    is_text(got, expected, name);
    free(got);
    free(name);
    dm8_ddl_free(&d);
}

static void check_change(const struct change *c)
{
    struct dm8_ddl d;
    dm8_ddl_parse(&d, span_of(c->sql), syntax);
    struct dm8_table *t =
        d.kind == DM8_DDL_CREATE ? dm8_table_new(1, "APP", d.table) : base_table();
    char *name = xstrndup(c->sql, strcspn(c->sql, "\n"));
    dm8_ddl_apply(&d, t);
    is_table(t, c->after, name);
    dm8_ddl_undo(&d, t);
    if (c->undone)
        is_table(t, c->undone, "and backwards");
    free(name);
    dm8_table_free(t);
    dm8_ddl_free(&d);
}

static void check_moved_undone(void)
{
    struct dm8_ddl d;
    struct dm8_table *t = base_table();
    dm8_ddl_parse(&d, span_of("ALTER TABLE T ADD A VARCHAR(9) AFTER ID"), syntax);
    dm8_ddl_undo(&d, t);
    is_table(t, "T: ID INT*, B DATE", "a column that was added in the middle is taken out again");
    dm8_table_free(t);
    dm8_ddl_free(&d);
}

/* Also that it hides no clause that follows it. */
static void check_neutral(const char *clause)
{
    char *alone = xasprintf("ALTER TABLE T %s", clause),
         *followed = xasprintf("%s, RENAME COLUMN A TO C", alone),
         *unknown = xasprintf("%s SHUFFLE THE COLUMNS NOW", alone);
    check_parts(alone, "T");
    check_change(&(struct change){ alone, BASE, BASE });
    check_change(&(struct change){ followed, "T: ID INT*, C VARCHAR(9), B DATE", BASE });
    check_parts(unknown, "T unread");
    free(alone);
    free(followed);
    free(unknown);
}

/* All that a statement does to the base table and to others. */
static char *outcome(const char *sql)
{
    struct dm8_ddl d;
    dm8_ddl_parse(&d, span_of(sql), syntax);
    struct dm8_table *t = d.kind == DM8_DDL_CREATE ? dm8_table_new(1, "APP", "T") : base_table();
    dm8_ddl_apply(&d, t);
    char *table = describe_table(t), *parts = describe_parts(&d),
         *text = xasprintf("%d %d %s; %s", (int)d.kind, (int)d.event, parts, table);
    free(table);
    free(parts);
    dm8_table_free(t);
    dm8_ddl_free(&d);
    return text;
}

/* Puts comments between the tokens, changes the case of words, and quotes the one-letter names. */
static char *reformat(const char *sql, unsigned *seed)
{
    static const char *const unlogged[] = { " ",
                                            "\r\n\t",
                                            "/**/",
                                            "/* ' \" ` ; -- */",
                                            "/*+ DROP B */",
                                            "/* /* , DROP B */ , DROP A /*/ */ */ ",
                                            " -- /* ' DROP B\r\n",
                                            " // \" DROP B\n",
                                            " # ` DROP B\n" };
    struct buf out = { 0 };
    for (struct dm8_lexer t = dm8_lexer_init(span_of(sql), syntax); t.kind != DM8_TOKEN_END;
         dm8_lexer_next(&t)) {
        bool word = t.kind == DM8_TOKEN_WORD;
        char quote =
            word && t.text.size == 1 && isupper(t.text.data[0]) ? "\"`"[rand_r(seed) % 3] : 0;
        buf_printf(&out, " %s%.1s", unlogged[(size_t)rand_r(seed) % COUNT_OF(unlogged)], &quote);
        for (size_t i = 0; i < t.text.size; i++) {
            uint8_t c = t.text.data[i];
            buf_add_byte(&out,
                         word && !quote && c < 0x80 && rand_r(seed) % 2 ? (uint8_t)tolower(c) : c);
        }
        buf_printf(&out, "%.1s", &quote);
    }
    return (char *)buf_text(&out);
}

static size_t count_differences(const char *sql, unsigned *seed)
{
    size_t differences = 0;
    char *expected = outcome(sql);
    for (int round = 0; round < 20 && differences == 0; round++) {
        char *text = reformat(sql, seed), *got = outcome(text);
        if (strcmp(got, expected) != 0) {
            differences++;
            is_text(got, expected, sql);
        }
        free(text);
        free(got);
    }
    free(expected);
    return differences;
}

static void reformatted_statements(void)
{
    unsigned seed = 1;
    size_t differences = 0;
    for (size_t i = 0; i < COUNT_OF(changes); i++)
        differences += count_differences(changes[i].sql, &seed);
    for (size_t i = 0; i < COUNT_OF(effects); i++)
        differences += count_differences(effects[i].sql, &seed);
    for (size_t i = 0; i < COUNT_OF(neutral); i++) {
        char *sql = xasprintf("ALTER TABLE T %s, RENAME COLUMN A TO C", neutral[i]);
        differences += count_differences(sql, &seed);
        free(sql);
    }
    ok(differences == 0, "comments, quoting and case do not change what a statement does");
}

static const struct {
    const char *sql;
    enum entry_event event;
    enum dm8_ddl_kind kind;
    const char *schema, *table;
} kinds[] = {
    { "CREATE GLOBAL TEMPORARY TABLE s.\"t.u\" (A INT)", EVENT_CREATE, DM8_DDL_CREATE, "S", "t.u" },
    { "DROP TABLE IF EXISTS T CASCADE", EVENT_ERASE, DM8_DDL_DROP, NULL, "T" },
    { "ALTER TABLE S.T RENAME TO U", EVENT_RENAME, DM8_DDL_ALTER, "S", "T" },
    { "TRUNCATE TABLE S.T REUSE STORAGE", EVENT_TRUNCATE, DM8_DDL_OTHER, "S", "T" },
    { "truncate table s.t partition(p1)", EVENT_ALTER, DM8_DDL_OTHER, "S", "T" },
    { "TRUNCATE TABLE T SUBPARTITION P", EVENT_ALTER, DM8_DDL_OTHER, NULL, "T" },
    { "ALTER TABLE T TRUNCATE PARTITION P", EVENT_ALTER, DM8_DDL_ALTER, NULL, "T" },
    { "CREATE OR REPLACE UNIQUE INDEX S.I ON S.T(A)", EVENT_CINDEX, DM8_DDL_OTHER, "S", "T" },
    { "DROP INDEX S.I", EVENT_DINDEX, DM8_DDL_OTHER, "S", NULL },
    { "CREATE SCHEMA s AUTHORIZATION U", EVENT_QUERY, DM8_DDL_OTHER, "S", NULL },
    { "DROP USER S CASCADE", EVENT_QUERY, DM8_DDL_DROP_SCHEMA, "S", NULL },
    { "GRANT SELECT ON S.T TO U", EVENT_QUERY, DM8_DDL_PRIVILEGE, NULL, NULL },
    { "ALTER USER U IDENTIFIED BY \"secret\"", EVENT_QUERY, DM8_DDL_SECRET, NULL, NULL },
    { "create link l connect with u identified by p using 'h'", EVENT_QUERY, DM8_DDL_SECRET, NULL,
      NULL },
    { "CREATE PROCEDURE P AS BEGIN DROP TABLE T; END", EVENT_QUERY, DM8_DDL_OTHER, NULL, NULL },
};

static bool same(const char *a, const char *b)
{
    return a && b ? strcmp(a, b) == 0 : a == b;
}

static void check_kinds(void)
{
    for (size_t i = 0; i < COUNT_OF(kinds); i++) {
        struct dm8_ddl d;
        dm8_ddl_parse(&d, span_of(kinds[i].sql), syntax);
        ok(d.event == kinds[i].event && d.kind == kinds[i].kind &&
               same(d.schema, kinds[i].schema) && same(d.table, kinds[i].table),
           "%s", kinds[i].sql);
        dm8_ddl_free(&d);
    }
}

static void check_types(void)
{
    static const struct {
        const char *type;
        int sql_type;
    } types[] = { { "int", 4 },
                  { "INTERVAL DAY TO HOUR", 1111 },
                  { "TIME(3)", 92 },
                  { "TIME(3) WITH TIME ZONE", 2013 },
                  { "DATETIME WITH TIME ZONE", 2014 },
                  { "TIMESTAMP WITH LOCAL TIME ZONE", 93 },
                  { "CHARACTER VARYING(3)", 12 },
                  { "CHARACTER LARGE OBJECT", 2005 },
                  { "BINARY LARGE OBJECT", 2004 },
                  { "LONG RAW", -4 },
                  { "LONGVARCHAR", -1 } };
    struct dm8_table *t = base_table();
    for (size_t i = 0; i < COUNT_OF(types); i++)
        is_number(dm8_table_add_column(t, "C", types[i].type)->type.sql_type, types[i].sql_type,
                  types[i].type);
    dm8_table_free(t);
}

/* State files hold these bytes, and every later release must read them. */
static void check_stored_form(void)
{
    static const char stored[] = "\1\7\0\0\0\0\0\0\0\0\1\0\0\0S\1\0\0\0T\0\0\0\0\2\0\0\0PK"
                                 "\2\0\0\0ID\3\0\0\0INT\1";
    struct span record = { (const uint8_t *)stored, sizeof stored - 1 };
    struct dm8_table *t = dm8_table_decode(record);
    struct buf again = { 0 };
    is_table(t, "T: ID INT*", "a stored table is read");
    dm8_table_encode(t, &again);
    ok(span_equal(buf_span(&again), record), "and written back the same");
    record.size--;
    ok(!dm8_table_decode(record), "one that is cut short is refused");
    buf_free(&again);
    dm8_table_free(t);
}

static void mangled_statements(void)
{
    size_t known = 0, invalid = 0;
    for (size_t round = 0; round < 30000; round++) {
        struct span text = mangle(round % 4 ? changes[round / 4 % COUNT_OF(changes)].sql
                                            : kinds[round / 4 % COUNT_OF(kinds)].sql);
        struct dm8_ddl d;
        struct dm8_table *t = base_table();
        dm8_ddl_parse(&d, text,
                      (struct dm8_syntax){ .ignores_case = round % 3 == 0,
                                           .backslash_escapes = round % 5 == 0 });
        dm8_ddl_apply(&d, t);
        known += t->def.state == TABLE_KNOWN;
        for (size_t i = 0; utf8_valid(text) && i < t->def.column_count; i++)
            invalid += !utf8_valid(span_of(t->def.columns[i].name)) ||
                       !utf8_valid(span_of(t->def.columns[i].type.text));
        dm8_ddl_undo(&d, t);
        dm8_table_free(t);
        dm8_ddl_free(&d);
        free((void *)text.data);
    }
    ok(known > 1000 && invalid == 0, "mangled DDL never makes a name that is not UTF-8");
}

int main(void)
{
    for (size_t i = 0; i < COUNT_OF(changes); i++)
        check_change(&changes[i]);
    for (size_t i = 0; i < COUNT_OF(commented); i++)
        check_change(&commented[i]);
    for (size_t i = 0; i < COUNT_OF(neutral); i++)
        check_neutral(neutral[i]);
    for (size_t i = 0; i < COUNT_OF(effects); i++)
        check_parts(effects[i].sql, effects[i].parts);
    for (size_t i = 0; i < COUNT_OF(broken); i++)
        check_parts(broken[i].sql, broken[i].parts);
    check_moved_undone();
    reformatted_statements();
    check_kinds();
    check_types();
    check_stored_form();
    mangled_statements();
    syntax = (struct dm8_syntax){ .ignores_case = true, .backslash_escapes = true };
    check_change(&(struct change){ "ALTER TABLE t DROP \"a\", ADD Mixed int DEFAULT '\\''",
                                   "T: ID INT*, B DATE, Mixed INT", NULL });
    return done_testing();
}
