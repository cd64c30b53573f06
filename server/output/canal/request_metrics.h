/* request_metrics.h: counts clients' requests for the metrics. Event loop only. */
#pragma once

#include "instance/stats.h"
#include "protocol/frame.h"

/* What a request has been answered with. A zeroed one is no answer. */
struct outcome {
    size_t bytes;
    enum frame_error error;
    bool empty;
};

int64_t meter_now_us(void);
void meter_count(struct traffic *t, const struct request *r, struct outcome outcome,
                 int64_t began_us);
