/* A replica that does not log what it receives is caught in three ways:
 *
 *   - It is applying changes now, or it is a Galera node.
 *   - It has applied some since the cursor was made, as position.applied shows. So a replica that
 *     was promoted before the cursor may be read, and one that was promoted after it may not.
 *   - On MySQL it has executed GTIDs that neither the cursor nor its binlog has.
 *
 * MariaDB refuses SHOW SLAVE STATUS to the documented grants, but anyone may read Slaves_running
 * and gtid_slave_pos, which it keeps also for a replica that connects by file and offset. */
#include "source/mysql/preflight/unlogged.h"

#include <inttypes.h>
#include <stdlib.h>
#include <strings.h>

#include "base/clock.h"
#include "base/log.h"
#include "base/text.h"
#include "protocol/alloc.h"
#include "source/mysql/binlog/schema_rule.h"
#include "source/mysql/catalog/information_schema.h"
#include "source/mysql/locate.h"
#include "source/mysql/preflight/checker.h"

enum {
    POLL_MS = 10 * 1000,
    IGNORED_POLL_MS = 5 * 60 * 1000, /* each poll then lists all tables */
    /* The columns of SHOW REPLICA STATUS. */
    APPLIED_FILE = 9,
    APPLIER_RUNNING = 11,
    APPLIED_OFFSET = 21,
};

struct ignore_check {
    const struct filter *filter;
    bool all;
};

static bool note_ignored(void *check, struct table_name name, struct error *err)
{
    struct ignore_check *c = check;
    bool included = false;
    if (!c->all)
        return true;
    if (!filter_table(c->filter, name, &included, err))
        return false;
    return !included || filter_ignores_missing_rows(c->filter, name, &c->all, err);
}

bool mysql_unlogged_all_ignored(struct mysql_session *s, const struct source_context *context,
                                bool *ignored, struct error *err)
{
    const char *list = context->settings->filter.missing_rows_ignore;
    struct ignore_check i = { context->filter, list && list[0] };
    bool good = !i.all || mysql_describe_names(s, note_ignored, &i, err);
    *ignored = i.all;
    return good;
}

struct replica {
    const char *setting; /* the server's name for log_replica_updates */
    bool logs_updates, galera, applying;
    struct buf applied; /* as position.applied */

    const char *evidence;       /* that changes bypass the binlog, or NULL */
    bool ignored;               /* canald.missing.rows.ignore allows that */
    struct mysql_gtids *purged; /* MySQL's gtid_purged, if that is evidence too */
};

static void free_replica(struct replica *r)
{
    buf_free(&r->applied);
    mysql_gtids_free(r->purged);
}

static bool on_channel_row(void *replica, const struct span *cells, size_t count, struct error *err)
{
    struct replica *r = replica;
    if (count <= APPLIED_OFFSET || !cells[APPLIED_OFFSET].data)
        return error_retry(err, "the source gave a malformed replica status");
    r->applying |= span_equal(cells[APPLIER_RUNNING], span_of("Yes"));
    if (cells[APPLIED_FILE].size > 0)
        buf_printf(&r->applied, "%s%s:%s", r->applied.size > 0 ? "," : "", cells[APPLIED_FILE].data,
                   cells[APPLIED_OFFSET].data);
    return true;
}

static bool read_appliers(struct mysql_session *s, struct replica *r, struct error *err)
{
    const struct mysql_server_info *server = mysql_session_server(s);
    if (!server->mariadb)
        return mysql_session_query(
            s, server->version >= 80022 ? "SHOW REPLICA STATUS" : "SHOW SLAVE STATUS",
            on_channel_row, r, err);
    struct map status = { 0 };
    char *applied = mysql_checker_read_status(s, &status, err)
                        ? mysql_session_value(s, "SELECT @@global.gtid_slave_pos", err)
                        : NULL;
    r->applying = strcmp(mysql_checker_variable(&status, "Slaves_running", "0"), "0") != 0;
    map_clear(&status, free);
    if (!applied)
        return false;
    buf_add_text(&r->applied, applied);
    free(applied);
    return true;
}

