/* A hosted server's files are removed from outside, whatever its variables say. Amazon's RDS and
 * Aurora show that setting in a table and through a procedure. The others do not show it. */
#include "source/mysql/preflight/retention.h"

#include <stdlib.h>

#include <errmsg.h>

#include "base/number.h"
#include "protocol/alloc.h"
#include "source/mysql/preflight/checker.h"

enum {
    HOUR = 3600,
    DAY = 24 * HOUR,
    SMALL_LIMIT_BYTES = 1 << 30,
};

/* The variable's value, or 0 if the server lacks it. A value too large to be meant stands for no
 * limit, and gives 0 too. */
static int64_t number_of(const struct map *variables, const char *name)
{
    uint64_t n;
    bool given = number_parse(span_of(mysql_checker_variable(variables, name, "")), &n);
    return given && n < INT64_MAX / 2 ? (int64_t)n : 0;
}

static int64_t read_expiry(const struct map *variables)
{
    const char *days = mysql_checker_variable(variables, "expire_logs_days", NULL);
    if (!days && !mysql_checker_variable(variables, "binlog_expire_logs_seconds", NULL))
        return MYSQL_RETENTION_UNKNOWN;
    if (strcmp(mysql_checker_variable(variables, "binlog_expire_logs_auto_purge", "ON"), "OFF") ==
        0)
        return MYSQL_RETENTION_FOR_EVER;
    int64_t seconds = number_of(variables, "binlog_expire_logs_seconds");
    /* A fraction of a day exists only on servers that also give the seconds. */
    if (seconds == 0 && days)
        seconds = strtoll(days, NULL, 10) * DAY;
    return seconds > 0 ? seconds : MYSQL_RETENTION_FOR_EVER;
}

static void note_limit(struct mysql_retention *r, const char *variable, int64_t bytes)
{
    if (bytes > 0 && (r->max_bytes == 0 || bytes < r->max_bytes)) {
        r->max_bytes = bytes;
        r->size_variable = variable;
    }
}

/* The first is MariaDB's, and the others are Percona Server's. */
static void read_limits(const struct map *variables, struct mysql_retention *r)
{
    int64_t bytes;
    note_limit(r, "max_binlog_total_size", number_of(variables, "max_binlog_total_size"));
    note_limit(r, "binlog_space_limit", number_of(variables, "binlog_space_limit"));
    if (!__builtin_mul_overflow(number_of(variables, "max_binlog_files"),
                                number_of(variables, "max_binlog_size"), &bytes))
        note_limit(r, "max_binlog_files", bytes);
}

/* With NULL, which is the default, files go as soon as RDS itself is done with them. */
static bool on_hours_row(void *seconds, const struct span *cells, size_t count, struct error *err)
{
    (void)err;
    uint64_t hours = 0;
    if (count >= 2 && span_equal(cells[0], span_of("binlog retention hours")) &&
        (!cells[1].data || (number_parse(cells[1], &hours) && hours <= INT32_MAX)))
        *(int64_t *)seconds = (int64_t)hours * HOUR;
    return true;
}

/* A query that the server refuses counts as one without rows. */
static bool try_query(struct mysql_session *s, const char *sql, mysql_session_row_fn *row,
                      void *arg, struct error *err)
{
    if (mysql_session_query(s, sql, row, arg, err))
        return true;
    return mysql_session_errno(s) < CR_MIN_ERROR || mysql_session_errno(s) > CR_MAX_ERROR;
}

