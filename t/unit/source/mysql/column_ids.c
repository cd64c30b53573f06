/* A column keeps its id through DDL, undoing and overrides, and no other column ever gets it. Every
 * step passes through the stored record. */
#include "source/mysql/catalog/override.h"
#include "source/mysql/ddl/name.h"

#include "ddl_fixture.h"

#define T "CREATE TABLE t "
#define ABC T "(a INT, b INT, c INT); "
#define ALTER "ALTER TABLE t "

static const struct table_name name = { "d", "t" };

/* Each column of d.t as NAME=ID, and then the last id given. */
static const char *ids(struct bench *b)
{
    struct mysql_table *t = mysql_table_load(b->h, &b->server, name);
    b->text.size = 0;
    for (size_t i = 0; i < t->def.column_count; i++)
        buf_printf(&b->text, "%s=%u ", t->def.columns[i].name, t->def.columns[i].id);
    buf_printf(&b->text, "/%u", t->def.last_column_id);
    mysql_table_free(t);
    return buf_text(&b->text);
}

static struct span record_key(struct bench *b)
{
    return mysql_name_key(&b->text, &b->server, name);
}

static void test_ddl(void)
{
    static const struct {
        const char *script, *ids;
    } cases[] = {
        { ABC ALTER "RENAME COLUMN b TO x", "a=1 x=2 c=3 /3" },
        { ABC ALTER "CHANGE a b INT, CHANGE b a INT", "b=1 a=2 c=3 /3" },
        { ABC ALTER "MODIFY c TEXT FIRST", "c=3 a=1 b=2 /3" },
        { ABC ALTER "CONVERT TO CHARSET utf8mb4", "a=1 b=2 c=3 /3" },
        { ABC ALTER "ADD x INT AFTER a", "a=1 x=4 b=2 c=3 /4" },
        { ABC ALTER "DROP c; " ALTER "ADD c INT", "a=1 b=2 c=4 /4" },
        { ABC ALTER "DROP b, ADD b INT AFTER a", "a=1 b=4 c=3 /4" },
        { ABC ALTER "DROP a; RENAME TABLE t TO u; RENAME TABLE u TO t", "b=2 c=3 /3" },
        { ABC ALTER "DROP a; RENAME TABLE t TO u; " T "LIKE u", "b=1 c=2 /2" },
        { ABC "DROP TABLE t; " T "(c INT)", "c=1 /1" },
        { ABC ALTER "DROP nothing", "/3" },
        { T "(a TEXT UNIQUE) WITH SYSTEM VERSIONING; " ALTER "ADD b INT",
          "a=1 b=2 row_start=0 row_end=0 DB_ROW_HASH_1=0 /2" },
    };
    for (size_t i = 0; i < COUNT_OF(cases); i++) {
        struct bench b = bench_open(&mariadb);
        bench_read(&b, cases[i].script);
        is_text(ids(&b), cases[i].ids, cases[i].script);
        bench_close(&b);
    }
}

/* Puts the table that `create` makes in the place of d.t, as an operator's override does. */
static void override(struct bench *b, const char *create)
{
    struct bench draft = bench_open(&b->server);
    bench_read(&draft, create);
    struct mysql_override o = { .schema = (char[]){ "d" }, .table = (char[]){ "t" } };
    buf_add_span(&o.definition, history_get(draft.h, record_key(&draft)));
    mysql_override_put_definition(b->h, &b->server, &o);
    buf_free(&o.definition);
    bench_close(&draft);
}

static void test_overrides(void)
{
    struct bench b = bench_open(&mysql84);
    bench_read(&b, ABC ALTER "DROP b");
    override(&b, T "(b INT, C TEXT, a INT)");
    is_text(ids(&b), "b=4 C=3 a=1 /4", "an override keeps ids by name, and revives none");
    mysql_table_store_unknown(b.h, &b.server, name, TABLE_SKIPPED, "of a test");
    override(&b, T "(a INT, b INT)");
    is_text(ids(&b), "a=5 b=6 /6", "after a table was unknown, all its ids are new");
    bench_close(&b);
}

