/* partition_key.h: stops the instance before DDL that changes what canal.mq.partitionHash hashes
 * for a table, such as a new primary key. Reader thread only.
 *
 * The rows that were published would stay on their partitions, and their later changes would go to
 * others. The source logs no rows with which to move them, so this counts as missing rows
 * (missing_rows.h). */
#pragma once

#include "schema/table.h"
#include "source/source.h"

/* A table before and after a statement. Its columns are paired by name and not by id, since a
 * RENAME TABLE may put another table in its place. */
struct partition_key_change {
    struct table_name name; /* as the entries of its rows have it */
    const struct table *before, *after;
    /* For each column of after: its name before, or NULL if the DDL adds it. */
    const char **former_names;
};

/* Whether DDL has to be compared: the output partitions rows by their columns, or that of a
 * destination which replays the change log may. */
bool partition_key_in_use(const struct source_context *context);

/* Adds the table to m if its rows change partitions. */
MUST_CHECK bool partition_key_compare(const struct source_context *context,
                                      const struct partition_key_change *change,
                                      struct missing_rows *m, struct error *err);
/* The same for the body of a NOTE_KEY_CHANGE, for which partition_key_is_note must be true. In the
 * terms of note.h that body is:
 *
 *     name | size (4) | column before... | column after...
 *     column:  key (1) | its name (text) | the former name (text?), if its values keep their text
 *
 * Hidden columns are left out. */
MUST_CHECK bool partition_key_compare_note(const struct source_context *context, struct span body,
                                           struct missing_rows *m, struct error *err);
bool partition_key_is_note(struct span body);
/* As missing_rows_enforce, with the remedy for partitions. m may be empty. */
MUST_CHECK bool partition_key_enforce(const struct source_context *context, struct missing_rows *m,
                                      struct span id, const char *position, struct error *err);
