#include "source/mysql/select/select.h"

#include <stdlib.h>

#include "base/input.h"
#include "config/oversize.h"
#include "protocol/alloc.h"
#include "source/mysql/select/key_sql.h"
#include "source/mysql/select/select_value.h"

enum {
    MOST_DISCARDED_BYTES = 8 << 20,
    /* The server looks up each ambiguous JSON path in each row. With more than this many, a read
     * ends early, and the next starts without them. */
    MOST_PATHS = 200,
    MOST_PASSES = 8,
};

/* One SELECT. Its cells are the columns', and then the types for each JSON column. */
struct select_pass {
    struct mysql_select *select;
    struct mysql_select_plan *plan;
    struct entry_value *values;
    struct buf sql, bound, text;
    struct mysql_key_sql key_sql;
    size_t cell_count;
    uint64_t limit;
    /* The rows up to the bound come in any order, so a part of them is of no use. The server would
     * otherwise have to sort whole rows, which fails for large ones. */
    bool unordered;

    uint64_t seen;
    size_t discarded;
    bool probing; /* its rows only show which paths are ambiguous */
    bool last;    /* guesses have to do */
    bool full;    /* it takes no more rows */
};

static bool has_ambiguous_paths(const struct select_pass *p, const struct mysql_select_column *c)
{
    return c->field.kind == MYSQL_CODEC_JSON && !p->select->format->sql;
}

static size_t count_paths(const struct mysql_select_plan *o)
{
    size_t count = 0;
    for (size_t i = 0; i < o->count; i++)
        count += o->columns[i].ambiguous_paths.numbers.count;
    return count;
}

/* Appends FROM and WHERE for the requested rows. up_to is a further bound on them, or is empty. */
static bool add_rows(struct select_pass *p, struct span up_to, struct error *err)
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

static bool take_key(void *key, const struct span *cells, size_t count, struct error *err)
{
    (void)err;
    for (size_t i = 0; i < count; i++)
        keyset_add_value(key, cells[i]);
    return true;
}

/* Sets key to that of the nth unread row, counted from the first of them or from the last. */
static bool find_nth_key(struct select_pass *p, uint64_t n, bool from_end, struct span up_to,
                         struct buf *key, struct error *err)
{
    p->sql.size = key->size = 0;
    for (size_t i = 0; i < p->plan->key.count; i++) {
        buf_add_text(&p->sql, i == 0 ? "SELECT " : ",");
        mysql_select_value_add_sql(&p->sql, p->plan->key_parts[i]);
    }
    if (!add_rows(p, up_to, err))
        return false;
    keyset_add_order(&p->key_sql.keyset, from_end);
    keyset_add_nth(&p->key_sql.keyset, n);
    return mysql_session_query(p->select->session, buf_text(&p->sql), take_key, key, err);
}

/* With a condition that few rows meet, a LIMIT alone could have the server read the whole table. */
static bool find_bound(struct select_pass *p, struct error *err)
{
    return find_nth_key(p, p->limit, false, span_of(""), &p->bound, err);
}

static bool find_highest_key(void *select_pass, struct span up_to, struct buf *key,
                             struct error *err)
{
    return find_nth_key(select_pass, 1, true, up_to, key, err);
}

/* Only the ORDER BY of an ordered key is sure to tell any two keys apart. */
static bool find_last_key(struct select_pass *p, struct error *err)
{
    struct mysql_select_plan *o = p->plan;
    return !o->key.ordered ||
           keyset_update_end(&o->last_key, p->select->request->after, find_highest_key, p, err);
}

static bool write_select(struct select_pass *p, struct error *err)
{
    struct mysql_select_plan *o = p->plan;
    p->sql.size = 0;
    p->cell_count = o->count;
    buf_add_text(&p->sql, o->count > 0 ? "SELECT " : "SELECT NULL");
    for (size_t i = 0; i < o->count; i++) {
        buf_add_text(&p->sql, i > 0 ? "," : "");
        mysql_select_value_add_sql(&p->sql, &o->columns[i]);
    }
    for (struct mysql_select_column *c = o->columns; c < o->columns + o->count; c++) {
        if (has_ambiguous_paths(p, c)) {
            buf_add_byte(&p->sql, ',');
            mysql_ambiguous_paths_add_sql(&c->ambiguous_paths, buf_span(&c->name), &p->sql);
            p->cell_count++;
        }
    }
    if (!add_rows(p, buf_span(&p->bound), err))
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
        p->probing |= !p->last;
    struct buf formatted = p->text;
    p->text = c->scratch;
    c->scratch = formatted;
    value->text = buf_span(&c->scratch);
}

