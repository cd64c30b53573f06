/* datetime.h: the times in DM8's views, which have no time zone.
 *
 * A local_ms is the server's wall clock in milliseconds since 1970, counted as if it were UTC. A
 * local_ms of 0 means that the time is not known. */
#pragma once

#include "base/timezone.h"
#include "protocol/buf.h"

/* Returns the local_ms of a text like 2026-03-04 05:06:07.25, or 0 if text is malformed. */
int64_t dm8_datetime_parse(struct span text);
int64_t dm8_datetime_to_utc(struct time_zone *zone, int64_t local_ms);
int64_t dm8_datetime_from_utc(struct time_zone *zone, int64_t utc_ms);
