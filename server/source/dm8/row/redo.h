/* redo.h: turns the SQL_REDO of an INSERT, UPDATE or DELETE into row images. */
#pragma once

#include "base/error.h"
#include "protocol/entry.h"
#include "source/dm8/ddl/table.h"

/* Why the after image lacks a column's value. */
enum dm8_unlogged_reason {
    DM8_UNLOGGED_NONE,
    DM8_UNLOGGED_SET,  /* the statement gave it a value that the log lacks, or may have */
    DM8_UNLOGGED_KEPT, /* an UPDATE did not set it, and WHERE does not give it */
};

/* A zeroed one is ready. Each parse replaces its results, which may point into the text. */
struct dm8_redo {
    enum entry_event event;
    struct entry_value *before, *after; /* one value for each column, or NULL */
    uint8_t *unlogged;                  /* an enum dm8_unlogged_reason for each column */
    bool any_unlogged;
    bool any_promoted; /* some value is VALUE_PROMOTED */

    struct entry_value *values;
    size_t capacity;
    struct buf scratch;
};

enum dm8_redo_result {
    DM8_REDO_GOOD,
    DM8_REDO_UNREADABLE, /* not in the grammar, or not UTF-8 */
    DM8_REDO_MISMATCH,   /* its columns are not the table's */
    DM8_REDO_INCOMPLETE, /* the old row lacks a column that a full one has */
};

/* For any result but the first, err has the cause. It quotes no value. */
enum dm8_redo_result dm8_redo_parse(struct dm8_redo *r, struct span text,
                                    const struct dm8_table *table, struct error *err);
/* Gives an UPDATE for a LOB record, and returns whether its text names a row: as an UPDATE or as a
 * locator. The LOBs that it names are gaps, and so is every column that it does not give. */
bool dm8_redo_parse_write(struct dm8_redo *r, struct span text, const struct dm8_table *table);
void dm8_redo_free(struct dm8_redo *r);

/* A table with no columns, named as text names it, or NULL. "OBJ# n" gives it the id n. */
struct dm8_table *dm8_redo_table(struct span text);