static bool decode_row(struct select_pass *p, const struct span *cells, struct error *err)
{
    struct mysql_select_plan *o = p->plan;
    const struct span *types = cells + o->count;
    for (size_t i = 0; i < o->count; i++) {
        struct mysql_select_column *c = &o->columns[i];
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

static bool discard_row(struct select_pass *p, const struct span *cells, size_t count)
{
    for (size_t i = 0; i < count; i++)
        p->discarded += cells[i].size;
    if (!p->select->request->whole &&
        (p->probing || p->unordered || p->discarded < MOST_DISCARDED_BYTES))
        return true;
    mysql_session_abort(p->select->session);
    p->select->aborted = true;
    return false;
}

static bool within_limit(const struct select_pass *p, const struct span *cells, struct error *err)
{
    const struct instance_settings *settings = mysql_session_params(p->select->session)->settings;
    uint64_t size = 0;
    for (size_t i = 0; i < p->plan->count; i++)
        size += cells[i].size;
    if (oversize_allows(settings, size, false))
        return true;
    oversize_refuse(settings, "a row", size, false, err);
    return error_hint(err, "Raise canald.limit.event.bytes and run canalctl reload, or leave the "
                           "row out with --where. Then run canalctl snapshot again.");
}

static bool take_row(void *arg, const struct span *cells, size_t count, struct error *err)
{
    struct select_pass *p = arg;
    struct mysql_select *f = p->select;
    if (count < p->cell_count)
        return error_retry(err, "the source gave too few columns");
    if (p->full)
        return discard_row(p, cells, count);
    if (!within_limit(p, cells, err) || !decode_row(p, cells, err))
        return false;
    if (p->probing) {
        p->seen++;
        p->full = p->limit > 0 && count_paths(p->plan) > MOST_PATHS;
        return true;
    }
    p->full = !chunk_add(f->chunk, p->plan->layout, p->values);
    if (p->full)
        return discard_row(p, cells, count);
    p->seen++;
    f->result->next.size = 0;
    for (size_t i = 0; i < p->plan->key.count; i++)
        keyset_add_value(&f->result->next, cells[p->plan->key_parts[i] - p->plan->columns]);
    return true;
}

static bool run_pass(struct select_pass *p, struct error *err)
{
    p->seen = 0;
    p->full = false;
    if (!write_select(p, err))
        return false;
    return mysql_session_query(p->select->session, buf_text(&p->sql), take_row, p, err) ||
           p->select->aborted;
}

/* The rows of a whole read cannot be taken back, so its ambiguous paths are gathered first. */
static bool fetch_all(struct select_pass *p, struct error *err)
{
    for (size_t i = 0; i < p->plan->count; i++)
        p->probing |= has_ambiguous_paths(p, &p->plan->columns[i]);
    if (p->probing && !run_pass(p, err))
        return false;
    p->probing = false;
    p->last = true;
    return run_pass(p, err);
}

static bool fetch_some(struct select_pass *p, struct error *err)
{
    struct mysql_select_plan *o = p->plan;
    bool crowded = count_paths(o) > MOST_PATHS;
    for (size_t i = 0; crowded && i < o->count; i++)
        mysql_ambiguous_paths_clear(&o->columns[i].ambiguous_paths);
    for (int passes = 0; passes < MOST_PASSES;) {
        size_t known = count_paths(o);
        p->probing = false;
        if ((p->unordered && !find_bound(p, err)) || !run_pass(p, err))
            return false;
        if (!p->probing && !(p->unordered && p->full))
            return true;
        passes += p->probing || p->limit == 1;
        if (p->probing)
            p->last = count_paths(o) == known; /* there is no room for more */
        if (p->full)
            p->limit = p->unordered ? (p->seen < p->limit ? p->seen : p->limit) / 2 : p->seen;
        p->limit += p->full && p->limit == 0;
        chunk_clear(p->select->chunk);
    }
    return error_retry(err, "the table's rows keep changing while they are read");
}

static void set_result(const struct select_pass *p)
{
    struct table_reader_result *result = p->select->result;
    bool cut_short = p->full || (p->limit > 0 && !p->unordered && p->seen == p->limit);
    result->finished = !cut_short && p->bound.size == 0;
    if (cut_short || result->finished)
        return;
    result->examined = p->limit;
    result->next.size = 0;
    buf_add_span(&result->next, buf_span(&p->bound));
}

bool mysql_select_rows(struct mysql_select *f, struct error *err)
{
    struct mysql_select_plan *o = f->plan;
    struct select_pass p = { .select = f,
                             .plan = o,
                             .values = xcalloc(o->count + 1, sizeof *p.values),
                             .limit = f->request->key_count == 0 ? f->request->limit : 0 };
    for (size_t i = 0; i < o->count; i++)
        p.values[i].updated = true;
    mysql_key_sql_init(&p.key_sql, o, f->format, &p.sql);
    /* Only the primary key gives whole rows in order without a sort. */
    p.unordered = p.limit > 0 && !(o->key.primary && o->key.ordered);
    bool good = (p.limit == 0 || find_last_key(&p, err)) &&
                (p.limit == 0 || p.unordered || !f->where || find_bound(&p, err)) &&
                (f->request->whole ? fetch_all(&p, err) : fetch_some(&p, err));
    if (good)
        set_result(&p);
    for (size_t i = 0; i < o->count; i++)
        buf_clear(&o->columns[i].scratch);
    keyset_clear(&p.key_sql.keyset);
    buf_free(&p.sql);
    buf_free(&p.bound);
    buf_free(&p.text);
    free(p.values);
    return good;
}
