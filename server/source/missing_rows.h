/* missing_rows.h: changes to included tables for which the source has logged no rows, such as a
 * foreign key's cascade. Reader thread only.
 *
 * Before it delivers any part of a transaction, a source adds the tables that such changes touch,
 * and calls missing_rows_enforce. The instance stops there, unless canald.missing.rows.ignore names
 * all those tables or an operator has requested a skip with canalctl resume. That request is a
 * record of the history under "skip/". It is stored at once, and dropped when the cursor passes the
 * transaction.
 *
 * A destination that replays a change log decides for itself, so the changes also go into a note,
 * with all that the decision depends on. */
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
    /* For the note. Each is stored as follows, in the terms of note.h:
     *     event (1) | unnamed (1) | despite_switches (1) | name | unless_included (name?) |
     *     size (4) | schemas | cause (text) */
    struct buf changes;
};

void missing_rows_clear(struct missing_rows *m);

struct missing_change {
    /* With `unnamed`, the changed tables cannot be named, and this is the name by which the change
     * reached them. Only canald.missing.rows.ignore is then matched against it. */
    struct table_name name;
    bool unnamed;
    enum entry_event event; /* for filter.rows and filter.dml.*; EVENT_NONE for any */
    bool despite_switches;  /* not even filter.rows makes the change harmless */
    /* If set, the change counts only where the filter excludes this table. */
    struct table_name unless_included;
    /* A name list. Unless it is empty, the change counts only where the filter may include a table
     * of one of these schemas. */
    struct span schemas;
};

/* Notes the change, if it counts under context's filters. format gives the cause, as a clause that
 * names the table. Fails only if the filter does. */
PRINTF_LIKE(5)
MUST_CHECK bool missing_rows_add(struct missing_rows *m, const struct source_context *context,
                                 struct missing_change change, struct error *err,
                                 const char *format, ...);
/* For missing_change.unless_included: sets *may to whether context's filter excludes the table, or
 * that of a destination which replays its change log may. */
MUST_CHECK bool missing_rows_may_exclude(const struct source_context *context,
                                         struct table_name name, bool *may, struct error *err);
/* Adds the `changes` of another struct missing_rows to those of m, and nothing else. */
void missing_rows_copy_changes(struct missing_rows *m, struct span changes);
/* Takes the next of missing_rows.changes. Returns false at the end, or if it is malformed. */
MUST_CHECK bool missing_rows_next_change(struct input *changes, struct missing_change *change,
                                         const char **cause);

/* Whether a change counts for this reader. */
static inline bool missing_rows_any(const struct missing_rows *m)
{
    return m->cause[0] || m->ignored[0];
}

/* Whether missing_rows_enforce has nothing to do. */
static inline bool missing_rows_is_empty(const struct missing_rows *m)
{
    return m->changes.size == 0 && !missing_rows_any(m);
}

/* Returns true if no change counts, if context->shared is set, or if the transaction may be
 * delivered without the rows, which is logged and counted. Otherwise it moves m to
 * context->missing_rows, and fails with the code rows-missing. id distinguishes the transaction
 * from every other, and position locates it in messages. Leaves m empty. */
MUST_CHECK bool missing_rows_enforce(struct missing_rows *m, const struct source_context *context,
                                     struct span id, const char *position, struct error *err);

/* Notes in the change log that rows of an included table are left out for the error `why`, as
 * filter.table.error or a skip override allows, or because context->shared is set. event is
 * EVENT_NONE if it is not known, and unnamed says that name is made up. A shared reader warns once
 * for each table, and keeps in `warned` for which it has. */
void missing_rows_note_undecoded(const struct source_context *context, struct map *warned,
                                 struct table_name name, bool unnamed, enum entry_event event,
                                 const struct error *why);

/* The rest is for the instance's reader, which calls missing_rows_clear before each run. */

/* Whether the last run stopped at the change that m describes. */
static inline bool missing_rows_stopped(const struct missing_rows *m)
{
    return m->id.size > 0;
}

/* Appends to changes (base/write_batch.h) the request to skip that change. */
void missing_rows_request_skip(const struct missing_rows *m, struct buf *changes);
