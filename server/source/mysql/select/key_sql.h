/* key_sql.h: the values of keys, back into SQL. Text and bytes are written in hex, and whatever
 * else is not of its type's form becomes NULL, which equals nothing. */
#pragma once

#include "source/mysql/select/select_plan.h"

/* The key of a plan, as db/keyset.h needs it. */
struct mysql_key_sql {
    struct keyset keyset; /* its values are cells: see select_value.h */
    const struct mysql_select_plan *plan;
    const struct mysql_value_format *format;
};

/* The arguments must outlive k, which is to be freed with keyset_clear(&k->keyset). */
void mysql_key_sql_init(struct mysql_key_sql *k, const struct mysql_select_plan *plan,
                        const struct mysql_value_format *format, struct buf *sql);
/* Appends a condition for the rows with the keys of a struct table_reader_request. */
MUST_CHECK bool mysql_key_sql_add_keys(const struct mysql_key_sql *k, struct span keys,
                                       struct error *err);

/* See table_reader_ops.parse_key. */
MUST_CHECK bool mysql_key_parse(struct mysql_select_column *c,
                                const struct mysql_value_format *format, struct span given,
                                struct buf *text, struct error *err);
