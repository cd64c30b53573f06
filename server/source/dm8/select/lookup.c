/* A read goes by the names that the table is believed to have, and counts only if the catalog
 * confirms those afterwards. Its rows have the names and the order of the redo's. */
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
    PATIENCE_MS = 30000, /* for a logged commit to become visible */
    MOST_TRIES = 4,      /* of a read that DDL overtakes */
};

struct dm8_lookup_reader {
    struct dm8_lookup lookup;
    struct dm8_lookups *all;
    struct dm8_session *server;
    struct dm8_table *logged;
    struct dm8_current_names present;
    bool by_row_id;
    size_t *key, *selected_key; /* the indexes of its columns in logged, and in selected */
    struct entry_column *columns, *key_columns;
    struct entry_layout *layout;
    int64_t give_up_ms;
    enum dm8_key_test key_test;
    bool key_test_due; /* a read has passed since the last */

    /* Of a read. */
    struct dm8_table *selected; /* the key's columns, and then the other wanted ones */
    size_t *indexes;            /* which those have in the logged table */
    struct entry_value *row;
    struct chunk *chunk;
    bool refused;
    const char *too_long; /* a column */
};

void dm8_lookups_free(struct dm8_lookups *all)
{
    dm8_later_ddl_free(&all->later);
    map_clear(&all->unseen, NULL);
}

static void set_low_watermark(struct table_reader *reader)
{
    struct dm8_lookup_reader *s = (struct dm8_lookup_reader *)reader;
    s->give_up_ms = clock_ms() + PATIENCE_MS;
}

static bool note_unseen(void *unseen, const struct odbc_value *row, struct error *err)
{
    (void)err;
    if (row[1].number > 0)
        map_put(unseen, (struct span){ (const uint8_t *)&row[0].number, sizeof(uint64_t) }, unseen);
    return true;
}

/* A commit may be in the archives before a SELECT can see it, and V$TRX lists it until then. */
static bool low_visible(struct table_reader *reader, bool *visible, struct error *err)
{
    struct dm8_lookup_reader *s = (struct dm8_lookup_reader *)reader;
    struct dm8_lookups *all = s->all;
    const uint64_t *xid = &all->later.commit->xid;
    if (!all->visible) {
        map_clear(&all->unseen, NULL);
        if (!dm8_session_transactions(s->server, note_unseen, &all->unseen, err))
            return false;
        all->visible = !map_get(&all->unseen, map_number_key(xid));
    }
    *visible = all->visible;
    return *visible || clock_ms() < s->give_up_ms ||
           error_retry(err, "V$TRX still lists transaction %" PRIu64 ", whose commit is in the log",
                       *xid);
}

static void select_column(struct dm8_lookup_reader *s, size_t index)
{
    const struct column *c = &s->present.table->def.columns[index];
    for (size_t i = 0; i < s->lookup.key_count && i < s->selected->def.column_count; i++) {
        if (s->indexes[i] == index)
            return;
    }
    s->indexes[s->selected->def.column_count] = index;
    dm8_table_add_column(s->selected, c->name, c->type.text);
}

static bool choose_columns(struct dm8_lookup_reader *s, struct error *err)
{
    const struct dm8_table *t = s->present.table;
    dm8_table_free(s->selected);
    s->selected = dm8_table_new(t->id, t->def.schema, t->def.name);
    for (size_t i = 0; !s->by_row_id && i < s->lookup.key_count; i++) {
        if (!t->def.columns[s->key[i]].name[0])
            return error_fatal(err, "key-missing", "the key's column %s has been dropped since",
                               s->key_columns[i].name);
        select_column(s, s->key[i]);
    }
    for (size_t i = 0; i < t->def.column_count; i++) {
        if (s->lookup.wanted[i] && t->def.columns[i].name[0])
            select_column(s, i);
    }
    return true;
}

static bool take_row(void *reader, const struct entry_value *row, struct span resume_key)
{
    (void)resume_key;
    struct dm8_lookup_reader *s = reader;
    for (size_t i = 0; i < s->selected->def.column_count; i++) {
        s->row[s->indexes[i]] = row[i];
        if (row[i].state == VALUE_ABSENT)
            s->too_long = s->selected->def.columns[i].name;
    }
    s->refused = s->too_long || !chunk_add(s->chunk, s->layout, s->row);
    return !s->refused;
}

