/* mysql_session.h: one connection to a MySQL or MariaDB server, for SQL or for a dump. One thread.
 * Its character set is utf8mb4, its sql_mode is empty and its time zone is UTC. */
#pragma once

#include "base/error.h"
#include "db/mysql_conn_params.h"
#include "db/mysql_server_info.h"
#include "protocol/buf.h"

struct mysql_session;
/* May wait for a free slot: see mysql_quota.h. Fails if conn_params has a fingerprint, and
 * another server answers. */
struct mysql_session *mysql_session_open(const struct mysql_conn_params *conn_params,
                                         struct error *err);
void mysql_session_close(struct mysql_session *s);
/* Call this before leaving a session open for later. If the server has too many idle sessions,
 * it closes this one and sets *s to NULL. *s may be NULL already. */
void mysql_session_idle(struct mysql_session **s);
/* To be called before a query that reads a whole table. A failure is transient. */
MUST_CHECK bool mysql_session_allow_long_read(struct mysql_session *s, struct error *err);
/* Closes the session and returns its server info, which the caller frees with
 * mysql_server_clear. */
struct mysql_server_info mysql_session_end(struct mysql_session *s);
/* Valid while the session is open. */
const struct mysql_server_info *mysql_session_server(const struct mysql_session *s);
/* The result has the server's fingerprint, so each session that is opened with it reaches the
 * same server. */
const struct mysql_conn_params *mysql_session_params(const struct mysql_session *s);

/* Receives a row. A NULL has no data; other cells are followed by a zero byte. */
typedef bool mysql_session_row_fn(void *arg, const struct span *cells, size_t count,
                                  struct error *err);
/* Runs sql and streams its rows to row, which may be NULL. The server's errors are transient. */
MUST_CHECK bool mysql_session_query(struct mysql_session *s, const char *sql,
                                    mysql_session_row_fn *row, void *arg, struct error *err);
/* The first cell of the first row, which the caller frees; "" for NULL or no row. */
char *mysql_session_value(struct mysql_session *s, const char *sql, struct error *err);
/* Sets whether one mysql_session_query may run several statements. Its callback then gets the
 * rows of them all. */
MUST_CHECK bool mysql_session_allow_multi_statements(struct mysql_session *s, bool allowed,
                                                     struct error *err);
/* Has keep_waiting called whenever a query has been silent for the session's timeout. The query
 * goes on while that returns true. It may use other sessions. NULL restores the plain timeout. */
void mysql_session_on_silence(struct mysql_session *s, bool (*keep_waiting)(void *arg), void *arg);
/* From a row's callback or another thread: cuts the connection, so that the rest of the result need
 * not be read. */
void mysql_session_abort(struct mysql_session *s);
/* The server's number for the last error. */
unsigned mysql_session_errno(const struct mysql_session *s);

/* For binlog/dump.h: sends a command without waiting for its reply, and reads the reply packet by
 * packet. A packet is valid until the next read. */
MUST_CHECK bool mysql_session_send(struct mysql_session *s, unsigned command, struct span arguments,
                                   struct error *err);
MUST_CHECK bool mysql_session_receive(struct mysql_session *s, struct span *packet,
                                      struct error *err);
/* For an event of which mysql_session_receive gave only the start: see mysql_packets_next. */
MUST_CHECK bool mysql_session_receive_more(struct mysql_session *s, size_t max_bytes,
                                           struct span *piece, struct error *err);
/* Stops counting the session against mysql_quota.h: for the one on which an instance streams. */
void mysql_session_leave_quota(struct mysql_session *s);
/* The TLS cipher, or NULL on a clear connection. */
const char *mysql_session_cipher(const struct mysql_session *s);
/* As mysql_session_open, but without reading the server info, so mysql_session_server must not
 * be used. */
struct mysql_session *mysql_session_open_bare(const struct mysql_conn_params *conn_params,
                                              struct error *err);

/* Append text to sql as a quoted string, or as a quoted identifier. */
void mysql_add_string(struct buf *sql, const char *text);
void mysql_add_name(struct buf *sql, const char *name);
/* Appends X'...', in lower case. */
void mysql_add_bytes(struct buf *sql, struct span bytes);
