#include "dml.h"

#include <string.h>

#include "query.h"
#include "redo.h"
#include "transaction.h"

/* The SQLite statements with which one DM8 statement changes rows. */
struct writer {
    struct session *s;
    const struct standin_table *table;
    struct redo redo;
    sqlite3_stmt *add, *find_key, *read, *remove;
    int64_t row_id;
    bool touched, partial;
};

static struct writer writer_open(struct session *s, const struct standin_table *t)
{
    struct writer w = { s, t, redo_open(s, t), .row_id = setting(s, "ROW_ID") };
    const char *slots = catalog_slots(s, t), *marks = "", *key = "";
    for (size_t i = 0; i < t->width; i++) {
        marks = format(s, "%s, ?", marks);
        if (t->columns[i].key)
            key = format(s, "%s AND c%lld = ?%d", key, t->columns[i].slot, (int)i + 2);
    }
    const char *add = "INSERT INTO t%lld(made_by, made_at, row_id, %s) VALUES (?, ?, ?%s)";
    const char *find_key = "SELECT 1 FROM t%lld WHERE +gone_by <> ?1 AND +made_by >= 0%s";
    const char *read = "SELECT gone_by, row_id, %s FROM t%lld WHERE rowid = ?";
    const char *remove = "UPDATE t%lld SET gone_by = ?, gone_at = ? WHERE rowid = ?";
    w.add = db_prepare(s, s->db, format(s, add, t->id, slots, marks));
    w.find_key = *key ? db_prepare(s, s->db, format(s, find_key, t->id, key)) : NULL;
    w.read = db_prepare(s, s->db, format(s, read, slots, t->id));
    w.remove = db_prepare(s, s->db, format(s, remove, t->id));
    return w;
}

static void writer_close(struct writer *w)
{
    setting_store(w->s, "ROW_ID", w->row_id);
    sqlite3_finalize(w->add);
    sqlite3_finalize(w->find_key);
    sqlite3_finalize(w->read);
    sqlite3_finalize(w->remove);
    redo_close(&w->redo);
}

enum lob_writes {
    WRITES_WITH_ROW_ID,
    WRITES_AFTER_LOCATOR,
    WRITES_WITHOUT_ROW,
};

static void log_lob_record(struct session *s, const struct standin_table *t, struct record record,
                           const char *text)
{
    record.schema = (int32_t)t->schema_id;
    record.object = (int32_t)t->id;
    record.version = (int32_t)t->version;
    record.raw = true;
    transaction_log(s, &record, text);
}

/* What these records hold is not known, so they hold nothing. */
static void log_lob_data(struct session *s, const struct standin_table *t, int64_t row_id)
{
    if (setting(s, "LOB_WRITES") != WRITES_WITH_ROW_ID)
        row_id = 0;
    log_lob_record(s, t, (struct record){ .code = OP_LOB_NEW, .row_id = row_id }, "");
    for (int i = 0; i < 2; i++)
        log_lob_record(s, t, (struct record){ .code = OP_LOB_DATA, .row_id = row_id }, "");
}

static void log_lob_write(struct session *s, struct redo *redo, const struct change *change)
{
    if (setting(s, "LOB_WRITES") != WRITES_AFTER_LOCATOR) {
        log_lob_data(s, redo->table, change->row_id);
        return;
    }
    size_t column = 0;
    while (!change->assigned[column])
        column++;
    struct record locator = redo_render_locator(redo, change, column);
    log_lob_record(s, redo->table, locator, sqlite3_str_value(redo->text));
    log_lob_record(s, redo->table, (struct record){ .code = OP_LOB_WRITE }, "");
}

static void log_change(struct session *s, struct redo *redo, const struct change *change)
{
    if (!redo->logged) {
        s->transaction->sequence++;
        return;
    }
    if (change->partial) {
        log_lob_write(s, redo, change);
        return;
    }
    /* The records of long values come before their statement or after it, by turns. */
    int long_values = redo->lob_ids ? redo_long_values(redo, change) : 0;
    for (; long_values > 0 && (redo->lob_content || change->row_id % 2); long_values--)
        log_lob_data(s, redo->table, change->row_id);
    struct record record = redo_render(redo, change);
    transaction_log(s, &record, sqlite3_str_value(redo->text));
    for (; long_values > 0; long_values--)
        log_lob_data(s, redo->table, change->row_id);
}

