/* producer.h: gets messages to Kafka in their order, however long it takes. One thread. */
#pragma once

#include <stddef.h>

#include "config/settings.h"
#include "output/mq/envelope.h"
#include "output/output.h"

struct kafka_producer_setup {
    const struct instance_settings *settings;
    const char *transactional_id; /* NULL for no transactions; outlives the producer */
    void (*wake)(void *arg);      /* asks for a step; on any thread, and must not block */
    void *arg;
};

struct kafka_producer_report {
    int64_t confirmed_batch;     /* the last whose messages, and all before, have arrived; or 0 */
    int64_t waiting_since_ms;    /* by clock_ms */
    struct output_status status; /* but for waiting_ms and blocked */
    bool refused;                /* status.failure stops the instance */
    size_t reducible_bytes;      /* with refused: the message's size, if it is reducible; else 0 */
    /* How often Kafka has ended this producer's epoch, perhaps for another server's. The step after
     * that would fence the other server in turn. Only with a transactional id. */
    uint64_t fencings;
};

struct kafka_producer;
struct kafka_producer *kafka_producer_new(const struct kafka_producer_setup *setup);
/* These two may wait for the library's threads. A reset gives up what waits, and a refusal. */
void kafka_producer_free(struct kafka_producer *p);
void kafka_producer_reset(struct kafka_producer *p);

/* A message of any size has room when no other waits. */
bool kafka_producer_has_room(const struct kafka_producer *p, size_t size);
/* Returns where to write the message before the next step. */
uint8_t *kafka_producer_add(struct kafka_producer *p, const struct mq_envelope *to, size_t size);
/* Says that the messages so far complete that batch. */
void kafka_producer_end_batch(struct kafka_producer *p, int64_t batch_id);

/* Sends what was added, and takes the brokers' answers. Returns the time by clock_ms at which it
 * needs another step unless it asks for one, or INT64_MAX. */
int64_t kafka_producer_step(struct kafka_producer *p);
const struct kafka_producer_report *kafka_producer_report(const struct kafka_producer *p);
