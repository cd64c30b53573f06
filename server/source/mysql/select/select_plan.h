/* select_plan.h: how to SELECT one table's rows, from the history and the server's indexes. */
#pragma once

#include "db/keyset.h"
#include "db/mysql_select.h"
#include "source/mysql/row/column_codec.h"
#include "source/mysql/row/value_format.h"
#include "source/mysql/select/select_json.h"
#include "source/source.h"
#include "source/table_reader.h"

/* A column that is delivered. */
struct mysql_select_column {
    const struct column *column;
    struct mysql_column_codec field;
    struct buf name; /* quoted */
    struct buf utc;  /* for a TIMESTAMP under in_server_zone: an expression for it in UTC */
    struct buf scratch;
    struct mysql_ambiguous_paths ambiguous_paths;
};

struct mysql_select_plan {
    struct mysql_table *table;
    struct buf name; /* quoted, with its database */
    struct mysql_select_column *columns;
    size_t count;
    struct entry_layout *layout;

    struct db_key key;
    struct mysql_select_column **key_parts; /* each of the key's columns among those above */
    struct entry_column *key_columns;       /* and as entries describe it */
    bool in_server_zone; /* it is to be read in the server's time zone, for its virtual columns */
    struct buf order;    /* see struct table_reader_info */
    struct buf last_key; /* see keyset_update_end */
};

/* Fills a zeroed plan, which is to be cleared after a failure too. With context->snapshot it has
 * all the columns that the table has now, and otherwise just the history's. */
MUST_CHECK bool mysql_select_plan_read(struct mysql_select_plan *o, struct mysql_session *s,
                                       const struct source_context *context,
                                       const struct mysql_value_format *format,
                                       struct table_name name, struct table_reader_info *info,
                                       struct error *err);
void mysql_select_plan_clear(struct mysql_select_plan *o);
