#include "source/dm8/tools/selftest_trials.h"

#include <inttypes.h>

#include "source/dm8/select/select.h"

#define ONE_ROW "INSERT INTO @ VALUES (1, 1); COMMIT;"
#define THREE_ROWS                                                                                 \
    "INSERT INTO @ VALUES (1, 1); INSERT INTO @ VALUES (2, 2); INSERT INTO @ VALUES (3, 3); "      \
    "COMMIT;"
#define LATER_ROW " INSERT INTO @ VALUES (2, 2); COMMIT;"
#define WITH_LOB "CREATE TABLE @ (ID INT PRIMARY KEY, V CLOB, N INT);"
#define PARTITIONED                                                                                \
    "CREATE TABLE @ (ID INT PRIMARY KEY, V INT) PARTITION BY RANGE (ID) "                          \
    "(PARTITION P1 VALUES LESS THAN (3), PARTITION P2 VALUES LESS THAN (9));"

/* One trial. The reader polls after the statements `first`, and again after `second` if that is
 * set. The rows of the last poll show what the server logged: the result gives the meaning of the
 * first pattern that they contain, or else their counts. */
struct scenario {
    const char *subject;
    const char *create; /* NULL for DM8_FIXTURE_CREATE */
    const char *type;   /* ? in create; NULL for INT */
    const char *value;  /* ? in the others; NULL for the SCN between them */
    const char *first, *second;
    size_t columns; /* at the end; 0 for two */
    bool rowless;   /* the redo may lack its rows, and then the reader must stop */
    struct redo_pattern {
        const char *text; /* in a row that is no DDL */
        const char *means;
    } patterns[3];
};

