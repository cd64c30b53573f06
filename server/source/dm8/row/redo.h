/* redo.h: turns the SQL_REDO of an INSERT, UPDATE or DELETE into row images. */
#pragma once

#include "base/error.h"
#include "protocol/entry.h"
#include "source/dm8/ddl/table.h"

/* Why the after image lacks a column's value. */
enum dm8_unlogged_reason {
    DM8_UNLOGGED_NONE,
    DM8_UNLOGGED_SET,  /* the statement set it, or may have, to a value that the redo lacks */
    DM8_UNLOGGED_KEPT, /* an UPDATE did not set it, and WHERE does not give it */
};

/* The result of a parse. Zero it before its first use. Each parse replaces the results, which
 * may point into the parsed text. */
struct dm8_redo {
    enum entry_event event;
    struct entry_value *before, *after; /* one value for each column, or NULL */
    uint8_t *unlogged;                  /* an enum dm8_unlogged_reason for each column */
    bool any_unlogged;
    bool any_promoted; /* some value is VALUE_PROMOTED */

    /* Private: the storage behind before and after. */
    struct entry_value *values;
    size_t capacity;
    struct buf scratch;
};

enum dm8_redo_result {
    DM8_REDO_GOOD,
    DM8_REDO_UNREADABLE, /* not in the grammar, or not UTF-8 */
    DM8_REDO_MISMATCH,   /* the row's columns are not the table's */
    DM8_REDO_INCOMPLETE, /* the old row lacks a column that a full one has */
};

/* For any result but DM8_REDO_GOOD, err has the cause, which never quotes a value. */
enum dm8_redo_result dm8_redo_parse(struct dm8_redo *r, struct span text,
                                    const struct dm8_table *table, struct error *err);
/* Parses the text of a LOB record into an UPDATE. Returns whether the text identifies a row, as
 * an UPDATE or as a locator's SELECT ... FOR UPDATE. The LOBs that it names are set in
 * r->unlogged, and so is every column whose value it does not give. */
bool dm8_redo_parse_write(struct dm8_redo *r, struct span text, const struct dm8_table *table);
void dm8_redo_free(struct dm8_redo *r);

/* Returns a new table without columns that has the name in text, or NULL if text names none. The
 * name "OBJ# n" gives it the id n. */
struct dm8_table *dm8_redo_table(struct span text);
