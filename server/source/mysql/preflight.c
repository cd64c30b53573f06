/* Each check reads one thing from the server and reports a finding. The essential ones run on every
 * connect, where a failed finding becomes the error; `canalctl check` runs them all. */
#include "source/mysql/preflight.h"

#include <inttypes.h>
#include <stdlib.h>

#include "base/log.h"
#include "config/networks.h"
#include "source/mysql/catalog/information_schema.h"
#include "source/mysql/preflight/checker.h"
#include "source/mysql/preflight/definitions.h"
#include "source/mysql/continuity.h"
#include "source/mysql/locate.h"
#include "source/mysql/preflight/foreign_keys.h"

enum {
    TABLES_NAMED = 10,
    PROBE_CONNECTIONS = 4,
};

static bool check_tls(struct checker *c, struct error *err)
{
    (void)err;
    enum ssl_mode mode = session_route(c->session)->endpoint->ssl_mode;
    const char *cipher = session_cipher(c->session);
    if (cipher)
        return checker_say(c, FINDING_GOOD, "TLS", NULL, "%s; the certificate is %s", cipher,
                           mode >= SSL_VERIFY_CA ? "verified" : "not verified");
    if (mode == SSL_DISABLED)
        return checker_say(c, FINDING_GOOD, "TLS", NULL, "off, %s",
                           host_is_loopback(session_route(c->session)->endpoint->host)
                               ? "on loopback"
                               : "as sslMode says: rows travel in clear text");
    return checker_say(c, FINDING_WARNING, "TLS",
                       "Give the source a certificate, and set sslMode=REQUIRED.",
                       "not agreed with the source: rows travel in clear text");
}

/* A load balancer gives itself away within a few connections, unless it chooses by the client. */
static bool check_one_server(struct checker *c, struct error *err)
{
    for (int i = 0; i < PROBE_CONNECTIONS; i++) {
        struct session *s = session_open_bare(session_route(c->session), err);
        if (!s)
            return false;
        session_close(s);
    }
    return true;
}

static bool find_cursor(struct checker *c, const struct position *at, struct error *err)
{
    bool in_file;
    if (!continuity_check(c->session, at, &in_file, err))
        return err->code && checker_say(c, FINDING_FAILED, "cursor", err->remedy,
                                        "%s:%" PRIu64 " is no longer in the source's log: %s",
                                        at->place.file, at->place.offset, err->cause);
    return continuity_check_prepared(c->session, at, err) &&
           checker_say(c, FINDING_GOOD, "cursor", NULL, "%s:%" PRIu64 " %s", at->place.file,
                       at->place.offset,
                       in_file ? "is still in the source's log"
                               : "has been purged, but nothing that followed it");
}

/* Another server may lag, which waiting cures. A search by time is left to the reader. */
static bool foresee_change_of_server(struct checker *c, const struct position *at,
                                     struct error *err)
{
    if (position_has_gtids_of(at, session_server(c->session)))
        return locate_unpurged(c->session, position_read_set(at), err) || err->transient;
    return c->context->settings->standby.host || continuity_refuse_server(c->session, at, err);
}

static bool check_cursor(struct checker *c, struct error *err)
{
    struct position at = { 0 };
    bool checked = !c->cursor || position_parse(&at, c->cursor, err);
    if (checked && c->cursor && strcmp(at.server, session_server(c->session)->identity) != 0)
        checked = foresee_change_of_server(c, &at, err);
    else if (checked && at.place.file[0])
        checked = find_cursor(c, &at, err);
    position_clear(&at);
    return checked;
}

static const char filter_remedy[] =
    "Check canal.instance.filter.regex, filter.black.regex and the client's own filter. A pattern "
    "matches the whole of DATABASE.TABLE, and in a properties file each backslash is doubled.";

struct tally {
    const struct filter *filter;
    size_t seen, matched;
    struct buf names;
};

static bool tally_table(void *tally, struct table_name name, struct error *err)
{
    struct tally *t = tally;
    bool wanted;
    if (!filter_table(t->filter, name, &wanted, err))
        return false;
    t->seen++;
    if (wanted && t->matched++ < TABLES_NAMED)
        buf_printf(&t->names, "%s%s.%s", t->matched > 1 ? ", " : "", name.schema, name.table);
    return true;
}

