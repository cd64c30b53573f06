#include "verify/ranges.h"

#include "base/input.h"
#include "base/number.h"
#include "base/utf8.h"
#include "db/dialect.h"
#include "db/keyset.h"

/* A SELECT on one side of a pair, while it is written. */
struct range_query {
    const struct table_pair *pair;
    enum verify_role role;
    struct db_conn *conn;
    const struct column *const *columns;
    struct db_query query;
    struct keyset keyset;  /* each of its values is a tuple of one */
    const char *separator; /* what precedes the next condition */
};

static void add_sql(struct range_query *q, const char *text)
{
    buf_add_text(&q->query.sql, text);
}

static void add_value(void *query, size_t part, struct span tuple)
{
    struct range_query *q = query;
    dialect_add_value(&q->query, q->conn, q->columns[part], tuple_take(&tuple));
}

/* The keyset.add_test of lookups. A NULL needs IS NULL. A latin1 column that stores another
 * character set may have one text in both encodings, in two rows, so all encodings are sought. */
static bool add_lookup_test(void *query, size_t part, enum keyset_test test, struct span tuple)
{
    (void)test;
    struct range_query *q = query;
    const struct column *c = q->columns[part];
    struct db_value value = tuple_take(&tuple);
    if (value.form == DB_VALUE_NULL) {
        add_sql(q, " IS NULL");
        return true;
    }
    if (!db_actual_charset(q->conn, c) || !db_is_collated(c) || utf8_is_ascii(value.data))
        return false;
    struct buf scratch = { 0 };
    struct span text = value.data;
    if (value.form != DB_VALUE_ACTUAL_TEXT)
        text = db_actual_text(q->conn, c, text, &scratch);
    struct db_value forms[] = { value, { DB_VALUE_ACTUAL_TEXT, text }, { DB_VALUE_TEXT, text } };
    for (size_t i = 0; i < COUNT_OF(forms); i++) {
        add_sql(q, i == 0 ? " IN (" : ", ");
        dialect_add_value(&q->query, q->conn, c, forms[i]);
    }
    add_sql(q, ")");
    buf_free(&scratch);
    return true;
}

/* Turns a tuple into the keys of a struct keyset. The caller frees the result. */
static struct buf keyset_keys(struct span tuple)
{
    struct buf keys = { 0 };
    while (tuple.size > 0) {
        struct span before = tuple;
        tuple_take(&tuple);
        buf_add_counted(&keys, 4, (struct span){ before.data, before.size - tuple.size });
    }
    return keys;
}

static void init_keyset(struct range_query *q)
{
    q->keyset = (struct keyset){
        .dialect = q->conn->dialect, .sql = &q->query.sql, .add_value = add_value, .arg = q
    };
    struct buf operand = { 0 };
    for (size_t i = 0; i < q->pair->key_count; i++) {
        operand.size = 0;
        dialect_add_operand(&operand, q->conn, q->columns[i]);
        keyset_add_part(&q->keyset, buf_text(&operand), buf_text(&operand), false);
    }
    buf_free(&operand);
}

/* Starts q as a SELECT of the pair's first `count` columns, or of COUNT(*) if count is 0. */
static void begin_select(struct range_query *q, const struct table_pair *p, enum verify_role role,
                         size_t count)
{
    static const struct column number = { .type.kind = TYPE_INTEGER };
    static const struct column *const total[] = { &number };
    *q = (struct range_query){ .pair = p,
                               .role = role,
                               .conn = p->conns[role],
                               .columns = p->columns[role],
                               .separator = " WHERE " };
    q->query = (struct db_query){ .columns = count ? q->columns : total,
                                  .column_count = count ? count : 1,
                                  .in_server_zone = p->tables[role].in_server_zone };
    init_keyset(q);
    add_sql(q, count ? "SELECT " : "SELECT COUNT(*)");
    for (size_t i = 0; i < count; i++) {
        add_sql(q, i ? ", " : "");
        dialect_add_select_expr(&q->query, q->conn, q->columns[i]);
    }
    add_sql(q, " FROM ");
    dialect_add_table(&q->query.sql, q->conn, &p->tables[role]);
    add_sql(q, " t");
}

/* Runs q, unless `written` is false because writing its SQL has failed. Frees q in any case. */
static bool run_select(struct range_query *q, bool written, db_visit_row *visit, void *arg,
                       struct error *err)
{
    bool good = written && q->conn->ops->query(q->conn, &q->query, visit, arg, err);
    buf_free(&q->query.sql);
    buf_free(&q->query.parameters);
    keyset_clear(&q->keyset);
    return good || err->code || table_pair_prefix_error(q->role, err);
}

static void add_separator(struct range_query *q)
{
    add_sql(q, q->separator);
    q->separator = " AND ";
}

static void add_where(struct range_query *q, bool is_recheck)
{
    const char *where = q->pair->where[q->role];
    if (!where || (is_recheck && q->pair->where[SOURCE]))
        return;
    add_separator(q);
    buf_printf(&q->query.sql, "(%s)", where);
}

static bool has_null_range(const struct ranges *r)
{
    for (size_t i = 0; !r->whole && i < r->pair->key_count; i++) {
        if (r->pair->columns[r->role][i]->nullable)
            return true;
    }
    return false;
}

