/* timezone.h: a time zone of one's own, whatever the process's TZ. One thread at a time. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct time_zone;
/* name is an offset such as +08:00, a name from the system's zone database, or NULL for the zone
 * of the process. */
struct time_zone *timezone_open(const char *name, struct error *err);
void timezone_free(struct time_zone *z);
/* The seconds to add to UTC, at a number of seconds since 1970. */
int32_t timezone_offset(struct time_zone *z, uint32_t utc);
