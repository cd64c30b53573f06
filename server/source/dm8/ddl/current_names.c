/* A cheap query of the catalog shows whether a table is still as it was when a change was made.
 * Equal names do not prove that, as DDL can give them to other columns, so the table's version
 * and creation time must fit too. Otherwise the redo after the change is mined for DDL, each
 * part of it only once. */
#include "source/dm8/ddl/current_names.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/text.h"
#include "protocol/alloc.h"
#include "source/dm8/datetime.h"
#include "source/dm8/ddl/catalog.h"
#include "source/dm8/ddl/ddl_event.h"
#include "source/dm8/logminer/poll.h"
#include "source/dm8/settings.h"

struct later_statement {
    struct dm8_ddl_event statement;
    uint64_t scn, commit_scn, xid;
};

static size_t later_count(const struct dm8_later_ddl *later)
{
    return later->statements.size / sizeof(struct later_statement);
}

static struct later_statement *later_at(const struct dm8_later_ddl *later, size_t i)
{
    return (struct later_statement *)later->statements.data + i;
}

void dm8_later_ddl_free(struct dm8_later_ddl *later)
{
    for (size_t i = 0; i < later_count(later); i++)
        dm8_ddl_event_free(&later_at(later, i)->statement);
    buf_free(&later->statements);
    dm8_position_free(&later->mined);
}

struct later_commit {
    struct dm8_later_ddl *later;
    const struct dm8_commit *commit;
};

static bool add_statement(void *later_commit, const struct dm8_change *change, struct error *err)
{
    (void)err;
    const struct later_commit *g = later_commit;
    struct later_statement s = { .scn = change->scn,
                                 .commit_scn = g->commit->scn,
                                 .xid = g->commit->xid };
    dm8_ddl_event_read(&s.statement, change, g->later->session->syntax);
    buf_free(&s.statement.sql);
    if (dm8_ddl_event_alters(&s.statement) || s.statement.ddl.kind == DM8_DDL_DROP_SCHEMA)
        buf_add(&g->later->statements, &s, sizeof s);
    else
        dm8_ddl_event_free(&s.statement);
    return true;
}

static bool on_commit(void *later, const struct dm8_commit *commit, struct error *err)
{
    return dm8_commit_each(commit, add_statement, &(struct later_commit){ later, commit }, err);
}

/* Extends later->statements up to the server's current LSN. */
static bool mine_later(struct dm8_later_ddl *later, struct error *err)
{
    const struct dm8_commit *commit = later->commit;
    struct dm8_poll poller = {
        .session = later->session,
        .keep = DM8_KEEP_DDL,
        .run_bytes = (uint64_t)dm8_settings_of(later->session->settings)->window_bytes,
        .visit = on_commit,
        .arg = later
    };
    if (!dm8_session_lsn(later->session, &poller.limit, err))
        return false;
    if (later->mined.restart < commit->scn) {
        dm8_later_ddl_free(later);
        later->mined = dm8_position_after(later->at->magic, commit->scn - 1, later->change->scn);
    }
    poller.spool = dm8_memory_spool();
    poller.at = dm8_position_copy(&later->mined);
    bool good = dm8_poll_reach_limit(&poller, err);
    dm8_position_free(&later->mined);
    later->mined = dm8_position_copy(&poller.at);
    spool_free(poller.spool);
    dm8_poll_free(&poller);
    return good;
}

static void add_names(struct buf *catalog, const char *table, const char *column)
{
    dm8_add_name(catalog, table);
    buf_add_byte(catalog, '.');
    dm8_add_name(catalog, column);
    buf_add_byte(catalog, ',');
}

static bool on_entry_row(void *arg, const struct odbc_value *row, struct error *err)
{
    (void)err;
    struct dm8_catalog_entry *entry = arg;
    add_names(&entry->names, odbc_value_text(&row[0]), odbc_value_text(&row[1]));
    entry->version = (uint32_t)row[2].number;
    entry->created = dm8_datetime_parse(row[3].text);
    return true;
}

bool dm8_catalog_entry_read(struct dm8_catalog_entry *entry, struct dm8_session *s,
                            const struct dm8_table *t, struct error *err)
{
    buf_free(&entry->names);
    *entry = (struct dm8_catalog_entry){ .id = t->id };
    if (!dm8_has_server_id(t) && !dm8_catalog_find(s, t->def.schema, t->def.name, &entry->id, err))
        return false;
    char *sql = xasprintf("SELECT T.NAME, C.NAME, T.\"VERSION\", T.CRTDATE "
                          "FROM SYS.SYSOBJECTS T, SYS.SYSCOLUMNS C "
                          "WHERE T.ID = %" PRIu64 " AND C.ID = T.ID ORDER BY C.COLID",
                          entry->id);
    bool good = entry->id == 0 ||
                dm8_session_query(s, sql, ODBC_COLUMNS(ODBC_NAME, ODBC_NAME, ODBC_INT64, ODBC_WORD),
                                  on_entry_row, entry, err);
    free(sql);
    return good;
}

