/* current_names.h: the names under which the server now has a table of the log, and its columns. */
#pragma once

#include "source/dm8/logminer/reassembly.h"
#include "source/dm8/session.h"

/* The DDL that is logged beyond the reader's position, as far as it has been mined. */
struct dm8_later_ddl {
    /* Set by the user, who zeroes the rest. */
    struct dm8_session *server;
    const struct dm8_position *at;   /* just after the commit in hand */
    const struct dm8_commit *commit; /* in hand */
    const struct dm8_change *change; /* likewise */

    struct buf statements;
    struct dm8_position mined;
};

void dm8_later_ddl_free(struct dm8_later_ddl *later);

/* What the catalog shows of a table. It is zeroed if there is none. */
struct dm8_catalog_entry {
    uint64_t id;
    uint32_t version; /* rises with each ALTER TABLE */
    int64_t created;  /* see moment.h */
    struct buf names;
};

/* Replaces the contents of l, whose names the caller frees. */
MUST_CHECK bool dm8_catalog_entry_read(struct dm8_catalog_entry *l, struct dm8_session *s,
                                       const struct dm8_table *t, struct error *err);
/* Whether it has t's name, and begins with those of t's columns that have one. */
bool dm8_catalog_entry_has_names(const struct dm8_catalog_entry *l, const struct dm8_table *t);

/* At first, table is a copy of the logged one and the rest is zeroed. */
struct dm8_current_names {
    /* The columns are the logged table's, in its order. One that has been dropped has an empty
     * name. NULL if the table has been dropped. */
    struct dm8_table *table;
    struct dm8_catalog_entry listing; /* while the catalog shows this, those names hold */
    bool unread;                      /* some of the DDL that was followed is not understood */
};

/* Whether the names of p->table, which is not NULL, are those that the columns of the change in
 * hand have now. Stops if nothing can tell. */
MUST_CHECK bool dm8_current_names_valid(struct dm8_current_names *p,
                                        const struct dm8_later_ddl *later, bool *holds,
                                        struct error *err);
/* Replaces p, by following the DDL since the change in hand. */
MUST_CHECK bool dm8_current_names_follow(struct dm8_current_names *p,
                                         const struct dm8_table *logged,
                                         struct dm8_later_ddl *later, struct error *err);
void dm8_current_names_free(struct dm8_current_names *p);
