#include "admin/status_output.h"

#include "admin/control_protocol.h"

json_t *status_output_describe(const struct instance *i)
{
    struct output_status s;
    if (!consumer_output_status(instance_consumer(i), &s))
        return json_null();
    json_t *o =
        control_pack("{so sb}", "servers", control_text(instance_settings(i)->kafka->servers),
                     "blocked", s.blocked);
    control_set(o, "waiting_messages", control_count((int64_t)s.waiting_messages));
    control_set(o, "waiting_bytes", control_count((int64_t)s.waiting_bytes));
    control_set(o, "waiting_ms", control_count(s.waiting_ms));
    control_set(o, "confirmed_messages", control_count((int64_t)s.confirmed_messages));
    control_set(o, "confirmed_bytes", control_count((int64_t)s.confirmed_bytes));
    control_set(o, "errors", control_count((int64_t)s.errors));
    control_set(o, "failure", s.failure.cause[0] ? control_error(&s.failure) : json_null());
    return o;
}

void status_output_add_metrics(struct prometheus_page *p, const struct instance *i)
{
    struct output_status s;
    if (!consumer_output_status(instance_consumer(i), &s))
        return;
    prometheus_gauge(p, "canald_kafka_blocked", s.blocked,
                     "1 while messages wait because of a failure.");
    prometheus_gauge(p, "canald_kafka_waiting_messages", (double)s.waiting_messages,
                     "Messages that Kafka has yet to confirm.");
    prometheus_gauge(p, "canald_kafka_waiting_bytes", (double)s.waiting_bytes, "Their size.");
    prometheus_counter(p, "canald_kafka_confirmed_messages_total", (double)s.confirmed_messages,
                       "Messages that Kafka has confirmed.");
    prometheus_counter(p, "canald_kafka_confirmed_bytes_total", (double)s.confirmed_bytes,
                       "The size of the confirmed messages.");
    prometheus_counter(p, "canald_kafka_errors_total", (double)s.errors,
                       "Failures of the producer.");
}
