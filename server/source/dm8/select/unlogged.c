/* Rows are read in batches. A batch starts at a row with a gap, and takes the keys of the rows that
 * follow in the same mining run, of any table and transaction, up to the next DDL or commit that is
 * not yet visible. Each table's rows are then read when they are reached. A row that its batch has
 * not foreseen is read by itself.
 *
 * A read that comes after a row's key has changed misses the row, or finds another. The UPDATE that
 * changed the key puts that right, and so marks the values as updated if it may have overtaken a
 * read. */
#include "source/dm8/select/unlogged.h"

#include <stdlib.h>

#include "base/log.h"
#include "protocol/alloc.h"
#include "schema/column_filter.h"
#include "source/dm8/row/inexact.h"
#include "source/dm8/select/lookup.h"
#include "source/dm8/settings.h"

enum {
    BATCH_ROWS = 10000,
    BATCH_KEY_BYTES = 1 << 20,
    BATCH_VALUE_BYTES = 4 << 20, /* which its tables share */
    MOST_TABLES = 1000,          /* that are kept in mind between batches */
};

/* A change, counted from the start of the run. */
struct turn {
    uint64_t commit, ordinal;
};

struct gap_table {
    struct dm8_lookup *batched, *single, *by_row_id; /* each is made when first needed */
    struct buf turns;                                /* of its rows in the batch */
    size_t next;                                     /* offset in turns */
    bool warned;
};

struct dm8_unlogged {
    const struct source_context *context;
    struct dm8_table_cache *table_cache;
    struct dm8_lookups lookups;
    uint64_t commits;

    struct map tables;       /* id -> struct gap_table */
    uint64_t version;        /* of the definitions that those have */
    struct dm8_lookup *last; /* that was read from */
    struct entry_value *read;
    struct map reported; /* the warnings that a replay has given */

    /* Of the batch. */
    struct turn end;    /* the first change that it has not looked at */
    struct buf members; /* a pointer to each of its tables */
    size_t rows, key_bytes;
    struct dm8_redo redo;
};

static bool is_before(struct turn a, struct turn b)
{
    return a.commit != b.commit ? a.commit < b.commit : a.ordinal < b.ordinal;
}

struct dm8_unlogged *dm8_unlogged_new(const struct source_context *context,
                                      struct dm8_session *server,
                                      struct dm8_table_cache *table_cache)
{
    struct dm8_unlogged *g = xmalloc(sizeof *g);
    *g = (struct dm8_unlogged){ .context = context,
                                .table_cache = table_cache,
                                .lookups.later = { .server = server, .at = table_cache->at },
                                .read = xcalloc(DM8_MAX_COLUMNS + 1, sizeof *g->read) };
    /* An earlier run may have read until now. */
    if (server && !dm8_session_lsn(server, &g->lookups.read_lsn, &(struct error){ 0 }))
        g->lookups.read_lsn = UINT64_MAX;
    return g;
}

static void free_table(void *table)
{
    struct gap_table *t = table;
    dm8_lookup_free(t->batched);
    dm8_lookup_free(t->single);
    dm8_lookup_free(t->by_row_id);
    buf_free(&t->turns);
    free(t);
}

static void forget_tables(struct dm8_unlogged *g)
{
    map_clear(&g->tables, free_table);
    g->version = dm8_schema_version(g->table_cache->tables);
    g->last = NULL;
    g->members.size = 0;
    g->end = (struct turn){ 0 };
}

void dm8_unlogged_free(struct dm8_unlogged *g)
{
    map_clear(&g->tables, free_table);
    map_clear(&g->reported, NULL);
    dm8_lookups_free(&g->lookups);
    dm8_redo_free(&g->redo);
    buf_free(&g->members);
    free(g->read);
    free(g);
}

void dm8_unlogged_next_commit(struct dm8_unlogged *g)
{
    g->lookups.visible = is_before((struct turn){ ++g->commits, 0 }, g->end);
}

static bool is_wanted(const struct dm8_unlogged *g, const struct dm8_table_plan *plan,
                      size_t column)
{
    return !(plan->hidden && plan->hidden[column]) &&
           (!dm8_is_lob(&plan->table->def.columns[column]) || !g->lookups.later.server ||
            dm8_settings_of(g->context->settings)->read_lobs);
}

