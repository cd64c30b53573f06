/* current_names.h: the names that a table and its columns have on the server now.
 *
 * To read a value that the redo lacks, a SELECT must use those names, although DDL may have
 * changed them since the change that is being delivered. */
#pragma once

#include "source/dm8/logminer/reassembly.h"
#include "source/dm8/session.h"

/* The DDL that is logged beyond the reader's position, as far as it has been mined. */
struct dm8_later_ddl {
    /* The caller sets these, and zeroes the rest. */
    struct dm8_session *session;
    const struct dm8_position *at;   /* just after `commit` */
    const struct dm8_commit *commit; /* the commit that is being delivered */
    const struct dm8_change *change; /* the change that is being delivered */

    struct buf statements;
    struct dm8_position mined;
};

void dm8_later_ddl_free(struct dm8_later_ddl *later);

/* What the catalog shows of a table. It is zeroed if there is none. */
struct dm8_catalog_entry {
    uint64_t id;
    uint32_t version; /* rises with each ALTER TABLE */
    int64_t created;  /* as dm8_datetime_parse() gives it */
    struct buf names;
};

/* Replaces entry with what the catalog shows of t. The caller frees entry->names. */
MUST_CHECK bool dm8_catalog_entry_read(struct dm8_catalog_entry *entry, struct dm8_session *s,
                                       const struct dm8_table *t, struct error *err);
/* Whether entry has t's name, and its columns begin with those of t that have not been dropped. */
bool dm8_catalog_entry_has_names(const struct dm8_catalog_entry *entry, const struct dm8_table *t);

/* Initialize `table` with a copy of the table as the redo has it, and zero the rest. */
struct dm8_current_names {
    /* The columns are the logged table's, in its order. One that has been dropped has an empty
     * name. NULL if the table has been dropped. */
    struct dm8_table *table;
    struct dm8_catalog_entry entry; /* the names are valid while the catalog shows this */
    bool unparsed;                  /* some of the DDL that was followed is not understood */
};

/* Sets *valid to whether current->table, which is not NULL, has the present names of the columns
 * of later->change. Fails with a fatal error if an unparsed statement makes that impossible to
 * know. */
MUST_CHECK bool dm8_current_names_valid(struct dm8_current_names *current,
                                        const struct dm8_later_ddl *later, bool *valid,
                                        struct error *err);
/* Brings current up to date, by applying the DDL since later->change to the table `logged`. */
MUST_CHECK bool dm8_current_names_follow(struct dm8_current_names *current,
                                         const struct dm8_table *logged,
                                         struct dm8_later_ddl *later, struct error *err);
void dm8_current_names_free(struct dm8_current_names *current);