static const struct scenario scenarios[] = {
    { "many rows in one statement", .first = THREE_ROWS,
      .second = "UPDATE @ SET V = 7; DELETE FROM @ WHERE ID = 2; UPDATE @ SET ID = 9 WHERE ID = 3;"
                "COMMIT;" },
    { "rollback after a poll", .first = "INSERT INTO @ VALUES (1, 1);",
      .second = "ROLLBACK;" LATER_ROW },
    { "rollback to a savepoint after a poll",
      .first = "INSERT INTO @ VALUES (1, 1); SAVEPOINT S; INSERT INTO @ VALUES (3, 3);"
               "UPDATE @ SET V = 5;",
      .second = "ROLLBACK TO SAVEPOINT S;" LATER_ROW },
    { "savepoint before the first change", .first = "SAVEPOINT S; INSERT INTO @ VALUES (1, 1);",
      .second = "ROLLBACK TO SAVEPOINT S;" LATER_ROW },
    { "long statements", .type = "VARCHAR(3600)",
      .first = "INSERT INTO @ VALUES (1, REPEAT('文', 1100));"
               "INSERT INTO @ VALUES (22, REPEAT('文', 1100));"
               "INSERT INTO @ VALUES (3, REPEAT('''', 3000)); COMMIT;",
      .second = "UPDATE @ SET V = REPEAT('字', 1100) WHERE ID <> 3; COMMIT;" },

    { "LOBs in before images", WITH_LOB, .columns = 3,
      .first = "INSERT INTO @ VALUES (1, 'short', 1); COMMIT;",
      .second = "UPDATE @ SET N = 2; COMMIT;",
      .patterns = { { "'short'", "WHERE has a short LOB" },
                    { "WHERE", "WHERE lacks even a short LOB" } } },
    { "a long LOB", .type = "CLOB",
      .first = "INSERT INTO @ VALUES (1, REPEAT('文本', 1350)); COMMIT;",
      .patterns = { { "文本文本", "the redo has its content" },
                    { "LOB_ID", "the redo has only its id, as with LOGMNR_PARSE_LOB=1" },
                    { "OUT_CLOB", "the redo has a placeholder, as with LOGMNR_PARSE_LOB=0" } } },
    { "a long LOB that an UPDATE does not set", WITH_LOB, .columns = 3,
      .first = "INSERT INTO @ VALUES (1, REPEAT('文本', 1350), 1); COMMIT;",
      .second = "UPDATE @ SET N = 2; COMMIT;",
      .patterns = { { "文本文本", "WHERE has its content" },
                    { "OUT_CLOB", "WHERE has a placeholder" },
                    { "WHERE", "WHERE lacks it" } } },

    { "float rounding", .type = "DOUBLE",
      .first = "INSERT INTO @ VALUES (1, 1.23456789012345);"
               "INSERT INTO @ VALUES (2, 1.23456789E-7); COMMIT;",
      .patterns = { { "2345678901234", "the redo has every digit" },
                    { "VALUES", "the redo rounds" } } },
    { "an infinite float", .type = "DOUBLE", .first = "INSERT INTO @ VALUES (1, 'INF'); COMMIT;",
      .patterns = { { "SPECIAL_DOUBLE", "the redo has SPECIAL_DOUBLE" },
                    { "VALUES", "the redo has it as text" } } },
    { "a DATE with a time", .type = "DATE",
      .first = "INSERT INTO @ VALUES (1, TIMESTAMP'2026-03-04 05:06:07'); COMMIT;",
      .patterns = { { "05:06:07", "the redo has the time" },
                    { "2026-03-04", "the redo has the date alone" } } },
    { "a virtual column", "CREATE TABLE @ (ID INT PRIMARY KEY, V INT, W INT AS (V + 1));",
      .columns = 3, .first = "INSERT INTO @ (ID, V) VALUES (1, 1); COMMIT;",
      .second = "UPDATE @ SET V = 2; COMMIT;",
      .patterns = { { "\"COL 3\" IS NULL", "WHERE has it as NULL" },
                    { "\"COL 3\"", "the redo has its value" },
                    { "WHERE", "WHERE lacks it" } } },

    { "DDL", .columns = 3,
      .first = ONE_ROW "ALTER TABLE @ ADD COLUMN A VARCHAR(9); ALTER TABLE @ ADD B INT;"
                       "INSERT INTO @ VALUES (2, 2, 'a', 3); COMMIT;",
      .second = "ALTER TABLE @ DROP COLUMN V; ALTER TABLE @ RENAME COLUMN A TO C;"
                "UPDATE @ SET B = 4; COMMIT;" },
    { "nested comments",
      .first = "ALTER TABLE @ /* a /* b */ ADD COLUMN X INT */ RENAME COLUMN V TO W;" LATER_ROW },
    { "backticks", .first = "ALTER TABLE @ RENAME COLUMN `V` TO `W``x`;" LATER_ROW },
    { "ALTER TABLE PARALLEL", .first = "ALTER TABLE @ PARALLEL 2;" LATER_ROW },
    { "ALTER TABLE MODIFY CONSTRAINT",
      "CREATE TABLE @ (ID INT PRIMARY KEY, V INT, CONSTRAINT CANALD_SELFTEST_C CHECK (V > 0));",
      .first = "ALTER TABLE @ MODIFY CONSTRAINT CANALD_SELFTEST_C TO CHECK (V > 1);" LATER_ROW },
    { "ALTER TABLE MODIFY DISKSPACE",
      .first = "ALTER TABLE @ MODIFY DISKSPACE UNLIMITED;" LATER_ROW },
    { "TRUNCATE", .first = ONE_ROW, .second = "TRUNCATE TABLE @;" LATER_ROW },

    /* These come last, so that a replay of the report gets through the others. The second INSERT
     * marks its transaction as the selftest's, in case the LOB's rows name no table. */
    { "a partial LOB write", .type = "CLOB", .rowless = true,
      .first = "INSERT INTO @ VALUES (1, REPEAT('ab', 1000)); COMMIT;",
      .second = "INSERT INTO @ VALUES (2, NULL);"
                "DECLARE L CLOB;\nBEGIN SELECT V INTO L FROM @ WHERE ID = 1 FOR UPDATE;\n"
                "DBMS_LOB.WRITEAPPEND(L, 3, 'xyz');\nEND;\n; COMMIT;" },
    { "SPLIT PARTITION", PARTITIONED, .rowless = true, .first = THREE_ROWS,
      .second = "ALTER TABLE @ SPLIT PARTITION P1 AT (2) INTO (PARTITION P3, PARTITION P4);" },
    { "MERGE PARTITIONS", PARTITIONED, .rowless = true, .first = THREE_ROWS,
      .second = "ALTER TABLE @ MERGE PARTITIONS P1, P2 INTO PARTITION P3;" },
    { "EXCHANGE PARTITION", PARTITIONED "CREATE TABLE # (ID INT PRIMARY KEY, V INT);",
      .rowless = true, .first = "INSERT INTO # VALUES (4, 4);" THREE_ROWS,
      .second = "ALTER TABLE @ EXCHANGE PARTITION P2 WITH TABLE #;" },
    { "TRUNCATE CASCADE",
      "CREATE TABLE # (ID INT PRIMARY KEY); CREATE TABLE @ (ID INT PRIMARY KEY, V INT, "
      "FOREIGN KEY (V) REFERENCES # (ID) ON DELETE CASCADE);",
      .rowless = true, .first = "INSERT INTO # VALUES (1);" ONE_ROW,
      .second = "TRUNCATE TABLE # CASCADE;" },
    { "FLASHBACK TABLE", .rowless = true, .first = THREE_ROWS,
      .second = "DELETE FROM @ WHERE ID = 2; COMMIT; FLASHBACK TABLE @ TO LSN ?;" },
};