static bool read_amazon(struct mysql_session *s, struct mysql_retention *r, struct error *err)
{
    r->on_amazon = mysql_session_server(s)->host == MYSQL_HOST_AMAZON_RDS;
    if (!r->on_amazon &&
        !try_query(s,
                   "SELECT 1 FROM information_schema.TABLES WHERE TABLE_SCHEMA = 'mysql' AND "
                   "TABLE_NAME = 'rds_configuration' UNION SELECT 1 FROM "
                   "information_schema.ROUTINES WHERE ROUTINE_SCHEMA = 'mysql' AND "
                   "ROUTINE_NAME = 'rds_show_configuration'",
                   mysql_checker_note_row, &r->on_amazon, err))
        return false;
    if (!r->on_amazon)
        return true;
    r->seconds = MYSQL_RETENTION_UNKNOWN;
    return try_query(s, "SELECT name, value FROM mysql.rds_configuration", on_hours_row,
                     &r->seconds, err) &&
           (r->seconds != MYSQL_RETENTION_UNKNOWN ||
            try_query(s, "CALL mysql.rds_show_configuration", on_hours_row, &r->seconds, err));
}

bool mysql_retention_read(struct mysql_session *s, struct mysql_retention *out, struct error *err)
{
    struct map variables = { 0 };
    bool good = mysql_checker_read_variables(s, &variables, err);
    bool hosted = mysql_session_server(s)->host != MYSQL_HOST_NONE;
    *out = (struct mysql_retention){ .seconds = hosted ? MYSQL_RETENTION_UNKNOWN
                                                       : read_expiry(&variables) };
    read_limits(&variables, out);
    map_clear(&variables, free);
    return good && read_amazon(s, out, err);
}

static void add_description(struct buf *text, const struct mysql_retention *r)
{
    long long seconds = r->seconds;
    if (seconds == MYSQL_RETENTION_UNKNOWN)
        buf_add_text(text, "unknown: the source does not say when it removes binlog files");
    else if (seconds == MYSQL_RETENTION_FOR_EVER)
        buf_add_text(text, r->max_bytes ? "binlog files have no time limit"
                                        : "binlog files do not expire");
    else if (seconds == 0)
        buf_add_text(text, "binlog retention hours is not set, so binlog files go within minutes");
    else if (seconds >= DAY || seconds % HOUR == 0)
        buf_printf(text, "binlog files are kept for %lld hours", seconds / HOUR);
    else
        buf_printf(text, "binlog files are kept for only %lld seconds", seconds);
    if (r->max_bytes)
        buf_printf(text, ", but the oldest are purged beyond %lld bytes in all (%s)",
                   (long long)r->max_bytes, r->size_variable);
}

/* The remedy for a retention that is short or unknown, else NULL. The caller frees it. */
static char *find_remedy(const struct mysql_checker *c, const struct mysql_retention *r)
{
    if (r->seconds == MYSQL_RETENTION_UNKNOWN && r->on_amazon)
        return xasprintf("Run on the source: GRANT SELECT ON mysql.rds_configuration TO %.*s;",
                         (int)c->account.size, c->account.data);
    if (r->seconds == MYSQL_RETENTION_UNKNOWN)
        return xstrdup("Look it up in the provider's console, and make it outlast any outage.");
    if (r->seconds != MYSQL_RETENTION_FOR_EVER && r->seconds < DAY)
        return xstrdup(r->on_amazon ? "Run CALL mysql.rds_set_configuration('binlog retention "
                                      "hours', 168) on the source, for a week."
                                    : "Run SET GLOBAL binlog_expire_logs_seconds = 604800 on the "
                                      "source, for a week, and put the same in its option file.");
    if (r->max_bytes > 0 && r->max_bytes < SMALL_LIMIT_BYTES)
        return xasprintf("Raise %s on the source beyond what it logs in the longest outage.",
                         r->size_variable);
    return NULL;
}

bool mysql_check_retention(struct mysql_checker *c, struct error *err)
{
    struct mysql_retention r;
    if (!mysql_retention_read(c->session, &r, err))
        return false;
    struct buf text = { 0 };
    char *remedy = find_remedy(c, &r);
    add_description(&text, &r);
    mysql_checker_report(
        c, remedy ? CHECK_LEVEL_WARNING : CHECK_LEVEL_GOOD, "retention", remedy, "%s%s",
        buf_text(&text),
        remedy && r.seconds != MYSQL_RETENTION_UNKNOWN ? ": a longer outage loses changes" : "");
    buf_free(&text);
    free(remedy);
    return true;
}
