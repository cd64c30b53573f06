/* Each dialect gets the form of (a, b) > (1, 2) from which its servers make an index range:
 *
 *     PostgreSQL, SQLite    (a, b) > (1, 2)
 *     MySQL, MariaDB        (a > 1 OR a = 1 AND b > 2)
 *     DM8 and others        a >= 1 AND (a > 1 OR b > 2)
 */
#include "db/keyset.h"

#include <inttypes.h>
#include <stdlib.h>

#include "protocol/alloc.h"

static const char *const operators[] = {
    [KEYSET_LESS] = " < ",      [KEYSET_AT_MOST] = " <= ", [KEYSET_EQUAL] = " = ",
    [KEYSET_AT_LEAST] = " >= ", [KEYSET_GREATER] = " > ",
};

void keyset_add_part(struct keyset *k, const char *name, const char *operand, bool descending)
{
    k->parts = xrealloc(k->parts, k->count + 1, sizeof *k->parts);
    k->parts[k->count++] = (struct keyset_part){ xstrdup(name), xstrdup(operand), descending };
}

void keyset_clear(struct keyset *k)
{
    for (size_t i = 0; i < k->count; i++) {
        free(k->parts[i].name);
        free(k->parts[i].operand);
    }
    free(k->parts);
    k->parts = NULL;
    k->count = 0;
}

/* Reads a value for each part of k from *keys. Returns false if some are missing. */
static bool read_key(const struct keyset *k, struct input *keys, struct span *values)
{
    for (size_t i = 0; i < k->count; i++) {
        if (!input_counted(keys, 4, &values[i]))
            return false;
    }
    return true;
}

static void add_comparison(const struct keyset *k, size_t part, enum keyset_test test,
                           struct span value)
{
    buf_add_text(k->sql, k->parts[part].operand);
    if (k->add_test && k->add_test(k->arg, part, test, value))
        return;
    buf_add_text(k->sql, operators[test]);
    k->add_value(k->arg, part, value);
}

/* The test for the values of a part that lie after a bound, or before it, in the key's order. */
static enum keyset_test bound_test(const struct keyset *k, size_t part, bool after, bool or_equal)
{
    if (after != k->parts[part].descending)
        return or_equal ? KEYSET_AT_LEAST : KEYSET_GREATER;
    return or_equal ? KEYSET_AT_MOST : KEYSET_LESS;
}

static void add_row_comparison(const struct keyset *k, const struct span *values, bool after)
{
    for (size_t i = 0; i < k->count; i++)
        buf_printf(k->sql, "%s%s", i == 0 ? "(" : ", ", k->parts[i].operand);
    buf_printf(k->sql, ")%s", operators[after ? KEYSET_GREATER : KEYSET_AT_MOST]);
    for (size_t i = 0; i < k->count; i++) {
        buf_add_text(k->sql, i == 0 ? "(" : ", ");
        k->add_value(k->arg, i, values[i]);
    }
    buf_add_byte(k->sql, ')');
}

static void add_alternatives(const struct keyset *k, const struct span *values, bool after)
{
    for (size_t i = 0; i < k->count; i++) {
        buf_add_text(k->sql, i == 0 ? "(" : " OR ");
        for (size_t same = 0; same < i; same++) {
            add_comparison(k, same, KEYSET_EQUAL, values[same]);
            buf_add_text(k->sql, " AND ");
        }
        add_comparison(k, i, bound_test(k, i, after, !after && i + 1 == k->count), values[i]);
    }
    buf_add_byte(k->sql, ')');
}

static void add_nested(const struct keyset *k, const struct span *values, bool after)
{
    size_t last = k->count - 1;
    for (size_t i = 0; i < last; i++) {
        add_comparison(k, i, bound_test(k, i, after, true), values[i]);
        buf_add_text(k->sql, " AND (");
        add_comparison(k, i, bound_test(k, i, after, false), values[i]);
        buf_add_text(k->sql, " OR ");
    }
    add_comparison(k, last, bound_test(k, last, after, !after), values[last]);
    for (size_t i = 0; i < last; i++)
        buf_add_byte(k->sql, ')');
}

