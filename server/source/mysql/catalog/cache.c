#include "source/mysql/catalog/cache.h"

#include <stdlib.h>

#include "base/clock.h"
#include "protocol/alloc.h"
#include "source/mysql/catalog/information_schema.h"
#include "source/mysql/ddl/name.h"

enum {
    /* Tables are read one by one up to MIN_BURST in a burst, and MIN_RATE in a second. Both limits
     * grow with the number of included tables, as the cost of a bulk read does. */
    MIN_BURST = 32,
    TABLES_PER_BURST = 64,
    MIN_RATE = 8,
    TABLES_PER_RATE = 256,
    /* A bulk read is followed by a pause of this many times its duration. */
    PAUSE_FACTOR = 3,
    MIN_PAUSE_MS = 100,
    MAX_NAMES_LISTED = 1000, /* beyond that, whole databases are read */
    TABLES_PER_SECOND = 100, /* the slowest rate at which a server may describe tables */
    LOCK_SECONDS = 1,        /* the least that MySQL allows */
    PING_AFTER_MS = 500,     /* a connection that was idle for longer is tested before use */
    IDLE_MS = 10 * 1000,
};

struct single_read {
    struct mysql_catalog_read_span span;
    struct history *table;
};

struct mysql_catalog_cache {
    const struct source_context *context;
    const struct mysql_server_info *server;
    struct mysql_conn_params conn_params;
    struct mysql_session *session;
    int64_t used_ms;

    struct map singles;   /* a table's key -> struct single_reading */
    struct history *bulk; /* the last bulk read, or NULL */
    struct mysql_catalog_read_span bulk_span;
    struct binlog_pos newest; /* the `before` of the last read, single or bulk */
    int64_t pause_end_ms;

