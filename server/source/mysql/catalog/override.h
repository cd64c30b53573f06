/* override.h: an operator's overrides of table definitions (`canalctl schema`), which are stored in
 * the schema history until the reader reaches their position. override_request.h makes them. */
#pragma once

#include "schema/history.h"
#include "source/mysql/binlog/files.h"
#include "source/source.h"

/* The action of an override that canald makes itself: after a seek backwards, it restores a
 * definition that had been read from the catalog. */
#define MYSQL_OVERRIDE_REPEAT "repeat"

struct mysql_override {
    uint64_t serial;       /* a later override has a higher one */
    char *action;          /* "reread", "define", "skip" or MYSQL_OVERRIDE_REPEAT */
    char *identity;        /* of the server in whose binlog pos lies */
    struct binlog_pos pos; /* the override applies from here on */
    struct binlog_pos end; /* the binlog's end at the request; has no file if unknown */
    char *schema, *table;
    bool table_absent;     /* the history had no such table at pos */
    struct buf definition; /* the table's record from pos on */
};

/* Returns the stored overrides, in the order in which they fall due. */
struct mysql_override *mysql_override_list_load(struct history *h, size_t *count);
void mysql_override_list_free(struct mysql_override *overrides, size_t count);

/* Appends the override's record to changes (base/write_batch.h). */
void mysql_override_add_record(struct buf *changes, const struct mysql_override *override);
/* Replaces the table's definition in h with the override's. */
void mysql_override_put_definition(struct history *h, const struct mysql_server_info *server,
                                   const struct mysql_override *override);

/* Records that the table's definition has been read from the catalog for the transaction at pos.
 * Such records are of use in the undo log only, so mysql_override_drop_rereads may drop them at any
 * later commit. */
void mysql_override_record_reread(struct history *h, const struct mysql_server_info *server,
                                  struct table_name name, const struct binlog_pos *pos);
void mysql_override_drop_rereads(struct history *h);
/* If key and value are a record of mysql_override_record_reread, of the server `identity` and from
 * `from` on, adds a MYSQL_OVERRIDE_REPEAT to overrides. */
void mysql_override_repeat_reread(struct history *overrides, struct span key, struct span value,
                                  const char *identity, const struct binlog_pos *from);

/* The stored overrides that wait for the reader. Make one for each run, once the history is filled.
 * Both arguments must outlive it. Overrides made on another server are dropped from the history. */
struct mysql_overrides *mysql_overrides_new(const struct source_context *context,
                                            const struct mysql_server_info *server);
void mysql_overrides_free(struct mysql_overrides *o);
/* Applies the overrides whose position is `at` or earlier, and drops those before `at`. Call it
 * before the first event, after each transaction, and after DDL inside one, with the position of
 * the next event. It costs next to nothing when no override is due. */
void mysql_overrides_apply_due(struct mysql_overrides *o, const struct binlog_pos *at);
/* source_ops.apply_overrides */
void mysql_overrides_apply_at(const struct source_context *context, const char *position);
