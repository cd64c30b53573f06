/* What a real server puts in LOB records has not been published. So their content is not used, and
 * each way of naming the row is accepted: a WHERE in SQL_REDO, a preceding locator record, or
 * ROW_ID.
 *
 * Values are read back as the whole transaction leaves them, so one change for each row is enough.
 * That is the row's own INSERT or UPDATE if it has one, and otherwise the first of its LOB records.
 *
 * The server also uses LOB_NEW and LOB_DATA records to store a long value of an INSERT or UPDATE.
 * So each long value in the transaction accounts for one such write whose row cannot be identified.
 * Any further writes are reported as missing rows. */
#include "source/dm8/select/lob_writes.h"

#include <stdlib.h>

#include "protocol/alloc.h"
#include "schema/column_filter.h"
#include "source/dm8/select/select.h"
#include "source/dm8/settings.h"

enum {
    MAX_ROWS = 100000,     /* with LOB writes of their own, in one transaction */
    PARTITION_DIGITS = 10, /* the start of a ROW_ID: its site and its partition */
};

/* The LOB writes to one row. */
struct written_row {
    const struct dm8_table *table;
    uint64_t first, last; /* the ordinals of its first and last LOB record */
    size_t count;
    size_t column; /* the column that all the writes name, or SIZE_MAX */
    bool has_key;
    bool partial;   /* a record is of a kind that no INSERT or UPDATE causes */
    bool covered;   /* by an INSERT, UPDATE or DELETE of the row */
    bool not_found; /* its ROW_ID finds nothing, and it is not known to have been deleted */
    char row_id[DM8_ROW_ID_SIZE + 1];
};

/* Of one table, or of the records and statements whose table is not known. */
struct lob_write_counts {
    const struct dm8_table *table; /* or NULL */
    uint64_t unidentified;         /* writes whose row cannot be identified */
    const char *reason;            /* why the last of them cannot */
    bool partial;                  /* as in struct written_row */
    uint64_t long_values;          /* of the statements whose rows no write names */
    bool refuses_row_id;           /* its rows cannot be read by ROW_ID */
};

struct dm8_lob_writes {
    const struct source_context *context;
    struct dm8_session *session;
    struct dm8_table_cache *table_cache;
    struct dm8_redo redo;
    struct buf name;

    struct map by_first;            /* written_row.first -> struct written_row, owned */
    struct map by_name;             /* see key_name and row_id_name -> the same */
    struct map counts_by_table;     /* table id, or 0 -> struct lob_write_counts */
    struct map verified_partitions; /* a set of partition_name; outlasts the transaction */

    /* Of the current dm8_lob_writes_collect. */
    uint64_t ordinal;
    uint64_t not_found; /* the number of rows with not_found set */
    struct {
        bool is_write; /* the previous record is a LOB write, not a statement */
        bool partial;
        uint64_t object;
        char row_id[DM8_ROW_ID_SIZE + 1];
        struct written_row *row; /* or NULL */
    } previous;
};

struct dm8_lob_writes *dm8_lob_writes_new(const struct source_context *context,
                                          struct dm8_session *session,
                                          struct dm8_table_cache *table_cache)
{
    struct dm8_lob_writes *w = xmalloc(sizeof *w);
    *w = (struct dm8_lob_writes){ .context = context,
                                  .session = session,
                                  .table_cache = table_cache };
    return w;
}

static void clear(struct dm8_lob_writes *w)
{
    map_clear(&w->by_first, free);
    map_clear(&w->by_name, NULL);
    map_clear(&w->counts_by_table, free);
    memset(&w->previous, 0, sizeof w->previous);
    w->not_found = 0;
}

void dm8_lob_writes_free(struct dm8_lob_writes *w)
{
    clear(w);
    map_clear(&w->verified_partitions, NULL);
    dm8_redo_free(&w->redo);
    buf_free(&w->name);
    free(w);
}

/* key_name and row_id_name return the two names under which a row is in w->by_name. A name is empty
 * if it cannot be made. It is valid until the next name is made. */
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
        buf_add_counted(&w->name, 4, image[i].text);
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

