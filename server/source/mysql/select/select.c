/* A chunk is normally one SELECT ... ORDER BY key LIMIT n. There are two exceptions.
 *
 * If the key is not an ordered primary key, the server would have to sort whole rows, which fails
 * for large ones. With a --where condition that few rows meet, it might read the whole table to
 * reach the limit. In both cases a query of the key alone first finds the chunk's last key, the
 * bound.
 *
 * The SELECT is run again, as another pass, if it has met new ambiguous JSON paths (see
 * select_json.h), or if unordered rows did not all fit into the chunk. */
#include "source/mysql/select/select.h"

#include <stdlib.h>

#include "base/input.h"
#include "config/oversize.h"
#include "protocol/alloc.h"
#include "source/mysql/select/key_sql.h"
#include "source/mysql/select/select_value.h"

enum {
    MAX_DISCARDED_BYTES = 8 << 20,
    /* The server looks up each ambiguous JSON path in each row. With more than this many, a read
     * ends early, and the next starts without them. */
    MAX_PATHS = 200,
    MAX_PASSES = 8,
};

/* The state of one SELECT. A row has a cell for each column, and then a cell of types for each JSON
 * column. */
struct select_pass {
    struct mysql_select *select;
    struct mysql_select_plan *plan;
    struct entry_value *values;
    struct buf sql, bound, text;
    struct mysql_key_sql key_sql;
    size_t cell_count;
    uint64_t limit;
    /* The rows up to bound come in any order, so the chunk needs all of them or none. */
    bool unordered;

    uint64_t row_count;
    size_t discarded_bytes;
    bool probing;         /* the rows are not kept: they only show which paths are ambiguous */
    bool accepts_guesses; /* no pass follows, so a new ambiguous path does not start probing */
    bool full;            /* further rows are discarded */
};

static bool has_ambiguous_paths(const struct select_pass *p, const struct mysql_select_column *c)
{
    return c->codec.kind == MYSQL_CODEC_JSON && !p->select->format->sql;
}

static size_t count_paths(const struct mysql_select_plan *plan)
{
    size_t count = 0;
    for (size_t i = 0; i < plan->column_count; i++)
        count += plan->columns[i].ambiguous_paths.indexes.count;
    return count;
}

/* Appends FROM and WHERE for the requested rows. up_to is a further bound on them, or is empty. */
static bool add_from_where(struct select_pass *p, struct span up_to, struct error *err)
{
    const struct table_reader_request *r = p->select->request;
    buf_printf(&p->sql, " FROM %s%s WHERE TRUE", buf_text(&p->plan->name),
               p->plan->key.primary ? " FORCE INDEX (PRIMARY)" : "");
    if (r->key_count > 0) {
        buf_add_text(&p->sql, " AND ");
        return mysql_key_sql_add_keys(&p->key_sql, r->keys, err);
    }
    if (up_to.size == 0 && p->limit > 0)
        up_to = buf_span(&p->plan->last_key);
    return keyset_add_range(&p->key_sql.keyset, " AND ", r->after, up_to, err);
}

static bool on_key_row(void *key, const struct span *cells, size_t count, struct error *err)
{
    (void)err;
    for (size_t i = 0; i < count; i++)
        buf_add_counted(key, 4, cells[i]);
    return true;
}

/* Sets key to the key of the nth unread row, counted from the first of those rows, or with from_end
 * from the last. key is empty if there are fewer rows. */
static bool find_nth_key(struct select_pass *p, uint64_t n, bool from_end, struct span up_to,
                         struct buf *key, struct error *err)
{
    p->sql.size = key->size = 0;
    for (size_t i = 0; i < p->plan->key.count; i++) {
        buf_add_text(&p->sql, i == 0 ? "SELECT " : ",");
        mysql_select_value_add_sql(&p->sql, p->plan->key_parts[i]);
    }
    if (!add_from_where(p, up_to, err))
        return false;
    keyset_add_order(&p->key_sql.keyset, from_end);
    keyset_add_nth(&p->key_sql.keyset, n);
    return mysql_session_query(p->select->session, buf_text(&p->sql), on_key_row, key, err);
}

/* Sets p->bound to the key of the last row of the chunk, or empties it if the table ends sooner. */
static bool find_bound(struct select_pass *p, struct error *err)
{
    return find_nth_key(p, p->limit, false, span_of(""), &p->bound, err);
}

static bool find_highest_key(void *select_pass, struct span up_to, struct buf *key,
                             struct error *err)
{
    return find_nth_key(select_pass, 1, true, up_to, key, err);
}

