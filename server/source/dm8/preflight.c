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

struct dm8_preflight_run {
    struct dm8_session *session;
    struct check_report *report; /* or NULL, to keep the first failure instead */
    struct error failure;
    bool failed;
    bool lossy; /* the first failure keeps changes out of the redo */
};

/* Records one result. Its text and remedy are the cause and remedy of `what`, also if it is
 * good. */
static void add_result(struct dm8_preflight_run *run, enum check_level level, const char *subject,
                       const struct error *what)
{
    if (run->report)
        run->report->add(run->report->arg, level, subject, what->cause,
                         level == CHECK_LEVEL_GOOD ? "" : what->remedy);
    else if (level == CHECK_LEVEL_FAILED && !run->failed)
        run->failure = *what;
    run->failed |= level == CHECK_LEVEL_FAILED;
}

static void add_verdict(struct dm8_preflight_run *run, bool good, const char *subject,
                        const struct error *what)
{
    add_result(run, good ? CHECK_LEVEL_GOOD : CHECK_LEVEL_FAILED, subject, what);
}

/* For a setting without which changes are not logged at all. */
static void add_logging_verdict(struct dm8_preflight_run *run, bool good, const char *subject,
                                const struct error *what)
{
    run->lossy |= !good && !run->failed;
    add_verdict(run, good, subject, what);
}

static void hint_grant(const struct dm8_preflight_run *run, const char *grant, struct error *e)
{
    const char *user = run->session->settings->username;
    if (!e->remedy[0] && odbc_conn_alive(run->session->conn))
        error_hint(e, "If a privilege is lacking, run: GRANT %s TO %s;", grant,
                   user ? user : "USER");
}

static void check_grants(struct dm8_preflight_run *run)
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
    struct dm8_scalar value;
    const char *lacking = "";
    for (size_t i = 0; i < COUNT_OF(probes); i++) {
        if (strcmp(probes[i].grant, lacking) == 0 ||
            dm8_session_scalar(run->session, probes[i].sql, &value, &e))
            continue;
        lacking = probes[i].grant;
        hint_grant(run, lacking, &e);
        add_verdict(run, false, "grants", &e);
    }
    error_set(&e, "the account can read the dynamic views and the catalog");
    if (!*lacking)
        add_verdict(run, true, "grants", &e);
}

static void check_archiving(struct dm8_preflight_run *run)
{
    struct error e;
    struct dm8_scalar mode, file;
    if (!dm8_session_scalar(run->session, "SELECT ARCH_MODE FROM V$DATABASE", &mode, &e) ||
        !dm8_session_scalar(run->session, "SELECT MAX(ARCH_LSN) FROM V$ARCH_FILE", &file, &e)) {
        hint_grant(run, "VTI", &e);
        add_verdict(run, false, "archive mode", &e);
    } else if (strcmp(mode.text, "Y") != 0) {
        error_set(&e, "archiving is off: ARCH_MODE is %s", mode.text);
        error_hint(&e, "Run: ALTER DATABASE MOUNT; ALTER DATABASE ARCHIVELOG; " ADD_DESTINATION);
        add_logging_verdict(run, false, "archive mode", &e);
    } else {
        error_set(&e, "archiving is on%s", file.text[0] ? "" : ", but V$ARCH_FILE lists no file");
        error_hint(&e, "Give it a local destination: ALTER DATABASE MOUNT; " ADD_DESTINATION);
        add_verdict(run, file.text[0], "archive mode", &e);
    }
}

