/* key_sql.h: writes the values of a key as SQL literals. Text and bytes are written in hex. Any
 * other value that lacks the form of its type becomes NULL, which equals nothing. */
#pragma once

#include "source/mysql/select/select_plan.h"

/* The key of a plan, as db/keyset.h needs it. */
struct mysql_key_sql {
    struct keyset keyset; /* its values are cells: see select_value.h */
    const struct mysql_select_plan *plan;
    const struct mysql_value_format *format;
};

/* plan, format and sql must outlive k. Free k with keyset_clear(&k->keyset). */
void mysql_key_sql_init(struct mysql_key_sql *k, const struct mysql_select_plan *plan,
                        const struct mysql_value_format *format, struct buf *sql);
/* Appends a condition that selects the rows with keys, which is table_reader_request.keys. */
MUST_CHECK bool mysql_key_sql_add_keys(const struct mysql_key_sql *k, struct span keys,
                                       struct error *err);

/* Implements table_reader_ops.parse_key for the key column c. */
MUST_CHECK bool mysql_key_parse(struct mysql_select_column *c,
                                const struct mysql_value_format *format, struct span given,
                                struct buf *text, struct error *err);
