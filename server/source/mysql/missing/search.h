/* search.h: looks through a committed transaction, before any of it is delivered, for changes to
 * wanted tables that it holds no rows for. See source/missing_rows.h. */
#pragma once

#include "source/mysql/transaction.h"

struct mysql_missing_search;
/* The arguments must outlive it. */
struct mysql_missing_search *mysql_missing_search_new(const struct source_context *context,
                                                      const struct mysql_server_info *server,
                                                      const struct mysql_conn_params *conn_params);
void mysql_missing_search_free(struct mysql_missing_search *s);

/* Fails if the instance has to stop before t. */
MUST_CHECK bool mysql_missing_search_run(struct mysql_missing_search *s, const struct binlog_txn *t,
                                         struct error *err);
/* For the body of each TABLE_MAP of a transaction that has passed. */
void mysql_missing_search_note_map(struct mysql_missing_search *s, struct span body);
