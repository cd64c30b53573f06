/* What a real server puts in these records has not been published, so their content is not used,
 * and each way of naming the row is accepted: a WHERE in SQL_REDO, a locator record before them, or
 * ROW_ID.
 *
 * Values are read back as the whole transaction leaves them, so one change for each row is enough.
 * That is the row's own INSERT or UPDATE if it has one, and else the first of its LOB records.
 *
 * LOB_NEW and LOB_DATA are also how the server stores a long value. So each long value in the
 * transaction accounts for one such write whose row cannot be told. Any more are a change without
 * rows. */
#include "source/dm8/select/lob_writes.h"

#include <stdlib.h>

#include "protocol/alloc.h"
#include "schema/column_filter.h"
#include "source/dm8/select/select.h"
#include "source/dm8/settings.h"

enum {
    MOST_ROWS = 100000, /* with LOB writes of their own, in one transaction */
    USUAL_IN_ROW_BYTES = 900,
    PARTITION_DIGITS = 10, /* with which a ROW_ID starts, counting those of the site */
};

/* The LOB writes to one row. */
struct written {
    const struct dm8_table *table;
    uint64_t first, last; /* ordinals */
    size_t count;
    size_t column; /* that they all name, or SIZE_MAX */
    bool has_key;
    bool partial; /* a record is of a kind that no INSERT or UPDATE causes */
    bool covered; /* by an INSERT, UPDATE or DELETE of the row */
    bool missed;  /* its ROW_ID finds nothing, and it is not known to have been deleted */
    char row_id[DM8_ROW_ID_SIZE + 1];
};

/* Of one table, or of the records and statements whose table is not known. */
struct lob_write_counts {
    const struct dm8_table *table; /* or NULL */
    uint64_t unnamed;              /* writes whose row cannot be told */
    const char *why;               /* it cannot */
    bool partial;                  /* as in struct written */
    uint64_t long_values;          /* of the statements whose rows no write names */
    bool refuses_row_id;
};

struct dm8_lob_writes {
    const struct source_context *context;
    struct dm8_session *server;
    struct dm8_table_cache *table_cache;
    struct dm8_redo redo;
    struct buf name;

    struct map by_first; /* ordinal -> struct written, which it owns */
    struct map by_name;  /* see key_name and row_id_name -> the same */
    struct map balances; /* object -> struct lob_write_counts */
    struct map proved;   /* see partition_name. It outlasts the transaction. */

    /* Of a search. */
    uint64_t ordinal;
    uint64_t missed; /* rows */
    struct {
        bool is_write; /* and not a statement */
        bool partial;
        uint64_t object;
        char row_id[DM8_ROW_ID_SIZE + 1];
        struct written *row; /* or NULL */
    } previous;
};

struct dm8_lob_writes *dm8_lob_writes_new(const struct source_context *context,
                                          struct dm8_session *server,
                                          struct dm8_table_cache *table_cache)
{
    struct dm8_lob_writes *w = xmalloc(sizeof *w);
    *w =
        (struct dm8_lob_writes){ .context = context, .server = server, .table_cache = table_cache };
    return w;
}

static void clear(struct dm8_lob_writes *w)
{
    map_clear(&w->by_first, free);
    map_clear(&w->by_name, NULL);
    map_clear(&w->balances, free);
    memset(&w->previous, 0, sizeof w->previous);
    w->missed = 0;
}

void dm8_lob_writes_free(struct dm8_lob_writes *w)
{
    clear(w);
    map_clear(&w->proved, NULL);
    dm8_redo_free(&w->redo);
    buf_free(&w->name);
    free(w);
}

/* The two names of a row. Each is empty if it cannot be made, and lasts until the next. */
static struct span key_name(struct dm8_lob_writes *w, const struct dm8_table *t,
                            const struct entry_value *image)
{
    w->name.size = 0;
    for (size_t i = 0; image && i < t->def.column_count; i++) {
        if (!t->def.columns[i].key)
            continue;
        if (image[i].state < VALUE_PRESENT)
            return span_of("");
        buf_add_le(&w->name, 8, t->id);
        buf_add_le(&w->name, 4, image[i].text.size);
        buf_add_span(&w->name, image[i].text);
    }
    return buf_span(&w->name);
}

static struct span row_id_name(struct dm8_lob_writes *w, const struct dm8_table *t,
                               struct span row_id)
{
    w->name.size = 0;
    if (row_id.size > 0) {
        buf_add_le(&w->name, 8, t->id);
        buf_add_span(&w->name, row_id);
    }
    return buf_span(&w->name);
}

