#include "source/dm8/select/select_plan.h"

#include <stdlib.h>

#include "base/number.h"
#include "protocol/alloc.h"
#include "source/dm8/ddl/column_filter.h"
#include "source/dm8/row/table_cache.h"
#include "source/dm8/select/select_keys.h"
#include "source/dm8/select/select_value.h"
#include "source/dm8/settings.h"

enum {
    USUAL_IN_ROW_BYTES = 900,
};

struct dm8_select_plan {
    struct dm8_table *table;
    struct dm8_table_plan plan;
    char *where;
    size_t lob_limit;
    bool whole_lobs; /* a longer LOB is an error, and not left out */

    struct db_key key;
    size_t *order;          /* the indexes of the key's columns in the table */
    struct dm8_table *keys; /* a table of those alone, in that order */
    struct entry_column *key_columns;
    struct buf order_text, unlogged;
    struct buf last_key; /* see keyset_update_end */
};

/* The redo holds the LOBs that fit their row, and canald.dm8.read.lobs adds the others. */
static bool find_lob_limit(struct dm8_session *s, size_t *limit, struct error *err)
{
    struct dm8_scalar word;
    uint64_t in_row;
    if (!dm8_session_parameter(s, "LOB_MAX_INROW_LEN", &word, err))
        return false;
    *limit = number_parse(span_of(word.text), &in_row) ? in_row : USUAL_IN_ROW_BYTES;
    if (dm8_settings_of(s->settings)->read_lobs && (size_t)s->settings->max_inflated_bytes > *limit)
        *limit = (size_t)s->settings->max_inflated_bytes;
    return true;
}

static bool is_delivered(void *plan, const struct column *c)
{
    const struct dm8_select_plan *u = plan;
    return !u->plan.hidden || !u->plan.hidden[c - u->table->def.columns];
}

static bool choose_key(struct dm8_select_plan *u, struct dm8_session *s, struct error *err)
{
    struct db_key_needs needs = { .accepts = is_delivered, .arg = u };
    if (!dm8_choose_key(s, u->table, &needs, &u->key, err))
        return false;
    u->order = xcalloc(u->key.count + 1, sizeof *u->order);
    for (size_t i = 0; i < u->key.count; i++)
        u->order[i] = (size_t)(u->key.parts[i].column - u->table->def.columns);
    return true;
}

static void describe(struct dm8_select_plan *u, struct table_reader_info *info)
{
    const struct dm8_table *t = u->table;
    const bool *hidden = u->plan.hidden;
    u->keys = dm8_table_new(t->id, t->def.schema, t->def.name);
    u->key_columns = xcalloc(u->key.count + 1, sizeof *u->key_columns);
    buf_add_number(&u->order_text, t->id);
    for (size_t i = 0; i < u->key.count; i++) {
        const struct column *c = &t->def.columns[u->order[i]];
        dm8_table_add_column(u->keys, c->name, c->type.text);
        u->key_columns[i] = dm8_entry_column(t, u->order[i]);
        dm8_add_name(&u->order_text, c->name);
        buf_add_text(&u->order_text, c->type.text);
    }
    *info = (struct table_reader_info){ .key = u->key,
                                        .key_columns = u->key_columns,
                                        .order = buf_span(&u->order_text),
                                        .table_id = t->id & INT64_MAX };
    for (size_t i = 0; i < t->def.column_count; i++) {
        bool delivered = !hidden || !hidden[i];
        bool unlogged =
            delivered && (dm8_is_lob(&t->def.columns[i]) || dm8_is_virtual(&t->def.columns[i]));
        info->column_count += delivered;
        buf_add_byte(&u->unlogged, unlogged);
        if (unlogged)
            info->unlogged.size = i + 1;
    }
    info->unlogged.data = u->unlogged.data;
}

struct dm8_select_plan *dm8_select_plan_new(struct dm8_session *s, struct dm8_table *t,
                                            struct history *history, const char *where,
                                            struct table_reader_info *info, struct error *err)
{
    struct dm8_select_plan *u = xmalloc(sizeof *u);
    *u = (struct dm8_select_plan){ .table = t,
                                   .plan = { .table = t },
                                   .where = xstrdup(where),
                                   .whole_lobs = dm8_settings_of(s->settings)->read_lobs };
    dm8_table_plan_set_layout(&u->plan, history);
    if (!dm8_column_filter_validate(history, t, err) || !find_lob_limit(s, &u->lob_limit, err) ||
        !choose_key(u, s, err)) {
        dm8_select_plan_free(u);
        return NULL;
    }
    describe(u, info);
    return u;
}

void dm8_select_plan_free(struct dm8_select_plan *u)
{
    if (!u)
        return;
    entry_layout_free(u->plan.layout);
    free(u->plan.hidden);
    dm8_table_free(u->table);
    dm8_table_free(u->keys);
    buf_free(&u->order_text);
    buf_free(&u->unlogged);
    buf_free(&u->last_key);
    free(u->where);
    free(u->order);
    db_key_clear(&u->key);
    free(u->key_columns);
    free(u);
}

