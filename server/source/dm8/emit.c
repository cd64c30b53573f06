/* Adjacent rows of one table and one kind share an entry. Where an entry ends depends on the redo
 * alone, and not on the values that are read back from the table, so a transaction that is emitted
 * again has the same entries under the same ordinals. */
#include "source/dm8/emit.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/number.h"
#include "config/oversize.h"
#include "protocol/alloc.h"
#include "source/dm8/ddl/column_filter.h"
#include "source/dm8/ddl/ddl_event.h"
#include "source/dm8/missing.h"
#include "source/dm8/row/table_cache.h"
#include "source/dm8/select/lob_writes.h"
#include "source/emitter.h"
#include "source/missing_rows.h"
#include "source/note.h"
#include "source/partition_key.h"
#include "source/remedy.h"

enum {
    ENTRY_TEXT_BYTES = 16 << 10
};

struct dm8_emit {
    const struct source_context *context;
    const struct instance_settings *settings;
    struct time_zone *zone;
    struct dm8_session *session;
    struct dm8_table_cache table_cache;
    struct dm8_redo redo;
    struct dm8_unlogged *unlogged;
    struct dm8_lob_writes *lob_writes;
    struct dm8_missing missing;
    struct buf props, position;
    struct map warned; /* for missing_rows_note_undecoded */
    uint64_t server_id;

    /* Of the current transaction. */
    const struct dm8_commit *commit;
    int64_t time_ms;
    struct span xid; /* in decimal */
    uint8_t xid_digits[NUMBER_MAX_DIGITS];
    uint64_t ordinal;          /* of the current change, from 0 */
    bool has_create_as_select; /* it has a CREATE TABLE AS SELECT */

    const struct dm8_table_plan *plan; /* of the last row, or NULL */
    uint64_t object;                   /* DATA_OBJ# of that row */
    struct {
        enum entry_event event;
        uint64_t ordinal, bytes; /* of its first row; of SQL_REDO, and 0 only without rows */
    } rows;                      /* the rows entry being built */
};

struct dm8_emit *dm8_emit_new(const struct source_context *context, struct time_zone *zone,
                              struct dm8_schema *tables, struct dm8_session *session,
                              const struct dm8_position *at)
{
    struct dm8_emit *emit = xmalloc(sizeof *emit);
    *emit = (struct dm8_emit){
        .context = context,
        .settings = context->settings,
        .zone = zone,
        .session = session,
        .table_cache = { .tables = tables,
                         .filter = context->filter,
                         .history = context->history,
                         .emitter = context->emitter,
                         .at = at },
        .missing = { .context = context, .tables = tables, .session = session },
        .server_id = dm8_position_server_id(at),
    };
    emit->unlogged = dm8_unlogged_new(context, session, &emit->table_cache);
    emit->lob_writes = dm8_lob_writes_new(context, session, &emit->table_cache);
    return emit;
}

void dm8_emit_free(struct dm8_emit *emit)
{
    if (!emit)
        return;
    dm8_table_cache_free(&emit->table_cache);
    dm8_redo_free(&emit->redo);
    dm8_lob_writes_free(emit->lob_writes);
    dm8_unlogged_free(emit->unlogged);
    dm8_missing_free(&emit->missing);
    map_clear(&emit->warned, NULL);
    buf_free(&emit->props);
    buf_free(&emit->position);
    free(emit);
}

static bool interrupted(struct error *err)
{
    return error_retry(err, "interrupted");
}

/* The commit's SCN, the XID and the ordinal together identify an entry. */
static struct entry make_entry(struct dm8_emit *emit, enum entry_type type, uint64_t ordinal)
{
    uint8_t digits[NUMBER_MAX_DIGITS];
    emit->props.size = 0;
    entry_add_prop(&emit->props, "dm8Xid", emit->xid);
    if (type == ENTRY_ROWDATA)
        entry_add_prop(&emit->props, "dm8Ordinal",
                       (struct span){ digits, (size_t)(number_write(digits, ordinal) - digits) });
    return (struct entry){ .type = type,
                           .origin = { .file = span_of(DM8_LOGFILE_NAME),
                                       .offset = emit->commit->scn,
                                       .server_id = emit->server_id,
                                       .time_ms = emit->time_ms,
                                       .props = buf_span(&emit->props) } };
}