static struct written *named(const struct dm8_lob_writes *w, struct span name)
{
    return name.size > 0 ? map_get(&w->by_name, name) : NULL;
}

static struct lob_write_counts *balance_of(struct dm8_lob_writes *w, const struct dm8_table *t)
{
    uint64_t object = t ? t->id : 0;
    struct lob_write_counts *b = map_get(&w->balances, map_number_key(&object));
    if (!b) {
        map_put(&w->balances, map_number_key(&object), b = xcalloc(1, sizeof *b));
        b->table = t;
    }
    return b;
}

/* Unlike dm8_table_cache_find, this leaves the tables as they are for the transaction's DDL. */
static const struct dm8_table *table_of(const struct dm8_lob_writes *w,
                                        const struct dm8_change *change)
{
    const struct dm8_schema *ts = w->table_cache->tables;
    if (change->object != 0)
        return dm8_schema_get(ts, change->object);
    struct dm8_table *said = dm8_redo_table(change->text);
    const struct dm8_table *t = !said      ? NULL
                                : said->id ? dm8_schema_get(ts, said->id)
                                           : dm8_schema_find(ts, said->def.schema, said->def.name);
    dm8_table_free(said);
    return t;
}

static bool may_be_lob(const struct column *c)
{
    return dm8_is_lob(c) || c->type.kind == TYPE_UNKNOWN;
}

static bool delivers(const struct dm8_lob_writes *w, const struct dm8_table *t, size_t column)
{
    return column_filter_delivers(w->context->history,
                                  (struct table_name){ t->def.schema, t->def.name },
                                  t->def.columns[column].name);
}

/* Whether consumers get a LOB of the table. One that the filter fails on stops at its next row. */
static bool delivers_lobs(const struct dm8_lob_writes *w, const struct dm8_table *t)
{
    struct table_name name = { t->def.schema, t->def.name };
    bool wanted;
    if (filter_table(w->context->filter, name, &wanted, &(struct error){ 0 }) && !wanted)
        return false;
    for (size_t i = 0; i < t->def.column_count; i++) {
        if (may_be_lob(&t->def.columns[i]) && delivers(w, t, i))
            return true;
    }
    return t->def.state == TABLE_UNKNOWN;
}

static bool leaves_lobs_out(const struct dm8_lob_writes *w)
{
    return w->server && !dm8_settings_of(w->context->settings)->read_lobs;
}

static bool parse_statement(struct dm8_lob_writes *w, const struct dm8_table *t,
                            const struct dm8_change *change)
{
    return t && t->def.state == TABLE_KNOWN &&
           dm8_redo_parse(&w->redo, change->text, t, &(struct error){ 0 }) == DM8_REDO_GOOD;
}

static bool is_set(const struct dm8_redo *r, size_t column)
{
    return r->unlogged[column] == DM8_UNLOGGED_SET ||
           !(r->before && r->before[column].text.data == r->after[column].text.data &&
             r->before[column].state == r->after[column].state);
}

static bool is_long(const struct dm8_redo *r, size_t column)
{
    return is_set(r, column) && r->after[column].text.size > USUAL_IN_ROW_BYTES;
}

static size_t count_long_values(const struct dm8_table *t, const struct dm8_redo *r)
{
    size_t count = 0;
    for (size_t i = 0; r->after && i < t->def.column_count; i++)
        count +=
            may_be_lob(&t->def.columns[i]) && (r->unlogged[i] == DM8_UNLOGGED_SET || is_long(r, i));
    return count;
}

static size_t count_words(struct span text, const char *word)
{
    size_t count = 0;
    const uint8_t *end = text.data + text.size;
    for (const uint8_t *at = text.data; (at = memmem(at, (size_t)(end - at), word, strlen(word)));
         at++)
        count++;
    return count;
}

static void copy_row_id(char to[DM8_ROW_ID_SIZE + 1], struct span row_id)
{
    *(char *)mempcpy(to, row_id.size > 0 ? row_id.data : (const uint8_t *)"", row_id.size) = '\0';
}

/* Returns NULL if there are too many. */
static struct written *new_row(struct dm8_lob_writes *w, const struct dm8_table *t)
{
    if (w->by_first.count == MOST_ROWS)
        return NULL;
    struct written *row = xcalloc(1, sizeof *row);
    *row = (struct written){ .table = t, .first = w->ordinal, .column = SIZE_MAX };
    map_put(&w->by_first, map_number_key(&row->first), row);
    return row;
}

