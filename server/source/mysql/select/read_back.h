/* read_back.h: reads back the values that the server computes in an UPDATE and does not log:
 * MariaDB's generated columns, and the documents that MySQL's partial JSON updates make.
 * Reader thread only. */
#pragma once

#include "snapshot/read_back.h"
#include "source/mysql/catalog/drift.h"
#include "source/mysql/select/watermark.h"

struct mysql_read_back;
/* setup is that of drift. The arguments, and what setup points to, must outlive it. */
struct mysql_read_back *mysql_read_back_new(const struct mysql_drift_setup *setup,
                                            struct mysql_drift *drift,
                                            struct mysql_recent_commits *recent_commits);
void mysql_read_back_free(struct mysql_read_back *g);
/* Call it now and then, between transactions: it gives back an idle connection. */
void mysql_read_back_trim(struct mysql_read_back *g);

/* Begins to read back rows of t, which has a plan. *r is NULL if the table is gone, or else if it
 * has no key: columns then has missing ones and no key. Both are valid until the next call. */
MUST_CHECK bool mysql_read_back_begin(struct mysql_read_back *g, const struct mysql_cached_table *t,
                                      struct read_back **r, struct read_back_columns *columns,
                                      struct error *err);

/* Whether the table has a delivered generated column, and no key by which to read it back. */
bool mysql_read_back_lacks_key(struct history *h, const struct mysql_server_info *server,
                               struct table_name name);
