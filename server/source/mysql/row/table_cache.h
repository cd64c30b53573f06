/* table_cache.h: the tables that TABLE_MAP events have named, each with its verdict and its plan.
 *
 * A server maps a table again for each statement, and may give it another id each time. So tables
 * are kept by the rest of their event, and ids hold only until the statement ends. */
#pragma once

#include "base/map.h"
#include "source/mysql/row/row_codec.h"

#define BINLOG_NO_TABLE_ID UINT64_MAX

struct mysql_cached_table {
    struct table_name name;
    struct span description;      /* the event from its column count on */
    bool wanted;                  /* by the filter */
    struct mysql_row_codec *plan; /* NULL until rows come */
    uint64_t history_version;
    uint64_t checked_id; /* with which the decoder last had it checked */
    bool refused;        /* by that check */

    bool warned; /* that its generated columns cannot be read back */
    bool used;   /* since the last eviction */
    size_t memory;
    uint8_t event[];
};

/* A zeroed one is empty. */
struct mysql_table_cache {
    struct map tables;
    size_t memory;
    struct buf bindings; /* the ids of the statement in hand */
};

MUST_CHECK bool mysql_table_cache_add(struct mysql_table_cache *m, const struct filter *filter,
                                      struct span body, struct error *err);
/* Returns NULL if the statement has not mapped that id. */
struct mysql_cached_table *mysql_table_cache_find(const struct mysql_table_cache *m, uint64_t id);
/* Takes over plan, which may be NULL, and frees the former one. */
void mysql_table_cache_set_plan(struct mysql_table_cache *m, struct mysql_cached_table *t,
                                struct mysql_row_codec *plan);
/* Has every table checked again at its next rows. */
void mysql_table_cache_forget_checks(struct mysql_table_cache *m);
/* Forgets the ids, and tables too if they take too much memory. */
void mysql_table_cache_end_statement(struct mysql_table_cache *m);
void mysql_table_cache_free(struct mysql_table_cache *m);
