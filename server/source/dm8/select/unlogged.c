/* Rows are read back in batches. A batch starts at a row with an unlogged value. It then reads
 * ahead in the same mining run, and collects the keys of further such rows, of any table and
 * transaction, up to the next DDL or the next commit that is not yet visible. A table's rows are
 * selected when the first of them is reached. A row that its batch lacks is read by itself.
 *
 * A read that comes after a row's key has changed misses the row, or finds another. The later
 * UPDATE that changed the key corrects that: its values are read back too, and are flagged as
 * updated if it may have been committed before an earlier read. */
#include "source/dm8/select/unlogged.h"

#include <stdlib.h>

#include "base/log.h"
#include "protocol/alloc.h"
#include "schema/column_filter.h"
#include "source/dm8/row/inexact.h"
#include "source/dm8/select/lookup.h"
#include "source/dm8/settings.h"
#include "source/note.h"

enum {
    BATCH_ROWS = 10000,
    BATCH_KEY_BYTES = 1 << 20,
    BATCH_VALUE_BYTES = 4 << 20, /* which its tables share */
    MAX_TABLES = 1000,           /* in dm8_unlogged.tables, between batches */
};

/* Where a change is: the number of its commit since the stream started, and its ordinal in that
 * commit. */
struct change_pos {
    uint64_t commit, ordinal;
};

struct unlogged_table {
    struct dm8_lookup *batched, *single, *by_row_id; /* each is made when first needed */
    struct buf positions; /* a struct change_pos for each of its rows in the batch */
    size_t next;          /* the offset in positions of the next row */
    bool warned;
};

struct dm8_unlogged {
    const struct source_context *context;
    struct dm8_table_cache *table_cache;
    struct dm8_lookups lookups;
    uint64_t commit_count;

    struct map tables;          /* table id -> struct unlogged_table */
    uint64_t version;           /* dm8_schema_version, for which tables is valid */
    struct dm8_lookup *last;    /* the lookup that was read from last */
    struct entry_value *values; /* the row that was read last */
    struct map warnings;        /* the warnings that a replay has given */

    /* Of the batch. */
    struct change_pos end;   /* the first change that has not been read ahead */
    struct buf batch_tables; /* a pointer to each struct unlogged_table that has rows in it */
    size_t rows, key_bytes;
    struct dm8_redo redo;
};

static bool is_before(struct change_pos a, struct change_pos b)
{
    return a.commit != b.commit ? a.commit < b.commit : a.ordinal < b.ordinal;
}

struct dm8_unlogged *dm8_unlogged_new(const struct source_context *context,
                                      struct dm8_session *session,
                                      struct dm8_table_cache *table_cache)
{
    struct dm8_unlogged *u = xmalloc(sizeof *u);
    *u = (struct dm8_unlogged){ .context = context,
                                .table_cache = table_cache,
                                .lookups.later = { .session = session, .at = table_cache->at },
                                .values = xcalloc(DM8_MAX_COLUMNS + 1, sizeof *u->values) };
    /* An earlier run may have read until now. */
    if (session && !dm8_session_lsn(session, &u->lookups.read_lsn, &(struct error){ 0 }))
        u->lookups.read_lsn = UINT64_MAX;
    return u;
}

static void free_table(void *table)
{
    struct unlogged_table *t = table;
    dm8_lookup_free(t->batched);
    dm8_lookup_free(t->single);
    dm8_lookup_free(t->by_row_id);
    buf_free(&t->positions);
    free(t);
}

static void clear_tables(struct dm8_unlogged *u)
{
    map_clear(&u->tables, free_table);
    u->version = dm8_schema_version(u->table_cache->tables);
    u->last = NULL;
    u->batch_tables.size = 0;
    u->end = (struct change_pos){ 0 };
}

void dm8_unlogged_free(struct dm8_unlogged *u)
{
    map_clear(&u->tables, free_table);
    map_clear(&u->warnings, NULL);
    dm8_lookups_free(&u->lookups);
    dm8_redo_free(&u->redo);
    buf_free(&u->batch_tables);
    free(u->values);
    free(u);
}

void dm8_unlogged_next_commit(struct dm8_unlogged *u)
{
    u->lookups.visible = is_before((struct change_pos){ ++u->commit_count, 0 }, u->end);
}

static bool may_read_back(const struct dm8_unlogged *u, const struct dm8_table_plan *plan,
                          size_t column)
{
    return !(plan->hidden && plan->hidden[column]) &&
           (!dm8_is_lob(&plan->table->def.columns[column]) || !u->lookups.later.session ||
            dm8_settings_of(u->context->settings)->read_lobs);
}