bool dm8_unlogged_select(const struct dm8_unlogged *g, const struct dm8_table_plan *plan,
                         struct dm8_redo *redo)
{
    const struct dm8_session *server = g->lookups.later.server;
    if (server && plan->may_be_inexact)
        dm8_inexact_set_unlogged(redo, plan->table, server->build);
    if (!redo->any_unlogged)
        return false;
    redo->any_unlogged = false;
    for (size_t i = 0; i < plan->table->def.column_count; i++) {
        if (!is_wanted(g, plan, i))
            redo->unlogged[i] = DM8_UNLOGGED_NONE;
        redo->any_unlogged |= redo->unlogged[i] != DM8_UNLOGGED_NONE;
    }
    return redo->any_unlogged;
}

static struct gap_table *find_table(struct dm8_unlogged *g, const struct dm8_table *t)
{
    struct gap_table *table = map_get(&g->tables, map_number_key(&t->id));
    if (!table)
        map_put(&g->tables, map_number_key(&t->id), table = xcalloc(1, sizeof *table));
    return table;
}

static bool open_lookup(struct dm8_unlogged *g, struct dm8_lookup **l, const struct dm8_table *t,
                        bool by_row_id, struct error *err)
{
    if (!*l)
        *l = dm8_lookup_new(&g->lookups, t, by_row_id, err);
    return *l;
}

static bool is_inexact(const struct dm8_unlogged *g, const struct column *column,
                       const struct entry_value *logged)
{
    return dm8_inexact_value(column, logged, g->lookups.later.server->build);
}

/* Whether it was logged as an infinity or a NaN. */
static bool is_special(const struct column *column, const struct entry_value *logged)
{
    return type_is_float(&column->type) && !dm8_is_virtual(column) && logged->state == VALUE_ABSENT;
}

/* Whether an image has the exact values of l's key. */
static bool has_key(const struct dm8_unlogged *g, const struct dm8_lookup *l,
                    const struct dm8_table *t, const struct entry_value *image)
{
    for (size_t i = 0; i < l->key_count; i++) {
        const struct entry_value *value = &image[l->key[i]];
        if (value->state == VALUE_ABSENT || is_inexact(g, &t->def.columns[l->key[i]], value))
            return false;
    }
    return l->key_count > 0;
}

static bool refuse_key(const struct dm8_lookup *l, struct error *err)
{
    return error_fatal(err, "key-missing",
                       l->key_count == 0 ? "the table has no primary key"
                                         : "the log lacks the exact value of its key");
}

static void want_unlogged(struct dm8_lookup *l, const struct dm8_table *t,
                          const struct dm8_redo *redo)
{
    for (size_t i = 0; i < t->def.column_count; i++)
        l->wanted[i] |= redo->unlogged[i] != DM8_UNLOGGED_NONE;
}

/* Adds the row at g->end to the batch, if it has a key. */
static bool add_row(struct dm8_unlogged *g, const struct dm8_table *t, const struct dm8_redo *redo,
                    struct error *err)
{
    struct gap_table *table = find_table(g, t);
    if (!open_lookup(g, &table->batched, t, false, err))
        return false;
    struct dm8_lookup *l = table->batched;
    if (!has_key(g, l, t, redo->after))
        return true;
    if (table->turns.size == 0) {
        if (!dm8_lookup_begin(l, err))
            return false;
        buf_add(&g->members, (const void *)&table, sizeof(void *));
    }
    want_unlogged(l, t, redo);
    read_back_add(l->read_back, NULL, redo->after);
    buf_add(&table->turns, &g->end, sizeof g->end);
    g->rows++;
    for (size_t i = 0; i < l->key_count; i++)
        g->key_bytes += redo->after[l->key[i]].text.size;
    return true;
}

struct preview {
    struct dm8_unlogged *unlogged;
    uint64_t skipped; /* changes that are yet to be passed over */
    bool has_others;  /* of the commit */
    bool ended;       /* it is no error that the visit has failed */
};

