/* Neighbouring rows of one table and one kind share an entry. Where an entry ends depends on the
 * log alone, and not on the values that are read back, so a transaction that comes again has the
 * same entries under the same ordinals. */
#include "source/dm8/emit.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "base/number.h"
#include "config/oversize.h"
#include "protocol/alloc.h"
#include "source/dm8/ddl/ddl_event.h"
#include "source/dm8/emit_ddl.h"
#include "source/dm8/missing.h"
#include "source/dm8/row/table_cache.h"
#include "source/dm8/select/lob_writes.h"
#include "source/emitter.h"
#include "source/remedy.h"

enum {
    ENTRY_TEXT_BYTES = 16 << 10
};

struct dm8_emit {
    const struct source_context *context;
    const struct instance_settings *settings;
    struct time_zone *zone;
    struct dm8_session *server;
    struct dm8_table_cache table_cache;
    struct dm8_redo redo;
    struct dm8_unlogged *unlogged;
    struct dm8_lob_writes *lob_writes;
    struct dm8_missing missing;
    struct buf props, position;
    uint64_t server_id;

    /* Of the transaction in hand. */
    const struct dm8_commit *commit;
    int64_t time_ms;
    struct span xid; /* in decimal */
    uint8_t xid_digits[NUMBER_MAX_DIGITS];
    uint64_t ordinal; /* of the change in hand, from 0 */
    bool creates;     /* it has a CREATE TABLE AS SELECT */

    const struct dm8_table_plan *plan; /* of the last row, or NULL */
    uint64_t object;
    struct {
        enum entry_event event;
        uint64_t ordinal, bytes; /* no bytes, no rows */
    } rows;                      /* the entry in the making */
};

struct dm8_emit *dm8_emit_new(const struct source_context *context, struct time_zone *zone,
                              struct dm8_schema *tables, struct dm8_session *server,
                              const struct dm8_position *at)
{
    struct dm8_emit *p = xmalloc(sizeof *p);
    *p = (struct dm8_emit){
        .context = context,
        .settings = context->settings,
        .zone = zone,
        .server = server,
        .table_cache = { .tables = tables,
                         .filter = context->filter,
                         .history = context->history,
                         .at = at },
        .missing = { .context = context, .tables = tables, .server = server },
        .server_id = dm8_position_server_id(at),
    };
    p->unlogged = dm8_unlogged_new(context, server, &p->table_cache);
    p->lob_writes = dm8_lob_writes_new(context, server, &p->table_cache);
    return p;
}

void dm8_emit_free(struct dm8_emit *p)
{
    if (!p)
        return;
    dm8_table_cache_free(&p->table_cache);
    dm8_redo_free(&p->redo);
    dm8_lob_writes_free(p->lob_writes);
    dm8_unlogged_free(p->unlogged);
    dm8_missing_free(&p->missing);
    buf_free(&p->props);
    buf_free(&p->position);
    free(p);
}

static bool interrupted(struct error *err)
{
    return error_retry(err, "interrupted");
}

/* The commit's SCN, the XID and the ordinal tell an entry from every other. */
static struct entry entry_for(struct dm8_emit *p, enum entry_type type, uint64_t ordinal)
{
    uint8_t digits[NUMBER_MAX_DIGITS];
    p->props.size = 0;
    entry_add_prop(&p->props, "dm8Xid", p->xid);
    if (type == ENTRY_ROWDATA)
        entry_add_prop(&p->props, "dm8Ordinal",
                       (struct span){ digits, (size_t)(number_write(digits, ordinal) - digits) });
    return (struct entry){ .type = type,
                           .origin = { .file = span_of(DM8_LOGFILE_NAME),
                                       .offset = p->commit->scn,
                                       .server_id = p->server_id,
                                       .time_ms = p->time_ms,
                                       .props = buf_span(&p->props) } };
}

static bool end_rows(struct dm8_emit *p, struct error *err)
{
    if (!p->plan || p->rows.bytes == 0)
        return true;
    const struct dm8_table *t = p->plan->table;
    struct entry e = entry_for(p, ENTRY_ROWDATA, p->rows.ordinal);
    e.event = p->rows.event;
    e.origin.length = p->rows.bytes;
    e.schema = span_of(t->def.schema);
    e.table = span_of(t->def.name);
    e.table_id = t->id & INT64_MAX;
    p->rows.bytes = 0;
    return emitter_rows(p->context->emitter, &e) || interrupted(err);
}

