#include "source/dm8/select/select_plan.h"

#include <stdlib.h>

#include "base/number.h"
#include "protocol/alloc.h"
#include "source/dm8/ddl/column_filter.h"
#include "source/dm8/row/table_cache.h"
#include "source/dm8/select/select_keys.h"
#include "source/dm8/select/select_value.h"
#include "source/dm8/settings.h"

struct dm8_select_plan {
    struct dm8_table *table;
    struct dm8_table_plan table_plan;
    char *where;
    size_t lob_limit;
    bool requires_lobs; /* a LOB over lob_limit is an error, instead of being left out */

    struct db_key key;
    size_t *order;               /* the indexes of the key's columns in the table */
    struct dm8_table *key_table; /* a table of the key's columns alone, in that order */
    struct entry_column *key_columns;
    struct buf order_text, unlogged; /* see table_reader_info.order and .unlogged */
    struct buf last_key;             /* see keyset_update_end */
};

/* Sets *limit to the size of the largest LOB that the stream delivers. The redo archive has the
 * LOBs that fit into their row, and canald.dm8.read.lobs adds the others. */
static bool find_lob_limit(struct dm8_session *s, size_t *limit, struct error *err)
{
    struct dm8_scalar value;
    uint64_t in_row;
    if (!dm8_session_parameter(s, "LOB_MAX_INROW_LEN", &value, err))
        return false;
    *limit = number_parse(span_of(value.text), &in_row) ? in_row : DM8_DEFAULT_IN_ROW_BYTES;
    if (dm8_settings_of(s->settings)->read_lobs && (size_t)s->settings->max_inflated_bytes > *limit)
        *limit = (size_t)s->settings->max_inflated_bytes;
    return true;
}

static bool is_delivered(void *arg, const struct column *c)
{
    const struct dm8_select_plan *plan = arg;
    return !plan->table_plan.hidden || !plan->table_plan.hidden[c - plan->table->def.columns];
}

static bool choose_key(struct dm8_select_plan *plan, struct dm8_session *s, struct error *err)
{
    struct db_key_needs needs = { .accepts = is_delivered, .arg = plan };
    if (!dm8_choose_key(s, plan->table, &needs, &plan->key, err))
        return false;
    plan->order = xcalloc(plan->key.count + 1, sizeof *plan->order);
    for (size_t i = 0; i < plan->key.count; i++)
        plan->order[i] = (size_t)(plan->key.parts[i].column - plan->table->def.columns);
    return true;
}

static void fill_info(struct dm8_select_plan *plan, struct table_reader_info *info)
{
    const struct dm8_table *t = plan->table;
    const bool *hidden = plan->table_plan.hidden;
    plan->key_table = dm8_table_new(t->id, t->def.schema, t->def.name);
    plan->key_columns = xcalloc(plan->key.count + 1, sizeof *plan->key_columns);
    buf_add_number(&plan->order_text, t->id);
    for (size_t i = 0; i < plan->key.count; i++) {
        const struct column *c = &t->def.columns[plan->order[i]];
        dm8_table_add_column(plan->key_table, c->name, c->type.text);
        plan->key_columns[i] = dm8_entry_column(t, plan->order[i]);
        dm8_add_name(&plan->order_text, c->name);
        buf_add_text(&plan->order_text, c->type.text);
    }
    *info = (struct table_reader_info){ .key = plan->key,
                                        .key_columns = plan->key_columns,
                                        .order = buf_span(&plan->order_text),
                                        .table_id = t->id & INT64_MAX };
    for (size_t i = 0; i < t->def.column_count; i++) {
        bool delivered = !hidden || !hidden[i];
        bool unlogged =
            delivered && (dm8_is_lob(&t->def.columns[i]) || dm8_is_virtual(&t->def.columns[i]));
        info->column_count += delivered;
        buf_add_byte(&plan->unlogged, unlogged);
        if (unlogged)
            info->unlogged.size = i + 1;
    }
    info->unlogged.data = plan->unlogged.data;
}

struct dm8_select_plan *dm8_select_plan_new(struct dm8_session *s, struct dm8_table *t,
                                            struct history *history, const char *where,
                                            struct table_reader_info *info, struct error *err)
{
    struct dm8_select_plan *plan = xmalloc(sizeof *plan);
    *plan = (struct dm8_select_plan){ .table = t,
                                      .table_plan = { .table = t },
                                      .where = xstrdup(where),
                                      .requires_lobs = dm8_settings_of(s->settings)->read_lobs };
    dm8_table_plan_set_layout(&plan->table_plan, history);
    if (!dm8_column_filter_validate(history, t, err) || !find_lob_limit(s, &plan->lob_limit, err) ||
        !choose_key(plan, s, err)) {
        dm8_select_plan_free(plan);
        return NULL;
    }
    fill_info(plan, info);
    return plan;
}

void dm8_select_plan_free(struct dm8_select_plan *plan)
{
    if (!plan)
        return;
    entry_layout_free(plan->table_plan.layout);
    free(plan->table_plan.hidden);
    dm8_table_free(plan->table);
    dm8_table_free(plan->key_table);
    buf_free(&plan->order_text);
    buf_free(&plan->unlogged);
    buf_free(&plan->last_key);
    free(plan->where);
    free(plan->order);
    db_key_clear(&plan->key);
    free(plan->key_columns);
    free(plan);
}

