/* Each check reads one thing from the server and reports a finding. The essential ones run on every
 * connect, where a failed finding becomes the error; `canalctl check` runs them all. */
#include "source/mysql/preflight.h"

#include <inttypes.h>
#include <stdlib.h>

#include <mysqld_error.h>

#include "base/log.h"
#include "config/networks.h"
#include "protocol/alloc.h"
#include "source/mysql/binlog/walk.h"
#include "source/mysql/catalog/dependencies.h"
#include "source/mysql/catalog/information_schema.h"
#include "source/mysql/catalog/load.h"
#include "source/mysql/continuity.h"
#include "source/mysql/ddl/name.h"
#include "source/mysql/locate.h"
#include "source/mysql/missing/effects.h"
#include "source/mysql/preflight/checker.h"
#include "source/mysql/preflight/unlogged.h"
#include "source/mysql/settings.h"

enum {
    TABLES_NAMED = 10,
    PROBE_CONNECTIONS = 4,
};

/* An account is never refused because of SHOW GRANTS alone, since proxies and hosted servers print
 * what they like there. It is refused when the server denies the very thing that is needed. */

static bool note_grant(void *checker, const struct span *cells, size_t count, struct error *err)
{
    (void)err;
    struct mysql_checker *c = checker;
    const char *line = count > 0 && cells[0].data ? (const char *)cells[0].data : "";
    const char *start = strchr(line, ' '), *on = strstr(line, " ON ");
    if (!on)
        return true;
    char *privileges = xstrndup(start, (size_t)(on - start));
    bool all = mysql_checker_listed(privileges, "ALL PRIVILEGES"),
         select = all || mysql_checker_listed(privileges, "SELECT");
    bool global = strncmp(on, " ON *.* ", 8) == 0;
    if (strncmp(line, "GRANT ", 6) == 0) {
        c->may_replicate |=
            global && (all || mysql_checker_listed(privileges, "REPLICATION SLAVE"));
        c->selects_all |= global && select;
        c->selects_some |= select;
    } else {
        c->selects_revoked |= select;
    }
    free(privileges);
    return true;
}

/* SHOW GRANTS includes what the roles in force give. */
static bool read_account(struct mysql_checker *c, struct error *err)
{
    char *user = mysql_session_value(c->session, "SELECT CURRENT_USER()", err);
    if (!user)
        return false;
    char *host = strrchr(user, '@');
    if (host)
        *host++ = '\0';
    mysql_add_string(&c->account, user);
    buf_add_byte(&c->account, '@');
    mysql_add_string(&c->account, host ? host : "%");
    free(user);
    if (!mysql_session_query(c->session, "SHOW GRANTS", note_grant, c, err))
        c->selects_all = true; /* a server without grant tables, or one that will not tell */
    return true;
}

static bool report_missing_privilege(struct mysql_checker *c, enum check_level level,
                                     const char *privilege, const char *effect)
{
    const char *account = buf_text(&c->account);
    char *remedy = xasprintf("Run on the source: GRANT %s ON *.* TO %s; if a role holds the "
                             "privilege, make it a default role of the account.",
                             privilege, account);
    mysql_checker_report(c, level, privilege, remedy, "%s lacks %s on *.*, so %s", account,
                         privilege, effect);
    free(remedy);
    return true;
}

static bool ignore_query(void *arg, const struct binlog_pos *at, const struct binlog_query *query,
                         struct error *err)
{
    (void)arg, (void)at, (void)query, (void)err;
    return true;
}