/* A LOB write of the same transaction may turn any LOB of the row into a gap. */
static void expect_writes(const struct dm8_table *t, struct dm8_redo *redo)
{
    for (size_t i = 0; i < t->def.column_count; i++) {
        if (dm8_is_lob(&t->def.columns[i]))
            redo->unlogged[i] = DM8_UNLOGGED_SET;
        redo->any_unlogged |= redo->unlogged[i] != DM8_UNLOGGED_NONE;
    }
}

/* Spares the other tables a second parse. A row that this misses is read by itself. */
static bool may_have_unlogged(const struct dm8_table *t)
{
    for (const struct column *c = t->def.columns; c < t->def.columns + t->def.column_count; c++) {
        if (dm8_is_virtual(c) || dm8_is_lob(c) || dm8_may_be_inexact(c) ||
            c->type.kind == TYPE_UNKNOWN)
            return true;
    }
    return false;
}

/* What is wrong with a change is left for its own turn to report. */
static const struct dm8_table_plan *parse_ahead(const struct preview *p,
                                                const struct dm8_change *change)
{
    struct dm8_unlogged *g = p->unlogged;
    struct error ignored;
    enum entry_event event = dm8_event_of(change->code);
    const struct dm8_table *t = dm8_schema_get(g->table_cache->tables, change->object);
    if ((event != EVENT_INSERT && event != EVENT_UPDATE) || !t || t->def.state != TABLE_KNOWN ||
        !may_have_unlogged(t) || !dm8_table_cache_is_stable(g->table_cache, t) ||
        dm8_is_filtered(&g->context->settings->filter, event))
        return NULL;
    const struct dm8_table_plan *plan = dm8_table_cache_find(g->table_cache, change, &ignored);
    if (!plan || !plan->wanted ||
        dm8_redo_parse(&g->redo, change->text, plan->table, &ignored) != DM8_REDO_GOOD ||
        !g->redo.after)
        return NULL;
    if (p->has_others)
        expect_writes(plan->table, &g->redo);
    return plan;
}

static bool preview_change(void *preview, const struct dm8_change *change, struct error *err)
{
    struct preview *p = preview;
    struct dm8_unlogged *g = p->unlogged;
    if (p->skipped > 0) {
        p->skipped--;
        return true;
    }
    p->ended = change->code == DM8_DDL || g->rows >= BATCH_ROWS ||
               g->key_bytes >= BATCH_KEY_BYTES || cancel_requested(g->context->cancel);
    if (p->ended)
        return false;
    const struct dm8_table_plan *plan = parse_ahead(p, change);
    if (plan && dm8_unlogged_select(g, plan, &g->redo) && !add_row(g, plan->table, &g->redo, err))
        return false;
    g->end.ordinal++;
    return true;
}

static bool preview_commit(void *preview, const struct dm8_commit *commit, struct error *err)
{
    struct preview *p = preview;
    struct dm8_unlogged *g = p->unlogged;
    g->end = (struct turn){ g->end.commit + 1, 0 };
    p->has_others = commit->has_others;
    p->ended = map_get(&g->lookups.unseen, map_number_key(&commit->xid));
    return !p->ended && dm8_commit_each(commit, preview_change, p, err);
}

static size_t member_count(const struct dm8_unlogged *g)
{
    return g->members.size / sizeof(void *);
}

static struct gap_table *member(const struct dm8_unlogged *g, size_t i)
{
    return ((struct gap_table **)g->members.data)[i];
}

/* c is its first row, which has a key. */
static bool begin_batch(struct dm8_unlogged *g, const struct dm8_row_change *c, struct error *err)
{
    for (size_t i = 0; i < member_count(g); i++) {
        read_back_drop_rows(member(g, i)->batched->read_back);
        buf_free(&member(g, i)->turns);
        member(g, i)->next = 0;
    }
    g->members.size = g->rows = g->key_bytes = 0;
    g->end = (struct turn){ g->commits, c->ordinal };
    g->lookups.visible = false; /* so that unseen is younger than every commit of the batch */
    if (!add_row(g, c->plan->table, c->redo, err))
        return false;
    g->end.ordinal++;
    struct preview p = { .unlogged = g, .skipped = 1, .has_others = c->commit->has_others };
    bool good = dm8_commit_each_from(c->commit, c->change->offset, preview_change, &p, err) &&
                dm8_commit_each_later(c->commit, preview_commit, &p, err);
    for (size_t i = 0; i < member_count(g); i++)
        read_back_limit(member(g, i)->batched->read_back, BATCH_VALUE_BYTES / member_count(g));
    return good || p.ended;
}

