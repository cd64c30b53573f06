/* select_plan.h: how to SELECT one table's rows, from the history and the server's indexes. */
#pragma once

#include "db/mysql_session.h"
#include "source/mysql/row/column_codec.h"
#include "source/mysql/row/value_format.h"
#include "source/mysql/select/select_json.h"
#include "source/source.h"
#include "source/table_reader.h"

/* A column that is delivered. */
struct mysql_select_column {
    const struct column *column;
    struct mysql_column_codec field;
    struct buf name;    /* quoted */
    struct buf utc;     /* for a TIMESTAMP under in_server_zone: an expression for it in UTC */
    struct buf operand; /* what a key is compared with */
    char *collation;    /* of a text column in the key */
    struct buf scratch;
    struct mysql_ambiguous_paths doubts;
};

struct mysql_select_key_part {
    struct mysql_select_column *column;
    bool descending;
};

struct mysql_select_plan {
    struct mysql_table *table;
    struct buf name; /* quoted, with its database */
    struct mysql_select_column *columns;
    size_t count;
    struct entry_layout *layout;

    struct mysql_select_key_part *key;
    struct entry_column *key_columns;
    size_t key_count;
    bool primary;
    bool sorts_exactly;  /* ORDER BY tells any two keys apart */
    bool index_ordered;  /* the server can give whole rows in key order without sorting them */
    bool in_server_zone; /* it is to be read in the server's time zone, for its virtual columns */
    struct buf order;    /* see scan_shape */
    struct buf last_key; /* at which the reads end, or empty; see scan_request */
};

/* Fills a zeroed outline, which is to be cleared after a failure too. With context->snapshot it has
 * all the columns that the table has now, and otherwise just the history's. */
MUST_CHECK bool mysql_select_plan_read(struct mysql_select_plan *o, struct mysql_session *s,
                                       const struct source_context *context,
                                       const struct mysql_value_format *format,
                                       struct table_name name, struct table_reader_info *shape,
                                       struct error *err);
void mysql_select_plan_clear(struct mysql_select_plan *o);

void mysql_select_plan_add_table(struct buf *sql, struct table_name name);
