/* row_codec.h: how to decode one table's rows, worked out once from the history and its TABLE_MAP. */
#pragma once

#include "protocol/entry.h"
#include "source/mysql/row/column_codec.h"
#include "source/mysql/row/value_format.h"
#include "source/source.h"

struct row_plan {
    struct entry_layout *layout;
    struct buf names; /* of the columns, each with its terminator */
    size_t count, json_count;
    bool any_readable;           /* see struct field */
    size_t memory;               /* about what all this takes */
    const struct field *row_end; /* the hidden end of a system-versioned row's life, or NULL */
    struct field fields[];
};

/* Whether the server leaves generated columns out of every UPDATE, whatever binlog_row_image says.
 */
static inline bool server_omits_generated(const struct server *server)
{
    return server->mariadb && server->version >= 110800;
}

/* description is the TABLE_MAP from its column count on. Returns NULL if the rows cannot be
 * delivered; *skip then tells whether an operator has ordered such rows to be dropped. */
struct row_plan *row_plan_new(const struct source_context *context, const struct style *style,
                              struct table_name name, struct span description, bool *skip,
                              struct error *err);
/* Whether rows that the log describes so could be decoded as t's. */
bool row_plan_fits(const struct table *t, const struct logged_table *logged,
                   const struct server *server);
void row_plan_free(struct row_plan *p);
const char *row_plan_column_name(const struct row_plan *p, size_t index);
struct entry_column row_plan_describe(const struct column *column, const struct field *f,
                                      size_t index);
/* Adds the remedy for a table whose generated columns cannot be read back. Returns false. */
bool row_plan_hint_key(struct error *err);
/* Adds the remedy for a table whose structure is not the one in the history. Returns false. */
bool row_plan_hint(const struct source_context *context, struct table_name name, struct error *err);