static void test_undoing(void)
{
    static const char added[] = ALTER "ADD x INT, ADD y INT FIRST; " ALTER "RENAME COLUMN c TO z";
    struct bench b = bench_open(&mysql84);
    bench_read(&b, ABC ALTER "ADD w INT; " ALTER "DROP w");
    bench_read(&b, added);
    is_text(ids(&b), "y=5 a=1 b=2 z=3 x=6 /6", "DDL gives new ids");
    bench_undo(&b, added);
    is_text(ids(&b), "a=1 b=2 c=3 /4", "undoing takes back only those");
    bench_read(&b, added);
    is_text(ids(&b), "y=5 a=1 b=2 z=3 x=6 /6", "and reading gives them again");
    bench_undo(&b, ALTER "MODIFY a INT");
    bench_read(&b, ALTER "MODIFY a INT");
    is_text(ids(&b), "y=5 a=1 b=2 z=3 x=6 /6", "also if undoing made the table unknown");
    bench_close(&b);

    b = bench_open(&mysql84);
    bench_read(&b, T "(x INT, a INT)"); /* as the catalog shows it after the ADD */
    bench_undo(&b, ALTER "ADD x INT FIRST");
    is_text(ids(&b), "a=2 /2", "a column has the catalog's id before undone DDL");
    bench_read(&b, ALTER "ADD x INT FIRST");
    is_text(ids(&b), "x=1 a=2 /2", "and after it");
    bench_close(&b);

    b = bench_open(&mysql84);
    bench_read(&b, T "(a INT, c INT)"); /* as the catalog shows it after the DROP */
    bench_undo(&b, ALTER "DROP b");
    override(&b, T "(a INT, b INT, c INT)");
    bench_read(&b, ALTER "DROP b");
    is_text(ids(&b), "a=1 c=3 /3", "a definition that was kept for later takes the ids in use");
    bench_close(&b);
}

/* Release 1.0.0 stored no ids, so each of its records numbers the columns by position. */
static void test_redo_stack_without_ids(void)
{
    static const char added[] = ALTER "ADD x INT FIRST";
    struct bench b = bench_open(&mysql84), before = bench_open(&mysql84);
    bench_read(&b, T "(x INT, a INT)");
    bench_undo(&b, added);
    bench_read(&before, T "(a INT)");
    history_copy(before.h, MYSQL_TABLE_KEY_PREFIX, b.h);
    history_drop(b.h, span_of("later/ids"));
    is_text(ids(&b), "a=1 /1", "a state of 1.0.0 lies before undone DDL");
    bench_read(&b, added);
    is_text(ids(&b), "x=2 a=1 /2", "and the definition that it saved takes the ids in use");
    bench_close(&b);
    bench_close(&before);
}

/* State files hold these bytes, and every later release must read them. */
static void test_records(void)
{
    static const char first[] = "\1\0\0latin1\0\0\2\0\1a\0int\0\1b\0int\0\0\0";
    static const char second[] = "\2\0\0latin1\0\0\1\0\1b\0int\0\0\0\2\0\0\0\2\0\0\0";
    struct span without_ids = { (const uint8_t *)first, sizeof first - 1 };
    struct span with_ids = { (const uint8_t *)second, sizeof second - 1 };
    struct bench b = bench_open(&mysql84);
    bench_read(&b, T "(a INT); " ALTER "ADD b INT");
    ok(span_equal(history_get(b.h, record_key(&b)), without_ids),
       "ids that are positions are not stored");
    is_text(ids(&b), "a=1 b=2 /2", "and such a record gives them");
    bench_read(&b, ALTER "DROP a");
    ok(span_equal(history_get(b.h, record_key(&b)), with_ids), "other ids are stored");
    with_ids.size--;
    history_put(b.h, record_key(&b), with_ids);
    is_text(bench_show(&b), "unknown", "a record whose ids are cut short is damaged");
    bench_close(&b);
}

int main(void)
{
    test_ddl();
    test_overrides();
    test_undoing();
    test_redo_stack_without_ids();
    test_records();
    return done_testing();
}