/* Sends the rows entry being built, if there is one. */
static bool end_rows(struct dm8_emit *emit, struct error *err)
{
    if (!emit->plan || emit->rows.bytes == 0)
        return true;
    const struct dm8_table *t = emit->plan->table;
    struct entry e = make_entry(emit, ENTRY_ROWDATA, emit->rows.ordinal);
    e.event = emit->rows.event;
    e.origin.length = emit->rows.bytes;
    e.schema = span_of(t->def.schema);
    e.table = span_of(t->def.name);
    e.table_id = t->id & INT64_MAX;
    emit->rows.bytes = 0;
    return emitter_rows(emit->context->emitter, &e) || interrupted(err);
}

static void apply_column_filter(const struct dm8_table_plan *plan, struct dm8_redo *r)
{
    for (size_t i = 0; plan->hidden && i < plan->table->def.column_count; i++) {
        if (plan->hidden[i] && r->before)
            r->before[i].state = VALUE_ABSENT;
        if (plan->hidden[i] && r->after)
            r->after[i].state = VALUE_ABSENT;
    }
}

/* A flat message would show a column that only the before image has as unchanged, so an UPDATE's
 * before image loses the columns that its after image lacks. */
static void drop_unpaired_columns(const struct dm8_table *t, struct dm8_redo *r)
{
    for (size_t i = 0; r->event == EVENT_UPDATE && i < t->def.column_count; i++) {
        if (r->after[i].state == VALUE_ABSENT)
            r->before[i].state = VALUE_ABSENT;
    }
}

/* Puts the table and position of change before err's cause. Returns false. */
static bool prefix_change(const struct dm8_emit *emit, const struct dm8_change *change,
                          struct error *err)
{
    const struct dm8_table *t = emit->plan->table;
    return error_prefix(err, "%s.%s at SCN %" PRIu64 ", XID %016" PRIX64, t->def.schema,
                        t->def.name, change->scn, emit->commit->xid);
}

/* Whether a value of c that is read back from the table can be of any size. Such a row ends its
 * entry. */
static bool may_be_long(const struct dm8_row_change *c)
{
    for (size_t i = 0; i < c->plan->table->def.column_count; i++) {
        if (c->redo->unlogged[i] != DM8_UNLOGGED_NONE &&
            !dm8_may_be_inexact(&c->plan->table->def.columns[i]))
            return true;
    }
    return false;
}

static bool omit_row(struct dm8_emit *emit, const struct dm8_row_change *c, struct error *err)
{
    struct emitter *em = emit->context->emitter;
    if (!end_rows(emit, err))
        return false;
    emitter_omit_rows(em, 1);
    note_add_rows(emitter_notes(em),
                  &(struct note_rows){ ROWS_OMITTED, c->redo->event,
                                       .name = table_name_of(&c->plan->table->def) });
    return true;
}

/* Completes the row c and adds it to the entry being built. by_row_id says that the redo identifies
 * the row only by its ROW_ID, as for some LOB writes. */
