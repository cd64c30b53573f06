/* session.h: a session on a DM8 server, and the small questions that it answers. */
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
    uint32_t build; /* its date, as in 20240621, or 0 if the server does not tell it so */
    /* What mine.c has learnt of the server. */
    bool described; /* the columns of the mining view are known */
    bool lacks_seq, lacks_session, lacks_rs_id, lacks_row_id, lacks_version;
    bool lacks_rba;    /* RBASQN, RBABLK and RBABYTE */
    bool prefers_call; /* it took a CALL after refusing the same in a block */
    /* If set, mining passes over the rows for which it is true. For the selftest. */
    bool (*hides)(void *arg, const struct dm8_row *row);
    void *hides_arg;
};

/* Connects. After a failure too, s may be closed. */
MUST_CHECK bool dm8_session_connect(struct dm8_session *s, const struct instance_settings *settings,
                                    struct cancel *cancel, struct error *err);
/* Learns magic, dialect and build. */
MUST_CHECK bool dm8_session_identify(struct dm8_session *s, struct error *err);
/* Both of those. */
MUST_CHECK bool dm8_session_open(struct dm8_session *s, const struct instance_settings *settings,
                                 struct cancel *cancel, struct error *err);
void dm8_session_close(struct dm8_session *s);

/* columns is an ODBC_COLUMNS list, or NULL for a statement without a result. */
MUST_CHECK bool dm8_session_query(struct dm8_session *s, const char *sql,
                                  const enum odbc_column *columns, odbc_visit_row *visit, void *arg,
                                  struct error *err);
MUST_CHECK bool dm8_session_execute(struct dm8_session *s, const char *sql, struct error *err);

/* After a failure: whether the connection still works. That is enough to do without a query that
 * may be too slow and on which no row's values or order depend. */
bool dm8_session_alive(struct dm8_session *s);
/* After a failure: whether the statement itself was refused, so that waiting will not help. */
bool dm8_session_refused(struct dm8_session *s);

struct dm8_scalar {
    char text[64];
};

/* The value of a query for one short value. It is empty if there is none. */
MUST_CHECK bool dm8_session_scalar(struct dm8_session *s, const char *sql, struct dm8_scalar *word,
                                   struct error *err);
/* A parameter's value, empty if this build lacks it. name is a literal. */
MUST_CHECK bool dm8_session_parameter(struct dm8_session *s, const char *name,
                                      struct dm8_scalar *word, struct error *err);
MUST_CHECK bool dm8_session_lsn(struct dm8_session *s, uint64_t *lsn, struct error *err);
/* Visits the ID and the START_LSN of each transaction that has not ended. */
MUST_CHECK bool dm8_session_transactions(struct dm8_session *s, odbc_visit_row *visit, void *arg,
                                         struct error *err);
/* The position after all that is committed now. */
MUST_CHECK bool dm8_session_end_position(struct dm8_session *s, struct dm8_position *p,
                                         struct error *err);
/* Stops unless p belongs to this database's history. */
MUST_CHECK bool dm8_session_validate_position(struct dm8_session *s, const struct dm8_position *p,
                                              struct error *err);
