#include "source/dm8/tools/selftest_trials.h"

#include <stdlib.h>

#include "base/utf8.h"
#include "protocol/alloc.h"

#define CALL(procedure) "BEGIN DBMS_LOGMNR." procedure "; END;"
#define ADD_FILE CALL("ADD_LOGFILE(LOGFILENAME => %s)")
#define START CALL("START_LOGMNR(STARTSCN => %s, OPTIONS => 2048)")
#define VIEW "SELECT * FROM V$LOGMNR_CONTENTS WHERE 1 = 0"
/* One character. Its three bytes are not whole text in GB18030. */
#define LETTER "\xE6\x96\x87"

static json_t *printable(const char *text)
{
    struct buf shown = { 0 };
    utf8_add_printable(&shown, span_of(text));
    json_t *string = xcheck(json_string(buf_text(&shown)));
    buf_free(&shown);
    return string;
}

static bool append_text(void *list, const struct odbc_value *row, struct error *err)
{
    (void)err;
    json_array_append_new(list, printable(odbc_value_text(row)));
    return true;
}

/* The build's line of the banner is like 03134284194-20240621-232765-20108. The others describe the
 * licence, and are left out. */
static bool set_banner(void *versions, const struct odbc_value *row, struct error *err)
{
    (void)err;
    const char *line = odbc_value_text(row);
    int size = 0;
    sscanf(line, "%*[0-9]-%*[0-9]-%*[0-9]-%*[-.0-9]%n", &size);
    if (size > 0)
        json_object_set_new(versions, "BANNER", json_stringn(line, (size_t)size));
    return true;
}

static json_t *versions_of(struct dm8_session *s)
{
    json_t *versions = xcheck(json_object());
    struct odbc_info odbc;
    struct dm8_scalar build;
    struct error unused;
    if (odbc_conn_info(s->conn, &odbc, &unused)) {
        json_object_set_new(versions, "SQL_DRIVER_VER", printable(odbc.driver_version));
        json_object_set_new(versions, "SQL_DBMS_VER", printable(odbc.server_version));
    }
    if (dm8_session_scalar(s, "SELECT BUILD_VERSION FROM V$INSTANCE", &build, &unused))
        json_object_set_new(versions, "BUILD_VERSION", printable(build.text));
    if (!dm8_session_query(s, "SELECT BANNER FROM V$VERSION", ODBC_COLUMNS(ODBC_NAME), set_banner,
                           versions, &unused))
        json_object_set_new(versions, "BANNER", json_null());
    return versions;
}

/* Anything but a number becomes null. */
static void set_number(json_t *object, const char *name, bool known, const struct dm8_scalar *value)
{
    char *end;
    long long number = strtoll(known ? value->text : "", &end, 10);
    bool whole = known && value->text[0] && !end[strspn(end, ".0")];
    json_object_set_new(object, name, whole ? json_integer(number) : json_null());
}

static json_t *settings_of(struct dm8_session *s)
{
    static const char *const parameters[] = {
        "ARCH_INI",
        "RLOG_APPEND_LOGIC",
        "RLOG_IGNORE_TABLE_SET",
        "RLOG_LLOG_COMPRESS",
        "RLOG_APPEND_SYSTAB_LOGIC",
        "RLOG_LLOG_UPD_TO_DEL_INS",
        "LOGMNR_PARSE_LOB",
        "LOGMNR_GEN_UNDO",
        "LOGMNR_DELAY_ANALYZE",
        "LOB_MAX_INROW_LEN",
        "COMPATIBLE_MODE",
        "NUMBER_MODE",
        "FLOAT_MODE",
        "BACKSLASH_ESCAPE",
        "NESTED_C_STYLE_COMMENT",
        "BLANK_PAD_MODE",
        "DDL_AUTO_COMMIT",
        "ENABLE_FLASHBACK",
        "UNDO_RETENTION",
        "ROLL_ON_ERR",
        "MPP_INI",
    };
    static const struct {
        const char *name, *sql;
    } others[] = {
        { "UNICODE_FLAG", "SELECT SF_GET_UNICODE_FLAG()" },
        { "CASE_SENSITIVE", "SELECT SF_GET_CASE_SENSITIVE_FLAG()" },
        { "ARCH_FLUSH_BUF_SIZE", DM8_FIXTURE_FLUSH_BUFFER },
    };
    json_t *settings = xcheck(json_object());
    struct dm8_scalar value;
    struct error unused;
    for (size_t i = 0; i < COUNT_OF(parameters); i++)
        set_number(settings, parameters[i],
                   dm8_session_parameter(s, parameters[i], &value, &unused), &value);
    for (size_t i = 0; i < COUNT_OF(others); i++)
        set_number(settings, others[i].name, dm8_session_scalar(s, others[i].sql, &value, &unused),
                   &value);
    return settings;
}

