/* verify_report.h: what canalctl verify prints. With --json that is an object on each line, whose
 * members may be added to and never change. */
#pragma once

#include "ctl/verify_options.h"

/* Progress goes to standard error: on one line of a terminal, or if asked for, on a line now and
 * then. Each of the others takes it off the screen first. */
void verify_report_begin(const struct verify_options *o);
void verify_report_advance(const struct table_pair *p, uint64_t rows);
void verify_report_waiting(uint64_t candidates);
void verify_report_hide(void);

void verify_report_difference(const struct table_pair *p, const struct verify_difference *d);
/* A line for each table, and one for all. lag_ms is -1 if not known. Returns the exit code. */
int verify_report_end(const struct verify_options *o, const struct verify *v, int64_t lag_ms);
