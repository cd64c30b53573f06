/* logminer.h: one mining run. */
#pragma once

#include "source/dm8/logminer/archives.h"
#include "source/dm8/logminer/contents.h"

struct dm8_scn_range {
    uint64_t from, to; /* both inclusive */
    bool without_dml;
};

/* Visits the rows of the range in order. What was visited counts only if this returns true: the
 * files are listed again at the end, and the run fails if one has been purged meanwhile. */
MUST_CHECK bool dm8_logminer_run(struct dm8_session *s, const struct dm8_archives *archives,
                                 struct dm8_scn_range range, dm8_visit_row *visit, void *arg,
                                 struct error *err);
/* The same for the rows that meet an SQL condition, unless that is NULL. */
MUST_CHECK bool dm8_logminer_run_where(struct dm8_session *s, const struct dm8_archives *archives,
                                       struct dm8_scn_range range, const char *condition,
                                       dm8_visit_row *visit, void *arg, struct error *err);
/* Ends the connection's run. Returns 0, or DM8's code for the failure, or 1 if that has none. */
int dm8_logminer_end(struct dm8_session *s, struct error *err);
