/* settings.h: an instance's settings for canal.serverMode=kafka. */
#pragma once

#include "config/lookup.h"
#include "config/settings.h"

/* Fills s->kafka, which needs kafka_settings_free even after a failure. The rest of s is loaded. */
MUST_CHECK bool kafka_settings_load(const struct lookup *l, struct instance_settings *s,
                                    struct error *err);
void kafka_settings_free(struct kafka_settings *k);
/* Either may be NULL. */
bool kafka_same_options(const struct kafka_settings *a, const struct kafka_settings *b);
/* The producer's options appear under librdkafka's names. k may be NULL. */
void kafka_settings_print(const struct kafka_settings *k, struct buf *out);
