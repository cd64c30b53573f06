/* information_schema is not read at a place in the log, so the log is asked what happened
 * meanwhile.
 *
 * 1. Note the log's end, read all tables, and note it again. What no statement in between names is
 *    right at both places. What one names is put in doubt: it is stored as unknown.
 * 2. Look at each table in doubt again, inside a transaction that has selected no rows from it.
 *    Like any reader's, that transaction keeps DDL on the one table from finishing, here for a few
 *    milliseconds. So the log's end noted in it is a place where the table is as seen, however fast
 *    the DDL comes.
 * 3. Carry the history to the log's end by its statements, and put in each sighting at its place.
 *    A table that was renamed before it was looked at is still in doubt: repeat from 2.
 *
 * Step 1 needs every logged change to be visible, and every visible change to be logged. MySQL 5.7
 * and MariaDB change a table before they log, but hold its name until they have, and
 * information_schema waits for the name. MySQL 8 logs before it commits to its dictionary, and
 * information_schema waits for nothing: await_dictionary does that. */
#include "source/mysql/catalog/load.h"

#include <stdlib.h>

#include "base/map.h"
#include "protocol/alloc.h"
#include "source/mysql/catalog/ddl_range.h"
#include "source/mysql/catalog/information_schema.h"
#include "source/mysql/ddl/name.h"

enum {
    MOST_ROUNDS = 40,
    /* A server says nothing until it has opened all its tables. */
    ANSWER_SECONDS = 900,
    LOCK_SECONDS = 5,
    /* How often to look for a moment at which no commit is under way. */
    QUIET_TRIES = 20,
    /* Commits finish in the log's order by default, and then the last statement alone matters. */
    STATEMENTS_AWAITED = 32,
};

static const char in_doubt[] = "DDL on it did not pause while the catalog was read";

struct sighting {
    char *schema, *table;
    struct mysql_table *seen; /* NULL if there was no such table */
    bool pinned;              /* DDL was held off, and it was so at place */
    struct binlog_pos pos;
};

struct catalog_load {
    struct mysql_session *session;
    const struct mysql_server_info *server;
    struct history *history;
    struct binlog_pos pos; /* where the history stands */

    struct sighting *sightings; /* of this round, oldest first */
    size_t sighting_count;
    struct map named;    /* keys of the tables that this round's statements name */
    struct map hopeless; /* keys of those that the server would not describe */
    struct buf key;
    bool first_round;
};

static struct span key_of(struct catalog_load *s, struct table_name name)
{
    s->key.size = 0;
    mysql_name_add_table_key(&s->key, s->server, name);
    return buf_span(&s->key);
}

struct mysql_session *mysql_catalog_connect(const struct mysql_conn_params *conn_params,
                                            struct error *err)
{
    struct mysql_conn_params patient = *conn_params;
    patient.timeout_seconds = ANSWER_SECONDS;
    struct mysql_session *s = mysql_session_open(&patient, err);
    if (s && mysql_describe_prepare(s, LOCK_SECONDS, err))
        return s;
    mysql_session_close(s);
    return NULL;
}

static bool note_commit(void *committing, const struct span *cells, size_t count, struct error *err)
{
    (void)err;
    if (count > 0 && cells[count - 1].size > 0 && !span_equal(cells[count - 1], span_of("0")))
        *(bool *)committing = true;
    return true;
}

