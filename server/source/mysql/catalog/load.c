/* information_schema cannot be read as of a position, so the binlog has to show what happened
 * meanwhile.
 *
 * 1. Get the binlog's end, read all tables, and get the end again. A table that no statement in
 *    between names is right at both positions. One that is named is stored as unknown.
 * 2. Read each unknown table again, inside a transaction that has selected no rows from it. That
 *    transaction's metadata lock keeps DDL on the one table from finishing, here for a few
 *    milliseconds. So the binlog's end during the transaction is a position at which the table is
 *    as it was read, however fast the DDL comes.
 * 3. Apply the statements up to the binlog's end to the history, and store each table from step 2
 *    at its position. A table that was renamed before step 2 is still unknown: repeat from 2.
 *
 * Step 1 needs every logged change to be visible, and every visible change to be logged. MySQL 5.7
 * and MariaDB change a table before they log, but lock its name until they have, and
 * information_schema waits for that lock. MySQL 8 logs before it commits to its dictionary, and
 * information_schema waits for nothing: await_dictionary does the waiting. */
#include "source/mysql/catalog/load.h"

#include <stdlib.h>

#include "base/map.h"
#include "protocol/alloc.h"
#include "source/mysql/catalog/ddl_range.h"
#include "source/mysql/catalog/information_schema.h"
#include "source/mysql/ddl/name.h"

enum {
    MAX_ROUNDS = 40,
    /* A server sends nothing until it has opened all its tables. */
    TIMEOUT_SECONDS = 900,
    LOCK_SECONDS = 5,
    /* How often to test whether no commit is under way. */
    QUIET_TRIES = 20,
    /* Commits finish in the binlog's order by default, and then the last statement alone
     * matters. */
    STATEMENTS_AWAITED = 32,
};

static const char concurrent_ddl[] = "DDL on it did not pause while the catalog was read";

/* One table, as step 2 reads it. */
struct table_reread {
    char *schema, *table;
    struct mysql_table *definition; /* NULL if there was no such table */
    bool locked;                    /* DDL was locked out, so this is the definition at pos */
    struct binlog_pos pos;
};

struct catalog_load {
    struct mysql_session *session;
    const struct mysql_server_info *server;
    struct history *history;
    struct binlog_pos pos; /* the history's position */

    struct table_reread *rereads; /* of this round, oldest first */
    size_t reread_count;
    struct map named;       /* keys of the tables that this round's statements name */
    struct map undescribed; /* keys of the tables that the server would not describe */
    struct buf key;
    bool first_round;
};

static struct span key_of(struct catalog_load *load, struct table_name name)
{
    load->key.size = 0;
    mysql_name_add_table_key(&load->key, load->server, name);
    return buf_span(&load->key);
}

struct mysql_session *mysql_catalog_connect(const struct mysql_conn_params *conn_params,
                                            struct error *err)
{
    struct mysql_conn_params params = *conn_params;
    params.timeout_seconds = TIMEOUT_SECONDS;
    struct mysql_session *s = mysql_session_open(&params, err);
    if (s && mysql_describe_prepare(s, LOCK_SECONDS, err))
        return s;
    mysql_session_close(s);
    return NULL;
}

static bool set_if_committing(void *committing, const struct span *cells, size_t count,
                              struct error *err)
{
    (void)err;
    if (count > 0 && cells[count - 1].size > 0 && !span_equal(cells[count - 1], span_of("0")))
        *(bool *)committing = true;
    return true;
}

/* Sets *quiet to whether, at some time during the call, no commit was under way. A transaction owns
 * a GTID, real or anonymous, from when it is logged until it is visible. */
static bool poll_for_no_commits(struct catalog_load *load, bool *quiet, struct error *err)
{
    *quiet = false;
    for (int i = 0; i < QUIET_TRIES && !*quiet; i++) {
        bool committing = false;
        if (!mysql_session_query(load->session, "SELECT @@global.gtid_owned", set_if_committing,
                                 &committing, err) ||
            !mysql_session_query(load->session,
                                 "SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'",
                                 set_if_committing, &committing, err))
            return false;
        *quiet = !committing;
    }
    return true;
}

struct catalog_load_waiter {
    struct mysql_session *session;
    struct error *err;
    bool failed;
};

