/* read_back.h: reads back the values that the server computes in an UPDATE and does not log:
 * MariaDB's generated columns, and the documents that MySQL's partial JSON updates make.
 * Reader thread only. */
#pragma once

#include "snapshot/read_back.h"
#include "source/mysql/catalog/drift.h"
#include "source/mysql/select/watermark.h"

struct generated;
/* setup is that of drift. The arguments, and what setup points to, must outlive it. */
struct generated *generated_new(const struct drift_setup *setup, struct drift *drift,
                                struct passage *passage);
void generated_free(struct generated *g);
/* Call it now and then, between transactions: it gives back an idle connection. */
void generated_trim(struct generated *g);

/* Begins to read back rows of t, which has a plan. *r is NULL if the table is gone, or else if it
 * has no key: columns then has missing ones and no key. Both are valid until the next call. */
MUST_CHECK bool generated_begin(struct generated *g, const struct mapped_table *t,
                                struct read_back **r, struct read_back_columns *columns,
                                struct error *err);

/* Whether the table has a delivered generated column, and no key by which to read it back. */
bool generated_lacks_key(struct history *h, const struct server *server, struct table_name name);