const struct dm8_table *dm8_select_plan_table(const struct dm8_select_plan *u)
{
    return u->table;
}

struct dm8_chunk_fill {
    struct dm8_select_plan *plan;
    struct chunk *chunk; /* or NULL, to count the rows and keep the last resume key */
    struct buf *resume_key;
    uint64_t count;
    bool refused;
    const char *too_long; /* a column */
};

static bool take_row(void *arg, const struct entry_value *row, struct span resume_key)
{
    struct dm8_chunk_fill *f = arg;
    struct dm8_select_plan *u = f->plan;
    for (size_t i = 0; f->chunk && u->whole_lobs && i < u->table->def.column_count; i++) {
        if (row[i].state == VALUE_ABSENT && !(u->plan.hidden && u->plan.hidden[i]))
            f->too_long = u->table->def.columns[i].name;
    }
    f->refused = f->too_long || (f->chunk && !chunk_add(f->chunk, u->plan.layout, row));
    if (f->refused)
        return false;
    f->count++;
    f->resume_key->size = 0;
    buf_add_span(f->resume_key, resume_key);
    return true;
}

static struct dm8_selection selection_of(const struct dm8_select_plan *u, uint64_t as_of)
{
    return (struct dm8_selection){ .table = u->table,
                                   .where = u->where,
                                   .as_of = as_of,
                                   .lob_limit = u->lob_limit,
                                   .skipped = u->plan.hidden };
}

/* Passes over the keys of the rows that q would read if it had no condition. */
static bool read_keys(struct dm8_session *s, struct dm8_selection q, struct dm8_chunk_fill *f,
                      struct error *err)
{
    size_t *order = xcalloc(q.order_count, sizeof *order);
    for (size_t i = 0; i < q.order_count; i++)
        order[i] = i;
    q.table = f->plan->keys;
    q.order = order;
    q.where = NULL;
    q.skipped = NULL;
    bool good = dm8_select(s, &q, take_row, f, err);
    free(order);
    return good;
}

struct dm8_highest_key_search {
    struct dm8_select_plan *plan;
    struct dm8_session *session;
    struct dm8_selection unread;
};

static bool find_highest_key(void *search, struct span up_to, struct buf *key, struct error *err)
{
    const struct dm8_highest_key_search *s = search;
    struct dm8_selection q = s->unread;
    q.through = up_to;
    q.descending = true;
    q.limit = 1;
    return read_keys(s->session, q, &(struct dm8_chunk_fill){ .plan = s->plan, .resume_key = key },
                     err);
}

/* A condition that few rows meet must not turn one chunk into a scan of the whole table. So the
 * chunk's end is found first, without it. */
static bool read_range(struct dm8_session *s, struct dm8_selection q, struct dm8_chunk_fill *f,
                       struct table_reader_result *result, struct error *err)
{
    struct dm8_highest_key_search search = { f->plan, s, q };
    if (!keyset_update_end(&f->plan->last_key, q.after, find_highest_key, &search, err))
        return false;
    q.through = buf_span(&f->plan->last_key);
    struct buf end = { 0 };
    struct dm8_chunk_fill keys_read = { .plan = f->plan, .resume_key = &end };
    bool good = !q.where || read_keys(s, q, &keys_read, err);
    bool goes_on = keys_read.count == q.limit;
    if (goes_on)
        q.through = buf_span(&end);
    good = good && dm8_select(s, &q, take_row, f, err);
    bool drained = !f->refused && f->count < q.limit;
    result->finished = drained && !goes_on;
    if (drained && !result->finished) {
        result->examined = keys_read.count;
        f->resume_key->size = 0;
        buf_add_span(f->resume_key, q.through);
    }
    buf_free(&end);
    return good;
}

bool dm8_select_plan_read(struct dm8_select_plan *u, struct dm8_session *s, uint64_t as_of,
                          const struct table_reader_request *request, struct chunk *chunk,
                          struct table_reader_result *result, struct error *err)
{
    struct dm8_selection q = selection_of(u, as_of);
    struct dm8_chunk_fill f = { .plan = u, .chunk = chunk, .resume_key = &result->next };
    result->next.size = result->examined = 0;
    bool good;
    if (request->whole || request->key_count > 0) {
        good = request->whole ? dm8_select(s, &q, take_row, &f, err)
                              : dm8_select_keys(s, &q, u->order, u->key.count, request->keys,
                                                take_row, &f, err);
        result->finished = !f.refused;
    } else {
        q.order = u->order;
        q.order_count = u->key.count;
        q.after = request->after;
        q.limit = request->limit;
        buf_add_span(&result->next, request->after);
        good = read_range(s, q, &f, result, err);
    }
    return good && (!f.too_long || dm8_refuse_long_value(s->settings, f.too_long, err));
}

bool dm8_select_plan_parse_key(const struct dm8_select_plan *u, size_t column, struct span given,
                               struct buf *text, struct error *err)
{
    const struct column *c = &u->keys->def.columns[column];
    return dm8_select_value_add_printed(text, c, given) ||
           error_set(err, "a value given for %s is not of the type %s", c->name, c->type.text);
}