/* Updates plan->last_key. Only the ORDER BY of an ordered key is sure to tell any two keys apart,
 * so another key gets no last_key. */
static bool find_last_key(struct select_pass *p, struct error *err)
{
    struct mysql_select_plan *plan = p->plan;
    if (!plan->key.ordered)
        return true;
    return keyset_update_end(&plan->last_key, p->select->request->after, find_highest_key, p, err);
}

static bool write_select(struct select_pass *p, struct error *err)
{
    struct mysql_select_plan *plan = p->plan;
    p->sql.size = 0;
    p->cell_count = plan->column_count;
    buf_add_text(&p->sql, plan->column_count > 0 ? "SELECT " : "SELECT NULL");
    for (size_t i = 0; i < plan->column_count; i++) {
        buf_add_text(&p->sql, i > 0 ? "," : "");
        mysql_select_value_add_sql(&p->sql, &plan->columns[i]);
    }
    for (struct mysql_select_column *c = plan->columns; c < plan->columns + plan->column_count;
         c++) {
        if (has_ambiguous_paths(p, c)) {
            buf_add_byte(&p->sql, ',');
            mysql_ambiguous_paths_add_sql(&c->ambiguous_paths, buf_span(&c->name), &p->sql);
            p->cell_count++;
        }
    }
    if (!add_from_where(p, buf_span(&p->bound), err))
        return false;
    if (p->select->where)
        buf_printf(&p->sql, " AND (%s)", p->select->where);
    if (p->limit > 0 && !p->unordered) {
        keyset_add_order(&p->key_sql.keyset, false);
        keyset_add_limit(&p->key_sql.keyset, p->limit);
    }
    return true;
}

static void reformat_document(struct select_pass *p, struct mysql_select_column *c,
                              struct span types, struct entry_value *value)
{
    p->text.size = 0;
    if (!mysql_select_json_format(&p->text, value->text, types, &c->ambiguous_paths,
                                  p->select->format->server))
        p->probing |= !p->accepts_guesses;
    struct buf formatted = p->text;
    p->text = c->scratch;
    c->scratch = formatted;
    value->text = buf_span(&c->scratch);
}

static bool decode_row(struct select_pass *p, const struct span *cells, struct error *err)
{
    struct mysql_select_plan *plan = p->plan;
    const struct span *types = cells + plan->column_count;
    for (size_t i = 0; i < plan->column_count; i++) {
        struct mysql_select_column *c = &plan->columns[i];
        struct entry_value *value = &p->values[i];
        if (!cells[i].data)
            value->state = VALUE_NULL;
        else if (!mysql_select_value_decode(c, cells[i], p->select->format, value, err))
            return error_prefix(err, "column `%s`", c->column->name);
        else if (has_ambiguous_paths(p, c))
            reformat_document(p, c, *types, value);
        types += has_ambiguous_paths(p, c);
    }
    return true;
}

/* Returns true to go on receiving rows. Cuts the connection instead, and returns false, if the rest
 * of the result may be large and no pass needs the connection. */
static bool discard_row(struct select_pass *p, const struct span *cells, size_t count)
{
    for (size_t i = 0; i < count; i++)
        p->discarded_bytes += cells[i].size;
    if (!p->select->request->whole &&
        (p->probing || p->unordered || p->discarded_bytes < MAX_DISCARDED_BYTES))
        return true;
    mysql_session_abort(p->select->session);
    p->select->aborted = true;
    return false;
}

static bool check_row_size(const struct select_pass *p, const struct span *cells, struct error *err)
{
    const struct instance_settings *settings = mysql_session_params(p->select->session)->settings;
    uint64_t size = 0;
    for (size_t i = 0; i < p->plan->column_count; i++)
        size += cells[i].size;
    if (oversize_allows(settings, size, false))
        return true;
    oversize_refuse(settings, "a row", size, false, err);
    return error_hint(err, "Raise canald.limit.event.bytes and run canalctl reload, or leave the "
                           "row out with --where. Then run canalctl snapshot again.");
}

