/* normalize.h: what it means for a column and its copy to hold the same value.
 *
 * Each side's value is brought into a canonical form, and two values are the same if those are the
 * same bytes. The source's type decides the form. A value that does not fit it stays as it is. */
#pragma once

#include "base/timezone.h"
#include "db/verify_table.h"

/* How the stream wrote the values that the copy was made from. */
struct normalize_options {
    struct time_zone *zone;
    bool sql_values;
    const struct mysql_charset *latin1; /* what latin1 columns really hold, or NULL */
};

struct normalizer {
    const struct verify_column *columns[ROLES];
    const struct normalize_options *value_options;
};

/* Appends the canonical form of a side's value to a tuple. */
void normalize_value(struct buf *tuple, const struct normalizer *c, enum verify_role role,
                     struct db_value value);

enum {
    NORMALIZE_TEXT_FORMS = 3
};

/* The reverse, to look a key up: appends what the side would hold. A copy that keeps a number, a
 * time or a label as text may do so in several spellings, which are numbered from 0. */
void normalize_add_text_form(struct buf *tuple, const struct normalizer *c, enum verify_role role,
                             struct db_value value, int text_form);
