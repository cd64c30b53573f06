/* status_snapshots.h: an instance's snapshots, for its status and its metrics. Event loop only. */
#pragma once

#include "admin/control_protocol.h"
#include "admin/prometheus.h"
#include "instance/instance.h"
#include "snapshot/queue.h"

/* NULL while the instance has not read its stored snapshots. */
struct snapshot_queue *status_snapshots_queue(const struct instance *i);
/* Returns true, and sets why, if i is stopped, or if or_paused is set and i is paused. i must have
 * a snapshot queue. */
bool status_snapshots_cannot_run(const struct instance *i, bool or_paused, struct error *why);
json_t *status_snapshots_describe(const struct instance *i, const struct snapshot_report *r);
/* An array, oldest first. Without all, it has only the snapshots that are unfinished or failed. */
json_t *status_snapshots_list(const struct instance *i, bool all);
void status_snapshots_add_metrics(struct prometheus_page *p, const struct instance *i);