static struct written_row *find_by_name(const struct dm8_lob_writes *w, struct span name)
{
    return name.size > 0 ? map_get(&w->by_name, name) : NULL;
}

static struct lob_write_counts *counts_of(struct dm8_lob_writes *w, const struct dm8_table *t)
{
    uint64_t object = t ? t->id : 0;
    struct lob_write_counts *counts = map_get(&w->counts_by_table, map_number_key(&object));
    if (!counts) {
        map_put(&w->counts_by_table, map_number_key(&object), counts = xcalloc(1, sizeof *counts));
        counts->table = t;
    }
    return counts;
}

/* Unlike dm8_table_cache_find, this leaves the tables as they are for the transaction's DDL. */
static const struct dm8_table *table_of(const struct dm8_lob_writes *w,
                                        const struct dm8_change *change)
{
    const struct dm8_schema *schema = w->table_cache->tables;
    if (change->object != 0)
        return dm8_schema_get(schema, change->object);
    struct dm8_table *logged = dm8_redo_table(change->text);
    if (!logged)
        return NULL;
    const struct dm8_table *t = logged->id
                                    ? dm8_schema_get(schema, logged->id)
                                    : dm8_schema_find(schema, logged->def.schema, logged->def.name);
    dm8_table_free(logged);
    return t;
}

static bool may_be_lob(const struct column *c)
{
    return dm8_is_lob(c) || c->type.kind == TYPE_UNKNOWN;
}

static bool delivers(const struct dm8_lob_writes *w, const struct dm8_table *t, size_t column)
{
    return column_filter_delivers(w->context->history, table_name_of(&t->def),
                                  t->def.columns[column].name);
}

/* Whether consumers may get a LOB of t. If the filter fails on t, that is reported at the next row
 * of t. */
static bool delivers_lobs(const struct dm8_lob_writes *w, const struct dm8_table *t)
{
    struct table_name name = table_name_of(&t->def);
    bool included;
    if (filter_table(w->context->filter, name, &included, &(struct error){ 0 }) && !included)
        return false;
    for (size_t i = 0; i < t->def.column_count; i++) {
        if (may_be_lob(&t->def.columns[i]) && delivers(w, t, i))
            return true;
    }
    return t->def.state == TABLE_UNKNOWN;
}

static bool leaves_lobs_out(const struct dm8_lob_writes *w)
{
    return w->session && !dm8_settings_of(w->context->settings)->read_lobs;
}

static bool parse_statement(struct dm8_lob_writes *w, const struct dm8_table *t,
                            const struct dm8_change *change)
{
    return t && t->def.state == TABLE_KNOWN &&
           dm8_redo_parse(&w->redo, change->text, t, &(struct error){ 0 }) == DM8_REDO_GOOD;
}

/* Whether the statement in r gives the column a value. */
static bool is_set(const struct dm8_redo *r, size_t column)
{
    return r->unlogged[column] == DM8_UNLOGGED_SET ||
           !(r->before && r->before[column].text.data == r->after[column].text.data &&
             r->before[column].state == r->after[column].state);
}

static bool is_long(const struct dm8_redo *r, size_t column)
{
    return is_set(r, column) && r->after[column].text.size > DM8_DEFAULT_IN_ROW_BYTES;
}

static size_t count_long_values(const struct dm8_table *t, const struct dm8_redo *r)
{
    size_t count = 0;
    for (size_t i = 0; r->after && i < t->def.column_count; i++)
        count +=
            may_be_lob(&t->def.columns[i]) && (r->unlogged[i] == DM8_UNLOGGED_SET || is_long(r, i));
    return count;
}

static size_t count_occurrences(struct span text, const char *word)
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

/* Returns NULL if the transaction already has MAX_ROWS rows. */
static struct written_row *new_row(struct dm8_lob_writes *w, const struct dm8_table *t)
{
    if (w->by_first.count == MAX_ROWS)
        return NULL;
    struct written_row *row = xcalloc(1, sizeof *row);
    *row = (struct written_row){ .table = t, .first = w->ordinal, .column = SIZE_MAX };
    map_put(&w->by_first, map_number_key(&row->first), row);
    return row;
}

