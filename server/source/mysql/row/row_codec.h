/* row_codec.h: how to decode a table's rows, derived once from its definition and its TABLE_MAP. */
#pragma once

#include "protocol/entry.h"
#include "source/mysql/row/column_codec.h"
#include "source/mysql/row/value_format.h"
#include "source/source.h"

struct mysql_row_codec {
    struct entry_layout *layout;
    struct buf names; /* of the columns, each with its terminator */
    size_t count, json_count;
    bool any_readable; /* some column is readable */
    size_t memory;     /* estimated bytes, for the table cache's limit */
    /* The hidden ROW END column of a system-versioned table, or NULL. */
    const struct mysql_column_codec *row_end;
    struct mysql_column_codec columns[];
};

/* Whether server leaves generated columns out of every UPDATE, despite binlog_row_image. */
static inline bool mysql_server_omits_generated(const struct mysql_server_info *server)
{
    return server->mariadb && server->version >= 110800;
}

/* description is the TABLE_MAP from its column count on. Returns NULL if the rows cannot be
 * delivered; *skip is then true if filter.table.error, an override or context->shared says to skip
 * them. */
struct mysql_row_codec *mysql_row_codec_new(const struct source_context *context,
                                            const struct mysql_value_format *format,
                                            struct table_name name, struct span description,
                                            bool *skip, struct error *err);
/* Whether rows with the columns logged could be decoded with the definition t. */
bool mysql_row_codec_fits(const struct mysql_table *t, const struct binlog_table *logged,
                          const struct mysql_server_info *server);
void mysql_row_codec_free(struct mysql_row_codec *codec);
const char *mysql_row_codec_column_name(const struct mysql_row_codec *codec, size_t index);
/* Returns the column as entries describe it. The result points into column and column_codec. */
struct entry_column mysql_row_codec_describe(const struct column *column,
                                             const struct mysql_column_codec *column_codec,
                                             size_t index);
/* Adds the remedy for a table whose generated columns cannot be read back. Returns false. */
bool mysql_row_codec_hint_key(struct error *err);
/* Adds the remedy for a table whose definition differs from the schema history's. Returns false. */
bool mysql_row_codec_hint(const struct source_context *context, struct table_name name,
                          struct error *err);
