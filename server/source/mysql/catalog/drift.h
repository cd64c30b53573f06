/* drift.h: finds DDL that was not logged, by comparing the schema history with the source's catalog
 * whenever a table has a new id in the log. Reader thread only. */
#pragma once

#include "source/mysql/catalog/lookahead.h"
#include "source/mysql/row/table_cache.h"
#include "source/mysql/row/table_diff.h"

struct mysql_drift_setup {
    const struct source_context *context;
    const struct mysql_conn_params *conn_params;
    const struct mysql_server_info *server;
    /* These follow the reader: where the transaction in hand starts, and where it ends. */
    const struct binlog_pos *start, *end;
};

struct mysql_drift;
/* What setup points to must outlive it. Make one for each run, before any order is obeyed. */
struct mysql_drift *mysql_drift_new(const struct mysql_drift_setup *setup);
void mysql_drift_free(struct mysql_drift *d);

/* As mysql_table_ids_enter_file. Call it before the rows of any file. */
bool mysql_drift_enter_file(struct mysql_drift *d, const char *file, uint32_t created,
                            bool rotated);
/* Call it now and then, between transactions. */
void mysql_drift_trim(struct mysql_drift *d);

/* Before rows of t with that id are decoded. Corrects the history where the log proves the catalog
 * right for them, and fails with table-mismatch where neither is known to be. */
MUST_CHECK bool mysql_drift_check_table(struct mysql_drift *d, const struct mysql_cached_table *t,
                                        uint64_t id, const struct entry_origin *row,
                                        struct error *err);

/* For a table that is not known: whether mysql_drift_check_table would take catalog, the catalog's
 * structure of it, for a row whose TABLE_MAP has that description. */
MUST_CHECK bool mysql_drift_would_take(struct mysql_drift *d, struct table_name name,
                                       const struct mysql_table *catalog, struct span description,
                                       const struct entry_origin *row, bool *taken,
                                       struct error *err);

/* The history's table, and what the catalog says of it. */
struct mysql_drift_comparison {
    struct mysql_table *known;          /* the history's, or NULL */
    struct mysql_projection expected;   /* what the logged DDL ahead makes of that */
    struct mysql_table *catalog;        /* under expected's name; NULL if it is not to be had */
    struct mysql_table_diff difference; /* none unless both expected.table and catalog are known */
    bool differs_later;                 /* in the type of a column that the DDL ahead defines */
};

/* For the reader's present place. c is to be cleared after a failure too. */
MUST_CHECK bool mysql_drift_compare(struct mysql_drift *d, struct table_name name,
                                    struct mysql_drift_comparison *c, struct error *err);
void mysql_drift_comparison_clear(struct mysql_drift_comparison *c);
/* Whether the difference may be no DDL, but columns that the account has been allowed to see. */
bool mysql_drift_has_new_grants(const struct mysql_drift *d, struct table_name name,
                                const struct mysql_drift_comparison *c);
/* Sets *table to the catalog's table of that name, which the caller frees, or to NULL. */
MUST_CHECK bool mysql_drift_describe(struct mysql_drift *d, struct table_name name,
                                     struct mysql_table **table, struct error *err);
/* A connection for other questions to the catalog, which stays d's. */
struct mysql_session *mysql_drift_session(struct mysql_drift *d, struct error *err);
/* To be called once those questions have been asked: see mysql_session_idle. */
void mysql_drift_idle(struct mysql_drift *d);
/* Whether an order that the reader has yet to pass is about the table. */
bool mysql_drift_has_override(const struct mysql_drift *d, struct table_name name);
/* Takes the table through the logged DDL that lies ahead, up to `to` or, if that is NULL, the log's
 * end. Replaces what p held. */
MUST_CHECK bool mysql_drift_project(struct mysql_drift *d, struct table_name name,
                                    const struct binlog_pos *to, struct mysql_projection *p,
                                    struct error *err);
