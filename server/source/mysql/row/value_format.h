/* value_format.h: the settings that decide how a value is written. */
#pragma once

#include "base/timezone.h"
#include "db/mysql_server_info.h"
#include "source/mysql/row/charset.h"

struct style {
    bool sql; /* as SELECT prints it, and not as canal does */
    const struct server *server;
    struct zone *zone;
    const struct charset *latin1; /* what latin1 columns really hold */
    uint64_t max_json_depth, max_inflated_bytes;
};
