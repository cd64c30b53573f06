/* preflight.h: the part of `canalctl check` that asks Kafka. It waits, and publishes nothing. */
#pragma once

#include "source/source.h"

/* Only in a build with Kafka. */
void kafka_preflight(const struct instance_settings *s, struct cancel *cancel,
                     const struct check_report *report);
