/* select_plan.h: how to SELECT one table's rows, from the history and the server's indexes. */
#pragma once

#include "db/keyset.h"
#include "db/mysql_select.h"
#include "source/mysql/row/column_codec.h"
#include "source/mysql/row/value_format.h"
#include "source/mysql/select/select_json.h"
#include "source/source.h"
#include "source/table_reader.h"

/* A column that consumers get. */
struct mysql_select_column {
    const struct column *column;
    struct mysql_column_codec codec;
    struct buf name;    /* quoted */
    struct buf utc;     /* for a TIMESTAMP under in_server_zone: an expression for it in UTC */
    struct buf scratch; /* holds the text of the value that was decoded last */
    struct mysql_ambiguous_paths ambiguous_paths;
};

struct mysql_select_plan {
    struct mysql_table *table;
    struct buf name; /* quoted, with its database */
    struct mysql_select_column *columns;
    size_t column_count;
    struct entry_layout *layout;

    struct db_key key;
    struct mysql_select_column **key_parts; /* for each part of key, its element of columns */
    struct entry_column *key_columns;       /* the same columns, as entries describe them */
    bool in_server_zone; /* virtual columns need the server's time zone, not UTC */
    struct buf order;    /* see table_reader_info.order */
    struct buf last_key; /* see keyset_update_end */
};

/* Fills a zeroed plan, and info. Call mysql_select_plan_clear even after a failure. If
 * context->snapshot is set, the plan has all the columns that the table has now. Otherwise it has
 * only those in context->history. */
MUST_CHECK bool mysql_select_plan_init(struct mysql_select_plan *plan, struct mysql_session *s,
                                       const struct source_context *context,
                                       const struct mysql_value_format *format,
                                       struct table_name name, struct table_reader_info *info,
                                       struct error *err);
void mysql_select_plan_clear(struct mysql_select_plan *plan);