bool dm8_unlogged_select(const struct dm8_unlogged *u, const struct dm8_table_plan *plan,
                         struct dm8_redo *redo)
{
    const struct dm8_session *session = u->lookups.later.session;
    if (session && plan->may_be_inexact)
        dm8_inexact_set_unlogged(redo, plan->table, session->build);
    if (!redo->any_unlogged)
        return false;
    redo->any_unlogged = false;
    for (size_t i = 0; i < plan->table->def.column_count; i++) {
        if (!may_read_back(u, plan, i))
            redo->unlogged[i] = DM8_UNLOGGED_NONE;
        redo->any_unlogged |= redo->unlogged[i] != DM8_UNLOGGED_NONE;
    }
    return redo->any_unlogged;
}

static struct unlogged_table *find_table(struct dm8_unlogged *u, const struct dm8_table *t)
{
    struct unlogged_table *table = map_get(&u->tables, map_number_key(&t->id));
    if (!table)
        map_put(&u->tables, map_number_key(&t->id), table = xcalloc(1, sizeof *table));
    return table;
}

static bool open_lookup(struct dm8_unlogged *u, struct dm8_lookup **l, const struct dm8_table *t,
                        bool by_row_id, struct error *err)
{
    if (!*l)
        *l = dm8_lookup_new(&u->lookups, t, by_row_id, err);
    return *l;
}

static bool is_inexact(const struct dm8_unlogged *u, const struct column *column,
                       const struct entry_value *logged)
{
    return dm8_inexact_value(column, logged, u->lookups.later.session->build);
}

/* Whether the value was logged as an infinity or a NaN. */
static bool is_non_finite(const struct column *column, const struct entry_value *logged)
{
    return type_is_float(&column->type) && !dm8_is_virtual(column) && logged->state == VALUE_ABSENT;
}

/* Whether l has a key, and image has the exact values of it. */
static bool has_key(const struct dm8_unlogged *u, const struct dm8_lookup *l,
                    const struct dm8_table *t, const struct entry_value *image)
{
    for (size_t i = 0; i < l->key_count; i++) {
        const struct entry_value *value = &image[l->key[i]];
        if (value->state == VALUE_ABSENT || is_inexact(u, &t->def.columns[l->key[i]], value))
            return false;
    }
    return l->key_count > 0;
}

static bool fail_without_key(const struct dm8_lookup *l, struct error *err)
{
    return error_fatal(err, "key-missing",
                       l->key_count == 0 ? "the table has no primary key"
                                         : "the redo archive lacks the exact value of its key");
}

static void set_needed(struct dm8_lookup *l, const struct dm8_table *t, const struct dm8_redo *redo)
{
    for (size_t i = 0; i < t->def.column_count; i++)
        l->needed[i] |= redo->unlogged[i] != DM8_UNLOGGED_NONE;
}

/* Adds the row at u->end to the batch, if redo has its key. */
static bool add_row(struct dm8_unlogged *u, const struct dm8_table *t, const struct dm8_redo *redo,
                    struct error *err)
{
    struct unlogged_table *table = find_table(u, t);
    if (!open_lookup(u, &table->batched, t, false, err))
        return false;
    struct dm8_lookup *l = table->batched;
    if (!has_key(u, l, t, redo->after))
        return true;
    if (table->positions.size == 0) {
        if (!dm8_lookup_begin(l, err))
            return false;
        buf_add(&u->batch_tables, (const void *)&table, sizeof(void *));
    }
    set_needed(l, t, redo);
    read_back_add(l->read_back, NULL, redo->after);
    buf_add(&table->positions, &u->end, sizeof u->end);
    u->rows++;
    for (size_t i = 0; i < l->key_count; i++)
        u->key_bytes += redo->after[l->key[i]].text.size;
    return true;
}

struct read_ahead {
    struct dm8_unlogged *unlogged;
    uint64_t to_skip; /* changes, which the batch already has */
    bool has_others;  /* of the commit */
    bool ended;       /* the batch is complete, so a false result is no error */
};

/* Flags every LOB of the row as unlogged, since a LOB write of the same transaction may change any
 * of them. */
static void flag_lobs(const struct dm8_table *t, struct dm8_redo *redo)
{
    for (size_t i = 0; i < t->def.column_count; i++) {
        if (dm8_is_lob(&t->def.columns[i]))
            redo->unlogged[i] = DM8_UNLOGGED_SET;
        redo->any_unlogged |= redo->unlogged[i] != DM8_UNLOGGED_NONE;
    }
}

