/* session.h: a connection to a DM8 server, what is known of that server, and the small queries that
 * all parts of the source use. */
#pragma once

#include "config/settings.h"
#include "db/odbc_conn.h"
#include "source/dm8/ddl/table.h"
#include "source/dm8/logminer/contents.h"
#include "source/dm8/position.h"

/* DM8's numbers for failures, as odbc_conn_code gives them. */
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

struct dm8_session {
    const struct instance_settings *settings;
    struct cancel *cancel;
    struct odbc_conn *conn;
    char magic[24]; /* DB_MAGIC */
    struct dm8_syntax syntax;
    uint32_t build; /* the build's date, as in 20240621, or 0 if V$VERSION does not show one */
    /* What logminer/logminer.c has found out about the server. */
    bool described; /* the columns of V$LOGMNR_CONTENTS are known */
    bool lacks_seq, lacks_session, lacks_rs_id, lacks_row_id, lacks_version;
    bool lacks_rba;    /* RBASQN, RBABLK and RBABYTE */
    bool prefers_call; /* the server ran a CALL after refusing the same in a block */
    /* If set, mining skips the rows for which it returns true. For the selftest. */
    bool (*skip_row)(void *arg, const struct dm8_row *row);
    void *skip_row_arg;
};

/* Connects. s may be passed to dm8_session_close after a failure too. */
MUST_CHECK bool dm8_session_connect(struct dm8_session *s, const struct instance_settings *settings,
                                    struct cancel *cancel, struct error *err);
/* Sets s->magic, s->syntax and s->build. */
MUST_CHECK bool dm8_session_identify(struct dm8_session *s, struct error *err);
/* dm8_session_connect, and then dm8_session_identify. */
MUST_CHECK bool dm8_session_open(struct dm8_session *s, const struct instance_settings *settings,
                                 struct cancel *cancel, struct error *err);
void dm8_session_close(struct dm8_session *s);

/* columns is an ODBC_COLUMNS list, or NULL for a statement without a result. */
MUST_CHECK bool dm8_session_query(struct dm8_session *s, const char *sql,
                                  const enum odbc_column *columns, odbc_visit_row *visit, void *arg,
                                  struct error *err);
MUST_CHECK bool dm8_session_execute(struct dm8_session *s, const char *sql, struct error *err);

/* After a failed query: whether the connection still works. That is reason enough to do without a
 * query that may have been too slow, if no row's values or order depend on it. */
bool dm8_session_alive(struct dm8_session *s);
/* After a failed query: whether the server refused the statement itself, so that a retry will not
 * help. */
bool dm8_session_refused(struct dm8_session *s);

/* The same key for maps as map_number_key() gives for the cell's number. */
static inline struct span dm8_cell_key(const struct odbc_value *cell)
{
    return (struct span){ (const uint8_t *)&cell->number, sizeof cell->number };
}

struct dm8_scalar {
    char text[64];
};

/* Runs a query that gives one short value. value->text is empty if there is no row, or NULL. */
MUST_CHECK bool dm8_session_scalar(struct dm8_session *s, const char *sql, struct dm8_scalar *value,
                                   struct error *err);
/* Reads a parameter from V$DM_INI. value->text is empty if this build lacks it. name is not
 * escaped, so it must be a constant. */
MUST_CHECK bool dm8_session_parameter(struct dm8_session *s, const char *name,
                                      struct dm8_scalar *value, struct error *err);
/* Reads V$RLOG.CUR_LSN, which includes redo that is not yet flushed. */
MUST_CHECK bool dm8_session_lsn(struct dm8_session *s, uint64_t *lsn, struct error *err);
/* Visits the ID and the START_LSN of each transaction that has not ended. */
MUST_CHECK bool dm8_session_transactions(struct dm8_session *s, odbc_visit_row *visit, void *arg,
                                         struct error *err);
/* Sets *p to the position after all that is committed now. */
MUST_CHECK bool dm8_session_end_position(struct dm8_session *s, struct dm8_position *p,
                                         struct error *err);
/* Sets a fatal error if p is of another database, or beyond the end of its redo. */
MUST_CHECK bool dm8_session_validate_position(struct dm8_session *s, const struct dm8_position *p,
                                              struct error *err);
