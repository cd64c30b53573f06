#include "source/dm8/preflight.h"

#include <inttypes.h>

#include "schema/column_filter.h"
#include "source/dm8/ddl/catalog.h"
#include "source/dm8/login.h"
#include "source/dm8/logminer/logminer.h"
#include "source/dm8/logminer/unarchived.h"
#include "source/dm8/select/unlogged.h"
#include "source/dm8/settings.h"

#define ADD_DESTINATION                                                                            \
    "ALTER DATABASE ADD ARCHIVELOG 'TYPE=LOCAL, DEST=/dmdata/arch, FILE_SIZE=64, "                 \
    "SPACE_LIMIT=102400, ARCH_FLUSH_BUF_SIZE=0'; ALTER DATABASE OPEN;"
/* One character. Its three bytes are not whole text in GB18030 or EUC-KR. */
#define LETTER "\xE6\x96\x87"

struct inspection {
    struct dm8_session *server;
    struct check_report *report; /* or NULL, to keep the first failure instead */
    struct error failure;
    bool failed, lossy;
};

/* The text and the remedy of a finding are those of an error. */
static void note(struct inspection *in, enum check_level finding, const char *subject,
                 const struct error *what)
{
    if (in->report)
        in->report->add(in->report->arg, finding, subject, what->cause,
                        finding == CHECK_LEVEL_GOOD ? "" : what->remedy);
    else if (finding == CHECK_LEVEL_FAILED && !in->failed)
        in->failure = *what;
    in->failed |= finding == CHECK_LEVEL_FAILED;
}

static void judge(struct inspection *in, bool good, const char *subject, const struct error *what)
{
    note(in, good ? CHECK_LEVEL_GOOD : CHECK_LEVEL_FAILED, subject, what);
}

/* For a setting without which changes are not logged at all. */
static void judge_logging(struct inspection *in, bool good, const char *subject,
                          const struct error *what)
{
    in->lossy |= !good && !in->failed;
    judge(in, good, subject, what);
}

static void hint_grant(const struct inspection *in, const char *grant, struct error *e)
{
    const char *user = in->server->settings->username;
    if (!e->remedy[0] && odbc_conn_alive(in->server->conn))
        error_hint(e, "If a privilege is lacking, run: GRANT %s TO %s;", grant,
                   user ? user : "USER");
}

static void check_grants(struct inspection *in)
{
    static const struct {
        const char *sql, *grant;
    } probes[] = {
        { "SELECT CUR_LSN FROM V$RLOG", "VTI" },
        { "SELECT ID FROM V$TRX WHERE ID < 0", "VTI" },
        { "SELECT ID FROM SYS.SYSOBJECTS WHERE ID = 0", "SOI" },
        { "SELECT ID FROM SYS.SYSCOLUMNS WHERE ID = 0", "SOI" },
        { "SELECT CONSTRAINT_TYPE FROM ALL_CONSTRAINTS WHERE OWNER = 'SYS'", "SOI" },
    };
    struct error e;
    struct dm8_scalar word;
    const char *lacking = "";
    for (size_t i = 0; i < COUNT_OF(probes); i++) {
        if (strcmp(probes[i].grant, lacking) == 0 ||
            dm8_session_scalar(in->server, probes[i].sql, &word, &e))
            continue;
        lacking = probes[i].grant;
        hint_grant(in, lacking, &e);
        judge(in, false, "grants", &e);
    }
    error_set(&e, "the account can read the dynamic views and the catalog");
    if (!*lacking)
        judge(in, true, "grants", &e);
}

static void check_archiving(struct inspection *in)
{
    struct error e;
    struct dm8_scalar mode, file;
    if (!dm8_session_scalar(in->server, "SELECT ARCH_MODE FROM V$DATABASE", &mode, &e) ||
        !dm8_session_scalar(in->server, "SELECT MAX(ARCH_LSN) FROM V$ARCH_FILE", &file, &e)) {
        hint_grant(in, "VTI", &e);
        judge(in, false, "archive mode", &e);
    } else if (strcmp(mode.text, "Y") != 0) {
        error_set(&e, "archiving is off: ARCH_MODE is %s", mode.text);
        error_hint(&e, "Run: ALTER DATABASE MOUNT; ALTER DATABASE ARCHIVELOG; " ADD_DESTINATION);
        judge_logging(in, false, "archive mode", &e);
    } else {
        error_set(&e, "archiving is on%s", file.text[0] ? "" : ", but V$ARCH_FILE lists no file");
        error_hint(&e, "Give it a local destination: ALTER DATABASE MOUNT; " ADD_DESTINATION);
        judge(in, file.text[0], "archive mode", &e);
    }
}

