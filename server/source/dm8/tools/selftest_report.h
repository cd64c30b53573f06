/* selftest_report.h: where the selftest's results go: the terminal, and a file for a bug report.
 *
 * The file must contain none of the user's names or data. So callers may pass only these for it:
 * canald's own words, numbers, what the vendor has built in (versions, and the column names of a
 * system view), and what the selftest itself wrote. The text of a struct error can quote anything,
 * and goes to the terminal alone. */
#pragma once

#include <jansson.h>
#include <stdio.h>

#include "source/dm8/ddl/table.h"
#include "source/source.h"

struct dm8_report {
    FILE *terminal, *file; /* file is NULL if none was asked for */
    json_t *early;         /* the lines that wait for dm8_report_begin, or NULL after it */
    size_t failures;
};

/* path may be NULL. If it is -, the file is standard output, and the terminal standard error. */
MUST_CHECK bool dm8_report_open(struct dm8_report *r, const char *path, struct error *err);
/* Writes the file's first line, and then what has been added so far. */
void dm8_report_begin(struct dm8_report *r, struct dm8_syntax syntax);
/* Ends the file with the text `ending`, which says how the run ended. failure is NULL if the run
 * passed. */
MUST_CHECK bool dm8_report_close(struct dm8_report *r, const char *ending,
                                 const struct error *failure, struct error *err);

/* Writes {"KEY": VALUE} to the file, and releases value. */
void dm8_report_add(struct dm8_report *r, const char *key, json_t *value);
/* Reports one result, on the terminal and in the file. why may be NULL. Of why, the file gets only
 * DM8's error number, the SQLSTATE and canald's code. */
PRINTF_LIKE(5)
void dm8_report_result(struct dm8_report *r, enum check_level level, const char *subject,
                       const struct error *why, const char *format, ...);
