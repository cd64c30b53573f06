/* partition_key.h: finds MySQL DDL that changes a table's partition key: see
 * source/partition_key.h. */
#pragma once

#include "source/mysql/ddl/statement.h"
#include "source/mysql/transaction.h"
#include "source/partition_key.h"

/* Calls mysql_statement_read() with in, the history and out. Returns false if the instance has to
 * stop before the statement, which is part of txn. */
MUST_CHECK bool mysql_partition_key_apply(const struct source_context *context,
                                          const struct binlog_txn *txn,
                                          const struct mysql_statement_input *in,
                                          struct mysql_statement *out, struct error *err);
