/* A rename from A to B has left the real tables alone if
 *
 *     the history has B and no A, so that a real rename would have failed; or
 *     the catalog has A and B just as the history had them before, although no logged statement
 *     since has made a table A or removed a table B.
 *
 * Any other rename counts as that of a real table. */
#include "source/mysql/catalog/temporary_renames.h"

#include <stdlib.h>

#include "protocol/alloc.h"
#include "source/mysql/catalog/information_schema.h"
#include "source/mysql/ddl/database.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/ddl/statement.h"
#include "source/mysql/ddl/stored_objects.h"
#include "source/mysql/ddl/temporary.h"

enum {
    LOCK_SECONDS = 1 /* after which a table that DDL has locked is not known to exist */
};

struct mysql_temporary_renames {
    const struct source_context *context;
    const struct mysql_server_info *server;
    const struct mysql_conn_params *conn_params;
    const struct binlog_pos *at;   /* where the current transaction starts */
    struct mysql_session *session; /* kept for one statement */
    bool has_exclusions;           /* the history has records for mysql_temporary_renames_clear */
    struct buf text, ahead_text, key;

    /* For the binlog from the reader up to read_until: a table's or a database's key -> the struct
     * binlog_pos of the last statement that may have created it, or removed it. */
    struct map created, removed;
    struct binlog_pos read_until;
};

struct mysql_temporary_renames *
mysql_temporary_renames_new(const struct source_context *context,
                            const struct mysql_server_info *server,
                            const struct mysql_conn_params *conn_params)
{
    struct mysql_temporary_renames *r = xcalloc(1, sizeof *r);
    *r = (struct mysql_temporary_renames){ .context = context,
                                           .server = server,
                                           .conn_params = conn_params };
    return r;
}

static void clear_ahead(struct mysql_temporary_renames *r)
{
    map_clear(&r->created, free);
    map_clear(&r->removed, free);
    r->read_until.file[0] = '\0';
}

void mysql_temporary_renames_free(struct mysql_temporary_renames *r)
{
    if (!r)
        return;
    clear_ahead(r);
    buf_free(&r->text);
    buf_free(&r->ahead_text);
    buf_free(&r->key);
    free(r);
}

/* name.table is NULL for a database. */
static struct span key_of(struct mysql_temporary_renames *r, struct table_name name)
{
    return mysql_name_key(&r->key, r->server, name);
}

static void put_pos(struct map *positions, struct span key, const struct binlog_pos *at)
{
    free(map_put(positions, key, memcpy(xmalloc(sizeof *at), at, sizeof *at)));
}

/* Whether a real table may have the name at a statement ahead of the reader, once the statements
 * before that one have been recorded. */
static bool may_be_real(struct mysql_temporary_renames *r, struct table_name name)
{
    return mysql_table_exists(r->context->history, r->server, name) ||
           !mysql_database_is_listed(r->context->history, r->server, name.schema) ||
           map_get(&r->created, key_of(r, name));
}

static bool record_statement(void *renames, const struct binlog_pos *at,
                             const struct binlog_query *query, struct error *err)
{
    (void)err;
    struct mysql_temporary_renames *r = renames;
    struct mysql_statement_input in = mysql_statement_input_of(query, r->server, &r->ahead_text);
    struct mysql_ddl p;
    mysql_ddl_parse(&p, &in);
    bool unclear = p.verb == MYSQL_DDL_UNPARSED || p.second != MYSQL_SECOND_TABLE_NONE;
    for (size_t i = 0; i < p.table_count && !p.temporary; i++) {
        bool moves = p.verb == MYSQL_DDL_RENAME && may_be_real(r, p.tables[i - i % 2]);
        if (unclear || (p.verb == MYSQL_DDL_CREATE && i == 0) || (moves && i % 2 == 1))
            put_pos(&r->created, key_of(r, p.tables[i]), at);
        if (unclear || p.verb == MYSQL_DDL_DROP || (moves && i % 2 == 0))
            put_pos(&r->removed, key_of(r, p.tables[i]), at);
    }
    if (p.verb == MYSQL_DDL_DROP_DATABASE || p.verb == MYSQL_DDL_CREATE_DATABASE)
        put_pos(&r->removed, key_of(r, (struct table_name){ .schema = p.database }), at);
    mysql_ddl_free(&p);
    return true;
}

static bool read_ahead(struct mysql_temporary_renames *r, struct error *err)
{
    struct binlog_pos end;
    if (!r->read_until.file[0])
        r->read_until = *r->at;
    if (!binlog_end(r->session, &end, err))
        return false;
    if (binlog_pos_compare(&r->read_until, &end) < 0 &&
        !binlog_walk_queries(r->conn_params, &r->read_until, &end, record_statement, r, err))
        return false;
    r->read_until = end;
    return true;
}

static bool lies_ahead(struct mysql_temporary_renames *r, const struct map *positions,
                       struct table_name name)
{
    const struct binlog_pos *at = map_get(positions, key_of(r, name));
    return at && binlog_pos_compare(at, r->at) >= 0;
}

