/* status_output.h: what the status and the metrics say of an output that canald sends to. */
#pragma once

#include <jansson.h>

#include "admin/prometheus.h"
#include "instance/instance.h"

/* Adds a member for each such output, which is null unless the instance has that output open. */
void status_output_add_members(json_t *status, const struct instance *i);
void status_output_add_metrics(struct prometheus_page *p, const struct instance *i);