static bool add_row(struct dm8_emit *emit, const struct dm8_row_change *c, bool by_row_id,
                    struct error *err)
{
    struct dm8_redo *r = c->redo;
    bool has_unlogged = dm8_unlogged_select(emit->unlogged, c->plan, r), found = true;
    if (r->event != emit->rows.event && !end_rows(emit, err))
        return false;
    if (r->after)
        entry_mark_updated(r->before, r->after, c->plan->table->def.column_count);
    bool good = true;
    if (has_unlogged && by_row_id)
        good = dm8_unlogged_fill_by_row_id(emit->unlogged, c, &found, err);
    else if (has_unlogged)
        good = dm8_unlogged_fill(emit->unlogged, c, err);
    if (good && !by_row_id)
        good = dm8_unlogged_validate_inexact(emit->unlogged, c, err);
    if (!good)
        return oversize_is_no_memory(err) ? false : prefix_change(emit, c->change, err);
    if (!found) /* its DELETE follows */
        return omit_row(emit, c, err);
    if (r->any_promoted)
        dm8_table_cache_promote(&emit->table_cache, c->plan, r);
    drop_unpaired_columns(c->plan->table, r);
    apply_column_filter(c->plan, r);
    emitter_row(emit->context->emitter, c->plan->layout, r->before, r->after);
    if (emit->rows.bytes == 0)
        emit->rows.ordinal = emit->ordinal;
    emit->rows.event = r->event;
    emit->rows.bytes += c->change->text.size > 0 ? c->change->text.size : 1;
    if (emit->rows.bytes >= ENTRY_TEXT_BYTES || (has_unlogged && may_be_long(c)))
        return end_rows(emit, err);
    return true;
}

/* err says why change, a row of an included table, cannot be delivered. Returns true, with a
 * warning, if the operator has allowed such rows to be skipped, and always for a shared reader. */
static bool skip_or_fail(struct dm8_emit *emit, const struct dm8_change *change, struct error *err)
{
    const struct dm8_table *t = emit->plan->table;
    prefix_change(emit, change, err);
    bool shared = emit->context->shared;
    if (t->def.state != TABLE_SKIPPED && !emit->settings->filter.table_error && !shared)
        return false;
    missing_rows_note_undecoded(emit->context, &emit->warned, table_name_of(&t->def),
                                dm8_table_is_unnamed(t), dm8_event_of(change->code), err);
    if (shared)
        return true;
    emit->context->stats->skips++;
    log_warning(emit->settings->name, "skipped a row because %s: %s",
                t->def.state == TABLE_SKIPPED ? "of canalctl schema --skip"
                                              : "canal.instance.filter.table.error is set",
                err->cause);
    return true;
}

static void hint_schema(const struct dm8_emit *emit, struct error *err)
{
    const struct dm8_table *t = emit->plan->table;
    /* A table that this transaction creates has no name yet at the position before it. */
    char *name =
        emit->has_create_as_select ? xasprintf("OBJ# %" PRIu64, t->id) : xstrdup(t->def.name);
    error_hint(err,
               "Run canalctl schema %s '%s.%s' with --reread, with --define and its CREATE TABLE "
               "of that time, or with --skip.",
               emit->settings->name, t->def.schema, name);
    free(name);
}

static void hint_seek(const struct dm8_emit *emit, const char *first, struct error *err)
{
    error_hint(err, "%s Or leave the table out of the filter.", first);
    remedy_add_seek(err, emit->settings->name, "--scn %" PRIu64, emit->commit->scn + 1);
}

static void set_redo_error(const struct dm8_emit *emit, enum dm8_redo_result result,
                           struct error *err)
{
    if (result == DM8_REDO_MISMATCH) {
        error_fatal(err, "table-mismatch", "%s", err->cause);
        hint_schema(emit, err);
    } else if (result == DM8_REDO_INCOMPLETE) {
        error_fatal(err, "dm8-row-incomplete", "%s", err->cause);
        hint_seek(emit,
                  "Set RLOG_APPEND_LOGIC to 2, which does not repair the redo already written.",
                  err);
    } else {
        error_fatal(err, "dm8-redo-unreadable", "%s", err->cause);
        hint_seek(emit,
                  "Please report this. The file that canalctl dm8 capture makes would help, but it "
                  "holds the values of every table and column, filtered or not.",
                  err);
    }
}

/* Sets emit->plan for change's table. If that is another table, the entry being built is sent
 * first. */
