/* partition_key.h: stops before DDL that changes what canal.mq.partitionHash hashes for a table,
 * such as a new primary key. Reader thread only.
 *
 * The rows that were published would stay on their partitions, and their later changes would go to
 * others. The log has no rows with which to move them, so this is a stop of missing_rows.h. */
#pragma once

#include "source/source.h"

struct partition_column {
    const char *name, *type;
    bool key;
    const char *former_name; /* after the DDL: its name before, or NULL if the DDL adds it */
};

/* A table's columns on both sides of a statement. */
struct partition_key_change {
    struct table_name name; /* as its rows spell it */
    struct partition_column *before, *after;
    size_t before_count, after_count;
};

bool partition_key_in_use(const struct source_context *context);

/* Adds the table to m if its rows change partitions. */
MUST_CHECK bool partition_key_compare(const struct source_context *context,
                                      const struct partition_key_change *change,
                                      struct missing_rows *m, struct error *err);
/* As missing_rows_enforce, with the remedy for partitions. m may be empty. */
MUST_CHECK bool partition_key_enforce(const struct source_context *context, struct missing_rows *m,
                                      struct span id, const char *place, struct error *err);