/* The literal is the form in which SQL_REDO itself names a row. */
static bool select_row_id(struct dm8_lookup_reader *s, struct dm8_selection q, struct span key,
                          struct error *err)
{
    struct input in = input_over(key);
    struct entry_value *id = &s->row[s->logged->def.column_count];
    if (!input_counted(&in, 4, &id->text) || !dm8_is_row_id(id->text))
        return error_set(err, "the log has a malformed ROW_ID");
    id->state = VALUE_PRESENT;
    char where[64];
    snprintf(where, sizeof where, "ROWID = '%.*s'", (int)id->text.size,
             (const char *)id->text.data);
    q.where = where;
    return s->selected->def.column_count == 0 || dm8_select(s->server, &q, take_row, s, err);
}

/* Gives a failure of the SELECT its remedy. */
static bool explain(const struct dm8_lookup_reader *s, struct error *err)
{
    const struct instance_settings *settings = s->server->settings;
    if (oversize_is_no_memory(err))
        return false;
    if (!err->transient) {
        error_fatal(err, "dm8-value-unreadable", "%s", err->cause);
        return error_hint(err,
                          "Correct the value in the table and run canalctl resume %s, or hide the "
                          "column with canal.instance.filter.black.field.",
                          settings->name);
    }
    int code = odbc_conn_code(s->server->conn);
    if (code != DM8_NO_SELECT)
        return code != 0 && error_hint(err, "If the server goes on refusing, hide the column with "
                                            "canal.instance.filter.black.field.");
    struct buf name = { 0 };
    dm8_add_table_name(&name, s->selected);
    error_hint(err, "Run: GRANT SELECT ON %s TO %s;", buf_text(&name),
               settings->username ? settings->username : "USER");
    buf_free(&name);
    return false;
}

static bool select_rows(struct dm8_lookup_reader *s, const struct table_reader_request *request,
                        struct error *err)
{
    const struct instance_settings *settings = s->server->settings;
    if (!choose_columns(s, err))
        return false;
    memset(s->row, 0, (s->logged->def.column_count + 1) * sizeof *s->row);
    s->refused = false;
    s->too_long = NULL;
    struct dm8_selection q = { .table = s->selected,
                               .lob_limit = (size_t)settings->max_inflated_bytes };
    bool good = s->by_row_id ? select_row_id(s, q, request->keys, err)
                             : dm8_select_keys(s->server, &q, s->selected_key, s->lookup.key_count,
                                               request->keys, take_row, s, err);
    if (!good)
        return explain(s, err);
    return !s->too_long || dm8_refuse_long_value(settings, s->too_long, err);
}

static bool read_rows(struct table_reader *reader, const struct table_reader_request *request,
                      struct chunk *chunk, struct table_reader_result *result, struct error *err)
{
    struct dm8_lookup_reader *s = (struct dm8_lookup_reader *)reader;
    struct dm8_lookups *all = s->all;
    s->chunk = chunk;
    for (int tries = 0; s->present.table; tries++) {
        struct error later;
        bool good = select_rows(s, request, err), holds;
        if (!dm8_current_names_valid(&s->present, &all->later, &holds, &later)) {
            *err = good || !later.transient ? later : *err;
            return false;
        }
        if (holds) {
            result->finished = !s->refused;
            s->key_test_due = s->key_test == DM8_KEY_UNTESTED;
            return good && dm8_session_lsn(s->server, &all->read_lsn, err);
        }
        if (tries == MOST_TRIES)
            return error_retry(err, "the catalog does not show the table as its DDL leaves it");
        chunk_clear(chunk);
        if (!dm8_current_names_follow(&s->present, s->logged, &all->later, err))
            return false;
    }
    result->finished = true;
    return true;
}

static void find_key(struct dm8_lookup_reader *s, const struct dm8_table *keyed)
{
    for (size_t i = 0; i < keyed->def.column_count; i++) {
        if (!keyed->def.columns[i].key)
            continue;
        const struct column *c =
            dm8_table_column(s->logged, s->server->syntax, keyed->def.columns[i].name);
        if (!c) {
            s->lookup.key_count = 0;
            return;
        }
        s->key[s->lookup.key_count++] = (size_t)(c - s->logged->def.columns);
    }
}

