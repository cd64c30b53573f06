/* The field filters against a model that knows each column by its identity, through random DDL on
 * so few names that they are used again all the time. */
#include <stdlib.h>

#include "schema/column_filter_ddl.h"
#include "schema/column_filter_validate.h"
#include "t/unit/tap.h"

enum {
    TABLES = 4,
    COLUMNS = 4,
    STEPS = 12,
    RUNS = 3000,
    HIDDEN = 1, /* the identities of two of the first columns */
    DELIVERED = 2,
};

static const char *const table_names[TABLES] = { "t", "u", "_t_gho", "V" };
static const char *const column_names[COLUMNS] = { "a", "B", "c", "d" };

/* For each name of a column, its identity or 0. A copy of a column has the same identity. */
struct model {
    bool exists[TABLES];
    int columns[TABLES][COLUMNS];
};

struct step {
    enum {
        NOTHING,
        ADD,
        DROP,
        RENAME,
        SWAP,
        RENAME_TABLE,
        COPY_TABLE,
        DROP_TABLE,
        KINDS
    } kind;
    int table, other_table, column, other_column;
};

struct run {
    struct model models[STEPS + 1];
    struct step steps[STEPS];
};

static struct table_name name_of(int table)
{
    return (struct table_name){ "db", table_names[table] };
}

static int pick(int count)
{
    static unsigned short seed[3];
    return (int)(nrand48(seed) >> 8) % count;
}

/* Returns false if the server would refuse the step. */
static bool apply_to_model(struct model *m, struct step s, int new_identity)
{
    int *own = m->columns[s.table], one = own[s.column], other = own[s.other_column];
    bool to_table = s.kind == RENAME_TABLE || s.kind == COPY_TABLE;
    if (!m->exists[s.table] || (to_table && m->exists[s.other_table]))
        return false;
    if (to_table) {
        m->exists[s.other_table] = true;
        memcpy(m->columns[s.other_table], own, sizeof m->columns[0]);
    }
    if (s.kind == RENAME_TABLE || s.kind == DROP_TABLE)
        m->exists[s.table] = false;
    if (s.kind == ADD || s.kind == DROP) {
        own[s.column] = s.kind == ADD ? new_identity : 0;
        return (s.kind == ADD) == !one;
    }
    if (s.kind == RENAME || s.kind == SWAP) {
        own[s.column] = other;
        own[s.other_column] = one;
        return one && s.column != s.other_column && (s.kind == RENAME) == !other;
    }
    return true;
}

static void invent(struct run *r)
{
    r->models[0] = (struct model){ { true }, { { HIDDEN, DELIVERED, 3 } } };
    for (int i = 0; i < STEPS; i++) {
        do {
            r->models[i + 1] = r->models[i];
            r->steps[i] = (struct step){ (unsigned)pick(KINDS), pick(TABLES), pick(TABLES),
                                         pick(COLUMNS), pick(COLUMNS) };
        } while (r->steps[i].kind != NOTHING &&
                 !apply_to_model(&r->models[i + 1], r->steps[i], 10 + i));
    }
}

static void report(struct column_filter_ddl ddl, struct step s)
{
    const char *one = column_names[s.column], *other = column_names[s.other_column];
    struct column_filter_change changes[] = { { s.kind == ADD ? NULL : one, s.kind == ADD ? one
                                                                            : s.kind == DROP
                                                                                ? NULL
                                                                                : other },
                                              { other, one } };
    if (s.kind == RENAME_TABLE)
        column_filter_ddl_rename(ddl, name_of(s.table), name_of(s.other_table), false);
    else if (s.kind == COPY_TABLE)
        column_filter_ddl_create_like(ddl, name_of(s.table), name_of(s.other_table));
    else if (s.kind == DROP_TABLE)
        column_filter_ddl_drop(ddl, name_of(s.table));
    else if (s.kind != NOTHING)
        column_filter_ddl_alter(ddl, name_of(s.table), changes, s.kind == SWAP ? 2 : 1);
}

static void visit_model(const void *model, column_filter_visit_fn *visit, void *arg)
{
    const struct model *m = model;
    for (int t = 0; t < TABLES; t++) {
        const char *columns[COLUMNS];
        struct column_filter_table table = { name_of(t), columns, 0 };
        for (int c = 0; c < COLUMNS; c++) {
            if (m->columns[t][c])
                columns[table.count++] = column_names[c];
        }
        if (m->exists[t])
            visit(arg, &table);
    }
}

struct tally {
    int leaks, losses, stops, judged;
};

