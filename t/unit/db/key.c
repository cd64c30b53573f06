/* The rule for a usable key. */
#include "db/key.h"

#include "db/mysql_type.h"
#include "protocol/alloc.h"
#include "t/unit/tap.h"

/* Has a unique index on the column `first`, of that type, and then one on the INT `second`. */
static struct table table_with(const char *type)
{
    static const char *const names[] = { "first", "second" };
    struct table t = { 0 };
    for (size_t i = 0; i < COUNT_OF(names); i++) {
        mysql_type_parse(&table_add_column(&t, names[i])->type, i == 0 ? type : "int", NULL);
        struct index *index = table_add_index(&t, names[i]);
        index->unique = true;
        index->cardinality = 10;
        index_add_part(index, names[i]);
    }
    return t;
}

/* Clears t. */
static void check(struct table t, struct db_key_needs needs, const char *expected, const char *name)
{
    struct db_key key = db_key_choose(&t, NULL, &needs);
    is_text(key.count == 1 ? key.parts[0].column->name : NULL, expected, name);
    db_key_clear(&key);
    table_clear(&t);
}

static bool accept_none(void *arg, const struct column *column)
{
    (void)arg;
    (void)column;
    return false;
}

int main(void)
{
    const struct db_key_needs any = { 0 }, small = { .max_rows_to_sort = 9 };
    check(table_with("int"), small, "first", "the first unique index is the key");
    check(table_with("int"), (struct db_key_needs){ .accepts = accept_none }, NULL,
          "unless the caller refuses its column");
    check(table_with("year(2)"), any, "second", "a YEAR(2) is skipped");
    check(table_with("point"), any, "second", "and a geometry");
    check(table_with("point"), (struct db_key_needs){ .compares_geometry = true }, "first",
          "unless the caller can compare one");

    struct table t = table_with("int");
    t.columns[0].nullable = true;
    check(t, any, "second", "and a column that may be NULL");
    t = table_with("int");
    t.indexes[0].unique = false;
    check(t, any, "second", "and an index that is not unique");
    t = table_with("char(3)");
    t.columns[0].type.collation = xstrdup("utf8mb4_nopad_bin");
    check(t, any, "second", "and a CHAR under a NO PAD collation");

    check(table_with("double(9,2)"), any, "first", "a key that needs a sort is usable");
    check(table_with("double(9,2)"), small, "second", "but not on too many rows");
    t = table_with("int");
    t.indexes[0].hash = true;
    check(t, small, "second", "nor is a hash");
    t = table_with("text");
    t.indexes[0].parts[0].prefix = 5;
    check(t, small, "second", "nor a prefix");
    return done_testing();
}