/* A transaction owns a GTID, real or anonymous, from when it is logged until it is visible. */
static bool find_quiet_moment(struct catalog_load *s, bool *quiet, struct error *err)
{
    *quiet = false;
    for (int i = 0; i < QUIET_TRIES && !*quiet; i++) {
        bool committing = false;
        if (!mysql_session_query(s->session, "SELECT @@global.gtid_owned", note_commit, &committing,
                                 err) ||
            !mysql_session_query(s->session,
                                 "SHOW GLOBAL STATUS LIKE 'Ongoing_anonymous_transaction_count'",
                                 note_commit, &committing, err))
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

/* Returns once all DDL logged before s->place is visible. A log file is not closed while a commit
 * in it is under way, so only the newest can hold one. */
static bool await_dictionary(struct catalog_load *s, struct error *err)
{
    bool quiet = s->server->mariadb || s->server->version < 80000;
    if (!quiet && !find_quiet_moment(s, &quiet, err))
        return false;
    if (quiet)
        return true;

    struct binlog_pos first = s->pos;
    first.offset = 4;
    struct mysql_ddl_range j = { 0 };
    struct catalog_load_waiter w = { .session = s->session, .err = err };
    w.failed = !mysql_ddl_range_read(&j, s->session, &first, &s->pos, err);
    for (size_t i = 0; i < j.count && i < STATEMENTS_AWAITED; i++)
        mysql_ddl_range_apply(j.entries[j.count - 1 - i], s->server, NULL, await_name, &w);
    mysql_ddl_range_clear(&j);
    return !w.failed;
}

static bool add_if_unknown(void *snapshot, struct table_name name)
{
    struct catalog_load *s = snapshot;
    struct mysql_table *t = mysql_table_load(s->history, s->server, name);
    if (t && t->def.state != TABLE_KNOWN && !map_get(&s->hopeless, key_of(s, name))) {
        s->sightings = xrealloc(s->sightings, s->sighting_count + 1, sizeof *s->sightings);
        s->sightings[s->sighting_count++] =
            (struct sighting){ .schema = xstrdup(name.schema), .table = xstrdup(name.table) };
    }
    mysql_table_free(t);
    return true;
}

static void clear_sightings(struct catalog_load *s)
{
    for (size_t i = 0; i < s->sighting_count; i++) {
        free(s->sightings[i].schema);
        free(s->sightings[i].table);
        mysql_table_free(s->sightings[i].seen);
    }
    free(s->sightings);
    s->sightings = NULL;
    s->sighting_count = 0;
}

static struct table_name name_of(const struct sighting *sighting)
{
    return (struct table_name){ sighting->schema, sighting->table };
}

static bool look_at(struct catalog_load *s, struct sighting *sighting, struct error *err)
{
    struct buf sql = { 0 };
    buf_add_text(&sql, "SELECT 1 FROM ");
    mysql_describe_add_name(&sql, name_of(sighting));
    buf_add_text(&sql, " LIMIT 0");
    bool begun = mysql_session_query(s->session, "START TRANSACTION READ ONLY", NULL, NULL, err);
    sighting->pinned = begun && mysql_session_query(s->session, buf_text(&sql), NULL, NULL, err);
    buf_free(&sql);
    if (sighting->pinned)
        return binlog_end(s->session, &sighting->pos, err) &&
               mysql_describe_table(s->session, name_of(sighting), &sighting->seen, err) &&
               mysql_session_query(s->session, "ROLLBACK", NULL, NULL, err);

    /* The table is gone, damaged or locked, or the account may not select from it. */
    enum mysql_presence presence;
    if (!begun || !mysql_describe_was_refused(s->session) ||
        !mysql_session_query(s->session, "ROLLBACK", NULL, NULL, err) ||
        !mysql_describe_presence(s->session, name_of(sighting), &presence, err))
        return false;
    if (presence == MYSQL_PRESENCE_MISSING)
        return true;
    if (presence != MYSQL_PRESENCE_BUSY &&
        !mysql_describe_table(s->session, name_of(sighting), &sighting->seen, err))
        return false;
    if (!sighting->seen && presence != MYSQL_PRESENCE_DENIED) /* it is there, and stays unknown */
        sighting->seen = mysql_table_load(s->history, s->server, name_of(sighting));
    return true;
}

/* Should the link break inside a transaction, wait_timeout makes the server end it soon. */
static bool look_at_all(struct catalog_load *s, struct error *err)
{
    if (!mysql_session_query(s->session,
                             "SET @canald_wait = @@wait_timeout, SESSION wait_timeout = 10", NULL,
                             NULL, err))
        return false;
    for (size_t i = 0; i < s->sighting_count; i++) {
        if (!look_at(s, &s->sightings[i], err))
            return false;
    }
    return mysql_session_query(s->session, "SET SESSION wait_timeout = @canald_wait", NULL, NULL,
                               err);
}

static void believe(struct catalog_load *s, const struct sighting *sighting)
{
    if (!sighting->seen) {
        mysql_table_drop(s->history, s->server, name_of(sighting));
        return;
    }
    mysql_table_store(s->history, s->server, name_of(sighting), sighting->seen);
    if (sighting->seen->def.state != TABLE_KNOWN)
        map_put(&s->hopeless, key_of(s, name_of(sighting)), s);
}

/* Believes the pinned sightings from *next on that were made no later than place. */
static void believe_until(struct catalog_load *s, size_t *next, const struct binlog_pos *pos)
{
    for (; *next < s->sighting_count; ++*next) {
        const struct sighting *sighting = &s->sightings[*next];
        if (sighting->pinned && binlog_pos_compare(&sighting->pos, pos) > 0)
            return;
        if (sighting->pinned)
            believe(s, sighting);
    }
}

static void note_name(void *snapshot, struct table_name name)
{
    struct catalog_load *s = snapshot;
    if (!name.table)
        return;
    map_put(&s->named, key_of(s, name), s);
    map_remove(&s->hopeless, key_of(s, name));
    if (s->first_round)
        mysql_table_store_unknown(s->history, s->server, name, TABLE_UNKNOWN, in_doubt);
}

/* Carries the history to the log's end. */
static bool catch_up(struct catalog_load *s, struct error *err)
{
    struct binlog_pos end;
    struct mysql_ddl_range j = { 0 };
    bool read = binlog_end(s->session, &end, err) &&
                mysql_ddl_range_read(&j, s->session, &s->pos, &end, err);
    if (read) {
        size_t next = 0;
        for (size_t i = 0; i < j.count; i++) {
            struct binlog_pos at = mysql_ddl_range_pos(j.entries[i]);
            believe_until(s, &next, &at);
            mysql_ddl_range_apply(j.entries[i], s->server, s->history, note_name, s);
        }
        believe_until(s, &next, &end);
        for (size_t i = 0; i < s->sighting_count; i++) {
            const struct sighting *sighting = &s->sightings[i];
            if (!sighting->pinned && !map_get(&s->named, key_of(s, name_of(sighting))))
                believe(s, sighting);
        }
        s->pos = end;
    }
    mysql_ddl_range_clear(&j);
    map_clear(&s->named, NULL);
    clear_sightings(s);
    return read;
}

static bool take(struct catalog_load *s, struct error *err)
{
    s->first_round = true;
    if (!binlog_end(s->session, &s->pos, err) || !await_dictionary(s, err) ||
        !mysql_describe_all(s->session, s->history, err) || !catch_up(s, err))
        return false;
    s->first_round = false;
    for (int round = 0; round < MOST_ROUNDS; round++) {
        mysql_table_each(s->history, s->server, NULL, add_if_unknown, s);
        if (s->sighting_count == 0)
            break;
        if (!look_at_all(s, err) || !catch_up(s, err))
            return false;
    }
    return true;
}

bool mysql_catalog_load(const struct mysql_conn_params *conn_params, struct history *h,
                        struct binlog_pos *pos, struct error *err)
{
    struct catalog_load s = { .session = mysql_catalog_connect(conn_params, err), .history = h };
    if (!s.session)
        return false;
    s.server = mysql_session_server(s.session);
    bool taken = take(&s, err);
    *pos = s.pos;
    clear_sightings(&s);
    map_clear(&s.hopeless, NULL);
    buf_free(&s.key);
    mysql_session_close(s.session);
    return taken;
}

static bool copy_record(void *to, struct span key, struct span value)
{
    history_put(to, key, value);
    return true;
}

void mysql_catalog_copy_records(struct history *from, const char *prefix, struct history *to)
{
    history_each(from, span_of(prefix), copy_record, to);
}
