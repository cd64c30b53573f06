/* emit.h: turns the events of a committed transaction into entries for the sink. */
#pragma once

#include "source/mysql/row/decoder.h"
#include "source/mysql/transaction.h"

struct mysql_emit;
/* The arguments must outlive it. Make one for each run, once the history is filled. */
struct mysql_emit *mysql_emit_new(const struct source_context *context,
                                  const struct mysql_server_info *server,
                                  const struct mysql_conn_params *conn_params,
                                  struct mysql_decoder *decoder);
void mysql_emit_free(struct mysql_emit *c);

/* Carries out the schema orders that are due before the event at `at`. */
void mysql_emit_apply_overrides(struct mysql_emit *c, const struct binlog_pos *at);
/* Call it for the format event of each log file. */
void mysql_emit_enter_file(struct mysql_emit *c, const struct binlog_event *format);
/* Names the entries from now on after commit, which for XA is not the transaction that holds them.
 * gtids is the set with commit in it, or has no data if entries are to carry none. */
void mysql_emit_set_gtid(struct mysql_emit *c, const struct binlog_txn *commit, struct span gtids);
/* Adds its table to err, if the event is a statement that was too large to be kept. */
void mysql_emit_name_table(struct mysql_emit *c, const struct binlog_event *event,
                           struct error *err);
/* err is left alone if the sink refuses. */
MUST_CHECK bool mysql_emit_txn(struct mysql_emit *c, const struct binlog_txn *t, struct error *err);
/* Applies the transaction's DDL to the history, and delivers nothing. */
MUST_CHECK bool mysql_apply_ddl(struct mysql_emit *c, const struct binlog_txn *t,
                                struct error *err);
