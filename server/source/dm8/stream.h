/* stream.h: one run of the source, from connecting until something fails. */
#pragma once

#include "source/dm8/logminer/unarchived.h"
#include "source/source.h"

/* What one run leaves to the next. Zero it before the first run. */
struct dm8_stream_state {
    struct dm8_unarchived unarchived;
    int64_t raised_timeout_seconds; /* 0 unless a call has timed out lately */
    bool warned_of_buffer;
};

/* source_ops.run. */
void dm8_stream_run(const struct source_context *context, struct dm8_stream_state *state,
                    const char *position, struct error *err);
