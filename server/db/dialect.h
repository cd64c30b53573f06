/* dialect.h: where the databases' SQL differs. Every query calls its table t. */
#pragma once

#include "db/db.h"

/* By the name that an ODBC driver gives its database. */
enum db_dialect dialect_of(const char *product);
/* By an ODBC type. */
enum db_kind dialect_kind(int type);
/* Makes a new ODBC session read-only and its output exact, as far as the database allows. */
MUST_CHECK bool dialect_prepare(struct db_conn *s, struct error *err);
/* Tells apart the types that PostgreSQL's driver does not. */
MUST_CHECK bool dialect_refine_postgresql(struct db_conn *s, struct verify_table *shape,
                                          struct error *err);

void dialect_add_table(struct buf *sql, const struct db_conn *s, const struct verify_table *shape);
/* For a table that exists: appends a text that is the same for all names by which it is reached. */
MUST_CHECK bool dialect_add_identity(struct buf *identity, struct db_conn *s,
                                     const struct verify_table *shape, struct error *err);
/* Whether the target is the source's own server. For DM8, any that may be DM8 is taken for it. */
bool dialect_is_same_server(struct db_conn *const conns[ROLES]);
void dialect_add_column(struct buf *sql, const struct db_conn *s, const struct verify_column *c);
/* An expression that reads the column without loss. */
void dialect_add_select_expr(struct buf *sql, const struct db_conn *s,
                             const struct verify_column *c);
/* A value to compare the column with, as a literal or a parameter. It is not NULL. */
void dialect_add_value(struct db_query *q, const struct db_conn *s, const struct verify_column *c,
                       struct db_value value);
/* Ends an ordered query so that its last row is the nth. Returns whether that is its only row. */
bool dialect_add_nth(struct db_query *q, const struct db_conn *s, uint64_t n);