/* A primary key that has been added since serves for the rows that were logged without one. */
static bool choose_key(struct dm8_lookup_reader *s, struct error *err)
{
    if (s->by_row_id)
        s->key[s->lookup.key_count++] = s->logged->def.column_count;
    else
        find_key(s, s->logged);
    if (s->lookup.key_count > 0 || !dm8_has_server_id(s->logged))
        return true;
    struct map tables = { 0 };
    bool good = dm8_catalog_read(s->server, s->logged->id, &tables, err);
    for (struct map_walk w = { 0 }; good && map_next(&tables, &w);)
        find_key(s, w.value);
    map_clear(&tables, dm8_table_free);
    return good;
}

static void lay_out(struct dm8_lookup_reader *s)
{
    size_t count = s->logged->def.column_count;
    s->columns = xcalloc(count + 1, sizeof *s->columns);
    for (size_t i = 0; i < count; i++)
        s->columns[i] = dm8_entry_column(s->logged, i);
    s->columns[count] =
        (struct entry_column){ .name = "ROWID", .type = "", .index = (unsigned)count };
    s->layout = entry_layout_new(s->columns, count + 1);
    s->key_columns = xcalloc(s->lookup.key_count + 1, sizeof *s->key_columns);
    s->selected_key = xcalloc(s->lookup.key_count + 1, sizeof *s->selected_key);
    for (size_t i = 0; i < s->lookup.key_count; i++) {
        s->key_columns[i] = s->columns[s->key[i]];
        s->selected_key[i] = i;
    }
}

struct dm8_lookup *dm8_lookup_new(struct dm8_lookups *all, const struct dm8_table *t,
                                  bool by_row_id, struct error *err)
{
    static const struct table_reader_ops ops = { .set_low_watermark = set_low_watermark,
                                                 .low_visible = low_visible,
                                                 .read = read_rows };
    struct dm8_lookup_reader *s = xmalloc(sizeof *s);
    *s =
        (struct dm8_lookup_reader){ .all = all,
                                    .server = all->later.server,
                                    .logged = dm8_table_copy(t),
                                    .present = { .table = dm8_table_copy(t) },
                                    .by_row_id = by_row_id,
                                    .key = xcalloc(t->def.column_count + 1, sizeof *s->key),
                                    .indexes = xcalloc(t->def.column_count + 1, sizeof *s->indexes),
                                    .row = xcalloc(t->def.column_count + 1, sizeof *s->row) };
    s->lookup = (struct dm8_lookup){ .key = s->key,
                                     .wanted = xcalloc(t->def.column_count + 1, sizeof(bool)) };
    if (!choose_key(s, err)) {
        dm8_lookup_free(&s->lookup);
        return NULL;
    }
    lay_out(s);
    if (s->lookup.key_count > 0)
        s->lookup.read_back = read_back_new(&ops, (struct table_reader *)s, s->server->cancel);
    return &s->lookup;
}

void dm8_lookup_free(struct dm8_lookup *l)
{
    struct dm8_lookup_reader *s = (struct dm8_lookup_reader *)l;
    if (!s)
        return;
    read_back_free(l->read_back);
    free(l->wanted);
    if (s->layout)
        entry_layout_free(s->layout);
    dm8_table_free(s->logged);
    dm8_table_free(s->selected);
    dm8_current_names_free(&s->present);
    free(s->key);
    free(s->selected_key);
    free(s->columns);
    free(s->key_columns);
    free(s->indexes);
    free(s->row);
    free(s);
}

bool dm8_lookup_misses_rows(struct dm8_lookup *l)
{
    struct dm8_lookup_reader *s = (struct dm8_lookup_reader *)l;
    if (s->key_test_due && s->present.table && !s->by_row_id) {
        struct dm8_table *keys = dm8_table_copy(s->selected);
        while (keys->def.column_count > l->key_count)
            table_remove_column(&keys->def, &keys->def.columns[keys->def.column_count - 1]);
        s->key_test = dm8_test_key(s->server, keys, s->selected_key);
        dm8_table_free(keys);
    }
    s->key_test_due = false;
    return s->key_test == DM8_KEY_FAILS;
}

bool dm8_lookup_begin(struct dm8_lookup *l, struct error *err)
{
    const struct dm8_lookup_reader *s = (struct dm8_lookup_reader *)l;
    memset(l->wanted, 0, s->logged->def.column_count * sizeof *l->wanted);
    struct read_back_columns columns = { s->key_columns, l->key_count, s->columns,
                                         s->logged->def.column_count + 1 };
    return read_back_begin(l->read_back, &columns, err);
}
