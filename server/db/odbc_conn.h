/* odbc_conn.h: a connection to DM8 that cannot hang its user.
 *
 * Each call returns within canald.dm8.call.timeout.seconds, and at once on a stop request. After
 * either, the statement is cancelled and the link is dead: every further call fails. All errors are
 * transient. One thread at a time. */
#pragma once

#include "base/cancel.h"
#include "base/error.h"
#include "config/settings.h"
#include "protocol/buf.h"

/* Of odbc_conn_code. */
enum {
    DM8_UNKNOWN_TABLE = -2106,
    DM8_UNKNOWN_MEMBER = -2207,
    DM8_RUN_OPEN = -2845,
    DM8_NO_RUN = -2846,
    DM8_FILE_LISTED = -2848,
    DM8_FILE_ADDED_LATE = -2853,
    DM8_NO_FILE = -4546,
    DM8_NO_SELECT = -5504,
    DM8_NO_EXECUTE = -5505,
};

enum odbc_param_type {
    ODBC_AS_VARCHAR,
    ODBC_AS_BYTES,
    ODBC_AS_CHAR, /* with BLANK_PAD_MODE=1, a padded CHAR equals no shorter VARCHAR */
};

struct odbc_param {
    struct span value;
    enum odbc_param_type type;
};

struct odbc_query {
    const char *sql;
    /* A letter for each column of the result, or NULL if there is none. The letters are all of one
     * kind. Up to 20 columns are fetched in arrays: n a number, w a word of up to 63 bytes, s a
     * name or a path, r SQL_REDO, x up to 8 raw bytes. Any number are read one value at a time:
     * t text, b bytes, d the bytes of a double, and T and B like t and b, but only up to limit.
     * The shape "c" gives, in place of the rows, the name of each column of the result. */
    const char *column_types;
    const struct odbc_param *parameters;
    size_t parameter_count;
    size_t limit;
};

struct odbc_value {
    bool null, too_long;
    int64_t number;   /* 0 for a NULL */
    struct span text; /* empty for either of those. Unless raw, a zero byte follows it */
};

static inline const char *odbc_value_text(const struct odbc_value *cell)
{
    return (const char *)cell->text.data;
}

/* Returns false, with err set, to end the query. It must not use the link. */
typedef bool odbc_visit_row(void *arg, const struct odbc_value *row, struct error *err);

struct odbc_conn;
struct odbc_conn *odbc_conn_open(const struct instance_settings *settings, struct cancel *cancel,
                                 struct error *err);
void odbc_conn_close(struct odbc_conn *conn);
/* From now on, calls end on a request on this stop, or after this long. */
void odbc_conn_set_limits(struct odbc_conn *conn, struct cancel *cancel, int64_t timeout_seconds);
/* For a new link that is to write. Closing it rolls back what it has not committed. */
MUST_CHECK bool odbc_conn_end_autocommit(struct odbc_conn *conn, struct error *err);

/* As SQLGetInfo gives them. Either may be empty. */
struct odbc_versions {
    char driver[64], server[64];
};

MUST_CHECK bool odbc_conn_versions(struct odbc_conn *conn, struct odbc_versions *versions,
                                   struct error *err);

MUST_CHECK bool odbc_conn_query(struct odbc_conn *conn, const struct odbc_query *query,
                                odbc_visit_row *visit, void *arg, struct error *err);
/* The same in two steps. The result is that of the first, and lasts until the next statement. */
MUST_CHECK bool odbc_conn_execute(struct odbc_conn *conn, const struct odbc_query *query,
                                  struct error *err);
MUST_CHECK bool odbc_conn_rows(struct odbc_conn *conn, odbc_visit_row *visit, void *arg,
                               struct error *err);
/* Replaces the contents of value with the only column of the first row. *found is false if there
 * is no row, or the value is NULL or longer than limit. */
MUST_CHECK bool odbc_conn_value(struct odbc_conn *conn, const struct odbc_query *query,
                                size_t limit, struct buf *value, bool *found, struct error *err);
/* DM8's code for the failure of the last call, or 0. */
int odbc_conn_code(const struct odbc_conn *conn);
/* The SQLSTATE of the same, or an empty string. */
const char *odbc_conn_state(const struct odbc_conn *conn);
bool odbc_conn_alive(const struct odbc_conn *conn);
/* Whether it died of a timeout. link may be NULL. */
bool odbc_conn_timed_out(const struct odbc_conn *conn);
/* The seconds to allow the next try after that, since a slow call cannot be told from a hung one.
 */
int64_t odbc_conn_longer_timeout(const struct odbc_conn *conn);
/* Waits up to wait_ms for the driver to return from a cancelled call, and says whether it has. */
bool odbc_conn_call_ended(struct odbc_conn *conn, int64_t wait_ms);