static const struct dm8_required_parameter {
    const char *name, *need;
    bool optional; /* a build may lack it */
    bool lossy;
    enum check_level otherwise;
    const char *effect;
} parameters[] = {
    { "RLOG_APPEND_LOGIC", "2", false, true, CHECK_LEVEL_FAILED, "whole rows are not logged" },
    { "RLOG_IGNORE_TABLE_SET", "1", true, true, CHECK_LEVEL_FAILED,
      "only marked tables are logged" },
    { "RLOG_LLOG_COMPRESS", "0", true, true, CHECK_LEVEL_FAILED,
      "logged values can be incomplete" },
    { "RLOG_APPEND_SYSTAB_LOGIC", "0", true, false, CHECK_LEVEL_FAILED,
      "system tables are logged" },
    { "LOGMNR_GEN_UNDO", "0", true, false, CHECK_LEVEL_WARNING, "SQL_UNDO is made to no purpose" },
    { "LOGMNR_DELAY_ANALYZE", "0", true, false, CHECK_LEVEL_WARNING, "its effects are not known" },
    { "MPP_INI", "0", true, false, CHECK_LEVEL_FAILED, "an MPP cluster cannot be mined" },
};

static void check_parameter(struct inspection *in, const struct dm8_required_parameter *p)
{
    struct error e;
    struct dm8_scalar value;
    if (!dm8_session_parameter(in->server, p->name, &value, &e)) {
        hint_grant(in, "VTI", &e);
        judge(in, false, p->name, &e);
    } else if (strcmp(value.text, p->need) == 0 || (p->optional && !value.text[0])) {
        error_set(&e, "%s is %s", p->name, value.text[0] ? value.text : "not in this build");
        judge(in, true, p->name, &e);
    } else {
        error_set(&e, "%s is %s, so %s", p->name, value.text[0] ? value.text : "missing",
                  p->effect);
        if (strcmp(p->name, "MPP_INI") == 0)
            error_hint(&e, "Use a server that is a single node.");
        else
            error_hint(&e, "Run: SP_SET_PARA_VALUE(1, '%s', %s); Some builds then need a restart.",
                       p->name, p->need);
        if (p->lossy)
            judge_logging(in, false, p->name, &e);
        else
            note(in, p->otherwise, p->name, &e);
    }
}

static void check_logging(struct inspection *in)
{
    check_archiving(in);
    for (size_t i = 0; i < COUNT_OF(parameters); i++)
        check_parameter(in, &parameters[i]);
}

/* A call is the test. SF_CHECK_SYSTEM_PACKAGE, which a build may lack, only explains a failure. */
static void check_package(struct inspection *in)
{
    struct dm8_session *s = in->server;
    struct error e, ignored;
    struct dm8_scalar exists;
    enum check_level finding = CHECK_LEVEL_FAILED;
    int code = dm8_logminer_end(s, &e);
    if (code == 0 || code == DM8_NO_RUN) {
        error_set(&e, "DBMS_LOGMNR exists and may be called");
        finding = CHECK_LEVEL_GOOD;
    } else if (code == DM8_UNKNOWN_MEMBER ||
               (dm8_session_scalar(s, "SELECT SF_CHECK_SYSTEM_PACKAGE('DBMS_LOGMNR')", &exists,
                                   &ignored) &&
                strcmp(exists.text, "0") == 0)) {
        error_set(&e, "the package DBMS_LOGMNR has not been created");
        error_hint(&e, "Run as a DBA: SP_CREATE_SYSTEM_PACKAGES(1, 'DBMS_LOGMNR');");
    } else if (dm8_session_alive(s)) {
        hint_grant(in, "EXECUTE ON DBMS_LOGMNR", &e);
        if (code != DM8_NO_EXECUTE && code != DM8_NO_SELECT)
            finding = CHECK_LEVEL_WARNING; /* it may mean no more than that no run is open */
    }
    note(in, finding, "package", &e);
}

