/* decoder.h: turns TABLE_MAP and rows events into rows for the emitter. Reader thread only.
 *
 * The decoder applies the table filter, the column filter and the filter.rows and filter.dml.*
 * switches before it decodes anything. It checks the TABLE_MAP of each included table against the
 * schema history. Errors name the table; the caller adds the position. */
#pragma once

#include "db/mysql_server_info.h"
#include "snapshot/read_back.h"
#include "source/mysql/binlog/event.h"
#include "source/mysql/row/table_cache.h"
#include "source/source.h"

struct mysql_decoder;
/* context and server must outlive the decoder, and neither context->filter nor *server may change
 * meanwhile. Returns NULL if the character set or time zone in the settings is not supported. */
struct mysql_decoder *mysql_decoder_new(const struct source_context *context,
                                        const struct mysql_server_info *server, struct error *err);
void mysql_decoder_free(struct mysql_decoder *d);

/* Callbacks that query the source. Without them the decoder relies on the binlog alone. */
struct mysql_decoder_hooks {
    /* Called before the rows of an included table, if the table's id or the schema history has
     * changed since its last rows. May correct the history. Returns false if the rows must not be
     * decoded. */
    bool (*check_table)(void *arg, const struct mysql_cached_table *t, uint64_t id,
                        const struct entry_origin *row, struct error *err);
    /* Called for an event whose rows lack values of readable columns. Leaves *r NULL if the values
     * cannot be read back; columns->missing_count is then above 0 only if the reason is that the
     * table has no usable key. */
    bool (*begin_read_back)(void *arg, const struct mysql_cached_table *t, struct read_back **r,
                            struct read_back_columns *columns, struct error *err);
    void *arg;
};

void mysql_decoder_set_hooks(struct mysql_decoder *d, const struct mysql_decoder_hooks *hooks);
/* Call where the binlog shows a restart of the server, after which table ids are reused. */
void mysql_decoder_reset_ids(struct mysql_decoder *d);

/* Registers a TABLE_MAP event. body is the event without its 19-byte header and its checksum. */
MUST_CHECK bool mysql_decoder_table_map(struct mysql_decoder *d, struct span body,
                                        struct error *err);
/* Decodes any rows event: v1, v2, partial JSON, or one of MariaDB's compressed ones. Emits one
 * entry, several if the event is large, or none if it is filtered out. If the emitter fails,
 * returns false and leaves err unchanged. */
MUST_CHECK bool mysql_decoder_rows(struct mysql_decoder *d, const struct binlog_event *event,
                                   const struct entry_origin *origin, struct error *err);
/* If alloc_guard() has jumped out of mysql_decoder_rows() for lack of memory, adds the name of the
 * table to err and returns true. */
bool mysql_decoder_add_aborted_table(const struct mysql_decoder *d, struct error *err);
