/* shadow.h: the names that tools for online schema changes give to their tables. Such a shadow
 * table holds the values of an original, and is named after it. */
#pragma once

#include "protocol/buf.h"

enum shadow_role {
    SHADOW_NONE,
    SHADOW_SUCCESSOR, /* a copy that is kept current, and then takes the original's name */
    SHADOW_RETIRED,   /* the original once it has been replaced, or a copy that was given up */
    SHADOW_CHANGES,   /* a changelog of the migration, which need not have the original's columns */
    SHADOW_CHECKPOINT, /* has each column of the original's key twice, with _min and _max */
};

struct shadow_original {
    struct span name; /* points into the shadow table's name */
    bool cut;         /* it may be only the beginning of the original's, or empty for a long one */
    enum shadow_role role;
};

/* Lists the tables that one of this name may be a shadow of. The caller frees *out. */
size_t shadow_originals(const char *table, struct shadow_original **out);
/* What table is to original, going by their names. */
enum shadow_role shadow_role_of(const char *table, const char *original);