/* Whether the row is the next that table->batched gives, with all the columns that it lacks. */
static bool is_foreseen(const struct dm8_unlogged *g, struct gap_table *table,
                        const struct dm8_row_change *c)
{
    struct turn own = { g->commits, c->ordinal }, next;
    for (;; table->next += sizeof next) {
        if (table->next == table->turns.size)
            return false;
        memcpy(&next, table->turns.data + table->next, sizeof next);
        if (!is_before(next, own))
            break;
        read_back_skip(table->batched->read_back);
    }
    for (size_t i = 0; i < c->plan->table->def.column_count; i++) {
        if (c->redo->unlogged[i] != DM8_UNLOGGED_NONE && !table->batched->wanted[i])
            return false;
    }
    table->next += is_before(own, next) ? 0 : sizeof next;
    return !is_before(own, next);
}

static bool moves_key(const struct dm8_lookup *l, const struct dm8_row_change *c)
{
    for (size_t i = 0; c->redo->before && i < l->key_count; i++) {
        if (l->key[i] < c->plan->table->def.column_count && c->redo->after[l->key[i]].updated)
            return true;
    }
    return false;
}

/* Whether the redo tells enough of a value to show that g->read does not have it. The change that
 * has replaced or deleted it follows. */
static bool is_overtaken(const struct dm8_unlogged *g, const struct dm8_row_change *c, size_t i)
{
    const struct column *column = &c->plan->table->def.columns[i];
    const struct entry_value *logged = &c->redo->after[i];
    bool special = is_special(column, logged) && !dm8_is_lob_record(c->change->code);
    return (special || is_inexact(g, column, logged)) &&
           !dm8_inexact_fits(column, logged, &g->read[i]);
}

/* Whether a value that was read for an unchanged column goes into the before image too. It replaces
 * an inexact one in both, and a LOB write has no other old row. */
static bool serves_as_old(const struct dm8_row_change *c, const struct column *column)
{
    return dm8_may_be_inexact(column) ||
           (dm8_is_lob_record(c->change->code) && !dm8_is_lob(column));
}

/* Takes the next row of l. */
static bool fill(struct dm8_unlogged *g, struct dm8_lookup *l, const struct dm8_row_change *c,
                 struct error *err)
{
    const struct dm8_table *t = c->plan->table;
    struct dm8_redo *redo = c->redo;
    bool overtook = c->commit->scn <= g->lookups.read_lsn && moves_key(l, c), lost;
    if (g->last && g->last != l)
        read_back_trim(g->last->read_back);
    g->last = l;
    memset(g->read, 0, (t->def.column_count + 1) * sizeof *g->read);
    if (!read_back_fill(l->read_back, g->read, &lost, err))
        return false;
    if (lost || (g->read[l->key[0]].state == VALUE_ABSENT && dm8_lookup_misses_rows(l)))
        return error_fatal(err, "key-missing", "its key does not find a single row");
    for (size_t i = 0; i < t->def.column_count; i++) {
        if (redo->unlogged[i] == DM8_UNLOGGED_NONE || g->read[i].state == VALUE_ABSENT ||
            is_overtaken(g, c, i))
            continue;
        redo->after[i] = g->read[i];
        redo->after[i].updated = redo->unlogged[i] == DM8_UNLOGGED_SET || overtook;
        if (redo->unlogged[i] == DM8_UNLOGGED_KEPT && serves_as_old(c, &t->def.columns[i]))
            redo->before[i] = g->read[i];
    }
    return true;
}

static bool fill_alone(struct dm8_unlogged *g, struct dm8_lookup *l, const struct entry_value *key,
                       const struct dm8_row_change *c, struct error *err)
{
    if (!dm8_lookup_begin(l, err))
        return false;
    want_unlogged(l, c->plan->table, c->redo);
    read_back_add(l->read_back, NULL, key);
    return fill(g, l, c, err);
}

