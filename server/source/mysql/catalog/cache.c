#include "source/mysql/catalog/cache.h"

#include <stdlib.h>

#include "base/clock.h"
#include "protocol/alloc.h"
#include "source/mysql/catalog/information_schema.h"
#include "source/mysql/ddl/name.h"

enum {
    /* Tables are read one by one up to this many in a burst, and this many in a second. Both grow
     * with the number of wanted tables, as the cost of reading them all does. */
    MIN_BURST = 32,
    TABLES_PER_BURST = 64,
    MIN_RATE = 8,
    TABLES_PER_RATE = 256,
    /* A reading of all tables is followed by a pause of this many times its duration. */
    PAUSE_FACTOR = 3,
    MIN_PAUSE_MS = 100,
    MOST_NAMES_LISTED = 1000, /* beyond that, whole databases are read */
    TABLES_PER_SECOND = 100,  /* the slowest that a server may describe them */
    LOCK_SECONDS = 1,         /* the least that MySQL allows */
    TRUSTED_MS = 500,         /* that an idle connection is taken to be still open */
    IDLE_MS = 10 * 1000,
};

struct single_reading {
    struct mysql_catalog_read_span time;
    struct history *table;
};

struct mysql_catalog_cache {
    const struct source_context *context;
    const struct mysql_server_info *server;
    struct mysql_conn_params conn_params;
    struct mysql_session *session;
    int64_t used_ms;

    struct map singles; /* a table's key -> struct single_reading */
    struct history *all;
    struct mysql_catalog_read_span all_time;
    struct binlog_pos newest; /* the `before` of the last reading of either kind */
    int64_t pause_end_ms;

    size_t wanted; /* tables, when they were last counted */
    double demand; /* recent requests, less those that the rate allows */
    int64_t asked_ms;
    struct buf key;
};

struct mysql_catalog_cache *mysql_catalog_cache_new(const struct source_context *context,
                                                    const struct mysql_conn_params *conn_params,
                                                    const struct mysql_server_info *server)
{
    struct mysql_catalog_cache *c = xcalloc(1, sizeof *c);
    *c = (struct mysql_catalog_cache){ .context = context,
                                       .server = server,
                                       .conn_params = *conn_params };
    c->conn_params.timeout_seconds = 0;
    return c;
}

static void free_single(void *reading)
{
    if (reading)
        history_free(((struct single_reading *)reading)->table);
    free(reading);
}

void mysql_catalog_cache_forget(struct mysql_catalog_cache *c)
{
    map_clear(&c->singles, free_single);
    history_free(c->all);
    c->all = NULL;
}

static void disconnect(struct mysql_catalog_cache *c)
{
    mysql_session_close(c->session);
    c->session = NULL;
}

void mysql_catalog_cache_free(struct mysql_catalog_cache *c)
{
    if (!c)
        return;
    disconnect(c);
    mysql_catalog_cache_forget(c);
    buf_free(&c->key);
    free(c);
}

void mysql_catalog_cache_trim(struct mysql_catalog_cache *c, const struct binlog_pos *at)
{
    if (c->session && clock_ms() - c->used_ms > IDLE_MS)
        disconnect(c);
    if ((c->all || c->singles.count > 0) && binlog_pos_compare(&c->newest, at) < 0)
        mysql_catalog_cache_forget(c);
}

void mysql_catalog_cache_idle(struct mysql_catalog_cache *c)
{
    mysql_session_idle(&c->session);
}

struct mysql_session *mysql_catalog_cache_session(struct mysql_catalog_cache *c, struct error *err)
{
    /* The server may have closed it meanwhile, as after wait_timeout. */
    if (c->session && clock_ms() - c->used_ms > TRUSTED_MS &&
        !mysql_session_query(c->session, "DO 1", NULL, NULL, err))
        disconnect(c);
    if (!c->session && (c->session = mysql_session_open(&c->conn_params, err)) &&
        !mysql_describe_prepare(c->session, LOCK_SECONDS, err))
        disconnect(c);
    c->used_ms = clock_ms();
    return c->session;
}

/* Returns the tables that meet the condition, or NULL. */
static struct history *read_tables(struct mysql_catalog_cache *c, const char *condition,
                                   struct mysql_catalog_read_span *time, struct error *err)
{
    struct history *tables = history_new();
    if (!mysql_catalog_cache_session(c, err) || !binlog_end(c->session, &time->before, err) ||
        !mysql_describe_tables(c->session, condition, tables, err) ||
        !binlog_end(c->session, &time->after, err)) {
        history_free(tables);
        return NULL;
    }
    history_commit(tables);
    c->newest = time->before;
    c->used_ms = clock_ms();
    return tables;
}

static bool read_single(struct mysql_catalog_cache *c, struct table_name name, struct error *err)
{
    struct single_reading *r = xmalloc(sizeof *r);
    struct buf condition = { 0 };
    mysql_describe_add_condition(&condition, name);
    r->table = read_tables(c, buf_text(&condition), &r->time, err);
    buf_free(&condition);
    bool read = r->table != NULL;
    free_single(read ? map_put(&c->singles, buf_span(&c->key), r) : r);
    return read;
}

struct wanted_names {
    const struct filter *filter;
    struct map schemas, tables;
    size_t count;
};

