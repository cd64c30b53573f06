/* decoder.h: turns TABLE_MAP and rows events into rows for the sink. Reader thread only.
 *
 * It applies the table, field and filter.rows/dml switches before it decodes anything, and checks
 * each wanted table's map against the schema history. Errors name the table; the caller adds the
 * position. */
#pragma once

#include "db/mysql_server_info.h"
#include "snapshot/read_back.h"
#include "source/mysql/binlog/event.h"
#include "source/mysql/row/table_cache.h"
#include "source/source.h"

struct mysql_decoder;
/* Both arguments must outlive the decoder, and neither the filter nor the server may change
 * meanwhile. Fails on a setting that it cannot honour. */
struct mysql_decoder *mysql_decoder_new(const struct source_context *context,
                                        const struct mysql_server_info *server, struct error *err);
void mysql_decoder_free(struct mysql_decoder *d);

/* What the decoder needs from the server itself. Without hooks it goes by the log alone. */
struct mysql_decoder_hooks {
    /* Called before a wanted table's rows, if their id or the history has changed since its last.
     * It may correct the history. */
    bool (*check_table)(void *arg, const struct mysql_cached_table *t, uint64_t id,
                        const struct entry_origin *row, struct error *err);
    /* Called for an event whose rows lack readable columns.  It leaves *r NULL if they cannot be
     * read back: then columns has missing ones only if that is for want of a key. */
    bool (*begin_read_back)(void *arg, const struct mysql_cached_table *t, struct read_back **r,
                            struct read_back_columns *columns, struct error *err);
    void *arg;
};

void mysql_decoder_set_hooks(struct mysql_decoder *d, const struct mysql_decoder_hooks *hooks);
/* For the log of a server that has restarted, and gives the same ids again. */
void mysql_decoder_forget_ids(struct mysql_decoder *d);

/* A body is an event without its 19-byte header and its checksum. */
MUST_CHECK bool mysql_decoder_table_map(struct mysql_decoder *d, struct span body,
                                        struct error *err);
/* Takes any rows event: v1, v2, partial JSON, or one of MariaDB's compressed ones. Sends one entry,
 * several if it grows large, or none if it is filtered out. If the sink refuses, err is left alone.
 */
MUST_CHECK bool mysql_decoder_rows(struct mysql_decoder *d, const struct binlog_event *event,
                                   const struct entry_origin *origin, struct error *err);
/* If alloc_guard has abandoned a call of mysql_decoder_rows, adds its table to err and returns
 * true. */
bool mysql_decoder_name_abandoned(const struct mysql_decoder *d, struct error *err);