static bool check_replication(struct mysql_checker *c, struct error *err)
{
    if (strcmp(mysql_checker_variable(&c->variables, "log_bin", "ON"), "OFF") == 0)
        return true;
    struct binlog_pos end;
    bool has_end = binlog_end(c->session, &end, err);
    if (has_end)
        mysql_checker_report(c, CHECK_LEVEL_GOOD, "REPLICATION CLIENT", NULL,
                             "the binlog ends at %s:%llu", end.file,
                             (unsigned long long)end.offset);
    else if (mysql_session_errno(c->session) == ER_SPECIFIC_ACCESS_DENIED_ERROR)
        report_missing_privilege(c, CHECK_LEVEL_FAILED, "REPLICATION CLIENT",
                                 "it cannot ask where the binlog ends");
    else
        return false;

    bool works = c->may_replicate;
    if (has_end && (!works || c->thorough)) {
        struct binlog_pos from = end, to = end;
        from.offset = 4;
        to.offset = 5;
        works = binlog_walk_queries(mysql_session_params(c->session), &from, &to, ignore_query,
                                    NULL, err);
        if (!works && c->may_replicate)
            return false;
    }
    return works ? mysql_checker_report(c, CHECK_LEVEL_GOOD, "REPLICATION SLAVE", NULL,
                                        "the binlog can be read")
                 : report_missing_privilege(c, CHECK_LEVEL_FAILED, "REPLICATION SLAVE",
                                            "it cannot read the binlog");
}

static bool check_select(struct mysql_checker *c, struct error *err)
{
    if (c->selects_all && !c->selects_revoked)
        return mysql_checker_report(c, CHECK_LEVEL_GOOD, "SELECT", NULL,
                                    "the definition of every table can be read");
    /* Other privileges, such as REFERENCES, show a table's definition too. */
    bool sees = c->selects_some;
    if (!sees && !mysql_session_query(
                     c->session,
                     "SELECT 1 FROM information_schema.COLUMNS WHERE " MYSQL_IS_STORED_SCHEMA(
                         "TABLE_SCHEMA") " LIMIT 1",
                     mysql_checker_note_row, &sees, err))
        return false;
    return sees ? report_missing_privilege(
                      c, CHECK_LEVEL_WARNING, "SELECT",
                      "a row of an included table that it cannot see stops the instance")
                : report_missing_privilege(c, CHECK_LEVEL_FAILED, "SELECT",
                                           "it cannot read the definition of any table");
}

/* Proxies and compatible servers give old versions, so such a server is asked for the newest things
 * that reading its catalog takes. */
static bool check_version(struct mysql_checker *c, struct error *err)
{
    const struct mysql_server_info *server = mysql_session_server(c->session);
    if (!server->mariadb && server->version >= 50708 &&
        mysql_checker_variable(&c->variables, "gtid_domain_id", NULL))
        return mysql_checker_report(
            c, CHECK_LEVEL_FAILED, "version",
            "Start it without the option \"version\", or read from a replica that has none.",
            "the source is MariaDB, but gives MySQL's version %s, so its binlog would be misread",
            mysql_checker_variable(&c->variables, "version", "?"));
    if (server->version >= (server->mariadb ? 100205 : 50708) ||
        mysql_session_query(c->session,
                            server->mariadb
                                ? "SELECT @@max_statement_time, GENERATION_EXPRESSION FROM "
                                  "information_schema.COLUMNS LIMIT 0"
                                : "SELECT @@max_execution_time, GENERATION_EXPRESSION FROM "
                                  "information_schema.COLUMNS LIMIT 0",
                            NULL, NULL, err))
        return true;
    unsigned code = mysql_session_errno(c->session);
    return (code == ER_BAD_FIELD_ERROR || code == ER_UNKNOWN_SYSTEM_VARIABLE) &&
           mysql_checker_report(c, CHECK_LEVEL_FAILED, "version",
                                "Upgrade the source, or read from a newer replica of it that has "
                                "log_slave_updates=ON.",
                                "the source's version is %s, and canald needs %s or later",
                                mysql_checker_variable(&c->variables, "version", "?"),
                                server->mariadb ? "MariaDB 10.2.5" : "MySQL 5.7.8");
}

static bool check_log_bin(struct mysql_checker *c, struct error *err)
{
    (void)err;
    if (strcmp(mysql_checker_variable(&c->variables, "log_bin", "ON"), "OFF") != 0)
        return mysql_checker_report(c, CHECK_LEVEL_GOOD, "log_bin", NULL, "the binary log is on");
    return mysql_checker_report(
        c, CHECK_LEVEL_FAILED, "log_bin",
        "Put log_bin, server_id=1 (or any number unique among the servers) and "
        "binlog_format=ROW under [mysqld] in the source's option file, remove skip-log-bin "
        "from it, and restart the source.",
        "the source has log_bin=OFF, so it logs no changes");
}

