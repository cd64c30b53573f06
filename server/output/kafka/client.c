#include "output/kafka/client.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "protocol/alloc.h"

enum {
    SCRAM_FIXED_VERSION = 0x02060100 /* older ones send their nonce twice */
};

static bool configure(const struct kafka_settings *k, rd_kafka_conf_t *conf, char *why, size_t size)
{
    /* producer.c bounds what waits, so that the library never has to turn a message away. */
    static const char *const unbounded[][2] = { { "queue.buffering.max.messages", "10000000" },
                                                { "queue.buffering.max.kbytes", "2147483647" } };
    bool good = true;
    for (const struct kafka_option *o = k->options; good && o < k->options + k->option_count; o++)
        good = rd_kafka_conf_set(conf, o->name, o->value, why, size) == RD_KAFKA_CONF_OK;
    for (size_t n = 0; good && n < COUNT_OF(unbounded); n++)
        good = rd_kafka_conf_set(conf, unbounded[n][0], unbounded[n][1], why, size) ==
               RD_KAFKA_CONF_OK;
    return good;
}

rd_kafka_t *kafka_client_open(const struct kafka_settings *k, const char *transactional_id,
                              size_t batch_bytes, rd_kafka_conf_t *conf, struct error *err)
{
    char why[512], batch_size[24];
    rd_kafka_t *handle = NULL;
    snprintf(batch_size, sizeof batch_size, "%zu", batch_bytes);
    if (configure(k, conf, why, sizeof why) &&
        (batch_bytes == 0 ||
         rd_kafka_conf_set(conf, "batch.size", batch_size, why, sizeof why) == RD_KAFKA_CONF_OK) &&
        (!transactional_id || rd_kafka_conf_set(conf, "transactional.id", transactional_id, why,
                                                sizeof why) == RD_KAFKA_CONF_OK))
        handle = rd_kafka_new(RD_KAFKA_PRODUCER, conf, why, sizeof why);
    if (!handle) {
        rd_kafka_conf_destroy(conf);
        error_fatal(err, "kafka-settings", "the producer cannot start: %s", why);
        error_hint(err, "Correct the kafka.* keys, and reload.");
    }
    return handle;
}

size_t kafka_client_batch_bytes(rd_kafka_t *handle)
{
    char text[24] = "";
    rd_kafka_conf_get(rd_kafka_conf(handle), "batch.size", text, &(size_t){ sizeof text });
    return strtoul(text, NULL, 10);
}

char *kafka_transactional_id(const struct instance_settings *s, const char *suffix)
{
    return xasprintf("%s-%s-%s", kafka_settings_of(s)->transactional_id_prefix, s->name, suffix);
}

void kafka_explain_no_transactions(rd_kafka_resp_err_t code, const char *transactional_id,
                                   struct error *err)
{
    const char *remedy;
    int prefix_size = (int)(strrchr(transactional_id, '-') + 1 - transactional_id);
    error_retry(err, "Kafka grants no transactions to the transactional id %s: %s",
                transactional_id, rd_kafka_err2str(code));
    switch (code) {
    case RD_KAFKA_RESP_ERR_TRANSACTIONAL_ID_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
        error_hint(err,
                   "Allow the account to write to the transactional ids with the prefix %.*s, or "
                   "set canald.kafka.transactional.id.prefix to one that it may use.",
                   prefix_size, transactional_id);
        return;
    case RD_KAFKA_RESP_ERR_INVALID_TRANSACTION_TIMEOUT:
        remedy = "Lower kafka.transaction.timeout.ms to the brokers' transaction.max.timeout.ms.";
        break;
    default:
        remedy = "A cluster needs them to fence its former active server. See that Kafka has as "
                 "many brokers up as its transaction.state.log.replication.factor and "
                 "transaction.state.log.min.isr ask for. If it has no transactions, "
                 "canald.kafka.transactions=false does without fencing.";
    }
    error_hint(err, "%s", remedy);
}

bool kafka_is_fenced(rd_kafka_resp_err_t code)
{
    return code == RD_KAFKA_RESP_ERR__FENCED || code == RD_KAFKA_RESP_ERR_PRODUCER_FENCED ||
           code == RD_KAFKA_RESP_ERR_INVALID_PRODUCER_EPOCH;
}

const char *kafka_error_remedy(rd_kafka_resp_err_t code)
{
    if (kafka_is_fenced(code))
        return "Another server was elected, or a transaction outlasted "
               "kafka.transaction.timeout.ms. The active server goes on by itself.";
    switch (code) {
    case RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION:
        return "Add partitions to the topic, or check canal.mq.partition and "
               "canal.mq.partitionsNum.";
    case RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC:
    case RD_KAFKA_RESP_ERR_UNKNOWN_TOPIC_OR_PART:
        return "Create the topic.";
    case RD_KAFKA_RESP_ERR_TOPIC_AUTHORIZATION_FAILED:
    case RD_KAFKA_RESP_ERR_CLUSTER_AUTHORIZATION_FAILED:
        return "Allow the account to write to the topic, and to write idempotently.";
    case RD_KAFKA_RESP_ERR__AUTHENTICATION:
        if (rd_kafka_version() < SCRAM_FIXED_VERSION)
            return "Check kafka.sasl.mechanism and kafka.sasl.jaas.config. SCRAM with Kafka 4 "
                   "also needs a newer librdkafka than this one: 2.6.1 or later.";
        return "Check kafka.sasl.mechanism and kafka.sasl.jaas.config.";
    case RD_KAFKA_RESP_ERR__SSL:
        return "Check kafka.security.protocol and the kafka.ssl.* keys.";
    case RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE:
    case RD_KAFKA_RESP_ERR_RECORD_LIST_TOO_LARGE:
        return "Raise the topic's max.message.bytes to kafka.max.request.size, with "
               "kafka-configs.sh --alter. Or leave the large column out with "
               "canal.instance.filter.black.field.";
    case RD_KAFKA_RESP_ERR_INVALID_RECORD:
        return "Messages have no key, so the topic's cleanup.policy must not be compact.";
    default:
        return "Check the brokers, kafka.bootstrap.servers and kafka.security.protocol.";
    }
}

void kafka_explain_error(int code, const char *reason, struct error *err)
{
    /* The library ends with timings, which would make each repeat look new. */
    const char *timings = strstr(reason, " (after ");
    error_retry(err, "Kafka: %.*s", (int)(timings ? (size_t)(timings - reason) : strlen(reason)),
                reason);
    error_hint(err, "%s", kafka_error_remedy((rd_kafka_resp_err_t)code));
}