/* A quick test that spares most tables a second parse. A row that it misses is read by itself. */
static bool may_have_unlogged(const struct dm8_table *t)
{
    for (const struct column *c = t->def.columns; c < t->def.columns + t->def.column_count; c++) {
        if (dm8_is_virtual(c) || dm8_is_lob(c) || dm8_may_be_inexact(c) ||
            c->type.kind == TYPE_UNKNOWN)
            return true;
    }
    return false;
}

/* Parses change into u->redo and returns its table's plan, or returns NULL if the batch has no use
 * for it. An error is ignored here, and reported when the change is delivered. */
static const struct dm8_table_plan *parse_ahead(const struct read_ahead *p,
                                                const struct dm8_change *change)
{
    struct dm8_unlogged *u = p->unlogged;
    struct error ignored;
    enum entry_event event = dm8_event_of(change->code);
    const struct dm8_table *t = dm8_schema_get(u->table_cache->tables, change->object);
    if ((event != EVENT_INSERT && event != EVENT_UPDATE) || !t || t->def.state != TABLE_KNOWN ||
        !may_have_unlogged(t) || !dm8_table_cache_is_stable(u->table_cache, t) ||
        filter_drops_rows(&u->context->settings->filter, event))
        return NULL;
    const struct dm8_table_plan *plan = dm8_table_cache_find(u->table_cache, change, &ignored);
    if (!plan || !plan->included ||
        dm8_redo_parse(&u->redo, change->text, plan->table, &ignored) != DM8_REDO_GOOD ||
        !u->redo.after)
        return NULL;
    if (p->has_others)
        flag_lobs(plan->table, &u->redo);
    return plan;
}

static bool read_ahead_change(void *read_ahead, const struct dm8_change *change, struct error *err)
{
    struct read_ahead *p = read_ahead;
    struct dm8_unlogged *u = p->unlogged;
    if (p->to_skip > 0) {
        p->to_skip--;
        return true;
    }
    p->ended = change->code == DM8_DDL || u->rows >= BATCH_ROWS ||
               u->key_bytes >= BATCH_KEY_BYTES || cancel_requested(u->context->cancel);
    if (p->ended)
        return false;
    const struct dm8_table_plan *plan = parse_ahead(p, change);
    if (plan && dm8_unlogged_select(u, plan, &u->redo) && !add_row(u, plan->table, &u->redo, err))
        return false;
    u->end.ordinal++;
    return true;
}

static bool read_ahead_commit(void *read_ahead, const struct dm8_commit *commit, struct error *err)
{
    struct read_ahead *p = read_ahead;
    struct dm8_unlogged *u = p->unlogged;
    u->end = (struct change_pos){ u->end.commit + 1, 0 };
    p->has_others = commit->has_others;
    p->ended = map_get(&u->lookups.invisible_xids, map_number_key(&commit->xid));
    return !p->ended && dm8_commit_each(commit, read_ahead_change, p, err);
}

static size_t batch_table_count(const struct dm8_unlogged *u)
{
    return u->batch_tables.size / sizeof(void *);
}

static struct unlogged_table *batch_table(const struct dm8_unlogged *u, size_t i)
{
    return ((struct unlogged_table **)u->batch_tables.data)[i];
}

/* Begins a batch at c, which has a key. */
static bool begin_batch(struct dm8_unlogged *u, const struct dm8_row_change *c, struct error *err)
{
    for (size_t i = 0; i < batch_table_count(u); i++) {
        read_back_drop_rows(batch_table(u, i)->batched->read_back);
        buf_free(&batch_table(u, i)->positions);
        batch_table(u, i)->next = 0;
    }
    u->batch_tables.size = u->rows = u->key_bytes = 0;
    u->end = (struct change_pos){ u->commit_count, c->ordinal };
    u->lookups.visible = false; /* so that invisible_xids is read after all these commits */
    if (!add_row(u, c->plan->table, c->redo, err))
        return false;
    u->end.ordinal++;
    struct read_ahead p = { .unlogged = u, .to_skip = 1, .has_others = c->commit->has_others };
    bool good = dm8_commit_each_from(c->commit, c->change->offset, read_ahead_change, &p, err) &&
                dm8_commit_each_later(c->commit, read_ahead_commit, &p, err);
    for (size_t i = 0; i < batch_table_count(u); i++)
        read_back_limit(batch_table(u, i)->batched->read_back,
                        BATCH_VALUE_BYTES / batch_table_count(u));
    return good || p.ended;
}