static bool add_bound(const struct keyset *k, const char *separator, struct span key, bool after,
                      struct error *err)
{
    struct span *values = xcalloc(k->count + 1, sizeof *values);
    struct input in = input_over(key);
    if (!read_key(k, &in, values) || in.left > 0) {
        free(values);
        return error_set(err, "the key to resume from does not match the table's key");
    }
    buf_add_text(k->sql, separator);
    if (k->dialect == DIALECT_POSTGRESQL || k->dialect == DIALECT_SQLITE)
        add_row_comparison(k, values, after);
    else if (k->dialect == DIALECT_MYSQL)
        add_alternatives(k, values, after);
    else
        add_nested(k, values, after);
    free(values);
    return true;
}

bool keyset_add_range(const struct keyset *k, const char *separator, struct span after,
                      struct span up_to, struct error *err)
{
    if (after.size > 0 && !add_bound(k, separator, after, true, err))
        return false;
    return up_to.size == 0 || add_bound(k, after.size > 0 ? " AND " : separator, up_to, false, err);
}

bool keyset_add_keys(const struct keyset *k, struct input *keys, size_t max_keys, struct error *err)
{
    struct span *values = xcalloc(k->count + 1, sizeof *values);
    bool good = k->count > 0 && keys->left > 0;
    buf_add_text(k->sql, "((");
    for (size_t n = 0; good && n < max_keys && keys->left > 0; n++) {
        good = read_key(k, keys, values);
        buf_add_text(k->sql, n > 0 ? ") OR (" : "");
        for (size_t i = 0; good && i < k->count; i++) {
            buf_add_text(k->sql, i > 0 ? " AND " : "");
            add_comparison(k, i, KEYSET_EQUAL, values[i]);
        }
    }
    buf_add_text(k->sql, "))");
    free(values);
    return good || error_set(err, "a key to look up does not match the table's key");
}

void keyset_add_order(const struct keyset *k, bool reversed)
{
    for (size_t i = 0; i < k->count; i++)
        buf_printf(k->sql, "%s%s%s", i == 0 ? " ORDER BY " : ", ", k->parts[i].name,
                   k->parts[i].descending != reversed ? " DESC" : "");
}

bool keyset_add_limit(const struct keyset *k, uint64_t rows)
{
    if (k->dialect == DIALECT_OTHER)
        return false;
    if (k->dialect == DIALECT_DM8)
        buf_printf(k->sql, " FETCH FIRST %" PRIu64 " ROWS ONLY", rows);
    else
        buf_printf(k->sql, " LIMIT %" PRIu64, rows);
    return true;
}

bool keyset_add_nth(const struct keyset *k, uint64_t n)
{
    if (k->dialect == DIALECT_DM8 || k->dialect == DIALECT_OTHER)
        return false;
    buf_printf(k->sql, " LIMIT 1 OFFSET %" PRIu64, n - 1);
    return true;
}

/* The highest key is kept only if a query up to it still finds it. A server that takes the value
 * for a lower one would otherwise leave the last row out. */
bool keyset_update_end(struct buf *end, struct span after, keyset_highest_fn *highest, void *arg,
                       struct error *err)
{
    if (after.size == 0)
        end->size = 0;
    if (after.size == 0 || end->size > 0)
        return true;
    struct buf first = { 0 }, again = { 0 };
    bool good = highest(arg, span_of(""), &first, err);
    if (good)
        good = highest(arg, buf_span(&first), &again, err);
    if (good && span_equal(buf_span(&first), buf_span(&again)))
        buf_add_span(end, buf_span(&first));
    buf_free(&first);
    buf_free(&again);
    return good;
}
