/* prefilter.h: keeps the changes of tables that the filter excludes out of the spool.
 *
 * A small transaction is buffered as it is, and filtered when it is decoded. In a larger one, a
 * statement that changes only excluded tables is dropped as it arrives, with its text and its table
 * maps. Rows stay if a foreign key or a MERGE table leads from them to an included table.
 *
 * For each table and kind of change, the first such statement leaves its maps and a rows event
 * without images. So whatever reads the transaction still learns that the table was changed. */
#pragma once

#include "db/mysql_server_info.h"
#include "source/mysql/transaction.h"

struct mysql_prefilter;
/* Both arguments must outlive the result. */
struct mysql_prefilter *mysql_prefilter_new(const struct source_context *context,
                                            const struct mysql_server_info *server);
void mysql_prefilter_free(struct mysql_prefilter *f);

/* Passes an event of a transaction on to binlog_txn_add(), or as much of the event as is needed. */
MUST_CHECK bool mysql_prefilter_add(struct mysql_prefilter *f, struct binlog_txn *txn,
                                    const struct binlog_walk_event *current, struct error *err);
/* If err says that memory ran out, and a rows event was due, adds the first table of that event's
 * statement. */
void mysql_prefilter_add_table_to_error(const struct mysql_prefilter *f, struct error *err);
