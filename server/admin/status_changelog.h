/* status_changelog.h: the change log in the status and the metrics. Event loop only. */
#pragma once

#include "admin/control_protocol.h"
#include "admin/prometheus.h"
#include "instance/instance.h"

/* "source", "changelog", or NULL for a reader that is doing neither. */
const char *status_changelog_reads_from(const struct instance *i);
/* null if the change log is turned off and empty, and on a standby. */
json_t *status_changelog_describe(const struct instance *i);
void status_changelog_add_metrics(struct prometheus_page *p, const struct instance *i);
