/* continuity.h: checks that a server's binlog still goes on from a position. A reset, a restored
 * backup or a lost tail makes the position's file, offset and GTIDs name other transactions. That
 * is the fatal error source-changed. Only a real purge is position-purged. */
#pragma once

#include "source/mysql/position.h"

/* Checks `at`, a position of this server. *in_file becomes false if its file is gone, but its GTIDs
 * prove that no later transaction went with the file. */
MUST_CHECK bool mysql_continuity_check(struct mysql_session *s, const struct mysql_position *at,
                                       bool *in_file, struct error *err);
/* Call it for the format event of each file in a stream, before `at` moves there. After a reset, a
 * dump that lags reads the deleted file to its end, and then silently goes on into the new
 * binlog. */
MUST_CHECK bool mysql_continuity_check_next_file(const struct mysql_conn_params *conn_params,
                                                 struct mysql_position *at,
                                                 const struct binlog_dump_state *dump,
                                                 struct error *err);
/* For a stream that gets only heartbeats, as does one whose file a reset has replaced, until the
 * new file is as long as the old one. Returns false only for a fatal error. */
MUST_CHECK bool mysql_continuity_check_idle(const struct mysql_conn_params *conn_params,
                                            struct mysql_position *at, struct error *err);
/* For pos in a file that has been purged, as err says; gtids is the set before pos. Returns true if
 * nothing but gtids has been purged. Replaces err if the binlog was reset instead. */
MUST_CHECK bool mysql_continuity_check_purge(struct mysql_session *s, const struct binlog_pos *pos,
                                             struct mysql_gtids *gtids, struct error *err);
/* Checks that the binlog still has each XA transaction that is undecided at `at`, a position of
 * this server. After a restart, its commit would have to fetch it from there. */
MUST_CHECK bool mysql_continuity_check_prepared(struct mysql_session *s,
                                                const struct mysql_position *at, struct error *err);
/* Finds a start for `former`, a position that only its times relate to this binlog, and logs a
 * warning with `why` that changes may repeat. Fails unless the binlog is sure to have, from that
 * start on, all that follows `former`. */
MUST_CHECK bool mysql_continuity_locate_by_time(struct mysql_session *s,
                                                const struct mysql_position *former,
                                                const char *why, struct mysql_position *out,
                                                struct error *err);
/* Sets err for a position without GTIDs that was made on another server. Returns false. */
bool mysql_continuity_refuse_server(struct mysql_session *s, const struct mysql_position *at,
                                    struct error *err);
MUST_CHECK bool mysql_continuity_count_resets(struct mysql_session *s,
                                              struct mysql_reset_count *out, struct error *err);
