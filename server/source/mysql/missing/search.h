/* search.h: searches a committed transaction, before any of it is emitted, for missing rows:
 * changes to included tables that the binlog has no rows for. See source/missing_rows.h. */
#pragma once

#include "source/mysql/transaction.h"

struct mysql_missing_search;
/* The arguments must outlive the result. */
struct mysql_missing_search *mysql_missing_search_new(const struct source_context *context,
                                                      const struct mysql_server_info *server,
                                                      const struct mysql_conn_params *conn_params);
void mysql_missing_search_free(struct mysql_missing_search *s);

/* Returns false if the instance must not emit t: for missing rows, or because the search failed. */
MUST_CHECK bool mysql_missing_search_run(struct mysql_missing_search *s, const struct binlog_txn *t,
                                         struct error *err);
/* Call it with the body of each TABLE_MAP of a transaction that mysql_missing_search_run passed. */
void mysql_missing_search_on_table_map(struct mysql_missing_search *s, struct span body);