static bool select_table(struct dm8_emit *emit, const struct dm8_change *change, struct error *err)
{
    if (emit->plan && change->object == emit->object && change->object != 0)
        return true;
    if (!end_rows(emit, err))
        return false;
    emit->object = change->object;
    emit->plan = NULL; /* dm8_table_cache_find may free it, and then run out of memory */
    emit->plan = dm8_table_cache_find(&emit->table_cache, change, err);
    return emit->plan;
}

static bool emit_lob_record(struct dm8_emit *emit, const struct dm8_change *change,
                            struct error *err)
{
    struct dm8_row_change c = { emit->commit, change, emit->ordinal, NULL, &emit->redo };
    if (!dm8_lob_writes_is_update(emit->lob_writes, emit->ordinal))
        return true;
    if (!select_table(emit, change, err))
        return false;
    c.plan = emit->plan;
    if (!c.plan->layout)
        return true;
    return add_row(emit, &c, !dm8_lob_writes_parse(emit->lob_writes, &c), err);
}

static bool emit_row(struct dm8_emit *emit, const struct dm8_change *change, struct error *err)
{
    enum entry_event event = dm8_event_of(change->code);
    if (filter_drops_rows(&emit->settings->filter, event))
        return true;
    if (dm8_is_lob_record(change->code))
        return emit_lob_record(emit, change, err);
    if (!select_table(emit, change, err))
        return false;
    const struct dm8_table *t = emit->plan->table;
    if (!emit->plan->included)
        return true;
    if (event == EVENT_NONE) {
        error_fatal(err, "dm8-operation", "OPERATION_CODE %" PRId64 " cannot be decoded",
                    change->code);
        hint_seek(emit, "The redo archive does not say what changed.", err);
    } else if (t->def.state != TABLE_KNOWN) {
        error_fatal(err, "table-unknown", "the table's definition is not known: %s",
                    t->def.unknown_reason ? t->def.unknown_reason : "no reason is stored");
        hint_schema(emit, err);
    } else {
        enum dm8_redo_result result = dm8_redo_parse(&emit->redo, change->text, t, err);
        if (result == DM8_REDO_GOOD && emit->redo.event == event) {
            struct dm8_row_change c = { emit->commit, change, emit->ordinal, emit->plan,
                                        &emit->redo };
            dm8_lob_writes_set_unlogged(emit->lob_writes, &c);
            return add_row(emit, &c, false, err);
        }
        if (result == DM8_REDO_GOOD)
            error_set(err, "SQL_REDO does not fit OPERATION_CODE %" PRId64, change->code);
        set_redo_error(emit, result, err);
    }
    return skip_or_fail(emit, change, err);
}

/* The name that the column `name` had before d. */
static const char *former_name(const struct dm8_ddl *d, const char *name)
{
    for (const struct dm8_alter_step *step = d->steps; step < d->steps + d->count; step++) {
        if (step->kind == DM8_RENAME_COLUMN && dm8_same_name(d->syntax, step->text, name))
            return step->name;
    }
    return name;
}

static bool validate_partition_key_alter(const struct source_context *context,
                                         const struct dm8_ddl *d, const struct dm8_table *before,
                                         const struct dm8_commit *commit, struct error *err)
{
    struct dm8_table *after = dm8_table_copy(before);
    dm8_ddl_apply(d, after);
    const char **names = xcalloc(after->def.column_count + 1, sizeof *names);
    for (size_t i = 0; i < after->def.column_count; i++)
        names[i] = former_name(d, after->def.columns[i].name);
    struct partition_key_change change = { table_name_of(&before->def), &before->def, &after->def,
                                           names };
    struct missing_rows m = { 0 };
    char *where = xasprintf("SCN %" PRIu64 ", XID %016" PRIX64, commit->scn, commit->xid);
    bool good =
        (after->def.state != TABLE_KNOWN || partition_key_compare(context, &change, &m, err)) &&
        partition_key_enforce(context, &m, span_of(where), where, err);
    missing_rows_clear(&m);
    free(where);
    free((void *)names);
    dm8_table_free(after);
    return good;
}

