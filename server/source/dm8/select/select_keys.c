/* DM8 is not known to compare rows of values, so the condition is (a = ? AND b = ?) OR (...). */
#include "source/dm8/select/select_keys.h"

#include <stdlib.h>

#include "base/input.h"
#include "protocol/alloc.h"
#include "snapshot/request.h"
#include "source/dm8/select/select_value.h"

enum {
    KEYS_PER_QUERY = 100,
    MOST_MISSES = 3, /* of one row, which may be deleted and inserted again meanwhile */
};

struct dm8_key_query {
    const struct dm8_selection *selection;
    const size_t *key;
    size_t key_count;
    struct input keys;
    dm8_visit_selected *visit;
    void *arg;
    bool enough;
};

static const struct column *column_of(const struct dm8_key_query *s, size_t parameter)
{
    return &s->selection->table->def.columns[s->key[parameter % s->key_count]];
}

/* Makes a condition that finds the next few keys. values has room for theirs. */
static bool match_keys(struct dm8_key_query *s, struct buf *where, struct buf *values,
                       size_t *count)
{
    buf_add_text(where, "((");
    for (size_t n = 0; n < KEYS_PER_QUERY && s->keys.left > 0; n++) {
        for (size_t i = 0; i < s->key_count; i++) {
            struct span text;
            if (!input_counted(&s->keys, 4, &text))
                return false;
            buf_add_text(where, i > 0 ? " AND " : n > 0 ? ") OR (" : "");
            dm8_add_name(where, column_of(s, i)->name);
            buf_add_text(where, " = ?");
            dm8_select_value_add_bound(&values[(*count)++], column_of(s, i), text);
        }
    }
    buf_add_text(where, "))");
    if (s->selection->where)
        buf_printf(where, " AND (%s)", s->selection->where);
    return true;
}

static bool take_row(void *search, const struct entry_value *row, struct span resume_key)
{
    struct dm8_key_query *s = search;
    s->enough = !s->visit(s->arg, row, resume_key);
    return !s->enough;
}

static bool select_some(struct dm8_session *server, struct dm8_key_query *s, struct error *err)
{
    struct dm8_selection q = *s->selection;
    struct buf where = { 0 }, *values = xcalloc(KEYS_PER_QUERY * s->key_count, sizeof *values);
    bool good = match_keys(s, &where, values, &q.parameter_count) ||
                error_set(err, "a key does not fit the table's");
    struct odbc_param *parameters = xcalloc(q.parameter_count + 1, sizeof *parameters);
    for (size_t i = 0; i < q.parameter_count; i++)
        parameters[i] = dm8_parameter_for(column_of(s, i), buf_span(&values[i]));
    q.where = buf_text(&where);
    q.parameters = parameters;
    good = good && dm8_select(server, &q, take_row, s, err);
    for (size_t i = 0; i < q.parameter_count; i++)
        buf_free(&values[i]);
    free(values);
    free(parameters);
    buf_free(&where);
    return good;
}

bool dm8_select_keys(struct dm8_session *server, const struct dm8_selection *selection,
                     const size_t *key, size_t key_count, struct span keys,
                     dm8_visit_selected *visit, void *arg, struct error *err)
{
    struct dm8_key_query s = { selection, key, key_count, input_over(keys), visit, arg, false };
    while (s.keys.left > 0 && !s.enough) {
        if (!select_some(server, &s, err))
            return false;
    }
    return true;
}

struct dm8_key_sample {
    size_t key_count;
    struct buf key;
};

static bool take_sample(void *sample, const struct entry_value *row, struct span resume_key)
{
    (void)resume_key;
    struct dm8_key_sample *s = sample;
    for (size_t i = 0; i < s->key_count; i++)
        counted_part_add(&s->key, row[i].text);
    return false;
}

enum dm8_key_test dm8_test_key(struct dm8_session *server, const struct dm8_table *keys,
                               const size_t *key)
{
    struct dm8_key_sample first = { .key_count = keys->def.column_count }, next = first;
    struct dm8_selection any = { .table = keys, .limit = 1 }, all = { .table = keys };
    struct error ignored;
    bool good = dm8_select(server, &any, take_sample, &first, &ignored) && first.key.size > 0;
    bool found = false;
    for (int misses = 0; good && !found && misses < MOST_MISSES; misses++) {
        next.key.size = 0;
        good = dm8_select_keys(server, &all, key, keys->def.column_count, buf_span(&first.key),
                               take_sample, &next, &ignored);
        found = next.key.size > 0;
        if (good && !found)
            good = dm8_select(server, &any, take_sample, &next, &ignored) &&
                   span_equal(buf_span(&first.key), buf_span(&next.key));
    }
    buf_free(&first.key);
    buf_free(&next.key);
    return found ? DM8_KEY_WORKS : good ? DM8_KEY_FAILS : DM8_KEY_UNTESTED;
}
