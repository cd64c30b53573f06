/* DDL that the reader has not reached may have renamed the table or its columns. So a SELECT uses
 * the names that are believed to be current, and its result counts only if the catalog confirms
 * those names afterwards. The rows are returned with the columns as the redo archive has them. */
#include "source/dm8/select/lookup.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>

#include "base/clock.h"
#include "base/input.h"
#include "config/oversize.h"
#include "protocol/alloc.h"
#include "source/dm8/ddl/catalog.h"
#include "source/dm8/row/table_cache.h"
#include "source/dm8/select/select_keys.h"

enum {
    VISIBILITY_WAIT_MS = 30000, /* for a logged commit to become visible */
    MAX_TRIES = 4,              /* of a read during which DDL changes the names */
};

struct dm8_lookup_reader {
    struct dm8_lookup lookup;
    struct dm8_lookups *shared;
    struct dm8_session *session;
    struct dm8_table *logged; /* the table as the redo archive has it */
    struct dm8_current_names current;
    bool by_row_id;
    size_t *key, *selected_key; /* the key's columns, in logged and in selected */
    struct entry_column *columns, *key_columns;
    struct entry_layout *layout;
    int64_t deadline_ms;
    enum dm8_key_test key_test;
    bool key_test_due; /* the key is untested, and a read has succeeded since the last test */

    /* Of a read. */
    struct dm8_table *selected; /* the key's columns, and then the other needed ones */
    size_t *indexes;            /* for each column of selected, its index in logged */
    struct entry_value *row;
    struct chunk *chunk;
    bool refused;         /* a row was not added to chunk, which ended the SELECT */
    const char *too_long; /* the name of a column whose value is too long */
};

void dm8_lookups_free(struct dm8_lookups *shared)
{
    dm8_later_ddl_free(&shared->later);
    map_clear(&shared->invisible_xids, NULL);
}

static void set_low_watermark(struct table_reader *reader)
{
    struct dm8_lookup_reader *r = (struct dm8_lookup_reader *)reader;
    r->deadline_ms = clock_ms() + VISIBILITY_WAIT_MS;
}

static bool on_transaction_row(void *invisible_xids, const struct odbc_value *row,
                               struct error *err)
{
    (void)err;
    if (row[1].number > 0)
        map_put(invisible_xids, dm8_cell_key(&row[0]), invisible_xids);
    return true;
}

/* A commit may be in the archives before a SELECT can see it, and V$TRX lists it until then. */
static bool low_visible(struct table_reader *reader, bool *visible, struct error *err)
{
    struct dm8_lookup_reader *r = (struct dm8_lookup_reader *)reader;
    struct dm8_lookups *shared = r->shared;
    const uint64_t *xid = &shared->later.commit->xid;
    if (!shared->visible) {
        map_clear(&shared->invisible_xids, NULL);
        if (!dm8_session_transactions(r->session, on_transaction_row, &shared->invisible_xids, err))
            return false;
        shared->visible = !map_get(&shared->invisible_xids, map_number_key(xid));
    }
    *visible = shared->visible;
    if (*visible || clock_ms() < r->deadline_ms)
        return true;
    return error_retry(
        err, "V$TRX still lists transaction %" PRIu64 ", whose commit is in the redo archive",
        *xid);
}

static void select_column(struct dm8_lookup_reader *r, size_t index)
{
    const struct column *c = &r->current.table->def.columns[index];
    for (size_t i = 0; i < r->lookup.key_count && i < r->selected->def.column_count; i++) {
        if (r->indexes[i] == index)
            return;
    }
    r->indexes[r->selected->def.column_count] = index;
    dm8_table_add_column(r->selected, c->name, c->type.text);
}

static bool choose_columns(struct dm8_lookup_reader *r, struct error *err)
{
    const struct dm8_table *t = r->current.table;
    dm8_table_free(r->selected);
    r->selected = dm8_table_new(t->id, t->def.schema, t->def.name);
    for (size_t i = 0; !r->by_row_id && i < r->lookup.key_count; i++) {
        if (!t->def.columns[r->key[i]].name[0])
            return error_fatal(err, "key-missing", "the key's column %s has been dropped since",
                               r->key_columns[i].name);
        select_column(r, r->key[i]);
    }
    for (size_t i = 0; i < t->def.column_count; i++) {
        if (r->lookup.needed[i] && t->def.columns[i].name[0])
            select_column(r, i);
    }
    return true;
}