/* Applies source/partition_key.h to d, which is part of commit and has its schema filled in. tables
 * has the definitions before d. Fails if the instance has to stop before d. */
static bool validate_partition_key(const struct source_context *context, const struct dm8_ddl *d,
                                   const struct dm8_schema *tables, const struct dm8_commit *commit,
                                   struct error *err)
{
    if (!partition_key_in_use(context) || !d->schema || !d->table)
        return true;
    const struct dm8_table *t = dm8_schema_find(tables, d->schema, d->table);
    if (d->event == EVENT_TRUNCATE ||
        (d->kind == DM8_DDL_CREATE && !d->unlogged && !(d->optional && t)))
        emitter_note_empty(context->emitter, d->schema, d->table, true);
    if (d->new_name)
        emitter_note_empty(context->emitter, dm8_ddl_new_name(d).schema, d->new_name, false);
    if (d->kind != DM8_DDL_ALTER || !t || t->def.state != TABLE_KNOWN)
        return true;
    return validate_partition_key_alter(context, d, t, commit, err);
}

static bool is_withheld(const struct source_context *context, const struct dm8_ddl *d)
{
    /* A statement of an unknown kind may contain any values or secrets. */
    return context->settings->filter.query_ddl || d->kind == DM8_DDL_PRIVILEGE ||
           d->kind == DM8_DDL_SECRET || (d->unparsed && d->kind == DM8_DDL_OTHER);
}

/* Sets *included to whether the filter includes d's table. Returns false if the filter fails. */
static bool filter_ddl(const struct filter *filter, const struct dm8_ddl *d, bool *included,
                       struct error *err)
{
    *included = true;
    if (!d->schema || !d->table)
        return true;
    struct table_name name = { d->schema, d->table };
    return d->new_name ? filter_rename(filter, name, dm8_ddl_new_name(d), included, err)
                       : filter_table(filter, name, included, err);
}

static void notify_snapshots(struct emitter *em, const struct dm8_ddl *d)
{
    struct table_name name = { d->schema, d->table };
    if (d->schema && d->table && d->new_name)
        emitter_note_renamed(em, name, dm8_ddl_new_name(d));
    else if (d->schema && (d->table || d->kind == DM8_DDL_DROP_SCHEMA))
        emitter_note_altered(em, name);
    if (d->unparsed || dm8_ddl_truncates_others(d) || (d->unlogged && (!d->schema || !d->table)))
        emitter_note_altered(em, (struct table_name){ 0 });
}

struct emptied_list {
    const struct filter *filter;
    const char *schema;
    struct buf *routing;
};

static void list_if_included(void *arg, const struct dm8_table *t)
{
    struct emptied_list *list = arg;
    struct error unused; /* a table that the filter fails on has delivered no rows */
    bool included;
    if (strcmp(t->def.schema, list->schema) == 0 &&
        filter_table(list->filter, table_name_of(&t->def), &included, &unused) && included)
        entry_add_emptied(list->routing, t->def.schema, t->def.name);
}

/* Adds to routing the tables that lose rows by d. Call before d is applied to tables. */
static void list_emptied(const struct source_context *context, const struct dm8_schema *tables,
                         const struct dm8_ddl *d, struct buf *routing)
{
    if (!d->removes_rows || !d->schema || !emitter_needs_routing(context->emitter))
        return;
    if (d->table)
        entry_add_emptied(routing, d->schema, d->table);
    else
        dm8_schema_each(tables, list_if_included,
                        &(struct emptied_list){ context->filter, d->schema, routing });
}

/* Does all that needs the definitions from before the statement s. Sets *first to the first part of
 * s that the filter includes, if there is one. */
