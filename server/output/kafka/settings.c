#include "output/kafka/settings.h"

#include <stdlib.h>

#include "config/validate.h"
#include "output/kafka/options.h"
#include "output/mq/routes.h"
#include "protocol/alloc.h"

#define K(type, field) KEY_FIELD(INSTANCE, type, kafka_settings, field)
#define PRODUCER .scope = KEY_INSTANCE, .type = KEY_CUSTOM /* read by kafka_options_load */

/* clang-format off */
static const struct config_key keys[] = {
    { "canal.mq.flatMessage", K(BOOL, flat), "true", .help = "whether messages are JSON" },
    { "canal.mq.topic", K(TEXT, topic), NULL, .help = "the topic" },
    { "canal.mq.dynamicTopic", K(TEXT, dynamic_topic), NULL, .help = "the topics of tables" },
    { "canal.mq.partition", K(NUMBER, partition), "0", "the partition", KEY_RANGE(0, INT32_MAX) },
    { "canal.mq.partitionHash", K(TEXT, partition_hash), NULL,
      .help = "the columns that choose a row's partition" },
    { "canal.mq.database.hash", K(BOOL, database_hash), "true",
      .help = "whether the schema's name is hashed too" },
    { "canal.mq.partitionsNum", K(NUMBER, partitions), "1", "the partitions to spread rows over",
      KEY_RANGE(1, INT32_MAX) },
    { "canal.mq.dynamicTopicPartitionNum", K(TEXT, topic_partitions), NULL,
      .help = "the partitions of each topic" },
    { "canal.mq.canalBatchSize", K(NUMBER, batch_size), "50", "the size of a batch",
      KEY_RANGE(1, INT32_MAX) },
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

static void warn_of_rule(void *lookup, const char *key, const struct error *why)
{
    lookup_warn(lookup, key, "%s", why->cause);
}

static bool check_routes(const struct lookup *l, const struct instance_settings *s,
                         struct error *err)
{
    const char *key;
    struct routes_warner warner = { warn_of_rule, (void *)l };
    struct routes *routes = routes_new(s, &warner, &key, err);
    if (!routes)
        return lookup_add_location(l, key, err);
    routes_free(routes);
    if (s->kafka->partition_hash && s->kafka->partitions == 1 && !s->kafka->topic_partitions)
        lookup_warn(l, "canal.mq.partitionHash",
                    "everything goes to partition 0 unless canal.mq.partitionsNum is set");
    return true;
}

static bool validate_server(const struct lookup *l, struct server_settings *server, void *own,
                            struct error *err)
{
    (void)own;
    server->kafka = server->without_listener = true;
#ifdef WITH_KAFKA
    (void)l;
    (void)err;
    return true;
#else
    return config_refuse(l, "canal.serverMode", "this canald was built without Kafka",
                         "Install librdkafka-dev, and build it with --with-kafka.", err);
#endif
}

static bool validate_instance(const struct lookup *l, const struct server_settings *server,
                              struct instance_settings *s, void *own, struct error *err)
{
    struct kafka_settings *k = s->kafka = own;
    if (!k->topic)
        k->topic = xstrdup(s->name);
    if (!check_routes(l, s, err) || !kafka_options_load(l, k, err))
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

static void free_options(void *own)
{
    struct kafka_settings *k = own;
    for (size_t n = 0; n < k->option_count; n++) {
        free(k->options[n].name);
        free(k->options[n].value);
    }
    free(k->options);
}

const struct config_module kafka_config = {
    .kind = CONFIG_OUTPUT,
    .name = "kafka",
    .keys = keys,
    .size = sizeof(struct kafka_settings),
    .validate_server = validate_server,
    .validate_instance = validate_instance,
    .print_extra = print_options,
    .changed_extra = changed_options,
    .free_extra = free_options,
};
