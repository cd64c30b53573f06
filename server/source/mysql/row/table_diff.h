/* table_diff.h: how two definitions of a table differ, and which of them a row was written under.
 *
 * The definitions are the schema history's and the catalog's, and differ after DDL that was not
 * logged. A TABLE_MAP tells them apart only by what it shows: always the storage and nullability of
 * each column, and more as binlog_row_metadata says. */
#pragma once

#include "source/mysql/ddl/table.h"

enum difference_kind {
    DIFFERS_IN_SPELLING = 1 << 0, /* no value changes: a display width, labels added at the end */
    DIFFERS_IN_STORAGE = 1 << 1,  /* a column's type, size or nullability */
    DIFFERS_BY_REMOVAL = 1 << 2,  /* columns are gone, and none is new */
    DIFFERS_IN_SIGN = 1 << 3,
    DIFFERS_IN_CHARSET = 1 << 4,
    DIFFERS_BY_ADDITION = 1 << 5, /* columns are new, and none is gone */
    DIFFERS_IN_NAMES = 1 << 6,    /* columns are renamed, replaced or reordered */
    DIFFERS_IN_LABELS = 1 << 7,
    DIFFERS_IN_KEY = 1 << 8,
    DIFFERS_IN_FORMAT = 1 << 9, /* ZEROFILL, or UUID against BINARY(16): no log shows it */

    /* What a TABLE_MAP shows, by binlog_row_metadata. */
    SHOWN_BY_NO_LOG = DIFFERS_IN_SPELLING | DIFFERS_IN_STORAGE | DIFFERS_BY_REMOVAL,
    SHOWN_BY_MINIMAL = SHOWN_BY_NO_LOG | DIFFERS_IN_SIGN | DIFFERS_IN_CHARSET,
    SHOWN_BY_FULL = DIFFERS_IN_FORMAT - 1,
};

struct difference {
    unsigned kinds;
    unsigned same_storage; /* the kinds that are not merely part of a column's change of storage */
    char text[400]; /* the gravest difference, as a clause that ends with the catalog's side */
};

/* Compares the delivered columns of two known tables. redefined may be NULL, or has a flag for each
 * column of expected: the types of those columns are not compared. */
void difference_find(const struct table *expected, const bool *redefined,
                     const struct table *catalog, struct difference *d);
bool difference_same_type(const struct column *a, const struct column *b);

/* Whether a TABLE_MAP, from its column count on, agrees with t in all that it shows. */
bool difference_fits(const struct table *t, struct span description, const struct server *server);
/* The SHOWN_BY constant for a TABLE_MAP. */
unsigned difference_shown(struct span description, const struct server *server);

/* For a row that fits the history alone: whether it is known to be older than the difference. */
static inline bool difference_lies_ahead(const struct difference *d, unsigned shown)
{
    return !(d->same_storage & ~(shown | DIFFERS_BY_ADDITION));
}

/* For a row that fits the catalog alone: whether the log confirms all of the difference, so that no
 * third definition can have been in force between the two. */
static inline bool difference_is_confirmed(const struct difference *d, unsigned shown)
{
    return !(d->kinds & ~shown);
}
