/* verify_report.h: what canalctl verify prints. With --json that is an object on each line, whose
 * members may be added to and never change. */
#pragma once

#include "ctl/verify_options.h"

/* Progress goes to standard error: on one line of a terminal, or with --progress on a new line
 * now and then. verify_report_difference and verify_report_end erase it before they print. */
void verify_report_begin(const struct verify_options *o);
void verify_report_progress(const struct table_pair *p, uint64_t rows);
void verify_report_waiting(uint64_t candidates);
void verify_report_erase_progress(void);

void verify_report_difference(const struct table_pair *p, const struct verify_difference *d);
/* A line for each table, and one for all. lag_ms is -1 if not known. Returns the exit code. */
int verify_report_end(const struct verify_options *o, const struct verify *v, int64_t lag_ms);
