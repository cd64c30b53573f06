/* status_output.h: what the status and the metrics say of an instance's Kafka producer. */
#pragma once

#include <jansson.h>

#include "admin/prometheus.h"
#include "instance/instance.h"

/* null if it has none. */
json_t *publishing_describe(const struct instance *i);
void publishing_add_metrics(struct page *p, const struct instance *i);
