/* status_output.h: what the status and the metrics say of an instance's Kafka producer. */
#pragma once

#include <jansson.h>

#include "admin/prometheus.h"
#include "instance/instance.h"

/* null if it has none. */
json_t *status_output_describe(const struct instance *i);
void status_output_add_metrics(struct prometheus_page *p, const struct instance *i);
