/* missing.h: applies source/missing_rows.h to one DM8 transaction, before any of it is delivered.
 */
#pragma once

#include "source/dm8/ddl/cascade.h"
#include "source/dm8/ddl/schema.h"
#include "source/dm8/logminer/reassembly.h"
#include "source/dm8/session.h"
#include "source/missing_rows.h"
#include "source/source.h"

struct dm8_missing {
    /* Set by the user, who zeroes the rest. */
    const struct source_context *context;
    const struct dm8_schema *tables;
    struct dm8_session *server; /* may be NULL */

    struct missing_rows rows; /* the user may add to it */
    struct map moved;         /* the ids of tables whose rows move between partitions */
    struct map empty; /* the ids of unwanted tables that have had no row since they were emptied */
    struct dm8_cascades cascades;
};

/* Before each transaction. */
void dm8_missing_clear(struct dm8_missing *m);
void dm8_missing_free(struct dm8_missing *m);
/* For each change of a transaction that has DDL. */
MUST_CHECK bool dm8_missing_add(struct dm8_missing *m, const struct dm8_commit *commit,
                                const struct dm8_change *change, struct error *err);
/* Fails if the instance has to stop before the transaction. */
MUST_CHECK bool dm8_missing_validate(struct dm8_missing *m, const struct dm8_commit *commit,
                                     struct error *err);

/* For each change but DDL, as it is delivered. Returns false if it is not to be, since it only
 * takes a row from one partition to another. */
bool dm8_missing_admit(struct dm8_missing *m, const struct dm8_change *change);