static bool check_format(struct mysql_checker *c, struct error *err)
{
    const char *format = mysql_checker_variable(&c->variables, "binlog_format", "ROW");
    const char *allowed = mysql_settings_of(c->context->settings)->binlog_formats;
    const char *remedy = "Run SET GLOBAL binlog_format = 'ROW' on the source, put the same in its "
                         "option file, and reconnect the programs that write to it.";
    if (strcmp(format, "ROW") == 0)
        return mysql_checker_report(c, CHECK_LEVEL_GOOD, "binlog_format", NULL, "ROW");
    bool ignored;
    if (!mysql_unlogged_all_ignored(c->session, c->context, &ignored, err))
        return false;
    /* A format that binlog.format allows is read, up to the first statement without its rows. */
    bool passes = ignored || (!c->thorough && allowed && mysql_checker_listed(allowed, format));
    return mysql_checker_report(
        c, passes ? CHECK_LEVEL_WARNING : CHECK_LEVEL_FAILED, "binlog_format", remedy,
        "the source has binlog_format=%s, so it logs changes without their rows; %s", format,
        ignored ? "canald.missing.rows.ignore lets them pass"
                : "the instance stops at each one to an included table");
}

static bool check_image(struct mysql_checker *c, struct error *err)
{
    (void)err;
    const char *image = mysql_checker_variable(&c->variables, "binlog_row_image", "FULL");
    const char *allowed = mysql_settings_of(c->context->settings)->binlog_images;
    if (allowed && *allowed && !mysql_checker_listed(allowed, image))
        return mysql_checker_report(
            c, CHECK_LEVEL_FAILED, "binlog_row_image",
            strcmp(image, "FULL") == 0
                ? "Add FULL to canal.instance.binlog.image."
                : "Run SET GLOBAL binlog_row_image = 'FULL' on the source and put the same "
                  "in its option file, or add its value to canal.instance.binlog.image.",
            "the source has binlog_row_image=%s, and canal.instance.binlog.image allows "
            "only %s",
            image, allowed);
    if (strcmp(image, "FULL") == 0 || !c->thorough)
        return mysql_checker_report(c, CHECK_LEVEL_GOOD, "binlog_row_image", NULL, "%s", image);
    if (c->context->settings->output_needs.hashes_column)
        return mysql_checker_report(
            c, CHECK_LEVEL_WARNING, "binlog_row_image",
            "Run SET GLOBAL binlog_row_image = 'FULL' on the source.",
            "%s: rows arrive without some of their columns, and the instance stops "
            "at one that lacks a column of canal.mq.partitionHash, or that moves to "
            "another partition",
            image);
    return mysql_checker_report(
        c, CHECK_LEVEL_WARNING, "binlog_row_image",
        "For whole rows, run SET GLOBAL binlog_row_image = 'FULL' on the source.",
        "%s: rows arrive without some of their columns", image);
}

static bool check_checksum(struct mysql_checker *c, struct error *err)
{
    (void)err;
    const char *checksum = mysql_checker_variable(&c->variables, "binlog_checksum", "NONE");
    if (strcmp(checksum, "NONE") != 0)
        return mysql_checker_report(c, CHECK_LEVEL_GOOD, "binlog_checksum", NULL, "%s", checksum);
    return mysql_checker_report(c, CHECK_LEVEL_WARNING, "binlog_checksum",
                                "Run SET GLOBAL binlog_checksum = 'CRC32' on the source.",
                                "NONE: a damaged event may go unnoticed");
}

static bool check_gtids(struct mysql_checker *c, struct error *err)
{
    (void)err;
    const struct instance_settings *settings = c->context->settings;
    if (mysql_session_server(c->session)->has_gtids)
        return mysql_checker_report(c, CHECK_LEVEL_GOOD, "GTIDs", NULL,
                                    "every transaction has one");
    if (!mysql_settings_of(settings)->gtid_on && !settings->standby.host)
        return mysql_checker_report(c, CHECK_LEVEL_GOOD, "GTIDs", NULL,
                                    "off: positions hold on this server alone");
    return mysql_checker_report(
        c, CHECK_LEVEL_WARNING, "GTIDs",
        "Set gtid_mode=ON and enforce_gtid_consistency=ON on the source.",
        "off: another server cannot take over exactly where this one stops");
}