/* Each is inserted, set to NULL and set back, so that it passes VALUES, WHERE and SET. */
static const struct {
    const char *type, *value;
} samples[] = {
    { "BIT", "1" },
    { "TINYINT", "-128" },
    { "SMALLINT", "32767" },
    { "INT", "-2147483647" },
    { "BIGINT", "9223372036854775807" },
    { "DECIMAL(38,0)", "99999999999999999999999999999999999999" },
    { "DECIMAL(38,10)", "-0.0000000120" },
    { "NUMBER", "12345.678" },
    { "REAL", "1.5" },
    { "DOUBLE", "-2.25" },
    { "CHAR(10)", "'ab'" },
    { "VARCHAR(100)", "'O''Neil, \"y\" AND (z) = 1; 示例'" },
    { "BINARY(4)", "0x01FF8002" },
    { "VARBINARY(16)", "0xDEADBEEF" },
    { "DATE", "DATE'2026-03-04'" },
    { "TIME(6)", "TIME'10:20:30.123456'" },
    { "TIME(0) WITH TIME ZONE", "TIME'10:20:30 +05:45'" },
    { "TIMESTAMP(6)", "TIMESTAMP'2026-03-04 05:06:07.123456'" },
    { "TIMESTAMP(6) WITH TIME ZONE", "TIMESTAMP'2026-03-04 05:06:07.12 +08:00'" },
    { "TIMESTAMP(6) WITH LOCAL TIME ZONE", "TIMESTAMP'2026-03-04 05:06:07.5'" },
    { "INTERVAL YEAR(3) TO MONTH", "INTERVAL '10-2' YEAR(3) TO MONTH" },
    { "INTERVAL DAY(3) TO SECOND(6)", "INTERVAL '-1 2:3:4.5' DAY(3) TO SECOND(6)" },
    { "TEXT", "'文本'" },
    { "CLOB", "'in its row'" },
    { "BLOB", "0x0A0B80" },
    { "IMAGE", "0x0102" },
    { "JSON", "'{\"a\": [1, \"b\"]}'" },
    { "JSONB", "'{\"a\": [1, \"b\"]}'" },
    { "MEDIUMTEXT", "'文本'" },
    { "LONGTEXT", "'文本'" },
    { "MEDIUMBLOB", "0x0A0B80" },
    { "LONGBLOB", "0x0A0B80" },
};

static const char sample_statements[] =
    "INSERT INTO @ VALUES (1, ?); INSERT INTO @ VALUES (2, ?); INSERT INTO @ VALUES (3, NULL);"
    "UPDATE @ SET V = NULL WHERE ID = 2; UPDATE @ SET V = ? WHERE ID = 3; COMMIT;";

struct dm8_change_tests {
    struct dm8_fixture *fixture;
    bool with_rowless;
    struct buf interval;  /* as it was delivered */
    struct buf differing; /* the values whose text form differs in a snapshot */
};

