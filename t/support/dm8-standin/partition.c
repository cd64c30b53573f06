#include "partition.h"

#include "dml.h"
#include "query.h"

enum {
    BY_RANGE = 6,
    BY_HASH = 8,
    BY_LIST = 11
};

/* The bound is an SQLite expression or list; it is NULL for MAXVALUE and DEFAULT. */
struct partition {
    const char *name, *bound;
    int64_t place; /* spaced out, so that a split finds room below */
};

static void add(struct session *s, const struct standin_table *t, struct partition p)
{
    if (!p.place)
        p.place =
            db_number(s, "SELECT max(place) FROM part WHERE object = %lld", t->id) + (1 << 30);
    db_run(s, "INSERT INTO part VALUES (%lld, %Q, %Q, %lld)", t->id, p.name, p.bound, p.place);
}

static void forget(struct session *s, const struct standin_table *t, struct partition p)
{
    db_run(s, "DELETE FROM part WHERE object = %lld AND name = %Q", t->id, p.name);
}

static const char *parse_bound(struct lexer *l)
{
    lex_expect(l, "(");
    const char *bound = lex_accept(l, "MAXVALUE|DEFAULT") ? NULL : query_expression(l, "");
    lex_expect(l, ")");
    return bound;
}

static void parse_new(struct lexer *l, const struct standin_table *t)
{
    lex_expect(l, "PARTITION");
    struct partition p = { .name = lex_name(l) };
    if (lex_accept(l, "VALUES LESS THAN|VALUES"))
        p.bound = parse_bound(l);
    add(l->s, t, p);
}

static struct partition parse_known(struct lexer *l, const struct standin_table *t)
{
    bool enclosed = lex_accept(l, "(");
    struct partition p = { .name = lex_name(l) };
    if (enclosed)
        lex_expect(l, ")");
    struct rows rows = db_rows(
        l->s, "SELECT bound, place FROM part WHERE object = %lld AND name = %Q", t->id, p.name);
    if (rows.count)
        return (struct partition){ p.name, rows.cells[0].bytes, rows.cells[1].number };
    fail(l->s, DM_OTHER, "no partition [%s]", p.name);
    return p;
}

static const char *condition(struct session *s, const struct standin_table *t, struct partition p)
{
    const char *column = format(s, "c%lld", t->partition_slot);
    struct rows earlier =
        db_rows(s, "SELECT bound FROM part WHERE object = %lld AND place < %lld", t->id, p.place);
    if ((t->info3 & 0xff) == BY_HASH)
        fail(s, DM_OTHER, "a hash partition cannot be changed");
    const char *test = (t->info3 & 0xff) == BY_LIST ? "IN" : "<";
    const char *sql = p.bound ? format(s, "%s %s (%s)", column, test, p.bound) : "1";
    for (size_t i = 0; i < earlier.count; i++)
        sql = format(s, "%s AND (%s %s (%s)) IS NOT 1", sql, column, test, earlier.cells[i].bytes);
    return sql;
}

void partition_define(struct lexer *l, struct standin_table *t)
{
    t->info3 |= lex_sees(l, "RANGE") ? BY_RANGE : lex_sees(l, "LIST") ? BY_LIST : BY_HASH;
    lex_expect(l, "RANGE (|LIST (|HASH (");
    t->partition_slot = catalog_parse_column(l, t)->slot;
    lex_expect(l, ")");
    if (lex_accept(l, "PARTITIONS")) {
        lex_integer(l);
        return;
    }
    lex_expect(l, "(");
    do
        parse_new(l, t);
    while (lex_accept(l, ","));
    lex_expect(l, ")");
}

static struct partition empty(struct lexer *l, const struct standin_table *t)
{
    struct partition p = parse_known(l, t);
    db_run(l->s, "DELETE FROM t%lld WHERE %s", t->id, condition(l->s, t, p));
    lex_accept(l, "REUSE STORAGE|DROP STORAGE");
    return p;
}

void partition_truncate(struct lexer *l, const struct standin_table *t)
{
    empty(l, t);
}

static void split(struct lexer *l, const struct standin_table *t)
{
    struct partition high = parse_known(l, t), low = { .place = high.place };
    dml_log_moved(l->s, t, condition(l->s, t, high));
    forget(l->s, t, high);
    lex_expect(l, "AT|VALUES");
    low.bound = parse_bound(l);
    low.place += db_number(l->s, "SELECT max(place) FROM part WHERE object = %lld AND place < %lld",
                           t->id, high.place);
    low.place /= 2;
    lex_expect(l, "INTO ( PARTITION");
    low.name = lex_name(l);
    lex_expect(l, ", PARTITION");
    high.name = lex_name(l);
    lex_expect(l, ")");
    add(l->s, t, low);
    add(l->s, t, high);
}

static void merge(struct lexer *l, const struct standin_table *t)
{
    struct session *s = l->s;
    struct partition low = parse_known(l, t);
    lex_expect(l, ",");
    struct partition high = parse_known(l, t);
    dml_log_moved(s, t, format(s, "%s OR %s", condition(s, t, low), condition(s, t, high)));
    forget(s, t, low);
    forget(s, t, high);
    lex_expect(l, "INTO PARTITION");
    high.name = lex_name(l);
    if ((t->info3 & 0xff) == BY_LIST && high.bound)
        high.bound = format(s, "%s, %s", low.bound, high.bound);
    add(s, t, high);
}

static struct standin_table exchange(struct lexer *l, const struct standin_table *t)
{
    struct session *s = l->s;
    const char *rows = condition(s, t, parse_known(l, t));
    lex_expect(l, "WITH TABLE");
    struct standin_table other = catalog_parse_table(l, "ALTER");
    const char *mine = catalog_slots(s, t), *theirs = catalog_slots(s, &other);
    db_run(
        s,
        "CREATE TABLE moved AS SELECT row_id, %s FROM t%lld WHERE %s; DELETE FROM t%lld WHERE %s;"
        "INSERT INTO t%lld(row_id, %s) SELECT row_id, %s FROM t%lld; DELETE FROM t%lld;"
        "INSERT INTO t%lld(row_id, %s) SELECT * FROM moved; DROP TABLE moved",
        mine, t->id, rows, t->id, rows, t->id, mine, theirs, other.id, other.id, other.id, theirs);
    return other;
}

bool partition_alter(struct lexer *l, const struct standin_table *t, struct standin_table *logged)
{
    if (lex_sees(l, "ADD PARTITION")) {
        lex_take(l);
        parse_new(l, t);
    } else if (lex_accept(l, "DROP PARTITION")) {
        forget(l->s, t, empty(l, t));
    } else if (lex_accept(l, "TRUNCATE PARTITION")) {
        empty(l, t);
    } else if (lex_accept(l, "SPLIT PARTITION")) {
        split(l, t);
    } else if (lex_accept(l, "MERGE PARTITIONS")) {
        merge(l, t);
    } else if (lex_accept(l, "EXCHANGE PARTITION")) {
        *logged = exchange(l, t);
    } else {
        return false;
    }
    return true;
}