/* Sets *temporary if the second rule at the top of this file holds for the pair. The binlog is read
 * after the catalog, so that it has all DDL that the catalog has shown. */
static bool compare_with_catalog(struct mysql_temporary_renames *r, const struct table_name pair[2],
                                 bool *temporary, struct error *err)
{
    if (!r->session) {
        r->session = mysql_session_open(r->conn_params, err);
        if (!r->session || !mysql_describe_prepare(r->session, LOCK_SECONDS, err))
            return false;
    }
    for (size_t i = 0; i < 2; i++) {
        enum mysql_presence presence;
        if (!mysql_describe_presence(r->session, pair[i], &presence, err))
            return false;
        bool existed = mysql_table_exists(r->context->history, r->server, pair[i]);
        if (presence != (existed ? MYSQL_PRESENCE_FOUND : MYSQL_PRESENCE_MISSING))
            return true;
    }
    if (!read_ahead(r, err))
        return false;
    *temporary = !lies_ahead(r, &r->created, pair[0]) && !lies_ahead(r, &r->removed, pair[1]) &&
                 !lies_ahead(r, &r->removed, (struct table_name){ .schema = pair[1].schema });
    return true;
}

/* Sets *temporary to whether the rename from pair[0] to pair[1] is that of a temporary table. */
static bool classify_rename(struct mysql_temporary_renames *r, const struct table_name pair[2],
                            bool *temporary, struct error *err)
{
    const struct source_context *context = r->context;
    const struct mysql_server_info *server = r->server;
    struct buf name_buf[2] = { 0 };
    struct table_name from = mysql_name_fold(&name_buf[0], server, pair[0]),
                      to = mysql_name_fold(&name_buf[1], server, pair[1]);
    struct mysql_table *existing = mysql_table_load(context->history, server, to);
    bool absent = !mysql_table_exists(context->history, server, from);
    bool unseen = absent && (mysql_view_is_known(context->history, from) ||
                             !mysql_database_is_listed(context->history, server, from.schema));
    bool included, good = filter_rename(context->filter, from, to, &included, err);
    *temporary = false;
    if (good && included && !unseen) {
        *temporary = absent && existing && existing->def.state == TABLE_KNOWN;
        if (!*temporary)
            good = compare_with_catalog(r, pair, temporary, err);
    }
    mysql_table_free(existing);
    buf_free(&name_buf[0]);
    buf_free(&name_buf[1]);
    return good;
}

/* Whether a RENAME has some name twice, as a swap does. Which names exist afterwards then proves
 * nothing. */
static bool repeats_name(struct mysql_temporary_renames *r, const struct mysql_ddl *p)
{
    struct map names = { 0 };
    for (size_t i = 0; i < p->table_count; i++)
        map_put(&names, key_of(r, p->tables[i]), r);
    bool repeats = names.count < p->table_count;
    map_clear(&names, NULL);
    return repeats;
}

static bool exclude_in_statement(struct mysql_temporary_renames *r,
                                 const struct binlog_query *query, struct error *err)
{
    struct history *h = r->context->history;
    struct mysql_statement_input in = mysql_statement_input_of(query, r->server, &r->text);
    struct mysql_ddl p;
    mysql_ddl_parse(&p, &in);
    mysql_temporary_resolve(&p, h);
    bool good = true, temporary;
    if (p.verb == MYSQL_DDL_RENAME && !p.lexer.at.error && !repeats_name(r, &p)) {
        for (size_t i = 0; good && i + 1 < p.table_count; i += 2) {
            good = classify_rename(r, &p.tables[i], &temporary, err);
            if (good && temporary) {
                mysql_temporary_exclude_rename(&p, h, p.tables[i]);
                r->has_exclusions = true;
            }
        }
        mysql_session_close(r->session);
        r->session = NULL;
    }
    mysql_ddl_free(&p);
    return good;
}

bool mysql_temporary_renames_exclude(struct mysql_temporary_renames *r, const struct binlog_txn *t,
                                     struct error *err)
{
    if (!r->server->mariadb || t->begun)
        return true;
    r->at = &t->start;
    if (r->read_until.file[0] && binlog_pos_compare(&r->read_until, r->at) <= 0)
        clear_ahead(r);
    for (uint64_t offset = 0, end = txn_buffer_end(t->buffer); offset < end;) {
        struct binlog_event event;
        struct binlog_query query;
        if (!binlog_txn_next(t, &offset, &event, err))
            return false;
        if (!binlog_txn_is_statement(&event) || !binlog_query_parse(&event, t->version, &query))
            continue;
        if (!exclude_in_statement(r, &query, err))
            return false;
    }
    return true;
}

void mysql_temporary_renames_clear(struct mysql_temporary_renames *r)
{
    if (r->has_exclusions)
        mysql_temporary_clear_exclusions(r->context->history);
    r->has_exclusions = false;
}
