/* column_filter.h: which columns filter.field and filter.black.field hide, by whatever names.
 *
 * The settings are copied into records of the history, and column_ddl.h carries those over DDL. So
 * the answers are those of the history's position. Before a source reads rows, it does this:
 *
 *   1. column_filter_configure.
 *   2. If that finds new names, if the position has jumped, or if column_filter_validate_all fails:
 * it reports the DDL from the records' position to the log's end, and back to its own position.
 *   3. column_filter_start, and column_filter_validate_all. */
#pragma once

#include "schema/filter.h"
#include "schema/history.h"

#define COLUMN_FILTER_PREFIX "names/"

struct column_filter_table {
    struct table_name name;
    const char *const *columns;
    size_t count; /* 0 if the columns are not known */
};

static inline bool column_filter_is_set(const struct filter_settings *s)
{
    return (s->field && *s->field) || (s->black_field && *s->black_field);
}

/* Brings the records into line with the settings. Returns whether those have a new name. */
bool column_filter_configure(struct history *h, const struct filter_settings *settings);
/* Ends the time in which names count as new, and forgets the cursors. */
void column_filter_start(struct history *h);

/* Whether any table has a field filter. */
bool column_filter_active(const struct history *h);
/* Whether this one has, by its own name, by a former one, or as a copy or shadow of another. */
bool column_filter_covers(struct history *h, struct table_name name);
bool column_filter_delivers(struct history *h, struct table_name name, const char *column);

/* Appends to changes (base/write_batch.h) a note that the records stand at that cursor, for when
 * the stored cursor jumps. Of several notes the oldest counts. */
void column_filter_add_cursor(struct buf *changes, const char *cursor);
/* Returns that cursor, which the caller frees, or NULL. */
char *column_filter_cursor(struct history *h);
