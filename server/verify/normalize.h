/* normalize.h: what it means for a column and its copy to hold the same value.
 *
 * Each side's value is brought into a canonical form, and two values are the same if those are the
 * same bytes. The source's type decides the form. A value that does not fit it stays as it is. */
#pragma once

#include "base/timezone.h"
#include "db/verify_table.h"

/* How the stream wrote the values that the copy was made from. */
struct manner {
    struct zone *zone;
    bool sql_values;
    const struct charset *latin1; /* what latin1 columns really hold, or NULL */
};

struct canon {
    const struct shape_column *columns[ROLES];
    const struct manner *manner;
};

/* Appends the canonical form of a side's value to a tuple. */
void canon_add(struct buf *tuple, const struct canon *c, enum role role, struct cell value);

enum {
    CANON_SPELLINGS = 3
};

/* The reverse, to look a key up: appends what the side would hold. A copy that keeps a number, a
 * time or a label as text may do so in several spellings, which are numbered from 0. */
void canon_spell(struct buf *tuple, const struct canon *c, enum role role, struct cell value,
                 int spelling);