/* Skips the batch's rows of table that lie before c. Returns whether c is then the next row of
 * table->batched, with all the columns that c lacks. */
static bool advance_batch_to(const struct dm8_unlogged *u, struct unlogged_table *table,
                             const struct dm8_row_change *c)
{
    struct change_pos own = { u->commit_count, c->ordinal }, next;
    for (;; table->next += sizeof next) {
        if (table->next == table->positions.size)
            return false;
        memcpy(&next, table->positions.data + table->next, sizeof next);
        if (!is_before(next, own))
            break;
        read_back_skip(table->batched->read_back);
    }
    for (size_t i = 0; i < c->plan->table->def.column_count; i++) {
        if (c->redo->unlogged[i] != DM8_UNLOGGED_NONE && !table->batched->needed[i])
            return false;
    }
    if (is_before(own, next))
        return false;
    table->next += sizeof next;
    return true;
}

/* Whether c is an UPDATE of a column of l's key. */
static bool moves_key(const struct dm8_lookup *l, const struct dm8_row_change *c)
{
    for (size_t i = 0; c->redo->before && i < l->key_count; i++) {
        if (l->key[i] < c->plan->table->def.column_count && c->redo->after[l->key[i]].updated)
            return true;
    }
    return false;
}

/* Whether what was logged for column i shows that u->values has a later value. The change that has
 * replaced or deleted the value then follows in the stream. */
static bool is_superseded(const struct dm8_unlogged *u, const struct dm8_row_change *c, size_t i)
{
    const struct column *column = &c->plan->table->def.columns[i];
    const struct entry_value *logged = &c->redo->after[i];
    bool non_finite = is_non_finite(column, logged) && !dm8_is_lob_record(c->change->code);
    return (non_finite || is_inexact(u, column, logged)) &&
           !dm8_inexact_fits(column, logged, &u->values[i]);
}

/* Whether a value that was read for an unchanged column goes into the before image too. An inexact
 * value is replaced in both images, and a LOB write has no other source for its before image. */
static bool fills_before_image(const struct dm8_row_change *c, const struct column *column)
{
    return dm8_may_be_inexact(column) ||
           (dm8_is_lob_record(c->change->code) && !dm8_is_lob(column));
}

/* Fills c->redo from the next row of l. */
static bool fill_from(struct dm8_unlogged *u, struct dm8_lookup *l, const struct dm8_row_change *c,
                      struct error *err)
{
    const struct dm8_table *t = c->plan->table;
    struct dm8_redo *redo = c->redo;
    bool may_have_missed = c->commit->scn <= u->lookups.read_lsn && moves_key(l, c), lost;
    if (u->last && u->last != l)
        read_back_trim(u->last->read_back);
    u->last = l;
    memset(u->values, 0, (t->def.column_count + 1) * sizeof *u->values);
    if (!read_back_fill(l->read_back, u->values, &lost, err))
        return false;
    if (lost || (u->values[l->key[0]].state == VALUE_ABSENT && dm8_lookup_misses_rows(l)))
        return error_fatal(err, "key-missing", "its key does not find a single row");
    for (size_t i = 0; i < t->def.column_count; i++) {
        if (redo->unlogged[i] == DM8_UNLOGGED_NONE || u->values[i].state == VALUE_ABSENT ||
            is_superseded(u, c, i))
            continue;
        redo->after[i] = u->values[i];
        redo->after[i].updated = redo->unlogged[i] == DM8_UNLOGGED_SET || may_have_missed;
        if (redo->unlogged[i] == DM8_UNLOGGED_KEPT && fills_before_image(c, &t->def.columns[i]))
            redo->before[i] = u->values[i];
    }
    return true;
}

static bool fill_unbatched(struct dm8_unlogged *u, struct dm8_lookup *l,
                           const struct entry_value *key, const struct dm8_row_change *c,
                           struct error *err)
{
    if (!dm8_lookup_begin(l, err))
        return false;
    set_needed(l, c->plan->table, c->redo);
    read_back_add(l->read_back, NULL, key);
    return fill_from(u, l, c, err);
}

