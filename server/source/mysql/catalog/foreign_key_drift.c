/* A key that only the catalog has is assumed to exist from the reader's position on, which may be
 * too early and then stops the instance needlessly. One that the catalog lacks is dropped only at
 * the binlog's end, since it may have acted on any row before.
 *
 * A new key must be found before the first change to its parent. MariaDB logs a TABLE_MAP of the
 * child with that change. MySQL 8 does not, but gives the parent a new id and can look its children
 * up. MySQL 5.7 would have to open every table for that, so there the key is found at the child's
 * next row. */
#include "source/mysql/catalog/foreign_key_drift.h"

#include <stdlib.h>

#include "base/clock.h"
#include "base/log.h"
#include "protocol/alloc.h"
#include "source/mysql/catalog/dependencies.h"
#include "source/mysql/catalog/information_schema.h"
#include "source/mysql/ddl/foreign_keys.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/row/table_map.h"

enum {
    ID_SLOTS = 8192,
    /* Tables are queried one by one: BURST at once, and then one in each period. */
    BURST = 32,
    PERIOD_MS = 125,
};

struct mysql_fk_drift {
    struct mysql_drift_setup setup;
    struct mysql_drift *drift;
    uint64_t ids[ID_SLOTS]; /* id + 1 of the last table id seen, at id % ID_SLOTS */
    struct map queued;      /* SCHEMA NUL TABLE; the values mean nothing */
    int64_t busy_until_ms;  /* when the queries so far would end, at one a period */
    struct buf key;
};

struct mysql_fk_drift *mysql_fk_drift_new(const struct mysql_drift_setup *setup,
                                          struct mysql_drift *drift)
{
    struct mysql_fk_drift *k = xcalloc(1, sizeof *k);
    k->setup = *setup;
    k->drift = drift;
    return k;
}

void mysql_fk_drift_free(struct mysql_fk_drift *k)
{
    if (!k)
        return;
    map_clear(&k->queued, NULL);
    buf_free(&k->key);
    free(k);
}

void mysql_fk_drift_clear_ids(struct mysql_fk_drift *k)
{
    memset(k->ids, 0, sizeof k->ids);
}

static bool can_query_children(const struct mysql_fk_drift *k)
{
    return !k->setup.server->mariadb && k->setup.server->version >= 80000;
}

void mysql_fk_drift_on_table_map(struct mysql_fk_drift *k, struct span body)
{
    struct input c = input_over(body);
    uint64_t id;
    if (!input_le(&c, 6, &id) || k->ids[id % ID_SLOTS] == id + 1)
        return;
    k->ids[id % ID_SLOTS] = id + 1;
    struct binlog_table_map map;
    struct error ignored; /* the decoder reports it */
    if (k->queued.count == ID_SLOTS || !binlog_table_map_read(body, &map))
        return;
    if (!can_query_children(k)) { /* else an excluded table matters too, as a parent */
        bool included;
        if (!filter_table(k->setup.context->filter, map.name, &included, &ignored) || !included)
            return;
    }
    map_put(&k->queued, table_name_key(&k->key, map.name), k);
}

static bool keys_differ(const struct history *h, const struct history *catalog,
                        struct table_name name)
{
    struct history *copy = history_new();
    mysql_foreign_keys_import(copy, h, name, false);
    uint64_t version = history_version(copy);
    mysql_foreign_keys_import(copy, catalog, name, true);
    bool changed = history_version(copy) != version;
    history_free(copy);
    return changed;
}

/* Sets *ahead to whether logged DDL before `end` changes the table, or a parent of its keys in
 * catalog. */
static bool find_ddl_ahead(struct mysql_fk_drift *k, const struct history *catalog,
                           struct table_name name, const struct binlog_pos *end, bool *ahead,
                           struct error *err)
{
    struct mysql_projection p = { 0 };
    struct buf keys = mysql_foreign_keys_load(catalog, name);
    struct input c = input_over(buf_span(&keys));
    struct mysql_foreign_key key = { .parent = name };
    bool good;
    do
        good = mysql_drift_project(k->drift, key.parent, end, &p, err);
    while (good && !p.changed && mysql_foreign_keys_next(&c, &key));
    *ahead = p.changed;
    mysql_projection_clear(&p);
    buf_free(&keys);
    return good;
}