static bool on_row(void *reader, const struct entry_value *row, struct span resume_key)
{
    (void)resume_key;
    struct dm8_lookup_reader *r = reader;
    for (size_t i = 0; i < r->selected->def.column_count; i++) {
        r->row[r->indexes[i]] = row[i];
        if (row[i].state == VALUE_ABSENT)
            r->too_long = r->selected->def.columns[i].name;
    }
    r->refused = r->too_long || !chunk_add(r->chunk, r->layout, r->row);
    return !r->refused;
}

/* The literal is the form in which SQL_REDO itself names a row. */
static bool select_row_id(struct dm8_lookup_reader *r, struct dm8_selection q, struct span key,
                          struct error *err)
{
    struct input in = input_over(key);
    struct entry_value *id = &r->row[r->logged->def.column_count];
    if (!input_counted(&in, 4, &id->text) || !dm8_is_row_id(id->text))
        return error_set(err, "the redo archive has a malformed ROW_ID");
    id->state = VALUE_PRESENT;
    char where[64];
    snprintf(where, sizeof where, "ROWID = '%.*s'", (int)id->text.size,
             (const char *)id->text.data);
    q.where = where;
    return r->selected->def.column_count == 0 || dm8_select(r->session, &q, on_row, r, err);
}

/* Gives err, from a failed SELECT, its remedy. Returns false. */
static bool add_remedy(const struct dm8_lookup_reader *r, struct error *err)
{
    const struct instance_settings *settings = r->session->settings;
    if (oversize_is_no_memory(err))
        return false;
    if (!err->transient) {
        error_fatal(err, "dm8-value-unreadable", "%s", err->cause);
        return error_hint(err,
                          "Correct the value in the table and run canalctl resume %s, or hide the "
                          "column with canal.instance.filter.black.field.",
                          settings->name);
    }
    int code = odbc_conn_code(r->session->conn);
    if (code == 0)
        return false;
    if (code != DM8_NO_SELECT)
        return error_hint(err, "If the server goes on refusing, hide the column with "
                               "canal.instance.filter.black.field.");
    struct buf name = { 0 };
    dm8_add_table_name(&name, r->selected);
    error_hint(err, "Run: GRANT SELECT ON %s TO %s;", buf_text(&name),
               settings->username ? settings->username : "USER");
    buf_free(&name);
    return false;
}

static bool select_rows(struct dm8_lookup_reader *r, const struct table_reader_request *request,
                        struct error *err)
{
    const struct instance_settings *settings = r->session->settings;
    if (!choose_columns(r, err))
        return false;
    memset(r->row, 0, (r->logged->def.column_count + 1) * sizeof *r->row);
    r->refused = false;
    r->too_long = NULL;
    struct dm8_selection q = { .table = r->selected,
                               .lob_limit = (size_t)settings->max_inflated_bytes };
    bool good = r->by_row_id ? select_row_id(r, q, request->keys, err)
                             : dm8_select_keys(r->session, &q, r->selected_key, r->lookup.key_count,
                                               request->keys, on_row, r, err);
    if (!good)
        return add_remedy(r, err);
    return !r->too_long || dm8_refuse_long_value(settings, r->too_long, err);
}

static bool read_rows(struct table_reader *reader, const struct table_reader_request *request,
                      struct chunk *chunk, struct table_reader_result *result, struct error *err)
{
    struct dm8_lookup_reader *r = (struct dm8_lookup_reader *)reader;
    struct dm8_lookups *shared = r->shared;
    r->chunk = chunk;
    for (int tries = 0; r->current.table; tries++) {
        struct error names_error;
        bool good = select_rows(r, request, err), valid;
        if (!dm8_current_names_valid(&r->current, &shared->later, &valid, &names_error)) {
            if (good || !names_error.transient)
                *err = names_error;
            return false;
        }
        if (valid) {
            result->finished = !r->refused;
            r->key_test_due = r->key_test == DM8_KEY_UNTESTED;
            return good && dm8_session_lsn(r->session, &shared->read_lsn, err);
        }
        if (tries == MAX_TRIES)
            return error_retry(err, "the catalog does not show the table as its DDL leaves it");
        chunk_clear(chunk);
        if (!dm8_current_names_follow(&r->current, r->logged, &shared->later, err))
            return false;
    }
    result->finished = true;
    return true;
}

/* Sets r->key to the columns of r->logged that are named like the key's columns of keyed. If one is
 * missing, there is no key. */
static void find_key(struct dm8_lookup_reader *r, const struct dm8_table *keyed)
{
    for (size_t i = 0; i < keyed->def.column_count; i++) {
        if (!keyed->def.columns[i].key)
            continue;
        const struct column *c =
            dm8_table_column(r->logged, r->session->syntax, keyed->def.columns[i].name);
        if (!c) {
            r->lookup.key_count = 0;
            return;
        }
        r->key[r->lookup.key_count++] = (size_t)(c - r->logged->def.columns);
    }
}

