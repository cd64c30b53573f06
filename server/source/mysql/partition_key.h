/* partition_key.h: applies source/partition_key.h to MySQL's DDL. */
#pragma once

#include "source/mysql/ddl/statement.h"
#include "source/mysql/transaction.h"
#include "source/partition_key.h"

/* Calls mysql_statement_read with the history and out, and fails if the instance has to stop before
 * the statement, which is part of t. */
MUST_CHECK bool mysql_partition_key_apply(const struct source_context *context,
                                          const struct binlog_txn *t,
                                          const struct mysql_statement_input *in,
                                          struct mysql_statement *out, struct error *err);