/* Copies the table's keys from catalog to the history, unless logged DDL may explain them. */
static bool correct_keys(struct mysql_fk_drift *k, struct mysql_session *s,
                         const struct history *catalog, struct table_name name, struct error *err)
{
    const struct source_context *context = k->setup.context;
    struct binlog_pos end;
    bool ahead;
    if (!binlog_end(s, &end, err) || !find_ddl_ahead(k, catalog, name, &end, &ahead, err))
        return false;
    if (ahead)
        return true;
    /* The catalog shows no keys of a table that is gone, or that the account may not see. */
    enum mysql_presence presence = MYSQL_PRESENCE_MISSING;
    if (binlog_pos_compare(&end, k->setup.end) <= 0 &&
        !mysql_describe_presence(s, name, &presence, err))
        return false;
    uint64_t version = history_version(context->history);
    mysql_foreign_keys_import(context->history, catalog, name, presence == MYSQL_PRESENCE_FOUND);
    if (history_version(context->history) != version)
        log_warning(context->settings->name,
                    "taking the foreign keys of %s.%s from the source's catalog: DDL that was not "
                    "logged has changed them",
                    name.schema, name.table);
    return true;
}

static bool read_keys(const struct mysql_fk_drift *k, struct mysql_session *s,
                      struct table_name name, struct history *catalog, struct error *err)
{
    struct buf own = { 0 }, children = { 0 };
    mysql_describe_add_condition(&own, name);
    buf_add_text(&children, "REFERENCED_TABLE_SCHEMA = ");
    mysql_add_string(&children, name.schema);
    buf_add_text(&children, " AND REFERENCED_TABLE_NAME = ");
    mysql_add_string(&children, name.table);
    bool read = mysql_catalog_read_foreign_keys(s, buf_text(&own), catalog, err);
    if (read && can_query_children(k))
        read = mysql_catalog_read_foreign_keys(s, buf_text(&children), catalog, err);
    buf_free(&own);
    buf_free(&children);
    return read;
}

/* Corrects the history's keys of the table, and of each child that catalog shows for it. */
static bool correct_table_and_children(struct mysql_fk_drift *k, struct mysql_session *s,
                                       const struct history *catalog, struct table_name name,
                                       struct error *err)
{
    struct buf name_buf = { 0 };
    struct mysql_foreign_key key = { .child = mysql_name_fold(&name_buf, k->setup.server, name) };
    struct buf keys = mysql_foreign_keys_load(catalog, key.child);
    struct input c = input_over(buf_span(&keys));
    bool good;
    do
        good = !keys_differ(k->setup.context->history, catalog, key.child) ||
               correct_keys(k, s, catalog, key.child, err);
    while (good && mysql_foreign_keys_next(&c, &key));
    buf_free(&keys);
    buf_free(&name_buf);
    return good;
}

/* A refused query is no error: a table that DDL keeps locked will have another id afterwards. */
static bool check_table(struct mysql_fk_drift *k, struct table_name name, struct error *err)
{
    struct mysql_session *s = mysql_drift_session(k->drift, err);
    if (!s)
        return false;
    struct history *catalog = history_new();
    bool good = read_keys(k, s, name, catalog, err)
                    ? correct_table_and_children(k, s, catalog, name, err)
                    : mysql_describe_was_refused(s);
    history_free(catalog);
    return good;
}

bool mysql_fk_drift_check(struct mysql_fk_drift *k, struct error *err)
{
    if (k->queued.count == 0)
        return true;
    int64_t now = clock_ms();
    if (k->busy_until_ms < now)
        k->busy_until_ms = now;
    for (struct map_walk w = { 0 };
         k->busy_until_ms < now + (int64_t)BURST * PERIOD_MS && map_next(&k->queued, &w);) {
        if (!check_table(k, table_name_in_key(w.key), err))
            return false;
        map_remove(&k->queued, w.key);
        k->busy_until_ms += PERIOD_MS;
    }
    mysql_drift_idle(k->drift);
    return true;
}
