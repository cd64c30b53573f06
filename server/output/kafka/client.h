/* client.h: opens librdkafka, and puts its errors into canald's words. Any thread. */
#pragma once

#include <librdkafka/rdkafka.h>

#include "base/error.h"
#include "output/kafka/settings.h"

/* Adds the settings to conf, which it takes over, and makes a producer. transactional_id may
 * be NULL. batch_bytes, unless it is 0, replaces the settings' batch.size. */
rd_kafka_t *kafka_client_open(const struct kafka_settings *k, const char *transactional_id,
                              size_t batch_bytes, rd_kafka_conf_t *conf, struct error *err);
/* The batch.size that the producer has. */
size_t kafka_client_batch_bytes(rd_kafka_t *handle);
/* PREFIX-INSTANCE-SUFFIX, which the caller frees. */
char *kafka_transactional_id(const struct instance_settings *s, const char *suffix);
/* Says why transactional_id got no epoch from the brokers. */
void kafka_explain_no_transactions(rd_kafka_resp_err_t code, const char *transactional_id,
                                   struct error *err);
/* Makes a transient error of the code and reason that librdkafka gives an error callback. */
void kafka_explain_error(int code, const char *reason, struct error *err);
/* Whether code says that the producer's epoch has ended. */
bool kafka_is_fenced(rd_kafka_resp_err_t code);
const char *kafka_error_remedy(rd_kafka_resp_err_t code);