void dm8_selftest_describe_server(struct dm8_fixture *t)
{
    dm8_report_add(t->report, "versions", versions_of(&t->reader));
    dm8_report_add(t->report, "settings", settings_of(&t->reader));
}

/* A query by the instance's account. */
static const struct view_probe {
    const char *subject, *sql;
    enum check_level if_refused;
    const char *consequence;
} view_probes[] = {
    { "ALL_CONSTRAINTS", "SELECT CONSTRAINT_TYPE FROM ALL_CONSTRAINTS WHERE 1 = 0",
      CHECK_LEVEL_FAILED, "canald reads keys from it" },
    { "ALL_CONS_COLUMNS", "SELECT POSITION FROM ALL_CONS_COLUMNS WHERE 1 = 0", CHECK_LEVEL_FAILED,
      "canald reads keys from it" },
    { "DBA_CONSTRAINTS", "SELECT CONSTRAINT_TYPE FROM DBA_CONSTRAINTS WHERE 1 = 0",
      CHECK_LEVEL_GOOD, "canald does not use it" },
    { "ALL_TAB_COLUMNS", "SELECT CHAR_LENGTH FROM ALL_TAB_COLUMNS WHERE 1 = 0 AND CHAR_USED = 'C'",
      CHECK_LEVEL_WARNING, "only a length in characters, in mysqlType, depends on it" },
    { "V$RLOG_HISTORY", "SELECT MIN(RECORD_TIME) FROM V$RLOG_HISTORY WHERE FILE_LSN > 0",
      CHECK_LEVEL_WARNING, "only the age of a lag that is older than the instance depends on it" },
    { "SF_CHECK_SYSTEM_PACKAGE", "SELECT SF_CHECK_SYSTEM_PACKAGE('DBMS_LOGMNR')", CHECK_LEVEL_GOOD,
      "canald starts without it" },
};

static void try_view(struct dm8_fixture *t, const struct view_probe *p)
{
    struct dm8_scalar value;
    struct error e;
    bool good = dm8_session_scalar(&t->reader, p->sql, &value, &e);
    dm8_report_result(t->report, good ? CHECK_LEVEL_GOOD : p->if_refused, p->subject,
                      good ? NULL : &e, "the instance's account %s; %s",
                      good ? "may use it" : "is refused", p->consequence);
}

/* The archive that the calls are tried on. */
struct trial_archive {
    const char *path;
    char *literal, *last_scn;
};

/* Runs sql. Returns 0, or DM8's error number, or 1 for a failure without a number. In sql, %s is
 * the archive's path, or its last SCN after STARTSCN, and ? is the path as a parameter. */
static int execute_call(struct dm8_fixture *t, const char *sql, const struct trial_archive *f,
                        struct error *err)
{
    struct buf text = { 0 };
    const char *placeholder = strstr(sql, "%s");
    buf_add(&text, sql, placeholder ? (size_t)(placeholder - sql) : strlen(sql));
    if (placeholder)
        buf_printf(&text, "%s%s", strstr(sql, "STARTSCN") ? f->last_scn : f->literal,
                   placeholder + 2);
    struct odbc_query query = { .sql = buf_text(&text),
                                .parameters = &(struct odbc_param){ .value = span_of(f->path) },
                                .parameter_count = strchr(sql, '?') != NULL };
    bool good = odbc_conn_execute(t->reader.conn, &query, err);
    buf_free(&text);
    return good ? 0 : odbc_conn_code(t->reader.conn) ? odbc_conn_code(t->reader.conn) : 1;
}