static bool note_if_wanted(void *names, struct table_name name)
{
    struct wanted_names *w = names;
    struct error ignored; /* the decoder reports it, if the table has rows */
    bool wanted;
    if (filter_table(w->filter, name, &wanted, &ignored) && wanted) {
        map_put(&w->schemas, span_of(name.schema), w);
        if (w->tables.count <= MOST_NAMES_LISTED)
            map_put(&w->tables, span_of(name.table), w);
        w->count++;
    }
    return true;
}

static void add_list(struct buf *sql, const char *column, const struct map *names)
{
    buf_printf(sql, "%s IN (''", column);
    for (struct map_walk w = { 0 }; map_next(names, &w);) {
        buf_add_byte(sql, ',');
        mysql_add_string(sql, (const char *)w.key.data);
    }
    buf_add_byte(sql, ')');
}

/* Counts the wanted tables, and writes a condition that they all meet. */
static void list_wanted(struct mysql_catalog_cache *c, struct buf *condition)
{
    struct wanted_names w = { .filter = c->context->filter };
    mysql_table_each(c->context->history, c->server, NULL, note_if_wanted, &w);
    add_list(condition, "TABLE_SCHEMA", &w.schemas);
    if (w.tables.count <= MOST_NAMES_LISTED)
        add_list(condition, " AND TABLE_NAME", &w.tables);
    map_clear(&w.schemas, NULL);
    map_clear(&w.tables, NULL);
    c->wanted = w.count;
    int64_t timeout =
        c->conn_params.settings->timeout_seconds + (int64_t)w.count / TABLES_PER_SECOND;
    if (timeout > mysql_conn_timeout(&c->conn_params)) {
        c->conn_params.timeout_seconds = timeout;
        disconnect(c);
    }
}

static double burst(const struct mysql_catalog_cache *c)
{
    return MIN_BURST + (double)c->wanted / TABLES_PER_BURST;
}

bool mysql_catalog_cache_is_busy(const struct mysql_catalog_cache *c)
{
    return c->demand > burst(c);
}

static void count_request(struct mysql_catalog_cache *c)
{
    int64_t now = clock_ms();
    double rate = MIN_RATE + (double)c->wanted / TABLES_PER_RATE;
    double left = c->demand - rate * (double)(now - c->asked_ms) / 1000;
    c->demand = left < 0 ? 1 : left < 2 * burst(c) ? left + 1 : left;
    c->asked_ms = now;
}

/* Reads nothing if the count of the wanted tables shows that single readings are still cheaper. */
static bool read_all(struct mysql_catalog_cache *c, struct error *err)
{
    int64_t pause_ms = c->pause_end_ms - clock_ms();
    if (pause_ms > 0 && !cancel_sleep(c->context->cancel, pause_ms))
        return error_retry(err, "the reading was interrupted");
    struct buf condition = { 0 };
    list_wanted(c, &condition);
    bool good = true;
    if (mysql_catalog_cache_is_busy(c)) {
        int64_t began_ms = clock_ms();
        mysql_catalog_cache_forget(c);
        c->all = read_tables(c, buf_text(&condition), &c->all_time, err);
        c->asked_ms = clock_ms(); /* the requests of that time are yet to be counted */
        c->pause_end_ms = c->asked_ms + MIN_PAUSE_MS + PAUSE_FACTOR * (c->asked_ms - began_ms);
        good = c->all != NULL;
    }
    buf_free(&condition);
    return good;
}

static bool all_reach(const struct mysql_catalog_cache *c, const struct binlog_pos *since)
{
    return c->all && binlog_pos_compare(&c->all_time.before, since) >= 0;
}

/* Returns the reading that has c->key, or NULL. */
static const struct history *find_reading(const struct mysql_catalog_cache *c,
                                          const struct binlog_pos *since,
                                          struct mysql_catalog_read_span *time)
{
    const struct single_reading *single = map_get(&c->singles, buf_span(&c->key));
    if (single && binlog_pos_compare(&single->time.before, since) >= 0) {
        *time = single->time;
        return single->table;
    }
    if (!all_reach(c, since) || !history_get(c->all, buf_span(&c->key)).data)
        return NULL;
    *time = c->all_time;
    return c->all;
}

bool mysql_catalog_cache_get(struct mysql_catalog_cache *c, struct table_name name,
                             const struct binlog_pos *since, struct mysql_table **table,
                             struct mysql_catalog_read_span *time, struct error *err)
{
    count_request(c);
    c->key.size = 0;
    mysql_name_add_table_key(&c->key, c->server, name);
    if (!find_reading(c, since, time) && mysql_catalog_cache_is_busy(c) && !all_reach(c, since) &&
        !read_all(c, err))
        return false;
    if (!find_reading(c, since, time) && !read_single(c, name, err))
        return false;
    const struct history *reading = find_reading(c, since, time);
    if (!reading)
        return error_retry(err, "the source's log now ends before %s:%llu", since->file,
                           (unsigned long long)since->offset);
    *table = mysql_table_load(reading, c->server, name);
    if (*table && (*table)->def.state != TABLE_KNOWN) {
        mysql_table_free(*table);
        *table = NULL;
    }
    return true;
}