/* Returns NULL if the record does not name its row. w->redo has what its text says, if `said`. */
static struct written *name_row(struct dm8_lob_writes *w, const struct dm8_table *t,
                                const struct dm8_change *change, bool said)
{
    bool has_key = said && key_name(w, t, w->redo.before).size > 0;
    struct written *row = has_key ? named(w, buf_span(&w->name)) : NULL;
    if (!row)
        row = named(w, row_id_name(w, t, change->row_id));
    if (!row && (has_key || change->row_id.size > 0) && (row = new_row(w, t)))
        row->has_key = has_key;
    if (!row)
        return NULL;
    if (has_key)
        map_put(&w->by_name, key_name(w, t, w->redo.before), row);
    if (change->row_id.size > 0 && !row->row_id[0]) {
        copy_row_id(row->row_id, change->row_id);
        map_put(&w->by_name, row_id_name(w, t, change->row_id), row);
    }
    return row;
}

static size_t named_column(const struct dm8_table *t, const struct dm8_redo *r)
{
    size_t column = SIZE_MAX, count = 0;
    for (size_t i = 0; i < t->def.column_count; i++) {
        if (may_be_lob(&t->def.columns[i]) && r->unlogged[i] == DM8_UNLOGGED_SET && count++ == 0)
            column = i;
    }
    return count == 1 ? column : SIZE_MAX;
}

static bool is_partial(const struct dm8_change *change)
{
    return change->code != DM8_LOB_NEW && change->code != DM8_LOB_DATA;
}

/* Whether the record goes on with the write before it. LOB_NEW may also follow a locator. */
static bool continues(const struct dm8_lob_writes *w, const struct dm8_change *change)
{
    const struct written *row = w->previous.row;
    return w->previous.is_write && change->code != DM8_LOB_LOCATOR &&
           (!is_partial(change) || w->previous.partial) &&
           (change->code != DM8_LOB_NEW || (row && row->has_key)) &&
           (change->object == 0 || change->object == w->previous.object) &&
           (change->row_id.size == 0 || (row && row->has_key && !row->row_id[0]) ||
            span_equal(span_of(w->previous.row_id), change->row_id));
}

static void add_untold(struct lob_write_counts *b, bool partial, const char *why)
{
    b->unnamed++;
    b->partial |= partial;
    b->why = why;
}

static void survey_write(struct dm8_lob_writes *w, const struct dm8_change *change)
{
    const struct dm8_table *t = table_of(w, change);
    bool known = t && t->def.state == TABLE_KNOWN;
    bool said = known && dm8_redo_parse_write(&w->redo, change->text, t);
    struct written *row = w->previous.row;
    if (said || !continues(w, change)) {
        size_t column = said ? named_column(t, &w->redo) : SIZE_MAX;
        bool wanted = !t || (delivers_lobs(w, t) && (column == SIZE_MAX || delivers(w, t, column)));
        row = known && wanted ? name_row(w, t, change, said) : NULL;
        if (row)
            row->column = row->count++ == 0 || row->column == column ? column : SIZE_MAX;
        else if (wanted)
            add_untold(balance_of(w, t), is_partial(change),
                       w->by_first.count == MOST_ROWS ? "the transaction does so in too many rows"
                                                      : "the log does not say in which row");
        w->previous.object = t ? t->id : change->object;
        w->previous.is_write = true;
        w->previous.partial = is_partial(change);
        w->previous.row = row;
        copy_row_id(w->previous.row_id, change->row_id);
    }
    if (row) {
        row->last = w->ordinal;
        row->partial |= is_partial(change);
    }
}

static bool survey_change(void *writes, const struct dm8_change *change, struct error *err)
{
    (void)err;
    struct dm8_lob_writes *w = writes;
    if (dm8_is_lob_record(change->code))
        survey_write(w, change);
    else if (dm8_event_of(change->code) != EVENT_NONE)
        memset(&w->previous, 0, sizeof w->previous);
    w->ordinal++;
    return true;
}

/* The writes to the rows that a statement has, under each of their names. */
static void find_rows(struct dm8_lob_writes *w, const struct dm8_table *t,
                      const struct dm8_redo *redo, struct span row_id, struct written *rows[3])
{
    rows[0] = named(w, key_name(w, t, redo->before));
    rows[1] = named(w, key_name(w, t, redo->after));
    rows[2] = named(w, row_id_name(w, t, row_id));
}

/* Returns whether a write names the row of the statement in w->redo. */
static bool cover_row(struct dm8_lob_writes *w, const struct dm8_table *t, struct span row_id)
{
    struct written *rows[3];
    find_rows(w, t, &w->redo, row_id, rows);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (rows[i])
            rows[i]->covered = true;
    }
    return rows[0] || rows[1] || rows[2];
}