bool dm8_catalog_entry_has_names(const struct dm8_catalog_entry *entry, const struct dm8_table *t)
{
    struct buf names = { 0 };
    for (size_t i = 0; i < t->def.column_count; i++) {
        if (t->def.columns[i].name[0])
            add_names(&names, t->def.name, t->def.columns[i].name);
    }
    bool has = names.size > 0 && entry->names.size >= names.size &&
               memcmp(entry->names.data, names.data, names.size) == 0;
    buf_free(&names);
    return has;
}

static bool same_entry(const struct dm8_catalog_entry *a, const struct dm8_catalog_entry *b)
{
    return a->id == b->id && a->version == b->version && a->created == b->created &&
           span_equal(buf_span(&a->names), buf_span(&b->names));
}

/* Whether entry shows the table as it was at later->change. The creation time counts because the
 * server may give a new table the id of a dropped one. */
static bool is_as_logged(const struct dm8_catalog_entry *entry, const struct dm8_table *t,
                         const struct dm8_later_ddl *later)
{
    return entry->id == later->change->object && entry->version + 1 == later->change->revision &&
           entry->created <= later->commit->time && dm8_catalog_entry_has_names(entry, t);
}

void dm8_current_names_free(struct dm8_current_names *current)
{
    dm8_table_free(current->table);
    buf_free(&current->entry.names);
    current->table = NULL;
}

static bool refuse_unparsed(struct error *err)
{
    error_fatal(
        err, "dm8-value-unreadable",
        "a later statement that is not understood may have given its name to another column");
    return error_hint(err, "Hide the column with canal.instance.filter.black.field until the "
                           "instance has passed that statement, and then request a snapshot.");
}

bool dm8_current_names_valid(struct dm8_current_names *current, const struct dm8_later_ddl *later,
                             bool *valid, struct error *err)
{
    struct dm8_catalog_entry latest = { 0 };
    bool good = dm8_catalog_entry_read(&latest, later->session, current->table, err);
    bool first = current->entry.names.size == 0;
    *valid = good && (first ? is_as_logged(&latest, current->table, later)
                            : same_entry(&latest, &current->entry));
    if (first && *valid)
        current->entry = latest;
    else
        buf_free(&latest.names);
    if (*valid && current->unparsed &&
        !dm8_catalog_entry_has_names(&current->entry, current->table))
        return refuse_unparsed(err);
    return good;
}

static void rename_columns(struct dm8_table *t, const struct dm8_ddl *d)
{
    for (const struct dm8_alter_step *step = d->steps; step < d->steps + d->count; step++) {
        bool drops = step->kind == DM8_DROP_COLUMN;
        struct column *c = drops || step->kind == DM8_RENAME_COLUMN
                               ? dm8_table_column(t, d->syntax, step->name)
                               : NULL;
        if (c)
            text_replace(&c->name, drops ? "" : step->text);
    }
}

static bool is_ahead(const struct dm8_later_ddl *later, const struct later_statement *s)
{
    if (s->commit_scn == later->commit->scn && s->xid == later->commit->xid)
        return s->scn > later->change->scn;
    return !dm8_position_covers(later->at, s->commit_scn, s->xid);
}

/* Applies the later DDL to the names in current->table. A schema with only that table shows
 * which statements concern it: those that change its version. */
static void apply_later(struct dm8_current_names *current, const struct dm8_later_ddl *later)
{
    struct dm8_schema *tables = dm8_schema_new(later->session->syntax);
    dm8_schema_put(tables, dm8_table_copy(current->table));
    for (size_t i = 0; current->table && i < later_count(later); i++) {
        const struct later_statement *s = later_at(later, i);
        uint64_t version = dm8_schema_version(tables);
        if (is_ahead(later, s))
            dm8_ddl_event_apply(&s->statement, tables);
        const struct dm8_table *t = dm8_schema_get(tables, current->table->id);
        if (!t) {
            dm8_current_names_free(current);
        } else if (version != dm8_schema_version(tables)) {
            current->unparsed |= s->statement.ddl.unparsed;
            text_replace(&current->table->def.schema, t->def.schema);
            text_replace(&current->table->def.name, t->def.name);
            rename_columns(current->table, &s->statement.ddl);
        }
    }
    dm8_schema_free(tables);
}

/* The catalog is read first. DDL that comes after that makes the next dm8_current_names_valid
 * false. */
bool dm8_current_names_follow(struct dm8_current_names *current, const struct dm8_table *logged,
                              struct dm8_later_ddl *later, struct error *err)
{
    if (!dm8_catalog_entry_read(&current->entry, later->session, current->table, err))
        return false;
    if (current->entry.names.size == 0 && dm8_has_server_id(logged)) {
        dm8_current_names_free(current);
        return true;
    }
    if (!mine_later(later, err))
        return false;
    dm8_table_free(current->table);
    current->table = dm8_table_copy(logged);
    apply_later(current, later);
    return true;
}