static void await_name(void *waiter, struct table_name name)
{
    struct catalog_load_waiter *w = waiter;
    enum mysql_presence presence;
    if (w->failed || !mysql_describe_presence(w->session, name, &presence, w->err)) {
        w->failed = true;
    } else if (presence == MYSQL_PRESENCE_BUSY) {
        w->failed = true;
        error_retry(w->err, "DDL on %s%s%s is taking long to commit", name.schema,
                    name.table ? "." : "", name.table ? name.table : "");
    }
}

/* Returns once all DDL that is logged before load->pos is visible. A binlog file is not closed
 * while a commit in it is under way, so only the newest can hold one. */
static bool await_dictionary(struct catalog_load *load, struct error *err)
{
    bool quiet = load->server->mariadb || load->server->version < 80000;
    if (!quiet && !poll_for_no_commits(load, &quiet, err))
        return false;
    if (quiet)
        return true;

    struct binlog_pos first = load->pos;
    first.offset = BINLOG_FIRST_OFFSET;
    struct mysql_ddl_range range = { 0 };
    struct catalog_load_waiter w = { .session = load->session, .err = err };
    w.failed = !mysql_ddl_range_read(&range, load->session, &first, &load->pos, err);
    for (size_t i = 0; i < range.count && i < STATEMENTS_AWAITED; i++)
        mysql_ddl_range_apply(range.entries[range.count - 1 - i], load->server, NULL, await_name,
                              &w);
    mysql_ddl_range_clear(&range);
    return !w.failed;
}

static bool add_if_unknown(void *arg, struct table_name name)
{
    struct catalog_load *load = arg;
    struct mysql_table *t = mysql_table_load(load->history, load->server, name);
    if (t && t->def.state != TABLE_KNOWN && !map_get(&load->undescribed, key_of(load, name))) {
        load->rereads = xrealloc(load->rereads, load->reread_count + 1, sizeof *load->rereads);
        load->rereads[load->reread_count++] =
            (struct table_reread){ .schema = xstrdup(name.schema), .table = xstrdup(name.table) };
    }
    mysql_table_free(t);
    return true;
}

static void clear_rereads(struct catalog_load *load)
{
    for (size_t i = 0; i < load->reread_count; i++) {
        free(load->rereads[i].schema);
        free(load->rereads[i].table);
        mysql_table_free(load->rereads[i].definition);
    }
    free(load->rereads);
    load->rereads = NULL;
    load->reread_count = 0;
}

static struct table_name name_of(const struct table_reread *reread)
{
    return (struct table_name){ reread->schema, reread->table };
}

static bool reread_table(struct catalog_load *load, struct table_reread *reread, struct error *err)
{
    struct buf sql = { 0 };
    buf_add_text(&sql, "SELECT 1 FROM ");
    mysql_describe_add_name(&sql, name_of(reread));
    buf_add_text(&sql, " LIMIT 0");
    bool begun = mysql_session_query(load->session, "START TRANSACTION READ ONLY", NULL, NULL, err);
    reread->locked = begun && mysql_session_query(load->session, buf_text(&sql), NULL, NULL, err);
    buf_free(&sql);
    if (reread->locked)
        return binlog_end(load->session, &reread->pos, err) &&
               mysql_describe_table(load->session, name_of(reread), &reread->definition, err) &&
               mysql_session_query(load->session, "ROLLBACK", NULL, NULL, err);

    /* The table is gone, damaged or locked, or the account may not select from it. */
    enum mysql_presence presence;
    if (!begun || !mysql_describe_was_refused(load->session) ||
        !mysql_session_query(load->session, "ROLLBACK", NULL, NULL, err) ||
        !mysql_describe_presence(load->session, name_of(reread), &presence, err))
        return false;
    if (presence == MYSQL_PRESENCE_MISSING)
        return true;
    if (presence != MYSQL_PRESENCE_BUSY &&
        !mysql_describe_table(load->session, name_of(reread), &reread->definition, err))
        return false;
    if (!reread->definition && presence != MYSQL_PRESENCE_DENIED) /* it exists, and stays unknown */
        reread->definition = mysql_table_load(load->history, load->server, name_of(reread));
    return true;
}