static bool check_tls(struct mysql_checker *c, struct error *err)
{
    (void)err;
    enum ssl_mode mode = mysql_session_params(c->session)->endpoint->ssl_mode;
    const char *cipher = mysql_session_cipher(c->session);
    if (cipher)
        return mysql_checker_report(c, CHECK_LEVEL_GOOD, "TLS", NULL, "%s; the certificate is %s",
                                    cipher, mode >= SSL_VERIFY_CA ? "verified" : "not verified");
    if (mode == SSL_DISABLED)
        return mysql_checker_report(
            c, CHECK_LEVEL_GOOD, "TLS", NULL, "off, %s",
            host_is_loopback(mysql_session_params(c->session)->endpoint->host)
                ? "on loopback"
                : "as sslMode says: rows travel in clear text");
    return mysql_checker_report(c, CHECK_LEVEL_WARNING, "TLS",
                                "Give the source a certificate, and set sslMode=REQUIRED.",
                                "not agreed with the source: rows travel in clear text");
}

/* A load balancer shows within a few connections, unless it chooses by the client. Opening a
 * session fails if it reaches another server than the first did. */
static bool check_one_server(struct mysql_checker *c, struct error *err)
{
    for (int i = 0; i < PROBE_CONNECTIONS; i++) {
        struct mysql_session *s = mysql_session_open_bare(mysql_session_params(c->session), err);
        if (!s)
            return false;
        mysql_session_close(s);
    }
    return true;
}

static bool check_same_server(struct mysql_checker *c, const struct mysql_position *at,
                              struct error *err)
{
    bool in_file;
    if (!mysql_continuity_check(c->session, at, &in_file, err))
        return err->code &&
               mysql_checker_report(c, CHECK_LEVEL_FAILED, "cursor", err->remedy,
                                    "%s:%" PRIu64 " is no longer in the source's binlog: %s",
                                    at->pos.file, at->pos.offset, err->cause);
    return mysql_continuity_check_prepared(c->session, at, err) &&
           mysql_checker_report(c, CHECK_LEVEL_GOOD, "cursor", NULL, "%s:%" PRIu64 " %s",
                                at->pos.file, at->pos.offset,
                                in_file ? "is still in the source's binlog"
                                        : "has been purged, but nothing that followed it");
}

/* For a cursor of another server. This one may only lag, which passes. A search by time is left to
 * the reader. */
static bool check_other_server(struct mysql_checker *c, const struct mysql_position *at,
                               struct error *err)
{
    if (mysql_position_has_gtids_of(at, mysql_session_server(c->session)))
        return mysql_locate_unpurged(c->session, mysql_position_read_set(at), err) ||
               err->transient;
    return c->context->settings->standby.host ||
           mysql_continuity_refuse_server(c->session, at, err);
}

static bool check_cursor(struct mysql_checker *c, struct error *err)
{
    struct mysql_position at = { 0 };
    bool checked = !c->cursor || mysql_position_parse(&at, c->cursor, err);
    if (checked && c->cursor && !mysql_position_is_from(&at, c->session))
        checked = check_other_server(c, &at, err);
    else if (checked && at.pos.file[0])
        checked = check_same_server(c, &at, err);
    mysql_position_clear(&at);
    return checked;
}

static const char filter_remedy[] =
    "Check canal.instance.filter.regex, filter.black.regex and the client's own filter. A pattern "
    "matches the whole of DATABASE.TABLE, and in a properties file each backslash is doubled.";

struct preflight_filter_count {
    const struct filter *filter;
    size_t seen, matched;
    struct buf names;
};

static bool count_table(void *arg, struct table_name name, struct error *err)
{
    struct preflight_filter_count *t = arg;
    bool included;
    if (!filter_table(t->filter, name, &included, err))
        return false;
    t->seen++;
    if (included && t->matched++ < TABLES_NAMED)
        buf_printf(&t->names, "%s%s.%s", t->matched > 1 ? ", " : "", name.schema, name.table);
    return true;
}

