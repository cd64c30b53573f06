/* dialect.h: names, values and expressions in the SQL of a connection's database.
 * Every query calls its table t. db/keyset.h has the conditions on keys. */
#pragma once

#include "db/db.h"

void dialect_add_table(struct buf *sql, const struct db_conn *conn, const struct db_table *table);
void dialect_add_column(struct buf *sql, const struct db_conn *conn, const struct column *c);
/* Whether dialect_add_operand gives an expression, which no index serves. */
bool dialect_needs_expression(const struct db_conn *conn, const struct column *c);
/* Appends what the values of a key are compared with: the column, or an expression for it. */
void dialect_add_operand(struct buf *sql, const struct db_conn *conn, const struct column *c);
/* Appends to q->sql an expression that reads the column without loss. */
void dialect_add_select_expr(struct db_query *q, const struct db_conn *conn,
                             const struct column *c);
/* Appends a literal or a parameter to compare c with. value must not be NULL. */
void dialect_add_value(struct db_query *q, const struct db_conn *conn, const struct column *c,
                       struct db_value value);

/* Runs sql, which gives `count` texts, at most three, and whose parameter is the table's name. */
MUST_CHECK bool dialect_query_table(struct db_conn *conn, const struct db_table *table,
                                    const char *sql, size_t count, db_visit_row *visit, void *arg,
                                    struct error *err);
/* For a table that exists: appends a text that is the same for all names by which it is reached. */
MUST_CHECK bool dialect_add_identity(struct buf *identity, struct db_conn *conn,
                                     const struct db_table *table, struct error *err);
/* Whether target reaches the same server as source, so that a source table with the copy's name is
 * the copy itself and no shard (verify/other_tables.h). False if that cannot be told, as for a
 * dialect without a case here. That is the safe answer: the copy then passes for a shard, and a
 * repair leaves its extra rows. A wrong true would let a repair delete a real shard's rows from the
 * copy. */
bool dialect_is_same_server(struct db_conn *source, struct db_conn *target);
