/* settings.h: the settings that all message queues share, and the description of one kind of queue.
 * Read-only once loaded. */
#pragma once

#include "base/error.h"
#include "config/keys.h"

struct mq_producer_ops;
struct routes;

/* Why an entry can never be published. */
enum mq_refusal {
    MQ_TOO_LARGE,      /* one row or statement needs a message over max_message_bytes */
    MQ_TOPIC_INVALID,  /* canal.mq.dynamicTopic gives a name that the queue does not allow */
    MQ_COLUMN_MISSING, /* a row lacks a column that its partition depends on */
};

/* One kind of message queue. */
struct mq_broker {
    const struct mq_producer_ops *producer;
    size_t message_overhead; /* at least what the queue adds to each message */
    size_t header_overhead;  /* the same for the name, and for the value, of each header */
    bool (*allows_topic)(const char *name);
    /* Calls error_fatal with the queue's own code for that refusal, and returns false. */
    bool (*refuse)(struct error *err, enum mq_refusal refusal, const char *cause);

    /* For messages to the operator. */
    const char *name;
    const char *topic_rule;       /* a sentence that says which names allows_topic accepts */
    const char *size_key;         /* the key that sets max_message_bytes */
    const char *topic_size_limit; /* what the queue calls its own limit on a message's size */
};

struct mq_settings {
    char *topic, *dynamic_topic, *partition_hash, *topic_partitions;
    int64_t partition, partitions, batch_size;
    bool flat, database_hash;

    /* The queue's validate_instance sets these. */
    const struct mq_broker *broker;
    int64_t max_message_bytes;
    struct routes *routes; /* with routes_load */
};

/* The settings struct of a message queue begins with a struct mq_settings. */
static inline const struct mq_settings *mq_settings_of(const struct instance_settings *s)
{
    return s->output_settings;
}

#define MQ_KEY(type, field) KEY_FIELD(INSTANCE, type, mq_settings, field)

/* The rows with which a message queue's table of keys begins. */
/* clang-format off */
#define MQ_KEYS \
    { "canal.mq.flatMessage", MQ_KEY(BOOL, flat), "true", \
      .help = "whether messages are JSON" }, \
    { "canal.mq.topic", MQ_KEY(TEXT, topic), NULL, .help = "the topic" }, \
    { "canal.mq.dynamicTopic", MQ_KEY(TEXT, dynamic_topic), NULL, \
      .help = "the topics of tables" }, \
    { "canal.mq.partition", MQ_KEY(NUMBER, partition), "0", "the partition", \
      KEY_RANGE(0, INT32_MAX) }, \
    { "canal.mq.partitionHash", MQ_KEY(TEXT, partition_hash), NULL, \
      .help = "the columns that choose a row's partition" }, \
    { "canal.mq.database.hash", MQ_KEY(BOOL, database_hash), "true", \
      .help = "whether the schema's name is hashed too" }, \
    { "canal.mq.partitionsNum", MQ_KEY(NUMBER, partitions), "1", \
      "the partitions to spread rows over", KEY_RANGE(1, INT32_MAX) }, \
    { "canal.mq.dynamicTopicPartitionNum", MQ_KEY(TEXT, topic_partitions), NULL, \
      .help = "the partitions of each topic" }, \
    { "canal.mq.canalBatchSize", MQ_KEY(NUMBER, batch_size), "50", "the size of a batch", \
      KEY_RANGE(1, INT32_MAX) }
/* clang-format on */