static bool check_tables(struct mysql_checker *c, struct error *err)
{
    struct preflight_filter_count t = { .filter = c->context->filter };
    bool listed_all = mysql_describe_names(c->session, count_table, &t, err);
    if (listed_all && t.matched > 0)
        mysql_checker_report(c, CHECK_LEVEL_GOOD, "tables", NULL,
                             "the filter matches %zu of %zu: %s%s", t.matched, t.seen,
                             buf_text(&t.names), t.matched > TABLES_NAMED ? ", ..." : "");
    else if (listed_all)
        mysql_checker_report(c, CHECK_LEVEL_WARNING, "tables", filter_remedy,
                             "the filter %s matches none of %zu", filter_text(t.filter), t.seen);
    buf_free(&t.names);
    return listed_all;
}

static bool count_until_match(void *arg, struct table_name name)
{
    struct error err;
    return count_table(arg, name, &err) && ((struct preflight_filter_count *)arg)->matched == 0;
}

void mysql_preflight_filter(const struct source_context *context)
{
    struct preflight_filter_count t = { .filter = context->filter };
    mysql_table_each(context->history, &(struct mysql_server_info){ 0 }, NULL, count_until_match,
                     &t);
    if (t.matched == 0)
        log_warning(context->settings->name,
                    "the filter %s matches no table, of the %zu that the source has. %s",
                    filter_text(t.filter), t.seen, filter_remedy);
    buf_free(&t.names);
}

static bool add_parent(void *effects, struct table_name name, struct error *err)
{
    struct mysql_effects *e = effects;
    struct buf scratch = { 0 };
    name = mysql_name_fold(&scratch, e->server, name);
    bool added = mysql_effects_of_row(e, name, EVENT_DELETE, NULL, err) &&
                 mysql_effects_of_row(e, name, EVENT_UPDATE, NULL, err);
    buf_free(&scratch);
    return added;
}

static void report_actions(struct mysql_checker *c, const struct missing_rows *m)
{
    if (m->tables.count == 0) {
        mysql_checker_report(c, CHECK_LEVEL_GOOD, "foreign keys", NULL,
                             "no action changes an included table%s",
                             m->ignored[0] ? ", but for those in canald.missing.rows.ignore" : "");
        return;
    }
    struct buf names = { 0 };
    size_t count = 0;
    for (struct map_walk w = { 0 }; count < TABLES_NAMED && map_next(&m->tables, &w); count++) {
        struct table_name name = table_name_in_key(w.key);
        buf_printf(&names, "%s%s.%s", count > 0 ? ", " : "", name.schema, name.table);
    }
    mysql_checker_report(
        c, CHECK_LEVEL_WARNING, "foreign keys",
        "Have the application change the child rows itself and drop the action, or accept "
        "stale rows by naming the tables in canald.missing.rows.ignore.",
        "the source does not log what CASCADE and SET NULL do to %s%s, so the instance "
        "will stop at a change to their parents: %s",
        buf_text(&names), m->tables.count > count ? ", ..." : "", m->cause);
    buf_free(&names);
}

static bool find_actions(struct mysql_checker *c, struct mysql_session *s, struct error *err)
{
    struct source_context context = *c->context;
    struct mysql_effects e = { .context = &context, .server = mysql_session_server(s) };
    context.history = history_new();
    bool found = mysql_catalog_read_foreign_keys(s, "TRUE", context.history, err) &&
                 mysql_describe_names(s, add_parent, &e, err);
    if (found)
        report_actions(c, &e.missing);
    mysql_effects_clear(&e);
    history_free(context.history);
    return found;
}

/* Warns of the foreign keys whose actions would stop the instance. */
static bool check_foreign_keys(struct mysql_checker *c, struct error *err)
{
    const struct mysql_server_info *server = mysql_session_server(c->session);
    bool may_log = !server->mariadb && server->version >= 90600;
    char *native = mysql_session_value(
        c->session, may_log ? "SELECT @@global.innodb_native_foreign_keys" : "SELECT 1", err);
    if (!native)
        return false;
    bool logged = strcmp(native, "0") == 0;
    free(native);
    if (logged)
        return mysql_checker_report(c, CHECK_LEVEL_GOOD, "foreign keys", NULL,
                                    "their actions are logged");
    struct mysql_session *s = mysql_catalog_connect(mysql_session_params(c->session), err);
    bool checked = s && find_actions(c, s, err);
    mysql_session_close(s);
    return checked;
}

