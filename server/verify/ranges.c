#include "verify/ranges.h"

#include "base/number.h"
#include "base/utf8.h"
#include "db/dialect.h"

struct draft {
    const struct table_pair *pair;
    enum verify_role role;
    struct db_conn *conn;
    const struct verify_column *const *columns;
    struct db_query query;
    bool has_where;
};

static void add(struct draft *d, const char *text)
{
    buf_add_text(&d->query.sql, text);
}

/* Selects the pair's first `count` columns, or for 0 the number of rows. */
static struct draft begin(const struct table_pair *p, enum verify_role role, size_t count)
{
    static const struct verify_column number = { .kind = DB_KIND_NUMBER };
    static const struct verify_column *const total[] = { &number };
    struct draft d = {
        .pair = p, .role = role, .conn = p->conns[role], .columns = p->columns[role]
    };
    d.query = (struct db_query){ .columns = count ? d.columns : total, .count = count ? count : 1 };
    d.query.in_server_zone = p->tables[role].in_server_zone;
    add(&d, count ? "SELECT " : "SELECT COUNT(*)");
    for (size_t i = 0; i < count; i++) {
        add(&d, i ? ", " : "");
        dialect_add_select_expr(&d.query.sql, d.conn, d.columns[i]);
    }
    add(&d, " FROM ");
    dialect_add_table(&d.query.sql, d.conn, &p->tables[role]);
    add(&d, " t");
    return d;
}

static bool run(struct draft *d, db_visit *visit, void *arg, struct error *err)
{
    bool good = d->conn->ops->query(d->conn, &d->query, visit, arg, err);
    buf_free(&d->query.sql);
    buf_free(&d->query.parameters);
    return good || err->code || table_pair_prefix_error(d->role, err);
}

static void add_clause(struct draft *d)
{
    add(d, d->has_where ? " AND " : " WHERE ");
    d->has_where = true;
}

static void add_condition(struct draft *d, bool is_recheck)
{
    const char *where = d->pair->where[d->role];
    if (!where || (is_recheck && d->pair->where[SOURCE]))
        return;
    add_clause(d);
    buf_printf(&d->query.sql, "(%s)", where);
}

static void add_test(struct draft *d, size_t column, const char *test)
{
    dialect_add_column(&d->query.sql, d->conn, d->columns[column]);
    add(d, test);
}

static void add_comparison(struct draft *d, size_t column, const char *sign, struct db_value value)
{
    add_test(d, column, value.form == DB_VALUE_NULL ? " IS NULL" : sign);
    if (value.form != DB_VALUE_NULL)
        dialect_add_value(&d->query, d->conn, d->columns[column], value);
}

/* (a, b) > (1, 2), the one form for which PostgreSQL and SQLite use all of an index. */
static void add_row_bound(struct draft *d, struct span key, const char *sign)
{
    for (size_t i = 0; i < d->pair->key_count; i++) {
        add(d, i ? ", " : "(");
        add_test(d, i, "");
    }
    buf_printf(&d->query.sql, ")%s", sign);
    for (size_t i = 0; i < d->pair->key_count; i++) {
        add(d, i ? ", " : "(");
        dialect_add_value(&d->query, d->conn, d->columns[i], tuple_take(&key));
    }
    add(d, ")");
}

/* a >= 1 AND (a > 1 OR b > 2), which every database has. */
static void add_bound(struct draft *d, const struct buf *bound, bool lower)
{
    struct span key = buf_span(bound);
    size_t last = d->pair->key_count - 1;
    if (key.size == 0)
        return;
    add_clause(d);
    if (d->conn->dialect == DIALECT_POSTGRESQL || d->conn->dialect == DIALECT_SQLITE) {
        add_row_bound(d, key, lower ? " > " : " <= ");
        return;
    }
    for (size_t i = 0; i < last; i++) {
        struct db_value value = tuple_take(&key);
        add_comparison(d, i, lower ? " >= " : " <= ", value);
        add(d, " AND (");
        add_comparison(d, i, lower ? " > " : " < ", value);
        add(d, " OR ");
        add_comparison(d, i, " = ", value); /* MySQL needs this to narrow the index */
        add(d, " AND ");
    }
    add_comparison(d, last, lower ? " > " : " <= ", tuple_take(&key));
    for (size_t i = 0; i < last; i++)
        add(d, ")");
}

static bool may_have_nulls(const struct ranges *r)
{
    for (size_t i = 0; i < r->pair->key_count; i++) {
        if (!r->pair->columns[r->role][i]->not_null)
            return true;
    }
    return false;
}

static void add_null_range(struct draft *d)
{
    const char *joint = "(";
    add_clause(d);
    for (size_t i = 0; i < d->pair->key_count; i++) {
        if (d->columns[i]->not_null)
            continue;
        add(d, joint);
        add_test(d, i, " IS NULL");
        joint = " OR ";
    }
    add(d, ")");
}