static void check_key(struct writer *w, const struct value *row)
{
    if (!w->find_key)
        return;
    sqlite3_bind_int64(w->find_key, 1, w->s->transaction->xid);
    for (size_t i = 0; i < w->table->width; i++)
        if (w->table->columns[i].key)
            value_bind(w->find_key, (int)i + 2, &row[i]);
    if (db_step(w->s, w->find_key))
        fail(w->s, DM_DUPLICATE, "the primary key of [%s] is violated", w->table->name);
    sqlite3_reset(w->find_key);
}

static void stamp(sqlite3_stmt *statement, int64_t xid, int32_t sequence, int64_t row)
{
    sqlite3_bind_int64(statement, 1, xid);
    sqlite3_bind_int(statement, 2, sequence);
    sqlite3_bind_int64(statement, 3, row);
}

static void apply(struct writer *w, int64_t old_version, const struct change *change)
{
    struct session *s = w->s;
    if (!w->touched && !failed(s))
        transaction_touch(s, w->table->id);
    if (failed(s))
        return;
    w->touched = true;
    int32_t sequence = s->transaction->sequence + 1;
    stamp(w->remove, s->transaction->xid, sequence, old_version);
    stamp(w->add, s->transaction->xid, sequence, change->row_id);
    if (change->before)
        db_step(s, w->remove);
    if (change->after) {
        check_key(w, change->after);
        for (size_t i = 0; i < w->table->width; i++)
            value_bind(w->add, (int)i + 4, &change->after[i]);
        db_step(s, w->add);
    }
    if (failed(s))
        s->transaction->sequence = sequence; /* so that undoing covers the half that was done */
    else
        log_change(s, &w->redo, change);
}

struct value dml_default(struct session *s, const struct standin_column *c)
{
    if (!c->default_sql || c->is_virtual)
        return value_text(NULL);
    struct rows rows = db_rows(s, "SELECT %s", query_text(s, c->default_sql));
    return rows.count ? rows.cells[0] : value_text(NULL);
}

static void insert(struct session *s, const struct standin_table *t, struct rows rows,
                   const struct standin_column *const *targets)
{
    struct writer w = writer_open(s, t);
    size_t size = t->width * sizeof(struct value);
    struct value *defaults = pool_alloc(&s->pool, size), *row = pool_alloc(&s->pool, size);
    for (size_t i = 0; i < t->width; i++)
        defaults[i] = dml_default(s, &t->columns[i]);
    for (size_t n = 0; n < rows.count && !failed(s); n++) {
        memcpy(row, defaults, size);
        for (size_t i = 0; i < rows.width; i++)
            row[targets ? (size_t)(targets[i] - t->columns) : i] = row_at(rows, n)[i];
        for (size_t i = 0; i < t->width; i++)
            row[i] = type_coerce(s, &t->columns[i], row[i]);
        apply(&w, 0, &(struct change){ .row_id = ++w.row_id, .after = row });
    }
    writer_close(&w);
}

void dml_insert_rows(struct session *s, const struct standin_table *t, struct rows rows)
{
    insert(s, t, rows, NULL);
}

int64_t dml_insert(struct lexer *l)
{
    struct standin_table t = catalog_parse_table(l, "INSERT");
    const struct standin_column *targets[MAX_COLUMNS] = { 0 };
    size_t named = 0;
    if (lex_accept(l, "(")) {
        do
            targets[named++] = catalog_parse_column(l, &t);
        while (named < MAX_COLUMNS && lex_accept(l, ","));
        lex_expect(l, ")");
    }
    if (!lex_sees(l, "VALUES|SELECT"))
        lex_refuse(l);
    const char *source = query_expression(l, "");
    lex_end(l);
    struct rows rows = query_rows(l, source);
    if (rows.width != (named ? named : t.width))
        fail(l->s, DM_SYNTAX, "the values do not match the columns");
    insert(l->s, &t, rows, named ? targets : NULL);
    return (int64_t)rows.count;
}

/* found holds a version, and for an update a value for every column. */
static void change_row(struct writer *w, const struct value *found, const bool *assigned)
{
    struct session *s = w->s;
    const struct standin_table *t = w->table;
    sqlite3_bind_int64(w->read, 1, found[0].number);
    struct rows old = db_collect(s, w->read, &s->pool);
    if (!old.count || old.cells[0].number) {
        fail(s, DM_LOCKED, "a row of [%s] is locked", t->name);
        return;
    }
    struct change change = { old.cells[1].number, old.cells + 2, NULL, assigned, w->partial };
    if (assigned) {
        struct value *after = pool_alloc(&s->pool, t->width * sizeof *after);
        for (size_t i = 0; i < t->width; i++)
            after[i] =
                assigned[i] ? type_coerce(s, &t->columns[i], found[i + 1]) : change.before[i];
        change.after = after;
    }
    apply(w, found[0].number, &change);
}