static const struct {
    bool (*run)(struct mysql_checker *c, struct error *err);
    const char *subject;
    bool essential;
} checks[] = {
    { check_version, "version", true },
    { check_tls, "TLS", false },
    { check_one_server, "one server", false },
    { check_log_bin, "log_bin", true },
    { check_format, "binlog_format", true },
    { check_image, "binlog_row_image", true },
    { check_replication, "replication", true },
    { check_select, "SELECT", true },
    { check_checksum, "binlog_checksum", false },
    { check_gtids, "GTIDs", false },
    { mysql_check_binlog_filters, "logged databases", false },
    { mysql_check_relaying, "replica", false },
    { mysql_check_retention, "retention", false },
    { check_cursor, "cursor", false },
    { check_tables, "tables", false },
    { mysql_check_definitions, "structures", false },
    { check_foreign_keys, "foreign keys", false },
};

static void run_checks(struct mysql_checker *c)
{
    struct error err;
    if (!mysql_checker_read_variables(c->session, &c->variables, &err) || !read_account(c, &err)) {
        mysql_checker_report(c, CHECK_LEVEL_FAILED, "connection", err.remedy, "%s", err.cause);
    } else {
        const struct endpoint *endpoint = mysql_session_params(c->session)->endpoint;
        mysql_checker_report(
            c, CHECK_LEVEL_GOOD, "connection", NULL, "%s:%lld is %s %s; logged in as %s",
            endpoint->host, (long long)endpoint->port,
            mysql_session_server(c->session)->mariadb ? "MariaDB" : "MySQL",
            mysql_checker_variable(&c->variables, "version", "?"), buf_text(&c->account));
        for (size_t i = 0; i < COUNT_OF(checks); i++) {
            if ((c->thorough || checks[i].essential) && !checks[i].run(c, &err))
                mysql_checker_report(c, CHECK_LEVEL_FAILED, checks[i].subject, err.remedy, "%s",
                                     err.cause);
        }
    }
    map_clear(&c->variables, free);
    buf_free(&c->account);
}

struct preflight_result {
    const char *instance;
    struct error *err;
    bool failed;
};

static void on_finding(void *result, enum check_level level, const char *subject, const char *text,
                       const char *remedy)
{
    (void)subject;
    struct preflight_result *v = result;
    if (level == CHECK_LEVEL_WARNING)
        log_warning(v->instance, "%s. %s", text, remedy);
    if (level == CHECK_LEVEL_FAILED && !v->failed) {
        v->failed = true;
        error_retry(v->err, "%s", text);
        error_hint(v->err, "%s", remedy);
    }
}

bool mysql_preflight_source(struct mysql_session *s, const struct source_context *context,
                            struct error *err)
{
    struct preflight_result result = { .instance = context->settings->name, .err = err };
    struct check_report report = { on_finding, &result };
    run_checks(
        &(struct mysql_checker){ .session = s, .context = context, .report = &report, .role = "" });
    return !result.failed;
}

static void check_endpoint(const struct source_context *context, bool standby, const char *cursor,
                           struct check_report *report)
{
    struct mysql_conn_params conn_params = mysql_conn_params_of(context, standby);
    struct mysql_checker c = { .context = context,
                               .report = report,
                               .role = standby ? "standby " : "",
                               .thorough = true,
                               .cursor = cursor };
    struct error err;
    c.session = mysql_session_open(&conn_params, &err);
    if (!c.session) {
        mysql_checker_report(&c, CHECK_LEVEL_FAILED, "connection", err.remedy, "%s", err.cause);
        return;
    }
    run_checks(&c);
    mysql_session_close(c.session);
}

void mysql_preflight(const struct source_context *context, const char *cursor,
                     struct check_report *report)
{
    check_endpoint(context, false, cursor, report);
    if (context->settings->standby.host)
        check_endpoint(context, true, cursor, report);
}
