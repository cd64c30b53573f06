#include "output/kafka/preflight.h"

#include <stdlib.h>

#include "base/clock.h"
#include "output/kafka/client.h"
#include "output/mq/routes.h"
#include "protocol/alloc.h"

enum {
    TIMEOUT_MS = 20 * 1000,
    ATTEMPT_MS = 2000,
    CONFIG_MS = 5000,
};

static void on_error(rd_kafka_t *handle, int code, const char *reason, void *err)
{
    (void)handle;
    if (code != RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN)
        kafka_explain_error(code, reason, err);
}

/* Frees text. */
static void add_finding(const struct check_report *report, enum check_level level,
                        const char *subject, char *text, const char *remedy)
{
    report->add(report->arg, level, subject, text, remedy);
    free(text);
}

static const struct rd_kafka_metadata_topic *find_topic(const rd_kafka_metadata_t *cluster,
                                                        const char *name)
{
    for (int n = 0; n < cluster->topic_cnt; n++) {
        if (strcmp(cluster->topics[n].topic, name) == 0)
            return &cluster->topics[n];
    }
    return NULL;
}

static void check_topic_entry(const struct kafka_settings *k, const char *topic,
                              const rd_kafka_ConfigEntry_t *entry,
                              const struct check_report *report)
{
    const char *name = rd_kafka_ConfigEntry_name(entry), *value = rd_kafka_ConfigEntry_value(entry);
    if (value && strcmp(name, "cleanup.policy") == 0 && strstr(value, "compact"))
        add_finding(report, CHECK_LEVEL_FAILED, "topic", xasprintf("%s is compacted", topic),
                    kafka_error_remedy(RD_KAFKA_RESP_ERR_INVALID_RECORD));
    if (value && strcmp(name, "max.message.bytes") == 0 &&
        strtoll(value, NULL, 10) < k->mq.max_message_bytes)
        add_finding(
            report, CHECK_LEVEL_WARNING, "topic",
            xasprintf("%s takes messages of up to %s bytes, and a larger row stops the instance",
                      topic, value),
            kafka_error_remedy(RD_KAFKA_RESP_ERR_MSG_SIZE_TOO_LARGE));
}

/* Reports nothing if the account may not read the topic's configuration: it need not. */
static void check_topic_config(const struct kafka_settings *k, rd_kafka_t *handle,
                               const char *topic, const struct check_report *report)
{
    rd_kafka_queue_t *queue = rd_kafka_queue_new(handle);
    rd_kafka_ConfigResource_t *asked = rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, topic);
    rd_kafka_DescribeConfigs(handle, &asked, 1, NULL, queue);
    rd_kafka_event_t *event = rd_kafka_queue_poll(queue, CONFIG_MS);
    size_t topics = 0, count = 0;
    const rd_kafka_ConfigResource_t **answers =
        event && !rd_kafka_event_error(event)
            ? rd_kafka_DescribeConfigs_result_resources(
                  rd_kafka_event_DescribeConfigs_result(event), &topics)
            : NULL;
    const rd_kafka_ConfigEntry_t **entries =
        topics > 0 ? rd_kafka_ConfigResource_configs(answers[0], &count) : NULL;
    for (size_t n = 0; n < count; n++)
        check_topic_entry(k, topic, entries[n], report);
    rd_kafka_event_destroy(event);
    rd_kafka_ConfigResource_destroy(asked);
    rd_kafka_queue_destroy(queue);
}

/* Checks canal.mq.topic. The topics of canal.mq.dynamicTopic depend on the tables. */
static void check_topic(const struct instance_settings *s, rd_kafka_t *handle,
                        const rd_kafka_metadata_t *cluster, const struct check_report *report)
{
    struct error err;
    struct route route;
    const struct kafka_settings *k = kafka_settings_of(s);
    if (!routes_find(k->mq.routes, span_of(""), span_of(""), &route, &err)) {
        add_finding(report, CHECK_LEVEL_FAILED, "topic", xstrdup(err.cause), err.remedy);
        return;
    }
    const struct rd_kafka_metadata_topic *topic = find_topic(cluster, route.topic);
    int64_t needed = k->mq.partition_hash ? route.partitions : k->mq.partition + 1;
    if (!topic)
        add_finding(report, CHECK_LEVEL_WARNING, "topic",
                    xasprintf("%s does not exist, or the account may not see it", route.topic),
                    "Create it, unless the brokers make topics on first use.");
    else if (topic->partition_cnt < needed)
        add_finding(report, CHECK_LEVEL_FAILED, "topic",
                    xasprintf("%s has %d of the %lld partitions that the settings need",
                              route.topic, topic->partition_cnt, (long long)needed),
                    kafka_error_remedy(RD_KAFKA_RESP_ERR__UNKNOWN_PARTITION));
    else
        add_finding(report, CHECK_LEVEL_GOOD, "topic",
                    xasprintf("%s has enough partitions", route.topic), "");
    if (topic)
        check_topic_config(k, handle, route.topic, report);
}

