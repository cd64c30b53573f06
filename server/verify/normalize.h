/* normalize.h: what it means for a column and its copy to hold the same value.
 *
 * Each side's value is normalized, and two values are the same if the results are the same bytes.
 * The normalized value is the exact value (schema/value.h) for the source's type. A value that does
 * not fit that type stays as it is. */
#pragma once

#include "db/db.h"
#include "schema/value.h"

/* The two sides of a comparison. */
enum verify_role {
    SOURCE,
    TARGET,
    ROLES
};

/* How the stream wrote the values that the copy was made from. */
struct normalize_options {
    struct time_zone *zone;
    bool sql_values;
};

struct normalizer {
    const struct column *columns[ROLES];
    const struct normalize_options *options;

    /* Derived from columns and options. */
    const struct type *type; /* both sides' values are read as this type */
    enum value_domain domain;
    struct value_syntax syntax[ROLES];
    const struct mysql_charset *actual[ROLES]; /* see db_actual_charset */
};

/* The columns and options must outlive the result. */
struct normalizer normalizer_for(struct db_conn *const conns[ROLES], const struct column *source,
                                 const struct column *target,
                                 const struct normalize_options *options);

/* Appends the normalized form of a side's value to a tuple. */
void normalize_value(struct buf *tuple, const struct normalizer *n, enum verify_role role,
                     struct db_value value);

enum {
    NORMALIZE_TEXT_FORMS = 3
};

/* The reverse of normalize_value, to look a key up: appends to tuple what that side would store
 * for a normalized value. A copy that stores a number, a time or a label as text may do so in
 * any of NORMALIZE_TEXT_FORMS forms, and text_form chooses one, counted from 0. */
void normalize_add_text_form(struct buf *tuple, const struct normalizer *n, enum verify_role role,
                             struct db_value value, int text_form);
