/* drift.h: finds schema drift, which is DDL that was not logged, by comparing the schema history
 * with the source's catalog whenever a table has a new id in the binlog. Reader thread only. */
#pragma once

#include "source/mysql/catalog/lookahead.h"
#include "source/mysql/row/table_cache.h"
#include "source/mysql/row/table_diff.h"

struct mysql_drift_setup {
    const struct source_context *context;
    const struct mysql_conn_params *conn_params;
    const struct mysql_server_info *server;
    /* The reader keeps these up to date: where its current transaction starts and ends. */
    const struct binlog_pos *start, *end;
};

struct mysql_drift;
/* Make one for each run, before any override is applied. What setup points to must outlive it. */
struct mysql_drift *mysql_drift_new(const struct mysql_drift_setup *setup);
void mysql_drift_free(struct mysql_drift *d);

/* Call it before the rows of each binlog file. The arguments and the result are those of
 * mysql_table_ids_enter_file: false means that the table ids seen so far are no longer valid. */
bool mysql_drift_enter_file(struct mysql_drift *d, const char *file, uint32_t created,
                            bool rotated);
/* Frees what is cached for positions that the reader has passed. Call it now and then, between
 * transactions. */
void mysql_drift_trim(struct mysql_drift *d);

/* Call it before rows of t with that table id are decoded. It corrects the history where the binlog
 * proves the catalog right for those rows, and fails with table-mismatch where neither the history
 * nor the catalog is known to be right. */
MUST_CHECK bool mysql_drift_check_table(struct mysql_drift *d, const struct mysql_cached_table *t,
                                        uint64_t id, const struct entry_origin *row,
                                        struct error *err);

/* For an unknown table: sets *usable to whether mysql_drift_check_table would use `catalog`, the
 * catalog's definition, for a row whose TABLE_MAP has that description. */
MUST_CHECK bool mysql_drift_can_use_catalog(struct mysql_drift *d, struct table_name name,
                                            const struct mysql_table *catalog,
                                            struct span description, const struct entry_origin *row,
                                            bool *usable, struct error *err);

/* A table in the history, compared with the catalog's. */
struct mysql_drift_comparison {
    struct mysql_table *known;          /* the history's table, or NULL */
    struct mysql_projection expected;   /* `known` after the logged DDL ahead */
    struct mysql_table *catalog;        /* under expected's name; NULL if it cannot be read */
    struct mysql_table_diff difference; /* none unless both expected.table and catalog are known */
    bool differs_later; /* they differ in the type of a column that the DDL ahead defines */
};

/* Compares one table, as of the reader's position. Clear c afterwards, also after a failure. */
MUST_CHECK bool mysql_drift_compare(struct mysql_drift *d, struct table_name name,
                                    struct mysql_drift_comparison *c, struct error *err);
void mysql_drift_comparison_clear(struct mysql_drift_comparison *c);
/* Whether c's difference may come not from DDL, but from new grants on single columns. */
bool mysql_drift_has_new_grants(const struct mysql_drift *d, struct table_name name,
                                const struct mysql_drift_comparison *c);
/* Sets *table to the catalog's table of that name, which the caller frees, or to NULL. */
MUST_CHECK bool mysql_drift_describe(struct mysql_drift *d, struct table_name name,
                                     struct mysql_table **table, struct error *err);
/* Returns d's connection, for other queries of the catalog, or NULL. The caller must not close
 * it. */
struct mysql_session *mysql_drift_session(struct mysql_drift *d, struct error *err);
/* Call it after any use of d's connection: see mysql_session_idle. */
void mysql_drift_idle(struct mysql_drift *d);
/* Whether the table has an override that the reader has yet to pass. */
bool mysql_drift_has_override(const struct mysql_drift *d, struct table_name name);
/* Sets *p to the table after the logged DDL between the reader and `to`, or the binlog's end if
 * `to` is NULL. What *p held before is freed. */
MUST_CHECK bool mysql_drift_project(struct mysql_drift *d, struct table_name name,
                                    const struct binlog_pos *to, struct mysql_projection *p,
                                    struct error *err);
