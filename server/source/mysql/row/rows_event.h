/* rows_event.h: the parts of a rows event, before its images are read. */
#pragma once

#include "protocol/entry.h"

enum {
    BINLOG_ROWS_END_STATEMENT = 1 /* in flags */
};

/* The spans point into the event. */
struct binlog_rows_event {
    enum entry_event change;
    bool compressed, partial_json;
    uint64_t table_id, flags, column_count;
    struct span present, present_after, images;
};

/* type is that of any rows event: v1, v2, partial JSON, or one of MariaDB's compressed ones.
 * Returns false if body is damaged. */
MUST_CHECK bool binlog_rows_event_parse(unsigned type, struct span body,
                                        struct binlog_rows_event *e);