/* A primary key that has been added since serves for the rows that were logged without one. */
static bool choose_key(struct dm8_lookup_reader *r, struct error *err)
{
    if (r->by_row_id)
        r->key[r->lookup.key_count++] = r->logged->def.column_count;
    else
        find_key(r, r->logged);
    if (r->lookup.key_count > 0 || !dm8_has_server_id(r->logged))
        return true;
    struct map tables = { 0 };
    bool good = dm8_catalog_read(r->session, r->logged->id, &tables, err);
    for (struct map_walk w = { 0 }; good && map_next(&tables, &w);)
        find_key(r, w.value);
    map_clear(&tables, dm8_table_free);
    return good;
}

static void build_layout(struct dm8_lookup_reader *r)
{
    size_t count = r->logged->def.column_count;
    r->columns = xcalloc(count + 1, sizeof *r->columns);
    for (size_t i = 0; i < count; i++)
        r->columns[i] = dm8_entry_column(r->logged, i);
    r->columns[count] =
        (struct entry_column){ .name = "ROWID", .type = "", .index = (unsigned)count };
    r->layout = entry_layout_new(r->columns, count + 1);
    r->key_columns = xcalloc(r->lookup.key_count + 1, sizeof *r->key_columns);
    r->selected_key = xcalloc(r->lookup.key_count + 1, sizeof *r->selected_key);
    for (size_t i = 0; i < r->lookup.key_count; i++) {
        r->key_columns[i] = r->columns[r->key[i]];
        r->selected_key[i] = i;
    }
}

struct dm8_lookup *dm8_lookup_new(struct dm8_lookups *shared, const struct dm8_table *t,
                                  bool by_row_id, struct error *err)
{
    static const struct table_reader_ops ops = { .set_low_watermark = set_low_watermark,
                                                 .low_visible = low_visible,
                                                 .read = read_rows };
    struct dm8_lookup_reader *r = xmalloc(sizeof *r);
    *r =
        (struct dm8_lookup_reader){ .shared = shared,
                                    .session = shared->later.session,
                                    .logged = dm8_table_copy(t),
                                    .current = { .table = dm8_table_copy(t) },
                                    .by_row_id = by_row_id,
                                    .key = xcalloc(t->def.column_count + 1, sizeof *r->key),
                                    .indexes = xcalloc(t->def.column_count + 1, sizeof *r->indexes),
                                    .row = xcalloc(t->def.column_count + 1, sizeof *r->row) };
    r->lookup = (struct dm8_lookup){ .key = r->key,
                                     .needed = xcalloc(t->def.column_count + 1, sizeof(bool)) };
    if (!choose_key(r, err)) {
        dm8_lookup_free(&r->lookup);
        return NULL;
    }
    build_layout(r);
    if (r->lookup.key_count > 0)
        r->lookup.read_back = read_back_new(&ops, (struct table_reader *)r, r->session->cancel);
    return &r->lookup;
}

void dm8_lookup_free(struct dm8_lookup *l)
{
    struct dm8_lookup_reader *r = (struct dm8_lookup_reader *)l;
    if (!r)
        return;
    read_back_free(l->read_back);
    free(l->needed);
    if (r->layout)
        entry_layout_free(r->layout);
    dm8_table_free(r->logged);
    dm8_table_free(r->selected);
    dm8_current_names_free(&r->current);
    free(r->key);
    free(r->selected_key);
    free(r->columns);
    free(r->key_columns);
    free(r->indexes);
    free(r->row);
    free(r);
}

bool dm8_lookup_misses_rows(struct dm8_lookup *l)
{
    struct dm8_lookup_reader *r = (struct dm8_lookup_reader *)l;
    if (r->key_test_due && r->current.table && !r->by_row_id) {
        struct dm8_table *keys = dm8_table_copy(r->selected);
        while (keys->def.column_count > l->key_count)
            table_remove_column(&keys->def, &keys->def.columns[keys->def.column_count - 1]);
        r->key_test = dm8_test_key(r->session, keys, r->selected_key);
        dm8_table_free(keys);
    }
    r->key_test_due = false;
    return r->key_test == DM8_KEY_FAILS;
}

bool dm8_lookup_begin(struct dm8_lookup *l, struct error *err)
{
    const struct dm8_lookup_reader *r = (struct dm8_lookup_reader *)l;
    memset(l->needed, 0, r->logged->def.column_count * sizeof *l->needed);
    struct read_back_columns columns = { r->key_columns, l->key_count, r->columns,
                                         r->logged->def.column_count + 1 };
    return read_back_begin(l->read_back, &columns, err);
}