    size_t included_count; /* the tables that the filter included at the last count */
    double demand;         /* recent requests, less those that the rate allows */
    int64_t demand_ms;     /* when demand was last updated */
    struct buf key;        /* of the table that is being requested */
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

static void free_single(void *cached)
{
    if (cached)
        history_free(((struct single_read *)cached)->table);
    free(cached);
}

void mysql_catalog_cache_clear(struct mysql_catalog_cache *c)
{
    map_clear(&c->singles, free_single);
    history_free(c->bulk);
    c->bulk = NULL;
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
    mysql_catalog_cache_clear(c);
    buf_free(&c->key);
    free(c);
}

void mysql_catalog_cache_trim(struct mysql_catalog_cache *c, const struct binlog_pos *at)
{
    if (c->session && clock_ms() - c->used_ms > IDLE_MS)
        disconnect(c);
    if ((c->bulk || c->singles.count > 0) && binlog_pos_compare(&c->newest, at) < 0)
        mysql_catalog_cache_clear(c);
}

void mysql_catalog_cache_idle(struct mysql_catalog_cache *c)
{
    mysql_session_idle(&c->session);
}

struct mysql_session *mysql_catalog_cache_session(struct mysql_catalog_cache *c, struct error *err)
{
    /* The server may have closed the connection meanwhile, as after wait_timeout. */
    if (c->session && clock_ms() - c->used_ms > PING_AFTER_MS &&
        !mysql_session_query(c->session, "DO 1", NULL, NULL, err))
        disconnect(c);
    if (!c->session) {
        c->session = mysql_session_open(&c->conn_params, err);
        if (c->session && !mysql_describe_prepare(c->session, LOCK_SECONDS, err))
            disconnect(c);
    }
    c->used_ms = clock_ms();
    return c->session;
}

/* Returns the tables that meet the SQL condition, or NULL after an error. */
static struct history *read_tables(struct mysql_catalog_cache *c, const char *condition,
                                   struct mysql_catalog_read_span *span, struct error *err)
{
    struct history *tables = history_new();
    if (!mysql_catalog_cache_session(c, err) || !binlog_end(c->session, &span->before, err) ||
        !mysql_describe_tables(c->session, condition, tables, err) ||
        !binlog_end(c->session, &span->after, err)) {
        history_free(tables);
        return NULL;
    }
    history_commit(tables);
    c->newest = span->before;
    c->used_ms = clock_ms();
    return tables;
}

static bool read_single(struct mysql_catalog_cache *c, struct table_name name, struct error *err)
{
    struct single_read *r = xmalloc(sizeof *r);
    struct buf condition = { 0 };
    mysql_describe_add_condition(&condition, name);
    r->table = read_tables(c, buf_text(&condition), &r->span, err);
    buf_free(&condition);
    bool read = r->table != NULL;
    free_single(read ? map_put(&c->singles, buf_span(&c->key), r) : r);
    return read;
}

struct included_names {
    const struct filter *filter;
    struct map schemas, tables;
    size_t count;
};

static bool add_if_included(void *names, struct table_name name)
{
    struct included_names *list = names;
    struct error ignored; /* the decoder reports it, if the table has rows */
    bool included;
    if (filter_table(list->filter, name, &included, &ignored) && included) {
        map_put(&list->schemas, span_of(name.schema), list);
        if (list->tables.count <= MAX_NAMES_LISTED)
            map_put(&list->tables, span_of(name.table), list);
        list->count++;
    }
    return true;
}

static void add_in_list(struct buf *sql, const char *column, const struct map *names)
{
    buf_printf(sql, "%s IN (''", column);
    for (struct map_walk w = { 0 }; map_next(names, &w);) {
        buf_add_byte(sql, ',');
        mysql_add_string(sql, (const char *)w.key.data);
    }
    buf_add_byte(sql, ')');
}

/* Counts the included tables, writes an SQL condition that they all meet, and raises the
 * connection's timeout to suit their number. */
static void list_included(struct mysql_catalog_cache *c, struct buf *condition)
{
    struct included_names list = { .filter = c->context->filter };
    mysql_table_each(c->context->history, c->server, NULL, add_if_included, &list);
    add_in_list(condition, "TABLE_SCHEMA", &list.schemas);
    if (list.tables.count <= MAX_NAMES_LISTED)
        add_in_list(condition, " AND TABLE_NAME", &list.tables);
    map_clear(&list.schemas, NULL);
    map_clear(&list.tables, NULL);
    c->included_count = list.count;
    int64_t timeout =
        c->conn_params.settings->timeout_seconds + (int64_t)list.count / TABLES_PER_SECOND;
    if (timeout > mysql_conn_timeout(&c->conn_params)) {
        c->conn_params.timeout_seconds = timeout;
        disconnect(c);
    }
}

static double burst_limit(const struct mysql_catalog_cache *c)
{
    return MIN_BURST + (double)c->included_count / TABLES_PER_BURST;
}

bool mysql_catalog_cache_is_busy(const struct mysql_catalog_cache *c)
{
    return c->demand > burst_limit(c);
}

static void count_request(struct mysql_catalog_cache *c)
{
    int64_t now = clock_ms();
    double rate = MIN_RATE + (double)c->included_count / TABLES_PER_RATE;
    double left = c->demand - rate * (double)(now - c->demand_ms) / 1000;
    if (left < 0)
        left = 0;
    c->demand = left < 2 * burst_limit(c) ? left + 1 : left;
    c->demand_ms = now;
}

/* Makes a bulk read, unless a new count of the included tables shows that single reads are still
 * cheaper. */
static bool read_bulk(struct mysql_catalog_cache *c, struct error *err)
{
    int64_t pause_ms = c->pause_end_ms - clock_ms();
    if (pause_ms > 0 && !cancel_sleep(c->context->cancel, pause_ms))
        return error_retry(err, "the read of the source's catalog was interrupted");
    struct buf condition = { 0 };
    list_included(c, &condition);
    bool good = true;
    if (mysql_catalog_cache_is_busy(c)) {
        int64_t began_ms = clock_ms();
        mysql_catalog_cache_clear(c);
        c->bulk = read_tables(c, buf_text(&condition), &c->bulk_span, err);
        c->demand_ms = clock_ms(); /* the requests that waited meanwhile are yet to be counted */
        c->pause_end_ms = c->demand_ms + MIN_PAUSE_MS + PAUSE_FACTOR * (c->demand_ms - began_ms);
        good = c->bulk != NULL;
    }
    buf_free(&condition);
    return good;
}

static bool bulk_is_recent(const struct mysql_catalog_cache *c, const struct binlog_pos *since)
{
    return c->bulk && binlog_pos_compare(&c->bulk_span.before, since) >= 0;
}

/* Returns a cached read that has the table c->key and began at `since` or later, or NULL. */
static const struct history *find_read(const struct mysql_catalog_cache *c,
                                       const struct binlog_pos *since,
                                       struct mysql_catalog_read_span *span)
{
    const struct single_read *single = map_get(&c->singles, buf_span(&c->key));
    if (single && binlog_pos_compare(&single->span.before, since) >= 0) {
        *span = single->span;
        return single->table;
    }
    if (!bulk_is_recent(c, since) || !history_get(c->bulk, buf_span(&c->key)).data)
        return NULL;
    *span = c->bulk_span;
    return c->bulk;
}

bool mysql_catalog_cache_get(struct mysql_catalog_cache *c, struct table_name name,
                             const struct binlog_pos *since, struct mysql_table **table,
                             struct mysql_catalog_read_span *span, struct error *err)
{
    count_request(c);
    c->key.size = 0;
    mysql_name_add_table_key(&c->key, c->server, name);
    bool needs_bulk =
        !find_read(c, since, span) && mysql_catalog_cache_is_busy(c) && !bulk_is_recent(c, since);
    if (needs_bulk && !read_bulk(c, err))
        return false;
    if (!find_read(c, since, span) && !read_single(c, name, err))
        return false;
    const struct history *cached = find_read(c, since, span);
    if (!cached)
        return error_retry(err, "the source's binlog now ends before %s:%llu", since->file,
                           (unsigned long long)since->offset);
    *table = mysql_table_load(cached, c->server, name);
    if (*table && (*table)->def.state != TABLE_KNOWN) {
        mysql_table_free(*table);
        *table = NULL;
    }
    return true;
}