static void end_run(struct dm8_fixture *t)
{
    struct error unused;
    dm8_logminer_end(&t->reader, &unused);
}

static const struct dm8_call_form {
    const char *subject, *sql, *consequence;
} forms[] = {
    { "ADD_LOGFILE with a literal", ADD_FILE, "canald tries this first" },
    { "ADD_LOGFILE by CALL", "CALL DBMS_LOGMNR.ADD_LOGFILE(%s)", "canald falls back on this" },
    { "ADD_LOGFILE with a bound argument", CALL("ADD_LOGFILE(LOGFILENAME => ?)"),
      "canald does not use this" },
};

static void try_form(struct dm8_fixture *t, const struct dm8_call_form *form,
                     const struct trial_archive *f)
{
    struct error e;
    bool good = execute_call(t, form->sql, f, &e) == 0;
    dm8_report_result(t->report, CHECK_LEVEL_GOOD, form->subject, good ? NULL : &e,
                      "the server %s it; %s", good ? "takes" : "refuses", form->consequence);
    end_run(t);
}

/* Statements that should fail with a known error number. state is how far a mining run has been set
 * up before each. */
static const struct error_trial {
    const char *what, *sql;
    int number;
    enum {
        NO_FILE,
        FILE_ADDED,
        STARTED
    } state;
} error_trials[] = {
    { "an unknown table", "SELECT 1 FROM SYS.CANALD_SELFTEST", -2106, NO_FILE },
    { "an unknown column", "SELECT CANALD_SELFTEST FROM V$RLOG", -2111, NO_FILE },
    { "an unknown procedure", "BEGIN CANALD_SELFTEST.NO_SUCH_CALL(); END;", -2207, NO_FILE },
    { "the view before START_LOGMNR", VIEW, -2844, NO_FILE },
    { "START_LOGMNR during a run", START, -2845, STARTED },
    { "END_LOGMNR without a run", CALL("END_LOGMNR()"), -2846, NO_FILE },
    { "START_LOGMNR without a file", START, -2847, NO_FILE },
    { "a file added twice", ADD_FILE, -2848, FILE_ADDED },
    { "removing a file that is not listed", CALL("REMOVE_LOGFILE(%s)"), -2849, NO_FILE },
    { "a file added during a run", ADD_FILE, -2853, STARTED },
};

static bool enter_state(struct dm8_fixture *t, int state, const struct trial_archive *f,
                        struct error *err)
{
    return (state < FILE_ADDED || execute_call(t, ADD_FILE, f, err) == 0) &&
           (state < STARTED || execute_call(t, START, f, err) == 0);
}

static void try_error(struct dm8_fixture *t, const struct error_trial *p,
                      const struct trial_archive *f)
{
    char subject[24];
    struct error e;
    snprintf(subject, sizeof subject, "error %d", p->number);
    bool ready = enter_state(t, p->state, f, &e);
    int number = ready ? execute_call(t, p->sql, f, &e) : 0;
    if (!ready)
        dm8_report_result(t->report, CHECK_LEVEL_WARNING, subject, &e,
                          "not tried, as no run can be started from a block");
    else if (number == p->number)
        dm8_report_result(t->report, CHECK_LEVEL_GOOD, subject, NULL, "%s gives it", p->what);
    else
        dm8_report_result(t->report, CHECK_LEVEL_WARNING, subject, number ? &e : NULL,
                          "%s gives %s, so canald may misname that fault", p->what,
                          number ? "another" : "no error");
    end_run(t);
}

