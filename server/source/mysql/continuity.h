/* continuity.h: whether a server's log still goes on from a position. A reset, a restored backup or
 * a lost tail makes the position's file, offset and GTIDs name other transactions. That stops the
 * instance with the code source-changed, and only a real purge with position-purged. */
#pragma once

#include "source/mysql/position.h"

/* For a position that was made on this server. *in_file becomes false if its file is gone, but its
 * GTIDs prove that nothing after it went with the file. */
MUST_CHECK bool mysql_continuity_check(struct mysql_session *s, const struct mysql_position *at,
                                       bool *in_file, struct error *err);
/* For the format event of each file in a stream, before at moves there. A dump that lags reads a
 * deleted file to its end, and then goes on into a new log without a word. */
MUST_CHECK bool mysql_continuity_check_next_file(const struct mysql_conn_params *conn_params,
                                                 struct mysql_position *at,
                                                 const struct binlog_dump_state *dump,
                                                 struct error *err);
/* For a stream that gets only heartbeats. So does one whose file a reset has replaced, until the
 * new file is as long as the old one. Fails only with a stop. */
MUST_CHECK bool mysql_continuity_check_idle(const struct mysql_conn_params *conn_params,
                                            struct mysql_position *at, struct error *err);
/* For a purged file before which gtids were logged, as err says. Replaces err if the log shows that
 * it was reset instead. Returns true if nothing but gtids has been purged. */
MUST_CHECK bool mysql_continuity_check_purge(struct mysql_session *s, const struct binlog_pos *pos,
                                             struct mysql_gtids *gtids, struct error *err);
/* Whether the log still has each XA transaction that is undecided at a position of this server.
 * After a restart its commit would have to fetch it from there. */
MUST_CHECK bool mysql_continuity_check_prepared(struct mysql_session *s,
                                                const struct mysql_position *at, struct error *err);
/* Finds a start for a position that only its times relate to this log, and warns, with why, that
 * changes may repeat. Fails unless the log is sure to have, from there on, all that follows it. */
MUST_CHECK bool mysql_continuity_locate_by_time(struct mysql_session *s,
                                                const struct mysql_position *former,
                                                const char *why, struct mysql_position *out,
                                                struct error *err);
/* Sets err for a position without GTIDs that was made on another server. Returns false. */
bool mysql_continuity_refuse_server(struct mysql_session *s, const struct mysql_position *at,
                                    struct error *err);
MUST_CHECK bool mysql_continuity_count_resets(struct mysql_session *s,
                                              struct mysql_reset_count *out, struct error *err);