static void add_range(struct draft *d, const struct ranges *r)
{
    add_condition(d, r->is_recheck);
    if (r->stage == RANGES_NULLS) {
        add_null_range(d);
        return;
    }
    for (size_t i = 0; i < d->pair->key_count; i++) {
        if (d->columns[i]->not_null)
            continue;
        add_clause(d);
        add_test(d, i, " IS NOT NULL");
    }
    add_bound(d, &r->after, true);
    add_bound(d, &r->up_to, false);
}

struct bound_search {
    struct ranges *ranges;
    uint64_t to_pass;
};

static bool take_bound(void *arg, const struct db_value *cells, struct error *err)
{
    (void)err;
    struct bound_search *s = arg;
    if (s->to_pass-- != 0)
        return true;
    for (size_t i = 0; i < s->ranges->pair->key_count; i++)
        tuple_add(&s->ranges->up_to, cells[i]);
    return true;
}

static bool find_bound(struct ranges *r, uint64_t rows, struct error *err)
{
    struct buf spare = r->after;
    r->after = r->up_to;
    r->up_to = spare;
    r->up_to.size = 0;
    struct draft d = begin(r->pair, r->role, r->pair->key_count);
    add_range(&d, r);
    for (size_t i = 0; i < r->pair->key_count; i++) {
        add(&d, i ? ", " : " ORDER BY ");
        add_test(&d, i, "");
    }
    struct bound_search search = { r, dialect_add_nth(&d.query, d.conn, rows) ? 0 : rows - 1 };
    if (!run(&d, take_bound, &search, err))
        return false;
    r->stage = r->up_to.size ? RANGES_BOUNDED : RANGES_TAIL;
    if (r->up_to.size == 0 || !span_equal(buf_span(&r->after), buf_span(&r->up_to)))
        return true;
    error_set(err, "a key does not equal the text that is read for it");
    error_hint(err, "Name other columns that tell the rows apart, with --key.");
    return table_pair_prefix_error(r->role, err);
}

bool ranges_next(struct ranges *r, uint64_t rows, struct error *err)
{
    if (r->stage <= RANGES_BOUNDED && r->pair->key_count > 0)
        return find_bound(r, rows, err);
    if (r->stage == RANGES_UNBEGUN)
        r->stage = RANGES_TAIL;
    else
        r->stage = r->stage == RANGES_TAIL && may_have_nulls(r) ? RANGES_NULLS : RANGES_ENDED;
    return true;
}

bool ranges_read(struct ranges *r, db_visit *visit, void *arg, struct error *err)
{
    struct draft d = begin(r->pair, r->role, r->pair->count);
    add_range(&d, r);
    return run(&d, visit, arg, err);
}

static bool take_count(void *total, const struct db_value *cells, struct error *err)
{
    uint64_t count;
    if (!number_parse(cells[0].data, &count))
        return error_set(err, "COUNT(*) gave no whole number");
    *(uint64_t *)total += count;
    return true;
}

bool ranges_count(struct ranges *r, uint64_t *total, struct error *err)
{
    struct draft d = begin(r->pair, r->role, 0);
    add_range(&d, r);
    return run(&d, take_count, total, err);
}

bool ranges_try_condition(const struct table_pair *p, enum verify_role role, struct error *err)
{
    struct draft d = begin(p, role, 0);
    add_condition(&d, false);
    add(&d, " AND 1 = 0");
    return run(&d, take_count, &(uint64_t){ 0 }, err);
}

void ranges_free(struct ranges *r)
{
    buf_free(&r->after);
    buf_free(&r->up_to);
}

/* A latin1 column that holds another character set may have one text in both, in two rows. */
static void add_match(struct draft *d, size_t column, struct db_value value)
{
    const struct verify_column *c = d->columns[column];
    if (!c->held || !c->charset || utf8_is_ascii(value.data)) {
        add_comparison(d, column, " = ", value);
        return;
    }
    struct buf scratch = { 0 };
    struct span text =
        value.form == DB_VALUE_HELD_TEXT ? value.data : verify_column_text(c, value.data, &scratch);
    add_comparison(d, column, " IN (", value);
    add(d, ", ");
    dialect_add_value(&d->query, d->conn, c,
                      (struct db_value){ .form = DB_VALUE_HELD_TEXT, .data = text });
    add(d, ", ");
    dialect_add_value(&d->query, d->conn, c,
                      (struct db_value){ .form = DB_VALUE_TEXT, .data = text });
    add(d, ")");
    buf_free(&scratch);
}

bool ranges_find(const struct table_pair *p, enum verify_role role, struct span keys,
                 db_visit *visit, void *arg, struct error *err)
{
    struct draft d = begin(p, role, p->count);
    add_condition(&d, true);
    add_clause(&d);
    for (const char *joint = "(("; keys.size > 0; joint = " OR (") {
        for (size_t i = 0; i < p->key_count; i++) {
            add(&d, i ? " AND " : joint);
            add_match(&d, i, tuple_take(&keys));
        }
        add(&d, ")");
    }
    add(&d, ")");
    return run(&d, visit, arg, err);
}