/* Appends a test of each column of the key that may be NULL, with joint between them. */
static void add_null_tests(struct range_query *q, const char *test, const char *separator)
{
    const char *before = "(";
    add_separator(q);
    for (size_t i = 0; i < q->pair->key_count; i++) {
        if (!q->columns[i]->nullable)
            continue;
        add_sql(q, before);
        dialect_add_column(&q->query.sql, q->conn, q->columns[i]);
        add_sql(q, test);
        before = separator;
    }
    add_sql(q, ")");
}

static bool add_range(struct range_query *q, const struct ranges *r, struct error *err)
{
    add_where(q, r->is_recheck);
    if (r->stage == RANGES_NULLS) {
        add_null_tests(q, " IS NULL", " OR ");
        return true;
    }
    if (has_null_range(r))
        add_null_tests(q, " IS NOT NULL", " AND ");
    struct buf after = keyset_keys(buf_span(&r->after)), up_to = keyset_keys(buf_span(&r->up_to));
    bool good = keyset_add_range(&q->keyset, q->separator, buf_span(&after), buf_span(&up_to), err);
    buf_free(&after);
    buf_free(&up_to);
    return good;
}

struct bound_search {
    struct ranges *ranges;
    uint64_t to_skip; /* rows */
};

static bool store_bound(void *search, const struct db_value *row, struct error *err)
{
    (void)err;
    struct bound_search *s = search;
    if (s->to_skip-- != 0)
        return true;
    for (size_t i = 0; i < s->ranges->pair->key_count; i++)
        tuple_add(&s->ranges->up_to, row[i]);
    return true;
}

static bool find_bound(struct ranges *r, uint64_t rows, struct error *err)
{
    struct buf unused = r->after;
    r->after = r->up_to;
    r->up_to = unused;
    r->up_to.size = 0;
    struct range_query q;
    struct bound_search search = { .ranges = r };
    begin_select(&q, r->pair, r->role, r->pair->key_count);
    bool written = add_range(&q, r, err);
    keyset_add_order(&q.keyset, false);
    if (!keyset_add_nth(&q.keyset, rows)) {
        search.to_skip = rows - 1;
        if (!keyset_add_limit(&q.keyset, rows))
            q.query.max_rows = rows;
    }
    if (!run_select(&q, written, store_bound, &search, err))
        return false;
    r->stage = r->up_to.size ? RANGES_BOUNDED : RANGES_TAIL;
    if (r->up_to.size == 0 || !span_equal(buf_span(&r->after), buf_span(&r->up_to)))
        return true;
    error_set(err, "a key does not equal the text that is read for it");
    error_hint(err, "Name other columns that tell the rows apart, with --key.");
    return table_pair_prefix_error(r->role, err);
}

bool ranges_can_use_index(const struct table_pair *p, enum verify_role role)
{
    for (size_t i = 0; i < p->key_count; i++) {
        if (dialect_needs_expression(p->conns[role], p->columns[role][i]))
            return false;
    }
    return true;
}

bool ranges_next(struct ranges *r, uint64_t rows, struct error *err)
{
    if (r->stage <= RANGES_BOUNDED && r->pair->key_count > 0 && !r->whole)
        return find_bound(r, rows, err);
    if (r->stage == RANGES_NOT_STARTED)
        r->stage = RANGES_TAIL;
    else
        r->stage = r->stage == RANGES_TAIL && has_null_range(r) ? RANGES_NULLS : RANGES_ENDED;
    return true;
}

bool ranges_read(struct ranges *r, db_visit_row *visit, void *arg, struct error *err)
{
    struct range_query q;
    begin_select(&q, r->pair, r->role, r->pair->count);
    return run_select(&q, add_range(&q, r, err), visit, arg, err);
}

static bool add_count(void *total, const struct db_value *cells, struct error *err)
{
    uint64_t count;
    if (!number_parse(cells[0].data, &count))
        return error_set(err, "COUNT(*) gave no whole number");
    *(uint64_t *)total += count;
    return true;
}

bool ranges_count(struct ranges *r, uint64_t *total, struct error *err)
{
    struct range_query q;
    begin_select(&q, r->pair, r->role, 0);
    return run_select(&q, add_range(&q, r, err), add_count, total, err);
}

bool ranges_try_condition(const struct table_pair *p, enum verify_role role, struct error *err)
{
    struct range_query q;
    begin_select(&q, p, role, 0);
    add_where(&q, false);
    add_sql(&q, " AND 1 = 0");
    return run_select(&q, true, add_count, &(uint64_t){ 0 }, err);
}

void ranges_free(struct ranges *r)
{
    buf_free(&r->after);
    buf_free(&r->up_to);
}

bool ranges_find(const struct table_pair *p, enum verify_role role, struct span keys,
                 db_visit_row *visit, void *arg, struct error *err)
{
    struct range_query q;
    begin_select(&q, p, role, p->count);
    q.keyset.add_test = add_lookup_test;
    add_where(&q, true);
    add_separator(&q);
    struct buf sought = keyset_keys(keys);
    struct input rest = input_over(buf_span(&sought));
    bool written = keyset_add_keys(&q.keyset, &rest, SIZE_MAX, err);
    buf_free(&sought);
    return run_select(&q, written, visit, arg, err);
}
