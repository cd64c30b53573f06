/* read_back.h: reads back the values that the server computes in an UPDATE and does not log:
 * MariaDB's generated columns, and the documents that MySQL's partial JSON updates make.
 * Reader thread only. */
#pragma once

#include "snapshot/read_back.h"
#include "source/mysql/catalog/drift.h"
#include "source/mysql/select/watermark.h"

struct mysql_read_back;
/* setup is the one that drift was made with. drift, recent_commits, and what setup points to must
 * outlive the result. */
struct mysql_read_back *mysql_read_back_new(const struct mysql_drift_setup *setup,
                                            struct mysql_drift *drift,
                                            struct mysql_recent_commits *recent_commits);
void mysql_read_back_free(struct mysql_read_back *rb);
/* Closes the connection if it has been idle for a while. Call it regularly, between
 * transactions. */
void mysql_read_back_trim(struct mysql_read_back *rb);

/* Begins to read back rows of t, which must have a codec. *r is NULL if there is nothing to read,
 * as for a table that is gone. It is also NULL if the table has no key: columns then has missing
 * columns, and a key_count of 0. *r and columns are valid until the next call. */
MUST_CHECK bool mysql_read_back_begin(struct mysql_read_back *rb,
                                      const struct mysql_cached_table *t, struct read_back **r,
                                      struct read_back_columns *columns, struct error *err);

/* Whether the table has a delivered generated column, and no key by which to read it back. */
bool mysql_read_back_lacks_key(struct history *h, const struct mysql_server_info *server,
                               struct table_name name);