static bool fill_by_key(struct dm8_unlogged *g, struct gap_table *table,
                        const struct dm8_row_change *c, struct error *err)
{
    const struct dm8_table *t = c->plan->table;
    if (!open_lookup(g, &table->batched, t, false, err))
        return false;
    if (!has_key(g, table->batched, t, c->redo->after))
        return refuse_key(table->batched, err);
    if (!is_before((struct turn){ g->commits, c->ordinal }, g->end) && !begin_batch(g, c, err))
        return false;
    if (is_foreseen(g, table, c))
        return fill(g, table->batched, c, err);
    return open_lookup(g, &table->single, t, false, err) &&
           fill_alone(g, table->single, c->redo->after, c, err);
}

static bool hint_key(struct error *err)
{
    return error_hint(err, "Give the table a primary key, hide the column with "
                           "canal.instance.filter.black.field, or name the table in "
                           "canald.missing.rows.ignore to let its rows pass without such values, "
                           "or with inexact ones. "
                           "canald.dm8.read.lobs=false leaves out all LOBs that the log lacks.");
}

static bool name_unlogged(const struct dm8_row_change *c, struct error *err)
{
    size_t i = 0;
    while (c->redo->unlogged[i] == DM8_UNLOGGED_NONE)
        i++;
    return error_prefix(err, "cannot read back %s, whose value the log lacks",
                        c->plan->table->def.columns[i].name);
}

/* err says why the row cannot be found. */
static bool pass_without_key(struct dm8_unlogged *g, struct gap_table *table,
                             const struct dm8_table *t, struct error *err)
{
    const struct source_context *context = g->context;
    bool ignored;
    if (!filter_ignores_missing_rows(
            context->filter, (struct table_name){ t->def.schema, t->def.name }, &ignored, err))
        return false;
    if (!ignored && !context->observer)
        return hint_key(err);
    if (!table->warned)
        log_warning(context->settings->name,
                    "table %s.%s: %s; its rows pass without such values, or with inexact ones",
                    t->def.schema, t->def.name, err->cause);
    table->warned = true;
    context->stats->statements++;
    return true;
}

#define LEFT_OUT "is left out where the log lacks it"

static void report(struct dm8_unlogged *g, const struct dm8_table *t, size_t column,
                   const char *what)
{
    char *text =
        xasprintf("%s.%s.%s %s", t->def.schema, t->def.name, t->def.columns[column].name, what);
    if (!map_put(&g->reported, span_of(text), g))
        log_warning(g->context->settings->name, "%s, as a replay cannot read it back", text);
    free(text);
}

static void report_left_out(struct dm8_unlogged *g, const struct dm8_row_change *c)
{
    for (size_t i = 0; i < c->plan->table->def.column_count; i++) {
        if (c->redo->unlogged[i] != DM8_UNLOGGED_NONE && c->redo->after[i].state == VALUE_ABSENT)
            report(g, c->plan->table, i, LEFT_OUT);
    }
}

/* A capture names no build, so this tells only of values that are inexact on any. */
static void report_inexact(struct dm8_unlogged *g, const struct dm8_table *t,
                           const struct entry_value *image)
{
    for (size_t i = 0; image && i < t->def.column_count; i++) {
        if (is_special(&t->def.columns[i], &image[i]))
            report(g, t, i, LEFT_OUT);
        else if (dm8_inexact_value(&t->def.columns[i], &image[i], UINT32_MAX))
            report(g, t, i, "is given as logged, which may be inexact");
    }
}

static struct gap_table *table_in_hand(struct dm8_unlogged *g, const struct dm8_row_change *c)
{
    bool in_batch = is_before((struct turn){ g->commits, c->ordinal }, g->end);
    if (g->version != dm8_schema_version(g->table_cache->tables) ||
        (g->tables.count > MOST_TABLES && !in_batch))
        forget_tables(g);
    g->lookups.later.commit = c->commit;
    g->lookups.later.change = c->change;
    return find_table(g, c->plan->table);
}

static void mark_updated(const struct dm8_row_change *c)
{
    for (size_t i = 0; i < c->plan->table->def.column_count; i++) {
        if (c->redo->unlogged[i] != DM8_UNLOGGED_NONE)
            c->redo->after[i].updated = c->redo->unlogged[i] == DM8_UNLOGGED_SET;
    }
}