static bool fill_by_key(struct dm8_unlogged *u, struct unlogged_table *table,
                        const struct dm8_row_change *c, struct error *err)
{
    const struct dm8_table *t = c->plan->table;
    if (!open_lookup(u, &table->batched, t, false, err))
        return false;
    if (!has_key(u, table->batched, t, c->redo->after))
        return fail_without_key(table->batched, err);
    if (!is_before((struct change_pos){ u->commit_count, c->ordinal }, u->end) &&
        !begin_batch(u, c, err))
        return false;
    if (advance_batch_to(u, table, c))
        return fill_from(u, table->batched, c, err);
    return open_lookup(u, &table->single, t, false, err) &&
           fill_unbatched(u, table->single, c->redo->after, c, err);
}

static bool hint_key(struct error *err)
{
    return error_hint(
        err, "Give the table a primary key, hide the column with "
             "canal.instance.filter.black.field, or name the table in "
             "canald.missing.rows.ignore to let its rows pass without such values, or with inexact "
             "ones. canald.dm8.read.lobs=false leaves out all LOBs that the redo archive lacks.");
}

/* Names c's first unlogged column in err. Returns false. */
static bool prefix_column(const struct dm8_row_change *c, struct error *err)
{
    size_t i = 0;
    while (c->redo->unlogged[i] == DM8_UNLOGGED_NONE)
        i++;
    return error_prefix(err, "cannot read back %s, whose value the redo archive lacks",
                        c->plan->table->def.columns[i].name);
}

/* err says why a row of t cannot be found. Returns true, with one warning for each table, if the
 * row may be delivered without its unlogged values. Otherwise adds the remedy to err. */
static bool allow_without_key(struct dm8_unlogged *u, struct unlogged_table *table,
                              const struct dm8_row_change *c, struct error *err)
{
    const struct source_context *context = u->context;
    const struct dm8_table *t = c->plan->table;
    bool ignored;
    if (!filter_ignores_missing_rows(context->filter, table_name_of(&t->def), &ignored, err))
        return false;
    if (!ignored && !context->observer && !context->shared)
        return hint_key(err);
    note_add_rows(emitter_notes(context->emitter),
                  &(struct note_rows){ ROWS_INCOMPLETE, c->redo->event, table_name_of(&t->def),
                                       .code = err->code, .cause = err->cause });
    if (context->shared)
        return true;
    if (!table->warned)
        log_warning(context->settings->name,
                    "table %s.%s: %s; its rows pass without such values, or with inexact ones",
                    t->def.schema, t->def.name, err->cause);
    table->warned = true;
    context->stats->statements++;
    return true;
}

#define LEFT_OUT "is left out where the redo archive lacks it"

static void warn_once(struct dm8_unlogged *u, const struct dm8_table *t, size_t column,
                      const char *what)
{
    char *text =
        xasprintf("%s.%s.%s %s", t->def.schema, t->def.name, t->def.columns[column].name, what);
    if (!map_put(&u->warnings, span_of(text), u))
        log_warning(u->context->settings->name, "%s, as a replay cannot read it back", text);
    free(text);
}

static void warn_left_out(struct dm8_unlogged *u, const struct dm8_row_change *c)
{
    for (size_t i = 0; i < c->plan->table->def.column_count; i++) {
        if (c->redo->unlogged[i] != DM8_UNLOGGED_NONE && c->redo->after[i].state == VALUE_ABSENT)
            warn_once(u, c->plan->table, i, LEFT_OUT);
    }
}

/* A capture does not name the build of DM8, so this warns only of values that are inexact on every
 * build. */
static void warn_inexact(struct dm8_unlogged *u, const struct dm8_table *t,
                         const struct entry_value *image)
{
    for (size_t i = 0; image && i < t->def.column_count; i++) {
        if (is_non_finite(&t->def.columns[i], &image[i]))
            warn_once(u, t, i, LEFT_OUT);
        else if (dm8_inexact_value(&t->def.columns[i], &image[i], UINT32_MAX))
            warn_once(u, t, i, "is given as logged, which may be inexact");
    }
}

/* Makes c the change for which the lookups read, and returns the state of its table. */
static struct unlogged_table *begin_change(struct dm8_unlogged *u, const struct dm8_row_change *c)
{
    bool in_batch = is_before((struct change_pos){ u->commit_count, c->ordinal }, u->end);
    if (u->version != dm8_schema_version(u->table_cache->tables) ||
        (u->tables.count > MAX_TABLES && !in_batch))
        clear_tables(u);
    u->lookups.later.commit = c->commit;
    u->lookups.later.change = c->change;
    return find_table(u, c->plan->table);
}