static bool check_tables(struct checker *c, struct error *err)
{
    struct tally t = { .filter = c->context->filter };
    bool listed_all = describe_names(c->session, tally_table, &t, err);
    if (listed_all && t.matched > 0)
        checker_say(c, FINDING_GOOD, "tables", NULL, "the filter matches %zu of %zu: %s%s",
                    t.matched, t.seen, buf_text(&t.names), t.matched > TABLES_NAMED ? ", ..." : "");
    else if (listed_all)
        checker_say(c, FINDING_WARNING, "tables", filter_remedy,
                    "the filter %s matches none of %zu", filter_text(t.filter), t.seen);
    buf_free(&t.names);
    return listed_all;
}

static bool is_unwanted(void *tally, struct table_name name)
{
    struct error err;
    return tally_table(tally, name, &err) && ((struct tally *)tally)->matched == 0;
}

void mysql_check_filter(const struct source_context *context)
{
    struct tally t = { .filter = context->filter };
    table_each(context->history, &(struct server){ 0 }, NULL, is_unwanted, &t);
    if (t.matched == 0)
        log_warning(context->settings->name,
                    "the filter %s matches no table, of the %zu that the source has. %s",
                    filter_text(t.filter), t.seen, filter_remedy);
    buf_free(&t.names);
}

static const struct {
    bool (*run)(struct checker *c, struct error *err);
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
    { check_log_filters, "logged databases", false },
    { check_relaying, "replica", false },
    { check_retention, "retention", false },
    { check_cursor, "cursor", false },
    { check_tables, "tables", false },
    { check_structures, "structures", false },
    { check_foreign_keys, "foreign keys", false },
};

static void run_checks(struct checker *c)
{
    struct error err;
    if (!checker_read_variables(c->session, &c->variables, &err) ||
        !checker_read_account(c, &err)) {
        checker_say(c, FINDING_FAILED, "connection", err.remedy, "%s", err.cause);
    } else {
        const struct endpoint *endpoint = session_route(c->session)->endpoint;
        checker_say(c, FINDING_GOOD, "connection", NULL, "%s:%lld is %s %s; logged in as %s",
                    endpoint->host, (long long)endpoint->port,
                    session_server(c->session)->mariadb ? "MariaDB" : "MySQL",
                    checker_variable(&c->variables, "version", "?"), buf_text(&c->account));
        for (size_t i = 0; i < COUNT_OF(checks); i++) {
            if ((c->thorough || checks[i].essential) && !checks[i].run(c, &err))
                checker_say(c, FINDING_FAILED, checks[i].subject, err.remedy, "%s", err.cause);
        }
    }
    map_clear(&c->variables, free);
    buf_free(&c->account);
}

struct verdict {
    const char *instance;
    struct error *err;
    bool failed;
};

static void judge(void *verdict, enum finding finding, const char *subject, const char *text,
                  const char *remedy)
{
    (void)subject;
    struct verdict *v = verdict;
    if (finding == FINDING_WARNING)
        log_warning(v->instance, "%s. %s", text, remedy);
    if (finding == FINDING_FAILED && !v->failed) {
        v->failed = true;
        error_retry(v->err, "%s", text);
        error_hint(v->err, "%s", remedy);
    }
}

bool mysql_check_source(struct session *s, const struct source_context *context, struct error *err)
{
    struct verdict verdict = { .instance = context->settings->name, .err = err };
    struct report report = { judge, &verdict };
    run_checks(
        &(struct checker){ .session = s, .context = context, .report = &report, .role = "" });
    return !verdict.failed;
}

static void check_endpoint(const struct source_context *context, const struct endpoint *endpoint,
                           const char *role, const char *cursor, struct report *report)
{
    struct route route = { .settings = context->settings,
                           .endpoint = endpoint,
                           .stop = context->stop };
    struct checker c = {
        .context = context, .report = report, .role = role, .thorough = true, .cursor = cursor
    };
    struct error err;
    c.session = session_open(&route, &err);
    if (!c.session) {
        checker_say(&c, FINDING_FAILED, "connection", err.remedy, "%s", err.cause);
        return;
    }
    run_checks(&c);
    session_close(c.session);
}

void mysql_check(const struct source_context *context, const char *cursor, struct report *report)
{
    check_endpoint(context, &context->settings->master, "", cursor, report);
    if (context->settings->standby.host)
        check_endpoint(context, &context->settings->standby, "standby ", cursor, report);
}