/* Finds or adds the row that change writes to. Returns NULL if change does not name its row, or
 * there are too many. parsed says that w->redo has the parsed text of change. */
static struct written_row *identify_row(struct dm8_lob_writes *w, const struct dm8_table *t,
                                        const struct dm8_change *change, bool parsed)
{
    bool has_key = parsed && key_name(w, t, w->redo.before).size > 0;
    struct written_row *row = has_key ? find_by_name(w, buf_span(&w->name)) : NULL;
    if (!row)
        row = find_by_name(w, row_id_name(w, t, change->row_id));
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

/* Returns the LOB column that the write in r names, or SIZE_MAX unless there is exactly one. */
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

/* Whether change continues the write of the previous record. LOB_NEW may also follow a locator. */
static bool continues_write(const struct dm8_lob_writes *w, const struct dm8_change *change)
{
    const struct written_row *row = w->previous.row;
    return w->previous.is_write && change->code != DM8_LOB_LOCATOR &&
           (!is_partial(change) || w->previous.partial) &&
           (change->code != DM8_LOB_NEW || (row && row->has_key)) &&
           (change->object == 0 || change->object == w->previous.object) &&
           (change->row_id.size == 0 || (row && row->has_key && !row->row_id[0]) ||
            span_equal(span_of(w->previous.row_id), change->row_id));
}

static void add_unidentified(struct lob_write_counts *counts, bool partial, const char *reason)
{
    counts->unidentified++;
    counts->partial |= partial;
    counts->reason = reason;
}

static void collect_write(struct dm8_lob_writes *w, const struct dm8_change *change)
{
    const struct dm8_table *t = table_of(w, change);
    bool known = t && t->def.state == TABLE_KNOWN;
    bool parsed = known && dm8_redo_parse_write(&w->redo, change->text, t);
    struct written_row *row = w->previous.row;
    if (parsed || !continues_write(w, change)) {
        size_t column = parsed ? named_column(t, &w->redo) : SIZE_MAX;
        bool included =
            !t || (delivers_lobs(w, t) && (column == SIZE_MAX || delivers(w, t, column)));
        row = known && included ? identify_row(w, t, change, parsed) : NULL;
        if (row)
            row->column = row->count++ == 0 || row->column == column ? column : SIZE_MAX;
        else if (included)
            add_unidentified(counts_of(w, t), is_partial(change),
                             w->by_first.count == MAX_ROWS
                                 ? "the transaction does so in too many rows"
                                 : "the redo archive does not say in which row");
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

static bool visit_for_writes(void *writes, const struct dm8_change *change, struct error *err)
{
    (void)err;
    struct dm8_lob_writes *w = writes;
    if (dm8_is_lob_record(change->code))
        collect_write(w, change);
    else if (dm8_event_of(change->code) != EVENT_NONE)
        memset(&w->previous, 0, sizeof w->previous);
    w->ordinal++;
    return true;
}

/* Sets rows to the written rows, or NULL, that have a statement's old key, its new key and its
 * ROW_ID. */
static void find_rows(struct dm8_lob_writes *w, const struct dm8_table *t,
                      const struct dm8_redo *redo, struct span row_id, struct written_row *rows[3])
{
    rows[0] = find_by_name(w, key_name(w, t, redo->before));
    rows[1] = find_by_name(w, key_name(w, t, redo->after));
    rows[2] = find_by_name(w, row_id_name(w, t, row_id));
}

/* Returns whether a write names the row of the statement in w->redo. */
static bool cover_row(struct dm8_lob_writes *w, const struct dm8_table *t, struct span row_id)
{
    struct written_row *rows[3];
    find_rows(w, t, &w->redo, row_id, rows);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (rows[i])
            rows[i]->covered = true;
    }
    return rows[0] || rows[1] || rows[2];
}

static void match_statement(struct dm8_lob_writes *w, const struct dm8_change *change)
{
    const struct dm8_table *t = table_of(w, change);
    struct lob_write_counts *counts = counts_of(w, t);
    if (!parse_statement(w, t, change)) {
        counts->long_values += count_occurrences(change->text, "OUT_CLOB") +
                               count_occurrences(change->text, "OUT_BLOB");
    } else if (!cover_row(w, t, change->row_id)) {
        counts->long_values += count_long_values(t, &w->redo);
    }
}

static bool visit_for_statements(void *writes, const struct dm8_change *change, struct error *err)
{
    (void)err;
    if (dm8_event_of(change->code) != EVENT_NONE)
        match_statement(writes, change);
    return true;
}

/* Returns a name for row's table and partition. It is valid until the next name is made. */
static struct span partition_name(struct dm8_lob_writes *w, const struct written_row *row)
{
    return row_id_name(w, row->table,
                       (struct span){ (const uint8_t *)row->row_id, PARTITION_DIGITS });
}

static bool is_verified(struct dm8_lob_writes *w, const struct written_row *row)
{
    return map_get(&w->verified_partitions, partition_name(w, row));
}

/* Looks the row up by its ROW_ID. A ROW_ID that finds nothing normally stands for a deleted row.
 * But all ROW_IDs that have been published have zeros (the digit A) for their partition, so any
 * other is trusted only once a ROW_ID of that partition has found its row. If the server lacks the
 * table under that name, or the account may not read it, the read-back deals with that later. */
static bool verify_row_id(struct dm8_lob_writes *w, struct written_row *row, struct error *err)
{
    struct buf sql = { 0 };
    struct dm8_scalar found;
    buf_add_text(&sql, "SELECT 1 FROM ");
    dm8_add_table_name(&sql, row->table);
    buf_printf(&sql, " WHERE ROWID = '%s'", row->row_id);
    bool good = dm8_session_scalar(w->session, buf_text(&sql), &found, err);
    int code = odbc_conn_code(w->session->conn);
    buf_free(&sql);
    bool trusted = found.text[0] || strspn(row->row_id, "A") >= PARTITION_DIGITS;
    if (good && trusted) {
        if (w->verified_partitions.count == MAX_ROWS)
            map_clear(&w->verified_partitions, NULL);
        map_put(&w->verified_partitions, partition_name(w, row), w);
    }
    row->not_found = good && !trusted;
    if (good || code == DM8_UNKNOWN_TABLE || code == DM8_NO_SELECT)
        return true;
    bool refused = dm8_session_refused(w->session);
    counts_of(w, row->table)->refuses_row_id = refused;
    return refused;
}

/* Clears not_found for a row that change deletes. Returns false, to end the visit, once no such row
 * is left. */
static bool find_delete(void *writes, const struct dm8_change *change, struct error *err)
{
    (void)err;
    struct dm8_lob_writes *w = writes;
    const struct dm8_table *t = change->code == DM8_DELETE ? table_of(w, change) : NULL;
    struct written_row *row = t ? find_by_name(w, row_id_name(w, t, change->row_id)) : NULL;
    if (row && row->not_found) {
        row->not_found = false;
        w->not_found--;
    }
    return w->not_found > 0;
}

static bool find_deletes(void *writes, const struct dm8_commit *commit, struct error *err)
{
    return dm8_commit_each(commit, find_delete, writes, err);
}

/* Counts as unidentified the writes to rows that have only a ROW_ID, if that ROW_ID cannot be
 * used. */
static bool verify_row_ids(struct dm8_lob_writes *w, const struct dm8_commit *commit,
                           struct error *err)
{
    for (struct map_walk walk = { 0 }; map_next(&w->by_first, &walk);) {
        struct written_row *row = walk.value;
        if (row->covered || row->has_key)
            continue;
        struct lob_write_counts *counts = counts_of(w, row->table);
        counts->refuses_row_id |= !w->session || leaves_lobs_out(w);
        if (!counts->refuses_row_id && !is_verified(w, row) && !verify_row_id(w, row, err))
            return false;
        row->covered = counts->refuses_row_id;
        if (row->covered)
            add_unidentified(counts, row->partial, "its row cannot be read by ROW_ID");
    }
    for (struct map_walk walk = { 0 }; map_next(&w->by_first, &walk);) {
        struct written_row *row = walk.value;
        row->not_found = row->not_found && !is_verified(w, row);
        w->not_found += row->not_found;
    }
    if (w->not_found > 0 && !dm8_commit_each_later(commit, find_deletes, w, err) &&
        w->not_found > 0)
        return false;
    for (struct map_walk walk = { 0 }; w->not_found > 0 && map_next(&w->by_first, &walk);) {
        const struct written_row *row = walk.value;
        if (row->not_found)
            add_unidentified(counts_of(w, row->table), row->partial,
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

/* Writes that name no table may belong to the statements of any table, so the long values that a
 * table has left over account for them. */
static void share_long_values(struct dm8_lob_writes *w)
{
    struct lob_write_counts *tableless = counts_of(w, NULL);
    for (struct map_walk walk = { 0 }; map_next(&w->counts_by_table, &walk);) {
        const struct lob_write_counts *counts = walk.value;
        if (counts->table && counts->long_values > counts->unidentified)
            tableless->long_values += counts->long_values - counts->unidentified;
    }
}

static bool report_unidentified(struct dm8_lob_writes *w, const struct lob_write_counts *counts,
                                struct missing_rows *missing, struct error *err)
{
    const struct dm8_table *t = counts->table;
    if (!counts->partial && counts->unidentified <= counts->long_values)
        return true;
    struct lob_search search = { w, t != NULL };
    if (!t)
        dm8_schema_each(w->table_cache->tables, search_lobs, &search);
    if (!search.found)
        return true;
    struct missing_change change = { { "?", "?" }, .unnamed = !t, .event = EVENT_UPDATE };
    if (!t)
        return missing_rows_add(
            missing, w->context, change, err,
            "a LOB is written to, and the redo archive does not say in which table");
    change.name = table_name_of(&t->def);
    return missing_rows_add(missing, w->context, change, err,
                            "a LOB of %s.%s is written to, and %s", t->def.schema, t->def.name,
                            counts->reason);
}

bool dm8_lob_writes_collect(struct dm8_lob_writes *w, const struct dm8_commit *commit,
                            struct missing_rows *missing, struct error *err)
{
    if (!commit->has_others)
        return true;
    clear(w);
    w->ordinal = 0;
    if (!dm8_commit_each(commit, visit_for_writes, w, err))
        return false;
    if (filter_drops_rows(&w->context->settings->filter, EVENT_UPDATE) ||
        w->by_first.count + w->counts_by_table.count == 0)
        return true;
    if (!dm8_commit_each(commit, visit_for_statements, w, err) || !verify_row_ids(w, commit, err))
        return false;
    share_long_values(w);
    for (struct map_walk walk = { 0 };
         !leaves_lobs_out(w) && map_next(&w->counts_by_table, &walk);) {
        if (!report_unidentified(w, walk.value, missing, err))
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

/* Flags as unlogged the LOBs of c that the writes to row have changed. A value that the statement
 * sets stays if all the writes came before the statement. */
static void flag_written_lobs(const struct written_row *row, const struct dm8_row_change *c)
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
    /* If LOBs are not read back, the records that only store one long value must not make the row
     * lose the logged values of its other LOBs. */
    bool keeps_logged = (!w->session || leaves_lobs_out(w)) && count_long_values(t, c->redo) > 0;
    struct written_row *rows[3];
    find_rows(w, t, c->redo, c->change->row_id, rows);
    for (size_t i = 0; i < COUNT_OF(rows); i++) {
        if (rows[i] && (rows[i]->partial || !keeps_logged))
            flag_written_lobs(rows[i], c);
    }
}

bool dm8_lob_writes_is_update(const struct dm8_lob_writes *w, uint64_t ordinal)
{
    const struct written_row *row = map_get(&w->by_first, map_number_key(&ordinal));
    return row && !row->covered && !filter_drops_rows(&w->context->settings->filter, EVENT_UPDATE);
}

bool dm8_lob_writes_parse(struct dm8_lob_writes *w, const struct dm8_row_change *c)
{
    const struct written_row *row = map_get(&w->by_first, map_number_key(&c->ordinal));
    bool parsed = dm8_redo_parse_write(c->redo, c->change->text, c->plan->table);
    flag_written_lobs(row, c);
    return parsed && row->has_key;
}