/* With one_server the first failure is final. Of several servers, another may yet answer. */
static const rd_kafka_metadata_t *fetch_metadata(rd_kafka_t *handle, struct cancel *cancel,
                                                 bool one_server, struct error *err)
{
    const rd_kafka_metadata_t *cluster = NULL;
    rd_kafka_resp_err_t code;
    int64_t deadline_ms = clock_ms() + TIMEOUT_MS;
    while ((code = rd_kafka_metadata(handle, true, NULL, &cluster, ATTEMPT_MS))) {
        rd_kafka_poll(handle, 0);
        if ((one_server && err->cause[0]) || clock_ms() >= deadline_ms || !cancel_sleep(cancel, 50))
            break;
    }
    if (code && !err->cause[0])
        kafka_explain_error(code, rd_kafka_err2str(code), err);
    return code ? NULL : cluster;
}

static rd_kafka_t *open_handle(const struct instance_settings *s, const char *transactional_id,
                               struct error *err)
{
    rd_kafka_conf_t *conf = rd_kafka_conf_new();
    rd_kafka_conf_set_opaque(conf, err);
    rd_kafka_conf_set_error_cb(conf, on_error);
    rd_kafka_conf_set_log_cb(conf, NULL);
    return kafka_client_open(kafka_settings_of(s), transactional_id, 0, conf, err);
}

static rd_kafka_resp_err_t try_transactions(rd_kafka_t *handle, struct cancel *cancel)
{
    for (int64_t deadline_ms = clock_ms() + TIMEOUT_MS;;) {
        rd_kafka_error_t *error = rd_kafka_init_transactions(handle, ATTEMPT_MS);
        rd_kafka_resp_err_t code = rd_kafka_error_code(error);
        bool again = error && rd_kafka_error_is_retriable(error);
        rd_kafka_error_destroy(error);
        if (!again)
            return code;
        if (clock_ms() >= deadline_ms || !cancel_sleep(cancel, 50))
            return RD_KAFKA_RESP_ERR_COORDINATOR_NOT_AVAILABLE;
    }
}

/* With an id of its own, since the instance's would fence the active server. */
static void check_transactions(const struct instance_settings *s, struct cancel *cancel,
                               const struct check_report *report)
{
    struct error err;
    char *id = kafka_transactional_id(s, "check");
    rd_kafka_t *handle = open_handle(s, id, &err);
    rd_kafka_resp_err_t code = handle ? try_transactions(handle, cancel) : RD_KAFKA_RESP_ERR__FAIL;
    if (handle && code)
        kafka_explain_no_transactions(code, id, &err);
    if (code)
        add_finding(report, CHECK_LEVEL_FAILED, "transactions", xstrdup(err.cause), err.remedy);
    else
        add_finding(report, CHECK_LEVEL_GOOD, "transactions", xasprintf("granted to %s", id), "");
    if (handle)
        rd_kafka_destroy(handle);
    free(id);
}

void kafka_preflight(const struct instance_settings *s, struct cancel *cancel,
                     const struct check_report *report)
{
    struct error err = { 0 };
    rd_kafka_t *handle = open_handle(s, NULL, &err);
    const rd_kafka_metadata_t *cluster =
        handle ? fetch_metadata(handle, cancel, !strchr(kafka_settings_of(s)->servers, ','), &err)
               : NULL;
    if (cluster) {
        add_finding(report, CHECK_LEVEL_GOOD, "kafka",
                    xasprintf("%d broker%s, through %s", cluster->broker_cnt,
                              cluster->broker_cnt == 1 ? "" : "s", cluster->orig_broker_name),
                    "");
        check_topic(s, handle, cluster, report);
        if (kafka_settings_of(s)->transactions)
            check_transactions(s, cancel, report);
        rd_kafka_metadata_destroy(cluster);
    } else {
        add_finding(report, CHECK_LEVEL_FAILED, "kafka", xstrdup(err.cause), err.remedy);
    }
    if (handle)
        rd_kafka_destroy(handle);
}