static bool take_state(void *arg, const struct odbc_value *row, struct error *err)
{
    bool open = strcmp(odbc_value_text(&row[1]), "OPEN") == 0;
    bool standby = strcmp(odbc_value_text(&row[0]), "STANDBY") == 0;
    error_set(err, "the server's mode is %s and its state %s", odbc_value_text(&row[0]),
              odbc_value_text(&row[1]));
    error_hint(err, open ? "Older builds cannot mine on a standby, and a standby does not list the "
                           "open transactions. Prefer the primary."
                         : "Run: ALTER DATABASE OPEN;");
    note(arg,
         !open     ? CHECK_LEVEL_FAILED
         : standby ? CHECK_LEVEL_WARNING
                   : CHECK_LEVEL_GOOD,
         "server", err);
    return true;
}

bool dm8_preflight_encoding(struct dm8_session *s, struct error *err)
{
    struct dm8_scalar echo;
    error_set(err, "it came back changed");
    if (dm8_session_scalar(s, "SELECT '" LETTER "'", &echo, err) && strcmp(echo.text, LETTER) == 0)
        return true;
    error_prefix(err, "a character in UTF-8 did not pass through the driver");
    return error_hint(err, "%s, or run canald in a UTF-8 locale.",
                      dm8_login_needs_dsn(s->settings)
                          ? "Add LINK_ATTR = CHARACTER_CODE=PG_UTF8 to the data source in odbc.ini"
                          : "Use a driver that honours CHARACTER_CODE=PG_UTF8");
}

static void check_encoding(struct inspection *in)
{
    static const char *const names[] = { "GB18030", "UTF-8", "EUC-KR" };
    const char *options = dm8_settings_of(in->server->settings)->options;
    const char *own = options ? strcasestr(options, "CHARACTER_CODE") : NULL;
    struct error e;
    struct dm8_scalar flag;
    bool good = dm8_session_scalar(in->server, "SELECT SF_GET_UNICODE_FLAG()", &flag, &e) ||
                dm8_session_alive(in->server);
    if (own && !strcasestr(own, "PG_UTF8")) {
        error_set(&e, "canald.dm8.options asks the driver for an encoding other than UTF-8");
        good = error_hint(&e, "Take CHARACTER_CODE out of it.");
    } else if (good) {
        size_t i = (size_t)(flag.text[0] - '0');
        good = dm8_preflight_encoding(in->server, &e);
        if (good)
            error_set(&e, "the database is in %s, and the driver speaks UTF-8",
                      i < COUNT_OF(names) ? names[i] : "an unknown encoding");
    }
    judge(in, good, "encoding", &e);
}

static void check_server(struct inspection *in)
{
    struct error e;
    if (!dm8_session_query(in->server, "SELECT MODE$, STATUS$ FROM V$INSTANCE",
                           ODBC_COLUMNS(ODBC_WORD, ODBC_WORD), take_state, in, &e)) {
        hint_grant(in, "VTI", &e);
        judge(in, false, "server", &e);
    }
    if (!odbc_conn_alive(in->server->conn))
        return;
    check_grants(in);
    check_logging(in);
    check_package(in);
    check_encoding(in);
}

static bool verdict(const struct inspection *in, bool has_position, struct error *err)
{
    if (!in->failed)
        return true;
    if (in->lossy && has_position) {
        error_fatal(err, "dm8-logging-off", "%s", in->failure.cause);
        return error_hint(
            err, "%s Then resume the instance. Changes made meanwhile may be missing from the log.",
            in->failure.remedy);
    }
    *err = in->failure;
    err->transient = true;
    return false;
}

bool dm8_preflight_require(struct dm8_session *s, bool has_position, struct error *err)
{
    struct inspection in = { .server = s };
    check_server(&in);
    return verdict(&in, has_position, err);
}

void dm8_preflight_server(struct dm8_session *s, struct check_report *report)
{
    check_server(&(struct inspection){ .server = s, .report = report });
}

