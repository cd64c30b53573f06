/* row_codec.h: how to decode one table's rows, worked out once from the history and its TABLE_MAP.
 */
#pragma once

#include "protocol/entry.h"
#include "source/mysql/row/column_codec.h"
#include "source/mysql/row/value_format.h"
#include "source/source.h"

struct mysql_row_codec {
    struct entry_layout *layout;
    struct buf names; /* of the columns, each with its terminator */
    size_t count, json_count;
    bool any_readable; /* see struct mysql_column_codec */
    size_t memory;     /* about what all this takes */
    const struct mysql_column_codec
        *row_end; /* the hidden end of a system-versioned row's life, or NULL */
    struct mysql_column_codec fields[];
};

/* Whether the server leaves generated columns out of every UPDATE, whatever binlog_row_image says.
 */
static inline bool mysql_server_omits_generated(const struct mysql_server_info *server)
{
    return server->mariadb && server->version >= 110800;
}

/* description is the TABLE_MAP from its column count on. Returns NULL if the rows cannot be
 * delivered; *skip then tells whether an operator has ordered such rows to be dropped. */
struct mysql_row_codec *mysql_row_codec_new(const struct source_context *context,
                                            const struct mysql_value_format *format,
                                            struct table_name name, struct span description,
                                            bool *skip, struct error *err);
/* Whether rows that the log describes so could be decoded as t's. */
bool mysql_row_codec_fits(const struct mysql_table *t, const struct binlog_table *logged,
                          const struct mysql_server_info *server);
void mysql_row_codec_free(struct mysql_row_codec *p);
const char *mysql_row_codec_column_name(const struct mysql_row_codec *p, size_t index);
struct entry_column mysql_row_codec_describe(const struct column *column,
                                             const struct mysql_column_codec *f, size_t index);
/* Adds the remedy for a table whose generated columns cannot be read back. Returns false. */
bool mysql_row_codec_hint_key(struct error *err);
/* Adds the remedy for a table whose structure is not the one in the history. Returns false. */
bool mysql_row_codec_hint(const struct source_context *context, struct table_name name,
                          struct error *err);