static void set_updated(const struct dm8_row_change *c)
{
    for (size_t i = 0; i < c->plan->table->def.column_count; i++) {
        if (c->redo->unlogged[i] != DM8_UNLOGGED_NONE)
            c->redo->after[i].updated = c->redo->unlogged[i] == DM8_UNLOGGED_SET;
    }
}

bool dm8_unlogged_fill(struct dm8_unlogged *u, const struct dm8_row_change *c, struct error *err)
{
    set_updated(c);
    if (!u->lookups.later.session) {
        warn_left_out(u, c);
        return true;
    }
    struct unlogged_table *table = begin_change(u, c);
    if (fill_by_key(u, table, c, err))
        return true;
    prefix_column(c, err);
    return error_has_code(err, "key-missing") && allow_without_key(u, table, c, err);
}

/* Returns the first delivered column whose value in the before image is inexact, or is missing from
 * the key. Returns NULL if there is none. */
static const struct column *find_inexact(const struct dm8_unlogged *u,
                                         const struct dm8_row_change *c)
{
    const struct dm8_table *t = c->plan->table;
    for (size_t i = 0; i < t->def.column_count; i++) {
        const struct column *column = &t->def.columns[i];
        const struct entry_value *value = &c->redo->before[i];
        bool lacking =
            (value->state == VALUE_ABSENT && column->key) || is_non_finite(column, value);
        if ((lacking || is_inexact(u, column, value)) && may_read_back(u, c->plan, i))
            return column;
    }
    return NULL;
}

bool dm8_unlogged_validate_inexact(struct dm8_unlogged *u, const struct dm8_row_change *c,
                                   struct error *err)
{
    const struct dm8_table *t = c->plan->table;
    const struct entry_value *before = c->redo->before;
    if (!c->plan->may_be_inexact)
        return true;
    if (!u->lookups.later.session) {
        warn_inexact(u, t, before);
        warn_inexact(u, t, c->redo->after);
        return true;
    }
    const struct column *first = before ? find_inexact(u, c) : NULL;
    if (!first)
        return true;
    struct unlogged_table *table = begin_change(u, c);
    if (!open_lookup(u, &table->batched, t, false, err))
        return false;
    if (has_key(u, table->batched, t, before))
        return true;
    fail_without_key(table->batched, err);
    error_prefix(err,
                 "cannot tell which row changed, as the redo archive lacks the old value of %s",
                 first->name);
    return allow_without_key(u, table, c, err);
}

bool dm8_unlogged_fill_by_row_id(struct dm8_unlogged *u, const struct dm8_row_change *c,
                                 bool *found, struct error *err)
{
    const struct dm8_table *t = c->plan->table;
    struct unlogged_table *table = begin_change(u, c);
    set_updated(c);
    u->values[t->def.column_count] =
        (struct entry_value){ c->change->row_id, VALUE_PRESENT, false };
    bool good = open_lookup(u, &table->by_row_id, t, true, err) &&
                fill_unbatched(u, table->by_row_id, u->values, c, err);
    *found = u->values[t->def.column_count].state != VALUE_ABSENT;
    return good || prefix_column(c, err);
}

static bool will_be_unlogged(const struct dm8_session *s, const struct column *c)
{
    return dm8_is_virtual(c) || dm8_inexact_column(c, s->build) ||
           (dm8_is_lob(c) && dm8_settings_of(s->settings)->read_lobs);
}

bool dm8_unlogged_check(const struct source_context *context, const struct dm8_session *session,
                        struct history *history, const struct dm8_table *t, struct error *err)
{
    const struct instance_settings *s = context->settings;
    struct table_name name = table_name_of(&t->def);
    const char *unlogged_column = NULL;
    bool keyed = false, exact = true, ignored;
    for (const struct column *c = t->def.columns; c < t->def.columns + t->def.column_count; c++) {
        keyed |= c->key;
        exact &= !c->key || !will_be_unlogged(session, c);
        if (!unlogged_column && will_be_unlogged(session, c) &&
            column_filter_delivers(history, name, c->name))
            unlogged_column = c->name;
    }
    if (!filter_ignores_missing_rows(context->filter, name, &ignored, err))
        return false;
    if ((keyed && exact) || !unlogged_column || ignored ||
        (filter_drops_rows(&s->filter, EVENT_INSERT) &&
         filter_drops_rows(&s->filter, EVENT_UPDATE)))
        return true;
    error_set(err,
              "%s.%s will stop the instance: the redo archive lacks values of %s, and there is no "
              "exact key by which to read them back",
              t->def.schema, t->def.name, unlogged_column);
    return hint_key(err);
}