static bool read_replica(struct mysql_session *s, const struct mysql_position *at,
                         struct replica *r, struct error *err)
{
    struct map v = { 0 };
    bool good = mysql_checker_read_variables(s, &v, err);
    r->setting = mysql_checker_variable(&v, "log_replica_updates", NULL) ? "log_replica_updates"
                                                                         : "log_slave_updates";
    r->logs_updates = strcmp(mysql_checker_variable(&v, r->setting, "ON"), "OFF") != 0;
    r->galera = strcmp(mysql_checker_variable(&v, "wsrep_on", "OFF"), "ON") == 0 &&
                strcasecmp(mysql_checker_variable(&v, "wsrep_provider", "none"), "none") != 0;
    map_clear(&v, free);
    return good && ((r->logs_updates && !at->applied) || read_appliers(s, r, err));
}

static bool has_applied_more(struct replica *r, const char *before)
{
    bool more = false;
    for (struct span rest = buf_span(&r->applied), item;
         !more && text_next_item(&rest, ',', &item);) {
        char *text = text_copy(item);
        more = !mysql_checker_listed(before, text);
        free(text);
    }
    return more;
}

static bool has_applied_beyond(struct replica *r, const struct mysql_gtids *read)
{
    struct mysql_gtids *applied = mysql_gtids_parse(buf_text(&r->applied), true);
    bool beyond = applied && !mysql_gtids_contain(read, applied);
    mysql_gtids_free(applied);
    return beyond;
}

/* Whether the replica's own record shows changes after at that its binlog lacks. */
static bool shows_unlogged(struct mysql_session *s, const struct mysql_position *at,
                           struct replica *r)
{
    const struct mysql_server_info *server = mysql_session_server(s);
    bool same = mysql_position_is_from(at, s), by_gtid = mysql_position_has_gtids_of(at, server);
    if (same && at->applied) /* with MySQL's GTIDs, find_unlogged_gtids knows better */
        return (server->mariadb || !by_gtid || !r->logs_updates) &&
               has_applied_more(r, at->applied);
    /* A position that was written without `booted` says nothing of how its server logged. */
    return !r->logs_updates && server->mariadb && by_gtid && (!same || at->resets.booted) &&
           has_applied_beyond(r, at->gtids);
}

static void find_evidence(struct mysql_session *s, const struct mysql_position *at,
                          struct replica *r)
{
    bool by_time = at->server[0] && !mysql_position_is_from(at, s) &&
                   !mysql_position_has_gtids_of(at, mysql_session_server(s)) &&
                   mysql_session_params(s)->settings->standby.host;
    if (!r->logs_updates && r->galera)
        r->evidence = "is a Galera node that does not log the other nodes' changes";
    else if (!r->logs_updates && (r->applying || by_time))
        r->evidence = "is a replica that does not log the changes that it receives";
    else if (shows_unlogged(s, at, r))
        r->evidence = "has received changes since the cursor as a replica that did not log them";
}

/* MySQL counts a transaction that it has not logged as purged. That is no purge if the cursor's
 * file is still there. */
static bool find_unlogged_gtids(struct mysql_session *s, const struct mysql_position *at,
                                struct replica *r, struct error *err)
{
    bool same = mysql_position_is_from(at, s);
    if (mysql_session_server(s)->mariadb ||
        !mysql_position_has_gtids_of(at, mysql_session_server(s)) ||
        (same ? !at->pos.file[0] : r->logs_updates))
        return true;
    struct mysql_gtids *set = mysql_locate_purged(s, err);
    if (!set)
        return false;
    uint32_t created = at->created;
    bool unlogged = !mysql_gtids_contain(at->gtids, set), good = true;
    if (unlogged && same) {
        unlogged = mysql_locate_listed(s, &at->pos, err) &&
                   mysql_locate_created(s, at->pos.file, &created, err);
        good = unlogged || !err->transient;
    }
    if (unlogged && created == at->created)
        r->purged = set;
    else
        mysql_gtids_free(set);
    if (r->purged && !r->evidence)
        r->evidence = "has executed transactions since the cursor that are not in its binlog, as "
                      "gtid_purged shows";
    return good;
}