static bool before_apply(const struct source_context *context, const struct dm8_schema *tables,
                         const struct dm8_commit *commit, const struct dm8_ddl_event *s,
                         const struct dm8_ddl **first, struct buf *routing, struct error *err)
{
    const struct dm8_table *t = dm8_schema_get(tables, s->object);
    if (t)
        emitter_note_altered(context->emitter, table_name_of(&t->def));
    for (const struct dm8_ddl *d = &s->ddl; d; d = d->next) {
        bool included;
        if (!validate_partition_key(context, d, tables, commit, err) ||
            !filter_ddl(context->filter, d, &included, err))
            return false;
        notify_snapshots(context->emitter, d);
        if (included)
            list_emptied(context, tables, d, routing);
        if (included && !*first)
            *first = d;
    }
    return true;
}

/* Notes what filter_ddl goes by, for the statement's parts from `first` on. */
static void note_statement(struct buf *notes, const struct dm8_ddl *first)
{
    struct buf parts = { 0 };
    for (const struct dm8_ddl *d = first; notes && d; d = d->next) {
        struct note_part part = { d->event, .name = { d->schema, d->table } };
        if (d->new_name)
            part = (struct note_part){ d->event, dm8_ddl_new_name(d), part.name };
        note_add_part(&parts, &part);
    }
    unsigned flags = first->next ? STATEMENT_IS_DDL | STATEMENT_NAMED_BY_PART : STATEMENT_IS_DDL;
    note_add_statement(notes, &(struct note_statement){ flags, .parts = buf_span(&parts) });
    buf_free(&parts);
}

/* Applies s to the table definitions, and delivers it if the filter includes its table. */
static bool emit_statement(struct dm8_emit *emit, struct dm8_ddl_event *s, struct error *err)
{
    const struct source_context *context = emit->context;
    struct dm8_schema *tables = emit->table_cache.tables;
    if (!end_rows(emit, err))
        return false;
    emit->plan = NULL;
    const struct dm8_ddl *d = NULL;
    struct buf routing = { 0 };
    dm8_ddl_event_qualify(s, tables);
    bool good = before_apply(context, tables, emit->commit, s, &d, &routing, err);
    if (good) {
        dm8_column_filter_apply_ddl(context, s, tables);
        dm8_ddl_event_apply(s, tables);
    }
    if (good && d && !is_withheld(context, &s->ddl)) {
        struct table_name name =
            d->new_name ? dm8_ddl_new_name(d) : (struct table_name){ d->schema, d->table };
        struct entry e = make_entry(emit, ENTRY_ROWDATA, emit->ordinal);
        e.event = d->event;
        e.is_ddl = FLAG_TRUE;
        e.origin.length = s->sql.size;
        e.schema = span_of(name.schema ? name.schema : "");
        e.table = span_of(name.table ? name.table : "");
        e.sql = buf_span(&s->sql);
        e.ddl_schema = span_of(d->schema);
        e.routing = (struct span){ routing.data, routing.size };
        note_statement(emitter_notes(context->emitter), d);
        good = emitter_statement(context->emitter, &e) || interrupted(err);
    }
    buf_free(&routing);
    return good;
}

/* CREATE TABLE AS SELECT may be logged after its rows, and must reach consumers before them. */
static bool emit_creates_first(void *arg, const struct dm8_change *change, struct error *err)
{
    struct dm8_emit *emit = arg;
    bool good = true;
    if (change->code == DM8_DDL) {
        struct dm8_ddl_event s;
        dm8_ddl_event_read(&s, change, dm8_schema_syntax(emit->table_cache.tables));
        /* The catalog could give only the definition that this transaction ends with. */
        if (dm8_ddl_event_alters(&s))
            emit->table_cache.session = NULL;
        emit->has_create_as_select |= s.ddl.from_query;
        if (s.ddl.from_query)
            good = emit_statement(emit, &s, err);
        dm8_ddl_event_free(&s);
    }
    emit->ordinal++;
    return good;
}

