/* emit.h: turns the events of a committed transaction into entries, and gives them to the emitter.
 * Reader thread only. */
#pragma once

#include "source/mysql/row/decoder.h"
#include "source/mysql/transaction.h"

struct mysql_emit;
/* The arguments must outlive the result. Make one for each connection, once the schema history is
 * loaded. */
struct mysql_emit *mysql_emit_new(const struct source_context *context,
                                  const struct mysql_server_info *server,
                                  const struct mysql_conn_params *conn_params,
                                  struct mysql_decoder *decoder);
void mysql_emit_free(struct mysql_emit *emit);

/* Applies the overrides of canalctl schema that are due before the event at pos. */
void mysql_emit_apply_overrides(struct mysql_emit *emit, const struct binlog_pos *pos);
/* Call it for the format event of each binlog file. After a restart of the server it drops the
 * temporary tables from the history. */
void mysql_emit_enter_file(struct mysql_emit *emit, const struct binlog_event *format);
/* Sets the transaction id and the GTIDs that the following entries carry. commit is the transaction
 * itself, or for XA its XA COMMIT. gtids is the set that includes commit, or has no data if entries
 * are to carry none. */
void mysql_emit_set_gtid(struct mysql_emit *emit, const struct binlog_txn *commit,
                         struct span gtids);
/* If event is a statement that was too large to be kept, adds its table to err. */
void mysql_emit_add_table_to_error(struct mysql_emit *emit, const struct binlog_event *event,
                                   struct error *err);
/* Emits the entries of txn, and applies its DDL to the history. Returns false on an error, or with
 * err untouched if the emitter refuses. */
MUST_CHECK bool mysql_emit_txn(struct mysql_emit *emit, const struct binlog_txn *txn,
                               struct error *err);
/* Applies the DDL of txn to the history, and emits nothing. */
MUST_CHECK bool mysql_apply_ddl(struct mysql_emit *emit, const struct binlog_txn *txn,
                                struct error *err);
