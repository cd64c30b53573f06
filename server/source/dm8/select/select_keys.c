#include "source/dm8/select/select_keys.h"

#include <stdlib.h>

#include "base/input.h"
#include "protocol/alloc.h"
#include "source/dm8/select/select_value.h"

enum {
    KEYS_PER_QUERY = 100,
    MAX_MISSES = 3, /* of one row, which may be deleted and inserted again meanwhile */
};

struct dm8_key_query {
    const struct dm8_selection *selection;
    const size_t *key;
    size_t key_count;
    struct input keys;
    dm8_visit_selected *visit;
    void *arg;
    bool stopped;

    /* Of the current SELECT. */
    struct buf where, *values;
    size_t value_count;
};

static const struct column *column_of(const struct dm8_key_query *s, size_t parameter)
{
    return &s->selection->table->def.columns[s->key[parameter % s->key_count]];
}

static void add_key_value(void *query, size_t part, struct span text)
{
    struct dm8_key_query *s = query;
    buf_add_byte(&s->where, '?');
    dm8_select_value_add_delivered_parameter(&s->values[s->value_count++], column_of(s, part),
                                             text);
}

/* Takes up to KEYS_PER_QUERY keys off s->keys, and sets s->where and s->values for them. */
static bool write_condition(struct dm8_key_query *s, struct error *err)
{
    struct keyset k = {
        .dialect = DIALECT_DM8, .sql = &s->where, .add_value = add_key_value, .arg = s
    };
    dm8_keyset_add_parts(&k, s->selection->table, s->key, s->key_count);
    bool good = keyset_add_keys(&k, &s->keys, KEYS_PER_QUERY, err);
    keyset_clear(&k);
    if (s->selection->where)
        buf_printf(&s->where, " AND (%s)", s->selection->where);
    return good;
}

static bool on_row(void *query, const struct entry_value *row, struct span resume_key)
{
    struct dm8_key_query *s = query;
    s->stopped = !s->visit(s->arg, row, resume_key);
    return !s->stopped;
}

static bool select_next_keys(struct dm8_session *session, struct dm8_key_query *s,
                             struct error *err)
{
    struct dm8_selection q = *s->selection;
    s->values = xcalloc(KEYS_PER_QUERY * s->key_count, sizeof *s->values);
    bool good = write_condition(s, err);
    struct odbc_param *parameters = xcalloc(s->value_count + 1, sizeof *parameters);
    for (size_t i = 0; i < s->value_count; i++)
        parameters[i] = dm8_parameter_for(column_of(s, i), buf_span(&s->values[i]));
    q.where = buf_text(&s->where);
    q.parameters = parameters;
    q.parameter_count = s->value_count;
    good = good && dm8_select(session, &q, on_row, s, err);
    while (s->value_count > 0)
        buf_free(&s->values[--s->value_count]);
    free(s->values);
    free(parameters);
    buf_free(&s->where);
    return good;
}

bool dm8_select_keys(struct dm8_session *session, const struct dm8_selection *selection,
                     const size_t *key, size_t key_count, struct span keys,
                     dm8_visit_selected *visit, void *arg, struct error *err)
{
    struct dm8_key_query s = { .selection = selection,
                               .key = key,
                               .key_count = key_count,
                               .keys = input_over(keys),
                               .visit = visit,
                               .arg = arg };
    while (s.keys.left > 0 && !s.stopped) {
        if (!select_next_keys(session, &s, err))
            return false;
    }
    return true;
}

struct dm8_key_sample {
    size_t key_count;
    struct buf key;
};

static bool on_sample_row(void *sample, const struct entry_value *row, struct span resume_key)
{
    (void)resume_key;
    struct dm8_key_sample *s = sample;
    for (size_t i = 0; i < s->key_count; i++)
        buf_add_counted(&s->key, 4, row[i].text);
    return false;
}

enum dm8_key_test dm8_test_key(struct dm8_session *session, const struct dm8_table *key_table,
                               const size_t *key)
{
    struct dm8_key_sample first = { .key_count = key_table->def.column_count }, next = first;
    struct dm8_selection any = { .table = key_table, .limit = 1 }, all = { .table = key_table };
    struct error ignored;
    bool good = dm8_select(session, &any, on_sample_row, &first, &ignored) && first.key.size > 0;
    bool found = false;
    for (int misses = 0; good && !found && misses < MAX_MISSES; misses++) {
        next.key.size = 0;
        good = dm8_select_keys(session, &all, key, key_table->def.column_count,
                               buf_span(&first.key), on_sample_row, &next, &ignored);
        found = next.key.size > 0;
        if (good && !found)
            good = dm8_select(session, &any, on_sample_row, &next, &ignored) &&
                   span_equal(buf_span(&first.key), buf_span(&next.key));
    }
    buf_free(&first.key);
    buf_free(&next.key);
    return found ? DM8_KEY_WORKS : good ? DM8_KEY_FAILS : DM8_KEY_UNTESTED;
}