struct reader {
    const struct run *run;
    const struct filter_settings *settings;
    const struct filter *filter;
    struct history *history;
    int at;
    struct tally *tally;
    bool exact; /* losses and stops count */
};

static void start(struct reader *r)
{
    struct error err;
    column_filter_start(r->history);
    bool good = column_filter_validate_all(
        r->history, r->settings, r->filter,
        (struct column_filter_catalog){ visit_model, &r->run->models[r->at] }, &err);
    r->tally->stops += !good && r->exact;
}

static bool has_step(const struct run *run, unsigned kind)
{
    bool found = false;
    for (int i = 0; i < STEPS; i++)
        found |= run->steps[i].kind == kind;
    return found;
}

/* Undoing cannot give a white list's renamed columns back to a table that was dropped and replaced.
 */
static void seek(struct reader *r, int to)
{
    r->exact = !r->settings->field || !has_step(r->run, DROP_TABLE);
    for (; r->at < STEPS; r->at++)
        report((struct column_filter_ddl){ .history = r->history }, r->run->steps[r->at]);
    for (; r->at > to; r->at--)
        report((struct column_filter_ddl){ .history = r->history, .backward = true },
               r->run->steps[r->at - 1]);
    start(r);
}

/* Whether the column DELIVERED ever has a name that another column has, at any time. */
static bool shares_a_name(const struct run *run)
{
    unsigned own = 0, others = 0;
    for (const struct model *m = run->models; m <= run->models + STEPS; m++) {
        for (int i = 0; i < TABLES * COLUMNS; i++) {
            int identity = m->columns[i / COLUMNS][i % COLUMNS];
            *(identity == DELIVERED ? &own : &others) |= identity ? 1U << i % COLUMNS : 0;
        }
    }
    return own & others;
}

static void read_until(struct reader *r, int end)
{
    for (;; r->at++) {
        const struct model *m = &r->run->models[r->at];
        for (int i = 0; i < TABLES * COLUMNS; i++) {
            int identity = m->exists[i / COLUMNS] ? m->columns[i / COLUMNS][i % COLUMNS] : 0;
            if (identity != HIDDEN && identity != DELIVERED)
                continue;
            bool delivered =
                column_filter_delivers(r->history, name_of(i / COLUMNS), column_names[i % COLUMNS]);
            r->tally->judged += identity == HIDDEN;
            r->tally->leaks += identity == HIDDEN && delivered;
            r->tally->losses +=
                identity == DELIVERED && !delivered && !shares_a_name(r->run) && r->exact;
        }
        if (r->at == end)
            return;
        report((struct column_filter_ddl){ .history = r->history }, r->run->steps[r->at]);
    }
}

static void test_random(const char *list, struct filter_settings settings)
{
    struct error err;
    settings.max_length = settings.max_steps = 1000;
    struct filter *filter = filter_new(&settings, NULL, &err);
    struct tally live = { 0 }, sought = { 0 }, early = { 0 };
    for (int n = 0; n < 2 * RUNS; n++) {
        struct run run;
        invent(&run);
        bool starts_early = n >= RUNS;
        struct reader r = { &run,          &settings, filter,
                            history_new(), 0,         starts_early ? &early : &live,
                            true };
        column_filter_configure(r.history, &settings);
        if (starts_early)
            seek(&r, 0);
        else
            start(&r);
        read_until(&r, starts_early ? STEPS : pick(STEPS));
        if (!starts_early) {
            start(&r);
            r.tally = &sought;
            seek(&r, pick(STEPS));
            read_until(&r, STEPS);
        }
        history_free(r.history);
    }
    ok(live.judged > RUNS && sought.judged > RUNS && early.judged > RUNS,
       "%s: the hidden column lives long enough to be looked at", list);
    is_number(live.leaks, 0, "it stays hidden");
    is_number(sought.leaks, 0, "after a seek in either direction");
    is_number(early.leaks, 0, "and after a start in the past");
    is_number(live.losses + sought.losses + early.losses, 0, "another column is still delivered");
    is_number(live.stops + sought.stops + early.stops, 0, "and no logged DDL causes a stop");
    filter_free(filter);
}

/* Writes the item that hides HIDDEN by the names of the run's end. Returns false if there is none,
 * or if the table has been copied: the item would then name only one of the copies. */
static bool write_item(const struct run *run, bool white, struct buf *item)
{
    const struct model *m = &run->models[STEPS];
    bool found = false;
    for (int i = 0; i < TABLES * COLUMNS; i++) {
        int table = i / COLUMNS, identity = m->exists[table] ? m->columns[table][i % COLUMNS] : 0;
        found |= identity == HIDDEN;
        if (identity && item->size == 0)
            buf_printf(item, "db.%s:", table_names[table]);
        if (identity && (identity == HIDDEN) != white)
            buf_printf(item, "%s/", column_names[i % COLUMNS]);
    }
    return found && !has_step(run, COPY_TABLE) && item->data[item->size - 1] == '/';
}

