/* logminer.h: one mining run: ADD_LOGFILE for each archive, START_LOGMNR, a query of
 * V$LOGMNR_CONTENTS, and END_LOGMNR. */
#pragma once

#include "source/dm8/logminer/archives.h"
#include "source/dm8/logminer/contents.h"

struct dm8_scn_range {
    uint64_t from, to; /* both inclusive */
    bool without_dml;  /* leave out OPERATION_CODE 0 to 4: internal records and row changes */
};

/* Calls visit, unless it is NULL, for each row of range, in order. The rows can be trusted only if
 * this returns true: the files are listed again at the end, and the run fails if one has been
 * purged meanwhile. */
MUST_CHECK bool dm8_logminer_run(struct dm8_session *s, const struct dm8_archives *archives,
                                 struct dm8_scn_range range, dm8_visit_row *visit, void *arg,
                                 struct error *err);
/* Like dm8_logminer_run, for the rows that meet the SQL condition. NULL means all rows. */
MUST_CHECK bool dm8_logminer_run_where(struct dm8_session *s, const struct dm8_archives *archives,
                                       struct dm8_scn_range range, const char *condition,
                                       dm8_visit_row *visit, void *arg, struct error *err);
/* Calls END_LOGMNR. Returns 0, or DM8's error number, or 1 for a failure without a number. */
int dm8_logminer_end(struct dm8_session *s, struct error *err);
