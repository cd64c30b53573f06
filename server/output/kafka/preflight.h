/* preflight.h: the part of `canalctl check` that asks Kafka. It waits, and publishes nothing. */
#pragma once

#include "source/source.h"

/* Only in a build with Kafka. */
void mq_check(const struct instance_settings *s, struct stop *stop, const struct report *report);
