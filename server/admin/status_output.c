#include "admin/status_output.h"

#include "admin/control_protocol.h"

json_t *publishing_describe(const struct instance *i)
{
    struct outlet_status s;
    if (!instance_outlet_status(i, &s))
        return json_null();
    json_t *o =
        message_pack("{so sb}", "servers", message_text(instance_settings(i)->kafka->servers),
                     "blocked", s.blocked);
    message_set(o, "waiting_messages", message_count((int64_t)s.waiting_messages));
    message_set(o, "waiting_bytes", message_count((int64_t)s.waiting_bytes));
    message_set(o, "waiting_ms", message_count(s.waiting_ms));
    message_set(o, "confirmed_messages", message_count((int64_t)s.confirmed_messages));
    message_set(o, "confirmed_bytes", message_count((int64_t)s.confirmed_bytes));
    message_set(o, "errors", message_count((int64_t)s.errors));
    message_set(o, "failure", s.failure.cause[0] ? message_error(&s.failure) : json_null());
    return o;
}

void publishing_add_metrics(struct page *p, const struct instance *i)
{
    struct outlet_status s;
    if (!instance_outlet_status(i, &s))
        return;
    page_gauge(p, "canald_kafka_blocked", s.blocked, "1 while messages wait because of a failure.");
    page_gauge(p, "canald_kafka_waiting_messages", (double)s.waiting_messages,
               "Messages that Kafka has yet to confirm.");
    page_gauge(p, "canald_kafka_waiting_bytes", (double)s.waiting_bytes, "Their size.");
    page_counter(p, "canald_kafka_confirmed_messages_total", (double)s.confirmed_messages,
                 "Messages that Kafka has confirmed.");
    page_counter(p, "canald_kafka_confirmed_bytes_total", (double)s.confirmed_bytes,
                 "The size of the confirmed messages.");
    page_counter(p, "canald_kafka_errors_total", (double)s.errors, "Failures of the producer.");
}