static void hide(const struct dm8_table_plan *plan, struct dm8_redo *r)
{
    for (size_t i = 0; plan->hidden && i < plan->table->def.column_count; i++) {
        if (plan->hidden[i] && r->before)
            r->before[i].state = VALUE_ABSENT;
        if (plan->hidden[i] && r->after)
            r->after[i].state = VALUE_ABSENT;
    }
}

/* A flat message gives a column that only the before image has as unchanged. */
static void drop_replaced(const struct dm8_table *t, struct dm8_redo *r)
{
    for (size_t i = 0; r->event == EVENT_UPDATE && i < t->def.column_count; i++) {
        if (r->after[i].state == VALUE_ABSENT)
            r->before[i].state = VALUE_ABSENT;
    }
}

static bool name_change(const struct dm8_emit *p, const struct dm8_change *change,
                        struct error *err)
{
    const struct dm8_table *t = p->plan->table;
    return error_prefix(err, "%s.%s at SCN %" PRIu64 ", XID %016" PRIX64, t->def.schema,
                        t->def.name, change->scn, p->commit->xid);
}

/* Whether the values that are read back can be of any size. Such a row ends its entry. */
static bool may_be_long(const struct dm8_row_change *c)
{
    for (size_t i = 0; i < c->plan->table->def.column_count; i++) {
        if (c->redo->unlogged[i] != DM8_UNLOGGED_NONE &&
            !dm8_may_be_inexact(&c->plan->table->def.columns[i]))
            return true;
    }
    return false;
}

static bool add_row(struct dm8_emit *p, const struct dm8_row_change *c, bool by_row_id,
                    struct error *err)
{
    struct dm8_redo *r = c->redo;
    bool has_unlogged = dm8_unlogged_select(p->unlogged, c->plan, r), found = true;
    if (r->event != p->rows.event && !end_rows(p, err))
        return false;
    if (r->after)
        entry_mark_updated(r->before, r->after, c->plan->table->def.column_count);
    if ((has_unlogged && !(by_row_id ? dm8_unlogged_fill_by_row_id(p->unlogged, c, &found, err)
                                     : dm8_unlogged_fill(p->unlogged, c, err))) ||
        (!by_row_id && !dm8_unlogged_validate_inexact(p->unlogged, c, err)))
        return oversize_is_no_memory(err) ? false : name_change(p, c->change, err);
    if (!found) { /* its DELETE follows */
        emitter_omit_row(p->context->emitter);
        return end_rows(p, err);
    }
    if (r->any_promoted)
        dm8_table_cache_promote(&p->table_cache, c->plan, r);
    drop_replaced(c->plan->table, r);
    hide(c->plan, r);
    emitter_row(p->context->emitter, c->plan->layout, r->before, r->after);
    if (p->rows.bytes == 0)
        p->rows.ordinal = p->ordinal;
    p->rows.event = r->event;
    p->rows.bytes += c->change->text.size > 0 ? c->change->text.size : 1;
    return (p->rows.bytes < ENTRY_TEXT_BYTES && !(has_unlogged && may_be_long(c))) ||
           end_rows(p, err);
}

/* err says why a wanted row cannot be delivered. Returns true if the row is to be skipped. */
static bool refuse(struct dm8_emit *p, const struct dm8_change *change, struct error *err)
{
    const struct dm8_table *t = p->plan->table;
    name_change(p, change, err);
    if (t->def.state != TABLE_SKIPPED && !p->settings->filter.table_error)
        return false;
    p->context->progress->skips++;
    log_warning(p->settings->name, "skipped a row by order of %s: %s",
                t->def.state == TABLE_SKIPPED ? "canalctl schema" : "filter.table.error",
                err->cause);
    return true;
}

static void hint_schema(const struct dm8_emit *p, struct error *err)
{
    const struct dm8_table *t = p->plan->table;
    /* A table that this transaction creates has no name yet at the position before it. */
    char *name = p->creates ? xasprintf("OBJ# %" PRIu64, t->id) : xstrdup(t->def.name);
    error_hint(err,
               "Run canalctl schema %s '%s.%s' with --reread, with --define and its CREATE TABLE "
               "of that time, or with --skip.",
               p->settings->name, t->def.schema, name);
    free(name);
}