static void try_columns(struct dm8_fixture *t, const struct dm8_archives *a,
                        const struct trial_archive *f)
{
    struct dm8_session *s = &t->reader;
    json_t *names = xcheck(json_array());
    struct error e, unused;
    if (enter_state(t, STARTED, f, &unused) &&
        dm8_session_query(s, VIEW, ODBC_COLUMNS(ODBC_DESCRIBE), append_text, names, &e))
        dm8_report_add(t->report, "columns", json_incref(names));
    end_run(t);
    if (dm8_fixture_fetch(t, a, dm8_archives_end(a), dm8_archives_end(a), &e))
        dm8_report_result(t->report, CHECK_LEVEL_GOOD, "column list", NULL,
                          "the view is described with %zu columns, %s SEQ; canald can mine it",
                          json_array_size(names), s->lacks_seq ? "without" : "with");
    else
        dm8_report_result(t->report, CHECK_LEVEL_FAILED, "column list", &e,
                          "the view is described with %zu columns; canald cannot mine it",
                          json_array_size(names));
    json_decref(names);
}

static void try_calls(struct dm8_fixture *t, const struct dm8_archives *a)
{
    struct buf literal = { 0 };
    struct trial_archive f = { .path = a->files[a->count - 1].path };
    dm8_add_string(&literal, f.path, t->reader.syntax);
    f.literal = (char *)buf_text(&literal);
    f.last_scn = xasprintf("%llu", (unsigned long long)dm8_archives_end(a));
    for (size_t i = 0; i < COUNT_OF(forms); i++)
        try_form(t, &forms[i], &f);
    try_columns(t, a, &f);
    for (size_t i = 0; i < COUNT_OF(error_trials); i++)
        try_error(t, &error_trials[i], &f);
    free(f.last_scn);
    buf_free(&literal);
}

/* Whether a connection with this encoding passes UTF-8 through. */
static bool passes_utf8(struct dm8_fixture *t, const char *encoding)
{
    struct instance_settings settings = t->settings;
    struct dm8_settings dm8 = t->dm8;
    dm8.options = xasprintf("CHARACTER_CODE=%s;%s", encoding, dm8.options ? dm8.options : "");
    settings.source_settings = &dm8;
    struct dm8_session s;
    struct dm8_scalar echo;
    struct error unused;
    bool same = dm8_session_connect(&s, &settings, t->reader.cancel, &unused) &&
                dm8_session_scalar(&s, "SELECT '" LETTER "'", &echo, &unused) &&
                strcmp(echo.text, LETTER) == 0;
    dm8_session_close(&s);
    free(dm8.options);
    return same;
}

/* Braces around the password would be a failed login, and could lock the account. A driver that
 * keeps them knows neither of these two encodings, and so treats both alike. */
static void try_braces(struct dm8_fixture *t)
{
    const char *subject = "braces in a connection string";
    if (!passes_utf8(t, "PG_UTF8") || passes_utf8(t, "PG_GB18030"))
        dm8_report_result(t->report, CHECK_LEVEL_WARNING, subject, NULL,
                          "not tried, as CHARACTER_CODE makes no difference that can be seen");
    else
        dm8_report_result(t->report, CHECK_LEVEL_GOOD, subject, NULL,
                          "the driver %s; canald's login works",
                          passes_utf8(t, "{PG_UTF8}") && !passes_utf8(t, "{PG_GB18030}")
                              ? "takes them off a value"
                              : "keeps them as part of a value");
}

bool dm8_selftest_server(struct dm8_fixture *t, struct error *err)
{
    struct dm8_archives a = { 0 };
    for (size_t i = 0; i < COUNT_OF(view_probes); i++)
        try_view(t, &view_probes[i]);
    try_braces(t);
    bool good = dm8_archives_list(&a, &t->reader, err);
    if (good && a.count > 0)
        try_calls(t, &a);
    else if (good)
        dm8_report_result(t->report, CHECK_LEVEL_WARNING, "DBMS_LOGMNR", NULL,
                          "not tried, as the archives are empty");
    dm8_archives_free(&a);
    return good;
}