const struct dm8_table *dm8_select_plan_table(const struct dm8_select_plan *plan)
{
    return plan->table;
}

struct dm8_chunk_fill {
    struct dm8_select_plan *plan;
    struct chunk *chunk; /* or NULL, to count the rows and keep the last resume key */
    struct buf *resume_key;
    uint64_t count;
    bool refused;         /* a row was not added, which ended the SELECT */
    const char *too_long; /* the name of a column whose value exceeds lob_limit */
};

static bool on_row(void *arg, const struct entry_value *row, struct span resume_key)
{
    struct dm8_chunk_fill *f = arg;
    struct dm8_select_plan *plan = f->plan;
    for (size_t i = 0; f->chunk && plan->requires_lobs && i < plan->table->def.column_count; i++) {
        if (row[i].state == VALUE_ABSENT &&
            !(plan->table_plan.hidden && plan->table_plan.hidden[i]))
            f->too_long = plan->table->def.columns[i].name;
    }
    f->refused = f->too_long || (f->chunk && !chunk_add(f->chunk, plan->table_plan.layout, row));
    if (f->refused)
        return false;
    f->count++;
    f->resume_key->size = 0;
    buf_add_span(f->resume_key, resume_key);
    return true;
}

static struct dm8_selection selection_of(const struct dm8_select_plan *plan, uint64_t as_of)
{
    return (struct dm8_selection){ .table = plan->table,
                                   .where = plan->where,
                                   .as_of = as_of,
                                   .lob_limit = plan->lob_limit,
                                   .skipped = plan->table_plan.hidden };
}

/* Reads only the keys of the rows that q would read without q.where. */
static bool read_keys(struct dm8_session *s, struct dm8_selection q, struct dm8_chunk_fill *f,
                      struct error *err)
{
    size_t *order = xcalloc(q.order_count, sizeof *order);
    for (size_t i = 0; i < q.order_count; i++)
        order[i] = i;
    q.table = f->plan->key_table;
    q.order = order;
    q.where = NULL;
    q.skipped = NULL;
    bool good = dm8_select(s, &q, on_row, f, err);
    free(order);
    return good;
}

struct dm8_highest_key_search {
    struct dm8_select_plan *plan;
    struct dm8_session *session;
    struct dm8_selection remaining; /* the rows that have not been read yet */
};

static bool find_highest_key(void *search, struct span up_to, struct buf *key, struct error *err)
{
    const struct dm8_highest_key_search *s = search;
    struct dm8_selection q = s->remaining;
    q.up_to = up_to;
    q.descending = true;
    q.limit = 1;
    return read_keys(s->session, q, &(struct dm8_chunk_fill){ .plan = s->plan, .resume_key = key },
                     err);
}

/* With a condition that few rows meet, a limit alone could have the server read the whole table for
 * one chunk. So the chunk's last key is found first, without the condition. */
static bool read_range(struct dm8_session *s, struct dm8_selection q, struct dm8_chunk_fill *f,
                       struct table_reader_result *result, struct error *err)
{
    struct dm8_highest_key_search search = { f->plan, s, q };
    if (!keyset_update_end(&f->plan->last_key, q.after, find_highest_key, &search, err))
        return false;
    q.up_to = buf_span(&f->plan->last_key);
    struct buf end = { 0 };
    struct dm8_chunk_fill keys_read = { .plan = f->plan, .resume_key = &end };
    bool good = !q.where || read_keys(s, q, &keys_read, err);
    bool has_more = keys_read.count == q.limit;
    if (has_more)
        q.up_to = buf_span(&end);
    good = good && dm8_select(s, &q, on_row, f, err);
    bool exhausted = !f->refused && f->count < q.limit;
    result->finished = exhausted && !has_more;
    if (exhausted && !result->finished) {
        result->examined = keys_read.count;
        f->resume_key->size = 0;
        buf_add_span(f->resume_key, q.up_to);
    }
    buf_free(&end);
    return good;
}

bool dm8_select_plan_read(struct dm8_select_plan *plan, struct dm8_session *s, uint64_t as_of,
                          const struct table_reader_request *request, struct chunk *chunk,
                          struct table_reader_result *result, struct error *err)
{
    struct dm8_selection q = selection_of(plan, as_of);
    struct dm8_chunk_fill f = { .plan = plan, .chunk = chunk, .resume_key = &result->next };
    result->next.size = result->examined = 0;
    bool good;
    if (request->whole || request->key_count > 0) {
        good = request->whole ? dm8_select(s, &q, on_row, &f, err)
                              : dm8_select_keys(s, &q, plan->order, plan->key.count, request->keys,
                                                on_row, &f, err);
        result->finished = !f.refused;
    } else {
        q.order = plan->order;
        q.order_count = plan->key.count;
        q.after = request->after;
        q.limit = request->limit;
        buf_add_span(&result->next, request->after);
        good = read_range(s, q, &f, result, err);
    }
    return good && (!f.too_long || dm8_refuse_long_value(s->settings, f.too_long, err));
}

bool dm8_select_plan_parse_key(const struct dm8_select_plan *plan, size_t column, struct span given,
                               struct buf *text, struct error *err)
{
    const struct column *c = &plan->key_table->def.columns[column];
    return dm8_select_value_add_printed(text, c, given) ||
           error_set(err, "a value given for %s is not of the type %s", c->name, c->type.text);
}