static void test_new_names(const char *list, bool white)
{
    struct error err;
    struct filter *filter = filter_new(&(struct filter_settings){ 0 }, NULL, &err);
    struct tally tally = { 0 };
    for (int n = 0; n < 5 * RUNS; n++) {
        struct run run;
        struct buf item = { 0 };
        struct filter_settings settings = { 0 };
        invent(&run);
        if (write_item(&run, white, &item)) {
            *(white ? &settings.field : &settings.black_field) = (char *)buf_text(&item);
            struct reader r = { &run, &settings, filter, history_new(), 0, &tally, true };
            column_filter_configure(r.history, &settings);
            seek(&r, 0);
            read_until(&r, STEPS);
            history_free(r.history);
        }
        buf_free(&item);
    }
    ok(tally.judged > RUNS / 30, "%s with the latest names: there are such runs", list);
    is_number(tally.leaks, 0, "it hides the column under its earlier names");
    filter_free(filter);
}

static void test_items(void)
{
    struct history *h = history_new();
    column_filter_configure(h, &(struct filter_settings){
                                   .field = (char[]){ "db.t:old, DB.T : Id / Äb ,db.u,db.v:a:b" },
                                   .black_field = (char[]){ "db.u:x/y,db.u:z" } });
    struct table_name t = { "db", "t" }, u = { "Db", "U" }, v = { "db", "v" };
    ok(column_filter_delivers(h, t, "ID") && column_filter_delivers(h, t, "äB"),
       "listed columns are kept");
    ok(!column_filter_delivers(h, t, "i") && !column_filter_delivers(h, t, "old"), "and no others");
    ok(!column_filter_delivers(h, u, "Y") && !column_filter_delivers(h, u, "z") &&
           column_filter_delivers(h, u, "id"),
       "black-listed ones are dropped");
    ok(!column_filter_covers(h, v), "a malformed item has no effect");
    ok(column_filter_covers(h, (struct table_name){ "db", "___u_new" }) &&
           !column_filter_covers(h, (struct table_name){ "db", "u_new" }) &&
           !column_filter_covers(h, (struct table_name){ "db", "_u_newer" }) &&
           !column_filter_covers(h, (struct table_name){ "other", "_u_new" }),
       "a shadow table has its original's schema, and a prefix and a suffix");
    column_filter_configure(h, &(struct filter_settings){ 0 });
    ok(!column_filter_active(h) && column_filter_delivers(h, u, "x"), "a removed item ends");
    history_free(h);
}

static void test_both_lists(void)
{
    struct history *h = history_new();
    struct filter_settings s = { .field = (char[]){ "db.t:id/a/b,db.u:a" },
                                 .black_field = (char[]){ "db.t:A,db.u:a" } };
    struct table_name t = { "db", "t" }, u = { "db", "u" };
    struct error err;
    column_filter_configure(h, &s);
    column_filter_start(h);
    ok(column_filter_delivers(h, t, "b") && !column_filter_delivers(h, t, "a") &&
           !column_filter_delivers(h, t, "c"),
       "a column on both lists is hidden");
    ok(!column_filter_delivers(h, u, "a") && !column_filter_delivers(h, u, "c") &&
           column_filter_validate(h, &(struct column_filter_table){ u, column_names, COLUMNS },
                                  &err),
       "a white item that is left with no name delivers none");

    column_filter_ddl_alter((struct column_filter_ddl){ .history = h }, t,
                            (struct column_filter_change[]){ { "a", "x" }, { "b", "y" } }, 2);
    ok(!column_filter_delivers(h, t, "x") && column_filter_delivers(h, t, "y"),
       "both lists follow renames");
    s.black_field = (char[]){ "db.t:y" };
    column_filter_configure(h, &s);
    ok(column_filter_delivers(h, t, "x") && !column_filter_delivers(h, t, "y"),
       "the black list may have another name of a column than the white list");
    history_free(h);
}

int main(void)
{
    test_items();
    test_both_lists();
    test_random("a black list", (struct filter_settings){ .black_field = (char[]){ "db.t:a" } });
    test_random("a white list", (struct filter_settings){ .field = (char[]){ "db.t:b/c" } });
    test_new_names("a black list", false);
    test_new_names("a white list", true);
    return done_testing();
}
