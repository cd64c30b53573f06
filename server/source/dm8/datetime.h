/* datetime.h: DM8's times, which have no zone.
 * A local_ms is the server's wall clock in milliseconds, counted as if it were UTC. 0 is not known.
 */
#pragma once

#include "base/timezone.h"
#include "protocol/buf.h"

/* text is like 2026-03-04 05:06:07.25 */
int64_t dm8_datetime_parse(struct span text);
int64_t dm8_datetime_to_utc(struct time_zone *zone, int64_t local_ms);
int64_t dm8_datetime_from_utc(struct time_zone *zone, int64_t utc_ms);