/* Step 2. Should the connection break inside a transaction, wait_timeout makes the server release
 * the lock soon. */
static bool reread_tables(struct catalog_load *load, struct error *err)
{
    if (!mysql_session_query(load->session,
                             "SET @canald_wait = @@wait_timeout, SESSION wait_timeout = 10", NULL,
                             NULL, err))
        return false;
    for (size_t i = 0; i < load->reread_count; i++) {
        if (!reread_table(load, &load->rereads[i], err))
            return false;
    }
    return mysql_session_query(load->session, "SET SESSION wait_timeout = @canald_wait", NULL, NULL,
                               err);
}

static void store_reread(struct catalog_load *load, const struct table_reread *reread)
{
    if (!reread->definition) {
        mysql_table_drop(load->history, load->server, name_of(reread));
        return;
    }
    mysql_table_store(load->history, load->server, name_of(reread), reread->definition);
    if (reread->definition->def.state != TABLE_KNOWN)
        map_put(&load->undescribed, key_of(load, name_of(reread)), load);
}

/* Stores the reads from *next on that were made under a lock, no later than at pos. */
static void store_rereads_until(struct catalog_load *load, size_t *next,
                                const struct binlog_pos *pos)
{
    for (; *next < load->reread_count; ++*next) {
        const struct table_reread *reread = &load->rereads[*next];
        if (reread->locked && binlog_pos_compare(&reread->pos, pos) > 0)
            return;
        if (reread->locked)
            store_reread(load, reread);
    }
}

static void on_named_table(void *arg, struct table_name name)
{
    struct catalog_load *load = arg;
    if (!name.table)
        return;
    map_put(&load->named, key_of(load, name), load);
    map_remove(&load->undescribed, key_of(load, name));
    if (load->first_round)
        mysql_table_store_unknown(load->history, load->server, name, TABLE_UNKNOWN, concurrent_ddl);
}

/* Step 3: moves the history to the binlog's end. A read that was made without a lock counts only if
 * no statement names its table. */
static bool catch_up(struct catalog_load *load, struct error *err)
{
    struct binlog_pos end;
    struct mysql_ddl_range range = { 0 };
    bool read = binlog_end(load->session, &end, err) &&
                mysql_ddl_range_read(&range, load->session, &load->pos, &end, err);
    if (read) {
        size_t next = 0;
        for (size_t i = 0; i < range.count; i++) {
            struct binlog_pos at = mysql_ddl_range_pos(range.entries[i]);
            store_rereads_until(load, &next, &at);
            mysql_ddl_range_apply(range.entries[i], load->server, load->history, on_named_table,
                                  load);
        }
        store_rereads_until(load, &next, &end);
        for (size_t i = 0; i < load->reread_count; i++) {
            const struct table_reread *reread = &load->rereads[i];
            if (!reread->locked && !map_get(&load->named, key_of(load, name_of(reread))))
                store_reread(load, reread);
        }
        load->pos = end;
    }
    mysql_ddl_range_clear(&range);
    map_clear(&load->named, NULL);
    clear_rereads(load);
    return read;
}

static bool load_tables(struct catalog_load *load, struct error *err)
{
    load->first_round = true;
    if (!binlog_end(load->session, &load->pos, err) || !await_dictionary(load, err) ||
        !mysql_describe_all(load->session, load->history, err) || !catch_up(load, err))
        return false;
    load->first_round = false;
    for (int round = 0; round < MAX_ROUNDS; round++) {
        mysql_table_each(load->history, load->server, NULL, add_if_unknown, load);
        if (load->reread_count == 0)
            break;
        if (!reread_tables(load, err) || !catch_up(load, err))
            return false;
    }
    return true;
}

bool mysql_catalog_load(const struct mysql_conn_params *conn_params, struct history *h,
                        struct binlog_pos *pos, struct error *err)
{
    struct catalog_load load = { .session = mysql_catalog_connect(conn_params, err), .history = h };
    if (!load.session)
        return false;
    load.server = mysql_session_server(load.session);
    bool loaded = load_tables(&load, err);
    *pos = load.pos;
    clear_rereads(&load);
    map_clear(&load.undescribed, NULL);
    buf_free(&load.key);
    mysql_session_close(load.session);
    return loaded;
}
