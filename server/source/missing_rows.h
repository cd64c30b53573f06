/* missing_rows.h: changes to included tables for which the source has logged no rows, such as a
 * foreign key's cascade. Reader thread only.
 *
 * Before it delivers any part of a transaction, a source adds the tables that such changes touch,
 * and calls missing_rows_enforce. The instance stops there, unless canald.missing.rows.ignore names
 * all those tables or an operator has requested a skip with canalctl resume. That request is a
 * record of the history under "skip/". It is stored at once, and dropped when the cursor passes the
 * transaction. */
#pragma once

#include "base/error.h"
#include "base/map.h"
#include "schema/filter.h"

struct source_context;

/* A zeroed struct is empty. */
struct missing_rows {
    struct map tables; /* that stop the instance; a key is SCHEMA, a zero byte and TABLE */
    bool unnamed;      /* tables that cannot be named stop it too */
    char cause[512];   /* for the first table that stops it, or empty */
    char ignored[512]; /* for the first table in canald.missing.rows.ignore, or empty */
    struct buf id;     /* of the transaction, once it has stopped the instance */
};

void missing_rows_clear(struct missing_rows *m);

/* Notes that rows of the table changed, unless the filter excludes it. format gives the cause, as a
 * clause that names the table. Fails only if the filter does. */
PRINTF_LIKE(5)
MUST_CHECK bool missing_rows_add(struct missing_rows *m, const struct filter *filter,
                                 struct table_name name, struct error *err, const char *format,
                                 ...);
/* The same for a change to tables that cannot be named. It is ignored if canald.missing.rows.ignore
 * matches `through`, the name by which the change reached those tables. */
PRINTF_LIKE(5)
MUST_CHECK bool missing_rows_add_unnamed(struct missing_rows *m, const struct filter *filter,
                                         struct table_name through, struct error *err,
                                         const char *format, ...);

static inline bool missing_rows_any(const struct missing_rows *m)
{
    return m->cause[0] || m->ignored[0];
}

/* Returns true if the transaction may be delivered without the rows, which is logged and counted.
 * Otherwise it moves m to context->missing_rows, and fails with the code rows-missing. id
 * distinguishes the transaction from every other, and position locates it in messages. Leaves m
 * empty. */
MUST_CHECK bool missing_rows_enforce(struct missing_rows *m, const struct source_context *context,
                                     struct span id, const char *position, struct error *err);

/* The rest is for the instance's reader, which calls missing_rows_clear before each run. */

/* Whether the last run stopped at the change that m describes. */
static inline bool missing_rows_stopped(const struct missing_rows *m)
{
    return m->id.size > 0;
}

/* Appends to changes (base/write_batch.h) the request to skip that change. */
void missing_rows_request_skip(const struct missing_rows *m, struct buf *changes);