static bool emit_change(void *arg, const struct dm8_change *change, struct error *err)
{
    struct dm8_emit *emit = arg;
    bool good = true;
    if (change->code == DM8_DDL) {
        struct dm8_ddl_event s;
        dm8_ddl_event_read(&s, change, dm8_schema_syntax(emit->table_cache.tables));
        if (!emit->has_create_as_select ||
            !s.ddl.from_query) /* or emit_creates_first has emitted it */
            good = emit_statement(emit, &s, err);
        dm8_ddl_event_free(&s);
    } else if (dm8_missing_admit(&emit->missing, change)) {
        good = emit_row(emit, change, err);
    }
    emit->ordinal++;
    if (good && cancel_requested(emit->context->cancel))
        return interrupted(err);
    return good;
}

static bool emit_transaction(struct dm8_emit *emit, struct error *err)
{
    const struct dm8_commit *c = emit->commit;
    struct entry begin = make_entry(emit, ENTRY_BEGIN, 0);
    uint64_t id[] = { emit->server_id, c->scn, c->xid };
    emitter_begin(emit->context->emitter, &begin, (struct span){ (const uint8_t *)id, sizeof id });
    if (c->has_ddl && !dm8_commit_each(c, emit_creates_first, emit, err))
        return false;
    emit->ordinal = 0;
    if (!dm8_commit_each(c, emit_change, emit, err) || !end_rows(emit, err))
        return false;
    struct entry end = make_entry(emit, ENTRY_END, 0);
    end.transaction_id = emit->xid;
    return emitter_end(emit->context->emitter, &end) || interrupted(err);
}

/* Adds to emit->missing what change does to included tables without logging the rows. */
static bool find_missing_rows(void *arg, const struct dm8_change *change, struct error *err)
{
    struct dm8_emit *emit = arg;
    return dm8_missing_add(&emit->missing, emit->commit, change, err);
}

static bool emit_commit(void *arg, struct error *err)
{
    struct dm8_emit *emit = arg;
    dm8_missing_clear(&emit->missing);
    if ((emit->commit->has_ddl || emit->commit->has_others) &&
        (!dm8_commit_each(emit->commit, find_missing_rows, emit, err) ||
         !dm8_lob_writes_collect(emit->lob_writes, emit->commit, &emit->missing.rows, err) ||
         !dm8_missing_enforce(&emit->missing, emit->commit, err)))
        return false;
    return emit->commit->has_rows ? emit_transaction(emit, err)
                                  : dm8_commit_each(emit->commit, emit_change, emit, err);
}

/* If err is for lack of memory, adds the current table's name to it. Returns false. */
static bool prefix_table(const struct dm8_emit *emit, struct error *err)
{
    if (!emit->plan || !emit->plan->included || !oversize_is_no_memory(err))
        return false;
    const struct dm8_table *t = emit->plan->table;
    return oversize_name_table(span_of(t->def.schema), span_of(t->def.name), err);
}

bool dm8_emit_txn(void *arg, const struct dm8_commit *commit, struct error *err)
{
    struct dm8_emit *emit = arg;
    emit->commit = commit;
    if (commit->time != 0)
        emit->time_ms = dm8_datetime_to_utc(emit->zone, commit->time);
    emit->xid.data = emit->xid_digits;
    emit->xid.size = (size_t)(number_write(emit->xid_digits, commit->xid) - emit->xid_digits);
    emit->ordinal = 0;
    emit->has_create_as_select = false;
    emit->plan = NULL;
    emit->table_cache.session = emit->session;
    dm8_unlogged_next_commit(emit->unlogged);
    dm8_schema_apply_overrides(emit->table_cache.tables, commit->scn);
    if (!oversize_guard(emit_commit, emit, err))
        return prefix_table(emit, err);
    emit->context->stats->read_until_ms = emit->time_ms;
    return emitter_commit(emit->context->emitter,
                          dm8_position_format(emit->table_cache.at, &emit->position)) ||
           interrupted(err);
}