static const struct dm8_required_parameter {
    const char *name, *required;
    bool optional;              /* a build may lack it */
    bool lossy;                 /* another value keeps changes out of the redo */
    enum check_level otherwise; /* the level for another value */
    const char *effect;         /* of another value */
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

static void check_parameter(struct dm8_preflight_run *run, const struct dm8_required_parameter *p)
{
    struct error e;
    struct dm8_scalar value;
    if (!dm8_session_parameter(run->session, p->name, &value, &e)) {
        hint_grant(run, "VTI", &e);
        add_verdict(run, false, p->name, &e);
    } else if (strcmp(value.text, p->required) == 0 || (p->optional && !value.text[0])) {
        error_set(&e, "%s is %s", p->name, value.text[0] ? value.text : "not in this build");
        add_verdict(run, true, p->name, &e);
    } else {
        error_set(&e, "%s is %s, so %s", p->name, value.text[0] ? value.text : "missing",
                  p->effect);
        if (strcmp(p->name, "MPP_INI") == 0)
            error_hint(&e, "Use a server that is a single node.");
        else
            error_hint(&e, "Run: SP_SET_PARA_VALUE(1, '%s', %s); Some builds then need a restart.",
                       p->name, p->required);
        if (p->lossy)
            add_logging_verdict(run, false, p->name, &e);
        else
            add_result(run, p->otherwise, p->name, &e);
    }
}

static void check_logging(struct dm8_preflight_run *run)
{
    check_archiving(run);
    for (size_t i = 0; i < COUNT_OF(parameters); i++)
        check_parameter(run, &parameters[i]);
}

/* Tests DBMS_LOGMNR by calling it. SF_CHECK_SYSTEM_PACKAGE, which a build may lack, only explains a
 * failure. */
static void check_package(struct dm8_preflight_run *run)
{
    struct dm8_session *s = run->session;
    struct error e, ignored;
    struct dm8_scalar exists;
    enum check_level level = CHECK_LEVEL_FAILED;
    int code = dm8_logminer_end(s, &e);
    if (code == 0 || code == DM8_NO_RUN) {
        error_set(&e, "DBMS_LOGMNR exists and may be called");
        level = CHECK_LEVEL_GOOD;
    } else if (code == DM8_UNKNOWN_MEMBER ||
               (dm8_session_scalar(s, "SELECT SF_CHECK_SYSTEM_PACKAGE('DBMS_LOGMNR')", &exists,
                                   &ignored) &&
                strcmp(exists.text, "0") == 0)) {
        error_set(&e, "the package DBMS_LOGMNR has not been created");
        error_hint(&e, "Run as a DBA: SP_CREATE_SYSTEM_PACKAGES(1, 'DBMS_LOGMNR');");
    } else if (dm8_session_alive(s)) {
        hint_grant(run, "EXECUTE ON DBMS_LOGMNR", &e);
        if (code != DM8_NO_EXECUTE && code != DM8_NO_SELECT)
            level = CHECK_LEVEL_WARNING; /* it may mean no more than that no run is open */
    }
    add_result(run, level, "package", &e);
}

static bool check_state(void *arg, const struct odbc_value *row, struct error *err)
{
    bool open = strcmp(odbc_value_text(&row[1]), "OPEN") == 0;
    bool standby = strcmp(odbc_value_text(&row[0]), "STANDBY") == 0;
    error_set(err, "the server's mode is %s and its state %s", odbc_value_text(&row[0]),
              odbc_value_text(&row[1]));
    error_hint(err, open ? "Older builds cannot mine on a standby, and a standby does not list the "
                           "open transactions. Prefer the primary."
                         : "Run: ALTER DATABASE OPEN;");
    add_result(arg,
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

static void check_encoding(struct dm8_preflight_run *run)
{
    static const char *const names[] = { "GB18030", "UTF-8", "EUC-KR" };
    const char *options = dm8_settings_of(run->session->settings)->options;
    const char *own = options ? strcasestr(options, "CHARACTER_CODE") : NULL;
    struct error e;
    struct dm8_scalar flag;
    bool good = dm8_session_scalar(run->session, "SELECT SF_GET_UNICODE_FLAG()", &flag, &e) ||
                dm8_session_alive(run->session);
    if (own && !strcasestr(own, "PG_UTF8")) {
        error_set(&e, "canald.dm8.options asks the driver for an encoding other than UTF-8");
        good = error_hint(&e, "Take CHARACTER_CODE out of it.");
    } else if (good) {
        size_t i = (size_t)(flag.text[0] - '0');
        good = dm8_preflight_encoding(run->session, &e);
        if (good)
            error_set(&e, "the database is in %s, and the driver speaks UTF-8",
                      i < COUNT_OF(names) ? names[i] : "an unknown encoding");
    }
    add_verdict(run, good, "encoding", &e);
}

static void check_server(struct dm8_preflight_run *run)
{
    struct error e;
    if (!dm8_session_query(run->session, "SELECT MODE$, STATUS$ FROM V$INSTANCE",
                           ODBC_COLUMNS(ODBC_WORD, ODBC_WORD), check_state, run, &e)) {
        hint_grant(run, "VTI", &e);
        add_verdict(run, false, "server", &e);
    }
    if (!odbc_conn_alive(run->session->conn))
        return;
    check_grants(run);
    check_logging(run);
    check_package(run);
    check_encoding(run);
}

/* Returns true if no check has failed, and otherwise sets err to the first failure. */
static bool error_if_failed(const struct dm8_preflight_run *run, bool has_position,
                            struct error *err)
{
    if (!run->failed)
        return true;
    if (run->lossy && has_position) {
        error_fatal(err, "dm8-logging-off", "%s", run->failure.cause);
        return error_hint(
            err,
            "%s Then resume the instance. Changes made meanwhile may be missing from the "
            "redo archive.",
            run->failure.remedy);
    }
    *err = run->failure;
    err->transient = true;
    return false;
}

bool dm8_preflight_require(struct dm8_session *s, bool has_position, struct error *err)
{
    struct dm8_preflight_run run = { .session = s };
    check_server(&run);
    return error_if_failed(&run, has_position, err);
}

void dm8_preflight_server(struct dm8_session *s, struct check_report *report)
{
    check_server(&(struct dm8_preflight_run){ .session = s, .report = report });
}

bool dm8_preflight_settings(struct dm8_session *s, struct error *err)
{
    struct dm8_preflight_run run = { .session = s };
    check_logging(&run);
    return error_if_failed(&run, true, err);
}

static bool try_mining(struct dm8_session *s, struct dm8_archives *a, struct error *e)
{
    if (!dm8_archives_list(a, s, e))
        return false;
    uint64_t end = dm8_archives_end(a);
    if (end > 0 &&
        !dm8_logminer_run(s, a, (struct dm8_scn_range){ end, end, false }, NULL, NULL, e))
        return false;
    error_set(e,
              "%zu archive files hold SCN %" PRIu64 " to %" PRIu64 ", and the newest can be mined",
              a->count, end ? a->files[0].first : 0, end);
    return true;
}

static void check_archives(struct dm8_preflight_run *run, const char *cursor)
{
    struct dm8_archives a = { 0 };
    struct dm8_position p = { 0 };
    struct error e;
    uint64_t reach;
    add_verdict(run, try_mining(run->session, &a, &e), "archives", &e);
    if (cursor) {
        error_set(&e, "the archives hold everything from the cursor on");
        add_verdict(run,
                    dm8_position_parse(&p, cursor, &e) &&
                        dm8_session_validate_position(run->session, &p, &e) &&
                        dm8_archives_cover(&a, p.restart + p.sealed, &reach, &e),
                    "cursor", &e);
    }
    dm8_position_free(&p);
    dm8_archives_free(&a);
}

static void check_tables(struct dm8_preflight_run *run, const struct source_context *context)
{
    const struct filter *filter = context->filter;
    struct history *field_filters = history_new();
    column_filter_configure(field_filters, &context->settings->filter);
    struct map tables = { 0 };
    struct error e;
    size_t count = 0;
    bool good = dm8_catalog_read(run->session, 0, &tables, &e), included;
    for (struct map_walk w = { 0 }; good && map_next(&tables, &w);) {
        const struct dm8_table *t = w.value;
        good = filter_table(filter, table_name_of(&t->def), &included, &e);
        count += good && included;
        if (good && included && t->def.state != TABLE_KNOWN) {
            struct buf grant = { 0 };
            buf_add_text(&grant, "SELECT ON ");
            dm8_add_table_name(&grant, t);
            error_set(&e, "%s.%s cannot be followed: %s", t->def.schema, t->def.name,
                      t->def.unknown_reason);
            if (strcmp(t->def.unknown_reason, DM8_NAME_NOT_UTF8) == 0)
                error_hint(&e, "Rename it, or leave the table out of the filter.");
            hint_grant(run, buf_text(&grant), &e);
            add_verdict(run, false, "tables", &e);
            buf_free(&grant);
        } else if (good && included &&
                   !dm8_unlogged_check(context, run->session, field_filters, t, &e)) {
            add_verdict(run, false, "tables", &e);
        }
    }
    if (good) {
        error_set(&e, "the filter matches %zu of %zu tables", count, tables.count);
        error_hint(&e, "canal.instance.filter.regex is matched against SCHEMA.TABLE.");
    }
    add_result(run,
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
    struct dm8_session session;
    struct dm8_preflight_run run = { .session = &session, .report = report };
    struct error e;
    error_set(&e, "the ODBC driver is loaded, and the server accepts the login");
    add_verdict(&run, dm8_session_connect(&session, context->settings, context->cancel, &e),
                "connection", &e);
    if (!run.failed)
        check_server(&run);
    if (!run.failed && !dm8_session_identify(&session, &e))
        add_verdict(&run, false, "server", &e);
    if (!run.failed) {
        dm8_unarchived_check(&session, report);
        check_archives(&run, cursor);
        check_tables(&run, context);
    }
    dm8_session_close(&session);
}
