/* temporary_renames.h: finds the RENAME TABLE of a temporary table whose CREATE was not logged.
 *
 * With binlog_format=ROW, MariaDB logs that one statement on a temporary table, exactly as it would
 * for a real one. Reader thread only. */
#pragma once

#include "source/mysql/transaction.h"

struct mysql_temporary_renames;
/* The arguments must outlive the result. */
struct mysql_temporary_renames *
mysql_temporary_renames_new(const struct source_context *context,
                            const struct mysql_server_info *server,
                            const struct mysql_conn_params *conn_params);
void mysql_temporary_renames_free(struct mysql_temporary_renames *r);

/* Records in the history which of t's renames are of temporary tables, for mysql_temporary_resolve.
 * Call it before t is emitted. */
MUST_CHECK bool mysql_temporary_renames_exclude(struct mysql_temporary_renames *r,
                                                const struct binlog_txn *t, struct error *err);
/* Drops those records. Call it after t is emitted, and before the history is committed. */
void mysql_temporary_renames_clear(struct mysql_temporary_renames *r);
