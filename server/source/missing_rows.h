/* missing_rows.h: changes to wanted tables for which the source's log has no rows, such as a
 * foreign key's cascade. Reader thread only.
 *
 * Before it delivers any part of a transaction, a source adds the tables that such changes touch
 * and calls missing_rows_enforce. The instance stops there, unless canald.missing.rows.ignore names
 * them all or an operator has ordered the transaction to pass. That order is a record of the
 * history under "skip/". It is stored at once, and goes when the cursor passes the transaction. */
#pragma once

#include "base/error.h"
#include "base/input.h"
#include "base/map.h"
#include "schema/filter.h"

struct source_context;

/* A zeroed one is empty. */
struct missing_rows {
    struct map tables; /* that stop the instance; a key is SCHEMA, a zero byte and TABLE */
    bool unnamed;      /* so do others, which cannot be named */
    char cause[512];   /* of the first of them */
    char ignored[512]; /* the cause for the first table that the setting lets pass, or empty */
    struct buf id;     /* of the transaction, once it has stopped the instance */
};

void missing_rows_clear(struct missing_rows *m);

/* Notes that rows of the table changed. An unwanted table is left out. The format gives the cause,
 * as a clause that names the table. */
PRINTF_LIKE(5)
MUST_CHECK bool missing_rows_add(struct missing_rows *m, const struct filter *filter,
                                 struct table_name name, struct error *err, const char *format,
                                 ...);
/* The same for a change to tables that cannot be named. It passes if the setting matches `through`,
 * the name by which the change reached them. */
PRINTF_LIKE(5)
MUST_CHECK bool missing_rows_add_unnamed(struct missing_rows *m, const struct filter *filter,
                                         struct table_name through, struct error *err,
                                         const char *format, ...);

static inline bool missing_rows_any(const struct missing_rows *m)
{
    return m->cause[0] || m->ignored[0];
}

/* Returns true if the transaction may be delivered, which is logged and counted. Otherwise it moves
 * m to context->missing_rows, and fails with the code rows-missing. id tells the transaction from
 * every other, and place says where it is. Leaves m empty. */
MUST_CHECK bool missing_rows_enforce(struct missing_rows *m, const struct source_context *context,
                                     struct span id, const char *place, struct error *err);

/* The rest is for whoever runs the source. It calls missing_rows_clear before each run. */

/* Whether the last run stopped at the change that m describes. */
static inline bool missing_rows_stopped(const struct missing_rows *m)
{
    return m->id.size > 0;
}

/* Appends to changes (base/write_batch.h) the order that lets that change pass. */
void missing_rows_request_skip(const struct missing_rows *m, struct buf *changes);
