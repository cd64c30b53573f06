/* settings.h: an instance's settings for the output `kafka`. Read-only once loaded. */
#pragma once

#include "output/mq/settings.h"

/* An option of the producer, under librdkafka's name for it. */
struct kafka_option {
    char *name, *value;
};

struct kafka_settings {
    struct mq_settings mq; /* first: see mq_settings_of */
    bool transactions;     /* canald.kafka.transactions, and false outside a cluster */
    char *transactional_id_prefix;

    struct kafka_option *options;
    size_t option_count;
    const char *servers;  /* the option bootstrap.servers */
    int64_t buffer_bytes; /* kafka.buffer.memory */
};

static inline const struct kafka_settings *kafka_settings_of(const struct instance_settings *s)
{
    return s->output_settings;
}
