/* table_diff.h: how two definitions of a table differ, and which of them a row was written under.
 *
 * The definitions are the schema history's and the catalog's, and differ after DDL that was not
 * logged. A TABLE_MAP distinguishes them only by what it shows: always the storage and nullability
 * of each column, and more as binlog_row_metadata says. */
#pragma once

#include "source/mysql/ddl/table.h"

/* From the least severe to the most. */
enum mysql_table_diff_kind {
    MYSQL_DIFFERS_IN_TYPE_TEXT = 1 << 0, /* same values: a display width, labels appended */
    MYSQL_DIFFERS_IN_STORAGE = 1 << 1,   /* a column's type, size or nullability */
    MYSQL_DIFFERS_BY_REMOVAL = 1 << 2,   /* columns are gone, and none is new */
    MYSQL_DIFFERS_IN_SIGN = 1 << 3,
    MYSQL_DIFFERS_IN_CHARSET = 1 << 4,
    MYSQL_DIFFERS_BY_ADDITION = 1 << 5, /* columns are new, and none is gone */
    MYSQL_DIFFERS_IN_NAMES = 1 << 6,    /* columns are renamed, replaced or reordered */
    MYSQL_DIFFERS_IN_LABELS = 1 << 7,
    MYSQL_DIFFERS_IN_KEY = 1 << 8,
    MYSQL_DIFFERS_IN_FORMAT = 1 << 9, /* ZEROFILL, UUID or BINARY(16): not in the binlog */

    /* What a TABLE_MAP shows, by binlog_row_metadata. */
    MYSQL_SHOWN_BY_NO_LOG =
        MYSQL_DIFFERS_IN_TYPE_TEXT | MYSQL_DIFFERS_IN_STORAGE | MYSQL_DIFFERS_BY_REMOVAL,
    MYSQL_SHOWN_BY_MINIMAL =
        MYSQL_SHOWN_BY_NO_LOG | MYSQL_DIFFERS_IN_SIGN | MYSQL_DIFFERS_IN_CHARSET,
    MYSQL_SHOWN_BY_FULL = MYSQL_DIFFERS_IN_FORMAT - 1,
};

struct mysql_table_diff {
    unsigned kinds;
    unsigned same_storage; /* the kinds that are not merely part of a column's change of storage */
    char text[400]; /* the most severe difference, as a clause that ends with the catalog's side */
};

/* Compares the visible columns of two known tables, and fills d. redefined is NULL, or has a flag
 * for each column of expected: the types of flagged columns are not compared. */
void mysql_table_diff_find(const struct mysql_table *expected, const bool *redefined,
                           const struct mysql_table *catalog, struct mysql_table_diff *d);
bool mysql_table_diff_same_type(const struct column *a, const struct column *b);

/* Whether a TABLE_MAP, from its column count on, agrees with t in all that it shows. */
bool mysql_table_diff_fits(const struct mysql_table *t, struct span description,
                           const struct mysql_server_info *server);
/* Returns the MYSQL_SHOWN_BY_* constant for a TABLE_MAP, from its column count on. */
unsigned mysql_table_diff_shown(struct span description, const struct mysql_server_info *server);

/* For a row that fits only the history's definition: whether the row is known to be older than the
 * change d. shown is from mysql_table_diff_shown(). */
static inline bool mysql_table_diff_follows_row(const struct mysql_table_diff *d, unsigned shown)
{
    return !(d->same_storage & ~(shown | MYSQL_DIFFERS_BY_ADDITION));
}

/* For a row that fits only the catalog's definition: whether its TABLE_MAP shows all of d, so that
 * no third definition can have been in force between the two. */
static inline bool mysql_table_diff_is_confirmed(const struct mysql_table_diff *d, unsigned shown)
{
    return !(d->kinds & ~shown);
}