bool dm8_preflight_settings(struct dm8_session *s, struct error *err)
{
    struct inspection in = { .server = s };
    check_logging(&in);
    return verdict(&in, true, err);
}

static bool ignore_row(void *arg, const struct dm8_row *row, struct error *err)
{
    (void)arg, (void)row, (void)err;
    return true;
}

static bool try_mining(struct dm8_session *s, struct dm8_archives *a, struct error *e)
{
    if (!dm8_archives_list(a, s, e))
        return false;
    uint64_t end = dm8_archives_end(a);
    if (end > 0 &&
        !dm8_logminer_run(s, a, (struct dm8_scn_range){ end, end, false }, ignore_row, NULL, e))
        return false;
    error_set(e,
              "%zu archive files hold SCN %" PRIu64 " to %" PRIu64 ", and the newest can be mined",
              a->count, end ? a->files[0].first : 0, end);
    return true;
}

static void check_log(struct inspection *in, const char *cursor)
{
    struct dm8_archives a = { 0 };
    struct dm8_position p = { 0 };
    struct error e;
    uint64_t reach;
    judge(in, try_mining(in->server, &a, &e), "archives", &e);
    if (cursor) {
        error_set(&e, "the archives hold everything from the cursor on");
        judge(in,
              dm8_position_parse(&p, cursor, &e) &&
                  dm8_session_validate_position(in->server, &p, &e) &&
                  dm8_archives_cover(&a, p.restart + p.sealed, &reach, &e),
              "cursor", &e);
    }
    dm8_position_free(&p);
    dm8_archives_free(&a);
}

static void check_tables(struct inspection *in, const struct source_context *context)
{
    const struct filter *filter = context->filter;
    struct history *field_filters = history_new();
    column_filter_configure(field_filters, &context->settings->filter);
    struct map tables = { 0 };
    struct error e;
    size_t count = 0;
    bool good = dm8_catalog_read(in->server, 0, &tables, &e), wanted;
    for (struct map_walk w = { 0 }; good && map_next(&tables, &w);) {
        const struct dm8_table *t = w.value;
        good = filter_table(filter, (struct table_name){ t->def.schema, t->def.name }, &wanted, &e);
        count += good && wanted;
        if (good && wanted && t->def.state != TABLE_KNOWN) {
            struct buf grant = { 0 };
            buf_add_text(&grant, "SELECT ON ");
            dm8_add_table_name(&grant, t);
            error_set(&e, "%s.%s cannot be followed: %s", t->def.schema, t->def.name,
                      t->def.unknown_reason);
            if (strcmp(t->def.unknown_reason, DM8_NAME_NOT_UTF8) == 0)
                error_hint(&e, "Rename it, or leave the table out of the filter.");
            hint_grant(in, buf_text(&grant), &e);
            judge(in, false, "tables", &e);
            buf_free(&grant);
        } else if (good && wanted &&
                   !dm8_unlogged_check(context, in->server, field_filters, t, &e)) {
            judge(in, false, "tables", &e);
        }
    }
    if (good) {
        error_set(&e, "the filter matches %zu of %zu tables", count, tables.count);
        error_hint(&e, "canal.instance.filter.regex is matched against SCHEMA.TABLE.");
    }
    note(in,
         !good   ? CHECK_LEVEL_FAILED
         : count ? CHECK_LEVEL_GOOD
                 : CHECK_LEVEL_WARNING,
         "tables", &e);
    map_clear(&tables, dm8_table_free);
    history_free(field_filters);
}

void dm8_preflight(const struct source_context *context, const char *cursor,
                   struct check_report *report)
{
    struct dm8_session server;
    struct inspection in = { .server = &server, .report = report };
    struct error e;
    error_set(&e, "the ODBC driver is loaded, and the server accepts the login");
    judge(&in, dm8_session_connect(&server, context->settings, context->cancel, &e), "connection",
          &e);
    if (!in.failed)
        check_server(&in);
    if (!in.failed && !dm8_session_identify(&server, &e))
        judge(&in, false, "server", &e);
    if (!in.failed) {
        dm8_unarchived_check(&server, report);
        check_log(&in, cursor);
        check_tables(&in, context);
    }
    dm8_session_close(&server);
}
