/* missing.h: finds the statements of a DM8 transaction that change rows without logging them, such
 * as EXCHANGE PARTITION, before any of the transaction is delivered. source/missing_rows.h decides
 * whether the instance then stops. */
#pragma once

#include "source/dm8/ddl/cascade.h"
#include "source/dm8/ddl/schema.h"
#include "source/dm8/logminer/reassembly.h"
#include "source/dm8/session.h"
#include "source/missing_rows.h"
#include "source/source.h"

struct dm8_missing {
    /* Set by the caller, who zeroes the rest. */
    const struct source_context *context;
    const struct dm8_schema *tables;
    struct dm8_session *session; /* may be NULL */

    struct missing_rows rows; /* the caller may add to it */
    struct map moved;         /* the ids of tables whose rows move between partitions */
    struct map empty; /* the ids of excluded tables that have had no row since they were emptied */
    struct dm8_cascades cascades;
};

/* Call before each transaction. */
void dm8_missing_clear(struct dm8_missing *m);
void dm8_missing_free(struct dm8_missing *m);
/* Call for each change of a transaction that has DDL. Adds to m->rows. */
MUST_CHECK bool dm8_missing_add(struct dm8_missing *m, const struct dm8_commit *commit,
                                const struct dm8_change *change, struct error *err);
/* Fails if the instance has to stop before the transaction. */
MUST_CHECK bool dm8_missing_enforce(struct dm8_missing *m, const struct dm8_commit *commit,
                                    struct error *err);

/* Call for each change except DDL, as it is emitted. Returns false if change must be dropped,
 * because it only moves a row from one partition to another. */
bool dm8_missing_admit(struct dm8_missing *m, const struct dm8_change *change);
