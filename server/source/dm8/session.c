#include "source/dm8/session.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/number.h"
#include "source/dm8/login.h"
#include "source/remedy.h"

bool dm8_session_connect(struct dm8_session *s, const struct instance_settings *settings,
                         struct cancel *cancel, struct error *err)
{
    *s = (struct dm8_session){ .settings = settings, .cancel = cancel };
    s->conn = dm8_log_in(settings, cancel, err);
    if (s->conn)
        return true;
    if (!err->remedy[0])
        error_hint(err, "Check canal.instance.master.address, dbUsername and dbPassword, that "
                        "canald.dm8.driver is installed, and that DM8's bin directory is on the "
                        "library path.");
    return error_prefix(err, "cannot connect to DM8");
}

/* One line of the banner is like 03134284194-20240621-232765-20108. */
static bool parse_build(void *arg, const struct odbc_value *row, struct error *err)
{
    (void)err;
    struct dm8_session *s = arg;
    const char *date = strchr(odbc_value_text(row), '-');
    uint64_t number;
    if (date && strncmp(date, "-20", 3) == 0 && strcspn(date + 1, "-") == strlen("YYYYMMDD") &&
        number_parse((struct span){ (const uint8_t *)date + 1, strlen("YYYYMMDD") }, &number))
        s->build = (uint32_t)number;
    return true;
}

bool dm8_session_identify(struct dm8_session *s, struct error *err)
{
    struct dm8_scalar magic, sensitive, escapes, compatible, numbers;
    if (!dm8_session_scalar(s, "SELECT DB_MAGIC FROM V$RLOG", &magic, err) ||
        !dm8_session_scalar(s, "SELECT SF_GET_CASE_SENSITIVE_FLAG()", &sensitive, err) ||
        !dm8_session_parameter(s, "BACKSLASH_ESCAPE", &escapes, err) ||
        !dm8_session_parameter(s, "COMPATIBLE_MODE", &compatible, err) ||
        !dm8_session_parameter(s, "NUMBER_MODE", &numbers, err))
        return false;
    if (!dm8_session_query(s, "SELECT BANNER FROM V$VERSION", ODBC_COLUMNS(ODBC_NAME), parse_build,
                           s, err) &&
        !dm8_session_refused(s))
        return false;
    snprintf(s->magic, sizeof s->magic, "%.23s", magic.text);
    s->syntax.ignores_case = strcmp(sensitive.text, "0") == 0;
    s->syntax.backslash_escapes = strcmp(escapes.text, "1") == 0;
    s->syntax.dates_hold_time = strcmp(compatible.text, "2") == 0;
    s->syntax.decimal_floats = strcmp(numbers.text, "1") == 0;
    return s->magic[0] || error_retry(err, "V$RLOG shows no DB_MAGIC");
}

bool dm8_session_open(struct dm8_session *s, const struct instance_settings *settings,
                      struct cancel *cancel, struct error *err)
{
    return dm8_session_connect(s, settings, cancel, err) && dm8_session_identify(s, err);
}

void dm8_session_close(struct dm8_session *s)
{
    odbc_conn_close(s->conn);
    s->conn = NULL;
}

bool dm8_session_query(struct dm8_session *s, const char *sql, const enum odbc_column *columns,
                       odbc_visit_row *visit, void *arg, struct error *err)
{
    return odbc_conn_query(s->conn, &(struct odbc_query){ .sql = sql, .columns = columns }, visit,
                           arg, err);
}

bool dm8_session_execute(struct dm8_session *s, const char *sql, struct error *err)
{
    return dm8_session_query(s, sql, NULL, NULL, NULL, err);
}

static bool store_scalar(void *arg, const struct odbc_value *row, struct error *err)
{
    (void)err;
    struct dm8_scalar *value = arg;
    snprintf(value->text, sizeof value->text, "%s", odbc_value_text(row));
    return true;
}

bool dm8_session_scalar(struct dm8_session *s, const char *sql, struct dm8_scalar *value,
                        struct error *err)
{
    value->text[0] = '\0';
    return dm8_session_query(s, sql, ODBC_COLUMNS(ODBC_WORD), store_scalar, value, err);
}

bool dm8_session_alive(struct dm8_session *s)
{
    struct dm8_scalar value;
    struct error ignored;
    return dm8_session_scalar(s, "SELECT 1", &value, &ignored);
}

bool dm8_session_refused(struct dm8_session *s)
{
    static const int transient[] = {
        0,                   /* a failure that is not the server's */
        -510,  -515,  -517,  /* mounted, suspended, changing its state */
        -522,  -608,  -2082, /* a disabled session, a timeout, a node's change of state */
        -7120, -9801,        /* undo that has expired, which a later read does not need */
    };
    for (size_t i = 0; i < COUNT_OF(transient); i++) {
        if (odbc_conn_code(s->conn) == transient[i])
            return false;
    }
    return dm8_session_alive(s);
}

bool dm8_session_parameter(struct dm8_session *s, const char *name, struct dm8_scalar *value,
                           struct error *err)
{
    char sql[160];
    snprintf(sql, sizeof sql, "SELECT PARA_VALUE FROM V$DM_INI WHERE PARA_NAME = '%s'", name);
    return dm8_session_scalar(s, sql, value, err);
}

bool dm8_session_lsn(struct dm8_session *s, uint64_t *lsn, struct error *err)
{
    struct dm8_scalar value;
    if (!dm8_session_scalar(s, "SELECT CUR_LSN FROM V$RLOG", &value, err))
        return false;
    return number_parse(span_of(value.text), lsn) || error_retry(err, "V$RLOG shows no CUR_LSN");
}

bool dm8_session_transactions(struct dm8_session *s, odbc_visit_row *visit, void *arg,
                              struct error *err)
{
    return dm8_session_query(s, "SELECT ID, START_LSN FROM V$TRX",
                             ODBC_COLUMNS(ODBC_INT64, ODBC_INT64), visit, arg, err);
}

static bool lower_restart(void *arg, const struct odbc_value *row, struct error *err)
{
    (void)err;
    uint64_t *restart = arg;
    if (row[1].number > 0 && (uint64_t)row[1].number < *restart)
        *restart = (uint64_t)row[1].number;
    return true;
}

/* A transaction that commits after the second LSN is read either began after the first was, or is
 * listed by V$TRX in between. */
bool dm8_session_end_position(struct dm8_session *s, struct dm8_position *p, struct error *err)
{
    *p = dm8_position_after(s->magic, 0, 0);
    return dm8_session_lsn(s, &p->restart, err) &&
           dm8_session_transactions(s, lower_restart, &p->restart, err) &&
           dm8_session_lsn(s, &p->scn, err);
}

bool dm8_session_validate_position(struct dm8_session *s, const struct dm8_position *p,
                                   struct error *err)
{
    uint64_t lsn;
    if (!dm8_session_lsn(s, &lsn, err))
        return false;
    if (strcmp(p->magic, s->magic) != 0)
        error_fatal(err, "source-changed", "the server has DB_MAGIC %s, but the position is of %s",
                    s->magic, p->magic);
    else if (p->scn > lsn || p->restart > lsn + 1)
        error_fatal(err, "source-changed",
                    "the server's redo ends at SCN %" PRIu64 ", before the position's %" PRIu64,
                    lsn, p->scn > lsn ? p->scn : p->restart);
    else
        return true;
    error_hint(err,
               "This is another database, or a restored one. Point the instance at the right one.");
    return remedy_add_seek(err, s->settings->name, "--end");
}