static void hint_seek(const struct dm8_emit *p, const char *first, struct error *err)
{
    error_hint(err, "%s Or leave the table out of the filter.", first);
    remedy_add_seek(err, p->settings->name, "--scn %" PRIu64, p->commit->scn + 1);
}

static void explain(const struct dm8_emit *p, enum dm8_redo_result result, struct error *err)
{
    if (result == DM8_REDO_MISMATCH) {
        error_fatal(err, "table-mismatch", "%s", err->cause);
        hint_schema(p, err);
    } else if (result == DM8_REDO_INCOMPLETE) {
        error_fatal(err, "dm8-row-incomplete", "%s", err->cause);
        hint_seek(p, "Set RLOG_APPEND_LOGIC to 2, which does not mend what is logged already.",
                  err);
    } else {
        error_fatal(err, "dm8-redo-unreadable", "%s", err->cause);
        hint_seek(p,
                  "Please report this. The file that canalctl dm8 capture makes would help, but it "
                  "holds the values of every table and column, filtered or not.",
                  err);
    }
}

static bool aim(struct dm8_emit *p, const struct dm8_change *change, struct error *err)
{
    if (p->plan && change->object == p->object && change->object != 0)
        return true;
    if (!end_rows(p, err))
        return false;
    p->object = change->object;
    p->plan = NULL; /* in case the search, which may free it, is abandoned */
    p->plan = dm8_table_cache_find(&p->table_cache, change, err);
    return p->plan;
}

static bool take_lob_record(struct dm8_emit *p, const struct dm8_change *change, struct error *err)
{
    struct dm8_row_change c = { p->commit, change, p->ordinal, NULL, &p->redo };
    if (!dm8_lob_writes_is_update(p->lob_writes, p->ordinal))
        return true;
    if (!aim(p, change, err))
        return false;
    c.plan = p->plan;
    return !c.plan->layout || add_row(p, &c, !dm8_lob_writes_parse(p->lob_writes, &c), err);
}

static bool take_row(struct dm8_emit *p, const struct dm8_change *change, struct error *err)
{
    enum entry_event event = dm8_event_of(change->code);
    if (dm8_is_filtered(&p->settings->filter, event))
        return true;
    if (dm8_is_lob_record(change->code))
        return take_lob_record(p, change, err);
    if (!aim(p, change, err))
        return false;
    const struct dm8_table *t = p->plan->table;
    if (!p->plan->wanted)
        return true;
    if (event == EVENT_NONE) {
        error_fatal(err, "dm8-operation", "OPERATION_CODE %" PRId64 " cannot be decoded",
                    change->code);
        hint_seek(p, "The log does not say what changed.", err);
    } else if (t->def.state != TABLE_KNOWN) {
        error_fatal(err, "table-unknown", "the table's structure is not known: %s",
                    t->def.unknown_reason ? t->def.unknown_reason : "no reason is stored");
        hint_schema(p, err);
    } else {
        enum dm8_redo_result result = dm8_redo_parse(&p->redo, change->text, t, err);
        if (result == DM8_REDO_GOOD && p->redo.event == event) {
            struct dm8_row_change c = { p->commit, change, p->ordinal, p->plan, &p->redo };
            dm8_lob_writes_set_unlogged(p->lob_writes, &c);
            return add_row(p, &c, false, err);
        }
        if (result == DM8_REDO_GOOD)
            error_set(err, "SQL_REDO does not fit OPERATION_CODE %" PRId64, change->code);
        explain(p, result, err);
    }
    return refuse(p, change, err);
}

static bool take_statement(struct dm8_emit *p, struct dm8_ddl_event *s, struct error *err)
{
    if (!end_rows(p, err))
        return false;
    p->plan = NULL;
    return dm8_emit_ddl(p->context, p->table_cache.tables, p->commit, s,
                        entry_for(p, ENTRY_ROWDATA, p->ordinal), err);
}