static void survey_statement(struct dm8_lob_writes *w, const struct dm8_change *change)
{
    const struct dm8_table *t = table_of(w, change);
    struct lob_write_counts *b = balance_of(w, t);
    if (!parse_statement(w, t, change)) {
        b->long_values +=
            count_words(change->text, "OUT_CLOB") + count_words(change->text, "OUT_BLOB");
    } else if (!cover_row(w, t, change->row_id)) {
        b->long_values += count_long_values(t, &w->redo);
    }
}

static bool survey_statements(void *writes, const struct dm8_change *change, struct error *err)
{
    (void)err;
    if (dm8_event_of(change->code) != EVENT_NONE)
        survey_statement(writes, change);
    return true;
}

/* Of the table and partition in which the row is. It lasts as a row's name does. */
static struct span partition_name(struct dm8_lob_writes *w, const struct written *row)
{
    return row_id_name(w, row->table,
                       (struct span){ (const uint8_t *)row->row_id, PARTITION_DIGITS });
}

static bool is_proved(struct dm8_lob_writes *w, const struct written *row)
{
    return map_get(&w->proved, partition_name(w, row));
}

/* A ROW_ID that finds nothing stands for a deleted row. But all that have been published have zeros
 * for their partition, so any other is trusted only once one of that partition has found its row. A
 * table that the server does not have under that name, or does not let the account read, is left
 * for the read itself to deal with. */
static bool try_row_id(struct dm8_lob_writes *w, struct written *row, struct error *err)
{
    struct buf sql = { 0 };
    struct dm8_scalar word;
    buf_add_text(&sql, "SELECT 1 FROM ");
    dm8_add_table_name(&sql, row->table);
    buf_printf(&sql, " WHERE ROWID = '%s'", row->row_id);
    bool good = dm8_session_scalar(w->server, buf_text(&sql), &word, err);
    int code = odbc_conn_code(w->server->conn);
    buf_free(&sql);
    bool trusted = word.text[0] || strspn(row->row_id, "A") >= PARTITION_DIGITS;
    if (good && trusted) {
        if (w->proved.count == MOST_ROWS)
            map_clear(&w->proved, NULL);
        map_put(&w->proved, partition_name(w, row), w);
    }
    row->missed = good && !trusted;
    return good || code == DM8_UNKNOWN_TABLE || code == DM8_NO_SELECT ||
           (balance_of(w, row->table)->refuses_row_id = dm8_session_refused(w->server));
}

static bool find_delete(void *writes, const struct dm8_change *change, struct error *err)
{
    (void)err;
    struct dm8_lob_writes *w = writes;
    const struct dm8_table *t = change->code == DM8_DELETE ? table_of(w, change) : NULL;
    struct written *row = t ? named(w, row_id_name(w, t, change->row_id)) : NULL;
    if (row && row->missed) {
        row->missed = false;
        w->missed--;
    }
    return w->missed > 0;
}

static bool find_deletes(void *writes, const struct dm8_commit *commit, struct error *err)
{
    return dm8_commit_each(commit, find_delete, writes, err);
}

/* Counts as untold the writes whose ROW_ID is of no use. */
static bool judge_rows(struct dm8_lob_writes *w, const struct dm8_commit *commit, struct error *err)
{
    for (struct map_walk walk = { 0 }; map_next(&w->by_first, &walk);) {
        struct written *row = walk.value;
        if (row->covered || row->has_key)
            continue;
        struct lob_write_counts *b = balance_of(w, row->table);
        b->refuses_row_id |= !w->server || leaves_lobs_out(w);
        if (!b->refuses_row_id && !is_proved(w, row) && !try_row_id(w, row, err))
            return false;
        row->covered = b->refuses_row_id;
        if (row->covered)
            add_untold(b, row->partial, "its row cannot be read by ROW_ID");
    }
    for (struct map_walk walk = { 0 }; map_next(&w->by_first, &walk);) {
        struct written *row = walk.value;
        row->missed = row->missed && !is_proved(w, row);
        w->missed += row->missed;
    }
    if (w->missed > 0 && !dm8_commit_each_later(commit, find_deletes, w, err) && w->missed > 0)
        return false;
    for (struct map_walk walk = { 0 }; w->missed > 0 && map_next(&w->by_first, &walk);) {
        const struct written *row = walk.value;
        if (row->missed)
            add_untold(balance_of(w, row->table), row->partial,
                       "its ROW_ID finds no row, which may have been deleted since");
    }
    return true;
}

