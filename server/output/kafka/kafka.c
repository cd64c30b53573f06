#include "output/kafka/kafka.h"

#include <stdlib.h>

#include "config/validate.h"
#include "output/kafka/options.h"
#include "output/kafka/preflight.h"
#include "output/kafka/producer.h"
#include "output/mq/routes.h"
#include "output/mq/runner.h"
#include "protocol/alloc.h"

#define K(type, field) KEY_FIELD(INSTANCE, type, kafka_settings, field)
#define PRODUCER .scope = KEY_INSTANCE, .type = KEY_CUSTOM /* read by kafka_options_load */

/* clang-format off */
static const struct config_key keys[] = {
    MQ_KEYS,
    { "canald.kafka.transactions", K(BOOL, transactions), "true",
      .help = "whether a cluster fences its former active server" },
    { "canald.kafka.transactional.id.prefix", K(TEXT, transactional_id_prefix), "canald",
      .help = "the start of the producers' transactional ids" },
    { "canal.mq.servers", PRODUCER },
    { "canal.mq.acks", PRODUCER },
    { "canal.mq.compressionType", PRODUCER },
    { "canal.mq.retries", PRODUCER },
    { "canal.mq.batchSize", PRODUCER },
    { "canal.mq.lingerMs", PRODUCER },
    { "canal.mq.maxRequestSize", PRODUCER },
    { "canal.mq.bufferMemory", PRODUCER },
    { "kafka.*", PRODUCER, .secret = true },
    { "canal.mq.properties.*", PRODUCER, .secret = true },
    { "canal.mq.kafka.kerberos.*", PRODUCER },
    { 0 },
};
/* clang-format on */

static bool allows_topic(const char *name)
{
    static const char allowed[] =
        "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789._-";
    size_t size = strspn(name, allowed);
    return size > 0 && size <= 249 && !name[size] && strcmp(name, ".") != 0 &&
           strcmp(name, "..") != 0;
}

static bool refuse(struct error *err, enum mq_refusal refusal, const char *cause)
{
    if (refusal == MQ_TOO_LARGE)
        return error_fatal(err, "kafka-row-too-large", "%s", cause);
    if (refusal == MQ_TOPIC_INVALID)
        return error_fatal(err, "kafka-topic-invalid", "%s", cause);
    return error_fatal(err, "kafka-column-missing", "%s", cause);
}

static const struct mq_broker broker = {
#ifdef WITH_KAFKA
    .producer = &kafka_producer_ops,
#endif
    .message_overhead = 100,
    .header_overhead = 5,
    .allows_topic = allows_topic,
    .refuse = refuse,
    .name = "Kafka",
    .topic_rule = "Kafka allows up to 249 ASCII letters, digits, dots, _ and -.",
    .size_key = "kafka.max.request.size",
    .topic_size_limit = "the topic's max.message.bytes",
};

/* key is the one that has chosen this output. */
static bool validate_build(const struct lookup *l, const char *key, struct error *err)
{
    return broker.producer ||
           config_refuse(l, key, "this canald was built without Kafka",
                         "Install librdkafka-dev, and build it with --with-kafka.", err);
}

static bool validate_server(const struct lookup *l, struct server_settings *server, void *own,
                            struct error *err)
{
    (void)server;
    (void)own;
    return validate_build(l, "canal.serverMode", err);
}

static bool validate_instance(const struct lookup *l, const struct server_settings *server,
                              struct instance_settings *s, void *own, struct error *err)
{
    struct kafka_settings *k = own;
    k->mq.broker = &broker;
    if (!validate_build(l, "canald.output", err) || !routes_load(l, s, &k->mq, err) ||
        !kafka_options_load(l, k, err))
        return false;
    if (!server->zk_servers)
        k->transactions = false;
    return true;
}

/* The producer's options appear under librdkafka's names. */
static void print_options(const void *own, struct buf *out)
{
    const struct kafka_settings *k = own;
    for (const struct kafka_option *o = k->options; o < k->options + k->option_count; o++) {
        char *key = xasprintf("kafka.%s", o->name);
        properties_write(out, key, kafka_option_is_secret(o->name) ? "********" : o->value);
        free(key);
    }
}

static const char *changed_options(const void *before, const void *after)
{
    const struct kafka_settings *a = before, *b = after;
    bool same = a->option_count == b->option_count;
    for (size_t n = 0; same && n < a->option_count; n++)
        same = strcmp(a->options[n].name, b->options[n].name) == 0 &&
               strcmp(a->options[n].value, b->options[n].value) == 0;
    return same ? NULL : "kafka.*";
}

static void free_settings(void *own)
{
    struct kafka_settings *k = own;
    for (size_t n = 0; n < k->option_count; n++) {
        free(k->options[n].name);
        free(k->options[n].value);
    }
    free(k->options);
    routes_free(k->mq.routes);
}

static const char *servers(const struct instance_settings *s)
{
    return kafka_settings_of(s)->servers;
}

static void add_metrics(const struct output_status *s, const struct output_metrics *m)
{
    m->gauge(m->arg, "canald_kafka_blocked", s->blocked,
             "1 while messages wait because of a failure.");
    m->gauge(m->arg, "canald_kafka_waiting_messages", (double)s->waiting_messages,
             "Messages that Kafka has yet to confirm.");
    m->gauge(m->arg, "canald_kafka_waiting_bytes", (double)s->waiting_bytes, "Their size.");
    m->counter(m->arg, "canald_kafka_confirmed_messages_total", (double)s->confirmed_messages,
               "Messages that Kafka has confirmed.");
    m->counter(m->arg, "canald_kafka_confirmed_bytes_total", (double)s->confirmed_bytes,
               "The size of the confirmed messages.");
    m->counter(m->arg, "canald_kafka_errors_total", (double)s->errors, "Failures of the producer.");
}

const struct output_ops kafka_output = {
    .config = {
    .kind = CONFIG_OUTPUT,
    .name = "kafka",
    .keys = keys,
    .size = sizeof(struct kafka_settings),
    .validate_server = validate_server,
    .validate_instance = validate_instance,
    .print_extra = print_options,
    .changed_extra = changed_options,
    .free_extra = free_settings,
    },
    .consumer = &mq_runner_ops,
#ifdef WITH_KAFKA
    .preflight = kafka_preflight,
#endif
    .servers = servers,
    .add_metrics = add_metrics,
    .ready_message = "publishing to Kafka",
    .blocked_problem = "kafka-blocked",
    .stall_remedy = "Kafka does not answer: check the brokers, and that each partition has a leader.",
};
