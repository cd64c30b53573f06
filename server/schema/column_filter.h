/* column_filter.h: which columns canal.instance.filter.field and filter.black.field hide, also
 * after renames.
 *
 * The settings are copied into records of the history (column_rules.h), which column_filter_ddl.h
 * updates for each DDL statement. So the answers are those of the history's position. Nothing but
 * the source hides a column. In each run, before it reads rows, a source does this:
 *
 *   1. It calls column_filter_configure. Until then a new history hides nothing.
 *   2. The settings have the names of today, and the run may start before a rename. So if step 1
 *      finds new names, if the position has jumped, or if column_filter_validate_all fails, the
 *      source reads the DDL in its log and passes each statement to the column_filter_ddl_*
 *      functions: first forward, from column_filter_cursor (or else the run's position) to the
 *      log's end, and then with column_filter_ddl.backward set, from the end to the run's position.
 *      A log without DDL has no such step.
 *   3. It calls column_filter_start, and column_filter_validate_all (column_filter_validate.h).
 *
 * It then passes each DDL statement that it reads to the same functions, and leaves out of its rows
 * each column for which column_filter_delivers is false. */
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

/* Updates the records to match the settings. Returns whether the settings list a new name. */
bool column_filter_configure(struct history *h, const struct filter_settings *settings);
/* Clears RULE_NEW in all records, and drops the notes of column_filter_add_cursor. */
void column_filter_start(struct history *h);

/* Whether any table has a field filter. */
bool column_filter_active(const struct history *h);
/* Whether the table has a field filter: by its own name, by a former one, or as a copy or shadow
 * table of another. */
bool column_filter_covers(struct history *h, struct table_name name);
/* Whether the table's rows are delivered with that column. */
bool column_filter_delivers(struct history *h, struct table_name name, const char *column);

/* Appends to changes (base/write_batch.h) a note that the records stand at that cursor, for when
 * the stored cursor jumps. Of several notes the oldest counts. */
void column_filter_add_cursor(struct buf *changes, const char *cursor);
/* Returns the cursor of the oldest note, which the caller frees, or NULL. */
char *column_filter_cursor(struct history *h);
