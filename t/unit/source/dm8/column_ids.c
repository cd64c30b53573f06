/* A column keeps its id through DDL, undoing, overrides and a seek, and no other column gets it. */
#include "schema/undo_log.h"
#include "source/dm8/ddl/parser.h"
#include "source/dm8/ddl/rewind.h"
#include "t/unit/tap.h"

static const struct dm8_syntax syntax;
static struct history *history;
static struct dm8_schema *schema;

static struct dm8_table *changed(struct dm8_table *t, const char *sql,
                                 void (*change)(const struct dm8_ddl *d, struct dm8_table *t))
{
    struct dm8_ddl d;
    dm8_ddl_parse(&d, span_of(sql), syntax);
    change(&d, t);
    dm8_ddl_free(&d);
    return t;
}

static struct dm8_table *created(const char *sql)
{
    return changed(dm8_table_new(1, "APP", "T"), sql, dm8_ddl_apply);
}

/* Loads the schema from its records, as a restart does, and compares the table's columns, each as
 * NAME=ID, and its last id. */
static void has_ids(const char *expected, const char *what)
{
    dm8_schema_free(schema);
    schema = dm8_schema_load(history, syntax, &(struct error){ 0 });
    const struct table *t = &dm8_schema_get(schema, 1)->def;
    struct buf got = { 0 };
    for (size_t i = 0; i < t->column_count; i++)
        buf_printf(&got, "%s=%u ", t->columns[i].name, t->columns[i].id);
    buf_printf(&got, "/%u", t->last_column_id);
    is_text(buf_text(&got), expected, what);
    buf_free(&got);
}

static void step(const char *sql, void (*change)(const struct dm8_ddl *d, struct dm8_table *t),
                 const char *expected)
{
    dm8_schema_put(schema, changed(dm8_table_copy(dm8_schema_get(schema, 1)), sql, change));
    has_ids(expected, sql);
}

static void override(const char *sql)
{
    struct dm8_table *t = created(sql);
    struct buf changes = { 0 };
    dm8_schema_add_override(&changes, t, 7);
    history_apply(history, buf_span(&changes));
    buf_free(&changes);
    dm8_table_free(t);
    dm8_schema_free(schema);
    schema = dm8_schema_load(history, syntax, &(struct error){ 0 });
    dm8_schema_apply_overrides(schema, 7);
}

/* State files hold these bytes, and every later release must read them. */
static void test_record(void)
{
    static const char stored[] = "\x82\7\0\0\0\0\0\0\0\0\1\0\0\0S\1\0\0\0T\0\0\0\0\0\0\0\0\5\0\0\0"
                                 "\2\0\0\0ID\3\0\0\0INT\1\3\0\0\0";
    struct span record = { (const uint8_t *)stored, sizeof stored - 1 };
    struct dm8_table *t = dm8_table_decode(record);
    struct buf again = { 0 };
    ok(t->def.columns[0].id == 3 && t->def.last_column_id == 5, "stored ids are read");
    dm8_table_encode(t, &again);
    ok(span_equal(buf_span(&again), record), "and written back the same");
    record.size--;
    ok(!dm8_table_decode(record), "a record whose ids are cut short is refused");
    buf_free(&again);
    dm8_table_free(t);
}

int main(void)
{
    history = history_new();
    schema = dm8_schema_load(history, syntax, &(struct error){ 0 });
    dm8_schema_reset(schema, NULL);
    dm8_schema_put(schema, created("CREATE TABLE T (A INT, B INT, C INT)"));
    has_ids("A=1 B=2 C=3 /3", "a new table's ids are positions");
    step("ALTER TABLE T RENAME COLUMN B TO X", dm8_ddl_apply, "A=1 X=2 C=3 /3");
    step("ALTER TABLE T MODIFY X VARCHAR(9)", dm8_ddl_apply, "A=1 X=2 C=3 /3");
    step("ALTER TABLE T DROP COLUMN C", dm8_ddl_apply, "A=1 X=2 /3");
    step("ALTER TABLE T ADD C INT", dm8_ddl_apply, "A=1 X=2 C=4 /4");
    step("ALTER TABLE T ADD C INT", dm8_ddl_undo, "A=1 X=2 /3");

    override("CREATE TABLE T (C INT, X INT)");
    has_ids("C=4 X=2 /4", "an override keeps ids by name, and revives none");

    history_commit(history);
    dm8_schema_reset(schema, "a position");
    dm8_schema_put(schema, created("CREATE TABLE T (C INT, X INT, Y INT)"));
    dm8_rewind_inherit_ids(history, schema);
    has_ids("C=4 X=2 Y=5 /5", "so does a reading of the catalog after a seek");

    step("ALTER TABLE T DROP COLUMN NOTHING", dm8_ddl_apply, "/5");
    override("CREATE TABLE T (X INT)");
    has_ids("X=6 /6", "after a table was unknown, all its ids are new");
    dm8_schema_free(schema);
    history_free(history);
    test_record();
    return done_testing();
}