struct lob_search {
    const struct dm8_lob_writes *writes;
    bool found;
};

static void search_lobs(void *search, const struct dm8_table *t)
{
    struct lob_search *s = search;
    s->found = s->found || delivers_lobs(s->writes, t);
}

/* Writes that name no table may belong to the statements of any. */
static void lend_to_tableless(struct dm8_lob_writes *w)
{
    struct lob_write_counts *tableless = balance_of(w, NULL);
    for (struct map_walk walk = { 0 }; map_next(&w->balances, &walk);) {
        const struct lob_write_counts *b = walk.value;
        if (b->table && b->long_values > b->unnamed)
            tableless->long_values += b->long_values - b->unnamed;
    }
}

static bool judge_untold(struct dm8_lob_writes *w, const struct lob_write_counts *b,
                         struct missing_rows *missing, struct error *err)
{
    const struct dm8_table *t = b->table;
    if (!b->partial && b->unnamed <= b->long_values)
        return true;
    struct lob_search search = { w, t != NULL };
    if (!t)
        dm8_schema_each(w->table_cache->tables, search_lobs, &search);
    if (!search.found)
        return true;
    if (!t)
        return missing_rows_add_unnamed(
            missing, w->context->filter, (struct table_name){ "?", "?" }, err,
            "a LOB is written to, and the log does not say in which table");
    return missing_rows_add(
        missing, w->context->filter, (struct table_name){ t->def.schema, t->def.name }, err,
        "a LOB of %s.%s is written to, and %s", t->def.schema, t->def.name, b->why);
}

bool dm8_lob_writes_collect(struct dm8_lob_writes *w, const struct dm8_commit *commit,
                            struct missing_rows *missing, struct error *err)
{
    if (!commit->has_others)
        return true;
    clear(w);
    w->ordinal = 0;
    if (!dm8_commit_each(commit, survey_change, w, err))
        return false;
    if (dm8_is_filtered(&w->context->settings->filter, EVENT_UPDATE) ||
        w->by_first.count + w->balances.count == 0)
        return true;
    if (!dm8_commit_each(commit, survey_statements, w, err) || !judge_rows(w, commit, err))
        return false;
    lend_to_tableless(w);
    for (struct map_walk walk = { 0 }; !leaves_lobs_out(w) && map_next(&w->balances, &walk);) {
        if (!judge_untold(w, walk.value, missing, err))
            return false;
    }
    return true;
}

static void set_unlogged(struct dm8_redo *redo, size_t column)
{
    redo->after[column] = (struct entry_value){ 0 };
    redo->unlogged[column] = DM8_UNLOGGED_SET;
    redo->any_unlogged = true;
}

/* A value that the statement gives stands if the writes came before it. */
static void mark_written(const struct written *row, const struct dm8_row_change *c)
{
    const struct dm8_table *t = c->plan->table;
    for (size_t i = 0; i < t->def.column_count; i++) {
        if (may_be_lob(&t->def.columns[i]) && (row->column == SIZE_MAX || row->column == i) &&
            (row->last >= c->ordinal || c->redo->unlogged[i] != DM8_UNLOGGED_NONE ||
             !is_set(c->redo, i)))
            set_unlogged(c->redo, i);
    }
}

void dm8_lob_writes_set_unlogged(struct dm8_lob_writes *w, const struct dm8_row_change *c)
{
    const struct dm8_table *t = c->plan->table;
    if (!c->commit->has_others || !c->redo->after)
        return;
    /* Where nothing is read back, the storage of one value must not cost the row its others. */
    bool keeps = (!w->server || leaves_lobs_out(w)) && count_long_values(t, c->redo) > 0;
    struct written *rows[3];
    find_rows(w, t, c->redo, c->change->row_id, rows);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (rows[i] && (rows[i]->partial || !keeps))
            mark_written(rows[i], c);
    }
}

bool dm8_lob_writes_is_update(const struct dm8_lob_writes *w, uint64_t ordinal)
{
    const struct written *row = map_get(&w->by_first, map_number_key(&ordinal));
    return row && !row->covered && !dm8_is_filtered(&w->context->settings->filter, EVENT_UPDATE);
}

bool dm8_lob_writes_parse(struct dm8_lob_writes *w, const struct dm8_row_change *c)
{
    const struct written *row = map_get(&w->by_first, map_number_key(&c->ordinal));
    bool said = dm8_redo_parse_write(c->redo, c->change->text, c->plan->table);
    mark_written(row, c);
    return said && row->has_key;
}
