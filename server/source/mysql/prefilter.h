/* prefilter.h: keeps the changes of unwanted tables out of the spool.
 *
 * A small transaction is held as it is, and filtered when it is decoded. In a larger one, a
 * statement that changes only unwanted tables is dropped as it arrives, with its text and its table
 * maps. Rows stay if a foreign key or a MERGE table leads from them to a wanted table.
 *
 * For each table and kind of change, the first statement leaves its maps and a rows event without
 * images. So whatever reads the transaction still learns that the table was changed. */
#pragma once

#include "db/mysql_server_info.h"
#include "source/mysql/transaction.h"

struct mysql_prefilter;
/* Both arguments must outlive it. */
struct mysql_prefilter *mysql_prefilter_new(const struct source_context *context,
                                            const struct mysql_server_info *server);
void mysql_prefilter_free(struct mysql_prefilter *f);

/* Passes a member of a group on to binlog_txn_add, or as much of it as is needed. */
MUST_CHECK bool mysql_prefilter_add(struct mysql_prefilter *f, struct binlog_txn *t,
                                    const struct binlog_walk_event *seen, struct error *err);
/* If err is for want of memory, and a rows event was due, adds the first table of its statement. */
void mysql_prefilter_name_table(const struct mysql_prefilter *f, struct error *err);
