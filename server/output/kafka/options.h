/* options.h: turns the kafka.* keys, which are written for Java, into librdkafka's options. */
#pragma once

#include "config/lookup.h"
#include "output/kafka/settings.h"

/* Fills k's options, and servers, buffer_bytes and mq.max_message_bytes, which repeat three of
 * them. */
MUST_CHECK bool kafka_options_load(const struct lookup *l, struct kafka_settings *k,
                                   struct error *err);
bool kafka_option_is_secret(const char *name);