/* CREATE TABLE AS SELECT may be logged after its rows, and must reach consumers before them. */
static bool look_ahead(void *arg, const struct dm8_change *change, struct error *err)
{
    struct dm8_emit *p = arg;
    bool good = true;
    if (change->code == DM8_DDL) {
        struct dm8_ddl_event s;
        dm8_ddl_event_read(&s, change, dm8_schema_syntax(p->table_cache.tables));
        if (dm8_ddl_event_alters(&s))
            p->table_cache.server =
                NULL; /* it could tell only how this transaction leaves a table */
        p->creates |= s.ddl.from_query;
        good = !s.ddl.from_query || take_statement(p, &s, err);
        dm8_ddl_event_free(&s);
    }
    p->ordinal++;
    return good;
}

static bool take_change(void *arg, const struct dm8_change *change, struct error *err)
{
    struct dm8_emit *p = arg;
    bool good;
    if (change->code == DM8_DDL) {
        struct dm8_ddl_event s;
        dm8_ddl_event_read(&s, change, dm8_schema_syntax(p->table_cache.tables));
        good = (p->creates && s.ddl.from_query) || take_statement(p, &s, err);
        dm8_ddl_event_free(&s);
    } else {
        good = !dm8_missing_admit(&p->missing, change) || take_row(p, change, err);
    }
    p->ordinal++;
    return good && (!cancel_requested(p->context->cancel) || interrupted(err));
}

static bool take_transaction(struct dm8_emit *p, struct error *err)
{
    const struct dm8_commit *c = p->commit;
    struct entry begin = entry_for(p, ENTRY_BEGIN, 0);
    uint64_t id[] = { p->server_id, c->scn, c->xid };
    emitter_begin(p->context->emitter, &begin, (struct span){ (const uint8_t *)id, sizeof id });
    if (c->has_ddl && !dm8_commit_each(c, look_ahead, p, err))
        return false;
    p->ordinal = 0;
    if (!dm8_commit_each(c, take_change, p, err) || !end_rows(p, err))
        return false;
    struct entry end = entry_for(p, ENTRY_END, 0);
    end.transaction_id = p->xid;
    return emitter_end(p->context->emitter, &end) || interrupted(err);
}

/* Adds to p->missing what the change does to wanted tables without logging the rows. */
static bool find_missing(void *arg, const struct dm8_change *change, struct error *err)
{
    struct dm8_emit *p = arg;
    return dm8_missing_add(&p->missing, p->commit, change, err);
}

static bool take_commit(void *emit, struct error *err)
{
    struct dm8_emit *p = emit;
    dm8_missing_clear(&p->missing);
    if ((p->commit->has_ddl || p->commit->has_others) &&
        (!dm8_commit_each(p->commit, find_missing, p, err) ||
         !dm8_lob_writes_collect(p->lob_writes, p->commit, &p->missing.rows, err) ||
         !dm8_missing_validate(&p->missing, p->commit, err)))
        return false;
    return p->commit->has_rows ? take_transaction(p, err)
                               : dm8_commit_each(p->commit, take_change, p, err);
}

/* Adds the table to an error for want of memory. Returns false. */
static bool name_table(const struct dm8_emit *p, struct error *err)
{
    if (!p->plan || !p->plan->wanted || !oversize_is_no_memory(err))
        return false;
    const struct dm8_table *t = p->plan->table;
    return oversize_name_table(span_of(t->def.schema), span_of(t->def.name), err);
}

bool dm8_emit_txn(void *emit, const struct dm8_commit *commit, struct error *err)
{
    struct dm8_emit *p = emit;
    p->commit = commit;
    if (commit->time != 0)
        p->time_ms = dm8_datetime_to_utc(p->zone, commit->time);
    p->xid.data = p->xid_digits;
    p->xid.size = (size_t)(number_write(p->xid_digits, commit->xid) - p->xid_digits);
    p->ordinal = 0;
    p->creates = false;
    p->plan = NULL;
    p->table_cache.server = p->server;
    dm8_unlogged_next_commit(p->unlogged);
    dm8_schema_apply_overrides(p->table_cache.tables, commit->scn);
    if (!oversize_guard(take_commit, p, err))
        return name_table(p, err);
    p->context->progress->read_until_ms = p->time_ms;
    return emitter_commit(p->context->emitter,
                          dm8_position_format(p->table_cache.at, &p->position)) ||
           interrupted(err);
}