static bool on_row(void *arg, const struct span *cells, size_t count, struct error *err)
{
    struct select_pass *p = arg;
    struct mysql_select *select = p->select;
    if (count < p->cell_count)
        return error_retry(err, "the source gave too few columns");
    if (p->full)
        return discard_row(p, cells, count);
    if (!check_row_size(p, cells, err) || !decode_row(p, cells, err))
        return false;
    if (p->probing) {
        p->row_count++;
        p->full = p->limit > 0 && count_paths(p->plan) > MAX_PATHS;
        return true;
    }
    p->full = !chunk_add(select->chunk, p->plan->layout, p->values);
    if (p->full)
        return discard_row(p, cells, count);
    p->row_count++;
    select->result->next.size = 0;
    for (size_t i = 0; i < p->plan->key.count; i++)
        buf_add_counted(&select->result->next, 4, cells[p->plan->key_parts[i] - p->plan->columns]);
    return true;
}

static bool run_pass(struct select_pass *p, struct error *err)
{
    p->row_count = 0;
    p->full = false;
    if (!write_select(p, err))
        return false;
    return mysql_session_query(p->select->session, buf_text(&p->sql), on_row, p, err) ||
           p->select->aborted;
}

/* The rows of a whole read cannot be taken out of the chunk again, so a probing pass first collects
 * the ambiguous paths. */
static bool select_whole_table(struct select_pass *p, struct error *err)
{
    for (size_t i = 0; i < p->plan->column_count; i++)
        p->probing |= has_ambiguous_paths(p, &p->plan->columns[i]);
    if (p->probing && !run_pass(p, err))
        return false;
    p->probing = false;
    p->accepts_guesses = true;
    return run_pass(p, err);
}

/* After a pass that became full: sets p->limit to a number of rows that is likely to fit. */
static void lower_limit(struct select_pass *p)
{
    if (p->unordered)
        p->limit = MIN(p->row_count, p->limit) / 2;
    else
        p->limit = p->row_count;
    if (p->limit == 0)
        p->limit = 1;
}

static bool select_chunk(struct select_pass *p, struct error *err)
{
    struct mysql_select_plan *plan = p->plan;
    bool too_many_paths = count_paths(plan) > MAX_PATHS;
    for (size_t i = 0; too_many_paths && i < plan->column_count; i++)
        mysql_ambiguous_paths_clear(&plan->columns[i].ambiguous_paths);
    for (int passes = 0; passes < MAX_PASSES;) {
        size_t known = count_paths(plan);
        p->probing = false;
        if (p->unordered && !find_bound(p, err))
            return false;
        if (!run_pass(p, err))
            return false;
        if (!p->probing && !(p->unordered && p->full))
            return true;
        if (p->probing || p->limit == 1) /* a pass that only lowers the limit does not count */
            passes++;
        if (p->probing)
            p->accepts_guesses = count_paths(plan) == known; /* no room for more paths */
        if (p->full)
            lower_limit(p);
        chunk_clear(p->select->chunk);
    }
    return error_retry(err, "the table's rows keep changing while they are read");
}

static bool run_passes(struct select_pass *p, struct error *err)
{
    if (p->limit > 0 && !find_last_key(p, err))
        return false;
    if (p->limit > 0 && !p->unordered && p->select->where && !find_bound(p, err))
        return false;
    return p->select->request->whole ? select_whole_table(p, err) : select_chunk(p, err);
}

static void set_result(const struct select_pass *p)
{
    struct table_reader_result *result = p->select->result;
    bool cut_short = p->full || (p->limit > 0 && !p->unordered && p->row_count == p->limit);
    result->finished = !cut_short && p->bound.size == 0;
    if (cut_short || result->finished)
        return;
    result->examined = p->limit;
    result->next.size = 0;
    buf_add_span(&result->next, buf_span(&p->bound));
}

bool mysql_select_rows(struct mysql_select *select, struct error *err)
{
    struct mysql_select_plan *plan = select->plan;
    struct select_pass p = { .select = select,
                             .plan = plan,
                             .values = xcalloc(plan->column_count + 1, sizeof *p.values),
                             .limit =
                                 select->request->key_count == 0 ? select->request->limit : 0 };
    for (size_t i = 0; i < plan->column_count; i++)
        p.values[i].updated = true;
    mysql_key_sql_init(&p.key_sql, plan, select->format, &p.sql);
    /* Only the primary key gives whole rows in order without a sort. */
    p.unordered = p.limit > 0 && !(plan->key.primary && plan->key.ordered);
    bool good = run_passes(&p, err);
    if (good)
        set_result(&p);
    for (size_t i = 0; i < plan->column_count; i++)
        buf_clear(&plan->columns[i].scratch);
    keyset_clear(&p.key_sql.keyset);
    buf_free(&p.sql);
    buf_free(&p.bound);
    buf_free(&p.text);
    free(p.values);
    return good;
}
