/* value_format.h: the settings that decide how a value is written. */
#pragma once

#include "base/timezone.h"
#include "db/mysql_charset.h"
#include "db/mysql_server_info.h"

struct mysql_value_format {
    bool sql; /* as SELECT prints it, and not as canal does */
    const struct mysql_server_info *server;
    struct time_zone *zone;
    const struct mysql_charset *latin1; /* what latin1 columns really hold, or NULL */
    uint64_t max_json_depth, max_inflated_bytes;
};
