/* producer.h: what the runner needs of a message queue's client. A producer delivers messages in
 * the order in which they were added, within each partition, and tries for as long as it takes.
 * All calls are made on the runner's thread. */
#pragma once

#include "instance/consumer.h"

/* What a message has beside its value. */
struct mq_envelope {
    const char *topic;
    int32_t partition;
    const char *const *headers; /* NULL, or names and values in turn and then NULL */
    bool reducible; /* it could be smaller: it has several rows, or text that may be left out */
};

struct mq_producer_setup {
    const struct instance_settings *settings;
    /* The same on all servers of a cluster, and different in another cluster that has an instance
     * of this name. 0 outside a cluster. */
    int64_t cluster_id;
    void (*wake)(void *arg); /* asks for a step. Any thread may call it, and it does not block */
    void *arg;
};

struct mq_producer_report {
    int64_t confirmed_batch;     /* the last whose messages, and all before, have arrived; or 0 */
    int64_t waiting_since_ms;    /* by clock_ms */
    struct output_status status; /* but for waiting_ms and blocked */
    bool refused;           /* status.failure is permanent, and nothing is sent until `reset` */
    size_t reducible_bytes; /* with refused: the message's size, if it is reducible; else 0 */
    /* How often the brokers have fenced this producer, perhaps for another server's. The next step
     * would fence that one in turn, so the runner first checks that this server still leads.
     * Always 0 outside a cluster. */
    uint64_t fencings;
};

struct mq_producer_ops {
    /* Returns the producer. It does not connect yet, so it cannot fail. */
    void *(*open)(const struct mq_producer_setup *setup);
    /* Gives up the messages that wait, and forgets a refusal. Both this and `free` may wait. */
    void (*reset)(void *producer);
    void (*free)(void *producer);

    /* Whether a message of that size may be added. Any size may when no other message waits. */
    bool (*has_room)(const void *producer, size_t size);
    /* Adds a message, and returns where the caller writes its value before the next step. */
    uint8_t *(*add)(void *producer, const struct mq_envelope *to, size_t size);
    /* Says that the messages added so far complete that batch. */
    void (*end_batch)(void *producer, int64_t batch_id);

    /* Sends what was added, and takes the brokers' confirmations. Returns the time by clock_ms at
     * which the next step is due unless `wake` asks for one sooner, or INT64_MAX. */
    int64_t (*step)(void *producer);
    /* The result lives as long as the producer, which keeps it up to date. */
    const struct mq_producer_report *(*report)(const void *producer);
};
