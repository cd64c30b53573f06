/* temporary_renames.h: finds the RENAME TABLE of a temporary table whose CREATE was not logged.
 *
 * Under ROW, MariaDB logs that one statement on a temporary table, exactly as it would for a real
 * one. Reader thread only. */
#pragma once

#include "source/mysql/transaction.h"

struct mysql_temporary_renames;
/* The arguments must outlive it. */
struct mysql_temporary_renames *
mysql_temporary_renames_new(const struct source_context *context,
                            const struct mysql_server_info *server,
                            const struct mysql_conn_params *conn_params);
void mysql_temporary_renames_free(struct mysql_temporary_renames *r);

/* Call it before t is read. Marks such tables for mysql_temporary_resolve. */
MUST_CHECK bool mysql_temporary_renames_exclude(struct mysql_temporary_renames *r,
                                                const struct binlog_txn *t, struct error *err);
/* Call it after that, before the history is committed. */
void mysql_temporary_renames_clear(struct mysql_temporary_renames *r);
