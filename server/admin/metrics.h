/* metrics.h: the series of canald-metrics(7). Event loop only. */
#pragma once

#include "admin/command.h"

void metrics_write(struct admin_context *context, struct buf *out);
