/* The SQL for ranges of a key and for lookups, in each dialect. */
#include "db/keyset.h"

#include "base/input.h"
#include "t/unit/tap.h"

static struct buf sql;

static void add_value(void *arg, size_t part, struct span value)
{
    (void)arg;
    (void)part;
    buf_add_span(&sql, value);
}

/* The key (a, b). */
static struct keyset keyset_for(enum db_dialect dialect, bool b_descends)
{
    struct keyset k = { .dialect = dialect, .sql = &sql, .add_value = add_value };
    keyset_add_part(&k, "a", "a", false);
    keyset_add_part(&k, "b", "b", b_descends);
    sql.size = 0;
    return k;
}

/* Each character of values is the value of one part. The caller frees the result. */
static struct buf keys_of(const char *values)
{
    struct buf keys = { 0 };
    for (; *values; values++)
        buf_add_counted(&keys, 4, (struct span){ (const uint8_t *)values, 1 });
    return keys;
}

/* expected is NULL for a range that is refused. */
static void check_range(struct keyset k, const char *after, const char *up_to, const char *expected,
                        const char *name)
{
    struct error err;
    struct buf low = keys_of(after), high = keys_of(up_to);
    bool good = keyset_add_range(&k, "WHERE ", buf_span(&low), buf_span(&high), &err);
    is_text(good ? buf_text(&sql) : NULL, expected, name);
    buf_free(&low);
    buf_free(&high);
    keyset_clear(&k);
}

static void check_lookup(void)
{
    struct error err;
    struct keyset k = keyset_for(DIALECT_DM8, false);
    struct buf keys = keys_of("12345");
    struct input rest = input_over(buf_span(&keys));
    bool good = keyset_add_keys(&k, &rest, 2, &err);
    is_text(good ? buf_text(&sql) : NULL, "((a = 1 AND b = 2) OR (a = 3 AND b = 4))",
            "a lookup takes as many keys as it may");
    ok(!keyset_add_keys(&k, &rest, 2, &err), "and refuses a key that lacks a part");
    buf_free(&keys);
    keyset_clear(&k);
}

/* A server whose highest key is 9. A query up to that key finds *found_again. */
static bool find_highest(void *found_again, struct span up_to, struct buf *key, struct error *err)
{
    (void)err;
    buf_add_text(key, up_to.size == 0 ? "9" : *(const char **)found_again);
    return true;
}

static const char *end_after(struct buf *end, const char *after, const char *found_again)
{
    struct error err;
    bool good = keyset_update_end(end, span_of(after), find_highest, &found_again, &err);
    return good ? buf_text(end) : NULL;
}

int main(void)
{
    check_range(keyset_for(DIALECT_POSTGRESQL, false), "12", "34",
                "WHERE (a, b) > (1, 2) AND (a, b) <= (3, 4)", "PostgreSQL compares rows");
    check_range(keyset_for(DIALECT_MYSQL, false), "12", "34",
                "WHERE (a > 1 OR a = 1 AND b > 2) AND (a < 3 OR a = 3 AND b <= 4)",
                "MySQL gets alternatives");
    check_range(keyset_for(DIALECT_MYSQL, true), "12", "34",
                "WHERE (a > 1 OR a = 1 AND b < 2) AND (a < 3 OR a = 3 AND b >= 4)",
                "a descending part is compared the other way");
    check_range(keyset_for(DIALECT_DM8, false), "12", "34",
                "WHERE a >= 1 AND (a > 1 OR b > 2) AND a <= 3 AND (a < 3 OR b <= 4)",
                "DM8 gets a bound on the first part alone");
    check_range(keyset_for(DIALECT_SQLITE, false), "", "34", "WHERE (a, b) <= (3, 4)",
                "the first range has one bound");
    check_range(keyset_for(DIALECT_MYSQL, false), "1", "", NULL, "a short key is refused");
    check_range(keyset_for(DIALECT_MYSQL, false), "123", "", NULL, "and so is a long one");
    check_lookup();

    struct buf end = { 0 };
    is_text(end_after(&end, "1", "8"), "", "a highest key that does not find its row is no end");
    is_text(end_after(&end, "1", "9"), "9", "one that does is");
    is_text(end_after(&end, "2", "8"), "9", "and is not looked up again");
    is_text(end_after(&end, "", "9"), "", "until the pass starts anew");
    buf_free(&end);
    buf_free(&sql);
    return done_testing();
}