bool dm8_unlogged_fill(struct dm8_unlogged *g, const struct dm8_row_change *c, struct error *err)
{
    mark_updated(c);
    if (!g->lookups.later.server) {
        report_left_out(g, c);
        return true;
    }
    struct gap_table *table = table_in_hand(g, c);
    if (fill_by_key(g, table, c, err))
        return true;
    name_unlogged(c, err);
    return error_has_code(err, "key-missing") && pass_without_key(g, table, c->plan->table, err);
}

/* The first column that is delivered and by which the old row cannot be matched, or NULL. */
static const struct column *find_inexact(const struct dm8_unlogged *g,
                                         const struct dm8_row_change *c)
{
    const struct dm8_table *t = c->plan->table;
    for (size_t i = 0; i < t->def.column_count; i++) {
        const struct column *column = &t->def.columns[i];
        const struct entry_value *value = &c->redo->before[i];
        bool lacking = (value->state == VALUE_ABSENT && column->key) || is_special(column, value);
        if ((lacking || is_inexact(g, column, value)) && is_wanted(g, c->plan, i))
            return column;
    }
    return NULL;
}

bool dm8_unlogged_validate_inexact(struct dm8_unlogged *g, const struct dm8_row_change *c,
                                   struct error *err)
{
    const struct dm8_table *t = c->plan->table;
    const struct entry_value *before = c->redo->before;
    if (!c->plan->may_be_inexact)
        return true;
    if (!g->lookups.later.server) {
        report_inexact(g, t, before);
        report_inexact(g, t, c->redo->after);
        return true;
    }
    const struct column *first = before ? find_inexact(g, c) : NULL;
    if (!first)
        return true;
    struct gap_table *table = table_in_hand(g, c);
    if (!open_lookup(g, &table->batched, t, false, err))
        return false;
    if (has_key(g, table->batched, t, before))
        return true;
    refuse_key(table->batched, err);
    error_prefix(err, "cannot tell which row changed, as the log lacks the old value of %s",
                 first->name);
    return pass_without_key(g, table, t, err);
}

bool dm8_unlogged_fill_by_row_id(struct dm8_unlogged *g, const struct dm8_row_change *c,
                                 bool *found, struct error *err)
{
    const struct dm8_table *t = c->plan->table;
    struct gap_table *table = table_in_hand(g, c);
    mark_updated(c);
    g->read[t->def.column_count] = (struct entry_value){ c->change->row_id, VALUE_PRESENT, false };
    bool good = open_lookup(g, &table->by_row_id, t, true, err) &&
                fill_alone(g, table->by_row_id, g->read, c, err);
    *found = g->read[t->def.column_count].state != VALUE_ABSENT;
    return good || name_unlogged(c, err);
}

static bool will_be_unlogged(const struct dm8_session *s, const struct column *c)
{
    return dm8_is_virtual(c) || dm8_inexact_column(c, s->build) ||
           (dm8_is_lob(c) && dm8_settings_of(s->settings)->read_lobs);
}

bool dm8_unlogged_check(const struct source_context *context, const struct dm8_session *server,
                        struct history *history, const struct dm8_table *t, struct error *err)
{
    const struct instance_settings *s = context->settings;
    struct table_name name = { t->def.schema, t->def.name };
    const char *unlogged_column = NULL;
    bool keyed = false, exact = true, ignored;
    for (const struct column *c = t->def.columns; c < t->def.columns + t->def.column_count; c++) {
        keyed |= c->key;
        exact &= !c->key || !will_be_unlogged(server, c);
        if (!unlogged_column && will_be_unlogged(server, c) &&
            column_filter_delivers(history, name, c->name))
            unlogged_column = c->name;
    }
    if (!filter_ignores_missing_rows(context->filter, name, &ignored, err))
        return false;
    if ((keyed && exact) || !unlogged_column || ignored ||
        (dm8_is_filtered(&s->filter, EVENT_INSERT) && dm8_is_filtered(&s->filter, EVENT_UPDATE)))
        return true;
    error_set(
        err,
        "%s.%s will stop the instance: the log lacks values of %s, and there is no exact key by "
        "which to read them back",
        t->def.schema, t->def.name, unlogged_column);
    return hint_key(err);
}
