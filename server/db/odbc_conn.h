/* odbc_conn.h: a connection to DM8 that cannot hang its user.
 *
 * Each call returns within canald.dm8.call.timeout.seconds, and at once on a stop request. After
 * either, the statement is cancelled and the link is dead: every further call fails. All errors are
 * transient. One thread at a time. */
#pragma once

#include "base/error.h"
#include "base/cancel.h"
#include "config/settings.h"
#include "protocol/buf.h"

/* Of dm8_link_code. */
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

enum dm8_bound_as {
    DM8_AS_VARCHAR,
    DM8_AS_BYTES,
    DM8_AS_CHAR, /* with BLANK_PAD_MODE=1, a padded CHAR equals no shorter VARCHAR */
};

struct dm8_parameter {
    struct span value;
    enum dm8_bound_as type;
};

struct dm8_query {
    const char *sql;
    /* A letter for each column of the result, or NULL if there is none. The letters are all of one
     * kind. Up to 20 columns are fetched in arrays: n a number, w a word of up to 63 bytes, s a
     * name or a path, r SQL_REDO, x up to 8 raw bytes. Any number are read one value at a time:
     * t text, b bytes, d the bytes of a double, and T and B like t and b, but only up to limit.
     * The shape "c" gives, in place of the rows, the name of each column of the result. */
    const char *shape;
    const struct dm8_parameter *parameters;
    size_t parameter_count;
    size_t limit;
};

struct dm8_cell {
    bool null, too_long;
    int64_t number;   /* 0 for a NULL */
    struct span text; /* empty for either of those. Unless raw, a zero byte follows it */
};

static inline const char *dm8_cell_text(const struct dm8_cell *cell)
{
    return (const char *)cell->text.data;
}

/* Returns false, with err set, to end the query. It must not use the link. */
typedef bool dm8_visit_cells(void *arg, const struct dm8_cell *row, struct error *err);

struct dm8_link;
struct dm8_link *dm8_link_open(const struct instance_settings *settings, struct stop *stop,
                               struct error *err);
void dm8_link_close(struct dm8_link *link);
/* From now on, calls end on a request on this stop, or after this long. */
void dm8_link_set_limits(struct dm8_link *link, struct stop *stop, int64_t timeout_seconds);
/* For a new link that is to write. Closing it rolls back what it has not committed. */
MUST_CHECK bool dm8_link_end_autocommit(struct dm8_link *link, struct error *err);

/* As SQLGetInfo gives them. Either may be empty. */
struct dm8_versions {
    char driver[64], server[64];
};

MUST_CHECK bool dm8_link_versions(struct dm8_link *link, struct dm8_versions *versions,
                                  struct error *err);

MUST_CHECK bool dm8_link_query(struct dm8_link *link, const struct dm8_query *query,
                               dm8_visit_cells *visit, void *arg, struct error *err);
/* The same in two steps. The result is that of the first, and lasts until the next statement. */
MUST_CHECK bool dm8_link_execute(struct dm8_link *link, const struct dm8_query *query,
                                 struct error *err);
MUST_CHECK bool dm8_link_rows(struct dm8_link *link, dm8_visit_cells *visit, void *arg,
                              struct error *err);
/* Replaces the contents of value with the only column of the first row. *found is false if there
 * is no row, or the value is NULL or longer than limit. */
MUST_CHECK bool dm8_link_value(struct dm8_link *link, const struct dm8_query *query, size_t limit,
                               struct buf *value, bool *found, struct error *err);
/* DM8's code for the failure of the last call, or 0. */
int dm8_link_code(const struct dm8_link *link);
/* The SQLSTATE of the same, or an empty string. */
const char *dm8_link_state(const struct dm8_link *link);
bool dm8_link_alive(const struct dm8_link *link);
/* Whether it died of a timeout. link may be NULL. */
bool dm8_link_timed_out(const struct dm8_link *link);
/* The seconds to allow the next try after that, since a slow call cannot be told from a hung one.
 */
int64_t dm8_link_longer_timeout(const struct dm8_link *link);
/* Waits up to wait_ms for the driver to return from a cancelled call, and says whether it has. */
bool dm8_link_call_ended(struct dm8_link *link, int64_t wait_ms);
