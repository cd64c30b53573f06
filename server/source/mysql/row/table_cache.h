/* table_cache.h: the tables that TABLE_MAP events have named, each with the filter's result and its
 * row codec.
 *
 * A server logs a TABLE_MAP again for each statement, and may give the table another id each time.
 * So the cache's key is the rest of the event, and ids are valid only until the statement ends. */
#pragma once

#include "base/map.h"
#include "source/mysql/row/row_codec.h"

#define BINLOG_NO_TABLE_ID UINT64_MAX

struct mysql_cached_table {
    struct table_name name;
    struct span description;       /* the event from its column count on */
    bool included;                 /* by the filter */
    struct mysql_row_codec *codec; /* NULL before the first rows, or if rows are skipped */
    uint64_t history_version;      /* of the schema history when codec was built */
    uint64_t checked_id;           /* the table id at the last call of the check_table hook */
    bool refused;                  /* that call failed */

    bool warned; /* a warning has said that missing values cannot be read back */
    bool used;   /* since the last eviction */
    size_t memory;
    uint8_t event[];
};

/* A zeroed cache is empty. */
struct mysql_table_cache {
    struct map tables;
    size_t memory;
    struct buf bindings; /* the table ids of the current statement */
};

/* Binds the id in body, a TABLE_MAP event, to its table, which is added if it is new. */
MUST_CHECK bool mysql_table_cache_add(struct mysql_table_cache *cache, const struct filter *filter,
                                      struct span body, struct error *err);
/* Returns NULL if the statement has not mapped that id. */
struct mysql_cached_table *mysql_table_cache_find(const struct mysql_table_cache *cache,
                                                  uint64_t id);
/* Takes ownership of codec, which may be NULL, and frees the previous t->codec. */
void mysql_table_cache_set_codec(struct mysql_table_cache *cache, struct mysql_cached_table *t,
                                 struct mysql_row_codec *codec);
/* Makes the decoder call its check_table hook again at each table's next rows. */
void mysql_table_cache_reset_checks(struct mysql_table_cache *cache);
/* Clears the ids, and evicts tables if they use too much memory. */
void mysql_table_cache_end_statement(struct mysql_table_cache *cache);
void mysql_table_cache_free(struct mysql_table_cache *cache);