static bool rows_contain(const struct dm8_test_rows *e, uint64_t after, const char *text)
{
    for (const struct dm8_row *row = e->rows; row < e->rows + e->count; row++) {
        if (row->scn > after && row->code != DM8_DDL &&
            memmem(row->text.data, row->text.size, text, strlen(text)))
            return true;
    }
    return false;
}

static void add_counts(struct buf *text, const struct dm8_test_rows *e, uint64_t after)
{
    static const char *const names[] = {
        [DM8_INSERT] = "INSERT", [DM8_DELETE] = "DELETE", [DM8_UPDATE] = "UPDATE", [DM8_DDL] = "DDL"
    };
    size_t counts[256] = { 0 }, kinds = 0;
    for (const struct dm8_row *row = e->rows; row < e->rows + e->count; row++)
        counts[(uint8_t)row->code] += row->scn > after && row->fragment == 0;
    counts[DM8_START] = counts[DM8_COMMIT] = counts[DM8_ROLLBACK] = 0;
    for (size_t code = 0; code < COUNT_OF(counts); code++) {
        if (counts[code] == 0)
            continue;
        buf_printf(text, "%s %zu ", kinds++ == 0 ? "the redo has" : ",", counts[code]);
        if (code < COUNT_OF(names) && names[code])
            buf_add_text(text, names[code]);
        else
            buf_printf(text, "of code %zu", code);
    }
    if (kinds == 0)
        buf_add_text(text, "no change was mined");
}

static void describe_redo(struct buf *text, const struct scenario *c, const struct dm8_test_rows *e,
                          uint64_t after)
{
    for (size_t i = 0; i < COUNT_OF(c->patterns) && c->patterns[i].text; i++) {
        if (rows_contain(e, after, c->patterns[i].text)) {
            buf_add_text(text, c->patterns[i].means);
            return;
        }
    }
    add_counts(text, e, after);
}

/* Whether what SELECT has just given can only be what the selftest wrote. */
static bool has_own_values(struct dm8_fixture *t)
{
    struct error unused;
    return dm8_fixture_observe(t, &unused) && t->test_rows.quotable;
}

/* Compares the copy with the table, and reports the result. failure is why the reader failed, or
 * NULL. */
static void report_scenario(struct dm8_fixture *t, const struct scenario *c, uint64_t after,
                            const struct error *failure)
{
    struct buf redo = { 0 };
    struct error e;
    describe_redo(&redo, c, &t->test_rows, after);
    bool same = !failure && dm8_copy_compare(&t->copy, &t->scratch.writer, t->scratch.table,
                                             c->columns ? c->columns : 2, &e);
    bool select_failed = !failure && !same && e.transient;
    bool quotable = !failure && !same && !select_failed && has_own_values(t);
    const char *did = buf_text(&redo);
    if (t->test_rows.shared)
        dm8_report_result(t->report, CHECK_LEVEL_WARNING, c->subject, NULL,
                          "not tried, as another session changed the scratch table");
    else if (same)
        dm8_report_result(t->report, CHECK_LEVEL_GOOD, c->subject, NULL,
                          "%s; the copy equals the table", did);
    else if (failure && c->rowless && error_has_code(failure, "rows-missing"))
        dm8_report_result(t->report, CHECK_LEVEL_GOOD, c->subject, NULL,
                          "%s; canald stops before it, as at any change without rows", did);
    else if (failure)
        dm8_report_result(t->report, CHECK_LEVEL_FAILED, c->subject, failure, "%s; canald fails",
                          did);
    else if (select_failed)
        dm8_report_result(t->report, CHECK_LEVEL_WARNING, c->subject, &e,
                          "%s; not compared, as the SELECT fails", did);
    else
        dm8_report_result(t->report, CHECK_LEVEL_FAILED, c->subject, quotable ? NULL : &e, "%s; %s",
                          did, quotable ? e.cause : "the copy does not match the table");
    buf_free(&redo);
}

