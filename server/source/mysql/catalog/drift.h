/* drift.h: finds DDL that was not logged, by comparing the schema history with the source's catalog
 * whenever a table has a new id in the log. Reader thread only. */
#pragma once

#include "source/mysql/catalog/lookahead.h"
#include "source/mysql/row/table_diff.h"
#include "source/mysql/row/table_cache.h"

struct drift_setup {
    const struct source_context *context;
    const struct route *route;
    const struct server *server;
    /* These follow the reader: where the transaction in hand starts, and where it ends. */
    const struct log_place *start, *end;
};

struct drift;
/* What setup points to must outlive it. Make one for each run, before any order is obeyed. */
struct drift *drift_new(const struct drift_setup *setup);
void drift_free(struct drift *d);

/* As table_ids_enter_file. Call it before the rows of any file. */
bool drift_enter_file(struct drift *d, const char *file, uint32_t born, bool rotated);
/* Call it now and then, between transactions. */
void drift_trim(struct drift *d);

/* Before rows of t with that id are decoded. Corrects the history where the log proves the catalog
 * right for them, and fails with table-mismatch where neither is known to be. */
MUST_CHECK bool drift_check_table(struct drift *d, const struct mapped_table *t, uint64_t id,
                                  const struct entry_origin *row, struct error *err);

/* For a table that is not known: whether drift_check_table would take catalog, the catalog's
 * structure of it, for a row whose TABLE_MAP has that description. */
MUST_CHECK bool drift_would_take(struct drift *d, struct table_name name,
                                 const struct table *catalog, struct span description,
                                 const struct entry_origin *row, bool *taken, struct error *err);

/* The history's table, and what the catalog says of it. */
struct comparison {
    struct table *known;          /* the history's, or NULL */
    struct projection expected;   /* what the logged DDL ahead makes of that */
    struct table *catalog;        /* under expected's name; NULL if it is not to be had */
    struct difference difference; /* none unless both expected.table and catalog are known */
    bool differs_later;           /* in the type of a column that the DDL ahead defines */
};

/* For the reader's present place. c is to be cleared after a failure too. */
MUST_CHECK bool drift_compare(struct drift *d, struct table_name name, struct comparison *c,
                              struct error *err);
void comparison_clear(struct comparison *c);
/* Whether the difference may be no DDL, but columns that the account has been allowed to see. */
bool drift_has_new_grants(const struct drift *d, struct table_name name,
                          const struct comparison *c);
/* Sets *table to the catalog's table of that name, which the caller frees, or to NULL. */
MUST_CHECK bool drift_describe(struct drift *d, struct table_name name, struct table **table,
                               struct error *err);
/* A connection for other questions to the catalog, which stays d's. */
struct session *drift_session(struct drift *d, struct error *err);
/* To be called once those questions have been asked: see session_idle. */
void drift_idle(struct drift *d);
/* Whether an order that the reader has yet to pass is about the table. */
bool drift_has_order(const struct drift *d, struct table_name name);
/* Takes the table through the logged DDL that lies ahead, up to `to` or, if that is NULL, the log's
 * end. Replaces what p held. */
MUST_CHECK bool drift_project(struct drift *d, struct table_name name, const struct log_place *to,
                              struct projection *p, struct error *err);