static bool refuse_if_unlogged(struct mysql_session *s, const struct source_context *context,
                               struct replica *r, struct error *err)
{
    if (!r->evidence)
        return true;
    if (!mysql_unlogged_all_ignored(s, context, &r->ignored, err))
        return false;
    if (r->ignored)
        return true;
    const struct endpoint *e = mysql_session_params(s)->endpoint;
    error_fatal(err, "replica-not-logging", "%s:%" PRId64 " %s (%s is %s)", e->host, e->port,
                r->evidence, r->setting, r->logs_updates ? "ON now" : "OFF");
    return error_hint(
        err,
        "Read from the primary, or put %s=ON in this server's option file and "
        "restart it. If it has received changes since the cursor, then use canalctl "
        "seek and canalctl snapshot. To do without those changes, name every included "
        "table in canald.missing.rows.ignore.",
        r->setting);
}

/* at_rest is false for the position of a stream, which may lag behind files that are purged. */
static bool examine_replica(struct mysql_session *s, const struct source_context *context,
                            const struct mysql_position *at, struct replica *r, bool at_rest,
                            struct error *err)
{
    if (!read_replica(s, at, r, err))
        return false;
    find_evidence(s, at, r);
    return (!at_rest || find_unlogged_gtids(s, at, r, err)) &&
           refuse_if_unlogged(s, context, r, err);
}

bool mysql_unlogged_check_replica(struct mysql_session *s, const struct source_context *context,
                                  const struct mysql_position *at, struct error *err)
{
    struct replica r = { 0 };
    bool good = examine_replica(s, context, at, &r, true, err);
    free_replica(&r);
    return good;
}

bool mysql_check_relaying(struct mysql_checker *c, struct error *err)
{
    struct mysql_position at = { 0 };
    if (c->cursor && !mysql_position_parse(&at, c->cursor, err))
        mysql_position_clear(&at); /* check_cursor reports that */
    struct replica r = { 0 };
    bool good = examine_replica(c->session, c->context, &at, &r, true, err);
    mysql_position_clear(&at);
    free_replica(&r);
    if (!good)
        return err->code && mysql_checker_report(c, CHECK_LEVEL_FAILED, r.setting, err->remedy,
                                                 "%s", err->cause);
    if (r.ignored)
        return mysql_checker_report(
            c, CHECK_LEVEL_WARNING, r.setting, "For those changes, read from the primary.",
            "the server %s; canald.missing.rows.ignore allows that", r.evidence);
    if (r.logs_updates)
        return mysql_checker_report(c, CHECK_LEVEL_GOOD, r.setting, NULL, "ON");
    if (!c->context->settings->standby.host)
        return mysql_checker_report(c, CHECK_LEVEL_GOOD, r.setting, NULL,
                                    "OFF, which matters only on a replica");
    return mysql_checker_report(
        c, CHECK_LEVEL_WARNING, r.setting,
        "Set it to ON in the server's option file, and restart the server.",
        "OFF: once this server has been the other's replica, a failover to it "
        "stops the instance");
}

struct schema_check {
    const struct filter *filter;
    struct binlog_schema_rule rule;
};

static bool check_schema_logged(const struct schema_check *r, struct table_name name, bool fold,
                                struct error *err)
{
    bool required = false;
    if (!binlog_schema_rule_logs(&r->rule, name.schema, fold) &&
        !filter_requires_logging(r->filter, name, &required, err))
        return false;
    if (!required)
        return true;
    error_fatal(err, "schema-not-logged",
                "the filter names the schema %s, which the source does not log: it has %s=%s",
                name.schema, r->rule.only ? "binlog-do-db" : "binlog-ignore-db", r->rule.list);
    return error_hint(err,
                      "Correct the option in the source's option file, restart the source, and "
                      "send the schema's tables with canalctl snapshot. Or take the schema "
                      "out of the filter, or name it in canald.missing.rows.ignore.");
}

static bool check_table(void *check, struct table_name name, struct error *err)
{
    const struct schema_check *r = check;
    return check_schema_logged(r, name, r->rule.fold, err);
}

static bool on_schema_row(void *check, const struct span *cells, size_t count, struct error *err)
{
    return count == 0 || !cells[0].data ||
           check_table(check, (struct table_name){ .schema = (const char *)cells[0].data }, err);
}