static int64_t change_rows(struct lexer *l, const struct standin_table *t, const char *values,
                           const bool *assigned, const char *locator)
{
    struct session *s = l->s;
    const char *condition = locator                  ? locator
                            : lex_accept(l, "WHERE") ? query_expression(l, "")
                                                     : "1";
    lex_end(l);
    struct rows rows =
        query_rows(l, format(s, "SELECT version%s FROM %s %s WHERE %s", values,
                             query_table(s, t, true), query_name(s, t->name), condition));
    struct writer w = writer_open(s, t);
    w.partial = locator;
    for (size_t i = 0; i < rows.count && !failed(s); i++)
        change_row(&w, row_at(rows, i), assigned);
    writer_close(&w);
    return (int64_t)rows.count;
}

int64_t dml_update(struct lexer *l)
{
    struct standin_table t = catalog_parse_table(l, "UPDATE");
    const char *expressions[MAX_COLUMNS], *values = "";
    bool assigned[MAX_COLUMNS] = { 0 };
    lex_expect(l, "SET");
    do {
        ptrdiff_t i = catalog_parse_column(l, &t) - t.columns;
        lex_expect(l, "=");
        expressions[i] = query_expression(l, ",|WHERE");
        assigned[i] = true;
    } while (lex_accept(l, ","));
    for (size_t i = 0; i < t.width; i++)
        values = format(l->s, "%s, %s", values, assigned[i] ? expressions[i] : "NULL");
    return change_rows(l, &t, values, assigned, NULL);
}

/* NAME TYPE; BEGIN SELECT COLUMN INTO NAME FROM TABLE WHERE CONDITION FOR UPDATE;
 * DBMS_LOB.WRITEAPPEND(NAME, SIZE, VALUE); END; */
int64_t dml_append(struct lexer *l)
{
    struct session *s = l->s;
    lex_name(l);
    lex_expect(l, "CLOB|BLOB|TEXT");
    lex_expect(l, "; BEGIN SELECT");
    struct lexer column = *l;
    lex_name(l);
    lex_expect(l, "INTO");
    lex_name(l);
    lex_expect(l, "FROM");
    struct standin_table t = catalog_parse_table(l, "UPDATE");
    const struct standin_column *c = catalog_parse_column(&column, &t);
    lex_expect(l, "WHERE");
    const char *condition = query_expression(l, "FOR"), *values = "";
    lex_expect(l, "FOR UPDATE ; DBMS_LOB . WRITEAPPEND (");
    lex_name(l);
    lex_expect(l, ",");
    lex_integer(l);
    lex_expect(l, ",");
    const char *part = query_expression(l, ")");
    lex_expect(l, ") ; END");
    if (failed(s))
        return 0;
    bool assigned[MAX_COLUMNS] = { 0 };
    assigned[c - t.columns] = true;
    const char *longer = format(s, "CAST(%s || %s AS %s)", query_name(s, c->name), part,
                                c->kind == KIND_BLOB ? "BLOB" : "TEXT");
    for (size_t i = 0; i < t.width; i++)
        values = format(s, "%s, %s", values, assigned[i] ? longer : "NULL");
    return change_rows(l, &t, values, assigned,
                       format(s, "(%s) AND %s NOTNULL", condition, query_name(s, c->name)));
}

int64_t dml_delete(struct lexer *l)
{
    lex_accept(l, "FROM");
    struct standin_table t = catalog_parse_table(l, "DELETE");
    return change_rows(l, &t, "", NULL, NULL);
}

void dml_log_moved(struct session *s, const struct standin_table *t, const char *condition)
{
    struct rows rows = db_rows(s, "SELECT row_id, %s FROM t%lld WHERE made_by >= 0 AND (%s)",
                               catalog_slots(s, t), t->id, condition);
    struct redo redo = redo_open(s, t);
    transaction_start(s);
    for (size_t i = 0; i < rows.count; i++) {
        const struct value *row = row_at(rows, i);
        log_change(s, &redo, &(struct change){ .row_id = row[0].number, .after = row + 1 });
    }
    redo_close(&redo);
}
