/* timezone.h: a time zone of one's own, whatever the process's TZ. One thread at a time. */
#pragma once

#include <stdint.h>

#include "base/error.h"

struct zone;
/* name is an offset such as +08:00, a name from the system's zone database, or NULL for the zone
 * of the process. */
struct zone *zone_open(const char *name, struct error *err);
void zone_free(struct zone *z);
/* The seconds to add to UTC, at a number of seconds since 1970. */
int32_t zone_offset(struct zone *z, uint32_t utc);