/* A schema that the filter names literally need not exist yet. Filters ignore case. */
static bool check_literal_schemas(const struct schema_check *r, struct error *err)
{
    struct map literal = { 0 };
    bool good = filter_list_schemas(r->filter, &literal, err);
    for (struct map_walk w = { 0 }; good && map_next(&literal, &w);)
        good = check_schema_logged(r, (struct table_name){ .schema = (const char *)w.key.data },
                                   r->rule.fold || r->rule.only, err);
    map_clear(&literal, NULL);
    return good;
}

/* Only the list of tables, which is costly, shows that .*_live\.orders names a schema. */
static bool examine_schemas(struct mysql_session *s, struct schema_check *r, bool list_tables,
                            struct error *err)
{
    if (!binlog_schema_rule_read(&r->rule, s, err))
        return false;
    return !r->rule.list || (check_literal_schemas(r, err) &&
                             mysql_session_query(s, "SHOW DATABASES", on_schema_row, r, err) &&
                             (!list_tables || mysql_describe_names(s, check_table, r, err)));
}

bool mysql_check_binlog_filters(struct mysql_checker *c, struct error *err)
{
    struct schema_check r = { .filter = c->context->filter };
    bool good = examine_schemas(c->session, &r, true, err);
    if (good && r.rule.list)
        mysql_checker_report(c, CHECK_LEVEL_GOOD, "logged databases", NULL,
                             "%s %s; the filter requires no other",
                             r.rule.only ? "only" : "all but", r.rule.list);
    else if (good)
        mysql_checker_report(c, CHECK_LEVEL_GOOD, "logged databases", NULL, "all");
    free(r.rule.list);
    return good;
}

bool mysql_unlogged_check(struct mysql_session *s, const struct source_context *context,
                          struct mysql_position *at, char **applied, struct error *err)
{
    struct schema_check schemas = { .filter = context->filter };
    struct replica r = { 0 };
    bool good =
        examine_schemas(s, &schemas, true, err) && examine_replica(s, context, at, &r, true, err);
    if (good && r.ignored) {
        log_warning(context->settings->name,
                    "the source %s; going on, because canald.missing.rows.ignore is set",
                    r.evidence);
        context->stats->skips++;
    }
    if (good && r.purged) { /* or the server would refuse a dump by GTID */
        mysql_gtids_add_all(at->gtids, r.purged);
        if (at->followed)
            mysql_gtids_add_all(at->followed, r.purged);
    }
    *applied = good && !r.logs_updates ? xstrdup(buf_text(&r.applied)) : NULL;
    free_replica(&r);
    free(schemas.rule.list);
    return good;
}

bool mysql_unlogged_watch_init(struct mysql_unlogged_watch *w, const struct source_context *context,
                               struct mysql_session *s, const struct mysql_conn_params *conn_params,
                               const struct mysql_position *at, struct error *err)
{
    struct schema_check schemas = { 0 };
    bool good = binlog_schema_rule_read(&schemas.rule, s, err);
    *w = (struct mysql_unlogged_watch){ context, conn_params, at, schemas.rule.list != NULL,
                                        clock_ms() + POLL_MS };
    free(schemas.rule.list);
    return good;
}

/* The options themselves change only with a restart of the server. */
bool mysql_unlogged_watch_poll(struct mysql_unlogged_watch *w, struct error *err)
{
    if ((!w->at->applied && !w->filters_schemas) || clock_ms() < w->due_ms)
        return true;
    struct schema_check schemas = { .filter = w->context->filter };
    struct replica r = { 0 };
    struct error why;
    struct mysql_session *s = mysql_session_open(w->conn_params, &why);
    bool failed = s && mysql_position_is_from(w->at, s) &&
                  ((w->filters_schemas && !examine_schemas(s, &schemas, false, &why)) ||
                   (w->at->applied && !examine_replica(s, w->context, w->at, &r, false, &why)));
    bool fatal = failed && !why.transient;
    mysql_session_close(s);
    free_replica(&r);
    free(schemas.rule.list);
    w->due_ms = clock_ms() + (r.ignored ? IGNORED_POLL_MS : POLL_MS);
    if (fatal)
        *err = why;
    return !fatal;
}