/* Returns false if the server refuses a statement. */
static bool try_scenario(struct dm8_fixture *t, const struct scenario *c, struct error *refusal)
{
    struct dm8_scratch *s = &t->scratch;
    struct error failure;
    uint64_t after = 0;
    if (!dm8_scratch_create(s, c->create ? c->create : DM8_FIXTURE_CREATE,
                            c->type ? c->type : "INT", refusal) ||
        !dm8_scratch_write(s, c->first, c->value, refusal))
        return false;
    bool mined = dm8_fixture_mine(t, &failure);
    if (mined && c->second) {
        char scn[24];
        snprintf(scn, sizeof scn, "%" PRIu64, after = t->last_scn);
        if (!dm8_scratch_write(s, c->second, c->value ? c->value : scn, refusal))
            return false;
        mined = dm8_fixture_mine(t, &failure);
    }
    report_scenario(t, c, after, mined ? NULL : &failure);
    return true;
}

static bool keep_value(void *text, const struct entry_value *row, struct span resume_key)
{
    (void)resume_key;
    buf_add_span(text, row[1].text);
    return true;
}

static void try_text_form(struct dm8_change_tests *r, const char *type)
{
    struct dm8_fixture *t = r->fixture;
    const char *mined = dm8_copy_value(&t->copy, "1", "V");
    struct dm8_selection q = { .table = dm8_schema_get(t->tables, t->scratch.ids[0]),
                               .where = "ID = 1",
                               .lob_limit = SIZE_MAX };
    if (!mined || t->test_rows.shared || !q.table || q.table->def.column_count != 2)
        return;
    struct buf selected = { 0 };
    struct error e;
    bool interval = strncmp(type, "INTERVAL", 8) == 0;
    if (!dm8_select(&t->scratch.writer, &q, keep_value, &selected, &e))
        dm8_report_result(t->report, CHECK_LEVEL_WARNING, type, &e, "a snapshot cannot read it");
    else if (strcmp(buf_text(&selected), mined) != 0 && has_own_values(t))
        buf_printf(&r->differing, "%s%s is %s in the stream, and %s in a snapshot",
                   r->differing.size > 0 ? "; " : "", type, mined, buf_text(&selected));
    if (interval && has_own_values(t))
        buf_printf(&r->interval, "%s%s", r->interval.size > 0 ? ", and " : "", mined);
    buf_free(&selected);
}

static bool run_scenario(struct dm8_change_tests *r, const struct scenario *c, struct error *err)
{
    struct dm8_fixture *t = r->fixture;
    if (c->rowless && !r->with_rowless) {
        dm8_report_result(t->report, CHECK_LEVEL_WARNING, c->subject, NULL,
                          "not tried without --all, as it can stop this server's instances");
        return true;
    }
    bool good = dm8_fixture_begin(t, c->subject, err);
    bool tried = good && try_scenario(t, c, err);
    if (tried && c->first == sample_statements)
        try_text_form(r, c->type);
    if (good && !tried && (good = dm8_session_alive(&t->scratch.writer)))
        dm8_report_result(t->report, CHECK_LEVEL_WARNING, c->subject, err,
                          "not tried, as the server refuses a statement");
    return dm8_fixture_end(t, good, err);
}

static void report_samples(struct dm8_change_tests *r)
{
    struct dm8_report *report = r->fixture->report;
    bool mined = r->interval.size > 0, differing = r->differing.size > 0;
    dm8_report_result(report, mined ? CHECK_LEVEL_GOOD : CHECK_LEVEL_WARNING, "INTERVAL text", NULL,
                      "%s", mined ? buf_text(&r->interval) : "none was mined");
    dm8_report_result(
        report, differing ? CHECK_LEVEL_WARNING : CHECK_LEVEL_GOOD, "values in a snapshot", NULL,
        "%s", differing ? buf_text(&r->differing) : "each has the same text as in the stream");
}

bool dm8_selftest_changes(struct dm8_fixture *t, bool with_rowless, struct error *err)
{
    struct dm8_change_tests r = { .fixture = t, .with_rowless = with_rowless };
    bool good = true;
    for (size_t i = 0; good && i < COUNT_OF(samples); i++) {
        struct scenario sample = { samples[i].type, .type = samples[i].type,
                                   .value = samples[i].value, .first = sample_statements };
        good = run_scenario(&r, &sample, err);
    }
    if (good)
        report_samples(&r);
    for (size_t i = 0; good && i < COUNT_OF(scenarios); i++)
        good = run_scenario(&r, &scenarios[i], err);
    buf_free(&r.interval);
    buf_free(&r.differing);
    return good;
}
